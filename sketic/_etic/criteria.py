"""ETIC and HSIC as functions of the order of the pairs."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._input.options import Options
from .._utils import limits
from .._utils.arrays import Array, DeviceArray, slices, take, to_numpy
from .._utils.device import Device
from .marginal.marginal import Marginal
from .pairing import Pairing
from .shape import Shape
from .solver.iteration import Stop, solve_cross
from .solver.ladder import ROUNDING, Ladder, Solved
from .tail_shape import SCALE_OF_SEVERAL, TailShape, heaviness

_FLOAT32_ERROR = 3e-7  # the most that rounding was seen to move ETIC
_MOST_ATOMS_TO_ANNEAL_ALONE = 150  # it then takes about 50 ms
USUAL_STEPS = 6  # that normal data takes at most
USUAL_SLOWDOWN = 1.5  # of its solves over ``cost_of``, which pays for two steps
_MOST_TRIAL_ORDERS, _TRIAL_COST = 8, 2e6  # large problems vary less, so one is enough
SLOWEST_MODE = 0.95  # a cluster apart has an eigenvalue of 1, and no finite weight


class Values(NamedTuple):
    values: Array
    converged: bool


class Criterion(ABC):
    is_adjustable = True
    is_balanced = False  # whether its kernels are
    slope = 1.0

    def __init__(
        self,
        marginals: list[Marginal],
        options: Options,
        device: Device,
        weights: Any = None,
    ) -> None:
        self.device = device
        self.pairing = Pairing(marginals[0], marginals[1], weights, device)
        self.stop, self.tol = Stop(options.tol, max_iter=options.max_iter), options.tol
        self.factor = self.factor_for(options.regularization)
        self.cost = self.cost_of(self.pairing.shape) + 20 * self.pairing.n

    @staticmethod
    @abstractmethod
    def cost_of(shape: Shape) -> float:
        """Roughly the nanoseconds that one order takes, once it is drawn."""

    @staticmethod
    def factor_for(regularization: float) -> float:
        """What the regularization multiplies the value by, besides the bandwidths."""
        return 1.0

    @abstractmethod
    def _batch(self, sites: DeviceArray, error: float, single: bool) -> Values:
        """The criterion, before ``factor``, for one batch of orders."""

    @staticmethod
    @abstractmethod
    def null_weights(x: Array, y: Array) -> Array:
        """The weights of the chi-squares whose sum is ``(n - 1)`` times the null."""

    def values(
        self, orders: DeviceArray, error: float = 0, *, single: bool = False
    ) -> Values:
        """Each order's value, to ``tol`` or else within an absolute ``error``.

        ``single`` allows float32 throughout.
        """
        pairing, error = self.pairing, float(error / self.factor)
        count = self.device.batch_elements // (pairing.shape.size + pairing.n)
        single = single and self.device.has_float32
        batches = [
            self._batch(pairing.right_sites(orders[part, :]), error, single)
            for part in slices(orders.shape[0], count)
        ]
        values = np.concatenate([batch.values for batch in batches], dtype=np.float64)
        values[np.abs(values) < ROUNDING] = 0
        return Values(self.factor * values, all(batch.converged for batch in batches))

    def observed(self) -> tuple[float, bool]:
        values, converged = self.values(np.arange(self.pairing.n)[None])
        return float(values[0]), converged

    def centred_marginals(self) -> list[Marginal]:
        """Near independence, it is ``slope`` times the HSIC of these."""
        return [self.pairing.left, self.pairing.right]

    def tail_shape(self) -> TailShape:
        sides = [marginal.with_itself() for marginal in self.centred_marginals()]
        squares = np.array([rows.mean() for rows, _ in sides])
        x, y = (heaviness(own[:, None], rows.mean()) for rows, own in sides)
        spread = self.factor * self.slope * np.sqrt(2 * squares.prod()) / self.pairing.n
        return TailShape.of(SCALE_OF_SEVERAL * spread, x, y, self.pairing.n)

    def stalls(self, n_steps: int) -> bool:
        """Whether outliers make permuted orders take more steps than this."""
        return False

    def gauge(self, n_steps: int) -> int | None:
        """Correct ``cost``, once, by a trial of at most this many steps.

        Returns how many it took. None means more, and ``cost`` is that of annealing.
        """
        return 1

    @property
    def annealing_size(self) -> tuple[int, int]:
        """Where the annealed solver is sure to run: its bytes, and its sums a step."""
        return 0, 0


class Etic(Criterion):
    is_balanced, slope = True, 0.5

    @staticmethod
    def cost_of(shape: Shape) -> float:
        return 8 * shape.size + shape.work / 20

    @staticmethod
    def factor_for(regularization: float) -> float:
        return regularization

    @staticmethod
    def null_weights(x: Array, y: Array) -> Array:
        product = np.clip(x[..., :, None] * y[..., None, :], 0, 1 - 1e-12)
        return (product / (2 - 2 * product**2)).reshape(*product.shape[:-2], -1)

    def _batch(self, sites: DeviceArray, error: float, single: bool) -> Values:
        pairing, stop = self.pairing, self.stop
        single = single and error > _FLOAT32_ERROR
        if error:
            stop = replace(stop, relative=0.0, absolute=error)
        own_term = self._self_term(
            sites, replace(stop, absolute=stop.absolute / 5), single
        )
        # The cross term's rounding averages out over the many cells of a large problem.
        single = single or (
            pairing.shape.work >= limits.FEWEST_PRODUCTS_FOR_FLOAT32
            and stop.relative >= 1e-6
            and self.device.has_float32
            and not pairing.largest_drift
        )
        will_stall = pairing.largest_drift >= limits.MOST_DRIFT_FOR_SINKHORN
        cross_term = Ladder(sites.shape[0], stop, single).cross_term(
            None
            if will_stall
            else lambda rows, dtype: pairing.transport(take(sites, rows), dtype),
            lambda row: pairing.log_problem(sites[row, :]),
            own_term.value,
        )
        converged = (own_term.converged & cross_term.converged).all()
        return Values(cross_term.value - own_term.value, bool(converged))

    def centred_marginals(self) -> list[Marginal]:
        return [side.centred(True) for side in super().centred_marginals()]

    def _self_term(self, sites: DeviceArray, stop: Stop, single: bool) -> Solved:
        solved = Ladder(sites.shape[0], stop, single).self_term(
            lambda rows, dtype: self.pairing.gram(take(sites, rows), dtype)
        )
        solved.problem = None  # frees it
        return solved

    def lower_bounds(
        self, orders: DeviceArray, error: float, *, single: bool = False
    ) -> Array:
        """Minus each order's self term, within ``error``; NaN if it is not solved."""
        pairing, error = self.pairing, float(error / self.factor)
        stop = replace(self.stop, relative=0.0, absolute=error)
        single = single and self.device.has_float32 and error > _FLOAT32_ERROR
        # It holds fewer arrays than the cross term, and reads them less often.
        count = 4 * self.device.batch_elements // (pairing.shape.size + pairing.n)
        terms = [
            self._self_term(pairing.right_sites(orders[part, :]), stop, single)
            for part in slices(orders.shape[0], count)
        ]
        values = [np.where(term.converged, term.value, np.nan) for term in terms]
        return -self.factor * np.concatenate(values)

    @property
    def annealing_size(self) -> tuple[int, int]:
        if self.pairing.largest_drift < limits.MOST_DRIFT_FOR_SINKHORN:
            return 0, 0
        sides = self.pairing.left, self.pairing.right
        left, right = (side.n_atoms for side in sides)
        n_sums = rows = min(self.pairing.n, left * right)
        # A cell between two outliers underflows, and is summed over every pair.
        for side in sides:
            is_far = side.outlier_costs > limits.MOST_DRIFT_FOR_SINKHORN
            n_sums *= min(int(is_far.sum()), side.n_atoms)
        return 8 * (9 * rows * (left + right) + 6 * left * right), n_sums

    def stalls(self, n_steps: int) -> bool:
        left = self.pairing.left
        # The effect size would anneal a large side against itself.
        is_large = left.n_atoms > _MOST_ATOMS_TO_ANNEAL_ALONE
        if is_large and left.outlier_costs.max() >= limits.MOST_DRIFT_FOR_SINKHORN:
            return True
        return self._trial(n_steps, _MOST_TRIAL_ORDERS) is None

    def gauge(self, n_steps: int) -> int | None:
        count = int(np.clip(_TRIAL_COST / self.cost, 1, _MOST_TRIAL_ORDERS))
        if (taken := self._trial(n_steps, count)) is None:
            self.cost = annealing_cost(self.cost, self.pairing.largest_drift)
        else:
            self.cost *= USUAL_SLOWDOWN if taken <= USUAL_STEPS else taken / 2
        return taken

    def _trial(self, n_steps: int, count: int) -> int | None:
        """The most steps that Sinkhorn takes on some shuffles; None if too many."""
        pairing = self.pairing
        if pairing.largest_drift >= limits.MOST_DRIFT_FOR_SINKHORN:
            return None
        # Sorted first, so that the trial depends on each side's values alone.
        sites = np.tile(np.sort(pairing.right.index), (count, 1))
        np.random.default_rng(0).permuted(sites, axis=1, out=sites)
        stop = Stop(0.003, max_iter=max(n_steps, 1))
        solution = solve_cross(
            pairing.transport(self.device.put(sites), np.float64), stop
        )
        return solution.n_iter if to_numpy(solution.converged).all() else None


