import datetime
import gzip
import subprocess
import sys
import time
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ellipsa import EllipsaError, File
from ellipsa.tables import batches
from ellipsa.tables.batches import BatchRows
from ellipsa.tables.formats import delimited, parquet, workbook
from ellipsa.tables.opening import open_rows

NAN = np.nan
CLEAN = "kind,mass,length,day\ncafé,1234.5,-3,2020-01-31\nb,,4,2020-02-01\ncafé,0.25,5,\nb,7,6,2021-12-13\n"
VALUES = [[1, 1234.5, -3, 18292], [0, NAN, 4, 18293], [1, 0.25, 5, NAN], [0, 7, 6, 18974]]
LINES = CLEAN.splitlines()


def read(path, **options):
    return open_rows(File(path, **options), mixed=True)


def column(save, cells, delimiter=",", **options):
    """The values of one column of text, beside a column of whole numbers."""
    text = f"a{delimiter}b\n" + "".join(f'"{cell}"{delimiter}1\n' for cell in cells)
    return read(save(text), **options).collect().values[:, 0].tolist()


def assert_clean(rows):
    assert rows.schema.names == ("kind", "mass", "length", "day")
    assert rows.schema.columns[0].levels == ("b", "café")
    np.testing.assert_array_equal(rows.collect().values, VALUES)


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "title": "Survey of birds\n" + CLEAN,
    "padded title and metadata": "Survey, 2020,,\nExported,2024-01-05,,\n,,,\n" + CLEAN,
    "title above semicolons": "Birds, fish, and more\n\n" + CLEAN.replace(",", ";").replace(".", ","),
    "empty rows": "\n".join(["", LINES[0], ",,,", *LINES[1:3], "", "   ", " , ,", *LINES[3:], ",,,", ""]),
    "trailing empty columns": CLEAN.replace("\n", ",,\n"),
    "leading empty column": "".join(f",{line}\n" for line in LINES),
    "separator after each row": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "spaces": CLEAN.replace(",", " , "),
    "space before a quote": CLEAN.replace(",", ", ").replace("1234.5", '"1,234.5"'),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands with points": CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("0.25", "$0.25").replace(",-3", ",(3)"),
    "percent": CLEAN.replace("1234.5", "1234.5%").replace("0.25", "0.25 %").replace(",7,", ",7%,"),
    "wide digits": CLEAN.replace(",7,", ",\uff17,"),
    "units": "\n".join([LINES[0], ",kg/m2,[cm],", *LINES[1:]]),
    "totals": CLEAN + "Total,1241.75,12,\n",
}
for word in ("NA", "n/a", "null", "-", "?", "#N/A", "#DIV/0!"):
    SAVED[f"missing as {word}"] = CLEAN.replace("b,,", f"b,{word},")


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(form, save):
    assert_clean(read(save(SAVED[form])))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_encodings(encoding, save):
    assert_clean(read(save(CLEAN, encoding=encoding)))
    assert_clean(read(save(gzip.compress(CLEAN.encode(encoding)), "table.csv.gz")))


def test_an_encoding_that_shows_only_far_down(save):
    text = "city,n\n" + "Seoul,1\n" * 200_000 + "서울특별시,2\n부산광역시,3\n"
    assert read(save(text, encoding="cp949")).schema.columns[0].levels == ("Seoul", "부산광역시", "서울특별시")


def test_labels_that_differ_in_case_spaces_or_composition_are_one(save):
    rows = read(save("k,n\nCafé,1\n café ,2\nCAFE\u0301,3\nCafé,4\nNA,5\nNone,6\n"))
    assert rows.schema.columns[0].levels == ("Café", "None")
    np.testing.assert_array_equal(rows.collect().values[:, 0], [0, 0, 0, 0, NAN, 1])


@pytest.mark.parametrize(
    "cells",
    [
        ("2020/4/3", "2020/12/25"),
        ("03/04/2020", "25/12/2020"),
        ("4/3/20", "12/25/20"),
        ("03.04.2020", "25.12.2020"),
        ("3 Apr 2020", "25-DEC-20"),
        ("April 3rd, 2020", "Friday, December 25, 2020"),
        ("2020-04-03T02:00:00+02:00", "2020-12-24 18:30:00-0530"),
        ("4/3/2020 12:00 AM", "12/25/2020 00:00"),
    ],
)
def test_dates(cells, save):
    epoch = datetime.date(1970, 1, 1)
    assert column(save, cells) == [(datetime.date(2020, *day) - epoch).days for day in ((4, 3), (12, 25))]


