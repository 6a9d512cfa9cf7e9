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


def weighted_total(terms: Array, weights: Array | None) -> float:
    """The weighted sum of (n,) terms, on any device. A term of no weight may be anything, NaN included."""
    return float((terms if weights is None else terms[weights > 0] * weights[weights > 0]).sum())
