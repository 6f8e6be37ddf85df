"""Where the heavy arrays of a call live: in NumPy, or where the caller's tensors do."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import limits
from .arrays import DeviceArray, Matrix, is_remote, namespace, to_numpy

TORCH_EXTRA = "Install them: pip install torch array-api-compat."
_CALLS_PER_BATCH = 8  # other libraries pay more for each call, so batches are larger
_BYTES_PER_ELEMENT = 128  # of free memory: a solve holds several arrays in float64
_MOST_ELEMENTS = 2**28  # larger batches are no quicker


@dataclass(frozen=True, eq=False)
class Device:
    """A namespace and a device, named by an array so that it can be pickled."""

    like: DeviceArray
    has_float32: bool = True  # false where its products are rounded to fewer digits
    free_bytes: int = 0  # if it has a memory of its own

    @property
    def xp(self) -> Any:
        return namespace(self.like)

    @property
    def is_remote(self) -> bool:
        return is_remote(self.like)

    @property
    def batch_elements(self) -> int:
        """How many numbers to work on at once."""
        least = limits.BATCH_ELEMENTS * (1 if self.xp is np else _CALLS_PER_BATCH)
        return max(least, min(self.free_bytes // _BYTES_PER_ELEMENT, _MOST_ELEMENTS))

    @property
    def single(self) -> Any:
        """Float32, where its products keep their digits."""
        return np.float32 if self.has_float32 else np.float64

    def put(self, array: DeviceArray, dtype: Any = None) -> DeviceArray:
        """An array that is here or on the host, in a dtype of NumPy or of here."""
        if (xp := self.xp) is np:
            return np.ascontiguousarray(to_numpy(array), dtype)
        if isinstance(dtype, type):
            dtype = getattr(xp, dtype.__name__)
        if isinstance(array, np.ndarray):
            array = xp.asarray(
                np.require(array, None, ["C", "W"]), device=self.like.device
            )
        return array if dtype is None else xp.astype(array, dtype, copy=False)

    def put_sparse(self, matrix: Matrix) -> Any:
        """As a left factor of products. The array API has no sparse arrays."""
        if self.xp is np:
            return matrix
        if not is_tensor(self.like):
            return self.put(matrix.toarray(), self.single)
        entries = matrix.tocoo()
        places = self.put(np.array([entries.row, entries.col], np.int64))
        values, torch = self.put(entries.data, self.single), sys.modules["torch"]
        return torch.sparse_coo_tensor(
            places, values, matrix.shape, device=values.device, check_invariants=False
        ).coalesce()


HOST = Device(np.empty(0))


def is_tensor(data: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)


def less_medians(tensor: Any) -> Any:
    """Each column less its lower median, through which no gradient passes.

    It sorts, since ``median(dim=)`` raises on CUDA under deterministic algorithms.
    """
    return tensor - tensor.detach().sort(dim=0).values[(len(tensor) - 1) // 2]


def on_host(data: Any) -> Any:
    """A tensor's values as a NumPy array; anything else as it is."""
    if not is_tensor(data):
        return data
    data = data.detach().cpu().to_dense()
    narrow = data.is_floating_point() and data.element_size() < 4
    return (data.float() if narrow else data).numpy()


def device_of(*variables: Any) -> Device:
    """Where the solver runs for these variables: on the device of any tensor."""
    devices = [data.device for data in variables if is_tensor(data)]
    if not devices:
        return HOST
    try:
        import array_api_compat  # noqa: F401
    except ImportError as error:
        raise ImportError(
            f"Tensors need torch and array-api-compat. {TORCH_EXTRA}"
        ) from error
    if len(set(devices)) > 1:
        raise ValueError(
            f"The two sides are on different devices, {devices[0]} and "
            f"{devices[-1]}. Move one of them with .to(device)."
        )
    torch = sys.modules["torch"]
    # The solver needs float64, which Apple's GPUs lack.
    like = torch.empty(0, device="cpu" if devices[0].type == "mps" else devices[0])
    try:
        is_rounded = torch.get_float32_matmul_precision() != "highest"
    except RuntimeError:  # what torch answers once one backend has its own precision
        is_rounded = True
    # Autocast and TF32 leave float64 alone, so using it changes no setting of torch.
    is_rounded |= torch.is_autocast_enabled(like.device.type)
    free_bytes = 0
    if like.is_cuda:  # what torch has cached is free too
        free_bytes = torch.cuda.mem_get_info(like.device)[0]
        free_bytes += torch.cuda.memory_reserved(like.device)
        free_bytes -= torch.cuda.memory_allocated(like.device)
    return Device(like, not is_rounded, free_bytes)
