"""el.impute against known conditional distributions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ellipsa as el
from benchmarks.imputation import hide


def test_a_gaussian_gap_gets_its_conditional_mean_and_interval(rng):
    rows = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 4000)
    rows[:3] = [[-1, np.nan], [0, np.nan], [1.5, np.nan]]
    result = el.impute(rows, level=0.9, draws=40)
    cells = result.cells.to_pandas()
    assert list(cells) == ["row", "column", "value", "label", "lower", "upper", "probability"]
    assert (cells.row.tolist(), set(cells.column)) == ([0, 1, 2], {"x1"})
    assert_allclose(result.table[:3, 1], 0.8 * rows[:3, 0], atol=0.06)
    assert_array_equal(cells.value, result.table[:3, 1])
    assert_allclose(cells.upper - cells.lower, 2 * 1.645 * 0.6, rtol=0.06)
    residuals = np.array([draw[:3, 1] for draw in result.draws]) - 0.8 * rows[:3, 0]
    assert abs(residuals.mean()) < 0.15 and 0.5 < residuals.std() < 0.7
    for table in (result.table, *result.draws):
        assert_array_equal(table[3:], rows[3:])


def test_a_curve_is_followed(rng):
    x = rng.uniform(-3, 3, 1500)
    rows = np.column_stack([x, np.sin(2 * x) + rng.normal(0, 0.1, 1500)])
    rows[:200, 1] = np.nan
    assert np.std(el.impute(rows).table[:200, 1] - np.sin(2 * x[:200])) < 0.08


@pytest.mark.parametrize("shape", ["lognormal", "gamma", "half zeros"])
def test_intervals_of_positive_quantities_cover_and_are_never_negative(rng, shape):
    common = rng.normal(size=(3000, 1))
    rows = np.exp(0.7 * common + 0.6 * rng.normal(size=(3000, 4)))
    rows = {"lognormal": rows, "gamma": rng.gamma(1.5, rows), "half zeros": rows * (rng.random(rows.shape) < 0.5)}[
        shape
    ]
    gappy, hidden = hide(rows, 0.15)
    result = el.impute(gappy, draws=1)
    cells = result.cells.to_pandas()
    assert 0.92 <= ((cells.lower <= rows[hidden]) & (rows[hidden] <= cells.upper)).mean() <= 0.98
    assert min(cells.lower.min(), result.table.min(), result.draws[0].min()) >= 0


def test_a_frame_keeps_its_cells_types_and_index(penguins_path):
    table = pd.read_csv(penguins_path, dtype={"body_mass_g": "Int64"}).rename(index=lambda row: f"bird {row}")
    true = table.species.iloc[::10].copy()
    table.loc[true.index, "species"] = None
    result = el.impute(table, draws=2)
    for filled in (result.table, *result.draws):
        assert filled.notna().all(axis=None)
        pd.testing.assert_frame_equal(filled.mask(table.isna()), table)
        assert (filled.body_mass_g % 25 == 0).all()
    assert (result.table.species[true.index] == true).mean() > 0.95
    labels = result.cells[result.cells.column == "species"]
    assert labels.label.tolist() == result.table.species[true.index].tolist()
    assert labels.value.isna().all() and labels.probability.median() > 0.95
    assert len(result.cells) == table.isna().sum().sum()


def test_probabilities_of_filled_labels_are_honest(rng):
    x = rng.normal(size=4000)
    true = np.where(rng.random(4000) < 1 / (1 + np.exp(-2 * x)), "yes", "no")
    cells = el.impute(pd.DataFrame({"x": x, "answer": np.where(np.arange(4000) < 1000, None, true)})).cells
    assert_allclose(cells.probability, 1 / (1 + np.exp(-2 * np.abs(x[:1000]))), atol=0.1)
    assert abs(cells.probability.mean() - (cells.label == true[:1000]).mean()) < 0.035


def test_constants_and_copies_are_filled_exactly_and_an_empty_column_stays_empty(rng):
    x = rng.normal(size=200)
    rows = np.column_stack([x, 2 * x + 1, np.full(200, 0.1), np.full(200, np.nan)])
    gappy = rows.copy()
    gappy[:5, 1:3] = np.nan
    assert_allclose(el.impute(gappy).table, rows, atol=0.01)


def test_intervals_follow_the_units(rng):
    gappy = hide(np.exp(rng.normal(size=(300, 3)) + rng.normal(size=(300, 1))).round(1), 0.1)[0]
    before, after = (el.impute(gappy * scale).cells.to_pandas() for scale in (1, 1e-8))
    assert_allclose(after[["value", "lower", "upper"]] * 1e8, before[["value", "lower", "upper"]], rtol=1e-5, atol=1e-9)


def test_cells_that_a_rule_settles_are_filled_exactly(orders):
    gappy = orders.copy()
    for first, name in enumerate(["total", "goods", "postage", "currency"]):
        gappy.loc[first:200:4, name] = None
    result = el.impute(gappy, draws=1)
    for table in (result.table, *result.draws):
        pd.testing.assert_frame_equal(table, orders, check_exact=True)
    assert result.cells.lower.equals(result.cells.upper)
    assert result.cells.probability.min() > 0.99


def coverage_and_width(rows, gappy, level=0.95):
    cells = el.impute(gappy, level).cells
    truths = rows.to_numpy()[cells.row, rows.columns.get_indexer(cells.column)].astype(float)
    return ((cells.lower <= truths) & (truths <= cells.upper)).mean(), (cells.upper - cells.lower).mean()


def test_a_key_that_says_little_leaves_intervals_as_wide_as_the_noise(rng):
    shop = rng.integers(150, size=3000)
    sales = 0.8 * rng.normal(size=150)[shop] + rng.normal(size=3000)
    rows = pd.DataFrame({"shop": [f"s{each}" for each in shop], "sales": sales})
    coverage, width = coverage_and_width(rows, rows.assign(sales=rows.sales.mask(rng.random(3000) < 0.3)))
    assert 0.92 <= coverage <= 0.98 and width < 1.15 * 2 * 1.96


def test_intervals_that_pool_several_forecasts_are_not_too_wide(rng):
    """Each recipe is made several times, so its other cells and the mixture both forecast an amount."""
    recipes = (rng.normal(size=(200, 2)) @ rng.normal(size=(2, 6)) + rng.normal(size=(200, 6))).round(2)
    rows = pd.DataFrame(recipes[rng.integers(200, size=1000)]).add_prefix("part")
    rows["strength"] = rows.sum(axis=1) + rng.normal(size=1000)
    assert 0.92 <= coverage_and_width(rows, rows.mask(rng.random(rows.shape) < 0.15))[0] <= 0.98
