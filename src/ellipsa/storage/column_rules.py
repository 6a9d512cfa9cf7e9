"""What must hold of a stored schema and its columns."""

from typing import Any

from ellipsa.consistency import distinct
from ellipsa.storage.kinds import Kind, Migrations


def column(it: Any) -> None:
    distinct("levels", it.levels, len(it.levels) if it.kind == "category" else 0)


def schema(it: Any) -> None:
    distinct("column names", it.names, len(it.columns))


KINDS = {
    "Column": Kind("tables.schema.Column", column),
    "Schema": Kind("tables.schema.Schema", schema),
}
MIGRATIONS: Migrations = {1: {}}
