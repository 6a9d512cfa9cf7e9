"""The tests of PostgreSQL need ELLIPSA_TEST_POSTGRES, the address of a server to write to. `.ci/run` starts one."""

import contextlib
import datetime
import os
import sqlite3
import urllib.parse
import zipfile

import openpyxl
import pyarrow.parquet as pq
import pytest

import ellipsa as el
from ellipsa.cli import main
from ellipsa.tables.formats import sql
from ellipsa.tables.opening import open_rows
from ellipsa.tables.urls import without_password

PASSWORD = "hush_a/hush_b@hush_c?x"


@pytest.fixture
def shop(tmp_path):
    with contextlib.closing(sqlite3.connect(path := tmp_path / "a shop?.db")) as connection, connection:
        connection.execute('CREATE TABLE "Order ""lines""" (price REAL, code TEXT, n INTEGER, photo BLOB)')
        rows = [(1234.56789012, "1007", 2**62 + 1, b"\xff")] * 150 + [("n/a", "1.10", None, None)]
        connection.executemany('INSERT INTO "Order ""lines""" VALUES (?, ?, ?, ?)', rows)
    return path


def test_sqlite_cells_keep_their_values(shop, cells_of, copy, tmp_path, monkeypatch):
    monkeypatch.setattr(sql, "BATCH_CELLS", 1)
    for source in (shop, f"sqlite:///{shop}", el.Database(shop, table='order "lines"')):
        assert cells_of(source)["price"] == ["1234.56789012"] * 150 + ["n/a"]
    copy(shop, tmp_path / "out.parquet")
    first = pq.read_table(tmp_path / "out.parquet").to_pylist()[0]
    assert first == {"price": 1234.56789012, "code": "1007", "n": 2**62 + 1, "photo": b"\xff"}
    with pytest.raises(el.EllipsaError, match="overwrite"):
        os.symlink(shop, tmp_path / "link.csv")
        copy(f"sqlite:///{shop}", tmp_path / "link.csv")


def test_sqlite_is_only_read(shop, cells_of, tmp_path):
    before = shop.read_bytes()
    assert cells_of(el.Database(shop, query="SELECT 1.5 AS x -- one row\n;")) == {"x": ["1.5"]}
    for options, message in (
        ({"query": 'DELETE FROM "Order ""lines""" RETURNING *'}, "one SELECT"),
        ({"query": f"VACUUM INTO '{tmp_path}/copy.db'"}, "one SELECT"),
        ({"query": "SELECT 1 AS x WHERE 0"}, "no rows"),
        ({"table": "orders"}, "no table 'orders'. Choose from Order"),
    ):
        with pytest.raises(el.EllipsaError, match=message):
            open_rows(el.Database(shop, **options))
    with pytest.raises(el.EllipsaError, match="no file"):
        open_rows(f"sqlite:///{tmp_path}/absent.db")
    assert (list(tmp_path.iterdir()), shop.read_bytes()) == ([shop], before)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://me:p@s/s?:w@host:5432/db", "postgresql://me:***@host:5432/db"),
        ("postgresql://me:1234@host/db?sslmode=require", "postgresql://me:***@host/db?sslmode=require"),
        (
            "postgres://host:5432/db?user=me@work&password=x%40y&a=b",
            "postgres://host:5432/db?user=me@work&password=***&a=b",
        ),
        ("postgresql://me@host:5432/db", "postgresql://me@host:5432/db"),
        ("postgresql://me:pw@host/db?password=a@b", "postgresql://me:***@host/db?password=***"),
    ],
)
def test_a_password_is_not_shown(url, shown):
    assert without_password(url) == str(el.Database(url)) == shown
    assert repr(el.Database(url)) == f"Database(path={shown!r})"


