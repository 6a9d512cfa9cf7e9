"""Rows in a PyTorch tensor, which stay on its device."""

import functools
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from ellipsa import kernels
from ellipsa.arrays import Array
from ellipsa.errors import EllipsaError
from ellipsa.tables.checks import is_complete
from ellipsa.tables.columns.planning import width_error
from ellipsa.tables.devices import SentRows, each_part, to_device
from ellipsa.tables.request import Request
from ellipsa.tables.rows import Block, Rows, Summary, choose_rows
from ellipsa.tables.schema import Schema
from ellipsa.tables.weights_and_targets import WeightsAndTargets, read_weights_and_targets

# Each summary makes the host wait for the device, so a pass that summarises takes few blocks. Others make temporaries
# with an entry per row, and take smaller ones.
_SUMMARISED_CELLS, _MAPPED_CELLS = 2**28, 2**23


def open_tensor(tensor: Array, request: Request) -> Rows:
    _require_readable(tensor)
    source = values = tensor.detach()
    like = request.like
    if values.ndim < 2:
        values = values.reshape((1, -1) if like is not None and len(like.columns) > 1 else (-1, 1))
    kind = np.dtype(bool if values.dtype == torch.bool else np.float64)
    if values.dtype not in (torch.float32, torch.float64):
        values = values.float() if values.is_floating_point() else values.double()
    if like is not None and request.takes_numbers_as_they_are and values.shape[1] != len(like.columns):
        raise width_error(values.shape[1], like)
    if request.takes_as_it_is(kind, values.shape[1]):
        return TensorRows(
            values, like or Schema.of_numbers(values.shape[1]), read_weights_and_targets(request, len(values)), source
        )

    from ellipsa.tables.frames import open_array_cells

    host = kernels.to_host(values).astype(kind)
    return EncodedTensorRows(open_array_cells(host.reshape(source.shape), host, None, request), values.device)


def _require_readable(tensor: Array) -> None:
    if tensor.ndim > 2:
        raise EllipsaError(f"The tensor has shape {tuple(tensor.shape)}. Give a 2-D one with a row per observation.")
    if tensor.layout != torch.strided or tensor.is_complex() or tensor.is_quantized:
        raise EllipsaError("The tensor is sparse, complex or quantised. Give a dense one of real numbers.")
    if tensor.device.type not in ("cpu", "cuda"):
        raise EllipsaError(f"The tensor is on the device {tensor.device}. Move it to cuda or cpu.")


class TensorRows(Rows):
    """An (n, d) tensor of float32 or float64."""

    def __init__(self, values: Array, schema: Schema, sides: WeightsAndTargets, source: Array) -> None:
        self.schema, self.target = schema, sides.target
        self._values, self._sides, self._source = values, sides, source
        self._weights, self._targets = (to_device(values.device, each) for each in (sides.weights, sides.targets))
        self._complete: dict[tuple[int, int], bool] = {}  # so that repeated passes look at each span once

    @property
    def n_rows(self) -> int:
        return len(self._values)

    def stream(self, compute: Callable[[Block], Summary]) -> Iterator[Summary]:
        return map(compute, self._blocks(_MAPPED_CELLS))

    def reduce(
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary] = operator.add
    ) -> Summary:
        return functools.reduce(merge, map(summarise, self._blocks(_SUMMARISED_CELLS)))

    def map(self, compute: Callable[[Block], Any]) -> Any:
        results = [each_part(partial(to_device, self._values.device), result) for result in self.stream(compute)]
        if len(results) == 1:
            return results[0]
        return (
            tuple(map(torch.cat, zip(*results, strict=True))) if isinstance(results[0], tuple) else torch.cat(results)
        )

    def filled(self, compute: Callable[[Block], Array]) -> Array:
        def fill(block: Block) -> Array:
            values = block.values
            return torch.where(values.isnan(), to_device(values.device, compute(block)).to(values.dtype), values)

        filled = self.map(fill).reshape(self._source.shape)
        return filled.to(self._source.dtype) if self._source.is_floating_point() else filled

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        weights = self._sides.weights
        rows = choose_rows(self.n_rows if weights is None else int(np.count_nonzero(weights)), size, rng)
        rows = rows if weights is None else np.flatnonzero(weights)[rows]
        values = kernels.to_host(self._values[to_device(self._values.device, rows)]).astype(np.float64, copy=False)
        complete = is_complete(values, self.schema, lambda row: f"Row {rows[row]}")
        return Block(values, *self._sides.of(rows), complete=complete, cells=partial(self._cells, values))

    def collect(self) -> Block:
        return self._block(0, self.n_rows)

    def _blocks(self, n_cells: int) -> Iterator[Block]:
        step = max(1, n_cells // self._values.shape[1])
        return (self._block(start, min(start + step, self.n_rows)) for start in range(0, max(1, self.n_rows), step))

    def _block(self, start: int, stop: int) -> Block:
        values = self._values[start:stop]
        if (start, stop) not in self._complete:
            self._complete[start, stop] = is_complete(values, self.schema, lambda row: f"Row {start + row}")
        weights, targets = (None if each is None else each[start:stop] for each in (self._weights, self._targets))
        return Block(values, weights, targets, start, self._complete[start, stop], cells=partial(self._cells, values))

    def _cells(self, values: Array) -> Any:
        from ellipsa.tables.arrow import arrow_table

        return arrow_table(dict(zip(self.schema.names, kernels.to_host(values).T, strict=True)))


class EncodedTensorRows(SentRows):
    """A tensor whose columns had to be picked or encoded, which happens on the host. Results go back to its device."""

    def __init__(self, rows: Rows, device: Any) -> None:
        super().__init__(rows, device)
        self._back = partial(to_device, device)

    def map(self, compute: Callable[[Block], Any]) -> Any:
        return each_part(self._back, super().map(compute))

    def filled(self, compute: Callable[[Block], Any]) -> Array:
        return self._back(super().filled(compute))
