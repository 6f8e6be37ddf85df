"""Normalised ETIC between the columns of one table."""

from dataclasses import replace

import numpy as np

from .._core.arrays import Array
from .._input import Columns
from .._options import Options
from .._sample import normalised
from .comparison import Comparison, suits_tables
from .ranker import Ranker, cap_levels
from .screen import as_slice, column_blocks
from .strata import aligned
from .tables import Target, solve_column, solve_tables

_ENTRIES_PER_BLOCK = 2**21  # few groups, since each comparison visits them all
_POOL = 1000
# Redundancy only weighs the scores, so two digits of it are enough.
_MOST_ROWS = 5000
_REDUNDANCY_TOL = 0.01
_REFINEMENT = 0.6


class Between:
    """Sorts every column once, for any number of comparisons."""

    def __init__(self, table: Columns, options: Options, refinement: float = 1) -> None:
        self.table, self.options = cap_levels(table), options
        ranker = Ranker(len(table), options.bandwidth_x, refinement)
        self.groups = [
            group
            for part in column_blocks(table, dense=False, size=_ENTRIES_PER_BLOCK)
            for group in ranker.groups(self.table.take(as_slice(part)), part)
        ]
        self.places = {
            column: (group, position)
            for group in self.groups
            for position, column in enumerate(group.columns.tolist())
        }
        own, self.converged = np.zeros(len(table.categorical)), True
        for group in self.groups:
            side = group.weights, group.kernel
            values = solve_tables(group.own_sums(), side, side, options.stop)[0]
            own[group.columns] = values if suits_tables(options) else np.nan
        for column in np.flatnonzero(np.isnan(own)).tolist():
            own[column], converged = self._alone(column, column)
            self.converged &= converged
        self.norms = np.sqrt(own)

    def _alone(self, first: int, second: int) -> tuple[float, bool]:
        return solve_column(
            self.table.take([first]), self.table.take([second]), self.options
        )

    def row(self, column: int, wanted: Array) -> tuple[Array, bool]:
        """One column against those in a mask, 0 elsewhere; and if all converged."""
        values = np.zeros(len(wanted))
        if column not in self.places:
            return values, True
        target = Target(*self.places[column])
        comparison = Comparison(self.table.take([column]), self.options, target)
        if not suits_tables(self.options):
            for other in np.flatnonzero(wanted).tolist():
                values[other], converged = self._alone(other, column)
                comparison.converged &= converged
        else:
            for group in self.groups:
                picked = np.flatnonzero(wanted[group.columns])
                if len(picked):
                    part = group.take(as_slice(picked))
                    values[part.columns] = comparison.statistics(part, self.table)
        return normalised(values, self.norms * self.norms[column]), comparison.converged


def pick_nonredundant(
    table: Columns,
    order: Array,
    relevance: Array,
    k: int,
    n_kept: int,
    blocks: Array,
    seed: int,
) -> tuple[Array, Array, bool]:
    """Greedily maximise relevance times the product of 1 - dependence on those chosen.

    ``order`` has the ``n_kept`` forced columns first, then the rest by relevance.
    Returns the ``k`` columns in the order chosen, the score of each when it was, and
    whether all solves converged.
    """
    pool = order[: max(_POOL, 4 * k)]
    table = table.take(pool)
    if blocks is not None:
        table = aligned(table, blocks)
    if len(table) > _MOST_ROWS:
        rows = np.random.default_rng(seed).choice(len(table), _MOST_ROWS, replace=False)
        table = replace(table, values=table.values[np.sort(rows)])
    between = Between(
        table, Options(marginals="rank", tol=_REDUNDANCY_TOL), _REFINEMENT
    )
    merit, left = relevance[pool].copy(), np.ones(len(pool), bool)
    chosen, scores, converged = np.zeros(k, np.intp), np.zeros(k), between.converged
    for step in range(k):
        best = step
        if step >= n_kept:
            best = int((left & (merit >= merit[left].max() * (1 - 1e-6))).argmax())
        chosen[step], scores[step], left[best] = pool[best], merit[best], False
        if step < k - 1:
            redundancy, solved = between.row(best, left & (merit > 0))
            # A copy must count for nothing, whatever the solver's error.
            merit *= np.where(redundancy < 1 - _REDUNDANCY_TOL / 2, 1 - redundancy, 0)
            converged &= solved
    return chosen, scores, converged
