"""The cross term when Sinkhorn stalls: annealed L-BFGS in the log domain.

Outliers nearly split the kernel into blocks. The objective is then close to a linear
programme, with potentials as large as the outliers' costs. It is solved with the costs
divided by a falling temperature, each solution extrapolated to start the next.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .solver import GAP_PER_GAIN, Solution, Stop

_LOG_FLOOR = -170.0  # the fourth power of a kernel entry is still a normal float64
_UNRELIABLE = np.exp(_LOG_FLOOR + 30)
_EASY_COST = 30.0
_REMOTE_COST = 8.0
_LONGEST_STEP = 30.0
_MEMORY = 20
_REPAIR_SIZE = 2**18


class _Point(NamedTuple):
    value: float
    gradient: Array
    curvature: Array


@dataclass(frozen=True)
class LogProblem:
    """Weighted pairs with the logarithms of their kernels to two sets of atoms."""

    weights: Array  # (n,)
    left: Array  # (n, left atoms)
    right: Array  # (n, right atoms)
    atoms: Array  # (left atoms, right atoms)

    def remoteness(self) -> tuple[Array, Array]:
        """On each side, the cost of moving each pair to the heaviest atoms."""
        costs = []
        for logs, axis in ((self.left, 1), (self.right, 0)):
            total = np.cumsum(self.atoms.sum(axis))
            spread = np.searchsorted(total, np.linspace(0.03, 0.97, 15) * total[-1])
            costs.append(logs.max(1) - np.median(logs[:, spread], axis=1) + 1e-3)
        return costs[0], costs[1]


class _Objective:
    def __init__(self, problem: LogProblem, temperature: float, share: Array) -> None:
        self.problem, self.share = problem, share
        self.left = problem.left / temperature
        self.right = problem.right / temperature

    def __call__(self, potential: Array) -> _Point:
        return self.evaluate(potential, None)

    def evaluate(self, potential: Array, plans: list[Array] | None) -> _Point:
        """Evaluate; add the plan's two sums over one side's atoms to ``plans``."""
        weights, atoms = self.problem.weights, self.problem.atoms
        log_scaling = potential + np.log(weights)
        # A huge potential goes to the side on which its pair is remote, so that the
        # two scaled kernels stay in range and matrix products do most of the work.
        left = self.left + (log_scaling * self.share)[:, None]
        right = self.right + (log_scaling * (1 - self.share))[:, None]
        left_shift, right_shift = left.max(0), right.max(0)
        left -= left_shift
        right -= right_shift
        first = np.exp(np.maximum(left, _LOG_FLOOR))
        second = np.exp(np.maximum(right, _LOG_FLOOR))
        density = first.T @ second
        log_density, ratio = np.log(density), atoms / density
        rows, columns = np.nonzero(density < _UNRELIABLE)
        ratio[rows, columns] = 0
        right_plan = (first @ ratio) * second
        if plans is not None:
            plans += [(second @ ratio.T) * first, right_plan]
        mass = right_plan.sum(1)
        square = np.vecdot((first * first) @ (ratio / density), second * second)
        step = max(1, _REPAIR_SIZE // len(weights))
        for start in range(0, len(rows), step):
            # Cells that underflowed are summed again, exactly.
            j, k = rows[start : start + step], columns[start : start + step]
            logits = left[:, j] + right[:, k]
            top = logits.max(0)
            shares = np.exp(np.maximum(logits - top, _LOG_FLOOR))
            total = shares.sum(0)
            shares /= total
            log_density[j, k] = top + np.log(total)
            mass += shares @ atoms[j, k]
            square += (shares * shares) @ atoms[j, k]
            if plans is not None:
                np.add.at(plans[0].T, j, (shares * atoms[j, k]).T)
                np.add.at(plans[1].T, k, (shares * atoms[j, k]).T)
        log_density += left_shift[:, None] + right_shift
        value = weights @ potential - np.vdot(atoms, log_density)
        return _Point(value, weights - mass, np.maximum(mass - square, 0))


def _direction(point: _Point, weights: Array, history: list[Array]) -> Array:
    """L-BFGS over a diagonal that assumes each pair's mass grows exponentially."""
    size = np.abs(point.gradient) + 1e-300
    diagonal = np.log1p(size / (point.curvature + 1e-9 * weights)) / size
    direction, overlaps = point.gradient.copy(), []
    for move, change in reversed(history):
        overlaps.append(move @ direction)
        direction -= overlaps[-1] * change
    direction *= diagonal
    for (move, change), overlap in zip(history, reversed(overlaps), strict=True):
        direction += (overlap - change @ direction) * move
    return direction


