"""Every column against a target, given Z: the conditional test in batches."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from .._effect.links import Links
from .._effect.size import by_chance
from .._etic.effect_size import less_chance
from .._input.columns import Columns
from .._input.survey import Survey
from .._residuals.adjusted import Adjusted, Side, adjust
from .._residuals.basis import Basis
from .._residuals.censored import coordinates_of
from .._residuals.coordinates import Batch, Coordinates
from .._residuals.placebo import Placebo, warn_shared_pattern
from .._residuals.products import Multiply, combined
from .._residuals.regression import Fit, regress
from .._residuals.residual_pairs import (
    WEIGHTS,
    Views,
    compare,
    row_products,
    shares,
    single_views,
)
from .._utils import limits
from .._utils.arrays import Array, slices
from .._utils.parallel import Workers
from .._utils.threads import one_blas_thread
from .._views.view_pairs import Pair
from .evidence import Evidence

# Thousands of columns cannot afford the pairs with the most products.
_PAIRS = [
    ("trend", "trend"),
    ("spread", "trend"),
    ("trend", "spread"),
    ("spread", "spread"),
    ("trend", "turning"),
    ("bends", "trend"),
    ("trend", "bends"),
    ("waves", "trend"),
    *(pair for pair in WEIGHTS if pair[1] in ("risk", "timing")),
]
_COLUMNS_PER_FIT = 256  # at least, as far as memory allows: each chunk retunes the fit
_FIRST_CONTENDERS = 3  # that get a close p-value; each round then doubles them
_SPREAD_SHARE = 0.2  # of what a number explains, about as in plain screening


@one_blas_thread()
def screen_residuals(
    table: Columns,
    target: Columns,
    basis: Basis,
    workers: Workers,
    level: float | None = None,
    fit: Fit | None = None,
    has_placebo: bool = True,
    will_describe: bool = False,
) -> Evidence:
    """``target`` is one variable. With a ``level``, only the column that is best by
    ``merits`` is sure to have a valid p-value: the others' may be too small.
    ``fit`` and ``has_placebo`` are those of ``adjust``, and ``will_describe`` adds
    effect sizes and directions."""
    cells = np.clip(
        _COLUMNS_PER_FIT * len(table),
        limits.BATCH_ELEMENTS / 2,
        8 * limits.BATCH_ELEMENTS,
    )
    count = -(-table.width * len(table) // int(cells))
    chunks = slices(table.width, -(-table.width // count))
    tasks = [table.take(range(chunk.start, chunk.stop)) for chunk in chunks]
    evidence = Evidence.blank(table.width)
    is_final = fit is None  # else it is one step of many, and has no warning to give
    if is_final and len(tasks) > 1:
        # The terms are sought once, on columns from all over the table.
        some = table.take(range(0, table.width, len(tasks)))
        fit = regress(
            basis, [coordinates_of(each, basis.survey) for each in (some, target)]
        )
    regression = partial(adjust, basis, fit=fit, has_placebo=has_placebo)
    shared = target, basis.survey, regression, level, will_describe
    results = workers.map("columns", _screen_chunk, tasks, *shared)
    for chunk, (result, _) in zip(chunks, results, strict=True):
        evidence.put(chunk, result)
    doubtful = np.flatnonzero(np.concatenate([flags for _, flags in results]))
    if is_final and len(doubtful):
        others = f", or {len(doubtful) - 1} more," * (len(doubtful) > 1)
        warn_shared_pattern(f"{table.describe(int(doubtful[0]))}{others} and y")
    return evidence


def merits(log_pvalues: Array, scores: Array, level: float) -> Array:
    """Columns that are significant at this log level come first, then by score."""
    scores = scores.round(6)
    return np.where(log_pvalues <= level, scores, -1 / (1 + scores))


def _screen_chunk(
    table: Columns,
    target: Columns,
    survey: Survey,
    regression: Callable[[list[Coordinates]], Adjusted],
    level: float | None,
    will_describe: bool,
) -> tuple[Evidence, Array]:
    """The evidence, and the columns in which a shared pattern may hide an effect."""
    sides = [coordinates_of(each, survey) for each in (table, target)]
    adjusted = regression(sides)
    evidence, is_doubtful = Evidence.blank(table.width), np.zeros(table.width, bool)
    evidence.varies[sides[0].owners] = True
    if (placebo := adjusted.placebo) is not None:
        is_doubtful[: len(placebo.allowances)] = placebo.is_doubtful[:, 0]
    if all(side.batches for side in adjusted.sides):
        _store_evidence(evidence, adjusted, level)
        if will_describe:
            (x, y), design = adjusted.sides, (adjusted.survey, adjusted.leverage)
            evidence.describe(residual_links(table, target, x, y, *design))
    return evidence, is_doubtful


def _store_evidence(
    evidence: Evidence, adjusted: Adjusted, level: float | None
) -> None:
    batches, of_target = (side.batches for side in adjusted.sides)
    width, placebo = len(evidence.explained), adjusted.placebo
    y = single_views(of_target[0], 0, adjusted.modifiers)
    store_explained(evidence, batches, y, adjusted.survey, adjusted.leverage)
    evidence.statistics[:] = evidence.explained
    logs, count = evidence.log_pvalues, _FIRST_CONTENDERS
    # Rough p-values take the rows for independent, so clusters get none.
    if level is None or width <= count or adjusted.survey.clusters is not None:
        store_log_pvalues(logs, batches, y, placebo, row_products(adjusted))
        return
    store_log_pvalues(logs, batches, y, placebo, row_products(adjusted, is_rough=True))
    is_rough = np.ones(width, bool)
    while True:
        values = merits(logs, evidence.scores, level)
        if not is_rough[values == values.max()].any():
            return
        wanted = is_rough & (values >= np.sort(values[is_rough])[-count:][0])
        some = [batch.take(wanted[batch.columns]) for batch in batches]
        store_log_pvalues(logs, some, y, placebo, row_products(adjusted))
        is_rough, count = is_rough & ~wanted, 2 * count


def store_explained(
    evidence: Evidence,
    batches: list[Batch],
    y: Views,
    survey: Survey,
    leverage: Array,
    n_rows: int | None = None,
) -> None:
    """A number with missing values is in two batches, whose shares add: one has
    its values, and one where they are missing. ``n_rows`` is for series, whose survey
    has a row for every step."""
    for batch in batches:
        own = batch.columns
        parts, n_modes = _explained_shares(batch, y, survey, leverage)
        evidence.explained[own] = np.minimum(evidence.explained[own] + parts, 1)
        evidence.chi_squares[own] = (
            evidence.explained[own] * n_modes * (n_rows or survey.n)
        )


def residual_links(
    table: Columns, target: Columns, x: Side, y: Side, survey: Survey, leverage: Array
) -> Links:
    """Between what a regression has left of the columns, and of the target."""
    of_y = y.features("effect")
    of_y = replace(of_y, values=survey.weighted(of_y.values.T, 0.5).T)
    links = Links(table, target, of_y, survey.n - leverage.sum())
    for batch in x.batches:
        is_number = np.ones(len(batch.columns), bool)
        if batch.levels is not None:
            is_number = np.isinf(batch.levels).all(axis=1)
        for picked in np.unique(is_number):
            # Taking copies every view, and only one is needed.
            part = replace(batch, views={"effect": batch.views["effect"]})
            part = part.take(is_number == picked)
            view = survey.weighted(part.views["effect"].T, 0.5).T
            chance = by_chance(view, of_y.values, survey, leverage)
            sums = view @ of_y.values.T, view @ view.mT
            links.add(part.columns, *sums, None if picked else part.levels, chance)
    return links


def store_log_pvalues(
    logs: Array,
    batches: list[Batch],
    y: Views,
    placebo: Placebo | None,
    multiply: Multiply,
    wanted: Iterable[Pair] = _PAIRS,
) -> None:
    """A column in two batches gets twice the smaller of its p-values (Bonferroni)."""
    least, counts = np.zeros((2, len(logs)))
    for batch in batches:
        if len(own := batch.columns):
            allowed = placebo.allowing(multiply, (own, 0)) if placebo else multiply
            pairs, by_pair = compare(batch.views, y, allowed, wanted)
            least[own] = np.minimum(
                least[own], combined(by_pair[..., 0], shares(pairs))
            )
            counts[own] += 1
    logs[counts > 0] = (least + np.log(counts.clip(1))).clip(max=0)[counts > 0]


def _explained_shares(
    batch: Batch, y: Views, survey: Survey, leverage: Array
) -> tuple[Array, float]:
    """The share of what is left of the target that each column explains, and how many
    features the target is worth."""
    target = y["effect" if "risk" in y else "trend"]
    if "spread" in y:
        target = np.vstack([target, y["spread"] * np.float32(_SPREAD_SHARE**0.5)])
    weighted, n = survey.weighted(target.T, 1), survey.n
    gram = target @ weighted
    total, explained = gram.trace() + 1e-30, []
    # The residual's ranks, or the column's own: y may follow either.
    for name in ("shape", "waves") if "shape" in batch.views else ("trend",):
        view = batch.views[name]
        own = survey.weighted(view.T, 1).T @ view.mT + 1e-3 * n * np.eye(view.shape[1])
        sums, inverse = view @ weighted, np.linalg.inv(own)
        rank = view.shape[1] - 1e-3 * n * np.trace(inverse, axis1=1, axis2=2)
        chance = (
            rank * survey.mean(survey.weighted(np.ones(n), 1)) / (n - leverage.sum())
        )
        explained.append(
            less_chance((sums * (inverse @ sums)).sum(axis=(1, 2)) / total, chance)
        )
    return np.max(explained, axis=0), float(total**2 / (np.square(gram).sum() + 1e-30))
