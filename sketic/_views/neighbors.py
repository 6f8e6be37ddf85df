"""A sparse kernel between each row and its nearest others, built in linear time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.spatial import KDTree

from .._etic.marginal.support import PointSet
from .._utils import limits
from .._utils.arrays import Array, DeviceArray, Matrix, inverse, to_numpy
from .._utils.device import Device
from .._utils.progress import tick


class Neighbors(NamedTuple):
    """Sites are numbered so that neighbours lie close in memory."""

    sites: Array  # (n,)
    counts: Array  # (sites,)
    nearest: Array  # (sites, neighbours)

    @classmethod
    def of(cls, support: PointSet, count: int, places: Array) -> Neighbors:
        """``places`` has, for each of the caller's rows, its sample in ``support``."""
        order, nearest = _nearest_sites(support, count)
        return cls(
            inverse(order)[support.index[places]], support.counts[order], nearest
        )


class NeighborGraph:
    """The kernel, held between sites: tied rows share their weights evenly."""

    def __init__(
        self, neighbors: Neighbors, decay: float, count: int, device: Device
    ) -> None:
        """A row's j-th nearest gets ``exp(-j / decay)``, up to the count."""
        index, counts, nearest = neighbors
        graph, n = _graph(nearest[:, :count], counts, decay, count), len(index)
        totals = graph @ counts
        mean = counts @ totals / n**2
        # These two are of the centred kernel.
        self.diagonal = (graph.diagonal() - 2 * totals / n + mean)[index]
        squares = counts @ (graph * graph) @ counts
        self.squared_norm = squares - 2 * counts @ totals**2 / n + (n * mean) ** 2
        # A quadratic form needs each edge only once.
        rows = np.arange(len(counts)).repeat(np.diff(graph.indptr))
        graph.data = (graph.data * (np.sign(graph.indices - rows) + 1)).astype(
            np.float32
        )
        graph.eliminate_zeros()
        self._upper = device.put_sparse(graph)
        self._ones = device.put(np.ones(len(counts)), device.single)
        self.rows, self._pooling = np.argsort(index), None
        if len(counts) < n:
            entries = (
                np.ones(n, np.float32),
                np.arange(n),
                np.append(0, counts.cumsum()),
            )
            self._pooling = device.put_sparse(sparse.csr_array(entries))

    def times(self, values: Array) -> Array:
        """The kernel times each column, laid out as ``rows``. Only on the host."""
        pooling = (
            sparse.eye_array(len(values)) if self._pooling is None else self._pooling
        )
        return pooling.T @ ((self._upper + self._upper.T) @ (pooling @ values)) / 2

    def forms(self, values: DeviceArray) -> DeviceArray:
        """The quadratic form of each column, whose entries are laid out as ``rows``."""
        if self._pooling is not None:
            values = self._pooling @ values
        products = self._upper @ values
        products *= values
        return self._ones @ products


def _nearest_sites(support: PointSet, count: int) -> tuple[Array, Array]:
    """An order of the sites, and in that order each one's nearest others."""
    order, most = np.arange(len(support.counts)), limits.MOST_SITES_FOR_EXACT_NEIGHBORS
    if support.metric == "categorical":  # no level is nearer than another
        return order, np.empty((len(order), 0), np.intp)
    if len(order) > most and support.is_one_column:
        order = np.argsort(support.points[:, 0])
        line = support.points[order, 0]
        return order, nearest_on_line(line, line, count + 1)[0][:, 1:]
    if len(order) > most:  # neighbours are then sought within the leaves of a k-d tree
        order = KDTree(support.points, most).indices
    leaves, support = [order], replace(support, scale=1.0)
    while len(leaves[-1]) > most:
        leaves = [half for leaf in leaves for half in np.split(leaf, [len(leaf) // 2])]
    count, parts, start = min(count, len(leaves[0]) - 1), [], 0
    for leaf in leaves:
        tick()
        distances = to_numpy(support.distances(leaf, leaf))
        distances /= distances.max() or 1
        np.fill_diagonal(distances, 2)  # no site is its own neighbour
        parts.append(nearest_columns(distances, count) + start)
        start += len(leaf)
    return order, np.concatenate(parts)


def nearest_on_line(points: Array, line: Array, count: int) -> tuple[Array, Array]:
    """Each point's ``count`` nearest among the rising values of ``line``, the nearest
    first: their positions and squared distances, as (points, count).

    They are consecutive, so only a window needs searching. It is one wider at each end,
    so that ``nearest_columns`` settles ties as it does in several columns.
    """
    size = min(count + 2, len(line))
    starts = np.searchsorted(line[:-size] / 2 + line[size:] / 2, points)
    distances = sliding_window_view(line, size)[starts]
    distances -= points[:, None]
    distances *= distances
    within = nearest_columns(distances / (distances.max() or 1), count)
    return within + starts[:, None], np.take_along_axis(distances, within, axis=1)


def nearest_columns(distances: Array, count: int) -> Array:
    """The positions of each row's ``count`` least distances, the least first."""
    # Positive floats sort as their bits do. The last bits give way to the position,
    # which settles a lattice's ties alike whatever the rounding.
    width = distances.shape[1]
    mask = (1 << width.bit_length()) - 1
    keys = distances.astype(np.float32).view(np.int32) + mask // 2 & ~mask
    keys |= np.arange(width, dtype=np.int32)
    keys.partition(min(count, width - 1), axis=1)
    return np.sort(keys[:, :count], axis=1) & mask


def _graph(nearest: Array, counts: Array, decay: float, count: int) -> Matrix:
    sites = np.column_stack([np.arange(len(counts)), nearest])
    sizes = counts[sites]
    sizes[:, 0] -= 1
    ends = np.cumsum(sizes, axis=1)
    shares = np.exp((sizes - ends) / decay) - np.exp(-ends / decay)
    shares = np.where(ends - sizes < count, shares, 0) / np.maximum(sizes, 1)
    starts = np.arange(0, sites.size + 1, sites.shape[1])
    graph = sparse.csr_array((shares.ravel(), sites.ravel(), starts))
    return graph + graph.T
