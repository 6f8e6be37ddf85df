"""Accelerated Sinkhorn iterations, batched over a leading axis.

For a paired measure with weights ``w`` and a product measure ``ab``, ETIC is the
*cross term* minus the *self term*::

    cross = max_h  <w, h> - <ab, log push(w e^h)>
    self  = max_s  <w, s> - log <w e^s, G w e^s> / 2

Both are solved for one potential per point of the paired measure. The code uses the
array API only, and reports failure instead of raising: the ladder changes method.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._utils import limits
from ..._utils.arrays import (
    DeviceArray,
    is_remote,
    kernel_floor,
    may_be,
    namespace,
    row_dot,
    take,
    to_numpy,
)
from ..._utils.progress import tick
from .problems import Gram, Transport

# The power that best damps a symmetric update whose eigenvalues lie in [0, 1).
_DAMPING = 0.62
# The gap left is the next step's gain over one minus the squared convergence rate.
GAP_PER_GAIN = 20.0
_MEMORY = 3  # steps that Anderson's method recalls; more gained nothing
# Dampings whose product is least over all those eigenvalues.
_CHEBYSHEV_POWERS = tuple(2 / (3 + math.cos(math.pi * k / 8)) for k in (1, 5, 3, 7))
_STEPS_PER_WAIT = 4
_MOST_BALANCING_CYCLES = 50  # indefinite kernels are slower


@dataclass(frozen=True)
class Stop:
    """When a solve is good enough.

    The value's error is quadratic in the potential's, so values settle first.
    Gradients need the plan itself: ``on_marginals`` bounds its marginals' error.
    """

    relative: float = 1e-5
    absolute: float = 1e-13
    max_iter: int = 1000
    on_marginals: bool = False
    annealing_steps: float = np.inf  # over all temperatures; with more it refuses

    def within(self, max_iter: int) -> Stop:
        return replace(self, max_iter=min(self.max_iter, max_iter))


class Solution(NamedTuple):
    value: DeviceArray
    potential: DeviceArray
    converged: DeviceArray
    n_iter: int


class _Step(NamedTuple):
    value: DeviceArray
    update: DeviceArray
    gain: DeviceArray  # what the plain update adds to the value
    error: DeviceArray  # an estimate of what is still missing after that
    least_next: DeviceArray  # a next value below this means that the step overshot


def _cross_step(
    problem: Transport, potential: DeviceArray, sizes: DeviceArray
) -> _Step:
    xp = namespace(potential)
    scaling = problem.weights * xp.exp(potential)
    density, total = problem.push(scaling), xp.sum(scaling, axis=1)
    reliable = problem.least(density) > 1e5 * kernel_floor(xp, density.dtype) * total
    if density.dtype == xp.float32 and problem.balanced:
        # The density integrates to the total. Subtracting that identity cancels
        # first-order rounding errors, which is what makes float32 accurate enough.
        excess = density - 1
        excess -= xp.log(density)
        value = row_dot(problem.weights, potential - xp.expm1(potential))
        value = value + problem.integrate(excess)
        del excess  # so that the next large array takes its memory
        reliable = reliable & (total < 4)
    else:
        value = row_dot(problem.weights, potential) - problem.integrate(xp.log(density))
    value = xp.where(reliable, value, xp.full_like(value, xp.nan))
    log_ratio = potential + xp.log(problem.pull(problem.atoms / density))
    log_ratio = _where_held(log_ratio, sizes)
    gain = row_dot(problem.weights, xp.expm1(log_ratio) - log_ratio)
    error = GAP_PER_GAIN / 2 * row_dot(sizes * log_ratio, log_ratio)
    if problem.drift is not None:
        error = error + row_dot(sizes * problem.drift, xp.abs(log_ratio))
    return _Step(value, -log_ratio, gain, error, value)


def _where_held(values: DeviceArray, sizes: DeviceArray) -> DeviceArray:
    """Zero on a table's empty cells, whose potentials would only overflow."""
    xp = namespace(values)
    if not may_be(sizes == 0):
        return values
    return xp.where(sizes > 0, values, xp.zeros_like(values[:1, :1]))


