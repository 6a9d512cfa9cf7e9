"""A date in the wrong century or year, or with its day and month exchanged."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.table_model.cells.slips.base import Origins, Slip, Written

# A year is most often one out, as in January. Otherwise one of its last two digits is wrong.
_YEARS = np.array([*range(-9, 0), *range(1, 10), *range(-90, 0, 10), *range(10, 100, 10)])
_YEAR_CHANCES = np.where(abs(_YEARS) == 1, 0.15, np.where(abs(_YEARS) == 10, 0.15, 0.02))
# Two-digit years turn over by a century. The others are a wrong first or second digit, as 2207 or 0019.
_CENTURIES = {-100: 0.35, 100: 0.35, -200: 0.05, 200: 0.05, -900: 0.05, -1000: 0.05, 1000: 0.05, 2000: 0.05}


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


SLIPS = (
    Slip(
        "century",
        ("date",),
        0.2,
        lambda written: _moved(written, np.array(list(_CENTURIES)), np.array(list(_CENTURIES.values()))),
        repeats=2.5,
    ),
    Slip("year", ("date",), 0.3, lambda written: _moved(written, _YEARS, _YEAR_CHANCES)),
    Slip("day and month", ("date",), 0.15, _exchanged, vague=True),
    Slip(
        "a.m. and p.m.",
        ("time",),
        0.3,
        lambda written: Origins.of_each((written.values.numbers[:, None] + 43_200) % 86_400, 1.0),
    ),
)
