"""Reading two series, and pairing them by date."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.checks import check_choice
from .calendar import Calendar, time_index
from .columns import Columns
from .missing import NAN_POLICIES, complete_rows
from .study import Study

_FEWEST_COMMON_TIMES = 20
_BY_POSITION = "or pass y.to_numpy() to pair the rows by position"


@dataclass(frozen=True, eq=False)
class Series:
    """One or more columns, in the order of time."""

    table: Columns
    calendar: Calendar

    def __len__(self) -> int:
        return len(self.table)

    def take_rows(self, rows: Array | slice) -> Series:
        return Series(self.table.take_rows(rows), self.calendar.take(rows))


def read_series(
    X: Any, y: Any, max_lag: int, nan_policy: str
) -> tuple[list[Series], int]:
    """By date if both have a time index, and otherwise by position. And how many steps
    lost a row to ``nan_policy="omit"``: each series keeps its own complete rows."""
    check_choice("nan_policy", nan_policy, NAN_POLICIES)
    pair = _paired(X, y, max_lag, "value" if nan_policy == "omit" else nan_policy)
    if nan_policy != "omit":
        return pair, 0
    masks = [complete_rows([each.table], len(each)) for each in pair]
    both = list(zip(pair, masks, strict=True))
    lost = np.union1d(*(each.calendar.steps[~is_kept] for each, is_kept in both))
    pair = [each.take_rows(np.flatnonzero(is_kept)) for each, is_kept in both]
    return _overlapping(pair, max_lag), len(lost)


def _paired(X: Any, y: Any, max_lag: int, nan_policy: str) -> list[Series]:
    read = partial(Study.read, assume="series", nan_policy=nan_policy)
    if time_index(X) is None or time_index(y) is None:
        return series_of(read({"X": X, "y": y}), max_lag)
    studies = [read(one) for one in ({"X": X}, {"y": y})]
    indexes = _comparable(*(_checked(study.time) for study in studies))
    _check_overlap(*indexes)
    everything = indexes[0].append(indexes[1]).unique().sort_values()
    calendar, pair = Calendar.of_index(everything, max_lag), []
    for study, index in zip(studies, indexes, strict=True):
        order = index.argsort()
        own = calendar.take(everything.get_indexer(index[order]))
        pair.append(Series(study.table.take_rows(order), own))
    return _overlapping(pair, max_lag)


def series_of(study: Study, max_lag: int = 0) -> list[Series]:
    """The study's tables, in the order of its time index if it has one."""
    if study.time is None:
        return [Series(each, Calendar.of_rows(len(each))) for each in study.tables]
    order = _checked(study.time).argsort()
    calendar = Calendar.of_index(study.time[order], max_lag)
    if (np.diff(order) == 1).all():
        order = slice(None)  # which copies nothing
    return [Series(table.take_rows(order), calendar) for table in study.tables]


def _checked(index: Any) -> Any:
    if index.hasnans or not index.is_unique:
        raise ValueError(
            "The time index has missing or repeated times, so the rows are not one "
            "series. Test each subject alone, or keep one row for each time."
        )
    return index


def _comparable(first: Any, second: Any) -> tuple[Any, Any]:
    """Two time indexes as one type, in the first one's zone."""
    first, second = (
        index.to_timestamp() if hasattr(index, "to_timestamp") else index
        for index in (first, second)
    )
    zones = [getattr(index, "tz", None) for index in (first, second)]
    if first.dtype.kind != second.dtype.kind or zones.count(None) == 1:
        raise ValueError(
            f"The time indexes of X and y cannot be compared: they are {first.dtype} "
            f"and {second.dtype}. Give both a time zone or neither, and dates or "
            f"durations to both, {_BY_POSITION}."
        )
    return first, second if zones[0] is None else second.tz_convert(zones[0])


def _check_overlap(first: Any, second: Any) -> None:
    # Not ``intersection``: pandas 3.0 matches daily ranges that are hours apart.
    count = int(first.isin(second).sum())
    if count < min(_FEWEST_COMMON_TIMES, len(first), len(second)):
        raise ValueError(
            f"X and y are paired by their time indexes, which have only {count} times "
            f"in common. X runs from {first.min()} to {first.max()}, and y from "
            f"{second.min()} to {second.max()}. Put both on one calendar with "
            f"resample or to_period, {_BY_POSITION}."
        )


def _overlapping(pair: list[Series], max_lag: int) -> list[Series]:
    """Without the rows at either end that no lag pairs, and with time starting at 0."""
    steps = [each.calendar.steps for each in pair]
    first = max(each[0] for each in steps) - max_lag
    last = min(each[-1] for each in steps) + max_lag
    pair = [
        each.take_rows(slice(*np.searchsorted(own, [first, last + 1])))
        for each, own in zip(pair, steps, strict=True)
    ]
    start = min((each.calendar for each in pair), key=lambda own: own.steps[0])
    return [Series(each.table, each.calendar.since(start)) for each in pair]
