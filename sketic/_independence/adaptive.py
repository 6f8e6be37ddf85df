"""One valid p-value over many tests, on shared permutations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from .._criteria.sample import Sample
from .._input.encoding import row_codes
from .._input.options import DEFAULTS, Options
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
from .base import BaseTest
from .default_tests import default_tests
from .refitted import Refitted
from .single import CriterionTest, ETICTest


@documented
@dataclass(eq=False, repr=False)
class AdaptiveTest(BaseTest):
    """The recommended test: many statistics and bandwidths, one valid p-value.

    Every candidate runs on the same permutations, and is standardised over others. The
    largest z-score is then compared with the largest on each permutation, so trying
    more candidates does not raise the rate of false positives.

    Parameters
    ----------
    tests : list of estimators, default=None
        :class:`ETICTest` and :class:`HSICTest` objects, or pipelines that end in one.
        A pipeline is refitted on each permutation; its steps get ``blocks`` if they
        take them, and a seed if they have none. The tests' own options for the null
        are not used. None gives a mix of ETIC and HSIC, on raw and ranked columns,
        or a plain ``ETICTest()`` if ``param_grid`` is set.
    param_grid : dict or list of dicts, default=None
        As in ``GridSearchCV``; it is applied to each of ``tests``.
    {permutations, random_state, workers}

    Attributes
    ----------
    statistic_ : float
        The largest z-score.
    pvalue_ : float
        Valid although the best candidate was chosen on the same rows.
    critical_value_ : float
        The test rejects at ``alpha`` when the statistic exceeds this.
    null_distribution_ : ndarray
        The largest z-score on each permutation.
    null_ : {"permutation", "enumeration"}
        The null that was used.
    effect_size_, null_effect_size_ : float
        The best candidate's effect size, and its mean under independence.
    method_ : str
        The approximate method that any candidate used, or ``"exact"``.
    best_index_ : int
        The best candidate's row in ``results_``.
    best_params_ : dict
        Its point of ``param_grid``; without a grid, its bandwidths and other options.
    best_estimator_ : estimator
        The best candidate, unfitted: its own p-value on these rows is not valid.
    results_ : dict of arrays
        One row for each candidate, ready for ``pandas.DataFrame``: ``test``,
        ``params``, ``param_*``, ``method``, ``statistic``, ``z_score``, and
        ``pvalue``, which is adjusted for all the candidates.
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
        tests, params = zip(*self._candidates(sample), strict=True)
        built = [self._statistic(test, sample, X, y) for test in tests]
        statistics, methods, jobs = zip(*built, strict=True)
        limited = [n_jobs for n_jobs in jobs if n_jobs != self.n_jobs]
        refits = any(isinstance(item, Refitted) for item in statistics)
        prefer = "processes" if refits else "threads"
        workers = Workers(min(limited, default=self.n_jobs), self.verbose, prefer)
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
        sizes = null.observed[best], null.distributions[best].mean()
        self._store_effect_size(sample, test._kind, methods[best], *sizes)
        self.method_ = max(methods, key=lambda method: method != "exact")
        self.results_: dict[str, Any] = {
            "test": np.array([type(test).__name__ for test in tests]),
            "params": list(params),
            **{
                f"param_{name}": [point.get(name) for point in params]
                for name in sorted(set().union(*params))
            },
            "method": np.array(methods),
            "statistic": null.observed,
            "z_score": scores,
            "pvalue": null.pvalues,
        }
        self.statistic_ = float(scores[best]) + 0.0

    @one_blas_thread()
    def _score(self, sample: Sample, X: Any, y: Any) -> float:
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

    def _candidates(self, sample: Sample) -> list[tuple[Any, dict[str, Any]]]:
        tests = self._given_tests() or default_tests(sample, self.permute)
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
            refitted = Refitted(test, X, y, sample, self.permute)
            return refitted, refitted.method, self.n_jobs
        may_anneal = self.tests is not None or bool(self.param_grid)
        sample = sample.with_options(Options.pick(vars(test)))
        return sample.criterion_to_permute(test._kind, self.n_jobs, may_anneal)

    def _summary_rows(self) -> dict[str, str]:
        best = " ".join(repr(self.best_estimator_).split())
        return {f"best of {len(self.results_['test'])}": best}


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
