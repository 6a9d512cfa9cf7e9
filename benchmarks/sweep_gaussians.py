"""Distributions and Gaussian fits through every interface, on shapes that no kernel was tuned to.

Each row gives the form of input (C, Fortran, strided, float32, pandas) on which the ratio to the peer is worst.
"""

import tempfile
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import ellipsa as el
from benchmarks.covariance import correlated, forms
from benchmarks.harness import duration, figure, optional, race


def quickest(call, table):
    call(table)
    times = []
    while sum(times) < 0.015:
        times.append(timeit.timeit(lambda: call(table), number=1))
    return min(times)


def worst_form(work, tables, ours, peer, theirs):
    with warnings.catch_warnings(action="ignore"):
        own = {form: quickest(ours, table) for form, table in tables.items()}
        others = {form: quickest(theirs, table) for form, table in tables.items()}
    time.sleep(0.1)  # the peer's idle threads spin for a while
    form = min(tables, key=lambda form: others[form] / own[form])
    race(work + form, own[form], {peer: others[form]})


def table_jobs(X):
    """(work, ours, the peer's name, the peer), each a function of the table."""
    from scipy import stats
    from sklearn import covariance, decomposition, mixture

    ours, normal = el.fit.gaussian(X[:5000]), stats.multivariate_normal(X[:5000].mean(axis=0), np.cov(X[:5000].T))
    empirical, pca = covariance.EmpiricalCovariance().fit(X[:5000]), decomposition.PCA(whiten=True).fit(X[:5000])
    white = el.fit.whitening(X[:5000])
    blend, their_blend = el.fit.mixture(X[:2000], 3, max_iter=3), mixture.GaussianMixture(3, max_iter=3).fit(X[:2000])
    yield "Moments", el.fit.moments, "NumPy", lambda T: (np.mean(T, axis=0), np.cov(T, rowvar=False))
    yield "Gaussian fit", el.fit.gaussian, "scikit-learn", covariance.EmpiricalCovariance().fit
    yield "Shrunk fit", lambda T: el.fit.gaussian(T, "shrunk"), "scikit-learn OAS", covariance.OAS().fit
    yield "Gaussian log-density", ours.logpdf, "SciPy", normal.logpdf
    yield "Mahalanobis distance", ours.mahalanobis, "scikit-learn", empirical.mahalanobis
    yield "Whitening fit", el.fit.whitening, "scikit-learn PCA", decomposition.PCA(whiten=True).fit
    yield "Whitening transform", white.transform, "scikit-learn PCA", pca.transform
    yield "Whitening inverse", white.inverse_transform, "scikit-learn PCA", pca.inverse_transform
    yield "Mixture log-density", blend.logpdf, "scikit-learn", their_blend.score_samples
    yield "Responsibilities", blend.responsibilities, "scikit-learn", their_blend.predict_proba


def column_jobs():
    """The same, for functions of one column of numbers between 0 and 1."""
    from scipy import stats

    families = {
        "Normal": (el.Normal(0.2, 0.7), stats.norm(0.2, 0.7)),
        "TruncatedNormal": (el.TruncatedNormal(0, 1, -0.5, 3), stats.truncnorm(-0.5, 3)),
        "StudentT": (el.StudentT(4.5), stats.t(4.5)),
        "Beta": (el.Beta(2.5, 7), stats.beta(2.5, 7)),
    }
    for family, (ours, theirs) in families.items():
        for method in ("logpdf", "cdf", "ppf"):
            yield f"{family} {method}", getattr(ours, method), "SciPy", getattr(theirs, method)
    blend = el.GaussianMixture([0.3, 0.7], [el.Normal(0, 1), el.Normal(3, 2)])
    their_blend = stats.Mixture([stats.Normal(mu=0.0, sigma=1.0), stats.Normal(mu=3.0, sigma=2.0)], weights=[0.3, 0.7])
    yield "Mixture cdf", blend.cdf, "SciPy", their_blend.cdf
    yield "Binomial ppf", el.Binomial(70, 0.3).ppf, "SciPy", stats.binom(70, 0.3).ppf
    yield "Entropy of one vector", lambda x: el.entropy(np.asarray(x) / x.sum()), "SciPy", stats.entropy
    yield "Normal fit", el.fit.normal, "SciPy", stats.norm.fit


def sweep_tables(shapes):
    for n_rows, width in shapes:
        X = correlated(n_rows, width)
        tables = dict(forms(X))
        with warnings.catch_warnings(action="ignore"):
            for work, *sides in table_jobs(X):
                worst_form(f"{work}, {n_rows:,} x {width}", tables, *sides)


def sweep_columns(lengths):
    for length in lengths:
        x = np.random.default_rng(0).random(length) * 0.98 + 0.01
        tables = {"": x, ", strided": np.repeat(x, 2)[::2], ", float32": x.astype(np.float32)}
        tables[", pandas"] = optional("pandas").Series(x)
        for work, *sides in column_jobs():
            worst_form(f"{work}, {length:,} values", tables, *sides)


def speed_tables():
    sweep_tables([(200, 3), (200, 45), (100_000, 3), (30_000, 90)])


def speed_columns():
    sweep_columns([200, 30_000])


def speed_gaps():
    """No peer marginalises missing cells, so these are beside our own time on complete rows."""
    for n_rows, width in ((100_000, 7), (5000, 60)):
        X = correlated(n_rows, width)
        for kind, table in (("", X), (", one duplicated", np.column_stack([X[:, 1:], X[:, 1]]))):
            gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, table)
            for name, call in (("log-density", el.fit.gaussian(table).logpdf), ("fit", el.fit.gaussian)):
                work, whole = f"Gaussian {name}, {n_rows:,} x {width}{kind}, 10% missing", quickest(call, table)
                figure(work, duration(quickest(call, gappy)), "none", True, f"complete rows {duration(whole)}")


def speed_files():
    pandas = optional("pandas")
    frame = pandas.DataFrame(correlated(100_000, 11)).add_prefix("x").round(5)
    with tempfile.TemporaryDirectory() as folder:
        for name, write, read in (
            ("CSV", partial(frame.to_csv, index=False), pandas.read_csv),
            ("Parquet", frame.to_parquet, pandas.read_parquet),
        ):
            path = Path(folder) / f"table.{name.lower()}"
            write(path)
            peer = {"pandas": lambda read=read, path=path: read(path).cov()}
            race(f"Gaussian fit, 100,000 x 11, {name} file", partial(el.fit.gaussian, path), peer)


def large_sweep():
    sweep_tables([(10_000_000, 3)])
    sweep_columns([10_000_000])
