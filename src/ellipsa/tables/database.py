"""A table or a query in a database."""

from collections.abc import Iterable
from typing import Literal

from ellipsa.errors import EllipsaError
from ellipsa.tables.file import File, PathLike


class Database(File):
    """A table in SQLite or PostgreSQL. Each call that is given one reads it once, in a read-only transaction.

    Args:
        url: The path of a SQLite file, `sqlite:///path`, or `postgresql://user:password@host/name`.
        table: The name of a table or view, after its schema and a dot if need be. By default the only one.
        query: A SELECT statement, in place of `table`.
        decimal: The decimal mark of numbers that are stored as text.
        na: More values that mean a missing cell, such as "-999".
        date_order: "dmy" or "mdy", for dates that are stored as text such as 03/04/2020.
    """

    table: str | None
    query: str | None

    def __init__(
        self,
        url: PathLike,
        table: str | None = None,
        query: str | None = None,
        *,
        decimal: Literal[".", ","] | str | None = None,
        na: str | Iterable[str] | None = (),
        date_order: Literal["dmy", "mdy"] | str | None = None,
    ) -> None:
        if table is not None and query is not None:
            raise EllipsaError("Both a table and a query are given. Give one of them.")
        super().__init__(url, decimal=decimal, na=na, date_order=date_order)
        self._set(table=table, query=query)
