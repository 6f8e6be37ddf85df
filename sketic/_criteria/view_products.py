"""Z-scores of the inner products between two variables' views, on any orders.

Kernels are U-centred, so that no row is compared with itself. Over free permutations
their product then has a mean of 0 and a known variance. For features it is a squared
norm of ``F.T @ G`` less a product of the kernels' diagonals, so one matrix product for
each order gives every pair of views, and every pair of their columns too.
"""

from typing import Any

import numpy as np

from .._marginal.neighbors import NeighborGraph
from .._utils import limits
from .._utils.arrays import Array, slices

_LEAST_NORM = 1e-4  # of the kernel's; with less off its diagonal, the rest is rounding
_HIGHEST_COLUMN_SCORE = 60.0  # its exponential still fits float32


class Moments:
    """What the permutation moments need to know of some centred kernels."""

    def __init__(self, diagonals: Array, squared_norms: Any) -> None:
        n, self.traces = len(diagonals), diagonals.sum(axis=0, dtype=float)
        self.diagonals = (diagonals - self.traces / n).astype(np.float32)
        self.spreads = np.square(self.diagonals).sum(axis=0, dtype=float)
        squares = (
            squared_norms - n / max(n - 2, 1) * self.spreads - self.traces**2 / (n - 1)
        )
        exists = (squares > _LEAST_NORM * squared_norms + 1e-8) & (n > 3)
        self.norms = np.where(exists, squares, 0)  # squared, once U-centred

    @classmethod
    def of(cls, parts: list[Array]) -> "Moments":
        """Each part has the features of some kernels, as (rows, kernels, features)."""
        diagonals = np.hstack([np.einsum("ijk,ijk->ij", part, part) for part in parts])
        grams = (part.transpose(1, 2, 0) @ part.transpose(1, 0, 2) for part in parts)
        squares = [np.square(gram, dtype=float).sum(axis=(1, 2)) for gram in grams]
        return cls(diagonals, np.concatenate(squares))

    def against(self, other: "Moments", keeps_diagonal: bool) -> tuple[Array, Array]:
        """Each product's mean, and one over its standard deviation, or else 0.

        Both have an axis for the orders between those of the two sides.
        """
        n = len(self.diagonals)
        variances = 2 * np.outer(self.norms, other.norms) / max(n * (n - 3), 1)
        if keeps_diagonal:
            extra = np.outer(self.spreads, other.spreads) * (n / max(n - 2, 1)) ** 2
            variances += (variances > 0) * extra / (n - 1)
        means = np.outer(self.traces, other.traces) / (n - 1)
        return means[:, None], np.where(variances > 0, variances, np.inf)[
            :, None
        ] ** -0.5


class Bank:
    """Some views' features side by side, and then their kernels' centred diagonals."""

    def __init__(self, views: dict[str, list[Array]]) -> None:
        """Each view comes in parts of shape (rows, columns, features)."""
        self.names = list(views)
        parts = [part for view in views.values() for part in view]
        n, self.columns = len(parts[0]), Moments.of(parts)
        flat = [np.hstack([p.reshape(n, -1) for p in view]) for view in views.values()]
        self.views = Moments.of([features[:, None] for features in flat])
        self.matrix = np.hstack([*flat, self.views.diagonals])
        self.n, self.width = self.matrix.shape
        # Which column each feature belongs to, and which view each column.
        sizes = [part.shape[2] for part in parts for _ in range(part.shape[1])]
        counts = [sum(part.shape[1] for part in view) for view in views.values()]
        owners = np.eye(len(sizes) + 1, len(sizes), dtype=np.float32)
        self.to_columns = owners.repeat([*sizes, len(views)], axis=0)
        self.to_views = np.eye(len(views), dtype=np.float32).repeat(counts, axis=0)

    def moved(self, orders: Array) -> Array:
        """For each row, its partner's entries in each order, flattened."""
        moved = self.matrix.take(orders.T, axis=0, mode="clip")
        return moved.reshape(len(moved), -1)


def _sandwich(left: Array, cells: Array, right: Array) -> Array:
    """Sum (rows, orders * columns) by groups, into (groups, orders, groups)."""
    sums = (left.T @ cells).reshape(-1, len(right)) @ right
    return sums.reshape(left.shape[1], -1, right.shape[1])


class Products:
    """One side's views against a bank of the other's, whose rows move."""

    def __init__(self, names: list[str], moments: Moments, moving: Bank) -> None:
        self.moving, self.n = moving, moving.n
        self.pairs = [(first, second) for first in names for second in moving.names]
        self._means, self._scales = moments.against(moving.views, keeps_diagonal=False)

    def _z_scores(self, full: Array, diagonals: Array) -> Array:
        diagonals = diagonals[..., -len(self.moving.names) :] * (
            self.n / max(self.n - 2, 1)
        )
        return (full - diagonals - self._means) * self._scales


class FeatureProducts(Products):
    def __init__(self, fixed: Bank, moving: Bank) -> None:
        super().__init__(fixed.names, fixed.views, moving)
        self.fixed, size = fixed, (self.n + fixed.width) * moving.width
        self.batch_size = limits.BATCH_ELEMENTS / 2 / size
        self.cost = self.n * (5 + moving.width * (15 + fixed.width) / 60)
        moments = fixed.columns.against(moving.columns, keeps_diagonal=True)
        self._column_means, self._column_scales = (
            m.astype(np.float32) for m in moments
        )
        self._counts = np.outer(fixed.to_views.sum(0), moving.to_views.sum(0))[:, None]

    def z_scores(self, orders: Array) -> tuple[Array, Array]:
        """Those of whole views, and the soft means of those of their columns' pairs."""
        fixed, moving = self.fixed, self.moving
        # Few enough rows at once that the moved ones stay in the cache.
        parts = slices(self.n, limits.BATCH_ELEMENTS / len(orders) / moving.width)
        products = fixed.matrix[parts[0]].T @ moving.moved(orders[:, parts[0]])
        for part in parts[1:]:
            products += fixed.matrix[part].T @ moving.moved(orders[:, part])
        diagonals = (
            products[-len(fixed.names) :].reshape(-1, len(orders), moving.width).copy()
        )
        cells = _sandwich(
            fixed.to_columns, np.square(products, out=products), moving.to_columns
        )
        scores = (cells - self._column_means) * self._column_scales
        terms = np.exp(scores.clip(-_HIGHEST_COLUMN_SCORE, _HIGHEST_COLUMN_SCORE))
        full, totals = (
            _sandwich(fixed.to_views, each.reshape(len(each), -1), moving.to_views)
            for each in (cells, terms)
        )
        return self._z_scores(full, diagonals), np.log(totals / self._counts)


class GraphProducts(Products):
    def __init__(self, name: str, graph: NeighborGraph, moving: Bank) -> None:
        moments = Moments(graph.diagonal[graph.rows, None], graph.squared_norm)
        super().__init__([name], moments, moving)
        self.graph, self.diagonal = graph, moments.diagonals[:, 0]
        size = self.n * moving.width
        self.cost = 15 * self.n + size
        # A sparse product is slow on fewer than about 32 columns at once.
        self.batch_size = max(limits.BATCH_ELEMENTS / 2 / size, 32 / moving.width)

    def z_scores(self, orders: Array) -> tuple[Array, Array]:
        moving = self.moving
        moved = moving.moved(orders.take(self.graph.rows, axis=1))
        forms = self.graph.forms(moved).reshape(len(orders), -1) @ moving.to_columns
        diagonals = (self.diagonal @ moved).reshape(len(orders), -1)
        scores = self._z_scores(forms @ moving.to_views, diagonals)
        return scores, scores
