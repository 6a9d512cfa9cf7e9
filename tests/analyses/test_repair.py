import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ellipsa as el


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "town": ["Leeds", "Lseds", "York", None, "York", "Leeds"] * 5,
            "rooms": [2, 3, 40, 2, 1, 3] * 5,
            "rent": [700.5, 810.0, np.nan, 650.25, 5500.0, 905.0] * 5,
            "let": pd.to_datetime(["2020-01-05", "2120-02-06", "2020-03-07"] * 10),
        },
        index=np.arange(30) * 10,
    )


def findings(*lines, decisions=None):
    frame = pd.DataFrame(lines, columns=["row", "column", "value", "suggestion", "suggestion_probability"])
    frame = frame.assign(probability=0.99, kind=np.where(frame.column.isna(), "duplicate row", "digit"), reason="why")
    return frame if decisions is None else frame.assign(decision=decisions)


EACH_TYPE = findings(
    (4, "rent", "5500", "550", 0.95),
    (1, "town", "Lseds", "Leeds", 0.99),
    (2, "rooms", "40", "4", 0.9),
    (1, "let", "2120-02-06", "2020-02-06", 0.99),
    (7, "town", "Lseds", "Leeds", 0.89),
    (8, "rooms", "40", None, None),
    (2, "rent", None, "800", 0.99),
)


def corrected(table):
    table = table.copy()
    table.loc[40, "rent"], table.loc[10, "town"], table.loc[20, "rooms"] = 550, "Leeds", 4
    table.loc[10, "let"] = pd.Timestamp("2020-02-06")
    return table


def test_only_sure_suggestions_are_applied_and_gaps_stay(table):
    before = table.copy()
    fixed = el.fix(table, EACH_TYPE)
    pd.testing.assert_frame_equal(fixed.table, corrected(table))
    pd.testing.assert_frame_equal(table, before)
    assert fixed.cells.row.tolist() == [1, 1, 2, 4]
    assert len(el.fix(table, EACH_TYPE, probability=0.5).cells) == 5
    assert "Lseds" in fixed._repr_html_()


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda frame: pa.Table.from_pandas(frame, preserve_index=False)])
def test_other_libraries_come_back_as_they_came(table, convert):
    table = table.astype({"town": "category"})
    fixed, expected = el.fix(convert(table), EACH_TYPE), convert(corrected(table))
    assert fixed.table.schema == expected.schema
    assert pa.table(fixed.table).to_pylist() == pa.table(expected).to_pylist()
    assert type(fixed.cells) is type(expected)


def test_an_array_comes_back_as_an_array():
    values = np.arange(60.0).reshape(30, 2) / 4
    expected = values.copy()
    expected[3, 1] = 17.5
    assert (el.fix(values, findings((3, "x1", "1.75", "17.5", 1))).table == expected).all()


def test_decisions_alone_count(table):
    reviewed = EACH_TYPE.assign(decision=["Reject ", None, "5", "clear", "accept", "accept", "800"])
    expected = table.copy()
    expected.loc[20, "rooms"], expected.loc[10, "let"], expected.loc[70, "town"] = 5, pd.NaT, "Leeds"
    expected.loc[20, "rent"] = 800
    pd.testing.assert_frame_equal(el.fix(table, reviewed).table, expected)


def test_a_duplicate_row_goes_only_when_a_person_says_so(table):
    duplicate = (6, None, None, None, None)
    assert len(el.fix(table, findings(duplicate)).table) == 30
    pd.testing.assert_frame_equal(el.fix(table, findings(duplicate, decisions="accept")).table, table.drop(60))
    table.loc[60, "rooms"] = 9
    with pytest.raises(el.EllipsaError, match="Row 6 is no longer a copy"):
        el.fix(table, findings(duplicate, decisions="accept"))


def test_typed_dates_and_prices_are_spelled_like_their_column(tmp_path):
    lines = [f"{day}/01/2020,${day}.50" for day in range(10, 30)]
    (tmp_path / "t.csv").write_text("\n".join(["day,price", *lines]))
    reviewed = findings((0, "day", "2020-01-10", None, 0), (0, "price", "10.5", None, 0), decisions=["2020-02-13", "7"])
    fixed = el.fix(tmp_path / "t.csv", reviewed)
    assert fixed.cells["suggestion"].to_pylist() == ["13/02/2020", "$7.00"]
    assert fixed.table["day"][0].as_py() == datetime.date(2020, 2, 13)


def test_a_typed_fraction_is_not_rounded_to_fit_its_column(tmp_path):
    (tmp_path / "t.csv").write_text("\n".join(["a,b", *(f"{n % 7},{n % 5}" for n in range(30))]))
    fixed = el.fix(tmp_path / "t.csv", findings((1, "a", "1", None, 0), decisions="1.5"))
    assert float(fixed.table["a"][1].as_py()) == 1.5


@pytest.mark.parametrize(
    ("line", "decision", "message"),
    [
        ((0, "town", "Lseds", "Leeds", 1), "accept", "Row 0, column town has changed.*was 'Lseds' and is 'Leeds'"),
        ((4, "rent", "5501", "550", 1), "accept", "has changed"),
        ((30, "town", "York", "Leeds", 1), "accept", "row 30, and the table has rows 0 to 29"),
        ((1, "city", "Lseds", "Leeds", 1), "accept", "column 'city'"),
        ((1, "town", "Lseds", "Leeds", 1), "acept", "is not accept, reject, clear"),
        ((1, "town", "Lseds", "Leeds", 1), "yes", "is not accept, reject, clear"),
        ((2, "rooms", "40", "4", 1), "4.5", "'4.5' is not one"),
        ((6, None, None, None, 1), "4", "whole row"),
    ],
)
def test_findings_that_do_not_fit_are_refused(table, line, decision, message):
    with pytest.raises(el.EllipsaError, match=message):
        el.fix(table, findings(line, decisions=decision))


def test_two_values_for_one_cell_are_refused(table):
    with pytest.raises(el.EllipsaError, match="two different values"):
        el.fix(table, findings(*[(2, "rooms", "40", "4", 1)] * 2, decisions=["accept", "3"]))


def test_every_block_of_a_long_table_gets_its_own_changes(rng):
    table = pd.DataFrame({"n": rng.integers(100, size=20_000), "x": rng.normal(size=20_000)})
    rows = rng.permutation(20_000)[:500]
    expected = table.copy()
    expected.loc[rows, "n"] += 1000
    lines = [(row, "n", str(table.n[row]), str(expected.n[row]), 1) for row in rows]
    pd.testing.assert_frame_equal(el.fix(table, findings(*lines)).table, expected)


def test_a_slip_is_found_and_put_right_and_then_nothing_more_changes(orders):
    dirty = orders.copy()
    dirty.loc[5, "total"] = round(dirty.total[5] * 100, 2)
    dirty.loc[dirty.index[dirty.currency == "KRW"][0], "currency"] = "KWR"
    fixed = el.fix(dirty)
    pd.testing.assert_frame_equal(fixed.table, orders)
    pd.testing.assert_frame_equal(el.fix(dirty, el.findings(dirty)).table, orders)
    assert len(fixed.cells) == 2
    assert len(el.fix(fixed.table).cells) == 0
