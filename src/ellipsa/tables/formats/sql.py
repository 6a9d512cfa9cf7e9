"""SQLite and PostgreSQL. The rows are fetched once, in batches, and wait on this machine for the later passes."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.errors import EllipsaError
from ellipsa.progress import Reporter
from ellipsa.tables.arrow import is_date
from ellipsa.tables.database import Database
from ellipsa.tables.file import EmptyTableError, File
from ellipsa.tables.formats.records import BATCH_CELLS, BATCHES_AT_ONCE, open_records
from ellipsa.tables.formats.source import Source, check_cell_sizes
from ellipsa.tables.formats.spool import Spool
from ellipsa.tables.frames import require_distinct
from ellipsa.tables.request import Origin
from ellipsa.tables.schema import listing
from ellipsa.tables.urls import passwords, with_password_escaped

_BATCH_BYTES = 2**22
_TYPE_NAME = b"ADBC:postgresql:typname"
_POSTGRES_TABLES = """
    SELECT table_schema::text, table_name::text, table_schema = ANY (current_schemas(false))
    FROM information_schema.tables WHERE table_schema NOT IN ('pg_catalog', 'information_schema')
    UNION ALL SELECT schemaname::text, matviewname::text, schemaname = ANY (current_schemas(false)) FROM pg_matviews
    ORDER BY 1, 2
