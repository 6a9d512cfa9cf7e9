"""Moving parameters to a device and summaries back, and cutting rows into pieces whose temporaries fit."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ellipsa.arrays import Array, Floats

# Entries in one temporary. A card wants few large launches, and a CPU wants its cache.
_CARD_ENTRIES, _HOST_ENTRIES = 2**26, 2**19


def upload(values: Array, parameter: Any) -> Array:
    """A copy of a NumPy `parameter` beside `values`, made without waiting for the device."""
    return torch.from_numpy(np.array(parameter, order="C")).to(values.device, non_blocking=True)


def download(parts: Sequence[Array]) -> list[Floats]:
    """Several tensors as float64 arrays, in one copy, since each copy waits for the device."""
    flat = torch.cat([part.reshape(-1).double() for part in parts]).cpu().numpy()
    pieces = np.split(flat, np.cumsum([part.numel() for part in parts])[:-1])
    return [piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)]


def zeros(values: Array, *shape: int) -> Array:
    return torch.zeros(shape, dtype=torch.float64, device=values.device)


def spans(values: Array, entries_per_row: int) -> Iterator[slice]:
    """Consecutive slices along the first axis of `values`."""
    entries = _HOST_ENTRIES if values.device.type == "cpu" else _CARD_ENTRIES
    step = max(1, entries // max(1, entries_per_row))
    return (slice(start, start + step) for start in range(0, len(values), step))
