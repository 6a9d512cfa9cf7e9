import csv
import datetime
import gzip
import os

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ellipsa import EllipsaError
from ellipsa.tables.file import File
from ellipsa.tables.formats import parquet_writer
from ellipsa.tables.formats.writing import EXTENSIONS, check_table_output, table_writer, with_columns
from ellipsa.tables.opening import open_rows

TEXT = 'code,mass,day,note\n007,1.50,2020-01-31,"a, ""b""\nc"\n012,NA,2020-02-01,\n013,-2e3,, d \n'


def sheet_of(path):
    return list(openpyxl.load_workbook(path).active.iter_rows())


def test_cells_are_written_as_they_were(save, tmp_path, copy):
    assert copy(save(TEXT), tmp_path / "out.csv").n_rows == 3
    assert (tmp_path / "out.csv").read_text() == TEXT
    copy(save(TEXT), tmp_path / "out.csv.gz")
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode() == TEXT


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_every_format_reads_back_the_same(extension, save, tmp_path, streamed, copy):
    source = save(TEXT + TEXT.partition("\n")[2] * 40)
    copy(source, target := tmp_path / f"out{extension}")
    before, after = (open_rows(path, mixed=True) for path in (source, target))
    assert repr(after.schema) == repr(before.schema)
    np.testing.assert_array_equal(after.collect().values, before.collect().values)


def test_typed_formats_get_numbers_and_dates_but_keep_codes(save, tmp_path, copy):
    copy(save(TEXT), tmp_path / "out.parquet")
    assert list(pq.read_table(tmp_path / "out.parquet").to_pylist()[0].values())[:3] == [
        "007",
        1.5,
        datetime.date(2020, 1, 31),
    ]
    copy(save(TEXT), tmp_path / "out.xlsx")
    assert [cell.value for cell in sheet_of(tmp_path / "out.xlsx")[1]][:3] == [
        "007",
        1.5,
        datetime.datetime(2020, 1, 31),
    ]


@pytest.mark.parametrize("extension", [".parquet", ".xlsx"])
def test_a_stray_word_survives_a_typed_format(extension, save, tmp_path, copy):
    copy(save("a,b\n1,1\noops,2\n3,3\n"), target := tmp_path / f"out{extension}")
    assert open_rows(target, keep_strays=True).collect().strays.texts == ["oops"]


def test_added_and_filled_numbers_are_spelled_like_the_file(save, tmp_path, copy):
    text = "price;n;day;kind\n1,50 €;3;25.12.2020;Ä\n;;;\n;NA;?;-\n2,25 €;4;01.02.2021;b\n"

    def fill(layout, block):
        filled = layout.fill(block, np.tile([1.987, 3.6, 18355.2, 1], (3, 1)))
        return with_columns(filled, pa.table({"p": [0.5, np.nan, 1e-20]}), "screen_")

    copy(File(save(text, encoding="cp1252"), encoding="cp1252"), tmp_path / "out.csv", fill)
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines() == [
        "\ufeffprice;n;day;kind;screen_p",
        "1,50 €;3;25.12.2020;Ä;0,5",
        "1,99 €;4;03.04.2020;Ä;",
        "2,25 €;4;01.02.2021;b;1e-20",
    ]


@pytest.mark.parametrize(
    ("example", "filled"),
    [
        ("12/25/2020", "04/03/2020"),
        ("1/25/20 3:04 PM", "4/3/20 6:00 AM"),
        ("25 December 2020", "03 April 2020"),
        ("2020-12-25T10:00:00+05:30", "2020-04-03T11:30:00+05:30"),
    ],
)
def test_a_filled_date_is_spelled_like_its_column(example, filled):
    rows = open_rows({"day": [example, None]}, mixed=True)
    assert rows.filled(lambda block: np.full((2, 1), 18355.25))["day"].to_pylist() == [example, filled]


def test_a_filled_file_comes_back_typed(save):
    table = open_rows(save("n,x,k\n1,,u\n,2.5,NA\n"), mixed=True).filled(lambda block: np.zeros((2, 3)))
    assert table.to_pydict() == {"n": [1, 0], "x": [0.0, 2.5], "k": ["u", "u"]}
    assert table["n"].type == pa.int64()


