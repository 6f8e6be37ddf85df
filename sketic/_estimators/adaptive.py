"""One valid p-value over many tests, on shared permutations."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from .._etic.criteria import Hsic
from .._etic.effect_size import free_null_mean, rank_effect
from .._etic.sample import Sample
from .._input.encoding import row_codes
from .._input.options import Options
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
from .._views.view_pairs import ViewPairs
from .._views.views import Views
from .._views.weights import Weights, weights_for
from .findings import chosen_options, nearest_test, summary_rows, view_results
from .paired import PairedTest
from .refitted import Refitted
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
    {permutations, random_state, workers}

    Attributes
    ----------
    statistic_ : float
        A weighted soft maximum of the views' z-scores, or the candidates' largest.
    pvalue_ : float
        Valid although the best candidate was chosen on the same rows.
    critical_value_ : float
        The test rejects at ``alpha`` when the statistic exceeds this.
    null_distribution_ : ndarray
        The statistic on each permutation.
    null_ : {"permutation", "enumeration"}
        The null that was used.
    effect_size_, null_effect_size_ : float
        The effect size, and its mean under independence. For the views it is always
        that of ``HSICTest(marginals="rank")``; otherwise it is the best candidate's.
    {corrected}
    method_ : str
        ``"views"``; or the approximate method that any candidate used, or ``"exact"``.
    best_index_ : int
        The best row of ``results_``.
    best_params_ : dict
        Its point of ``param_grid``; without a grid, the options of ``best_estimator_``.
    best_estimator_ : estimator
        The best candidate, or the plain test nearest to the best pair of views. It is
        unfitted: its own p-value on these rows is not valid.
    results_ : dict of arrays
        One row for each pair of views or candidate, ready for ``pandas.DataFrame``:
        ``test``, ``params``, ``method``, ``statistic``, ``z_score``, and ``pvalue``,
        which is adjusted for all the rows. Candidates add ``param_*``. Views add
        ``finding``, in words, and ``columns_x`` and ``columns_y``: the columns that
        count most in the best row, and in the next two if they are significant, where
        the view can tell. The pairs depend on the kinds of column and on the rows.
    {features_in}

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import AdaptiveTest
    >>> angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 60)
    >>> test = AdaptiveTest(random_state=0)
    >>> test.fit(np.cos(angle)[:, None], np.sin(angle)).pvalue_
    0.001
    """

    tests: Any = None
    param_grid: Any = None

    def _allows_gaps(self) -> bool:
        return all(isinstance(test, Pipeline) for test in self._given_tests() or [None])

    @one_blas_thread()
    def _fit(self, sample: Sample, X: Any, y: Any) -> None:
        if self.n_permutations == 0:
            raise ValueError(
                "AdaptiveTest compares its candidates on permutations, so "
                "n_permutations must be at least 1; got 0."
            )
        if self._given_tests():
            self._fit_candidates(sample, X, y)
        else:
            statistic = self._fit_views(sample)
            self._store_rank_effect(*rank_effect(sample))
            self.statistic_ = statistic

    def _fit_codes(self, tables: Any, blocks: Any, seed: int) -> None:
        """On columns and blocks that another test has read and checked."""
        self._seed = seed
        self._fit(
            Sample.of(tables, Options.of(), seed, blocks, is_within=True), *tables
        )

    def _view_pairs(
        self, sample: Sample, count: int, weights: Any = None
    ) -> tuple[ViewPairs, Orders]:
        blocks = sample.blocks if sample.is_within else None
        sides = [Views(variable, blocks) for variable in sample.variables]
        scheme = scheme_of(sample.n, sample.blocks, self.permute)
        orders = Orders.plan(scheme, [side.keys for side in sides], count, self._seed)
        return ViewPairs(sides, weights or weights_for(sides, blocks), blocks), orders

    def _fit_views(self, sample: Sample) -> float:
        statistic, orders = self._view_pairs(sample, self.n_permutations)
        if sample.blocks is not None:
            batches = orders.for_moments().batches(sample.device)
            identity = [np.arange(sample.n)[None]] * orders.is_exhaustive
            scores = map(statistic.z_scores, chain(batches, identity))
            statistic.standardise_on(np.hstack(list(scores)))
        null = self._permute([statistic], orders, Workers(self.n_jobs))
        self._store_null(np.append(null.observed, null.draws))
        self.results_: dict[str, Any] = view_results(statistic, null, self.alpha)
        best = self.best_index_ = int(self.results_["statistic"].argmax())
        pair = statistic.pairs[best]
        self._best_views: Weights | None = {pair: statistic.weights[pair]}
        self.best_estimator_ = nearest_test(pair)
        self.best_params_, self.method_ = self.results_["params"][best], "views"
        self._widths = [side.table.width for side in statistic.sides]
        self._method: str | None = None
        return float(null.observed[0])

    def _store_rank_effect(self, sample: Sample, method: str) -> None:
        criterion = sample.criterion(Hsic, method)
        if sample.blocks is None:
            moments = free_null_mean(sample, method), 0.0
        else:
            batches = orders_for(sample, 2 * N_SCORE_ORDERS, self.permute).batches(
                sample.device
            )
            null = np.concatenate([criterion.values(batch).values for batch in batches])
            moments = null.mean(), null.std()
        self._store_effect_size(sample, Hsic, method, criterion.observed()[0], moments)

    def _fit_candidates(self, sample: Sample, X: Any, y: Any) -> None:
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
        best = self.best_index_ = int(scores.argmax())
        self.best_estimator_, self.best_params_ = tests[best], params[best]
        self._store_null(values)
        if isinstance(test := tests[best], Pipeline):
            sample, test = statistics[best].sample(np.arange(sample.n)), test[-1]
        sample = sample.with_options(Options.pick(vars(test)))
        self._method, self._best_views = methods[best], None
        moments = null.distributions[best].mean(), null.distributions[best].std()
        self._store_effect_size(
            sample, test._kind, self._method, null.observed[best], moments
        )
        kinds = ((t[-1] if isinstance(t, Pipeline) else t)._kind for t in tests)
        methods = tuple(map(sample.method_name, kinds, methods, strict=True))
        self.method_ = max(methods, key=lambda method: method != "exact")
        self.results_ = {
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
        }
        self.statistic_ = float(scores[best]) + 0.0

    @one_blas_thread()
    def _score(self, sample: Sample, X: Any, y: Any) -> float:
        if self._best_views:
            pairs, orders = self._view_pairs(sample, N_SCORE_ORDERS, self._best_views)
            return PermutationNull([pairs], orders).z_score(Workers(self.n_jobs))
        statistic, _, n_jobs = self._statistic(self.best_estimator_, sample, X, y)
        orders = self._orders(self.best_estimator_, sample, N_SCORE_ORDERS)
        return PermutationNull([statistic], orders).z_score(Workers(n_jobs))

    def _orders(self, test: Any, sample: Sample, count: int) -> Orders:
        if not isinstance(test, Pipeline):
            sample = sample.with_options(Options.pick(vars(test)))
            return orders_for(sample, count, self.permute)
        keys = [row_codes(side.columns.values) for side in sample.variables]
        scheme = scheme_of(sample.n, sample.blocks, self.permute)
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
            return [(clone(test), chosen_options(test)) for test in tests]
        return [
            (clone(test).set_params(**clone(params, safe=False)), params)
            for test in tests
            for params in ParameterGrid(self.param_grid)
        ]

    def _statistic(
        self, test: Any, sample: Sample, X: Any, y: Any
    ) -> tuple[Statistic, str, int | None]:
        if isinstance(test, Pipeline):
            refitted = Refitted(test, X, y, sample)
            return refitted, refitted.method, self.n_jobs
        sample = sample.with_options(Options.pick(vars(test)))
        return sample.criterion_to_permute(test._kind, self.n_jobs)

    def _summary_rows(self) -> dict[str, str]:
        if self._best_views:
            return summary_rows(self.results_, self._widths, self._rejects)
        best = " ".join(repr(self.best_estimator_).split())
        return {f"best of {len(self.results_['test'])}": best}
