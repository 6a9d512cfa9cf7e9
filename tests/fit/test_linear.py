import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ellipsa as el
from ellipsa.fit.regression import training

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Longley", "Filip", *(f"Wampler{number}" for number in range(1, 6))]


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(data, name):
    certified = json.loads((data / "nist" / "certified.json").read_text())["linear"][name]
    table = np.loadtxt(data / certified["file"], delimiter=",", skiprows=1)
    fit = el.fit.linear(table[:, 1:], table[:, 0], certified["degree"], certified["intercept"])
    accuracy = 1e-7 if name in ("Filip", "Wampler4", "Wampler5") else 1e-9
    exact = certified["residual_sd"] == 0
    np.testing.assert_allclose(fit.coef, certified["coef"], rtol=accuracy)
    np.testing.assert_allclose(fit.se, certified["se"], rtol=accuracy, atol=accuracy * exact)
    assert fit.sigma == pytest.approx(certified["residual_sd"], rel=accuracy, abs=accuracy * exact)
    assert fit.r_squared == pytest.approx(certified["r_squared"], rel=accuracy)


def test_matches_lm_on_cars(data, reference):
    lm = reference["lm"]["cars"]
    fit = el.fit.linear(pd.read_csv(data / "cars.csv"), "dist")
    prediction = fit.predict(pd.DataFrame({"speed": lm["speed"]}))
    pairs = [
        (fit.coef, lm["coef"]),
        (fit.se, lm["se"]),
        (np.transpose(fit.coef_interval()), lm["coef_confint"]),
        ([fit.sigma, fit.fit_info.loglik], [lm["sigma"], lm["loglik"]]),
        (prediction.mean, lm["fit"]),
        (np.transpose([prediction.mean_lower, prediction.mean_upper]), lm["confidence"]),
        (np.transpose([prediction.lower, prediction.upper]), lm["prediction"]),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=1e-11)


@pytest.mark.parametrize("intercept", [True, False])
def test_matches_the_textbook_formulas(rng, intercept):
    X, y = rng.normal(2, 1, (30, 2)), rng.normal(size=30)
    design = np.column_stack([np.ones(30), X[:, 0], X[:, 0] ** 2, X[:, 1], X[:, 1] ** 2])[:, 1 - intercept :]
    inverse = np.linalg.inv(design.T @ design)
    coef, df = inverse @ design.T @ y, 30 - design.shape[1]
    variance = np.sum((y - design @ coef) ** 2) / df
    new = stats.t(df, design @ coef, np.sqrt(variance * (1 + np.sum(design @ inverse * design, axis=1))))

    fit = el.fit.linear(X, y, degree=2, intercept=intercept)
    assert fit.terms == ("intercept", "x0", "x0^2", "x1", "x1^2")[1 - intercept :]
    np.testing.assert_allclose(fit.coef, coef, rtol=1e-9)
    np.testing.assert_allclose(fit.se, np.sqrt(variance * inverse.diagonal()), rtol=1e-9)
    np.testing.assert_allclose(fit.predict(X, level=0.8)[3:5], new.interval(0.8), rtol=1e-9)
    np.testing.assert_allclose(fit.logpdf(X, y), new.logpdf(y), rtol=1e-9)
    np.testing.assert_allclose(fit.predictive(X).cdf(y), new.cdf(y), rtol=1e-9)


def test_small_coefficients_beside_large_powers():
    x = np.arange(31.0)
    np.testing.assert_allclose(el.fit.linear(x, np.polyval(np.ones(6), x), degree=5).coef, 1, rtol=1e-9)


def test_slope_on_timestamps():
    seconds = np.arange(100.0)
    assert el.fit.linear(1.7e9 + seconds, 3 + 0.05 * seconds).coef[1] == pytest.approx(0.05, rel=1e-12)


def test_categories_are_measured_from_their_first_level():
    table = pd.DataFrame({"kind": list("aabbcc"), "y": [1.0, 3, 11, 13, 21, 23]})
    fit = el.fit.linear(table, "y")
    assert fit.terms == ("intercept", "kind=b", "kind=c")
    np.testing.assert_allclose(fit.coef, [2, 10, 20])
    np.testing.assert_allclose(el.fit.linear(table, "y", intercept=False).coef, [2, 12, 22])
    np.testing.assert_allclose(el.fit.linear(table, "y", degree=0).coef, [12])


