"""What each file format gives to be read in batches."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Integers
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import is_text
from ellipsa.tables.request import Origin

MAX_CELL_BYTES = 2**20
# The batches in hand have about this size together, however many threads there are. Each is copied several times.
BYTES_AT_ONCE = 32 * 2**20

# Gives one batch of cells. The costly part of reading happens in this call, on whichever thread takes it.
Loader: TypeAlias = Callable[[], pa.Table]


@dataclass(frozen=True)
class Source:
    fields: pa.Schema
    origin: Origin
    loaders: Callable[[], Iterable[Loader]]
    """Goes through the table from its start, in at least one batch."""
    at_once: int
    """How many batches may be in hand."""
    n_bytes: int
    """Roughly, the size of the cells."""
    notes: tuple[str, ...] = ()
    counts: Sequence[int] | None = None
    """The rows in each batch, where that is known without reading them."""
    parts: Callable[[], list[Loader]] | None = None
    """Loaders that other machines can run in any order, where the format allows that."""


def with_facts(cells: pa.Table, **facts: int | bytes) -> pa.Table:
    """A batch tells of the rows that were left out of it, and of where it lies, in its metadata."""
    encoded = {name.encode(): fact if isinstance(fact, bytes) else b"%d" % fact for name, fact in facts.items()}
    return cells.replace_schema_metadata((cells.schema.metadata or {}) | encoded)


def with_lines(cells: pa.Table, lines: Integers) -> pa.Table:
    """Record the line of each row in its file, in the form of `Origin.lines`."""
    unbroken = len(lines) and lines[-1] - lines[0] == len(lines) - 1
    rows = np.flatnonzero(np.diff(lines[:1] if unbroken else lines, prepend=-1) != 1)
    return with_facts(cells, lines=np.column_stack([rows, lines[rows]]).astype(np.int64).tobytes())


def place_of(cells: pa.Table) -> tuple[int, Integers]:
    """Which file of a folder a batch is from, and what `with_lines` recorded."""
    facts = cells.schema.metadata or {}
    return int(facts.get(b"part", 0)), np.frombuffer(facts.get(b"lines", b""), np.int64).reshape(-1, 2)


def lines_of(cells: pa.Table) -> Integers:
    """The line of each row, as `with_lines` was given it."""
    rows, lines = place_of(cells)[1].T
    return np.repeat(lines - rows, np.diff(rows, append=len(cells))) + np.arange(len(cells))


def conformed(cells: pa.Table | pa.RecordBatch, fields: pa.Schema) -> pa.Table:
    """The columns of `fields`, in their order and types. One that `cells` lacks is empty."""
    found = dict(zip(cells.column_names, cells.columns, strict=True))
    columns = (found[field.name] if field.name in found else pa.nulls(len(cells), field.type) for field in fields)
    pairs = zip(columns, fields.types, strict=True)
    return pa.Table.from_arrays([each if each.type == kind else each.cast(kind) for each, kind in pairs], fields.names)


def changed_error(title: str) -> EllipsaError:
    return EllipsaError(f"{title} changed while it was being read. Try again once it is whole.")


def check_cell_sizes(cells: pa.Table, path: str) -> pa.Table:
    for name, column in zip(cells.column_names, cells.columns, strict=True):
        large = is_text(column.type) and column.get_total_buffer_size() > MAX_CELL_BYTES
        if large and (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL_BYTES:
            raise cell_size_error(f"Column {name} of {path}")
    return cells


def cell_size_error(place: str) -> EllipsaError:
    return EllipsaError(
        f"{place} has a cell over the limit of 1 MB. Shorten or remove it, or look for a quote that is never closed."
    )
