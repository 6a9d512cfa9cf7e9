"""What each kind of column is taken for, and that its cells come back as they went in."""

import datetime
import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ellipsa as el
from ellipsa.tables.coding import decode_rows, describe_value
from ellipsa.tables.columns import counts
from ellipsa.tables.columns.spellings import _last_year
from ellipsa.tables.columns.split_dates import find_split_dates
from ellipsa.tables.opening import open_rows
from ellipsa.tables.states import gaps_of, state_codes, state_values

NAN = np.nan


def read(cells, name="x", **options):
    rows = open_rows({name: cells, "other": np.zeros(len(cells))}, mixed=True, keep_strays=True, **options)
    return rows.layout.readings[0], rows.collect()


def day(text):
    return float(np.datetime64(text, "D").astype(int))


def filled(cells, value):
    rows = open_rows({"x": cells}, mixed=True, keep_strays=True)
    return rows.filled(lambda block: np.full(block.values.shape, value))["x"].to_pylist()


AMOUNTS = [str(100 + 7 * index % 53) for index in range(100)]
FIVE_DIGITS = [str(35_000 + 17 * (index % 30)) for index in range(100)]


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("zip", FIVE_DIGITS, "category"),
        ("provider_number", FIVE_DIGITS, "category"),
        ("CustomerID", [f"{cell}.0" for cell in FIVE_DIGITS], "category"),
        ("CustomerID", list(map(float, FIVE_DIGITS)), "category"),
        ("item", FIVE_DIGITS + ["35017A", "35034B"] * 4, "category"),
        ("licence", [*FIVE_DIGITS, *AMOUNTS, *(f"S{cell}9" for cell in FIVE_DIGITS)], "category"),
        ("permit_number", [*FIVE_DIGITS, *AMOUNTS, "S35017", "S35034"], "category"),
        ("house", [*AMOUNTS, "12A", "7b", "103A", "41C", "9A", "150B"], "category"),
        ("size", AMOUNTS + [f"{index}-{index + 5}" for index in range(40)], "category"),
        ("amount", AMOUNTS + [each for digit in range(6) for each in (f"x{digit}", f"{digit}x")], "number"),
        ("amount", AMOUNTS + [f"{index}k" for index in range(10)], "number"),
        ("salary", FIVE_DIGITS, "number"),
        ("salary", FIVE_DIGITS + [f"35x{index:02}" for index in range(15)], "number"),
        ("week_number", [str(index % 52 + 1) for index in range(100)], "number"),
        ("phone_calls", AMOUNTS, "number"),
        ("paid", FIVE_DIGITS, "number"),
        ("term", ["3 months", "2 years", "5 years"] * 9, "category"),
        ("rooms", ["1br", "2br", "studio"] * 9, "category"),
        ("lap", ["12:10", "45:10", "31:02"] * 9, "category"),
        ("plate", [f"N{index}UW" for index in range(50)], "identifier"),
        ("title", [f"The film {index}" for index in range(50)], "text"),
    ],
)
def test_a_column_has_one_role_at_any_length(name, cells, role):
    assert read(cells, name)[0].role == role
    if role not in ("identifier", "text"):
        assert read(cells * 60, name)[0].role == role


def test_a_key_of_many_levels(rng):
    keys = rng.integers(5000, size=30_000)
    reading, block = read([f"P{key}" for key in keys])
    assert reading.spell(block.values[:, 0]).to_pylist() == [f"P{key}" for key in keys]
    assert len(reading.column.levels) == len(set(keys))


def test_too_many_values_are_carried_and_not_kept(monkeypatch):
    monkeypatch.setattr(counts, "MOST_VALUES", 1000)
    assert read([f"P{index // 3}" for index in range(9000)])[0].remark == "too many distinct values"


