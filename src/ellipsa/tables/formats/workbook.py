"""Excel workbooks. One sheet is read into memory, with the type and the number format of each cell."""

import datetime
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any
from xml.parsers.expat import ExpatError

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ellipsa.arrays import Integers
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import plain, to_arrow, to_numpy
from ellipsa.tables.file import File, file_option
from ellipsa.tables.formats import records
from ellipsa.tables.formats.footer import without_footer
from ellipsa.tables.formats.header import HEAD_ROWS, Header, find_header
from ellipsa.tables.formats.sheets import Markup, Sheet, SheetColumn
from ellipsa.tables.formats.source import Source, check_cell_sizes, lines_of
from ellipsa.tables.request import Origin
from ellipsa.tables.schema import listing

MAX_UNPACKED_BYTES = 2 * 10**9
_BYTES_PER_CELL = 32  # what the reader sets aside for each cell in a sheet's range, filled or not
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ExpatError, SyntaxError, OSError, EOFError, RuntimeError)
_SPELLINGS = records.SPELLINGS | {
    str: (records.TEXT, lambda text: text or None),
    float: (records.NUMBER, lambda number: repr(number).removesuffix(".0")),
    bool: (records.BOOLEAN, ("FALSE", "TRUE").__getitem__),
    datetime.timedelta: (records.DURATION, lambda span: repr(span.total_seconds()).removesuffix(".0")),
    CellError: (records.ERROR, lambda error: error.value),
}

Merged = list[tuple[tuple[int, int], tuple[int, int]]]


def open_workbook(file: File, location: str) -> Source:
    try:
        with open(location, "rb") as raw:
            archive = _xlsx_archive(raw, file.path)
            raw.seek(0)
            workbook = CalamineWorkbook.from_filelike(raw)
            (sheet, markup), notes = _choose_sheet(workbook, partial(_load, workbook, archive, file.path), file)
    except EllipsaError:
        raise
    except (*_DAMAGE, ValueError, KeyError, StopIteration) as error:
        raise EllipsaError(
            f"{file.path} is not a workbook that can be read ({error}). Save it again as xlsx, without a password."
        ) from None
    grid, merged, skipped = _grid(sheet), _merged_ranges(sheet), file.skip_rows or 0
    # Merged across, a title would pass for a header. Merged down, a name stands in each row of the header.
    titles = _unmerged(grid, [(first, (last[0], first[1])) for first, last in merged if first[0] < skipped + HEAD_ROWS])
    head = zip(*(column[skipped:][:HEAD_ROWS].field("text").to_pylist() for column in titles), strict=True)
    header = find_header([[text or "" for text in row] for row in head], file)
    top = skipped + header.first_data_row
    grid, headings = _with_merged_cells(grid, merged, top, header)

    spelled = pa.Table.from_arrays([grid[position][top:] for position in header.used], names=header.names)
    origin = records.described(Origin(header.named, file, all_text=True), [spelled])
    columns = [column[top:].field("text") for column in grid]
    for position, text in zip(header.used, records.text_of(spelled, origin).columns, strict=True):
        columns[position] = text
    whole = header.table(columns, top + 1 + np.arange(len(spelled)), file.path)
    cells = check_cell_sizes(without_footer(whole, (), file), file.path)
    rows = lines_of(whole) - 1
    _refuse_unsaved(markup, header, top, rows[len(cells)] if len(cells) < len(whole) else None, file.path)

    rows = rows[: len(cells)]
    spelled = spelled.take(to_arrow(rows - top))
    kept = {
        name: SheetColumn(plain(cells[name]), to_numpy(plain(spelled[name]).field("type")), markup.formats(rows, at))
        for at, name in zip(header.used, header.names, strict=True)
    }
    origin = replace(origin, types=records.described(origin, [spelled]).types, sheet=Sheet(kept))
    step = max(HEAD_ROWS, records.BATCH_CELLS // header.width)
    batches = [cells[:step], *(cells[at:][:step].replace_schema_metadata() for at in range(step, len(cells), step))]
    loaders = [partial(batch.slice, 0) for batch in batches]
    notes += header.notes + (f"Skipped {headings} row{'s' * (headings > 1)} merged across the table.",) * bool(headings)
    return Source(header.fields, origin, loaders.__iter__, records.BATCHES_AT_ONCE, cells.nbytes, notes)


def _xlsx_archive(raw: Any, path: str) -> zipfile.ZipFile | None:
    """None for the older and the binary formats."""
    if not zipfile.is_zipfile(raw):
        return None
    archive = zipfile.ZipFile(raw)
    _check_size(sum(member.file_size for member in archive.infolist()), path, "")
    return archive if "xl/workbook.xml" in archive.namelist() else None


def _load(workbook: CalamineWorkbook, archive: zipfile.ZipFile | None, path: str, name: str) -> tuple[Any, Markup]:
    markup = Markup(archive, name)
    _check_size(markup.n_cells * _BYTES_PER_CELL, path, " If it is small, look for a stray cell far from the table.")
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True), markup
    except MergedCellsNotSupported:  # in ods
        return workbook.get_sheet_by_name(name, load_merged_cells=False), markup


