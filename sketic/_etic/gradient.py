"""ETIC's gradient in the costs, from the optimal plans and without unrolling.

At the optimum, the derivative in one side's cost is the cross plan minus half of each
self plan, all summed over the other side. Only the fallback for a stall needs NumPy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Array, DeviceArray, kernel_floor, namespace, to_numpy
from .._utils.device import Device
from .marginal.kernel import Kernels
from .marginal.marginal import Marginal
from .solver.iteration import Stop
from .solver.ladder import Ladder
from .solver.log_domain import LogProblem, side_plans
from .solver.problems import DenseGram, Pairs

_EASY_COST = 100.0  # past it a pair's tiny error of mass can be a large one of value


@dataclass(frozen=True)
class Side:
    """One variable's balanced kernel. Only a side made of a cost has a gradient."""

    to_atoms: DeviceArray  # (n, atoms)
    gram: DeviceArray  # (n, n)
    weights: DeviceArray  # (atoms,)
    log_kernel: Callable[[], Array]  # in NumPy, for the annealed solver
    in_float64: Callable[[], Side]  # built anew: float32 has lost the kernel's tails
    diameter: float
    moves: bool

    @classmethod
    def of_cost(cls, cost: Callable[[], DeviceArray], moves: bool = True) -> Side:
        """``cost()`` gives the (n, n) cost; it is called again rather than held."""
        xp = namespace(costs := cost())
        weights = xp.full_like(costs[0, :], 1 / costs.shape[0])
        kernels = Kernels.of(costs[None, ...], 1.0, weights[None, :])
        kernel, scale = kernels.matrices[0, ...], kernels.scales[0, :]

        def log_kernel() -> Array:
            logs = np.log(to_numpy(scale))
            return logs + logs[:, None] - to_numpy(cost())

        def in_float64() -> Side:
            return cls.of_cost(lambda: xp.astype(cost(), xp.float64), moves)

        diameter = float(xp.max(costs))
        return cls(kernel, kernel, weights, log_kernel, in_float64, diameter, moves)

    @classmethod
    def of_marginal(cls, marginal: Marginal, like: DeviceArray) -> Side:
        """A fixed side in the namespace, device and dtype of ``like``.

        Classes and single columns have few atoms, which makes a step quadratic.
        """
        index, to_atoms = marginal.index, to_numpy(marginal.site_kernel)[marginal.index]
        if marginal.is_square:
            gram = to_atoms.take(index, axis=1)
        else:
            factor, signs = marginal.factors
            gram = (factor[index] * signs) @ factor[index].T
        xp = namespace(like)
        floor, put = kernel_floor(xp, like.dtype), Device(like).put
        return cls(
            put(np.maximum(to_atoms, floor, out=to_atoms), like.dtype),
            put(np.maximum(gram, floor, out=gram), like.dtype),
            put(marginal.weights, like.dtype),
            lambda: marginal.log_kernel[index],
            lambda: cls.of_marginal(marginal, xp.astype(like, xp.float64)),
            marginal.diameter,
            moves=False,
        )


class Gradient(NamedTuple):
    value: float
    costs: list[DeviceArray]  # (n, n) for each side that moves, or None; rows sum to 0
    potentials: tuple[DeviceArray, DeviceArray]  # the start for a nearby problem
    converged: bool


def cost_gradient(x: Side, y: Side, stop: Stop, start: Any = (None, None)) -> Gradient:
    """ETIC and its derivatives; ``stop.relative`` bounds the plans' marginal error."""
    xp, n, given = namespace(x.gram), x.gram.shape[0], x.gram.dtype
    farthest = max(min(x.diameter, y.diameter), _EASY_COST)

    @cache
    def sides(dtype: Any) -> tuple[Side, Side]:
        is_given = dtype == np.float32 or given == xp.float64
        return (x, y) if is_given else (x.in_float64(), y.in_float64())

    def weights(dtype: Any) -> DeviceArray:
        return xp.full_like(sides(dtype)[0].gram[None, :, 0], 1 / n)

    def pairs(_: Array, dtype: Any) -> Pairs:
        a, b = sides(dtype)
        # A side made of a cost is symmetric and has equal weights, which spares copies.
        left_weights = a.weights[:1] if a.to_atoms is a.gram else a.weights
        atoms = b.weights[:, None, None] * left_weights
        right = (b.gram if b.to_atoms is b.gram else b.to_atoms.mT)[:, None, :]
        return Pairs(weights(dtype), a.to_atoms, right, a.weights, b.weights, atoms)

    def log_problem(_: int) -> LogProblem:
        a, b = sides(np.float64)
        atoms = np.outer(to_numpy(a.weights), to_numpy(b.weights))
        return LogProblem(np.full(n, 1 / n), a.log_kernel(), b.log_kernel(), atoms)

    def gram(_: Array, dtype: Any) -> DenseGram:
        a, b = sides(dtype)
        return DenseGram(weights(dtype), (a.gram * b.gram)[None, ...])

    stop = replace(stop, on_marginals=True)
    closer = replace(stop, relative=stop.relative * _EASY_COST / farthest)
    single = given == xp.float32 and farthest == _EASY_COST
    cross = Ladder(1, closer, single).cross_term(pairs, log_problem, start=start[0])
    if cross.is_annealed:
        put = Device(x.gram).put
        plans = [put(plan) for plan in side_plans(cross.problem, cross.potential[0])]
        cross.potential = None  # too large to start Sinkhorn from
    else:
        plans = _sinkhorn_plans(cross.problem, cross.potential, x.moves, y.moves)
    single = single and not cross.is_annealed and cross.potential.dtype == given
    own = Ladder(1, stop, single).self_term(gram, start[1])
    scaling, shared = own.problem.weights * xp.exp(own.potential), own.problem.matrix
    shared *= scaling / xp.sum(scaling * own.problem.apply(scaling))
    shared *= scaling.mT

    costs = []
    for side in (x, y):
        plan = plans.pop(0)
        if side.moves:
            plan = xp.astype(plan + plan.mT, given, copy=False)
            plan -= xp.astype(shared[0, ...], given, copy=False)
            plan -= side.gram / n**2
            plan /= 2
        costs.append(plan if side.moves else None)
    value = max(float(cross.value[0] - own.value[0]), 0.0)
    converged = bool(cross.converged[0] and own.converged[0])
    return Gradient(value, costs, (cross.potential, own.potential), converged)


def point_gradient(gradient: DeviceArray, points: DeviceArray) -> DeviceArray:
    """Carry a side's gradient to points whose squared distances are its cost."""
    totals = namespace(points).sum(gradient, axis=1, keepdims=True)
    return 4 * (totals * points - gradient @ points)


def _sinkhorn_plans(
    pairs: Pairs, potential: DeviceArray, to_left: bool, to_right: bool
) -> list[DeviceArray]:
    scaling = pairs.weights * namespace(potential).exp(potential)
    ratio = (pairs.atoms / pairs.push(scaling))[:, 0, :]
    # A side that moves has a symmetric kernel, so it needs no transposing.
    left, right = pairs.left, pairs.right[:, 0, :]
    return [
        (ratio.mT @ right) * left * scaling if to_left else None,
        (ratio @ left.mT) * right * scaling if to_right else None,
    ]
