"""Views: several ways to look at one variable, each a kernel that costs linear time.

=========  =========================================================================
trend      Linear in each column's normal scores, and in a category's levels
spread     Linear in the squares of those scores
radius     Linear in the rank of a row's distance from the centre
fine       The sum over columns of a narrow kernel on that column's ranks
finest     The same, as narrow as the rows allow; only for a few columns
transport  ETIC's balanced kernel on the raw values, at its default bandwidth
rung1..3   The ladder: that kernel at three narrower bandwidths
near       A graph of each row's few nearest neighbours
=========  =========================================================================

They are built on the sorted rows, so nothing in them depends on the rows' order.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from .._etic.marginal.kernel_features import KernelFeatures, lift
from .._etic.marginal.support import PointSet
from .._etic.marginal.variable import Variable
from .._input.blocks import centred_within
from .._input.encoding import as_points, is_two_valued, pool_levels, ranks, row_codes
from .._input.missing import with_missing_flags
from .._utils import limits
from .._utils.arrays import Array, inverse, slices
from .ladder import Rung, rung_features
from .neighbors import NeighborGraph, Neighbors
from .shapes import cosine_heights, cosines, tamed

COLUMN_VIEWS = "trend", "spread", "fine", "finest"
_WITH_LEVELS = "trend", "fine"  # the others leave categories out
# The centres of each rung. Other such ladders had the same power on random models.
RUNGS = {"rung1": 32, "rung2": 96, "rung3": 288}
SPARSE_VIEWS = *RUNGS, "near"  # they are held as sparse matrices, not as dense features
# The decay over neighbours, and how many of them hold 99% of the squared norm.
NEAR_DECAY, N_NEIGHBORS = 1.5, 4
_LEAST_TAMED_VARIANCE = 0.01  # on [0, 1]: a flag that is rarer than 1% has less
# A Gaussian kernel on ranks, reflected at their ends, is a sum of cosines. These are
# its bandwidth, and how many cosines hold 99% of its squared norm.
_COSINES = {"fine": (0.125, 8)}
_MOST_FINEST = 32  # cosines over all the columns, with equal weights
_LEAST_VARIANCE = 0.1  # of a continuous column's: scaling rare flags up makes outliers
_RARE_COUNT = 5  # a level with fewer rows is not scaled up in full, for the same reason
# As powerful as the whole kernel.
_TRANSPORT = KernelFeatures(64, 32, 0.05, np.float32, has_diagonal=False)
_MOST_LEVELS_WITHOUT_ORDER = 10  # more, if they are numbers as text, are ranked too
_MOST_LEVELS_OF_A_LABEL = 32  # a wider category's trend may be cut short or pooled


class Views:
    """One variable's views. Features are float32, and centred within any blocks."""

    def __init__(
        self, variable: Variable, blocks: Array | None, n_planned: int = 0
    ) -> None:
        """For a subsample, ``n_planned`` has the rows of the whole, so that both keep
        as many features."""
        columns, self.owners = with_missing_flags(variable.dense_columns())
        variable = replace(variable, columns=columns)
        self.keys = row_codes(columns.values)
        order = np.lexsort([self.keys] if blocks is None else [self.keys, blocks])
        self.places, self.n = inverse(order), len(order)
        self.n_planned = n_planned or self.n
        self.blocks = None if blocks is None else blocks[order]
        self.variable, self.device = variable.take_rows(order), variable.device
        self._unpooled = self.variable.dense_columns()
        self.table = pool_levels(self._unpooled)
        n_codes = self._unpooled.values.max(axis=0) + 1 if self.table.dual.any() else 0
        is_ordered = self.table.dual & (n_codes > _MOST_LEVELS_WITHOUT_ORDER)
        self.numeric = np.flatnonzero(~self.table.categorical | is_ordered)
        # With the root of n cosines, a z-score still grows as the root of n.
        count = min(int(self.n**0.5), _MOST_FINEST // max(len(self.numeric), 1))
        self._cosines = _COSINES | {
            "finest": (0.0, count * (count > _COSINES["fine"][1]))
        }

    @cached_property
    def _points(self) -> Variable:
        return replace(self.variable, columns=as_points(self.variable.columns))

    @cached_property
    def _ranks(self) -> Array:
        return ranks(self._unpooled.take(self.numeric).values)

    @cached_property
    def _scaled_sites(self) -> PointSet:
        """The rows with each number winsorised and scaled to a variance of 1.

        One narrow bandwidth then suits all the columns, whatever their units.
        """
        values = self.table.values.copy()
        numbers = tamed(self._unpooled.values[:, self.numeric])
        variances = np.maximum(numbers.var(axis=0), _LEAST_TAMED_VARIANCE)
        values[:, self.numeric] = numbers / np.sqrt(variances)
        is_level = ~np.isin(np.arange(self.table.width), self.numeric)
        columns = as_points(replace(self.table, values=values, categorical=is_level))
        options = replace(self.variable.options, scale=1.0)  # a rung finds its own
        scaled = Variable(columns, options, self.variable.seed)
        return scaled.support().as_points()

    @cached_property
    def is_label(self) -> bool:
        """Whether it is one flag, or one category of a few levels."""
        if self.table.width > 1:
            return False
        if len(self.numeric):
            return bool(is_two_valued(self._unpooled.values).all())
        return bool(self.keys.max() < _MOST_LEVELS_OF_A_LABEL)

    def has(self, name: str) -> bool:
        """Whether this view exists here, and differs from the coarser ones."""
        if name in COLUMN_VIEWS:
            return self.full_rank(name) > 0
        if name not in RUNGS:
            return True
        sites = self._scaled_sites
        if sites.metric == "categorical":  # no level is nearer than another
            return False
        # A rung that is short of sites takes them all, and so nears the one before it.
        return name == "rung1" or 2 * len(sites.counts) >= RUNGS[name]

    @cached_property
    def _graph(self) -> NeighborGraph:
        sites = self._points.support().as_points()
        neighbors = Neighbors.of(sites, N_NEIGHBORS, self.places)
        return NeighborGraph(neighbors, NEAR_DECAY, N_NEIGHBORS, self.device)

    def sparse_kernel(self, name: str) -> NeighborGraph | Rung:
        if name not in RUNGS:
            return self._graph
        sites = self._scaled_sites
        features = rung_features(sites, RUNGS[name], self.variable.rng())
        rows = self._graph.rows
        return Rung(features[sites.index[self.places[rows]]], rows, self.device)

    def full_rank(self, name: str) -> int:
        if name not in COLUMN_VIEWS:
            return 1 if name == "radius" else int(_TRANSPORT.rank)
        n_levels = self.table.values[:, self.table.categorical].max(axis=0) + 1
        per_number = self._cosines[name][1] if name in self._cosines else 1
        return int(
            per_number * len(self.numeric) + n_levels.sum() * (name in _WITH_LEVELS)
        )

    def features(self, name: str, most: int) -> list[Array]:
        """At most this many, in parts of shape (the caller's rows, columns, features).

        They are exact if so few can be. Otherwise all the columns count as one.
        """
        if name in COLUMN_VIEWS and 0 < self.full_rank(name) <= most:
            parts = [part[self.places] for _, part in self._of_numbers(name)]
            return parts + (self._placed_levels if name in _WITH_LEVELS else [])
        if not self.full_rank(name):
            features: Array = np.zeros((self.n, 1))
        elif name == "radius":
            sites = self._points.support().as_points()
            radii = np.vecdot(sites.points, sites.points) * (
                sites.metric != "categorical"
            )
            # In float32, so that rounding does not part rows that mirror each other.
            features = ranks(
                (radii / (radii.max() or 1)).astype(np.float32)[sites.index, None]
            )
        elif name == "transport":
            support = self._points.support()
            features = _TRANSPORT.of(
                support, 1.0, True, self.variable.rng(), self.device
            )[0]
            features = features[support.index]
        else:  # Nyström's method, which is still exact if it can take every row
            rows = self.variable.rng().choice(self.n, min(most, self.n), replace=False)
            kernel = np.zeros((self.n, len(rows)), np.float32)
            for _, part in self.by_column(name):
                kernel += (flat := part.reshape(self.n, -1)) @ flat[rows].T
            to_features = lift(kernel[rows].astype(float), np.ones(len(rows)))
            features = kernel @ to_features.astype(np.float32)
        return [self._centred(features)[self.places, None]]

    def by_column(self, name: str) -> Iterator[tuple[Array, Array]]:
        """Some columns' positions, and their (sorted rows, columns, features)."""
        yield from self._of_numbers(name)
        if name in _WITH_LEVELS:
            yield from self._of_levels()

    @cached_property
    def _placed_levels(self) -> list[Array]:
        """One copy, which several views share."""
        return [part[self.places] for _, part in self._of_levels()]

    def _of_numbers(self, name: str) -> Iterator[tuple[Array, Array]]:
        for part in slices(len(self.numeric), 2 * limits.BATCH_ELEMENTS / self.n):
            places = self._ranks[:, part]
            if name in self._cosines:
                heights = cosine_heights(*self._cosines[name])
                waves = cosines(places.astype(np.float32), len(heights))
                features = np.moveaxis(waves, 0, -1) * heights
            else:
                scores = ndtri(places)[:, :, None]
                features = scores if name == "trend" else scores**2 / np.sqrt(2)
            yield self.numeric[part], self._standardised(features)

    def _of_levels(self) -> Iterator[tuple[Array, Array]]:
        for column in np.flatnonzero(self.table.categorical):
            codes = self.table.values[:, column].astype(np.intp)
            levels = codes[:, None, None] == np.arange(codes.max() + 1)
            # Over the root of its count, each level weighs alike, as in chi-squared.
            counts = np.bincount(codes)
            heights = (counts + _RARE_COUNT) ** -0.5
            # Many levels would otherwise count for less than one number.
            variances = counts * heights**2
            n_modes = max(variances.sum() ** 2 / (variances @ variances) - 1, 1)
            features = levels * np.float32(heights * self.n**0.5)
            yield (
                np.array([column]),
                self._standardised(features) * np.float32(n_modes**0.25),
            )

    def _centred(self, features: Array) -> Array:
        flat = np.ascontiguousarray(features, np.float32).reshape(self.n, -1)
        flat = flat - flat[0]  # so that a constant is exactly 0
        if self.blocks is None:
            flat -= flat.mean(axis=0, dtype=float).astype(np.float32)
        else:
            flat = centred_within(flat, self.blocks)
        return flat.reshape(features.shape)

    def _standardised(self, features: Array) -> Array:
        features = self._centred(features)
        variances = np.einsum("ijk,ijk->j", features, features) / self.n
        features /= np.sqrt(np.maximum(variances, _LEAST_VARIANCE))[:, None]
        return features
