"""Functions of single columns, for regressions and for views."""

from typing import Any

import numpy as np

from .._utils.arrays import Array

MEDIAN_SQUARED_GAP = (1 - np.sqrt(0.5)) ** 2  # between ranks without ties


def cosines(places: Array, count: int, out: Any = None) -> Array:
    """The first waves on [0, 1], with a variance of 1, along a new first axis."""
    waves = np.empty((count, *places.shape), places.dtype) if out is None else out
    twice = 2 * np.cos(np.pi * places)
    waves[0] = twice / 2**0.5
    for number in range(1, count):
        np.multiply(twice, waves[number - 1], out=waves[number])
        waves[number] -= waves[number - 2] if number > 1 else 2**0.5
    return waves


def cosine_heights(bandwidth: float, count: int) -> Array:
    """Their weights in a Gaussian kernel on ranks, with squares that sum to 1."""
    waves = np.pi * np.arange(1, count + 1)
    heights = np.exp(-(waves**2) * bandwidth * MEDIAN_SQUARED_GAP / 8)
    return (heights / np.linalg.norm(heights)).astype(np.float32)


def leading(features: Array, most: int) -> Array:
    """The first principal components, along the last axis but one."""
    if features.shape[-2] <= most:
        return features
    axes = np.linalg.eigh((features @ features.mT).astype(float))[1][..., -most:]
    return axes.mT.astype(np.float32) @ features


def to_unit(values: Array) -> Array:
    """Each column stretched over [0, 1]."""
    halves = values / 2  # their range cannot overflow
    halves = halves - halves.min(axis=0)
    return halves / np.maximum(halves.max(axis=0), 1e-300)


def blended(values: Array, ranks: Array) -> Array:
    """Half way between values on [0, 1] and their ranks, neither a tail nor the middle
    is crowded. As (columns, rows)."""
    return ((values + to_unit(ranks)) / 2).T.astype(np.float32, order="C")


def tamed(values: Array) -> Array:
    """Each column on [0, 1], with any wild cell pulled in first."""
    ordered, count = np.sort(values, axis=0) / 4, max(len(values) // 50, 1)
    low, middle, high = ordered[[count, len(values) // 2, -1 - count]]
    reach = np.maximum(np.abs(middle - low), np.abs(high - middle))
    reach = np.where(reach > 0, reach, np.inf)  # a rare flag is all tail
    return to_unit(np.clip(values / 4, low - reach, high + reach))
