"""Every column against a target, on a time index: the series test in batches."""

from dataclasses import replace

import numpy as np

from .._input.autocorrelation import profile
from .._input.columns import Columns
from .._input.series import series_of
from .._input.study import Study
from .._input.survey import Survey
from .._residuals.adjusted import Side
from .._residuals.coordinates import Coordinates
from .._residuals.residual_pairs import WEIGHTS, single_views
from .._residuals.series.lag_products import LagProducts
from .._residuals.series.pair import SeriesPair
from .._residuals.series.search import Seasons
from .._residuals.series.views import views
from .._utils import limits
from .._utils.arrays import Array, slices
from .._utils.parallel import Workers
from .._utils.threads import one_blas_thread
from .._utils.warning import warn
from .evidence import Evidence
from .residual_screen import residual_links, store_explained, store_log_pvalues

_FEWEST_ROWS, _N_LAGS = 20, 24  # in which autocorrelation can show, and that are tried
# For the target to count as a series. Higher than for a refusal, since independent rows
# that are taken for series lose only a little power.
_LEVEL = 0.005
_CLEAR_MERIT = 0  # of a season; far fewer than ``_LEVEL`` of independent rows reach it
_MOST_NAMES = 5


def follows_time(study: Study, target: Columns) -> bool:
    """Whether a target is autocorrelated in its level or its spread, or has a trend or
    a season. If not, its rows can be exchanged, whatever the columns do."""
    if (n := len(target)) < _FEWEST_ROWS:
        return False
    sides = series_of(replace(study, tables=(target,)))
    side = Coordinates(sides[0].table, Survey(n))
    if not side.targets.size:
        return False
    features = np.hstack([side.targets, np.abs(side.numbers)])
    found = profile(
        features, np.zeros(n, int), min(_N_LAGS, n // 5), True, True, _LEVEL
    )
    return bool(len(found.places)) or any(
        season.merit > _CLEAR_MERIT for season in Seasons.of(sides).found
    )


@one_blas_thread()
def screen_series(study: Study, targets: list[Columns], workers: Workers) -> Evidence:
    """With several targets, a column gets its least p-value times their number.

    ``varies`` marks the columns of which something is left to test.
    """
    width = study.table.width
    chunks = slices(width, limits.BATCH_ELEMENTS / 4 / len(study.table))
    evidence = Evidence.blank(len(targets), width)
    for place, target in enumerate(targets):
        pair = SeriesPair.of(series_of(replace(study, tables=(study.table, target))))
        side, past = pair.whitened(1)
        if not side.batches:
            continue
        products = pair.products([pair.seasons.pasts[0], past], 0)
        results = workers.map("series", _screen_chunk, chunks, pair, side, products)
        for chunk, result in zip(chunks, results, strict=True):
            evidence.put((place, chunk), result)
    best = evidence.log_pvalues.argmin(axis=0), np.arange(width)
    return Evidence(
        evidence.statistics[0],
        (evidence.log_pvalues[best] + np.log(len(targets))).clip(max=0),
        evidence.explained.max(axis=0),
        evidence.chi_squares.max(axis=0),
        evidence.varies.max(axis=0),
        evidence.effect_sizes[best],
        evidence.directions[best],
    )


def _screen_chunk(
    chunk: slice, pair: SeriesPair, target: Side, products: LagProducts
) -> Evidence:
    """The columns go without a regression on their own levels, which they could not
    share. The target has its own, and only what both fits miss can bias a test."""
    past, table = pair.seasons.pasts[0], pair.sides[0].table
    table = table.take(range(chunk.start, chunk.stop))
    side = pair.on_grid(views(past, past.coordinates(table)), 0)
    evidence, survey = Evidence.blank(table.width), Survey(pair.n_steps)
    leverage = np.full(survey.n, past.fit.leverage)
    y = single_views(target.batches[0], 0, None)
    store_explained(evidence, side.batches, y, survey, leverage, len(table))
    store_log_pvalues(evidence.log_pvalues, side.batches, y, None, products, WEIGHTS)
    # A step without a row gives no degree of freedom.
    unused = np.full(survey.n, 1 - len(table) * (1 - past.fit.leverage) / survey.n)
    tables = table, pair.sides[1].table
    evidence.describe(residual_links(*tables, side, target, survey, unused))
    for batch in side.batches:
        evidence.varies[batch.columns] = True
    return evidence


def warn_untested(table: Columns, is_untested: Array) -> None:
    if len(columns := np.flatnonzero(is_untested)):
        names = ", ".join(map(table.describe, columns[:_MOST_NAMES].tolist()))
        more = f" and {len(columns) - _MOST_NAMES} more" * (len(columns) > _MOST_NAMES)
        warn(
            f"These are series, and nothing is left to test of {names}{more} beyond "
            "trends, seasons and the past, so p = 1. Name calendar features in the "
            "selector's keep, or pass k in place of fdr."
        )
