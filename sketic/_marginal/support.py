"""Where one variable's samples lie, before any bandwidth is chosen.

Distances are in units of the scale: the median heuristic's, or the user's. Sites are
ordered by their values, so that no later choice can depend on the order of the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from .._input.encoding import row_codes
from .._utils import limits
from .._utils.arrays import Array, inverse, slices
from .._utils.memory import check_memory
from .quadrature import N_NODES, PANEL_WIDTH, panel_sizes
from .scale import median_positive

# In units of the scale's root. Rows further out than this, and than nearly all others,
# would each be a mode of the kernel, and stall Sinkhorn.
RADIUS, _NEARLY_ALL = 2.5, 0.98
EUCLIDEAN = ("sqeuclidean", "neighbors")


def _centre_first(remoteness: Array) -> Array:
    """An order of sites that units, reflections and labels leave as it is."""
    return np.argsort((remoteness / (remoteness.max() or 1)).round(9), kind="stable")


@dataclass(eq=False)
class Line:
    """One numeric column with many distinct values."""

    points: Array  # (sites,) sorted and distinct
    weights: Array  # (sites,)
    index: Array  # (n,) the site of each sample

    @classmethod
    def of(cls, values: Array, weights: Array | None = None) -> "Line":
        points, index = np.unique(values, return_inverse=True)
        totals = np.bincount(index, weights)
        return cls(points, totals / totals.sum(), index)

    @property
    def keys(self) -> Array:
        """Whole numbers that sort the samples by their values alone."""
        remoteness = (self.points - self.weights @ self.points) ** 2
        return inverse(_centre_first(remoteness))[self.index]

    def n_atoms(self, bandwidth: float) -> int:
        sizes = panel_sizes(self.points, PANEL_WIDTH * np.sqrt(bandwidth))
        return int(np.minimum(sizes, N_NODES).sum())

    is_one_column = True

    def as_coordinates(self, memory_limit: float) -> "Line":
        return self

    def as_points(self) -> "PointSet":
        return PointSet(self.points[:, None], self.index, scale=1.0)

    def pulled_in(self, rng: np.random.Generator) -> "Line":
        points = self.as_points().pulled_in(rng).points[:, 0]
        # Still apart, so that each site keeps its place.
        return replace(
            self, points=points + 1e-9 * np.arange(len(points)) / len(points)
        )


@dataclass(frozen=True, eq=False)
class Levels:
    """Categories beside the points, with too many levels to be coordinates."""

    codes: Array  # (sites, categories)
    mismatch: float  # what each adds to a squared distance

    def take(self, sites: Array) -> "Levels":
        return replace(self, codes=self.codes[sites])

    def distances(self, first: Array | slice, second: Array) -> Array:
        differ = self.codes[first][:, None] != self.codes[second]
        return self.mismatch * differ.sum(axis=2)

    def remoteness(self) -> Array:
        """The squared distance from the mean row, less a constant."""
        shares = sum(np.bincount(codes)[codes] for codes in self.codes.T) / len(
            self.codes
        )
        return self.mismatch * (self.codes.shape[1] - shares)

    def flags(self) -> Array:
        flags = [codes[:, None] == np.arange(codes.max() + 1) for codes in self.codes.T]
        return np.hstack(flags) * np.sqrt(self.mismatch / 2)


@dataclass(eq=False)
class PointSet:
    """Any sites between which a distance is defined."""

    points: Array  # (sites, columns), or the distances themselves if precomputed
    index: Array  # (n,) the site of each sample
    metric: Any = "sqeuclidean"
    scale: float | None = None  # None stands for the median
    option: str = "metric"  # the name to blame in an error
    levels: Levels | None = None

    @classmethod
    def of(
        cls, rows: Array, metric: Any, *options: Any, levels: Any = None
    ) -> "PointSet":
        """The distinct rows, from the centre outwards."""
        if metric == "precomputed":
            everyone = cls(rows, np.arange(len(rows)), metric, *options)
            order = _centre_first(rows.sum(axis=1))
            return everyone.on_sites(order, inverse(order))
        index = row_codes(rows if levels is None else np.hstack([rows, levels.codes]))
        counts, one_each = np.bincount(index), np.empty(index.max() + 1, np.intp)
        one_each[index] = np.arange(len(rows))
        remoteness = counts.max() - counts
        if metric in EUCLIDEAN:
            offsets = rows[one_each]
            offsets -= counts @ offsets / len(rows)
            remoteness = np.vecdot(offsets, offsets)
        if levels is not None:
            remoteness += levels.remoteness()[one_each]
        order = _centre_first(remoteness)
        everyone = replace(cls(rows, index, metric, *options), levels=levels)
        return everyone.on_sites(one_each[order], inverse(order)[index])

    def on_sites(self, sites: Array, index: Array) -> "PointSet":
        """Samples that lie at ``sites[index]``."""
        points = self.points[sites]
        if self.metric == "precomputed":
            points = points.take(sites, axis=1)
        levels = self.levels and self.levels.take(sites)
        return replace(self, points=points, index=index, levels=levels)

    def as_coordinates(self, memory_limit: float) -> "PointSet":
        """With a flag for each level, for the methods that move points."""
        if self.levels is None:
            return self
        n_flags = (self.levels.codes.max(axis=0) + 1).sum()
        cure = "Use method='auto' with categories of many levels"
        check_memory(32 * len(self.points) * n_flags, memory_limit, cure)
        return replace(
            self, points=np.hstack([self.points, self.levels.flags()]), levels=None
        )

    @property
    def is_one_column(self) -> bool:
        return self.levels is None and self.points.shape[1] == 1

    @property
    def keys(self) -> Array:
        return self.index

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.index)

    @property
    def weights(self) -> Array:
        return self.counts / len(self.index)

    def n_atoms(self, bandwidth: float) -> int:
        return len(self.counts)

    @cached_property
    def measured(self) -> tuple[Array, float]:
        """The distances between sites over the scale, and the scale."""
        if self.metric in EUCLIDEAN:
            condensed = self._with_levels(_squared_distances(self.points))
            if self.metric == "neighbors":
                condensed = _neighbor_ranks(squareform(condensed), self.counts)
        else:
            condensed = self._plain_distances()
        if (scale := self.scale) is None:
            repeats = None
            if self.counts.max() > 1:
                repeats = squareform(np.outer(self.counts, self.counts), checks=False)
            scale = median_positive(condensed, repeats)
        condensed /= scale
        return squareform(condensed), scale

    def estimated_scale(self, rng: np.random.Generator) -> float:
        """The scale; for many sites, the median within random groups of samples."""
        most = limits.MOST_SITES_FOR_EXACT_SCALE
        if self.scale is not None or len(self.counts) <= most:
            return self.scale or self.measured[1]
        sites = rng.permutation(np.sort(self.index))
        # As many pairs as the exact scale may take, over as many samples as is quick.
        size = max(64, most**2 // len(sites))
        groups = slices(len(sites), size)[: most**2 // size**2 + 1]
        parts = [self.on_sites(sites[g], sites[g])._plain_distances() for g in groups]
        return median_positive(np.concatenate(parts))

    def as_points(self) -> "PointSet":
        return self

    def pulled_in(self, rng: np.random.Generator) -> "PointSet":
        """In units of the scale, with the few farthest rows moved inwards."""
        if self.metric != "sqeuclidean":
            return self
        scale = self.estimated_scale(rng)
        points = self.points / np.sqrt(scale)
        radii = np.sqrt(np.vecdot(points, points))
        most = max(RADIUS, np.quantile(radii[self.index], _NEARLY_ALL, method="lower"))
        points *= (most / np.maximum(radii, most))[:, None]
        levels = self.levels and replace(
            self.levels, mismatch=self.levels.mismatch / scale
        )
        return replace(self, points=points, scale=1.0, levels=levels)

    def distances(self, first: Array | slice, second: Array) -> Array:
        """Between two sets of sites, over the scale, which must be known."""
        if self.metric == "precomputed":
            return self.points[first][:, second] / self.scale
        if self.metric == "categorical":
            return (np.arange(len(self.points))[first, None] != second) / self.scale
        left, right = self.points[first], self.points[second]
        if (
            self.metric != "sqeuclidean"
            or left.shape[1] < limits.FEWEST_COLUMNS_FOR_PRODUCT
        ):
            distances = cdist(left, right, self.metric)
        else:
            squares = np.vecdot(left, left)[:, None] + np.vecdot(right, right)
            distances = np.maximum(squares - 2 * left @ right.T, 0)
        if self.levels is not None:
            distances += self.levels.distances(first, second)
        return distances / self.scale

    def _with_levels(self, condensed: Array) -> Array:
        if self.levels is not None:
            codes = self.levels.codes
            condensed += pdist(codes, "hamming") * (
                codes.shape[1] * self.levels.mismatch
            )
        return condensed

    def _plain_distances(self) -> Array:
        if self.metric == "categorical":
            return np.ones(len(self.points) * (len(self.points) - 1) // 2)
        if self.metric == "precomputed":
            return squareform(self.points, checks=False)
        try:
            distances = self._with_levels(pdist(self.points, self.metric))
        except ValueError as error:
            raise ValueError(
                f"{self.option}={self.metric!r} failed: {error}. Use a SciPy metric "
                "that suits the data, 'categorical', 'precomputed' or a callable."
            ) from error
        if not (np.isfinite(distances).all() and distances.min(initial=0) > -1e-12):
            raise ValueError(
                f"{self.option}={self.metric!r} gave negative or undefined distances, "
                "as cosine does for a row of zeros. Drop those, or change the metric."
            )
        # Parallel rows can be a rounding error apart, which the median would count.
        return np.where(distances > 1e-14 * distances.max(initial=0), distances, 0.0)


Support = Line | PointSet


def _neighbor_ranks(distances: Array, counts: Array) -> Array:
    """For two sites, the mean number of samples nearer to one than the other is."""
    order = np.argsort(distances, axis=1)
    ordered = np.take_along_axis(distances, order, 1)
    nearer = np.cumsum(counts[order], 1)
    # Distances that differ only by rounding are tied, and take the lower rank.
    farther = ordered[:, 1:] > ordered[:, :-1] * (1 + 1e-6)
    ranks = np.zeros(distances.shape)
    ordered_ranks = np.maximum.accumulate(nearer[:, :-1] * farther, axis=1)
    np.put_along_axis(ranks, order[:, 1:], ordered_ranks, 1)
    return squareform((ranks + ranks.T) / 2, checks=False)


def distances_of_products(products: Array) -> tuple[Array, Array]:
    """Turn rows' inner products into squared distances, in place; also their norms."""
    norms = products.diagonal().copy()
    products *= -2
    products += norms
    products += norms[:, None]
    return products, norms


def _squared_distances(points: Array) -> Array:
    """Condensed squared distances between distinct, centred rows."""
    if points.shape[1] >= limits.FEWEST_COLUMNS_FOR_PRODUCT and len(points) > 1:
        square, norms = distances_of_products(points @ points.T)
        distances = squareform(square, checks=False)
        # The product is much faster, but cancels when close rows lie far out.
        if np.quantile(distances[:: len(points) // 8 + 1], 0.25) > 1e-7 * norms.max():
            return np.maximum(distances, 1e-300)
    return pdist(points, "sqeuclidean")
