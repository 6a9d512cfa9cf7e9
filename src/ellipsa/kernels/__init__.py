"""Arrays in, arrays out. Algorithms reach a device only through `on(values)` and the helpers here."""

import importlib
import sys
from typing import Any, cast

import numpy as np

from ellipsa.arrays import Array
from ellipsa.kernels.interface import Primitives


def is_tensor(values: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(values, torch.Tensor)


def on(values: Array) -> Primitives:
    """The primitives of the device that holds `values`."""
    device = "gpu" if is_tensor(values) else "cpu"
    return cast(Primitives, importlib.import_module(f"ellipsa.kernels.{device}.primitives"))


def namespace(values: Array) -> Any:
    """`numpy` or `torch`, for the element-wise functions that both spell alike."""
    return sys.modules["torch"] if is_tensor(values) else np


def beside(values: Array, parameter: Any) -> Array:
    """A NumPy `parameter` on the device that holds `values`."""
    return (
        sys.modules["torch"].tensor(np.ascontiguousarray(parameter), device=values.device)
        if is_tensor(values)
        else parameter
    )


def to_host(values: Array) -> Any:
    """`values` as a NumPy array."""
    return values.detach().cpu().numpy() if is_tensor(values) else values
