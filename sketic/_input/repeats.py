"""Noticing copies: of rows, which make every p-value too small, and of columns."""

from typing import Any

import numpy as np

from .._utils.arrays import Array, to_dense
from .._utils.warning import warn
from .columns import Columns
from .encoding import ranks, row_codes

_MOST_COLUMNS = 16  # of each table, in the first look
_LEAST_INFLATION = 1.3  # of a statistic's variance; it turns a level of 0.05 into 0.09
_MOST_DISTINCT = 0.75  # of the rows; real tables often have a few repeats
_FEWEST_VALUES = 20  # of a column that counts as measured
_BEYOND_CHANCE = 10  # times the equal rows that independent columns would give
_RANK_CORRELATION_OF_COPIES = 0.999  # a change of units, even with rounding


def warn_if_repeated(tables: Any) -> None:
    """Discrete columns repeat by nature, so it takes a measured one to tell."""
    n = len(tables[0])
    parts = [table.spaced(_MOST_COLUMNS) for table in tables]
    if any(_copies(to_dense(part[:, :1])) < _LEAST_INFLATION for part in parts[::-1]):
        return
    columns = np.hstack(list(map(to_dense, parts))).T
    chance = n * np.prod([_copies(column) / n for column in columns])
    least = max(_LEAST_INFLATION, 1 + _BEYOND_CHANCE * chance)
    if _copies(row_codes(columns.T)) < least or not any(map(_is_measured, columns)):
        return
    codes = row_codes(np.column_stack([row_codes(table.values) for table in tables]))
    if _copies(codes) >= least and codes.max() < _MOST_DISTINCT * n:
        warn(
            f"Whole rows repeat: {n} rows hold only {codes.max() + 1} distinct ones. "
            "If they are copies, as after resampling or a join, the p-values are too "
            "small. Drop the duplicates first."
        )


def warn_if_copied(table: Columns) -> None:
    """Of two columns with one order, as a length has in two units. Given either, the
    other has nothing left, so a graph search cuts the true links of both."""
    centred = np.nan_to_num(ranks(table.dense()) - 0.5)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    is_copy = np.abs(np.triu(centred.T @ centred, 1)) > _RANK_CORRELATION_OF_COPIES
    if is_copy.any():
        first, second = table.names(np.argwhere(is_copy)[0])
        warn(
            f"Columns {first!r} and {second!r} of {table.name} are copies of each "
            "other, but for their scale. Each hides the links of the other. Drop one."
        )


def _copies(values: Array) -> float:
    """How many rows have a row's value, on average."""
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ counts / values.size)


def _is_measured(column: Array) -> bool:
    return len(np.unique(column[column % 1 > 0])) >= _FEWEST_VALUES
