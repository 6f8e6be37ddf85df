"""The options that every statistic shares, checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._utils.checks import check_choice, check_count, check_positive, checked_scale

Metric = str | Callable[..., float]

DEFAULTS: dict[str, Any] = {
    "bandwidth_x": 1.0,
    "bandwidth_y": 1.0,
    "marginals": "raw",
    "metric_x": "sqeuclidean",
    "metric_y": "sqeuclidean",
    "scale_x": "median",
    "scale_y": "median",
    "regularization": 1.0,
    "method": "auto",
    "n_components": 256,
    "memory_limit": 4.0,
    "tol": 1e-5,
    "max_iter": 1000,
}


@dataclass(frozen=True)
class VariableOptions:
    """How one variable becomes a kernel."""

    suffix: str  # what ends the public names of its options
    bandwidth: float  # times the regularization
    metric: Metric
    scale: float | None  # None stands for the median
    marginals: str
    n_components: int
    memory_limit: float

    @classmethod
    def read(cls, named: Mapping[str, Any], suffix: str) -> VariableOptions:
        bandwidth, metric = named[f"bandwidth_{suffix}"], named[f"metric_{suffix}"]
        check_positive(f"bandwidth_{suffix}", bandwidth)
        if not (isinstance(metric, str) or callable(metric)):
            raise ValueError(
                f"metric_{suffix} must be a SciPy metric name, 'categorical', "
                f"'neighbors', 'precomputed' or a callable; got {metric!r}."
            )
        return cls(
            suffix,
            float(bandwidth) * float(named["regularization"]),
            metric,
            checked_scale(f"scale_{suffix}", named[f"scale_{suffix}"]),
            *(named[name] for name in ("marginals", "n_components", "memory_limit")),
        )


@dataclass(frozen=True)
class Options:
    """Each variable's options, and those of the solver."""

    variables: tuple[VariableOptions, ...]
    regularization: float
    method: str
    memory_limit: float
    tol: float
    max_iter: int

    @classmethod
    def of(cls, **named: Any) -> Options:
        """From the keywords of :func:`sketic.etic`, and no others."""
        if unknown := sorted(named.keys() - DEFAULTS.keys()):
            raise TypeError(
                f"Unknown option {unknown[0]!r}. Use {', '.join(DEFAULTS)}."
            )
        return cls.pick(named)

    @classmethod
    def pick(cls, named: Mapping[str, Any]) -> Options:
        """The options found among a function's arguments or an estimator's."""
        named = {name: named.get(name, value) for name, value in DEFAULTS.items()}
        for name in ("regularization", "memory_limit", "tol"):
            check_positive(name, named[name])
        for name in ("n_components", "max_iter"):
            check_count(name, named[name])
        check_choice("marginals", named["marginals"], ("raw", "rank", "block_rank"))
        methods = ("auto", "exact", "random_features", "landmarks")
        check_choice("method", named["method"], methods)
        shared = ("regularization", "method", "memory_limit", "tol", "max_iter")
        variables = tuple(VariableOptions.read(named, suffix) for suffix in "xy")
        return cls(variables, *(named[name] for name in shared))

    @property
    def is_ranked(self) -> bool:
        return all(variable.marginals != "raw" for variable in self.variables)

    @property
    def narrowest_bandwidth(self) -> float:
        return min(variable.bandwidth for variable in self.variables)

    def roughly(self) -> Options:
        """For z-scores and effect sizes, which are read to three digits."""
        return replace(self, tol=50 * self.tol)
