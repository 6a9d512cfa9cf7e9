import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import ellipsa as el
from ellipsa.models.regression.base import t_multiple

SPLINES = {"mean": "spline", "noise": "spline"}


def uneven(rng, n, curved):
    x = rng.uniform(0, 3, n)
    mean, sd = (np.sin(3 * x), 0.15 + 0.6 * np.sin(x) ** 2) if curved else (1 + 2 * x, np.exp(x - 1.5))
    return x, mean + sd * rng.normal(size=n), mean, sd


def test_matches_gamlss_on_cars(data, reference):
    gamlss = reference["heteroscedastic"]["cars"]
    fit = el.fit.heteroscedastic(pd.read_csv(data / "cars.csv"), "dist")
    np.testing.assert_allclose([*fit.coef, *fit.noise_coef], gamlss["mean_coef"] + gamlss["log_sd_coef"], rtol=1e-6)
    np.testing.assert_allclose([*fit.se, *fit.noise_se], gamlss["se_expected"], rtol=1e-6)
    assert fit.fit_info.loglik == pytest.approx(gamlss["loglik"], rel=1e-11)


@pytest.mark.parametrize("link", ["log", "softplus"])
def test_linear_parts_maximise_the_likelihood(rng, link):
    x, y, *_ = uneven(rng, 150, curved=False)

    fit = el.fit.heteroscedastic(x, y, link=link)

    def sd(linear):
        return np.exp(linear) if link == "log" else fit.noise_scale * np.logaddexp(0, linear)

    def loss(b):
        return -stats.norm.logpdf(y, b[0] + b[1] * x, sd(b[2] + b[3] * x)).sum()

    best = optimize.minimize(loss, np.zeros(4))
    np.testing.assert_allclose([*fit.coef, *fit.noise_coef], best.x, atol=1e-4)
    np.testing.assert_allclose(fit.predict(x).sd_noise, sd(fit.noise_coef[0] + fit.noise_coef[1] * x))
    assert fit.fit_info.loglik == pytest.approx(-best.fun)


def test_the_softplus_link_holds_the_plain_formula(rng):
    x, grid = rng.uniform(-2, 2, 10_000), np.linspace(-1, 2, 4)
    fit = el.fit.heteroscedastic(x, 40 * x + np.logaddexp(0, 1 - 2 * x) * rng.normal(size=len(x)), link="softplus")
    np.testing.assert_allclose(fit.predict(grid).sd_noise, np.logaddexp(0, 1 - 2 * grid), rtol=0.05)
    np.testing.assert_allclose([fit.noise_scale, *fit.noise_coef], [1, 1, -2], atol=0.2)


