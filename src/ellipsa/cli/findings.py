"""What is remembered of a screened table: counts and the worst rows, whatever its length."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.analyses.verdict import PValueCounts
from ellipsa.cli.cells import text_rows
from ellipsa.tables.arrow import to_arrow, to_numpy
from ellipsa.tables.rows import Block

_MEMBERS_KEPT = 20


@dataclass(frozen=True)
class Group:
    """Flagged rows that lie together."""

    n_rows: int
    first_rows: list[int]
    blamed: Counter[str]

    def __add__(self, later: "Group") -> "Group":
        first_rows = (self.first_rows + later.first_rows)[:_MEMBERS_KEPT]
        return Group(self.n_rows + later.n_rows, first_rows, self.blamed + later.blamed)


@dataclass(frozen=True)
class Findings:
    """Rows are counted from 1."""

    p_values: PValueCounts
    blamed: Counter[str]
    """How many flagged rows each column is most to blame for."""
    groups: dict[int, Group]
    worst: list[dict[str, Any]]
    """The result's columns, `row`, and the row itself: `cells` as written and `values` as encoded."""
    n_kept: int

    @classmethod
    def of(cls, block: Block, result: Any, n_kept: int) -> "Findings":
        """From a block and what `Screener.screen_block` made of it."""
        p_values, flagged = to_numpy(result["p_value"]), np.flatnonzero(to_numpy(result["flagged"]))
        found = result.select(["column", "group"]).take(to_arrow(flagged))
        columns, numbers = np.array(found["column"].to_pylist(), object), to_numpy(found["group"], 0)
        groups = {}
        for number in np.unique(numbers[numbers > 0]).tolist():
            members = block.start + 1 + flagged[numbers == number]
            groups[number] = Group(len(members), members[:_MEMBERS_KEPT].tolist(), Counter(columns[numbers == number]))

        kept = flagged[np.lexsort((-to_numpy(result["score"])[flagged], p_values[flagged]))[:n_kept]]
        worst = []
        if len(kept):
            assert block.cells is not None
            lines = result.drop_columns("flagged").take(to_arrow(kept)).to_pylist()
            encoded = kernels.to_host(block.values[kept.tolist()]).tolist()
            written = text_rows(block.cells(), kept)
            for row, line, cells, values in zip(kept.tolist(), lines, written, encoded, strict=True):
                worst.append({"row": block.start + row + 1, **line, "cells": cells, "values": values})
        return cls(PValueCounts.of(p_values), Counter(columns), groups, worst, n_kept)

    def __add__(self, later: "Findings") -> "Findings":
        groups = self.groups | later.groups
        groups |= {number: self.groups[number] + later.groups[number] for number in self.groups.keys() & later.groups}
        worst = sorted(self.worst + later.worst, key=lambda line: (line["p_value"], -line["score"]))[: self.n_kept]
        return Findings(self.p_values + later.p_values, self.blamed + later.blamed, groups, worst, self.n_kept)

    @property
    def n_flagged(self) -> int:
        return self.blamed.total()
