"""A few sites that stand in for many: each sample moves to the nearest one."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.cluster.vq import kmeans2, vq
from scipy.spatial.distance import cdist

from .arrays import Array
from .support import Cloud, Line, Support

_RADIUS = 2.5  # in units of the scale's root; outliers beyond it would stall Sinkhorn
_LINE_CELLS = 48
_TRAINING_ROWS_PER_LANDMARK = 20
_SCALE_ROWS = 1000


def estimate_scale(cloud: Cloud, rng: np.random.Generator) -> float:
    """The cloud's scale; the median comes from a subsample if the cloud is large."""
    if cloud.scale is not None:
        return cloud.scale
    if len(cloud.counts) <= _SCALE_ROWS:
        return cloud.measured[1]
    # Heavy sites are kept whole, and a sample of the light ones stands for the rest.
    heavy = cloud.counts * _SCALE_ROWS > 4 * len(cloud.index)
    light = np.flatnonzero(~heavy[cloud.index])
    rows = rng.choice(light, min(len(light), _SCALE_ROWS), replace=False)
    counts = np.bincount(cloud.index[rows], minlength=len(heavy))
    counts[heavy] = np.ceil(cloud.counts[heavy] * len(rows) / max(len(light), 1)) + 1
    sites = np.flatnonzero(counts)
    points = _restrict(cloud, sites)
    sample = Cloud(points, counts[sites], rows, cloud.metric, None, cloud.option)
    return sample.measured[1]


def landmarks(support: Support, count: int, rng: np.random.Generator) -> Cloud:
    """At most ``count`` sites. They depend on this variable alone."""
    if isinstance(support, Line):
        centre = support.points[np.searchsorted(np.cumsum(support.weights), 0.5)]
        values = np.clip(support.points - centre, -_RADIUS, _RADIUS)
        cells = (values - values[0]) / np.ptp(values) * (min(count, _LINE_CELLS) - 1)
        return _merge(values[:, None], np.rint(cells).astype(int), support)
    if support.metric == "sqeuclidean":
        return _cluster(support, count, rng)
    if len(support.counts) <= count:
        return support
    if support.metric == "neighbors":
        clusters = _cluster(
            replace(support, metric="sqeuclidean", scale=None), count, rng
        )
        return replace(clusters, metric="neighbors", scale=support.scale)
    if support.metric == "categorical":
        sites = np.argsort(-support.counts, kind="stable")[:count]
        labels = np.full(len(support.counts), count - 1)
        labels[sites] = np.arange(count)
    else:
        sites = rng.choice(len(support.counts), count, replace=False)
        labels = _nearest(support, sites)
    used, index, counts = np.unique(labels[support.index], False, True, True)
    points, scale = _restrict(support, sites[used]), estimate_scale(support, rng)
    return Cloud(points, counts, index, support.metric, scale, support.option)


def _restrict(cloud: Cloud, sites: Array) -> Array:
    precomputed = cloud.metric == "precomputed"
    return cloud.points[np.ix_(sites, sites) if precomputed else sites]


def _nearest(cloud: Cloud, sites: Array) -> Array:
    if cloud.metric == "precomputed":
        return cloud.points[sites].argmin(axis=0)
    chunks = np.array_split(cloud.points, len(cloud.points) // 4096 + 1)
    centres = cloud.points[sites]
    return np.concatenate([cdist(c, centres, cloud.metric).argmin(1) for c in chunks])


def _cluster(cloud: Cloud, count: int, rng: np.random.Generator) -> Cloud:
    points = cloud.points / np.sqrt(estimate_scale(cloud, rng))
    radii = np.sqrt(np.vecdot(points, points))
    points *= (_RADIUS / np.maximum(radii, _RADIUS))[:, None]
    if len(points) <= count:
        return Cloud(points, cloud.counts, cloud.index, "sqeuclidean", 1.0)
    size = min(len(points), _TRAINING_ROWS_PER_LANDMARK * count)
    training = points[rng.choice(len(points), size, replace=False)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres = kmeans2(training, training[:count], iter=6, minit="matrix")[0]
    chunks = np.array_split(points, len(points) // 4096 + 1)
    return _merge(points, np.concatenate([vq(c, centres)[0] for c in chunks]), cloud)


def _merge(points: Array, labels: Array, support: Support) -> Cloud:
    """Put one site at the mean of the points that share each label."""
    labels = np.unique(labels, return_inverse=True)[1]
    weights = support.weights
    sums = np.column_stack([np.bincount(labels, weights * side) for side in points.T])
    centres = sums / np.bincount(labels, weights)[:, None]
    index = labels[support.index]
    return Cloud(centres, np.bincount(index), index, "sqeuclidean", 1.0)
