"""The rows of ``results_``: what each pair of views found, in a user's words."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._input.columns import Columns
from .._input.encoding import is_two_valued
from .._input.options import DEFAULTS
from .._null.permutation import PermutationNull
from .._views.block_products import TURNING
from .._views.view_pairs import Pair, ViewPairs
from .single import CriterionTest, ETICTest, HSICTest

_PHRASES = {
    "trend": "the trend of {}",
    "spread": "the spread of {}",
    "radius": "the distance of {} from its centre",
    "coarse": "the broad shape of {}",  # only the residual method has this view
    "fine": "the detailed shape of {}",
    "finest": "the finest detail of {}",
    "transport": "the overall shape of {}",
    "rung1": "large regions of {}",
    "rung2": "regions of {}",
    "rung3": "small regions of {}",
    "near": "small neighbourhoods of {}",
}
# The bandwidth at which a plain test on ranks comes nearest to each view.
_BANDWIDTHS = {
    "trend": 4.0,
    "fine": 0.125,
    "finest": 0.02,
    "rung1": 0.125,
    "rung2": 0.05,
    "rung3": 0.02,
    "near": 0.02,
}
NO_EVIDENCE = "no evidence of dependence"
MOST_COLUMNS = 5  # that a finding names
_LEAST_SHARE = 0.3  # of the best column's z-score; noise stays under it


def view_results(
    statistic: ViewPairs, null: PermutationNull, alpha: float
) -> dict[str, Any]:
    pairs = statistic.pairs
    tables = [_with_flags(side.table) for side in statistic.sides]
    scores = statistic.z_scores(np.arange(len(tables[0]))[None])
    weighted = statistic.weighted(scores)[:, 0]
    # The best pair answers for the whole test; any other must reach the null alone.
    is_best = np.arange(len(pairs)) == weighted.argmax()
    pvalues = null.pvalues_of(np.where(is_best, null.largest, weighted))
    is_among_best_three = weighted >= np.sort(weighted)[-3:][0]
    is_shown = is_best | (pvalues <= alpha) & is_among_best_three
    return {
        "test": np.array([f"{x} and {y}" for x, y in pairs]),
        "finding": np.array([phrase(pair, tables) for pair in pairs]),
        **{
            f"columns_{name}": [
                _leading_columns(statistic, pair, side) if shown else []
                for pair, shown in zip(pairs, is_shown, strict=True)
            ]
            for side, name in enumerate("xy")
        },
        "params": [chosen_options(nearest_test(pair)) for pair in pairs],
        "method": np.full(len(pairs), "views"),
        "statistic": weighted,
        "z_score": scores[:, 0],
        "pvalue": pvalues,
    }


def _with_flags(table: Columns) -> Columns:
    """A column of two values has levels, and no spread or shape to speak of."""
    return replace(table, categorical=table.categorical | is_two_valued(table.values))


def phrase(pair: Pair, tables: Any, moderator: str = "the block") -> str:
    if pair == TURNING:
        return (
            f"the trend of {tables[1].name} in {tables[0].name} varies with {moderator}"
        )
    x, y = (
        f"the level of {table.name}"
        if table.categorical.all()
        else _PHRASES[view].format(table.name)
        for view, table in zip(pair, tables, strict=True)
    )
    return f"{y} depends on {x}"


def _leading_columns(statistic: ViewPairs, pair: Pair, side: int) -> list[Any]:
    """The names or positions of the columns that a pair of views leans on most."""
    table = statistic.sides[side].table
    scores = np.ones(1) if table.width == 1 else statistic.column_scores(pair, side)
    if scores is None:
        return []
    best = np.argsort(-scores.round(3), kind="stable")[:MOST_COLUMNS]
    best = best[scores[best] > max(_LEAST_SHARE * scores.max(), 0)].tolist()
    return table.names(best)


def summary_rows(
    results: dict[str, Any], widths: list[int], is_found: bool
) -> dict[str, str]:
    """The best row of ``results_`` in words."""
    if not is_found:
        return {"finding": NO_EVIDENCE}
    best = int(results["statistic"].argmax())
    rows = {"finding": str(results["finding"][best])}
    for name, width in zip("Xy", widths, strict=True):
        if (columns := results[f"columns_{name.lower()}"][best]) and width > 1:
            rows[f"columns of {name}"] = ", ".join(map(str, columns))
    return rows


def nearest_test(pair: Pair) -> CriterionTest:
    if pair == ("transport", "transport"):
        return ETICTest()
    x, y = (_BANDWIDTHS.get(view, 1.0) for view in pair)
    return HSICTest(x, y, marginals="rank")


def chosen_options(test: Any) -> dict[str, Any]:
    """A candidate's bandwidths and marginals, and any other option that it sets."""
    prefix = ""
    if isinstance(test, Pipeline):
        prefix, test = f"{test.steps[-1][0]}__", test[-1]
    always = "bandwidth_x", "bandwidth_y", "marginals"
    return {
        prefix + name: getattr(test, name)
        for name, default in DEFAULTS.items()
        if name in always or getattr(test, name) != default
    }
