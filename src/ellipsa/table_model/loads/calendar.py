"""Columns that only restate part of a load's date, such as its month, and the periods that loads come in."""

import datetime
from collections.abc import Callable

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.table_model.rules.cells import Cells
from ellipsa.tables.arrow import to_numpy
from ellipsa.tables.columns.dates import MONTHS, to_datetime

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
PARTS: dict[str, Callable[[datetime.date], object]] = {
    "year": lambda day: day.year,
    "month": lambda day: day.month,
    "day": lambda day: day.day,
    "quarter": lambda day: (day.month + 2) // 3,
    "quarter name": lambda day: f"q{(day.month + 2) // 3}",
    "week": lambda day: day.isocalendar().week,
    "day of the year": lambda day: day.timetuple().tm_yday,
    "weekday name": lambda day: _WEEKDAYS[day.weekday()],
    "month name": lambda day: MONTHS[day.month - 1],
    "short month name": lambda day: MONTHS[day.month - 1][:3],
    "year and month": lambda day: f"{day:%Y-%m}",
    "year and month number": lambda day: f"{day:%Y%m}",
}
PERIODS = ("day", "week", "month", "year")


def agreeing(cells: Cells, name: str, part: str, days: Floats) -> Booleans:
    """Where a column holds that part of the date. A day either way is allowed, for a date in another time zone."""
    distinct = cells.text(name).dictionary_encode()
    codes = {_key(label): code for code, label in enumerate(distinct.dictionary.to_pylist())}
    own = np.array([*(codes[_key(label)] for label in distinct.dictionary.to_pylist()), -2])
    days, where = np.unique(np.floor(np.nan_to_num(days)), return_inverse=True)
    allowed = [[codes.get(_key(PARTS[part](to_datetime(day + shift))), -1) for shift in (-1, 0, 1)] for day in days]
    return np.any(np.reshape(allowed, (-1, 3))[where] == own[to_numpy(distinct.indices, -1), None], axis=1)


def _key(label: object) -> str:
    return str(label).lower().lstrip("0")


def period_starts(days: Floats, period: str) -> Floats:
    """The first day of each date's day, week (from Monday), month or year."""
    days = np.floor(days)
    if period in ("day", "week"):
        return days - (days + 3) % 7 * (period == "week")
    starts = np.nan_to_num(days).astype("datetime64[D]").astype(f"datetime64[{period[0].upper()}]")
    return np.where(np.isnan(days), np.nan, starts.astype("datetime64[D]").astype(np.float64))


def phases(days: Floats, step: float) -> Floats:
    """The place of each load in the cycle that loads `step` days apart follow: hour, weekday or month."""
    if step < 0.5:
        return np.floor(days % 1 * 24)
    if step < 4:
        return np.floor(days) % 7
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.float64) % 12
    return months if step < 200 else np.full(len(days), np.nan)


def phase_name(day: float, step: float) -> str:
    """That place in words, such as "for a Tuesday"."""
    date = to_datetime(day)
    if step < 0.5:
        return "for this hour"
    return f"for a {_WEEKDAYS[date.weekday()]}" if step < 4 else f"for {MONTHS[date.month - 1]}"
