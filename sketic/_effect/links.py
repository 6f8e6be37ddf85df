"""Many columns against one target: each one's effect size, and its direction."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._etic.marginal.groups import Group
from .._input.blocks import block_sums
from .._input.columns import Columns
from .._input.encoding import pool_levels, row_codes
from .._utils.arrays import Array
from .features import (
    LEVEL,
    POOLED,
    Features,
    column_features,
    kernel_modes,
    level_height,
    rank_features,
)
from .size import Norms, effect_sizes

# Of the share that a column explains. If its trend, bend and spread each hold less, the
# link lies in finer waves.
_LEAST_SHARE_OF_A_SHAPE = 0.25
_WEIGHT_OF_SPREAD = 0.5  # a reader sees a change of level sooner than one of spread
# When higher values raise the risk.
_EARLY, _LATE = "early, not late", "late, not early"
_RIDGE = 1e-3  # of the trace; ties make a column's modes collinear


def whitening(sums: Array) -> Array:
    """For each (features, features) matrix of sums of products, the map that takes from
    every feature those before it, and scales it to a sum of squares of 1."""
    traces = np.trace(sums, axis1=-2, axis2=-1)[..., None, None]
    ridge = (_RIDGE * traces + 1e-30) * np.eye(sums.shape[-1])
    return np.linalg.inv(np.linalg.cholesky(sums + ridge))


class Described(NamedTuple):
    """A target, as ``Links`` takes it."""

    target: Columns
    features: Features
    n_free: float  # their degrees of freedom

    @classmethod
    def of(cls, target: Columns, blocks: Array | None) -> Described:
        n_free = len(target) - (1 if blocks is None else blocks.max() + 1)
        return cls(target, column_features(target, kernel_modes(), blocks), n_free)


class Links:
    """It takes the sums of products of the columns' features, in any number of parts.

    A number with missing values has two parts, its ranks and its flag. They are nearly
    uncorrelated, so their squared sums add.
    """

    def __init__(
        self, table: Columns, target: Columns, features: Features, n_free: float
    ) -> None:
        self.table, self.target, self.features = table, target, features
        self.n_free = max(n_free, 1)
        self._own = (features.values @ features.values.T).astype(float)
        self._norms = Norms.of(self._own)
        self._has_classes = features.shapes[0] == LEVEL
        if self._has_classes:  # each is set against all the others
            self._whitening = np.diag((self._own.diagonal() + 1e-30) ** -0.5)
        else:
            self._whitening = whitening(self._own)
        self._cross, self._chance, *totals = np.zeros((4, table.width))
        self._totals = Norms(*totals)
        self._strengths = np.zeros(table.width)  # squared correlations, of the words
        self._words = np.full(table.width, "", object)

    def add(
        self,
        columns: Array,
        cross: Array,
        own: Array,
        levels: Array | None = None,
        chance: Array | None = None,
    ) -> None:
        """``cross`` is (columns, their features, the target's), and ``own`` is that of
        their features with themselves. If these are flags, ``levels`` says of what."""
        norms = Norms.of(own)
        if chance is None:
            chance = norms.trace * self._norms.trace / self.n_free
        self._cross[columns] += np.square(cross, dtype=float).sum(axis=(1, 2))
        self._chance[columns] += chance
        for total, part in zip(self._totals, norms, strict=True):
            total[columns] += part
        if levels is None:
            strengths, words = self._of_numbers(whitening(own) @ cross)
        else:
            scales = own.diagonal(axis1=1, axis2=2).clip(1e-30)[:, :, None] ** -0.5
            strengths, words = self._of_levels(columns, scales * cross, levels)
        is_better = strengths > self._strengths[columns]
        self._strengths[columns[is_better]] = strengths[is_better]
        self._words[columns[is_better]] = words[is_better]

    def add_group(self, group: Group) -> None:
        """Numbers that screening has sorted, from its sums at their nodes."""
        by_row = np.pad(self.features.values.T, ((0, 1), (0, 0)))
        sums, counts = group.sums(by_row), group.n * group.kernels.weights
        modes, is_missing = kernel_modes(), np.isnan(group.places)
        parts: list[Any] = [
            (np.moveaxis(rank_features(group.places, modes), 0, 1), None)
        ]
        if is_missing.any():
            missing = np.full((len(group.columns), 1), np.nan)
            parts.append((is_missing[:, None] * level_height(modes), missing))
        for features, levels in parts:
            features = features - features @ counts[:, :, None] / group.n
            own = features * counts[:, None] @ features.mT
            own = np.broadcast_to(own, (len(sums), *own.shape[1:]))
            self.add(group.columns, features @ sums, own, levels)

    def add_numbers(self, columns: Array, blocks: Array | None) -> None:
        """From their rows, centred within any blocks."""
        if not len(columns):
            return
        x = column_features(self.table.take(columns), kernel_modes(), blocks)
        for is_flag in np.unique(x.shapes == LEVEL):
            part = x.take((x.shapes == LEVEL) == is_flag)
            owners = np.unique(part.columns)
            values = part.values.reshape(len(owners), -1, len(self.table))
            sums = values @ self.features.values.T, values @ values.mT
            self.add(columns[owners], *sums, part.levels[:, None] if is_flag else None)

    def add_category(self, column: int, blocks: Array | None) -> None:
        """From sums over its levels, so that no row needs a flag for each."""
        table = self.table.take([column])
        codes, values = row_codes(pool_levels(table).values), table.values[:, 0]
        blocks = np.zeros_like(codes) if blocks is None else blocks
        counts = sparse.csr_array((np.ones(len(codes)), (blocks, codes)))
        between = counts.T @ (counts / np.bincount(blocks)[:, None])
        own = np.diag(np.bincount(codes)) - between.toarray()
        levels = np.empty(len(own))
        levels[codes] = values
        levels[codes[np.abs(levels[codes] - values) > 0]] = POOLED
        cross = block_sums(self.features.values.T, codes)
        self.add(np.array([column]), cross[None], own[None], levels[None])

    def effect_sizes(self) -> Array:
        sums = self._cross, self._chance, self._totals, self._norms
        return effect_sizes(*sums, len(self.table))

    def directions(self, explained: Array) -> Array:
        """``explained`` is the share of the target that each column explains."""
        is_fine = self._strengths < _LEAST_SHARE_OF_A_SHAPE * explained
        return np.where(is_fine & ~self.table.categorical, "bends", self._words)

    def _of_numbers(self, cross: Array) -> tuple[Array, Array]:
        """From the sums of the columns' whitened modes."""
        squares = np.square(cross @ self._whitening.T)
        if self._has_classes:
            levels = self.features.levels
            distinct, counts = np.unique(self.target.values, return_counts=True)
            sizes = np.where(
                levels == POOLED, np.inf, np.interp(levels, distinct, counts)
            )
            names = np.array([self._class_name(level) for level in levels], object)
            words = [names[(cross[:, 0] / sizes).argmax(axis=1)], "spread", "bends"]
            parts = squares[:, :1], squares[:, 1:2], squares[:, 2:]
        elif self.target.is_censored:
            signs = (cross @ self._whitening.T)[:, :2, :2] > 0
            words = [
                np.where(signs[:, 0, 0], "higher risk", "lower risk"),
                np.where(signs[:, -1, 0], "risk at both ends", "risk in the middle"),
                "bends",
                np.where(signs[:, 0, 1], _EARLY, _LATE),
            ]
            parts = *(squares[:, s, :1] for s in np.s_[:1, 1:2, 2:]), squares[:, :1, 1:]
        else:
            words = [np.where(cross[:, 0, 0] > 0, "rises", "falls"), "bends", "spread"]
            spreads = _WEIGHT_OF_SPREAD * squares[:, :, 1:2]
            parts = squares[:, :1, :1], squares[:, 1:, :1], spreads
        strengths = np.array([part.sum(axis=(1, 2)) for part in parts])
        choices = np.array([np.broadcast_to(w, len(cross)) for w in words], object)
        return strengths.max(axis=0), np.choose(strengths.argmax(axis=0), choices)

    def _of_levels(
        self, columns: Array, cross: Array, levels: Array
    ) -> tuple[Array, Array]:
        """Each column's level that most clearly goes with a high target, or a class."""
        correlations = (cross @ self._whitening.T).round(6)
        squares = np.square(correlations).sum(axis=1)
        is_spread = np.zeros(len(columns), bool)
        if not self._has_classes:
            weight = 1 if self.target.is_censored else _WEIGHT_OF_SPREAD
            is_spread = weight * squares[:, 1:2].sum(axis=1) > squares[:, 0]
        words = []
        for column, own, flagged, is_second in zip(
            columns, correlations, levels, is_spread, strict=True
        ):
            own = own if self._has_classes else own[:, [int(is_second)]]
            row, place = np.unravel_index(own.argmax(), own.shape)
            where = f" where {level_name(self.table, column, flagged[row])}"
            is_high = own[row, place] > 0
            if self._has_classes:
                word = self._class_name(float(self.features.levels[place])) + where
            elif not self.target.is_censored:
                word = "spread" if is_second else ("high" if is_high else "low") + where
            elif is_second:
                word = f"{_EARLY if is_high else _LATE},{where}"
            else:
                word = ("higher risk" if is_high else "lower risk") + where
            words.append(word)
        return squares.sum(axis=1), np.array(words, object)

    def _class_name(self, level: float) -> str:
        return level_name(self.target, 0, level)


def level_name(table: Columns, column: int, value: float, quote: str = "") -> str:
    """What a user calls this value of a column."""
    if np.isnan(value):
        return "missing"
    if np.isinf(value):
        return "present"
    labels = table.levels and table.levels[column]
    if labels and value == POOLED:
        return "rare"
    label = labels[int(value)] if labels else f"{value:g}"
    return f"{quote}{label}{quote}" if labels and isinstance(label, str) else str(label)
