"""What must hold of a stored schema and its columns, and what they may not show."""

from typing import Any

from ellipsa.consistency import distinct, require
from ellipsa.storage.kinds import Kind, Migrations, adding


def column(it: Any) -> None:
    distinct("levels", it.levels, len(it.levels) if it.kind == "category" else 0)
    distinct("states", it.states, 0 if it.kind == "category" else min(len(it.states), 255))
    require(it.kind == "number" or not it.time_of_day, "only a number can be a time of day")
    require(it.kind == "date" or not it.compact, "only a date can be written as YYYYMMDD")


def schema(it: Any) -> None:
    distinct("column names", it.names, len(it.columns))


def hashed_schema(it: Any) -> Any:
    """With hashes in place of the levels that identify people. A target is in no schema: its labels are the answers."""
    if not any(each.personal for each in it.columns):
        return it
    from ellipsa.tables.columns.labels import hashed_levels

    columns = (each._replace(levels=hashed_levels(each.levels)) if each.personal else each for each in it.columns)
    return it._replace(columns=tuple(columns))


KINDS = {
    "Column": Kind("tables.schema.Column", column),
    "Schema": Kind("tables.schema.Schema", schema, hide=hashed_schema),
}
MIGRATIONS: Migrations = {
    1: {"Column": adding(ordered=False, time_of_day=False, compact=False, states=(), personal=False)}
}
