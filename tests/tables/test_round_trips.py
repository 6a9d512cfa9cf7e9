"""A cell that was not asked about comes out with the value that it went in with, from any format to any other.

Other libraries write each input and read each output.
"""

import contextlib
import csv
import datetime
import gzip
import json
import sqlite3
import subprocess
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.escape import unescape

from ellipsa.tables.formats.writing import EXTENSIONS

N_ROWS = 24
TEXTS = {
    "version": ["1.10", "1.1", "1.9"],
    "code": ["007", "120", "0"],
    "account": ["1234567890123456789", "9999999999999999999", "12"],
    "phone": ["+1 555 0100", "+49 (0)30 1234-56", "-"],
    "mobile": ["+15550100123", "+15550100124", "+15550100199"],
    "fine": ["0.12345678901234567891", "2.5", "3.5"],
    "weight": ["12 kg", "3.5 kg", "7 kg"],
    "stray": ["1", "2", "3", "about 4"],
    "nanos": ["2020-01-01 10:00:00.123456789", "2021-03-04 05:06:07.000000001"],
    "zoned": ["2020-01-01T10:00:00+02:00", "2020-06-01T10:00:00-05:30"],
    "words": ['a, "b"\nc', " é서울 ", "TRUE", "<r>x</r>", "_x0041_", "a\tb", "'q", "NA"],
}


def table(rng):
    """Text that looks like something else, and numbers and dates that have every digit."""
    columns = {name: [str(each) for each in rng.permutation(np.resize(cells, N_ROWS))] for name, cells in TEXTS.items()}
    start = datetime.datetime(1890, 1, 1)
    columns["float"] = (rng.normal(size=N_ROWS) * 10.0 ** rng.integers(-30, 30, N_ROWS)).tolist()
    columns["whole"] = rng.integers(-(10**14), 10**14, N_ROWS).tolist()
    columns["long"] = rng.integers(2**60, 2**63, N_ROWS).tolist()
    columns["micros"] = [
        start + datetime.timedelta(microseconds=each) for each in rng.integers(0, 2**57, N_ROWS).tolist()
    ]
    columns["day"] = [start.date() + datetime.timedelta(each) for each in rng.integers(0, 10**5, N_ROWS).tolist()]
    return {name: [None if rng.random() < 0.1 else cell for cell in cells] for name, cells in columns.items()}


def write(path, columns):
    rows = list(zip(*columns.values(), strict=True))
    if path.suffix == ".parquet":
        pq.write_table(pa.table(columns), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(dict(zip(columns, row, strict=True)), default=str) + "\n" for row in rows))
    elif path.suffix == ".db":
        with contextlib.closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(f"CREATE TABLE t ({', '.join(columns)})")
            cells = [[str(cell) if isinstance(cell, datetime.date) else cell for cell in row] for row in rows]
            connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(columns))})", cells)
    elif path.suffix == ".xlsx":
        # openpyxl rounds to 16 digits, and does not escape what looks like an escape.
        columns["float"] = [cell and float(f"{cell:.16g}") for cell in columns["float"]]
        columns["words"] = [cell and cell.replace("_x", "x") for cell in columns["words"]]
        columns["day"] = [cell and max(cell, datetime.date(1901, 1, 1)) for cell in columns["day"]]
        texts = {name: [cell and str(cell) for cell in columns[name]] for name in ("long", "micros")}
        book = openpyxl.Workbook()
        for row in (list(columns), *zip(*(columns | texts).values(), strict=True)):
            book.active.append(row)
        book.save(path)
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t" if ".tsv" in path.name else ",").writerows([list(columns), *rows])


def read(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    if path.suffix == ".jsonl":
        records = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
        return {name: [record[name] for record in records] for name in records[0]}
    if path.suffix == ".xlsx":
        cells = openpyxl.load_workbook(path).active.values
        names, *rows = ([unescape(cell) if isinstance(cell, str) else cell for cell in row] for row in cells)
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="", encoding="utf-8") as file:
            names, *rows = csv.reader(file, delimiter="\t" if ".tsv" in path.name else ",")
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def same(before, after):
    if before is None or after in (None, ""):
        return before is None and after in (None, "")
    if isinstance(before, datetime.date):
        return np.datetime64(str(after), "us") == np.datetime64(before, "us")
    if isinstance(before, float):
        return float(after) == before
    return Decimal(after) == before if isinstance(before, int) else str(after) == before


@pytest.mark.parametrize("target", EXTENSIONS)
@pytest.mark.parametrize("source", [*EXTENSIONS, ".db"])
def test_every_pair_of_formats(source, target, tmp_path, copy):
    seed = [*EXTENSIONS, ".db"].index(source), EXTENSIONS.index(target)
    write(tmp_path / f"in{source}", columns := table(np.random.default_rng(seed)))
    for ignore in ([], list(columns)[:-1]):
        copy(tmp_path / f"in{source}", tmp_path / f"out{target}", ignore=ignore)
        out = read(tmp_path / f"out{target}")
        assert list(out) == list(columns)
        pairs = ((name, *pair) for name in columns for pair in zip(columns[name], out[name], strict=True))
        assert [(name, before, after) for name, before, after in pairs if not same(before, after)] == []


def test_a_late_cell_decides_the_type_of_its_whole_column(save, streamed, copy, tmp_path):
    text = "a,b,c,d\n" + "1,2,2020-01-01,\n" * 300 + "1.5,2.00000000000000000001,2020-01-01 10:00:00.000001,4\n"
    copy(save(text), tmp_path / "out.parquet")
    out = pq.read_table(tmp_path / "out.parquet")
    assert out.schema.types == [pa.float64(), pa.string(), pa.timestamp("us"), pa.int64()]
    assert [str(cell) for cell in out.to_pylist()[-1].values()] == text.splitlines()[-1].split(",")


def test_types_that_a_sheet_lacks(tmp_path, copy):
    columns = {
        "price": pa.array([Decimal("12.50"), Decimal("12345678901234567.89")]),
        "time": pa.array([1_600_000_000_123_000_000, 1_600_000_000_123_456_789], pa.timestamp("ns")),
        "span": pa.array([90 * 10**9, 1], pa.duration("ns")),
        "clock": pa.array([3600 * 10**9, 1], pa.time64("ns")),
        "bytes": pa.array([b"\xff", None], pa.binary_view()),
        "times": pa.array([[1], None], pa.list_(pa.timestamp("ns"))),
    }
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    script = """
from ellipsa.tables.opening import open_rows
from ellipsa.tables.formats.writing import table_writer
rows = open_rows("in.parquet", mixed=True)
for name in ("out.xlsx", "out.csv", "out.jsonl"):
    with table_writer(name, layout=rows.layout) as writer:
        writer.write(rows.collect().cells().take([0, 1]))
"""
    (tmp_path / "pandas.py").write_text("raise ImportError")
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    assert read(tmp_path / "out.xlsx") == {
        "price": (12.5, "12345678901234567.89"),
        "time": (datetime.datetime(2020, 9, 13, 12, 26, 40, 123000), "2020-09-13 12:26:40.123456789"),
        "span": (datetime.timedelta(seconds=90), "0.000000001"),
        "clock": (datetime.time(1), "00:00:00.000000001"),
        "bytes": ("\\xff", None),
        "times": ('["1970-01-01 00:00:00.000000001"]', None),
    }
    assert read(tmp_path / "out.csv")["span"] == ("90", "0.000000001")