def annealing_cost(usual_cost: float, drift: float) -> float:
    """Roughly the nanoseconds of an annealed solve, from those of a usual one.

    Fitted on log-normal and Cauchy samples. Remoter outliers need more temperatures.
    """
    return (1.5e7 + 40 * usual_cost) * max(np.log10(drift + 1) / 3, 1) ** 2


class Hsic(Criterion):
    """Its marginals are centred."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.tol = 1e-10  # it is a plain sum, so only rounding moves it

    @staticmethod
    def cost_of(shape: Shape) -> float:
        return shape.size / 2 + (0 if shape.has_dense_gram else shape.work / 50)

    @staticmethod
    def null_weights(x: Array, y: Array) -> Array:
        return np.maximum(np.outer(x, y), 0).ravel()

    def _batch(self, sites: DeviceArray, error: float, single: bool) -> Values:
        dtype: Any = np.float32 if single else np.float64
        return Values(to_numpy(self.pairing.mean_gram(sites, dtype)), True)


class SecondOrder(Hsic):
    """ETIC's leading term near independence: HSIC with a weight for each pair of modes.

    It needs no iteration. Its marginals are principal features of balanced kernels.
    """

    factor_for, slope = staticmethod(Etic.factor_for), Etic.slope

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        left, right = self.pairing.left, self.pairing.right
        self.pairing.mode_weights = mode_weights(right.weights, left.weights)
        # What a row adds with itself is the product of its two squared lengths. In
        # ETIC that levels off; here two remote rows that meet would drown a signal.
        first, second = (_lengths(side) for side in (left, right))
        first = first[self.pairing.left_sites] * [-1, 1] / (2 * self.pairing.n**2)
        self._left_lengths = self.device.put(first - first.mean(axis=0))
        self._right_lengths = self.device.put(second)

    def damping(self, sites: DeviceArray) -> DeviceArray:
        """The terms that damp it, by order and by pair."""
        return take(self._right_lengths, sites) * self._left_lengths

    def _batch(self, sites: DeviceArray, error: float, single: bool) -> Values:
        damping = self.device.xp.sum(self.damping(sites), axis=(1, 2))
        values = super()._batch(sites, error, single).values + to_numpy(damping)
        return Values(values.clip(0), True)

    @staticmethod
    def null_weights(x: Array, y: Array) -> Array:
        weights = x[..., :, None] * y[..., None, :] * mode_weights(x, y)
        return weights.reshape(*weights.shape[:-2], -1)


def _lengths(modes: Marginal) -> Array:
    """Each site's squared length, and the same with the long ones damped."""
    lengths = np.vecdot(modes.site_kernel, modes.site_kernel)
    usual = modes.site_weights @ lengths + 1e-100
    excess = np.maximum(lengths / usual, 1)
    return np.column_stack([lengths, np.minimum(lengths, usual * (1 + np.log(excess)))])


def mode_weights(x: Array, y: Array) -> Array:
    """In ETIC's second-order term, for each pair of the two sides' eigenvalues."""
    rates = np.minimum(x[..., :, None] * y[..., None, :], SLOWEST_MODE)
    return 1 / (2 - 2 * rates**2)


Kind = type[Etic] | type[Hsic]
