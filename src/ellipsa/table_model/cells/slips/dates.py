"""A date in the wrong century or year, or with its day and month exchanged."""

from collections.abc import Callable

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.table_model.cells.slips.base import Origins, Slip, Written
from ellipsa.tables.columns.times import SECONDS_PER_DAY

# A year is most often one out, as in January. Otherwise one of its last two digits is wrong.
_YEARS = np.array([*range(-9, 0), *range(1, 10), *range(-90, 0, 10), *range(10, 100, 10)])
_YEAR_CHANCES = np.where(abs(_YEARS) == 1, 0.15, np.where(abs(_YEARS) == 10, 0.15, 0.02))
# The first or second digit wrong, as in 2207, or lost, as in 0019.
_CENTURIES = np.array([-200, 200, -900, 900, -1000, 1000, 2000])


def _fields(written: Written) -> tuple[Integers, Integers, Floats]:
    """Months since 1970, the day of the month from 0, and the time of day, which is NaN where there is no date."""
    numbers = written.values.numbers[:, None]
    days = np.floor(np.clip(np.nan_to_num(numbers), -1e7, 1e7)).astype("i8").view("M8[D]")
    months = days.astype("M8[M]")
    return months.view("i8"), (days - months).view("i8"), numbers % 1


def _days(months: Integers, day: Integers, time: Floats) -> Floats:
    first, following = (each.view("M8[M]").astype("M8[D]").view("i8") for each in (months, months + 1))
    return np.where(first + day < following, first + day + time, np.nan)


def _moved(written: Written, years: Integers, chances: Floats) -> Origins:
    months, day, time = _fields(written)
    year = months // 12 + 1970
    # A wrong digit carries nothing into the next, though a year or a decade may be miscounted across it.
    carried = np.where(abs(years) < 10, (year + years) // 10 != year // 10, (year + years) // 100 != year // 100)
    possible = ~carried | np.isin(abs(years), (1, 10)) | (abs(years) >= 100)
    return Origins.of_each(np.where(possible, _days(months + 12 * years, day, time), np.nan), chances)


def _exchanged(written: Written) -> Origins:
    months, day, time = _fields(written)
    return Origins.of_each(np.where(day < 12, _days(months - months % 12 + day, months % 12, time), np.nan), 1.0)


def _by(*years: int) -> Callable[[Written], Origins]:
    return lambda written: _moved(written, np.array(years), np.full(len(years), 1 / len(years)))


def _other_half_of_day(written: Written) -> Origins:
    return Origins.of_each((written.values.numbers[:, None] + SECONDS_PER_DAY / 2) % SECONDS_PER_DAY, 1.0)


SLIPS = (
    # Two-digit years turn over, in one direction for a whole column.
    Slip("century", ("date",), 0.15, _by(-100), repeats=2.5),
    Slip("century", ("date",), 0.1, _by(100), repeats=2.5),
    Slip("century", ("date",), 0.1, _by(*_CENTURIES)),
    Slip("year", ("date",), 0.3, lambda written: _moved(written, _YEARS, _YEAR_CHANCES), vague=True),
    Slip("day and month", ("date",), 0.15, _exchanged, repeats=4.0),
    Slip("a.m. and p.m.", ("time",), 0.3, _other_half_of_day),
)
