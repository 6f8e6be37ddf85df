"""P-values beyond the largest permuted statistic.

Every statistic here is a quadratic form in sums over the paired rows, or a soft maximum
of such forms. Far out, its law is that of its heaviest term, a scaled chi-square of one
degree of freedom. So the tail is anchored at a high draw t₀, which a share q of the
draws reach, and continued as such a chi-square::

    Q(t) = Q₀ + (t - t₀) / a,   where P(χ² ≥ Q₀) = q

The scale a is fitted to the mean excess of the draws over t₀.

On few rows, or with rare values, a few pairs of remote rows can carry a whole sum. That
is a Poisson tail, which may be too rare for any draw to show. It is foreseen from each
side's own values, as the *jump* J that one such pair adds. Bennett's inequality turns Q
into the smaller Q(J) that is as rare with such jumps. Only a small share ε of the null
is taken to be so heavy, and then with a margin on J; but no more is added than if all
of it were. With S for the chi-square's upper tail::

    p = (1 + M / draws) · (S(Q) + min(ε S(Q(3 J)), S(Q(J))))

It is never less than twice the exact chance of the observed table of counts, which
bounds it where both sides have few values.

The constants were fitted on the tuning cases of ``benchmarks/tail.py``, as the mildest
that keep the p-value above half of the true one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr
from scipy.stats import chi2

from .._etic.tail_shape import SCALE_OF_SEVERAL, TailShape
from .._utils.arrays import Array
from .asymptotic import poisson_rate

_MOST_TOP_DRAWS = 30  # over t₀: their mean excess is then known to 20%
_SCALE_MARGIN = 1.2  # on the fitted a, for that error
_JUMP_MARGIN, _POISSON_SHARE = 3.0, 0.008  # ε: few of a statistic's terms are so heavy
_DRAWS_FOR_MARGIN = 450  # M: a tail from so few draws is doubled


def _log_chi_square_tail(squares: Array) -> Array:
    return np.log(2) + log_ndtr(-np.sqrt(squares))


@dataclass(frozen=True)
class Tail:
    """The module's formula, fitted to one null's draws."""

    start: float  # t₀
    first_square: float  # Q₀
    scale: float  # a
    jump: float
    n_draws: int
    log_least: float  # no p-value is smaller

    @classmethod
    def of(cls, draws: Array, shape: TailShape, log_chance_of_table: float) -> Tail:
        count = min(_MOST_TOP_DRAWS, len(draws) // 5)
        start, *top = np.sort(draws)[-1 - count :].tolist()
        square = chi2.isf((count + 1) / (len(draws) + 1), 1)
        usual_excess = chi2.sf(square, 3) / chi2.sf(square, 1) - square
        fitted = _SCALE_MARGIN * (np.mean(top or start) - start) / usual_excess
        scale = max(fitted, shape.scale, SCALE_OF_SEVERAL * draws.std(), 1e-300)
        # Twice, since the same departure in the other direction may be as likely.
        log_least = np.log(2) + log_chance_of_table
        return cls(start, square, scale, shape.jump, len(draws), log_least)

    def log_pvalues(self, statistics: Array) -> Array:
        """For statistics above every draw. None exceeds ``1 / (draws + 1)``."""
        excess = np.clip(statistics - self.start, 0, 1e100 * self.scale) / self.scale
        squares = self.first_square + excess
        light, heavy, heavier = (
            _log_chi_square_tail(poisson_rate(squares, np.asarray(factor * self.jump)))
            for factor in (0, 1, _JUMP_MARGIN)
        )
        logs = np.logaddexp(light, np.minimum(heavy, np.log(_POISSON_SHARE) + heavier))
        logs += np.log1p(_DRAWS_FOR_MARGIN / self.n_draws)
        return np.minimum(np.maximum(logs, self.log_least), -np.log1p(self.n_draws))

    def critical_value(self, alpha: float) -> float:
        """For an ``alpha`` below the draws' floor; infinite if none reaches it."""

        def excess(statistic: float) -> float:
            return float(self.log_pvalues(np.array(statistic))) - np.log(alpha)

        end = self.start + 1e12 * self.scale
        if excess(end) > 0:
            return np.inf
        return float(brentq(excess, self.start, end, maxiter=500))
