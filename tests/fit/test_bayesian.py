import numpy as np
import pytest
from scipy import stats

import ellipsa as el

GRID = np.linspace(0, 1, 101)


def noisy_sine(rng, n=10, sd=0.3):
    x = np.linspace(0, 1, n)
    return x, np.sin(2 * np.pi * x) + sd * rng.normal(size=n)


def test_given_precisions_match_the_closed_form(rng):
    x, y = noisy_sine(rng)
    alpha, beta, design, new = 5e-3, 11.1, np.vander(x, 10, True), np.vander(GRID, 10, True)
    covariance = np.linalg.inv(alpha * np.eye(10) + beta * design.T @ design)
    coef = beta * covariance @ design.T @ y
    predictive = stats.norm(new @ coef, np.sqrt(1 / beta + np.sum(new @ covariance * new, axis=1)))
    evidence = stats.multivariate_normal(cov=np.eye(10) / beta + design @ design.T / alpha).logpdf(y)

    fit = el.fit.bayesian(x, y, degree=9, prior_precision=alpha, noise_precision=beta)
    assert isinstance(fit.posterior, el.MultivariateNormal)
    np.testing.assert_allclose(fit.posterior.mean(), coef, rtol=1e-8)
    np.testing.assert_allclose(fit.posterior.cov(), covariance, rtol=1e-7)
    np.testing.assert_allclose(fit.predict(GRID)[3:5], predictive.interval(0.95), atol=1e-9)
    np.testing.assert_allclose(fit.logpdf(GRID, GRID), predictive.logpdf(GRID), rtol=1e-8)
    assert fit.log_evidence == pytest.approx(evidence, rel=1e-10)


def test_degree_nine_on_ten_points_stays_sensible(rng):
    def error(fit):
        return np.sqrt(np.mean((fit.predict(GRID).mean - np.sin(2 * np.pi * GRID)) ** 2))

    tables = [noisy_sine(rng) for _ in range(30)]
    errors = np.array([[error(fit(x, y, degree=9)) for fit in (el.fit.bayesian, el.fit.linear)] for x, y in tables])
    assert np.median(errors[:, 0]) < 0.25 < 0.4 < np.median(errors[:, 1])
    assert errors[:, 0].max() < 0.6


def test_a_chosen_noise_maximises_the_evidence(rng):
    x, y = noisy_sine(rng, 40)
    chosen = el.fit.bayesian(x, y, 3, prior_precision=0.01)
    for factor in (0.99, 1.01):
        assert el.fit.bayesian(x, y, 3, 0.01, chosen.noise_precision * factor).log_evidence < chosen.log_evidence


def test_a_prior_far_too_tight_leaves_everything_to_the_noise(rng):
    x, y = noisy_sine(rng, 40)
    assert el.fit.bayesian(x, 1e12 * y, prior_precision=1).sigma == pytest.approx(1e12 * np.sqrt(np.mean(y**2)), 1e-4)


def test_a_prior_beyond_floating_point_is_an_error(rng):
    x, y = noisy_sine(rng)
    with pytest.raises(el.EllipsaError, match="units"):
        el.fit.bayesian(1e-150 * x, 1e-150 * y, 2, prior_precision=1, noise_precision=2)


def test_a_chosen_prior_is_the_fixed_point_of_the_evidence(rng):
    X = rng.normal(size=(50, 6)) * [1, 10, 100, 1, 1, 1]
    y = X @ [0.3, 0.01, 0, 0.2, 0, 0] + rng.normal(size=50)
    fit = el.fit.bayesian(X, y, noise_precision=1.0)
    standardised = fit.coef[1:] * X.std(axis=0) / y.std()
    assert fit.prior_precision == pytest.approx((fit.n_parameters - 1) / np.sum(standardised**2), rel=1e-4)


