"""The array namespace that lets one solver serve NumPy and torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any

# glibc returns freed memory to the system, to be faulted in again for each batch,
# until it has once seen a block this large. The block is never touched.
np.empty(30 * 2**20, np.uint8)


def namespace(array: Array) -> Any:
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def row_dot(first: Array, second: Array) -> Array:
    """Dot products along the last axis, with broadcasting."""
    return namespace(first).vecdot(first, second)


def kernel_floor(xp: Any, dtype: Any) -> float:
    """The least kernel entry kept: a product of two must not be subnormal."""
    return 1e-15 if dtype == xp.float32 else 1e-140


def to_numpy(array: Array) -> Array:
    """The array in main memory; a copy only if it lies elsewhere."""
    if isinstance(array, np.ndarray):
        return array
    if hasattr(array, "cpu"):
        return array.cpu().numpy()
    return np.from_dlpack(array)


@dataclass(frozen=True, eq=False)
class Place:
    """A namespace and a device, named by an array so that it can be pickled."""

    like: Array

    def put(self, array: Array, dtype: Any = None) -> Array:
        """A NumPy array, moved here."""
        xp = namespace(self.like)
        return xp.asarray(array, dtype=dtype, device=self.like.device)

    def take(self, array: Array, positions: Array, axis: int) -> Array:
        """``numpy.take`` on an array that is here, at NumPy positions."""
        if isinstance(array, np.ndarray):
            return array.take(positions, axis, mode="clip")
        xp = namespace(array)
        taken = xp.take(array, self.put(positions.ravel()), axis=axis)
        shape = (*array.shape[:axis], *positions.shape, *array.shape[axis + 1 :])
        return xp.reshape(taken, shape)


HOST = Place(np.empty(0))
