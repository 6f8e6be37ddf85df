"""Dependence between two series, at the same time or some steps apart."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import validate_data

from .._input.series import Series, read_series
from .._input.survey import Survey
from .._null.asymptotic import pvalue_from_log
from .._residuals.adjusted import Side
from .._residuals.residual_pairs import Comparison, Effect, effects
from .._residuals.series.lag_products import LagProducts
from .._residuals.series.pair import SeriesPair
from .._utils.checks import check_count, check_positive
from .._utils.docs import documented
from .._utils.estimator import refuse_metadata, require_table
from .._utils.memory import check_memory
from .._utils.progress import Verbose, watched
from .._utils.threads import blas_threads_for
from .base import BaseTest
from .findings import NO_EVIDENCE
from .residual_results import (
    describe,
    determined_names,
    store_asymptotic,
    warn_determined,
    z_score,
)

_ROWS_PER_LAG = 4
_LARGE_ALLOWANCE = 4  # an effect must then be twice as large to show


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
        At the best lag, normalised HSIC between the ranks of what is left of the
        series, in [0, 1], and its mean by chance.
    {corrected}
    null_, method_ : str
        ``"asymptotic"`` and ``"residuals"``.
    {features_in}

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

    def fit(self, X: Any, y: Any, **unsupported: Any) -> TimeSeriesTest:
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
        refuse_metadata(self, unsupported)
        check_positive("alpha", self.alpha, below=1)
        series = self._read(X, y)
        validate_data(self, X, y, skip_check_array=True)
        tables = [each.table for each in series]
        lags = np.arange(-self.max_lag, self.max_lag + 1)
        with watched(self.verbose), blas_threads_for(len(series[0])):
            pair = SeriesPair.of(series)
            sides, products, comparison = self._compare(pair)
            self.periods_ = tuple(
                int(each.period) if each.period % 1 == 0 else round(each.period, 4)
                for each in pair.seasons.found
            )
            names = determined_names(sides, tables)
            cause = "A trend, a season or its own past determines"
            self._void = warn_determined(cause, names, comparison is None)
            sizes, logs, findings = [Effect()] * len(lags), 0.0 * lags, [""] * len(lags)
            if comparison:
                x, y = (side.batches for side in sides)
                sizes = effects(x, y, products, Survey(pair.n_steps))
                logs, best = comparison.by_lag, comparison.best_findings
                findings = [describe(finding, tables) for finding in best]
        overall = comparison.log_pvalue if comparison else 0.0
        row = int(np.lexsort((np.abs(lags), logs))[0])
        adjusted = np.where(lags == lags[row], overall, logs + np.log(len(lags)))
        self.results_ = {
            "lag": lags,
            "effect_size": np.array([size.estimate.value for size in sizes]),
            "statistic": -logs / np.log(10) + 0.0,
            "pvalue": pvalue_from_log(adjusted).clip(max=1),
            "finding": np.array(findings),
        }
        self.best_lag_ = int(lags[row])
        self.statistic_ = store_asymptotic(self, overall, sizes[row])
        if pair.allowance > _LARGE_ALLOWANCE:
            warnings.warn(
                "The seasons are too sharp or too many to fit closely with these rows. "
                "The p-value allows for what is left of them, but only roughly, and "
                "the test has little power. Use a longer stretch or longer steps, or "
                "subtract known seasonal effects first.",
                UserWarning,
                stacklevel=2,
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
        refuse_metadata(self, unsupported)
        series = self._read(X, y)
        with blas_threads_for(len(series[0])):
            return z_score(self._compare(SeriesPair.of(series)).comparison)

    def _read(self, X: Any, y: Any) -> list[Series]:
        check_count("max_lag", self.max_lag, 0)
        check_positive("memory_limit", self.memory_limit)
        require_table(X)
        series = read_series(X, y, int(self.max_lag))
        n = min(map(len, series))
        if self.max_lag > n // _ROWS_PER_LAG:
            raise ValueError(
                f"max_lag must be at most a quarter of the {n} rows, "
                f"{n // _ROWS_PER_LAG}; got {self.max_lag}."
            )
        n_bytes = SeriesPair.n_bytes(series, int(self.max_lag))
        check_memory(n_bytes, self.memory_limit, "Pass fewer rows, columns or lags")
        return series

    def _compare(self, pair: SeriesPair) -> _Outcome:
        (x, of_x), (y, of_y) = pair.whitened(0), pair.whitened(1)
        products = pair.products([of_x, of_y], int(self.max_lag))
        if not (x.batches and y.batches):
            return _Outcome([x, y], products, None)
        return _Outcome([x, y], products, Comparison.of(x.batches, y.batches, products))

    def _summary_rows(self) -> dict[str, str]:
        seasons = ", ".join(f"{period:.4g}" for period in self.periods_)
        rows = {"seasons": f"{seasons} steps"} if seasons else {}
        if self._void or not self._rejects:
            return rows | {"finding": self._void or NO_EVIDENCE}
        lag = self.best_lag_
        lead = f"{lag} ({'X' if lag > 0 else 'y'} leads)" if lag else "0"
        row = self.results_["lag"] == lag
        return rows | {
            "best lag": lead,
            "finding": str(self.results_["finding"][row][0]),
        }
