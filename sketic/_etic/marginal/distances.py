"""Distances between the rows of a table."""

import numpy as np

from ..._utils.arrays import Array, DeviceArray, namespace, row_dot, slices, take
from ..._utils.device import Device

_CANCELLED = 1e-6  # of a row's squared norm: a product leaves ten digits above this


def squared_distances(left: DeviceArray, right: DeviceArray) -> DeviceArray:
    """Between rows in float64 that lie around the origin, on any device.

    One matrix product gives them all. Those that cancel in it are summed again.
    """
    xp = namespace(left)
    first, second = (row_dot(side, side)[:, None] for side in (left, right))
    distances = (
        xp.concat([-2 * left, first, xp.ones_like(first)], axis=1)
        @ xp.concat([right, xp.ones_like(second), second], axis=1).mT
    )
    is_close = distances <= _CANCELLED * first
    (places,) = xp.nonzero(xp.reshape(is_close, (-1,)))
    width, sums = right.shape[0], []
    for part in slices(places.shape[0], Device(left).batch_elements / left.shape[1]):
        gaps = take(left, places[part] // width) - take(right, places[part] % width)
        sums.append(row_dot(gaps, gaps))
    if sums:
        distances[is_close] = xp.concat(sums)
    return distances


def within_radius(points: Array, radius: float) -> Array:
    """With the rows that lie further from the origin moved in to that radius."""
    norms = np.sqrt(np.vecdot(points, points))
    return points * (radius / np.maximum(norms, radius))[:, None]


def neighbor_ranks(distances: Array, counts: Array) -> Array:
    """For two sites, the mean number of samples nearer to one than the other is."""
    order = np.argsort(distances, axis=1)
    ordered = np.take_along_axis(distances, order, 1)
    nearer = np.cumsum(counts[order], 1)
    # Distances that differ only by rounding are tied, and take the lower rank.
    farther = ordered[:, 1:] > ordered[:, :-1] * (1 + 1e-6)
    ranks = np.zeros(distances.shape)
    ordered_ranks = np.maximum.accumulate(nearer[:, :-1] * farther, axis=1)
    np.put_along_axis(ranks, order[:, 1:], ordered_ranks, 1)
    return (ranks + ranks.T) / 2
