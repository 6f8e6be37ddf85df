"""The recommended test, from a sample to its result: views against views, permuted."""

from itertools import chain
from typing import Any

import numpy as np

from .._effect.features import ENDS, LEVEL, TREND, Features
from .._effect.findings import (
    MOST_COLUMNS,
    NO_EVIDENCE,
    plain_features,
    regional_sentence,
    sentence,
    slope_sentence,
    vague_sentence,
)
from .._effect.size import rank_effect
from .._etic.sample import Sample
from .._input.columns import Columns
from .._null.exchange import Orders, scheme_of
from .._null.permutation import PermutationNull
from .._utils.arrays import Array
from .._utils.parallel import Workers
from .._utils.threads import one_blas_thread
from .._views.block_products import TURNING
from .._views.subsample import subsample_for_null
from .._views.view_pairs import Pair, ViewPairs
from .._views.views import SPARSE_VIEWS, Views
from .._views.weights import Weights, weights_for
from .base import PermutationTest
from .result import ETICResult

_LEAST_SHARE = 0.3  # of the best column's z-score, to be named; noise stays under it
_N_LEADING_ROWS = 3  # of ``results_``, whose columns are sought
_MOST_CANDIDATES = 15  # columns of a side among which a finding is sought
_SHAPES = {"trend": TREND, "spread": ENDS, "radius": ENDS}  # the others see them all


def view_pairs(
    sample: Sample, count: int, weights: Weights | None = None, n_planned: int = 0
) -> tuple[ViewPairs, Orders]:
    """The statistic, and so many permutations for it. ``n_planned`` is for a subsample,
    as in ``Views``."""
    blocks = sample.blocks if sample.is_within else None
    sides = [Views(variable, blocks, n_planned) for variable in sample.variables]
    scheme = scheme_of(sample.n, sample.blocks, sample.permute)
    orders = Orders.plan(scheme, [side.keys for side in sides], count, sample.seed)
    return ViewPairs(sides, weights or weights_for(sides, blocks), blocks), orders


@one_blas_thread()
def permute_views(
    test: PermutationTest, sample: Sample, strata: str = "blocks"
) -> tuple[ETICResult, Weights]:
    """The result, and its best pair of views. ``test`` has the options of the null, and
    ``strata`` is what a finding calls the sample's blocks."""
    whole = statistic, orders = view_pairs(sample, test.n_permutations)
    drawn = statistic
    if part := test.null == "auto" and subsample_for_null(sample, statistic):
        weights = dict(statistic.weights)
        drawn, orders = view_pairs(part, test.n_permutations, weights, sample.n)
    if sample.blocks is not None:
        batches = orders.for_moments().batches(sample.device)
        identity = [np.arange(sample.n)[None]] * orders.is_exhaustive
        scores = np.hstack(list(map(drawn.z_scores, chain(batches, identity))))
        for each in (statistic, drawn):
            each.standardise_on(scores)
    null = test._permute([drawn], orders, Workers(test.n_jobs), whole if part else None)
    tables = [variable.dense_columns() for variable in sample.variables]
    results = _table(statistic, null, test.alpha, sample, strata)
    best = int(results["statistic"].argmax())
    result = ETICResult._of(
        null.observed[0],
        "combined z-score",
        "views",
        test._verdict(null, sample.permute),
        rank_effect(tables, sample.blocks, sample.is_within),
        finding=str(results["finding"][best]),
        details=column_lines(results, best, tables),
        results=results,
    )
    pair = statistic.pairs[best]
    return result, {pair: statistic.weights[pair]}


def column_lines(results: dict[str, Any], row: int, tables: Any) -> dict[str, str]:
    """For a summary: the columns that count most in one row of ``results_``."""
    return {
        f"columns of {table.name}": ", ".join(map(str, columns))
        for table, side in zip(tables, "xy", strict=True)
        if len(columns := results[f"columns_{side}"][row]) > 1
        and results["finding"][row] != NO_EVIDENCE
    }


def _table(
    statistic: ViewPairs,
    null: PermutationNull,
    alpha: float,
    sample: Sample,
    strata: str,
) -> dict[str, Any]:
    """A row for each pair of views."""
    pairs, tables = statistic.pairs, [each.columns for each in sample.variables]
    scores = statistic.z_scores(np.arange(sample.n)[None])
    weighted = statistic.weighted(scores)[:, 0]
    # The best pair answers for the whole test; any other must reach the null alone.
    order = np.argsort(-weighted, kind="stable")
    is_best = np.arange(len(pairs)) == order[0]
    pvalues = null.pvalues_of(np.where(is_best, null.largest, weighted))
    columns: list[list[list[int]]] = [[[], []] for _ in pairs]
    for row in order[:_N_LEADING_ROWS]:
        if is_best[row] or pvalues[row] <= alpha:
            columns[row] = [_leading_columns(statistic, pairs[row], s) for s in (0, 1)]
    findings = [NO_EVIDENCE] * len(pairs)
    if len(found := np.flatnonzero(pvalues <= alpha)):
        blocks = sample.blocks if sample.is_within else None
        features = [
            plain_features(table, _candidates(table, named), blocks)
            for table, named in zip(tables, zip(*columns, strict=True), strict=True)
        ]
        for row in found:
            findings[row] = _finding(pairs[row], columns[row], tables, features, strata)
            if sample.is_within and pairs[row] != TURNING:
                findings[row] += f", within {strata}"
    return {
        "test": np.array([f"{x} and {y}" for x, y in pairs]),
        "finding": np.array(findings),
        "columns_x": [tables[0].names(own) for own, _ in columns],
        "columns_y": [tables[1].names(own) for _, own in columns],
        "params": [{"view_x": x, "view_y": y} for x, y in pairs],
        "method": np.full(len(pairs), "views"),
        "statistic": weighted,
        "z_score": scores[:, 0],
        "pvalue": pvalues,
    }


def _leading_columns(statistic: ViewPairs, pair: Pair, side: int) -> list[int]:
    """The positions of the columns that a pair of views leans on most."""
    owners = statistic.sides[side].owners
    if not owners.any():
        return [0]
    if (scores := statistic.column_scores(pair, side)) is None:
        return []
    best = np.argsort(-scores.round(3), kind="stable")[:MOST_COLUMNS]
    best = best[scores[best] > max(_LEAST_SHARE * scores.max(), 0)]
    return list(dict.fromkeys(owners[best].tolist()))


def _candidates(table: Columns, named: Any) -> Array:
    """The columns that a finding may describe: all of a few, or else those named."""
    if table.width <= _MOST_CANDIDATES:
        return np.arange(table.width)
    return np.array(sorted({0}.union(*named)))


def _finding(
    pair: Pair,
    columns: list[list[int]],
    tables: list[Columns],
    features: list[Features],
    strata: str,
) -> str:
    if pair == TURNING:
        return slope_sentence(tables, columns, f"differs between {strata}")
    seen = []
    for view, named, own in zip(pair, columns, features, strict=True):
        is_seen = np.isin(own.columns, named or own.columns)
        if view in _SHAPES:
            is_seen &= np.isin(own.shapes, (LEVEL, _SHAPES[view]))
        seen.append(own.take(is_seen))
    plain = sentence(tables, *seen)
    for side in (0, 1):
        if pair[side] in SPARSE_VIEWS and tables[side].width > 1:
            regional = regional_sentence(tables[side], tables[1 - side])
            return f"{plain}, and {regional}" if plain else regional
    return plain or vague_sentence(tables)