def test_the_evidence_finds_the_degree(rng):
    x = rng.uniform(-2, 2, 300)
    assert el.fit.bayesian(x, 1 + x - x**3 + 0.3 * rng.normal(size=300), degree="evidence").degree == 3
    assert el.fit.bayesian(x, x + 0.3 * rng.normal(size=300), degree="evidence").degree == 1


@pytest.mark.parametrize(("first", "options"), [(1, (3, 0.1, 9.0)), (20, (3, 0.1)), (20, (1,))])
def test_updating_equals_fitting_at_once(rng, first, options):
    x = rng.random(60)
    y = np.sin(3 * x) + 0.2 * rng.normal(size=60)
    whole = el.fit.bayesian(x, y, *options)
    updated = el.fit.bayesian(x[:first], y[:first], *options).update(x[first:], y[first:])
    np.testing.assert_allclose(updated.predict(GRID), whole.predict(GRID), atol=1e-4)
    assert updated.fit_info.n_rows == 60


def test_drawn_curves_follow_the_posterior(rng):
    fit = el.fit.bayesian(*noisy_sine(rng), degree=5)
    curves, prediction = fit.sample_curves(GRID, 4000, rng=1), fit.predict(GRID)
    assert curves.shape == (4000, 101)
    np.testing.assert_allclose(curves.mean(axis=0), prediction.mean, atol=0.02)
    np.testing.assert_allclose(curves.std(axis=0), prediction.sd_model, rtol=0.05)


def test_more_columns_than_rows(rng):
    X = rng.normal(size=(1040, 1)) + rng.normal(size=(1040, 100))
    y = X.mean(axis=1) + 0.3 * rng.normal(size=1040)
    prediction = el.fit.bayesian(X[:40], y[:40]).predict(X[40:])
    assert np.std(prediction.mean - y[40:]) < 0.45
    assert np.mean((prediction.lower < y[40:]) & (y[40:] < prediction.upper)) > 0.88


@pytest.mark.parametrize("name", ["degree", "prior_precision", "noise_precision"])
@pytest.mark.parametrize("value", [-1, np.nan, "auto", None])
def test_bad_options(name, value):
    with pytest.raises(el.EllipsaError, match=name):
        el.fit.bayesian([1, 2, 3], [1, 2, 4], **{name: value})


def test_the_evidence_finds_no_curve_in_noise(rng):
    degrees = [el.fit.bayesian(*rng.normal(size=(2, 30)), degree="evidence").degree for _ in range(40)]
    assert degrees.count(1) >= 36


def test_a_prior_mean_matches_the_closed_form_and_survives_an_update(rng):
    x, y = noisy_sine(rng)
    design, mean = np.vander(x, 3, True), np.array([1.0, -2.0, 0.0])
    coef = np.linalg.solve(2 * np.eye(3) + 5 * design.T @ design, 2 * mean + 5 * design.T @ y)
    evidence = stats.multivariate_normal(design @ mean, np.eye(10) / 5 + design @ design.T / 2).logpdf(y)
    fit = el.fit.bayesian(x, y, 2, 2, 5, prior_mean=mean)
    assert (*fit.coef, fit.log_evidence) == pytest.approx((*coef, evidence))
    by_name = el.fit.bayesian(x[:4], y[:4], 2, 2, 5, prior_mean={"intercept": 1, "x0": -2})
    assert by_name.update(x[4:], y[4:]).coef == pytest.approx(coef)


def test_a_chosen_prior_shrinks_towards_its_mean(rng):
    x, y = noisy_sine(rng)
    shifted = el.fit.bayesian(x + 3, y + 7 * (x + 3), prior_mean={"x0": 7})
    assert shifted.coef == pytest.approx(el.fit.bayesian(x + 3, y).coef + np.array([0, 7]))
    for wrong in ([1, 2, 3], {"z": 1}, [np.nan, 0]):
        with pytest.raises(el.EllipsaError, match="prior_mean"):
            el.fit.bayesian(x, y, prior_mean=wrong)
