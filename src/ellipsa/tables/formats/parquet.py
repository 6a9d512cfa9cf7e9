"""Parquet files."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import to_numpy, without_views
from ellipsa.tables.file import EmptyTableError, File
from ellipsa.tables.formats.source import BYTES_AT_ONCE, Loader, Source, check_cell_sizes, conformed
from ellipsa.tables.formats.spool import Spool
from ellipsa.tables.frames import require_distinct
from ellipsa.tables.request import Origin
from ellipsa.tables.rows import block_rows

_BATCH_BYTES = 2**24
_BAND_COLUMNS = 40
_BANDED_BYTES = 2**26


def open_parquet(file: File, location: str) -> Source:
    parquet_file = _ParquetFile(file.path, location)
    with parquet_file.open() as parquet:
        parquet_file = replace(parquet_file, int96_unit=_int96_unit(parquet, parquet_file))
    with parquet_file.open() as parquet:
        metadata, stored = parquet.metadata, parquet.schema_arrow
    require_distinct(stored.names, file.path)
    fields = pa.schema([(field.name, without_views(field.type)) for field in stored])
    groups = []
    for index in range(metadata.num_row_groups):
        if n_rows := metadata.row_group(index).num_rows:
            step = _BATCH_BYTES * n_rows // max(1, metadata.row_group(index).total_byte_size)
            groups.append(_RowGroup(parquet_file, index, n_rows, max(1, min(block_rows(n_rows, len(fields)), step))))
    if not groups or not fields:
        raise EmptyTableError(f"{file.path} is empty. Give a table with at least one row.")
    return Source(
        fields,
        Origin(file=file, fields=stored),
        partial(_loaders, groups, fields),
        max(4, BYTES_AT_ONCE // (8 * len(fields) * max(each.step for each in groups))),
        8 * len(fields) * metadata.num_rows,
        counts=[min(each.step, each.n_rows - start) for each in groups for start in range(0, each.n_rows, each.step)],
        parts=lambda: [partial(group.read, fields) for group in groups],
    )


@dataclass(frozen=True)
class _ParquetFile:
    path: str
    location: str
    int96_unit: str = "us"

    @contextlib.contextmanager
    def open(self) -> Iterator[pq.ParquetFile]:
        # A small buffer, and no reading ahead, keep memory flat however large the row groups are.
        with _damage_reported(self.path), pa.OSFile(self.location) as raw:
            yield pq.ParquetFile(raw, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit=self.int96_unit)


def _int96_unit(parquet: pq.ParquetFile, file: _ParquetFile) -> str:
    """Spark's timestamps reach the year 9999 and Impala's hold nanoseconds, but 64 bits can do only one of these."""
    leaves = map(parquet.schema.column, range(parquet.metadata.num_columns))
    names = [leaf.path for leaf in leaves if leaf.physical_type == "INT96" and leaf.path == leaf.name]
    finer = False
    if names:
        with replace(file, int96_unit="ns").open() as exact:
            for batches in zip(parquet.iter_batches(columns=names), exact.iter_batches(columns=names), strict=True):
                for columns in zip(*(batch.columns for batch in batches), strict=True):
                    micro, nano = (to_numpy(column, 0) for column in columns)
                    if (nano // 1000 != micro).any():
                        return "us"
                    finer = finer or bool((nano % 1000).any())
    return "ns" if finer else "us"


@dataclass(frozen=True)
class _RowGroup:
    file: _ParquetFile
    index: int
    n_rows: int
    step: int

    def read(self, fields: pa.Schema) -> pa.Table:
        with self.file.open() as parquet:
            return self.conform(parquet.read_row_group(self.index, use_threads=False), fields)

    def conform(self, batch: pa.RecordBatch | pa.Table, fields: pa.Schema) -> pa.Table:
        with _damage_reported(self.file.path):
            batch.validate(full=True)
        return check_cell_sizes(conformed(batch, fields), self.file.path)


def _loaders(groups: Sequence[_RowGroup], fields: pa.Schema) -> Iterator[Loader]:
    with groups[0].file.open() as parquet:
        for group in groups:
            n_rows = 0
            for batch in _batches(parquet, group):
                n_rows += len(batch)
                yield partial(group.conform, batch, fields)
            if n_rows != group.n_rows:
                raise OSError("it lacks some of the rows that it lists")


def _batches(parquet: pq.ParquetFile, group: _RowGroup) -> Iterator[pa.RecordBatch | pa.Table]:
    """Each column that is being read holds its dictionary and a page, some MB in all.

    So a large group of many columns is read in bands, of which all but the last wait in temporary files.
    """
    read = partial(parquet.iter_batches, group.step, [group.index], use_threads=False)
    names = parquet.schema_arrow.names
    if len(names) <= _BAND_COLUMNS or parquet.metadata.row_group(group.index).total_byte_size < _BANDED_BYTES:
        yield from read()
        return
    *waiting, last = (names[start : start + _BAND_COLUMNS] for start in range(0, len(names), _BAND_COLUMNS))
    bands = [Spool(read(columns=band), in_memory=0) for band in waiting]
    for pieces in zip(*bands, read(columns=last), strict=True):
        columns = {name: piece[name] for piece in pieces for name in piece.column_names}
        yield pa.Table.from_arrays(list(columns.values()), names=list(columns))


@contextlib.contextmanager
def _damage_reported(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise EllipsaError(
            f"{path} is not a Parquet file that can be read ({reason}). Copy or write it again."
        ) from None
