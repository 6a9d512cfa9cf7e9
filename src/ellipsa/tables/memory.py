"""Rows that are already in memory as one array."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ellipsa.arrays import Array, Integers
from ellipsa.kernels.threads import for_each_span, ordered_map
from ellipsa.tables.checks import is_complete
from ellipsa.tables.rows import Block, Rows, Strays, Summary, block_rows, choose_rows
from ellipsa.tables.schema import Column, Schema
from ellipsa.tables.weights_and_targets import WeightsAndTargets


class LocalRows(Rows):
    """Rows that this process reads itself, which may be one partition of a larger table."""

    first_row = 0
    """Where these rows begin in that table."""

    @property
    @abstractmethod
    def n_eligible(self) -> int:
        """How many rows have positive weight."""

    @abstractmethod
    def take(self, ranks: Integers) -> Block:
        """The rows at these ascending ranks among those of positive weight."""

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        return self.take(choose_rows(self.n_eligible, size, rng))


class ArrayRows(LocalRows):
    """A 2-D array of encoded rows, with any strides or number type."""

    cells: Callable[[], Any] | None = None
    """Gives the `pyarrow.Table` that the rows were encoded from, if they were."""
    strays: Strays | None = None
    mask: Any = None
    """Marks further cells as missing."""
    keep_strays = False
    """Whether an infinite cell is a stray, and not an error."""

    def __init__(
        self,
        values: Array,
        schema: Schema,
        weights: Array | None = None,
        targets: Array | None = None,
        target: Column | None = None,
    ) -> None:
        self.values, self.schema, self.weights, self.targets, self.target = values, schema, weights, targets, target
        self._block_rows = block_rows(*values.shape)
        self._complete: dict[tuple[int, int], bool] = {}  # so that repeated passes look at each span once

    @classmethod
    def beside(cls, values: Array, schema: Schema, sides: WeightsAndTargets) -> "ArrayRows":
        return cls(values, schema, sides.weights, sides.targets, sides.target)

    @property
    def n_rows(self) -> int:
        return len(self.values)

    def stream(self, compute: Callable[[Block], Summary]) -> Iterator[Summary]:
        step = self._block_rows
        if self.n_rows <= step:
            return map(compute, [self.collect()])
        spans = (slice(start, min(start + step, self.n_rows)) for start in range(0, self.n_rows, step))
        return ordered_map(lambda span: compute(self._block(span)), spans)

    def map(self, compute: Callable[[Block], Any]) -> Any:
        if self.n_rows <= self._block_rows:
            return compute(self.collect())
        outputs = RowArrays(compute(self._block(slice(0, 1))), self.n_rows)
        for_each_span(lambda span: outputs.put(span.start, compute(self._block(span))), self.n_rows, self._block_rows)
        return outputs.result

    def filled(self, compute: Callable[[Block], Array]) -> Any:
        source = self.library.source
        if self.cells is not None or not isinstance(source, np.ndarray):
            return super().filled(compute)
        if source.dtype.kind != "f" and self.mask is None:
            return source.copy()  # integers have no gaps
        kind = source.dtype if source.dtype.kind == "f" else np.float64

        def fill(block: Block) -> Array:
            return np.asarray(np.where(np.isnan(block.values), compute(block), block.values), kind)

        return self.map(fill).reshape(source.shape)

    @property
    def n_eligible(self) -> int:
        return self.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def take(self, ranks: Integers) -> Block:
        if len(ranks) == self.n_rows:
            return self.collect()
        return self._block(ranks if self.weights is None else np.flatnonzero(self.weights)[ranks])

    def collect(self) -> Block:
        return self._block(slice(0, self.n_rows))

    def _block(self, rows: Any) -> Block:
        values = np.asarray(self.values[rows], dtype=np.float64)
        if self.mask is not None:
            values = np.where(self.mask[rows], np.nan, values)
        strays = self.strays and self.strays.among(rows)
        if self.keep_strays and (infinite := np.isinf(values)).any():
            strays = Strays.of([(row, column, str(values[row, column])) for row, column in np.argwhere(infinite)])
            values = np.where(infinite, np.nan, values)
        if isinstance(rows, slice):
            start = self.first_row + rows.start
            complete = self._complete.get((start, rows.stop))
            if complete is None:
                complete = is_complete(values, self.schema, lambda row: f"Row {start + row}")
                self._complete[start, rows.stop] = complete
        else:
            start, complete = 0, is_complete(values, self.schema, lambda row: f"Row {self.first_row + rows[row]}")
        return Block(
            values,
            None if self.weights is None else self.weights[rows],
            None if self.targets is None else self.targets[rows],
            start,
            complete,
            strays,
            partial(self._cells, rows),
        )

    def _cells(self, rows: slice | Integers) -> Any:
        from ellipsa.tables.arrow import arrow_table, to_arrow

        if self.cells is not None:
            return self.cells()[rows] if isinstance(rows, slice) else self.cells().take(to_arrow(rows))
        columns = self.values[rows].T
        masks = [None] * len(columns) if self.mask is None else self.mask[rows].T
        return arrow_table(dict(zip(self.schema.names, map(to_arrow, columns, masks), strict=True)))


class RowArrays:
    """Arrays with an entry per row, shaped like the result for a few rows, which blocks fill in any order."""

    def __init__(self, like: Any, n_rows: int) -> None:
        self._several = isinstance(like, tuple)
        self._arrays = [np.empty((n_rows, *part.shape[1:]), part.dtype) for part in (like if self._several else [like])]

    @classmethod
    def join(cls, results: Iterator[tuple[int, Any]], n_rows: int) -> Any:
        """From the first row and the result of each block."""
        first = next(results)
        outputs = cls(first[1], n_rows)
        for start, result in chain([first], results):
            outputs.put(start, result)
        return outputs.result

    def put(self, start: int, result: Any) -> None:
        for array, part in zip(self._arrays, result if self._several else [result], strict=True):
            array[start : start + len(part)] = part

    @property
    def result(self) -> Any:
        return tuple(self._arrays) if self._several else self._arrays[0]
