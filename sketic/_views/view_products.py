"""Z-scores of the inner products between two variables' views, on any orders.

Kernels are U-centred, so that no row is compared with itself. Over free permutations
their product then has a mean of 0 and a known variance. For features it is a squared
norm of ``F.T @ G`` less a product of the kernels' diagonals, so one matrix product for
each order gives every pair of views, and every pair of their columns too.
"""

import numpy as np

from .._null.moments import Moments
from .._utils.arrays import Array, DeviceArray, namespace, slices, take, to_numpy
from .._utils.device import Device
from .ladder import Rung
from .neighbors import NeighborGraph

_HIGHEST_COLUMN_SCORE = 60.0  # its exponential still fits float32


class Bank:
    """Some views' features side by side, and then their kernels' centred diagonals."""

    def __init__(self, views: dict[str, list[Array]], device: Device) -> None:
        """Each view comes in parts of (rows, columns, features); some are shared."""
        self.names, self.device = list(views), device
        parts = list({id(p): p for view in views.values() for p in view}.values())
        self.n, self.columns = len(parts[0]), Moments.of(parts)
        flat = (np.hstack([p.reshape(self.n, -1) for p in v]) for v in views.values())
        self.views = Moments.of([features[:, None] for features in flat])
        matrix = np.hstack(
            [*(p.reshape(self.n, -1) for p in parts), self.views.diagonals]
        )
        self.width = matrix.shape[1]
        # Which column each feature belongs to, and which views each column.
        sizes = [part.shape[2] for part in parts for _ in range(part.shape[1])]
        to_columns = np.eye(len(sizes) + 1, len(sizes)).repeat([*sizes, len(views)], 0)
        is_in = [[any(p is q for q in view) for view in views.values()] for p in parts]
        to_views = np.repeat(is_in, [part.shape[1] for part in parts], axis=0)
        self.n_columns = to_views.sum(axis=0)
        self.matrix, self.to_columns, self.to_views = (
            device.put(each, device.single) for each in (matrix, to_columns, to_views)
        )

    def moved(self, orders: DeviceArray) -> DeviceArray:
        """For each row, its partner's entries in each order, flattened."""
        moved = take(self.matrix, orders.mT)
        return self.device.xp.reshape(moved, (moved.shape[0], -1))


def _sandwich(left: DeviceArray, cells: DeviceArray, right: DeviceArray) -> DeviceArray:
    """Sum (rows, orders, columns) by groups, into (groups, orders, groups)."""
    xp = namespace(cells)
    sums = left.mT @ xp.reshape(cells, (left.shape[0], -1))
    sums = xp.reshape(sums, (-1, right.shape[0])) @ right
    return xp.reshape(sums, (left.shape[1], -1, right.shape[1]))


class Products:
    """One side's views against a bank of the other's, whose rows move."""

    def __init__(self, names: list[str], moments: Moments, moving: Bank) -> None:
        self.moving, self.n, self.device = moving, moving.n, moving.device
        self.pairs = [(first, second) for first in names for second in moving.names]
        self._means, self._scales = moments.against(moving.views, keeps_diagonal=False)

    def _z_scores(self, full: Array, diagonals: Array) -> Array:
        factor = self.n / max(self.n - 2, 1)
        return (full - factor * diagonals - self._means) * self._scales


class FeatureProducts(Products):
    def __init__(self, fixed: Bank, moving: Bank) -> None:
        super().__init__(fixed.names, fixed.views, moving)
        self.fixed, size = fixed, (self.n + fixed.width) * moving.width
        self.batch_size = self.device.batch_elements / 2 / size
        self.cost = self.n * (5 + moving.width * (15 + fixed.width) / 60)
        self._column_means, self._column_scales = (
            self.device.put(each, self.device.single)
            for each in fixed.columns.against(moving.columns, keeps_diagonal=True)
        )
        self._counts = np.outer(fixed.n_columns, moving.n_columns)[:, None]

    def z_scores(self, orders: DeviceArray) -> tuple[Array, Array]:
        """Those of whole views, and the soft means of those of their columns' pairs."""
        fixed, moving, xp = self.fixed, self.moving, self.device.xp
        # Few enough rows at once that the moved ones stay in the cache.
        height = self.device.batch_elements / orders.shape[0] / moving.width
        first, *others = slices(self.n, height)
        products = fixed.matrix[first, :].mT @ moving.moved(orders[:, first])
        for part in others:
            products += fixed.matrix[part, :].mT @ moving.moved(orders[:, part])
        products = xp.reshape(products, (fixed.width, -1, moving.width))
        diagonals = 1 * products[-len(fixed.names) :, :, -len(moving.names) :]
        products *= products
        cells = _sandwich(fixed.to_columns, products, moving.to_columns)
        scores = (cells - self._column_means) * self._column_scales
        terms = xp.exp(xp.clip(scores, -_HIGHEST_COLUMN_SCORE, _HIGHEST_COLUMN_SCORE))
        sums = [_sandwich(fixed.to_views, c, moving.to_views) for c in (cells, terms)]
        full, totals, diagonals = to_numpy(xp.stack([*sums, diagonals]))
        return self._z_scores(full, diagonals), np.log(totals / self._counts)


class SparseProducts(Products):
    """One side's sparse kernels. They lay out the rows alike, and so share the move."""

    def __init__(self, kernels: dict[str, NeighborGraph | Rung], moving: Bank) -> None:
        self.kernels = list(kernels.values())
        self.rows = self.kernels[0].rows
        moments = Moments(
            np.column_stack([each.diagonal[self.rows] for each in self.kernels]),
            np.array([each.squared_norm for each in self.kernels]),
        )
        super().__init__(list(kernels), moments, moving)
        device, size = self.device, self.n * moving.width
        self.cost = 15 * self.n + size * len(kernels)
        self.diagonals = device.put(moments.diagonals.T, device.single)
        # A sparse product is slow on fewer than about 32 columns at once.
        self.batch_size = max(device.batch_elements / 2 / size, 32 / moving.width)

    def z_scores(self, orders: DeviceArray) -> tuple[Array, Array]:
        moving, xp = self.moving, self.device.xp
        moved = moving.moved(take(orders, self.rows, 1))
        forms = xp.stack([each.forms(moved) for each in self.kernels])
        shape = len(self.kernels), -1, moving.width
        full = xp.reshape(forms, shape) @ moving.to_columns @ moving.to_views
        diagonals = xp.reshape(self.diagonals @ moved, shape)
        both = xp.stack([full, diagonals[:, :, -len(moving.names) :]])
        scores = self._z_scores(*to_numpy(both))
        return scores, scores
