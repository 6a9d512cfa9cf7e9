"""Findings that come back from a person, in a frame or a file, and what was decided on each."""

import dataclasses
import operator
import os
import re
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.analyses.entries import ACCEPT, CLEAR, REJECT, is_unchanged, new_value, sheet_number
from ellipsa.analyses.removals import Removals
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.display import count
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import arrow_table, holds, is_date, plain, text_array, to_arrow, to_numpy, value_type
from ellipsa.tables.columns.dates import DateSpelling
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.numbers import NumberSpelling
from ellipsa.tables.columns.reading import Reading, Spelling
from ellipsa.tables.file import File
from ellipsa.tables.formats.records import NUMBER
from ellipsa.tables.formats.sheets import Sheet
from ellipsa.tables.formats.sources import open_source
from ellipsa.tables.formats.writers import as_text
from ellipsa.tables.frames import frame_cells
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import listing

SHEET, SUMMARY = "Findings", "Summary"
DUPLICATE_ROW = "duplicate row"
_BETWEEN_CELLS = text_array(["\x1f"])[0]
_QUOTED_FORMULA = re.compile(r"^'(?=\s*[-+=@])")


@dataclasses.dataclass(frozen=True)
class Decisions:
    """Small and picklable. Rows are counted from 0."""

    lines: pa.Table
    """In row order: the findings that were not rejected, `apply`, and `typed` where a person gave the new value.

    An applied null suggestion empties its cell.
    """
    rejected: list[tuple[str | None, str | None]]
    """The column and value of each."""
    readings: dict[str, Reading]
    first_row: int
    """What the first row is called in messages."""
    removals: Removals
    """In an undo, the rows that are to be put back."""

    @classmethod
    def read(cls, findings: Any, rows: Rows, probability: float, undo: bool = False) -> "Decisions":
        """A frame counts rows from 0, and a file from 1. With a `decision` column, `probability` plays no part."""
        from_file = isinstance(findings, str | os.PathLike)
        title, first_row = (os.fspath(findings), 1) if from_file else ("The findings", 0)
        cells, sheet = _file_cells(findings) if from_file else (frame_cells(findings)[0], None)
        given = _Columns(cells, title, from_file, sheet)
        readings = {reading.name: reading for reading in rows.layout.readings}
        given, removals = _after_removals(given, rows, first_row) if undo else (given, Removals())
        positions = given.numbers("row", needed=True) - first_row
        columns, values = given.texts("column", needed=True), given.texts("value", needed=True)
        suggestions, kinds = given.texts("suggestion", needed=not given.has("decision")), given.texts("kind")
        _check_places(title, positions, columns, rows, first_row)
        chances = given.numbers("suggestion_probability", needed=not (undo or given.has("decision")))

        targets = [None if column is None else readings[column] for column in columns]
        decisions = given.entries("decision", targets)
        suggestions = given.entries("suggestion", targets) if given.has("decision") else suggestions
        if undo:
            values, suggestions = suggestions, values
            decisions = [CLEAR if text is None else ACCEPT for text in suggestions]
        elif not given.has("decision"):
            sure = zip(chances >= probability, columns, values, strict=True)
            decisions = [ACCEPT if is_sure and column and value else None for is_sure, column, value in sure]

        apply, rejected, by_hand = np.zeros((3, len(positions)), bool)
        for line, (typed, column) in enumerate(zip(decisions, columns, strict=True)):
            word = (typed or "").strip().lower()
            if word == REJECT:
                rejected[line] = True
            elif word == ACCEPT:
                apply[line] = (
                    kinds[line] == DUPLICATE_ROW if column is None else suggestions[line] not in (None, values[line])
                )
            elif typed and word:
                place = f"{title}, row {positions[line] + first_row:.0f}"
                if column is None:
                    raise EllipsaError(f"{place}: this finding is about the whole row. Decide accept or reject.")
                new = None if word == CLEAR else new_value(typed.strip(), readings[column], place)
                # The old value again decides nothing: a spreadsheet makes 2108 of a typed 02108.
                if not is_unchanged(new, values[line], readings[column]):
                    suggestions[line], apply[line], by_hand[line], chances[line] = new, True, True, 1
        lines = {
            "row": positions.astype(np.int64),
            "column": columns,
            "value": values,
            "probability": given.numbers("probability"),
            "suggestion": suggestions,
            "suggestion_probability": chances,
            "kind": kinds,
            "reason": given.texts("reason"),
            "apply": apply,
            "typed": by_hand,
        }
        order = np.argsort(positions, kind="stable")
        kept = arrow_table(lines).take(to_arrow(order[~rejected[order]]))
        _check_agreement(title, kept, first_row)
        _check_copies(rows, to_numpy(kept.filter(pc.and_(kept["apply"], kept["column"].is_null()))["row"]), first_row)
        refused = [(columns[line], values[line]) for line in np.flatnonzero(rejected)]
        return cls(kept, refused, readings, first_row, removals)

    @property
    def right(self) -> list[tuple[str, str | None]]:
        """The columns and values that a rules file should accept from now on."""
        return list(dict.fromkeys((column, value) for column, value in self.rejected if column is not None))

    @property
    def typed(self) -> set[tuple[int, str]]:
        """The rows and columns of the cells whose new values are a person's own."""
        lines = self.lines.filter(self.lines["typed"])
        return set(zip(lines["row"].to_pylist(), lines["column"].to_pylist(), strict=True))

    @property
    def personal(self) -> list[str]:
        """The columns whose values do not belong in a file that is passed around."""
        return [name for name, reading in self.readings.items() if reading.personal]

    def widened(self, layout: Layout) -> Layout:
        """For writing: a column stays text if its type would round a new value, as 1.5 among whole numbers."""
        applied = self.lines.filter(self.lines["apply"])

        def fitting(reading: Reading) -> Reading:
            if reading.spelling is None:
                return reading
            new = applied.filter(pc.field("column") == reading.name)["suggestion"].to_pylist()
            texts = text_array(list(filter(None, new + self.removals.texts(reading.name))))
            values = reading.spelling.read(texts)
            exact = np.array_equal(values, reading.spelling.read(reading.spelling.spell(values)))
            return reading if exact else dataclasses.replace(reading, exact=False)

        return dataclasses.replace(layout, readings=tuple(map(fitting, layout.readings)))

    def of_block(self, block: Block) -> pa.Table:
        """The block's lines. It is an error if a cell that would be changed is not as its finding recorded it."""
        assert block.cells is not None
        first, stop = to_numpy(self.lines["row"]).searchsorted([block.start, block.start + len(block.values)])
        lines = self.lines.slice(first, stop - first)
        applied = lines.filter(lines["apply"])
        rows, names = to_numpy(applied["row"]), np.array(applied["column"].to_pylist(), object)
        for name in dict.fromkeys(filter(None, names)):
            own = np.flatnonzero(names == name)
            cells = plain(block.cells()[name]).take(to_arrow(rows[own] - block.start))
            now, then = as_text(cells).to_pylist(), applied["value"].take(to_arrow(own)).to_pylist()
            stale = np.flatnonzero(~_same(now, then, _spelling(self.readings[name], cells.type)))
            if len(stale):
                at, others = (
                    stale[0],
                    f", and so {'has' if len(stale) == 2 else 'have'} {count(len(stale) - 1, 'other')}",
                )
                raise EllipsaError(
                    f"Row {rows[own[at]] + self.first_row}, column {name} has changed since its finding was made"
                    f"{others * (len(stale) > 1)}: it was {(then[at] or '')[:60]!r} and is {(now[at] or '')[:60]!r}. "
                    "Take such findings out, or screen the table again."
                )
        return lines


