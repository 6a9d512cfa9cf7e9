"""Each adapter beside its scikit-learn counterpart: a fit, and then its answers for the same rows."""

import warnings

import numpy as np

from benchmarks.harness import optional, race


def _contests(n_rows):
    """(ours, peer, table, target, method)"""
    optional("sklearn.experimental.enable_iterative_imputer")
    from sklearn import decomposition, discriminant_analysis, ensemble, impute, linear_model, mixture, neighbors

    from ellipsa import estimators

    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=n_rows)
    X = rng.normal(size=(n_rows, 8)) @ rng.normal(size=(8, 8)) + 4 * rng.normal(size=(3, 8))[classes]
    gaps, y = np.where(rng.random(X.shape) < 0.1, np.nan, X), X.sum(axis=1) + rng.normal(size=n_rows)
    quadratic = discriminant_analysis.QuadraticDiscriminantAnalysis()
    return [
        (estimators.OutlierDetector(), ensemble.IsolationForest(), X, None, "predict"),
        (estimators.Imputer(), impute.IterativeImputer(), gaps, None, "transform"),
        (estimators.Whitener(method="pca"), decomposition.PCA(whiten=True), X, None, "transform"),
        (estimators.Mixture(3), mixture.GaussianMixture(3, random_state=0), X, None, "predict"),
        (estimators.KernelDensity(bandwidth=1.0), neighbors.KernelDensity(), X[:3000], None, "score_samples"),
        (estimators.BayesClassifier("full", covariance="mle", calibrate=False), quadratic, X, classes, "predict_proba"),
        (estimators.Regressor(), linear_model.BayesianRidge(), X, y, "predict"),
    ]


def _race(ours, peer, X, y, method, form=""):
    def work(estimator):
        return lambda: getattr(estimator.fit(X, y), method)(X)

    title = f"`{type(ours).__name__}`, fit and `{method}`, {len(X):,} x {X.shape[1]}{form}"
    with warnings.catch_warnings(action="ignore"):  # IterativeImputer does not converge
        race(title, work(ours), {type(peer).__name__: work(peer)})


def speed_small():
    for contest in _contests(200):
        _race(*contest)


def speed_small_frames():
    frame = optional("pandas").DataFrame
    for ours, peer, X, *rest in _contests(200):
        _race(ours, peer, frame(X).add_prefix("x"), *rest, form=", pandas")


def speed_long():
    for contest in _contests(100_000):
        _race(*contest)
