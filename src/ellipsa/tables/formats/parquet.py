"""Parquet files, alone or as the parts of one table."""

import contextlib
import os
import tempfile
import urllib.parse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import text_array
from ellipsa.tables.file import File
from ellipsa.tables.formats.source import BYTES_AT_ONCE, Loader, Source, check_cell_sizes
from ellipsa.tables.frames import require_distinct
from ellipsa.tables.request import Origin
from ellipsa.tables.rows import block_rows
from ellipsa.tables.schema import listing

_BATCH_BYTES = 2**24
_BAND_COLUMNS = 40
_BANDED_BYTES = 2**26


def open_parquet(file: File, paths: Sequence[str]) -> Source:
    root = file.path if os.path.isdir(file.path) else os.path.commonpath([os.path.abspath(path) for path in paths])
    schemas, groups = [], []
    for path in paths:
        with _open(path) as parquet:
            metadata, schema = parquet.metadata, parquet.schema_arrow
        require_distinct(schema.names, path)
        folders = Path(os.path.relpath(path, root)).parent.parts
        keys = dict(folder.split("=", 1) for folder in folders if "=" in folder)
        keys = {name: urllib.parse.unquote(value) for name, value in keys.items() if name not in schema.names}
        schemas.append(pa.schema([*map(_without_view, schema), *(pa.field(name, pa.string()) for name in keys)]))
        if unshared := set(schemas[0].names) ^ set(schemas[-1].names):
            raise EllipsaError(
                f"{path} and {paths[0]} are not parts of one table: only one has {listing(sorted(unshared))}. "
                "Name only files with the same columns."
            )
        for index in range(metadata.num_row_groups):
            group = metadata.row_group(index)
            step = min(
                block_rows(group.num_rows, len(schema)), _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)
            )
            groups += [_Group(os.path.abspath(path), index, group.num_rows, max(1, step), keys)] * (group.num_rows > 0)
    if not groups:
        raise EllipsaError(f"{file.path} is empty. Give a table with at least one row.")
    try:
        fields = pa.unify_schemas(schemas, promote_options="permissive").remove_metadata()
    except pa.ArrowException as error:
        raise EllipsaError(f"The files of {file.path} differ in their types ({error}). Make them agree.") from None
    return Source(
        fields,
        Origin(file=file),
        partial(_loaders, groups, fields),
        max(4, BYTES_AT_ONCE // (8 * len(fields) * max(each.step for each in groups))),
        counts=[min(each.step, each.n_rows - start) for each in groups for start in range(0, each.n_rows, each.step)],
        parts=lambda: [partial(group.read, fields) for group in groups],
    )


@dataclass(frozen=True)
class _Group:
    path: str
    index: int
    n_rows: int
    step: int
    keys: dict[str, str]
    """Columns that stand in the names of folders, as in year=2020."""

    def read(self, fields: pa.Schema) -> pa.Table:
        with _open(self.path) as parquet:
            return self.conform(parquet.read_row_group(self.index, use_threads=False), fields)

    def conform(self, batch: pa.RecordBatch | pa.Table, fields: pa.Schema) -> pa.Table:
        with _damage_reported(self.path):
            batch.validate(full=True)
        columns = dict(zip(batch.column_names, batch.columns, strict=True))
        for name, value in self.keys.items():
            columns[name] = pa.repeat(
                text_array([None if value == "__HIVE_DEFAULT_PARTITION__" else value])[0], len(batch)
            )
        arrays = [
            column if (column := columns[field.name]).type == field.type else column.cast(field.type, safe=False)
            for field in fields
        ]
        return check_cell_sizes(pa.Table.from_arrays(arrays, names=fields.names), self.path)


def _loaders(groups: Sequence[_Group], fields: pa.Schema) -> Iterator[Loader]:
    for path, in_file in groupby(groups, lambda group: group.path):
        with _open(path) as parquet:
            for group in in_file:
                n_rows = 0
                for batch in _batches(parquet, group):
                    n_rows += len(batch)
                    yield partial(group.conform, batch, fields)
                if n_rows != group.n_rows:
                    raise OSError("it lacks some of the rows that it lists")


def _batches(parquet: pq.ParquetFile, group: _Group) -> Iterator[pa.RecordBatch | pa.Table]:
    """Each column that is being read holds its dictionary and a page, some MB in all.

    So a large group of many columns is read in bands, of which all but the last wait in temporary files.
    """
    read = partial(parquet.iter_batches, group.step, [group.index], use_threads=False)
    names = parquet.schema_arrow.names
    if len(names) <= _BAND_COLUMNS or parquet.metadata.row_group(group.index).total_byte_size < _BANDED_BYTES:
        yield from read()
        return
    *waiting, last = (names[start : start + _BAND_COLUMNS] for start in range(0, len(names), _BAND_COLUMNS))
    with contextlib.ExitStack() as stack:
        try:
            bands = [_set_aside(read(columns=band), stack.enter_context(tempfile.TemporaryFile())) for band in waiting]
        except OSError as error:
            if error.errno is None:
                raise
            raise EllipsaError(
                f"Reading {group.path} needs room for one row group in the temporary folder: {error.strerror}. "
                "Set TMPDIR to another."
            ) from None
        for pieces in zip(*bands, read(columns=last), strict=True):
            columns = {name: piece[name] for piece in pieces for name in piece.column_names}
            yield pa.Table.from_arrays(list(columns.values()), names=list(columns))


def _set_aside(batches: Iterator[pa.RecordBatch], file: IO[bytes]) -> Iterator[pa.RecordBatch]:
    first = next(batches)
    with pa.ipc.new_stream(file, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
    file.seek(0)
    return iter(pa.ipc.open_stream(file))


def _without_view(field: pa.Field) -> pa.Field:
    return field.with_type(pa.large_string()) if pa.types.is_string_view(field.type) else field


@contextlib.contextmanager
def _open(path: str) -> Iterator[pq.ParquetFile]:
    # A small buffer, and no reading ahead, keep memory flat however large the row groups are.
    with _damage_reported(path), pa.OSFile(path) as raw:
        yield pq.ParquetFile(raw, buffer_size=2**16, pre_buffer=False)


@contextlib.contextmanager
def _damage_reported(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise EllipsaError(
            f"{path} is not a Parquet file that can be read ({reason}). Copy or write it again."
        ) from None
