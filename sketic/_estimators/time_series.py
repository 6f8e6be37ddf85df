"""Dependence between two series, at the same time or some steps apart."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from .._input.columns import Columns
from .._input.study import Study
from .._input.survey import Survey
from .._input.time_order import in_time_order
from .._null.asymptotic import pvalue_from_log
from .._residuals.adjusted import Side
from .._residuals.coordinates import Coordinates
from .._residuals.residual_pairs import Comparison, Effect, effects
from .._residuals.series.lag_products import lag_products
from .._residuals.series.past import Past, whiten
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
# Counts with shorter runs of ties are ranked by their residuals, since their own ranks
# mostly show the season.
_SHORTEST_RUN = 0.1


@documented
@dataclass(eq=False, repr=False)
class TimeSeriesTest(BaseTest):
    """Test whether two series are related, beyond their trends, seasons and own pasts.

    Pass the series as they are. It takes those out of each, and looks for dependence of
    any shape between what is left, at each lag.

    Parameters
    ----------
    max_lag : int, default=0
        How many rows one series may lead the other by: at most a quarter of them.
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
        The seasons that were taken out, in rows.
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

    def fit(self, X: Any, y: Any, **unsupported: Any) -> "TimeSeriesTest":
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
        Rows are equally spaced steps, in the order of a pandas time index if there is
        one, and otherwise as they come.
        """
        refuse_metadata(self, unsupported)
        check_positive("alpha", self.alpha, below=1)
        tables = self._read(X, y)
        validate_data(self, X, y, skip_check_array=True)
        lags = np.arange(-self.max_lag, self.max_lag + 1)
        survey = Survey(len(tables[0]))
        with watched(self.verbose), blas_threads_for(survey.n):
            sides, past, comparison = self._compare(tables)
            self.periods_ = past.periods
            names = determined_names(sides, tables)
            cause = "A trend, a season or its own past determines"
            self._void = warn_determined(cause, names, comparison is None)
            sizes, logs, findings = [Effect()] * len(lags), 0.0 * lags, [""] * len(lags)
            if comparison:
                sizes = effects(
                    sides[0].batches, sides[1].batches, self._multiply(past), survey
                )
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
        tables = self._read(X, y)
        with blas_threads_for(len(tables[0])):
            return z_score(self._compare(tables)[2])

    def _read(self, X: Any, y: Any) -> list[Columns]:
        check_count("max_lag", self.max_lag, 0)
        check_positive("memory_limit", self.memory_limit)
        require_table(X)
        study = Study.read({"X": X, "y": y}, assume="series")
        tables = in_time_order((X, y), study.tables)
        n = len(tables[0])
        if self.max_lag > n // _ROWS_PER_LAG:
            raise ValueError(
                f"max_lag must be at most a quarter of the {n} rows, "
                f"{n // _ROWS_PER_LAG}; got {self.max_lag}."
            )
        n_bytes = 2 * Coordinates.n_bytes(tables) + 1300 * n + 2e5 * self.max_lag
        check_memory(n_bytes, self.memory_limit, "Pass fewer columns or lags")
        return tables

    def _multiply(self, past: Past) -> Any:
        return partial(lag_products, max_lag=int(self.max_lag), leverage=past.leverage)

    def _compare(
        self, tables: list[Columns]
    ) -> tuple[list[Side], Past, Comparison | None]:
        sides, past = whiten(
            [Coordinates(t, Survey(len(t)), _SHORTEST_RUN) for t in tables]
        )
        x, y = (side.batches for side in sides)
        return (
            sides,
            past,
            Comparison.of(x, y, self._multiply(past)) if x and y else None,
        )

    def _summary_rows(self) -> dict[str, str]:
        seasons = ", ".join(f"{period:.4g}" for period in self.periods_)
        rows = {"seasons": f"{seasons} rows"} if seasons else {}
        if self._void or not self._rejects:
            return rows | {"finding": self._void or NO_EVIDENCE}
        lag = self.best_lag_
        lead = f"{lag} ({'X' if lag > 0 else 'y'} leads)" if lag else "0"
        row = self.results_["lag"] == lag
        return rows | {
            "best lag": lead,
            "finding": str(self.results_["finding"][row][0]),
        }
