"""The conditional test inside causal-learn, pgmpy and dowhy.

None of them is needed to import this module. Options are those of
:class:`~sketic.ConditionalTest`. By default each test takes the rows in which none of
its columns is missing; and where it permutes, it is seeded and stops early.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any

from ._estimators.conditional import ConditionalTest
from ._estimators.table_tests import TableTests
from ._input.frames import as_frame
from ._utils.checks import Seed
from ._utils.progress import Verbose

__all__ = ["pgmpy_test", "pvalue", "register_causal_learn"]


def pvalue(
    x: Any,
    y: Any,
    z: Any = None,
    *,
    regressor: Any = None,
    nan_policy: str = "omit",
    null: str = "auto",
    n_permutations: int = 199,
    early_stopping: bool | str = True,
    alpha: float = 0.05,
    memory_limit: float = 4.0,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    verbose: Verbose = "auto",
) -> float:
    """The p-value of ``x`` against ``y`` given ``z``, as dowhy wants it.

    Parameters
    ----------
    x, y : array-like of shape (n_samples,) or (n_samples, n_columns)
        Numbers or categories.
    z : array-like of shape (n_samples,) or (n_samples, n_columns), default=None
        The variables to allow for.
    regressor, nan_policy, null, n_permutations, early_stopping, alpha, memory_limit
        As in :class:`~sketic.ConditionalTest`.
    random_state, n_jobs, verbose
        Likewise.

    Returns
    -------
    float
        The p-value.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic.causal import pvalue
    >>> z, a, b = np.random.default_rng(0).normal(size=(3, 300))
    >>> pvalue(z + a, z + b) < 0.05 < pvalue(z + a, z + b, z)
    True
    """
    return ConditionalTest(**_options(locals()))._fit_vectors(x, y, given=z).pvalue_


def _options(named: dict[str, Any]) -> dict[str, Any]:
    return {each.name: named[each.name] for each in fields(ConditionalTest)}


def register_causal_learn(name: str = "sketic") -> None:
    """Make the test known to causal-learn, as in ``pc(data, 0.05, "sketic")``.

    Keywords that causal-learn passes on to its tests are options of
    :class:`~sketic.ConditionalTest`, with the defaults of :func:`pvalue`.

    Parameters
    ----------
    name : str, default="sketic"
        What to pass as ``indep_test``.
    """
    try:
        from causallearn.utils.cit import register_ci_test
    except ImportError as error:
        raise ImportError(
            "register_causal_learn needs causal-learn 0.1.4.8 or later: "
            "pip install causal-learn."
        ) from error
    from ._estimators.causal_learn import CausalLearnTest

    register_ci_test(name, CausalLearnTest)


def pgmpy_test(
    frame: Any,
    *,
    regressor: Any = None,
    nan_policy: str = "omit",
    null: str = "auto",
    n_permutations: int = 199,
    early_stopping: bool | str = True,
    alpha: float = 0.05,
    memory_limit: float = 4.0,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    verbose: Verbose = "auto",
) -> Callable[..., bool]:
    """A ``ci_test`` for pgmpy, as in ``PC(ci_test=pgmpy_test(frame)).fit(frame)``.

    Parameters
    ----------
    frame : DataFrame
        The data, since pgmpy passes only the names of columns. Pass the same to
        ``fit``.
    regressor, nan_policy, null, n_permutations, early_stopping, alpha, memory_limit
        As in :class:`~sketic.ConditionalTest`.
    random_state, n_jobs, verbose
        Likewise.

    Returns
    -------
    callable
        Given two names, a list of names and a ``significance_level``, it returns
        whether the two are independent given the rest. It then has ``p_value_`` and
        ``effect_size_``. pgmpy's ``FisherC`` and ``edge_strength`` take it too.
    """
    if not hasattr(as_frame(frame), "columns"):
        raise TypeError(
            "frame must be a DataFrame, whose columns pgmpy names; got "
            f"{type(frame).__name__}."
        )
    return _PgmpyTest(TableTests.read(frame, "frame", _options(locals())))


class _PgmpyTest:
    def __init__(self, tests: TableTests) -> None:
        self._tests = tests

    def run_test(self, X: Any, Y: Any, Z: Iterable = ()) -> tuple[float, float]:
        """The effect size, which stands for the statistic, and the p-value."""
        table = self._tests.table
        sets = (table.positions(list(names), "The test") for names in ([X], [Y], Z))
        self.p_value_, self.effect_size_, _ = self._tests.result(*sets)
        self.statistic_ = self.effect_size_
        return self.statistic_, self.p_value_

    def is_independent(
        self,
        X: Any,
        Y: Any,
        Z: Iterable = (),
        significance_level: float = 0.05,
        **_: Any,
    ) -> bool:
        return self.run_test(X, Y, Z)[1] > significance_level

    __call__ = is_independent
