"""The views of what is new in each row of one series."""

from dataclasses import replace

import numpy as np

from ..._input.encoding import ranks
from ..._utils.arrays import Array
from ..._views.shapes import leading
from ..adjusted import Side
from ..coordinates import Batch, Coordinates
from .past import Past

_NOISE_FREE = 1e-8  # of the mean squared step: errors under it are rounding
_ORDER_OF_WAVES = 6  # an autoregression that continues up to three pure waves
_MOST_LEVELS = 3  # principal components, of a side with more columns
# Times the median spread. The fit's own noise seldom carries a row past it.
_WIDEST_FULL_WEIGHT = 1.5


def with_own_level(past: Past, side: Coordinates) -> Past:
    """Also regressing on a smooth function of the side's own fitted level.

    In counts, in flags and wherever seasons multiply, the whole law of a row depends on
    the calendar through that one number.
    """
    if not (past.fit.seasons and side.targets.size):
        return past
    fitted = side.targets - past.fit.residuals(side.targets)
    levels = leading((fitted - fitted.mean(axis=0)).T, _MOST_LEVELS).T
    # Rounded, or rows with one level would be ranked by their rounding errors.
    return replace(past, fit=past.fit.with_curves(ranks(levels.round(6))))


def views(past: Past, side: Coordinates) -> Side:
    errors = side.errors(past.residuals)
    shocks = past.shocks(side.targets, errors)
    even = side.evened(shocks, side.log_sizes(shocks), past.shrunk_residuals)
    batches = side.batches(even, past.residuals)
    if past.fit.seasons and batches:
        weights = _weights(past, side, errors)
        batches = [_weighted(batch, weights[batch.columns]) for batch in batches]
    return Side.of(batches, _determined(past, side, errors), errors)


def _determined(past: Past, side: Coordinates, errors: Array) -> Array:
    """The columns that have no noise."""
    centred = side.targets - side.targets.mean(axis=0)
    # Splines only come near to a pure wave, which its own past predicts exactly.
    alone = past.autoregression.errors(centred, min(_ORDER_OF_WAVES, len(errors) // 8))
    steps = np.square(np.diff(centred, axis=0)).mean(axis=0)
    least = np.minimum(np.square(errors).mean(axis=0), np.square(alone).mean(axis=0))
    return np.setdiff1d(side.owners, side.owners[least > _NOISE_FREE * steps])


def _weights(past: Past, side: Coordinates, errors: Array) -> Array:
    """For each column and row: 1, or the inverse of its variance where the calendar
    makes that unusually large.

    Such rows are where a season is too steep for the fit, which then errs alike in both
    series.
    """
    sizes = np.abs(errors)
    # The floor keeps an error near 0 from counting as an outlier.
    logs = np.log(sizes + 0.2 * np.median(sizes, axis=0) + 1e-30)
    logs = past.shrunk_fit(logs)
    ratios = _WIDEST_FULL_WEIGHT * np.exp(np.median(logs, axis=0) - logs)
    totals = np.zeros((side.owners.max() + 1, len(errors)), np.float32)
    np.add.at(totals, side.owners, np.minimum(ratios, 1).T ** 2)
    return totals / np.bincount(side.owners).clip(1)[:, None].astype(np.float32)


def _weighted(batch: Batch, weights: Array) -> Batch:
    """The weights guard the level. They would only dilute the effect size."""
    own = {name: view * weights[:, None] for name, view in batch.views.items()}
    return replace(batch, views=own | {"effect": batch.views["effect"]})
