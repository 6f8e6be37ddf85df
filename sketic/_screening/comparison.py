"""Ranked ETIC against one target, with finer solves where a table fails."""

import numpy as np

from .._core.arrays import Array
from .._input import Columns
from .._options import Options
from .groups import Group
from .ranker import Ranker
from .tables import Target, against, solve_column

_REFINEMENT = 1.7
_NARROWEST_FOR_TABLES = 0.01  # below it they would need too many nodes


def suits_tables(options: Options) -> bool:
    """Otherwise each column goes through the general solver."""
    narrowest = min(options.bandwidth_x, options.bandwidth_y)
    return options.marginals != "raw" and narrowest >= _NARROWEST_FOR_TABLES


class Comparison:
    """Ranked ETIC between any columns and one target column."""

    def __init__(
        self,
        y: Columns,
        options: Options,
        target: Target | None = None,
        blocks: Array = None,
    ) -> None:
        self.y, self.options, self.blocks = y, options, blocks
        self.target = target or self._target(1)
        self.converged, self.n_iter = True, 1

    def _target(self, refinement: float) -> Target | None:
        ranker = Ranker(len(self.y), self.options.bandwidth_y, refinement)
        group = next(ranker.groups(self.y, np.arange(1)), None)
        return None if group is None else Target(group, 0, self.blocks)

    def statistics(self, group: Group, table: Columns) -> Array:
        """``table`` holds the group's columns, for those that need a finer solve."""
        assert self.target is not None
        values, n_iter = against(group, self.target, self.options.stop)
        self.n_iter = max(self.n_iter, n_iter)
        # Strong dependence can drive an interpolated table negative.
        unsolved = np.flatnonzero(np.isnan(values))
        if len(unsolved) > 2 and group.n <= 200_000:
            finer = Ranker(group.n, self.options.bandwidth_x, _REFINEMENT)
            target = self._target(_REFINEMENT)
            assert target is not None
            for again in finer.groups(table.take(group.columns[unsolved]), unsolved):
                values[again.columns] = against(again, target, self.options.stop)[0]
        for position in np.flatnonzero(np.isnan(values)):
            column = table.take(group.columns[position : position + 1])
            values[position], converged = solve_column(column, self.y, self.options)
            self.converged &= converged
        return values
