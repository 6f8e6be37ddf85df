"""What a test found, in a sentence that a reader can check in a plot.

A test says which two views of the variables are linked. Among the features that those
views see, the sentence describes the two that are most clearly correlated.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._input.columns import Columns
from .._input.encoding import is_two_valued
from .._utils.arrays import Array
from .._utils.checks import is_integer
from .features import (
    EARLY,
    ENDS,
    LATER_WAVE,
    LEVEL,
    N_COSINES,
    RISK,
    TREND,
    Features,
    column_features,
)
from .links import level_name, whitening

NO_EVIDENCE = "no evidence of dependence"
MOST_COLUMNS = 5  # that a finding names
_WAVES = 3  # this shape and those above it read alike
# By the shapes of x and y: if they are correlated positively, and if negatively.
_SENTENCES = {
    (TREND, TREND): ("{y} rises as {x} rises", "{y} falls as {x} rises"),
    (ENDS, TREND): (
        "{y} is higher at both ends of {x}",
        "{y} is higher in the middle of {x}",
    ),
    (_WAVES, TREND): ("{y} rises and falls along {x}",) * 2,
    (TREND, ENDS): ("{y} spreads out as {x} rises", "{y} narrows as {x} rises"),
    (ENDS, ENDS): (
        "{y} is more spread out at both ends of {x}",
        "{y} is more spread out in the middle of {x}",
    ),
    (_WAVES, ENDS): ("{y} spreads out and narrows along {x}",) * 2,
    (_WAVES, _WAVES): ("the points form a fine pattern in a plot of {y} on {x}",) * 2,
    (LEVEL, TREND): (
        "{y} is higher where {x} is {a}",
        "{y} is lower where {x} is {a}",
    ),
    (LEVEL, ENDS): (
        "{y} is more spread out where {x} is {a}",
        "{y} is less spread out where {x} is {a}",
    ),
    (LEVEL, _WAVES): ("the histogram of {y} has another shape where {x} is {a}",) * 2,
    (LEVEL, LEVEL): (
        "{y} is more often {b} where {x} is {a}",
        "{y} is less often {b} where {x} is {a}",
    ),
    (TREND, RISK): ("higher risk at higher {x}", "higher risk at lower {x}"),
    (ENDS, RISK): (
        "higher risk at both ends of {x}",
        "higher risk in the middle of {x}",
    ),
    (_WAVES, RISK): ("the risk rises and falls along {x}",) * 2,
    (LEVEL, RISK): ("higher risk where {x} is {a}", "lower risk where {x} is {a}"),
    (TREND, EARLY): (
        "higher risk early, not late, at higher {x}",
        "higher risk early, not late, at lower {x}",
    ),
    (LEVEL, EARLY): (
        "higher risk early, not late, where {x} is {a}",
        "lower risk early, not late, where {x} is {a}",
    ),
    (TREND, LATER_WAVE): ("the effect of {x} on the risk comes and goes",) * 2,
    (LEVEL, LATER_WAVE): ("the effect of {x} on the risk comes and goes",) * 2,
}
# Over twice the logarithm of their number, which the largest of many squared z-scores
# reaches by chance. The test has shown that there is a link, so little more is asked.
_CLEAR_SQUARE = 3.0


def name_of(table: Columns, columns: Sequence[int] = ()) -> str:
    """Of some columns, or of the whole variable."""
    columns = columns if len(columns) else range(table.width)
    is_named = table.labels and not any(map(is_integer, table.labels))
    if is_named and len(columns) <= MOST_COLUMNS:
        names = list(map(str, table.names(columns)))
        return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return table.describe(columns[0]) if len(columns) == 1 else table.name


def plain_features(table: Columns, columns: Array, blocks: Array | None) -> Features:
    """Some columns' levels, or else their trend, their ends and finer waves: cosines of
    the ranks, each less those before it."""
    part = table.take(columns)
    modes = np.diag(np.float32(-1) ** np.arange(1, N_COSINES + 1, dtype=np.float32))
    features = column_features(part, modes, blocks)
    for column in np.flatnonzero(~part.categorical):
        own = (features.columns == column) & (features.shapes != LEVEL)
        values = features.values[own]
        features.values[own] = np.float32(whitening(values @ values.T)) @ values
    # Waves of which ties leave nothing would be rounding errors.
    is_left = np.vecdot(features.values, features.values) > 0.1
    return replace(features, columns=columns[features.columns]).take(is_left)


def sentence(tables: Sequence[Columns], x: Features, y: Features) -> str | None:
    """None if no two features stand out."""
    if not (len(x.values) and len(y.values)):
        return None
    x_norms, y_norms = (np.linalg.norm(each.values, axis=1) + 1e-20 for each in (x, y))
    n = x.values.shape[1]
    scores = x.values @ y.values.T / np.outer(x_norms, y_norms) * np.sqrt(n)
    # Two levels say the same with opposite signs, and the positive one reads better.
    merits = (np.abs(scores) * (1 + 0.01 * np.sign(scores))).round(2)
    row, place = np.unravel_index(merits.argmax(), scores.shape)
    if scores[row, place] ** 2 < 2 * np.log(scores.size) + _CLEAR_SQUARE:
        return None
    names = _names(tables, [[x.columns[row]], [y.columns[place]]])
    sides = [
        (names[0], *_shape_and_level(tables[0], x, int(row))),
        (names[1], *_shape_and_level(tables[1], y, int(place))),
    ]
    if (sides[0][1], sides[1][1]) not in _SENTENCES:
        sides.reverse()
    (x_name, x_shape, a), (y_name, y_shape, b) = sides
    text = _SENTENCES[x_shape, y_shape][int(scores[row, place] < 0)]
    return text.format(x=x_name, y=y_name, a=a, b=b)


def _names(tables: Sequence[Columns], columns: Sequence = ((), ())) -> tuple[str, str]:
    """Of some columns on each side. A Series keeps the name of the one that it was
    computed from, so the two may be the same."""
    x, y = map(name_of, tables, columns, strict=True)
    return x, tables[1].name if x == y else y


def _shape_and_level(table: Columns, features: Features, place: int) -> tuple[int, str]:
    """One feature's shape, and the name of its level if it has one."""
    column, level = int(features.columns[place]), features.levels[place]
    shape = min(int(features.shapes[place]), _WAVES)
    if shape == TREND:
        values = table.take([column]).dense()
        if is_two_valued(values := values[~np.isnan(values)]):
            shape, level = LEVEL, float(values.max())  # a flag has no trend to plot
    name = level_name(table, column, level, "'") if shape == LEVEL else ""
    return shape, name


def vague_sentence(tables: Sequence[Columns]) -> str:
    """For a link that no two features show alone."""
    x, y = _names(tables)
    if tables[1].is_censored:
        return f"the risk depends on {x}"
    if all(table.width == 1 for table in tables):
        return _SENTENCES[_WAVES, _WAVES][0].format(x=x, y=y)
    return f"{y} depends on {x} through several columns together"


def regional_sentence(regions: Columns, other: Columns) -> str:
    """For a link that lies in clusters or spots of several columns."""
    return f"{name_of(other)} varies between regions of {name_of(regions)}"


def slope_sentence(tables: Sequence[Columns], columns: Sequence, ending: str) -> str:
    x, y = _names(tables, columns)
    return f"the slope of {y} on {x} {ending}"
