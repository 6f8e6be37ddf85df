"""The cross term's objective in the log domain, for costs of any size."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.arrays import Array, Matrix, slices

_LOG_FLOOR = -170.0  # the fourth power of a kernel entry is still a normal float64
_REACH = 24.0  # how far potentials may spread before the kernels are scaled anew
_NEGLIGIBLE = 24.0 + _REACH  # in logarithms, beside the largest term of a sum
_UNRELIABLE = np.exp(_LOG_FLOOR + _NEGLIGIBLE)  # a smaller sum could feel the floor
REMOTE_COST = 8.0  # a pair this far out trades under 0.1% of its mass with the bulk
_CHUNK = 2**18
NONE = np.empty(0, np.intp)


class Point(NamedTuple):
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
    ) -> LogProblem:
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


class _Scaled(NamedTuple):
    """The kernels at one potential. Near it, an evaluation needs no exponentials."""

    potential: Array
    first: Array  # (n, left atoms)
    second: Array  # (n, right atoms)
    shifts: Array  # (left atoms, right atoms) the logarithms that were taken out
    cells: tuple[Array, Array]  # those whose products underflow
    terms: Matrix  # (n, cells) the few that count in each of those


class Objective:
    def __init__(
        self, problem: LogProblem, temperature: float, costs: tuple[Array, Array]
    ) -> None:
        self.problem, self.share = problem, costs[0] / (costs[0] + costs[1])
        self.is_bulk = costs[0] + costs[1] < REMOTE_COST * temperature
        self.left = problem.left / temperature
        self.right = problem.right / temperature
        self._scaled: Any = None

    def __call__(
        self, potential: Array, coupled: Array = NONE, plans: list[Array] | None = None
    ) -> Point:
        """Evaluate; add the plan's two sums over one side's atoms to ``plans``."""
        weights, atoms, scaled = self.problem.weights, self.problem.atoms, self._scaled
        if is_new := scaled is None or np.ptp(potential - scaled.potential) > _REACH:
            scaled = self._scaled = self._scaled_at(potential)
        _, first, second, shifts, cells, terms = scaled
        moves = potential - scaled.potential
        moves -= (middle := moves.min() + np.ptp(moves) / 2)
        scaling = np.exp(moves)
        second = second * scaling[:, None]
        density = first.T @ second
        density[cells] = scaling @ terms
        value = weights @ potential - middle - np.vdot(atoms, np.log(density) + shifts)

        ratio = atoms / density
        exact, ratio[cells] = ratio[cells], 0
        pulled = first @ ratio
        mass = np.vecdot(pulled, second) + scaling * (terms @ exact)
        if plans is not None:
            masses = terms * exact * scaling[:, None]
            plans += [(second @ ratio.T) * first, pulled * second]
            for plan, places in zip(plans, cells, strict=True):
                np.add.at(plan, (masses.row, places[masses.col]), masses.data)
        coupling = np.empty((0, 0))
        # The share of its cells that a pair leaves to others changes slowly.
        if is_new or len(coupled):
            ratio /= density
            own = (terms * np.sqrt(exact / density[cells]) * scaling[:, None]).tocsr()
            square = np.vecdot((first * first) @ ratio, second * second)
            square += (own * own).sum(axis=1)
            self._left_to_others = np.maximum(1 - square / (mass + 1e-300), 0)
            coupling = _overlaps(first[coupled], second[coupled], ratio)
            coupling += own[coupled] @ own[coupled].T
        return Point(value, weights - mass, mass * self._left_to_others, coupling)

    def _scaled_at(self, potential: Array) -> _Scaled:
        log_scaling = potential + np.log(self.problem.weights)
        # A huge potential goes to the side on which its pair is remote, so that the
        # two scaled kernels stay in range and matrix products do most of the work.
        left = self.left + (log_scaling * self.share)[:, None]
        right = self.right + (log_scaling * (1 - self.share))[:, None]
        left_shift, right_shift = left.max(0), right.max(0)
        left -= left_shift
        right -= right_shift
        first, second = (np.exp(np.maximum(side, _LOG_FLOOR)) for side in (left, right))
        cells: Any = np.nonzero(first.T @ second < _UNRELIABLE)
        shifts = left_shift[:, None] + right_shift
        tops, terms = self._largest_terms(left, right, *cells)
        shifts[cells] += tops
        return _Scaled(potential, first, second, shifts, cells, terms)

    def _largest_terms(
        self, left: Array, right: Array, rows: Array, columns: Array
    ) -> tuple[Array, Matrix]:
        """Each cell's largest term in logarithms, and those near it over it."""
        tops, entries = np.empty(len(rows)), [(np.empty(0), NONE, NONE)]
        # Most such cells lie between two outliers, far from the bulk.
        best = np.maximum(
            right[left.argmax(0)[rows], columns], left[right.argmax(0)[columns], rows]
        )
        bulk = self.is_bulk[:, None]
        nearest = [side.max(0, where=bulk, initial=-np.inf) for side in (left, right)]
        needs_bulk = nearest[0][rows] + nearest[1][columns] > best - _NEGLIGIBLE
        for pairs, cells in (
            (np.flatnonzero(~self.is_bulk), np.flatnonzero(~needs_bulk)),
            (np.arange(len(left)), np.flatnonzero(needs_bulk)),
        ):
            if not len(cells):
                continue
            first, second = left.T.take(pairs, axis=1), right.T.take(pairs, axis=1)
            for part in slices(len(cells), _CHUNK // 4 // len(pairs)):
                own = cells[part]
                logits = first[rows[own]]
                logits += second[columns[own]]
                top = tops[own] = logits.max(axis=1)
                near = np.flatnonzero(logits > top[:, None] - _NEGLIGIBLE)
                cell, pair = np.divmod(near, len(pairs))
                shares = np.exp(logits.take(near) - top[cell])
                entries.append((shares, pairs[pair], own[cell]))
        shares, *places = map(np.concatenate, zip(*entries, strict=True))
        return tops, sparse.coo_array((shares, tuple(places)), (len(left), len(rows)))


def _overlaps(first: Array, second: Array, weights: Array) -> Array:
    """For each two pairs, the weighted sum over cells of their kernels' product."""
    total = np.zeros((len(first), len(first)))
    # Each atom is near only a few of the remote pairs.
    own = first * first * (second * second @ weights.T)
    is_near = own > 1e-5 * own.max(axis=1, keepdims=True)
    for rows in slices(len(weights), _CHUNK // 2 // second.size) if len(first) else ():
        near = np.flatnonzero(is_near[:, rows].any(axis=1))
        shares = first[near, rows, None] * (second[near, None] * np.sqrt(weights[rows]))
        shares = np.maximum(shares.reshape(len(near), weights[rows].size), 1e-100)
        total[np.ix_(near, near)] += shares @ shares.T
    return total


def side_plans(problem: LogProblem, potential: Array) -> list[Array]:
    """The plan from the pairs to each side's atoms, summed over the other side's."""
    plans: list[Array] = []
    Objective(problem, 1.0, problem.remoteness())(potential, plans=plans)
    return plans
