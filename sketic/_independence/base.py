"""What every independence test shares: its input, its null and its summary."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._criteria.criteria import Kind
from .._criteria.effect_size import Estimate, estimate, norm, normalised
from .._criteria.sample import Sample
from .._input.blocks import is_constant_within, read_blocks
from .._input.options import Options
from .._input.readers import read_pair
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
from .._utils.docs import documented
from .._utils.estimator import SupervisedEstimator, require_table
from .._utils.parallel import Workers
from .._utils.tensors import device_of
from .._utils.threads import one_blas_thread


class _Results:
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
    _estimate: Estimate | None


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class BaseTest(_Results, SupervisedEstimator):
    n_permutations: int = 999
    early_stopping: bool | str = "auto"
    permute: str = "within"
    alpha: float = 0.05
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    _last_result = "statistic_"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _fit(self, sample: Sample, X: Any, y: Any) -> None:
        raise NotImplementedError

    def _score(self, sample: Sample, X: Any, y: Any) -> float:
        raise NotImplementedError

    def _allows_gaps(self) -> bool:
        return False

    def fit(self, X: Any, y: Any, blocks: Any = None) -> Any:
        """Test whether ``X`` and ``y`` are independent.

        Parameters
        ----------
        {variables}
        blocks : array-like of shape (n_samples,), default=None
            The site, batch or subject of each row: see ``permute``.
        {returns_self}
        """
        require_table(X, ", or call independence_test(x, y) or etic_test(x, y)")
        sample = self._start(X, y, blocks)
        validate_data(self, X, y, skip_check_array=True)
        self._fit(sample, X, y)
        return self

    def score(self, X: Any, y: Any, blocks: Any = None) -> float:
        """How many null standard deviations the statistic lies above the null mean.

        Scales and the null come from the data passed here, so scores can be compared
        between bandwidths, which statistics cannot. :class:`AdaptiveTest` scores its
        best candidate.

        Parameters
        ----------
        {variables}
        blocks : array-like of shape (n_samples,), default=None
            Required if ``fit`` was given blocks.
        {returns_z_score}
        """
        check_is_fitted(self)
        self._require_blocks_as_in_fit(blocks)
        require_table(X)
        if not get_tags(self).input_tags.pairwise:
            validate_data(self, X, skip_check_array=True, reset=False)
        return self._score(self._sample(X, y, blocks), X, y)

    def _fit_vectors(self, x: Any, y: Any, blocks: Any = None) -> Any:
        """``fit`` for the functions, which take one-dimensional data too."""
        self._fit(self._start(x, y, blocks), x, y)
        return self

    def _start(self, X: Any, y: Any, blocks: Any) -> Sample:
        check_count("n_permutations", self.n_permutations, 0)
        stopping = self.early_stopping
        if not (isinstance(stopping, bool | np.bool_) or is_word(stopping, "auto")):
            raise ValueError(
                f"early_stopping must be True, False or 'auto'; got {stopping!r}."
            )
        check_choice("permute", self.permute, ("within", "whole"))
        check_positive("alpha", self.alpha, below=1)
        Workers(self.n_jobs, self.verbose)
        self._seed, self._has_blocks = draw_seed(self.random_state), blocks is not None
        return self._sample(X, y, blocks)

    def _sample(self, X: Any, y: Any, blocks: Any) -> Sample:
        device, options = device_of(X, y), Options.pick(vars(self))
        tables = read_pair(X, y, allow_gaps=self._allows_gaps())
        codes = read_blocks(blocks, X, tables[0])
        is_within = self.permute == "within"
        for table in tables:
            if is_within and codes is not None and is_constant_within(codes, table):
                raise ValueError(
                    f"{table.name} is constant within every block, so permute='within' "
                    "has nothing to shuffle. Use permute='whole' to exchange blocks."
                )
        return Sample.of(tables, options, self._seed, codes, device, is_within)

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

    def _store_effect_size(
        self, sample: Sample, kind: Kind, method: str, statistic: float, null: Any
    ) -> None:
        """``null`` has the statistic's mean and deviation by chance, if known."""
        size = norm(sample, kind, method)
        self.effect_size_ = float(normalised(statistic, size))
        self.null_effect_size_ = self.corrected_effect_size_ = self._estimate = None
        if null is not None:
            self.null_effect_size_, spread = normalised(np.array(null), size).tolist()
            sizes = self.effect_size_, self.null_effect_size_, spread
            self._estimate = estimate(sample, kind, method, *sizes)
            self.corrected_effect_size_ = self._estimate.value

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
            rows["null"] = str(self.null_)
            if self.null_distribution_ is not None:
                count = len(self.null_distribution_)
                stopped = self.null_ == "permutation" and count < self.n_permutations
                rows["null"] += f", {count} orders" + " (stopped early)" * stopped
            if self._has_blocks:
                rows["null"] += f", {self.permute} blocks"
        rows |= {"method": self.method_} | self._summary_rows()
        lines = [f"  {name:<15} {text}" for name, text in rows.items()]
        return "\n".join([type(self).__name__, *lines])
