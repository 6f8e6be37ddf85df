"""The cross term when Sinkhorn stalls: annealed L-BFGS in the log domain.

Outliers nearly split the kernel into pieces. The objective is then close to a linear
programme, with potentials as large as the outliers' costs. It is solved with the costs
divided by a falling temperature, each solution extrapolated to start the next.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array, slices
from .iteration import GAP_PER_GAIN, Solution, Stop

_LOG_FLOOR = -170.0  # the fourth power of a kernel entry is still a normal float64
_UNRELIABLE = np.exp(_LOG_FLOOR + 30)  # the floor could be felt in a smaller sum
_EASY_COST = 30.0  # costs up to this need no annealing
_REMOTE_COST = 8.0  # a pair this far out trades under 0.1% of its mass with the bulk
# These set the speed alone, and were tuned on log-normal and Cauchy samples.
_MEMORY, _LONGEST_MOVE, _MOST_COUPLED, _PATIENCE, _CHUNK = 20, 8.0, 400, 24, 2**18

_NONE = np.empty(0, np.intp)


class _Point(NamedTuple):
    value: float
    gradient: Array
    curvature: Array  # the diagonal of minus the Hessian
    coupling: Array  # minus the rest of it, between the pairs that were asked for


@dataclass(frozen=True)
class LogProblem:
    """Weighted pairs with the logarithms of their kernels to two sets of atoms."""

    weights: Array  # (n,)
    left: Array  # (n, left atoms)
    right: Array  # (n, right atoms)
    atoms: Array  # (left atoms, right atoms)

    @classmethod
    def of_table(
        cls, table: Array, left: Array, right: Array, atoms: Array
    ) -> "LogProblem":
        """The occupied cells of a table, in the order of ``np.nonzero``."""
        rows, columns = np.nonzero(table)
        return cls(table[rows, columns], left[rows], right[columns], atoms)

    def remoteness(self) -> tuple[Array, Array]:
        """On each side, the cost of moving each pair to the heaviest atoms."""
        costs = []
        for logs, axis in ((self.left, 1), (self.right, 0)):
            total = np.cumsum(self.atoms.sum(axis))
            spread = np.searchsorted(total, np.linspace(0.03, 0.97, 15) * total[-1])
            costs.append(logs.max(1) - np.median(logs[:, spread], axis=1) + 1e-3)
        return costs[0], costs[1]


class _Objective:
    def __init__(
        self, problem: LogProblem, temperature: float, costs: tuple[Array, Array]
    ) -> None:
        self.problem, self.share = problem, costs[0] / (costs[0] + costs[1])
        self.is_bulk = costs[0] + costs[1] < _REMOTE_COST * temperature
        self.left = problem.left / temperature
        self.right = problem.right / temperature

    def __call__(
        self, potential: Array, coupled: Array = _NONE, plans: list[Array] | None = None
    ) -> _Point:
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
        ratio /= density
        square = np.vecdot((first * first) @ ratio, second * second)
        coupling = _overlaps(first[coupled], second[coupled], ratio)
        for pairs, j, k, shares, logs in self._exact_cells(left, right, rows, columns):
            log_density[j, k], masses = logs, shares * atoms[j, k]
            mass[pairs] += masses.sum(1)
            square[pairs] += np.vecdot(masses, shares)
            if len(coupled):
                _, here, there = np.intersect1d(pairs, coupled, return_indices=True)
                coupling[np.ix_(there, there)] += masses[here] @ shares[here].T
            if plans is not None:
                np.add.at(plans[0], (pairs[:, None], j), masses)
                np.add.at(plans[1], (pairs[:, None], k), masses)
        log_density += left_shift[:, None] + right_shift
        value = weights @ potential - np.vdot(atoms, log_density)
        return _Point(value, weights - mass, np.maximum(mass - square, 0), coupling)

    def _exact_cells(
        self, left: Array, right: Array, rows: Array, columns: Array
    ) -> Iterator[tuple[Array, ...]]:
        """Sum again, exactly, the cells that underflowed.

        Yields the pairs that share some cells, the cells, the shares, and the log sums.
        """
        if not len(rows):
            return
        # Most such cells lie between two outliers, far from the bulk.
        best = np.maximum(
            right[left.argmax(0)[rows], columns], left[right.argmax(0)[columns], rows]
        )
        bulk = self.is_bulk[:, None]
        nearest = [side.max(0, where=bulk, initial=-np.inf) for side in (left, right)]
        needs_bulk = nearest[0][rows] + nearest[1][columns] > best - 40
        for pairs, cells in (
            (np.flatnonzero(~self.is_bulk), np.flatnonzero(~needs_bulk)),
            (np.arange(len(left)), np.flatnonzero(needs_bulk)),
        ):
            if not len(cells):
                continue
            first, second = left.T.take(pairs, axis=1), right.T.take(pairs, axis=1)
            for part in slices(len(cells), _CHUNK // len(pairs)):
                j, k = rows[cells[part]], columns[cells[part]]
                logits = (first[j] + second[k]).T
                top = logits.max(0)
                shares = np.exp(np.maximum(logits - top, _LOG_FLOOR))
                total = shares.sum(0)
                yield pairs, j, k, shares / total, top + np.log(total)


def _overlaps(first: Array, second: Array, weights: Array) -> Array:
    """For each two pairs, the weighted sum over cells of their kernels' product."""
    total = np.zeros((len(first), len(first)))
    for rows in slices(len(weights), _CHUNK // second.size) if len(first) else ():
        shares = first[:, rows, None] * (second[:, None] * np.sqrt(weights[rows]))
        shares = shares.reshape(len(first), -1)
        # Each atom is near only a few of the remote pairs.
        near = np.flatnonzero(shares.max(axis=1) > 1e-12)
        shares = np.maximum(shares[near], 1e-100)
        total[np.ix_(near, near)] += shares @ shares.T
    return total


class _Directions:
    """L-BFGS over a first guess that is Newton's method on the remote pairs.

    Those trade mass with each other in groups that barely feel the rest, which is what
    makes the problem stiff. For the others a diagonal is enough.
    """

    def __init__(self, weights: Array) -> None:
        self.least_curvature = 1e-5 * weights / len(weights)
        self.history: list[tuple[Array, Array]] = []
        self.coupled, self.inverse = _NONE, np.empty((0, 0))

    def _diagonal(self, point: _Point) -> Array:
        """The curvature along a step that assumes each mass grows exponentially."""
        size = np.abs(point.gradient) + 1e-100
        return size / np.log1p(size / (point.curvature + self.least_curvature))

    def couple(self, point: _Point, coupled: Array) -> None:
        hessian = -point.coupling
        np.fill_diagonal(hessian, self._diagonal(point)[coupled])
        self.coupled, self.inverse, self.history = coupled, np.linalg.inv(hessian), []

    def record(self, move: Array, change: Array) -> None:
        if (product := move @ change) > 1e-30:
            pair = move / np.sqrt(product), change / np.sqrt(product)
            self.history = [*self.history[1 - _MEMORY :], pair]

    def __call__(self, point: _Point) -> Array:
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
    objective: _Objective, potential: Array, point: _Point, direction: Array
) -> tuple[Array, _Point]:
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
    objective: _Objective,
    potential: Array,
    cost: Array,
    is_settled: Callable[[_Point, Array], bool],
    max_iter: int,
) -> Solution:
    """Maximise at one temperature, at which each pair's remoteness is ``cost``."""
    remotest = np.argsort(-cost)[:_MOST_COUPLED]
    coupled, next_hessian = remotest[cost[remotest] > _REMOTE_COST], 3
    point, directions = objective(potential), _Directions(objective.problem.weights)
    for n_iter in range(1, max_iter + 1):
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
    far_drift = np.where(cost > _REMOTE_COST, drift, 0)

    def is_close(point: _Point, direction: Array) -> bool:
        # In cells of the product measure: a remote pair must hold the right ones.
        cells = np.abs(point.gradient) / weights * len(weights)
        allowed = precision * np.where(cost > _EASY_COST * heat, 0.3, 30)
        return bool((cells < allowed).all())

    def is_final(point: _Point, direction: Array) -> bool:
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
        objective = _Objective(problem, heat, costs)
        test = is_final if level == 0 or entropy_is_negligible else is_close
        solution = _climb(objective, potential, cost / heat, test, stop.max_iter)
        n_iter += solution.n_iter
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
    slow = _anneal(problem, stop, offset, cooling=2.0, precision=0.03)
    return slow if slow.converged or slow.value > quick.value else quick


def side_plans(problem: LogProblem, potential: Array) -> list[Array]:
    """The plan from the pairs to each side's atoms, summed over the other side's."""
    plans: list[Array] = []
    _Objective(problem, 1.0, problem.remoteness())(potential, plans=plans)
    return plans
