"""Means over each row's nearest other rows, leaving out its own cluster."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .._input.blocks import block_sums
from .._input.encoding import row_codes
from .._utils.arrays import Array

_N_NEIGHBOURS = 2  # farther ones share less of a pattern that the regression missed


class Neighbours:
    """A symmetric (n, n) matrix ``W`` whose rows sum to about 1, never built in full.

    Equal points are one *site*, and all its rows count alike, so that nothing depends
    on their order. A *cell* is the rows of one unit (a cluster, or else a row) at one
    site. ``W`` is a graph between sites, less the part between cells of one unit.
    """

    def __init__(self, points: Array, units: Array) -> None:
        self._sites = row_codes(points)
        n_sites, sizes = self._sites.max() + 1, np.bincount(self._sites)
        places = np.empty((n_sites, points.shape[1]))
        places[self._sites] = points
        keys, self._cells = np.unique(units * n_sites + self._sites, False, True)
        cell_units, cell_sites = np.divmod(keys, n_sites)
        n_cells, count = np.bincount(cell_sites), min(_N_NEIGHBOURS + 1, n_sites)
        # The site itself comes first. Exact neighbours would take far longer.
        nearest = KDTree(places).query(places, np.arange(count) + 1, eps=1)[1]
        is_used = n_cells[nearest].cumsum(axis=1) - n_cells[nearest] <= _N_NEIGHBOURS
        n_rows = (sizes[nearest] * is_used).sum(axis=1) - sizes / n_cells
        heights = is_used / np.maximum(n_rows, 1)[:, None]
        self._graph = _symmetric(heights, nearest)
        wanted = cell_units[:, None] * n_sites + nearest[cell_sites]
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        self._own = _symmetric(heights[cell_sites] * (keys[found] == wanted), found)

    def means(self, values: Array) -> Array:
        """``W @ values``."""
        everyone = self._graph @ block_sums(values, self._sites)
        own = self._own @ block_sums(values, self._cells)
        return everyone[self._sites] - own[self._cells]

    def variance(self) -> float:
        """Of ``x' W y`` over that of ``x' y``, for independent noise."""
        sites, cells = np.bincount(self._sites), np.bincount(self._cells)
        total = sites @ (self._graph**2 @ sites) - cells @ (self._own**2 @ cells)
        return max(float(total), 0) / len(self._sites)


def _symmetric(heights: Array, others: Array) -> sparse.csr_array:
    """The mean of a graph and its transpose, from each node's edges in a row."""
    count, width = others.shape
    entries = heights.ravel(), others.ravel(), np.arange(count + 1) * width
    graph = sparse.csr_array(entries, (count, count))
    return (graph + graph.T) / 2
