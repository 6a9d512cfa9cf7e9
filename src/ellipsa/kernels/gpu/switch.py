"""Whether the Triton kernels run. They stay off unless ELLIPSA_TRITON=1, since no card has yet confirmed them."""

import importlib
import os
from typing import Any

from ellipsa.arrays import Array
from ellipsa.errors import EllipsaError

# A kernel holds a whole (d, d) matrix in one program.
WIDEST = 64


def fused_for(values: Array) -> Any:
    """The module of Triton launchers, or None where PyTorch is to do the work on these rows."""
    if os.environ.get("ELLIPSA_TRITON") != "1" or not (len(values) and 0 < values.shape[1] <= WIDEST):
        return None
    if not values.is_cuda and os.environ.get("TRITON_INTERPRET") != "1":
        return None
    try:
        return importlib.import_module("ellipsa.kernels.gpu.fused")
    except ImportError as error:
        raise EllipsaError(f"ELLIPSA_TRITON=1 needs Triton ({error}). Install it, or unset the variable.") from None
