"""A path together with the options for reading it."""

import codecs
import glob
import os
import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

from ellipsa.errors import EllipsaError, require_choice, require_count
from ellipsa.tables.urls import is_url, without_password
from ellipsa.values import Frozen

PathLike: TypeAlias = str | os.PathLike[str]

TABLE_NAME = re.compile(r"\.((csv|tsv|tab|json|jsonl|ndjson)(\.gz)?|parquet|parq|pq|xls[xmb]?|ods)$", re.IGNORECASE)


class EmptyTableError(EllipsaError):
    """A file or a query that has no rows."""


class File(Frozen):
    """A table in a file, for when its path alone does not settle how to read it.

    Args:
        path: A CSV, TSV, JSON Lines, Parquet or xlsx file, a folder or glob of such files, or "-" for standard input.
        encoding: The text encoding. By default it is detected, and doubt is an error.
        sheet: A workbook's sheet, by name or by position from 0.
        skip_rows: The number of lines above the header. By default a title is recognised.
        decimal: The decimal mark, "." or ",".
        na: More texts that mean a missing cell, such as "-999".
        date_order: "dmy" or "mdy", for dates such as 03/04/2020.
        header: False if the first row is data. True if it holds the names although it looks like data.
        delimiter: The character between cells. By default a comma, semicolon, tab or bar is recognised.
        skip_footer: The number of rows at the end that are not data. By default totals and averages are recognised.
        quotes: False if a double quote is a character like any other. True if it encloses cells even where these
            seem to hold whole rows.
    """

    path: str
    encoding: str | None
    sheet: str | int | None
    skip_rows: int | None
    decimal: str | None
    na: tuple[str, ...]
    date_order: str | None
    header: bool | None
    delimiter: str | None
    skip_footer: int | None
    quotes: bool | None

    def __init__(
        self,
        path: PathLike,
        *,
        encoding: str | None = None,
        sheet: str | int | None = None,
        skip_rows: int | None = None,
        decimal: Literal[".", ","] | str | None = None,
        na: str | Iterable[str] | None = (),
        date_order: Literal["dmy", "mdy"] | str | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        skip_footer: int | None = None,
        quotes: bool | None = None,
    ) -> None:
        if encoding is not None:
            try:
                "".encode(encoding := codecs.lookup(encoding).name)
            except LookupError:
                raise EllipsaError(f"There is no encoding {encoding!r}. Try utf-8, utf-16, cp1252 or cp949.") from None
        for name, count in (("skip_rows", skip_rows), ("skip_footer", skip_footer)):
            if count is not None:
                require_count(option(name), count, least=0)
        if decimal is not None:
            require_choice(option("decimal"), decimal, (".", ","))
        if date_order is not None:
            require_choice(option("date_order"), date_order, ("dmy", "mdy"))
        delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
        if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
            raise EllipsaError(f"{option('delimiter')} is {delimiter!r}; give one character, such as ';'.")
        words = tuple(map(str, na or ())) if isinstance(na, Iterable | None) and not isinstance(na, str) else (str(na),)
        self._set(path=os.path.expanduser(os.fsdecode(path)), encoding=encoding, sheet=sheet, skip_rows=skip_rows)
        self._set(decimal=decimal, na=words, date_order=date_order, header=header, delimiter=delimiter)
        self._set(skip_footer=skip_footer, quotes=quotes)

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return without_password(self.path)

    def __repr__(self) -> str:
        fields = self.__getstate__() | {"path": str(self)}
        given = [f"{name}={value!r}" for name, value in fields.items() if value not in (None, ())]
        return f"{type(self).__name__}({', '.join(given)})"


def table_files(path: PathLike) -> list[str]:
    """The files of a folder or a glob, in natural order. Empty for any other path."""
    name = os.path.expanduser(path)
    if os.path.isdir(name):
        found, seen = [], set()
        for folder, inner, names in os.walk(name, onerror=_unreadable, followlinks=True):
            inner[:] = [each for each in inner if not _is_bookkeeping(each) and os.path.realpath(folder) not in seen]
            seen.add(os.path.realpath(folder))
            found += [os.path.join(folder, each) for each in names]
    else:
        found = [] if os.path.exists(name) or is_url(name) else glob.glob(name, recursive=True)
    files = (file for file in found if os.path.isfile(file) and not _is_bookkeeping(os.path.basename(file)))
    # A link such as latest.csv must not count its file a second time.
    distinct = {os.path.realpath(file): file for file in sorted(files, key=lambda file: not os.path.islink(file))}
    return sorted(distinct.values(), key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file))


def _is_bookkeeping(name: str) -> bool:
    """Spark and Dask begin the names of their own records with a dot or an underscore, and Excel its locks with ~$."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name and not TABLE_NAME.search(name))


def _unreadable(error: OSError) -> None:
    raise EllipsaError(f"Could not read {error.filename}: {error.strerror}.")


def option(keyword: str) -> str:
    """An option's two names, for a message."""
    return f"--{keyword.replace('_', '-')} ({keyword}= in Python)"


def file_option(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')} (el.File(path, {keyword}=...) in Python)"
