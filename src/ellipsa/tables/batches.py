"""Rows that are encoded anew, batch by batch, on each pass: long files and large frames."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from ellipsa.arrays import Floats, Integers
from ellipsa.errors import EllipsaError
from ellipsa.kernels.threads import ordered_map
from ellipsa.tables.arrow import is_number, to_arrow
from ellipsa.tables.layout import Layout
from ellipsa.tables.memory import ArrayRows, Outputs
from ellipsa.tables.planning import Plan
from ellipsa.tables.request import Origin, Request
from ellipsa.tables.rows import Block, Rows, Summary, block_rows, choose_rows, join_blocks
from ellipsa.tables.sides import Sides, read_sides
from ellipsa.tables.survey import Census

# Yields the cells of a table from its start, in at least one batch.
Batches: TypeAlias = Callable[[], Iterable[pa.Table]]

# Encoded cells are kept up to this many, so that repeated passes need not read the text again.
_KEPT_CELLS = 2**24
_KEPT_NUMBER_CELLS = 2**17


class BatchRows(Rows):
    def __init__(self, batches: Batches, layout: Layout, n_rows: int, sides: Sides) -> None:
        self._batches, self._n_rows, self._sides = batches, n_rows, sides
        self.layout, self.schema, self.notes = layout, layout.schema, layout.notes
        self.target = sides.target or layout.target

    @property
    def n_rows(self) -> int:
        return self._n_rows

    def stream(self, compute: Callable[[Block], Summary]) -> Iterator[Summary]:
        return ordered_map(lambda batch: compute(self._block(*batch)), self._placed())

    def map(self, compute: Callable[[Block], Any]) -> Any:
        results = self.stream(lambda block: (block.start, compute(block)))
        first = next(results)
        outputs = Outputs(first[1], self.n_rows)
        for start, result in chain([first], results):
            outputs.put(start, result)
        return outputs.result

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        weighted = self._sides.weights is not None or self.layout.weighted
        n_eligible = self.reduce(lambda block: len(eligible_rows(block))) if weighted else self.n_rows
        ranks = choose_rows(n_eligible, size, rng)
        pieces, positions, seen = [], [], 0
        for cells, start in self._placed():
            eligible = eligible_rows(self._block(cells, start)) if weighted else np.arange(len(cells))
            rows = eligible[ranks_within(ranks, seen, len(eligible))]
            pieces.append(cells.take(to_arrow(rows)))
            positions.append(start + rows)
            seen += len(eligible)
        chosen = np.concatenate(positions)
        return self.layout.encode(pa.concat_tables(pieces), chosen, *self._sides.of(chosen))

    def collect(self) -> Block:
        return join_blocks(list(self.stream(lambda block: block)))

    def _placed(self) -> Iterator[tuple[pa.Table, int]]:
        start = 0
        for cells in self._batches():
            if start + len(cells) > self.n_rows:
                start += len(cells)
                break
            yield cells, start
            start += len(cells)
        if start != self.n_rows:
            raise EllipsaError(f"{self.layout.origin.title} changed while it was being read. Try again.")

    def _block(self, cells: pa.Table, start: int) -> Block:
        return self.layout.encode(cells, start, *self._sides.of(slice(start, start + len(cells))))


def eligible_rows(block: Block) -> Integers:
    return np.arange(len(block.values)) if block.weights is None else np.flatnonzero(block.weights)


def ranks_within(ranks: Integers, first: int, count: int) -> Integers:
    """Those of the ascending `ranks` that fall among `count` rows from `first`, counted from there."""
    return ranks[slice(*np.searchsorted(ranks, (first, first + count)))] - first


def census_of(plan: Plan, batches: Iterable[pa.Table]) -> Census:
    return functools.reduce(operator.add, ordered_map(plan.census_taker, batches))


def slices(cells: pa.Table) -> Iterator[pa.Table]:
    step = block_rows(*cells.shape)
    return (cells.slice(start, step) for start in range(0, max(1, len(cells)), step))


def open_cells(cells: pa.Table, origin: Origin, request: Request) -> Rows:
    """An Arrow table that is wholly in memory."""
    plan = Plan(cells.schema, origin, request)
    layout = plan.layout(census_of(plan, slices(cells)) if plan.surveyed else Census(len(cells), {}))
    rows = BatchRows(functools.partial(slices, cells), layout, len(cells), read_sides(request, len(cells)))
    # Numbers are as quickly taken from the frame again as from a copy.
    numbers = layout.schema.all_numbers and all(is_number(plan.types[position]) for position in plan.wanted)
    if len(cells) * len(layout.sources) > (_KEPT_NUMBER_CELLS if numbers else _KEPT_CELLS):
        return rows
    return _encoded_once(rows, cells)


def _encoded_once(rows: BatchRows, cells: pa.Table) -> ArrayRows:
    values: Floats = np.empty((rows.n_rows, len(rows.schema.columns)))

    def store(block: Block) -> Block:
        span = values[block.start : block.start + len(block.values)]
        span[:] = block.values
        return replace(block, values=span[:, :0])

    rest = join_blocks(list(rows.stream(store)))
    kept = ArrayRows(values, rows.schema, rest.weights, rest.target, rows.target)
    kept.cells, kept.strays, kept.layout, kept.notes = cells, rest.strays, rows.layout, rows.notes
    return kept
