"""The times at which a series is closed: Sundays, nights, or before it began.

There the series is constant whatever the other does, so those rows are left out.
"""

import numpy as np

from ..._input.calendar import Cycle
from ..._input.encoding import row_codes
from ..._input.series import Series
from ..._utils.arrays import Array
from .terms import FEWEST_CYCLES

_MOST_CHANCE = 1e-4  # that so many rows would have the value, if drawn at random
# Of the rows. A series with memory repeats a value for a while without being closed.
_SHORTEST_STRETCH = 0.05
_FEWEST_OPEN_ROWS = 20


def when_open(series: Series, cycles: list[Cycle]) -> Series:
    """Without the rows that have the commonest value, as all their neighbours do: in
    time, or in the phase of one of these cycles."""
    codes, times = row_codes(series.table.values), series.calendar.times
    is_usual = codes == np.bincount(codes).argmax()
    if is_usual.all() or is_usual.sum() < 2:
        return series
    fewest = np.log(_MOST_CHANCE) / np.log(is_usual.mean())
    is_closed = np.zeros(len(codes), bool)
    if codes.max() > 1:  # a flag's long stretches are all that it has to say
        longer = max(fewest, _SHORTEST_STRETCH * len(codes))
        is_closed |= _in_runs(is_usual, times, longer)
    for cycle in cycles:
        if FEWEST_CYCLES * cycle.period <= times[-1] - times[0]:
            is_closed |= _in_runs(is_usual, cycle.phases, fewest)
    rows = np.flatnonzero(~is_closed)
    if not _FEWEST_OPEN_ROWS <= len(rows) < len(codes) or not np.ptp(codes[rows]):
        return series
    return series.take_rows(rows)


def _in_runs(is_usual: Array, keys: Array, fewest: float) -> Array:
    """The rows in long runs of consecutive keys at which every row is usual."""
    groups = np.unique(keys.round(9), return_inverse=True)[1]
    is_constant = np.bincount(groups, ~is_usual) == 0
    runs, is_inside = np.cumsum(~is_constant)[groups], is_constant[groups]
    return is_inside & (np.bincount(runs, is_inside)[runs] >= fewest)
