"""Workbooks are written by openpyxl and read back by it, which shares no code with our reader or writer."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
import xlsxwriter

from ellipsa import EllipsaError, File
from ellipsa.tables.editing import replace_cells
from ellipsa.tables.formats.writers import Mark
from ellipsa.tables.formats.writing import table_writer
from ellipsa.tables.opening import open_rows


@pytest.fixture
def workbook(tmp_path):
    def save(rows, merged=(), formats=()):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        for cell, code in dict(formats).items():
            book.active[cell].number_format = code
        book.save(tmp_path / "in.xlsx")
        return tmp_path / "in.xlsx"

    return save


def contents(path):
    return [[(cell.value, type(cell.value), cell.number_format) for cell in row] for row in load(path).active]


load = openpyxl.load_workbook


def test_merged_cells_show_their_value(workbook, cells_of):
    rows = [["Sales"], ["region", "units"], [None, "a", "b"], ["north", 1, 2], [None, 3], ["Abroad"], ["south", 5, 9]]
    path = workbook(rows, ["A1:C1", "A2:A3", "B2:C2", "A4:A5", "B5:C5", "A6:C6"])
    assert cells_of(path) == {"region": ["north", "north", "south"], "a": ["1", "3", "5"], "b": ["2", "3", "9"]}
    assert open_rows(path, mixed=True).layout.origin.where(2) == "sheet row 7"
    assert cells_of(workbook([["a", "b"], [], [1, 2]], ["A1:A2", "B1:B2"])) == {"a": ["1"], "b": ["2"]}


def test_a_formula_without_a_result_is_no_gap(workbook, cells_of, tmp_path):
    with pytest.raises(EllipsaError, match=r"Sheet row 3 .* column b holds a formula"):
        cells_of(workbook([["a", "b"], [1, 2], [3, "=A3*2"]]))
    assert len(cells_of(workbook([["a", "b"], ["u", 2], ["v", 4], ["Total", "=SUM(B2:B3)"]]))["b"]) == 2

    def with_results(*results):
        with xlsxwriter.Workbook(path := tmp_path / "formulas.xlsx") as book:
            book.add_worksheet().write_row(0, 0, ["a", "b"])
            for row, result in enumerate(results, 1):
                book.worksheets()[0].write(row, 0, row)
                book.worksheets()[0].write_formula(row, 1, "=1", None, result)
        return path

    assert cells_of(with_results(0, 2.5, "#DIV/0!", "word"))["b"] == ["0", "2.5", "#DIV/0!", "word"]
    with pytest.raises(EllipsaError, match="formula"):
        cells_of(with_results(0, 0))


def test_numbers_are_not_read_again_as_text(workbook):
    path = workbook([["mixed", "typed"], ["2,03", 1.857], [1.857, 2.001], ["1.002,5", 950]])
    assert open_rows(path).collect().values.tolist() == [[2.03, 1.857], [1.857, 2.001], [1002.5, 950]]
    with pytest.raises(EllipsaError, match=r"'1,234'.*--decimal"):
        open_rows(path := workbook([["a", "b"], ["1,234", 1], [1.5, 2]]))
    assert open_rows(File(path, decimal=",")).collect().values[:, 0].tolist() == [1.234, 1.5]


def test_a_formatted_empty_cell_takes_no_room(workbook, cells_of):
    assert cells_of(workbook([["a", "b"], [1, 2]], formats={"BZ1048576": "0.0"})) == {"a": ["1"], "b": ["2"]}


def test_each_cell_keeps_its_type_and_format(workbook, copy, tmp_path):
    moment = datetime.datetime(2020, 1, 31, 6, 30, 1, 250_000)
    rows = [
        ["share", "mixed", "flag", "day", "clock", "span"],
        [0.231, "1007", True, moment, datetime.time(6, 30), datetime.timedelta(hours=30)],
        [0.5, 1007, False, "2020-02-01", datetime.time(7), datetime.timedelta(seconds=90)],
        ["#SPILL!", 7, "TRUE", moment.replace(day=2), None, None],
    ]
    formats = {"A2": "0.0%", "A3": "0%", "B4": "000", "B3": '#,##0 "€"', "D2": "dd.mm.yyyy"}
    copy(source := workbook(rows, formats=formats), target := tmp_path / "out.xlsx")
    assert contents(target) == contents(source)


def test_a_new_value_takes_the_type_and_format_of_its_column(workbook, tmp_path):
    source = workbook([["a", "b"], [0.25, 1], [None, "2"], [0.25, 1], ["1O", 4]], formats={"A2": "0%", "A4": "0%"})
    rows = open_rows(source, mixed=True, keep_strays=True)
    cells = replace_cells(rows.collect().cells(), "a", [1, 3], ["0.5", "0.1"])
    with table_writer(tmp_path / "out.xlsx", layout=rows.layout) as writer:
        writer.write(cells.take([1, 3]), rows=np.array([1, 3]))
    assert contents(tmp_path / "out.xlsx")[1:] == [
        [(0.5, float, "0%"), ("2", str, "General")],
        [(0.1, float, "0%"), (4, int, "General")],
    ]


def test_marks_and_further_sheets(tmp_path):
    with table_writer(tmp_path / "out.xlsx") as writer:
        writer.write(pa.table({"a": [1.0], "b": [2.0]}))
        day = datetime.date(2020, 1, 2)
        writer.add_sheet("Findings", pa.table({"value": ["007"], "decision": [None]}), choices={"decision": ["y", "n"]})
        writer.write(pa.table({"a": [None], "b": [4.0]}), [Mark(0, None, "Empty"), Mark(0, "b", "", None, day)])
        writer.add_sheet("Findings", pa.table({"value": ["1.10"], "decision": [None]}))
    data, findings = load(tmp_path / "out.xlsx")
    assert (data.freeze_panes, data.auto_filter.ref) == ("A2", "A1:B3")
    assert (data["A3"].comment.text, data["A3"].fill.fgColor.rgb, data["A2"].comment) == ("Empty", "FFFFC7CE", None)
    assert data["B3"].value.date() == day
    assert [cell.value for cell in findings["A"]] == ["value", "007", "1.10"]
    assert findings.data_validations.dataValidation[0].formula1 == '"y,n"'


def test_an_opendocument_sheet(tmp_path, cells_of):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in ("ab", "12"))
    with zipfile.ZipFile(path := tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
    assert cells_of(path) == {"a": ["1"], "b": ["2"]}