@pytest.mark.parametrize(
    "levels",
    [
        ("do not watch", "<1", "1", "2", "5+"),
        ("0", "1-2", "3-5", "10-19", "30", "refused"),
        ("Under 18", "18 to 24", "25 to 64", "65 and over"),
        ("< 1 year", "1 year", "2 years", "10+ years"),
        ("$0-$9,999", "$10,000-$49,999", "$50,000 or more"),
        ("(0, 5]", "(5, 10]", "(10, 20]"),
    ],
)
def test_bands_stand_in_their_order(levels, rng):
    column = read(rng.permutation(levels * 10).tolist())[0].column
    assert column.ordered and column.levels == levels


@pytest.mark.parametrize("labels", [("2-1", "1-0", "0-3"), ("2019-20", "2020-21"), ("1-5", "2-4", "3-9")])
def test_scores_and_seasons_are_not_bands(labels):
    assert not read(list(labels * 10))[0].column.ordered


def test_the_spellings_of_a_unit_are_one_quantity():
    reading, block = read(["12 oz", "12 oz.", "16.0 ounce", "8 OZ.", "24oz", "32 ounces", "1 l"])
    np.testing.assert_array_equal(block.values[:, 0], [12, 12, 16, 8, 24, 32, NAN])
    assert reading.n_strays == 1 and block.strays.texts == ["1 l"]


def test_a_common_word_is_a_state_and_a_rare_one_a_stray():
    cells = [*AMOUNTS, *["not tested"] * 20, "Not tested ", "oops", None]
    reading, block = read(cells)
    assert reading.column.states == ("not tested",) and reading.n_strays == 1 and block.strays.texts == ["oops"]
    assert state_codes(block.values[:, 0]).tolist() == [-1] * 100 + [0] * 21 + [-1, -1]
    assert np.flatnonzero(gaps_of(block)[:, 0]).tolist() == [122]
    assert filled(cells, 5.0) == [*cells[:-1], "5"] and filled(cells, state_values(0))[-1] == "not tested"
    assert describe_value(reading.column, block.values[100, 0]) == "not tested"


def test_a_state_may_be_the_majority():
    assert read(AMOUNTS + ["n/t"] * 300)[0].column.states == ("n/t",)
    assert read(["1", "2", "other", "other", "other"] * 20)[0].role == "category"


def test_a_state_outlasts_single_precision():
    assert state_codes(state_values([0, 4, -1]).astype(np.float32)).tolist() == [0, 4, -1]


@pytest.mark.parametrize(
    "spell", [lambda date: date, str, lambda date: f"{date:%d.%m.%Y}", lambda date: int(f"{date:%Y%m%d}")]
)
def test_a_placeholder_date_is_a_state(spell):
    dates = [datetime.date(2020, 1, 1) + datetime.timedelta(9 * index) for index in range(40)]
    rows = open_rows({"x": pa.array([*map(spell, dates + [datetime.date.max] * 9), None])}, mixed=True)
    values = rows.collect().values
    assert rows.schema.columns[0].states == ("9999-12-31",) and np.nanmax(values) == day(dates[-1])
    written = rows.filled(lambda block: np.full(block.values.shape, state_values(0)))["x"].to_pylist()
    assert written[-10:] == [spell(datetime.date.max)] * 10
    assert str(decode_rows(rows.schema, values, ["x"])["x"][40].as_py()).replace("-", "") == "99991231"


def test_new_year_among_other_years_is_a_date():
    assert read([f"{year}-01-01" for year in range(1900, 1980, 10)] * 20)[0].column.states == ()


def test_dates_of_eight_digits():
    frame = pd.DataFrame({"shipped": [20240131, 20240229] * 10 + [20240230], "pop": 20_000_000 + 977 * np.arange(21)})
    rows = open_rows(frame, mixed=True, keep_strays=True)
    block = rows.collect()
    assert [column.kind for column in rows.schema.columns] == ["date", "number"]
    assert block.values[:2, 0].tolist() == [day("2024-01-31"), day("2024-02-29")] and block.strays.texts == ["20240230"]
    assert filled(["20240131", None], day("2023-12-31")) == ["20240131", "20231231"]
    assert open_rows({"shipped": ["2024-01-31"], "pop": [1]}, like=rows.schema).collect().values[0, 0] == day(
        "2024-01-31"
    )


