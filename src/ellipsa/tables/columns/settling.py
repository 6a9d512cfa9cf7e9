"""Decides from its survey what kind a column is and how it is spelled, or says why that cannot be decided."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import is_date, is_number, is_text, text_array, value_type
from ellipsa.tables.columns.dates import DateSpelling
from ellipsa.tables.columns.labels import TRUTHS, gather_levels, label_key
from ellipsa.tables.columns.numbers import FULL_PRECISION, NumberSpelling
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.columns.survey import MOST_SPELLINGS, Survey
from ellipsa.tables.file import file_option, option
from ellipsa.tables.request import Origin
from ellipsa.tables.schema import MAX_LEVELS, Column, unnamed_column

# A model's column, or: any kind, numbers, a category, a target's classes, or a target of any kind.
Wanted = Column | Literal["any", "number", "category", "classes", "target"]
_IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?id|unnamed: 0|__index_level_0__)|.*[a-z]I[dD]|.*번호|[순연]번")


@lru_cache(maxsize=1024)
def may_identify(name: str) -> bool:
    """Whether a column of whole numbers with this name is a label, should nearly all of them differ."""
    return _IDENTIFIER.fullmatch(name) is not None


def needs_survey(name: str, kind: pa.DataType, wanted: Wanted) -> bool:
    """Whether a column's type alone leaves open how to read it."""
    values = value_type(kind)
    if is_text(values) or isinstance(wanted, Column) or wanted == "number":
        return is_text(values)
    if wanted in ("category", "classes") or pa.types.is_dictionary(kind) or pa.types.is_boolean(kind):
        return is_number(values) or is_date(values) or pa.types.is_boolean(values)
    return wanted == "any" and is_number(kind) and may_identify(name)