@pytest.mark.parametrize("options", [{}, SPLINES, {**SPLINES, "link": "softplus"}])
def test_intervals_cover_in_each_third_of_the_range(rng, options):
    x, y, *_ = uneven(rng, 32_000, curved=bool(options))
    prediction = el.fit.heteroscedastic(x[:2000], y[:2000], **options).predict(x[2000:], level=0.9)
    covered = (prediction.lower < y[2000:]) & (y[2000:] < prediction.upper)
    for third in range(3):
        assert 0.87 < covered[x[2000:] // 1 == third].mean() < 0.94


@pytest.mark.parametrize("options", [{}, SPLINES])
def test_intervals_cover_with_few_rows(rng, options):
    new, means = [], []
    for _ in range(120):
        x, y, mean, _ = uneven(rng, 550, curved=bool(options))
        prediction = el.fit.heteroscedastic(x[:50], y[:50], **options).predict(x[50:], level=0.9)
        new.append((prediction.lower < y[50:]) & (y[50:] < prediction.upper))
        means.append((prediction.mean_lower < mean[50:]) & (mean[50:] < prediction.mean_upper))
    assert 0.87 < np.mean(new) < 0.94
    assert 0.84 < np.mean(means) < 0.97


def test_smoothness_follows_the_data(rng):
    X = rng.uniform(0, 1, (1500, 2))
    fit = el.fit.heteroscedastic(X, np.sin(15 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=1500), **SPLINES)
    assert fit.curve_df[0] > 10
    assert max(fit.curve_df[1], *fit.noise_curve_df) < 2.5


def test_shrunk_slopes_keep_honest_standard_errors(rng):
    fits = [el.fit.heteroscedastic(*rng.normal(size=(2, 200)), mean="spline") for _ in range(10)]
    assert min(fit.noise_se[1] for fit in fits) > 0.5 / np.sqrt(2 * 200)
    assert min(fit.se[1] for fit in fits) > 0.5 / np.sqrt(200)


def test_splines_extrapolate_along_a_line_with_growing_doubt(rng):
    x, y, _, sd = uneven(rng, 500, curved=True)
    far = np.array([4.0, 14, 24, 34])
    prediction = el.fit.heteroscedastic(x, y, **SPLINES).predict(far)
    np.testing.assert_allclose(np.diff(prediction.mean[1:], 2), 0, atol=1e-9)
    assert np.abs(prediction.mean).max() < 15
    assert (np.abs(prediction.mean - np.sin(3 * far)) < 2 * prediction.sd_model).all()
    assert (np.diff(prediction.sd_model) > 0).all()
    assert (sd.min() / 2 < prediction.sd_noise).all() and (prediction.sd_noise < sd.max()).all()


@pytest.mark.parametrize("options", [{}, SPLINES])
@pytest.mark.parametrize("copies", [1, 2, 5])
def test_noise_does_not_collapse_onto_a_rare_category(rng, options, copies):
    x, y = rng.normal(size=(2, 200))
    x[:copies], y[:copies] = 0.5, 0.5
    table = pd.DataFrame({"x": x, "kind": ["rare"] * copies + ["usual"] * (200 - copies)})
    fit = el.fit.heteroscedastic(table, y, **options)
    assert fit.predict(table).sd_noise.min() > 0.02
    assert options or "restrained" in str(fit)


def test_noise_does_not_collapse_onto_rounded_targets(rng):
    x = rng.uniform(0, 1, 400)
    fit = el.fit.heteroscedastic(x, np.round(8 * np.maximum(x - 0.4, 0) * rng.normal(size=400)), **SPLINES)
    assert fit.predict(x).sd_noise.min() > 0.2


def test_noise_may_span_many_powers_of_ten(rng):
    x = rng.uniform(-1, 1, 3000)
    fit = el.fit.heteroscedastic(x, x + np.exp(7 * x) * rng.normal(size=3000))
    np.testing.assert_allclose(fit.noise_coef, [0, 7], atol=0.08)


@pytest.mark.parametrize(
    ("name", "target", "n_folds", "peer"),
    [("mcycle", "accel", 10, 4.334), ("mcycle", "accel", 5, 4.689), ("concrete", "compressive_strength", 5, 3.074)],
)
def test_held_out_likelihood_beats_mgcv_and_ngboost(data, name, target, n_folds, peer):
    table = pd.read_csv(data / f"{name}.csv")
    held = [table.index % n_folds == fold for fold in range(n_folds)]
    logs = [el.fit.heteroscedastic(table[~rows], target, **SPLINES).logpdf(table[rows], target) for rows in held]
    assert -np.concatenate(logs).mean() < peer


@pytest.mark.parametrize("level", [0.01, 0.5, 0.95, 0.999999])
def test_multiples_by_row_are_student_quantiles(level):
    df = np.geomspace(2.5, 1e12, 200)
    np.testing.assert_allclose(t_multiple(df, level), stats.t.isf((1 - level) / 2, df), rtol=1e-6)


def test_bad_input():
    for name in ("mean", "noise", "link"):
        with pytest.raises(el.EllipsaError, match=name):
            el.fit.heteroscedastic([1, 2, 3], [1, 2, 4], **{name: "cubic"})
    with pytest.raises(el.EllipsaError, match="more rows"):
        el.fit.heteroscedastic([1, 2], [1, 3])
