"""Each kind of rule, and the rows that break it."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Integers
from ellipsa.table_model.rules.cells import Cells, among, joint_hashes, matching, present
from ellipsa.table_model.rules.conditions import Condition
from ellipsa.tables.arrow import holds, text_array

Place = tuple[str | int, ...]


@dataclass(frozen=True)
class Rule:
    names: tuple[str, ...]
    """Its columns. The first is blamed, unless the model suspects another."""
    statement: str
    """Such as "fare must be at most 500"."""
    place: Place
    """The keys that lead to it in its file."""
    mostly: float
    """The share of a load's rows that must keep it."""

    def broken(self, cells: Cells) -> Booleans:
        raise NotImplementedError

    def suggestions(self, cells: Cells) -> pa.Array:
        """What the first column should hold, or null."""
        return pa.nulls(len(cells), pa.string())


@dataclass(frozen=True)
class Required(Rule):
    labels: tuple[str, ...]

    def broken(self, cells: Cells) -> Booleans:
        return ~present(cells.text(self.names[0], self.labels))


@dataclass(frozen=True)
class OfKind(Rule):
    kind: str

    def broken(self, cells: Cells) -> Booleans:
        broken = np.isnan(cells.numbers(self.names[0], "date" if self.kind == "date" else "number"))
        if self.kind == "integer":
            broken |= cells.numbers(self.names[0], "number") % 1 > 0
        return broken & ~cells.gaps(self.names[0])


@dataclass(frozen=True)
class Within(Rule):
    low: float = -np.inf
    high: float = np.inf

    def broken(self, cells: Cells) -> Booleans:
        values = cells.numbers(self.names[0])
        return (values < self.low) | (values > self.high)


@dataclass(frozen=True)
class OneOf(Rule):
    labels: tuple[str, ...]

    def broken(self, cells: Cells) -> Booleans:
        text = cells.text(self.names[0], self.labels)
        return present(text) & ~among(text, self.labels)


@dataclass(frozen=True)
class Matches(Rule):
    pattern: str

    def broken(self, cells: Cells) -> Booleans:
        name = self.names[0]
        return present(cells.text(name)) & ~matching(cells.written(name), self.pattern)


@dataclass(frozen=True)
class Holds(Rule):
    condition: Condition

    def broken(self, cells: Cells) -> Booleans:
        return self.condition.verdicts(cells)[1]


@dataclass(frozen=True)
class Lookup(Rule):
    """The second column's label settles the first column. A label that is not listed is free."""

    values: dict[str, str]

    def broken(self, cells: Cells) -> Booleans:
        name, expected = self.names[0], self.suggestions(cells)
        differs = holds(pc.not_equal(cells.text(name).cast(expected.type), expected))
        if cells.kind(name) != "text":  # 2.50 is 2.5
            differs &= cells.numbers(name) != Cells(pa.table({name: expected}), {}).numbers(name, cells.kind(name))
        return differs

    def suggestions(self, cells: Cells) -> pa.Array:
        keys = cells.text(self.names[1], tuple(self.values))
        found = pc.index_in(keys, text_array(list(self.values)).cast(keys.type))
        return text_array(list(self.values.values())).take(found)


@dataclass(frozen=True)
class Unique(Rule):
    repeated: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    """The keys that occur more than once in the whole table. `Rules.prepared` finds them."""

    def keys(self, cells: Cells) -> tuple[Integers, Booleans]:
        """Each row's key, and whether it has no gap."""
        whole = np.all([present(cells.text(name)) for name in self.names], axis=0)
        # As text, since a float cannot tell two long identifiers apart.
        return joint_hashes(map(Cells(cells.table, {}).hashes, self.names), len(cells)), whole

    def broken(self, cells: Cells) -> Booleans:
        keys, whole = self.keys(cells)
        return whole & np.isin(keys, self.repeated)
