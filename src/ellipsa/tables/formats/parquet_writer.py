"""Writes Parquet. A column of text gets a type only if every one of its cells fits that type exactly."""

import contextlib
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from ellipsa.errors import EllipsaError
from ellipsa.kernels.threads import ordered_map
from ellipsa.tables.arrow import is_text, plain, to_numpy
from ellipsa.tables.columns.labels import means_missing
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.formats.retyping import retyped
from ellipsa.tables.formats.spool import Spool
from ellipsa.tables.formats.writers import Batch, TableWriter

_ROW_GROUP_BYTES = 2**25
_NARROW_FIRST = [pa.null(), pa.int64(), pa.float64(), pa.date32(), pa.timestamp("us")]
# Spark trusts this list of the columns over the file's own, and so would not show one that was added.
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


class ParquetWriter(TableWriter):
    def __init__(self, file: BinaryIO, layout: Layout | None) -> None:
        super().__init__(file, layout)
        self._writer: Any = None
        self._pending: list[pa.Table] = []
        self._pending_bytes = 0
        # A file has one type for a column, which only the last row settles, so rows of text wait.
        self._waiting = Spool()
        self._types: dict[int, tuple[Reading, pa.DataType]] | None = None
        self._long: set[str] = set()  # columns with whole numbers that a float would round

    def _write_rows(self, batch: Batch) -> None:
        if self._types is None:
            self._types = {
                position: (reading, pa.null())
                for position, (reading, kind) in enumerate(zip(batch.readings, batch.cells.schema.types, strict=True))
                if self._origin.all_text and is_text(kind) and reading
                if reading.spelling or reading.name in self._origin.types
            }
        if not (self._types or self._waiting.counts):
            self._add(batch.cells)
            return
        self._waiting.append(batch.cells)
        widened = (
            (at, own, self._widened(kind, plain(batch.cells.column(at)), own))
            for at, (own, kind) in self._types.items()
        )
        self._types = {position: (reading, kind) for position, reading, kind in widened if kind is not None}

    def _widened(self, kind: pa.DataType, text: pa.Array, reading: Reading) -> pa.DataType | None:
        """A type for these cells as well as for those of type `kind` before them, if there is one."""
        if text.null_count == len(text):
            return kind
        if (typed := retyped(text, reading, self._origin)) is None:
            return None
        if typed.null_count > text.null_count and not means_missing(text.filter(typed.is_null()), reading.na).all():
            return None
        if pa.types.is_integer(typed.type) and np.abs(to_numpy(typed, 0).astype(float)).max() >= 2**53:
            self._long.add(reading.name)
        kind = max(kind, typed.type, key=lambda each: _NARROW_FIRST.index(each) if each in _NARROW_FIRST else 1)
        return None if pa.types.is_floating(kind) and reading.name in self._long else kind

    def _typed(self, cells: pa.Table) -> pa.Table:
        columns = cells.columns
        for position, (reading, kind) in (self._types or {}).items():
            if not pa.types.is_null(kind):
                typed = retyped(plain(columns[position]), reading, self._origin, checked=False)
                columns[position] = pa.nulls(len(cells), kind) if typed is None else typed.cast(kind)
        return pa.Table.from_arrays(columns, names=cells.column_names)

    def _add(self, cells: pa.Table) -> None:
        self._pending.append(cells)
        self._pending_bytes += cells.nbytes
        if self._pending_bytes >= _ROW_GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        import pyarrow.parquet as pq

        group = pa.concat_tables(self._pending or [pa.table({})], promote_options="permissive")
        self._pending, self._pending_bytes = [], 0
        try:
            if self._writer is None:
                # Floats seldom repeat, and trying a dictionary on them is most of the time that writing takes.
                repeating = [field.name for field in group.schema if not pa.types.is_floating(field.type)]
                self._writer = pq.ParquetWriter(self._file, self._with_metadata(group.schema), use_dictionary=repeating)
            self._writer.write_table(group if group.schema == self._writer.schema else group.cast(self._writer.schema))
        except pa.ArrowNotImplementedError as error:
            raise EllipsaError(f"Parquet cannot hold one of the columns ({error}). Write CSV instead.") from None

    def _with_metadata(self, fields: pa.Schema) -> pa.Schema:
        """That of the Parquet file which was read, such as pandas' index, if all its columns are written."""
        stored = self._origin.fields
        if stored is None or not set(stored.names) <= set(fields.names):
            return fields
        own = {field.name: field.metadata for field in stored if field.metadata}
        metadata = dict(stored.metadata or {})
        if fields.names != stored.names:
            metadata.pop(_SPARK_SCHEMA, None)
        return pa.schema(
            [each.with_metadata(own[each.name]) if each.name in own else each for each in fields], metadata
        )

    def finish(self) -> None:
        for cells in ordered_map(self._typed, self._waiting, 4):
            self._add(cells)
        if self._pending or self._writer is None:
            self._write_group()
        self._writer.close()

    def close(self) -> None:
        if self._writer is not None:
            with contextlib.suppress(OSError, pa.ArrowException):
                self._writer.close()
            self._writer.is_open = False
