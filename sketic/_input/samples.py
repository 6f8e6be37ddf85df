"""Several samples of the same columns, as one table and a label."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.arrays import Array
from .._utils.checks import check_choice
from .._utils.warning import warn
from .cells import read_cells
from .columns import Columns
from .frames import as_frame, column_values
from .missing import NAN_POLICIES
from .readers import as_array, read_columns
from .text import warn_if_respelt


@dataclass(frozen=True, eq=False)
class Samples:
    table: Columns  # all their rows
    label: Columns  # each row's sample, which a user counts from 1
    design: dict[str, Any]  # given, groups and sample_weight, as Columns or None
    unpaired: list[str]  # the columns that could not be compared, and why
    nan_policy: str

    @classmethod
    def read(cls, samples: tuple[Any, ...], nan_policy: str, **design: Any) -> Samples:
        """Each of ``design`` names columns, which leave the table, or else has an array
        for each sample."""
        check_choice("nan_policy", nan_policy, NAN_POLICIES)
        if len(samples) < 2:
            raise ValueError(
                f"Comparing needs at least 2 samples; got {len(samples)}. Pass each as "
                "its own argument, or unpack a list with *."
            )
        names = [f"sample {number}" for number in range(1, len(samples) + 1)]
        table, sizes, unpaired = _stacked(samples, names, nan_policy != "raise")
        codes = np.arange(len(sizes)).repeat(sizes)
        label = Columns.of_codes(codes, "the sample", list(range(1, len(sizes) + 1)))
        is_compared, read = np.ones(table.width, bool), dict.fromkeys(design)
        for name, value in design.items():
            if isinstance(value, list | tuple) and any(map(np.ndim, value)):
                read[name] = _of_each_sample(value, name, sizes)
            elif value is not None:
                if np.ndim(value) and len(value) > table.width:
                    raise _neither(name)
                positions = table.positions(value, name)
                read[name] = replace(table.take(positions), name=name)
                is_compared[positions] = False
        if not is_compared.any():
            raise ValueError("No column is left to compare, besides those allowed for.")
        if not is_compared.all():
            labelled = replace(table, labels=table.names(range(table.width)))
            table = labelled.take(np.flatnonzero(is_compared))
        if unpaired:
            warn(f"These columns are not compared: {'; '.join(unpaired)}.")
        design = {
            name: each if each and each.width else None for name, each in read.items()
        }
        return cls(table, label, design, unpaired, nan_policy)

    @property
    def counts_missing(self) -> bool:
        return self.nan_policy == "value"

    @cached_property
    def codes(self) -> Array:
        """Each row's sample, from 0. They come in order."""
        return self.label.values[:, 0].astype(np.intp)

    def take_rows(self, rows: Array | slice) -> Samples:
        design = {
            name: own and own.take_rows(rows) for name, own in self.design.items()
        }
        table, label = self.table.take_rows(rows), self.label.take_rows(rows)
        return replace(self, table=table, label=label, design=design)


def _neither(name: str) -> ValueError:
    return ValueError(
        f"{name} must name columns, or be a list with an array for each sample, of as "
        "many rows."
    )


def _of_each_sample(arrays: Any, name: str, sizes: list[int]) -> Columns:
    if [len(each) if np.ndim(each) else 0 for each in arrays] != sizes:
        raise _neither(name)
    return replace(_stacked(arrays, [name] * len(sizes), True)[0], name=name)


