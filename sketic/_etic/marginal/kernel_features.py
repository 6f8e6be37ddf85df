"""A variable's centred kernel as a few features, in time linear in the rows.

Each site is described by its kernel with some landmarks (Nyström's method). Unlike
moving it to the nearest one, that keeps what the distances say in many dimensions.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._utils import limits
from ..._utils.arrays import Array, slices, to_numpy
from ..._utils.device import Device
from ..._utils.progress import tick
from .kernel import Kernels, plain_kernel
from .quadrature import PANEL_WIDTH, gauss_nodes
from .support import Line, PointSet, Support

_LEAST_EIGENVALUE = 1e-7  # of the largest; dividing by a smaller one amplifies rounding
_MOST_RANK, _LEAST_RANK = 512, 64


def rank_for(n: int, full_rank: int) -> int:
    """How many of a wide kernel's features to keep.

    A signal spread over all of them gives a z-score in proportion to n times this. So
    power grows with n, while the cost of an order, n times its square, stays level.
    """
    return int(np.clip(_MOST_RANK * np.sqrt(full_rank / n), _LEAST_RANK, _MOST_RANK))


def lift(kernel: Array, weights: Array, lost: float = 0) -> Array:
    """The map from kernels with landmarks to features, the largest first."""
    root = np.sqrt(weights)
    values, vectors = np.linalg.eigh(kernel * root * root[:, None])
    keep = values > _LEAST_EIGENVALUE * max(values[-1], 1e-100)
    # The last is nearly flat, and centring takes it.
    tails = np.cumsum(values[:-1] ** 2)
    keep[:-1] &= tails >= lost * tails[-1:]
    keep[-1] = True
    scales = np.maximum(values[keep], 1e-30) ** -0.5
    return (vectors[:, keep] * root[:, None] * scales)[:, ::-1]


def principal(features: Array, weights: Array, lost: float) -> tuple[Array, Array]:
    """Centred, uncorrelated features and their falling variances.

    The last ones go, up to a share ``lost`` of the kernel's squared norm.
    """
    parts = slices(len(features), limits.BATCH_ELEMENTS / features.shape[1])
    features -= sum(weights[part] @ features[part] for part in parts)
    covariance = sum(features[p].T * weights[p] @ features[p] for p in parts)
    variances, axes = np.linalg.eigh(covariance)
    tails = np.cumsum(np.maximum(variances, 0) ** 2)
    if not (count := np.count_nonzero(tails > lost * tails[-1] + 1e-24)):
        return np.zeros((len(features), 1), features.dtype), np.zeros(1)
    leading = axes[:, ::-1][:, :count].astype(features.dtype)
    return features @ leading, variances[::-1][:count]


def _level(features: Array, drawn: Array, weights: Array) -> None:
    """Centre the features, and shorten the landmarks' if they are longer than most.

    In many dimensions a row is far nearer to itself than to any other. The landmarks
    would stand out, and which of them an order happens to pair would drown the signal.
    """
    features -= weights @ features
    lengths = np.sqrt(np.vecdot(features, features))
    others = np.delete(lengths, drawn)
    usual = np.median(others) * (1 + 3 / np.sqrt(len(others)))  # a few may all be short
    if (own := np.median(lengths[drawn])) > usual:
        features[drawn] *= usual / own


@dataclass(frozen=True)
class KernelFeatures:
    """How closely a kernel is to be matched."""

    n_landmarks: float  # infinite to use every site, as it is
    rank: float
    lost: float  # the share of the kernel's squared norm that may go
    dtype: Any = np.float64
    has_diagonal: bool = True  # whether the statistic compares a row with itself

    def of(
        self,
        support: Support,
        bandwidth: float,
        is_balanced: bool,
        rng: np.random.Generator,
        device: Device,
    ) -> tuple[Array, Array]:
        """Each site's features, and their variances."""
        if self.n_landmarks < np.inf:
            support = support.pulled_in(rng)
        weights, between, distances, drawn = self._landmarks(support, bandwidth, rng)
        between = to_numpy(between)
        kernel, scale = plain_kernel(between, bandwidth), np.ones(len(weights))
        if is_balanced:
            kernels = Kernels.of(between[None], bandwidth, weights[None])
            kernel, scale = kernels.matrices[0], kernels.scales[0]
        to_features = lift(kernel, weights, self.lost / 10) * scale[:, None]
        to_features = to_features[:, : int(min(self.rank + 1, len(weights)))]
        features = np.empty((len(support.weights), to_features.shape[1]), self.dtype)
        put = device.put
        to_features, to_totals = put(to_features), put((scale * weights)[:, None])
        for part in slices(len(features), device.batch_elements / len(weights)):
            tick()
            rows = plain_kernel(put(distances(part)), bandwidth)
            totals = rows @ to_totals if is_balanced else 1
            features[part] = to_numpy(rows @ to_features / totals)
        if self.has_diagonal and len(drawn):
            _level(features, drawn, support.weights)
        return principal(features, support.weights, self.lost)

    def _landmarks(
        self, support: Any, bandwidth: float, rng: np.random.Generator
    ) -> tuple:
        """Their weights and distances, a function for any sites' distances to them,
        and the sites that were drawn by chance and are one row each."""
        is_few = support.n_atoms(bandwidth) <= self.n_landmarks
        if isinstance(support, Line) and is_few:
            points, width = support.points, PANEL_WIDTH * np.sqrt(bandwidth)
            nodes, weights = gauss_nodes(points, support.weights, width)
            between = (nodes[:, None] - nodes) ** 2
            return weights, between, lambda p: (points[p, None] - nodes) ** 2, []
        if is_few:
            between = to_numpy(support.measured[0])
            return support.weights, between, between.__getitem__, []
        sites: PointSet = support.as_points()
        sites = replace(sites, scale=sites.estimated_scale(rng))
        count = int(self.n_landmarks)
        if sites.metric == "categorical":
            # A level seen once says nothing of other rows.
            chosen = np.flatnonzero(sites.counts[:count] > 1)
            sizes = sites.counts[chosen]
        else:
            rows = rng.choice(np.sort(sites.index), count, replace=False)
            chosen, sizes = np.unique(rows, return_counts=True)
        if not len(chosen):
            return (
                np.ones(1),
                np.zeros((1, 1)),
                lambda p: np.zeros((p.stop - p.start, 1)),
                [],
            )
        distances = partial(sites.distances, second=chosen)
        alone = chosen[sites.counts[chosen] == 1]
        return sizes / sizes.sum(), distances(chosen), distances, alone
