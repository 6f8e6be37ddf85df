"""Array types, and the namespace that lets one solver serve NumPy and torch."""

from collections.abc import Sequence
from dataclasses import dataclass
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


def inverse_rows(orders: Array) -> Array:
    """The inverse of each row's permutation."""
    count, n = orders.shape
    positions = np.empty(count * n, np.intp)
    positions[orders + n * np.arange(count)[:, None]] = np.arange(n)
    return positions.reshape(count, n)


def tied_levels(values: Array, tolerance: float) -> Array:
    """Rising whole numbers, equal for neighbours within a relative tolerance."""
    order = np.argsort(values)
    steps = np.diff(values[order], prepend=0) > tolerance * np.abs(values[order])
    return np.cumsum(steps)[inverse(order)]


@dataclass(frozen=True, eq=False)
class Device:
    """A namespace and a device, named by an array so that it can be pickled."""

    like: DeviceArray
    has_float32: bool = True  # false where its products are rounded to fewer digits

    def put(self, array: Array, dtype: Any = None) -> DeviceArray:
        """A NumPy array, moved here."""
        return namespace(self.like).asarray(array, dtype=dtype, device=self.like.device)

    def take(self, array: DeviceArray, positions: Array, axis: int) -> DeviceArray:
        """``numpy.take`` on an array that is here, at NumPy positions."""
        if isinstance(array, np.ndarray):
            return array.take(positions, axis, mode="clip")
        xp = namespace(array)
        taken = xp.take(array, self.put(positions.ravel()), axis=axis)
        shape = (*array.shape[:axis], *positions.shape, *array.shape[axis + 1 :])
        return xp.reshape(taken, shape)


HOST = Device(np.empty(0))