def test_a_column_of_ones_can_be_the_intercept(rng):
    x, y = rng.normal(size=(2, 20))
    own = el.fit.linear(np.column_stack([np.ones(20), x]), y, intercept=False)
    np.testing.assert_allclose(own.coef, el.fit.linear(x, y).coef)


def test_a_dependent_term_does_not_take_a_later_one_with_it(rng):
    a, b, y = rng.normal(size=(3, 3))
    fit = el.fit.linear(np.column_stack([a, 3 * a, b]), y)
    assert np.isnan(fit.se).tolist() == [False, False, True, False]


def test_as_many_coefficients_as_rows_leave_the_noise_unknown(rng):
    x, y = np.linspace(0, 1, 10), rng.normal(size=10)
    fit = el.fit.linear(x, y, degree=9)
    prediction = fit.predict(x)
    np.testing.assert_allclose(prediction.mean, y, atol=1e-9)
    assert fit.sigma == math.inf
    assert (prediction.upper == math.inf).all()
    assert (fit.logpdf(x, y) == -math.inf).all()
    assert "noise is unknown" in str(fit)


def test_missing_predictors_do_not_inflate_the_noise(rng):
    X = rng.normal(size=(4000, 4)) + rng.normal(size=(4000, 1))
    y = X @ [3, -2, 1, 2] + 0.5 * rng.normal(size=4000)
    X[rng.random(X.shape) < 0.25] = np.nan
    fit = el.fit.linear(X, y)
    assert fit.sigma == pytest.approx(0.5, rel=0.06)
    np.testing.assert_allclose(fit.coef[1:], [3, -2, 1, 2], atol=0.05)


def test_a_rare_flag_survives_the_sample_that_learns_to_fill(rng, monkeypatch):
    monkeypatch.setattr(training, "_SAMPLE_ROWS", 50)
    X = np.column_stack([rng.normal(size=3000), np.arange(3000) == 7])
    y = X @ [1, 50] + 0.1 * rng.normal(size=3000)
    X[-1, 0] = np.nan
    fit = el.fit.linear(X, y)
    np.testing.assert_allclose(fit.coef[1:], [1, 50], rtol=0.01)
    assert "sample of 50 rows" in str(fit)


def test_variance_from_missing_predictors_is_the_conditional_one(rng):
    X = rng.normal(size=(5000, 3)) + rng.normal(size=(5000, 1))
    slopes, covariance = np.array([2.0, -3, 1]), np.cov(X.T, bias=True)
    fit = el.fit.linear(X, X @ slopes + 1e-3 * rng.normal(size=5000))
    left = covariance[:2, :2] - np.outer(covariance[:2, 2], covariance[:2, 2]) / covariance[2, 2]
    expected = [slopes[:2] @ left @ slopes[:2], slopes @ covariance @ slopes]
    np.testing.assert_allclose(fit.predict([[np.nan, np.nan, 1], [np.nan] * 3]).sd_model ** 2, expected, rtol=1e-3)


@pytest.mark.parametrize("degree", [-1, 1.5, "2", 10**30])
def test_bad_degree(degree):
    with pytest.raises(el.EllipsaError, match="degree"):
        el.fit.linear([1, 2, 3], [1, 2, 4], degree=degree)


def test_p_values_are_those_of_the_t_test(rng):
    x, y = rng.normal(size=(2, 25))
    fit, expected = el.fit.linear(x, y), stats.linregress(x, y).pvalue
    assert fit.p_values[1] == pytest.approx(expected)
    assert f"{expected:.3g}" in str(fit)


def test_robust_errors_are_the_moves_from_leaving_out_each_row(rng):
    X = rng.normal(5, 2, size=(30, 2))
    y = X @ [1, 2] + X[:, 0] ** 2 * rng.normal(size=30)
    fit = el.fit.linear(X, y, errors="robust")
    design = np.column_stack([np.ones(30), X])
    moves = [np.linalg.lstsq(np.delete(design, row, 0), np.delete(y, row))[0] - fit.coef for row in range(30)]
    np.testing.assert_allclose(fit.se, np.sqrt(np.square(moves).sum(axis=0)))
    weights = rng.integers(1, 4, 30)
    repeated = el.fit.linear(X.repeat(weights, axis=0), y.repeat(weights), errors="robust")
    np.testing.assert_allclose(el.fit.linear(X, y, errors="robust", weights=weights).se, repeated.se)
