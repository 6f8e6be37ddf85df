"""The conditional test inside causal-learn, pgmpy and dowhy.

None of them is needed to import this module. Options are those of
:class:`~sketic.ConditionalTest`, with other defaults where the test permutes:
``n_permutations=199``, ``early_stopping=True`` and ``random_state=0``.
The plug-ins of causal-learn and pgmpy give each test the rows in which none of its
columns is missing.
"""

from collections.abc import Callable, Iterable
from typing import Any

from ._estimators.conditional import ConditionalTest
from ._estimators.functions import checked_test
from ._estimators.table_tests import DEFAULTS, TableTests
from ._input.frames import as_frame

__all__ = ["pgmpy_test", "pvalue", "register_causal_learn"]


def pvalue(x: Any, y: Any, z: Any = None, **options: Any) -> float:
    """The p-value of ``x`` against ``y`` given ``z``, as dowhy wants it.

    Parameters
    ----------
    x, y : array-like of shape (n_samples,) or (n_samples, n_columns)
        Numbers or categories.
    z : array-like of shape (n_samples,) or (n_samples, n_columns), default=None
        The variables to allow for.
    **options
        Any parameter of :class:`~sketic.ConditionalTest`.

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
    test = checked_test(ConditionalTest, DEFAULTS | options)
    return test._fit_vectors(x, y, z).pvalue_


def register_causal_learn(name: str = "sketic") -> None:
    """Make the test known to causal-learn, as in ``pc(data, 0.05, "sketic")``.

    Keywords that causal-learn passes on to its tests are options of
    :class:`~sketic.ConditionalTest`.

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


def pgmpy_test(frame: Any, **options: Any) -> Callable[..., bool]:
    """A ``ci_test`` for pgmpy, as in ``PC(ci_test=pgmpy_test(frame)).fit(frame)``.

    Parameters
    ----------
    frame : DataFrame
        The data, since pgmpy passes only the names of columns. Pass the same to
        ``fit``.
    **options
        Any parameter of :class:`~sketic.ConditionalTest`.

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
    return _PgmpyTest(TableTests.read(frame, "frame", options))


class _PgmpyTest:
    def __init__(self, tests: TableTests) -> None:
        self._tests = tests

    def run_test(self, X: Any, Y: Any, Z: Iterable = ()) -> tuple[float, float]:
        """The effect size, which stands for the statistic, and the p-value."""
        table = self._tests.table
        sets = (table.positions(list(names), "The test") for names in ([X], [Y], Z))
        self.p_value_, self.effect_size_ = self._tests.result(*sets)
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
