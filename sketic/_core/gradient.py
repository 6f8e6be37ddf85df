"""ETIC's gradient in the costs, from the optimal plans and without unrolling.

At the optimum, the derivative in one side's cost is the cross plan minus half of each
self plan, all summed over the other side. Only the fallback for a stall needs NumPy.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .annealing import LogProblem, side_plans, solve_annealed
from .arrays import Array, Place, kernel_floor, namespace, to_numpy
from .criteria import SINKHORN_PATIENCE
from .joint import DenseGram, Pairs
from .marginal import Marginal
from .solver import Solution, Stop, balance, solve_cross, solve_self

_FLOAT32_MARGINALS = 1e-5  # rounding hides any smaller error
_EASY_COST = 100.0  # past it a pair's tiny error of mass can be a large one of value


@dataclass(frozen=True)
class Side:
    """One variable's balanced kernel. Only a side made of a cost has a gradient."""

    reach: Array  # (n, atoms)
    gram: Array  # (n, n)
    weights: Array  # (atoms,)
    log_reach: Callable[[], Array]  # in NumPy, for the fallback
    in_float64: Callable[[], "Side"]
    diameter: float
    moves: bool

    @property
    def is_cost(self) -> bool:
        return self.reach is self.gram

    @classmethod
    def of_cost(cls, cost: Callable[[], Array], moves: bool = True) -> "Side":
        """``cost()`` gives the (n, n) cost; it is called again rather than held."""
        kernel = -cost()
        xp = namespace(kernel)
        diameter = -float(xp.min(kernel))
        least = math.log(kernel_floor(xp, kernel.dtype))
        if -diameter < least:
            kernel = xp.clip(kernel, least, None)
        kernel = xp.exp(kernel)
        weights = xp.full_like(kernel[0, :], 1 / kernel.shape[0])
        scale = balance(DenseGram(weights[None, :], kernel[None, ...]))[0, :]
        kernel *= scale
        kernel *= scale[:, None]

        def log_reach() -> Array:
            logs = np.log(to_numpy(scale))
            return logs + logs[:, None] - to_numpy(cost())

        def in_float64() -> Side:
            return cls.of_cost(lambda: xp.astype(cost(), xp.float64), moves)

        return cls(kernel, kernel, weights, log_reach, in_float64, diameter, moves)

    @classmethod
    def of_marginal(cls, marginal: Marginal, like: Array) -> "Side":
        """A fixed side in the namespace, device and dtype of ``like``.

        Classes and single columns have few atoms, which makes a step quadratic.
        """
        index, reach = marginal.index, marginal.reach[marginal.index]
        if marginal.is_square:
            gram = reach.take(index, axis=1)
        else:
            factor, signs = marginal.factors
            gram = (factor[index] * signs) @ factor[index].T
        xp = namespace(like)
        floor, put = kernel_floor(xp, like.dtype), Place(like).put
        return cls(
            put(np.maximum(reach, floor, out=reach), like.dtype),
            put(np.maximum(gram, floor, out=gram), like.dtype),
            put(marginal.weights, like.dtype),
            lambda: marginal.log_reach[index],
            lambda: cls.of_marginal(marginal, xp.astype(like, xp.float64)),
            marginal.diameter,
            moves=False,
        )


class Gradient(NamedTuple):
    value: float
    costs: list[Array | None]  # (n, n) for each side that moves; rows sum to 0
    potentials: tuple[Array, Array]  # the start for a nearby problem
    converged: bool


