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
    log_reach: Callable[[], Array]  # in NumPy and float64, for the fallback
    diameter: float
    moves: bool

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
            logs = np.log(to_numpy(scale), dtype=np.float64)
            return logs + logs[:, None] - to_numpy(cost())

        return cls(kernel, kernel, weights, log_reach, diameter, moves)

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
        floor, put = kernel_floor(namespace(like), like.dtype), Place(like).put
        return cls(
            put(np.maximum(reach, floor, out=reach), like.dtype),
            put(np.maximum(gram, floor, out=gram), like.dtype),
            put(marginal.weights, like.dtype),
            lambda: marginal.log_reach[index],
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
    stop = replace(stop, on_marginals=True)
    weights = xp.full_like(x.reach[None, :, 0], 1 / n)
    cross_start, own_start = start or (None, None)
    cross, plans = _cross_plans(x, y, weights, stop, cross_start)

    shared = x.gram * y.gram
    gram = DenseGram(weights, shared[None, ...])
    own = solve_self(gram, _attainable(stop, weights), own_start)
    scaling = weights * xp.exp(own.potential)
    total = xp.sum(scaling * gram.apply(scaling))
    shared *= scaling / total
    shared *= scaling.mT

    costs: list[Array | None] = []
    for side in (x, y):
        plan = plans.pop(0)
        if side.moves:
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


def _attainable(stop: Stop, array: Array) -> Stop:
    if array.dtype != namespace(array).float32:
        return stop
    return replace(stop, relative=max(stop.relative, _FLOAT32_MARGINALS))


def _cross_plans(
    x: Side, y: Side, weights: Array, stop: Stop, start: Array | None
) -> tuple[Solution, list[Array | None]]:
    """The cross term, and its plan from the pairs to each side that moves."""
    xp, dtype = namespace(weights), weights.dtype
    reach = min(x.diameter, y.diameter)
    stop = replace(stop, relative=stop.relative * _EASY_COST / max(reach, _EASY_COST))
    precisions = [xp.float64]
    if dtype != xp.float64 and reach <= _EASY_COST:
        precisions.insert(0, dtype)
    for precision in precisions:
        left, right, a, b, w = (
            xp.astype(array, precision, copy=False)
            for array in (x.reach, y.reach, x.weights, y.weights, weights)
        )
        # A side made of a cost has equal weights, which need no matrix of their own.
        atoms = b[:, None, None] * (a[:1] if x.reach is x.gram else a)
        right = (right if y.reach is y.gram else right.mT)[:, None, :]
        pairs = Pairs(w, left, right, a, b, atoms)
        patience = _attainable(stop, w).within(2 * SINKHORN_PATIENCE)
        first = None if start is None else xp.astype(start, precision)
        solution = solve_cross(pairs, patience, first)
        if solution.converged[0]:
            plans = _sinkhorn_plans(pairs, solution.potential, x.moves, y.moves)
            return solution, [
                None if plan is None else xp.astype(plan, dtype, copy=False)
                for plan in plans
            ]
    return _annealed_plans(x, y, weights, stop)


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
    w, a, b = (
        to_numpy(item).astype(np.float64)
        for item in (weights[0, :], x.weights, y.weights)
    )
    # Rounded masses must match exactly, or the objective is unbounded.
    atoms = np.outer(a / a.sum(), b / b.sum())
    problem = LogProblem(w / w.sum(), x.log_reach(), y.log_reach(), atoms)
    solved = solve_annealed(problem, stop)
    plans = side_plans(problem, solved.potential)
    put = Place(weights).put
    # These potentials are too large to start Sinkhorn from.
    start = namespace(weights).zeros_like(weights)
    return Solution([solved.value], start, [solved.converged], solved.n_iter), [
        put(plan, weights.dtype) if side.moves else None
        for side, plan in zip((x, y), plans, strict=True)
    ]
