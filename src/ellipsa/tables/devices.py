"""Sends the blocks of a table that lives on the host to a GPU, for the commands' `--device`."""

import contextlib
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.errors import EllipsaError
from ellipsa.tables.rows import Block, Rows, View

_device: ContextVar[str | None] = ContextVar("device", default=None)


@contextlib.contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """Within this block, the card "cuda" or "cuda:1" works on the rows of each file. "cpu" changes nothing."""
    token = _device.set(None if name in (None, "cpu") else _card(str(name)))
    try:
        yield
    finally:
        _device.reset(token)


def placed(rows: Rows) -> Rows:
    """`rows`, on the card that `on_device` has chosen, if any."""
    device = _device.get()
    return rows if device is None else SentRows(rows, device)


def _card(name: str) -> str:
    named = re.fullmatch(r"cuda(?::(\d+))?", name, re.ASCII)
    if not named:
        raise EllipsaError(f"The device is {name!r}; choose cpu, cuda, or one card, such as cuda:1.")
    try:
        import torch
    except ImportError:
        raise EllipsaError("A GPU needs PyTorch, the extra ellipsa[gpu]. In a clone: pip install '.[gpu]'") from None
    if not torch.cuda.is_available():
        cause = (
            "finds no CUDA GPU" if torch.backends.cuda.is_built() else "was built without CUDA, so it can use no GPU"
        )
        raise EllipsaError(
            f"PyTorch {torch.__version__} {cause}. Use the device cpu, or a machine with a GPU, its driver "
            "and a CUDA build of PyTorch."
        )
    index, n_cards = int(named[1] or 0), torch.cuda.device_count()
    if index >= n_cards:
        raise EllipsaError(f"There is no GPU {name}. This machine has {n_cards}, counted from cuda:0.")
    return f"cuda:{index}"


class SentRows(View):
    """Rows on the host, whose blocks become tensors on their way to the work. `map` gives NumPy arrays."""

    def __init__(self, rows: Rows, device: Any) -> None:
        super().__init__(rows, partial(_sent, device), rows.schema)
        self.layout = rows.layout

    def map(self, compute: Callable[[Block], Any]) -> Any:
        return super().map(lambda block: each_part(kernels.to_host, compute(block)))

    def filled(self, compute: Callable[[Block], Any]) -> Any:
        return self._rows.filled(self._after_change(lambda block: kernels.to_host(compute(block))))

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        return self._rows.sample(size, rng)


def each_part(change: Callable[[Any], Any], result: Any) -> Any:
    """`change` applied to an array, or to each of a tuple of them."""
    return tuple(map(change, result)) if isinstance(result, tuple) else change(result)


def to_device(device: Any, array: Any) -> Any:
    """A NumPy array or a tensor as a tensor on `device`. None stays None."""
    import torch

    if array is None:
        return None
    return (array if kernels.is_tensor(array) else torch.from_numpy(np.array(array, order="C"))).to(device)


def _sent(device: Any, block: Block) -> Block:
    values, weights, target = (to_device(device, each) for each in (block.values, block.weights, block.target))
    return replace(block, values=values, weights=weights, target=target)
