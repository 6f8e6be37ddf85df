"""The asymptotic null of a whole test."""

from typing import Any

import numpy as np
from scipy.optimize import brentq

from .._etic.criteria import Kind
from .._etic.marginal.marginal import Marginal
from .._etic.marginal.support import Line
from .._etic.marginal.variable import Variable
from .._etic.sample import Sample
from .._etic.solver.ladder import ROUNDING
from .._utils import limits
from .._utils.arrays import to_numpy
from .asymptotic import (
    Asymptotic,
    Profile,
    level_step,
    may_be_asymptotic,
    number_step,
    pvalue_from_log,
)

_SKEW_SAMPLES = 400


def profile(variable: Variable, marginal: Marginal, method: str) -> Profile:
    """Of a variable, from its centred marginal."""
    support, weights = variable.support(method), marginal.site_weights
    kernel = to_numpy(marginal.site_kernel)
    if marginal.is_square:
        spectrum = np.linalg.eigvalsh(
            kernel * np.sqrt(weights) * np.sqrt(weights)[:, None]
        )
    else:
        spectrum = np.linalg.eigvalsh(kernel.T * weights @ kernel)
        # The skew needs the kernel itself, of which evenly spaced samples are enough.
        places = (np.arange(_SKEW_SAMPLES) + 0.5) / _SKEW_SAMPLES
        sites, counts = np.unique(
            np.searchsorted(weights.cumsum(), places), return_counts=True
        )
        kernel, weights = kernel[sites] @ kernel[sites].T, counts / _SKEW_SAMPLES
    step: Any = 0.0
    if not isinstance(support, Line) and support.metric == "categorical":
        step = level_step(support.weights)
    elif support.is_one_column:
        order = np.argsort(support.points.ravel())
        step = number_step(support.points.ravel()[order], support.weights[order])
    return Profile.of(spectrum, kernel, weights, step)


def profiles(sample: Sample, kind: Kind, method: str) -> list[Profile]:
    marginals = sample.centred_marginals(kind, method)
    return [
        profile(*side, method) for side in zip(sample.variables, marginals, strict=True)
    ]


def _is_like_screening(variable: Variable) -> bool:
    """One ranked column, two values or a category: what the rule was measured on."""
    options, support = variable.options, variable.support()
    if not isinstance(support, Line) and support.metric == "categorical":
        return options.scale is None and len(support.counts) <= limits.MOST_LEVELS
    is_bounded = options.marginals != "raw" or len(support.weights) == 2
    is_plain = options.metric == "sqeuclidean" and options.scale is None
    return is_plain and is_bounded and support.is_one_column


class SampleNull:
    """Tail probabilities and quantiles on the scale of the statistic."""

    def __init__(self, sample: Sample, kind: Kind, method: str) -> None:
        x, y = profiles(sample, kind, method)
        self.null = Asymptotic(sample.n, x, y, kind.null_weights)
        self.unit = kind.factor_for(sample.options.regularization) / (sample.n - 1)
        self.mean = float(self.null.law.mean[0] * self.unit)

    @classmethod
    def if_it_holds(cls, sample: Sample, kind: Kind) -> SampleNull | None:
        if not (
            sample.options.method in ("auto", "exact")
            and may_be_asymptotic(sample.n, sample.options)
            and all(map(_is_like_screening, sample.variables))
        ):
            return None
        self = cls(sample, kind, "exact")
        return self if self.mean >= ROUNDING and self.null.holds()[0] else None

    def log_pvalue(self, statistic: float) -> float:
        if self.mean < ROUNDING:  # a side is constant
            return 0.0
        return float(self.null.log_pvalue(np.array([statistic / self.unit]))[0])

    def pvalue(self, statistic: float) -> float:
        return float(pvalue_from_log(self.log_pvalue(statistic)))

    def critical_value(self, alpha: float) -> float:
        def excess(ratio: float) -> float:
            return self.log_pvalue(ratio * self.mean) - np.log(alpha)

        if self.mean < ROUNDING:
            return np.inf
        high = 4.0
        while excess(high) > 0:
            high *= 4
        return float(brentq(excess, 0, high, rtol=1e-6) * self.mean)
