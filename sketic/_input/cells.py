"""One column of any type as numbers, or as the codes of its levels."""

import datetime
from collections import Counter
from decimal import Decimal
from itertools import repeat
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Array
from .columns import DIGITS
from .text import may_be_labels, parsed, warn_if_dropped, warn_if_unparsed

_EPOCH = datetime.datetime(1970, 1, 1)
_MISSING_TYPES = ("NoneType", "NAType", "NaTType")
_PLAIN_TYPES = Real, Decimal, np.bool_
_NUMBER_TYPES: tuple[type, ...] = (*_PLAIN_TYPES, np.datetime64)
_NUMBER_TYPES += (np.timedelta64, datetime.date, datetime.time, datetime.timedelta)


class Cells(NamedTuple):
    values: Array  # NaN for gaps
    kind: str = "number"
    levels: list[Any] | None = None  # the label of each code


def read_cells(values: Array, declared: bool, name: str) -> Cells:
    """``declared`` is whether the container calls it a category."""
    check_real(values.dtype, name)
    if values.ndim != 1:
        raise _nested(name)
    if values.dtype.kind in "fiub" and not declared:
        is_exact = values.dtype.kind in "fb" or fits_float64(values)
        return Cells(values if is_exact else _distinct_floats(values))
    if values.dtype.kind in "mM" and not declared:
        return Cells(_seconds(values), "time")
    items = values.tolist()
    try:
        distinct = Counter(items)
    except TypeError:  # dicts and lists of labels are compared by their text
        if any(map(_is_vector, items)):
            raise _nested(name) from None
        items = [None if _is_missing(item) else repr(item) for item in items]
        distinct = Counter(items)
    counts = Counter({item: n for item, n in distinct.items() if not _is_missing(item)})
    if any(isinstance(item, complex) for item in counts):
        check_real(np.dtype(complex), name)
    lookup, kind = _reading(counts, declared, name)
    values = np.fromiter(map(lookup.get, items, repeat(np.nan)), float)
    return Cells(values, kind, list(lookup) if kind in ("category", DIGITS) else None)


def _reading(counts: Counter, declared: bool, name: str) -> tuple[dict, str]:
    """Each item's number or code, and the column's kind."""
    if not declared and all(map(_is_number, counts)):
        is_plain = all(isinstance(item, _PLAIN_TYPES) for item in counts)
        kind = "number" if is_plain else "time"
        return {item: _as_number(item) for item in counts}, kind
    labels = sorted(counts, key=lambda label: (str(label), type(label).__name__))
    numbers = None if declared else parsed(counts)
    if numbers and not may_be_labels(numbers, counts):
        warn_if_dropped(counts.keys() - numbers.keys(), name)
        return numbers, "number in text"
    if numbers:
        labels.sort(key=numbers.__getitem__)
    elif not declared:
        if (
            2 * sum(isinstance(label, tuple) and _is_vector(label) for label in labels)
            > counts.total()
        ):
            raise _nested(name)
        warn_if_unparsed(counts, name)
    codes = {label: code for code, label in enumerate(labels)}
    return codes, DIGITS if numbers else "category"


def _is_vector(item: Any) -> bool:
    is_list = isinstance(item, list | tuple) or getattr(item, "ndim", 0) == 1
    return is_list and len(item) > 0 and all(map(_is_number, item))


def _nested(name: str) -> ValueError:
    return ValueError(
        f"{name} holds nested values: a list of numbers in each row. Give each number "
        "its own column, as np.stack(column) does."
    )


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
