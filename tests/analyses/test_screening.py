"""el.screen on tables whose outliers are known."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ellipsa as el
from benchmarks import screening as tables


def screened(table, **choices):
    result = el.screen(table, **choices)
    return result if isinstance(result, pd.DataFrame) else result.to_pandas()


def with_groups(rng, n, width, shares, distance):
    """Standard normal rows, of which the first shares are moved, each share its own way."""
    rows, ends = rng.normal(size=(n, width)), np.cumsum([0, *shares]) * n
    for first, stop in zip(ends.round().astype(int), ends[1:].round().astype(int), strict=False):
        direction = rng.normal(size=width)
        rows[first:stop] += distance * direction / np.linalg.norm(direction)
    return rows, np.arange(n) < round(ends[-1])


@pytest.fixture
def penguins(penguins_path):
    return pd.read_csv(penguins_path)


def test_a_wrong_cell_is_blamed_and_its_true_value_expected(penguins):
    penguins.loc[0, "body_mass_g"] = 37500
    result = screened(penguins)
    assert list(result) == ["score", "p_value", "flagged", "column", "value", "expected", "lower", "upper", "reason"]
    row = result.loc[result.score.idxmax()]
    assert (row.name, row.column, row.value, row.flagged) == (0, "body_mass_g", 37500, True)
    assert 3000 < row.lower < 3750 < row.upper < 4700
    assert row.lower < row.expected < row.upper
    assert row.reason == el.findings(penguins).reason[0]
    assert result[~result.flagged].iloc[:, 3:].isna().all(axis=None)


def test_a_reason_names_every_bad_cell(penguins):
    penguins.loc[9, ["bill_length_mm", "flipper_length_mm"]] = [4.2, 1900]
    reason = screened(penguins).reason[9]
    assert "bill_length_mm is 4.2" in reason and "flipper_length_mm is 1900" in reason
    assert "bill_depth_mm is" not in reason and "body_mass_g is" not in reason


@pytest.mark.parametrize(("row", "species"), [(5, "Gentoo"), (40, "Gentoo"), (160, "Adelie"), (200, "Chinstrap")])
def test_a_wrong_label_is_blamed(penguins, row, species):
    true = penguins.species[row]
    penguins.loc[row, "species"] = species
    found = screened(penguins).loc[row]
    assert found.column == "species"
    assert re.match(f'species is "?{species}"?, (expected|probably) "?{true}', found.reason)
    assert found[["value", "expected", "lower", "upper"]].isna().all()


def test_slips_and_stray_words_are_findings(penguins):
    table = penguins.astype({"body_mass_g": object})
    table.loc[[4, 50, 100, 150, 250], "island"] = ["Drem", "Bisco", "Torgesen", "Draem", "Biscoee"]
    table.loc[7, "body_mass_g"] = "heavy"
    result = screened(table)
    assert (result.column[[4, 50, 100, 150, 250]] == "island").all()
    assert (result.column[7], result.p_value[7]) == ("body_mass_g", 0)
    assert result.reason[7].startswith('body_mass_g is "heavy"')


def test_an_unseen_label_is_a_finding_against_even_a_short_reference(penguins):
    new = penguins.iloc[[1, 2]].assign(island=["Atlantis", "Torgersen"])
    result = screened(new, against=penguins.iloc[::8])
    assert result.flagged.tolist() == [True, False]
    assert result.reason[1].startswith('island is "Atlantis"')


def test_new_labels_are_ordinary_where_the_reference_has_many_that_occur_once(rng):
    table = pd.DataFrame({"town": [f"town {each}" for each in rng.zipf(1.6, 1200)], "size": rng.normal(size=1200)})
    new = ~table.town[600:].isin(table.town[:600])
    assert new.sum() > 20 and screened(table[600:], against=table[:600]).flagged[new].mean() < 0.2


def test_dates_are_modelled_and_shown_as_dates(rng):
    ordered = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(700, size=300), "D")
    table = pd.DataFrame({"ordered": ordered, "sent": ordered + pd.to_timedelta(rng.integers(2, 9, 300), "D")})
    table.loc[3, "sent"] = pd.Timestamp("2031-05-06")
    table.loc[4, "sent"] += pd.Timedelta(days=15)
    result = screened(table)
    assert result.reason[3].startswith("sent is 2031-05-06")
    assert len(re.findall(r" 202\d-\d\d-\d\d\b(?! \d)", result.reason[4])) >= 2


@pytest.mark.parametrize("own", [True, False])
def test_breaking_a_constant_or_a_copy_is_blamed_on_it(rng, own):
    table = pd.DataFrame(rng.normal(size=(400, 6)), columns=list("abcdef")).assign(fixed=7.0, copy=lambda t: 3 * t.a)
    table.loc[0, "fixed"] = 7.001
    table.loc[1, ["a", "copy"]] = [0, 0.5]
    result = screened(table) if own else screened(table[:50], against=table[50:])
    assert (result.column[0], result.expected[0]) == ("fixed", 7)
    assert result.column[1] in ("a", "copy")


def test_one_wrong_cell_stands_out_among_many_columns(rng):
    rows = rng.normal(size=(1500, 60))
    rows[np.arange(10), np.arange(10)] = 6
    assert screened(rows).column[:10].tolist() == [f"x{index}" for index in range(10)]


@pytest.mark.parametrize("name", [name for name in tables.CLEAN if "150" not in name])
def test_clean_tables_flag_about_alpha(name):
    make, n, width = tables.CLEAN[name]
    for share in tables.false_alarms(make, n, width, total=min(2000, 5 * n)):
        assert 0.003 <= share <= 0.02


@pytest.mark.parametrize("name", tables.AWKWARD)
def test_discrete_and_heavy_tailed_tables_flag_no_more(name):
    assert max(tables.false_alarms(*tables.AWKWARD[name], total=1)) <= 0.02


@pytest.mark.parametrize("own", [True, False])
def test_outliers_of_each_kind_rank_above_ordinary_rows(own):
    assert min(tables.made_up_aucs(own).values()) > 0.95


def test_a_reason_names_the_cell_and_the_columns_behind_its_expectation(rng):
    table = pd.DataFrame(rng.normal(size=(1500, 5)), columns=list("abcde"))
    table["b"] = 0.6 * (table.a + table.c) + 0.4 * table.b
    table.loc[0, ["a", "b", "c"]] = [0.1, 2, -0.1]
    row = screened(table).loc[0]
    assert row.column == "b" and row.lower < 0 < row.upper < 1.2
    assert re.fullmatch(r"b is 2, expected \S+, likely \S+ to \S+, given (a and c|c and a)", row.reason)


@pytest.mark.parametrize("kind", ["label", "key", "shared value", "tail"])
def test_rare_is_not_wrong(rng, kind):
    table = pd.DataFrame(rng.normal(100, 10, (3000, 3)).round(2), columns=list("abc"))
    rare = np.arange(3000) < 60
    if kind == "label":
        table = table.assign(role=np.where(rare, "chief", "clerk"), a=table.a + 500 * rare)
    elif kind == "key":
        table = table.assign(shop=[f"shop {row // 12}" for row in range(3000)], a=table.a + 500 * rare)
    else:
        table["toll"] = rare * (5.76 if kind == "shared value" else rng.lognormal(3, 1, 3000).round(2))
    table.loc[100, "a"] = 600
    flagged = screened(table).flagged
    assert flagged[100] and flagged[rare].mean() <= 0.1


def test_an_exact_sum_of_skewed_columns_is_never_blamed(rng):
    table = pd.DataFrame(rng.lognormal(3, 1.5, (2000, 2)).round(2), columns=["parts", "labour"])
    assert "total" not in set(screened(table.assign(total=table.sum(axis=1).round(2))).column)


def test_the_order_of_the_rows_and_the_seed_change_nothing(rng):
    """The table is longer than the sample, and its rows alternate between two sites."""
    table = pd.DataFrame(rng.normal(size=(12_000, 3)).round(3), columns=list("abc")).assign(site=["A", "B"] * 6000)
    table["c"] = (table.a + table.c * np.where(table.site == "A", 0.1, 1)).round(3)
    result, shuffled = screened(table), screened(table.sample(frac=1, random_state=0), rng=1).sort_index()
    assert_allclose(shuffled.p_value, result.p_value, rtol=1e-6)
    assert result.flagged.groupby(table.site).mean().max() < 0.025


def test_a_duplicate_is_a_finding_and_no_stranger_than_its_original(rng):
    rows = rng.normal(size=(500, 6)).round(3)
    rows[[0, 499]] = rows[np.abs(rows).sum(axis=1).argmin()] + 0.01
    result = screened(rows)
    assert el.findings(rows)["kind"][0].as_py() == "duplicate row"
    assert result.p_value[499] == result.p_value[0] > 0.5


def test_a_row_that_breaks_a_given_rule_is_flagged(penguins, tmp_path):
    (tmp_path / "rules.toml").write_text("[columns.body_mass_g]\nmin = 2800\n")
    result = screened(penguins, rules=tmp_path / "rules.toml")
    assert result.column[penguins.body_mass_g < 2800].tolist() == ["body_mass_g"]


def test_p_values_of_clean_rows_are_uniform(rng):
    rows = tables.clustered(rng, 6000, 5)
    for result in (screened(rows[:3000]), screened(rows[3000:], against=rows[:3000])):
        assert stats.kstest(result.p_value, "uniform").statistic < 0.05


def test_a_row_is_not_stranger_for_having_more_cells(rng):
    rows, rates = tables.clustered(rng, 6000, 8, 3), rng.choice([0, 0.3, 0.6], 6000)
    rows[rng.random(rows.shape) < rates[:, None]] = np.nan
    rows[0] = np.nan
    p_values = screened(rows).p_value
    assert p_values[0] == 1
    for rate in (0, 0.3, 0.6):
        assert 0.003 <= (p_values[rates == rate] <= 0.01).mean() <= 0.02
        assert 0.07 <= (p_values[rates == rate] <= 0.1).mean() <= 0.13


@pytest.mark.parametrize(
    ("n", "width", "shares", "distance"),
    [
        (1000, 5, [0.05], 8),
        (500, 1, [0.08], 10),
        (900, 8, [0.03] * 3, 10),
        (600, 30, [0.06], 15),
        (800, 3, [0.09], 1e5),
    ],
)
def test_small_far_groups_are_flagged_as_groups(rng, n, width, shares, distance):
    rows, moved = with_groups(rng, n, width, shares, distance)
    result = screened(rows)
    assert result.flagged[moved].all()
    assert result.flagged[~moved].mean() < 0.03
    assert result.reason[moved].str.contains("one of a group of similar rows").mean() > 0.95


@pytest.mark.parametrize(("shares", "distance"), [([0.12], 10), ([0.15], 1e3), ([0.06] * 4, 12), ([0.05] * 19, 40)])
def test_larger_groups_are_populations(rng, shares, distance):
    assert screened(with_groups(rng, 2000, 5, shares, distance)[0]).flagged.mean() < 0.025


@pytest.mark.parametrize("share", [0.03, 0.2])
def test_scattered_outliers_cannot_hide_each_other(rng, share):
    scattered, mistyped = rng.normal(10, 1, (2, 1000, 8))
    bad = np.arange(1000) < 1000 * share
    scattered[bad] = rng.normal(10, 7, (bad.sum(), 8))
    mistyped[bad, rng.integers(8, size=bad.sum())] *= 10
    for rows in (scattered, mistyped):
        flagged = screened(rows).flagged
        assert flagged[bad].mean() > 0.98
        assert flagged[~bad].mean() < 0.025


def test_copies_of_an_outlier_do_not_vouch_for_each_other(rng):
    rows = rng.normal(size=(500, 6))
    rows[:8] = [2.5, -2.5, 2.5, -2.5, 2.5, -2.5]
    assert screened(rows).flagged[:8].all()


def test_a_table_of_few_distinct_rows_is_not_all_strange(rng):
    table = pd.DataFrame({name: rng.choice(list("abc"), 900) for name in "xy"})
    assert screened(table).flagged.mean() < 0.02


def test_a_long_table_is_fitted_to_a_sample_of_all_of_it(rng):
    rows = rng.normal(size=(60_000, 4))
    rows[40_000:] += 12
    rows[59_999, 2] = 25
    result = screened(rows)
    assert result.column[59_999] == "x2"
    for part in (result[:40_000], result[40_000:]):
        assert 0.003 <= part.flagged.mean() <= 0.02


@pytest.mark.parametrize("own", [True, False])
def test_units_origins_and_column_order_change_nothing(penguins, own):
    numbers = penguins.columns[2:6]
    changed = penguins.copy()
    changed[numbers] = penguins[numbers] * [1e-8, 1e8, 1, 3] + [0, 0, 1e9 * 14, 0]
    changed = changed[changed.columns[::-1]]
    before, after = (screened(t) if own else screened(t[::2], against=t[1::2]) for t in (penguins, changed))
    assert_allclose(after.p_value, before.p_value, rtol=1e-3)
    assert after.column.equals(before.column)


def test_a_short_reference_extends_into_the_tail_and_says_so(rng):
    from ellipsa.analyses.screening import prepare

    reference, new = rng.normal(size=(40, 3)), np.array([[0, 0, 0], [9.0, 0, 0]])
    assert screened(new, against=reference).flagged.tolist() == [False, True]
    assert "too few for alpha 0.01" in prepare(new, against=reference)[1].notes[-1]
    assert not prepare(new, 0.05, reference)[1].notes


def test_a_model_screens_as_its_table_does_and_frames_keep_their_library(penguins):
    reference, new = penguins[::2], penguins[1::2]
    expected = el.screen(new, against=reference)
    assert expected.index.equals(new.index)
    assert_array_equal(el.fit.table(reference).screen(new).p_value, expected.p_value)
    assert isinstance(el.screen(pl.from_pandas(new), against=el.fit.table(reference)), pl.DataFrame)


@pytest.mark.parametrize(
    ("table", "choices", "message"),
    [
        (np.ones((3, 2)), {}, "at least 5"),
        (np.full((9, 2), np.nan), {}, "filled cell, and the table has 0"),
        (np.eye(9), {"alpha": 0}, "alpha is 0"),
        (np.zeros((6, 4097)), {}, "4,096"),
    ],
)
def test_bad_input_names_its_cause(table, choices, message):
    with pytest.raises(el.EllipsaError, match=message):
        el.screen(table, **choices)


@pytest.mark.parametrize("name", ["table", "table-rules"])
def test_a_model_of_format_1_still_tells_wrong_rows_from_right(penguins, name):
    model = el.load(Path(__file__).parents[1] / "fixtures" / "format-1" / f"{name}.ellipsa")
    table = penguins.assign(twice=2 * penguins.bill_length_mm, initial=penguins.species.str[0])
    table.loc[0, "body_mass_g"] = 37500
    result = model.screen(table)
    assert result.column[0] == "body_mass_g" and result.flagged.mean() < 0.03


def test_real_tables_have_few_rows_flagged(data):
    names = ("abalone", "concrete", "diabetes", "penguins", "airquality")
    assert max(screened(data / f"{name}.csv").flagged.mean() for name in names) <= 0.025


def test_hbk(data):
    flagged = screened(data / "hbk.csv").flagged
    assert flagged[:14].all()
    assert flagged[14:].sum() <= 2


def test_benign_cells_against_benign_cells(data):
    table = pd.read_csv(data / "wdbc.csv")
    benign = table[table.iloc[:, -1] == "benign"].iloc[:, :-1]
    halves = [np.random.default_rng(seed).random(len(benign)) < 0.5 for seed in range(8)]
    assert 0.003 <= np.mean([screened(benign[half], against=benign[~half]).flagged.mean() for half in halves]) <= 0.02


@pytest.mark.parametrize("own", [True, False])
def test_rows_that_break_an_exact_rule_are_flagged(orders, own):
    spoiled = orders.copy()
    spoiled.loc[0, "total"] += 9
    spoiled.loc[1, "currency"] = "USD" if orders.currency[1] != "USD" else "KRW"
    spoiled.loc[2, "rating"] = 3.3
    result = screened(spoiled) if own else screened(spoiled[:200], against=orders[200:])
    assert result.column[0] in ("total", "goods", "postage")
    assert result.column[1] in ("country", "currency")
    assert result.reason[2].startswith("rating is 3.3")
    assert result.flagged[3:].mean() < 0.03


def test_a_gross_error_stands_out_in_a_handful_of_rows():
    assert screened([1, 2, 3, 2, 1, 2, 3, 100]).flagged.tolist() == [False] * 7 + [True]


def test_a_wrong_cell_does_not_hide_the_skew_of_a_column_of_many_zeros(rng):
    claims = np.where(rng.random(500) < 0.2, rng.lognormal(11, 1, 500), 0)
    claims[0] = -50_000
    children = np.append(rng.poisson(1.5, 499), -1)
    result = screened(np.column_stack([claims, children, rng.normal(size=(500, 3))]))
    assert result.column[[0, 499]].tolist() == ["x0", "x1"]
    assert result.lower[result.column == "x0"].min() == 0
    assert result.flagged[1:-1].mean() < 0.03


def test_the_rare_high_counts_of_many_sparse_columns_are_not_slips(rng):
    assert screened(rng.poisson(0.1, (300, 50))).flagged.mean() < 0.025


def test_a_less_common_grade_is_no_outlier(rng):
    rows = np.column_stack([rng.choice([1, 0.8, 0.5], 2000, p=[0.84, 0.113, 0.047]), rng.normal(size=(2000, 4))])
    assert screened(rows).flagged.mean() < 0.02


def test_a_rare_level_of_one_hot_columns_is_no_far_group(rng):
    levels = [
        np.eye(len(shares))[rng.choice(len(shares), 1000, p=shares)] for shares in ([0.05, 0.45, 0.5], [0.125] * 8)
    ]
    assert screened(np.hstack([rng.normal(size=(1000, 3)), *levels])).flagged.mean() < 0.025
