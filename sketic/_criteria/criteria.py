"""ETIC and HSIC as functions of the order of the pairs."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._marginal.marginal import Marginal, doubly_centred
from .._solver.iteration import Stop, solve_cross
from .._solver.ladder import ROUNDING, Ladder
from .._utils import limits
from .._utils.arrays import HOST, Array, Device, row_dot, slices, to_numpy
from .pairing import Pairing

_FLOAT32_ERROR = 3e-7  # the most that rounding was seen to move ETIC
_DEVICE_BATCHES = 8  # other namespaces pay more for each call, so batches are larger


class Values(NamedTuple):
    values: Array
    converged: bool


class Criterion(ABC):
    is_adjustable = True

    def __init__(
        self,
        marginals: list[Marginal],
        stop: Stop,
        regularization: float,
        weights: Array | None = None,
        device: Device = HOST,
    ) -> None:
        x, y = map(self._prepare, marginals)
        self.pairing = Pairing(x, y, weights, device)
        self.stop, self.factor = stop, self.factor_for(regularization)

    @property
    def tol(self) -> float:
        return self.stop.relative

    @staticmethod
    def _prepare(marginal: Marginal) -> Marginal:
        return marginal

    @staticmethod
    def factor_for(regularization: float) -> float:
        """What the regularization multiplies the value by, besides the bandwidths."""
        return 1.0

    @abstractmethod
    def _batch(self, sites: Array, error: float, single: bool) -> Values:
        """The criterion, before ``factor``, for one batch of orders."""

    @staticmethod
    @abstractmethod
    def null_weights(x: Array, y: Array) -> Array:
        """The weights of the chi-squares whose sum is ``(n - 1)`` times the null."""

    @staticmethod
    @abstractmethod
    def centred_kernel(marginal: Marginal) -> Array:
        """The kernel between atoms whose eigenvalues give ``null_weights``."""

    def values(
        self, orders: Array, *, error: float = 0, single: bool = False
    ) -> Values:
        """Each order's value, to ``tol`` or else within an absolute ``error``.

        ``single`` allows float32 throughout.
        """
        single = single and self.pairing.device.has_float32
        batches = [
            self._batch(
                self.pairing.right_sites(orders[part]), error / self.factor, single
            )
            for part in slices(len(orders), self._batch_size())
        ]
        values = np.concatenate([batch.values for batch in batches], dtype=np.float64)
        values[np.abs(values) < ROUNDING] = 0
        return Values(self.factor * values, all(batch.converged for batch in batches))

    def _batch_size(self) -> int:
        n_batches = 1 if self.pairing.is_on_host else _DEVICE_BATCHES
        return n_batches * limits.BATCH_ELEMENTS // self.pairing.size

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one order takes."""
        return self.pairing.size + 10 * self.pairing.n

    def observed(self) -> tuple[float, bool]:
        values, converged = self.values(np.arange(self.pairing.n)[None])
        return float(values[0]), converged

    def stalls(self) -> bool:
        """Whether permuted orders need the slow, annealed solver."""
        return False

    @property
    def annealing_size(self) -> tuple[int, int]:
        """Where the annealed solver is sure to run: its bytes, and its sums a step."""
        return 0, 0


