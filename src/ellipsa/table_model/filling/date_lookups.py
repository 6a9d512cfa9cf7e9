"""Columns that a date settles, such as its weekday, its month or that day's list price."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.consistency import require
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.filling.people import person_columns
from ellipsa.tables.schema import Schema

# From the coarsest part, which also answers for dates that the table lacks, to the date itself.
_PARTS = ("weekday", "month", "hour", "year", "day", "date")
# A part settles a column if no more than this share of the rows say otherwise, and at least so many bear it out.
_BROKEN_SHARE, _LEAST_SUPPORT = 0.01, 20


class DateLookup(Part):
    date: int
    part: str
    target: int
    keys: Floats
    """The values of that part of the date, ascending."""
    entries: Floats

    SAVED: ClassVar = {"date": int, "part": str, "target": int, "keys": (Floats, "k"), "entries": (Floats, "k")}

    def check(self) -> None:
        require(self.part in _PARTS and len(self.keys), "a lookup by date has no keys")

    def looked_up(self, values: Floats) -> Floats:
        keys = _part_of(values[:, self.date], self.part)
        places = self.keys.searchsorted(keys).clip(None, len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.entries[places], np.nan)

    def broken(self, values: Floats) -> Booleans:
        return abs(self.looked_up(values) - values[:, self.target]) > 0

    def kept(self, values: Floats, free: Booleans) -> Floats:
        values, entries = values.copy(), self.looked_up(values)
        np.copyto(values[:, self.target], entries, where=free[:, self.target] & ~np.isnan(entries))
        return values


def find_date_lookups(schema: Schema, values: Floats) -> Iterator[DateLookup]:
    # In a table of people, what goes with one date may be one person's record.
    parts = _PARTS[:-1] if person_columns(schema) else _PARTS
    dates = [at for at, column in enumerate(schema.columns) if column.kind == "date"]
    for date in dates:
        keys = {part: _part_of(values[:, date], part) for part in parts}
        for target in (at for at in range(values.shape[1]) if at not in dates):
            known = ~np.isnan(values[:, [date, target]]).any(axis=1)
            entries, codes, totals = np.unique(values[known, target], return_inverse=True, return_counts=True)
            for part in parts if len(entries) > 1 else ():
                distinct, groups = np.unique(keys[part][known], return_inverse=True)
                pairs, counts = np.unique(groups * len(entries) + codes, return_counts=True)
                order = np.lexsort((counts, pairs // len(entries)))
                modal = order[np.diff(pairs[order] // len(entries), append=len(distinct)) > 0]
                # Rows that the date gets right and a guess would not, past the one row that makes each entry.
                support = (counts[modal] - 1).sum() - totals.max()
                if support >= _LEAST_SUPPORT and known.sum() - counts[modal].sum() <= _BROKEN_SHARE * support:
                    yield DateLookup(date, part, target, distinct, entries[pairs[modal] % len(entries)])
                    break


def _part_of(days: Floats, part: str) -> Floats:
    """Counted from any start. A time is taken to the second, within which days as floats may differ."""
    seconds = np.rint(np.nan_to_num(days).clip(-1e7, 1e7) * 86_400).astype(np.int64)
    day = (seconds // 86_400).astype("datetime64[D]")
    month = day.astype("datetime64[M]")
    found = {
        "weekday": day.astype(np.int64) % 7,
        "month": month.astype(np.int64) % 12,
        "hour": seconds // 3600 % 24,
        "year": month.astype(np.int64) // 12,
        "day": (day - month).astype(np.int64),
        "date": seconds,
    }[part]
    return np.where(np.isnan(days), np.nan, found)
