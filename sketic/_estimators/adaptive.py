"""One valid p-value over many tests, on shared permutations."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._etic.effect_size import effect_of
from .._etic.sample import Sample
from .._input.columns import Columns
from .._input.encoding import row_codes
from .._input.frames import take_rows
from .._input.options import DEFAULTS, Options
from .._input.readers import is_censored
from .._input.study import Study
from .._null.exchange import Orders, scheme_of
from .._null.permutation import (
    N_SCORE_ORDERS,
    PermutationNull,
    Statistic,
    orders_for,
    standardised,
)
from .._utils.docs import documented
from .._utils.parallel import Workers
from .._utils.threads import one_blas_thread
from .._views.weights import Weights
from .base import PermutationTest, from_result
from .conditional import ConditionalTest
from .paired import PairedTest
from .recommended import permute_views, view_pairs
from .refitted import Refitted
from .result import ETICResult
from .single import CriterionTest, ETICTest


@documented
@dataclass(eq=False, repr=False)
class AdaptiveTest(PairedTest):
    """The recommended test: many ways to look at the data, and one valid p-value.

    By default it compares *views* of the two variables: their trends, spreads and
    shapes, ETIC's kernel from wide to narrow bandwidths, and their nearest neighbours.
    With ``tests`` or ``param_grid`` it compares those candidates.
    All run on the same permutations, and their best z-scores are compared with the best
    on each permutation, so trying more does not raise the rate of false positives.

    Parameters
    ----------
    tests : list of estimators, default=None
        :class:`ETICTest` and :class:`HSICTest` objects, or pipelines that end in one.
        A pipeline is refitted on each permutation; its steps get ``blocks`` if they
        take them, and a seed if they have none. The tests' own options for the null
        are not used. None gives the views, or a plain ``ETICTest()`` if ``param_grid``
        is set.
    param_grid : dict or list of dicts, default=None
        As in ``GridSearchCV``; it is applied to each of ``tests``.
    {nan_policy, null, permutations, random_state, workers}

    Attributes
    ----------
    statistic_ : float
        A weighted soft maximum of the views' z-scores, or the candidates' largest.
    pvalue_ : float
        Valid although the best candidate was chosen on the same rows.
    critical_value_ : float
        The test rejects at ``alpha`` when the statistic exceeds this.
    null_distribution_ : ndarray
        The statistic on each permutation; of a subsample, if ``null_`` is asymptotic.
    null_ : {"permutation", "tail", "enumeration", "asymptotic"}
        The null that was used.
    effect_size_, null_effect_size_ : float
        The effect size, and its mean under independence. For the views it is the
        :ref:`common one <effect-size>`; otherwise it is the best candidate's.
    {corrected}
    method_ : str
        ``"views"``; or the approximate method that any candidate used, or ``"exact"``.
    best_index_ : int
        The best row of ``results_``.
    best_params_ : dict
        Its point of ``param_grid``, or without a grid its options. For the views, the
        names of the best two, as ``view_x`` and ``view_y``.
    best_estimator_ : estimator
        The best candidate, unfitted: its own p-value on these rows is not valid. The
        views have none.
    results_ : dict of arrays
        One row for each pair of views or candidate, ready for ``pandas.DataFrame``:
        ``test``, ``params``, ``method``, ``statistic``, ``z_score``, and ``pvalue``,
        which is adjusted for all the rows. Candidates add ``param_*``. Views add
        ``finding``, in words, and ``columns_x`` and ``columns_y``: the columns that
        count most in the best row, and in the next two if they are significant, where
        the view can tell. The pairs depend on the kinds of column and on the rows.
    {result, features_in}

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import AdaptiveTest
    >>> angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 60)
    >>> test = AdaptiveTest(random_state=0)
    >>> test.fit(np.cos(angle)[:, None], np.sin(angle)).pvalue_ < 0.001
    True
    """

    tests: Any = None
    param_grid: Any = None

    results_ = from_result("results")

    @property
    def best_index_(self) -> int:
        results = self.results_
        return int(np.argmax(results["z_score" if self._best_test else "statistic"]))

    @property
    def best_params_(self) -> dict[str, Any]:
        return self.results_["params"][self.best_index_]

    @property
    def best_estimator_(self) -> Any:
        check_is_fitted(self)
        if self._best_test is None:
            raise AttributeError(
                "This AdaptiveTest compared views, not estimators, so it has no "
                "best_estimator_. Pass tests or param_grid to compare estimators."
            )
        return self._best_test

    def _allows_gaps(self) -> bool:
        """Pipelines may fill them."""
        tests = self._given_tests() or [None]
        return self.nan_policy == "raise" and all(
            isinstance(t, Pipeline) for t in tests
        )

    def _fit_vectors(self, x: Any, y: Any, **design: Any) -> Self:
        if self.n_permutations == 0:
            raise ValueError(
                "AdaptiveTest compares its candidates on permutations, so "
                "n_permutations must be at least 1; got 0."
            )
        self._best_test: Any = None
        self._best_views: Weights | None = None
        if (conditional := self._conditional(y, **design)) is None:
            return super()._fit_vectors(x, y, **design)
        self._result = conditional._fit_vectors(x, y, **design).result_
        self._seed = conditional._seed
        self._note_metadata(**design)
        return self

    def _score_vectors(self, x: Any, y: Any, **design: Any) -> float:
        if (conditional := self._conditional(y, **design)) is None:
            return super()._score_vectors(x, y, **design)
        return conditional._score_vectors(x, y, **design)

    def _conditional(
        self, y: Any, given: Any = None, groups: Any = None, **_: Any
    ) -> ConditionalTest | None:
        """The views give way to it with ``given``, ``groups`` or censored times."""
        is_plain = given is None and groups is None and not is_censored(y)
        if is_plain or self._given_tests() or self.permute != "within":
            return None
        shared = (each.name for each in fields(PermutationTest))
        return ConditionalTest(**{name: getattr(self, name) for name in shared})

    def _fit(self, study: Study, sample: Sample, X: Any, y: Any) -> None:
        if self._given_tests():
            result = self._compare_candidates(sample, *_rows_used(study, X, y))
        else:
            result, self._best_views = permute_views(self, sample)
        self._store(result, sample.n, study.n_omitted)

    @one_blas_thread()
    def _compare_candidates(self, sample: Sample, X: Any, y: Any) -> ETICResult:
        tests, params = zip(*self._candidates(), strict=True)
        built = [self._statistic(test, sample, X, y) for test in tests]
        statistics, methods, jobs = zip(*built, strict=True)
        limited = [n_jobs for n_jobs in jobs if n_jobs != self.n_jobs]
        refits = any(isinstance(item, Refitted) for item in statistics)
        prefer = "processes" if refits else "threads"
        workers = Workers(min(limited, default=self.n_jobs), prefer)
        orders = self._orders(tests[0], sample, self.n_permutations)
        null = self._permute(statistics, orders, workers)
        scores, values = null.z_scores, np.append(null.largest, null.draws)
        if len(tests) == 1:  # it needed no standardising to be tested
            scores = (values := standardised(values))[:1]
        verdict = self._verdict(null, sample.permute, values)
        best = int(scores.argmax())
        self._best_test, self._method = tests[best], methods[best]
        if isinstance(test := tests[best], Pipeline):
            sample, test = statistics[best].sample(np.arange(sample.n)), test[-1]
        sample = sample.with_options(Options.pick(vars(test)))
        moments = null.distributions[best].mean(), null.distributions[best].std()
        kinds = ((t[-1] if isinstance(t, Pipeline) else t)._kind for t in tests)
        methods = tuple(map(sample.method_name, kinds, methods, strict=True))
        return ETICResult._of(
            scores[best],
            "largest z-score",
            max(methods, key=lambda method: method != "exact"),
            verdict,
            effect_of(sample, test._kind, self._method, null.observed[best], moments),
            details={f"best of {len(tests)}": " ".join(repr(tests[best]).split())},
            results={
                "test": np.array([type(test).__name__ for test in tests]),
                "params": list(params),
                **{
                    f"param_{name}": [point.get(name) for point in params]
                    for name in sorted(set().union(*params))
                },
                "method": np.array(methods),
                "statistic": null.observed,
                "z_score": scores,
                "pvalue": null.pvalues_of(null.z_scores),
            },
        )

    @one_blas_thread()
    def _score(self, study: Study, sample: Sample, X: Any, y: Any) -> float:
        if self._best_test is None:
            pairs, orders = view_pairs(sample, N_SCORE_ORDERS, self._best_views)
            return PermutationNull([pairs], orders).z_score(Workers(self.n_jobs))
        data = _rows_used(study, X, y)
        statistic, _, n_jobs = self._statistic(self._best_test, sample, *data)
        orders = self._orders(self._best_test, sample, N_SCORE_ORDERS)
        return PermutationNull([statistic], orders).z_score(Workers(n_jobs))

    def _orders(self, test: Any, sample: Sample, count: int) -> Orders:
        if not isinstance(test, Pipeline):
            sample = sample.with_options(Options.pick(vars(test)))
            return orders_for(sample, count, sample.permute)
        keys = [row_codes(side.columns.values) for side in sample.variables]
        scheme = scheme_of(sample.n, sample.blocks, sample.permute)
        return Orders.plan(scheme, keys, count, self._seed)

    def _given_tests(self) -> list[Any]:
        if self.tests is None:
            return [ETICTest()] if self.param_grid else []
        tests = (
            list(self.tests) if isinstance(self.tests, list | tuple) else [self.tests]
        )
        last_steps = [
            test[-1] if isinstance(test, Pipeline) else test for test in tests
        ]
        if not tests or not all(isinstance(test, CriterionTest) for test in last_steps):
            raise ValueError(
                "tests must be a non-empty list of ETICTest and HSICTest objects, or "
                f"of pipelines that end in one; got {self.tests!r}."
            )
        return tests

    def _candidates(self) -> list[tuple[Any, dict[str, Any]]]:
        tests = self._given_tests()
        if not self.param_grid:
            return [(clone(test), _chosen_options(test)) for test in tests]
        return [
            (clone(test).set_params(**clone(params, safe=False)), params)
            for test in tests
            for params in ParameterGrid(self.param_grid)
        ]

    def _statistic(
        self, test: Any, sample: Sample, X: Any, y: Any
    ) -> tuple[Statistic, str, int | None]:
        if isinstance(test, Pipeline):
            refitted = Refitted(test, X, y, sample, self.nan_policy == "value")
            return refitted, refitted.method, self.n_jobs
        sample = sample.with_options(Options.pick(vars(test)))
        return sample.criterion_to_permute(test._kind, self.n_jobs)


def _rows_used(study: Study, *data: Any) -> list[Any]:
    """Of the caller's own containers, which a pipeline's steps take."""
    rows = study.rows
    data = tuple(each.values if isinstance(each, Columns) else each for each in data)
    return [each if isinstance(rows, slice) else take_rows(each, rows) for each in data]


def _chosen_options(test: Any) -> dict[str, Any]:
    """A candidate's bandwidths and marginals, and any other option that it sets."""
    prefix = ""
    if isinstance(test, Pipeline):
        prefix, test = f"{test.steps[-1][0]}__", test[-1]
    always = "bandwidth_x", "bandwidth_y", "marginals"
    return {
        prefix + name: getattr(test, name)
        for name, default in DEFAULTS.items()
        if name in always or getattr(test, name) != default
    }