def _self_step(problem: Gram, potential: DeviceArray, sizes: DeviceArray) -> _Step:
    xp = namespace(potential)
    scaling = problem.weights * xp.exp(potential)
    smoothed = problem.apply(scaling)
    log_total = xp.log(row_dot(scaling, smoothed))
    log_ratio = _where_held(potential + xp.log(smoothed) - log_total[:, None], sizes)
    square = row_dot(sizes * log_ratio, log_ratio)
    value = row_dot(problem.weights, potential) - log_total / 2
    # The gap lies between a quarter and a half of the squared residual.
    # On a signed table the objective is not concave, and may dip by as much.
    return _Step(value, -log_ratio, square * 3 / 8, square / 8, value - square)


def solve_self(problem: Gram, stop: Stop, start: DeviceArray = None) -> Solution:
    """The self term. Its potential is defined up to a constant."""
    return _ascend(_self_step, problem, stop, start, None, None)


def solve_cross(
    problem: Transport,
    stop: Stop,
    start: DeviceArray = None,
    offset: DeviceArray = None,
) -> Solution:
    """The cross term; the relative tolerance is of ``|value| + |offset|``."""
    return _ascend(_cross_step, problem, stop, start, offset, _Anderson())


def balance(problem: Gram) -> DeviceArray:
    """The scaling ``u`` for which ``u K(w u) = 1``.

    Four steps shrink the error about 500 times on any kernel, so it does without the
    bookkeeping of the other solves, which would cost more than the steps.
    """
    weights = problem.weights
    xp = namespace(weights)
    precision = 1e-5 if weights.dtype == xp.float32 else 1e-7
    scale = xp.ones_like(weights)
    ratio = problem.apply(weights)
    for _ in range(_MOST_BALANCING_CYCLES):
        for power in _CHEBYSHEV_POWERS:
            scale = scale * ratio**-power
            ratio = scale * problem.apply(weights * scale)
        if xp.max(xp.abs(ratio - 1)) < precision:
            break
    return scale / xp.sqrt(row_dot(weights, ratio))[:, None]


class _Anderson:
    """Anderson extrapolation over a few orthogonalised differences."""

    def __init__(self) -> None:
        self.history: list[tuple[DeviceArray, DeviceArray]] = []
        self.update: DeviceArray = None
        self.target: DeviceArray = None

    def take(self, keep: DeviceArray) -> None:
        self.history = [
            (take(basis, keep), take(move, keep)) for basis, move in self.history
        ]
        if self.update is not None:
            self.update, self.target = take(self.update, keep), take(self.target, keep)

    def extrapolate(
        self,
        target: DeviceArray,
        update: DeviceArray,
        sizes: DeviceArray,
        retreat: DeviceArray,
    ) -> DeviceArray:
        """The next potential; ``retreat`` marks where the last one overshot."""
        xp = namespace(target)
        if self.update is not None:
            if may_be(retreat):
                target = xp.where(retreat[:, None], self.target, target)
                update = xp.where(retreat[:, None], self.update, update)
            self._record(update - self.update, target - self.target, sizes)
        self.update, self.target = update, target
        weighted = sizes * update
        for basis, move in self.history:
            target = target - row_dot(weighted, basis)[:, None] * move
        return target

    def _record(
        self, change: DeviceArray, shift: DeviceArray, sizes: DeviceArray
    ) -> None:
        xp = namespace(change)
        self.history = self.history[1 - _MEMORY :]
        basis, move, weighted = change, shift, sizes * change
        square = full_square = row_dot(weighted, change)[:, None]
        for old_basis, old_move in self.history:
            overlap = row_dot(weighted, old_basis)[:, None]
            basis, move = basis - overlap * old_basis, move - overlap * old_move
            square = square - overlap * overlap
        restart = ~(square > 1e-4 * full_square)  # nothing new, or a retreat
        if may_be(restart):
            basis = xp.where(restart, change, basis)
            move = xp.where(restart, shift, move)
            square, zero = xp.where(restart, full_square, square), xp.zeros_like(change)
            self.history = [
                (xp.where(restart, zero, old_basis), xp.where(restart, zero, old_move))
                for old_basis, old_move in self.history
            ]
        scale = 1 / (xp.sqrt(square) + 1e-15)
        self.history.append((basis * scale, move * scale))


