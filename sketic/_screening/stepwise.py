"""Adding the column that says most given those chosen, and dropping needless ones.

On many rows, most steps are settled by a few of them. So each step starts on a random
part of the rows, and takes four times as many until a column is clearly significant.
That no column adds anything, or that one is needless, is only ever decided on all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._etic.batches import sorted_rows
from .._input.columns import Columns
from .._input.study import Study
from .._residuals.censored import coordinates_of
from .._residuals.regression import regress
from .._utils import limits
from .._utils.arrays import Array, inverse
from .._utils.parallel import Workers
from .evidence import Evidence
from .residual_screen import merits, screen_residuals
from .scoring import basis_of

_HOPELESS = np.log(0.05)  # a column with a larger p-value waits for the next pass
_MOST_IN_A_PASS = 200
_MOST_PASSES = 5
_SURE = 3  # times the level's logarithm; later passes add too little to undo that
_CLEAR = 2  # the same on part of the rows, so that looking there adds no false column
_GROWTH = 4  # from one part to the next; the smaller ones then add a third to the time
_MOST_GIVEN = 100  # columns; a regression on more would learn little


def sorted_units(study: Study) -> Array:
    """Each row's cluster, or else a number that the rows' order does not change."""
    if study.survey.clusters is not None:
        return study.survey.clusters
    return inverse(sorted_rows(study.table.values, study.target.values))


@dataclass(eq=False)
class Stepwise:
    study: Study
    target: Columns
    alpha: float  # for all the columns together
    n_kept: int  # the first of ``chosen``, which stay
    workers: Workers
    seed: int
    chosen: list[int]
    entries: dict[int, float] = field(default_factory=dict)  # log p-values when chosen

    def run(
        self, marginal: Evidence, k: int | None, advance: Callable[[], Any]
    ) -> None:
        """Choose ``k`` columns, or as many as add something."""
        self._advance = advance
        self._sure: set[int] = set()
        self._parts = self._nested_parts()
        self._entry_parts: dict[int, int] = {}  # where each column was first clear
        everyone = np.flatnonzero(marginal.varies)
        self._level = np.log(self.alpha / max(len(everyone), 1))
        most = min(len(everyone) if k is None else k, _MOST_GIVEN)
        seen: list[set[int]] = []
        self.entries = {column: marginal.log_pvalues[column] for column in self.chosen}
        while len(seen) < _MOST_PASSES and set(self.chosen) not in seen:
            seen.append(set(self.chosen))
            pool = np.setdiff1d(everyone, self.chosen)
            pool = self._add(pool, most, marginal, must_add=False)
            if set(self.chosen) != seen[-1]:
                self._drop()
        if k is not None:
            self._add(np.setdiff1d(pool, self.chosen), most, marginal, must_add=True)

    def _nested_parts(self) -> list[Study]:
        """Studies of ever more of the rows, or clusters; the last has them all."""
        whole = replace(self.study, tables=(self.study.table, self.target))
        parts, size = [whole], whole.survey.n_units // _GROWTH
        if size >= limits.FEWEST_ROWS_FOR_A_STEP:
            rng = np.random.default_rng(self.seed)
            places = rng.permutation(whole.survey.n_units)[sorted_units(whole)]
            while size >= limits.FEWEST_ROWS_FOR_A_STEP:
                parts.insert(0, whole.take_rows(np.flatnonzero(places < size)))
                size //= _GROWTH
        return parts

    def _screen(
        self, columns: Array, given: list[int], first: int
    ) -> tuple[Array, Array, int]:
        """``_screen_part`` on the first part, from this one on, in which a column is
        clear; and that part's number."""
        for number in range(first, len(self._parts)):
            logs, scores = self._screen_part(self._parts[number], columns, given)
            if logs.min() < _CLEAR * self._level:
                break
        return logs, scores, number

    def _screen_part(
        self, study: Study, columns: Array, given: list[int]
    ) -> tuple[Array, Array]:
        """Log p-values and scores; against several targets, each column's best."""
        table, basis = study.table.take(columns), basis_of(study, given)
        count = len(targets := study.target.variables())
        level = self._level if count == 1 else None  # else no one column leads in all
        # A column that shares a pattern with y which the fit on those chosen missed
        # helps to predict y. Only a pattern of the user's ``given`` must not count.
        has_placebo, results = bool(self.study.given.width), []
        for target in targets:
            fit = regress(basis, [coordinates_of(target, basis.survey)], is_quick=True)
            plan = basis, self.workers, level, fit, has_placebo
            results.append(screen_residuals(table, target, *plan))
        logs = np.min([each.log_pvalues for each in results], axis=0) + np.log(count)
        return logs.clip(max=0), np.max([each.scores for each in results], axis=0)

    def _add(self, pool: Array, most: int, marginal: Evidence, must_add: bool) -> Array:
        """One pass. It returns the best of the columns as they stood at its start."""
        first, alone, last = None, marginal.scores, len(self._parts) - 1
        part = last * (must_add or bool(self._entry_parts))  # the clear ones are taken
        while len(pool) and len(self.chosen) < most:
            logs, scores = marginal.log_pvalues[pool], alone[pool]
            if self.chosen:
                logs, scores, part = self._screen(pool, self.chosen, part)
            order = np.lexsort((-alone[pool], -merits(logs, scores, self._level)))
            first = (
                pool[order[: max(_MOST_IN_A_PASS, most)]] if first is None else first
            )
            if not (must_add or logs[order[0]] <= self._level):
                break
            self.chosen.append(int(pool[order[0]]))
            self.entries[self.chosen[-1]] = logs[order[0]]
            self._entry_parts[self.chosen[-1]] = part
            self._advance()
            others = order[1 : 1 + max(_MOST_IN_A_PASS, most)]
            is_open = must_add or (len(self.chosen) > 1 and part < last)
            pool = pool[others[is_open | (logs[others] <= _HOPELESS)]]
        return pool if first is None else first

    def _drop(self) -> None:
        """The earliest go first: later ones were chosen given them."""
        for column in self.chosen[self.n_kept : -1]:
            if column in self._sure:
                continue
            others = [each for each in self.chosen if each != column]
            logs, _, part = self._screen(
                np.array([column]), others, self._entry_parts[column]
            )
            log_pvalue = logs[0]
            if log_pvalue > self._level:
                self.chosen.remove(column)
            elif log_pvalue < _SURE * self._level or part < len(self._parts) - 1:
                self._sure.add(column)