@pytest.mark.parametrize(
    ("cells", "seconds", "spelled"),
    [
        (["7:10 a.m.", "12:05 a.m.", "12:30 p.m."], [25_800, 300, 45_000], "1:01 p.m."),
        (["07:10:05", "23:59:59"], [25_805, 86_399], "13:01:02"),
    ],
)
def test_times_of_day(cells, seconds, spelled):
    reading, block = read(cells)
    assert reading.column.time_of_day and block.values[:, 0].tolist() == seconds
    assert reading.spell([*seconds, 46_862]).to_pylist() == [*cells, spelled]


def test_dates_in_parts():
    table = {"day": [28, 30], "month": ["Feb", "Feb"], "year": [2013, 2013], "hour": [6, 0]}
    rows = open_rows(table | {"Mo.Sold": [5, 6], "Yr.Sold": [2010, 2009], "Year.Built": [1960, 1961]}, mixed=True)
    values = rows.collect().values
    found = [each.days(values) for each in find_split_dates(rows.schema, values)]
    np.testing.assert_array_equal(found, [[day("2013-02-28") + 0.25, NAN], [day("2010-05-01"), day("2009-06-01")]])


@pytest.mark.parametrize(
    ("name", "years", "first", "last"),
    [
        ("x", [*range(35, 100), *range(6)], 1935, 2005),
        ("x", range(100), 1926, 2025),
        ("x", range(24, 31), 2024, 2030),
        ("dob", range(26, 50), 1926, 1949),
        ("expiry", [35, 40], 2035, 2040),
    ],
)
def test_two_digit_years(name, years, first, last):
    pivot = _last_year(name, frozenset(years), now=2025)
    full = [pivot - (pivot - year) % 100 for year in years]
    assert (min(full), max(full)) == (first, last)


def test_births_are_in_the_past():
    assert read(["25/12/55", "13/01/01"], "born")[1].values[:, 0].tolist() == [day("1955-12-25"), day("2001-01-13")]


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["AA", "Aa", "aa"] * 9, ("AA", "Aa", "aa")),
        (["Male", "Male", "male ", "Female"] * 9, ("Female", "Male")),
        (["Y", "Y", "y", "N"] * 9, ("N", "Y")),
        (["NY", "CA"] * 50 + ["ny"], ("CA", "NY")),
        (["NA", "EMEA", "APAC"] * 9, ("APAC", "EMEA", "NA")),
        (["Na", "K", "Cl"] * 9, ("Cl", "K", "Na")),
        (["NA", "YES", "NO"] * 9, ("NO", "YES")),
        (["NA", "red", "blue"] * 9, ("blue", "red")),
    ],
)
def test_which_spellings_are_labels(cells, levels):
    reading, block = read(cells)
    assert reading.column.levels == levels and block.strays is None
    assert np.isnan(block.values[:, 0]).sum() == (0 if "NA" in levels else cells.count("NA"))


def test_na_is_a_gap_where_the_table_writes_its_gaps_so():
    rows = open_rows({"unit": ["ICU", "ER", "NA"] * 9, "age": ["31", "NA", "5"] * 9}, mixed=True)
    assert rows.schema.columns[0].levels == ("ER", "ICU")


def test_an_unseen_label_is_unknown_and_stays():
    schema = open_rows({"x": ["a", "b"]}, mixed=True).schema
    rows = open_rows({"x": ["B", "new", None]}, like=schema)
    np.testing.assert_array_equal(rows.collect().values[:, 0], [1, NAN, NAN])
    assert "1 cell" in rows.notes[0] and "'new'" in rows.notes[0]
    assert rows.filled(lambda block: np.zeros((3, 1)))["x"].to_pylist() == ["B", "new", "a"]


@pytest.mark.parametrize("cells", [["01234", "35233"], [1234, 35233], [1234.0, 35233.0], ["01234 ", "35233.0"]])
def test_codes_match_whatever_their_type(cells):
    schema = open_rows({"zip": ["01234", "35233"]}, mixed=True).schema
    assert open_rows({"zip": cells}, like=schema).collect().values[:, 0].tolist() == [0, 1]


