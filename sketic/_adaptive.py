"""One valid p-value over many tests, on shared permutations."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from ._base import BaseTest
from ._core.arrays import Array
from ._default_tests import default_tests
from ._independence import CriterionTest, ETICTest
from ._null.permutation import N_SCORE_ORDERS, PermutationNull, Statistic, pvalue
from ._options import Options, Seed
from ._parallel import one_blas_thread
from ._refitted import Refitted
from ._sample import Sample, normalised
from ._statistics import warn_unless


class AdaptiveTest(BaseTest):
    """The recommended test: many statistics and bandwidths, one valid p-value.

    Every candidate runs on the same permutations and is standardised over them. The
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
    n_permutations : int, default=999
        If there are no more orders than this, all are used.
    permute : {"within", "whole"}, default="within"
        With ``blocks``: shuffle rows inside each block, or exchange whole blocks.
    alpha : float, default=0.05
        The level of ``critical_value_``.
    n_jobs : int, default=None
        The number of joblib workers. It never changes a result.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the permutations and the approximate methods.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    statistic_ : float
        The largest z-score. It cannot exceed the root of ``n_permutations``.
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
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` has any.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import AdaptiveTest
    >>> angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 60)
    >>> test = AdaptiveTest(random_state=0)
    >>> test.fit(np.cos(angle)[:, None], np.sin(angle)).pvalue_
    0.001
    """

    def __init__(
        self,
        tests: Any = None,
        param_grid: Any = None,
        *,
        n_permutations: int = 999,
        permute: str = "within",
        alpha: float = 0.05,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.tests = tests
        self.param_grid = param_grid
        self.n_permutations = n_permutations
        self.permute = permute
        self.alpha = alpha
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, blocks: Any = None) -> "AdaptiveTest":
        """Test whether ``X`` and ``y`` are independent.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
            One variable.
        y : array-like of shape (n_samples,) or (n_samples, n_columns)
            The other variable.
        blocks : array-like of shape (n_samples,), default=None
            The site, batch or subject of each row: see ``permute``.

        Returns
        -------
        self
            The fitted test.
        """
        if self.n_permutations == 0:
            raise ValueError(
                "AdaptiveTest compares its candidates on permutations, so "
                "n_permutations must be at least 1; got 0."
            )
        tests = self._given_tests()
        only_pipelines = bool(tests) and all(isinstance(t, Pipeline) for t in tests)
        sample = self._read_to_fit(X, y, blocks, allow_gaps=only_pipelines)
        candidates = self._candidates(tests, sample)
        orders = self._orders(sample, self.n_permutations)
        with one_blas_thread():
            statistics, methods, jobs = zip(
                *(self._statistic(test, sample, X, y) for test, _ in candidates),
                strict=True,
            )
            refits = any(isinstance(item, Refitted) for item in statistics)
            limited = [n_jobs for n_jobs in jobs if n_jobs != self.n_jobs]
            null = PermutationNull(
                statistics,
                orders,
                min(limited, default=self.n_jobs),
                self.verbose,
                "processes" if refits else "threads",
            )
            largest = null.settle()
            scores = null.standardised()[:, 0]
            best = self.best_index_ = int(scores.argmax())
            self._store_best(
                *candidates[best],
                statistics[best],
                methods[best],
                sample,
                null.values[best],
            )
        warn_unless(null.converged)
        self._store_null(largest, orders)
        self.method_ = max(methods, key=lambda method: method != "exact")
        params = [params for _, params in candidates]
        self.results_ = {
            "test": np.array([type(test).__name__ for test, _ in candidates]),
            "params": params,
            **{
                f"param_{name}": [point.get(name) for point in params]
                for name in sorted(set().union(*params))
            },
            "method": np.array(methods),
            "statistic": null.values[:, 0].copy(),
            "z_score": scores,
            "pvalue": pvalue(largest[1:], scores),
        }
        self.statistic_ = float(largest[0]) + 0.0
        return self

    def score(self, X: Any, y: Any, blocks: Any = None) -> float:
        """The best candidate's z-score on new rows.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
            One variable.
        y : array-like of shape (n_samples,) or (n_samples, n_columns)
            The other variable.
        blocks : array-like of shape (n_samples,), default=None
            Required if ``fit`` was given blocks.

        Returns
        -------
        float
            The z-score over 64 permutations; 0 if the null has no spread.
        """
        refits = isinstance(getattr(self, "best_estimator_", None), Pipeline)
        sample = self._read_to_score(X, y, blocks, allow_gaps=refits)
        with one_blas_thread():
            statistic, _, n_jobs = self._statistic(self.best_estimator_, sample, X, y)
            orders = self._orders(sample, N_SCORE_ORDERS)
            null = PermutationNull([statistic], orders, n_jobs)
        warn_unless(null.converged)
        return null.z_score()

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

    def _candidates(
        self, tests: list[Any], sample: Sample
    ) -> list[tuple[Any, dict[str, Any]]]:
        if not self.param_grid:
            tests = tests or default_tests(sample, self.permute)
            return [(clone(test), _chosen_options(test)) for test in tests]
        return [
            (clone(test).set_params(**params), params)
            for test in tests
            for params in ParameterGrid(self.param_grid)
        ]

    def _statistic(
        self, test: Any, sample: Sample, X: Any, y: Any
    ) -> tuple[Statistic, str, int | None]:
        if isinstance(test, Pipeline):
            refitted = Refitted(test, X, y, self._seed, sample.blocks, self.permute)
            return refitted, refitted.method, self.n_jobs
        patient = self.tests is not None or bool(self.param_grid)
        options = Options.pick(vars(test))
        return sample.criterion_to_permute(test._kind, options, self.n_jobs, patient)

    def _store_best(
        self,
        test: Any,
        params: dict[str, Any],
        statistic: Statistic,
        method: str,
        sample: Sample,
        values: Array,
    ) -> None:
        self.best_estimator_, self.best_params_ = test, params
        if isinstance(statistic, Refitted):
            sample, test = statistic.sample(np.arange(sample.n)), test[-1]
        norm = sample.norm(test._kind, Options.pick(vars(test)), method)
        self.effect_size_ = float(normalised(values[0], norm))
        self.null_effect_size_ = float(normalised(values[1:].mean(), norm))

    def _summary_rows(self) -> dict[str, str]:
        best = " ".join(repr(self.best_estimator_).split())
        return {f"best of {len(self.results_['test'])}": best}


def _chosen_options(test: Any) -> dict[str, Any]:
    """A candidate's bandwidths and marginals, and any other option that it sets."""
    prefix = ""
    if isinstance(test, Pipeline):
        prefix, test = f"{test.steps[-1][0]}__", test[-1]
    always, defaults = ("bandwidth_x", "bandwidth_y", "marginals"), vars(Options())
    return {
        prefix + name: value
        for name, value in vars(Options.pick(vars(test))).items()
        if name in always or value != defaults[name]
    }
