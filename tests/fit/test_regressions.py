"""What every regression promises."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ellipsa as el
from ellipsa.models.regression import design, passes

FITS = {
    "linear": el.fit.linear,
    "quadratic": partial(el.fit.linear, degree=2),
    "bayesian": partial(el.fit.bayesian, degree=2),
    "heteroscedastic": el.fit.heteroscedastic,
    "softplus": partial(el.fit.heteroscedastic, link="softplus"),
    "splines": partial(el.fit.heteroscedastic, mean="spline", noise="spline"),
}


@pytest.fixture(params=[*FITS, "gaussian process"])
def fit(request):
    return FITS.get(request.param, el.fit.gaussian_process)


with_terms = pytest.mark.parametrize("fit", FITS, indirect=True)


def simulate(rng, n=150, missing=0.0):
    X = rng.normal(size=(n, 3)) + rng.normal(size=(n, 1))
    y = X @ [2, -1, 0.5] + np.exp(0.2 * X[:, 0]) * rng.normal(size=n)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def assert_same(ours, theirs, tolerance=1e-5):
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("unit", [1e-150, 1e-6, 1e150])
def test_units_and_column_order_change_nothing(fit, rng, unit, missing):
    X, y = simulate(rng, missing=missing)
    other = (X * [1e-8, 1 / unit, 1e8])[:, ::-1]
    plain, scaled = fit(X, y), fit(other, y * unit)
    assert_same(np.divide(scaled.predict(other), unit), plain.predict(X))
    assert_same(scaled.logpdf(other, y * unit) + np.log(unit), plain.logpdf(X, y))


def test_shifts_change_nothing(fit, rng):
    X, y = simulate(rng)
    plain, shifted = fit(X, y).predict(X), fit(X + 1e9, y - 1e9).predict(X + 1e9)
    assert_same([shifted.mean + 1e9, *shifted[1:3]], plain[:3], 1e-4)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_weights_are_repeats(fit, rng, missing):
    X, y = simulate(rng, missing=missing)
    weights = rng.integers(0, 4, len(y))
    weighted, repeated = fit(X, y, weights=weights), fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_same(weighted.predict(X), repeated.predict(X))
    assert weighted.fit_info.bic == pytest.approx(repeated.fit_info.bic)


@with_terms
def test_streamed_pieces_equal_one_batch(fit, rng, monkeypatch):
    X, y = simulate(rng, 2500, missing=0.01)
    whole = fit(X, y).predict(X)
    monkeypatch.setattr(passes, "_MOST_CELLS_KEPT", 0)
    monkeypatch.setattr(design, "_CELLS_AT_ONCE", 2**14)
    assert_same(fit(X, y).predict(X), whole)


def test_rows_with_no_target_are_left_out_and_counted(fit, rng):
    X, y = simulate(rng)
    y[:7] = np.nan
    model = fit(X, y)
    assert_same(model.predict(X), fit(X[7:], y[7:]).predict(X))
    assert model.fit_info.n_rows == 143
    assert "7 rows with no y" in str(model)
    assert np.isnan(model.logpdf(X, y)).sum() == 7


@with_terms
def test_constant_collinear_and_empty_columns_are_named(fit, rng):
    X, y = simulate(rng)
    table = pd.DataFrame(X, columns=list("abc"))
    padded = table.assign(fixed=0.1, total=table.a + table.b, empty=np.nan)
    model = fit(padded, y)
    assert np.abs(model.predict(padded).mean - fit(table, y).predict(table).mean).mean() < 0.2
    assert np.isfinite(model.coef).all()
    notes = " ".join(model.fit_info.notes)
    assert "constant: fixed" in notes and "empty" in notes and "earlier terms: total" in notes


def test_missing_predictors_widen_intervals_that_still_cover(fit, rng):
    X, y = simulate(rng, 7000, missing=0.15)
    model = fit(X[:1000], y[:1000])
    prediction, gaps = model.predict(X[1000:], level=0.9), np.isnan(X[1000:]).any(axis=1)
    covered = (prediction.lower < y[1000:]) & (y[1000:] < prediction.upper)
    assert 0.87 < covered[gaps].mean() < 0.94
    assert 0.87 < covered[~gaps].mean() < 0.94
    full, holed = np.transpose(model.predict([[0, 0, 0], [np.nan, 0, 0]]))
    assert holed[2] > 5 * full[2]


@with_terms
def test_frames_with_categories_match_by_name(fit, penguins_path):
    table = pd.read_csv(penguins_path)
    model = fit(table, "body_mass_g")
    prediction = model.predict(table[table.columns[::-1]])
    assert np.nanstd(prediction.mean - table.body_mass_g) < 300
    assert_same(fit(pl.read_csv(penguins_path, null_values=["NA", ""]), "body_mass_g").predict(table), prediction)
    assert "species=Gentoo" in str(model)


@with_terms
def test_an_unseen_label_is_a_missing_cell(fit, rng):
    table = pd.DataFrame({"x": rng.normal(size=90), "kind": ["a", "b", "c"] * 30, "y": rng.normal(size=90)})
    model = fit(table, "y")
    assert_same(model.predict(table.assign(kind="z")), model.predict(table.assign(kind=None)))
    without_a = fit(table, "y", weights=(table.kind != "a") * 1.0)
    assert without_a.terms == fit(table[table.kind != "a"], "y").terms
    assert_same(without_a.predict(table.assign(kind="a")), without_a.predict(table.assign(kind=None)))


@with_terms
@pytest.mark.parametrize("slope", [0, 2])
def test_exact_fits(fit, slope):
    x = np.arange(40.0)
    prediction = fit(x, 5 + slope * x).predict(x)
    assert_same([prediction.lower, prediction.upper], [5 + slope * x] * 2, 1e-7)


def test_equal_rows_and_no_rows(fit, rng):
    y = rng.normal(size=30)
    model = fit(np.ones((30, 2)), y)
    assert model.predict([1, 1]).mean == pytest.approx([y.mean()])
    assert model.predict(np.empty((0, 2))).mean.shape == (0,)
    with pytest.raises(el.EllipsaError, match="No row"):
        fit([1.0, 2], [np.nan, np.nan])
    with pytest.raises(el.EllipsaError, match="level"):
        model.predict([1, 1], level=95)


def test_files_give_what_frames_do(fit, penguins_path):
    table = pd.read_csv(penguins_path)
    assert_same(fit(penguins_path, "body_mass_g").predict(penguins_path), fit(table, "body_mass_g").predict(table))


def test_dask_arrays_give_lazy_predictions(fit, rng):
    da = pytest.importorskip("dask.array")
    X, y = simulate(rng, missing=0.05)
    lazy = da.from_array(X, chunks=(40, 3))
    prediction = fit(lazy, da.from_array(y, chunks=40)).predict(lazy)
    assert_same(da.compute(*prediction), fit(X, y).predict(X))


def test_tensors_give_tensors(fit, rng):
    torch = pytest.importorskip("torch")
    X, y = simulate(rng, missing=0.05)
    prediction = fit(torch.tensor(X), torch.tensor(y)).predict(torch.tensor(X))
    assert_same(torch.stack(prediction).numpy(), fit(X, y).predict(X))


def test_pickling_changes_nothing(fit, rng):
    X, y = simulate(rng, missing=0.1)
    model = fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(copy.predict(X), model.predict(X))
    assert str(copy) == str(model)


def test_names_cannot_control_the_terminal(rng):
    assert "\x1b" not in str(el.fit.linear(pd.DataFrame({"\x1b[2J": rng.normal(size=9)}), rng.normal(size=9)))


@pytest.mark.parametrize("fit", [el.fit.linear, el.fit.bayesian, el.fit.heteroscedastic])
def test_columns_can_be_ignored_or_made_categories(fit):
    rng = np.random.default_rng(0)
    table = {
        "x": rng.normal(size=60),
        "batch": np.arange(60) % 3,
        "extra": rng.normal(size=60),
        "y": rng.normal(size=60),
    }
    assert fit(table, "y", ignore=["extra"], categorical=["batch"]).terms == ("intercept", "x", "batch=1", "batch=2")


@pytest.mark.parametrize("fit", [el.fit.linear, el.fit.bayesian])
def test_the_rare_labels_of_a_key_are_pooled(fit, rng):
    shop = np.where(rng.random(4000) < 0.5, rng.integers(5, size=4000), rng.integers(5, 900, 4000))
    table = pd.DataFrame({"shop": pd.Categorical.from_codes(shop, [f"shop {k}" for k in range(900)])})
    table["y"] = np.where(shop < 5, shop, 9) + 0.1 * rng.normal(size=4000)
    model = fit(table, "y")
    assert len(model.terms) == 301 and model.terms[-1] == "shop=(other)" and "300 commonest" in str(model)
    assert model.predict({"shop": ["shop 3", "never seen", None]}).mean == pytest.approx([3, 9, 9], abs=0.05)
