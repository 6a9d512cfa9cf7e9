"""What each column of a table is, and how its cells become numbers."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, Literal

from ellipsa.arrays import ColumnKey
from ellipsa.errors import EllipsaError
from ellipsa.values import Frozen


class UnknownColumnError(EllipsaError):
    """A name or position that the table does not have."""

    key: ColumnKey


class Column(Frozen):
    """A number is itself, a date is days since 1970-01-01, and a category is its position in `levels`."""

    name: str
    kind: Literal["number", "date", "category"] = "number"
    levels: tuple[Any, ...] = ()
    zoned: bool = False
    """Whether a date's cells carry a time zone. They are then counted, and given back, in UTC."""
    ordered: bool = False
    """Whether a category's levels are bands or grades, which then stand in their order."""
    time_of_day: bool = False
    """Whether a number is a time of day, in seconds since midnight."""
    compact: bool = False
    """Whether a date came as a number such as 20240131, and is given back as one."""
    states: tuple[str, ...] = ()
    """What a number or date column often holds in place of a value, such as "9999-12-31". See `tables.states`."""
    personal: bool = False
    """Whether a category's levels identify people."""


class Schema(Frozen):
    """The modelled columns, in the order of `Block.values`."""

    columns: tuple[Column, ...]
    named: bool
    """False for a table without names, whose columns are called x0, x1 and so on, and match by position."""
    source_names: tuple[str, ...] = ()
    """Every column of the table that was fitted, where some were not modelled. An array of that width matches too."""

    @classmethod
    def of_numbers(cls, width: int, names: Sequence[str] | None = None) -> "Schema":
        return _of_numbers(width, None if names is None else tuple(names))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    def position(self, key: ColumnKey) -> int:
        """Where the column with this name or position stands."""
        return position_of(key, self.names)

    def select(self, keys: Sequence[ColumnKey]) -> "Schema":
        return Schema(tuple(self.columns[self.position(key)] for key in keys), self.named)


@lru_cache(maxsize=64)
def _of_numbers(width: int, names: tuple[str, ...] | None) -> Schema:
    return Schema(tuple(map(Column, names or default_names(width))), named=names is not None)


def default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(width))


def unnamed_column(position: int) -> str:
    """The name for a column whose cell in a file's header is empty."""
    return f"column_{position + 1}"


def position_of(key: ColumnKey, names: Sequence[str]) -> int:
    if isinstance(key, str):
        if key in names:
            return names.index(key)
    elif hasattr(key, "__index__") and -len(names) <= key < len(names):
        return int(key) % len(names)
    error = UnknownColumnError(f"There is no column {key!r}. The columns are {listing(names)}.")
    error.key = key
    raise error


def listing(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