@pytest.mark.parametrize("table", [np.array([1.0, -np.inf]), pd.DataFrame({"x": [1, -np.inf]}), {"x": ["1", "-inf"]}])
def test_an_infinite_cell_is_a_stray(table):
    block = open_rows(table, mixed=True, keep_strays=True).collect()
    assert np.isnan(block.values[1, 0]) and block.strays.texts == ["-inf"]


def test_a_number_named_as_missing_in_a_typed_file(tmp_path):
    pd.DataFrame({"x": [1.5, -999], "n": [-999, 2]}).to_parquet(tmp_path / "t.parquet")
    values = open_rows(el.File(tmp_path / "t.parquet", na="-999")).collect().values
    np.testing.assert_array_equal(values, [[1.5, NAN], [NAN, 2]])


@pytest.mark.parametrize(
    ("name", "cells", "personal"),
    [
        ("x", [f"p{index}@example.org" for index in range(12)] * 3, True),
        ("x", [f"(205) 555-01{index:02}" for index in range(12)], True),
        ("patient_id", list(range(12)) * 3, True),
        ("LastName", ["Kim", "Lee", "Park"] * 3, True),
        ("product_name", ["Pen", "Ink", "Pad"] * 3, False),
        ("phone", ["yes", "no"] * 9, False),
        ("name", ["hawaiian", "classic_dlx", "five_cheese", "bbq_ckn"] * 20, False),
        ("Name", ["Hawaiian Pizza", "Greek Pizza", "Four Cheese Pizza"] * 20, False),
        ("name", ["Anna Smith", "Okafor, Ben", "Carla de Rossi", "Jon O'Neil"] * 20, True),
        ("name", ["anna", "ben", "carla", "dev"] * 3, True),
    ],
)
def test_which_columns_identify_people(name, cells, personal):
    assert read(cells, name)[0].personal == personal


@pytest.mark.parametrize(
    ("cells", "spelled"),
    [
        (["1.25", "3", "2.5"], ["7", "7.5", "7.13"]),
        (["1.25", "3.00"], ["7.00", "7.50", "7.13"]),
        (["1,25 €", "3,0 €"], ["7,0 €", "7,5 €", "7,13 €"]),
        ([1.25, 3.0], ["7", "7.5", "7.126"]),
    ],
)
def test_suggestions_are_spelled_like_their_column(cells, spelled):
    assert read(cells)[0].spell([7, 7.5, 7.126, NAN]).to_pylist() == [*spelled, None]


@pytest.mark.parametrize("form", ["{}%", "${}", "{} kg"])
def test_a_unit_is_the_columns_only_if_most_cells_carry_it(form):
    dressed = [form.format(cell) for cell in AMOUNTS]
    reading, block = read(AMOUNTS + dressed[:30])
    assert (reading.role, reading.spelling.unit, reading.n_strays) == ("number", "", 30)
    assert np.isnan(block.values[100:, 0]).all()
    reading, _ = read(dressed + AMOUNTS[:30] + ["0"] * 200)
    assert (reading.spelling.unit, reading.n_strays) == (form.format("").strip(), 0)


@pytest.mark.parametrize("cells", [FIVE_DIGITS, [f"{cell}.25" for cell in FIVE_DIGITS], list(map(int, FIVE_DIGITS))])
def test_serial_numbers_under_the_name_of_a_date_get_a_note(cells):
    assert "serial numbers" in read(cells, "OrderDate")[0].note
    assert not read(cells, "start_salary")[0].note + read(AMOUNTS, "OrderDate")[0].note


@pytest.mark.parametrize("forms", list(itertools.permutations(["%Y-%m-%d", "%m/%d/%Y", "%d %b %Y"], 2)))
def test_a_new_date_is_written_in_the_commonest_form(forms):
    days = pd.date_range("2021-01-01", periods=200)
    cells = [*days.strftime(forms[0]), *days[:20].strftime(forms[1]), ""]
    assert filled(cells, day("2021-03-04"))[-1] == datetime.date(2021, 3, 4).strftime(forms[0])
