"""Excel workbooks. Cells are turned into text, and then read as those of a CSV file are."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import text_array
from ellipsa.tables.file import File, file_option
from ellipsa.tables.formats.header import HEAD_ROWS, Header, find_header
from ellipsa.tables.formats.source import Loader, Source, check_cell_sizes
from ellipsa.tables.request import Origin
from ellipsa.tables.schema import listing

MAX_UNPACKED_BYTES = 2 * 10**9
_BYTES_PER_CELL = 32  # what the reader sets aside for each cell in a sheet's range, filled or not
_BATCH_CELLS, _BATCHES_AT_ONCE = 2**17, 4
_RANGE = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')


def open_workbook(file: File) -> Source:
    try:
        if zipfile.is_zipfile(file.path):
            _check_size(file.path)
        with open(file.path, "rb") as raw:
            sheet, notes = _choose_sheet(CalamineWorkbook.from_filelike(raw), file)
    except EllipsaError:
        raise
    except (CalamineError, zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise EllipsaError(
            f"{file.path} is not a workbook that can be read ({error}). Save it again as xlsx, without a password."
        ) from None
    header = find_header(list(islice(_rows(sheet, file), HEAD_ROWS)), file)
    origin = Origin(header.named, file, all_text=True)
    return Source(header.fields, origin, partial(_loaders, sheet, file, header), _BATCHES_AT_ONCE, notes + header.notes)


def _check_size(path: str) -> None:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = _RANGE.search(member.read(4096)) if "worksheets/" in name else None
            if corner:
                width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(corner[1])))
                size = max(size, width * int(corner[2]) * _BYTES_PER_CELL)
    if size > MAX_UNPACKED_BYTES:
        raise EllipsaError(
            f"{path} unpacks to {size / 1e9:.1f} GB, over the limit of 2 GB for a workbook. "
            "Save the sheet as CSV or Parquet, which may be of any size."
        )


def _choose_sheet(workbook: CalamineWorkbook, file: File) -> tuple[Any, tuple[str, ...]]:
    names, load = workbook.sheet_names, partial(workbook.get_sheet_by_name, load_merged_cells=False)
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
    for sheet in map(load, shown or names):
        chosen = sheet if chosen is None or not chosen.height or min(sheet.height, sheet.width) > 1 else chosen
        if min(chosen.height, chosen.width) > 1:
            break
    if chosen is None:
        raise CalamineError("it has no sheets")
    others = [name for name in shown if name != chosen.name]
    return chosen, (f"Read sheet {chosen.name}. Choose {listing(others)} with --sheet.",) if others else ()


def _rows(sheet: Any, file: File) -> Iterator[list[str]]:
    spell = partial(_spell, decimal=file.decimal or ".")
    rows = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
    return (list(map(spell, row)) for row in islice(rows, file.skip_rows or 0, None))


def _loaders(sheet: Any, file: File, header: Header) -> Iterator[Loader]:
    rows = islice(_rows(sheet, file), header.first_data_row, None)
    size = max(HEAD_ROWS, _BATCH_CELLS // header.width)
    while True:
        batch = list(islice(rows, size))
        yield partial(_batch, batch, header, file.path, len(batch) < size)
        if len(batch) < size:
            return


def _batch(rows: list[list[str]], header: Header, path: str, last: bool) -> pa.Table:
    columns = [text_array([row[position] or None for row in rows]) for position in range(header.width)]
    return check_cell_sizes(header.table(columns, path, last), path)


def _spell(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, datetime.timedelta):
        return _spell(cell.total_seconds(), decimal)
    return str(cell)