"""


def open_sqlite(given: File, location: str, report: Reporter) -> Source:
    """Through Python's own driver. ADBC's wants one type in a column, and rounds or refuses one that mixes them."""
    file = _for_messages(given)
    try:
        with contextlib.closing(sqlite3.connect(f"{Path(location).as_uri()}?mode=ro", uri=True)) as connection:
            listed = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
            query = _query(given, {name: _quoted(name) for (name,) in connection.execute(listed)})
            cursor = connection.execute(f"SELECT * FROM (\n{query}\n)")
            return open_records(_sqlite_batches(cursor, file, report), file)
    except sqlite3.Error as error:
        raise _failure(file, str(error)) from None


def _sqlite_batches(cursor: sqlite3.Cursor, file: File, report: Reporter) -> Iterator[tuple[dict[str, Any], None]]:
    names, done = [column[0] for column in cursor.description], 0
    while rows := cursor.fetchmany(max(100, BATCH_CELLS // len(names))):
        yield dict(zip(names, zip(*rows, strict=True), strict=True)), None
        report("Fetching", done := done + len(rows), None)


def open_postgres(given: File, report: Reporter) -> Source:
    file, spool, endless = _for_messages(given), Spool(), set[int]()
    try:
        from adbc_driver_postgresql import StatementOptions, dbapi
    except ImportError:
        raise EllipsaError("PostgreSQL needs the extra ellipsa[sql]. In a clone: pip install '.[sql]'") from None
    url = "postgresql://" + with_password_escaped(given.path).partition("://")[2]
    try:
        with dbapi.connect(url) as connection, connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
            cursor.execute(_POSTGRES_TABLES)
            tables = {
                name if visible else f"{schema}.{name}": f"{_quoted(schema)}.{_quoted(name)}"
                for schema, name, visible in cursor.fetchall()
            }
            query = f"(\n{_query(given, tables)}\n) AS given"
            stored = cursor.adbc_execute_schema(f"SELECT * FROM {query}")
            require_distinct(stored.names, f"The result from {file.path}", "Name them apart with AS")
            stored = _with_money(cursor, stored, query)
            cursor.adbc_statement.set_options(**{StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(_BATCH_BYTES)})
            # Arrow has no infinite dates, so these come apart, as text.
            dated = [field.name for field in stored if is_date(field.type)]
            apart = [f"CASE WHEN NOT isfinite({name}) THEN {name}::text END" for name in map(_quoted, dated)]
            cursor.execute(f"SELECT {', '.join([*map(_selected, stored), *apart])} FROM {query}")
            for batch in cursor.fetch_record_batch():
                spool.append(check_cell_sizes(pa.Table.from_arrays(batch.columns, stored.names + dated), file.path))
                endless |= {at for at in range(len(stored), batch.num_columns) if batch[at].null_count < len(batch)}
                report("Fetching", sum(spool.counts), None)
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        raise _failure(file, str(error), passwords(given.path)) from None
    if not sum(spool.counts):
        raise EmptyTableError(f"{file.path} gives no rows. Give a table with at least one row.")
    types = {field.name: "number" if _postgres_type(field) in ("numeric", "money") else "text" for field in stored}
    marks = {name: "." for name, kind in types.items() if kind == "number"}

    def load(index: int) -> pa.Table:
        cells = spool.batch(index)
        for position in endless:
            own = stored.names.index(name := cells.column_names[position])
            cells = cells.set_column(own, name, pc.coalesce(cells[position], cells[own].cast(pa.string())))
        return cells.select(range(len(stored)))

    loaders = [partial(load, index) for index in range(len(spool.counts))]
    origin = Origin(file=file, all_text=True, types=types, marks=marks)
    return Source(load(0).schema, origin, loaders.__iter__, BATCHES_AT_ONCE, spool.n_bytes, counts=spool.counts)


def _with_money(cursor: Any, stored: pa.Schema, query: str) -> pa.Schema:
    """The driver gives money as plain integers, in cents. With a limit of 0 the server names types and runs nothing."""
    types = ", ".join(f"pg_typeof(nil.{_quoted(name)})::text" for name in stored.names)
    cursor.execute(f"SELECT {types} FROM (SELECT * FROM {query} LIMIT 0) AS nil RIGHT JOIN (SELECT) AS one ON true")
    pairs = zip(stored, cursor.fetchall()[0], strict=True)
    return pa.schema([field.with_metadata({_TYPE_NAME: kind}) if kind == "money" else field for field, kind in pairs])


def _selected(field: pa.Field) -> str:
    """The driver gives the types that Arrow lacks as raw bytes, so the server spells these."""
    name, kind = _quoted(field.name), _postgres_type(field)
    if kind == "money":
        return f"{name}::numeric::text"
    if is_date(field.type):
        return f"CASE WHEN isfinite({name}) THEN {name} END"
    nested = pa.types.is_nested(field.type) or pa.types.is_interval(field.type)
    return f"{name}::text" if kind or nested or isinstance(field.type, pa.BaseExtensionType) else name


def _postgres_type(field: pa.Field) -> str:
    return (field.metadata or {}).get(_TYPE_NAME, b"").decode()


def _query(given: File, tables: dict[str, str]) -> str:
    """`tables` has the quoted form of each name. A name is only ever looked up, so it cannot carry SQL."""
    table, query = (given.table, given.query) if isinstance(given, Database) else (None, None)
    if query is not None:
        return query.strip().rstrip(";")
    if table is None and len(tables) == 1:
        (table,) = tables
    unquoted = {quoted.replace('"', "").lower(): quoted for quoted in tables.values()}
    known = unquoted | {name.lower(): quoted for name, quoted in tables.items()} | tables
    if table is None or not (found := known.get(table) or known.get(table.replace('"', "").lower())):
        raise EllipsaError(
            f"{given} has {f'no table {table!r}' if table else f'{len(tables)} tables'}. "
            + (f"Choose from {listing(list(tables))} with" if tables else "Check its name, or give")
            + " --table (el.Database(url, table=...) in Python), or --query."
        )
    return f"SELECT * FROM {found}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _for_messages(given: File) -> File:
    """The reading options without the password, since an origin may be printed or sent to other machines."""
    return File(str(given), decimal=given.decimal, na=given.na, date_order=given.date_order)


def _failure(file: File, reason: str, secrets: Sequence[str] = ()) -> EllipsaError:
    for secret in secrets:
        reason = reason.replace(secret, "***")
    reason = " ".join(reason.partition("\nQuery was")[0].partition("\nLINE ")[0].split()).rstrip(".")
    return EllipsaError(f"Could not read {file.path}: {reason}. Check the address, and that any query is one SELECT.")
