"""Where one variable's samples lie, before any bandwidth is chosen.

Distances are in units of the scale: the median heuristic's, or the user's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from .arrays import Array
from .median import median_positive
from .quadrature import N_NODES, PANEL_WIDTH, panel_sizes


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

    def n_atoms(self, bandwidth: float) -> int:
        sizes = panel_sizes(self.points, PANEL_WIDTH * np.sqrt(bandwidth))
        return int(np.minimum(sizes, N_NODES).sum())


@dataclass(eq=False)
class Cloud:
    """Any sites between which a distance is defined."""

    points: Array  # (sites, columns), or the distances themselves if precomputed
    counts: Array  # (sites,)
    index: Array  # (n,) the site of each sample
    metric: Any
    scale: float | None  # None stands for the median
    option: str = "metric"  # the name to blame in an error

    @property
    def weights(self) -> Array:
        return self.counts / self.counts.sum()

    def n_atoms(self, bandwidth: float) -> int:
        return len(self.counts)

    @cached_property
    def measured(self) -> tuple[Array, float]:
        """The distances between sites over the scale, and the scale."""
        condensed, scale = self._condensed(), self.scale
        if scale is None:
            repeats = None
            if self.counts.max() > 1:
                repeats = squareform(np.outer(self.counts, self.counts), checks=False)
            scale = median_positive(condensed, repeats)
        condensed /= scale
        return squareform(condensed), scale

    def _condensed(self) -> Array:
        size = len(self.counts)
        if self.metric == "categorical":
            return np.ones(size * (size - 1) // 2)
        if self.metric == "precomputed":
            return squareform(self.points, checks=False)
        if self.metric == "sqeuclidean":
            return squared_distances(self.points)
        if self.metric == "neighbors":
            return _neighbor_ranks(
                squareform(squared_distances(self.points)), self.counts
            )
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
                "as cosine does for a row of zeros, and seuclidean for a constant "
                "column. Drop those, or change the metric."
            )
        # Equal rows can be a rounding error apart, which the median would count.
        return np.where(distances > 1e-14 * distances.max(initial=0), distances, 0.0)


Support = Line | Cloud


def _neighbor_ranks(distances: Array, counts: Array) -> Array:
    """For two sites, the mean number of samples nearer to one than the other is."""
    order = np.argsort(distances, axis=1)
    ordered, nearer = (
        np.take_along_axis(distances, order, 1),
        np.cumsum(counts[order], 1),
    )
    # Distances that differ only by rounding are tied, and take the lower rank.
    farther = ordered[:, 1:] > ordered[:, :-1] * (1 + 1e-6)
    ranks = np.zeros(distances.shape)
    ordered_ranks = np.maximum.accumulate(nearer[:, :-1] * farther, axis=1)
    np.put_along_axis(ranks, order[:, 1:], ordered_ranks, 1)
    return squareform((ranks + ranks.T) / 2, checks=False)


def squared_distances(points: Array) -> Array:
    """Condensed squared distances between distinct, centred rows."""
    if points.shape[1] > 24 and len(points) > 1:
        products = points @ points.T
        norms = products.diagonal().copy()
        products *= -2
        products += norms
        products += norms[:, None]
        distances = squareform(products, checks=False)
        # The product is much faster, but cancels when close rows lie far out.
        if np.quantile(distances[:: len(points) // 8 + 1], 0.25) > 1e-7 * norms.max():
            return np.maximum(distances, 1e-300)
    return pdist(points, "sqeuclidean")
