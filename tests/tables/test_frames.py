import datetime
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ellipsa.errors import EllipsaError
from ellipsa.tables.coding import decode_rows, decode_value, describe_value, encode_value
from ellipsa.tables.editing import replace_cells
from ellipsa.tables.opening import open_rows
from ellipsa.tables.schema import Column, Schema

NAN = np.nan
MIXED = {
    "size": [1.5, None, 3.25, 4.0],
    "count": [1, 2, None, 4],
    "kind": ["b", " A", None, "A"],
    "day": [datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 11), datetime.date(1969, 12, 31)],
    "flag": [True, False, True, None],
}
ENCODED = [[1.5, 1, 1, 1, 1], [NAN, 2, 0, NAN, 0], [3.25, NAN, NAN, 10, 1], [4, 4, 0, -1, NAN]]
LIBRARIES = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])


def values_of(table, **options):
    return open_rows(table, **options).collect().values


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, np.asarray(expected, float))


@LIBRARIES
def test_every_kind_of_column_is_encoded(make):
    rows = open_rows(make(MIXED), mixed=True)
    assert [column.kind for column in rows.schema.columns] == ["number", "number", "category", "date", "category"]
    assert rows.schema.columns[2].levels == ("A", "b")
    assert rows.schema.columns[4].levels == (False, True)
    assert_same(rows.collect().values, ENCODED)
    assert not rows.collect().complete


@LIBRARIES
def test_results_come_back_in_the_callers_library(make):
    table = make(MIXED)
    rows = open_rows(table, mixed=True)
    assert type(rows.frame(lambda block: pa.table({"first": block.values[:, 0]}))) is type(table)
    filled = rows.filled(lambda block: np.ones_like(block.values))
    assert type(filled) is type(table)
    assert_same(values_of(filled, like=rows.schema), np.nan_to_num(ENCODED, nan=1))


def test_pandas_keeps_its_index_labels_and_types():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None, 3], "Int64"),
            "c": pd.Categorical(["x", None, "y"], ["y", "x", "unused"], ordered=True),
            "o": [1.5, "n/a", "2.5"],
            "t": pd.to_datetime(["2020-01-01 10:00", None, "2020-01-03 00:00"]).tz_localize("Europe/Paris"),
            7: np.array([0.1, NAN, 0.3], np.float32),
        },
        index=["p", "q", "r"],
    )
    before = frame.copy()
    rows = open_rows(frame, mixed=True)
    filled = rows.filled(lambda block: np.tile([2.4, 1, 2.0, 18263.5, 0.2], (3, 1)))
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(filled.drop("q"), frame.drop("q"))
    assert filled.loc["q"].tolist() == [2, "x", "2.0", pd.Timestamp("2020-01-02 12:00Z"), np.float32(0.2)]
    assert rows.frame(lambda block: pa.table({"a": block.values[:, 0]})).index.tolist() == ["p", "q", "r"]


def test_bins_and_durations_are_filled():
    frame = pd.DataFrame({"bin": pd.cut([1, NAN, 5], [0, 3, 6]), "wait": pd.to_timedelta([1, None, 3], "min")})
    filled = open_rows(frame, mixed=True).filled(lambda block: np.tile([1, 120.0], (3, 1)))
    assert filled.dtypes.equals(frame.dtypes)
    assert filled.iloc[1].tolist() == [pd.Interval(3, 6), pd.Timedelta(minutes=2)]


def test_polars_keeps_its_types():
    frame = pl.DataFrame(
        {"k": pl.Series(["v", None, "u"], dtype=pl.Enum(["v", "u"])), "n": pl.Series([1, None, 3], dtype=pl.UInt8)}
    )
    filled = open_rows(frame, mixed=True).filled(lambda block: np.tile([0, 300.0], (3, 1)))
    assert (filled.schema, filled.row(1)) == (frame.schema, ("v", 255))


