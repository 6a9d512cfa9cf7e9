import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.gaussian_process.kernels import Matern

import ellipsa as el
from ellipsa.fit.regression import gaussian_process as fitting
from ellipsa.models.regression.gaussian_process import Places


def test_a_small_table_gets_the_textbook_posterior(rng):
    X, new = rng.uniform(0, 3, (60, 2)), rng.uniform(-1, 4, (8, 2))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + 0.2 * rng.normal(size=60)
    fit = el.fit.gaussian_process(X, y)
    # A wide prior on the constant stands in for the flat one.
    wide = 1e6 * y.var()
    prior = fit.amplitude**2 * Matern(list(fit.length_scales.values()), nu=2.5)(np.vstack([X, new])) + wide
    seen, across = prior[:60, :60] + fit.sigma**2 * np.eye(60), prior[60:, :60]
    mean, covariance = across @ np.linalg.solve(seen, y), prior[60:, 60:] - across @ np.linalg.solve(seen, across.T)

    prediction, curves = fit.predict(new), fit.sample_curves(new, 20_000, rng=0)
    np.testing.assert_allclose(
        [prediction.mean, prediction.sd_model], [mean, np.sqrt(covariance.diagonal())], atol=1e-4
    )
    evidence = stats.multivariate_normal(cov=stats.Covariance.from_cholesky(np.linalg.cholesky(seen))).logpdf(y)
    assert fit.log_evidence == pytest.approx(evidence + np.log(1e3), abs=1e-3)
    np.testing.assert_allclose(np.corrcoef(curves.T), covariance / np.outer(*[prediction.sd_model] * 2), atol=0.03)
    np.testing.assert_allclose(curves.std(axis=0), prediction.sd_model, rtol=0.03)


def test_the_gradient_of_the_evidence(rng):
    cells = np.column_stack([rng.normal(size=(25, 2)), rng.integers(3, size=25)])
    rows = (Places(cells, rng.random((25, 3)) * [0.3, 0, 0]), 2, rng.normal(size=25), rng.uniform(1, 2, 25))
    logs = rng.normal(size=4)
    expected = optimize.approx_fprime(logs, lambda at: fitting.negative_log_evidence(at, *rows)[0])
    np.testing.assert_allclose(fitting.negative_log_evidence(logs, *rows)[1], expected, atol=1e-4)


@pytest.mark.parametrize("approximate", [False, True])
def test_interactions_with_labels_are_found_and_idle_columns_dropped(rng, approximate, monkeypatch):
    if approximate:
        for name, size in {"_MOST_POINTS": 60, "_FEWEST_POINTS": 60, "_MOST_CANDIDATES": 200}.items():
            monkeypatch.setattr(fitting, name, size)
    table = pd.DataFrame({"x": rng.uniform(0, 6, 3000), "idle": rng.random(3000), "arm": rng.choice(["a", "b"], 3000)})
    mean = np.where(table.arm == "a", np.sin(table.x), np.cos(2 * table.x))
    y = mean + 0.2 * rng.normal(size=3000)
    fit = el.fit.gaussian_process(table[:300], y[:300])
    prediction = fit.predict(table[300:], level=0.9)
    assert np.std(prediction.mean - mean[300:]) < 0.08
    assert fit.sigma == pytest.approx(0.2, rel=0.1)
    assert fit.length_scales["idle"] > 5 > fit.length_scales["x"]
    assert 0.86 < np.mean((prediction.lower < y[300:]) & (y[300:] < prediction.upper)) < 0.94
    assert fit.predict({"x": [0.0], "idle": [0.5], "arm": ["new"]}).sd_model > 0.4


def test_too_few_rows():
    with pytest.raises(el.EllipsaError, match="at least 3"):
        el.fit.gaussian_process([1, 2], [1, 3])
