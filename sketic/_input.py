"""Turn whatever users hold into checked arrays, once."""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from ._core.arrays import Array

_EPOCH = datetime.datetime(1970, 1, 1)
_MISSING_TYPES = ("NoneType", "NAType", "NaTType")
_TIME_TYPES = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    np.datetime64,
    np.timedelta64,
)


@dataclass(frozen=True)
class Columns:
    """A table of numbers. Categories are coded 0, 1, ... and gaps are NaN."""

    values: Any  # (n, p) array or CSC array; may be the caller's own memory
    categorical: Array  # (p,) booleans
    name: str
    labels: list[Any] | None = None

    def __len__(self) -> int:
        return self.values.shape[0]

    def describe(self, column: int) -> str:
        if self.labels is not None:
            return f"column {self.labels[column]!r} of {self.name}"
        if len(self.categorical) == 1:
            return self.name
        return f"column {column} of {self.name}"

    def take(self, columns: Any) -> "Columns":
        """The columns picked by a slice or an array of positions."""
        positions = np.arange(len(self.categorical))[columns]
        labels = self.labels and [self.labels[position] for position in positions]
        values = self.values[:, columns]
        return Columns(values, self.categorical[columns], self.name, labels)

    def dense(self) -> Array:
        """The values as float64: not always a copy, so never to be written to."""
        values = self.values.toarray() if sparse.issparse(self.values) else self.values
        return np.asarray(values, dtype=np.float64)

    def row_codes(self) -> Array:
        """One integer for each distinct row."""
        return distinct_rows(self.dense())[1]


def distinct_rows(values: Array) -> tuple[Array, Array, Array]:
    """The first position of each distinct row, each row's group, and their sizes."""
    if values.shape[1] == 1:
        keys = values[:, 0]
    else:
        rows = np.ascontiguousarray(values + 0)  # adding 0 turns -0.0 into 0.0
        keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
    return np.unique(keys, True, True, True)[1:]  # type: ignore[call-overload]


def read_columns(data: Any, name: str, *, allow_gaps: bool = False) -> Columns:
    """Read an array, list, series, frame or sparse matrix; 1-D is one column."""
    if data is None:
        raise ValueError(
            f"This requires {name} to be passed, but the target {name} is None."
        )
    if sparse.issparse(data):
        _check_real(data.dtype, name)
        values = sparse.csc_array(data.reshape(-1, 1) if data.ndim == 1 else data)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        columns = Columns(values, np.zeros(values.shape[1], bool), name)
    elif is_frame(data):
        columns = _read_frame(data, name)
    elif _is_categorical(data):
        columns = _stack([data], len(data), name, None)
    else:
        columns = _read_array(data, name)
    _check_shape(columns)
    _check_finite(columns, allow_gaps)
    return columns


def read_pair(
    x: Any, y: Any, names: tuple[str, str], *, allow_gaps: bool = False
) -> tuple[Columns, Columns]:
    """Read two sides whose rows are paired; only the first may have gaps."""
    first = read_columns(x, names[0], allow_gaps=allow_gaps)
    return first, read_beside(y, names[1], x, first)


def read_beside(data: Any, name: str, other: Any, other_columns: Columns) -> Columns:
    """Read data that has one row for each row of ``other``."""
    columns = read_columns(data, name)
    if len(columns) != len(other_columns):
        raise ValueError(
            f"Found inconsistent numbers of samples: {other_columns.name} has "
            f"{len(other_columns)} rows and {name} has {len(columns)}. "
            "Pass one row per sample in each."
        )
    if hasattr(data, "iloc") and hasattr(other, "iloc"):
        first, second = other.index, data.index
        if (
            not first.equals(second)
            and first.isin(second).all()
            and second.isin(first).all()
        ):
            raise ValueError(
                f"The indexes of {other_columns.name} and {name} hold the same labels "
                f"in different orders. Use {name}.loc[{other_columns.name}.index] to "
                f"pair rows by label, or {name}.to_numpy() to pair them by position."
            )
    return columns


def read_blocks(blocks: Any, other: Any, other_columns: Columns) -> Array | None:
    if blocks is None:
        return None
    return read_beside(blocks, "blocks", other, other_columns).row_codes()


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns") and hasattr(data, "dtypes")


def frame_like(frame: Any, values: Array) -> Any:
    """A pandas or polars frame of ``values`` with the column names of ``frame``."""
    if hasattr(frame, "iloc"):
        return type(frame)(values, columns=frame.columns)
    return type(frame)(values, schema=frame.columns, orient="row")


def frame_values(frame: Any) -> Array:
    """A frame as an array, of objects if its columns have no type in common."""
    if hasattr(frame, "iloc") or all(kind.is_numeric() for kind in frame.dtypes):
        return frame.to_numpy()
    return np.array(frame.rows(), dtype=object)


def _is_categorical(series: Any) -> bool:
    return str(getattr(series, "dtype", "")).lower().startswith(("categor", "enum"))


def _read_frame(frame: Any, name: str) -> Columns:
    labels = list(frame.columns)
    if all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in frame.dtypes):
        values = frame.to_numpy()
        if all(kind.kind == "f" for kind in frame.dtypes) or not _is_huge(values):
            return Columns(values, np.zeros(len(labels), bool), name, labels)
    if hasattr(frame, "iloc"):
        return _stack([series for _, series in frame.items()], len(frame), name, labels)
    return _stack([frame[label] for label in labels], len(frame), name, labels)


def as_array(data: Any, name: str) -> Array:
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have one length.") from error
    if values.dtype.kind in "US" and not isinstance(data, np.ndarray):
        values = np.asarray(data, dtype=object)  # keeps the numbers beside strings
    return values


