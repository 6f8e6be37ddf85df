"""Means over each row's nearest other rows, leaving out its own cluster."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .._input.blocks import summing_matrix
from .._input.encoding import row_codes
from .._input.survey import Survey
from .._utils.arrays import Array

_N_NEIGHBOURS = 2  # farther ones share less of a pattern that the regression missed
_MOST_DIMENSIONS = 6  # in more, a tree is slow and neighbours share little


class Neighbours:
    """A symmetric (n, n) matrix ``W`` whose rows sum to about 1, never built in full.

    Equal points are one *site*, and all its rows count alike, so that nothing depends
    on their order. A *cell* is the rows of one unit (a cluster, or else a row) at one
    site. ``W`` is a graph between sites, less the part between cells of one unit.
    """

    def __init__(self, points: Array, survey: Survey) -> None:
        if points.shape[1] > _MOST_DIMENSIONS:
            axes = np.linalg.eigh(points.T @ points)[1]
            points = points @ axes[:, -_MOST_DIMENSIONS:]
        points, units = points.round(5), survey.units  # so that equal rows stay equal
        self.survey = survey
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
        self._by_site, self._by_cell = map(summing_matrix, (self._sites, self._cells))

    def means(self, values: Array) -> Array:
        """``W @ values``. With weights ``D`` it is ``D^-½ W D^½``, so that a weighted
        sum of products with it is the same from either side."""
        scaled = self.survey.weighted(values, 0.5)
        everyone = self._graph @ (self._by_site @ scaled)
        own = self._own @ (self._by_cell @ scaled)
        means = (everyone[self._sites] - own[self._cells]).astype(values.dtype)
        return self.survey.weighted(means, -0.5)


def _symmetric(heights: Array, others: Array) -> sparse.csr_array:
    """The mean of a graph and its transpose, from each node's edges in a row."""
    count, width = others.shape
    entries = heights.ravel(), others.ravel(), np.arange(count + 1) * width
    graph = sparse.csr_array(entries, (count, count))
    return (graph + graph.T) / 2