@dataclasses.dataclass(frozen=True)
class _Columns:
    """Those of the findings, whatever types a spreadsheet or a frame library gave them."""

    cells: pa.Table
    title: str
    from_file: bool
    sheet: Sheet | None

    def has(self, name: str) -> bool:
        return name in self.names

    @property
    def names(self) -> list[str]:
        return [name.strip().lower() for name in self.cells.column_names]

    def texts(self, name: str, needed: bool = False) -> list[str | None]:
        if not self.has(name):
            if needed:
                raise EllipsaError(
                    f"{self.title} has no column {name}, only {listing(self.cells.column_names)}. Give the workbook "
                    "or the --cells file that ellipsa screen wrote, or the frame from el.findings."
                )
            return [None] * len(self.cells)
        texts = as_text(plain(self.cells.column(self.names.index(name)))).to_pylist()
        return [(_QUOTED_FORMULA.sub("", text) if self.from_file else text) if text else None for text in texts]

    def entries(self, name: str, targets: list[Reading | None]) -> list[str | None]:
        """`texts`, with each number of a sheet written for the column that it is meant for."""
        texts = self.texts(name)
        if self.sheet is not None and self.has(name):
            own = self.sheet.columns[self.cells.column_names[self.names.index(name)]]
            for line in np.flatnonzero(own.types == NUMBER).tolist():
                if (text := texts[line]) and (target := targets[line]):
                    texts[line] = sheet_number(text, own.formats[line], target)
        return texts

    def numbers(self, name: str, needed: bool = False) -> Floats:
        texts = [text and text.replace(",", ".") for text in self.texts(name, needed)]
        return np.array(NumberSpelling().read(text_array(texts)), np.float64)


def holds_findings(file: File) -> bool:
    """Whether a file is a workbook for review or a list of findings, and so not a table to be fixed."""
    sheet = _sheet(file.path, SHEET) or file
    return {"row", "column", "value", "suggestion", "suggestion_probability"} <= set(open_source(sheet).fields.names)


def screened_table(path: str) -> str | None:
    """The table that a workbook for review was made from, as the command on its summary spells it."""
    sheet = _sheet(path, SUMMARY)
    lines = _file_cells(sheet)[0].column(0).drop_null().to_pylist() if sheet else []
    return next((found[1] for line in lines[-1:] if (found := re.search("ellipsa fix (.+) --findings", line))), None)


