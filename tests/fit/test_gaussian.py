import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ellipsa as el
from ellipsa.fit.covariance.gaussians import METHODS
from ellipsa.fit.covariance.minimum_determinant import tightest_subset

every_method = pytest.mark.parametrize("method", METHODS)
with_and_without_gaps = pytest.mark.parametrize("missing", [0, 0.1])


def table(n, d, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) @ (np.eye(d) + rng.standard_normal((d, d)) / np.sqrt(d)) + 2
    X[rng.random(X.shape) < missing] = np.nan
    return X


def assert_same(a, b, atol=1e-6):
    assert_allclose(a.mean(), b.mean(), atol=atol)
    assert_allclose(a.cov(), b.cov(), atol=atol)


@pytest.mark.parametrize("d", [1, 5, 150])
def test_sample_covariances(d):
    X = table(400, d)
    assert_allclose(el.fit.gaussian(X).cov(), np.cov(X.T, bias=True), atol=1e-12)
    assert_allclose(el.fit.gaussian(X, "unbiased").cov(), np.cov(X.T), atol=1e-12)
    assert el.fit.gaussian(X).fit_info.n_parameters == d + d * (d + 1) / 2


@every_method
@with_and_without_gaps
def test_fit_info_holds_the_log_likelihood(method, missing):
    X = table(120, 4, missing)
    g = el.fit.gaussian(X, method)
    assert g.fit_info.loglik == pytest.approx(g.logpdf(X).sum())
    assert (g.fit_info.n_rows, g.fit_info.converged) == (120, True)


@every_method
@with_and_without_gaps
def test_weights_repeat_and_remove_rows(method, missing, rng):
    X, weights = table(100, 3, missing), rng.integers(4, size=100)
    X[weights == 0] = [1e200, np.nan, 0]
    assert_same(el.fit.gaussian(X, method, weights=weights), el.fit.gaussian(X.repeat(weights, axis=0), method))


@every_method
@with_and_without_gaps
def test_constant_and_duplicated_columns(method, missing, rng):
    X = table(200, 3)
    X = np.column_stack([X, np.full(200, 0.1), 3 * X[:, 0] - 1])
    new = X[:3] + np.array([[0, 0, 0, 0, 0], [0, 0, 0, 0.01, 0], [0, 0, 0, 0, 10]])
    X[rng.random(X.shape) < missing] = np.nan
    g = el.fit.gaussian(X, method)
    assert g.rank == (4 if method in ("shrunk", "glasso") else 3)
    assert np.isfinite(g.logpdf(X)).all()
    assert (g.mahalanobis(new) > 4).tolist() == [False, True, True]


@every_method
@with_and_without_gaps
def test_fewer_rows_than_columns(method, missing):
    X = table(12, 30, missing)
    g = el.fit.gaussian(X, method)
    assert np.isfinite(g.logpdf(X)).all()
    assert g.rank == (11 if method in ("mle", "unbiased") and not missing else 30)


@every_method
@pytest.mark.parametrize("n", [1, 2, 50])
def test_equal_rows_give_a_point(method, n):
    X = np.tile([0.1, 7.0], (n, 1))
    if n == 1 and method == "unbiased":
        with pytest.raises(el.EllipsaError, match="more rows"):
            el.fit.gaussian(X, method)
        return
    g = el.fit.gaussian(X, method)
    assert (g.mean().tolist(), g.rank) == ([0.1, 7], 0)


