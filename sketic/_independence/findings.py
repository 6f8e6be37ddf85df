"""What each pair of views found, in a user's words."""

from typing import Any

import numpy as np

from .._criteria.view_pairs import Pair, ViewPairs
from .._input.columns import Columns
from .single import CriterionTest, ETICTest, HSICTest

_PHRASES = {
    "trend": "the trend of {}",
    "spread": "the spread of {}",
    "radius": "the distance of {} from its centre",
    "coarse": "the broad shape of {}",
    "fine": "the detailed shape of {}",
    "transport": "the overall shape of {}",
    "near": "small neighbourhoods of {}",
    "local": "neighbourhoods of {}",
}
# The bandwidth at which a plain test on ranks comes nearest to each view.
_BANDWIDTHS = {"trend": 4.0, "fine": 0.125, "near": 0.02, "local": 0.02}
_MOST_COLUMNS = 5
_LEAST_SHARE = 0.3  # of the best column's z-score; noise stays under it


def finding(pair: Pair, tables: list[Columns]) -> str:
    x, y = (
        f"the level of {table.name}"
        if table.categorical.all()
        else _PHRASES[view].format(table.name)
        for view, table in zip(pair, tables, strict=True)
    )
    return f"{y} depends on {x}"


def leading_columns(statistic: ViewPairs, pair: Pair, side: int) -> list[Any]:
    """The names or positions of the columns that a pair of views leans on most."""
    table = statistic.sides[side].table
    scores = np.ones(1) if table.width == 1 else statistic.column_scores(pair, side)
    if scores is None:
        return []
    best = np.argsort(-scores.round(3), kind="stable")[:_MOST_COLUMNS]
    best = best[scores[best] > max(_LEAST_SHARE * scores.max(), 0)].tolist()
    return [table.labels[column] for column in best] if table.labels else best


def nearest_test(pair: Pair) -> CriterionTest:
    if pair == ("transport", "transport"):
        return ETICTest()
    x, y = (_BANDWIDTHS.get(view, 1.0) for view in pair)
    return HSICTest(x, y, marginals="rank")
