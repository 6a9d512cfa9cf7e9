"""What screen writes for each row, and the marks and sheets that make a workbook fit for review."""

import datetime
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.analyses.entries import ACCEPT, CLEAR, REJECT
from ellipsa.analyses.patterns import LIKELY, SURE, Errors, sure_enough
from ellipsa.report.wording import sureness
from ellipsa.tables.arrow import arrow_table, holds, plain, text_array, to_arrow, to_numpy
from ellipsa.tables.coding import decode_value, describe_value
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.formats.writers import Mark, as_text
from ellipsa.tables.schema import Column, Schema

_RED, _AMBER = "#FFC7CE", "#FFF2CC"
_ENCODED = ("value", "expected", "lower", "upper")
_HOW_TO = (
    "On the first sheet, a red cell is a likely error and a yellow cell is in doubt. Each has its reason as a note.",
    "The sheet Findings lists them, each with its address under cell. Fill in the column decision:",
    f"    {ACCEPT}: use the suggestion, or remove a duplicate row. This is filled in where it is {SURE:.0%} sure.",
    f"    {REJECT}: the cell is right as it is.",
    f"    {CLEAR}: empty the cell.",
    "    Or type the right value. A line with no decision changes nothing, and nor do edits on the first sheet.",
)


def suspect_marks(findings: pa.Table, start: int) -> list[Mark]:
    """For the block whose first row is `start`. Findings about one cell share its note."""
    marks: dict[tuple[int, str | None], Mark] = {}
    lines = findings.select(["row", "column", "probability", "reason"]).to_pylist()
    for line in sorted(lines, key=lambda line: -line["probability"]):
        place, note = (line["row"] - start, line["column"]), f"{line['reason']} ({sureness(line['probability'])} wrong)"
        if (first := marks.get(place)) is None:
            marks[place] = Mark(*place, note, _RED if line["probability"] >= LIKELY else _AMBER)
        else:
            marks[place] = Mark(*place, f"{first.note}\n{note}", first.colour)
    return list(marks.values())


def date_marks(result: pa.Table, schema: Schema, names: Sequence[str]) -> list[Mark]:
    """Dates in place of the days since 1970 in a block's result, whose columns are written under `names`."""
    return [
        Mark(row, names[result.column_names.index(name)], colour=None, value=_naive(decode_value(column, days)))
        for name in _ENCODED
        for row, column, days in _dates(result, schema, name)
    ]


def with_dates_as_text(result: pa.Table, layout: Layout) -> pa.Table:
    """A block's result for a CSV file, where numbers and dates can share a column."""
    for name in _ENCODED:
        texts = pc.replace_substring(as_text(plain(result[name])), ".", layout.decimal)
        dates = {row: describe_value(column, days) for row, column, days in _dates(result, layout.schema, name)}
        replaced = to_arrow(np.isin(np.arange(len(result)), list(dates)))
        texts = pc.replace_with_mask(texts, replaced, text_array([dates[row] for row in sorted(dates)]))
        result = result.set_column(result.column_names.index(name), name, texts)
    return result


def findings_sheet(findings: pa.Table, layout: Layout) -> pa.Table:
    """With each cell's address on the first sheet, and the decision made already wherever `fix` would make it."""
    from xlsxwriter.utility import xl_rowcol_to_cell

    places = {reading.name: at for at, reading in enumerate(layout.readings)}
    cells = zip(findings["row"].to_pylist(), findings["column"].to_pylist(), strict=True)
    addresses = text_array([xl_rowcol_to_cell(row, places.get(name, 0)) for row, name in cells])
    decisions = text_array([ACCEPT if sure else None for sure in sure_enough(findings, SURE)])
    first = ["row", "column", "value", "suggestion"]
    sheet = findings.select([*first, *(name for name in findings.column_names if name not in first)])
    for name in ("probability", "suggestion_probability"):
        rounded = np.floor(1000 * to_numpy(sheet[name])) / 1000
        sheet = sheet.set_column(sheet.column_names.index(name), name, to_arrow(rounded))
    return sheet.add_column(len(first), "decision", decisions).add_column(2, "cell", addresses)


def summary_sheet(title: str, sentences: Sequence[str], errors: Errors, command: str) -> pa.Table:
    patterns = [f"{pattern.description}." for pattern in errors.patterns]
    lines = [*sentences, None, *patterns, *[None] * bool(patterns), *_HOW_TO, f"Save the workbook, and run: {command}"]
    return arrow_table({title: lines})


def _dates(result: pa.Table, schema: Schema, name: str) -> Iterator[tuple[int, Column, float]]:
    values = to_numpy(result[name])
    for column in schema.columns:
        if column.kind == "date":
            rows = np.flatnonzero(holds(pc.equal(result["column"], text_array([column.name])[0])) & ~np.isnan(values))
            yield from ((row, column, values[row]) for row in rows.tolist())


def _naive(moment: datetime.date) -> datetime.date:
    """A sheet has no time zones."""
    return moment.replace(tzinfo=None) if isinstance(moment, datetime.datetime) else moment
