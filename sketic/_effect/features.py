"""A table's columns as features, whose inner products are the effect size's kernel."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np

from .._etic.marginal.kernel import Kernels
from .._input.blocks import centred_within
from .._input.columns import Columns
from .._input.encoding import dense_indicators, pool_levels, ranks
from .._utils import limits
from .._utils.arrays import Array
from .._views.shapes import MEDIAN_SQUARED_GAP, cosines

# A feature's shape. Above these, it is the number of its half waves along the ranks.
LEVEL, TREND, ENDS = 0, 1, 2
RISK, EARLY, LATER_WAVE = -1, -2, -3  # of a censored time, by its weight over time
POOLED = -1.0  # the level of a flag that stands for several rare ones
N_COSINES, _MOST_COSINES = 8, 128  # at a bandwidth of 1, and at any
_LOST = 0.002  # of the kernel's squared norm; four modes then hold it by default
_MODES_IN_PRODUCTS = 3  # of a number; the fourth holds under 1% of its kernel
_MOST_FACTORS = 6  # features of a column; the products of more levels weigh little
_GRID = 512  # ranks on which the kernel is balanced: four to the narrowest half wave


@dataclass(frozen=True, eq=False)
class Features:
    values: Array  # (features, rows) in float32, centred
    columns: Array  # (features,) the position of each one's column
    shapes: Array  # (features,)
    levels: Array  # (features,) for a ``LEVEL``, the value that it flags, or ``POOLED``

    @classmethod
    def joined(cls, parts: list[Features]) -> Features:
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))

    def take(self, picked: Array) -> Features:
        return Features(*(each[picked] for each in vars(self).values()))

    def take_rows(self, rows: Array | slice) -> Features:
        return replace(self, values=self.values[:, rows])


@cache
def kernel_modes(bandwidth: float = 1.0) -> Array:
    """ETIC's balanced kernel on uniform ranks, less its flat mode, as (modes, cosines).

    Each mode is an eigenfunction times the root of its eigenvalue. The first rises, and
    the second is high at both ends.
    """
    count = int(np.clip(N_COSINES / bandwidth**0.5, N_COSINES, _MOST_COSINES))
    places = (np.arange(_GRID) + 0.5) / _GRID
    distances = np.subtract.outer(places, places) ** 2 / MEDIAN_SQUARED_GAP
    kernel = Kernels.of(distances[None], bandwidth, np.full((1, _GRID), 1 / _GRID))
    waves = cosines(places, count) / _GRID
    variances, axes = np.linalg.eigh(waves @ kernel.matrices[0] @ waves.T)
    kept = np.cumsum(variances**2) > _LOST * (variances @ variances)
    modes = (axes[:, kept] * np.sqrt(variances[kept])).T[::-1]
    return np.float32(modes * np.sign(modes @ waves[:, -1])[:, None])


def rank_features(places: Array, modes: Array) -> Array:
    """The modes at ranks on [0, 1], along a new first axis. A missing rank gets 0."""
    waves = cosines(places.astype(np.float32, order="C"), modes.shape[1])
    features = np.tensordot(modes, waves, 1)
    features[:, np.isnan(places)] = 0
    return features


def level_height(modes: Array) -> np.float32:
    """Of a level's flag: two levels are then as far apart as two halves of a number."""
    low, high = rank_features(np.array([0.25, 0.75]), modes).T
    return np.float32(np.linalg.norm(high - low) / 2**0.5)


def flagged_levels(table: Columns, flags: Array, owners: Array) -> Array:
    """The value of the table that each of some (rows, flags) marks."""
    levels = np.full(len(owners), np.nan)  # a number has flags only for missing values
    for owner in np.unique(owners[table.categorical[owners]]):
        values, own = table.values[:, owner], np.flatnonzero(owners == owner)
        marks = flags[:, own]
        levels[own] = values[marks.argmax(axis=0)]
        distinct, counts = np.unique(values, return_counts=True)
        is_pooled = marks.sum(axis=0) > counts[np.searchsorted(distinct, levels[own])]
        levels[own[is_pooled]] = POOLED
    return levels


def column_features(
    table: Columns, modes: Array, blocks: Array | None = None
) -> Features:
    """Each number's modes, and a flag for each level and for a number's missing values.

    They come in the order of the columns, and are centred within any blocks.
    """
    table = replace(table, values=table.dense())
    numeric, n = np.flatnonzero(~table.categorical), len(table)
    flags, owners = dense_indicators(pool_levels(table))
    count = len(modes) * len(numeric)
    values = np.empty((count + len(owners), n), np.float32)
    numbers = values[:count].reshape(len(numeric), len(modes), n)
    for chunk in table.take(numeric).chunks() if count else []:
        places = ranks(table.values[:, numeric[chunk]]).T
        numbers[chunk] = rank_features(places, modes).swapaxes(0, 1)
    values[count:] = flags.T * level_height(modes)
    values -= values[:, :1].copy()  # so that a constant is exactly 0
    values -= values.mean(axis=1, dtype=float, keepdims=True).astype(np.float32)
    if blocks is not None:
        values = np.ascontiguousarray(centred_within(values.T, blocks).T)
    shapes = np.tile(TREND + np.arange(len(modes)), len(numeric))
    features = Features(
        values,
        np.append(numeric.repeat(len(modes)), owners),
        np.append(shapes, np.full(len(owners), LEVEL)),
        np.append(np.zeros(count), flagged_levels(table, flags, owners)),
    )
    if count and len(owners):
        return features.take(np.argsort(features.columns, kind="stable"))
    return features


def joint_features(features: Features) -> Array:
    """Of a variable of w columns with centred kernels k, as (features, rows).

    Its kernel is the product of each ``1 + k / w``, up to the terms in two columns.
    Those let an interaction count. Among many columns they weigh little, and are left
    out.
    """
    columns = np.unique(features.columns)
    if not 1 < len(columns) <= limits.MOST_COLUMNS_WITH_INTERACTIONS:
        return features.values
    factors = features.take(features.shapes <= _MODES_IN_PRODUCTS)
    own = [factors.values[factors.columns == column] for column in columns]
    own = [each for each in own if len(each) <= _MOST_FACTORS]
    if len(own) < 2:
        return features.values
    products = np.vstack([row * b for a, b in combinations(own, 2) for row in a])
    products /= np.float32(len(columns) ** 0.5)
    products -= products.mean(axis=1, keepdims=True)
    return np.vstack([features.values, products])
