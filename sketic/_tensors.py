"""Recognising torch tensors without importing torch."""

import sys
from typing import Any

from ._core.arrays import HOST, Place

TORCH_EXTRA = "Install the torch extra: pip install 'sketic[torch]'."


def is_tensor(data: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)


def on_host(data: Any) -> Any:
    """A tensor's values as a NumPy array; anything else as it is."""
    if not is_tensor(data):
        return data
    data = data.detach().cpu().to_dense()
    narrow = data.is_floating_point() and data.element_size() < 4
    return (data.float() if narrow else data).numpy()


def place_of(x: Any, y: Any) -> Place:
    """Where the solver runs for these two sides: on the device of any tensor."""
    tensors = [side for side in (x, y) if is_tensor(side)]
    if not tensors:
        return HOST
    try:
        import array_api_compat  # noqa: F401
    except ImportError as error:
        raise ImportError(f"Tensors need array-api-compat. {TORCH_EXTRA}") from error
    if tensors[0].device != tensors[-1].device:
        raise ValueError(
            f"The two sides are on different devices, {tensors[0].device} and "
            f"{tensors[1].device}. Move one of them with .to(device)."
        )
    # The solver needs float64, which Apple's GPUs lack.
    device = "cpu" if tensors[0].device.type == "mps" else tensors[0].device
    return Place(sys.modules["torch"].empty(0, device=device))