def test_an_option_settles_what_the_column_does_not(save):
    assert column(save, ["1.234", "950"], ";", decimal=",") == [1234, 950]
    assert column(save, ["1.234", "950"], ";", decimal=".") == [1.234, 950]
    assert column(save, ["1.234", "950"]) == [1.234, 950]
    assert column(save, ["1,234", "950"]) == [1234, 950]
    assert column(save, ["02/01/1970"], date_order="dmy") == [1]
    assert column(save, ["02/01/1970"], date_order="mdy") == [31]
    assert np.isnan(column(save, ["-999", "3"], na=-999)[0])
    assert read(save("1,2\n3,4\n"), header=False).collect().values.tolist() == [[1, 2], [3, 4]]
    assert read(save("1,2\n3,4\n"), header=True).schema.names == ("1", "2")
    assert read(save("p,q\na,b\n3,4\n"), skip_rows=1).schema.names == ("a", "b")
    assert read(save("a\n1,5\n2,5\n"), decimal=",").collect().values.tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("country,2019,2020\nx,1.5,2.5\ny,2.5,3.5\n", ("country", "2019", "2020")),
        ("0,1\n1.5,2.5\n2.5,3.5\n", ("0", "1")),
        (",x\n0,1.5\n1,2.5\n", ("column_1", "x")),
        ("Title\nx,y\n1,2\n", ("x", "y")),
        ("x\n1\n2\n", ("x",)),
        ("Sales, by region\nx,y\n1,2\n3,4\n", ("x", "y")),
        ("x, y\n1,2\n3,4\n", ("x", "y")),
        ("Report\nMass, kg;Length, m\n1,5;2,5\n3,5;4,5\n", ("Mass, kg", "Length, m")),
        ("Mass, kg;Length, m\n1,5;2,5\n3,5;4,5\n", ("Mass, kg", "Length, m")),
        ("n,tags\n1,a;b;c\n2,a;b;c\n3,d;e;f\n", ("n", "tags")),
        ("k,x\r\r\nu,NA\r\r\nu,1\r\r\nv,2\r\r\n", ("k", "x")),
        ("a,b\nu,v\nu,w\n", ("a", "b")),
    ],
)
def test_headers(text, names, save):
    assert read(save(text)).schema.names == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "is empty below its header"),
        ("1,2\n3,4\n", "no header.*--no-header"),
        ("\n".join(LINES[1:]), "no header"),
        ("a,b\n1,2\n\n3,4,5\n", "Line 4 .* too many fields"),
        ("a,b,c\n1,2,3\n4,5\n", "Line 3 .* too few fields"),
        ("a,b,\n" + "1,2,\n" * 200 + "1,2,3\n", "too many fields: '3'"),
        ("1950,2010\n1960,2020\n", "no header"),
        ("a,b,a\n1,2,3\n", "repeated column names: a"),
        ("a;b\n1.234;1\n2.345;2\n", r"'1.234'.*--decimal.*decimal="),
        ("a;b\n1.234;1,5\n950;2\n", "'1.234'.*--decimal"),
        ("a,b\n03/04/2020,1\n", "'03/04/2020'.*--date-order"),
        ("a,b\n03/04/2020,1\n13/04/2020,1\n04/13/2020,1\n", "--date-order"),
        ("a,b\n1,2\n3,oops\n5,6\n", "Data row 2 of .*, column b holds 'oops'.*--na"),
        ("a,b\n$1,2\n$3,2\n€5,6\n", "Data row 3 of .*, column a holds '€5'"),
        ("a,b\n1,2\n3,4\n5,6 kg\n", "Data row 3 of .*, column b holds '6 kg'"),
        ("a,b\n2020-01-01,2\n2020-02-30,4\n2020-03-01,6\n", "Data row 2 .* not a date"),
        ("a,b\n1,2\n3,-inf\n", "Data row 2 of .*, column b is infinite"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 .* quote that is never closed"),
        pytest.param("a,b\n1," + "x" * (2**20 + 1) + "\n", "limit of 1 MB", id="a large cell at the top"),
        pytest.param("a,b\n" + "1,x\n" * 2000 + "1," + "x" * (2**20 + 1), "limit of 1 MB", id="a large cell below"),
        pytest.param(gzip.compress(CLEAN.encode())[:-12], "damaged", id="gzip"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        (bytes(range(256)), "--encoding"),
    ],
)
def test_a_bad_file_gets_a_message(content, message, save):
    with pytest.raises(EllipsaError, match=message):
        read(save(content))


