"""Missing values, as ``nan_policy`` treats them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._utils.arrays import Array
from .columns import Columns
from .encoding import fill_gaps

NAN_POLICIES = "raise", "omit", "value"
FEWEST_ROWS = 4  # or clusters. A column or a pair that has fewer is left untested


def _missing_cells(table: Columns) -> tuple[Array, Array]:
    """The row and the column of each NaN, in a dense or a sparse table."""
    return (table.values != table.values).nonzero()


def n_missing(table: Columns) -> Array:
    """In each column."""
    return np.bincount(_missing_cells(table)[1], minlength=table.width)


def complete_rows(tables: Sequence[Columns], n: int) -> Array:
    """A mask of the rows that have every value. It refuses fewer than two."""
    is_complete = np.ones(n, bool)
    for table in tables:
        is_complete[_missing_cells(table)[0]] = False
    if is_complete.sum() < 2:
        worst = max(tables, key=lambda table: n_missing(table).max(initial=0))
        raise ValueError(
            f"Only {is_complete.sum()} of the {n} rows have no missing value. Drop or "
            f"fill {worst.describe(int(n_missing(worst).argmax()))}, which has the "
            "most."
        )
    return is_complete


def missing_patterns(table: Columns) -> list[tuple[Array, Array]]:
    """Each set of columns that lack the same rows, and a mask of the rows they have."""
    rows, columns = _missing_cells(table)
    by_column = np.split(rows[np.lexsort((rows, columns))], n_missing(table).cumsum())
    members: dict[bytes, list[int]] = {}
    for column, lacking in enumerate(by_column[:-1]):
        members.setdefault(lacking.tobytes(), []).append(column)
    return [
        (np.array(own), np.bincount(by_column[own[0]], minlength=len(table)) == 0)
        for own in members.values()
    ]


def with_missing_flags(table: Columns) -> tuple[Columns, Array]:
    """A table without NaN that says the same, and the source of each of its columns.

    In a category, a missing value becomes one more level. In a number it becomes the
    median, and a new column flags it.
    """
    owners, incomplete = np.arange(table.width), np.flatnonzero(n_missing(table))
    if not len(incomplete):
        return table, owners
    values = table.dense().astype(float)
    is_missing, numbers = np.isnan(values), incomplete[~table.categorical[incomplete]]
    values[:, numbers] = fill_gaps(values[:, numbers], is_ranked=False)
    values = np.where(np.isnan(values), np.nan_to_num(values).max(axis=0) + 1, values)
    wider = table.take(owners := np.append(owners, numbers))
    values = np.hstack([values, is_missing[:, numbers]])
    return replace(wider, values=values), owners
