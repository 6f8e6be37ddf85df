"""Dependence once other variables are allowed for."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from .._effect.features import joint_features
from .._effect.findings import NO_EVIDENCE, name_of
from .._effect.size import effect_between
from .._etic.effect_size import Effect
from .._etic.sample import Sample
from .._input.blocks import is_constant_within
from .._input.columns import Columns
from .._input.options import Options
from .._input.study import Study
from .._residuals.adjusted import Adjusted, adjust
from .._residuals.basis import Basis
from .._residuals.censored import coordinates_of
from .._residuals.coordinates import Coordinates
from .._residuals.crossfit import cross_fitted, inputs_for
from .._residuals.placebo import warn_shared_pattern
from .._residuals.residual_pairs import compared
from .._utils.checks import check_positive
from .._utils.docs import documented
from .._utils.estimator import require_table
from .._utils.memory import check_memory
from .._utils.parallel import Workers
from .._utils.progress import watched
from .._utils.threads import blas_threads_for
from .base import PermutationTest, from_result
from .reading import read_study
from .recommended import column_lines, permute_views
from .residual_results import (
    asymptotic_result,
    determined_names,
    pair_results,
    warn_determined,
    z_score,
)
from .result import ETICResult


@documented
@dataclass(eq=False, repr=False)
class ConditionalTest(PermutationTest):
    """Test whether ``y`` depends on ``X`` once other variables are allowed for.

    It regresses both on the variables in ``given``, and looks for dependence of any
    shape in what is left. It is also the test for survey weights, clusters and
    :func:`censored` times.

    Parameters
    ----------
    regressor : scikit-learn regressor, default=None
        None is the built-in regression, which needs no tuning. Another is cross-fitted
        in 5 folds to each column and level, and the built-in one takes out what it
        leaves. A pipeline gets a ``given`` frame as it is, anything else as numbers
        with a flag for each level. It is not used where the test is exact.
    null, n_permutations, early_stopping
        As in :class:`AdaptiveTest`, which runs where the test is exact: when ``given``
        is None or wholly discrete, and there are no weights, groups or censored times.
    alpha : float, default=0.05
        The level of ``critical_value_`` and of early stopping.
    {nan_policy, memory_limit}
    random_state : int, RandomState, Generator or None, default=None
        Seeds permutations, folds and the regressor. The built-in regression needs none.
    {workers}

    Attributes
    ----------
    pvalue_ : float
        It is 1, with a warning, if ``given`` determines ``X`` or ``y``.
    statistic_, critical_value_ : float
        Minus the base-10 logarithms of the p-value and of ``alpha``. Where the test is
        exact, they are those of :class:`AdaptiveTest`.
    null_ : {"asymptotic", "permutation", "tail", "enumeration"}
        The null that was used.
    null_distribution_ : ndarray or None
        The statistic on each permutation, if any.
    effect_size_, null_effect_size_ : float
        The :ref:`common effect size <effect-size>` of what ``given`` leaves, in [0, 1],
        and its mean by chance.
    {corrected}
    method_ : {"residuals", "views"}
        ``"views"`` where the test is exact.
    results_ : dict of arrays
        One row for each kind of dependence, ready for ``pandas.DataFrame``: ``test``,
        ``finding``, ``columns_x``, ``columns_y``, and ``pvalue``, adjusted for all
        rows.
    {result, features_in}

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

    results_ = from_result("results")

    def fit(
        self,
        X: Any,
        y: Any,
        given: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        blocks: Any = None,
    ) -> Self:
        """Test whether ``X`` and ``y`` are independent given some other variables.

        Parameters
        ----------
        {variables, given, groups, sample_weight, blocks, returns_self}
        """
        design = dict(
            given=given, groups=groups, sample_weight=sample_weight, blocks=blocks
        )
        with self._fitting(X):
            require_table(X, ", or call independence_test(x, y, given=...)")
            self._fit_vectors(X, y, **design)
        return self

    def score(
        self,
        X: Any,
        y: Any,
        given: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        blocks: Any = None,
    ) -> float:
        """The asymptotic p-value on these rows as a z-score: larger is more dependent.

        Parameters
        ----------
        {variables}
        given, groups, sample_weight, blocks : array-like, default=None
            Each is required if ``fit`` had it.

        Returns
        -------
        float
            0 if nothing is left to test.
        """
        design = dict(
            given=given, groups=groups, sample_weight=sample_weight, blocks=blocks
        )
        self._require_columns_of_fit(X)
        self._require_as_in_fit(**design)
        return self._score_vectors(X, y, **design)

    def _fit_vectors(self, x: Any, y: Any, **design: Any) -> Self:
        self._start()
        study = self._read(x, y, **design)
        self._note_metadata(**design)
        with watched(self.verbose):
            result = self._test(study, partial(self._basis, study))
        self._store(result, study.survey.n, study.n_omitted)
        return self

    def _score_vectors(self, x: Any, y: Any, **design: Any) -> float:
        study = self._read(x, y, assume="nothing", **design)
        with blas_threads_for(study.survey.n):
            return z_score(compared(self._adjusted(study, self._basis(study))))

    def _start(self) -> None:
        self._start_permuting(least=1)
        check_positive("memory_limit", self.memory_limit)
        if not (self.regressor is None or hasattr(self.regressor, "predict")):
            raise ValueError(
                "regressor must be None or a scikit-learn regressor; got "
                f"{self.regressor!r}."
            )

    def _read(self, X: Any, y: Any, **arguments: Any) -> Study:
        study = read_study({"X": X, "y": y}, nan_policy=self.nan_policy, **arguments)
        if study.is_censored and self.regressor is not None:
            raise ValueError(
                "A regressor cannot fit censored times. Leave it at None, or add its "
                "predictions to given."
            )
        cure = "Reduce the columns of X and y, as by PCA"
        check_memory(Coordinates.n_bytes(study.tables), self.memory_limit, cure)
        return study.blocks_as_given()

    def _basis(self, study: Study) -> Basis:
        return Basis(study.given, study.survey, study.cells, self.memory_limit)

    def _test(
        self, study: Study, basis: Callable[[], Basis], may_permute: bool = True
    ) -> ETICResult:
        """``basis`` is called only if the regression is needed."""
        with blas_threads_for(study.survey.n):
            if may_permute and (exact := self._permuted(study)) is not None:
                return exact
            return self._of_residuals(study, self._adjusted(study, basis()))

    def _adjusted(self, study: Study, basis: Basis) -> Adjusted:
        survey, offsets = study.survey, None
        sides = [coordinates_of(table, survey) for table in study.tables]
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

    def _of_residuals(self, study: Study, adjusted: Adjusted) -> ETICResult:
        sides, tables, comparison = adjusted.sides, study.tables, compared(adjusted)
        names = determined_names(sides, tables)
        finding = warn_determined("given determines", names, comparison is None)
        if adjusted.placebo and adjusted.placebo.is_doubtful.any():
            columns = np.argwhere(adjusted.placebo.is_doubtful)[0].tolist()
            pair = map(Columns.describe, tables, columns, strict=True)
            warn_shared_pattern(" and ".join(pair))
        ending = f", allowing for {name_of(study.given)}" * bool(study.given.width)
        results = pair_results(comparison, sides, tables, self.alpha, ending)
        details = {}
        if comparison:
            finding, details = results["finding"][0], column_lines(results, 0, tables)
        words = {"finding": str(finding or NO_EVIDENCE), "details": details}
        return asymptotic_result(
            comparison, self.alpha, _effect_of(adjusted), **words, results=results
        )

    def _permuted(self, study: Study) -> ETICResult | None:
        """The exact test within the cells of ``given``, where there is one."""
        if study.cells is None or not study.survey.is_plain or study.is_censored:
            return None
        blocks = study.cells if study.given.width else None
        if blocks is not None and any(
            is_constant_within(blocks, table) for table in study.tables
        ):
            return None
        sample = Sample.of(
            study.tables, Options.of(), self._seed, blocks, is_within=True
        )
        return permute_views(self, sample, f"levels of {name_of(study.given)}")[0]


def _effect_of(adjusted: Adjusted) -> Effect:
    if not all(side.batches for side in adjusted.sides):
        return Effect()
    x, y = (joint_features(side.features("effect")) for side in adjusted.sides)
    return effect_between(x, y, adjusted.survey, adjusted.leverage)
