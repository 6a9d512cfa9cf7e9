"""Rows that are encoded anew, batch by batch, on each pass: long files and large frames."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from ellipsa.arrays import Integers
from ellipsa.errors import EllipsaError
from ellipsa.kernels.threads import ordered_map
from ellipsa.progress import Reporter, silent
from ellipsa.tables.arrow import to_arrow
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.planning import Plan
from ellipsa.tables.columns.survey import Census
from ellipsa.tables.formats.source import Loader, changed_error
from ellipsa.tables.memory import ArrayRows, LocalRows, RowArrays
from ellipsa.tables.request import Origin, Request
from ellipsa.tables.rows import Block, Summary, block_rows, join_blocks, split_ranks
from ellipsa.tables.weights_and_targets import WeightsAndTargets, read_weights_and_targets

# Encoded cells are kept up to this many, so that repeated passes need not read the text again.
_KEPT_CELLS = 2**24
# Numbers are about as quickly taken from their frame again as from a copy.
_KEPT_NUMBER_CELLS = 2**17
# Each slice looks up its labels and compiles its patterns anew, which in fewer rows costs more than threads save.
_WORTH_A_THREAD = 2**15


class BatchRows(LocalRows):
    """`loaders` goes through the batches, which have `counts` rows. With `keep`, `reduce` keeps them if all fit.

    `at_once` bounds the batches in hand, and so the memory that a file takes on many threads.
    """

    def __init__(
        self,
        loaders: Callable[[], Iterable[Loader]],
        counts: Sequence[int],
        layout: Layout,
        sides: WeightsAndTargets,
        report: Reporter = silent,
        keep: bool = False,
        at_once: int | None = None,
    ) -> None:
        self._loaders, self._sides, self._report, self._at_once = loaders, sides, report, at_once
        self._starts = [0, *np.cumsum(counts).tolist()]
        fits = self.n_rows * len(layout.sources) <= _KEPT_CELLS
        self._encoded: dict[int, Block] | None = {} if keep and fits else None
        self.layout, self.schema, self.notes = layout, layout.schema, layout.notes
        self.target = sides.target or layout.target

    @classmethod
    def of_table(cls, cells: pa.Table, layout: Layout, sides: WeightsAndTargets, fewest_rows: int = 1) -> "BatchRows":
        batches = _slices(cells, fewest_rows)
        loaders = [functools.partial(batch.slice, 0) for batch in batches]
        return cls(loaders.__iter__, list(map(len, batches)), layout, sides)

    @property
    def n_rows(self) -> int:
        return self._starts[-1]

    @property
    def n_eligible(self) -> int:
        return sum(self._eligible_counts)

    def stream(self, compute: Callable[[Block], Summary]) -> Iterator[Summary]:
        return ordered_map(lambda batch: compute(self._block(*batch)), self._batches(), self._at_once)

    def reduce(
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary] = operator.add
    ) -> Summary:
        encoded = self._encoded
        if encoded is None:
            return super().reduce(summarise, merge)

        def summarise_and_keep(batch: tuple[int, Loader]) -> Summary:
            block = self._block(*batch)
            encoded[batch[0]] = replace(block, cells=None)
            return summarise(block)

        batches = self._batches()
        if len(encoded) == len(self._starts) - 1:
            # A summary seldom looks at the text, so the file is not even opened.
            batches = ((index, functools.partial(self._seek, index)) for index in sorted(encoded))
        return functools.reduce(merge, ordered_map(summarise_and_keep, batches, self._at_once))

    def map(self, compute: Callable[[Block], Any]) -> Any:
        return RowArrays.join(self.stream(lambda block: (block.start - self.first_row, compute(block))), self.n_rows)

    def take(self, ranks: Integers) -> Block:
        shares = split_ranks(ranks, self._eligible_counts)

        def pick(batch: tuple[int, Loader]) -> tuple[int, pa.Table, Integers]:
            index, rows = batch[0], shares[batch[0]]
            if self._weighted:
                block = self._block(*batch)
                assert block.cells is not None and block.weights is not None
                cells, rows = block.cells(), np.flatnonzero(block.weights)[rows]
            else:
                cells = self._load(*batch)
            return index, cells.take(to_arrow(rows)), self._starts[index] + rows

        pieces, positions = [], []
        wanted = (batch for batch in self._batches() if batch[0] == 0 or len(shares[batch[0]]))
        for index, cells, rows in ordered_map(pick, wanted, self._at_once):
            pieces.append(cells)
            positions.append(rows)
            self._report("Sampling", self._starts[index + 1], self.n_rows)
        chosen = np.concatenate(positions)
        cells = pa.concat_tables(pieces).combine_chunks()
        return self.layout.encode(cells, self.first_row + chosen, *self._sides.of(chosen))

    def collect(self) -> Block:
        values = np.empty((self.n_rows, len(self.schema.columns)))

        def store(block: Block) -> Block:
            span = values[block.start - self.first_row :][: len(block.values)]
            span[:] = block.values
            return replace(block, values=span[:, :0], cells=None)

        rest = join_blocks(list(self.stream(store)))
        return replace(rest, values=values, start=self.first_row, cells=self._all_cells)

    def _all_cells(self) -> pa.Table:
        return pa.concat_tables(self._load(*batch) for batch in self._batches())

    @property
    def _weighted(self) -> bool:
        return self._sides.weights is not None or self.layout.weighted

    @functools.cached_property
    def _eligible_counts(self) -> list[int]:
        if self._weighted:
            return list(self.stream(lambda block: int(np.count_nonzero(block.weights))))  # type: ignore[arg-type]
        return np.diff(self._starts).tolist()

    def _batches(self) -> Iterator[tuple[int, Loader]]:
        for index, load in zip_longest(range(len(self._starts) - 1), self._loaders()):
            if index is None or load is None:
                raise self._changed()
            yield index, load

    def _load(self, index: int, load: Loader) -> pa.Table:
        cells = load()
        if len(cells) != self._starts[index + 1] - self._starts[index]:
            raise self._changed()
        return cells.replace_schema_metadata()

    def _seek(self, index: int) -> pa.Table:
        return next(islice(self._batches(), index, None))[1]()

    def _block(self, index: int, load: Loader) -> Block:
        if self._encoded is not None and index in self._encoded:
            return replace(self._encoded[index], cells=functools.cache(functools.partial(self._load, index, load)))
        span = slice(*self._starts[index : index + 2])
        return self.layout.encode(self._load(index, load), self.first_row + span.start, *self._sides.of(span))

    def _changed(self) -> EllipsaError:
        return changed_error(self.layout.origin.title)


def open_cells(cells: pa.Table, origin: Origin, request: Request) -> LocalRows:
    plan = Plan(cells.schema, origin, request)
    census = Census({})
    if plan.surveyed:
        census = functools.reduce(operator.add, ordered_map(plan.census_taker, _slices(cells, _WORTH_A_THREAD)))
    return rows_in_memory(cells, plan.layout(census), read_weights_and_targets(request, len(cells)))


def rows_in_memory(
    cells: pa.Table, layout: Layout, sides: WeightsAndTargets, parsed: pa.Table | None = None
) -> LocalRows:
    """`parsed` is `cells` with some columns of text already turned into numbers."""
    numbers = layout.schema.all_numbers and not any(reading.spelling for reading in layout.readings)
    if len(cells) * len(layout.sources) > (_KEPT_NUMBER_CELLS if numbers else _KEPT_CELLS):
        return BatchRows.of_table(cells, layout, sides)
    rows = BatchRows.of_table(cells if parsed is None else parsed, layout, sides, _WORTH_A_THREAD)
    block = rows.collect()
    kept = ArrayRows(block.values, rows.schema, block.weights, block.target, rows.target)
    kept.cells, kept.strays, kept.layout, kept.notes = lambda: cells, block.strays, layout, rows.notes
    return kept


def _slices(cells: pa.Table, fewest_rows: int = 1) -> list[pa.Table]:
    step = max(block_rows(*cells.shape), fewest_rows)
    return [cells.slice(start, step) for start in range(0, max(1, len(cells)), step)]
