"""The recommended statistic: a weighted soft maximum over pairs of views.

It is ``log(sum(weight * exp(z)))``. A signal that is spread over the columns shows in
the z-score of two whole views, and one that lies in a few in those of single columns.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._etic.criteria import Values
from .._etic.marginal.kernel_features import rank_for
from .._etic.tail_shape import SCALE_OF_ONE, TailShape
from .._input.blocks import block_sums
from .._null.moments import Moments
from .._utils import limits
from .._utils.arrays import (
    Array,
    DeviceArray,
    inverse,
    inverse_rows,
    log_sum_exp,
    slices,
    to_numpy,
)
from .block_products import TURNING, BlockProducts
from .view_products import Bank, FeatureProducts, SparseProducts
from .views import COLUMN_VIEWS, SPARSE_VIEWS, Views

Pair = tuple[str, str]

# A sparse view's z-score has lighter tails than a few features', so it counts for more.
_SPARSE_SLOPE = 1.35
_MARGIN_OF_SPREADS = 1.25  # within blocks they come from 100 draws, and may be low
_MOST_ELEMENTS = 2**26  # of one view's features: 256 MB


def _bank(views: Views, names: list[str], partner_rank: float) -> Bank:
    """Against a narrow partner a view can keep more features, at the same cost."""
    n = views.n_planned
    room = min(limits.MOST_PRODUCTS_PER_ROW / partner_rank, _MOST_ELEMENTS / n)
    least = limits.FEWEST_FEATURES_OF_A_VIEW
    most = dict.fromkeys(names, least) | {"fine": 3 * least}
    if partner_rank < np.inf:  # trends are what wide data most often shares
        width = views.full_rank("trend")
        most["trend"] = width if width <= 8 * least else rank_for(n, width)
    return Bank(
        {name: views.features(name, int(max(most[name], room))) for name in names},
        views.device,
    )


def _flat_features(views: Views, name: str) -> Array:
    """One view as (rows, features)."""
    parts = views.features(name, rank_for(views.n, views.full_rank(name)))
    return np.hstack([part.reshape(views.n, -1) for part in parts])


class ViewPairs:
    """The z-scores of pairs of views on any orders, and their soft maximum."""

    is_adjustable, tol = False, 1e-3  # one function, in float32, scores every order

    def __init__(
        self,
        sides: list[Views],
        weights: Mapping[Pair, Any],
        blocks: Any = None,
    ) -> None:
        self.sides, self.weights, self.device = sides, weights, sides[0].device
        self.pairs = list(weights)
        self._parts: list[tuple[Any, bool]] = []  # each with whether x is what moves
        self._banks: tuple[Bank, ...] = ()  # of each side's dense views
        if TURNING in weights:
            self._parts.append((BlockProducts(sides[0], sides[1], blocks), False))
        if plain := [p for p in weights if {*SPARSE_VIEWS, *TURNING}.isdisjoint(p)]:
            (x, y) = sides
            (x_names, y_names) = (sorted(set(s)) for s in zip(*plain, strict=True))
            banks = (
                _bank(x, x_names, 1 + sum(map(y.full_rank, y_names))),
                _bank(y, y_names, 1 + sum(map(x.full_rank, x_names))),
            )
            self._banks = banks
            turned = banks[0].width < banks[1].width
            self._parts.append(
                (FeatureProducts(banks[turned], banks[not turned]), turned)
            )
        for own in (0, 1):
            if pairs := [pair for pair in weights if pair[own] in SPARSE_VIEWS]:
                names = [sorted(set(side)) for side in zip(*pairs, strict=True)]
                kernels = {name: sides[own].sparse_kernel(name) for name in names[own]}
                bank = _bank(sides[1 - own], names[1 - own], np.inf)
                self._parts.append((SparseProducts(kernels, bank), bool(own)))
        every = [
            p[::-1] if turned else p for part, turned in self._parts for p in part.pairs
        ]
        self._rows = [every.index(pair) for pair in weights]
        self.cost = sum(part.cost for part, _ in self._parts)
        both = np.array(list(weights.values()), float)
        # This keeps the statistic, and so its tolerance, above 0.
        both /= both[both > 0].min()
        self._log_weights = np.log(both.sum(axis=1))
        self.slopes = np.array(
            [1.0 if p in (*plain, TURNING) else _SPARSE_SLOPE for p in weights]
        )
        with np.errstate(divide="ignore"):
            self._log_shares = (np.log(both).T - self._log_weights)[:, :, None]
        self._means, self._spreads = np.zeros((len(both), 1)), np.ones((len(both), 1))

    @cached_property
    def heaviness(self) -> list[float]:
        """Of each side's heaviest dense view, or column of one."""
        return [max(b.views.heaviness, b.columns.heaviness) for b in self._banks]

    def tail_shape(self) -> TailShape:
        x, y = self.heaviness
        margin = 1 if self.sides[0].blocks is None else _MARGIN_OF_SPREADS
        return TailShape.of(margin * SCALE_OF_ONE, x, y, self.sides[0].n)

    def standardise_on(self, scores: Array) -> None:
        """With blocks the moments are unknown, and come from other orders' z-scores."""
        self._means, spreads = scores.mean(axis=1)[:, None], scores.std(axis=1)[:, None]
        # A rare order may be the only one to differ, and must still count.
        self._spreads = np.where(spreads > 1e-3, spreads, 1.0)

    def both_z_scores(self, orders: DeviceArray) -> Array:
        """Of whole views and of their columns, each by pair and then by order."""
        orders, count = self.device.put(orders), orders.shape[0]
        both, scores = (orders, inverse_rows(orders)), []
        for part, turned in self._parts:
            batches = slices(count, part.batch_size)
            joined = np.concatenate(
                [part.z_scores(both[turned][b, :]) for b in batches], 2
            )
            scores.append(joined.swapaxes(2, 3).reshape(2, -1, count))
        return np.hstack(scores)[:, self._rows]

    def z_scores(self, orders: DeviceArray) -> Array:
        """One row for each pair, and a column for each order."""
        scores = np.logaddexp(*(self.both_z_scores(orders) + self._log_shares))
        return (scores - self._means) / self._spreads

    def weighted(self, scores: Array) -> Array:
        """The logarithm of each pair's term in the sum."""
        return scores * self.slopes[:, None] + self._log_weights[:, None]

    def values(
        self, orders: DeviceArray, error: float = 0, *, single: bool = False
    ) -> Values:
        return Values(log_sum_exp(self.weighted(self.z_scores(orders))), True)

    def shares(self, pair: Pair, blocks: Array | None) -> Array:
        """Each row's part of the mean product of two views' centred kernels."""
        n, side = self.sides[0].n, int(pair[1] in SPARSE_VIEWS)
        own, other = (
            ("trend", "trend") if pair == TURNING else (pair[side], pair[1 - side])
        )
        features = _flat_features(self.sides[1 - side], other)
        if own in SPARSE_VIEWS:
            kernel = self.sides[side].sparse_kernel(own)
            smoothed = kernel.times(features[kernel.rows])[inverse(kernel.rows)]
            return np.vecdot(features, smoothed - smoothed.mean(axis=0)) / n**2
        partner = _flat_features(self.sides[side], own)
        if pair == TURNING and blocks is not None:  # a row meets only its own block
            products = (features[:, :, None] * partner[:, None]).reshape(n, -1)
            return np.vecdot(products, block_sums(products, blocks)[blocks]) / n**2
        return np.vecdot(features, partner @ (partner.T @ features)) / n**2

    def column_scores(self, pair: Pair, side: int) -> Array | None:
        """Each column's z-score against the other side's view, if its own can tell."""
        views, other, name = self.sides[side], self.sides[1 - side], pair[1 - side]
        if pair[side] not in COLUMN_VIEWS or not views.full_rank(pair[side]):
            return None
        if kernel := other.sparse_kernel(name) if name in SPARSE_VIEWS else None:
            moments = Moments(kernel.diagonal[:, None], kernel.squared_norm)
        else:
            partner = _flat_features(other, name)
            moments = Moments.of([partner[:, None]])
        scores = np.zeros(views.table.width)
        for columns, part in views.by_column(pair[side]):
            flat = (part := part[views.places]).reshape(views.n, -1)
            if kernel:
                placed = self.device.put(flat[kernel.rows], self.device.single)
                forms = to_numpy(kernel.forms(placed))
            else:
                forms = np.square(partner.T @ flat).sum(axis=0)
            means, scales = moments.against(Moments.of([part]), keeps_diagonal=True)
            own = ((forms.reshape(len(columns), -1).sum(1) - means) * scales)[0, 0]
            # A column may be read both ways.
            scores[columns] = np.maximum(scores[columns], own)
        return scores
