"""JSON, Parquet, folders, pipes, and files that are no tables."""

import bz2
import datetime
import gzip
import io
import json
import os
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ellipsa import EllipsaError
from ellipsa.tables.file import EmptyTableError
from ellipsa.tables.formats import json_records, spool
from ellipsa.tables.formats.writing import table_writer, with_columns
from ellipsa.tables.opening import open_rows

RECORDS = [
    '{"x": 1.10, "id": 12345678901234567890, "more": {"k": [1.50, null]}}',
    '{"id": "007", "x": "n/a", "ok": true}',
    '{"x": 1.857, "ok": null}',
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl", "\n".join(RECORDS).encode()),
        ("t.csv", "\r\n\r\n".join(RECORDS).encode("utf-16")),
        ("t.json", ("\ufeff[\n" + ",\n".join(RECORDS) + "\n]\n").encode()),
        ("t.gz", gzip.compress("\n".join(RECORDS).encode())),
    ],
)
def test_json_records(save, cells_of, name, content):
    assert cells_of(save(content, name)) == {
        "x": ["1.10", "n/a", "1.857"],
        "id": ["12345678901234567890", "007", None],
        "more": ['{"k": [1.50, null]}', None, None],
        "ok": [None, "true", None],
    }


def test_a_key_that_comes_late_in_a_long_file(save, streamed, cells_of, copy, monkeypatch, tmp_path):
    monkeypatch.setattr(json_records, "BATCH_CELLS", 1)
    monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", 2000)
    records = [{"x": row + 0.5, "late": row if row > 300 else None, "n": {"a": [row]}} for row in range(350)]
    path = save("\n".join(json.dumps({k: v for k, v in each.items() if v is not None}) for each in records), "t.jsonl")
    copy(path, tmp_path / "out.jsonl")
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == records
    assert open_rows(path, mixed=True).layout.origin.where(349) == "line 350"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": 2,}\n', "Line 2 .* not a JSON record"),
        ('{"a": 1}\n3\n', "Line 2 .* no object"),
        ('{"a": {"0": 1}, "b": {"0": 2}}', "not a list of records"),
        ("[[1, 2], [3, 4]]", "no object"),
        ("[]", "no rows"),
        (b"%PDF-1.7\n", "a PDF document"),
        (b"<!DOCTYPE html>\n<p>Sign in, please</p>", "a web page"),
        (bz2.compress(b"a,b\n1,2\n"), "bzip2.*Unpack"),
        (pickle.dumps([1]), "pickle"),
        (b"ARROW1\0\0", "Feather"),
    ],
)
def test_another_kind_of_file_is_named(save, content, message):
    with pytest.raises(EllipsaError, match=message):
        open_rows(save(content, "t.json"))


def test_an_archive_is_no_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", "a,b\n1,2\n")
    with pytest.raises(EllipsaError, match="ZIP archive"):
        open_rows(tmp_path / "t.zip")


