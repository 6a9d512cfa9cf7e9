"""Consecutive rows of a table as numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Integers


class Strays(NamedTuple):
    """Cells that their column cannot hold: a word among numbers or dates, or an unseen category."""

    rows: Integers
    """Counted from the start of the block."""
    columns: Integers
    texts: list[str]

    @classmethod
    def of(cls, cells: Sequence[tuple[int, int, str]]) -> "Strays | None":
        """From (row, column, text) in row order, or None if there are none."""
        if not cells:
            return None
        rows, columns, texts = zip(*cells, strict=True)
        return cls(np.array(rows, np.int64), np.array(columns, np.int64), list(texts))

    def among(self, rows: slice | Integers) -> "Strays | None":
        """Those in some ascending rows, counted within these."""
        if isinstance(rows, slice):
            kept = np.arange(*np.searchsorted(self.rows, (rows.start, rows.stop)))
            return self.keep(kept, self.rows[kept] - rows.start, self.columns[kept])
        kept = np.flatnonzero(np.isin(self.rows, rows))
        return self.keep(kept, np.searchsorted(rows, self.rows[kept]), self.columns[kept])

    def keep(self, kept: Integers, rows: Integers, columns: Integers) -> "Strays | None":
        return Strays(rows, columns, [self.texts[each] for each in kept]) if len(kept) else None


@dataclass(frozen=True)
class Block:
    """Consecutive rows, encoded as `Rows.schema` says. Never write to these arrays."""

    values: Array
    """(n, d): float64 with any strides, or a tensor. NaN is a missing cell, and no cell is infinite."""
    weights: Array | None = None
    """(n,): frequency weights, which may be zero."""
    target: Array | None = None
    """(n,): encoded as `Rows.target` says."""
    start: int = 0
    """The position of the first row in the table."""
    complete: bool = True
    """Whether `values` has no missing cell."""
    strays: Strays | None = None
    """For rows opened with `keep_strays`, and always for unseen labels. These cells are NaN in `values`."""
    cells: Callable[[], Any] | None = None
    """Returns every column of these rows as written, modelled or not, as a `pyarrow.Table`."""


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Blocks of NumPy arrays, end to end."""
    if len(blocks) == 1:
        return blocks[0]

    def joined(parts: list[Any]) -> Any:
        return None if parts[0] is None else np.concatenate(parts)

    def cells() -> Any:
        import pyarrow as pa

        return pa.concat_tables(source() for source in sources if source is not None)

    sources = [block.cells for block in blocks]
    offsets = np.cumsum([0, *(len(block.values) for block in blocks)])
    strays = [
        (row + offset, column, text)
        for block, offset in zip(blocks, offsets, strict=False)
        for row, column, text in zip(*block.strays or (), strict=True)
    ]
    return Block(
        joined([block.values for block in blocks]),
        joined([block.weights for block in blocks]),
        joined([block.target for block in blocks]),
        complete=all(block.complete for block in blocks),
        strays=Strays.of(strays),
        cells=sources[0] and cells,
    )


def of_rows(block: Block, rows: Integers) -> Block:
    from ellipsa.tables.arrow import to_arrow

    weights, target = (None if each is None else each[rows] for each in (block.weights, block.target))
    values, cells = block.values[rows], block.cells
    complete, strays = not np.isnan(values).any(), block.strays and block.strays.among(rows)
    return Block(values, weights, target, 0, complete, strays, cells and (lambda: cells().take(to_arrow(rows))))


def of_columns(positions: list[int], block: Block) -> Block:
    values, strays = block.values[:, positions], block.strays
    if strays is not None:
        kept = np.flatnonzero(np.isin(strays.columns, positions))
        columns = np.array([positions.index(column) for column in strays.columns[kept]], np.int64)
        strays = strays.keep(kept, strays.rows[kept], columns)
    complete = block.complete or not kernels.on(values).non_finite(values)[0]
    return replace(block, values=values, strays=strays, complete=complete)
