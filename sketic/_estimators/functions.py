"""The tests as plain functions, with results in SciPy's style."""

from dataclasses import fields, replace
from typing import Any

from .._input.options import Metric
from .._input.readers import is_censored
from .._utils.checks import Seed
from .._utils.docs import documented
from .._utils.progress import Verbose
from .adaptive import AdaptiveTest
from .conditional import ConditionalTest
from .result import ETICResult
from .single import ETICTest


def _run(Test: Any, named: dict[str, Any], x: Any, y: Any, *design: str) -> ETICResult:
    """``named`` has a function's arguments, and ``design`` names those for ``fit``."""
    test = Test(**{f.name: named[f.name] for f in fields(Test) if f.name in named})
    test._fit_vectors(x, y, **{name: named[name] for name in design})
    return replace(test.result_, test=test)


@documented
def independence_test(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    blocks: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    nan_policy: str = "raise",
    null: str = "auto",
    n_permutations: int = 999,
    early_stopping: bool | str = "auto",
    permute: str = "within",
    alpha: float = 0.05,
    tests: Any = None,
    param_grid: Any = None,
    regressor: Any = None,
    memory_limit: float = 4.0,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: Verbose = "auto",
) -> ETICResult:
    """The recommended test of whether two variables are related, in one call.

    It runs :class:`AdaptiveTest`; or with ``given``, ``groups``, ``sample_weight`` or a
    :func:`censored` ``y``, :class:`ConditionalTest`. :doc:`/blocks` says which of these
    your design needs.

    Parameters
    ----------
    x, y : array-like, Series or DataFrame
        Paired samples of one or more columns: row ``i`` of each describes the same
        subject. To compare two groups of subjects, use :func:`ksample_test`.
    {given, blocks, groups, sample_weight, nan_policy, null, permutations}
    tests, param_grid : default=None
        Candidates to compare in place of the views, as in :class:`AdaptiveTest`.
    regressor, memory_limit
        For the regression on ``given``, as in :class:`ConditionalTest`.
    {random_state, workers}

    Returns
    -------
    ETICResult
        With ``statistic`` and ``pvalue``, as in SciPy.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import independence_test
    >>> x = np.linspace(-1, 1, 50)
    >>> independence_test(x, x**2, random_state=0).pvalue < 0.001
    True
    """
    named, design = locals(), ("blocks", "given", "groups")
    is_plain = given is None and groups is None and sample_weight is None
    is_plain &= not is_censored(y)
    if is_plain or tests is not None or param_grid or permute != "within":
        for name in ("sample_weight", "regressor"):
            if named[name] is not None:
                raise ValueError(
                    f"{name} is for the conditional test, which cannot take tests, "
                    "param_grid or permute='whole'. A regressor also needs given."
                )
        return _run(AdaptiveTest, named, x, y, *design)
    return _run(ConditionalTest, named, x, y, *design, "sample_weight")


@documented
def etic_test(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    blocks: Any = None,
    groups: Any = None,
    nan_policy: str = "raise",
    bandwidth_x: float = 1.0,
    bandwidth_y: float = 1.0,
    marginals: str = "raw",
    metric_x: Metric = "sqeuclidean",
    metric_y: Metric = "sqeuclidean",
    scale_x: str | float = "median",
    scale_y: str | float = "median",
    regularization: float = 1.0,
    method: str = "auto",
    n_components: int = 256,
    memory_limit: float = 4.0,
    tol: float = 1e-5,
    max_iter: int = 1000,
    null: str = "auto",
    n_permutations: int = 999,
    early_stopping: bool | str = "auto",
    permute: str = "within",
    alpha: float = 0.05,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: Verbose = "auto",
) -> ETICResult:
    """:class:`ETICTest` in one call.

    Parameters
    ----------
    x, y : array-like of shape (n_samples,) or (n_samples, n_columns)
        Paired samples. To compare two groups, use :func:`ksample_test`.
    given, blocks, groups : array-like, default=None
        As in :meth:`ETICTest.fit`.
    {nan_policy, bandwidths}
    marginals, metric_x, metric_y, scale_x, scale_y, regularization
        As in :func:`etic`.
    method, n_components, memory_limit, tol, max_iter, null
        As in :class:`ETICTest`.
    {permutations, random_state, workers}

    Returns
    -------
    ETICResult
        With ``statistic``, ``pvalue`` and ``null_distribution``, as in SciPy.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import etic_test
    >>> x = np.linspace(-1, 1, 50)
    >>> etic_test(x, x**2, random_state=0).pvalue < 0.001
    True
    """
    return _run(ETICTest, locals(), x, y, "blocks", "given", "groups")