@pytest.mark.parametrize("layout", ["one block", "a block per column", "polars"])
def test_a_large_frame_of_numbers_is_not_copied(layout, rng):
    values = rng.normal(size=(400_000, 8))
    columns = {f"c{index}": values[:, index].copy() for index in range(8)}
    frame = pl.DataFrame(columns) if layout == "polars" else pd.DataFrame(columns, copy=layout == "one block")
    open_rows(frame).reduce(lambda block: 0)
    tracemalloc.start()
    rows = open_rows(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 10
    assert_same(rows.map(lambda block: block.values), values)
    assert_same(
        rows.sample(50, np.random.default_rng(1)).values, open_rows(values).sample(50, np.random.default_rng(1)).values
    )


def test_arrays_of_every_form():
    assert values_of([1, 2, 3]).shape == (3, 1)
    assert values_of([1, 2, 3], like=Schema.of_numbers(3)).shape == (1, 3)
    assert_same(values_of([[1, None], [2, 3]]), [[1, NAN], [2, 3]])
    assert_same(values_of(np.ma.masked_equal([[1, 9], [2, 3]], 9)), [[1, NAN], [2, 3]])
    assert_same(values_of(np.array([[True], [False]])), [[1], [0]])
    assert_same(values_of([[1, "a"], [NAN, "b"]], mixed=True), [[1, 0], [NAN, 1]])
    assert open_rows(np.zeros(2, [("a", "f4"), ("b", "i2")])).schema.names == ("a", "b")
    assert open_rows(pd.Series([1.0, 2.0], name="a")).schema.names == ("a",)
    assert_same(values_of(pd.Series({"b": 1, "a": 2}), like=Schema.of_numbers(2, "ab")), [[2, 1]])
    assert_same(values_of([{"a": 1, "b": 2}, {"b": 3}]), [[1, 2], [NAN, 3]])
    assert values_of(np.empty((0, 3))).shape == (0, 3)


def test_an_array_is_filled_as_an_array():
    table = np.array([[1.1, NAN, 7], [NAN, 2.2, NAN]], np.float32)
    for ignore, last in (((), 5), ([2], NAN)):
        filled = open_rows(table, ignore=ignore).filled(lambda block: np.full(block.values.shape, 5.0))
        np.testing.assert_array_equal(filled, np.array([[1.1, 5, 7], [5, 2.2, last]], np.float32), strict=True)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([[1, 2], [3]], {}, "differ in length"),
        (np.zeros((2, 2, 2)), {}, "shape"),
        (None, {}, "NoneType"),
        (np.ones((2, 2), complex), {}, "real number"),
        (np.zeros((2, 0)), {}, "No column"),
        ([[1, 2], [3, np.inf]], {}, "Row 1, column x1 is infinite"),
        ({"a": ["x", "y"]}, {}, "Column a .* holds text"),
        ({"a": ["1", "2", "oops"]}, {}, "Row 2, column a holds 'oops'"),
        (pd.DataFrame([[1.0, 2.0]], columns=["a", "a"]), {}, "repeated column names: a"),
        ({"a": [1.0]}, {"ignore": ["b"]}, "no column 'b'"),
        ({"a": [1.0]}, {"like": Schema.of_numbers(2, "ab")}, "needs b"),
        ([[1.0, 2, 3]], {"like": Schema.of_numbers(2, "ab")}, "has 3 columns"),
        ([1, 2], {"weights": [1, -1]}, "Row 1 has weight -1"),
        ([1, 2], {"weights": [1, NAN]}, "Row 1 has weight nan"),
        ([1, 2], {"weights": [0, 0]}, "Every weight is zero"),
        ([1, 2], {"weights": [1]}, "one value per row"),
        ({"a": [1, 2], "w": [1, -2]}, {"weights": "w"}, "Row 1 has weight -2"),
        ([1, 2], {"target": ["a", None], "target_kind": "category"}, "Row 1 has no class label"),
        ([1, 2], {"target": ["a", NAN], "target_kind": "category"}, "Row 1 has no class label"),
        ([1, 2], {"target": [NAN, 1], "target_kind": "category"}, "Row 0 has no class label"),
        ([1, 2], {"target": ["a", "z"], "target_kind": Column("y", "category", ("a",))}, "Row 1.*'z'"),
        ({"a": np.arange(250_001)}, {"categorical": ["a"], "mixed": True}, "too many distinct"),
    ],
)
def test_bad_input_names_its_cause(table, options, message):
    with pytest.raises(EllipsaError, match=message):
        values_of(table, **options)


@pytest.mark.parametrize("repeats", [1, 600])
@pytest.mark.parametrize("labels", [[7, 2, 7], [-1, 5, -1], [0.5, 2.0, 0.5], ["b", "B", "b"], [True, False, True]])
def test_classes_keep_their_type_and_are_sorted(labels, repeats):
    rows = open_rows(np.zeros(3 * repeats), target=labels * repeats, target_kind="category")
    assert rows.target.levels == tuple(sorted(set(labels)))
    assert {type(level) for level in rows.target.levels} == {type(labels[0])}
    assert [rows.target.levels[int(code)] for code in rows.collect().target] == labels * repeats


