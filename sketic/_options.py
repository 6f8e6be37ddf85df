"""Checks of options, and the options that every statistic shares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ._core.solver import Stop

Metric = str | Callable[..., float]
Seed = int | np.random.RandomState | np.random.Generator | None


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")


def check_positive(name: str, value: Any, *, below: float = np.inf) -> None:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 < value < below):  # type: ignore[operator]
        limit = "" if below == np.inf else f" and below {below:g}"
        raise ValueError(
            f"{name} must be a finite number above 0{limit}; got {value!r}."
        )


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(
            f"{name} must be an integer of at least {least}; got {value!r}."
        )


def check_jobs(n_jobs: Any, verbose: Any = 0) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs must be None or a non-zero integer (-1 uses every core); "
            f"got {n_jobs!r}."
        )
    check_count("verbose", int(verbose) if isinstance(verbose, bool) else verbose, 0)


def draw_seed(random_state: Seed) -> int:
    """One integer from which every later draw is derived."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**32 - 1, a RandomState "
            f"or a Generator; got {random_state!r}."
        ) from error


def checked_stop(tol: Any, max_iter: Any) -> Stop:
    check_positive("tol", tol)
    check_count("max_iter", max_iter)
    return Stop(relative=float(tol), max_iter=int(max_iter))


@dataclass(frozen=True)
class Options:
    """The options of :func:`sketic.etic`, checked."""

    bandwidth_x: float = 1.0
    bandwidth_y: float = 1.0
    marginals: str = "raw"
    metric_x: Metric = "sqeuclidean"
    metric_y: Metric = "sqeuclidean"
    scale_x: str | float = "median"
    scale_y: str | float = "median"
    regularization: float = 1.0
    method: str = "auto"
    n_components: int = 256
    memory_limit: float = 4.0
    tol: float = 1e-5
    max_iter: int = 1000

    @classmethod
    def pick(cls, named: Mapping[str, Any]) -> "Options":
        """The options found among a function's arguments or an estimator's."""
        return cls(**{f.name: named[f.name] for f in fields(cls) if f.name in named})

    def __post_init__(self) -> None:
        for name in ("bandwidth_x", "bandwidth_y", "regularization", "memory_limit"):
            check_positive(name, getattr(self, name))
        check_choice("marginals", self.marginals, ("raw", "rank", "block_rank"))
        methods = ("auto", "exact", "random_features", "landmarks")
        check_choice("method", self.method, methods)
        check_count("n_components", self.n_components)
        checked_stop(self.tol, self.max_iter)
        for side in "xy":
            _, metric, scale = self.side(side)
            if not (isinstance(metric, str) or callable(metric)):
                raise ValueError(
                    f"metric_{side} must be a SciPy metric name, 'categorical', "
                    f"'neighbors', 'precomputed' or a callable; got {metric!r}."
                )
            if not (isinstance(scale, str) and scale == "median"):
                check_positive(f"scale_{side}, unless it is 'median',", scale)

    def side(self, side: str) -> tuple[float, Metric, Any]:
        """A side's bandwidth (times the regularization), metric and scale."""
        bandwidth, metric, scale = (
            getattr(self, f"{name}_{side}") for name in ("bandwidth", "metric", "scale")
        )
        return float(bandwidth) * float(self.regularization), metric, scale

    def roughly(self) -> "Options":
        """For z-scores and effect sizes, which need fewer digits than a statistic."""
        return replace(self, tol=50 * self.tol)

    @property
    def stop(self) -> Stop:
        return checked_stop(self.tol, self.max_iter)
