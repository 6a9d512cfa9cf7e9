"""Fills and samples keep to what the table knows: its groups, relations, blanks and bounds, and nobody's record."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ellipsa as el
from benchmarks.imputation import simulated_coverage
from ellipsa.estimators import Imputer


@pytest.fixture(scope="module")
def bookings():
    rng, n = np.random.default_rng(0), 600
    pets, hotel = rng.random(n) < 0.3, rng.integers(3, size=n)
    arrive = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(500, size=n), "D")
    rate, rooms, by_card = rng.lognormal(4, 0.4, n).round(2), rng.integers(1, 12, n), rng.random(n) < 0.6
    return pd.DataFrame(
        {
            "hotel": np.array(["north", "quay", "park"])[hotel],
            "view": np.array([["hill", "yard"], ["sea", "yard"], ["hill", "lake"]])[hotel, rng.integers(2, size=n)],
            "arrive": arrive,
            "leave": arrive + pd.to_timedelta(rng.geometric(0.3, n), "D"),
            "rate": rate,
            "rooms": rooms,
            "bill": (rate * rooms).round(2),
            "pets": np.where(pets, "yes", "no"),
            "pet_fee": pets * rng.gamma(9, 2, n).round(2),
            "breed": np.where(pets, rng.choice(["cat", "dog"], n), None),
            "card": by_card * rng.gamma(9, 9, n).round(2),
            "cash": ~by_card * rng.gamma(9, 9, n).round(2),
            "percent": (100 * rng.beta(8, 1.5, n)).round(1),
        }
    )


@pytest.fixture(scope="module")
def model(bookings):
    return el.fit.table(bookings, history=False)


def assert_possible(rows, bookings):
    assert set(rows.hotel + rows.view) == set(bookings.hotel + bookings.view)
    assert (rows.leave > rows.arrive).all()
    assert_allclose(rows.bill, rows.rate * rows.rooms, atol=0.06)
    assert ((rows.pets == "no") == (rows.pet_fee == 0)).all() and ((rows.pets == "no") == rows.breed.isna()).all()
    assert ((rows.card > 0) != (rows.cash > 0)).all()
    assert rows.percent.between(0, 100).all() and rows.drop(columns="breed").notna().all(axis=None)


def test_sampled_rows_are_possible_and_screening_agrees(model, bookings):
    drawn = model.sample(1500, rng=0)
    assert_possible(drawn, bookings)
    assert (el.findings(drawn, against=model).probability >= 0.5).sum() <= 3


def test_filled_rows_and_their_intervals_are_possible(bookings, rng):
    hidden = rng.random(bookings.shape) < 0.15
    result = el.impute(bookings.mask(hidden), draws=1)
    for table in (result.table, *result.draws):
        assert_possible(table, bookings)
    cells = result.cells.set_index("column")
    assert cells.upper["percent"].max() <= 100
    stays = cells.loc["leave"][~hidden[cells.row["leave"], 2]]
    assert (pd.to_datetime(stays.lower, unit="D").to_numpy() > bookings.arrive[stays.row].to_numpy()).all()
    assert any(re.search("breed .* always empty where pet", note) for note in result.notes)


def test_only_the_chosen_columns_are_filled_unless_all_are_asked_for(model, bookings):
    gappy = bookings.assign(percent=bookings.percent[5:], rate=bookings.rate[5:])
    assert set(model.impute(gappy, columns=["rate"]).cells.column) == {"rate"}
    assert model.impute(gappy, fill_all=True).table.notna().all(axis=None)
    with pytest.raises(el.EllipsaError, match="no column 'rat'"):
        model.impute(gappy, columns=["rat"])


def test_a_column_of_few_known_cells_is_left_but_the_transformer_fills_it(rng):
    table = pd.DataFrame({"x": rng.normal(size=100), "discount": [15, 10] + [np.nan] * 98})
    result = el.impute(table)
    assert not len(result.cells) and "too few" in result.notes[0]
    assert np.isfinite(Imputer().fit_transform(table)).all()


def test_a_threshold_makes_blanks_but_a_tendency_does_not(rng):
    age = rng.integers(5, 70, 800)
    table = pd.DataFrame({"age": age, "points": rng.normal(size=800), "weight": rng.normal(size=800)})
    table.loc[age < 18, "points"] = table.loc[rng.random(800) < 1 / (1 + np.exp((50 - age) / 6)), "weight"] = np.nan
    filled = el.impute(table).table
    assert (filled.points.isna() == (age < 18)).all() and filled.weight.notna().all()


def test_a_ledger_has_a_debit_or_a_credit_and_the_weekday_of_its_date(rng):
    day, debit = pd.date_range("2022-01-01", periods=400), rng.random(400) < 0.7
    amounts = rng.lognormal(4, 1, 400).round(2)
    table = pd.DataFrame({"day": day, "weekday": day.day_name(), "debit": amounts, "credit": amounts})
    table.loc[~debit, "debit"] = table.loc[debit, "credit"] = np.nan
    table.loc[:9, ["weekday", "debit", "credit"]] = np.nan
    model = el.fit.table(table, history=False)
    drawn, result = model.sample(600, rng=0), model.impute(table, draws=1)
    for rows in (drawn, result.table, *result.draws):
        assert (rows.debit.isna() != rows.credit.isna()).all() and (rows.day.dt.day_name() == rows.weekday).all()
    assert abs(drawn.debit.notna().mean() - debit.mean()) < 0.06


def test_a_small_group_is_filled_and_drawn_from_its_own_rows(rng):
    role = np.where(np.arange(1200) < 7, "pilot", rng.choice(["crew", "ground"], 1200))
    table = pd.DataFrame({"role": role, "pay": np.where(role == "pilot", 200, 50) + rng.normal(0, 6, 1200)})
    table.loc[:1, "pay"] = np.nan
    model = el.fit.table(table.assign(age=rng.normal(40, 8, 1200)), history=False)
    cells = model.impute(table.assign(age=40.0)).cells
    assert cells.value.between(185, 215).all() and cells.lower.min() > 160
    assert model.given({"role": "pilot"}).sample(100, rng=0).pay.between(160, 240).all()


def test_a_key_of_many_levels_gives_its_price(rng):
    item, prices = rng.integers(200, size=2400), rng.lognormal(3, 1, 200)
    true = prices[item] * rng.normal(1, 0.02, 2400)
    table = pd.DataFrame({"sku": [f"P{each}" for each in item], "price": np.where(np.arange(2400) < 200, np.nan, true)})
    model = el.fit.table(table, history=False)
    cells, drawn = model.impute(table).cells, model.sample(300, rng=0)
    assert np.median(abs(cells.value / true[:200] - 1)) < 0.03
    assert 0.9 <= ((cells.lower <= true[:200]) & (true[:200] <= cells.upper)).mean() <= 0.99
    assert np.median(abs(drawn.price / prices[drawn.sku.str[1:].astype(int)] - 1)) < 0.04


def test_neighbours_in_time_fill_a_gap_in_any_order_of_rows(rng):
    level = rng.normal(size=(3, 900)).cumsum(axis=1).ravel()
    days = np.tile(pd.date_range("2020-01-01", periods=900), 3)
    table = pd.DataFrame({"well": np.repeat(list("abc"), 900), "day": days, "level": level}).sample(
        frac=1, random_state=0
    )
    filled = el.impute(table.assign(level=table.level[100:])).table
    # The mean of the two neighbours of a random walk misses by 0.71.
    assert np.std((filled.level - table.level)[:100]) < 1.1


def test_draws_keep_a_slope_where_gaps_depend_on_the_other_column(rng):
    x = rng.normal(size=3000)
    y = 0.5 * x + rng.normal(size=3000)
    gappy = np.c_[y, np.where(rng.random(3000) < 1 / (1 + np.exp(1.35 - 1.8 * y)), np.nan, x)]
    slopes = [np.polyfit(each[:, 1], y, 1)[0] for each in el.impute(gappy, draws=12).draws]
    covariance = np.asarray(el.fit.gaussian(gappy).cov())
    assert abs(np.mean(slopes) - covariance[0, 1] / covariance[1, 1]) < 0.018


def test_draws_carry_the_doubt_about_the_model(rng):
    cells = np.append(rng.normal(size=25), np.full(475, np.nan))
    means = [each.mean() for each in el.impute(cells, draws=100).draws]
    # The mean of 25 known cells is unsure by a fifth of their sd. Draws from one fitted model would differ by 0.044.
    assert 0.14 < np.std(means) / np.nanstd(cells) < 0.3


def test_intervals_cover_in_a_wide_table():
    assert 0.92 <= simulated_coverage(200, 60, 0.15, n_tables=1) <= 0.98


def test_no_person_is_in_a_sample_or_a_file(rng, tmp_path):
    people = pd.DataFrame(
        {
            "email": [f"client{each}@example.org" for each in range(50)],
            "born": pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(15_000, size=50), "D"),
            "salary": rng.integers(30_000, 90_000, 50),
        }
    )
    phones = [f"555-{each}" for each in 1000 + rng.permutation(9000)[:300]]
    visits = people.loc[people.index.repeat(6)].assign(pulse=rng.normal(70, 8, 300).round(), phone=phones)
    el.save(el.fit.table(visits), path := tmp_path / "visits.ellipsa")
    assert not any(text.encode() in path.read_bytes() for text in [*people.email, *phones])
    model = el.load(path)
    drawn = model.sample(300, rng=0)
    assert list(drawn) == list(visits) and not {*drawn.email, *drawn.phone} & {*people.email, *phones}
    assert (
        drawn.email.str.fullmatch(r"[a-z]{6}\d+@example\.org").all() and drawn.phone.str.fullmatch(r"555-\d{4}").all()
    )
    assert drawn.salary.isin(people.salary).mean() < 0.05 and model.nearness(visits).too_near < 0.15
    unnamed = el.fit.table(visits, ignore=["email", "phone"], history=False).sample(300, rng=0)
    assert unnamed.salary.isin(people.salary).mean() < 0.05
    # The hashes still tell a known address from a new one.
    assert np.isfinite(model.logpdf(visits[:2].assign(email=[people.email[3], "new@example.org"]))).tolist() == [1, 0]
    with pytest.raises(el.EllipsaError, match="identifies people"):
        model.given({"email": people.email[0]})


def test_a_rarer_quantity_is_not_drawn_as_its_common_neighbour(rng):
    quantities = rng.choice([1, 2, 3, 4, 5, 6], 900, p=[0.3, 0.06, 0.06, 0.46, 0.06, 0.06])
    table = pd.DataFrame({"email": [f"p{each}@example.com" for each in rng.integers(50, size=900)], "qty": quantities})
    assert (el.fit.table(table, history=False).sample(2000, rng=0).qty == 4).mean() == pytest.approx(0.46, abs=0.08)
