"""Where one variable's samples lie, before any bandwidth is chosen.

Distances are in units of the scale: the median heuristic's, or the user's. Sites are
ordered by their values, so that no later choice can depend on the order of the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from ..._input.encoding import row_codes
from ..._utils import limits
from ..._utils.arrays import Array, DeviceArray, inverse, slices
from ..._utils.device import HOST, Device
from ..._utils.memory import check_memory
from .distances import neighbor_ranks, squared_distances, within_radius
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
    def of(cls, values: Array, weights: Array | None = None) -> Line:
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

    def as_coordinates(self, memory_limit: float) -> Line:
        return self

    def as_points(self) -> PointSet:
        return PointSet(self.points[:, None], self.index, scale=1.0)

    def pulled_in(self, rng: np.random.Generator) -> Line:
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

    def take(self, sites: Array) -> Levels:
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
    device: Device = HOST  # where its distances are taken

    @classmethod
    def of(
        cls, rows: Array, metric: Any, *options: Any, levels: Any = None
    ) -> PointSet:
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

    def on_sites(self, sites: Array, index: Array) -> PointSet:
        """Samples that lie at ``sites[index]``."""
        points = self.points[sites]
        if self.metric == "precomputed":
            points = points.take(sites, axis=1)
        levels = self.levels and self.levels.take(sites)
        return replace(self, points=points, index=index, levels=levels)

    def as_coordinates(self, memory_limit: float) -> PointSet:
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
    def measured(self) -> tuple[DeviceArray, float]:
        """The distances between sites over the scale, on ``device``; and the scale."""
        everyone, plain = np.arange(len(self.counts)), replace(self, scale=1.0)
        if self.metric == "neighbors":
            plain = replace(plain, metric="sqeuclidean", device=HOST)
            distances = neighbor_ranks(plain.distances(everyone, everyone), self.counts)
        elif self.metric == "sqeuclidean":
            distances = plain.distances(everyone, everyone)
        else:
            distances = squareform(self._plain_distances())
        distances = self.device.put(distances)
        counts = self.counts if self.counts.max() > 1 else None
        scale = self.scale or median_positive(distances, counts)
        distances /= scale
        return distances, scale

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

    def as_points(self) -> PointSet:
        return self

    def pulled_in(self, rng: np.random.Generator) -> PointSet:
        """In units of the scale, with the few farthest rows moved inwards."""
        if self.metric != "sqeuclidean":
            return self
        scale = self.estimated_scale(rng)
        points = self.points / np.sqrt(scale)
        radii = np.sqrt(np.vecdot(points, points))
        most = max(RADIUS, np.quantile(radii[self.index], _NEARLY_ALL, method="lower"))
        points = within_radius(points, most)
        levels = self.levels and replace(
            self.levels, mismatch=self.levels.mismatch / scale
        )
        return replace(self, points=points, scale=1.0, levels=levels)

    def distances(self, first: Array | slice, second: Array) -> DeviceArray:
        """Between two sets of sites, on ``device``, over the scale, which is known."""
        put, left = self.device.put, self.points[first]
        if self.metric == "precomputed":
            distances = put(left[:, second])
        elif self.metric == "categorical":
            distances = put(
                np.arange(len(self.points))[first, None] != second, np.float64
            )
        elif self.metric == "sqeuclidean":
            distances = squared_distances(put(left), put(self.points[second]))
        else:
            distances = put(cdist(left, self.points[second], self.metric))
        if self.levels is not None:
            distances += put(self.levels.distances(first, second))
        if self.scale != 1:
            distances /= self.scale
        return distances

    def _plain_distances(self) -> Array:
        if self.metric == "categorical":
            return np.ones(len(self.points) * (len(self.points) - 1) // 2)
        if self.metric == "precomputed":
            return squareform(self.points, checks=False)
        try:
            distances = pdist(self.points, self.metric)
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
        if self.levels is not None:
            codes, mismatch = self.levels.codes, self.levels.mismatch
            distances += pdist(codes, "hamming") * (codes.shape[1] * mismatch)
        # Parallel rows can be a rounding error apart, which the median would count.
        return np.where(distances > 1e-14 * distances.max(initial=0), distances, 0.0)


Support = Line | PointSet
