"""Regression: speed beside scikit-learn and ondil, NIST's digits, held-out likelihood and coverage."""

import json
import warnings

import numpy as np

import ellipsa as el
from benchmarks.covariance import forms
from benchmarks.harness import data_folder, figure, optional, race

SPLINES = {"mean": "spline", "noise": "spline"}


def _table(n_rows, width, uneven=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, width)) + 0.5 * rng.normal(size=(n_rows, 1))
    sd = np.exp(X @ rng.normal(0, 0.4 / np.sqrt(width), width)) if uneven else 1.0
    return X, X @ rng.normal(size=width) + sd * rng.normal(size=n_rows)


def _race_bayesian(work, X, y, target):
    ridge = optional("sklearn.linear_model").BayesianRidge
    peers = {"BayesianRidge": lambda: ridge().fit(X, y).predict(X, return_std=True)}
    race(f"Bayesian regression with intervals, {work}", lambda: el.fit.bayesian(X, y).predict(X), peers, target)


def speed_bayesian():
    X, y = _table(1_000_000, 16)
    for form, table in forms(X):
        _race_bayesian(f"1M x 16{form}", table, y, 5)
    _race_bayesian("300,000 x 40", *_table(300_000, 40), 5)


def speed_linear():
    least_squares = optional("sklearn.linear_model").LinearRegression
    X, y = _table(1_000_000, 16)
    race("Linear regression, 1M x 16", lambda: el.fit.linear(X, y), {"scikit-learn": lambda: least_squares().fit(X, y)})


def _ondil(X, y):
    estimator = optional("ondil.estimators").OnlineDistributionalRegression
    normal = optional("ondil.distributions").Normal()
    with warnings.catch_warnings(action="ignore"):
        return estimator(distribution=normal, method="ols", equation={0: "all", 1: "all"}).fit(X, y)


def _race_heteroscedastic(work, X, y, target):
    peers = {"ondil": lambda: _ondil(np.asarray(X), y)}
    race(f"Heteroscedastic regression, {work}", lambda: el.fit.heteroscedastic(X, y), peers, target)


def speed_heteroscedastic():
    X, y = _table(200_000, 8, uneven=True)
    _race_heteroscedastic("200,000 x 8", X, y, 5)
    _race_heteroscedastic("200,000 x 8, pandas", dict(forms(X))[", pandas"], y, 5)
    _race_heteroscedastic("500,000 x 12", *_table(500_000, 12, uneven=True), 5)


def speed_small_tables():
    least_squares = optional("sklearn.linear_model").LinearRegression
    X, y = _table(200, 8, uneven=True)
    for form in ("", ", pandas"):
        table = dict(forms(X))[form]
        peers = {"scikit-learn": lambda table=table: least_squares().fit(table, y)}
        race(f"Linear regression, 200 x 8{form}", lambda table=table: el.fit.linear(table, y), peers)
        _race_bayesian(f"200 x 8{form}", table, y, 1)
    _race_heteroscedastic("200 x 8", X, y, 1)


def quality_nist():
    for name, certified in json.loads((data_folder() / "nist" / "certified.json").read_text())["linear"].items():
        table = np.loadtxt(data_folder() / certified["file"], delimiter=",", skiprows=1)
        fit = el.fit.linear(table[:, 1:], table[:, 0], certified["degree"], certified["intercept"])
        truth = np.array([*certified["coef"], *certified["se"], certified["residual_sd"]])
        errors = np.abs([*fit.coef, *fit.se, fit.sigma] - truth) / np.where(truth == 0, 1, np.abs(truth))
        digits, target = -np.log10(max(errors.max(), 1e-15)), 7 if name in ("Filip", "Wampler4", "Wampler5") else 9
        figure(f"NIST {name}, fewest right digits", f"{digits:.1f}", f"{target}", digits >= target)


def quality_held_out_likelihood():
    for name, target, n_folds, peer, to_beat in [
        ("mcycle", "accel", 10, "mgcv", 4.334),
        ("mcycle", "accel", 5, "NGBoost", 4.689),
        ("abalone", "rings", 5, "NGBoost", 2.109),
        ("concrete", "compressive_strength", 5, "NGBoost", 3.074),
        ("diabetes", "progression", 5, "least squares", 5.420),
    ]:
        table = optional("pandas").read_csv(data_folder() / f"{name}.csv")
        held = [table.index % n_folds == fold for fold in range(n_folds)]
        logs = [el.fit.heteroscedastic(table[~rows], target, **SPLINES).logpdf(table[rows], target) for rows in held]
        loss = -np.concatenate(logs).mean()
        work = f"Held-out negative log-likelihood of splines, {name}, {n_folds} folds"
        figure(work, f"{loss:.3f}", "lower", loss < to_beat, f"{peer} {to_beat:.3f} (recorded)")


def quality_coverage():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 61_000)
    y = np.sin(3 * x) + (0.1 + 0.3 * x) * rng.normal(size=len(x))
    prediction = el.fit.heteroscedastic(x[:1000], y[:1000], **SPLINES).predict(x[1000:], level=0.9)
    covered = (prediction.lower < y[1000:]) & (y[1000:] < prediction.upper)
    thirds = [covered[x[1000:] // 1 == third].mean() for third in range(3)]
    met = min(thirds) >= 0.87 and max(thirds) <= 0.94
    figure(
        "Coverage of 90% intervals by third, uneven noise", ", ".join(map("{:.1%}".format, thirds)), "87% to 94%", met
    )
