"""The cells of a table, as a command shows and writes them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.report.summary import Listing
from ellipsa.report.wording import number, shown
from ellipsa.tables.arrow import is_number, plain
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.formats.writers import as_text
from ellipsa.tables.rows import Rows

MOST_COLUMNS = 30


def value_counts(column: Any) -> Counter[str]:
    return Counter({each["values"]: each["counts"] for each in pc.value_counts(as_text(plain(column))).to_pylist()})


class Head:
    """Keeps the first rows of the tables that pass by."""

    def __init__(self, n_kept: int) -> None:
        self._n_kept, self._parts, self.n_rows = n_kept, list[pa.Table](), 0

    def add(self, cells: pa.Table) -> None:
        if not self._parts or (len(cells) and self.n_rows < self._n_kept):
            self._parts.append(cells.slice(0, self._n_kept - self.n_rows))
        self.n_rows += len(cells)

    @property
    def table(self) -> pa.Table:
        return pa.concat_tables(self._parts, promote_options="permissive")

    def listing(self, digits: int = 6) -> Listing:
        """With the rows numbered from 1."""
        table = self.table.select(range(min(self.table.num_columns, MOST_COLUMNS)))
        columns = [_spelled(plain(column), digits) for column in table.columns]
        rows = [(f"{index:,}", *row) for index, row in enumerate(zip(*columns, strict=True), 1)]
        numeric = [index for index, kind in enumerate(table.schema.types, 1) if is_number(kind)]
        return Listing(["row", *table.column_names], rows, [0, *numeric], self.n_rows)


def _spelled(column: Any, digits: int) -> list[str]:
    if pa.types.is_floating(column.type):
        return [number(value, digits) for value in column.to_pylist()]
    return [shown(text or "", 60) for text in as_text(column).to_pylist()]


def for_new_cells(rows: Rows | None, carried: Sequence[int] = ()) -> Layout | None:
    """For writing with the table's separator and decimal mark, where only the `carried` columns are its own cells."""
    return None if rows is None else replace(rows.layout, readings=tuple(rows.layout.readings[at] for at in carried))