def cost_gradient(
    x: Side, y: Side, stop: Stop, start: tuple[Array, Array] | None = None
) -> Gradient:
    """ETIC and its derivatives; ``stop.relative`` bounds the plans' marginal error."""
    xp, n = namespace(x.reach), x.reach.shape[0]
    least = _FLOAT32_MARGINALS if x.reach.dtype == xp.float32 else 0.0
    attainable = replace(stop, relative=max(stop.relative, least), on_marginals=True)
    weights = xp.full_like(x.reach[None, :, 0], 1 / n)
    cross_start, own_start = start or (None, None)
    if (solved := _cross_plans(x, y, weights, attainable, cross_start)) is None:
        return _in_float64(x, y, stop)
    cross, plans = solved

    shared = x.gram * y.gram
    gram = DenseGram(weights, shared[None, ...])
    own = solve_self(gram, attainable, own_start)
    scaling = weights * xp.exp(own.potential)
    total = xp.sum(scaling * gram.apply(scaling))
    shared *= scaling / total
    shared *= scaling.mT

    costs: list[Array | None] = []
    for side in (x, y):
        if (plan := plans.pop(0)) is not None:
            plan = plan + plan.mT
            plan -= shared
            plan -= side.gram / n**2
            plan /= 2
        costs.append(plan)
    value = max(float(cross.value[0]) - float(own.value[0]), 0.0)
    converged = bool(cross.converged[0]) and bool(own.converged[0])
    return Gradient(value, costs, (cross.potential, own.potential), converged)


def point_gradient(gradient: Array, points: Array) -> Array:
    """Carry a side's gradient to points whose squared distances are its cost."""
    totals = namespace(points).sum(gradient, axis=1, keepdims=True)
    return 4 * (totals * points - gradient @ points)


def _cross_plans(
    x: Side, y: Side, weights: Array, stop: Stop, start: Array | None
) -> tuple[Solution, list[Array | None]] | None:
    """The cross term and its plans to the sides that move; None if float32 fails."""
    single = weights.dtype == namespace(weights).float32
    farthest = max(min(x.diameter, y.diameter), _EASY_COST)
    if single and farthest > _EASY_COST:
        return None
    stop = replace(stop, relative=stop.relative * _EASY_COST / farthest)
    # A side made of a cost is symmetric and has equal weights, which spares copies.
    atoms = y.weights[:, None, None] * (x.weights[:1] if x.is_cost else x.weights)
    right = (y.reach if y.is_cost else y.reach.mT)[:, None, :]
    pairs = Pairs(weights, x.reach, right, x.weights, y.weights, atoms)
    solution = solve_cross(pairs, stop.within(2 * SINKHORN_PATIENCE), start)
    if solution.converged[0]:
        return solution, _sinkhorn_plans(pairs, solution.potential, x.moves, y.moves)
    return None if single else _annealed_plans(x, y, weights, stop)


def _in_float64(x: Side, y: Side, stop: Stop) -> Gradient:
    """Solve again from the costs, since float32 kernels have lost their tails."""
    xp, dtype = namespace(x.reach), x.reach.dtype
    result = cost_gradient(x.in_float64(), y.in_float64(), stop)
    cross, own = (xp.astype(potential, dtype) for potential in result.potentials)
    costs = [None if cost is None else xp.astype(cost, dtype) for cost in result.costs]
    return result._replace(costs=costs, potentials=(cross, own))


def _sinkhorn_plans(
    pairs: Pairs, potential: Array, to_left: bool, to_right: bool
) -> list[Array | None]:
    scaling = pairs.weights * namespace(potential).exp(potential)
    ratio = (pairs.atoms / pairs.push(scaling))[:, 0, :]
    # A side that moves has a symmetric kernel, so it needs no transposing.
    left, right = pairs.left, pairs.right[:, 0, :]
    plans = []
    for wanted, kernel, other, turned in (
        (to_left, left, right, ratio.mT),
        (to_right, right, left.mT, ratio),
    ):
        plan = None
        if wanted:
            plan = turned @ other
            plan *= kernel
            plan *= scaling
        plans.append(plan)
    return plans


def _annealed_plans(
    x: Side, y: Side, weights: Array, stop: Stop
) -> tuple[Solution, list[Array | None]]:
    atoms = np.outer(to_numpy(x.weights), to_numpy(y.weights))
    problem = LogProblem(to_numpy(weights)[0], x.log_reach(), y.log_reach(), atoms)
    solved = solve_annealed(problem, stop)
    plans = side_plans(problem, solved.potential)
    put = Place(weights).put
    # These potentials are too large to start Sinkhorn from.
    start = namespace(weights).zeros_like(weights)
    return Solution([solved.value], start, [solved.converged], solved.n_iter), [
        put(plan) if side.moves else None
        for side, plan in zip((x, y), plans, strict=True)
    ]
