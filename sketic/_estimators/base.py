"""What every independence test shares: its results, its summary, and any permuting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._null.exchange import Orders
from .._null.permutation import PermutationNull
from .._null.sampling import critical_value
from .._utils.arrays import Array
from .._utils.checks import (
    Seed,
    check_count,
    check_positive,
    draw_seed,
    is_word,
)
from .._utils.estimator import SupervisedEstimator
from .._utils.parallel import Workers
from .._utils.progress import Verbose
from .._utils.threads import one_blas_thread


class Results:
    """What a fit sets. Apart, so that they are not taken for parameters."""

    statistic_: float
    pvalue_: float | None
    critical_value_: float | None
    null_distribution_: Array | None
    null_: str | None
    method_: str
    effect_size_: float
    null_effect_size_: float | None
    corrected_effect_size_: float | None
    _estimate: Any  # it has a value and an interval


@dataclass(eq=False, repr=False, kw_only=True)
class BaseTest(Results, SupervisedEstimator):
    alpha: float = 0.05

    _last_result = "statistic_"

    # So that routed weights reach the error that names the test which takes them.
    __metadata_request__fit = {"sample_weight": None}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def confidence_interval(
        self, confidence_level: float = 0.95
    ) -> tuple[float, float]:
        """An interval for the effect size in the population.

        Parameters
        ----------
        confidence_level : float, default=0.95
            How often such an interval holds the true value. It is approximate.

        Returns
        -------
        low, high : float
            Around ``corrected_effect_size_``, and within [0, 1].
        """
        check_is_fitted(self)
        if self._estimate is None:
            raise ValueError("An interval needs the null. Set n_permutations above 0.")
        return self._estimate.interval(confidence_level)

    @property
    def _rejects(self) -> bool:
        return self.pvalue_ is not None and self.pvalue_ <= self.alpha

    def _null_text(self) -> str:
        return str(self.null_)

    def _summary_rows(self) -> dict[str, str]:
        return {}

    def summary(self) -> str:
        """The result as a few lines of text.

        Returns
        -------
        str
            The statistic, effect size, p-value, null and method.
        """
        check_is_fitted(self)
        rows = {"statistic": f"{self.statistic_:.4g}"}
        rows["effect size"] = f"{self.effect_size_:.3f}"
        if self.pvalue_ is None:
            rows["p-value"] = "not computed (n_permutations=0)"
        else:
            rows["effect size"] += f" ({self.null_effect_size_:.3f} by chance)"
            low, high = self.confidence_interval()
            interval = f"95% interval {low:.3f} to {high:.3f}"
            rows["less chance"] = f"{self.corrected_effect_size_:.3f} ({interval})"
            rows["p-value"] = f"{self.pvalue_:.3g}"
            level = f"alpha={self.alpha:g}"
            rows["critical value"] = f"{self.critical_value_:.4g} at {level}"
            rows["null"] = self._null_text()
        rows |= {"method": self.method_} | self._summary_rows()
        lines = [f"  {name:<15} {text}" for name, text in rows.items()]
        return "\n".join([type(self).__name__, *lines])


@dataclass(eq=False, repr=False, kw_only=True)
class PermutationTest(BaseTest):
    n_permutations: int = 999
    early_stopping: bool | str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: Verbose = "auto"

    def _start_permuting(self, least: int = 0) -> None:
        check_count("n_permutations", self.n_permutations, least)
        stopping = self.early_stopping
        if not (isinstance(stopping, bool | np.bool_) or is_word(stopping, "auto")):
            raise ValueError(
                f"early_stopping must be True, False or 'auto'; got {stopping!r}."
            )
        check_positive("alpha", self.alpha, below=1)
        Workers(self.n_jobs)
        self._seed = draw_seed(self.random_state)

    def _permute(
        self, statistics: Any, orders: Orders, workers: Workers
    ) -> PermutationNull:
        with one_blas_thread():
            null = PermutationNull(statistics, orders)
            null.test(workers, self.alpha, self.early_stopping)
        self.pvalue_ = float(null.pvalues_of(null.z_scores).min())
        self.null_ = "enumeration" if orders.is_exhaustive else "permutation"
        return null

    def _store_null(self, values: Array) -> None:
        """The observed value, and then those of the other orders."""
        self.critical_value_ = critical_value(values[1:], self.alpha)
        self.null_distribution_ = values[self.null_ == "permutation" :]

    def _null_text(self) -> str:
        if self.null_distribution_ is None:
            return str(self.null_)
        count = len(self.null_distribution_)
        stopped = self.null_ == "permutation" and count < self.n_permutations
        return f"{self.null_}, {count} orders" + " (stopped early)" * stopped
