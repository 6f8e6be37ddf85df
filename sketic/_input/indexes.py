"""What pandas indexes say about the rows."""

import warnings
from collections.abc import Mapping
from itertools import combinations
from typing import Any

from .frames import index_of

_LEAST_SHARED = 0.9  # of the labels, for two indexes to describe the same rows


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
            warnings.warn(
                f"{message} They are paired by position.", UserWarning, stacklevel=2
            )
            return


def _is_shuffled(first: Any, second: Any) -> bool:
    """Whether nearly all labels are shared, but not in one order. A shift is not."""
    if first is None or second is None or first.nlevels != second.nlevels:
        return False
    if first.equals(second):
        return False
    first, second, n = first[first.isin(second)], second[second.isin(first)], len(first)
    is_shared = min(len(first), len(second)) >= min(_LEAST_SHARED * n, n - 1)
    return is_shared and not first.equals(second)
