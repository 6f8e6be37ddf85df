"""The variables that a test allows for."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._utils import limits
from .._utils.arrays import Array
from .columns import Columns
from .encoding import row_codes
from .readers import read_beside

_MOST_FRACTIONS = 20
_MOST_COLUMNS = 1000  # a step of the regression is cubic in them


def read_given(given: Any, other_columns: Columns, allow_gaps: bool) -> Columns:
    """Dense. None has a width of 0."""
    n = len(other_columns)
    if given is None or getattr(given, "shape", None) == (n, 0):
        return Columns.of_numbers(np.empty((n, 0)), "given")
    is_list = isinstance(given, list | tuple) and len(given) != n
    if isinstance(given, str) or (
        is_list and all(isinstance(name, str) for name in given)
    ):
        raise ValueError(
            f"given must hold each row's values, not the names {given!r}. Pass "
            f"given=frame[{given!r}]."
        )
    table = read_beside(given, "given", other_columns, allow_gaps=allow_gaps)
    if table.width > _MOST_COLUMNS:
        raise ValueError(
            f"given has {table.width} columns, which is too many to regress on. Pass "
            "its principal components."
        )
    return replace(table, values=table.dense())


def cells_of(given: Columns, n_units: int) -> Array | None:
    """Each row's combination of values, if Z is wholly discrete.

    A cell costs one row's or cluster's worth of information. Where that is too much, a
    regression on numbers, or on each category alone, does better.
    """
    if not given.width:
        return np.zeros(len(given), np.intp)
    for column in given.values.T[(given.values % 1 > 0).any(axis=0)]:
        if len(np.unique(column)) > _MOST_FRACTIONS:  # rounded, but not discrete
            return None
    cells = row_codes(given.values)
    rows_per_cell = 2 if given.categorical.all() else limits.FEWEST_ROWS_PER_CELL
    is_one_category = given.categorical.tolist() == [True]
    return (
        cells
        if is_one_category or (cells.max() + 1) * rows_per_cell <= n_units
        else None
    )
