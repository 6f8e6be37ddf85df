"""Turn whatever users hold into checked columns, once."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.arrays import Array
from .._utils.device import on_host
from .cells import Cells, check_real, fits_float64, read_cells
from .columns import DIGITS, ORDERED, Columns
from .frames import as_frame, column_values, is_categorical, ordered_levels


def is_censored(data: Any) -> bool:
    """Whether it has the form of ``censored`` and of scikit-survival's targets."""
    return isinstance(data, np.ndarray) and len(data.dtype.names or ()) == 2


def read_columns(
    data: Any,
    name: str,
    *,
    allow_gaps: bool = False,
    is_ranked: bool = False,
    as_labels: bool = False,
) -> Columns:
    """Read an array, list, tensor, series, frame or sparse matrix; 1-D is a column.

    With ``as_labels``, text is never taken for numbers.
    """
    if data is None:
        raise ValueError(
            f"This requires {name} to be passed, but the target {name} is None."
        )
    if isinstance(data, Columns):
        return _checked_finite(data, allow_gaps, is_ranked)
    if is_censored(data):
        raise ValueError(
            f"{name} holds censored times, which cannot be used here. They can be the "
            "y of independence_test, ConditionalTest, ETICSelector and etic_regression."
        )
    data = on_host(data)
    frame = as_frame(data, name)
    if sparse.issparse(data):
        check_real(data.dtype, name)
        values = sparse.csc_array(data.reshape(-1, 1) if data.ndim == 1 else data)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        columns = Columns(values, np.zeros(values.shape[1], bool), name)
    elif hasattr(frame, "columns"):
        columns = _read_frame(frame, name, as_labels)
    elif frame is not None or is_categorical(data):
        label = getattr(data, "name", None)
        labels = None if label is None or label == "" else [label]
        series = [data if frame is None else frame]
        columns = _stack(series, len(data), name, as_labels, labels)
    else:
        columns = _read_array(data, name, as_labels)
    _check_shape(columns)
    return _checked_finite(columns, allow_gaps, is_ranked)


def read_beside(
    data: Any, name: str, other_columns: Columns, **options: bool
) -> Columns:
    """Read data that has one row for each row of ``other_columns``."""
    columns = read_columns(data, name, **options)
    other_name = other_columns.name
    if len(columns) != len(other_columns):
        raise ValueError(
            f"Found inconsistent numbers of samples: {other_name} has "
            f"{len(other_columns)} rows and {name} has {len(columns)}. "
            "Pass one row per sample in each."
        )
    return columns


def as_array(data: Any, name: str) -> Array:
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have one length.") from error
    if values.dtype.kind in "US" and not isinstance(data, np.ndarray):
        values = np.asarray(data, dtype=object)  # keeps the numbers beside strings
    return values


def _read_frame(frame: Any, name: str, as_labels: bool) -> Columns:
    labels, dtypes = list(frame.columns), set(frame.schema.values())
    if dtypes and all(dtype.is_numeric() for dtype in dtypes):
        values, has_integers = frame.to_numpy(), any(d.is_integer() for d in dtypes)
        if values.dtype.kind in "fiu" and (not has_integers or fits_float64(values)):
            return Columns(values, np.zeros(len(labels), bool), name, labels)
    return _stack(list(frame.iter_columns()), len(frame), name, as_labels, labels)


def _read_array(data: Any, name: str, as_labels: bool) -> Columns:
    values = as_array(data, name)
    if np.ma.is_masked(data):
        values = np.where(data.mask, np.array(None), values)
    if values.ndim not in (1, 2):
        raise ValueError(
            f"{name} must have 1 or 2 dimensions, with one row per sample; got shape "
            f"{values.shape}. Flatten each sample, as in {name}.reshape(n_samples, -1)."
        )
    check_real(values.dtype, name)
    if values.ndim == 1:
        values = values[:, None]
    kind = values.dtype.kind
    if kind in "fb" or (kind in "iu" and fits_float64(values)):
        return Columns(values, np.zeros(values.shape[1], bool), name)
    return _stack(list(values.T), len(values), name, as_labels)


def _stack(
    series: list[Any], n: int, name: str, as_labels: bool, labels: Any = None
) -> Columns:
    values = np.empty((n, len(series)), order="F")
    kinds = np.empty(len(series), object)
    every_level: list[Any] = [None] * len(series)
    categorical = np.zeros(len(series), bool)
    columns = Columns(values, categorical, name, labels, kinds, every_level)
    for position, column in enumerate(series):
        if (levels := ordered_levels(column)) is None:
            cells = column_values(column)
            is_declared = is_categorical(column) or (
                as_labels and cells.dtype.kind in "OUS"
            )
            read = read_cells(cells, is_declared, columns.describe(position))
        else:
            codes = {level: code for code, level in enumerate(levels)}
            numbers = np.array([codes.get(cell, np.nan) for cell in column])
            read = Cells(numbers, ORDERED, levels)
        values[:, position], kinds[position], every_level[position] = read
        categorical[position] = read.kind in ("category", DIGITS)
    return columns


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


def _checked_finite(columns: Columns, allow_gaps: bool, is_ranked: bool) -> Columns:
    values = columns.values
    stored = values.data if sparse.issparse(values) else values
    with np.errstate(all="ignore"):
        if stored.dtype.kind != "f" or np.isfinite(stored.sum()):
            return columns
    is_infinite = np.isinf(stored)
    faults = [("infinity", is_infinite, "Replace it with a finite value")] * (
        not is_ranked
    )
    if not allow_gaps:
        gaps = "NaN (a missing value, or text among numbers)"
        cure = "Drop or fill those rows; tests and the selector take nan_policy='omit'"
        faults += [(gaps, np.isnan(stored), cure)]
    for fault, marks, cure in faults:
        if marks.any():
            if sparse.issparse(values):
                marks = type(values)(
                    (marks, values.indices, values.indptr), values.shape
                )
            counts = marks.sum(axis=0)
            column = int(np.flatnonzero(counts)[0])
            raise ValueError(
                f"Input {columns.describe(column)} contains {fault} in "
                f"{counts[column]} of its {len(columns)} rows. {cure}."
            )
    if not is_infinite.any():
        return columns
    values = values.astype(float)  # a copy
    stored = values.data if sparse.issparse(values) else values
    # Any value beyond all the others has the same rank.
    largest = np.abs(stored[np.isfinite(stored)]).max(initial=0)
    stored[is_infinite] = np.sign(stored[is_infinite]) * min(
        1.001 * largest + 1, np.finfo(float).max
    )
    return replace(columns, values=values)
