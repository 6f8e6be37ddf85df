"""A variable as columns to regress, and as views of what the regression leaves.

=======  =============================================================================
trend    The normal score of the residual; the residual of a flag or of a level
spread   Its square
shape    Those, and two waves along the residual's ranks
fine     Those, and four more waves
bends    Three waves along the ranks of the column itself
waves    Eight such waves
values   The winsorised values, as in Cox's test; only against censored times
effect   The effect size's features of the residual's ranks
=======  =============================================================================

A column with many ties keeps its own ranks: the order of the residuals among its ties
would be a function of Z. Every view is regressed once more.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from .._effect.features import (
    LEVEL,
    N_COSINES,
    TREND,
    Features,
    flagged_levels,
    kernel_modes,
    level_height,
    rank_features,
)
from .._input.columns import Columns
from .._input.encoding import dense_indicators, fill_gaps, n_indicators, pool_levels
from .._input.survey import Survey
from .._utils import limits
from .._utils.arrays import Array
from .._views.shapes import cosines, tamed, to_unit

Residuals = Callable[[Array], Array]

_N_BENDS = 3
_MOST_GUIDES = 4  # targets of a side that the regression follows one by one
_WIDEST_SPREAD = 2.5  # as a normal score; further out one row would count for too many
# Of a feature's variance. With less left it is mostly error, and is not scaled up.
_LEAST_VARIANCE = 0.0025


@dataclass(frozen=True, eq=False)
class Batch:
    """Columns whose views have one shape: (columns, features, rows), in float32."""

    columns: Array
    views: dict[str, Array]
    # Of flags, as (columns, features): the value that each marks, as in ``Features``;
    # infinity for a number of two values, whose flag is its trend.
    levels: Array | None = None
    shapes: dict[str, list[int]] | None = None  # of each view's features, if censored

    def take(self, picked: Array | slice) -> Batch:
        views = {name: view[picked] for name, view in self.views.items()}
        levels = None if self.levels is None else self.levels[picked]
        return Batch(self.columns[picked], views, levels, self.shapes)

    def features(self, name: str) -> Features:
        """One view, with what each of its features shows. Flags have their trend for
        any view that they lack."""
        view = self.views[name if name in self.views else "trend"]
        count, size, n = view.shape
        levels = np.zeros(count * size) if self.levels is None else self.levels.ravel()
        if self.shapes is not None:
            shapes = np.array(self.shapes[name])
        elif self.levels is not None:
            shapes = np.where(np.isinf(levels), TREND, LEVEL)
        else:
            shapes = np.tile(TREND + (name == "spread") + np.arange(size), count)
        values = view.reshape(-1, n)
        if self.levels is None and name in ("bends", "waves"):  # the first cosine falls
            values = np.where(shapes[:, None] == TREND, -values, values)
        return Features(values, self.columns.repeat(size), shapes, levels)


class Coordinates:
    """``targets`` has the numbers, and then flags for levels and gaps."""

    def __init__(
        self, table: Columns, survey: Survey, shortest_run: float = 0.02
    ) -> None:
        """A column is tied if it has many rows in runs of over this share of them."""
        self.survey = survey
        values = table.dense()[:, ~table.categorical]
        varies = np.fmax.reduce(values) > np.fmin.reduce(values)
        self.numeric = np.flatnonzero(~table.categorical)[varies]
        values = values[:, varies]
        self.gaps, self.places = np.isnan(values), survey.ranks(values)
        self.values = fill_gaps(values, is_ranked=False)
        scores = survey.standardised(ndtri(fill_gaps(self.places, is_ranked=True)))
        flags, owners = dense_indicators(pool_levels(table, always=True))
        varies = flags.sum(axis=0) < len(table)
        self.owners = np.append(self.numeric, owners[varies])
        self.targets = np.hstack([scores, flags[:, varies]])
        levels = flagged_levels(table, flags[:, varies], owners[varies])
        self._levels = np.append(np.full(len(self.numeric), np.inf), levels)
        self.variances = survey.mean((self.targets - survey.mean(self.targets)) ** 2)
        ordered = np.sort(values.T)
        reach = max(int(len(values) * shortest_run + 1e-9), 1)
        n_tied = np.count_nonzero(ordered[:, reach:] == ordered[:, :-reach], axis=1)
        self.is_tied = n_tied > 0.05 * (len(values) - self.gaps.sum(axis=0))
        n_values = 1 + np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1)
        self.is_flag = n_values == 2
        # Three waves span every function of four values, so such columns need no more.
        self._has_few_values = self.is_tied & (n_values <= 1 + _N_BENDS)

    @staticmethod
    def n_bytes(tables: Sequence[Columns]) -> float:
        """Roughly the most that these take on their way to views."""
        flags = sum(
            n_indicators(table).clip(max=limits.MOST_LEVELS).sum() for table in tables
        )
        return len(tables[0]) * (
            320.0 * sum(table.width for table in tables) + 60 * flags
        )

    @property
    def numbers(self) -> Array:
        return self.targets[:, : len(self.numeric)]

    @property
    def untied(self) -> Array:
        return np.flatnonzero(~self.is_tied)

    def keep_own_ranks(self) -> None:
        """For every column, as for those with many ties."""
        self.is_tied[:] = True

    def as_given(self) -> Array:
        """The targets in the user's units, for the user's regressor."""
        return np.hstack([self.values, self.targets[:, len(self.numeric) :]])

    def subtract(self, predictions: Array) -> None:
        """Take the errors of another regression of ``as_given`` for the targets."""
        values = self.as_given()
        spreads = np.sqrt(self.survey.mean((values - self.survey.mean(values)) ** 2))
        self.targets = (values - predictions) * (np.sqrt(self.variances) / spreads)
        # The other views of a tied column would bypass that regression.
        self.is_flag = self.is_flag | self.is_tied

    def log_sizes(self, errors: Array) -> Array:
        """What tells each number's spread. Tied ones have that of their own scores."""
        errors = np.where(self.is_tied, self.numbers, errors[:, : len(self.numeric)])
        return log_magnitudes(errors, self.survey)

    def evened(self, errors: Array, sizes: Array, residuals: Residuals) -> Array:
        """The errors, each number's over the fit of its ``log_sizes``."""
        even, logs = errors.copy(), sizes[:, self.untied]
        even[:, self.untied] /= np.exp(logs - residuals(logs))
        return even

    def raw(self) -> Array:
        return self.survey.standardised(tamed(self.values))

    @cached_property
    def _scales(self) -> tuple[Array, Array]:
        """The untied numbers as (4, n, columns): normal scores, winsorised values,
        logarithms and values. And each scale's log Jacobian up to a constant, as the
        mean logarithm of the spacings between its sorted values."""
        values = self.values[:, self.untied]
        raw = tamed(values)
        logs = np.log(np.where(values.min(axis=0) > 0, values, np.exp(raw)))
        others = (
            self.survey.standardised(v) for v in (raw, to_unit(logs), to_unit(values))
        )
        scales = np.array([self.numbers[:, self.untied], *others])
        reach = max(int(len(values) ** 0.5 / 2), 1)
        ordered = np.sort(scales.mT)
        ordered = np.pad(ordered, ((0, 0), (0, 0), (reach, reach)), "edge")
        spacings = ordered[..., 2 * reach :] - ordered[..., : -2 * reach]
        return scales, np.log(spacings + 1e-9).mean(axis=2)

    def rescale(self, residuals: Residuals) -> None:
        """Put each untied number on the scale with the highest normal likelihood."""
        if not len(self.untied):
            return
        scales, slopes = self._scales
        errors = self.survey.mean(residuals(np.hstack(list(scales))) ** 2)
        likelihoods = slopes - np.log(errors.reshape(slopes.shape) + 1e-30) / 2
        best = likelihoods.round(6).argmax(axis=0)
        self.numbers[:, self.untied] = scales[best, :, np.arange(len(best))].T

    @property
    def guides_itself(self) -> bool:
        return len(self.owners) <= _MOST_GUIDES

    def guides(self, residuals: Residuals) -> tuple[Array, Array]:
        """The (n, count) targets that the regression follows, and which are tied.

        Of many it takes the two that are fitted best, and the first principal component
        of their residuals, which holds any pattern that several of them share.
        """
        is_tied = np.ones(len(self.owners), bool)
        is_tied[: len(self.numeric)] = self.is_tied
        if self.guides_itself:
            return self.targets, is_tied
        left = self.errors(residuals)
        spreads = np.sqrt(self.survey.mean(left**2) + 1e-12)
        best = np.argsort((spreads**2 / self.variances).round(4), kind="stable")[:2]
        left /= spreads
        way = left.T @ left[:, best[0]]
        for _ in range(4):  # the power method
            way = left.T @ (left @ (way / (np.linalg.norm(way) + 1e-30)))
        common = self.survey.standardised(self.targets @ (way / spreads))
        return np.c_[self.targets[:, best], common], np.append(is_tied[best], True)

    def errors(self, residuals: Residuals) -> Array:
        """The targets' residuals. A gap moves to its fit, and so pulls on nothing."""
        for _ in range(3 * bool(self.gaps.any())):
            self.numbers[self.gaps] -= residuals(self.numbers)[self.gaps]
        return residuals(self.targets)

    def batches(self, errors: Array, residuals: Residuals) -> list[Batch]:
        """``errors`` are the targets' residuals, with the numbers' evened out."""
        batches, count = [], len(self.numeric)
        for is_picked, views_of in (
            (~self._has_few_values, self._views),
            (self._has_few_values, self._views_of_few_values),
        ):
            if len(shaped := np.flatnonzero(is_picked & ~self.is_flag)):
                views = views_of(shaped, errors[:, shaped], residuals)
                batches.append(Batch(self.numeric[shaped], views))
        is_flag = np.append(self.is_flag, np.ones(len(self.owners) - count, bool))
        if not is_flag.any():
            return batches
        flags = residuals(errors[:, is_flag].astype(np.float32)).T
        owners = self.owners[is_flag]
        sizes, heights = np.bincount(owners)[owners], self._heights()[is_flag]
        for size in np.unique(sizes):
            picked = np.flatnonzero(sizes == size)
            picked = picked[np.argsort(owners[picked], kind="stable")]
            view = flags[picked].reshape(-1, size, len(errors))
            # Evened out only in part: scaling rare levels up would make outliers.
            variances = self.survey.mean(view.T**2).T[:, :, None]
            views = {"effect": view * heights[picked].reshape(-1, size, 1)}
            views["trend"] = view / np.sqrt(
                variances + variances.mean(1)[:, None] + 1e-9
            )
            views["trend"] *= np.float32(2**0.5)
            levels = self._levels[is_flag][picked].reshape(-1, size)
            batches.append(Batch(owners[picked[::size]], views, levels))
        return batches

    def with_values(self, batch: Batch, residuals: Residuals) -> Batch:
        """The batch with one more view, if it is of numbers."""
        if batch.levels is not None:
            return batch
        picked = np.searchsorted(self.numeric, batch.columns)
        values = self.survey.standardised(tamed(self.values[:, picked]))
        view = self._whitened(residuals(values.astype(np.float32)).T[:, None])
        return replace(batch, views=batch.views | {"values": view})

    def _heights(self) -> Array:
        """What takes each target that is a flag to the effect size's scale."""
        heights = np.full(len(self.owners), level_height(kernel_modes()))
        # A number of two values stands for two levels. It has been standardised, and
        # its ranks differ by a half.
        flags = np.flatnonzero(self.is_flag)
        heights[flags] *= 2**1.5 * np.nanstd(self.places[:, flags], axis=0)
        return heights

    def _views(self, picked: Array, errors: Array, residuals: Residuals) -> dict:
        is_tied, own = self.is_tied[picked], self.places[:, picked]
        places, scores, trend = own, self.targets[:, picked], errors
        if has_untied := not is_tied.all():
            places, left = own.copy(), np.where(self.gaps[:, picked], np.nan, errors)
            places[:, ~is_tied] = self.survey.ranks(left[:, ~is_tied])
            scores = np.where(is_tied, scores, ndtri(places))
            trend = np.where(is_tied, errors, scores)
        count = 2 + (1 + has_untied) * N_COSINES
        features = np.empty((count, *scores.T.shape), np.float32)
        for start, ranked in zip(
            range(2, count, N_COSINES), (places, own), strict=False
        ):
            waves = features[start : start + N_COSINES]
            cosines(np.ascontiguousarray(ranked.T, np.float32), N_COSINES, waves)
        features = self._regressed(picked, features, trend, scores, residuals)
        fine = self._whitened(features[:, np.r_[:2, 4 : 2 + N_COSINES]])
        waves = self._whitened(features[:, -N_COSINES:])
        return _named(fine, waves, kernel_modes() @ features[:, 2 : 2 + N_COSINES])

    def _views_of_few_values(
        self, picked: Array, errors: Array, residuals: Residuals
    ) -> dict:
        """The effect size's modes serve as the waves, with a cosine's sign."""
        modes, scores = kernel_modes(), self.targets[:, picked]
        features = np.empty((2 + len(modes), *scores.T.shape), np.float32)
        features[2:] = rank_features(self.places[:, picked].T, modes)
        features = self._regressed(picked, features, errors, scores, residuals)
        waves = self._whitened(features[:, 2 : 2 + _N_BENDS])
        waves[:, ::2] *= -1
        return _named(self._whitened(features[:, [0, 1, 4]]), waves, features[:, 2:])

    def _regressed(
        self,
        picked: Array,
        features: Array,
        trend: Array,
        scores: Array,
        residuals: Residuals,
    ) -> Array:
        """Put the trend and the spread first among (features, columns, rows). Returns
        the residuals of them all as (columns, features, rows)."""
        gaps = self.gaps[:, picked].T
        features[0] = trend.T
        features[1] = np.minimum(np.abs(scores.T), _WIDEST_SPREAD) ** 2 / 1.3
        if gaps.any():
            features[:, gaps] = 0
            features[1][gaps] = 0.75  # its mean
        flat = features.reshape(-1, self.survey.n).T
        return residuals(flat).T.reshape(features.shape).swapaxes(0, 1)

    def _whitened(self, features: Array) -> Array:
        """Each feature less those before it."""
        weighted = self.survey.weighted(features.T, 1).T
        grams = (weighted @ features.mT).astype(float) / self.survey.n
        grams += _LEAST_VARIANCE * np.eye(grams.shape[1])
        return np.linalg.inv(np.linalg.cholesky(grams)).astype(np.float32) @ features


def _named(fine: Array, waves: Array, effect: Array) -> dict[str, Array]:
    """The views of this module's table."""
    return {
        "trend": fine[:, :1],
        "spread": fine[:, 1:2],
        "shape": fine[:, :4],
        "fine": fine,
        "bends": waves[:, :_N_BENDS],
        "waves": waves,
        "effect": effect,
    }


def log_magnitudes(errors: Array, survey: Survey) -> Array:
    """``log(|error| + a fifth of its mean)``, whose regression gives the spread."""
    sizes = np.abs(errors)
    return np.log(sizes + 0.2 * survey.mean(sizes) + 1e-30)
