"""A path together with the options for reading it."""

import codecs
import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeAlias

from ellipsa.errors import EllipsaError, require_choice, require_count
from ellipsa.values import Frozen

PathLike: TypeAlias = str | os.PathLike[str]


class File(Frozen):
    """A table in a file, for when its path alone does not settle how to read it.

    Args:
        path: A CSV, TSV, gzipped, Parquet or xlsx file, or a folder or glob of Parquet files.
        encoding: The text encoding. By default UTF-8, UTF-16, cp1252 and cp949 are told apart.
        sheet: A workbook's sheet, by name or by position from 0.
        skip_rows: The number of lines above the header. By default a title is recognised.
        decimal: The decimal mark, "." or ",".
        na: More texts that mean a missing cell, such as "-999".
        date_order: "dmy" or "mdy", for dates such as 03/04/2020.
        header: False if the first row is data. True if it holds the names although it looks like data.
        delimiter: The character between cells. By default a comma, semicolon, tab or bar is recognised.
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
    ) -> None:
        if encoding is not None:
            try:
                "".encode(encoding := codecs.lookup(encoding).name)
            except LookupError:
                raise EllipsaError(f"There is no encoding {encoding!r}. Try utf-8, utf-16, cp1252 or cp949.") from None
        if skip_rows is not None:
            require_count(option("skip_rows"), skip_rows, least=0)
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

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in self.__getstate__().items() if value not in (None, ())]
        return f"File({', '.join(given)})"


def parquet_parts(path: PathLike) -> list[str]:
    """The files that a folder or a glob stands for, in natural order. Empty for any other path."""
    name = os.path.expanduser(path)
    if os.path.isdir(name):
        # Spark and Dask keep their own records in files whose names begin with a dot or an underscore.
        inside = (file.relative_to(name) for file in Path(name).rglob("*") if file.suffix in (".parquet", ".pq"))
        found = [os.path.join(name, file) for file in inside if not any(part[0] in "._" for part in file.parts)]
    else:
        found = [] if os.path.exists(name) else glob.glob(name, recursive=True)
    return sorted(
        filter(os.path.isfile, found), key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file)
    )


def option(keyword: str) -> str:
    """An option's two names, for a message."""
    return f"--{keyword.replace('_', '-')} ({keyword}= in Python)"


def file_option(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')} (el.File(path, {keyword}=...) in Python)"