def test_a_bad_path_or_option_gets_a_message(tmp_path, save):
    (tmp_path / "empty").mkdir()
    for path, message in (
        (tmp_path / "absent.csv", "no file"),
        (tmp_path / "empty", "folder"),
        (save("a", "a.parquet"), "Parquet"),
    ):
        with pytest.raises(EllipsaError, match=message):
            read(path)
    for options in (
        {"encoding": "nothing"},
        {"encoding": "utf-8"},
        {"decimal": "x"},
        {"skip_rows": -1},
        {"skip_rows": 9},
    ):
        with pytest.raises(EllipsaError, match=r"encoding|--decimal|--skip-rows"):
            read(save(CLEAN, encoding="cp1252"), **options)


def test_what_is_left_out_or_carried_is_said(save):
    text = "Title\nid,x\n" + "".join(f"{index:03},{index}.5\n" for index in range(20)) + ",\nTotal,200\n"
    rows = read(save(text))
    assert len(rows.notes) == 4
    assert [str(reading) for reading in rows.layout.readings] == ["identifier, nearly one value per row", "number"]


def test_a_streamed_file_reads_as_one_in_memory(save, streamed, rng):
    frame = pd.DataFrame(
        {
            "x": np.r_[np.arange(399), 0.5],
            "late": [None] * 390 + ["u", "v"] * 5,
            "day": ["01/02/2020"] * 399 + ["01/13/2020"],
            "note": [f'line {index},\n"quoted"' if index % 3 else "5' 10" for index in range(400)],
            "w": rng.integers(0, 3, 400),
        }
    )
    long, short = (open_rows(each, mixed=True, weights="w") for each in (save(frame.to_csv(index=False)), frame))
    assert isinstance(long, BatchRows)
    assert repr(long.schema) == repr(short.schema)
    assert long.reduce(lambda block: 1) > 10
    np.testing.assert_array_equal(long.map(lambda block: block.values), short.collect().values)
    samples = [rows.sample(30, np.random.default_rng(3)) for rows in (long, short)]
    np.testing.assert_array_equal(samples[0].values, samples[1].values)
    np.testing.assert_array_equal(samples[0].weights, samples[1].weights)
    assert long.frame(lambda block: block.cells())["note"].to_pylist() == frame["note"].tolist()


def test_repeated_passes_over_a_file_of_middling_size_do_not_read_it_again(save, streamed, monkeypatch):
    monkeypatch.setattr(batches, "_KEPT_CELLS", 10**6)
    rows = read(path := save("a,b\n" + "".join(f"{index},2\n" for index in range(300))))
    total = rows.reduce(lambda block: block.values.sum())
    assert rows.reduce(lambda block: block.cells()["a"].to_pylist()) == list(map(str, range(300)))
    path.unlink()
    assert rows.reduce(lambda block: block.values.sum()) == total == 299 * 150 + 600


def test_a_late_fault_names_its_line(save, streamed):
    with pytest.raises(EllipsaError, match="Line 902 "):
        read(save("a,b\n" + '1,5" nail\n' * 900 + "1,2,3\n"))
    with pytest.raises(EllipsaError, match="Data row 901 "):
        read(save("a,b\n" + "1,2\n" * 900 + "1,two\n"))


def test_a_file_that_changes_between_passes_is_refused(save, streamed):
    rows = read(save("a,b\n" + "1,2\n" * 900))
    save("a,b\n" + "1,2\n" * 700)
    with pytest.raises(EllipsaError, match="changed"):
        rows.collect()


@pytest.mark.parametrize("pattern", ["", "*/*.parquet"])
def test_parquet_parts_are_one_table(pattern, tmp_path, streamed):
    for part, values in ((10, [4.5]), (2, [1, 2, 3])):
        (tmp_path / f"year={part}").mkdir()
        pq.write_table(pa.table({"x": values}), tmp_path / f"year={part}" / "part.parquet", row_group_size=2)
    (tmp_path / "_SUCCESS").touch()
    assert open_rows(tmp_path / pattern).collect().values.tolist() == [[1, 2], [2, 2], [3, 2], [4.5, 10]]
    pq.write_table(pa.table({"y": [1]}), tmp_path / "year=2" / "other.parquet")
    with pytest.raises(EllipsaError, match="not parts of one table"):
        open_rows(tmp_path / pattern)


