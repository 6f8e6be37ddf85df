"""Right-censored times: how users pass them, and how they are checked."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.warning import warn
from .columns import CENSORED, Columns
from .indexes import check_same_order
from .readers import read_beside, read_columns


def censored(time: Any, event: Any) -> Array:
    """A target of times to an event, some of which ended before the event was seen.

    Pass it as ``y`` to :func:`independence_test`, :class:`ConditionalTest`,
    :class:`ETICSelector` or :func:`etic_regression`. See :doc:`/survival`.

    Parameters
    ----------
    time : array-like of shape (n_samples,)
        How long each subject was followed: numbers or durations, none below 0.
    event : array-like of shape (n_samples,)
        True or 1 where that time ended in the event; False or 0 where it was censored.

    Returns
    -------
    structured ndarray of shape (n_samples,)
        With the fields ``event`` and ``time``, as scikit-survival's models take it. A
        row that lacks either has a time of NaN.

    Examples
    --------
    >>> from sketic import censored
    >>> censored([5, 8, 12], [1, 0, 1]).tolist()
    [(True, 5.0), (False, 8.0), (True, 12.0)]
    """
    check_same_order({"time": time, "event": event})
    times = read_columns(time, "time", allow_gaps=True)
    flags = read_beside(event, "event", times, allow_gaps=True)
    for each in (times, flags):
        if each.width != 1 or each.categorical[0]:
            raise ValueError(
                f"{each.name} must be one column of numbers. Pass the times, and a "
                "flag that is true where the event was seen, such as status == 'dead'."
            )
    durations, marks = times.dense()[:, 0], flags.dense()[:, 0]
    if (durations < 0).any():
        raise ValueError(
            f"time has {np.count_nonzero(durations < 0)} negative value(s). Pass how "
            "long each subject was followed, from 0."
        )
    if len(others := np.setdiff1d(marks[~np.isnan(marks)], (0, 1))):
        raise ValueError(
            "event must be 1 where the event was seen and 0 where the time is "
            f"censored, but it holds {others[-1]:g}. Pass a comparison, such as "
            "status == 2; and check that time comes first."
        )
    target = np.empty(len(marks), [("event", bool), ("time", float)])
    target["event"] = marks == 1
    target["time"] = np.where(np.isnan(marks), np.nan, durations)
    return target


def read_censored(data: Any, name: str, table: Columns, allow_gaps: bool) -> Columns:
    """A structured array of a flag and a time, as the two columns time and event."""
    event, time = sorted(
        data.dtype.names, key=lambda field: data.dtype[field].kind != "b"
    )
    checked = censored(data[time], data[event])
    values = np.column_stack([checked["time"], checked["event"]])
    read_beside(checked["time"], name, table, allow_gaps=allow_gaps)
    return Columns(values, np.zeros(2, bool), name, kinds=np.full(2, CENSORED, object))


def check_events(target: Columns) -> None:
    if target.is_censored and not target.values[:, 1].any():
        raise ValueError(
            f"{target.name} has no events: every time is censored, which says nothing "
            "of the risk. Check that the flag is true where the event was seen."
        )


def warn_if_censored(target: Columns) -> None:
    """For a plain target of two columns that may be a time and an event."""
    if target.width != 2 or target.is_censored or target.categorical.any():
        return
    event, time = sorted((np.unique(c[c == c]) for c in target.dense().T), key=len)
    if event.tolist() in ([0, 1], [1, 2]) and len(time) > 2 and time[0] >= 0:
        warn(
            f"{target.name} has two columns that look like a time and an event flag. "
            "As they are, whatever affects only the censoring counts as a link. If "
            "they are censored times, pass sketic.censored(time, event)."
        )
