"""One load in bounded memory: exact totals, and the distinct rows whose hashes are the smallest.

Such a sample does not depend on the order of the rows, holds every copy of a row or none, and picks the same rows
from two loads that share them.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ellipsa.arrays import Floats, Integers
from ellipsa.table_model.rules.cells import Cells, joint_hashes
from ellipsa.tables.arrow import to_arrow
from ellipsa.tables.columns.reading import Reading

# A share is then known to half a point, and loads differ from each other by more than that.
_MOST_ROWS = 10_000
_FEWEST_ROWS = 1_000
_MOST_CELLS = 200_000


@dataclass(frozen=True)
class Load:
    n_rows: int
    sums: dict[str, int]
    """For each column, the sum of all its cells' hashes, which is the same only for the same cells."""
    table: pa.Table
    keys: Integers
    """The hash of each sampled row, ascending."""
    weights: Floats
    """How many copies of each there are."""
    readings: Mapping[str, Reading]

    @cached_property
    def cells(self) -> Cells:
        return Cells(self.table.combine_chunks(), self.readings)

    def __add__(self, other: "Load") -> "Load":
        table = pa.concat_tables([self.table, other.table], promote_options="permissive")
        keys, weights = np.concatenate([self.keys, other.keys]), np.concatenate([self.weights, other.weights])
        sums = {name: (total + other.sums[name]) % 2**62 for name, total in self.sums.items()}
        return _sampled(self.n_rows + other.n_rows, sums, table, np.arange(len(keys)), keys, weights, self.readings)


def loads_in(cells: Cells, groups: Iterable[Integers], batch: Collection[str]) -> list[Load]:
    """A load for each group of rows, of the columns that have a reading. A `batch` column is no part of a row."""
    names = [name for name in cells.readings if name in cells.table.schema.names]
    hashes = {name: cells.hashes(name) for name in sorted(names)}
    keys = joint_hashes((each for name, each in hashes.items() if name not in batch), len(cells))
    table = cells.table.select(names)
    loads = []
    for rows in groups:
        sums = {name: int(column[rows].sum()) % 2**62 for name, column in hashes.items()}
        loads.append(_sampled(len(rows), sums, table, rows, keys[rows], np.ones(len(rows)), cells.readings))
    return loads


def _sampled(
    n_rows: int,
    sums: dict[str, int],
    table: pa.Table,
    rows: Integers,
    keys: Integers,
    weights: Floats,
    readings: Mapping[str, Reading],
) -> Load:
    size = int(np.clip(_MOST_CELLS // max(1, len(readings)), _FEWEST_ROWS, _MOST_ROWS))
    keys, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(copies, weights).astype(np.float64)
    return Load(n_rows, sums, table.take(to_arrow(rows[firsts[:size]])), keys[:size], weights[:size], readings)


def quantiles(values: Floats, weights: Floats, *levels: float) -> Floats:
    """Of the values that are not NaN, or NaN if there are none."""
    known = ~np.isnan(values)
    if not known.any():
        return np.full(len(levels), np.nan)
    return np.quantile(values[known], levels, weights=weights[known], method="inverted_cdf")
