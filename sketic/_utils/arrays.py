"""Array types, and the namespace that lets one solver serve NumPy and torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]
Matrix = Any  # a NumPy array or a SciPy sparse one
DeviceArray = Any  # an array of any library that follows the array API


def namespace(array: DeviceArray) -> Any:
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def row_dot(first: DeviceArray, second: DeviceArray) -> DeviceArray:
    """Dot products along the last axis, with broadcasting."""
    return namespace(first).vecdot(first, second)


def kernel_floor(xp: Any, dtype: Any) -> float:
    """The least kernel entry kept: a product of two must not be subnormal."""
    return 1e-15 if dtype == xp.float32 else 1e-140


def to_numpy(array: DeviceArray) -> Array:
    """The array in main memory; a copy only if it lies elsewhere."""
    if isinstance(array, np.ndarray):
        return array
    return array.cpu().numpy() if hasattr(array, "cpu") else np.from_dlpack(array)


def take(array: DeviceArray, positions: DeviceArray, axis: int = 0) -> DeviceArray:
    """``numpy.take`` on any device. The positions are there too, or on the host."""
    if isinstance(array, np.ndarray):
        return array.take(positions, axis, mode="clip")
    xp = namespace(array)
    flat = xp.reshape(xp.asarray(positions, device=array.device), (-1,))
    shape = (*array.shape[:axis], *positions.shape, *array.shape[axis + 1 :])
    return xp.reshape(xp.take(array, flat, axis=axis), shape)


def is_remote(array: DeviceArray) -> bool:
    """Whether reading any of it makes the host wait for another device."""
    return "cpu" not in str(array.device).lower()


def may_be(condition: DeviceArray) -> bool:
    """Whether any of it holds; always, where asking would mean waiting."""
    return is_remote(condition) or bool(namespace(condition).any(condition))


def to_dense(values: Matrix) -> Array:
    """As float64: not always a copy, so never to be written to."""
    return np.asarray(values.toarray() if sparse.issparse(values) else values, float)


def slices(count: int, size: float) -> list[slice]:
    step = max(1, int(size))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def padded(arrays: Sequence[Array]) -> Array:
    """Arrays along a new first axis, with zeros after the shorter ones."""
    shape = np.max([array.shape for array in arrays], axis=0)
    stack = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for place, array in zip(stack, arrays, strict=True):
        place[tuple(map(slice, array.shape))] = array
    return stack


def inverse(order: Array) -> Array:
    """Where each position went in a permutation."""
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return positions


def inverse_rows(orders: DeviceArray) -> DeviceArray:
    """The inverse of each row's permutation."""
    if (xp := namespace(orders)) is not np:  # the array API cannot scatter
        return xp.argsort(orders, axis=1, stable=False)
    count, n = orders.shape
    positions = np.empty(count * n, np.intp)
    positions[orders + n * np.arange(count)[:, None]] = np.arange(n)
    return positions.reshape(count, n)


def log_sum_exp(logs: Array) -> Array:
    """Down the rows. SciPy's checks would take longer than a batch of orders."""
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))


def tied_levels(values: Array, tolerance: float) -> Array:
    """Rising whole numbers, equal for neighbours within a relative tolerance."""
    order = np.argsort(values)
    steps = np.diff(values[order], prepend=0) > tolerance * np.abs(values[order])
    return np.cumsum(steps)[inverse(order)]
