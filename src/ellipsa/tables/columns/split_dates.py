"""Dates that a table splits over columns for the year, the month, the day and perhaps the time."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.tables.columns.dates import MONTH_NUMBERS, calendar_days
from ellipsa.tables.columns.names import words_of
from ellipsa.tables.schema import Column, Schema

# Each part's names and its range, from the largest part to the smallest.
_PARTS = (
    ("year|yr|yyyy|jahr|년|연도|년도", 1000, 2999),
    ("month|mo|mon|mm|monat|월", 1, 12),
    ("day of month|dayofmonth|day|dy|dd|tag|일", 1, 31),
    ("hour|hr|hh|stunde|시", 0, 24),
    ("minute|min|분", 0, 59),
)
# A few slips do not stop a column from being a part of a date.
_LEAST_VALID = 0.8


@dataclass(frozen=True)
class SplitDate:
    positions: tuple[int, ...]
    """The schema's columns for the year and the month, then any for the day, the hour and the minute."""
    months: tuple[int, ...] = ()
    """Where the month is a category, such as "Jan", each level's number, or 0."""

    def days(self, values: Floats) -> Floats:
        """Days since 1970 for encoded rows (n, d). NaN where a part is missing or there is no such date."""
        given: list[Any] = [values[:, position] for position in self.positions]
        year, month, day, hour, minute = given + [1.0, 0.0, 0.0][len(given) - 2 :]
        days = calendar_days(year, _month_numbers(month, self.months), day) + (hour + minute / 60) / 24
        return np.where((hour >= 0) & (hour <= 24) & (minute >= 0) & (minute < 60), days, np.nan)


def find_split_dates(schema: Schema, values: Floats) -> list[SplitDate]:
    """The dates that some encoded rows (n, d) hold in parts, whose names differ only in the part: Yr.Sold, Mo.Sold."""
    groups: dict[str, dict[int, int]] = {}
    for position, column in enumerate(schema.columns):
        for part, (names, low, high) in enumerate(_PARTS):
            rest, named = re.subn(rf"\b({names})\b", "", words_of(column.name), count=1)
            if named and (column.kind == "number" or (part == 1 and column.levels)):
                cells = values[~np.isnan(values[:, position]), position]
                cells = _month_numbers(cells, _months_of(column))
                if len(cells) and np.mean((cells >= low) & (cells <= high) & (cells % 1 == 0)) >= _LEAST_VALID:
                    groups.setdefault(" ".join(rest.split()), {}).setdefault(part, position)
                    break
    found = []
    for parts in groups.values():
        length = next(part for part in range(len(_PARTS) + 1) if part not in parts)
        if length >= 2:
            found.append(SplitDate(tuple(parts[part] for part in range(length)), _months_of(schema.columns[parts[1]])))
    return found


def _months_of(column: Column) -> tuple[int, ...]:
    return tuple(MONTH_NUMBERS.get(str(level).lower(), 0) for level in column.levels)


def _month_numbers(cells: Floats, months: tuple[int, ...]) -> Floats:
    return np.array([*months, np.nan])[np.nan_to_num(cells, nan=-1).astype(np.int64)] if months else cells
