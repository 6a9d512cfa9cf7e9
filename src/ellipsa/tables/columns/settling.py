"""Decides from its survey how a column is read: as what a model or a caller wants, or else as what it holds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import is_date, is_number, is_text, to_arrow, value_type
from ellipsa.tables.columns import kinds, names
from ellipsa.tables.columns.bands import order_bands
from ellipsa.tables.columns.counts import MOST_VALUES, summed
from ellipsa.tables.columns.dates import DateSpelling
from ellipsa.tables.columns.kinds import Content
from ellipsa.tables.columns.labels import gather_levels, label_key
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.columns.spellings import Speller
from ellipsa.tables.columns.survey import DATES, Depth, Survey, may_be_compact
from ellipsa.tables.columns.times import TimeSpelling
from ellipsa.tables.file import file_option, option
from ellipsa.tables.request import Origin
from ellipsa.tables.schema import Column, unnamed_column

# A model's column, or: any kind, numbers, a category, a target's classes, or a target of any kind.
Wanted = Column | Literal["any", "number", "category", "classes", "target"]
_SERIAL_NOTE = (
    "Column {} is read as numbers, but may hold a spreadsheet's serial numbers for dates, where 45292 is 2024-01-01. "
    "If so, format it as dates in the spreadsheet and save it again."
)


def may_identify(name: str) -> bool:
    """Whether whole numbers under this name may be codes or dates."""
    return names.may_name_code(name) or names.may_name_date(name)


def may_hold_codes_or_dates(column_names: Iterable[str], head: Any) -> bool:
    """Whether a table of numbers with these first rows (n, d) has to be surveyed."""
    return any(map(may_identify, column_names)) or bool(may_be_compact(head).any())


def depth_of(name: str, kind: pa.DataType, wanted: Wanted) -> Depth | None:
    """How closely a column has to be surveyed. None where its type alone says how to read it."""
    values = value_type(kind)
    if not _is_readable(values):
        return None
    if isinstance(wanted, Column):
        return "values" if wanted.kind == "category" else "kind" if is_text(values) else None
    if wanted == "number":
        return "spelling" if is_text(values) else None
    if wanted in ("category", "classes") or pa.types.is_dictionary(kind) or pa.types.is_boolean(kind):
        return "values"
    if wanted == "target":
        return "kind" if is_text(values) else None
    if not pa.types.is_temporal(kind) and (names.may_name_code(name) or name == unnamed_column(0)):
        return "values"
    dated = (pa.types.is_integer(kind) and kind.byte_width >= 4) or (is_number(kind) and names.may_name_date(name))
    return "kind" if is_text(kind) or is_date(kind) or dated else None


def _is_readable(kind: pa.DataType) -> bool:
    return is_text(kind) or is_number(kind) or is_date(kind) or pa.types.is_boolean(kind)


@dataclass(frozen=True)
class Settler:
    """Settles the columns of one table."""

    origin: Origin
    speller: Speller
    saved_index: str | None
    """The first column of a file, if it has no name of its own."""
    gaps_are_na: bool
    """Whether the table writes missing numbers as NA, as R does."""

    @classmethod
    def of(cls, origin: Origin, column_names: Sequence[str], surveys: Mapping[int, Survey]) -> "Settler":
        numbers = [each for at, each in surveys.items() if each.mostly_numbers and column_names[at] not in origin.marks]
        marks = frozenset(max(".,", key=each.count) for each in numbers if each.count(".", ","))
        index = column_names[0] if origin.all_text and column_names[0] == unnamed_column(0) else None
        return cls(origin, Speller(origin, marks), index, any(each.tally["NA"] for each in numbers))

    @property
    def decimal(self) -> str:
        return self.speller.decimal

    def read(self, name: str, kind: pa.DataType, survey: Survey | None, wanted: Wanted) -> Reading:
        na = self.origin.file.na if self.origin.file else ()
        reading = Reading(name, "text", na=na, n_missing=survey.tally["missing"] if survey else None)
        values = value_type(kind)
        if not _is_readable(values):
            if wanted == "any":
                return replace(reading, remark=f"holds {values}")
            raise EllipsaError(f"Column {name} holds {values}, not numbers. Leave it out with {option('ignore')}.")
        if isinstance(wanted, Column):
            return self._as_column(reading, values, survey, wanted)
        content = self._content(name, kind, survey, wanted)
        if wanted == "number":
            if (survey and not kinds.holds_truths(survey) and content != "number") or content == "date":
                raise self._not_numbers(name, survey, content)
            return self._as_column(reading, values, survey, Column(name))
        if wanted in ("category", "classes") and pa.types.is_temporal(values) and not is_date(values):
            raise EllipsaError(f"Column {name} holds {values}, which cannot be a category. Convert it to text first.")
        if content in ("codes", "labels") or wanted in ("category", "classes"):
            assert survey is not None
            return self._as_category(reading, is_text(values) and content in ("number", "codes"), survey, wanted)
        column = Column(
            name,
            "date" if content in ("date", "compact") else "number",
            time_of_day=content == "time",
            compact=content == "compact",
            states=kinds.states_of(content, survey) if survey else (),
        )
        reading = self._as_column(reading, values, survey, column)
        if content == "number" and wanted == "any" and survey and kinds.may_hold_serial_dates(name, survey):
            reading = replace(reading, note=_SERIAL_NOTE.format(name))
        zoned = getattr(values, "tz", None) or (isinstance(reading.spelling, DateSpelling) and reading.spelling.zoned)
        return replace(reading, column=column._replace(zoned=True)) if zoned else reading

    def _content(self, name: str, kind: pa.DataType, survey: Survey | None, wanted: Wanted) -> Content:
        if wanted != "number" and (pa.types.is_dictionary(kind) or pa.types.is_boolean(kind)):
            return "labels"
        if pa.types.is_temporal(values := value_type(kind)):
            return "date" if is_date(values) else "time" if pa.types.is_time(values) else "number"
        if survey is None or not survey.tally["present"] or (wanted == "number" and survey.mostly_numbers):
            return "number"
        return kinds.content_of("unnamed" if name == self.saved_index else name, survey, wanted == "any")

    def _not_numbers(self, name: str, survey: Survey | None, content: Content) -> EllipsaError:
        holding = {"date": "dates", "time": "times of day"}.get(content, "text")
        texts = survey.distinct[0][:1].to_pylist() if survey and survey.distinct else []
        example = f", such as {texts[0][:40]!r}" if texts else ""
        return EllipsaError(
            f"Column {name} of {self.origin.title} holds {holding}{example}, and numbers are needed here. "
            f"Leave it out, or name it in {option('ignore')} where that is offered."
        )

    def _as_column(self, reading: Reading, kind: pa.DataType, survey: Survey | None, column: Column) -> Reading:
        reading = replace(reading, role=column.kind, column=column, personal=column.personal)
        if column.kind == "category":
            assert survey is not None
            numeric = column.levels and not any(isinstance(level, str | bool) for level in column.levels)
            if numeric and is_text(kind):
                reading = replace(self._spelled(reading, survey, "number"), n_strays=0)
            return _with_unseen(reading, survey)
        if survey is None or not is_text(kind):
            compact = column.compact and is_number(kind) and not pa.types.is_temporal(kind)
            dated = is_date(kind) or compact or pa.types.is_null(kind) or pa.types.is_floating(kind)
            if is_date(kind) if column.kind == "number" else not dated:
                raise EllipsaError(f"Column {reading.name} holds {kind}, but the model has it as a {column.kind}.")
            return replace(
                reading, compact=compact, remark="written as YYYYMMDD" * compact + "time of day" * column.time_of_day
            )
        if column.kind == "date":
            compact = column.compact and survey.n_numbers >= survey.count(*DATES)
            return self._spelled(reading, survey, "compact" if compact else "date")
        if column.time_of_day and survey.tally["time"] >= survey.n_numbers:
            return self._spelled(reading, survey, "time")
        return reading if kinds.holds_truths(survey) else self._spelled(reading, survey, "number")

    def _spelled(self, reading: Reading, survey: Survey, content: Content) -> Reading:
        states = set(map(label_key, reading.column.states if reading.column else ()))
        spelling: Any
        if content == "time":
            spelling = TimeSpelling(survey.examples.get("time", TimeSpelling.example))
            readable, remark = survey.tally["time"], "time of day"
        else:
            settle = self.speller.of_dates if content == "date" else self.speller.of_numbers
            spelling, readable, remark = settle(reading.name, survey)
        if content == "compact":
            readable, remark = survey.tally["compact"] + survey.tally["zero"] * ("0" in states), "written as YYYYMMDD"
        in_states = sum(count for word, count in survey.words.items() if label_key(word) in states)
        return replace(
            reading,
            spelling=spelling,
            compact=content == "compact",
            n_strays=survey.tally["present"] - readable - in_states + survey.tally["infinite"],
            exact=not in_states and not survey.count("fine", *(() if content == "date" else ("padded", "long"))),
            remark=remark,
        )

    def _as_category(self, reading: Reading, numbers_as_text: bool, survey: Survey, wanted: Wanted) -> Reading:
        name, present = reading.name, survey.tally["present"]
        if survey.distinct is None:
            if wanted == "any":
                return _carried(reading, survey, "too many distinct values")
            raise EllipsaError(
                f"Column {name} has too many distinct values for a category, which holds up to {MOST_VALUES:,}. "
                "Group them, or leave the column as it is."
            )
        values, counts = survey.distinct
        # A margin is left for the spellings that turn out to be one level.
        if wanted == "any" and present > 1000 and kinds.hardly_repeats(int(0.9 * len(values)), present):
            return _carried(reading, survey, "nearly one value per row")
        if numbers_as_text and not (numeric := self._spelled(reading, survey, "number")).n_strays and numeric.exact:
            numbers = replace(numeric, column=Column(name)).encode(values)[0]
            known = ~np.isnan(numbers)
            reading, (values, counts) = numeric, summed(to_arrow(numbers[known]), counts[known])
        levels = gather_levels(values, counts, reading.na, self.gaps_are_na)
        order = _order_of(levels, survey) if wanted in ("any", "category") else None
        if wanted == "any" and order is None and kinds.hardly_repeats(len(levels), sum(levels.values())):
            return _carried(replace(reading, spelling=None), survey, "nearly one value per row")
        personal = kinds.is_personal(name, survey, len(levels))
        listed = order or (sorted(levels) if wanted in ("classes", "target") else levels)
        note = f"In column {name}, NA is read as a label. If it means a missing cell, say so with {file_option('na')}."
        return replace(
            reading,
            role="category",
            column=Column(name, "category", tuple(listed), ordered=order is not None, personal=personal),
            n_missing=survey.count("present", "missing") - sum(levels.values()),
            personal=personal,
            note=note if "NA" in levels and self.origin.file else "",
        )


def _carried(reading: Reading, survey: Survey, why: str) -> Reading:
    prose = 2 * survey.tally["spaced"] > survey.tally["present"]
    personal = kinds.is_personal(reading.name, survey, None)
    return replace(reading, role="text" if prose else "identifier", remark=why, personal=personal)


def _order_of(levels: dict[Any, int], survey: Survey) -> list[Any] | None:
    if survey.order:
        ranks = {label_key(label): rank for rank, label in enumerate(survey.order)}
        return sorted(levels, key=lambda level: ranks.get(label_key(level), len(ranks)))
    return order_bands(levels) if isinstance(next(iter(levels), None), str) else None


def _with_unseen(reading: Reading, survey: Survey) -> Reading:
    if survey.distinct is None or not len(survey.distinct[0]):
        return reading
    values, counts = survey.distinct
    unseen = reading.encode(values)[1]
    if unseen is None or not unseen.any():
        return reading
    example = values[int(np.where(unseen, counts, 0).argmax())].as_py()
    return replace(reading, n_unseen=int(counts[unseen].sum()), unseen=str(example).strip())