def _line_search(
    objective: _Objective, potential: Array, point: _Point, direction: Array
) -> tuple[Array, _Point]:
    slope = point.gradient @ direction
    length = _LONGEST_STEP / max(np.abs(direction).max(), _LONGEST_STEP)
    while True:
        trial = objective(potential + length * direction)
        rise = trial.value - point.value + 1e-13 * (1 + abs(point.value))
        if rise >= 1e-4 * length * slope or length < 1e-6:
            return length * direction, trial
        length *= min(0.5, max(0.1, length * slope / (length * slope - rise) / 2))


def _anneal(
    problem: LogProblem, stop: Stop, offset: float, cooling: float, precision: float
) -> Solution:
    weights = problem.weights
    left_cost, right_cost = problem.remoteness()
    cost = left_cost + right_cost
    slack = np.where(cost > _REMOTE_COST, cost, 0)
    n_levels = max(0, int(np.ceil(np.log(cost.max() / _EASY_COST) / np.log(cooling))))
    potential, previous, n_iter = np.zeros(len(weights)), None, 0
    for level in range(n_levels, -1, -1):
        temperature = cooling**level
        objective = _Objective(problem, temperature, left_cost / cost)
        point = objective(potential)
        history: list[Array] = []
        for _ in range(stop.max_iter):
            n_iter += 1
            direction = _direction(point, weights, history)
            residual = np.abs(point.gradient)
            if level:
                settled = (residual / weights).max() < precision / len(weights)
            elif stop.on_marginals:
                settled = residual.sum() <= stop.relative
            else:
                error = residual @ slack + GAP_PER_GAIN * (point.gradient @ direction)
                scale = abs(point.value) + abs(offset)
                settled = error <= stop.relative * scale + stop.absolute
            if settled:
                break
            move, trial = _line_search(objective, potential, point, direction)
            change = point.gradient - trial.gradient
            if (product := move @ change) > 1e-30:
                pair = move / np.sqrt(product), change / np.sqrt(product)
                history = [*history[1 - _MEMORY :], pair]
            potential, point = potential + move, trial
        if level:
            # In units of cost, a potential is nearly linear in the temperature.
            current = (potential - np.median(potential)) * temperature
            trend = 0 if previous is None else (current - previous) / cooling
            potential, previous = (current + trend) * cooling / temperature, current
    return Solution(point.value, potential, settled, n_iter)


def solve_annealed(problem: LogProblem, stop: Stop, offset: float = 0.0) -> Solution:
    """The cross term of one problem: cooled quickly, and slowly if that fails."""
    quick = _anneal(problem, stop.within(300), offset, cooling=4.0, precision=30.0)
    if quick.converged:
        return quick
    slow = _anneal(problem, stop, offset, cooling=2.0, precision=0.1)
    return slow if slow.converged or slow.value > quick.value else quick


def side_plans(problem: LogProblem, potential: Array) -> list[Array]:
    """The plan from the pairs to each side's atoms, summed over the other side's."""
    left_cost, right_cost = problem.remoteness()
    plans: list[Array] = []
    share = left_cost / (left_cost + right_cost)
    _Objective(problem, 1.0, share).evaluate(potential, plans)
    return plans
