"""Ranked ETIC between many columns and one target column, on small tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._etic.criteria import Etic
from .._etic.marginal.groups import Group
from .._etic.marginal.kernel import Kernels
from .._etic.sample import Sample
from .._etic.solver.iteration import Stop
from .._etic.solver.ladder import ROUNDING, Ladder
from .._etic.solver.log_domain import LogProblem
from .._etic.solver.problems import Table
from .._input.columns import Columns
from .._input.options import Options
from .._utils import limits
from .._utils.arrays import Array, slices
from .ranker import Ranker

_REFINEMENT = 1.7  # times the nodes; most tables that went negative then do not


def suits_tables(options: Options) -> bool:
    """Otherwise each column goes through the general solver."""
    is_wide = options.narrowest_bandwidth >= limits.NARROWEST_BANDWIDTH_FOR_TABLES
    return options.is_ranked and is_wide


def solve_alone(x: Columns, y: Columns, options: Options) -> tuple[float, bool]:
    """One column against one by the general solver: slower, but for any input."""
    sample = Sample.of((x, y), options)
    return sample.statistic(Etic, sample.method_to_solve_once())


def solve_tables(
    tables: Array,
    x: Kernels,
    y: Kernels,
    options: Options,
    are_counts: bool = False,
) -> tuple[Array, int]:
    """ETIC of each table, and the most steps taken. It is NaN where unsolved.

    Strong dependence can drive an interpolated table negative. Counts can be annealed.
    """
    values, n_iter = np.empty(len(tables)), 1
    stop = Stop(options.tol, max_iter=options.max_iter)
    single = stop.relative >= 1e-5 and tables.size >= limits.FEWEST_CELLS_FOR_FLOAT32
    for batch in slices(len(tables), limits.BATCH_ELEMENTS / 4 / tables[0].size):
        problems = _Tables(tables[batch], x.take(batch), y.take(batch))
        count = batch.stop - batch.start
        # An interpolated table that is not solved in 40 steps has gone negative.
        own_stop = replace(stop, relative=stop.relative / 3).within(40)
        own = Ladder(count, own_stop).self_term(problems.build)
        cross = Ladder(count, stop, single).cross_term(
            problems.build, problems.in_logs if are_counts else None, own.value
        )
        solved = own.converged & cross.converged
        values[batch] = np.where(solved, cross.value - own.value, np.nan)
        n_iter = max(n_iter, cross.n_iter)
    values[values < ROUNDING] = 0
    return values, n_iter


class _Tables:
    def __init__(self, tables: Array, x: Kernels, y: Kernels) -> None:
        self.tables, self.x, self.y = tables / tables.sum((1, 2), keepdims=True), x, y

    @np.errstate(over="ignore")  # then float32 fails, and float64 follows
    def build(self, rows: Array, dtype: Any) -> Table:
        picked = slice(None) if len(rows) == len(self.tables) else rows
        x, y, size = self.x.take(picked), self.y.take(picked), self.tables[0].size
        arrays: tuple[Any, ...] = (
            self.tables[picked].reshape(-1, size),
            *(side.matrices[0] if len(side) == 1 else side.matrices for side in (x, y)),
            (x.weights[:, :, None] * y.weights[:, None]).reshape(-1, size),
        )
        return Table(*(array.astype(dtype, copy=False) for array in arrays))

    def in_logs(self, row: int) -> LogProblem:
        x, y = (side.take(slice(row, row + 1)) for side in (self.x, self.y))
        logs = np.log(x.matrices[0]), np.log(y.matrices[0])
        return LogProblem.of_table(self.tables[row], *logs, x.weights.T * y.weights)


@dataclass(eq=False)
class Target:
    """One column, against which the ETIC of others is solved."""

    column: Columns
    group: Group  # of this column alone
    options: Options
    converged: bool = True
    n_iter: int = 1
    must_solve: bool = False  # whether no column may take the second-order term instead

    @classmethod
    def of(
        cls, column: Columns, options: Options, refinement: float = 1
    ) -> Target | None:
        """None if the column is constant."""
        ranker = Ranker(len(column), options.variables[1].bandwidth, refinement)
        group = next(ranker.groups(column, np.arange(1)), None)
        return cls(column, group, options) if group else None

    @cached_property
    def _by_row(self) -> Array:
        return self.group.by_row(self.group.basis)

    @cached_property
    def _total(self) -> Array:
        return self._by_row.sum(axis=0, dtype=np.float64)

    @cached_property
    def _finer(self) -> Any:
        return Target.of(self.column, self.options, _REFINEMENT)

    def _solve(self, group: Group) -> Array:
        """The statistic of each table; NaN where it needs ``_solve_closely``."""
        y, tables = self.group, group.sums(self._by_row, self._total)
        are_counts = not (group.interpolated or y.interpolated)
        values, n_iter = solve_tables(
            tables, group.kernels, y.kernels, self.options, are_counts
        )
        self.n_iter = max(self.n_iter, n_iter)
        return values

    def _solve_closely(self, table: Columns) -> Array:
        """Columns whose tables failed: on finer ones, or else one at a time."""
        values = np.full(table.width, np.nan)
        is_worth_it = table.width > 2 and len(table) <= limits.MOST_ROWS_TO_REFINE
        if is_worth_it and suits_tables(self.options):
            bandwidth = self.options.variables[0].bandwidth
            ranker = Ranker(len(table), bandwidth, _REFINEMENT)
            for group in ranker.groups(table, np.arange(table.width)):
                values[group.columns] = self._finer._solve(group)
        for column in np.flatnonzero(np.isnan(values)):
            values[column] = self.solve_alone(table.take([column]))
        return values

    def solve_alone(self, column: Columns) -> float:
        """One column's ETIC, by the general solver."""
        if not self.must_solve:
            value, converged = solve_alone(column, self.column, self.options)
        else:
            try:
                sample = Sample.of((column, self.column), self.options)
                value, converged = sample.statistic(Etic, "exact")
            except (MemoryError, ValueError) as error:
                raise ValueError(
                    "rank_by='etic' cannot solve a column with this many levels, gaps "
                    "or far outliers in reasonable time and memory. Use the default "
                    "rank_by, or marginals='rank' for outliers."
                ) from error
        self.converged &= converged
        return value

    def statistics(self, group: Group, table: Columns) -> Array:
        """``table`` holds the group's columns, at the positions that it names."""
        values = np.full(len(group.columns), np.nan)
        if suits_tables(self.options):
            values = self._solve(group)
        if (unsolved := np.isnan(values)).any():
            values[unsolved] = self._solve_closely(table.take(group.columns[unsolved]))
        return values
