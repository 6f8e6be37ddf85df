"""What pandas indexes say about the rows."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.warning import warn
from .frames import index_of

_LEAST_SHARED = 0.9  # of the labels, for two indexes to describe the same rows
_YEARS = 1800, 2200
PANEL_RECIPE = (
    "For a panel, allow for the subject and the period, and take subjects as clusters: "
    "pass given=frame[['subject', 'period']].astype('category') and "
    "groups=frame['subject'] to ConditionalTest, independence_test, ETICSelector.fit "
    "or pairwise_etic."
)


def check_same_order(containers: Mapping[str, Any], trust_order: bool = False) -> None:
    """Refuse any two arguments whose indexes hold the same labels in different orders.

    ``trust_order`` only warns, since a pipeline pairs rows by position.
    """
    indexes = {name: index_of(data) for name, data in containers.items()}
    for first, second in combinations(indexes, 2):
        if _is_shuffled(indexes[first], indexes[second]):
            message = (
                f"The indexes of {first} and {second} hold the same labels in "
                f"different orders. Use {second}.loc[{first}.index] to pair rows by "
                f"label, or {second}.to_numpy() to pair them by position."
            )
            if not trust_order:
                raise ValueError(message)
            warn(f"{message} They are paired by position.")
            return


def _is_shuffled(first: Any, second: Any) -> bool:
    """Whether nearly all labels are shared, but not in one order. A shift is not."""
    if first is None or second is None or first.nlevels != second.nlevels:
        return False
    if first.equals(second):
        return False
    first, second, n = first[first.isin(second)], second[second.isin(first)], len(first)
    is_shared = min(len(first), len(second)) >= min(_LEAST_SHARED * n, n - 1)
    # ``equals`` also compares dtypes, such as Int64 and int64, and time zones.
    return is_shared and not (first.equals(second) or list(first) == list(second))


def read_panel(containers: Mapping[str, Any]) -> Array | None:
    """Each row's subject and period as two columns of codes, if a MultiIndex has them.

    The other levels are subjects only if they overlap in time. Those of (year, date)
    follow one another, and make one series.
    """
    for index in map(index_of, containers.values()):
        if index is None or index.nlevels == 1:
            continue
        for level in range(index.nlevels):
            if _holds_times(index.levels[level], level):
                periods = index.get_level_values(level).factorize(sort=True)[0]
                subjects = index.droplevel(level).factorize()[0]
                in_turn = subjects[np.lexsort((subjects, periods))]
                if np.count_nonzero(np.diff(in_turn)) >= len(np.unique(subjects)):
                    return np.column_stack([subjects, periods])
    return None


def _holds_times(labels: Any, level: int) -> bool:
    """Years count only after the first level: (year, quarter) is one series."""
    kind = labels.inferred_type
    if kind == "integer":
        return level > 0 and _YEARS[0] <= labels.min() <= labels.max() <= _YEARS[1]
    return kind.startswith(("date", "period", "timedelta"))
