"""The large-sample null: a weighted sum of chi-squares, corrected for finite n.

Plain asymptotics are too optimistic in two ways. Rare values on both sides give a
Poisson tail instead of a Gaussian one, and few values on both sides put the statistic
on a lattice. Both corrections only raise a p-value, and their size tells whether the
approximation can be trusted.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from .._core.arrays import Array

_N_TERMS = 12  # the smaller weights are lumped into one chi-square
_FEWEST_ROWS = 50
_MOST_IRREGULARITY = 0.2
_MOST_MODES_PER_ROW = 0.2


class Profile(NamedTuple):
    """What the null needs to know of one side; any leading axes are a batch."""

    spectrum: Array  # (..., modes) eigenvalues of the centred kernel, largest first
    skew: Array  # the squared skewness, for a single mode
    grain: Array  # the jump between neighbouring values, in standard deviations

    @property
    def n_modes(self) -> Array:
        total, square = self.spectrum.sum(-1), np.vecdot(self.spectrum, self.spectrum)
        return total**2 / np.maximum(square, 1e-300)


def kernel_skew(centred: Array, weights: Array) -> Array:
    square = centred * centred
    second, third = (
        np.vecdot(np.vecdot(power, weights[..., None, :]), weights)
        for power in (square, square * centred)
    )
    return np.maximum(third, 0) / np.maximum(second, 1e-100) ** 1.5


def category_grain(weights: Array) -> Array:
    return np.sqrt(2 / np.maximum(1 - np.vecdot(weights, weights), 1e-300))


def number_grain(points: Array, weights: Array) -> Array:
    """For sorted points; padding repeats the last point with no weight."""
    deviation = points - np.vecdot(points, weights)[..., None]
    variance = np.vecdot(deviation * deviation, weights)
    gap = np.diff(points, axis=-1).max(axis=-1, initial=0)
    return gap / np.sqrt(np.maximum(variance, 1e-300))


class ChiSquares(NamedTuple):
    """Sums of scaled chi-squares, one to a row, with the largest weight first."""

    weights: Array
    degrees: Array

    @classmethod
    def of(cls, weights: Array) -> "ChiSquares":
        weights = -np.sort(-np.atleast_2d(weights), axis=1)
        weights[:, 0] = np.maximum(weights[:, 0], 1e-100)
        head, rest = weights[:, :_N_TERMS], weights[:, _N_TERMS:]
        total = rest.sum(axis=1, keepdims=True) + 1e-150
        lumped = np.vecdot(rest, rest)[:, None] / total + 1e-150
        degrees = np.hstack([np.ones_like(head), total / lumped])
        return cls(np.hstack([head, lumped]), degrees)

    @property
    def mean(self) -> Array:
        return np.vecdot(self.weights, self.degrees)

    @property
    def spread(self) -> Array:
        return np.sqrt(2 * np.vecdot(self.weights**2, self.degrees))

    def log_tail(self, value: Array) -> Array:
        """The log of the upper tail, by the saddlepoint approximation."""
        largest, mean, degrees = self.weights[:, 0], self.mean, self.degrees
        # The formula is 0/0 at the mean itself.
        value = np.where(np.abs(value / mean - 1) < 1e-4, mean * (1 - 1e-4), value)
        value = np.maximum(value, 1e-12 * mean) / largest
        ratios = self.weights / largest[:, None]
        # With gap = 1 - 2 s largest, 1 / K'(s) is concave: Newton rises to the root.
        gap = 1 / value
        for _ in range(50):
            terms = ratios / (1 - ratios + ratios * gap[:, None])
            slope, bend = np.vecdot(terms, degrees), np.vecdot(terms * terms, degrees)
            step = slope * (slope / value - 1) / bend
            gap = gap + step
            if not (np.abs(step) > 1e-9 * gap).any():
                break
        logs = np.vecdot(np.log1p(ratios * (gap[:, None] - 1)), degrees)
        root = np.sign(1 - gap) * np.sqrt((1 - gap) * value + logs)
        return log_ndtr(-root - np.log((1 - gap) * np.sqrt(bend / 2) / root) / root)


class Asymptotic:
    """The null of ``(n - 1)`` times a statistic, for a batch of pairs of sides."""

    def __init__(
        self, n: int, x: Profile, y: Profile, weights: Callable[[Array, Array], Array]
    ) -> None:
        self.law = ChiSquares.of(weights(x.spectrum, y.spectrum))
        degrees = 2 * (self.law.mean / self.law.spread) ** 2
        # The largest step that one pair of rows adds, shared out among the modes.
        self.jump = np.sqrt(x.skew * y.skew / (n * np.sqrt(degrees)))
        # Simulation shows that small jumps need less than the full Poisson correction.
        self.jump *= np.minimum(0.3 + self.jump, 1)
        self.half_step = x.grain * y.grain * np.sqrt(self.law.mean / n) / (2 * degrees)
        # So small a correction is not worth measuring.
        self.is_smooth = bool(
            np.all((self.jump < 0.02) & (x.grain * y.grain < 0.02 * n**0.5))
        )
        self.regular = (
            (n >= _FEWEST_ROWS)
            & ((1 + x.skew) * (1 + y.skew) <= _MOST_IRREGULARITY * n)
            & (np.maximum(x.n_modes, y.n_modes) <= _MOST_MODES_PER_ROW * n)
        )

    def log_pvalue(self, value: Array) -> Array:
        value = np.maximum(np.sqrt(np.maximum(value, 0)) - self.half_step, 0) ** 2
        law = self.law
        largest = law.weights[:, 0]
        excess = np.maximum(value - law.mean, 0)
        log_tail = law.log_tail(
            value - excess + largest * poisson_rate(excess / largest, self.jump)
        )
        return np.where(value > 0, log_tail, 0.0)

    def correction(self, value: Array, log_pvalue: Array) -> Array:
        if self.is_smooth:
            return np.zeros_like(log_pvalue)
        return log_pvalue - self.law.log_tail(value)


def poisson_rate(square: Array, jump: Array) -> Array:
    """Shrink a squared Gaussian deviation to one as rare as it is for Poisson jumps."""
    size = np.maximum(jump * np.sqrt(square), 1e-4)
    return square * 2 * ((1 + size) * np.log1p(size) - size) / size**2
