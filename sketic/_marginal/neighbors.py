"""A sparse kernel between each row and its nearest others, built in linear time."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .._utils import limits
from .._utils.arrays import Array, Matrix, inverse
from .support import PointSet

# A row's j-th nearest gets exp(-j / decay). Those past the count would hold 1% of the
# squared norm. Decays from 1.5 to 4 had the same power in simulations.
_DECAY, _COUNT = 2.5, 6


class NeighborGraph:
    """The kernel, held between sites: tied rows share their weights evenly."""

    def __init__(self, support: PointSet, places: Array) -> None:
        """``places`` has, for each of the caller's rows, its sample in ``support``."""
        order, nearest = _nearest_sites(support)
        counts, index = support.counts[order], inverse(order)[support.index[places]]
        graph, n = _graph(nearest, counts), len(index)
        totals = graph @ counts
        mean = counts @ totals / n**2
        # These two are of the centred kernel.
        self.diagonal = (graph.diagonal() - 2 * totals / n + mean)[index]
        squares = counts @ (graph * graph) @ counts
        self.squared_norm = squares - 2 * counts @ totals**2 / n + (n * mean) ** 2
        # A quadratic form needs each edge only once.
        self._upper = (sparse.triu(graph) + sparse.triu(graph, 1)).astype(np.float32)
        self.rows, self._pooling = np.argsort(index), None
        if len(counts) < n:
            entries = (
                np.ones(n, np.float32),
                np.arange(n),
                np.append(0, counts.cumsum()),
            )
            self._pooling = sparse.csr_array(entries)

    def forms(self, values: Array) -> Array:
        """The quadratic form of each column, whose entries are laid out as ``rows``."""
        if self._pooling is not None:
            values = self._pooling @ values
        products = self._upper @ values
        products *= values
        return np.ones(len(values), np.float32) @ products


def _nearest_sites(support: PointSet) -> tuple[Array, Array]:
    """An order of the sites that keeps neighbours close, and in it each one's nearest."""
    order, most = np.arange(len(support.counts)), limits.MOST_SITES_FOR_EXACT_NEIGHBORS
    if support.metric == "categorical":  # no level is nearer than another
        return order, np.empty((len(order), 0), np.intp)
    if len(order) > most:  # neighbours are then sought within the leaves of a k-d tree
        order = KDTree(support.points, most).indices
    leaves, support = [order], replace(support, scale=1.0)
    while len(leaves[-1]) > most:
        leaves = [half for leaf in leaves for half in np.split(leaf, [len(leaf) // 2])]
    count, parts, start = min(_COUNT, len(leaves[0]) - 1), [], 0
    for leaf in leaves:
        distances = support.distances(leaf, leaf)
        distances /= distances.max() or 1
        # Positive floats sort as their bits do. The last bits give way to the position,
        # which settles a lattice's ties alike whatever the rounding.
        mask = (1 << len(leaf).bit_length()) - 1
        keys = distances.astype(np.float32).view(np.int32) + mask // 2 & ~mask
        keys |= np.arange(len(leaf), dtype=np.int32)
        np.fill_diagonal(keys, 2**31 - 1)
        keys.partition(count, axis=1)
        parts.append((np.sort(keys[:, :count], axis=1) & mask) + start)
        start += len(leaf)
    return order, np.concatenate(parts)


def _graph(nearest: Array, counts: Array) -> Matrix:
    sites = np.column_stack([np.arange(len(counts)), nearest])
    sizes = counts[sites]
    sizes[:, 0] -= 1
    ends = np.cumsum(sizes, axis=1)
    shares = np.exp((sizes - ends) / _DECAY) - np.exp(-ends / _DECAY)
    shares = np.where(ends - sizes < _COUNT, shares, 0) / np.maximum(sizes, 1)
    starts = np.arange(0, sites.size + 1, sites.shape[1])
    graph = sparse.csr_array((shares.ravel(), sites.ravel(), starts))
    return graph + graph.T
