"""ETIC and HSIC as functions of the order of the pairs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .annealing import solve_annealed
from .arrays import HOST, Array, Place, namespace, row_dot, to_numpy
from .marginal import Marginal, doubly_centred
from .pairing import Pairing
from .solver import Stop, cross_objective, solve_cross, solve_self

SINKHORN_PATIENCE = 40
_HOPELESS_SLACK = 100.0  # Sinkhorn would only waste its patience
_FLOAT32_ERROR = 3e-7
ROUNDING = 1e-14  # a statistic below this is 0


class Values(NamedTuple):
    values: Array
    converged: bool


@dataclass(frozen=True)
class Accuracy:
    """The absolute error allowed in a permuted value; 0 asks for the full ``tol``."""

    error: float = 0.0
    # If set, the cross term is its starting value plus this, and is not solved.
    shortfall: float | None = None
    single: bool = False  # float32 may be used
    one_step: bool = False  # the shortfall makes up for the self term's later steps too


class Criterion(ABC):
    has_shortcut = False

    def __init__(
        self,
        x: Marginal,
        y: Marginal,
        stop: Stop,
        regularization: float,
        weights: Array = None,
        place: Place = HOST,
    ) -> None:
        self.pairing = Pairing(self._prepare(x), self._prepare(y), weights, place)
        self.stop, self.factor = stop, self.factor_for(regularization)

    @staticmethod
    def _prepare(marginal: Marginal) -> Marginal:
        return marginal

    @staticmethod
    def factor_for(regularization: float) -> float:
        """What the regularization multiplies the value by, besides the bandwidths."""
        return 1.0

    @abstractmethod
    def _batch(self, sites: Array, accuracy: Accuracy) -> Values:
        """The criterion, before ``factor``, for one batch of orders."""

    @staticmethod
    @abstractmethod
    def null_weights(x: Array, y: Array) -> Array:
        """The weights of the chi-squares whose sum is ``(n - 1)`` times the null."""

    def values(self, orders: Array, accuracy: Accuracy = Accuracy()) -> Values:
        accuracy = replace(accuracy, error=accuracy.error / self.factor)
        size = self._batch_size()
        batches = [
            self._batch(
                self.pairing.right_sites(orders[start : start + size]), accuracy
            )
            for start in range(0, len(orders), size)
        ]
        values = np.concatenate([batch.values for batch in batches], dtype=np.float64)
        values[np.abs(values) < ROUNDING] = 0
        return Values(self.factor * values, all(batch.converged for batch in batches))

    def _batch_size(self) -> int:
        return self.pairing.batch_size

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one order takes."""
        return 3 * self.pairing.size + self.has_shortcut * self.pairing.work / 30

    def observed(self) -> tuple[float, bool]:
        values, converged = self.values(np.arange(self.pairing.n)[None])
        return float(values[0]), converged

    @staticmethod
    @abstractmethod
    def centred_kernel(marginal: Marginal) -> Array:
        """The kernel between atoms whose eigenvalues give ``null_weights``."""

    def stalls(self) -> bool:
        """Whether permuted orders need the slow, annealed solver."""
        return False

    @property
    def annealing_size(self) -> tuple[int, int]:
        """Where the annealed solver is sure to run: its bytes, and its sums a step."""
        return 0, 0


class Etic(Criterion):
    has_shortcut = True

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

    def _batch(self, sites: Array, accuracy: Accuracy) -> Values:
        pairing, stop = self.pairing, self.stop
        coarse = accuracy.single and accuracy.error > _FLOAT32_ERROR
        if accuracy.error:
            # The solver's estimate of its error is cautious by a factor of 5 or more.
            stop = replace(stop, relative=0.0, absolute=3 * accuracy.error)
        large = (
            pairing.work > 5e5 and stop.relative >= 1e-6 and not pairing.largest_slack
        )
        dtype = np.float32 if coarse or large else np.float64
        gram_dtype = np.float32 if coarse else np.float64
        transport = pairing.transport(sites, dtype)
        gram = pairing.gram(
            sites, gram_dtype, transport if dtype == gram_dtype else None
        )
        own = solve_self(
            gram,
            replace(stop, absolute=np.inf if accuracy.one_step else stop.absolute / 5),
        )
        converged = bool(to_numpy(own.converged).all())
        if coarse and not converged:
            return self._batch(sites, replace(accuracy, single=False))
        del gram
        offset = to_numpy(own.value).astype(np.float64)
        cross, left = np.zeros(len(sites)), np.arange(len(sites))
        if accuracy.shortfall is not None:
            start = namespace(transport.weights).zeros_like(transport.weights)
            with np.errstate(all="ignore"):
                cross[:] = to_numpy(cross_objective(transport, start)[0])
            cross += accuracy.shortfall / self.factor
            left = np.flatnonzero(~np.isfinite(cross))
        elif pairing.largest_slack < _HOPELESS_SLACK:
            while True:
                patience = stop.within(SINKHORN_PATIENCE)
                scale = pairing.place.put(offset[left].astype(dtype))
                result = solve_cross(transport, patience, None, scale)
                cross[left] = to_numpy(result.value)
                left = left[~to_numpy(result.converged)]
                if dtype == np.float64 or not len(left):
                    break
                dtype = np.float64
                transport = pairing.transport(sites[left], dtype)
        del transport
        for row in left:
            result = solve_annealed(pairing.log_problem(sites[row]), stop, offset[row])
            cross[row] = result.value
            converged &= bool(result.converged)
        return Values(cross - offset, converged)

    @property
    def annealing_size(self) -> tuple[int, int]:
        pairing = self.pairing
        if pairing.largest_slack < _HOPELESS_SLACK:
            return 0, 0
        sides = pairing.left, pairing.right
        left, right = (side.n_atoms for side in sides)
        rows = min(pairing.n, left * right)
        # A cell between two outliers underflows, and is summed over every pair.
        far = [min(int((s.slack > _HOPELESS_SLACK).sum()), s.n_atoms) for s in sides]
        return 8 * (9 * rows * (left + right) + 6 * left * right), rows * far[0] * far[
            1
        ]

    def stalls(self) -> bool:
        pairing = self.pairing
        # On large problems even a few annealed solves take too long: the orders that
        # are solved closely, or one side against itself for the effect size.
        large = pairing.n * pairing.left.n_atoms > 4e5
        slack = pairing.largest_slack
        if large:
            slack = max(pairing.left.slack.max(), pairing.right.slack.max())
        if not 0 < slack < _HOPELESS_SLACK:
            return bool(slack)
        rng = np.random.default_rng(0)
        orders = np.array([rng.permutation(pairing.n) for _ in range(4)])
        transport = pairing.transport(pairing.right_sites(orders), np.float64)
        tolerance = 1e-4 if large else 0.02
        solution = solve_cross(transport, Stop(relative=tolerance, max_iter=20))
        return bool(to_numpy(solution.converged).mean() < 0.7)


class Hsic(Criterion):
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
        return 256 if self.pairing.has_square_kernels else self.pairing.batch_size

    def _batch(self, sites: Array, accuracy: Accuracy) -> Values:
        dtype = np.float32 if accuracy.single else np.float64
        if self.pairing.has_square_kernels:
            return Values(self.pairing.mean_gram(sites, dtype), True)
        gram = self.pairing.gram(sites, dtype)
        return Values(to_numpy(row_dot(gram.weights, gram.apply(gram.weights))), True)