def _sheet(path: str, name: str) -> File | None:
    if not (path.lower().endswith(".xlsx") and os.path.isfile(path)):
        return None
    from python_calamine import CalamineWorkbook

    return File(path, sheet=name, header=True) if name in CalamineWorkbook.from_path(path).sheet_names else None


def _after_removals(given: _Columns, rows: Rows, first_row: int) -> tuple[_Columns, Removals]:
    """A list of changes counts rows as they were. Gives its lines on cells, counted as the rows now are."""
    if given.has("decision"):
        raise EllipsaError(f"{given.title} is a review, and no list of changes. Give the --cells file that fix wrote.")
    positions, values = given.numbers("row", needed=True) - first_row, given.texts("value", needed=True)
    gone = {positions[line]: values[line] for line, name in enumerate(given.texts("column", True)) if name is None}
    _check_rows(given.title, positions, rows, rows.n_rows + len(gone), first_row)
    removed = np.array(sorted(gone))
    stays = ~np.isin(positions, removed)
    now = (positions - removed.searchsorted(positions))[stays] + first_row
    cells = given.cells.filter(to_arrow(stays)).set_column(given.names.index("row"), "row", to_arrow(now))
    return dataclasses.replace(given, cells=cells, sheet=None), Removals.read(gone, rows, given.title)


def _file_cells(path: Any) -> tuple[pa.Table, Sheet | None]:
    file = path if isinstance(path, File) else File(path, header=True)
    if file.sheet is None:
        open_source(file)  # says what is wrong with it
        file = _sheet(file.path, SHEET) or file
    source = open_source(file)
    batches = [load().replace_schema_metadata() for load in source.loaders()]
    return pa.concat_tables(batches) if batches else source.fields.empty_table(), source.origin.sheet


def _check_rows(title: str, positions: Floats, rows: Rows, stop: int, first_row: int) -> None:
    if not (valid := (positions >= 0) & (positions < stop) & (positions % 1 == 0)).all():
        table, wrong = rows.layout.origin.title, positions[valid.argmin()] + first_row
        raise EllipsaError(
            f"{title} has a line {'with no row number' if np.isnan(wrong) else f'for row {wrong:.15g}'}, and {table} "
            f"has rows {first_row} to {rows.n_rows - 1 + first_row}. Give the findings that were made from this table."
        )


def _check_places(title: str, positions: Floats, columns: list[str | None], rows: Rows, first_row: int) -> None:
    _check_rows(title, positions, rows, rows.n_rows, first_row)
    table, names = rows.layout.origin.title, [reading.name for reading in rows.layout.readings]
    if unknown := sorted(set(filter(None, columns)) - set(names)):
        raise EllipsaError(
            f"{title} has a line for column {unknown[0]!r}, and {table} has {listing(names)}. "
            "Give the findings that were made from this table."
        )


def _check_agreement(title: str, lines: pa.Table, first_row: int) -> None:
    decided: dict[tuple[int, str], str | None] = {}
    for line in lines.filter(lines["apply"]).select(["row", "column", "suggestion"]).to_pylist():
        if decided.setdefault((line["row"], line["column"]), line["suggestion"]) != line["suggestion"]:
            raise EllipsaError(
                f"{title} gives row {line['row'] + first_row}, column {line['column']} two different values. Keep one."
            )


def _check_copies(rows: Rows, removed: Integers, first_row: int) -> None:
    """A row is removed only while the table keeps another that is the same."""
    if not len(removed):
        return
    compared = [reading.name for reading in rows.layout.readings if reading.role != "ignored"]

    def texts(going: bool, block: Block) -> pa.Table:
        assert block.cells is not None
        mask = np.isin(block.start + np.arange(len(block.values)), removed) == going
        columns = [as_text(plain(column)) for column in block.cells().select(compared).filter(to_arrow(mask)).columns]
        return arrow_table({"row": pc.binary_join_element_wise(*columns, _BETWEEN_CELLS, null_handling="replace")})

    copies = plain(rows.joined(partial(texts, True))["row"])
    matched = rows.reduce(lambda block: holds(pc.is_in(copies, plain(texts(False, block)["row"]))), operator.or_)
    if not matched.all():
        raise EllipsaError(
            f"Row {np.unique(removed)[matched.argmin()] + first_row} is no longer a copy of a row that stays, so it "
            "cannot be removed. Take that finding out, or screen the table again."
        )


def _spelling(reading: Reading, kind: pa.DataType) -> Spelling | None:
    """What reads the text of a column's cells, if they are numbers or dates."""
    if reading.spelling is not None:
        return reading.spelling
    if is_date(value_type(kind)):
        return DateSpelling()
    return NumberSpelling() if reading.role == "number" else None


def _same(now: list[str | None], then: list[str | None], spelling: Spelling | None) -> Booleans:
    """A spreadsheet writes numbers and dates its own way, so these need only have the same value."""
    bare = [text_array([_QUOTED_FORMULA.sub("", text or "").strip() for text in texts]) for texts in (now, then)]
    same = holds(pc.equal(*bare))
    if spelling is None or same.all():
        return same
    return same | (spelling.read(bare[0]) == spelling.read(bare[1]))
