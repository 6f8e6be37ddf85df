"""The ways to read a target or a column. Each takes a share of the level."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._effect.links import level_name
from .._input.columns import Columns
from .._input.targets import read_target
from .._utils import limits
from .._utils.arrays import Array, slices, to_dense
from .._utils.warning import warn

SECOND_SHARE = 0.25
# Where most rows have one value, ranks hide the order of the others. They are then read
# alone too, if there are this many rows and values.
_FEWEST_OTHER_ROWS, _FEWEST_OTHER_VALUES = 20, 8
_MOST_WHOLE_CLASSES = 100  # the share of more fades out: their tables are slow


class Reading(NamedTuple):
    """Of one column of the target."""

    owner: int
    column: Columns
    share: float
    rows: Array | None = None  # if only some are read

    @property
    def is_classes(self) -> bool:
        return bool(self.column.categorical[0])

    def on_rows(self, is_kept: Array) -> Reading:
        """For a study of only the rows in this mask."""
        if self.rows is None:
            return self._replace(column=self.column.take_rows(np.flatnonzero(is_kept)))
        stays = np.flatnonzero(is_kept[self.rows])
        rows = (np.cumsum(is_kept) - 1)[self.rows[stays]]
        return self._replace(column=self.column.take_rows(stays), rows=rows)


def target_readings(y: Columns, target: str, instead: str) -> list[Reading]:
    """For each column in turn, the likelier reading first."""
    if y.is_censored:
        if target == "classes":
            raise ValueError(
                f"{y.name} holds censored times, not classes. Use {instead}."
            )
        return [Reading(0, y, 1.0)]
    read, readings = read_target(y, target, instead), []
    for owner in range(y.width):
        values = y.take([owner]).dense()
        distinct, codes, counts = np.unique(values[:, 0], False, True, True)
        as_classes = float(read.categorical[owner])
        if target == "auto" and len(distinct) > 2:
            if y.dual[owner] and y.categorical[owner]:
                as_classes = 0.5
            elif not (y.categorical[owner] or (distinct % 1).any()):
                as_classes = 0.5 * _share_of_classes(len(distinct), len(values))
                if not as_classes:
                    _warn_if_codes(y.describe(owner), distinct, counts)
        number = Columns.of_numbers(values, y.name)
        names = (
            [level_name(y, owner, value) for value in distinct] if as_classes else []
        )
        own = [Reading(owner, Columns.of_codes(codes, y.name, names), as_classes)]
        rows = np.flatnonzero(codes != counts.argmax())
        apart = SECOND_SHARE * bool(
            _is_inflated(len(values), len(rows), len(distinct) - 1)
        )
        own.insert(
            int(read.categorical[owner]),
            Reading(owner, number, (1 - as_classes) * (1 - apart)),
        )
        own.append(
            Reading(owner, number.take_rows(rows), (1 - as_classes) * apart, rows)
        )
        readings += [each for each in own if each.share]
    return readings


def _warn_if_codes(name: str, distinct: Array, counts: Array) -> None:
    """Whole numbers with too many values to be tried as classes may still be those.

    Counts and measurements thin out into gaps at their ends, and codes do not. Unless
    these start at 0 or 1, they must also be about equally frequent.
    """
    is_unbroken = distinct[-1] - distinct[0] + 1 == len(distinct)
    is_even = counts.var() < counts.mean() / 2
    if is_unbroken and counts.mean() >= 2 and (distinct[0] in (0, 1) or is_even):
        warn(
            f"{name} holds {len(distinct)} consecutive whole numbers, which are read "
            "as amounts. If they are the codes of classes, pass target='classes'. If "
            "not, target='continuous' ends this warning."
        )


def _share_of_classes(count: int, n: int) -> float:
    """It fades, so that no row more or less changes much."""
    return float(np.clip(3 - 2 * count / min(2 * n**0.5, _MOST_WHOLE_CLASSES), 0, 1))


def _is_inflated(n: int, n_rows: Array | int, n_values: Array | int) -> Any:
    """From the numbers of rows and values besides the commonest."""
    has_enough = np.logical_and(
        n_rows >= _FEWEST_OTHER_ROWS, n_values >= _FEWEST_OTHER_VALUES
    )
    return has_enough & (2 * n_rows < n)


def second_readings(table: Columns) -> list[tuple[Array, Columns]]:
    """Some columns' positions, and those columns read the other way, in chunks."""
    size, parts = 4 * limits.BATCH_ELEMENTS / len(table), []
    if len(dual := np.flatnonzero(table.dual)):
        # Two levels have no order.
        dual = dual[np.fmax.reduce(table.values[:, dual]) > 1]
        own = table.take(dual)
        parts.append((dual, replace(own, categorical=~own.categorical)))
    suspects = np.flatnonzero(
        _may_be_inflated(table) & ~table.categorical & ~table.dual
    )
    for chunk in slices(len(suspects), size):
        values = to_dense(table.values[:, suspects[chunk]])
        ordered = np.sort(values.T)
        commonest = ordered[:, len(table) // 2]
        is_other = np.abs(values - commonest) > 0
        n_values = np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1)
        picked = _is_inflated(len(table), is_other.sum(axis=0), n_values)
        picked &= 2 * (values == commonest).sum(axis=0) > len(table)
        others = np.where(is_other[:, picked], values[:, picked], np.nan)
        parts.append((suspects[chunk][picked], Columns.of_numbers(others)))
    return [part for part in parts if len(part[0])]


def _may_be_inflated(table: Columns) -> Array:
    """A quick look, which misses none."""
    values = table.values
    if sparse.issparse(values):
        owners = np.arange(table.width).repeat(np.diff(values.indptr))
        # Each value folded into 32 bits beside its column, so that one sort counts all.
        bits = np.nan_to_num(values.data.astype(float)).view(np.int64)
        keys = np.sort(owners.astype(np.int64) << 32 | (bits ^ bits >> 32) % 2**32)
        distinct = keys[np.diff(keys, prepend=-1) > 0] >> 32
        return np.bincount(distinct, minlength=table.width) >= _FEWEST_OTHER_VALUES
    # A value that most rows have is in two neighbours of a ring, and is the median.
    result = values[0] == values[-1]
    for rows in slices(len(values) - 1, limits.BATCH_ELEMENTS / table.width):
        result |= (values[rows] == values[rows.start + 1 : rows.stop + 1]).any(axis=0)
    tied, middle = np.flatnonzero(result), len(values) // 2
    for chunk in slices(len(tied), limits.BATCH_ELEMENTS / len(values)):
        part = np.sort(values.T[tied[chunk]])  # a partition is far slower on such ties
        result[tied[chunk]] = 2 * (part == part[:, [middle]]).sum(axis=1) > len(values)
    return result


def has_small_blocks(blocks: Array | None) -> bool:
    """Ranks within them show a shift however small, but no shape. Overall ranks do."""
    most = limits.MOST_ROWS_IN_SMALL_BLOCKS
    return blocks is not None and bool(np.bincount(blocks)[blocks].mean() <= most)
