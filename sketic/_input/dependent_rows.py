"""Telling series from rows that can be exchanged."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from .._utils.arrays import Array, to_dense
from .blocks import centred_within
from .columns import Columns
from .encoding import fill_gaps, n_distinct, ranks

if TYPE_CHECKING:
    from .study import Regression, Study

_MOST_ROWS, _MOST_COLUMNS = 5000, 20  # that are looked at
_FAR = 10  # rows apart
# The share of rows nearer to the next than to a far one, less the share that are not.
# Sorted classes of 40 rows stay under it, and an autocorrelation of 0.6 is over it.
_LEAST_CLOSENESS = 0.25
_LEVEL = 1e-4  # at which a side with a time index counts as autocorrelated
_LEAST_INFLATION = 0.1  # of a statistic's variance; it turns a level of 0.05 into 0.06
_CURE = (
    "so an ordinary test would find dependence where there is none. Use TimeSeriesTest"
)


def check_exchangeable(study: "Study", regression: "Regression | None") -> None:
    """Refuse series with a time index, and warn of those without."""
    index, n = study.time, study.survey.n
    if n < 2 * _FAR:
        return
    is_timed = index is not None and index.nunique() > 0.9 * len(index)
    order = (index.argsort() if is_timed else np.arange(n))[:_MOST_ROWS]
    step = -(-study.table.width // _MOST_COLUMNS)
    sides = [
        t.take(range(0, t.width, -(-t.width // _MOST_COLUMNS))) for t in study.tables
    ]
    if len(sides) == 1:
        sides = [study.table.take([c]) for c in range(0, study.table.width, step)]
    is_regressed = study.given.width and study.cells is None
    blocks = study.cells if study.given.width and not is_regressed else study.blocks

    def are_alike(parts: list[Array]) -> bool:
        if is_timed:
            return _are_autocorrelated(parts)
        return sum(map(_has_close_neighbours, parts)) > 1

    parts = [_part(side, order, blocks) for side in sides]
    if is_regressed:
        design = np.column_stack(
            [np.ones(len(order)), ranks(study.given.values[order])]
        )
        parts = [p - design @ np.linalg.lstsq(design, p)[0] for p in map(ranks, parts)]
    if not are_alike(parts):
        return
    if is_regressed and regression:
        left = regression(replace(study, tables=tuple(sides)))
        if not are_alike([each[order] for each in left if each.size]):
            return
    if is_timed:
        raise ValueError(
            f"These are series: they have a time index and are autocorrelated, {_CURE}."
        )
    if not any(_is_sorted(_part(side, order)) for side in sides):
        warnings.warn(
            f"Neighbouring rows are alike in both variables, as in a series, {_CURE}. "
            "For repeated measures, pass groups= to ConditionalTest. If the order "
            "of the rows means nothing, shuffle them.",
            UserWarning,
            stacklevel=4,
        )


def _part(side: Columns, order: Array, blocks: Array | None = None) -> Array:
    """Some rows, without the blocks' own effect."""
    raw = to_dense(side.values[order])
    raw = fill_gaps(raw, is_ranked=False) / 4  # so that no difference overflows
    if blocks is None:
        return raw
    codes = np.unique(blocks[order], return_inverse=True)[1]
    return centred_within(ranks(raw), codes)


def _has_close_neighbours(values: Array) -> bool:
    # Not always the same distance, or rows that cycle through sites could fall in step.
    rows = np.arange(len(values) - _FAR - 2)
    others = rows + _FAR + np.random.default_rng(0).integers(-2, 3, len(rows))
    near, far = (np.abs(values[each] - values[rows]) for each in (rows + 1, others))
    signs = np.sign(far - near)
    totals, counts = signs.sum(axis=0), np.count_nonzero(signs, axis=0)
    chance = (3 + np.log(values.shape[1]) / 3) * np.sqrt(counts)
    return bool((totals > np.maximum(chance, _LEAST_CLOSENESS * counts)).any())


def _is_sorted(values: Array) -> bool:
    """Whether a column rises or falls throughout, or has each value in one run."""
    steps = np.sign(np.diff(values, axis=0))
    n_steps = np.count_nonzero(steps, axis=0)
    n_values = n_distinct(values)
    is_grouped = (n_steps < n_values) & (2 * n_values < len(values))
    is_monotone = np.abs(steps.sum(axis=0)) > 0.95 * n_steps
    return bool((is_monotone | is_grouped & (n_steps > 0)).any())


def _are_autocorrelated(sides: list[Array]) -> bool:
    """Whether two sides are, in level or in spread, by enough to matter together."""
    found: list[Array] = []
    for values in sides:
        n, places = len(values), ranks(values) - 0.5
        features = np.hstack([places, places**2])
        features -= features.mean(axis=0)
        features /= np.maximum(np.linalg.norm(features, axis=0), 1e-9)
        lags = np.arange(1, min(24, n // 5) + 1)
        own = np.array([np.vecdot(features[k:].T, features[:-k].T) for k in lags])
        # Ljung and Box's test, over the first lag, the first few, and all.
        totals = n * (n + 2) * np.cumsum(own**2 / (n - lags)[:, None], axis=0)
        ends = np.array([0, 3, len(lags) - 1])
        pvalues = chdtrc(lags[ends, None], totals[ends]).min(axis=0)
        own = own[:, pvalues * values.shape[1] < _LEVEL]
        if any((2 * own.T @ other > _LEAST_INFLATION).any() for other in found):
            return True
        found.append(own)
    return False
