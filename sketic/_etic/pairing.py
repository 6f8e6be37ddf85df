"""Two marginals, and the solver's problems for any order of their pairs."""

from functools import cached_property
from typing import Any

import numpy as np

from .._utils import limits
from .._utils.arrays import (
    Array,
    DeviceArray,
    inverse_rows,
    kernel_floor,
    row_dot,
    slices,
    take,
    to_numpy,
)
from .._utils.device import Device
from .marginal.marginal import Marginal
from .shape import Shape
from .solver.log_domain import LogProblem
from .solver.problems import DenseGram, FactoredGram, FeaturePairs, Pairs, Table

_ROWS_PER_BAND = 256  # of a kernel, to transpose them within the cache


class Pairing:
    """Order ``p`` pairs sample ``i`` of x with sample ``p[i]`` of y.

    Pairs are laid out by their site on the left. Dtypes are NumPy's.
    The problems are built on ``device``, to which each kernel is moved once.
    """

    def __init__(
        self, x: Marginal, y: Marginal, weights: Array | None, device: Device
    ) -> None:
        self.n, self.device = len(x.index), device
        # Only the right side is gathered for each order, so it is the smaller one.
        self.swapped = y.n_atoms > x.n_atoms
        self.left, self.right = (y, x) if self.swapped else (x, y)
        self.rows = np.argsort(self.left.index)
        self.left_sites = self.left.index[self.rows]
        weights = np.full(self.n, 1 / self.n) if weights is None else weights
        self.weights = weights[self.rows]
        self._rows, self._right_index = map(device.put, (self.rows, self.right.index))
        atoms, n_gathered = [x.n_atoms, y.n_atoms], self.right.site_kernel.shape[1]
        self.shape = Shape(self.n, atoms, x.is_square and y.is_square, 0, n_gathered)
        self.is_table = self.shape.is_table
        # The weight of each pair of modes, right by left, if not just their signs.
        self.mode_weights: Array | None = None
        self._arrays: dict[tuple[str, Any], DeviceArray] = {}

    def right_sites(self, orders: DeviceArray) -> DeviceArray:
        """For each order, the right site of each pair."""
        orders = self.device.put(orders)
        if self.swapped:
            orders = inverse_rows(orders)
        return take(self._right_index, take(orders, self._rows, 1))

    def _array(self, name: str, dtype: Any) -> DeviceArray:
        """A named matrix, made once, with entries too small to multiply raised."""
        if (name, dtype) not in self._arrays:
            values, xp = self.device.put(self._make(name), dtype), self.device.xp
            floor = kernel_floor(np, dtype)
            if max(self.left.diameter, self.right.diameter) > -np.log(floor):
                values = xp.where(xp.abs(values) < floor, floor, values)
            self._arrays[name, dtype] = values
        return self._arrays[name, dtype]

    def _make(self, name: str) -> DeviceArray:
        left, right = self.left, self.right
        if name == "weights":
            return self.weights[None]
        if name == "atoms" and self.is_table:
            return np.outer(left.weights, right.weights).reshape(1, -1)
        if name == "atoms":  # equal weights broadcast, which spares a large array
            sides = (w if np.ptp(w) else w[:1] for w in (right.weights, left.weights))
            return np.outer(*sides)[:, None]
        if name == "right_gram":
            return take(right.site_kernel, np.sort(right.index), 1)
        if name in ("left_lift", "right", "right_factor"):
            side = left if name == "left_lift" else right
            matrix = side.factors[0] if name == "right_factor" else side.site_kernel
            return matrix if side.is_square and name == "right" else matrix.T
        matrix = left.factors[0] if name == "left_factor" else left.site_kernel
        if self.is_table or matrix.shape[0] == self.n:
            return matrix
        matrix = take(matrix, self.left_sites)
        return take(matrix, self.left_sites, 1) if name == "left_gram" else matrix

    def _left_gram(self, dtype: Any) -> DeviceArray:
        has_ties = self.left.n_atoms < self.n
        return self._array("left_gram" if has_ties else "left", dtype)

    def _pair_weights(self, sites: DeviceArray, dtype: Any) -> DeviceArray:
        return self.device.xp.tile(self._array("weights", dtype), (sites.shape[0], 1))

    def _gather(self, name: str, sites: DeviceArray, dtype: Any) -> DeviceArray:
        return take(self._array(name, dtype), sites, 1)

    def _counts(self, sites: DeviceArray) -> Array:
        sites, width = to_numpy(sites), self.right.n_atoms  # the array API cannot count
        n_cells = self.left.n_atoms * width
        cells = sites + self.left_sites * width
        cells += np.arange(len(sites))[:, None] * n_cells
        counts = np.bincount(cells.ravel(), minlength=len(sites) * n_cells)
        return counts.reshape(len(sites), n_cells)

    @cached_property
    def largest_drift(self) -> float:
        """A potential never drifts further than the narrower side's costs allow."""
        cost = self.left.outlier_costs.max() + self.right.outlier_costs.max()
        return cost and min(cost, 2 * self.left.diameter, 2 * self.right.diameter)

    def _drift(self, sites: DeviceArray, dtype: Any) -> DeviceArray | None:
        if not self.largest_drift:
            return None
        left, right = self.left.outlier_costs, self.right.outlier_costs
        if self.is_table:
            total = (left[:, None] + right).ravel()
        else:
            total = left[self.left_sites] + right[to_numpy(sites)]
        return self.device.put(np.minimum(total, self.largest_drift), dtype)

    def _table(
        self, sites: DeviceArray, dtype: Any, drift: DeviceArray = None
    ) -> Table:
        weights = self.device.put(self._counts(sites) / self.n, dtype)
        left, right, atoms = (self._array(n, dtype) for n in ("left", "right", "atoms"))
        return Table(weights, left, right, atoms, drift)

    def transport(self, sites: DeviceArray, dtype: Any) -> Table | Pairs:
        """The cross term's problems."""
        if self.is_table:
            return self._table(sites, dtype, self._drift(sites, dtype))
        pairs = Pairs(
            self._pair_weights(sites, dtype),
            self._array("left", dtype),
            self._gather("right", sites, dtype),
            self.device.put(self.left.weights, dtype),
            self.device.put(self.right.weights, dtype),
            self._array("atoms", dtype),
            self._drift(sites, dtype),
        )
        if not (self.left.is_factored or self.right.is_factored):
            return pairs
        return FeaturePairs(
            **vars(pairs),
            left_lift=self._array("left_lift", dtype)
            if self.left.is_factored
            else None,
            right_lift=self._array("right", dtype) if self.right.is_factored else None,
        )

    def gram(self, sites: DeviceArray, dtype: Any) -> Table | DenseGram | FactoredGram:
        """The self term's problems."""
        if self.is_table:
            return self._table(sites, dtype)
        weights = self._pair_weights(sites, dtype)
        if self.shape.has_dense_gram:
            return DenseGram(weights, self._dense_gram(sites, dtype))
        signs = self.right.factors[1][:, None]
        if self.left.is_square and 2 * self.left.n_atoms > self.n:
            left: tuple[DeviceArray, ...] = (self._left_gram(dtype),)
        else:
            factor = self._array("left_factor", dtype)
            signs = signs * self.left.factors[1]
            left = factor, factor.T
        signs = signs if self.mode_weights is None else self.mode_weights
        right = self._gather("right_factor", sites, dtype)
        return FactoredGram(
            weights, left, right, self.device.put(signs[:, None], dtype)
        )

    def _dense_gram(self, sites: DeviceArray, dtype: Any) -> DeviceArray:
        """The product of the two kernels between pairs: (orders, n, n)."""
        xp, count, left = self.device.xp, sites.shape[0], self._left_gram(dtype)
        if xp is not np:
            flat = xp.reshape(self._gather("right", sites, dtype), (-1, self.n))
            rows = sites * count + xp.arange(count, device=sites.device)[:, None]
            matrices = take(flat, rows, 0)
            matrices *= left
            return matrices
        # NumPy gathers rows far sooner than columns, so transpose between two such.
        kernel = self._array("right", dtype)
        matrices = np.empty((count, self.n, self.n), dtype)
        columns = np.empty((len(kernel), self.n), dtype)
        for matrix, own in zip(matrices, sites, strict=True):
            for band in slices(self.n, _ROWS_PER_BAND):
                columns[:, band] = take(kernel, own[band]).T
            columns.take(own, 0, out=matrix, mode="clip")
            matrix *= left
        return matrices

    def mean_gram(self, sites: DeviceArray, dtype: Any) -> DeviceArray:
        """The mean of each order's kernel between pairs."""
        if not self.shape.has_dense_gram:
            gram = self.gram(sites, dtype)
            if isinstance(gram, FactoredGram) and len(gram.left) == 2:
                return gram.mean()
            return row_dot(gram.weights, gram.apply(gram.weights))
        xp = self.device.xp
        if xp is np and self.n**2 > limits.BATCH_ELEMENTS:
            return (
                np.array([self._sum_by_bands(own, dtype) for own in sites]) / self.n**2
            )
        # A trace of two gathers of rows, which are quicker than one of columns.
        right = take(self._array("right_gram", dtype), sites, 0)
        left = take(self._left_gram(dtype), xp.argsort(sites, axis=1, stable=False))
        return xp.sum(row_dot(right, left.mT), axis=1) / self.n**2

    def _sum_by_bands(self, sites: Array, dtype: Any) -> float:
        """The sum of one order's kernel between pairs, if that outgrows the cache.
        It is symmetric, so each band of rows ends at the diagonal."""
        kernel, left, total = self._array("right", dtype), self._left_gram(dtype), 0.0
        for band in slices(self.n, _ROWS_PER_BAND // 4):
            right = take(take(kernel, sites[band]), sites[: band.stop], 1)
            right[:, band] /= 2  # the part that has no mirror image in another band
            total += 2 * float(row_dot(right, left[band, : band.stop]).sum())
        return total

    def log_problem(self, sites: DeviceArray) -> LogProblem:
        """One order's cross term in the log domain, on the host."""
        sites = to_numpy(sites)
        left, right = self.left.log_kernel, self.right.log_kernel
        atoms = np.outer(self.left.weights, self.right.weights)
        if self.is_table:
            table = self._counts(sites[None]).reshape(atoms.shape) / self.n
            return LogProblem.of_table(table, left, right, atoms)
        return LogProblem(self.weights, left[self.left_sites], right[sites], atoms)