class Etic(Criterion):
    @staticmethod
    def factor_for(regularization: float) -> float:
        return regularization

    @staticmethod
    def null_weights(x: Array, y: Array) -> Array:
        product = np.clip(x[..., :, None] * y[..., None, :], 0, 1 - 1e-12)
        return (product / (1 - product**2) / 2).reshape(*product.shape[:-2], -1)

    @staticmethod
    def centred_kernel(marginal: Marginal) -> Array:
        return marginal.kernel - 1

    @property
    def cost(self) -> float:
        return 8 * self.pairing.size + self.pairing.work / 20

    @property
    def _is_hopeless(self) -> bool:
        return self.pairing.largest_drift >= limits.MOST_DRIFT_FOR_SINKHORN

    def _batch(self, sites: Array, error: float, single: bool) -> Values:
        pairing, stop = self.pairing, self.stop
        single = single and error > _FLOAT32_ERROR
        if error:
            stop = replace(stop, relative=0.0, absolute=error)
        own = Ladder(len(sites), replace(stop, absolute=stop.absolute / 5), single)
        own_term = own.self_term(lambda rows, dtype: pairing.gram(sites[rows], dtype))
        own_term.problem = None  # frees it
        # The cross term's rounding averages out over the many cells of a large problem.
        single = single or (
            pairing.work >= limits.FEWEST_PRODUCTS_FOR_FLOAT32
            and stop.relative >= 1e-6
            and pairing.device.has_float32
            and not pairing.largest_drift
        )
        cross_term = Ladder(len(sites), stop, single, self._is_hopeless).cross_term(
            lambda rows, dtype: pairing.transport(sites[rows], dtype),
            lambda row: pairing.log_problem(sites[row]),
            own_term.value,
        )
        converged = (own_term.converged & cross_term.converged).all()
        return Values(cross_term.value - own_term.value, bool(converged))

    @property
    def annealing_size(self) -> tuple[int, int]:
        if not self._is_hopeless:
            return 0, 0
        sides = self.pairing.left, self.pairing.right
        left, right = (side.n_atoms for side in sides)
        n_sums = rows = min(self.pairing.n, left * right)
        # A cell between two outliers underflows, and is summed over every pair.
        for side in sides:
            n_far = np.count_nonzero(
                side.outlier_costs > limits.MOST_DRIFT_FOR_SINKHORN
            )
            n_sums *= min(int(n_far), side.n_atoms)
        return 8 * (9 * rows * (left + right) + 6 * left * right), n_sums

    def stalls(self) -> bool:
        pairing = self.pairing
        # On large problems even a few annealed solves take too long: the orders that
        # are solved closely, or one side against itself for the effect size.
        large = pairing.n * pairing.left.n_atoms > 4e5
        drift = pairing.largest_drift
        if large:
            drift = max(
                side.outlier_costs.max() for side in (pairing.left, pairing.right)
            )
        if not 0 < drift < limits.MOST_DRIFT_FOR_SINKHORN:
            return bool(drift)
        # Sorted first, so that the trial depends on each side's values alone.
        sites = np.tile(np.sort(pairing.right.index), (4, 1))
        trial = pairing.transport(
            np.random.default_rng(0).permuted(sites, axis=1), float
        )
        solution = solve_cross(trial, Stop(1e-4 if large else 0.02, max_iter=20))
        return bool(to_numpy(solution.converged).mean() < 0.7)


class Hsic(Criterion):
    tol = 1e-10  # it is a plain sum, so only rounding moves it

    @staticmethod
    def _prepare(marginal: Marginal) -> Marginal:
        return marginal.centred()

    @staticmethod
    def null_weights(x: Array, y: Array) -> Array:
        return np.maximum(np.outer(x, y), 0).ravel()

    @staticmethod
    def centred_kernel(marginal: Marginal) -> Array:
        kernel = marginal.kernel / np.outer(marginal.atom_scale, marginal.atom_scale)
        return doubly_centred(kernel, marginal.weights)

    def _batch_size(self) -> int:
        # A mean of square kernels takes the orders one by one, in little memory.
        return 256 if self.pairing.has_square_kernels else super()._batch_size()

    def _batch(self, sites: Array, error: float, single: bool) -> Values:
        dtype: Any = np.float32 if single else np.float64
        if self.pairing.has_square_kernels:
            return Values(self.pairing.mean_gram(sites, dtype), True)
        gram = self.pairing.gram(sites, dtype)
        return Values(to_numpy(row_dot(gram.weights, gram.apply(gram.weights))), True)


Kind = type[Etic] | type[Hsic]
