"""What each column of a table is, and how its cells become numbers."""

from typing import Any, Literal

from ellipsa.arrays import ColumnKey
from ellipsa.errors import EllipsaError
from ellipsa.values import Frozen

MAX_LEVELS = 100


class Column(Frozen):
    """A number is itself, a date is days since 1970-01-01, and a category is its position in `levels`."""

    name: str
    kind: Literal["number", "date", "category"] = "number"
    levels: tuple[Any, ...] = ()


class Schema(Frozen):
    """The modelled columns, in the order of `Block.values`."""

    columns: tuple[Column, ...]
    named: bool
    """False for a table without names, whose columns are called x0, x1 and so on, and match by position."""

    @classmethod
    def of_numbers(cls, width: int, names: tuple[str, ...] | None = None) -> "Schema":
        return cls(tuple(map(Column, names or (f"x{index}" for index in range(width)))), named=names is not None)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def position(self, key: ColumnKey) -> int:
        """Where the column with this name or position stands."""
        if isinstance(key, str):
            if key in self.names:
                return self.names.index(key)
        elif hasattr(key, "__index__") and -len(self.columns) <= key < len(self.columns):
            return int(key) % len(self.columns)
        raise EllipsaError(f"There is no column {key!r}. The columns are {', '.join(self.names)}.")
