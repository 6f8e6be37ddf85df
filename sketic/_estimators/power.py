"""Rejection rates by simulation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from .._utils.arrays import Array
from .._utils.checks import Seed, check_count, check_positive, draw_seed
from .._utils.docs import documented
from .._utils.parallel import Workers
from .._utils.progress import Verbose, watched

_TRIALS_PER_TASK = 10


@documented
def power_curve(
    tests: Any,
    model: Callable[..., tuple[Any, Any]],
    param_name: str,
    param_range: Sequence[Any],
    *,
    n_trials: int = 200,
    alpha: float = 0.05,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: Verbose = "auto",
) -> dict[str, Any]:
    """How often tests reject on simulated samples, as one parameter varies.

    Parameters
    ----------
    tests : test, list of tests, or dict of tests by name
        Each is an estimator with a ``pvalue_`` after ``fit``, or a function of
        ``(X, y)`` that returns a p-value or an object with a ``pvalue``. All of them
        see the same samples.
    model : callable
        Called as ``model(**{param_name: value}, random_state=seed)``, it returns
        ``(X, y)``, as those of :mod:`sketic.datasets` do. Fix its other arguments
        with :func:`functools.partial`.
    param_name : str
        The argument of ``model`` to vary.
    param_range : sequence
        Its values.
    n_trials : int, default=200
        The number of samples for each value.
    alpha : float, default=0.05
        A test rejects when its p-value is at most this.
    {random_state, workers}

    Returns
    -------
    dict of arrays
        One row for each test and value, ready for ``pandas.DataFrame``: ``test``,
        the column named ``param_name``, ``power`` and ``standard_error``.

    Examples
    --------
    >>> from sketic import HSICTest, power_curve
    >>> from sketic.datasets import make_linear
    >>> curve = power_curve(
    ...     HSICTest(n_permutations=99), make_linear, "n_samples", [100],
    ...     n_trials=10, random_state=0,
    ... )
    >>> curve["power"]
    array([1.])
    """
    check_count("n_trials", n_trials)
    check_positive("alpha", alpha, below=1)
    workers = Workers(n_jobs, "processes")
    named, values = _named(tests), list(param_range)
    if not named or not values:
        raise ValueError("tests and param_range must each hold at least one item.")
    rng = np.random.default_rng(draw_seed(random_state))
    seeds = rng.integers(2**31, size=(len(values), n_trials, 2))
    tasks = [
        ({param_name: value}, row[start : start + _TRIALS_PER_TASK])
        for value, row in zip(values, seeds, strict=True)
        for start in range(0, n_trials, _TRIALS_PER_TASK)
    ]
    with watched(verbose):
        pvalues = workers.map(
            "simulations", _simulate, tasks, model, list(named.values())
        )
    rejected = np.concatenate(pvalues).reshape(len(values), n_trials, -1) <= alpha
    power = rejected.mean(axis=1).T.ravel()
    return {
        "test": np.repeat(list(named), len(values)),
        param_name: np.array(values * len(named)),
        "power": power,
        "standard_error": np.sqrt(power * (1 - power) / n_trials),
    }


def _named(tests: Any) -> dict[str, Any]:
    if isinstance(tests, Mapping):
        return dict(tests)
    listed = list(tests) if isinstance(tests, list | tuple) else [tests]
    names = [getattr(test, "__name__", type(test).__name__) for test in listed]
    return {
        name if names.count(name) == 1 else f"{name} {position + 1}": test
        for position, (name, test) in enumerate(zip(names, listed, strict=True))
    }


def _simulate(
    task: tuple[dict[str, Any], Array], model: Any, tests: list[Any]
) -> Array:
    arguments, seeds = task
    pvalues = []
    for data_seed, test_seed in seeds.tolist():
        X, y = model(**arguments, random_state=data_seed)
        pvalues.append([_pvalue(test, X, y, test_seed) for test in tests])
    return np.array(pvalues)


def _pvalue(test: Any, X: Any, y: Any, seed: int) -> float:
    if hasattr(test, "fit"):
        test = clone(test)
        # Trials must not share their permutations, whatever seed the test came with.
        if "random_state" in test.get_params():
            test.set_params(random_state=seed)
        pvalue = getattr(test.fit(X, y), "pvalue_", None)
    else:
        result = test(X, y)
        pvalue = getattr(result, "pvalue", result)
    if pvalue is None:
        raise ValueError(
            f"{test!r} in tests gave no p-value. Set n_permutations above 0, and wrap "
            "a pipeline in AdaptiveTest([pipeline])."
        )
    return float(pvalue)
