"""What must hold of a stored schema and its columns."""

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


KINDS = {
    "Column": Kind("tables.schema.Column", column),
    "Schema": Kind("tables.schema.Schema", schema),
}
MIGRATIONS: Migrations = {
    1: {"Column": adding(ordered=False, time_of_day=False, compact=False, states=(), personal=False)}
}
