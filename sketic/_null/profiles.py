"""The asymptotic null of a whole test, and the rule for when it is the default."""

import numpy as np
from scipy.optimize import brentq

from .._core.criteria import ROUNDING
from .._core.marginal import Marginal
from .._core.support import Cloud, Line, Support
from .._options import Options
from .._sample import Kind, Sample
from .asymptotic import (
    Asymptotic,
    Profile,
    category_grain,
    kernel_skew,
    number_grain,
)

_FEWEST_ROWS = 200
_LARGEST_CORRECTION = np.log(1.4)
_NARROWEST_BANDWIDTH = 0.25
_MOST_CATEGORIES = 100


def _profile(kind: Kind, support: Support, marginal: Marginal) -> Profile:
    centred, root = kind.centred_kernel(marginal), np.sqrt(marginal.weights)
    spectrum = np.linalg.eigvalsh(centred * root * root[:, None])[::-1]
    grain = 0.0
    if isinstance(support, Cloud) and support.metric == "categorical":
        grain = category_grain(support.weights)
    elif support.points.size == len(support.weights):
        order = np.argsort(support.points.ravel())
        grain = number_grain(support.points.ravel()[order], support.weights[order])
    spectrum = spectrum[: max(1, np.count_nonzero(spectrum > 1e-9 * spectrum[0]))]
    return Profile(spectrum, kernel_skew(centred, marginal.weights), grain)


def profiles(
    sample: Sample, kind: Kind, options: Options, method: str
) -> list[Profile]:
    return [
        _profile(kind, side.support(options, method), side.marginal(options, method))
        for side in sample.sides
    ]


class SampleNull:
    """Tail probabilities and quantiles on the scale of the statistic."""

    def __init__(
        self, sample: Sample, kind: Kind, options: Options, method: str
    ) -> None:
        x, y = profiles(sample, kind, options, method)
        self.null = Asymptotic(sample.n, x, y, kind.null_weights)
        self.unit = kind.factor_for(options.regularization) / (sample.n - 1)
        self.mean = float(self.null.law.mean[0] * self.unit)

    def log_pvalue(self, statistic: float) -> float:
        if self.mean < ROUNDING:  # a side is constant
            return 0.0
        return float(self.null.log_pvalue(np.array([statistic / self.unit]))[0])

    def pvalue(self, statistic: float) -> float:
        return float(max(np.exp(self.log_pvalue(statistic)), np.finfo(float).tiny))

    def critical_value(self, alpha: float) -> float:
        def excess(ratio: float) -> float:
            return self.log_pvalue(ratio * self.mean) - np.log(alpha)

        if self.mean < ROUNDING:
            return np.inf
        high = 4.0
        while excess(high) > 0:
            high *= 4
        return float(brentq(excess, 0, high, rtol=1e-6) * self.mean)

    def holds(self) -> bool:
        """Whether it needs next to no correction. Only the marginals decide."""
        if self.mean < ROUNDING:
            return False
        value = self.null.law.mean + 4 * self.null.law.spread
        correction = self.null.correction(value, self.null.log_pvalue(value))
        return bool(self.null.regular and correction[0] < _LARGEST_CORRECTION)


def may_be_asymptotic(sample: Sample, options: Options) -> bool:
    """Whether each side is one ranked column, two values, or a few categories."""
    if sample.n < _FEWEST_ROWS or options.method not in ("auto", "exact"):
        return False
    for side in sample.sides:
        bandwidth, metric, scale = options.side(side.side)
        if scale != "median" or bandwidth < _NARROWEST_BANDWIDTH:
            return False
        support = side.support(options, "exact")
        if isinstance(support, Cloud) and support.metric == "categorical":
            if len(support.counts) > _MOST_CATEGORIES:
                return False
            continue
        one_column = isinstance(support, Line) or support.points.shape[1] == 1
        bounded = options.marginals != "raw" or len(support.weights) == 2
        if not (metric == "sqeuclidean" and one_column and bounded):
            return False
    return True
