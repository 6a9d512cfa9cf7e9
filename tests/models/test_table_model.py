"""Densities, conditioning and samples of a table model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ellipsa as el


@pytest.fixture(scope="module")
def penguins(penguins_path):
    return pd.read_csv(penguins_path).dropna()


@pytest.fixture(scope="module")
def model(penguins):
    return el.fit.table(penguins)


def test_the_density_is_near_the_true_one_and_sums_to_one(rng):
    kind = rng.choice(["a", "b"], 3000, p=[0.3, 0.7])
    x = np.exp(rng.normal(kind == "b", 0.7))
    fitted = el.fit.table(pd.DataFrame({"kind": kind, "x": x}))
    true = np.log(np.where(kind == "a", 0.3, 0.7)) + stats.lognorm(0.7, scale=np.exp(1.0 * (kind == "b"))).logpdf(x)
    assert abs(np.mean(fitted.logpdf(pd.DataFrame({"kind": kind, "x": x})) - true)) < 0.02
    grid = np.linspace(-5, 150, 40_000)
    masses = [np.trapezoid(np.exp(fitted.logpdf({"kind": [each] * len(grid), "x": grid})), grid) for each in "ab"]
    assert_allclose(sum(masses), 1, atol=1e-3)
    assert_allclose(np.exp(fitted.logpdf({"kind": ["a", "b"], "x": [np.nan] * 2})), masses, atol=1e-3)
    assert fitted.logpdf({"kind": ["c"], "x": [1.0]})[0] == -np.inf


def test_a_table_of_labels_alone_has_a_mass_function(rng):
    fitted = el.fit.table({"x": rng.choice(["a", "b"], 1000, p=[0.2, 0.8]).tolist()})
    assert_allclose(np.exp(fitted.logpdf({"x": ["a", "b"]})), [0.2, 0.8], atol=0.03)
    assert set(fitted.sample(50, rng=0)["x"].to_pylist()) == {"a", "b"}


def test_samples_look_like_the_table(model, penguins):
    drawn = model.sample(4000, rng=1)
    assert list(drawn) == list(penguins) and drawn.notna().all(axis=None)
    assert set(drawn.year) == {2007, 2008, 2009}
    assert (drawn.body_mass_g % 25 == 0).all() and drawn.bill_length_mm.equals(drawn.bill_length_mm.round(1))
    assert (drawn.island[drawn.species == "Gentoo"] == "Biscoe").mean() > 0.98
    assert_allclose(drawn.corr(numeric_only=True), penguins.corr(numeric_only=True), atol=0.06)
    assert drawn.equals(model.sample(4000, rng=1)) and not model.sample(9).equals(model.sample(9))
    assert model.sample(0).shape == (0, 8)


def test_samples_keep_spikes_bounds_dates_and_copies(rng):
    size = rng.normal(size=2000)
    table = pd.DataFrame(
        {
            "size": size,
            "twice": 2 * size,
            "spent": np.where(size + rng.normal(size=2000) > 0.5, rng.lognormal(3, 0.6, 2000), 0).round(2),
            "share": rng.normal(0.8, 0.2, 2000).clip(0, 1),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(365, size=2000), "D"),
        }
    )
    drawn = el.fit.table(table).sample(8000, rng=0)
    assert drawn.spent.min() == 0 and drawn.share.max() == 1
    assert abs((drawn.spent == 0).mean() - (table.spent == 0).mean()) < 0.03
    assert abs((drawn.share == 1).mean() - (table.share == 1).mean()) < 0.04
    assert abs(drawn["size"][drawn.spent > 0].mean() - size[table.spent > 0].mean()) < 0.1
    assert_allclose(drawn.spent[drawn.spent > 0].median(), np.exp(3), rtol=0.1)
    assert_allclose(drawn.twice, 2 * drawn["size"], atol=1e-3)
    assert abs((pd.to_datetime(drawn.day).mean() - table.day.mean()).days) < 6


def test_conditioning(model, penguins):
    gentoo = model.given({"species": "Gentoo"}).given({"sex": "male"})
    real = penguins.query("species == 'Gentoo' and sex == 'male'").body_mass_g
    mass, drawn = gentoo.marginal("body_mass_g"), gentoo.sample(3000, rng=0)
    assert (drawn.species == "Gentoo").all() and (drawn.sex == "male").all()
    assert_allclose([mass.mean(), drawn.body_mass_g.mean()], real.mean(), rtol=0.02)
    assert_allclose(mass.std(), drawn.body_mass_g.std(), rtol=0.1)
    assert_allclose(mass.cdf(mass.ppf([0.01, 0.7])), [0.01, 0.7])
    only_mass = penguins[:1].mask(np.array([penguins.columns != "body_mass_g"]))
    assert_allclose(gentoo.logpdf(only_mass), mass.logpdf(only_mass.body_mass_g.to_numpy()))
    assert gentoo.logpdf(penguins[:1])[0] == -np.inf
    assert model.given({"flipper_length_mm": 225}).marginal("species").pmf("Gentoo") > 0.95
    assert gentoo.marginal("sex").pmf("male") == 1
    assert "given species=Gentoo, sex=male" in repr(gentoo)


def test_a_given_number_is_kept_as_given_and_moves_the_others(model):
    drawn = model.given({"flipper_length_mm": 220.5}).sample(500, rng=0)
    assert (drawn.flipper_length_mm == 220.5).all()
    assert drawn.body_mass_g.mean() > 5000


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"beak": 1}, "no column 'beak'"),
        ({"sex": "x"}, "one of female, male"),
        ({"year": "x"}, "finite"),
        ([1], "dict"),
    ],
)
def test_bad_conditions_name_their_cause(model, cells, message):
    with pytest.raises(el.EllipsaError, match=message):
        model.given(cells)


def test_a_weight_of_two_is_a_repeated_row(penguins):
    weights = np.arange(len(penguins)) % 3
    weighted, repeated = (
        el.fit.table(penguins, weights=weights),
        el.fit.table(penguins.loc[penguins.index.repeat(weights)]),
    )
    assert_allclose(weighted.logpdf(penguins), repeated.logpdf(penguins), rtol=1e-9)
    assert weighted.fit_info.n_rows == repeated.fit_info.n_rows == weights.sum()


@pytest.mark.parametrize("given", [{}, {"total": 90}, {"currency": "EUR"}])
def test_samples_keep_exact_rules_few_values_and_the_range(orders, given):
    drawn = el.fit.table(orders).given(given).sample(2000, rng=0)
    assert (drawn.goods + drawn.postage - drawn.total).abs().max() < 1e-9
    assert (drawn.currency == drawn.country.map(dict(orders[["country", "currency"]].values))).all()
    assert set(drawn.postage) == {0, 4.99, 12.5} and set(drawn.rating) == {1, 2, 3, 4, 5}
    assert drawn.goods.min() > 0 and drawn.goods.max() < 1.3 * orders.goods.max()
    assert all((drawn[name] == value).all() for name, value in given.items())


@pytest.mark.parametrize("as_text", [False, True])
def test_times_with_a_zone_come_back_as_the_same_instants(rng, as_text):
    noon = pd.Timestamp("2024-05-01 12:00", tz="Asia/Seoul")
    times = pd.Series(noon + pd.to_timedelta(rng.normal(0, 600, 200).round(), "s"))
    drawn = el.fit.table(pd.DataFrame({"at": times.astype(str) if as_text else times})).sample(500, rng=0)
    assert abs(drawn["at"].mean() - noon) < pd.Timedelta(minutes=5)
