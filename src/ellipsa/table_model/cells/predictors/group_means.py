"""The shrunk mean and spread of a column among the other rows of a group, as inputs to its regression."""

from typing import ClassVar

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.consistency import same_count
from ellipsa.kernels.cpu.combinations import combination
from ellipsa.kernels.cpu.counting import means_of_others, products_within, winsorised
from ellipsa.table_model.cells.contexts import EncodedRows, Grouping
from ellipsa.table_model.cells.parts import Part

# A member counts up to this many mean deviations from its group's centre, so that one error hardly moves the rest.
_REACH = 3.0
# A group's spread is drawn towards the pooled one as if by this many rows.
_POOLED_ROWS = 2.0
# In normal scores, which have no units.
_LEAST_DEVIATION = 1e-3


class GroupMeans(Part):
    """Of a column's scores, less what `slopes` on other `columns` explain. The last group is that of no row."""

    grouping: Grouping
    columns: Integers
    slopes: Floats
    summaries: Floats
    """Of each group, as `winsorised` gives them."""
    shrinkage: float
    pooled: float

    SAVED: ClassVar = {
        "grouping": Grouping,
        "columns": (Integers, "c"),
        "slopes": (Floats, "c"),
        "summaries": (Floats, "g5"),
        **dict.fromkeys(("shrinkage", "pooled"), float),
    }

    def check(self) -> None:
        same_count("groups", len(self.grouping.keys) + 1, len(self.summaries))

    def of(self, rows: EncodedRows, column: int, groups: Integers | None = None) -> tuple[Floats, Floats, Floats]:
        """Without each row itself: its group's mean or NaN, its spread over the pooled one, and its size."""
        groups = self.grouping.groups(rows) if groups is None else groups
        members = _members(rows, column, self.columns, self.slopes)
        means, deviations, sizes = means_of_others(members, groups, rows.own, self.summaries, self.shrinkage)
        return means, (deviations / self.pooled + _POOLED_ROWS) / (np.maximum(sizes - 1, 0) + _POOLED_ROWS), sizes


def fit_group_means(
    rows: EncodedRows, column: int, grouping: Grouping, groups: Integers, columns: Integers, slopes: Floats
) -> GroupMeans:
    members = _members(rows, column, columns, slopes)
    summaries, pooled, within = winsorised(members, groups, len(grouping.keys), _REACH, _LEAST_DEVIATION)
    centres, sizes = summaries[:, 0], summaries[:, 4]
    between = float(centres**2 @ sizes / max(sizes.sum(), 1))
    return GroupMeans(
        grouping, columns, slopes, summaries, float(min(within / max(between, pooled**2 / 10), 10)), pooled
    )


def slopes_within(rows: EncodedRows, column: int, groups: Integers, columns: Integers) -> Floats:
    """Of a column on others, among the rows of one group. A column that is constant in each group gets none."""
    lines = np.append(columns, column)
    products = products_within(rows.inputs(lines), lines, groups)[:-1]
    return np.linalg.solve(products[:, :-1] + np.eye(len(columns)), products[:, -1]).astype(float)


def _members(rows: EncodedRows, column: int, columns: Integers, slopes: Floats) -> Floats:
    scores = np.ascontiguousarray(rows.written[column].scores)
    if not len(columns):
        return scores
    return scores - combination(rows.inputs(columns), columns, np.zeros((0, 0)), np.append(0, slopes)[None])