@pytest.mark.parametrize("target", ["y", ["b", None, "a"]])
def test_a_target_of_any_kind_may_have_gaps(target, rng):
    rows = open_rows({"x": [1, 2, 3], "y": ["b", None, "a"]}, mixed=True, target=target, target_kind="auto")
    assert_same(rows.collect().target, [1, NAN, 0])
    labelled = rows.transformed(lambda block: replace(block, weights=np.isfinite(block.target) * 1.0))
    assert labelled.sample(9, rng).cells()["x"].to_pylist() == [1, 3]


def test_weights_and_target_by_name():
    rows = open_rows({"w": [1, 0, 2], "a": [1.0, 2, 3], "y": [5, None, 7]}, weights="w", target="y", target_kind="auto")
    block = rows.collect()
    assert rows.schema.names == ("a",)
    assert_same(block.weights, [1, 0, 2])
    assert_same(block.target, [5, NAN, 7])
    assert_same(rows.sample(5, np.random.default_rng(0)).values, [[1], [3]])


def test_a_new_table_is_matched_to_the_model():
    schema = open_rows(
        {"id": [5, 6], "a": [1.0, 2.0], "k": [2007, 2008]}, mixed=True, ignore="id", categorical="k"
    ).schema
    schema = pickle.loads(pickle.dumps(schema))
    assert_same(values_of({"K": ["2008"], "extra": ["x"], "a": [3]}, like=schema), [[3, 1]])
    assert_same(values_of([[3, 2008]], like=schema), [[3, 1]])
    assert_same(values_of([[9, 3, 2008]], like=schema), [[3, 1]])
    assert_same(values_of({"a": [3], "k": [2007]}, like=schema, ignore=["a"]), [[NAN, 0]])
    block = open_rows({"a": ["1", "high"], "k": [1999, 2007]}, like=schema, keep_strays=True).collect()
    assert_same(block.values, [[1, NAN], [NAN, 0]])
    assert list(zip(*block.strays, strict=True)) == [(0, 1, "1999"), (1, 0, "high")]


def test_labels_are_carried_and_reported():
    table = {
        "name": [f"bird {index}" for index in range(12)],
        "code": [f"{index:03}" for index in range(12)],
        "row_id": np.arange(12),
        "nested": pa.array([[1]] * 12),
        "street": [f"{index} {name}" for index, name in enumerate(["Main", "High", "Park"] * 4)],
        "region": ["NA", "EU", "AS", "SA"] * 3,
        "x": np.arange(12.0),
    }
    rows = open_rows(table, mixed=True)
    roles = ["text", "identifier", "identifier", "text", "text", "category", "number"]
    assert [reading.role for reading in rows.layout.readings] == roles
    assert "NA" in rows.schema.columns[0].levels
    assert all(f" {name} (" in rows.notes[0] for name in ("name", "code", "row_id", "nested", "street"))
    assert rows.collect().cells().column_names == list(table)


def test_strays_and_cells_follow_their_rows(rng):
    cells = [str(index + 0.5) for index in range(10_000)]
    cells[5] = cells[7000] = "oops"
    rows = open_rows({"b": np.ones(10_000), "a": cells}, keep_strays=True).select(["a"])
    found = rows.reduce(lambda block: [] if block.strays is None else list(block.start + block.strays.rows))
    assert found == [5, 7000]
    sample = rows.sample(9_999, rng)
    assert [sample.cells()["a"][int(row)].as_py() for row in sample.strays.rows] == ["oops", "oops"]
    assert sample.strays.columns.tolist() == [0, 0]


def test_single_values_go_there_and_back():
    number, day, year = Column("n"), Column("d", "date"), Column("y", "category", (2007, 2008))
    assert encode_value(number, "1,234.5") == encode_value(number, 1234.5) == 1234.5
    for spelling in ("1970-01-11", "11 Jan 1970", datetime.date(1970, 1, 11), np.datetime64("1970-01-11")):
        assert encode_value(day, spelling) == 10
    assert encode_value(year, "2008") == encode_value(year, 2008.0) == 1
    assert decode_value(day, 10) == datetime.date(1970, 1, 11)
    assert [describe_value(*each) for each in ((number, 37500.0), (number, 3712.3, 2), (day, 0.5), (year, 1))] == [
        "37500",
        "3700",
        "1970-01-01 12:00:00",
        "2008",
    ]
    for column, value in ((number, "x"), (number, np.inf), (day, "03/04/2020"), (year, 1999), (number, [1, 2])):
        with pytest.raises(EllipsaError, match=f"Column {column.name} cannot be"):
            encode_value(column, value)


