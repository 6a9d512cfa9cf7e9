"""Each kind of slip and of evidence, with the value that should be suggested."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ellipsa as el
from ellipsa.table_model.cells import finder, sample


def likely(table, **options):
    return el.findings(table, **options).query("probability >= 0.5")


def first(table, **options):
    return el.findings(table, **options).iloc[0]


@pytest.mark.parametrize(
    "column, slip, kind",
    [
        ("price", lambda cell: round(cell * 100, 2), "decimal point"),
        ("total", lambda cell: -cell, "sign"),
        ("total", lambda cell: -999, "placeholder"),
        ("total", lambda cell: round(cell + 3, 2), "digit"),
        ("city", lambda cell: cell[1] + cell[0] + cell[2:], "misspelling"),
        ("city", lambda cell: cell.upper() + " ", "case or spacing"),
        ("product", lambda cell: cell.replace("item", "itm"), "misspelling"),
        ("shipped", lambda cell: "21" + cell[2:], "century"),
    ],
)
def test_a_slip_is_named_and_undone(sales, column, slip, kind):
    row = sales.index[(sales.units > 2) & (sales.total % 10 < 6)][0]
    truth = sales.at[row, column]
    sales.at[row, column] = slip(truth)
    found = likely(sales)
    assert (found.row.iloc[0], found.column.iloc[0], found.kind.iloc[0]) == (row, column, kind)
    assert type(truth)(found.suggestion.iloc[0]) == truth
    assert (found.row == row).sum() == 1


def test_day_and_month_are_put_back(sales):
    rows = sales.index[sales.shipped.str.endswith("-02-11")]
    sales.loc[rows[0], "shipped"] = sales.shipped[rows[0]].replace("-02-11", "-11-02")
    found = first(sales)
    assert (found.row, found.kind, found.suggestion[4:]) == (rows[0], "day and month", "-02-11")


def test_another_unit(rng):
    height = rng.normal(170, 9, 1500)
    table = pd.DataFrame({"height": height.round(1), "reach": (height + rng.normal(0, 1.5, 1500)).round(1)})
    table.loc[:5, "height"] = (table.height[:6] / 2.54).round(1)
    found = likely(table).sort_values("row")
    assert (list(found.row), set(found.kind)) == (list(range(6)), {"unit"})
    assert found.suggestion.astype(float).to_numpy() == pytest.approx(height[:6], abs=0.3)


def test_a_broken_lookup_is_one_error_shared_by_its_two_cells(sales):
    row = sales.index[sales.city == "Lyon"][0]
    sales.at[row, "country"] = "JP"
    found = el.findings(sales).query("row == @row")
    assert set(found.column) == {"city", "country"}
    assert 0.8 < found.probability.sum() <= 1


def test_a_word_among_numbers(sales):
    sales["units"] = sales.units.astype(str)
    row = sales.index[sales.units == "12"][0]
    sales.at[row, "units"] = "l2"
    found = first(sales)
    assert (found.row, found.value, found.suggestion) == (row, "l2", "12")


@pytest.mark.parametrize("n_products", [100, 101, 1000])
def test_prices_are_checked_however_many_products_there_are(rng, n_products):
    product = rng.integers(n_products, size=10_000)
    price = (np.exp(rng.normal(3, 1, n_products))[product] * rng.normal(1, 0.02, 10_000)).round(2)
    price[:40] *= 10
    found = likely(pd.DataFrame({"sku": [f"P{each}" for each in product], "price": price.round(2)}))
    assert found.row.lt(40).sum() >= 38
    assert found.row.ge(40).sum() <= 2


def readings(rng, n_hours=600):
    hours = pd.date_range("2022-01-01", periods=n_hours, freq="h")
    parts = [
        pd.DataFrame({"station": name, "time": hours, "temp": (50 + rng.normal(size=n_hours).cumsum()).round(1)})
        for name in ("north", "south", "east")
    ]
    return pd.concat(parts, ignore_index=True)


def test_neighbours_in_time_show_a_reading_that_its_column_allows(rng):
    table = readings(rng)
    row = table.temp[5:595].idxmax()
    table.at[row, "temp"] = table.temp.quantile(0.1).round(1)
    found = likely(table.sample(frac=1, random_state=0).reset_index(names="place"), ignore=["place"])
    assert (len(found), found.column.iloc[0], float(found.value.iloc[0])) == (1, "temp", table.temp[row])
    assert "before and after" in found.reason.iloc[0]


def test_some_rows_of_a_balanced_panel_agree_with_the_whole(rng):
    table = readings(rng).assign(hour=lambda each: each.time.dt.hour, wind=rng.gamma(3, 2, 1800).round(1))
    table["slot"] = np.tile(np.arange(12), 150)
    table["batch"] = [f"b{each // 12}" for each in range(1800)]
    assert likely(table.sample(150, random_state=0), against=table).empty


def test_an_ordering(rng):
    built = rng.integers(1900, 2000, 2000)
    table = pd.DataFrame({"built": built, "remodelled": built + rng.geometric(0.05, 2000) - 1})
    table.loc[7] = 1975, 1957
    assert set(el.findings(table).head(2).row) == {7}
    assert el.findings(table).query("row == 7").probability.sum() > 0.5


@pytest.mark.parametrize(
    "make, bad",
    [(lambda n: f"user{n}@example.org", "user5.example.org"), (lambda n: f"555-{n % 900 + 100}-{n:04}", "555")],
)
def test_text_is_judged_by_its_shape(rng, make, bad):
    table = pd.DataFrame({"contact": list(map(make, rng.permutation(9999)[:500])), "x": rng.normal(size=500)})
    table.at[3, "contact"] = bad
    assert likely(table)[["row", "kind"]].values.tolist() == [[3, "malformed"]]


def test_a_slip_that_recurs_does_not_vouch_for_itself(sales):
    sales.loc[:24, "weight"] = -999
    rows = sales.index[sales.city == "Toronto"][-4:]
    sales.loc[rows, "city"] = "Torotno"
    assert set(likely(sales).row) >= {*range(25), *rows}


def test_common_variants_and_typos_are_found_but_near_names_are_not(rng):
    plan = rng.choice(
        ["Basic", "Premium", "Premuim", "basic ", "U.S.A.", "USA"], 1000, p=[0.5, 0.25, 0.02, 0.02, 0.01, 0.2]
    )
    firsts = [
        "John",
        "Jon",
        "Joan",
        "Jan",
        "Ann",
        "Anna",
        "Sara",
        "Sarah",
        "Eric",
        "Erik",
        *(f"{a}{b}ra" for a in "KLM" for b in "aeio"),
    ]
    lasts = [
        "Smith",
        "Smyth",
        "Lee",
        "Leigh",
        "Davis",
        "Davies",
        "Brown",
        "Browne",
        *(f"{a}{b}ssen" for a in "PRT" for b in "aeio"),
    ]
    name = [f"{rng.choice(firsts)} {rng.choice(lasts)}" for _ in plan]
    table = pd.DataFrame(
        {
            "plan": plan,
            "member": name,
            "country": rng.choice(["Ireland", "Iceland", "Spain"], 1000, p=[0.7, 0.03, 0.27]),
        }
    )
    found = likely(table)
    assert set(found.column) == {"plan"}
    assert set(found.row) == set(np.flatnonzero(np.isin(plan, ["Premuim", "basic ", "U.S.A."])))


def test_a_gust_in_converted_units_is_right_and_an_absurd_one_is_not(rng):
    knots = rng.poisson(9, 9000).astype(float)
    knots[:2] = 30, 911
    assert list(likely(pd.DataFrame({"wind": knots * 1.15078, "x": rng.normal(size=9000)})).row) == [1]


def test_small_counts_among_zeros_are_not_changed_to_zero(rng):
    waiting = np.where(rng.random(9000) < 0.008, rng.lognormal(4, 1.3, 9000).round(), 0)
    assert el.fix(pd.DataFrame({"waiting": waiting, "x": rng.normal(size=9000)})).cells.empty


def test_each_broken_total_is_likely_wrong_beside_others(rng):
    net = rng.lognormal(5, 1, 600).round(2)
    table = pd.DataFrame({"entry": np.arange(600), "net": net, "tax": (net * 0.2).round(2)})
    table["gross"] = (table.net + table.tax).round(2)
    table.loc[20, "net"] *= 10
    table.loc[70, "tax"] += 9
    table.loc[400, "gross"] *= -1
    table.loc[500, "entry"] = 499
    found = likely(table)
    assert set(zip(found.row, found.column, strict=True)) == {(20, "net"), (70, "tax"), (400, "gross"), (500, "entry")}


def test_rare_is_not_wrong(rng):
    top, toll = np.arange(2000) < 15, rng.random(2000) < 0.03
    table = pd.DataFrame(
        {
            "role": np.where(top, "executive", rng.choice(["operations", "engineering"], 2000)),
            "salary": np.where(top, rng.normal(400_000, 20_000, 2000), rng.normal(60_000, 8000, 2000)).round(),
            "toll": np.where(toll, 5.76, 0),
            "grade": rng.choice(["Grade I", "Grade II", "Grade III", "Grade IV"], 2000, p=[0.6, 0.3, 0.097, 0.003]),
        }
    )
    table.at[100, "salary"] = 600_000
    assert list(likely(table).row) == [100]


def test_a_group_whose_labels_are_all_new_is_a_population(rng):
    state = np.where(np.arange(1000) < 12, "ak", "al")
    measure = np.array([f"measure-{name}" for name in "abcdefghijkl"])[np.arange(1000) % 12]
    table = pd.DataFrame({"state": state, "measure": measure, "both": np.char.add(np.char.add(state, "_"), measure)})
    assert likely(table).empty


def test_copies_are_findings_unless_they_are_the_habit(sales, rng):
    copied = pd.concat([sales, sales[10:12]], ignore_index=True)
    copied.at[500, "order_id"] = copied.order_id[20]
    found = likely(copied).query("kind.str.startswith('duplicate')")
    assert sorted(zip(found.row, found.kind, strict=True)) == [
        (500, "duplicate ID"),
        (3000, "duplicate row"),
        (3001, "duplicate row"),
    ]
    assert found.column.isna().sum() == 2
    assert likely(pd.DataFrame(rng.integers(4, size=(500, 4))).add_prefix("x")).empty


def test_reliable_sources_outvote_many_poor_ones(rng):
    truth = rng.integers(1000, 9000, (60, 3))
    reports = []
    for source, accuracy in enumerate([0.98] * 3 + [0.45] * 7):
        claims = np.where(rng.random(truth.shape) < accuracy, truth, truth + rng.integers(1, 3, truth.shape))
        reports.append(
            pd.DataFrame(claims, columns=list("abc")).assign(thing=[f"t{n}" for n in range(60)], source=f"s{source}")
        )
    table = pd.concat(reports, ignore_index=True)
    fixed = el.fix(table).table[list("abc")].to_numpy()
    assert np.mean(fixed == np.tile(truth, (10, 1))) > 0.97


def test_dates_may_move_on_from_the_reference(sales):
    sales = sales.sort_values("ordered", ignore_index=True)
    new = sales[2700:].reset_index(drop=True)
    new.at[5, "shipped"] = "19" + new.shipped[5][2:]
    assert likely(new, against=sales[:2000])[["row", "column"]].values.tolist() == [[5, "shipped"]]


def test_keys_may_move_on_from_the_reference(rng):
    def day(first):
        invoice = first + rng.integers(200, size=2000)
        return pd.DataFrame({"invoice": [f"INV{n}" for n in invoice], "till": np.array(list("ABCDE"))[invoice % 5]})

    assert likely(day(50_200), against=day(50_000)).empty


def test_a_reference_shows_a_lookup_that_many_new_rows_break(sales, rng):
    new = sales[:500].copy()
    new.loc[:199, "country"] = new.country[:200].map({"KR": "FR", "FR": "CA", "CA": "JP", "JP": "KR"})
    by_row = el.findings(new, against=sales[500:]).groupby("row").probability.sum()
    assert set(by_row.index[by_row > 0.5]) == set(range(200))


def test_the_order_of_rows_and_columns_changes_nothing(makers, sales, rng):
    dirty = makers[1](sales, rng, 0.005)[0]
    order = rng.permutation(len(dirty))
    shuffled = el.findings(dirty.iloc[order, ::-1].reset_index(drop=True))
    both = likely(dirty).merge(shuffled.assign(row=order[shuffled.row]), on=["row", "column"], how="left")
    assert both.probability_y.to_numpy() == pytest.approx(both.probability_x, abs=0.05)


def test_a_saved_model_finds_the_same(makers, sales, rng, tmp_path):
    model, new = el.fit.table(sales[1000:]), makers[1](sales[:1000], rng, 0.01)[0]
    el.save(model, tmp_path / "m.ellipsa")
    pd.testing.assert_frame_equal(
        el.findings(new, against=el.load(tmp_path / "m.ellipsa")), el.findings(new, against=model)
    )


def test_a_long_table_is_checked_where_a_sample_would_miss(rng, monkeypatch):
    monkeypatch.setattr(sample, "_MOST_CELLS", 12_000)
    n = 120_000
    group = np.where(np.arange(n) % 6000 == 7, "rare", "usual")
    table = pd.DataFrame(
        {"group": group, "a": rng.normal(np.where(group == "rare", 5000, 50), 5).round(2), "b": rng.normal(size=n)}
    )
    table["fee"] = np.where(np.arange(n) % 4000 == 1, rng.normal(100, 5, n).round(2), np.nan)
    table.loc[8001, "fee"], table.loc[n - 1, "a"] = 1e9, -50
    table.loc[90_000] = table.loc[12]
    assert sorted(likely(table).row) == [8001, 90_000, n - 1]


AWKWARD = {
    "one column": {"a": np.arange(30.0)},
    "five rows": {"a": [1.0, 2, 3, 4, 5], "b": list("aabbc")},
    "two rows": {"a": [1.0, 2], "b": ["x", "x"]},
    "constant": {"a": [0.0] * 40, "b": ["x"] * 40, "c": [True] * 40},
    "empty columns": {"a": [np.nan] * 40, "b": [None] * 40, "c": np.arange(40) % 7},
    "one filled cell": {"a": [3.0] + [np.nan] * 39, "c": np.arange(40) % 7},
    "extremes": {"a": [1e300, -1e300, 1e-300, np.inf, *range(36)], "b": np.linspace(1e-200, 2e-200, 40)},
    "huge": {"a": np.linspace(1e299, 1e300, 40), "b": np.linspace(1e299, 1e300, 40) ** 0.5},
    "far from zero": {"a": 1e15 + np.arange(40) % 9, "b": np.arange(40) % 9},
    "odd text": {"a": ["", " ", "é", "한글", "\x00", "=1+1", "a" * 5000, "😀"] * 5, "b": np.arange(40) % 9},
    "first and last dates": {"a": pa.array([-719162, 2932896, *range(18000, 18038)], pa.int32()).cast(pa.date32())},
    "lists": {"a": pa.array([[1], [2, 3]] * 20), "b": np.arange(40) % 9},
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tables_get_probabilities(name):
    table = pa.table(AWKWARD[name])
    for found in (el.findings(table), el.findings(table, against=table), el.findings(table[:0], against=table)):
        assert found.column_names[:4] == ["row", "column", "value", "probability"]
        assert all(0.01 <= each <= 1 for each in found["probability"].to_pylist())


def test_a_range_of_dates_is_not_cut_down_to_the_one_that_is_expected(rng):
    days = pd.Series(np.datetime64("2020-01-01") + rng.integers(0, 300, 600)).dt.strftime("%m/%d/%Y")
    table = pd.DataFrame({"start": days, "when": days, "size": rng.normal(50, 9, 600).round(1)})
    table.loc[7, "when"] += "-12/24/2020"
    assert (first(table).row, len(el.fix(table).cells)) == (7, 0)


@pytest.mark.parametrize(
    "column, text, meant",
    [
        ("count", "1O5", "105"),
        ("count", "l2", "12"),
        ("size", "50,1", "50.1"),
        ("size", "50..1", "50.1"),
        ("share", "6.1%", "0.061"),
        *(("count", text, None) for text in ("<50", ">100", "~40", "120+", "50?", "5-10", "12 or 13")),
        ("day", "2020-03-04 - 2020-05-06", None),
        ("day", "2020-02-30", None),
    ],
)
def test_a_word_among_numbers_is_corrected_only_where_its_meaning_is_plain(rng, column, text, meant):
    days = np.datetime64("2020-01-01") + rng.integers(0, 300, 1000)
    numbers = {"count": rng.integers(1, 200, 1000), "size": rng.normal(50, 9, 1000).round(1)}
    table = pd.DataFrame(numbers | {"share": rng.uniform(0.04, 0.09, 1000).round(3), "day": days.astype(str)}).astype(
        str
    )
    table.loc[7, column] = text
    assert first(table).row == 7
    assert el.fix(table).table.at[7, column] == (meant or text)


def test_labels_that_are_cut_short_or_only_fill_the_cell(rng):
    causes = ["Circulatory", "Neoplasms", "Injury and poisoning"]
    table = pd.DataFrame({"cause": rng.choice(causes, 1500), "age": rng.normal(70, 9, 1500).round(2), "n": range(1500)})
    table.loc[[0, 1, 2], "cause"] = "Circula", "Injury and pois", "Injury"
    table.loc[3, "cause"] = "TBD"
    found = likely(table).sort_values("row")
    assert (found.row.tolist(), found.kind.tolist()) == ([0, 1, 3], ["cut short", "cut short", "placeholder"])
    assert found.suggestion[:2].tolist() == [causes[0], causes[2]]


def test_a_total_is_a_plain_sum_though_its_tax_is_a_share(rng):
    net = np.exp(rng.normal(6, 1.5, 900)).round(2)
    table = pd.DataFrame({"net": net, "tax": (0.08 * net).round(2), "total": (net + (0.08 * net).round(2)).round(2)})
    table.loc[0, "net"] *= 10
    table.loc[1, "total"] *= 10
    model = el.fit.table(table, history=False).cells
    assert "net + tax" in [each.written(model.names) for each in model.columns[2].predictors if hasattr(each, "slopes")]


def test_copies_are_found_in_each_stretch_of_a_long_table(rng, monkeypatch):
    monkeypatch.setattr(sample, "_MOST_CELLS", 6000)
    monkeypatch.setattr(finder, "_MOST_HASHES", 3000)
    rows = rng.normal(size=(7000, 3))
    rows[[2999, 5000, 6999]] = rows[[0, 3000, 6000]]
    found = el.findings(pd.DataFrame(rows)).query("kind == 'duplicate row'")
    assert sorted(found.row) == [2999, 5000, 6999]
