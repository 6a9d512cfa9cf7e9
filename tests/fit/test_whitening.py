import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.datasets import load_iris

import ellipsa as el
from ellipsa.fit.covariance.whitenings import METHODS

every_method = pytest.mark.parametrize("method", METHODS)
IRIS = load_iris().data
NAMES = ["a", "b", "c", "d"]


@every_method
@pytest.mark.parametrize(("units", "shift"), [(1, 0), (1, 1e9), ([1e-8, 1e8, 1, 1e3], 0), (1e-150, 0), (1e150, 0)])
def test_it_is_exact_in_any_units(method, units, shift):
    X = (IRIS + shift) * units
    w = el.fit.whitening(X, method)
    Z = w.transform(X)
    assert_allclose(np.cov(Z.T), np.eye(4), atol=1e-9)
    assert_allclose(np.linalg.norm(Z, axis=1), el.fit.gaussian(IRIS, "unbiased").mahalanobis(IRIS), atol=1e-5)
    assert_allclose(w.inverse_transform(Z), X, rtol=1e-11)
    assert_allclose(w.matrix.T @ w.matrix, w.gaussian.precision(), rtol=1e-9)


def test_each_method_has_its_defining_shape():
    W = {method: el.fit.whitening(IRIS, method).matrix for method in METHODS}
    cov, sds = np.cov(IRIS.T), IRIS.std(axis=0, ddof=1)
    assert_allclose(W["zca"], linalg.inv(linalg.sqrtm(cov)))
    assert_allclose(W["zca-cor"] * sds, linalg.inv(linalg.sqrtm(np.corrcoef(IRIS.T))))
    assert_allclose(W["cholesky"], linalg.cholesky(linalg.inv(cov)))
    for matrix, scatter in ((W["pca"], cov), (W["pca-cor"] * sds, np.corrcoef(IRIS.T))):
        assert_allclose(matrix @ matrix.T, np.diag(1 / linalg.eigvalsh(scatter)[::-1]), atol=1e-10)
        assert (matrix.diagonal() > 0).all()


@pytest.mark.parametrize("name", ["ZCA", "PCA", "Cholesky", "ZCA-cor", "PCA-cor"])
def test_matches_r_and_the_published_table(name, data, reference):
    X, expected = pd.read_csv(data / "iris.csv").to_numpy()[:, :4].astype(float), reference["whitening"]["iris"]
    w = el.fit.whitening(X, name.lower())
    assert_allclose(w.matrix, expected["matrices"][name], atol=1e-11)
    both = np.hstack([w.transform(X), X]).T
    phi, psi, published = np.cov(both)[:4, 4:], np.corrcoef(both)[:4, 4:], expected["published_table"][name]
    assert_allclose(psi.diagonal(), published["cor_z_x"], atol=5e-5)
    summaries = [phi.trace(), psi.trace(), (phi**2).sum(axis=1).max(), (psi**2).sum(axis=1).max()]
    assert_allclose(summaries, list(published.values())[1:], atol=5e-5)


@every_method
def test_few_rows_never_blow_up_new_ones(method, rng):
    X = rng.standard_normal((900, 20)) @ rng.standard_normal((20, 384)) + 2 * rng.standard_normal((900, 384))
    Z = el.fit.whitening(X[:300].astype(np.float32), method).transform(X[300:].astype(np.float32))
    assert Z.dtype == np.float32
    assert 0.2 < Z.var(axis=0).min() < Z.var(axis=0).max() < 2.5
    assert Z.var(axis=0).mean() == pytest.approx(1, abs=0.2)


@every_method
def test_constant_and_duplicated_columns(method):
    X = np.column_stack([IRIS, np.full(150, 0.3), IRIS[:, 0]])
    w = el.fit.whitening(X, method)
    assert_allclose(w.inverse_transform(w.transform(X)), X)
    assert np.abs(w.transform(X + np.array([0, 0, 0, 0, 1, 0.5]))).max() < 10


def test_an_exact_estimator_whitens_within_the_support():
    X = IRIS[:, [0, 1, 2, 0]]
    assert_allclose(np.cov(el.fit.whitening(X, "pca", "unbiased").transform(X).T), np.eye(3), atol=1e-12)


@pytest.mark.parametrize("method", ["pca", "zca"])
def test_reduction_keeps_the_leading_components(method):
    w = el.fit.whitening(IRIS, method, n_components=2)
    assert w.names == ("pc1", "pc2")
    left, values, right = linalg.svd(IRIS - IRIS.mean(axis=0), full_matrices=False)
    assert_allclose(w.inverse_transform(w.transform(IRIS)), left[:, :2] * values[:2] @ right[:2] + IRIS.mean(axis=0))


def test_missing_cells_keep_the_distance_over_the_observed_ones(rng):
    X = np.where(rng.random(IRIS.shape) < 0.1, np.nan, IRIS)
    w = el.fit.whitening(X)
    assert_allclose(np.linalg.norm(w.transform(X), axis=1), w.gaussian.mahalanobis(X))


def test_frames_come_back_with_their_names_and_index():
    frame = pd.DataFrame(IRIS, columns=NAMES, index=range(100, 250))
    w = pickle.loads(pickle.dumps(el.fit.whitening(frame)))
    white = w.transform(frame[NAMES[::-1]])
    assert (white.columns.tolist(), white.index[0]) == (NAMES, 100)
    assert_allclose(white, w.transform(IRIS))
    assert_allclose(w.transform(IRIS[0]), white.iloc[0])
    pd.testing.assert_frame_equal(w.inverse_transform(white), frame)

    polars = pl.DataFrame(IRIS, schema=NAMES)
    w = el.fit.whitening(polars, "pca")
    assert w.transform(polars).columns == ["pc1", "pc2", "pc3", "pc4"]
    assert_allclose(w.inverse_transform(w.transform(polars))[NAMES], IRIS)


def test_moments_and_gaussians_stand_in_for_the_table():
    for source in (el.fit.moments(IRIS), el.fit.gaussian(IRIS, "unbiased")):
        assert_allclose(el.fit.whitening(source).matrix, el.fit.whitening(IRIS).matrix)


@pytest.mark.parametrize(
    ("X", "options", "cause"),
    [
        (IRIS, {"method": "white"}, "choose one of"),
        (IRIS, {"n_components": 5}, "at most"),
        (IRIS, {"n_components": 0}, "at least 1"),
        (IRIS, {"method": "cholesky", "n_components": 2}, "no leading"),
        (IRIS[:3], {"method": "cholesky", "estimator": "mle"}, "singular"),
        (IRIS[:1], {}, "No column varies"),
    ],
)
def test_bad_input_is_named(X, options, cause):
    with pytest.raises(el.EllipsaError, match=cause):
        el.fit.whitening(X, **options)
