"""Tensors through the public interface: tensors come out, with the answers that arrays get."""

import numpy as np
import pytest

import ellipsa as el

N_ROWS, WIDTH = 400, 4
LABELS = np.arange(N_ROWS) % 2
WEIGHTS = np.arange(N_ROWS) % 3 * 1.0
START = el.GaussianMixture([0.5, 0.5], [el.MultivariateNormal(np.full(WIDTH, mean), 1.0) for mean in (0, 3)])


def gaussian(put, rows, **options):
    fitted = el.fit.gaussian(put(rows), **options)
    return [method(put(rows)) for method in (fitted.logpdf, fitted.pdf, fitted.mahalanobis, fitted.grad_logpdf)]


def mixture(put, rows, **options):
    fitted = el.fit.mixture(put(rows), 2, weights=put(WEIGHTS), **options)
    return [method(put(rows)) for method in (fitted.logpdf, fitted.pdf, fitted.responsibilities, fitted.predict)]


def whitening(put, rows, **options):
    fitted = el.fit.whitening(put(rows), **options)
    white = fitted.transform(put(rows))
    return [white, fitted.inverse_transform(white)]


def kde(put, rows, **options):
    fitted = el.fit.kde(put(np.nan_to_num(rows)), weights=put(WEIGHTS), **options)
    return [fitted.logpdf(put(rows)), fitted.pdf(put(rows))]


def classifier(put, rows, **options):
    fitted = el.fit.classifier(put(rows), put(LABELS), **options)
    return [method(put(rows)) for method in (fitted.predict, fitted.predict_proba, fitted.predict_log_proba)]


def table_model(put, rows, **options):
    fitted = el.fit.table(put(rows), **options)
    return [fitted.logpdf(put(rows)), fitted.impute(put(rows)).table]


FEATURES = [
    (table_model, {}),
    *((gaussian, {"method": method}) for method in ("mle", "shrunk", "mcd")),
    (gaussian, {"method": "glasso", "penalty": 0.1}),
    (gaussian, {"weights": WEIGHTS}),
    *((mixture, {"covariance": shape}) for shape in ("full", "tied", "diagonal")),
    (mixture, {"init": START, "max_iter": 2, "tol": 0}),
    *((whitening, {"method": method}) for method in ("zca", "cholesky")),
    *((kde, {"kernel": kernel}) for kernel in ("gaussian", "epanechnikov")),
    (kde, {"bandwidth": (np.eye(WIDTH) + 1) / 4}),
    *((classifier, {"density": density}) for density in ("auto", "full", "tied", "diagonal", "mixture", "parzen")),
]


@pytest.fixture
def rows(rng):
    return rng.normal(size=(N_ROWS, WIDTH)) @ np.triu(np.ones((WIDTH, WIDTH))) / 2 + 3 * LABELS[:, None]


@pytest.mark.parametrize("form", ["float64", "float32", "missing", "constant"])
@pytest.mark.parametrize(("feature", "options"), FEATURES)
def test_tensors_get_the_answers_of_arrays(torch, device, tensor, rng, rows, feature, options, form):
    if form == "missing":
        rows[rng.random(rows.shape) < 0.1] = np.nan
    elif form == "constant":
        rows[:, 1] = 7
    rows = rows.astype(np.float32) if form == "float32" else rows
    for found, expected in zip(feature(tensor, rows, **options), feature(np.asarray, rows, **options), strict=True):
        assert torch.is_tensor(found) and found.device.type == device
        np.testing.assert_allclose(found.cpu().numpy(), expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_screening(tensor, rng, rows, kind):
    """With a skewed column, a spike, a constant, missing cells and one wrong cell."""
    rows = np.column_stack([rows, np.exp(rows[:, 0]), rows[:, 1].clip(0), np.ones(N_ROWS)]).astype(kind)
    rows[rng.random(rows.shape) < 0.05] = np.nan
    rows[7, 2] = 40
    for against in (None, rows[200:]):
        found = el.screen(tensor(rows), against=tensor(against))
        expected = el.screen(rows, against=against)
        np.testing.assert_allclose(found["p_value"], expected["p_value"], rtol=1e-6)
        assert found["column"] == expected["column"] and found["column"][7].as_py() == "x2"


@pytest.fixture
def downloads(torch, monkeypatch):
    """The size of each copy to the host."""
    sizes, to_numpy = [], torch.Tensor.numpy
    monkeypatch.setattr(torch.Tensor, "numpy", lambda self: sizes.append(self.numel()) or to_numpy(self))
    return sizes


def test_an_em_step_is_one_small_copy_to_the_host(tensor, rows, downloads):
    table, counts = tensor(np.tile(rows, (20, 1))), []
    for steps in (1, 6):
        downloads.clear()
        el.fit.mixture(table, init=START, max_iter=steps, tol=0)
        counts.append(len(downloads))
    assert counts[1] - counts[0] == 5
    assert max(downloads) < len(table)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    "work",
    [
        lambda rows: el.fit.gaussian(rows).logpdf,
        lambda rows: el.fit.gaussian(rows).mahalanobis,
        lambda rows: el.fit.mixture(rows, init=START).responsibilities,
        lambda rows: el.fit.whitening(rows).transform,
        lambda rows: el.fit.kde(rows[:50].nan_to_num(), bandwidth=1.0).logpdf,
        lambda rows: el.fit.classifier(rows, np.resize(LABELS, len(rows)), density="full").predict_proba,
    ],
    ids=["logpdf", "mahalanobis", "mixture", "whitening", "kde", "classifier"],
)
def test_a_long_table_stays_on_its_device(tensor, rng, rows, downloads, work, missing):
    """Only bounded samples and summaries may leave it."""
    long = np.tile(rows, (500, 1)) + rng.normal(size=(500 * N_ROWS, WIDTH)) / 10
    table = tensor(np.where(rng.random(long.shape) < missing, np.nan, long))
    work(table)(table)
    assert sum(size for size in downloads if size > 1000) < table.numel() / 2
