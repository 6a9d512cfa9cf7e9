"""The kernels behind the covariance estimators, each beside a naive oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ellipsa.kernels.cpu.concentration import concentrate
from ellipsa.kernels.cpu.neighbourhoods import given_neighbours
from ellipsa.kernels.cpu.wide import wide_affine, wide_sums

every_layout = pytest.mark.parametrize("arranged", [np.ascontiguousarray, np.asfortranarray, lambda X: X[::-1, ::-1]])
every_shape = pytest.mark.parametrize(("n", "d"), [(0, 30), (1, 1), (193, 25), (700, 70), (260, 301)])


@every_layout
@every_shape
@pytest.mark.parametrize("weighted", [False, True])
def test_wide_sums(arranged, n, d, weighted, rng):
    X, centre, weights = arranged(rng.standard_normal((n, d))), rng.standard_normal(d), np.ones(n)
    if weighted:
        weights = rng.integers(3, size=n) * 0.7
        X[weights == 0] = np.nan
    first, second, centred = np.empty(d), np.empty((d, d)), np.nan_to_num(X - centre)
    wide_sums(X, weights if weighted else None, centre, first, second)
    assert_allclose(first, weights @ centred, atol=1e-10)
    assert_allclose(second, centred.T * weights @ centred, atol=1e-10)


@every_layout
@every_shape
@pytest.mark.parametrize("height", [3, 24, 77])
def test_wide_affine(arranged, n, d, height, rng):
    X, centre = arranged(rng.standard_normal((n, d))), rng.standard_normal(d)
    matrix, offset = rng.standard_normal((height, d)), rng.standard_normal(height)
    wide_affine(X, centre, matrix, offset, out := np.empty((n, height)))
    assert_allclose(out, (X - centre) @ matrix.T + offset, atol=1e-11)


@pytest.mark.parametrize(("n", "d"), [(20, 1), (128, 3), (301, 11)])
def test_a_concentration_step(n, d, rng):
    X, weights = rng.standard_t(3, (n, d)), rng.uniform(0.5, 2, n)
    kept, start = 0.6 * weights.sum(), rng.random(n)
    deviations = X - np.average(X, axis=0, weights=start)
    order = np.argsort((deviations @ np.linalg.inv(deviations.T * start @ deviations) * deviations).sum(axis=1))
    expected = np.empty(n)
    expected[order] = np.diff(np.minimum(np.cumsum(weights[order]), kept), prepend=0)

    members = start[None].copy()
    log_det = concentrate(X, weights, kept, members, 1)[0]
    assert_allclose(members[0], expected, atol=1e-10)
    assert log_det == pytest.approx(np.linalg.slogdet(np.atleast_2d(np.cov(X.T, aweights=expected, bias=True)))[1])


def test_partial_correlations_given_neighbours(rng):
    correlation, neighbours = np.corrcoef(rng.standard_normal((20, 30))), rng.integers(-1, 20, (20, 3))
    partials, given = given_neighbours(correlation, neighbours)
    for a, b in zip(*np.triu_indices(20, 1), strict=True):
        columns = [a, b, *({*neighbours[a], *neighbours[b]} - {a, b, -1})]
        precision = np.linalg.inv(correlation[np.ix_(columns, columns)])
        assert partials[a, b] == pytest.approx(-precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1]))
        assert given[a, b] == len(columns) - 2
