"""How often each value of a column occurs, added up over batches in bounded memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ellipsa.arrays import Integers
from ellipsa.tables.arrow import contiguous, to_numpy

# Past either limit a column is carried as text, so that a file of any length is surveyed in bounded memory.
MOST_VALUES = 250_000
_MOST_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Counts:
    """Distinct values and their counts, in pieces that may share values until they are merged."""

    pieces: tuple[tuple[pa.Array, Integers], ...] = ()

    @classmethod
    def of(cls, cells: pa.Array) -> "Counts":
        counted = cells.drop_null().value_counts()
        return cls(((counted.field("values"), to_numpy(counted.field("counts"))),) if len(counted) else ())

    def __add__(self, other: "Counts") -> "Counts":
        both = Counts(self.pieces + other.pieces)
        # Merging only once the pieces have doubled keeps the whole sum linear in the number of values.
        return Counts((both.merged,)) if both.pieces and both.size > 2 * len(both.pieces[0][0]) else both

    @property
    def size(self) -> int:
        """At least the number of distinct values."""
        return sum(len(values) for values, _ in self.pieces)

    @property
    def overflows(self) -> bool:
        """Whether the values merged so far are too many to keep."""
        return any(len(values) > MOST_VALUES or values.nbytes > _MOST_BYTES for values, _ in self.pieces[:1])

    @cached_property
    def merged(self) -> tuple[pa.Array, Integers]:
        if len(self.pieces) < 2:
            return self.pieces[0] if self.pieces else (pa.nulls(0, pa.string()), np.zeros(0, np.int64))
        kind = self.pieces[0][0].type
        values = contiguous(pa.chunked_array([values.cast(kind) for values, _ in self.pieces]))
        return summed(values, np.concatenate([counts for _, counts in self.pieces]))


def summed(values: pa.Array, counts: Integers) -> tuple[pa.Array, Integers]:
    """The distinct ones among `values`, which has no nulls, and the total count of each."""
    distinct = values.dictionary_encode()
    return distinct.dictionary, np.bincount(to_numpy(distinct.indices), counts).astype(np.int64)


def is_common(count: int, present: int, least: int = 5) -> bool:
    """Whether so many of a column's `present` cells share something that it is the column's habit, and not a slip.

    That takes 2% of a short column, 20 cells of a longer one, and 0.1% of a very long one.
    """
    return count >= max(least, min(0.02 * present, max(20, 0.001 * present)))