def _stacked(
    samples: Any, names: list[str], allow_gaps: bool
) -> tuple[Columns, list[int], list[str]]:
    """The columns that all the samples have, their sizes, and words for the others."""
    read = partial(read_columns, allow_gaps=allow_gaps)
    tables = list(map(read, samples, names, strict=True))
    if len({str(table.labels) for table in tables}) > 1:
        # A Series may be named after its sample.
        tables = [
            table
            if hasattr(as_frame(sample), "columns")
            else replace(table, labels=None)
            for table, sample in zip(tables, samples, strict=True)
        ]
    positions, unpaired = _paired_columns(tables)
    tables = [table.take(own) for table, own in zip(tables, positions, strict=True)]
    first, sizes = tables[0], list(map(len, tables))
    categorical = np.any([table.categorical for table in tables], axis=0)
    if all(sparse.issparse(table.values) for table in tables):
        values = sparse.vstack([table.values for table in tables], "csc")
        return Columns(values, categorical, "X"), sizes, unpaired
    values = np.empty((sum(sizes), first.width), order="F")
    np.concatenate([table.dense() for table in tables], out=values)
    # Each sample has coded its levels alone, so they are read again together.
    levels = list(first.levels or [None] * first.width)
    has_levels = np.any([table.categorical | table.dual for table in tables], axis=0)
    for column in np.flatnonzero(has_levels).tolist():
        own = [
            _levels(table, column, sample, int(places[column]))
            for table, sample, places in zip(tables, samples, positions, strict=True)
        ]
        cells = [labels for labels, _ in own]
        codes, _, labels = read_cells(np.concatenate(cells, dtype=object), True, "X")
        warn_if_respelt(cells, replace(first, name="the samples").describe(column))
        by_sample = np.split(codes, np.cumsum(list(map(len, cells)))[:-1])
        codes = np.concatenate(
            [c[rows] for c, (_, rows) in zip(by_sample, own, strict=True)]
        )
        # An order stands only if all the samples agree on it.
        if categorical[column] or not _is_one_to_one(codes, values[:, column]):
            values[:, column], categorical[column], levels[column] = codes, True, labels
    return (
        Columns(values, categorical, "X", first.labels, None, levels),
        sizes,
        unpaired,
    )


def _levels(table: Columns, column: int, data: Any, place: int) -> tuple[Array, Array]:
    """One cell for each distinct value of a sample's column, and each row's among them.
    The column is at ``place`` in the caller's data."""
    distinct = np.unique(values := table.column(column))
    rows, firsts = distinct.searchsorted(values), np.empty(len(distinct), np.intp)
    firsts[rows] = np.arange(len(rows))
    if hasattr(frame := as_frame(data), "columns"):
        return column_values(frame[firsts, place]), rows
    return as_array(data, "X").reshape(len(rows), -1)[firsts, place], rows


def _is_one_to_one(first: Array, second: Array) -> bool:
    both = np.nan_to_num(np.column_stack([first, second]), nan=-1)
    return len({len(np.unique(each, axis=0)) for each in (both, *both.T)}) == 1


def _paired_columns(tables: list[Columns]) -> tuple[Array, list[str]]:
    """Each table's positions of the columns that can be compared: by name if all have
    names, and else in their order. And words for those that cannot be."""
    first, unpaired = tables[0], []
    if all(table.labels for table in tables):
        places = [{n: p for p, n in enumerate(table.labels or [])} for table in tables]
        shared = [name for name in places[0] if all(name in own for own in places)]
        positions = np.array(
            [[own[name] for name in shared] for own in places], np.intp
        )
        for name in {name: None for own in places for name in own}.keys() - set(shared):
            has = (t.name for t, own in zip(tables, places, strict=True) if name in own)
            unpaired.append(f"{name!r} is only in {' and '.join(has)}")
        unpaired.sort()
    else:
        positions = np.tile(np.arange(first.width), (len(tables), 1))
        for table in tables:
            if table.width != first.width:
                raise ValueError(
                    f"{table.name} must have the columns of {first.name}, in their "
                    f"order: {first.width}; got {table.width}."
                )
    is_text = np.array(
        [t.categorical[own] for t, own in zip(tables, positions, strict=True)]
    )
    is_kept = np.ones(positions.shape[1], bool)
    for column in np.flatnonzero(is_text.any(axis=0) & ~is_text.all(axis=0)):
        # A column of nothing but missing values has no type.
        types = {
            "categories" if table.categorical[place] else "numbers": table.name
            for table, place in zip(tables, positions[:, column], strict=True)
            if not np.isnan(table.column(int(place))).all()
        }
        if len(types) > 1:
            (name,), is_kept[column] = first.names(positions[:1, column]), False
            holds = ", but ".join(f"{kind} in {where}" for kind, where in types.items())
            unpaired.append(f"column {name!r} changed type: it has {holds}")
    if not is_kept.any():
        raise ValueError(
            f"The samples have no column to compare: {'; '.join(unpaired)}. A column "
            "must have one name in all, and hold numbers in all or categories in all."
        )
    return positions[:, is_kept], unpaired
