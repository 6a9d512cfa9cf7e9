"""The rows that a model of cells is fitted to: all of them, or a sample that leaves out no column and no group."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu.hashing import scrambled
from ellipsa.progress import Reporter
from ellipsa.table_model.sampling import HELD_CELLS
from ellipsa.tables.arrow import to_arrow
from ellipsa.tables.rows import Block, Rows, join_blocks

# Each cell takes about a hundred bytes in the fit. A wide table still needs some thousands of rows.
_MOST_CELLS, _FEWEST_ROWS = HELD_CELLS, 2000
# A column that is seldom filled, and a label that is rare, get about this many rows, if the table has them.
_ROWS_A_COLUMN, _ROWS_A_LABEL = 300, 12


class Sample(NamedTuple):
    block: Block
    positions: Integers | None
    """Of its rows in the table, ascending. None where it is the whole table."""


def take_sample(rows: Rows, report: Reporter) -> Sample:
    size = max(_MOST_CELLS // len(rows.layout.readings), _FEWEST_ROWS)
    if rows.n_rows <= size:
        return Sample(join_blocks(list(rows.stream(_on_host))), None)
    widths = [len(column.levels) for column in rows.schema.columns]
    share, pieces, counts = size / rows.n_rows, [], [np.zeros(width or 1) for width in widths]
    for done, piece, own in rows.stream(partial(_drawn_and_counted, share, widths)):
        pieces.append(piece)
        counts = [total + each for total, each in zip(counts, own, strict=True)]
        report("Sampling", done, rows.n_rows)

    wanted = [
        np.minimum((_ROWS_A_LABEL if width else _ROWS_A_COLUMN) / np.maximum(count, 1), 1)
        for width, count in zip(widths, counts, strict=True)
    ]
    n_more = sum(np.maximum(each - share, 0) @ count for each, count in zip(wanted, counts, strict=True))
    if n_more >= 1:
        # These rows may add half as many again. Beyond that, each group gets fewer.
        wanted = [share + np.maximum(each - share, 0) * min(1, size / 2 / n_more) for each in wanted]
        pieces = list(rows.stream(partial(_drawn_by_group, wanted, widths)))
    # Arrow keeps the memory of the batches that were read, which the fit would come on top of.
    pa.default_memory_pool().release_unused()
    return Sample(join_blocks([block for block, _ in pieces]), np.concatenate([positions for _, positions in pieces]))


def _on_host(block: Block) -> Block:
    return replace(block, values=kernels.to_host(block.values))


def _lots(block: Block) -> Floats:
    """A number from 0 to 1 for each row, which is the same on every pass."""
    return scrambled(block.start + np.arange(len(block.values))) / 2.0**64 + 0.5


def _drawn_and_counted(
    share: float, widths: list[int], block: Block
) -> tuple[int, tuple[Block, Integers], list[Integers]]:
    block, n = _on_host(block), len(block.values)
    counts = []
    for values, width in zip(block.values.T, widths, strict=True):
        filled = values if block.complete else values[~np.isnan(values)]
        counts.append(np.bincount(filled.astype(np.int64), minlength=width) if width else np.array([len(filled)]))
    return block.start + n, _taken(block, _lots(block) < share), counts


def _drawn_by_group(wanted: list[Floats], widths: list[int], block: Block) -> tuple[Block, Integers]:
    block, shares = _on_host(block), np.full(len(block.values), min(each.min() for each in wanted))
    for values, own, width in zip(block.values.T, wanted, widths, strict=True):
        filled = ~np.isnan(values)
        shares[filled] = np.maximum(shares[filled], own[values[filled].astype(np.int64)] if width else own[0])
    return _taken(block, _lots(block) < shares)


def _taken(block: Block, chosen: Booleans) -> tuple[Block, Integers]:
    assert block.cells is not None
    rows = np.flatnonzero(chosen)
    cells = block.cells().take(to_arrow(rows))
    strays = block.strays and block.strays.among(rows)
    return Block(block.values[rows], complete=block.complete, strays=strays, cells=lambda: cells), block.start + rows
