"""The array namespace that lets one solver serve NumPy and torch."""

from typing import Any

import numpy as np

Array = Any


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
