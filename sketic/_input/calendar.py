"""What a time index says of the rows: their steps, and their places in each cycle."""

import datetime
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .frames import index_of

_ISO_DATE = re.compile(r"[12]\d{3}-\d\d(-\d\d([T ]\d\d.*)?)?")
_DAY = 86_400.0  # seconds
_YEAR = 365.25 * _DAY
# Times are on a grid if this share of their spacings is near to a whole number of
# steps. The slack admits months of 28 to 31 days, and clocks that jitter.
_LEAST_SHARE_ON_GRID, _SLACK = 0.8, 0.15
_MOST_STEPS_PER_ROW = 4  # past it the longest gaps are shortened, to bound the grid
# A weekday or a time of day is closed if it has no row in this many weeks or days.
_FEWEST_WEEKS, _FEWEST_DAYS = 2, 4


def time_index(*containers: Any) -> Any:
    """The first pandas index that holds times, as one of dates, periods or durations.

    None if there is none. ``datetime`` objects and ISO strings count as dates.
    """
    indexes = (_as_times(index_of(container)) for container in containers)
    return next((index for index in indexes if index is not None), None)


def _as_times(index: Any) -> Any:
    if index is None or index.nlevels > 1 or not len(index):
        return None
    if hasattr(index, "asfreq") or hasattr(index, "normalize"):
        return index
    first, kind = index[0], index.dtype.kind
    is_text = isinstance(first, str) and _ISO_DATE.fullmatch(first)
    if not (is_text or isinstance(first, datetime.date) or kind in "mM"):
        return None
    import pandas as pd  # the index is pandas' own, so it is installed

    if kind == "m":
        return pd.TimedeltaIndex(index)
    cells = np.asarray(index, object)
    try:
        # Several offsets from UTC, as summer time leaves in a file, share no zone.
        zones = {
            pd.Timestamp(cell).utcoffset() for cell in cells[:: len(cells) // 50 + 1]
        }
        return pd.to_datetime(cells, format="ISO8601", utc=zones != {None})
    except ValueError, TypeError:
        return None


@dataclass(frozen=True, eq=False)
class Cycle:
    """Something that repeats, such as the week, and where each row lies in it."""

    period: float  # in steps
    phases: Array  # in [0, 1)

    @classmethod
    def of_period(cls, period: float, times: Array) -> Cycle:
        return cls(period, times % period / period)

    @property
    def n_phases(self) -> int:
        return len(np.unique(self.phases.round(9)))


@dataclass(frozen=True, eq=False)
class Calendar:
    """Distinct times in rising order.

    A step is the usual spacing. Weekdays and times of day that never occur are not
    steps, so Monday follows Friday in business days. Any other absent time is a missing
    step. Where the times keep no grid, each is one step.
    """

    steps: Array  # whole numbers from 0, in which lags are counted
    times: Array  # in steps too, but fractional where they keep no grid
    cycles: tuple[Cycle, ...] = ()  # of the day, week, month and year

    @classmethod
    def of_rows(cls, n: int) -> Calendar:
        return cls(np.arange(n), np.arange(n, dtype=float))

    @classmethod
    def of_index(cls, index: Any, max_lag: int = 0) -> Calendar:
        """From a sorted index without repeats. Gaps stay longer than ``max_lag``."""
        if hasattr(index, "to_timestamp"):
            index = index.to_timestamp()
        spacings = _seconds(index[1:] - index[:-1])
        unit = _usual_spacing(spacings)
        gaps = spacings / (unit or np.median(spacings))
        cycles: list[Cycle] = []
        if index.dtype.kind == "M":
            clock = index.tz_localize(None)
            cycles, open_gaps = _cycles(clock, unit or float(np.median(spacings)), unit)
            gaps = gaps if open_gaps is None else open_gaps
        gaps = _shortened(np.rint(gaps).clip(1) if unit else gaps, max_lag + 1)
        times = np.append(0, gaps.cumsum())
        steps = times.astype(np.intp) if unit else np.arange(len(times))
        return cls(steps, times, tuple(cycles))

    def since(self, other: Calendar) -> Calendar:
        """With 0 at the start of another part of the same calendar."""
        steps, times = self.steps - other.steps[0], self.times - other.times[0]
        return Calendar(steps, times, self.cycles)

    def take(self, rows: Array | slice) -> Calendar:
        cycles = (replace(cycle, phases=cycle.phases[rows]) for cycle in self.cycles)
        return Calendar(self.steps[rows], self.times[rows], tuple(cycles))


def _seconds(durations: Any) -> Array:
    return np.asarray(durations) / np.timedelta64(1, "s")


def _usual_spacing(spacings: Array) -> float:
    """The step of the grid on which the times lie, or 0 if there is none."""
    # The lower quartile is one step even where most steps are missing.
    unit = float(np.quantile(spacings, 0.25, method="lower"))
    unit = float(np.median(spacings[np.abs(spacings / unit - 1) < _SLACK]))
    if unit > 27 * _DAY:  # the mean month, or a long gap would be miscounted
        months = unit / (_YEAR / 12)
        unit *= round(months) / months if abs(months - round(months)) < 0.1 else 1
    is_on_grid = np.abs(spacings / unit - np.rint(spacings / unit).clip(1)) < _SLACK
    return unit if is_on_grid.mean() >= _LEAST_SHARE_ON_GRID else 0.0


def _cycles(clock: Any, spacing: float, unit: float) -> tuple[list[Cycle], Any]:
    """The calendar's cycles by the local clock; and if some weekdays or times of day
    are closed, the open steps from each row to the next."""
    days = np.asarray(clock).astype("M8[D]")
    in_day = _seconds(np.asarray(clock) - days) / _DAY
    weeks, weekdays = np.divmod(
        days.astype(np.int64) + 3, 7
    )  # 1970 began on a Thursday
    per_day = _DAY / spacing
    per_week, in_week, gaps = 7 * per_day, (weekdays + in_day) / 7, None
    in_year = _place_in_year(clock, in_day)
    in_month = (np.asarray(clock.day) - 1 + in_day) / np.asarray(clock.days_in_month)
    if unit >= 1 and _DAY % unit == 0:
        n_days = (days[-1] - days[0]).astype(int)
        slots = (in_day * per_day + _SLACK).astype(np.intp) % round(per_day)
        slots, per_day = _among_open(slots, round(per_day), n_days >= _FEWEST_DAYS)
        weekdays, n_open = _among_open(weekdays, 7, n_days >= 7 * _FEWEST_WEEKS)
        per_week, slots_in_week = n_open * per_day, weekdays * per_day + slots
        in_day, in_week = slots / per_day, slots_in_week / per_week
        if per_week < 7 * _DAY / unit:
            gaps = np.diff(weeks * per_week + slots_in_week)
    per_year = per_week * _YEAR / (7 * _DAY)
    if spacing > 27 * _DAY:  # any day of a month stands for it
        per_year, in_year = round(per_year, 6), (np.asarray(clock.month) - 1) / 12
    lengths = per_day, per_week, per_year / 12, per_year
    cycles = map(Cycle, lengths, (in_day, in_week, in_month, in_year), strict=True)
    return [cycle for cycle in cycles if cycle.period >= 2], gaps


def _place_in_year(clock: Any, in_day: Array) -> Array:
    """The same for one date in every year: 29 February counts as 1 March."""
    after_leap_day = np.asarray(clock.is_leap_year) & (np.asarray(clock.month) > 2)
    return (np.asarray(clock.day_of_year) - 1 - after_leap_day + in_day) / 365


def _among_open(slots: Array, count: int, may_close: bool) -> tuple[Array, int]:
    """The slots numbered among those that occur, and how many do."""
    if not may_close:
        return slots, count
    seen, places = np.unique(slots, return_inverse=True)
    return places, len(seen)


def _shortened(gaps: Array, least: int) -> Array:
    """With the longest gaps cut to one length, so that their sum is within bounds."""
    most = _MOST_STEPS_PER_ROW * len(gaps)
    if gaps.sum() <= most:
        return gaps
    ordered = np.sort(gaps)
    shorter, n_cut = np.cumsum(ordered) - ordered, np.arange(len(gaps), 0, -1)
    return np.minimum(gaps, max(np.floor(((most - shorter) / n_cut).max()), least))
