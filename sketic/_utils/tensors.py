"""Recognising torch tensors without importing torch."""

import sys
from typing import Any

from .arrays import HOST, Device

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


def device_of(*variables: Any) -> Device:
    """Where the solver runs for these variables: on the device of any tensor."""
    devices = [data.device for data in variables if is_tensor(data)]
    if not devices:
        return HOST
    try:
        import array_api_compat  # noqa: F401
    except ImportError as error:
        raise ImportError(f"Tensors need array-api-compat. {TORCH_EXTRA}") from error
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
    return Device(like, not (is_rounded or torch.is_autocast_enabled(like.device.type)))
