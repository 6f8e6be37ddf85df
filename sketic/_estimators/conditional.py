"""Dependence once other variables are allowed for."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from .._input.blocks import is_constant_within
from .._input.columns import Columns
from .._input.study import Study
from .._null.asymptotic import pvalue_from_log
from .._residuals.adjusted import Adjusted, adjust
from .._residuals.basis import Basis
from .._residuals.coordinates import Coordinates
from .._residuals.crossfit import cross_fitted, inputs_for
from .._residuals.placebo import warn_shared_pattern
from .._residuals.residual_pairs import Effect, compared, effects, row_products
from .._utils.checks import check_positive
from .._utils.docs import documented
from .._utils.estimator import require_table
from .._utils.memory import check_memory
from .._utils.parallel import Workers
from .._utils.progress import watched
from .._utils.threads import blas_threads_for
from .adaptive import AdaptiveTest
from .base import PermutationTest, Results
from .findings import summary_rows
from .reading import read_study
from .residual_results import (
    determined_names,
    pair_results,
    store_asymptotic,
    warn_determined,
    z_score,
)


@documented
@dataclass(eq=False, repr=False)
class ConditionalTest(PermutationTest):
    """Test whether ``y`` depends on ``X`` once other variables are allowed for.

    It regresses both on the variables in ``given``, and looks for dependence of any
    shape in what is left. It is also the test for survey weights and clusters.

    Parameters
    ----------
    regressor : scikit-learn regressor, default=None
        None is the built-in regression, which needs no tuning. Another is cross-fitted
        in 5 folds to each column and level, and the built-in one takes out what it
        leaves. A pipeline gets a ``given`` frame as it is, anything else as numbers
        with a flag for each level. It is not used where the test is exact.
    n_permutations, early_stopping
        As in :class:`AdaptiveTest`, which runs where the test is exact: when ``given``
        is None or wholly discrete, and there are no weights or groups.
    alpha : float, default=0.05
        The level of ``critical_value_`` and of early stopping.
    {memory_limit}
    random_state : int, RandomState, Generator or None, default=None
        Seeds permutations, folds and the regressor. The built-in regression needs none.
    {workers}

    Attributes
    ----------
    pvalue_ : float
        It is 1, with a warning, if ``given`` determines ``X`` or ``y``. Where no
        permutation reaches the statistic, it is the asymptotic one if that is smaller.
    statistic_, critical_value_ : float
        Minus the base-10 logarithms of the p-value and of ``alpha``. Where the test is
        exact, they are those of :class:`AdaptiveTest`.
    null_ : {"asymptotic", "permutation", "enumeration"}
        The null that was used.
    null_distribution_ : ndarray or None
        The statistic on each permutation, if any.
    effect_size_, null_effect_size_ : float
        Normalised HSIC between the ranks of what ``given`` leaves, in [0, 1], and its
        mean by chance.
    {corrected}
    method_ : {"residuals", "views"}
        ``"views"`` where the test is exact.
    results_ : dict of arrays
        One row for each kind of dependence, ready for ``pandas.DataFrame``: ``test``,
        ``finding``, ``columns_x``, ``columns_y``, and ``pvalue``, adjusted for all
        rows.
    {features_in}

    Notes
    -----
    No test is valid for every continuous ``given``. Where both variables follow a
    pattern of it that the regression learns only in part, the p-value allows for the
    rest, with a warning if that hides a clear correlation. A pattern that leaves no
    trace in neighbouring rows cannot be told from dependence.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import ConditionalTest
    >>> age, a, b = np.random.default_rng(0).normal(size=(3, 300))
    >>> X, y = (age**2 + a)[:, None], age**2 + b
    >>> ConditionalTest().fit(X, y, given=age).pvalue_ > 0.05
    True
    >>> ConditionalTest().fit(X, y + a**2, given=age).pvalue_ < 1e-6
    True
    """

    regressor: Any = None
    _: KW_ONLY
    memory_limit: float = 4.0

    def fit(
        self,
        X: Any,
        y: Any,
        given: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
    ) -> ConditionalTest:
        """Test whether ``X`` and ``y`` are independent given some other variables.

        Parameters
        ----------
        {variables, given}
        groups : array-like of shape (n_samples,), default=None
            The cluster of each row. Rows may be dependent inside a cluster, but not
            between clusters, of which there should be 30 or more.
        {sample_weight, returns_self}
        """
        require_table(X, ", or call independence_test(x, y, given=...)")
        self._fit_vectors(X, y, given, groups, sample_weight)
        validate_data(self, X, y, skip_check_array=True)
        return self

    def score(
        self,
        X: Any,
        y: Any,
        given: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
    ) -> float:
        """The asymptotic p-value on these rows as a z-score: larger is more dependent.

        Parameters
        ----------
        {variables}
        given, groups, sample_weight : array-like, default=None
            Each is required if ``fit`` had it.

        Returns
        -------
        float
            0 if nothing is left to test.
        """
        self._require_columns_of_fit(X)
        self._require_as_in_fit(given=given, groups=groups, sample_weight=sample_weight)
        metadata = {"given": given, "groups": groups, "sample_weight": sample_weight}
        study = self._read(X, y, assume="nothing", **metadata)
        with blas_threads_for(study.survey.n):
            return z_score(compared(self._adjusted(study, self._basis(study))))

    def _fit_vectors(
        self,
        X: Any,
        y: Any,
        given: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        blocks: Any = None,
    ) -> ConditionalTest:
        self._start()
        survey = {"groups": groups, "sample_weight": sample_weight}
        study = self._read(X, y, given=given, blocks=blocks, **survey)
        self._note_metadata(given=blocks if given is None else given, **survey)
        with watched(self.verbose):
            self._fit_study(study, partial(self._basis, study))
        return self

    def _start(self) -> None:
        self._start_permuting(least=1)
        check_positive("memory_limit", self.memory_limit)
        if not (self.regressor is None or hasattr(self.regressor, "predict")):
            raise ValueError(
                "regressor must be None or a scikit-learn regressor; got "
                f"{self.regressor!r}."
            )

    def _read(self, X: Any, y: Any, **arguments: Any) -> Study:
        study = read_study({"X": X, "y": y}, **arguments)
        cure = "Reduce the columns of X and y, as by PCA"
        check_memory(Coordinates.n_bytes(study.tables), self.memory_limit, cure)
        return study.blocks_as_given()

    def _basis(self, study: Study) -> Basis:
        return Basis(study.given, study.survey, study.cells, self.memory_limit)

    def _fit_study(
        self, study: Study, basis: Callable[[], Basis], may_permute: bool = True
    ) -> None:
        """``basis`` is called only if the regression is needed."""
        self._widths, self._void = [table.width for table in study.tables], ""
        with blas_threads_for(study.survey.n):
            if may_permute and _is_exact(study):
                self.statistic_ = self._fit_exactly(study, basis)
            else:
                self.statistic_ = self._fit_residuals(study, basis())

    def _adjusted(self, study: Study, basis: Basis) -> Adjusted:
        survey, offsets = study.survey, None
        sides = [Coordinates(table, survey) for table in study.tables]
        if self.regressor is not None and study.cells is None:
            inputs = inputs_for(
                self.regressor, study.given_as_passed, study.given, study.rows
            )
            x, y = (side.as_given() for side in sides)
            plan = survey, self._seed, Workers(self.n_jobs)
            both = cross_fitted(
                self.regressor, inputs, study.given, np.hstack([x, y]), *plan
            )
            offsets = np.hsplit(both, [x.shape[1]])
        return adjust(basis, sides, offsets)

    def _fit_residuals(self, study: Study, basis: Basis) -> float:
        adjusted = self._adjusted(study, basis)
        comparison, effect = compared(adjusted), Effect()
        names = determined_names(adjusted.sides, study.tables)
        self._void = warn_determined("given determines", names, comparison is None)
        if adjusted.placebo and adjusted.placebo.is_doubtful.any():
            columns = np.argwhere(adjusted.placebo.is_doubtful)[0].tolist()
            pair = map(Columns.describe, study.tables, columns, strict=True)
            warn_shared_pattern(" and ".join(pair))
        if comparison:
            x, y = (side.batches for side in adjusted.sides)
            effect = effects(x, y, row_products(adjusted), adjusted.survey)[0]
        self.results_ = pair_results(comparison, list(study.tables))
        return store_asymptotic(
            self, comparison.log_pvalue if comparison else 0.0, effect
        )

    def _fit_exactly(self, study: Study, basis: Callable[[], Basis]) -> float:
        blocks = study.cells if study.given.width else None
        if blocks is not None and any(
            is_constant_within(blocks, t) for t in study.tables
        ):
            return self._fit_residuals(study, basis())
        options = {
            each.name: getattr(self, each.name) for each in fields(PermutationTest)
        }
        test: Any = AdaptiveTest(**options)
        test._fit_codes(study.tables, blocks, self._seed)
        for name in (*Results.__annotations__, "results_"):
            if name != "statistic_":
                setattr(self, name, getattr(test, name))
        is_unreached = (
            test.null_ == "permutation"
            and test.statistic_ > test.null_distribution_.max()
        )
        if is_unreached and (comparison := compared(self._adjusted(study, basis()))):
            tail = pvalue_from_log(comparison.log_pvalue)
            self.pvalue_ = float(min(test.pvalue_, tail))
        return test.statistic_

    def _summary_rows(self) -> dict[str, str]:
        if self._void:
            return {"finding": self._void}
        return summary_rows(self.results_, self._widths, self._rejects)


def _is_exact(study: Study) -> bool:
    """Whether to permute within cells. Only a matrix's columns can have gaps."""
    is_discrete = study.cells is not None and study.survey.is_plain
    return is_discrete and not any(np.isnan(t.values.sum()) for t in study.tables)
