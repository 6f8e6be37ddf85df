"""One column of any type as numbers, or as the codes of its levels."""

import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from .._utils.arrays import Array

_EPOCH = datetime.datetime(1970, 1, 1)
_MISSING_TYPES = ("NoneType", "NAType", "NaTType")
_NUMBER_TYPES: tuple[type, ...] = (Real, Decimal, np.bool_, np.datetime64)
_NUMBER_TYPES += (np.timedelta64, datetime.date, datetime.time, datetime.timedelta)


def read_cells(values: Array, categorical: bool, name: str) -> tuple[Array, bool]:
    """The column with NaN for gaps, and whether it is categorical."""
    check_real(values.dtype, name)
    if values.ndim != 1:
        raise ValueError(f"{name} holds nested values. Give each its own column.")
    if values.dtype.kind in "fiub" and not categorical:
        is_exact = values.dtype.kind in "fb" or fits_float64(values)
        return values if is_exact else _distinct_floats(values), False
    if values.dtype.kind in "mM" and not categorical:
        return _seconds(values), False
    items = values.tolist()
    try:
        distinct = dict.fromkeys(items)
    except TypeError:  # lists and dicts are compared by their text
        items = [None if _is_missing(item) else repr(item) for item in items]
        distinct = dict.fromkeys(items)
    present = [item for item in distinct if not _is_missing(item)]
    if any(isinstance(item, complex) for item in present):
        check_real(np.dtype(complex), name)
    categorical = categorical or not all(map(_is_number, present))
    if categorical:
        present.sort(key=lambda label: (str(label), type(label).__name__))
    numbers = range(len(present)) if categorical else map(_as_number, present)
    lookup = dict(zip(present, numbers, strict=True))
    return np.array([lookup.get(item, np.nan) for item in items], float), categorical


def check_real(dtype: np.dtype, name: str) -> None:
    if dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported in {name}. Pass the real and imaginary parts "
            "as separate columns."
        )


def fits_float64(numbers: Array) -> bool:
    """Whether float64 would keep these apart, were they integers."""
    return not numbers.size or bool(-(2**53) < numbers.min() <= numbers.max() < 2**53)


def _distinct_floats(integers: Array) -> Array:
    """The nearest floats, nudged apart where large identifiers would merge."""
    distinct, index = np.unique(integers, return_inverse=True)
    signs, steps = np.where(distinct < 0, -1, 1), np.arange(len(distinct))
    places = signs * np.abs(distinct.astype(np.float64)).view(np.int64)
    places = np.maximum.accumulate(places - steps) + steps
    return (signs * np.abs(places).view(np.float64))[index]


def _is_missing(item: Any) -> bool:
    is_unordered = isinstance(item, _NUMBER_TYPES) and item != item
    return type(item).__name__ in _MISSING_TYPES or bool(is_unordered)


def _is_number(item: Any) -> bool:
    return isinstance(item, _NUMBER_TYPES) or type(item).__name__ == "Period"


def _seconds(times: Any) -> Any:
    """NumPy's dates and durations in one unit, whatever they are stored in."""
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "D")
    if np.datetime_data(times.dtype)[0] in "YM":  # these have no fixed length
        times = times.astype("timedelta64[s]")
    return times / np.timedelta64(1, "s")


def _as_number(item: Any) -> float:
    if type(item).__name__ == "Period":
        item = item.asfreq("s", "start").ordinal
    if isinstance(item, datetime.time):
        item = datetime.datetime.combine(_EPOCH, item)
    if isinstance(item, datetime.datetime) and item.tzinfo is not None:
        return item.timestamp()
    if isinstance(item, datetime.date | np.datetime64):
        return _seconds(np.datetime64(item))
    if isinstance(item, datetime.timedelta | np.timedelta64):
        return _seconds(np.timedelta64(item))
    return float(item)