def test_encoded_rows_become_typed_columns():
    schema = open_rows(MIXED, mixed=True).schema
    table = decode_rows(schema, np.array(ENCODED, float), whole=["count", "day"])
    assert table.to_pydict() == MIXED | {"kind": ["b", "A", None, "A"]}
    assert table["count"].type == pa.int64()


def test_the_names_that_polars_makes_up_do_not_mark_a_saved_index():
    counts = np.random.default_rng(0).permutation(60).reshape(20, 3)
    assert open_rows(pl.DataFrame(counts), mixed=True).schema.names == ("column_0", "column_1", "column_2")


@pytest.mark.parametrize("form", [np.array, lambda labels: np.repeat(labels, 2)[::2], pd.Series, pl.Series, list])
def test_many_text_labels_beside_a_table(form):
    labels = ["나", "bb", "a"] * 500
    rows = open_rows(np.zeros(1500), target=form(labels), target_kind="category")
    assert rows.target.levels == ("a", "bb", "나")
    assert rows.collect().target.tolist() == [2, 1, 0] * 500


def filled_with_zeros(frame):
    return open_rows(frame, mixed=True).filled(lambda block: np.zeros_like(block.values))


def test_sparse_columns_and_attributes_come_back():
    frame = pd.DataFrame({"x": pd.arrays.SparseArray([1.5, np.nan, 2.5]), "n": pd.arrays.SparseArray([0, 0, 3])})
    frame.attrs["unit"] = "kg"
    pd.testing.assert_frame_equal(out := filled_with_zeros(frame), frame.assign(x=pd.arrays.SparseArray([1.5, 0, 2.5])))
    assert out.attrs == frame.attrs


def test_polars_types_that_arrow_lacks():
    things = [range(1), range(2), range(3)]
    frame = pl.DataFrame(
        {
            "thing": pl.Series(things, dtype=pl.Object),
            "wide": pl.Series([1, None, 3], dtype=pl.Int128),
            "huge": pl.Series([2**100, 2**100 + 1, 2**100], dtype=pl.Int128),
            "grade": pl.Series(["hi", None, "lo"], dtype=pl.Enum(["lo", "mid", "hi"])),
        }
    )
    out = filled_with_zeros(frame)
    assert out.schema == frame.schema
    assert out.to_dict(as_series=False) == frame.to_dict(as_series=False) | {
        "wide": [1, 0, 3],
        "grade": ["hi", "lo", "lo"],
    }


def test_an_arrow_table_keeps_its_views_and_metadata():
    table = pa.table({"x": [1.5, None], "raw": pa.array([b"a", b"\xff"], pa.binary_view())}, metadata={"by": "me"})
    assert filled_with_zeros(table).schema.equals(table.schema, check_metadata=True)


def test_a_replaced_cell_takes_the_type_of_its_column():
    frame = pd.DataFrame(
        {
            "n": [1, 2],
            "gone": [1, 2],
            "grade": pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"], ordered=True),
            "day": pd.to_datetime(["2020-01-01", "2020-01-02"], utc=True),
            "note": ["a", "b"],
        }
    )
    rows = open_rows(frame, mixed=True)
    cells = rows.collect().cells()
    for name, text in {"n": str(2**62 + 1), "gone": None, "grade": "mid", "day": "2021-03-04", "note": None}.items():
        cells = replace_cells(cells, name, [1], [text])
    out = rows.library.restore(cells)
    assert (out.n[1], out.grade[1], out.day[1]) == (2**62 + 1, "mid", pd.Timestamp("2021-03-04", tz="UTC"))
    assert out.iloc[1].isna().tolist() == [False, True, False, False, True]
    assert out.drop(columns="gone").dtypes.equals(frame.drop(columns="gone").dtypes)
    with pytest.raises(EllipsaError, match=r"'1\.5' is not one"):
        replace_cells(cells, "n", [0], ["1.5"])