@dataclass(frozen=True)
class Settler:
    """Settles the columns of one table."""

    origin: Origin
    marks: frozenset[str]
    """The decimal marks that some column leaves no doubt about."""
    saved_index: str | None
    """The first column of a file, if it has no name of its own."""

    @classmethod
    def of(cls, origin: Origin, names: Sequence[str], surveys: Iterable[Survey]) -> "Settler":
        numbers = [each for each in surveys if each.mostly_numbers and each.count(".", ",")]
        index = names[0] if origin.all_text and names[0] == unnamed_column(0) else None
        return cls(origin, frozenset(max(".,", key=each.count) for each in numbers), index)

    @property
    def decimal(self) -> str:
        """The mark for numbers that are added to the table."""
        if self.origin.file and self.origin.file.decimal:
            return self.origin.file.decimal
        return "," if self.marks == {","} or (not self.marks and self.origin.delimiter == ";") else "."

    def read(self, name: str, kind: pa.DataType, survey: Survey | None, wanted: Wanted) -> Reading:
        na = self.origin.file.na if self.origin.file else ()
        reading = Reading(name, "label", na=na, n_missing=survey.tally["missing"] if survey else None)
        values = value_type(kind)
        if not (is_text(values) or is_number(values) or is_date(values) or pa.types.is_boolean(values)):
            if wanted == "any":
                return replace(reading, remark=f"holds {values}")
            raise EllipsaError(f"Column {name} holds {values}, not numbers. Leave it out with {option('ignore')}.")
        if isinstance(wanted, Column):
            return self._as_model_has_it(reading, values, survey, wanted)
        found = self._natural_kind(name, kind, survey, wanted)
        if wanted == "number":
            if found == "date" or (found == "category" and survey and not _holds_truths(survey)):
                holding = "dates" if found == "date" else "text"
                example = next((f", such as {text[:40]!r}" for text in (survey and survey.spellings) or ()), "")
                raise EllipsaError(
                    f"Column {name} of {self.origin.title} holds {holding}{example}, and numbers are needed here. "
                    f"Leave it out, or name it in {option('ignore')} where that is offered."
                )
            return self._as_model_has_it(reading, values, survey, Column(name))
        if wanted in ("category", "classes") and pa.types.is_temporal(values) and not is_date(values):
            raise EllipsaError(f"Column {name} holds {values}, which cannot be a category. Convert it to text first.")
        if found == "category" or wanted in ("category", "classes"):
            assert survey is not None
            return self._as_category(reading, is_text(values) and found == "number", survey, wanted)
        reading = self._as_model_has_it(reading, values, survey, Column(name, found))
        zoned = getattr(values, "tz", None) or (isinstance(reading.spelling, DateSpelling) and reading.spelling.zoned)
        return replace(reading, column=Column(name, found, zoned=True)) if zoned else reading

    def _natural_kind(
        self, name: str, kind: pa.DataType, survey: Survey | None, wanted: Wanted
    ) -> Literal["number", "date", "category"]:
        if survey is None:
            return "date" if is_date(value_type(kind)) else "number"
        if not survey.tally["present"]:
            return "number" if is_text(kind) or is_number(kind) else "category"
        if wanted != "number" and (pa.types.is_dictionary(kind) or pa.types.is_boolean(kind)):
            return "category"
        if not (is_number(kind) or survey.mostly_numbers):
            return "date" if survey.mostly_dates else "category"
        if wanted == "number" or survey.tally["fraction"]:
            return "number"
        many = survey.spellings is None or _nearly_unique(len(survey.spellings), survey.tally["present"])
        identifies = wanted == "any" and many and (may_identify(name) or name == self.saved_index)
        return "category" if identifies or survey.mostly_codes else "number"

    def _as_model_has_it(self, reading: Reading, kind: pa.DataType, survey: Survey | None, column: Column) -> Reading:
        reading = replace(reading, role=column.kind, column=column)
        if survey is None or not is_text(kind):
            empty = pa.types.is_null(kind) or pa.types.is_floating(kind)
            if (column.kind == "number" and is_date(kind)) or (column.kind == "date" and not (is_date(kind) or empty)):
                raise EllipsaError(f"Column {reading.name} holds {kind}, but the model has it as a {column.kind}.")
            return reading
        if column.kind == "date":
            return self._with_dates(reading, survey)
        if column.kind == "number":
            return reading if _holds_truths(survey) else self._with_numbers(reading, survey)
        numeric = column.levels and not any(isinstance(level, str | bool) for level in column.levels)
        return self._with_numbers(reading, survey) if numeric else reading

    def _as_category(self, reading: Reading, numbers_as_text: bool, survey: Survey, wanted: Wanted) -> Reading:
        counts: Any = survey.spellings
        if numbers_as_text and counts is not None:
            numeric = self._with_numbers(replace(reading, column=Column(reading.name)), survey)
            if not numeric.n_strays:
                reading, counts = numeric, Counter()
                values = numeric.encode(text_array(list(survey.spellings or ())))[0]
                for value, count in zip(values.tolist(), (survey.spellings or {}).values(), strict=True):
                    counts.update({} if np.isnan(value) else {value: count})
        levels = None if counts is None else gather_levels(counts, reading.na)
        limit = MOST_SPELLINGS if wanted in ("classes", "target") else MAX_LEVELS
        if levels is None or len(levels) > limit:
            if wanted == "any":
                return replace(reading, remark=f"over {limit} distinct values")
            raise EllipsaError(
                f"Column {reading.name} has over {limit:,} distinct values, the limit for a category. "
                "Group them, or leave the column as it is."
            )
        present = sum(levels.values())
        if wanted == "any" and _nearly_unique(len(levels), present):
            return replace(reading, remark="nearly one value per row")
        column = Column(reading.name, "category", tuple(levels if limit == MAX_LEVELS else sorted(levels)))
        return replace(reading, role="category", column=column, n_missing=survey.count("present", "missing") - present)

    def _with_numbers(self, reading: Reading, survey: Survey) -> Reading:
        decimal = self._decimal_mark(reading.name, survey)
        readable = max(0, survey.count("bare", ".?", ",?", decimal) - survey.n_other_units)
        decimals = survey.decimals[decimal] if readable else FULL_PRECISION
        spelling = NumberSpelling(decimal, decimals, *survey.unit)
        remarks = (decimal == "," and decimals and "decimal comma", spelling.unit and f"in {spelling.unit}")
        return replace(
            reading,
            spelling=spelling,
            n_strays=survey.tally["present"] - readable,
            exact=not survey.count("padded", "long"),
            remark=", ".join(str(remark) for remark in remarks if remark),
        )

    def _decimal_mark(self, name: str, survey: Survey) -> str:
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

    def _with_dates(self, reading: Reading, survey: Survey) -> Reading:
        order = self._date_order(reading.name, survey)
        examples = [survey.examples[name] for name in ("date?", order, "date") if name in survey.examples]
        timed = [example for example in examples if ":" in example]
        return replace(
            reading,
            spelling=DateSpelling(order == "dmy", *(timed or examples)[:1]),
            n_strays=survey.tally["present"] - survey.count("date", "date?", order),
            remark=("day first" if order == "dmy" else "month first") if survey.count("date?", order) else "",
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


def _nearly_unique(distinct: int, present: int) -> bool:
    return present >= 8 and distinct >= 0.8 * present


def _holds_truths(survey: Survey) -> bool:
    levels = {} if survey.mostly_numbers else gather_levels(survey.spellings or {}, ())
    return bool(levels) and all(label_key(level) in TRUTHS for level in levels)
