"""What every independence test shares: its input, its blocks and its summary."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._core.arrays import Array
from ._input import Columns, read_blocks, read_pair
from ._null.orders import Orders, is_constant_within
from ._null.permutation import critical_value, pvalue
from ._options import check_choice, check_count, check_jobs, check_positive, draw_seed
from ._sample import Sample
from ._tensors import on_host, place_of


def require_table(X: Any, cure: str) -> None:
    """Estimators take 2-D input only, as scikit-learn's do."""
    if len(X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape) == 1:
        raise ValueError(
            "Expected a 2D array for X, got a 1D array or rows of unequal length. "
            f"Reshape your data with X.reshape(-1, 1) if it is one column{cure}."
        )


def require_blocks(estimator: Any, blocks: Any) -> None:
    if estimator._has_blocks and blocks is None:
        raise ValueError(
            f"This {type(estimator).__name__} was fitted with blocks, so score needs "
            "blocks too; without them it would reward the confounder. In a search, "
            "enable metadata routing and call set_fit_request(blocks=True) and "
            "set_score_request(blocks=True)."
        )


class BaseTest(BaseEstimator):
    # Under routing a pipeline's score always forwards sample_weight=None.
    __metadata_request__score = {"sample_weight": None}

    n_permutations: int
    permute: str
    alpha: float
    n_jobs: int | None
    random_state: Any
    verbose: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "statistic_")

    def _read_to_fit(
        self, X: Any, y: Any, blocks: Any, allow_gaps: bool = False
    ) -> Sample:
        require_table(X, ", or call etic_test(x, y)")
        sample = self._start(X, y, blocks, allow_gaps)
        validate_data(self, X, y, skip_check_array=True)
        return sample

    def _start(self, X: Any, y: Any, blocks: Any, allow_gaps: bool = False) -> Sample:
        check_count("n_permutations", self.n_permutations, 0)
        check_choice("permute", self.permute, ("within", "whole"))
        check_positive("alpha", self.alpha, below=1)
        check_jobs(self.n_jobs, self.verbose)
        self._seed, self._has_blocks = draw_seed(self.random_state), blocks is not None
        return self._sample(X, y, blocks, allow_gaps)

    def _read_to_score(
        self, X: Any, y: Any, blocks: Any, allow_gaps: bool = False
    ) -> Sample:
        check_is_fitted(self)
        require_blocks(self, blocks)
        require_table(X, "")
        if not get_tags(self).input_tags.pairwise:
            validate_data(self, X, skip_check_array=True, reset=False)
        return self._sample(X, y, blocks, allow_gaps)

    def _sample(self, X: Any, y: Any, blocks: Any, allow_gaps: bool) -> Sample:
        place = place_of(X, y)
        columns = read_pair(on_host(X), on_host(y), ("X", "y"), allow_gaps=allow_gaps)
        codes = read_blocks(on_host(blocks), X, columns[0])
        if codes is not None and self.permute == "within":
            for side in columns:
                check_varies_within(codes, side)
        return Sample.of(*columns, self._seed, codes, place)

    def _orders(self, sample: Sample, count: int) -> Orders:
        return Orders.plan(sample.n, count, self._seed, sample.blocks, self.permute)

    def _store_null(self, values: Array, orders: Orders) -> None:
        """Record a permutation null, given with the observed value first."""
        observed, null = values[0], values[1:]
        self.pvalue_: float | None = float(pvalue(null, observed))
        self.critical_value_: float | None = critical_value(null, self.alpha)
        exhaustive = orders.listed is not None
        self.null_distribution_: Array = (values if exhaustive else null).copy()
        self.null_: str | None = "enumeration" if exhaustive else "permutation"

    def _store_no_null(self) -> None:
        self.pvalue_ = self.critical_value_ = self.null_distribution_ = self.null_ = (
            None
        )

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
        fitted = vars(self)
        rows = {"statistic": f"{fitted['statistic_']:.4g}"}
        rows["effect size"] = f"{fitted['effect_size_']:.3f}"
        if self.pvalue_ is None:
            rows["p-value"] = "not computed (n_permutations=0)"
        else:
            rows["effect size"] += f" ({fitted['null_effect_size_']:.3f} by chance)"
            rows["p-value"] = f"{self.pvalue_:.3g}"
            rows["critical value"] = (
                f"{self.critical_value_:.4g} at alpha={self.alpha:g}"
            )
            rows["null"] = str(self.null_)
            if self.null_distribution_ is not None:
                rows["null"] += f", {len(self.null_distribution_)} orders"
            if self._has_blocks:
                rows["null"] += f", {self.permute} blocks"
        rows |= {"method": fitted["method_"]} | self._summary_rows()
        lines = [f"  {name:<15} {text}" for name, text in rows.items()]
        return "\n".join([type(self).__name__, *lines])


def check_varies_within(blocks: Array, side: Columns) -> None:
    if is_constant_within(blocks, side.row_codes()):
        raise ValueError(
            f"{side.name} is constant within every block, so permute='within' has "
            "nothing to shuffle. Use permute='whole' to exchange whole blocks."
        )
