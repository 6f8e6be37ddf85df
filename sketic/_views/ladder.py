"""ETIC's balanced Gaussian kernel at narrow bandwidths, in time linear in the rows.

A Gaussian kernel is the overlap of Gaussian bumps of half its bandwidth. Each rung of
the ladder puts such bumps on centres that are spread among the rows, and shares every
row among the nearest few::

    P[i, j] ∝ exp(-|x_i - c_j|² / h),  each row of P summing to 1
    K = P diag(1 / P's column sums) Pᵀ

Every row of K sums to 1, which is what Sinkhorn's balancing gives ETIC's kernel: a
crowded region counts no more than a sparse one. The bandwidth follows the spacing of
the centres, so more centres make a narrower rung.
"""

import numpy as np
from scipy import sparse

from .._etic.marginal.distances import squared_distances
from .._etic.marginal.support import PointSet
from .._utils import limits
from .._utils.arrays import Array, DeviceArray, Matrix, slices
from .._utils.device import Device
from .._utils.progress import tick
from .neighbors import nearest_columns, nearest_on_line

_BUMPS_PER_ROW = 8  # 6 to 24 had the same power on random models; the cost follows it
_DECAY = 3.0  # the first bump left out is typically exp(-3), 5%, of the nearest
_LEAST_BANDWIDTH = 1e-6  # of a column's variance; a smaller one would magnify rounding
_N_LLOYD_STEPS = 2  # of k-means; they even out centres that chance put close together
_SITES_PER_CENTRE = 10  # enough to move it, and the steps' cost stays bounded


def rung_features(sites: PointSet, n_centres: int, rng: np.random.Generator) -> Matrix:
    """Sparse features F of shape (sites, centres), with K = F Fᵀ."""
    counts, centres = sites.counts, _centres(sites, n_centres, rng)
    nearest, distances = _nearest_centres(sites.points, centres)
    # A row's scale cancels in P. Measuring from its nearest centre also keeps the rung
    # narrow in many columns, where all distances are alike.
    gaps = distances - distances[:, :1]
    bandwidth = max(np.median(gaps[:, -1]) / _DECAY, _LEAST_BANDWIDTH)
    nearest, shares = nearest[:, :_BUMPS_PER_ROW], gaps[:, :_BUMPS_PER_ROW]
    shares = np.exp(-np.clip(shares / bandwidth, 0, 30))  # none is subnormal in float32
    shares /= shares.sum(axis=1, keepdims=True)
    totals = np.bincount(nearest.ravel(), (shares * counts[:, None]).ravel())
    shares /= np.sqrt(totals)[nearest]
    starts = np.arange(0, shares.size + 1, shares.shape[1], dtype=nearest.dtype)
    return sparse.csr_array(
        (shares.ravel(), nearest.ravel(), starts), (len(counts), len(centres))
    )


def _centres(sites: PointSet, count: int, rng: np.random.Generator) -> Array:
    """Random sites, moved by a few steps of k-means, as (centres, columns).

    Sites are ordered by their values alone. So neither the order of the rows nor their
    pairing can change the centres.
    """
    # Without replacement, and in proportion to the rows at each site.
    drawn = np.argsort(rng.exponential(size=len(sites.counts)) / sites.counts)
    points = sites.points[drawn[: _SITES_PER_CENTRE * count]]
    centres = points[:count].copy()
    for _ in range(_N_LLOYD_STEPS if len(points) > count else 0):
        # In float32, so that rounding does not settle a lattice's ties.
        owners = squared_distances(points, centres).astype(np.float32).argmin(axis=1)
        sizes = np.bincount(owners, minlength=count)
        used = np.flatnonzero(sizes)
        grouped, starts = points[np.argsort(owners)], np.cumsum(sizes) - sizes
        centres[used] = np.add.reduceat(grouped, starts[used]) / sizes[used, None]
    return centres


def _nearest_centres(points: Array, centres: Array) -> tuple[Array, Array]:
    """For each point, one more centre than it keeps, and their squared distances."""
    shape = len(points), min(_BUMPS_PER_ROW + 1, len(centres))
    if points.shape[1] == 1:
        return nearest_on_line(points[:, 0], np.sort(centres[:, 0]), shape[1])
    nearest, distances = np.empty(shape, np.int32), np.empty(shape)
    for part in slices(len(points), limits.BATCH_ELEMENTS / len(centres)):
        tick()
        to_all = squared_distances(points[part], centres)
        nearest[part] = nearest_columns(to_all, shape[1])
        distances[part] = np.take_along_axis(to_all, nearest[part], axis=1)
    return nearest, distances


class Rung:
    """One rung's kernel between the rows, offered as ``NeighborGraph`` offers its."""

    def __init__(self, features: Matrix, rows: Array, device: Device) -> None:
        """Row i of ``features`` is the sample's row ``rows[i]``, as in ``forms``."""
        n, n_centres = features.shape
        self.rows = rows
        # These two are of the centred kernel, K - 1 / n.
        shares = features.data.reshape(n, -1)
        self.diagonal = np.empty(n)
        self.diagonal[rows] = np.vecdot(shares, shares) - 1 / n
        self.squared_norm = np.square((features.T @ features).data).sum() - 1
        self._sums = device.put_sparse(features.astype(np.float32).T)
        self._ones = device.put(np.ones(n_centres), device.single)

    def times(self, values: Array) -> Array:
        """K v for each column v, laid out as ``rows``. Only on the host."""
        return self._sums.T @ (self._sums @ values)

    def forms(self, values: DeviceArray) -> DeviceArray:
        """The quadratic form vᵀ K v of each centred column v, laid out as ``rows``."""
        sums = self._sums @ values
        sums *= sums
        return self._ones @ sums
