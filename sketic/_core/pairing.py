"""Two marginals, and the solver's problems for any order of their pairs."""

from functools import cached_property
from typing import Any

import numpy as np

from .annealing import LogProblem
from .arrays import HOST, Array, Place, kernel_floor, namespace
from .joint import DenseGram, FactoredGram, FeaturePairs, Pairs, Table
from .marginal import Marginal

_FEW_ATOMS = 48  # up to here a kernel's factors cost less than the kernel
_BATCH_ELEMENTS = 2**19
_DEVICE_BATCH_ELEMENTS = 2**22  # other namespaces pay more for each call


def fits_table(n: int, left_atoms: int, right_atoms: int) -> bool:
    return 2 * (left_atoms + right_atoms) <= n


def _in_order(positions: Array, size: int) -> bool:
    """Whether a gather at these positions would only copy."""
    single = positions.size == positions.shape[-1] == size
    return single and bool((positions == np.arange(size)).all())


def _scattered(values: Array, orders: Array) -> Array:
    """For each order, ``values`` moved to the places that it names."""
    moved = np.empty_like(orders)
    moved[np.arange(len(orders))[:, None], orders] = values
    return moved


class Pairing:
    """Order ``p`` pairs sample ``i`` of x with sample ``p[i]`` of y.

    Orders, sites and dtypes are NumPy's. The problems are built in ``place``, to which
    each kernel is moved once.
    """

    def __init__(
        self, x: Marginal, y: Marginal, weights: Array = None, place: Place = HOST
    ) -> None:
        self.n, self.place = len(x.index), place
        self.weights = np.full(self.n, 1 / self.n) if weights is None else weights
        # Only the right side is gathered for each order, so it is the smaller one.
        self.swapped = y.n_atoms > x.n_atoms
        self.left, self.right = (y, x) if self.swapped else (x, y)
        square = x.is_square and y.is_square
        self.is_table = square and fits_table(self.n, x.n_atoms, y.n_atoms)
        self.has_dense_gram = square and self.right.n_atoms > _FEW_ATOMS
        self._arrays: dict[tuple[str, Any], Array] = {}

    @property
    def size(self) -> int:
        """Roughly the number of array elements that one order takes."""
        cells = self.left.n_atoms * self.right.n_atoms
        if self.is_table:
            return 4 * cells + self.n
        return cells + self.n * (self.right.reach.shape[1] + 4)

    @property
    def work(self) -> float:
        """Roughly the number of multiplications in one step for one order."""
        left, right = self.left.n_atoms, self.right.n_atoms
        return float(left * right) * (left + right if self.is_table else self.n)

    @property
    def batch_size(self) -> int:
        on_host = isinstance(self.place.like, np.ndarray)
        return max(
            1, (_BATCH_ELEMENTS if on_host else _DEVICE_BATCH_ELEMENTS) // self.size
        )

    def right_sites(self, orders: Array) -> Array:
        """For each order, the right site paired with each left sample."""
        if not self.swapped:
            return self.right.index[orders]
        return _scattered(self.right.index, orders)

    def _array(self, name: str, dtype: Any) -> Array:
        """A named matrix, made once, with entries too small to multiply raised."""
        if (name, dtype) not in self._arrays:
            values = getattr(self, f"_make_{name}")()
            values, floor = np.ascontiguousarray(values, dtype), kernel_floor(np, dtype)
            if max(self.left.diameter, self.right.diameter) > -np.log(floor):
                values = np.where(np.abs(values) < floor, floor, values)
            self._arrays[name, dtype] = self.place.put(values)
        return self._arrays[name, dtype]

    def _by_sample(self, by_site: Array, axis: int = 0) -> Array:
        if _in_order(self.left.index, by_site.shape[axis]):
            return by_site
        return self.place.take(by_site, self.left.index, axis)

    def _make_left(self) -> Array:
        return self.left.reach if self.is_table else self._by_sample(self.left.reach)

    def _make_right(self) -> Array:
        return self.right.reach if self.right.is_square else self.right.reach.T

    def _make_left_factor(self) -> Array:
        return self._by_sample(self.left.factors[0])

    def _make_right_factor(self) -> Array:
        return self.right.factors[0].T

    def _make_left_lift(self) -> Array:
        return self.left.features.T

    def _make_right_lift(self) -> Array:
        return self.right.features.T

    def _make_atoms(self) -> Array:
        left, right = self.left.weights, self.right.weights
        if self.is_table:
            return np.outer(left, right).reshape(1, -1)
        # Equal weights broadcast, which spares a large array.
        left, right = (w[:1] if w.min() == w.max() else w for w in (left, right))
        return np.outer(right, left)[:, None]

    def _left_gram(self, dtype: Any) -> Array:
        if ("gram", dtype) not in self._arrays:
            self._arrays["gram", dtype] = self._by_sample(self._array("left", dtype), 1)
        return self._arrays["gram", dtype]

    def _pair_weights(self, sites: Array, dtype: Any) -> Array:
        return self.place.put(np.tile(self.weights.astype(dtype), (len(sites), 1)))

    def _gather(self, name: str, sites: Array, dtype: Any) -> Array:
        array = self._array(name, dtype)
        if _in_order(sites, array.shape[1]):
            return array[:, None, :]
        return self.place.take(array, sites, 1)

    def _counts(self, sites: Array) -> Array:
        width = self.right.n_atoms
        n_cells = self.left.n_atoms * width
        cells = sites + self.left.index * width
        cells += np.arange(len(sites))[:, None] * n_cells
        counts = np.bincount(cells.ravel(), minlength=len(sites) * n_cells)
        return counts.reshape(len(sites), n_cells)

    @cached_property
    def largest_slack(self) -> float:
        """A potential never drifts further than the narrower side's costs allow."""
        slack = self.left.slack.max() + self.right.slack.max()
        return slack and min(slack, 2 * self.left.diameter, 2 * self.right.diameter)

    def _slack(self, sites: Array, dtype: Any) -> Array | None:
        if not self.largest_slack:
            return None
        left, right = self.left.slack, self.right.slack
        if self.is_table:
            total = (left[:, None] + right).ravel()
        else:
            total = left[self.left.index] + right[sites]
        return self.place.put(np.minimum(total, self.largest_slack).astype(dtype))

    def _table(self, sites: Array, dtype: Any, slack: Array = None) -> Table:
        return Table(
            self.place.put((self._counts(sites) / self.n).astype(dtype)),
            self._array("left", dtype),
            self._array("right", dtype),
            self._array("atoms", dtype),
            slack,
        )

    def transport(self, sites: Array, dtype: Any) -> Table | Pairs:
        """The cross term's problems."""
        slack = self._slack(sites, dtype)
        if self.is_table:
            return self._table(sites, dtype, slack)
        pairs = Pairs(
            self._pair_weights(sites, dtype),
            self._array("left", dtype),
            self._gather("right", sites, dtype),
            self.place.put(self.left.weights.astype(dtype)),
            self.place.put(self.right.weights.astype(dtype)),
            self._array("atoms", dtype),
            slack,
        )
        lifts = {
            f"{name}_lift": self._array(f"{name}_lift", dtype)
            for name in ("left", "right")
            if getattr(self, name).features is not None
        }
        return FeaturePairs(**vars(pairs), **lifts) if lifts else pairs

    def gram(
        self, sites: Array, dtype: Any, transport: Any = None
    ) -> Table | DenseGram | FactoredGram:
        """The self term's problems, reusing a ``transport`` of the same dtype."""
        if self.is_table:
            return transport or self._table(sites, dtype)
        weights = self._pair_weights(sites, dtype)
        if self.has_dense_gram:
            if transport is None:
                right = self._gather("right", sites, dtype)
            else:
                right = transport.right
            rows = sites * len(sites) + np.arange(len(sites))[:, None]
            flat = namespace(right).reshape(right, (-1, self.n))
            if _in_order(rows, flat.shape[0]):
                return DenseGram(weights, (flat * self._left_gram(dtype))[None, ...])
            matrix = self.place.take(flat, rows, 0)
            matrix *= self._left_gram(dtype)
            return DenseGram(weights, matrix)
        if self.left.is_square and 2 * self.left.n_atoms > self.n:
            left: tuple[Array, ...] = (self._left_gram(dtype),)
        else:
            factor, signs = self._array("left_factor", dtype), self.left.factors[1]
            signed = (
                factor
                if signs.min() > 0
                else factor * self.place.put(signs.astype(dtype))
            )
            left = (signed, factor.T)
        right = self._gather("right_factor", sites, dtype)
        signs = self.place.put(self.right.factors[1].astype(dtype)[:, None, None])
        return FactoredGram(weights, left, right, signs)

    @property
    def has_square_kernels(self) -> bool:
        """Whether both sides are dense, here, and the right one has no ties."""
        on_host = isinstance(self.place.like, np.ndarray)
        return on_host and self.has_dense_gram and self.right.n_atoms == self.n

    def mean_gram(self, sites: Array, dtype: Any) -> Array:
        """The mean of each order's kernel between pairs, if ``has_square_kernels``.

        It is the trace of a product of two row gathers, which beat gathering columns.
        """
        inverse = _scattered(np.arange(self.n), sites)
        right, left = self._array("right", dtype), self._left_gram(dtype)
        traces = [
            np.vecdot(right.take(forward, 0), left.take(backward, 0).T).sum()
            for forward, backward in zip(sites, inverse, strict=True)
        ]
        return np.array(traces) / self.n**2

    def log_problem(self, sites: Array) -> LogProblem:
        """One order's cross term in the log domain."""
        left, weights = self.left.index, self.weights
        if self.is_table:
            counts = self._counts(sites[None])[0]
            cells = np.flatnonzero(counts)
            weights = counts[cells] / self.n
            left, sites = np.divmod(cells, self.right.n_atoms)
        atoms = np.outer(self.left.weights, self.right.weights)
        return LogProblem(
            weights, self.left.log_reach[left], self.right.log_reach[sites], atoms
        )