def _check_size(size: int, path: str, hint: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise EllipsaError(
            f"{path} unpacks to {size / 1e9:.1f} GB, over the limit of 2 GB for a workbook. "
            f"Save the sheet as CSV or Parquet, which may be of any size.{hint}"
        )


def _choose_sheet(workbook: CalamineWorkbook, load: Callable[[str], Any], file: File) -> tuple[Any, tuple[str, ...]]:
    names = workbook.sheet_names
    if file.sheet is not None:
        if file.sheet not in names and file.sheet not in range(len(names)):
            raise EllipsaError(
                f"{file.path} has no sheet {file.sheet!r}. Choose from {listing(names)} with {file_option('sheet')}."
            )
        return load(file.sheet if isinstance(file.sheet, str) else names[file.sheet]), ()
    shown = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    # A cover sheet is empty or one column of remarks.
    chosen = None
    for sheet, markup in map(load, shown or names):
        is_table = min(sheet.height, sheet.width) > 1
        chosen = (sheet, markup) if chosen is None or not chosen[0].height or is_table else chosen
        if is_table:
            break
    if chosen is None:
        raise CalamineError("it has no sheets")
    others = [name for name in shown if name != chosen[0].name]
    return chosen, (f"Read sheet {chosen[0].name}. Choose {listing(others)} with --sheet.",) if others else ()


def _grid(sheet: Any) -> list[pa.StructArray]:
    """Every column from A, and every row from 1."""
    if not sheet.height:
        return []
    rows, batches = sheet.iter_rows(preserve_errors=True, empty_as_none=True), []
    while batch := list(islice(rows, max(1, records.BATCH_CELLS // sheet.width))):
        batches.append([records.spell_cells(values, _SPELLINGS) for values in zip(*batch, strict=True)])
    columns = [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]
    return [records.spell_cells([None] * len(columns[0]))] * sheet.start[1] + columns


def _merged_ranges(sheet: Any) -> Merged:
    try:
        return sheet.merged_cell_ranges
    except CalamineError:
        return []


def _with_merged_cells(grid: list[Any], merged: Merged, top: int, header: Header) -> tuple[list[Any], int]:
    """Each cell of a range in the data gets its value, except in headings that span the table, which are counted."""
    below = [(first, last) for first, last in merged if first[0] >= top]
    spanning = {each for each in below if each[0][1] <= header.used[0] < header.used[-1] <= each[1][1]}
    inside = [(first, (bottom, min(right, header.used[-1]))) for first, (bottom, right) in below]
    return _unmerged(_unmerged(grid, inside), list(spanning), clear=True), len(spanning)


def _unmerged(grid: list[Any], merged: Merged, clear: bool = False) -> list[Any]:
    """The grid with each range's first cell copied to the others, or with the ranges emptied."""
    if not merged or not grid:
        return grid
    height = len(grid[0])
    sources: dict[int, Integers] = {}
    for (top, left), (bottom, right) in merged:
        for column in range(left, min(right + 1, len(grid)) * (top < height)):
            if column not in sources:
                sources[column] = column * height + np.arange(height)
            sources[column][top : bottom + 1] = len(grid) * height if clear else left * height + top
    cells = pa.concat_arrays([*grid, records.spell_cells([None])])
    return [cells.take(to_arrow(sources[at])) if at in sources else column for at, column in enumerate(grid)]


def _refuse_unsaved(markup: Markup, header: Header, top: int, footer: int | None, path: str) -> None:
    for row, column in markup.unsaved:
        if row >= top and (footer is None or row < footer) and column in header.used:
            raise EllipsaError(
                f"Sheet row {row + 1} of {path}, column {header.names[header.used.index(column)]} holds a formula with "
                "no saved result. Open the workbook in Excel or LibreOffice, recalculate it and save it."
            )
