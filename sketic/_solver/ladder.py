"""The one order in which methods are tried: float32, then float64, then annealing."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._utils.arrays import Array, Device, DeviceArray, to_numpy
from .annealing import LogProblem, solve_annealed
from .iteration import Newton, Solution, Stop, solve_cross, solve_self

ROUNDING = 1e-14  # a statistic below this is 0
# Sinkhorn's steps after which it has stalled: for a value, a plan, or with Newton's.
_STEPS, _STEPS_FOR_PLAN, _STEPS_WITH_NEWTON = 40, 120, 12
_FLOAT32_MARGINALS = 1e-5  # rounding hides any smaller error

# The problems at some positions of the batch, in a NumPy dtype.
Build = Callable[[Array, Any], Any]


@dataclass
class Solved:
    value: Array
    converged: Array
    n_iter: int = 1
    # From the last method that ran, and for the problems that were left to it:
    problem: Any = None
    potential: DeviceArray = None

    @property
    def is_annealed(self) -> bool:
        return isinstance(self.problem, LogProblem)


@dataclass(frozen=True)
class Ladder:
    """Solves a batch of problems; each method takes those that the last one left."""

    count: int
    stop: Stop
    single: bool = False  # whether float32 could give the accuracy that is asked
    is_hopeless: bool = False  # whether Sinkhorn is sure to stall on the cross term

    def self_term(self, build: Build, start: DeviceArray = None) -> Solved:
        def run(problem: Any, stop: Stop, _: Array, dtype: Any) -> Solution:
            stop = stop.within(_STEPS) if dtype == np.float32 else stop
            return solve_self(problem, stop, start)

        return self._iterate(build, run)

    def cross_term(
        self,
        build: Build,
        log_problem: Callable[[int], LogProblem] | None,
        offset: Array | None = None,
        start: DeviceArray = None,
        newton: Newton | None = None,
    ) -> Solved:
        """The relative tolerance is of ``|value| + |offset|``."""
        offsets = np.zeros(self.count) if offset is None else offset

        def run(problem: Any, stop: Stop, left: Array, dtype: Any) -> Solution:
            rule = newton if dtype == np.float32 else None
            steps = _STEPS_FOR_PLAN if stop.on_marginals else _STEPS
            stop = stop.within(_STEPS_WITH_NEWTON if rule else steps)
            scale = Device(problem.weights).put(offsets[left].astype(dtype))
            return solve_cross(problem, stop, start, scale, rule)

        solved = self._iterate(build, None if self.is_hopeless else run)
        for row in np.flatnonzero(~solved.converged).tolist() if log_problem else ():
            solved.problem = log_problem(row)
            result = solve_annealed(solved.problem, self.stop, offsets[row])
            solved.value[row], solved.converged[row] = result.value, result.converged
            solved.potential, solved.n_iter = result.potential[None], result.n_iter
        return solved

    def _iterate(self, build: Build, run: Callable[..., Solution] | None) -> Solved:
        solved = Solved(np.zeros(self.count), np.zeros(self.count, bool))
        for dtype in (np.float32, np.float64)[not self.single :]:
            if run is None or not len(left := np.flatnonzero(~solved.converged)):
                break
            stop = self.stop
            if stop.on_marginals and dtype == np.float32:
                stop = replace(stop, relative=max(stop.relative, _FLOAT32_MARGINALS))
            solved.problem = None  # frees the last one first
            solved.problem = build(left, dtype)
            result = run(solved.problem, stop, left, dtype)
            solved.value[left] = to_numpy(result.value)
            solved.converged[left] = to_numpy(result.converged)
            solved.potential = result.potential
            solved.n_iter = max(solved.n_iter, result.n_iter)
        return solved


def warn_unless(converged: bool) -> None:
    if not converged:
        warnings.warn(
            "Neither Sinkhorn nor the annealed solver converged, so the result may be "
            "too low. Raise max_iter, tol or the bandwidths, or use marginals='rank'.",
            ConvergenceWarning,
            stacklevel=3,
        )
