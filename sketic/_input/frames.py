"""Data frames of any library, through narwhals."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.arrays import Array


def as_frame(data: Any, name: str = "X") -> Any:
    """A frame or a series as narwhals' own; None for anything else."""
    if data is None or isinstance(data, np.ndarray | list):
        return None
    if hasattr(data, "map_partitions"):
        raise TypeError(f"{name} is a Dask frame. Pass its rows: {name}.compute().")
    if nw.dependencies.is_pandas_like_dataframe(data) and not data.columns.is_unique:
        data = data.set_axis(range(data.shape[1]), axis=1)  # narwhals refuses repeats
    frame = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame. Pass its rows: {name}.collect().")
    return frame if isinstance(frame, nw.DataFrame | nw.Series) else None


def index_of(data: Any) -> Any:
    """The row labels of a pandas object; None for anything else."""
    frame = as_frame(data)
    return None if frame is None else nw.maybe_get_index(frame)


def frame_like(frame: Any, values: Array, index: Any = None) -> Any:
    """``values`` in a frame with the library and the column names of another."""
    if index_of(frame) is not None:  # its names need not be strings
        return type(frame)(values, columns=frame.columns, index=index)
    frame = as_frame(frame)
    return nw.from_numpy(
        values, frame.columns, backend=frame.implementation
    ).to_native()


def in_library_of(other: Any, frame: Any) -> Any:
    """A narwhals frame with its dtypes, as a frame of pandas or polars like another."""
    wanted = as_frame(other).implementation
    if frame.implementation is wanted:
        return frame.to_native()
    return frame.to_pandas() if wanted.is_pandas() else frame.to_polars()


def frame_values(frame: Any, n_rows: int) -> Array:
    """A narwhals frame as an array; of objects if its columns share no type."""
    dtypes = set(frame.schema.values())
    if not dtypes:
        return np.empty((n_rows, 0))
    is_one_type = len(dtypes) == 1 and not is_categorical(frame[:, 0])
    if is_one_type or all(dtype.is_numeric() for dtype in dtypes):
        return frame.to_numpy()
    if nw.maybe_get_index(frame) is not None:  # pandas keeps its own scalars
        return np.asarray(frame.to_native())
    return np.array(frame.rows(), dtype=object)


def is_categorical(series: Any) -> bool:
    dtype = getattr(series, "dtype", None)
    return isinstance(dtype, nw.Categorical | nw.Enum) or str(dtype) == "category"


def column_values(series: Any) -> Array:
    """One column of any container as an array."""
    if isinstance(series, np.ndarray):
        return series
    if isinstance(series, nw.Series) and is_categorical(series):
        # Arrow's own conversion gives the nulls of a dictionary one of its levels.
        return np.fromiter(series.to_list(), object, len(series))
    return series.to_numpy()


def ordered_levels(series: Any) -> list[Any] | None:
    """The levels of an ordered category, in their order."""
    if isinstance(series, nw.Series):
        if not is_categorical(series):
            return None
        if hasattr(getattr(series.to_native(), "dtype", None), "pyarrow_dtype"):
            # pandas has no accessor for the levels of an Arrow dictionary.
            series = nw.from_native(series.alias("x").to_frame().to_arrow())["x"]
        if not nw.is_ordered_categorical(series):
            return None
        return list(
            getattr(series.dtype, "categories", None) or series.cat.get_categories()
        )
    return list(series.categories) if getattr(series, "ordered", False) else None


def take_rows(data: Any, rows: Array) -> Any:
    """Some rows of any container, under its first row labels in their order."""
    if (index := index_of(data)) is not None:
        return data.iloc[rows].set_axis(index[: len(rows)])
    if (frame := as_frame(data)) is not None:
        return frame[rows].to_native()
    return data[rows] if hasattr(data, "shape") else [data[row] for row in rows]
