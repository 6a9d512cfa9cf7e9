"""Dates as people write them, and as days since 1970-01-01. A time with an offset counts in UTC."""

import contextlib
import datetime
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Floats
from ellipsa.tables.arrow import holds, may_hold, text_array, to_arrow, to_numpy
from ellipsa.tables.columns.times import SECONDS_PER_DAY, digits_or_zero

MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
MONTH_NUMBERS = {
    **{name[:length].lower(): index + 1 for index, name in enumerate(MONTHS) for length in (3, 4, None)},
    **{f"{number:0{width}}": number for number in range(1, 13) for width in (1, 2)},
}
_NAME = r"(?P<month>[A-Za-z]{3,9})\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d{2})"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d{1,2}):(?P<minute>\d{2})(?::(?P<second>\d{2}(?:\.\d+)?))? ?"
    r"(?P<half>[AaPp]\.?[Mm]\.?)? ?"
    r"(?:Z|UTC|GMT)?(?:(?P<offset_hours>[-+]\d{2})(?::?(?P<offset_minutes>\d{2}))?)?)?"
)
# Only in the first form may day and month be the other way round.
_FORMS = [
    f"^{date}{_TIME}$"
    for date in (
        rf"(?P<day>\d{{1,2}})[-/.](?P<month>\d{{1,2}})[-/.]{_YEAR}",
        r"(?P<year>\d{4})(?:[-/.년] ?)(?P<month>\d{1,2}|[A-Za-z]{3})(?:[-/.월] ?)(?P<day>\d{1,2})[.일]?",
        rf"{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"(?:[A-Za-z]{{3,9}}, )?{_NAME}[- ]{_DAY},?[- ]{_YEAR}",
    )
]
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH = datetime.datetime(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # the years 1 to 9999
# Where nothing says otherwise, two-digit years turn over where POSIX has them do so.
_POSIX_LAST_YEAR = 2068
# What databases and spreadsheets write for "no end" and "no beginning".
PLACEHOLDERS = (
    *("0001-01-01", "1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01", "1970-01-01"),
    *("2049-12-31", "2079-06-06", "2099-01-01", "2099-12-31", "2100-01-01", "2199-12-31", "2262-04-11", "2999-01-01"),
    *("2999-12-31", "3000-01-01", "3000-12-31", "4712-12-31", "9999-01-01", "9999-09-09", "9999-12-30", "9999-12-31"),
)
PLACEHOLDER_DAYS = dict(zip(PLACEHOLDERS, np.array(PLACEHOLDERS, "datetime64[D]").astype(float).tolist(), strict=True))


@dataclass(frozen=True)
class DateSpelling:
    """How one column writes its dates. New ones are written like `example`."""

    day_first: bool = True
    example: str = "1970-01-01"
    last_year: int = _POSIX_LAST_YEAR
    """The latest year that two digits can stand for."""

    @property
    def zoned(self) -> bool:
        return re.search(r":\d\d.*(Z|UTC|GMT|[-+]\d)", self.example) is not None

    @property
    def order(self) -> str | None:
        """Either "dmy" or "mdy", or None for a form that leaves no doubt, such as 2020-04-03."""
        return ("dmy" if self.day_first else "mdy") if re.match(_FORMS[0], self.example) else None

    def read(self, text: pa.Array) -> Floats:
        """NaN for each cell that is not a date."""
        if (days := read_iso(text)) is not None:
            return days
        return read_both_ways(pc.utf8_trim_whitespace(text), self.last_year)[0 if self.day_first else 1]

    def spell(self, days: Floats) -> pa.Array:
        form, match = next((form, match) for form in _FORMS if (match := re.match(form, self.example)))
        fields = {name: text for name, text in match.groupdict().items() if text and not name.startswith("offset")}
        names = {"day": "month", "month": "day"} if form is _FORMS[0] and not self.day_first else {}
        hours, minutes = match["offset_hours"] or "+0", match["offset_minutes"] or "0"
        shift = (int(hours) + int(hours[0] + minutes) / 60) / 24
        template = self.example
        for name in reversed(fields):
            template = f"{template[: match.start(name)]}{{{names.get(name, name)}}}{template[match.end(name) :]}"
        # A weekday or an ordinal's ending would be wrong for another date.
        template = re.sub(r"^[A-Za-z]+, |(?<=\{day\})(st|nd|rd|th)", "", template)
        steps = SECONDS_PER_DAY if "second" in fields else 1440 if "minute" in fields else 1
        moments = [None if np.isnan(day) else to_datetime(round((day + shift) * steps) / steps) for day in days]
        return text_array([template.format_map(_spell_fields(each, fields)) if each else None for each in moments])


def read_iso(text: pa.Array) -> Floats | None:
    """The days, if every cell is null or written as a program would write it."""
    if len(text) and text[0].is_valid and re.match(_FORMS[1], text[0].as_py()):
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with contextlib.suppress(pa.ArrowInvalid):
                text[:64].cast(kind)  # each cell that fails is slow
                return to_days(text.cast(kind))
    return None


def read_both_ways(text: pa.Array, last_year: int = _POSIX_LAST_YEAR) -> tuple[Floats, Floats]:
    """Trimmed text as days, reading 03/04/2020 with the day first and with the month first."""
    day_first, month_first = np.full((2, len(text)), np.nan)
    if not may_hold(text, rb"\d\d") or not holds(pc.match_substring_regex(text, r"\d.*\d\d")).any():
        return day_first, month_first
    for form in _FORMS:
        matches = holds(pc.match_substring_regex(text, form))
        if matches.any():
            parts = pc.extract_regex(text.filter(to_arrow(matches)), form)
            fields = dict(zip(parts.type.names, parts.flatten(), strict=True))
            day_first[matches] = month_first[matches] = _assemble(fields, "day", "month", last_year)
            if form is _FORMS[0]:
                month_first[matches] = _assemble(fields, "month", "day", last_year)
    return day_first, month_first


def two_digit_years(text: pa.Array) -> set[int]:
    """The years, from 0 to 99, of those trimmed dates that leave out the century."""
    short = text.filter(pc.invert(pc.match_substring_regex(text, r"^[^:]*\d{4}")))
    found = (pc.extract_regex(short, form).drop_null().field("year").unique() for form in _FORMS if len(short))
    return {int(year) for years in found for year in years.to_pylist()}


def calendar_days(year: Any, month: Any, day: Any) -> Floats:
    """Days since 1970, and NaN where the calendar has no such date."""
    valid = (year >= 1) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("datetime64[M]")
    first, following = (each.astype("datetime64[D]").astype(np.int64) for each in (months, months + 1))
    return np.where(valid & (day <= following - first), first + day - 1, np.nan)


def from_compact(numbers: Floats) -> Floats:
    """Numbers such as 20240131 as days, and NaN for any other."""
    numbers = np.where((np.abs(numbers) < 1e8) & (np.rint(numbers) == numbers), numbers, 0).astype(np.int64)
    return np.where(numbers >= 10**7, calendar_days(numbers // 10**4, numbers // 100 % 100, numbers % 100), np.nan)


def to_compact(days: Floats) -> Floats:
    """The inverse of `from_compact`, to the nearest day."""
    dates = np.rint(np.clip(np.nan_to_num(days), _FIRST_DAY, _LAST_DAY)).astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    year, month = np.divmod(months.astype(np.int64), 12)
    numbers = (year + 1970) * 10**4 + (month + 1) * 100 + (dates - months).astype(np.int64) + 1
    return np.where(np.isnan(days), np.nan, numbers)


def to_days(array: pa.Array) -> Floats:
    """Arrow dates, timestamps, durations or times of day, in days."""
    return to_numpy(array) / _ticks_per_day(array.type)


def from_days(days: Floats, kind: pa.DataType) -> pa.Array:
    """The inverse of `to_days`, to the nearest tick of `kind`, and no finer than a float holds a date."""
    missing = np.isnan(days)
    per_day = _ticks_per_day(kind)
    steps = 1 if pa.types.is_date(kind) else min(per_day, SECONDS_PER_DAY * 10**6)
    reach = min(2**62 // per_day * 1.99, _LAST_DAY)
    ticks = np.rint(np.clip(np.where(missing, 0, days), max(-reach, _FIRST_DAY), reach) * steps).astype(np.int64)
    return to_arrow((ticks * (per_day // steps)).astype(f"i{kind.byte_width}"), missing).view(kind)


def to_datetime(days: float) -> datetime.datetime:
    """To the nearest millisecond."""
    return _EPOCH + datetime.timedelta(milliseconds=round(min(max(days, _FIRST_DAY), _LAST_DAY) * 86_400_000))


def _ticks_per_day(kind: pa.DataType) -> int:
    if pa.types.is_date32(kind):
        return 1
    return SECONDS_PER_DAY * _TICKS_PER_SECOND["ms" if pa.types.is_date64(kind) else kind.unit]


def _assemble(fields: dict[str, pa.Array], day_field: str, month_field: str, last_year: int) -> Floats:
    def number(name: str) -> Floats:
        return digits_or_zero(fields[name])

    known = pc.index_in(pc.ascii_lower(fields[month_field]), text_array(list(MONTH_NUMBERS)))
    month = np.array([*MONTH_NUMBERS.values(), 0])[to_numpy(known, -1)]
    year, day, hour, minute, second = map(number, ("year", day_field, "hour", "minute", "second"))
    year = np.where(to_numpy(pc.binary_length(fields["year"])) == 2, last_year - (last_year - year) % 100, year)
    valid = (hour <= 24) & (minute < 60) & (second < 61)

    morning, afternoon = (holds(pc.starts_with(fields["half"], letter, ignore_case=True)) for letter in "ap")
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    offset = number("offset_hours")
    minute = minute - 60 * offset - np.copysign(number("offset_minutes"), offset)
    seconds = calendar_days(year, month, day) * SECONDS_PER_DAY + hour * 3600 + minute * 60 + second
    return np.where(valid, seconds / SECONDS_PER_DAY, np.nan)


def _spell_fields(moment: datetime.datetime, like: dict[str, str]) -> dict[str, Any]:
    width = min(2, len(like["day"]), len(like["month"]))
    name = MONTHS[moment.month - 1]
    month = f"{moment.month:0{width}}" if like["month"].isdigit() else name if len(like["month"]) > 3 else name[:3]
    return {
        "year": f"{moment.year:04}"[-len(like["year"]) :],
        "month": month,
        "day": f"{moment.day:0{width}}",
        "hour": (moment.hour % 12 or 12) if "half" in like else f"{moment.hour:02}",
        "minute": f"{moment.minute:02}",
        "second": f"{moment.second:02}",
        "half": "AM" if moment.hour < 12 else "PM",
    }