def test_formulas_are_made_harmless_and_counted(tmp_path):
    formulas = ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-1+f(2)", "\t=A1", "-A1"]
    harmless = [
        "-1.5",
        "+3",
        "-1,5e-3",
        "-$4",
        "-",
        "+1 555 0100",
        "+49 (0)30 1234-56",
        "+05:30",
        "- a point",
        "@name",
        "a=b",
        "<r>x</r>",
        "http://example.org",
    ]
    table = pa.table({"=name": formulas + harmless})
    for name in ("out.csv", "out.xlsx"):
        with table_writer(tmp_path / name) as writer:
            writer.write(table)
        assert writer.n_formulas == 7
    with open(tmp_path / "out.csv", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == [f"'{text}" for text in ["=name", *formulas]] + harmless
    cells = [row[0] for row in sheet_of(tmp_path / "out.xlsx")]
    assert [cell.value for cell in cells] == ["=name", *formulas, *harmless]
    assert {cell.data_type for cell in cells} == {"s"}


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_columns_of_any_type_are_written(extension, tmp_path):
    table = pa.table(
        {
            "when": pa.array([datetime.datetime(2020, 1, 1, 10), None], pa.timestamp("ns", "UTC")),
            "list": [[1, 2], None],
            "flag": [True, None],
            "big": [2**62 + 1, 1],
            "kind": pa.array(["u", "v"]).dictionary_encode(),
            "none": [None, None],
        }
    )
    with table_writer(target := tmp_path / f"out{extension}") as writer:
        writer.write(table[:0])
        writer.write(table)
    rows = open_rows(target, mixed=True)
    assert rows.collect().values[0, 0] == pytest.approx(18262 + 10 / 24, abs=1e-9)
    assert str(rows.collect().cells()["big"][0]) == str(2**62 + 1)


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError(28, "No space left on device")])
def test_a_failure_leaves_the_earlier_file_and_nothing_else(extension, failure, save, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_writer, "_ROW_GROUP_BYTES", 1)
    earlier = save("earlier", f"out{extension}")
    with pytest.raises((KeyboardInterrupt, EllipsaError)), table_writer(earlier) as writer:
        writer.write(pa.table({"a": [1.0]}))
        raise failure
    assert list(tmp_path.iterdir()) == [earlier]
    assert earlier.read_text() == "earlier"


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_full_disk_is_a_clear_error(extension, tmp_path, rng):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    table = pa.table({"a": rng.normal(size=20_000)})
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(EllipsaError, match="Could not write"), table_writer(tmp_path / f"out{extension}") as writer:
            writer.write(table)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_an_input_is_never_overwritten(save, tmp_path, copy):
    source = save(TEXT)
    (tmp_path / "soft.csv").symlink_to(source)
    os.link(source, tmp_path / "hard.csv")
    for name in ("table.csv", "soft.csv", "hard.csv", f"../{tmp_path.name}/table.csv"):
        with pytest.raises(EllipsaError, match="would overwrite the input"):
            copy(source, tmp_path / name)
    with pytest.raises(EllipsaError, match="would overwrite the input"):
        check_table_output(save("", "part.parquet"), [tmp_path])
    assert source.read_text() == TEXT


def test_a_replaced_file_keeps_its_permissions_and_links(save, tmp_path, copy):
    (earlier := save("earlier", "private.csv")).chmod(0o600)
    (tmp_path / "link.csv").symlink_to(earlier)
    copy(save(TEXT), tmp_path / "link.csv")
    assert (earlier.read_text(), earlier.stat().st_mode & 0o777) == (TEXT, 0o600)


def test_bad_outputs_are_refused_early(tmp_path):
    for name, message in (("out.doc", "format"), ("absent/out.csv", "does not exist"), ("", "is a folder")):
        with pytest.raises(EllipsaError, match=message):
            check_table_output(tmp_path / name)


def test_a_sheet_refuses_what_it_cannot_hold(tmp_path):
    for table in (pa.table({"a": ["x" * 40_000]}), pa.table({"a": pa.nulls(2**20)})):
        with pytest.raises(EllipsaError, match="Write CSV or Parquet"), table_writer(tmp_path / "out.xlsx") as writer:
            writer.write(table)


def test_added_names_never_clash():
    once = with_columns(pa.table({"a": [1]}), added := pa.table({"p": [2], "q": [3]}), "screen_")
    assert with_columns(once, added, "screen_").column_names == [
        "a",
        "screen_p",
        "screen_q",
        "screen_p_2",
        "screen_q_2",
    ]


def test_a_carried_column_of_a_workbook_has_one_type(save, tmp_path):
    others = "".join(f"{row % 7},{row}.25,10115\n" for row in range(200))
    source = save("x,total,postcode\n1,10.36,21275\n2,1998.0,01234\n3,7.50,98765\n" + others)
    rows = open_rows(source, mixed=True, ignore=["total", "postcode"])
    with table_writer(tmp_path / "out.xlsx", layout=rows.layout) as writer:
        writer.write(rows.collect().cells())
    cells = [[cell.value for cell in row[1:]] for row in sheet_of(tmp_path / "out.xlsx")[1:4]]
    assert cells == [[10.36, "21275"], [1998, "01234"], [7.5, "98765"]]
