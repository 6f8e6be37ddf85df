"""Reading a supervised target as classes or as numbers."""

from dataclasses import replace

import numpy as np

from .._utils.arrays import Array
from .columns import Columns

_MOST_CLASSES = 2000  # each is an atom, and their kernel is dense


def looks_like_classes(values: Array) -> bool:
    """Whether numbers are whole, with few distinct values for their count."""
    distinct = np.unique(values)
    few = len(distinct) <= min(100, 2 * np.sqrt(len(values)))
    return bool(few and (distinct == np.round(distinct)).all())


def read_target(y: Columns, target: str, instead: str) -> Columns:
    """The target, dense, with each of its columns marked as classes or not."""
    values, categorical = np.array(y.dense(), order="F"), y.categorical.copy()
    for position, column in enumerate(values.T):
        name = y.describe(position)
        if y.dual[position] and (
            target == "continuous" or column.max() >= _MOST_CLASSES
        ):
            categorical[position] = False
        if target == "continuous" and categorical[position]:
            raise ValueError(f"{name} holds categories, not numbers. Use {instead}.")
        if target == "continuous":
            continue
        if target == "auto" and not (
            categorical[position] or looks_like_classes(column)
        ):
            continue
        distinct, codes = np.unique(column, return_inverse=True)
        fractional = len(distinct) > 2 and (distinct != np.round(distinct)).any()
        most = _MOST_CLASSES
        if not categorical[position]:
            most = min(most, max(len(column) // 2, 10))
        if fractional or len(distinct) > most:
            cure = (
                "Merge its rare levels" if categorical[position] else f"Use {instead}"
            )
            raise ValueError(
                f"{name} does not look like classes: it has {len(distinct)} distinct "
                f"{'fractional ' * bool(fractional)}values in {len(column)} rows. "
                f"{cure}."
            )
        categorical[position], column[:] = True, codes
    return replace(y, values=values, categorical=categorical)


def reread_target(target: Columns, is_class: Array) -> Columns:
    """The target read as in ``fit``, whatever these rows alone would suggest."""
    if target.width != len(is_class):
        raise ValueError(
            f"y has {target.width} column(s), but fit was given "
            f"{len(is_class)}. Pass the same target."
        )
    values, is_class = target.dense().copy(), is_class | target.categorical
    for column in np.flatnonzero(is_class):
        values[:, column] = np.unique(values[:, column], return_inverse=True)[1]
    return Columns(values, is_class, target.name)
