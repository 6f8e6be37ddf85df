"""The large-sample null: a weighted sum of chi-squares, corrected for finite n.

Plain asymptotics are too optimistic in two ways. Rare values on both sides give a
Poisson tail instead of a Gaussian one, and few values on both sides put the statistic
on a lattice. Both corrections only raise a p-value, and their size tells whether the
approximation can be trusted.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr

from .._etic.marginal.groups import Group
from .._etic.marginal.kernel import Modes
from .._input.options import Options
from .._utils import limits
from .._utils.arrays import Array, padded

_N_TERMS = 12  # the smaller weights are lumped into one chi-square
# The limits within which simulations held the level, down to 0.0005.
_MOST_IRREGULARITY = 0.2  # the product of the sides' skews, for each row
_MOST_MODES_PER_ROW = 0.2
_LARGEST_CORRECTION = np.log(2)  # more would cost power; draws then do better


class Profile(NamedTuple):
    """What the null needs to know of one side; any leading axes are a batch."""

    spectrum: Array  # (..., modes) eigenvalues of the centred kernel, largest first
    skew: Array  # the squared skewness, for a single mode
    lattice_step: Any  # the jump between neighbouring values, in standard deviations

    @classmethod
    def of(cls, spectrum: Array, centred: Array, weights: Array, step: Any) -> Profile:
        """From eigenvalues in rising order, and the centred kernel between atoms."""
        spectrum = np.maximum(spectrum[..., ::-1], 0)
        matters = np.atleast_2d(spectrum > 1e-5 * spectrum[..., :1]).any(axis=0)
        square = centred * centred
        second, third = (
            np.vecdot(np.vecdot(power, weights[..., None, :]), weights)
            for power in (square, square * centred)
        )
        skew = np.maximum(third, 0) / np.maximum(second, 1e-100) ** 1.5
        return cls(spectrum[..., : max(matters.sum(), 1)], skew, step)

    @classmethod
    def of_group(cls, group: Group, modes: Modes) -> Profile:
        kernels, shares = modes.kernels, group.run_counts / group.n
        step = level_step(shares)
        if not group.categorical:
            present = np.where(np.isnan(group.run_ranks), 0, shares)
            places = np.nan_to_num(np.fmax.accumulate(group.run_ranks, axis=1))
            share = present.sum(axis=1)
            of_gaps = level_step(np.column_stack([share, 1 - share]))
            has_gaps = np.isnan(group.run_ranks[:, -1])
            step = np.maximum(number_step(places, present), of_gaps * has_gaps)
        return cls.of(modes.rates[:, ::-1], kernels.matrices - 1, kernels.weights, step)

    @classmethod
    def stack(cls, profiles: list[Profile]) -> Profile:
        """Single ones as a batch."""
        spectra, skews, steps = zip(*profiles, strict=True)
        return cls(padded(spectra), np.array(skews), np.array(steps))

    def take(self, position: int) -> Profile:
        """One of a batch, in which a length of 1 is shared."""
        return Profile(*(item[position % len(item)] for item in self))

    @property
    def n_modes(self) -> Array:
        total, square = self.spectrum.sum(-1), np.vecdot(self.spectrum, self.spectrum)
        return total**2 / np.maximum(square, 1e-300)


def level_step(weights: Array) -> Array:
    return np.sqrt(2 / np.maximum(1 - np.vecdot(weights, weights), 1e-300))


def number_step(points: Array, weights: Array) -> Array:
    """For sorted points; padding repeats the last point with no weight."""
    deviation = points - (np.vecdot(points, weights) / weights.sum(axis=-1))[..., None]
    variance = np.vecdot(deviation * deviation, weights)
    gap = np.diff(points, axis=-1).max(axis=-1, initial=0)
    return gap / np.sqrt(np.maximum(variance, 1e-300))


def may_be_asymptotic(n: int, options: Options) -> bool:
    """The part of the rule that needs no kernel. ``Asymptotic.holds`` is the rest."""
    is_wide = options.narrowest_bandwidth >= limits.NARROWEST_BANDWIDTH_FOR_ASYMPTOTICS
    return is_wide and n >= limits.FEWEST_ROWS_FOR_ASYMPTOTICS


class ChiSquares(NamedTuple):
    """Sums of scaled chi-squares, one to a row, with the largest weight first."""

    weights: Array
    degrees: Array

    @classmethod
    def of(cls, weights: Array) -> ChiSquares:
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
        steps = x.lattice_step * y.lattice_step
        self.half_step = steps * np.sqrt(self.law.mean / n) / (2 * degrees)
        self._is_regular = ((1 + x.skew) * (1 + y.skew) <= _MOST_IRREGULARITY * n) & (
            np.maximum(x.n_modes, y.n_modes) <= _MOST_MODES_PER_ROW * n
        )

    def holds(self) -> Array:
        """Whether it can be trusted. Each side alone decides, never the statistic."""
        value = self.law.mean + 3 * self.law.spread  # a p-value of about 0.01
        correction = self.log_pvalue(value) - self.law.log_tail(value)
        return self._is_regular & (correction < _LARGEST_CORRECTION)

    def log_pvalue(self, value: Array) -> Array:
        value = np.maximum(np.sqrt(np.maximum(value, 0)) - self.half_step, 0) ** 2
        law = self.law
        largest = law.weights[:, 0]
        excess = np.maximum(value - law.mean, 0)
        shrunk = value - excess + largest * poisson_rate(excess / largest, self.jump)
        return np.where(value > 0, law.log_tail(shrunk), 0.0)


def poisson_rate(square: Array, jump: Array) -> Array:
    """Shrink a squared Gaussian deviation to one as rare as it is for Poisson jumps."""
    size = np.maximum(jump * np.sqrt(square), 1e-4)
    return square * 2 * ((1 + size) * np.log1p(size) - size) / size**2


def pvalue_from_log(log_pvalue: Array | float) -> Array:
    """Never 0, however far out the tail is."""
    return np.maximum(np.exp(log_pvalue), np.finfo(float).tiny)
