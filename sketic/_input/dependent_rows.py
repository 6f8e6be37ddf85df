"""Noticing series and repeated measures, whose rows cannot be exchanged.

One question is asked of every study: in some order of the rows, are two variables
autocorrelated by enough to make the p-value too small? The order comes from a time
index, a panel's index or the blocks, and a yes is then an error. Otherwise it is the
order in which the rows came. That may be mere sorting, so a yes is only a warning.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from .._utils.arrays import Array, inverse, to_dense
from .._utils.warning import warn
from .autocorrelation import is_stepwise, profile
from .blocks import centred_within
from .columns import Columns
from .encoding import fill_gaps, n_distinct, n_indicators, ranks, row_codes
from .indexes import PANEL_RECIPE

if TYPE_CHECKING:
    from .study import Regression, Study

_FEWEST_ROWS = 20  # in which autocorrelation can show
# That are looked at: rows, columns of one side, and columns that are each a variable.
_MOST_ROWS, _MOST_COLUMNS, _MOST_VARIABLES = 5000, 200, 20
_SEASONAL_LAGS, _NEAR_LAGS = 24, 10
# The excess of variance that matters. In a known order of time, it is one that turns a
# level of 0.05 into 0.06. Real tables are seldom shuffled, so there it is 0.11.
_LEAST_EXCESS, _LEAST_EXCESS_AS_PASSED = 0.1, 0.5
# A table sorted by class or site is in at most a dozen pieces of 8 rows on average,
# or in more of 60. More and shorter runs are taken for clusters.
_MOST_CLASSES, _ROWS_PER_CLASS, _ROWS_PER_SITE = 12, 8, 60
_MOSTLY = 0.9  # of the times that are distinct, or of the steps that go one way
_FALSE_LINKS = "so an ordinary test would find dependence where there is none"


def is_timed(study: Study) -> bool:
    """Whether the rows are one series, with a time each."""
    return study.time is not None and study.time.nunique() > _MOSTLY * len(study.time)


def check_exchangeable(study: Study, regression: Regression | None) -> None:
    """Refuse rows that are known to be series, and warn of those that look so."""
    if study.survey.n < _FEWEST_ROWS:
        return
    if is_timed(study):
        if _Look(study, regression, study.time.argsort(), is_seasonal=True).suspects():
            raise ValueError(
                "These are series: they have a time index and are autocorrelated, "
                f"{_FALSE_LINKS}. Use TimeSeriesTest. The selector follows a time "
                "index too, with one row for each time, and without given, blocks or "
                "sample_weight."
            )
        return
    if study.panel is not None:
        for keys in (study.panel.T, study.panel.T[::-1]):  # by period, and by subject
            if names := _Look(study, regression, np.lexsort(keys)).suspects():
                raise ValueError(
                    f"The index holds subjects and times, and {names} are alike within "
                    f"subjects or periods, {_FALSE_LINKS}. {PANEL_RECIPE}"
                )
        return
    if (order := _order_of_visits(study)) is not None and (
        names := _Look(study, regression, order, has_trend=True).suspects()
    ):
        raise ValueError(
            f"Inside each block or level of given, {names} follow the order of the "
            f"rows, as repeated measures do, {_FALSE_LINKS}. {PANEL_RECIPE} If the "
            "order of the rows means nothing, shuffle them."
        )
    look = _Look(study, regression, np.arange(study.survey.n), may_be_sorted=True)
    if names := look.suspects():
        warn(
            f"Neighbouring rows are alike in {names}, {_FALSE_LINKS}. For repeated "
            "measures or clusters, pass groups= to ConditionalTest, independence_test, "
            "ETICSelector.fit or pairwise_etic. Are they series? Use TimeSeriesTest, "
            "or give the selector a time index. If the order of the rows means "
            "nothing, shuffle them."
        )


def _order_of_visits(study: Study) -> Array | None:
    """The rows block by block, if the blocks look like subjects measured in turn.

    Those outnumber the rows in each, and come one after another or in repeating rounds.
    Pairs are as often a case and its control, and rows that are sorted inside the
    blocks by one of the variables tell nothing of time.
    """
    blocks = _strata(study)
    count = int(blocks.max()) + 1
    if not 2 * count < len(blocks) <= count**2:
        return None
    turns = inverse(np.unique(blocks, return_index=True)[1].argsort())[blocks]
    if np.mean(np.diff(turns) >= 0) < _MOSTLY - 1 / count:  # a round falls back once
        return None
    order = np.argsort(turns, kind="stable")
    rows = order[:_MOST_ROWS]
    keys = (_is_monotone(_values(side, rows), blocks[rows]) for side in _sides(study))
    return None if any(each.any() for each in keys) else order


class _Look:
    """A search for autocorrelation in one order of the rows.

    ``is_seasonal`` counts cycles and changes of spread too, and ``has_trend`` a slope
    that all the blocks share. ``may_be_sorted`` excuses what sorting would explain.
    """

    def __init__(
        self,
        study: Study,
        regression: Regression | None,
        order: Array,
        is_seasonal: bool = False,
        has_trend: bool = False,
        may_be_sorted: bool = False,
    ) -> None:
        self.study, self.regression, self.rows = study, regression, order[:_MOST_ROWS]
        self.is_seasonal, self.has_trend = is_seasonal, has_trend
        self.may_be_sorted = may_be_sorted
        self.is_regressed = bool(study.given.width) and study.cells is None
        self.pieces = np.unique(_strata(study)[self.rows], return_inverse=True)[1]

    def suspects(self) -> str:
        """The names of two columns that would inflate the test; or nothing.

        Each step costs more than the last, and can only clear the suspicion.
        """
        sides = _sides(self.study)
        if not (pair := self._worst_pair(sides, lambda at: self._left(sides[at]))):
            return ""
        values = [self._left(column) for column in pair]
        if self.is_regressed and self.regression:
            part = replace(self.study, tables=tuple(pair)).take_rows(self.rows)
            residuals = self.regression(part)
            if not all(each.size for each in residuals):
                return ""
            values = [ranks(each[:, :1]) - 0.5 for each in residuals]
            if not self._worst_pair(pair, values.__getitem__):
                return ""
        if self.may_be_sorted:
            count = _most_pieces([_values(column, self.rows) for column in pair])
            if is_stepwise(np.hstack(values), count):
                return ""
        return " and ".join(column.describe(0) for column in pair)

    def _left(self, side: Columns) -> Array:
        """Ranks, less the strata's means and a linear fit on ``given``."""
        values = _values(side, self.rows)
        left = centred_within(ranks(values), self.pieces)
        if self.may_be_sorted:
            is_label = _is_sorted_label(values, side.categorical)
            left[:, is_label | _is_monotone(values, self.pieces)] = 0
        if self.is_regressed:
            given = ranks(self.study.given.values[self.rows])
            design = centred_within(given, self.pieces)
            left -= design @ np.linalg.lstsq(design, left)[0]
        return left.round(9)  # so that nothing is left of a column that is explained

    def _worst_pair(
        self, sides: list[Columns], values_of: Callable[[int], Array]
    ) -> list[Columns]:
        """The columns of two sides with the largest excess, if that matters."""
        pieces = self.pieces
        most = _SEASONAL_LAGS if self.is_seasonal else _NEAR_LAGS
        n_lags, profiles = min(most, len(pieces) // 5), {}
        for side in reversed(range(len(sides))):
            values = values_of(side)
            features = np.hstack([values, values**2]) if self.is_seasonal else values
            own = profile(features, pieces, n_lags, self.is_seasonal, self.has_trend)
            if len(own.places):
                profiles[side] = own
            if len(profiles) + side < 2:  # so a plain y spares looking at a wide X
                return []
        largest = _LEAST_EXCESS_AS_PASSED if self.may_be_sorted else _LEAST_EXCESS
        pair: list[Columns] = []
        for both in combinations(sorted(profiles), 2):
            excess = profiles[both[0]].terms.T @ profiles[both[1]].terms
            if excess.max() > largest:
                largest, best = excess.max(), divmod(excess.argmax(), excess.shape[1])
                pair = [
                    sides[side].take([profiles[side].places[at] % sides[side].width])
                    for side, at in zip(both, best, strict=True)
                ]
        return pair


def _sides(study: Study) -> list[Columns]:
    """The variables, with few enough columns. In one table, each column is one."""
    if len(study.tables) > 1:
        return [table.thinned(_MOST_COLUMNS) for table in study.tables]
    table = study.table.thinned(_MOST_VARIABLES)
    return [table.take([column]) for column in range(table.width)]


def _values(side: Columns, rows: Array) -> Array:
    # A quarter, so that no difference overflows.
    return fill_gaps(to_dense(side.values[rows]) / 4, is_ranked=False)


def _strata(study: Study) -> Array:
    """The groups of rows whose means the test takes out."""
    if study.given.width and study.cells is not None:
        return study.cells
    if study.blocks is not None:
        return study.blocks
    if study.given.categorical.any():
        return row_codes(study.given.values[:, [n_indicators(study.given).argmax()]])
    return np.zeros(study.survey.n, np.intp)


def _is_monotone(values: Array, pieces: Array) -> Array:
    """Whether each column rises or falls throughout, or inside pieces of rows."""
    steps, is_inside = np.sign(np.diff(values, axis=0)), np.diff(pieces) == 0
    if 2 * is_inside.sum() >= len(steps):
        steps = steps[is_inside]
    return np.abs(steps.sum(axis=0)) > _MOSTLY * np.count_nonzero(steps, axis=0)


def _is_sorted_label(values: Array, categorical: Array) -> Array:
    """Whether each column is a category or a few classes, whose rows lie together.

    Real tables have a few stray rows, so a level may take two runs on average.
    """
    n_runs = 1 + np.count_nonzero(np.diff(values, axis=0), axis=0)
    n_levels = n_distinct(values)
    return (categorical | (n_levels <= _most_classes(len(values)))) & (
        n_runs <= 2 * n_levels
    )


def _most_classes(n: int) -> int:
    return min(n // _ROWS_PER_CLASS, _MOST_CLASSES)


def _most_pieces(columns: list[Array]) -> int:
    """How many classes or sites may explain that neighbours are alike.

    A column that repeats its value in many runs describes clusters, however large.
    """
    n = len(columns[0])
    classes = _most_classes(n)
    repeats = any(np.mean(each[1:] == each[:-1]) > _MOSTLY for each in columns)
    return classes if repeats else max(classes, n // _ROWS_PER_SITE)
