"""What each file format gives to be read in batches."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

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
    """Goes through the table from its start."""
    at_once: int
    """How many batches may be in hand."""
    notes: tuple[str, ...] = ()
    counts: Sequence[int] | None = None
    """The rows in each batch, where that is known without reading them."""
    parts: Callable[[], list[Loader]] | None = None
    """Loaders that other machines can run in any order, where the format allows that."""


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
