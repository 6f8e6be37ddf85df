"""A few sites that stand in for many: each sample moves to the nearest one."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from ..._input.encoding import pooled
from ..._utils.arrays import Array, slices
from ..._utils.device import HOST
from .distances import within_radius
from .support import EUCLIDEAN, RADIUS, Line, PointSet, Support

_LINE_CELLS = 48  # each is then about a tenth of the kernel's width
_TRAINING_ROWS_PER_LANDMARK = 20  # enough to place a centre, and k-means stays quick
_CHUNK = 4096  # rows measured against the landmarks at once


def landmarks(support: Support, count: int, rng: np.random.Generator) -> PointSet:
    """At most ``count`` sites. They depend on this variable's set of values alone."""
    if isinstance(support, Line):
        centre = support.points[np.searchsorted(np.cumsum(support.weights), 0.5)]
        values = np.clip(support.points - centre, -RADIUS, RADIUS)
        cells = (values - values[0]) / np.ptp(values) * (min(count, _LINE_CELLS) - 1)
        return _merge(values[:, None], np.rint(cells), support)
    if support.metric != "sqeuclidean" and len(support.counts) <= count:
        return support
    if support.metric == "neighbors":
        plain = replace(support, metric="sqeuclidean", scale=None)
        clusters = _cluster(plain, count, rng)
        return replace(clusters, metric="neighbors", scale=support.scale)
    if support.metric in EUCLIDEAN:
        return _cluster(support, count, rng)
    if support.metric == "categorical":
        sites, labels = np.arange(count), pooled(support.counts, count)
    else:
        sites = rng.choice(len(support.counts), count, replace=False)
        plain = replace(support, scale=1.0, device=HOST)
        parts = slices(len(support.counts), _CHUNK)
        labels = np.concatenate([plain.distances(p, sites).argmin(1) for p in parts])
    used, index = np.unique(labels[support.index], return_inverse=True)
    scale = support.estimated_scale(rng)
    return replace(support.on_sites(sites[used], index), scale=scale)


def _cluster(support: PointSet, count: int, rng: np.random.Generator) -> PointSet:
    points = support.points / np.sqrt(support.estimated_scale(rng))
    points = within_radius(points, RADIUS)
    if len(points) <= count:
        return PointSet(points, support.index, scale=1.0)
    size = min(len(points), _TRAINING_ROWS_PER_LANDMARK * count)
    training = points[rng.choice(len(points), size, replace=False)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres = kmeans2(training, training[:count], iter=6, minit="matrix")[0]
    labels = [vq(points[part], centres)[0] for part in slices(len(points), _CHUNK)]
    return _merge(points, np.concatenate(labels), support)


def _merge(points: Array, labels: Array, support: Support) -> PointSet:
    """Put one site at the mean of the points that share each label."""
    labels = np.unique(labels, return_inverse=True)[1]
    weights = support.weights
    sums = np.column_stack([np.bincount(labels, weights * side) for side in points.T])
    centres = sums / np.bincount(labels, weights)[:, None]
    return PointSet(centres, labels[support.index], scale=1.0)