@np.errstate(all="ignore")  # a failure shows as a flag, and the ladder retries
def _ascend(
    evaluate: Callable[[Any, DeviceArray, DeviceArray], _Step],
    problem: Any,
    stop: Stop,
    start: DeviceArray | None,
    offset: DeviceArray | None,
    anderson: _Anderson | None,
) -> Solution:
    xp = namespace(problem.weights)
    sizes = xp.abs(problem.weights)  # interpolated tables are signed
    final = potential = xp.zeros_like(sizes) if start is None else start
    result = xp.zeros_like(sizes[:, 0])
    offset = result if offset is None else xp.abs(offset)
    rounding = 30 * xp.finfo(sizes.dtype).eps
    labels = xp.arange(sizes.shape[0], device=sizes.device)
    best = xp.full_like(result, -xp.inf)
    done = converged = retreat = result != 0
    finished = []
    # Asking a GPU what is done empties its queue. Only a long step is worth that.
    is_short = problem.work < limits.FEWEST_PRODUCTS_TO_WAIT
    period = _STEPS_PER_WAIT if is_remote(sizes) and is_short else 1
    for n_iter in range(1, stop.max_iter + 1):
        tick()
        step = evaluate(problem, potential, sizes)
        finite = xp.isfinite(step.value + step.error)
        improved = finite & (step.value >= best - rounding * (1 + xp.abs(best)))
        if stop.on_marginals:
            settled = row_dot(sizes, xp.abs(step.update)) <= stop.relative
        else:
            scale = xp.abs(step.value) + offset
            settled = step.error <= stop.relative * scale + stop.absolute
        # A result is frozen once settled, so that it does not depend on its batch.
        update = step.update if anderson else step.update * _DAMPING
        target, active = potential + update, improved & ~done
        result = xp.where(active, step.value + step.gain, result)
        final = xp.where(active[:, None], target, final) if may_be(~active) else target
        converged = converged | (active & settled)
        # Failing is final where there is no extrapolation to take back.
        is_final = retreat | (n_iter == 1 or not anderson)
        done = done | converged | (~improved & is_final)
        retreat = ~improved & ~done
        best = xp.where(improved, step.least_next, best)
        if n_iter % period == 0 or n_iter == stop.max_iter:
            is_done, fields = to_numpy(done), (labels, result, final, converged)
            if is_done.all() or n_iter == stop.max_iter:
                finished.append(fields)
                break
            if 3 * is_done.sum() >= len(is_done):
                finished.append(_taken(np.flatnonzero(is_done), *fields))
                keep = xp.asarray(np.flatnonzero(~is_done), device=sizes.device)
                problem = problem.take(keep)
                if anderson:
                    anderson.take(keep)
                labels, result, final, converged = _taken(keep, *fields)
                done, retreat, best, offset = _taken(keep, done, retreat, best, offset)
                sizes, target, update = _taken(keep, sizes, target, update)
        potential = target
        if anderson:
            potential = anderson.extrapolate(target, update, sizes, retreat)
    if len(finished) == 1:
        return Solution(*finished[0][1:], n_iter)
    labels, *joined = (xp.concat(parts) for parts in zip(*finished, strict=True))
    value, potential, converged = _taken(xp.argsort(labels), *joined)
    return Solution(value, potential, converged, n_iter)


def _taken(positions: DeviceArray, *arrays: DeviceArray) -> tuple[DeviceArray, ...]:
    return tuple(take(array, positions) for array in arrays)
