"""What screen and fix share: the table to be judged, and its findings as a command writes them."""

import dataclasses
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ellipsa.cli.job import Job
from ellipsa.errors import EllipsaError
from ellipsa.storage import is_model_file
from ellipsa.table_model.cells.finder import PUBLIC, Finder, Found
from ellipsa.tables.arrow import arrow_table, text_array, to_arrow, to_numpy
from ellipsa.tables.rows import Block, Rows

if TYPE_CHECKING:
    from ellipsa.table_model.model import TableModel

_LINES_AT_ONCE = 20_000
_NUMBERS = {"row": np.int64, "probability": np.float64, "suggestion_probability": np.float64}


def open_judged(job: Job, table: str, against: str | None) -> tuple[Rows, "TableModel | None"]:
    """The table whose cells are to be judged, and the model of its reference."""
    if against is None:
        return job.open(table, keep_strays=True), None
    job.file(table)  # refuses swapped arguments before the fit
    reference = job.load(against) if is_model_file(against) else job.fit(job.read(against, keep_strays=True))
    return job.open(table, like=reference.schema, categorical=(), keep_strays=True), reference


class FinderForPeople(Finder):
    """Its reasons count rows from 1. `for_people` does the same for `row`, once that has served to find the cells."""

    @classmethod
    def of(cls, finder: Finder) -> "FinderForPeople":
        return cls(**{field.name: getattr(finder, field.name) for field in dataclasses.fields(finder)})

    def of_block(self, block: Block) -> Found:
        found = super().of_block(block)
        findings = found.findings
        if findings["original"].null_count == len(findings):
            return found
        pairs = zip(findings["reason"].to_pylist(), findings["original"].to_pylist(), strict=True)
        reasons = [text if row is None else _renumbered(text, row) for text, row in pairs]
        renumbered = findings.set_column(findings.column_names.index("reason"), "reason", text_array(reasons))
        return found._replace(findings=renumbered)


def _renumbered(reason: str, row: int) -> str:
    """A broken rule may have taken the place of the reason that named this row."""
    return f"{reason.removesuffix(str(row))}{row + 1}" if reason.endswith(f" row {row}") else reason


def for_people(findings: pa.Table) -> pa.Table:
    """The public columns, with rows counted from 1."""
    public = findings.select(list(PUBLIC))
    return public.set_column(public.column_names.index("row"), "row", to_arrow(to_numpy(public["row"]) + 1))


class Ranking:
    """Sorts any number of findings in bounded memory. SQLite spills to a private file that it deletes itself."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._names = ", ".join(f'"{name}"' for name in PUBLIC)
        database.execute(f"CREATE TABLE findings ({self._names}, log_odds)")

    def add(self, findings: pa.Table) -> None:
        columns = [*for_people(findings).columns, findings["log_odds"]]
        lines = zip(*(column.to_pylist() for column in columns), strict=True)
        self._database.executemany(f"INSERT INTO findings VALUES ({', '.join('?' * len(columns))})", lines)

    def __iter__(self) -> Iterator[pa.Table]:
        """The last table may be empty, so that there is always one."""
        cursor = self._database.execute(f"SELECT {self._names} FROM findings ORDER BY log_odds DESC, rowid")
        while True:
            lines = cursor.fetchmany(_LINES_AT_ONCE)
            columns = {name: [line[at] for line in lines] for at, name in enumerate(PUBLIC)}
            yield arrow_table(columns | {name: np.array(columns[name], kind) for name, kind in _NUMBERS.items()})
            if len(lines) < _LINES_AT_ONCE:
                return


@contextmanager
def ranking() -> Iterator[Ranking]:
    database = sqlite3.connect("")
    try:
        yield Ranking(database)
    except sqlite3.OperationalError as error:
        raise EllipsaError(f"The findings could not be sorted ({error}). Set TMPDIR to a folder with room.") from None
    finally:
        database.close()
