"""A plain test's effect size: its criterion over the geometric mean of each side's
with itself. And the interval that every effect size has.

The interval holds the values that the estimate is not too far from. The variance at a
value is the null's, plus a part that grows as that of a squared correlation does, and
whose height comes from each row's influence on the normalised inner product of the two
centred kernels.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from .._utils import limits
from .._utils.arrays import Array
from .._utils.checks import check_positive
from .._utils.memory import GIB
from .criteria import Etic, Hsic, Kind, SecondOrder
from .marginal.variable import Variable
from .sample import Sample
from .shares import shares

_MOST_PARTS = 8  # 8,000 rows give the norm to about 1%
_BYTES_PER_PAIR = 200  # of rows, when a side is annealed against itself
# Influence leaves out that ranks and scales are estimated, which counts most in strong
# effects, and exact ETIC borrows that of HSIC's kernels. These factors on the error, at
# effects of 0 and of 1, make up for that in benchmarks/intervals.py.
_WIDENING = {Hsic: (1.05, 1.4), Etic: (1.4, 0.85), SecondOrder: (1.3, 1.3)}


def normalised(statistic: Any, norm: Any) -> Array:
    """In [0, 1], and 0 where a side is constant."""
    return np.clip(statistic / np.where(norm > 0, norm, np.inf), 0, 1)


def less_chance(share: Array | float, chance: Array | float) -> Array:
    return np.clip((share - chance) / np.maximum(1 - chance, 1e-9), 0, 1)


@dataclass(frozen=True)
class Estimate:
    """An effect size with chance taken out, and how far it may be off."""

    value: float = 0.0
    null_variance: float = 0.0
    variance: float = 0.0  # from the rows' influence; it counts the null's twice

    @classmethod
    def widened(
        cls, value: float, null_variance: float, variance: float, kind: Any
    ) -> Estimate:
        widening = np.interp(value, (0, 1), _WIDENING[kind])
        return cls(value, null_variance, float(variance * widening**2))

    def interval(self, confidence_level: float) -> tuple[float, float]:
        check_positive("confidence_level", confidence_level, below=1)
        value, floor = self.value, self.null_variance
        if not floor:
            return value, value
        z = ndtri((1 + confidence_level) / 2)
        height = (
            self.variance / (value + np.sqrt(floor / 2)) / max(1 - value, 1e-6) ** 2
        )

        def excess(size: float) -> float:
            variance = floor + height * size * (1 - size) ** 2
            return abs(size - value) - z * np.sqrt(variance)

        low, high = (
            brentq(excess, value, end) if excess(end) > 0 else end for end in (0.0, 1.0)
        )
        return float(low), float(high)


class Effect(NamedTuple):
    size: float = 0.0
    chance: float | None = 0.0  # its mean under independence
    estimate: Estimate | None = Estimate()  # both are None if no null was computed


class KernelProduct(NamedTuple):
    """Of two centred kernels: what their normalised inner product says of itself."""

    bias: float  # in units of its mean by chance
    inflation: float  # the kernels' norms, over those without their diagonals
    influence: Array  # of each row; empty if the kernels are all diagonal

    @classmethod
    def of(cls, sample: Sample, kind: Kind, method: str) -> KernelProduct:
        n, marginals = sample.n, sample.centred_marginals(kind, method)
        (xx, x_diagonal), (yy, y_diagonal) = (side.with_itself() for side in marginals)
        xy = n * shares(Hsic(marginals, sample.options, sample.device)).values
        return cls.of_rows(xx, yy, xy, x_diagonal, y_diagonal)

    @classmethod
    def of_rows(
        cls, xx: Array, yy: Array, xy: Array, x_diagonal: Array, y_diagonal: Array
    ) -> KernelProduct:
        """From each row's mean of the kernels' products, and their diagonals."""
        n = len(xy)
        plain, product = np.sqrt(xx.mean() * yy.mean()), xy.mean()
        xx, u_xx = _off_diagonal(xx, x_diagonal, x_diagonal)
        yy, u_yy = _off_diagonal(yy, y_diagonal, y_diagonal)
        xy, u_xy = _off_diagonal(xy, x_diagonal, y_diagonal)
        size = np.sqrt(max(u_xx, 0) * max(u_yy, 0))
        if n < 4 or size <= 1e-6 * plain:
            return cls(0.0, np.inf if plain > 0 else 0.0, np.empty(0))
        chance = x_diagonal.mean() * y_diagonal.mean() / (n - 1) / plain
        influence = (2 * xy - u_xy * (xx / u_xx + yy / u_yy)) / size
        bias = (product / plain - u_xy / size) / chance
        return cls(bias, plain / size, influence - influence.mean())


def estimate(
    sample: Sample, kind: Kind, method: str, effect: float, chance: float, spread: float
) -> Estimate:
    """``chance`` and ``spread`` are the effect size's mean and deviation by chance."""
    n, blocks = sample.n, sample.blocks
    # The plain kernels' bias is known. The criterion's is in proportion to its chance.
    bias, inflation, influence = KernelProduct.of(sample, Hsic, method)
    if is_expanded := sample.is_expanded(kind, method):
        _, inflation, influence = KernelProduct.of(sample, Etic, method)
    if not len(influence):  # nothing is known, or a side is constant
        return Estimate(null_variance=float(inflation > 0))
    variance, null_variance = influence @ influence / n**2, 2 / (n * (n - 3))
    if blocks is not None:
        null_variance = max((spread * inflation) ** 2, null_variance)
        variance *= n / max(n - blocks.max() - 1, 1)  # a block's mean costs one row
        if not sample.is_within:
            variance = np.square(np.bincount(blocks, influence)).sum() / n**2
    value = float(np.clip(effect - bias * chance, max(effect - chance, 0), effect))
    kind = SecondOrder if is_expanded else kind
    return Estimate.widened(value, null_variance, variance, kind)


