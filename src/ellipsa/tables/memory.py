"""Rows that are already in memory."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array
from ellipsa.errors import EllipsaError
from ellipsa.kernels.threads import for_each_span, ordered_map
from ellipsa.tables.rows import Block, Rows, Summary
from ellipsa.tables.schema import Column, Schema

_BLOCK_CELLS = 2**19
_FEWEST_BLOCK_ROWS = 2048


class ArrayRows(Rows):
    """A 2-D array of encoded rows, with any strides or number type."""

    def __init__(
        self,
        values: Array,
        schema: Schema,
        weights: Array | None = None,
        targets: Array | None = None,
        target: Column | None = None,
    ) -> None:
        self.values, self.schema, self.weights, self.targets, self.target = values, schema, weights, targets, target

    @property
    def n_rows(self) -> int:
        return len(self.values)

    @property
    def _block_rows(self) -> int:
        # Blocks fit the cache, and a table of middling length still has several for the threads to share.
        return max(_FEWEST_BLOCK_ROWS, min(_BLOCK_CELLS // max(1, self.values.shape[1]), -(-self.n_rows // 8)))

    def stream(self, compute: Callable[[Block], Summary]) -> Iterator[Summary]:
        step = self._block_rows
        spans = (slice(start, start + step) for start in range(0, max(1, self.n_rows), step))
        return ordered_map(lambda span: compute(self._block(span)), spans)

    def map(self, compute: Callable[[Block], Any]) -> Any:
        if self.n_rows <= self._block_rows:
            return compute(self.collect())
        probe = compute(self._block(slice(0, 1)))
        several = isinstance(probe, tuple)
        outputs = [np.empty((self.n_rows, *part.shape[1:]), part.dtype) for part in (probe if several else [probe])]

        def fill(span: slice) -> None:
            result = compute(self._block(span))
            for output, part in zip(outputs, result if several else [result], strict=True):
                output[span] = part

        for_each_span(fill, self.n_rows, self._block_rows)
        return tuple(outputs) if several else outputs[0]

    def frame(self, compute: Callable[[Block], Any]) -> Any:
        import pyarrow as pa

        return pa.concat_tables(self.stream(compute))

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        eligible = np.arange(self.n_rows) if self.weights is None else np.flatnonzero(self.weights)
        if len(eligible) > size:
            eligible = eligible[np.sort(rng.choice(len(eligible), size, replace=False))]
        return self._block(eligible)

    def collect(self) -> Block:
        return self._block(slice(0, self.n_rows))

    def _block(self, rows: Any) -> Block:
        values = np.asarray(self.values[rows], dtype=np.float64)
        start = rows.start if isinstance(rows, slice) else 0
        missing, infinite = kernels.on(values).non_finite(values)
        if infinite:
            row, column = np.argwhere(np.isinf(values))[0]
            raise EllipsaError(
                f"Row {np.arange(self.n_rows)[rows][row]}, column {self.schema.names[column]} is infinite. "
                "Correct it, or make it missing."
            )
        weights, targets = (None if each is None else each[rows] for each in (self.weights, self.targets))
        return Block(values, weights, targets, start, complete=not missing)
