"""Writes tables batch by batch, in the format that the file's name asks for."""

import contextlib
import gzip
import os
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from ellipsa.errors import EllipsaError
from ellipsa.tables.atomic import atomic_file, check_output
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.file import PathLike
from ellipsa.tables.formats.parquet_writer import ParquetWriter
from ellipsa.tables.formats.workbook_writer import WorkbookWriter
from ellipsa.tables.formats.writers import DelimitedWriter, JsonWriter, TableWriter

EXTENSIONS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx", ".jsonl")


def check_table_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, a name that `table_writer` would refuse."""
    check_output(path, inputs)
    _extension(path)


@contextlib.contextmanager
def table_writer(
    path: PathLike, inputs: Iterable[PathLike | None] = (), layout: Layout | None = None
) -> Iterator[TableWriter]:
    """A writer of `pyarrow.Table`s that all have the same columns. The file appears only if the block ends well.

    Args:
        inputs: Files that must not be replaced.
        layout: That of the table which was read, whose separator, line ending and decimal mark are kept.
    """
    extension = _extension(path)
    inputs = [*inputs, layout.origin.file if layout else None]
    with atomic_file(path, inputs) as file, contextlib.ExitStack() as stack:
        stream: Any = file
        if extension.endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0))
        writer = stack.enter_context(contextlib.closing(_writer(extension, stream, layout)))
        yield writer
        writer.finish()


def with_columns(cells: pa.Table, added: pa.Table, prefix: str = "") -> pa.Table:
    """`cells` and then `added`, under `prefix`. If a name is taken, as in a file screened twice, all get a number."""
    taken, number = set(cells.column_names), 1
    names = [prefix + name for name in added.column_names]
    while taken.intersection(names):
        number += 1
        names = [f"{prefix}{name}_{number}" for name in added.column_names]
    return pa.Table.from_arrays(cells.columns + added.columns, names=cells.column_names + names)


def _extension(path: PathLike) -> str:
    name = os.fspath(path)
    found = [extension for extension in EXTENSIONS if name.lower().endswith(extension)]
    if not found and not (os.path.exists(name) and not os.path.isfile(name)):
        raise EllipsaError(f"The format of {name} is not known. End the name with one of {', '.join(EXTENSIONS)}.")
    return found[0] if found else ".csv"  # for a pipe or a terminal


def _writer(extension: str, file: BinaryIO, layout: Layout | None) -> TableWriter:
    if extension == ".parquet":
        return ParquetWriter(file, layout)
    if extension == ".xlsx":
        return WorkbookWriter(file, layout)
    if extension == ".jsonl":
        return JsonWriter(file, layout)
    return DelimitedWriter(file, layout, tabs=extension.startswith(".tsv"))