@pytest.fixture(scope="module")
def server():
    """The address of a new database, for an owner whose password needs escaping."""
    dbapi = pytest.importorskip("adbc_driver_postgresql.dbapi")
    if not (url := os.environ.get("ELLIPSA_TEST_POSTGRES")):
        pytest.skip("ELLIPSA_TEST_POSTGRES is not set")
    name = f"ellipsa_{os.getpid()}"
    host = urllib.parse.urlsplit(url).netloc.rpartition("@")[2]
    own = f"postgresql://{name}:{urllib.parse.quote(PASSWORD, safe='')}@{host}/{name}"

    def run(address, *statements):
        with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.adbc_statement.set_sql_query(statement)
                cursor.adbc_statement.execute_update()

    run(url, f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'", f"CREATE DATABASE {name} OWNER {name}")
    run(
        own,
        "CREATE TYPE mood AS ENUM ('low', 'high')",
        "CREATE SCHEMA other",
        "CREATE SEQUENCE counter",
        """CREATE TABLE orders AS SELECT (n % 50 + 0.125)::numeric(9, 3) AS price, sin(n) AS wave, n % 3 = 0 AS paid
           FROM generate_series(1, 3000) AS n""",
        """CREATE TABLE other."All Types" AS SELECT 1.250::numeric AS price, 12345678901234567890.5 AS long,
           9007199254740993 AS big, '1007'::text AS code, 'high'::mood AS mood, '12.5'::money AS cash,
           'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid AS key, '{"a": 1}'::jsonb AS extra, ARRAY[1.5, 2] AS list,
           '1 day'::interval AS span, '9999-12-31'::date AS day, 'infinity'::timestamp AS never,
           '2020-01-01 10:00:00.123456+02'::timestamptz AS moment, '10:30'::time AS clock, 'ab'::char(2) AS short""",
    )
    yield f"postgresql://{name}:{PASSWORD}@{host}/{name}"
    run(url, f"DROP DATABASE {name}", f"DROP ROLE {name}")


def test_postgres_types(server, cells_of, copy, tmp_path):
    source = el.Database(server, table="other.All Types")
    assert {name: cells[0] for name, cells in cells_of(source).items()} == {
        "price": "1.250",
        "long": "12345678901234567890.5",
        "big": 9007199254740993,
        "code": "1007",
        "mood": "high",
        "cash": "12.50",
        "key": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "extra": '{"a": 1}',
        "list": "{1.5,2}",
        "span": "1 day",
        "day": datetime.date(9999, 12, 31),
        "never": "infinity",
        "moment": datetime.datetime(2020, 1, 1, 8, 0, 0, 123456, datetime.UTC),
        "clock": datetime.time(10, 30),
        "short": "ab",
    }
    copy(source, tmp_path / "out.xlsx")
    row = [cell.value for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]]
    assert row[:6] == [1.25, "12345678901234567890.5", "9007199254740993", "1007", "high", 12.5]


def test_postgres_is_read_once_and_in_batches(server, streamed, monkeypatch):
    monkeypatch.setattr(sql, "_BATCH_BYTES", 5000)
    rows = open_rows(el.Database(server, query="SELECT price, random() FROM public.orders;"))
    assert rows.reduce(lambda block: 1) > 3
    first, second = (rows.collect().values for _ in range(2))
    assert (first == second).all()
    assert first[:, 0].sum() == 60 * (sum(range(50)) + 50 * 0.125)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query": "SELECT nextval('counter')"}, "read-only transaction"),
        ({"query": "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone"}, "one SELECT"),
        ({"query": "SELECT 1) AS a; COMMIT; DROP TABLE orders; SELECT * FROM (SELECT 1"}, "one SELECT"),
        ({"query": "SELECT 1 / (3000 - n) AS x FROM generate_series(1, 3000) AS n"}, "division by zero"),
        ({"query": "SELECT price, price FROM orders"}, "repeated column names"),
        ({"query": "SELECT * FROM orders WHERE false"}, "no rows"),
        ({"table": "orders; DROP TABLE orders"}, "no table"),
        ({}, "Choose from other.All Types, orders"),
    ],
)
def test_postgres_is_only_read(server, options, message):
    with pytest.raises(el.EllipsaError, match=message) as caught:
        open_rows(el.Database(server, **options))
    assert "hush_" not in str(caught.value)
    assert open_rows(el.Database(server, table="orders")).n_rows == 3000


def test_no_message_report_or_model_has_the_password(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    query = ["--query", "SELECT * FROM orders LIMIT 80", "--quiet"]
    assert main(["fit", server, "-o", "m.ellipsa", "--report", "fit.html", "--json", *query]) == 0
    assert main(["screen", server, f"--against={server}", "-o", "o.csv", "--report", "screen.html", *query]) == 0
    assert main(["screen", server.replace("hush_a", "hush_wrong"), *query]) == 2
    assert main(["screen", server, server]) == 2
    assert main([server]) == 2
    assert main(["screen", server.replace("postgresql", "mysql")]) == 2
    out, err = capsys.readouterr()
    assert "password authentication failed" in err
    with zipfile.ZipFile("m.ellipsa") as model:
        kept = [*map(model.read, model.namelist()), *(path.read_bytes() for path in tmp_path.glob("*.html"))]
    assert not any(b"hush_" in text for text in [out.encode(), err.encode(), *kept])
