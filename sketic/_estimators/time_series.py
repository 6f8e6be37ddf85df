"""Dependence between two series, at the same time or some steps apart."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._effect.features import joint_features
from .._effect.findings import NO_EVIDENCE, name_of
from .._effect.size import effect_between
from .._etic.effect_size import Effect
from .._input.series import Series, read_series
from .._input.survey import Survey
from .._null.asymptotic import pvalue_from_log
from .._residuals.adjusted import Side
from .._residuals.residual_pairs import Comparison
from .._residuals.series.lag_products import LagProducts
from .._residuals.series.pair import SeriesPair
from .._utils.arrays import Array
from .._utils.checks import check_count, check_positive
from .._utils.docs import documented
from .._utils.estimator import refuse_metadata, require_table
from .._utils.memory import check_memory
from .._utils.progress import Verbose, watched
from .._utils.threads import blas_threads_for
from .._utils.warning import warn
from .base import BaseTest, from_result
from .residual_results import (
    asymptotic_result,
    describe,
    determined_names,
    warn_determined,
    z_score,
)
from .result import ETICResult

_ROWS_PER_LAG = 4
_LARGE_ALLOWANCE = 4  # an effect must then be twice as large to show
_INSTEAD = (
    " It tests two single series. For subjects or sites over time, pass "
    "ConditionalTest the subject and the period as given, and groups=subject."
)


class _Outcome(NamedTuple):
    sides: list[Side]
    products: LagProducts
    comparison: Comparison | None  # None if nothing is left of a side


@documented
@dataclass(eq=False, repr=False)
class TimeSeriesTest(BaseTest):
    """Test whether two series are related, beyond their trends, seasons and own pasts.

    Pass the series as they are. It takes those out of each, and looks for dependence of
    any shape between what is left, at each lag. With a pandas time index it pairs them
    by date, and takes its steps and seasons from the calendar.

    Parameters
    ----------
    max_lag : int, default=0
        How many steps one series may lead the other by: at most a quarter of the rows.
    alpha : float, default=0.05
        The level of ``critical_value_``.
    nan_policy : {"raise", "omit", "value"}, default="raise"
        ``"omit"`` makes an incomplete row of either series a missing step of that
        series. ``"value"`` also asks whether being missing is related to the other.
    {memory_limit, verbose}

    Attributes
    ----------
    pvalue_ : float
        One for all the lags from ``-max_lag`` to ``max_lag``. It is asymptotic.
    best_lag_ : int
        The lag with the most evidence. It is positive where ``X`` leads ``y``.
    results_ : dict of arrays
        One row for each lag, ready for ``pandas.DataFrame``: ``lag``, ``effect_size``
        with chance taken out, ``statistic`` (minus the base-10 logarithm of its own
        p-value), ``pvalue`` (adjusted for all the lags) and ``finding``.
    periods_ : tuple of numbers
        The seasons that were taken out, in steps.
    statistic_, critical_value_ : float
        Minus the base-10 logarithms of the p-value and of ``alpha``.
    effect_size_, null_effect_size_ : float
        At the best lag, the :ref:`common effect size <effect-size>` of what is left of
        the series, in [0, 1], and its mean by chance.
    {corrected}
    null_, method_ : str
        ``"asymptotic"`` and ``"residuals"``.
    {result, features_in}

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import TimeSeriesTest
    >>> steps, noise = np.random.default_rng(0).normal(size=(2, 300))
    >>> X, y = steps.cumsum()[:, None], noise.cumsum()
    >>> TimeSeriesTest(max_lag=5).fit(X, y).pvalue_ > 0.05
    True
    >>> TimeSeriesTest(max_lag=5).fit(X, y + np.roll(steps, 3) ** 2).best_lag_
    3
    """

    max_lag: int = 0
    _: KW_ONLY
    memory_limit: float = 4.0
    verbose: Verbose = "auto"

    results_ = from_result("results")

    @property
    def best_lag_(self) -> int:
        results = self.results_
        return int(results["lag"][_best_row(results["lag"], results["statistic"])])

    def fit(self, X: Any, y: Any, **unsupported: Any) -> Self:
        """Test whether ``X`` and ``y`` are independent series.

        Parameters
        ----------
        {variables, unsupported}

        Returns
        -------
        self
            The fitted estimator.

        Notes
        -----
        With a pandas time index on both, ``X`` and ``y`` are paired by date, and may
        differ in their order, length and missing rows. A step is the index's usual
        spacing. Without an index, each row is one step after the last.
        """
        with self._fitting(X):
            refuse_metadata(self, unsupported, _INSTEAD)
            check_positive("alpha", self.alpha, below=1)
            series, n_omitted = self._read(X, y)
            with watched(self.verbose), blas_threads_for(len(series[0])):
                pair = SeriesPair.of(series)
                periods = tuple(
                    int(each.period) if each.period % 1 == 0 else round(each.period, 4)
                    for each in pair.seasons.found
                )
                result = self._test(pair, periods)
            self.periods_ = periods
            self._store(result, len(pair.paired_steps(0)[0]), n_omitted)
        if pair.allowance > _LARGE_ALLOWANCE:
            warn(
                "The seasons are too sharp or too many to fit closely with these rows. "
                "The p-value allows for what is left of them, but only roughly, and "
                "the test has little power. Use a longer stretch or longer steps, or "
                "subtract known seasonal effects first."
            )
        return self

    def score(self, X: Any, y: Any, **unsupported: Any) -> float:
        """The p-value on these rows as a z-score: larger is more dependent.

        Parameters
        ----------
        {variables, unsupported}

        Returns
        -------
        float
            0 if nothing is left to test.
        """
        self._require_columns_of_fit(X)
        refuse_metadata(self, unsupported, _INSTEAD)
        series = self._read(X, y)[0]
        with blas_threads_for(len(series[0])):
            return z_score(self._compare(SeriesPair.of(series)).comparison)

    def _read(self, X: Any, y: Any) -> tuple[list[Series], int]:
        check_count("max_lag", self.max_lag, 0)
        check_positive("memory_limit", self.memory_limit)
        require_table(X)
        series, n_omitted = read_series(X, y, int(self.max_lag), self.nan_policy)
        n = min(map(len, series))
        if self.max_lag > n // _ROWS_PER_LAG:
            raise ValueError(
                f"max_lag must be at most a quarter of the {n} rows, "
                f"{n // _ROWS_PER_LAG}; got {self.max_lag}."
            )
        n_bytes = SeriesPair.n_bytes(series, int(self.max_lag))
        check_memory(n_bytes, self.memory_limit, "Pass fewer rows, columns or lags")
        return series, n_omitted

    def _compare(self, pair: SeriesPair) -> _Outcome:
        (x, of_x), (y, of_y) = pair.whitened(0), pair.whitened(1)
        products = pair.products([of_x, of_y], int(self.max_lag))
        if not (x.batches and y.batches):
            return _Outcome([x, y], products, None)
        return _Outcome([x, y], products, Comparison.of(x.batches, y.batches, products))

    def _test(self, pair: SeriesPair, periods: tuple[float, ...]) -> ETICResult:
        outcome, tables = self._compare(pair), [each.table for each in pair.sides]
        sides, products, comparison = outcome
        lags, cause = products.lags, "A trend, a season or its own past determines"
        void = warn_determined(cause, determined_names(sides, tables), not comparison)
        logs = comparison.by_lag if comparison else np.zeros(len(lags))
        best, adjusted = _best_row(lags, -logs), logs + np.log(len(lags))
        adjusted[best] = comparison.log_pvalue if comparison else 0.0
        pvalues = pvalue_from_log(adjusted).clip(max=1)
        findings = [NO_EVIDENCE] * len(lags)
        for row, finding in enumerate(comparison.best_findings if comparison else ()):
            if pvalues[row] <= self.alpha:
                steps = pair.paired_steps(lags[row])
                findings[row] = describe(finding, sides, tables, steps)
        details = {}
        if periods:
            details["seasons"] = ", ".join(f"{each:.4g}" for each in periods) + " steps"
        if pvalues[best] <= self.alpha:
            leader = f" ({name_of(tables[int(lags[best] < 0)])} leads)"
            details["best lag"] = f"{lags[best]}" + leader * bool(lags[best])
        effects = _effects(pair, outcome) if comparison else [Effect()] * len(lags)
        results = {
            "lag": lags,
            "effect_size": np.array([e.estimate and e.estimate.value for e in effects]),
            "statistic": -logs / np.log(10) + 0.0,
            "pvalue": pvalues,
            "finding": np.array(findings),
        }
        words = {"finding": void or findings[best], "details": details}
        return asymptotic_result(
            comparison, self.alpha, effects[best], **words, results=results
        )


def _best_row(lags: Array, evidence: Array) -> int:
    """Of equal lags, the nearest to 0."""
    return int(np.lexsort((np.abs(lags), -evidence))[0])


def _effects(pair: SeriesPair, outcome: _Outcome) -> list[Effect]:
    """At each lag, on the steps that it pairs."""
    x, y = (joint_features(side.features("effect")) for side in outcome.sides)
    effects, taken = [], max(past.fit.leverage for past in pair.seasons.pasts)
    for lag in outcome.products.lags:
        first, second = pair.paired_steps(lag)
        leverage = np.full(len(first), taken)
        survey = Survey(len(first))
        effects.append(effect_between(x[:, first], y[:, second], survey, leverage))
    return effects
