"""Decides how a column spells its numbers or dates, or says why that cannot be decided."""

import datetime
from dataclasses import dataclass

from ellipsa.errors import EllipsaError
from ellipsa.tables.columns import names
from ellipsa.tables.columns.dates import DateSpelling
from ellipsa.tables.columns.numbers import FULL_PRECISION, NumberSpelling
from ellipsa.tables.columns.survey import DATE_FORMS, Survey
from ellipsa.tables.file import file_option
from ellipsa.tables.request import Origin

# Loans and leases run about this many years ahead at most.
_YEARS_AHEAD = 40
# Years that are no further apart than this are one run of dates.
_YEARS_APART = 5


@dataclass(frozen=True)
class Speller:
    """Settles the spellings of one table."""

    origin: Origin
    marks: frozenset[str]
    """The decimal marks that some column leaves no doubt about."""

    @property
    def decimal(self) -> str:
        """The mark for numbers that are added to the table."""
        if self.origin.file and self.origin.file.decimal:
            return self.origin.file.decimal
        return "," if self.marks == {","} or (not self.marks and self.origin.delimiter == ";") else "."

    def of_numbers(self, name: str, survey: Survey) -> tuple[NumberSpelling, int, str]:
        """The spelling, how many cells it reads, and a remark."""
        decimal = self._decimal_mark(name, survey)
        readable = max(0, survey.count("bare", ".?", ",?", decimal) - survey.n_other_units)
        counts = {length: count for (mark, length), count in survey.decimals.items() if mark == decimal}
        most = max(counts, default=FULL_PRECISION)
        # Where zeros are dropped, a tenth of the cells are shorter. Far fewer are slips.
        shorter = sum(counts.values()) - counts.get(most, 0)
        fewest = min(counts) if 50 * shorter > sum(counts.values()) else None
        spelling = NumberSpelling(decimal, most, *survey.unit, fewest)
        remarks = (decimal == "," and most and "decimal comma", spelling.unit and f"in {spelling.unit}")
        return spelling, readable, ", ".join(str(remark) for remark in remarks if remark)

    def of_dates(self, name: str, survey: Survey) -> tuple[DateSpelling, int, str]:
        """The spelling, how many cells it reads, and a remark."""
        order = self._date_order(name, survey)
        form = max(DATE_FORMS, key=survey.count)
        kinds = ("date?", order, form) if form == "year last" else (form,)
        examples = [survey.examples[each] for each in kinds if each in survey.examples]
        timed = [example for example in examples if ":" in example]
        last_year = _last_year(name, survey.short_years, datetime.date.today().year)
        spelling = DateSpelling(order == "dmy", (timed or examples or [DateSpelling.example])[0], last_year)
        remarks = (
            survey.count("date?", order) and ("day first" if order == "dmy" else "month first"),
            survey.short_years and f"two-digit years from {last_year - 99} to {last_year}",
        )
        return spelling, survey.count("date", "date?", order), ", ".join(str(each) for each in remarks if each)

    def _decimal_mark(self, name: str, survey: Survey) -> str:
        if name in self.origin.marks:
            return self.origin.marks[name]
        if self.origin.file and self.origin.file.decimal:
            return self.origin.file.decimal
        delimiter = self.origin.delimiter
        points, commas = survey.count(".?"), survey.count(",?")
        if survey.count(".", ","):
            mark = max(".,", key=survey.count)
            # A few commas among very many cells like 1.234 are more likely slips than proof.
            if mark == "." or points <= 10 * (survey.count(",") + commas) or delimiter == ";":
                return mark
        elif not points and not commas:
            return "."
        elif not commas:
            # Programs that write tabs use points, but 1.234 beside 950 may come from a spreadsheet.
            usual = delimiter != ";" and (delimiter != "\t" or not survey.count("bare"))
            if self.marks == {"."} or (usual and not self.marks):
                return "."
        elif not points:
            if self.marks == {","} or (delimiter == ";" and not self.marks):
                return ","
            if delimiter != ";" and (self.marks == {"."} or (delimiter == "," and not self.marks)):
                return "."
        example = survey.examples.get(".?") or survey.examples[",?"]
        remedy = f"Give the decimal mark with {file_option('decimal')}" if self.origin.file else "Convert it to numbers"
        raise EllipsaError(
            f"Column {name} of {self.origin.title} is ambiguous: the mark in {example!r} may be a decimal mark "
            f"or separate thousands. {remedy}."
        )

    def _date_order(self, name: str, survey: Survey) -> str:
        if self.origin.file and self.origin.file.date_order:
            return self.origin.file.date_order
        unsure = survey.examples.get("date?")
        fewer, more = sorted(("mdy", "dmy"), key=survey.count)
        if unsure is None or survey.count(more) > 10 * survey.count(fewer):
            return more
        if "." in unsure[:3] and not survey.count("mdy"):
            return "dmy"  # nobody writes the month first with dots
        remedy = f"Give dmy or mdy with {file_option('date_order')}" if self.origin.file else "Convert it to dates"
        raise EllipsaError(
            f"Column {name} of {self.origin.title} is ambiguous: {unsure!r} may have the day or the month first. "
            f"{remedy}."
        )


def _last_year(name: str, years: frozenset[int], now: int) -> int:
    """The latest year that two digits stand for: this one, unless the dates run on from it, and soon end."""
    if names.names_past(name):
        return now
    if names.names_future(name):
        return now + _YEARS_AHEAD
    reach = 0
    for ahead in sorted((year - now) % 100 for year in years):
        if ahead <= reach + _YEARS_APART:
            reach = ahead
    return now + reach if reach <= _YEARS_AHEAD else now