@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime.datetime(9999, 12, 31), None, datetime.datetime(2020, 1, 1)], pa.timestamp("us")),
        pa.array([1_600_000_000_123_456_789, None, 0], pa.timestamp("ns")),
    ],
)
def test_timestamps_of_96_bits(tmp_path, times):
    pq.write_table(
        pa.table({"t": times}), path := tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert open_rows(path, mixed=True).collect().cells()["t"].chunk(0) == times


def test_parquet_keeps_its_order_index_and_metadata(tmp_path, copy):
    grades = pd.Categorical(["mid", None, "lo"] * 4, ["lo", "mid", "hi"], ordered=True)
    frame = pd.DataFrame({"grade": grades, "x": np.arange(12) / 2}, pd.Index([5, 3, 9] * 4, name="sample"))
    frame.attrs["unit"] = "kg"
    frame.to_parquet(tmp_path / "in.parquet")

    def fill(layout, block):
        return with_columns(layout.fill(block, np.zeros_like(block.values)), pa.table({"p": np.ones(12)}))

    copy(tmp_path / "in.parquet", tmp_path / "out.parquet", fill)
    pd.testing.assert_frame_equal(out := pd.read_parquet(tmp_path / "out.parquet"), frame.fillna("lo").assign(p=1.0))
    assert out.attrs == frame.attrs


@pytest.mark.parametrize("extension", [".csv", ".tsv.gz", ".xlsx", ".jsonl", ".parquet"])
@pytest.mark.parametrize("pattern", ["", "*/day*"])
def test_a_folder_knows_which_rows_came_from_which_file(tmp_path, copy, extension, pattern):
    days = {2: {"x": [1.5, 2.5], "k": ["u", "v"]}, 3: {"x": [], "k": []}, 10: {"k": ["w"], "x": [3.5]}}
    (folder := tmp_path / "loads" / "shop=a%2Fb").mkdir(parents=True)
    for day, columns in days.items():
        with table_writer(folder / f"day{day}{extension}") as writer:
            writer.write(pa.table(columns))
    for name in ("README.md", "_SUCCESS", ".day2.crc", "~$day2.xlsx"):
        (folder / name).write_text("not a table")
    rows = open_rows(tmp_path / "loads" / pattern, mixed=True)
    origin, cells = rows.layout.origin, rows.collect().cells()
    assert (rows.collect().values[:, 0].tolist(), cells["k"].to_pylist()) == ([1.5, 2.5, 3.5], ["u", "v", "w"])
    assert pattern or cells["shop"].to_pylist() == ["a/b"] * 3
    assert [part.n_rows for part in origin.parts] == [2, 0, 1]
    assert origin.part_of(np.arange(3)).tolist() == [0, 0, 2]
    assert origin.where(2).endswith(f" {1 if extension in ('.jsonl', '.parquet') else 2} of {folder}/day10{extension}")
    copy(tmp_path / "loads" / pattern, tmp_path / "all.xlsx")
    assert open_rows(tmp_path / "all.xlsx", mixed=True).collect().values[:, 0].tolist() == [1.5, 2.5, 3.5]


def test_parts_go_by_their_contents(tmp_path):
    for name in ("000000_0", "1.PARQUET", "2.c000", "_3.parquet", "_metadata"):
        pq.write_table(pa.table({"x": [1.5]}), tmp_path / name)
    (tmp_path / "latest.parquet").symlink_to("2.c000")
    (tmp_path / "again").symlink_to(".")
    (tmp_path / "schema.json").write_text("{}")
    assert (rows := open_rows(tmp_path)).n_rows == 4
    assert "schema.json" in rows.notes[0]


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
def test_a_table_with_a_log_is_not_read_as_its_files(tmp_path, log):
    for name in (log, "data/0.parquet"):
        (tmp_path / name).parent.mkdir()
        pq.write_table(pa.table({"x": [1.5]}), tmp_path / name)
    for path in (tmp_path, tmp_path / "data" / "*.parquet"):
        with pytest.raises(EllipsaError, match="deleted or replaced"):
            open_rows(path)


def test_files_that_are_not_one_table(save, tmp_path):
    save("a,b\n", "0.csv")
    with pytest.raises(EmptyTableError):
        open_rows(tmp_path)
    save("a,c\n1,2\n", "1.csv")
    with pytest.raises(EllipsaError, match="only one has b, c"):
        open_rows(tmp_path)
    save('{"a": 1}', "2.jsonl")
    with pytest.raises(EllipsaError, match="mixes formats"):
        open_rows(tmp_path)


def test_a_long_number_is_not_rounded_to_match_another_part(tmp_path):
    pq.write_table(pa.table({"x": [2**60 + 1]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"x": [0.5]}), tmp_path / "1.parquet")
    with pytest.raises(EllipsaError, match="differs in its types"):
        open_rows(tmp_path)


def test_standard_input_is_read_as_often_as_needed(monkeypatch, streamed):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a,b\n" + b"1,2\n" * 900))))
    rows = open_rows("-")
    assert [rows.reduce(lambda block: block.values.sum()) for _ in range(2)] == [2700, 2700]
    assert rows.layout.origin.title == "standard input"


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_a_pipe():
    reader, writer = os.pipe()
    with open(reader):
        with open(writer, "w") as stream:
            stream.write("a,b\n1,2\n")
        assert open_rows(f"/dev/fd/{reader}").n_rows == 1


@pytest.mark.parametrize("extension", [".csv", ".parquet"])
def test_a_file_rewritten_with_as_many_rows_is_refused(tmp_path, streamed, extension):
    def write(value):
        with table_writer(path) as writer:
            writer.write(pa.table({"a": [value] * 900}))
        os.utime(path, (value, value))

    path = tmp_path / f"t{extension}"
    write(1)
    rows = open_rows(path)
    write(2)
    with pytest.raises(EllipsaError, match="changed while"):
        rows.collect()