def test_a_wide_parquet_file_is_read_in_bands(tmp_path, streamed, monkeypatch, rng):
    monkeypatch.setattr(parquet, "_BANDED_BYTES", 0)
    frame = pd.DataFrame(rng.normal(size=(5000, 90))).add_prefix("c")
    frame.insert(0, "kind", pd.Categorical(["u"] * 3000 + ["v"] * 2000))
    frame.to_parquet(path := tmp_path / "wide.parquet")
    np.testing.assert_array_equal(read(path).collect().values, open_rows(frame, mixed=True).collect().values)


def test_a_workbook(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = "Cover"
    sheet = book.create_sheet("Data")
    for row in (
        ["Survey"],
        [],
        [None, "kind", "mass", "length", "day"],
        [None, "café", 1234.5, -3, datetime.date(2020, 1, 31)],
        [None, "b", "#DIV/0!", "4", datetime.datetime(2020, 2, 1)],
        [],
        [None, "café", 0.25, 5],
        [None, "b", 7, 6, "2021-12-13"],
    ):
        sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    for options in ({}, {"sheet": "Data"}, {"sheet": 1, "skip_rows": 2}, {"decimal": ","}):
        assert_clean(read(path, **options))
    with pytest.raises(EllipsaError, match="Choose from Sheet, Data with --sheet"):
        read(path, sheet="data")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(10**6))
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 10**6)
    with pytest.raises(EllipsaError, match="limit of 2 GB"):
        read(path)


def test_a_workbook_with_one_far_cell_is_refused_before_it_is_laid_out(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(path := tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD100000", 1)
    with pytest.raises(EllipsaError, match="limit of 2 GB"):
        read(path)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_every_float_is_read_exactly(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("floats") / "table.csv"
    path.write_text("a;b\n" + "".join(f"{value!r};0.5\n".replace(".", ",") for value in values))
    assert open_rows(path).collect().values[:, 0].tolist() == values


def test_reading_and_writing_do_not_import_pandas(penguins_path, tmp_path):
    script = """
import sys
from ellipsa.tables.opening import open_rows
from ellipsa.tables.formats.writing import table_writer
rows = open_rows(sys.argv[1], mixed=True)
with table_writer(sys.argv[2], layout=rows.layout) as writer:
    writer.write(rows.layout.fill(block := rows.collect(), block.values[::-1]))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, penguins_path, tmp_path / "out.csv"], check=True)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp949"])
def test_pieces_end_between_rows_wherever_they_are_cut(save, streamed, ending, encoding):
    notes = [f'메모 {"가" * (row % 7)}\n"{row}",' for row in range(300)]
    rows = ['{},"{}"'.format(row, note.replace('"', '""')) for row, note in enumerate(notes)]
    path = save(ending.join(["제목", "sep=,", "수량,메모", *rows, "Total,", ""]), encoding=encoding)
    block = open_rows(File(path, skip_rows=1, encoding=encoding), mixed=True).collect()
    assert block.values[:, 0].tolist() == list(range(300))
    assert block.cells()["메모"].to_pylist() == notes


def test_many_threads_hold_no_more_batches(save, streamed, monkeypatch):
    monkeypatch.setenv("ELLIPSA_NUM_THREADS", "16")
    monkeypatch.setattr(delimited, "BYTES_AT_ONCE", 3 * 500)
    started = []
    rows = open_rows(save("a,b\n" + "1.5,2.5\n" * 3000))
    for taken, _ in enumerate(rows.stream(lambda block: started.append(block.start))):
        time.sleep(0.001)
        assert len(started) <= taken + 3


def test_a_file_split_by_spaces_is_pointed_to_the_delimiter(save):
    path = save("a b\n" + "".join(f"{row}.5 x{row % 2}\n" for row in range(12)))
    with pytest.raises(EllipsaError, match="--delimiter"):
        open_rows(path, mixed=True)
    assert open_rows(File(path, delimiter=" "), mixed=True).schema.names == ("a", "b")
