"""What every independence test shares: its one result, and any permuting."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._null.exchange import Orders
from .._null.permutation import PermutationNull
from .._null.sampling import critical_value
from .._utils.arrays import Array
from .._utils.checks import (
    Seed,
    check_choice,
    check_count,
    check_positive,
    draw_seed,
    is_word,
)
from .._utils.estimator import SupervisedEstimator
from .._utils.parallel import Workers
from .._utils.progress import Verbose
from .._utils.threads import one_blas_thread
from .result import ETICResult, Verdict


def from_result(name: str) -> Any:
    """A fitted attribute that reads this field of the test's result."""
    return property(lambda test: getattr(test.result_, name))


@dataclass(eq=False, repr=False, kw_only=True)
class BaseTest(SupervisedEstimator):
    alpha: float = 0.05
    nan_policy: str = "raise"

    _last_result = "_result"

    # So that routed weights reach the error that names the test which takes them.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"sample_weight": None}

    statistic_ = from_result("statistic")
    pvalue_ = from_result("pvalue")
    critical_value_ = from_result("critical_value")
    null_distribution_ = from_result("null_distribution")
    null_ = from_result("null")
    method_ = from_result("method")
    effect_size_ = from_result("effect_size")
    null_effect_size_ = from_result("null_effect_size")
    corrected_effect_size_ = from_result("corrected_effect_size")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.allow_nan = self.nan_policy != "raise"
        return tags

    @property
    def result_(self) -> ETICResult:
        check_is_fitted(self)
        return self._result

    def _store(self, result: ETICResult, n_samples: int, n_omitted: int) -> None:
        self._result: Any = replace(
            result,
            alpha=self.alpha,
            n_samples=n_samples,
            n_omitted=n_omitted,
            _title=type(self).__name__,
        )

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
        return self.result_.confidence_interval(confidence_level)

    def summary(self) -> str:
        """The result as a few lines of text.

        Returns
        -------
        str
            The statistic, effect size, p-value, null, method and any finding.
        """
        return self.result_.summary()


@dataclass(eq=False, repr=False, kw_only=True)
class PermutationTest(BaseTest):
    _nulls: ClassVar[tuple[str, ...]] = ("auto", "permutation")

    null: str = "auto"
    n_permutations: int = 999
    early_stopping: bool | str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: Verbose = "auto"

    def _start_permuting(self, least: int = 0) -> None:
        check_count("n_permutations", self.n_permutations, least)
        check_choice("null", self.null, self._nulls)
        stopping = self.early_stopping
        if not (isinstance(stopping, bool | np.bool_) or is_word(stopping, "auto")):
            raise ValueError(
                f"early_stopping must be True, False or 'auto'; got {stopping!r}."
            )
        check_positive("alpha", self.alpha, below=1)
        Workers(self.n_jobs)
        self._seed = draw_seed(self.random_state)

    def _permute(
        self, statistics: Any, orders: Orders, workers: Workers, whole: Any = None
    ) -> PermutationNull:
        with one_blas_thread():
            null = PermutationNull(statistics, orders, whole)
            null.test(workers, self.alpha, self.early_stopping, self.null == "auto")
        return null

    def _verdict(
        self, null: PermutationNull, scheme: str = "", values: Array | None = None
    ) -> Verdict:
        """``values`` has the observed statistic and then the permuted ones, if they are
        the null's own on another scale. ``scheme`` is how any blocks were permuted."""
        own, orders = np.append(null.largest, null.draws), null.orders
        values = own if values is None else values
        draws = values if orders.is_exhaustive else values[1:]
        pvalue = float(null.pvalues_of(null.z_scores).min())
        critical = critical_value(values[1:], self.alpha)
        if critical == np.inf and null.has_tail:
            critical = max(null.tail().critical_value(self.alpha), null.draws.max())
            slope = np.ptp(values) / np.ptp(own) if np.ptp(own) else 1.0
            critical = float(values[0] + (critical - own[0]) * slope)
        if orders.is_exhaustive:
            name, remark = "enumeration", f", {len(draws)} in all"
        elif null.is_subsampled:
            name = "asymptotic"
            remark = f", from {len(draws)} permutations of {orders.n:,} rows"
        elif pvalue < 1 / (len(draws) + 1):
            name, remark = "tail", f", beyond {len(draws)} permutations"
        else:
            name, remark = "permutation", f", {len(draws)} draws"
        remark += " (stopped early)" * (len(null.draws) < orders.count)
        remark += f", {scheme} blocks" * bool(scheme)
        return Verdict(pvalue, critical, name, draws, remark)