def _off_diagonal(means: Array, first: Array, second: Array) -> tuple[Array, float]:
    """Each row's mean product of two kernels with the other rows, and the unbiased
    mean of all; from the means over all rows, and the two diagonals."""
    n, own = len(means), first * second
    total = n * means.sum() - (
        n * own.sum() - first.sum() * second.sum() / (n - 1)
    ) / max(n - 2, 1)
    return (n * means - own) / (n - 1), total / max(n * (n - 3), 1)


def effect_of(
    sample: Sample, kind: Kind, method: str, statistic: float, null: Any
) -> Effect:
    """``null`` has the statistic's mean and deviation by chance, if they are known."""
    scale = norm(sample, kind, method)
    size = float(normalised(statistic, scale))
    if null is None:
        return Effect(size, None, None)
    chance, spread = normalised(np.array(null), scale).tolist()
    return Effect(size, chance, estimate(sample, kind, method, size, chance, spread))


def norm(sample: Sample, kind: Kind, method: str) -> float:
    own = [_with_itself(side, sample, kind, method) for side in sample.variables]
    return float(np.sqrt(np.maximum(own, 0)).prod())


def _with_itself(side: Variable, sample: Sample, kind: Kind, method: str) -> float:
    def value(part: Variable) -> float:
        return replace(sample, variables=(part, part), options=options).statistic(
            kind, method
        )[0]

    options = replace(sample.options.roughly(), method="auto")  # so that it may refuse
    most = limits.MOST_SITES_FOR_EXACT_NORM
    if sample.takes_kernel_features(kind, method):
        return value(side)
    if side.support(method).n_atoms(side.options.bandwidth) <= most:
        with suppress(ValueError):  # it needs too much memory, or has too many outliers
            return value(side)
    # On m rows the value is close to a + b / m, so random parts of two sizes give it.
    size = min(most / 2, np.sqrt(options.memory_limit * GIB / _BYTES_PER_PAIR))
    options = replace(options, method=method)
    n_parts = int(np.ceil(sample.n / max(size, 4)))
    rows = side.rng().permutation(np.argsort(side.support().keys))
    parts = np.array_split(rows, n_parts)[:_MOST_PARTS]
    large = np.mean([value(side.take_rows(part)) for part in parts])
    small = np.mean([value(side.take_rows(p[i::2])) for p in parts for i in (0, 1)])
    return float(large - (small - large) * (1 - 1 / n_parts))
