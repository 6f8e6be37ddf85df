"""The cross term when Sinkhorn stalls: annealed L-BFGS in the log domain.

Outliers nearly split the kernel into pieces. The objective is then close to a linear
programme, with potentials as large as the outliers' costs. It is solved with the costs
divided by a falling temperature, each solution extrapolated to start the next.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._utils.arrays import Array
from ..._utils.progress import tick
from .iteration import GAP_PER_GAIN, Solution, Stop
from .log_domain import NONE, REMOTE_COST, LogProblem, Objective, Point

_EASY_COST = 30.0  # costs up to this need no annealing
# These set the speed alone, and were tuned on log-normal and Cauchy samples.
_MEMORY, _LONGEST_MOVE, _MOST_COUPLED, _PATIENCE = 20, 8.0, 400, 24


TOO_MANY_OUTLIERS = (
    "Both sides have so many far outliers that the exact value would take from minutes "
    "to hours. Use marginals='rank' or method='landmarks', or pass method='exact' to "
    "wait for it."
)


class _Directions:
    """L-BFGS over a first guess that is Newton's method on the remote pairs.

    Those trade mass with each other in groups that barely feel the rest, which is what
    makes the problem stiff. For the others a diagonal is enough.
    """

    def __init__(self, weights: Array) -> None:
        self.least_curvature = 1e-5 * weights / len(weights)
        self.history: list[tuple[Array, Array]] = []
        self.coupled, self.inverse = NONE, np.empty((0, 0))

    def _diagonal(self, point: Point) -> Array:
        """The curvature along a step that assumes each mass grows exponentially."""
        size = np.abs(point.gradient) + 1e-100
        return size / np.log1p(size / (point.curvature + self.least_curvature))

    def couple(self, point: Point, coupled: Array) -> None:
        hessian = -point.coupling
        np.fill_diagonal(hessian, self._diagonal(point)[coupled])
        self.coupled, self.inverse, self.history = coupled, np.linalg.inv(hessian), []

    def record(self, move: Array, change: Array) -> None:
        if (product := move @ change) > 1e-30:
            pair = move / np.sqrt(product), change / np.sqrt(product)
            self.history = [*self.history[1 - _MEMORY :], pair]

    def __call__(self, point: Point) -> Array:
        residual, overlaps = point.gradient.copy(), []
        for move, change in reversed(self.history):
            overlaps.append(move @ residual)
            residual -= overlaps[-1] * change
        direction = residual / self._diagonal(point)
        direction[self.coupled] = self.inverse @ residual[self.coupled]
        for (move, change), overlap in zip(self.history, overlaps[::-1], strict=True):
            direction += (overlap - change @ direction) * move
        return direction


def _line_search(
    objective: Objective, potential: Array, point: Point, direction: Array
) -> tuple[Array, Point]:
    # One wild coordinate must not shorten the step of all the others.
    if (clipped := direction.clip(-_LONGEST_MOVE, _LONGEST_MOVE)) @ point.gradient > 0:
        direction = clipped
    slope = point.gradient @ direction
    length = _LONGEST_MOVE / max(np.abs(direction).max(), _LONGEST_MOVE)
    while True:
        trial = objective(potential + length * direction)
        rise = trial.value - point.value + 1e-13 * (1 + abs(point.value))
        if rise >= 1e-4 * length * slope or length < 1e-6:
            return length * direction, trial
        length *= min(0.5, max(0.1, length * slope / (length * slope - rise) / 2))


def _climb(
    objective: Objective,
    potential: Array,
    cost: Array,
    is_settled: Callable[[Point, Array], bool],
    max_iter: int,
) -> Solution:
    """Maximise at one temperature, at which each pair's remoteness is ``cost``."""
    remotest = np.argsort(-cost)[:_MOST_COUPLED]
    coupled, next_hessian = remotest[cost[remotest] > REMOTE_COST], 3
    point, directions = objective(potential), _Directions(objective.problem.weights)
    for n_iter in range(1, max_iter + 1):
        tick()
        direction = directions(point)
        if settled := is_settled(point, direction):
            break
        if n_iter == next_hessian:
            if n_iter > _PATIENCE:  # a stiff group must extend into the nearer pairs
                coupled = remotest[: 2 * len(coupled) + 8]
            # Spend no longer on Hessians than on the steps between them.
            next_hessian += max(
                4, len(coupled) * (len(coupled) + 100) // (6 * len(cost))
            )
            directions.couple(objective(potential, coupled), coupled)
            direction = directions(point)
        move, trial = _line_search(objective, potential, point, direction)
        directions.record(move, point.gradient - trial.gradient)
        potential, point = potential + move, trial
    return Solution(point.value, potential, settled, n_iter)


def _anneal(
    problem: LogProblem, stop: Stop, offset: float, cooling: float, precision: float
) -> Solution:
    weights = problem.weights
    costs = problem.remoteness()
    cost = costs[0] + costs[1]
    # A potential never drifts further than the narrower side's costs allow.
    drift = np.minimum(cost, 2 * min(np.ptp(problem.left), np.ptp(problem.right)) + 1)
    far_drift = np.where(cost > REMOTE_COST, drift, 0)

    def is_close(point: Point, direction: Array) -> bool:
        # In cells of the product measure: a remote pair must hold the right ones.
        cells = np.abs(point.gradient) / weights * len(weights)
        allowed = precision * np.where(cost > _EASY_COST * heat, 0.3, 30)
        return bool((cells < allowed).all())

    def is_final(point: Point, direction: Array) -> bool:
        residual = np.abs(point.gradient)
        if stop.on_marginals:
            return residual.sum() <= stop.relative
        gap = GAP_PER_GAIN * abs(point.gradient @ direction)
        allowed = (
            stop.relative * (abs(point.value) * heat + abs(offset)) + stop.absolute
        )
        return residual @ far_drift + gap * heat <= allowed

    n_levels = max(0, int(np.ceil(np.log(drift.max() / _EASY_COST) / np.log(cooling))))
    potential, previous, n_iter = np.zeros(len(weights)), None, 0
    entropy_is_negligible = False
    for level in range(n_levels, -1, -1):
        heat = cooling**level
        objective = Objective(problem, heat, costs)
        test = is_final if level == 0 or entropy_is_negligible else is_close
        most = int(min(stop.max_iter, stop.annealing_steps - n_iter + 1))
        solution = _climb(objective, potential, cost / heat, test, most)
        if (n_iter := n_iter + solution.n_iter) > stop.annealing_steps:
            raise ValueError(TOO_MANY_OUTLIERS)
        if test is is_final:
            break
        # With wild outliers, cooling further would only exhaust float64's digits.
        entropy_is_negligible = (
            solution.value * stop.relative > 20 and not stop.on_marginals
        )
        # In units of cost, a potential is nearly linear in the temperature.
        current = (solution.potential - np.median(solution.potential)) * heat
        trend = 0 if previous is None else (current - previous) / cooling
        potential, previous = (current + trend) * cooling / heat, current
    value, potential = solution.value * heat, solution.potential * heat
    return Solution(value, potential, solution.converged, n_iter)


def solve_annealed(problem: LogProblem, stop: Stop, offset: float = 0.0) -> Solution:
    """The cross term of one problem: cooled quickly, and slowly if that fails."""
    quick = _anneal(problem, stop.within(300), offset, cooling=4.0, precision=1.0)
    if quick.converged:
        return quick
    stop = replace(stop, annealing_steps=stop.annealing_steps - quick.n_iter)
    slow = _anneal(problem, stop, offset, cooling=2.0, precision=0.03)
    return slow if slow.converged or slow.value > quick.value else quick
