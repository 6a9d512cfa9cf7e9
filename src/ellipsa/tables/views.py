"""Rows derived from other rows, block by block, with nothing stored."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, ColumnKey, Integers
from ellipsa.tables.rows import Block, Rows, Summary
from ellipsa.tables.schema import Schema


class View(Rows):
    def __init__(self, rows: Rows, change: Callable[[Block], Block], schema: Schema) -> None:
        self._rows, self._change, self.schema = rows, change, schema
        self.target, self.notes, self.library = rows.target, rows.notes, rows.library
        if schema is rows.schema and "layout" in vars(rows):
            self.layout = rows.layout

    @property
    def n_rows(self) -> int:
        return self._rows.n_rows

    def stream(self, compute: Callable[[Block], Summary]) -> Iterator[Summary]:
        return self._rows.stream(self._after_change(compute))

    def reduce(
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary] = operator.add
    ) -> Summary:
        return self._rows.reduce(self._after_change(summarise), merge)

    def map(self, compute: Callable[[Block], Any]) -> Any:
        return self._rows.map(self._after_change(compute))

    def frame(self, compute: Callable[[Block], Any]) -> Any:
        return self._rows.frame(self._after_change(compute))

    def listing(self, compute: Callable[[Block], Any]) -> Any:
        return self._rows.listing(self._after_change(compute))

    def filled(self, compute: Callable[[Block], Array]) -> Any:
        assert self.schema is self._rows.schema, "only a view of the table's own columns can fill its cells"
        fill = self._after_change(compute)
        return self._rows.filled(lambda block: kernels.to_host(fill(block)))

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        block = self._change(self._rows.sample(size, rng))
        return block if block.weights is None or block.weights.all() else _only(block, np.flatnonzero(block.weights))

    def collect(self) -> Block:
        return self._change(self._rows.collect())

    def _after_change(self, compute: Callable[[Block], Summary]) -> Callable[[Block], Summary]:
        change = self._change  # the function may travel to a cluster, and the rows must not go with it
        return lambda block: compute(change(block))


def select_columns(rows: Rows, columns: Sequence[ColumnKey]) -> Rows:
    positions = [rows.schema.position(column) for column in columns]
    if positions == list(range(len(rows.schema.columns))):
        return rows
    return View(rows, partial(_select, positions), rows.schema.select(positions))


def _only(block: Block, rows: Integers) -> Block:
    from ellipsa.tables.arrow import to_arrow

    weights, target = (None if each is None else each[rows] for each in (block.weights, block.target))
    values, cells = block.values[rows], block.cells
    complete, strays = not np.isnan(values).any(), block.strays and block.strays.among(rows)
    return Block(values, weights, target, 0, complete, strays, cells and (lambda: cells().take(to_arrow(rows))))


def _select(positions: list[int], block: Block) -> Block:
    values, strays = block.values[:, positions], block.strays
    if strays is not None:
        kept = np.flatnonzero(np.isin(strays.columns, positions))
        columns = np.array([positions.index(column) for column in strays.columns[kept]], np.int64)
        strays = strays.keep(kept, strays.rows[kept], columns)
    complete = block.complete or not kernels.on(values).non_finite(values)[0]
    return replace(block, values=values, strays=strays, complete=complete)
