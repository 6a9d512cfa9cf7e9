"""The shrunk mean and spread of a column among the other rows of a group, as inputs to its regression."""

from typing import ClassVar

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.consistency import same_count
from ellipsa.table_model.cells.contexts import EncodedRows, Grouping
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.predictors.base import bounded

# A member counts up to this many mean deviations from its group's centre, so that one error hardly moves the rest.
_REACH = 3.0
# A group's spread is drawn towards the pooled one as if by this many rows.
_POOLED_ROWS = 2.0


class GroupMeans(Part):
    """Of a column's scores, less what `slopes` on other `columns` explain. The last group is that of no row."""

    grouping: Grouping
    columns: Integers
    slopes: Floats
    centres: Floats
    reaches: Floats
    sums: Floats
    """Of the members' distances from the centre, cut off at the reach."""
    deviations: Floats
    sizes: Floats
    shrinkage: float
    pooled: float

    SAVED: ClassVar = {
        "grouping": Grouping,
        "columns": (Integers, "c"),
        "slopes": (Floats, "c"),
        **dict.fromkeys(("centres", "reaches", "sums", "deviations", "sizes"), (Floats, "g")),
        **dict.fromkeys(("shrinkage", "pooled"), float),
    }

    def check(self) -> None:
        same_count("groups", len(self.grouping.keys) + 1, len(self.sizes))

    def of(self, rows: EncodedRows, column: int, groups: Integers | None = None) -> tuple[Floats, Floats, Floats]:
        """Without each row itself: its group's mean or NaN, its spread over the pooled one, and its size."""
        groups = self.grouping.groups(rows) if groups is None else groups
        centres, reaches = self.centres[groups], self.reaches[groups]
        own = np.clip(_members(rows, column, self.columns, self.slopes) - centres, -reaches, reaches)
        counted = rows.own & ~np.isnan(own) & (groups >= 0)
        own, sizes = np.where(counted, own, 0), self.sizes[groups] - counted
        means = (centres * sizes + self.sums[groups] - own) / np.where(sizes > 0, sizes + self.shrinkage, np.nan)
        spreads = (np.maximum(self.deviations[groups] - abs(own), 0) * (sizes > 1) / self.pooled + _POOLED_ROWS) / (
            np.maximum(sizes - 1, 0) + _POOLED_ROWS
        )
        return means, spreads, sizes


def fit_group_means(
    rows: EncodedRows, column: int, grouping: Grouping, groups: Integers, columns: Integers, slopes: Floats
) -> GroupMeans:
    members = _members(rows, column, columns, slopes)
    present = ~np.isnan(members) & (groups >= 0)
    members, groups = members[present], groups[present]

    def total(values: Floats | None) -> Floats:
        return np.bincount(groups, values, len(grouping.keys) + 1).astype(float)

    sizes = total(None)
    counts, freedom = np.maximum(sizes, 1), max(np.maximum(sizes - 1, 0).sum(), 1)
    centres = total(members) / counts
    offsets = members - centres[groups]
    for last in (False, False, True):
        deviations = total(abs(offsets))
        # Scores are on the scale of 1, so this floor is free of units.
        pooled = max(float(deviations.sum() / freedom), 1e-3)
        # Of three members or fewer, none can be told for the odd one.
        reaches = np.where(sizes > 3, _REACH * (deviations + pooled) / (sizes + 1), np.maximum(deviations, pooled))
        offsets = np.clip(members - centres[groups], -reaches[groups], reaches[groups])
        if not last:
            centres = centres + total(offsets) / counts
    between = np.square(centres[groups]).sum() / max(len(groups), 1)
    shrinkage = float(min(offsets @ offsets / freedom / max(between, pooled**2 / 10), 10))
    return GroupMeans(
        grouping, columns, slopes, centres, reaches, total(offsets), total(abs(offsets)), sizes, shrinkage, pooled
    )


def _members(rows: EncodedRows, column: int, columns: Integers, slopes: Floats) -> Floats:
    members = rows.written[column].scores.copy()
    for at, slope in zip(columns.tolist(), slopes.tolist(), strict=True):
        members -= slope * np.nan_to_num(bounded(rows.written[at].scores))
    return members
