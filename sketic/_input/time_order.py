"""Rows in the order of time."""

from typing import Any

from .columns import Columns
from .frames import index_of


def time_index(*containers: Any) -> Any:
    """The first pandas index of dates, periods or durations; or None."""
    for index in map(index_of, containers):
        if index is not None and (index.dtype.kind in "mM" or hasattr(index, "asfreq")):
            return index
    return None


def in_time_order(containers: tuple[Any, ...], tables: tuple[Columns, ...]) -> Any:
    if (index := time_index(*containers)) is None:
        return tables
    if index.hasnans or not index.is_unique:
        raise ValueError(
            "The time index has missing or repeated times, so the rows are not one "
            "series. Test each subject alone, or keep one row for each time."
        )
    return [table.take_rows(index.argsort()) for table in tables]
