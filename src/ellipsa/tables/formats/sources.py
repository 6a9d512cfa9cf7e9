"""From a path or an address to the reader of its format."""

import contextlib
import os
import shutil
import stat
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from ellipsa.errors import EllipsaError
from ellipsa.progress import Reporter, silent
from ellipsa.tables.database import Database
from ellipsa.tables.file import File, table_files
from ellipsa.tables.formats.kinds import kind_of
from ellipsa.tables.formats.source import Loader, Source, changed_error
from ellipsa.tables.formats.spool import room_needed
from ellipsa.tables.urls import is_url, sqlite_path

_opened: ContextVar[dict[str, Source] | None] = ContextVar("opened", default=None)


@contextlib.contextmanager
def opening_once() -> Iterator[None]:
    """Within this block a table that is opened twice is the same one, though it came from a pipe or a query."""
    token = _opened.set({})
    try:
        yield
    finally:
        _opened.reset(token)


def open_source(file: File, report: Reporter = silent) -> Source:
    if (opened := _opened.get()) is None:
        return _open(file, report)
    if repr(file) not in opened:
        opened[repr(file)] = _open(file, report)
    return opened[repr(file)]


def is_database(path: str) -> bool:
    return is_url(path) or (os.path.isfile(name := os.path.expanduser(path)) and kind_of(path, name) == "SQLite")


def require_table(path: str) -> None:
    """Refuse a name that stands for nothing, without reading from it."""
    name = os.path.expanduser(sqlite_path(path) or path)
    if is_url(name):
        if name.partition(":")[0].partition("+")[0] not in ("postgresql", "postgres"):
            raise EllipsaError(
                f"{File(name)} is an address that cannot be read. Give a file on this machine, sqlite:///FILE or "
                "postgresql://USER@HOST/NAME."
            )
    elif os.path.isdir(name):
        if not table_files(name):
            raise EllipsaError(f"{name} is a folder with no tables in it. Name a file.")
    elif not (name == "-" or os.path.exists(name) or table_files(name)):
        raise EllipsaError(f"There is no file {name}. Check the name and the folder.")


def _open(file: File, report: Reporter) -> Source:
    require_table(file.path)
    if (path := sqlite_path(file.path)) is not None:
        file = file._replace(path=os.path.expanduser(path))
    if is_url(file.path):
        from ellipsa.tables.formats.sql import open_postgres

        return open_postgres(file, report)
    if found := table_files(file):
        from ellipsa.tables.formats.folders import open_folder

        return open_folder(file, found, partial(_open_file, report=report))
    return _open_file(file, report) if file.path != "-" and os.path.isfile(file) else _open_stream(file, report)


def _open_file(file: File, report: Reporter, location: str | None = None) -> Source:
    """Each format brings its own libraries, which the others should not wait for."""
    stamp = _Stamp.of(file.path, os.path.abspath(location or file.path))
    kind = kind_of(file.path, stamp.location)
    if kind == "SQLite":
        from ellipsa.tables.formats.sql import open_sqlite

        return open_sqlite(file, stamp.location, report)
    if isinstance(file, Database):
        raise EllipsaError(f"{file.path} is not a database, so it has no tables to choose from. Give its path alone.")
    if kind == "Parquet":
        from ellipsa.tables.formats.parquet import open_parquet as read
    elif kind == "workbook":
        from ellipsa.tables.formats.workbook import open_workbook as read
    elif kind == "JSON":
        from ellipsa.tables.formats.json_records import open_json as read
    else:
        from ellipsa.tables.formats.delimited import open_delimited as read
    with stamp.unchanged():
        source = read(file, stamp.location)
    parts = source.parts and (lambda: [partial(stamp.load, load) for load in source.parts()])  # type: ignore[misc]
    return replace(source, loaders=partial(stamp.loaders, source), parts=parts)


def _open_stream(file: File, report: Reporter) -> Source:
    """Standard input or a pipe can be read only once, so it is copied."""
    if file.path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise EllipsaError("Nothing comes on standard input. Pipe a table into the command, or name a file.")
    elif not stat.S_ISFIFO(os.stat(file).st_mode):
        raise EllipsaError(f"{file.path} is a device, and not a file. Name a file, or - for standard input.")

    def loaders() -> Iterable[Loader]:
        return source.loaders()

    with contextlib.nullcontext(sys.stdin.buffer) if file.path == "-" else open(file, "rb") as stream, room_needed():
        descriptor, location = tempfile.mkstemp(prefix="ellipsa-")
        weakref.finalize(loaders, os.remove, location)  # the copy lasts as long as the function that reads it
        with open(descriptor, "wb") as copy:
            shutil.copyfileobj(stream, copy)
    source = _open_file(file._replace(path="standard input") if file.path == "-" else file, report, location)
    return replace(source, loaders=loaders, parts=None)


@dataclass(frozen=True)
class _Stamp:
    """A file as it was when it was opened. Its passes would not agree if it were written meanwhile."""

    path: str
    location: str
    state: Any

    @classmethod
    def of(cls, path: str, location: str) -> "_Stamp":
        try:
            found = os.stat(location)
        except OSError:
            return cls(path, location, None)
        return cls(path, location, (found.st_size, found.st_mtime_ns))

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """Checks after the block, and also if it fails, since a change is then the likelier cause."""
        try:
            yield
        except EllipsaError:
            self._check()
            raise
        self._check()

    def load(self, load: Loader) -> pa.Table:
        with self.unchanged():
            return load()

    def loaders(self, source: Source) -> Iterator[Loader]:
        with self.unchanged():
            yield from (partial(self.load, load) for load in source.loaders())

    def _check(self) -> None:
        if self != self.of(self.path, self.location):
            raise changed_error(self.path) from None
