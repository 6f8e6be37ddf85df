"""The one order in which methods are tried: float32, then float64, then annealing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._utils.arrays import Array, DeviceArray, is_remote, to_numpy
from ..._utils.device import Device
from ..._utils.warning import warn
from .annealing import solve_annealed
from .iteration import Solution, Stop, solve_cross, solve_self
from .log_domain import LogProblem
from .problems import Table

ROUNDING = 1e-14  # a statistic below this is 0
# After which Sinkhorn gives way. Annealing costs about as much as the first number, but
# far more beside the steps of a table's plan, or of a GPU.
_STEPS, _CHEAP_STEPS = 40, 120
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

    def self_term(self, build: Build, start: DeviceArray = None) -> Solved:
        return self._iterate(build, lambda gram, stop, _: solve_self(gram, stop, start))

    def cross_term(
        self,
        build: Build | None,
        log_problem: Callable[[int], LogProblem] | None,
        offset: Array | None = None,
        start: DeviceArray = None,
    ) -> Solved:
        """The tolerance is of ``|value| + |offset|``. None leaves a method out."""
        offsets = np.zeros(self.count) if offset is None else offset

        def run(problem: Any, stop: Stop, left: Array) -> Solution:
            scale = Device(problem.weights).put(offsets[left], problem.weights.dtype)
            is_table_plan = stop.on_marginals and isinstance(problem, Table)
            are_cheap = is_table_plan or is_remote(problem.weights)
            stop = stop.within(_CHEAP_STEPS if are_cheap else _STEPS)
            return solve_cross(problem, stop, start, scale)

        solved = self._iterate(build, run)
        if log_problem is None:
            return solved
        for row in np.flatnonzero(~solved.converged).tolist():
            solved.problem = log_problem(row)
            result = solve_annealed(solved.problem, self.stop, offsets[row])
            solved.value[row], solved.converged[row] = result.value, result.converged
            solved.potential, solved.n_iter = result.potential[None], result.n_iter
        return solved

    def _iterate(self, build: Build | None, run: Callable[..., Solution]) -> Solved:
        solved = Solved(np.zeros(self.count), np.zeros(self.count, bool))
        rough = self.stop.within(_STEPS)
        if rough.on_marginals:
            rough = replace(rough, relative=max(rough.relative, _FLOAT32_MARGINALS))
        rungs: Any = [(np.float32, rough)] * bool(self.single) + [
            (np.float64, self.stop)
        ]
        for dtype, stop in rungs:
            if build is None or not len(left := np.flatnonzero(~solved.converged)):
                break
            solved.problem = None  # frees the last one first
            solved.problem = build(left, dtype)
            result = run(solved.problem, stop, left)
            solved.value[left] = to_numpy(result.value)
            solved.converged[left] = to_numpy(result.converged)
            solved.potential = result.potential
            solved.n_iter = max(solved.n_iter, result.n_iter)
        return solved


def warn_unless(converged: bool) -> None:
    if not converged:
        warn(
            "Neither Sinkhorn nor the annealed solver converged, so the result may be "
            "too low. Raise max_iter, tol or the bandwidths, or use marginals='rank'.",
            ConvergenceWarning,
        )