def _read_array(data: Any, name: str) -> Columns:
    values = as_array(data, name)
    if np.ma.is_masked(data):
        values = np.where(data.mask, None, values)
    if values.ndim not in (1, 2):
        raise ValueError(
            f"{name} must have 1 or 2 dimensions, with one row per sample; got shape "
            f"{values.shape}. Flatten each sample, as in {name}.reshape(n_samples, -1)."
        )
    _check_real(values.dtype, name)
    if values.ndim == 1:
        values = values[:, None]
    if values.dtype.kind in "fb" or (
        values.dtype.kind in "iu" and not _is_huge(values)
    ):
        return Columns(values, np.zeros(values.shape[1], bool), name)
    return _stack(list(values.T), len(values), name, None)


def _stack(series: list[Any], n: int, name: str, labels: list[Any] | None) -> Columns:
    values = np.empty((n, len(series)), order="F")
    columns = Columns(values, np.zeros(len(series), bool), name, labels)
    for position, column in enumerate(series):
        values[:, position], is_text = _read_column(column, columns.describe(position))
        columns.categorical[position] = is_text
    return columns


def _read_column(series: Any, name: str) -> tuple[Array, bool]:
    values = np.asarray(series)
    _check_real(values.dtype, name)
    if values.ndim != 1:
        raise ValueError(f"{name} holds nested values. Give each its own column.")
    categorical = _is_categorical(series)
    if values.dtype.kind in "iu" and not categorical and _is_huge(values):
        return _distinct_floats(values), False
    if values.dtype.kind in "fiub" and not categorical:
        return values, False
    if values.dtype.kind in "mM" and not categorical:
        return np.where(np.isnat(values), np.nan, values.view(np.int64)), False
    items = values.tolist()
    try:
        distinct = dict.fromkeys(items)
    except TypeError:  # lists and dicts are compared by their text
        items = [None if _is_missing(item) else repr(item) for item in items]
        distinct = dict.fromkeys(items)
    present = [item for item in distinct if not _is_missing(item)]
    if any(isinstance(item, complex) for item in present):
        _check_real(np.dtype(complex), name)
    numeric = (Real, Decimal, np.bool_, *_TIME_TYPES)
    categorical = categorical or not all(
        isinstance(item, numeric) or _is_period(item) for item in present
    )
    numbers = range(len(present)) if categorical else map(_as_number, present)
    lookup = dict(zip(present, numbers, strict=True))
    return np.array([lookup.get(item, np.nan) for item in items], float), categorical


def _is_huge(numbers: Array) -> bool:
    """Whether float64 could merge some of these, were they integers."""
    return bool(numbers.size) and not -(2**53) < numbers.min() <= numbers.max() < 2**53


def _distinct_floats(integers: Array) -> Array:
    """The nearest floats, nudged apart where large identifiers would merge."""
    distinct, index = np.unique(integers, return_inverse=True)
    signs, steps = np.where(distinct < 0, -1, 1), np.arange(len(distinct))
    places = signs * np.abs(distinct.astype(np.float64)).view(np.int64)
    places = np.maximum.accumulate(places - steps) + steps
    return (signs * np.abs(places).view(np.float64))[index]


def _is_missing(item: Any) -> bool:
    if type(item).__name__ in _MISSING_TYPES:
        return True
    return isinstance(item, (Real, Decimal, *_TIME_TYPES)) and item != item


def _is_period(item: Any) -> bool:
    return type(item).__name__ == "Period"


def _as_number(item: Any) -> float:
    if _is_period(item):
        return item.ordinal
    if isinstance(item, datetime.time):
        item = datetime.datetime.combine(_EPOCH, item)
    if isinstance(item, datetime.datetime) and item.tzinfo is not None:
        return item.timestamp()
    if isinstance(item, (datetime.date, np.datetime64)):
        item = np.datetime64(item) - np.datetime64(_EPOCH)
    if isinstance(item, (datetime.timedelta, np.timedelta64)):
        return float(np.timedelta64(item) / np.timedelta64(1, "s"))
    return float(item)


def _check_real(dtype: np.dtype, name: str) -> None:
    if dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported in {name}. Pass the real and imaginary parts "
            "as separate columns."
        )


def _check_shape(columns: Columns) -> None:
    n, width = columns.values.shape
    if n < 2:
        raise ValueError(
            f"{columns.name} has {n} sample(s), and dependence needs at least 2. "
            "Pass one row per sample."
        )
    if width == 0:
        raise ValueError(
            f"{columns.name} has 0 feature(s) (shape={(n, width)}) while a minimum of "
            "1 is required. Pass at least one column."
        )


def _check_finite(columns: Columns, allow_gaps: bool) -> None:
    values = columns.values
    stored = values.data if sparse.issparse(values) else values
    with np.errstate(all="ignore"):
        if stored.dtype.kind != "f" or np.isfinite(stored.sum()):
            return
    faults: list[tuple[Any, str, str]] = [
        (np.isinf, "infinity", "Replace it with a finite value")
    ]
    if not allow_gaps:
        faults.append((np.isnan, "NaN (a missing value)", "Drop or fill those rows"))
    for detect, fault, cure in faults:
        marks = detect(stored)
        if not marks.any():
            continue
        if sparse.issparse(values):
            marks = sparse.csc_array(
                (marks, values.indices, values.indptr), values.shape
            )
        counts = marks.sum(axis=0)
        column = int(np.flatnonzero(counts)[0])
        raise ValueError(
            f"Input {columns.describe(column)} contains {fault} in {counts[column]} "
            f"of its {len(columns)} rows. {cure}."
        )
