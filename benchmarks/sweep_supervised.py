"""Classifiers and regressions through every form of table, on shapes that nothing was tuned to.

Each row is the worst ratio over C, Fortran, strided and float32 arrays and pandas and Polars frames. Where cells are
missing, the peer fills them with the column's mean first, which is less work than marginalising them.
"""

import warnings
from functools import partial

import numpy as np

import ellipsa as el
from benchmarks.covariance import forms
from benchmarks.harness import optional, race, seconds


def _table(n_rows, width, missing):
    rng = np.random.default_rng(1)
    classes = rng.integers(5, size=n_rows)
    X = rng.normal(size=(n_rows, width)) + rng.normal(size=(n_rows, 1)) + 0.6 * rng.normal(size=(5, width))[classes]
    y = X @ rng.normal(size=width) + np.exp(0.2 * X[:, 0]) * rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y, classes


def _jobs(y, classes):
    """By name: our call, the peer's name, and its call."""
    linear, analysis = optional("sklearn.linear_model"), optional("sklearn.discriminant_analysis")
    jobs = {
        "Linear regression": (
            lambda X: el.fit.linear(X, y),
            "LinearRegression",
            lambda X: linear.LinearRegression().fit(X, y),
        ),
        "Bayesian regression with intervals": (
            lambda X: el.fit.bayesian(X, y).predict(X),
            "BayesianRidge",
            lambda X: linear.BayesianRidge().fit(X, y).predict(X, return_std=True),
        ),
    }
    peers = {
        "full": ("QDA", analysis.QuadraticDiscriminantAnalysis),
        "tied": ("LDA", analysis.LinearDiscriminantAnalysis),
        "diagonal": ("naive Bayes", optional("sklearn.naive_bayes").GaussianNB),
    }
    for shape, (name, peer) in peers.items():
        jobs[f"Classifier, {shape}"] = (
            lambda X, shape=shape: el.fit.classifier(X, classes, shape).predict_proba(X),
            name,
            lambda X, peer=peer: peer().fit(X, classes).predict_proba(X),
        )
    return jobs


def _after_filling(peer, X):
    return peer(optional("sklearn.impute").SimpleImputer().fit_transform(X))


def _sweep(n_rows, width, missing=0.0):
    X, y, classes = _table(n_rows, width, missing)
    size = f"{n_rows:,} x {width}" + (f", {missing:.0%} missing" if missing else "")
    tables = dict(forms(X)) | {", Polars": optional("polars").DataFrame(X)}
    for work, (ours, name, peer) in _jobs(y, classes).items():
        times = {form: seconds(partial(ours, table), budget=0.02) for form, table in tables.items()}
        slowest = max(times, key=times.get)
        with warnings.catch_warnings(action="ignore"):
            theirs = seconds(partial(_after_filling, peer, X) if missing else partial(peer, X), budget=0.02)
        race(f"{work}, {size} at its slowest{slowest or ', C order'}", times[slowest], {name: theirs})


def speed_sweep():
    _sweep(100_000, 7)
    _sweep(100_000, 23, missing=0.1)
    _sweep(10_000, 150)


def large_sweep():
    _sweep(10_000_000, 5)
