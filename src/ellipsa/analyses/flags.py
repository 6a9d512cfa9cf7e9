"""What is remembered of a table's flagged rows: counts, groups and the worst rows, whatever its length."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ellipsa.analyses.excerpts import with_rows
from ellipsa.analyses.verdict import PValueCounts
from ellipsa.arrays import Integers
from ellipsa.tables.arrow import to_arrow, to_numpy
from ellipsa.tables.rows import Block

_MEMBERS_KEPT = 20
_WHOLE_ROW = "(whole row)"


@dataclass(frozen=True)
class Group:
    """Flagged rows that lie together."""

    n_rows: int
    first_rows: list[int]
    blamed: Counter[str]
    n_wrong: int
    """How many of the rows have a likely error."""

    def __add__(self, later: "Group") -> "Group":
        first_rows = (self.first_rows + later.first_rows)[:_MEMBERS_KEPT]
        return Group(self.n_rows + later.n_rows, first_rows, self.blamed + later.blamed, self.n_wrong + later.n_wrong)

    @property
    def column(self) -> str:
        """The one in which most of the rows stand out."""
        return self.blamed.most_common(1)[0][0]


@dataclass(frozen=True)
class Flags:
    """Add those of a table's blocks to get the table's. Rows are counted from 0."""

    p_values: PValueCounts
    blamed: Counter[str]
    """How many flagged rows each column is most to blame for."""
    groups: dict[int, Group]
    worst: list[dict[str, Any]]
    """The result's columns, `row`, and the row itself, as `with_rows` adds it."""
    unusual: list[dict[str, Any]]
    """The worst of the flagged rows that have no likely error and are in no group."""
    n_unusual: int
    n_kept: int

    @classmethod
    def of(cls, block: Block, result: Any, wrong: Integers, n_kept: int) -> "Flags":
        """From a block, what `Screener.screen_block` made of it, and the table's rows that have a likely error."""
        p_values, flagged = to_numpy(result["p_value"]), np.flatnonzero(to_numpy(result["flagged"]))
        found = result.select(["column", "group"]).take(to_arrow(flagged))
        columns = np.array([name or _WHOLE_ROW for name in found["column"].to_pylist()], object)
        numbers = to_numpy(found["group"], 0)
        groups, is_wrong = {}, np.isin(block.start + flagged, wrong)
        for number in np.unique(numbers[numbers > 0]).tolist():
            own = numbers == number
            first_rows = (block.start + flagged[own][:_MEMBERS_KEPT]).tolist()
            groups[number] = Group(int(own.sum()), first_rows, Counter(columns[own]), int(is_wrong[own].sum()))

        def worst_of(rows: Integers) -> list[dict[str, Any]]:
            kept = rows[np.lexsort((-to_numpy(result["score"])[rows], p_values[rows]))[:n_kept]]
            lines = (
                result.drop_columns("flagged").take(to_arrow(kept)).add_column(0, "row", to_arrow(block.start + kept))
            )
            return with_rows(lines.to_pylist(), block)

        unusual = flagged[(numbers == 0) & ~is_wrong]
        counts = PValueCounts.of(p_values)
        return cls(counts, Counter(columns), groups, worst_of(flagged), worst_of(unusual), len(unusual), n_kept)

    def __add__(self, later: "Flags") -> "Flags":
        def worst_of(lines: list[dict[str, Any]]) -> list[dict[str, Any]]:
            return sorted(lines, key=lambda line: (line["p_value"], -line["score"]))[: self.n_kept]

        groups = self.groups | later.groups
        groups |= {number: self.groups[number] + later.groups[number] for number in self.groups.keys() & later.groups}
        return Flags(
            self.p_values + later.p_values,
            self.blamed + later.blamed,
            groups,
            worst_of(self.worst + later.worst),
            worst_of(self.unusual + later.unusual),
            self.n_unusual + later.n_unusual,
            self.n_kept,
        )

    @property
    def n_flagged(self) -> int:
        return self.blamed.total()

    @property
    def largest_groups(self) -> list[tuple[int, Group]]:
        return sorted(self.groups.items(), key=lambda each: -each[1].n_rows)