@every_method
def test_tables_that_hold_nothing_to_fit(method):
    with pytest.raises(el.EllipsaError, match="0 rows"):
        el.fit.gaussian(np.empty((0, 2)), method)
    with pytest.raises(el.EllipsaError, match="x1 has only missing"):
        el.fit.gaussian(table(20, 2) * [1, np.nan], method)
    with pytest.raises(el.EllipsaError, match="4,096"):
        el.fit.gaussian(np.zeros((2, 5000)), method)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "robust"}, "choose one of"),
        ({"penalty": 0.1}, "no effect"),
        ({"method": "glasso", "penalty": -1}, "at least 0"),
        ({"method": "glasso", "penalty": 0}, "singular"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(el.EllipsaError, match=cause):
        el.fit.gaussian(table(3, 5), **options)


def test_em_matches_the_closed_form_for_one_incomplete_column():
    X = table(300, 2, seed=4)
    seen = X[:, 0] < np.quantile(X[:, 0], 0.3)
    slope, intercept = np.polyfit(*X[seen].T, 1)
    noise, spread = np.var(X[seen, 1] - slope * X[seen, 0]), X[:, 0].var()
    X[~seen, 1] = np.nan
    g = el.fit.gaussian(X)
    assert_allclose(g.mean()[1], intercept + slope * X[:, 0].mean(), rtol=1e-7)
    assert_allclose(g.cov()[1], [slope * spread, noise + slope**2 * spread], rtol=1e-7)


def test_em_shrinks_where_the_likelihood_has_no_maximum():
    g = el.fit.gaussian(table(30, 12, 0.2))
    assert "no maximum" in g.fit_info.notes[0]
    assert np.linalg.cond(g.correlation()) < 100


def test_em_matches_r_on_airquality(data, reference):
    expected = reference["em_missing"]["airquality"]
    g = el.fit.gaussian(pd.read_csv(data / "airquality.csv")[expected["columns"]])
    assert_allclose(g.mean(), expected["mean"], rtol=1e-8)
    assert_allclose(g.cov(), expected["cov"], rtol=1e-8)
    assert g.fit_info.loglik == pytest.approx(expected["loglik"], abs=1e-8)


def test_shrinkage_keeps_variances_and_fades_with_more_rows():
    X = table(20_000, 8)
    few, many = (el.fit.gaussian(X[:n], "shrunk") for n in (12, 20_000))
    assert_allclose(few.var(), X[:12].var(axis=0, ddof=1))
    assert few.logpdf(X[12:]).mean() > el.fit.gaussian(X[:12]).logpdf(X[12:]).mean()
    assert_allclose(many.cov(), np.cov(X.T), atol=0.005)


@pytest.mark.parametrize("name", ["hbk", "starsCYG"])
def test_mcd_matches_r(name, data, reference, rng):
    expected = reference["mcd"][name]
    X = pd.read_csv(data / f"{name}.csv")[expected["columns"]].to_numpy()
    subset = tightest_subset(X, np.ones(len(X)), float(expected["h"]), rng)
    assert (np.flatnonzero(subset) + 1).tolist() == expected["best_rows"]
    g = el.fit.gaussian(X, "mcd")
    assert_allclose(g.mean(), expected["center"], rtol=1e-10)
    assert_allclose(g.cov(), expected["cov"], rtol=1e-10)
    assert (np.flatnonzero(g.tail_probability(X) < 0.025) + 1).tolist() == expected["flagged_rows"]


@pytest.mark.parametrize("seed", range(3))
def test_mcd_finds_the_subset_that_trying_them_all_does(seed, rng):
    X = np.random.default_rng(seed).standard_t(2, (13, 2))
    best = min(itertools.combinations(range(13), 8), key=lambda rows: np.linalg.det(np.cov(X[list(rows)].T)))
    assert tuple(np.flatnonzero(tightest_subset(X, np.ones(13), 8.0, rng))) == best


@with_and_without_gaps
def test_mcd_is_consistent_for_a_gaussian(missing):
    X = table(20_000, 3, missing)
    truth = el.fit.gaussian(X)
    assert_allclose(
        el.fit.gaussian(X, "mcd").cov() / np.outer(truth.std(), truth.std()), truth.correlation(), atol=0.03
    )


@pytest.mark.parametrize(
    ("n", "d", "missing"), [(3000, 16, 0), (70_000, 2, 0), (400, 4, 0.1), (300, 12, 0.15), (40, 60, 0)]
)
@pytest.mark.parametrize("far", [10, 1e12])
def test_mcd_is_not_led_astray_by_a_third_of_the_rows(n, d, missing, far):
    X, bad = table(n, d, missing), n // 3
    X[:bad] += far
    g = el.fit.gaussian(X, "mcd")
    assert np.abs(g.mean() - np.nanmean(X[bad:], axis=0)).max() < 0.3
    assert np.quantile(g.mahalanobis(X[:bad]), 0.02) > np.quantile(g.mahalanobis(X[bad:]), 0.98)


@pytest.mark.parametrize("slope", [0, 0.3])
def test_mcd_exact_fit(slope, rng):
    x = rng.standard_normal(100)
    X = np.column_stack([x, slope * x + 0.7])
    X[80:, 1] += rng.uniform(5, 10, 20)
    g = el.fit.gaussian(X, "mcd")
    assert np.isinf(g.mahalanobis(X)).tolist() == [False] * 80 + [True] * 20
    assert g.std()[0] == pytest.approx(x[:80].std(), rel=0.15)
    assert "exactly" in g.fit_info.notes[1]


def test_mcd_cuts_at_the_stated_level():
    X = table(20_000, 5)
    outside = el.fit.gaussian(X, "mcd").mahalanobis(X, squared=True) > stats.chi2.ppf(0.975, 5)
    assert outside.mean() == pytest.approx(0.025, abs=0.004)


def one_factor(n, d, seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, 1)) + 0.2 * rng.standard_normal((n, d))


@pytest.mark.parametrize(
    ("X", "penalty"),
    [
        *((one_factor(200, 20, seed), 0.05) for seed in range(3)),
        (one_factor(20, 70, 0), 0.002),
        (table(40, 33), 0.2),
        (table(50, 3)[:, [0, 1, 2, 0]], 0.01),
        (table(50, 5), 2),
        (table(50, 5), 1e-9),
    ],
)
def test_glasso_meets_the_conditions_of_the_optimum(X, penalty):
    g = el.fit.gaussian(X, "glasso", penalty=penalty)
    sds, precision = X.std(axis=0), g.precision()
    gaps = g.cov() / np.outer(sds, sds) - np.corrcoef(X.T)
    linked = (precision != 0) & ~np.eye(len(sds), dtype=bool)
    assert g.fit_info.converged
    assert_allclose(precision @ g.cov(), np.eye(len(sds)), atol=1e-9)
    assert_allclose(gaps.diagonal(), 0, atol=1e-5)
    assert_allclose(gaps[linked], penalty * np.sign(precision[linked]), atol=1e-5)
    assert np.abs(gaps).max() <= penalty + 1e-5
    assert g.fit_info.n_parameters == 2 * len(sds) + linked.sum() / 2


def test_glasso_matches_r_on_marks(data, reference):
    expected, marks = reference["glasso"]["rho_0.1"], pd.read_csv(data / "marks.csv")
    g = el.fit.gaussian(marks, "glasso", penalty=0.1)
    assert_allclose(g.correlation(), expected["covariance"], atol=1e-7)
    assert_allclose(g.precision() * np.outer(g.std(), g.std()), expected["precision"], atol=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_a_column_of_totals_does_not_choose_the_mcd_subset(seed):
    parts = np.random.default_rng(seed).normal(size=(40, 5)) * [1, 2, 3, 1, 1]
    X = np.insert(parts, 1, parts[:, 0] + parts[:, 1], axis=1)
    forwards, backwards = (el.fit.gaussian(each, "mcd").mahalanobis(each) for each in (X, X[:, ::-1]))
    assert_allclose(forwards, backwards, atol=1e-6)
