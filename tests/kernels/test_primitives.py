"""Each row primitive against a naive oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from ellipsa import kernels
from ellipsa.kernels.cpu.factors import whiteners_of
from ellipsa.kernels.cpu.mixture_quantiles import mixture_quantiles
from ellipsa.kernels.cpu.surprises import Ensemble, surprises
from ellipsa.kernels.interface import Components

cpu = kernels.on(np.empty(0))
BOUNDS = np.array([0, 1, 4, 10])
LAYOUTS = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
}


def make_case(rng, n_rows, width, diagonal, missing):
    """Three mixtures side by side, with two categorical columns of two and three levels."""
    factors = rng.normal(size=(10, width, width + 3))
    covariances = factors @ factors.mT / width
    if diagonal:
        covariances = covariances * np.eye(width)
    whiteners = np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))
    components = Components(
        np.log(rng.uniform(0.1, 1, 10)),
        rng.normal(size=(10, width)),
        np.diagonal(whiteners, axis1=1, axis2=2) if diagonal else whiteners,
        BOUNDS,
        np.log(rng.uniform(0.1, 1, (5, 10))),
    )
    values = rng.normal(size=(n_rows, width))
    values[rng.random(values.shape) < missing] = np.nan
    levels = np.column_stack([rng.integers(0, 2, n_rows), rng.integers(2, 5, n_rows)])
    levels[rng.random(levels.shape) < 0.2] = -1
    return values, levels, components, covariances


def naive(values, levels, components, covariances):
    """Per row and component: squared distance, log joint, completed residual and its covariance."""
    (n_rows, width), count = values.shape, len(covariances)
    distances, joints = np.zeros((2, n_rows, count))
    residuals, spreads = np.zeros((n_rows, count, width)), np.zeros((n_rows, count, width, width))
    for i, row in enumerate(values):
        seen = ~np.isnan(row)
        block, across = covariances[:, seen][:, :, seen], covariances[:, :, seen]
        centred = (row - components.means)[:, seen, None]
        solved = np.linalg.solve(block, centred)
        distances[i] = (centred * solved).sum(axis=(1, 2))
        joints[i] = components.log_weights - (distances[i] + np.linalg.slogdet(2 * np.pi * block)[1]) / 2
        joints[i] += components.log_levels[levels[i][levels[i] >= 0]].sum(axis=0)
        residuals[i] = (across @ solved)[..., 0]
        spreads[i] = covariances - across @ np.linalg.solve(block, across.mT)
    return distances, joints, residuals, spreads


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize(("n_rows", "width"), [(1, 1), (130, 1), (37, 2), (261, 5), (300, 7), (129, 16), (40, 21)])
def test_mixture_primitives(rng, n_rows, width, diagonal, missing):
    values, levels, components, covariances = make_case(rng, n_rows, width, diagonal, missing)
    distances, joints, residuals, spreads = naive(values, levels, components, covariances)
    mixtures = np.log(np.add.reduceat(np.exp(joints), BOUNDS[:-1], axis=1))
    close = {"rtol": 1e-9, "atol": 1e-10}

    assert_allclose(cpu.squared_distances(values, components), distances, **close)
    assert_allclose(cpu.log_joints(values, components, levels), joints, **close)
    assert_allclose(cpu.log_mixtures(values, components, levels), mixtures, **close)

    rows, columns = np.nonzero(np.isnan(values))
    means, variances = cpu.missing_cells(values, components)
    assert_allclose(means, (residuals + components.means)[rows, :, columns], **close)
    assert_allclose(variances, spreads[rows, :, columns, columns], **close)

    weights = rng.integers(0, 3, (3, n_rows)).astype(float)
    owner = np.repeat(np.arange(3), np.diff(BOUNDS))
    shares = np.exp(joints - mixtures[:, owner]) * weights[owner].T
    second = np.einsum("nk,nkij->kij", shares, residuals[..., None] * residuals[..., None, :] + spreads)
    found, row_logliks = cpu.expectation(values, weights, components, levels)
    assert_allclose(row_logliks, mixtures, **close)
    assert_allclose(found.logliks, (weights * mixtures.T).sum(axis=1), **close)
    assert_allclose(found.sums.counts, shares.sum(axis=0), **close)
    assert_allclose(found.sums.first, np.einsum("nk,nki->ki", shares, residuals), **close)
    assert_allclose(found.sums.second, np.diagonal(second, axis1=1, axis2=2) if diagonal else second, **close)
    level_counts = [shares[(levels == level).any(axis=1)].sum(axis=0) for level in range(5)]
    assert_allclose(found.level_counts, level_counts, **close)


def test_one_component_is_scipys_density(rng):
    values, _, components, covariances = make_case(rng, 50, 5, diagonal=False, missing=0)
    expected = stats.multivariate_normal(components.means[0], covariances[0]).logpdf(values)
    assert_allclose(cpu.log_mixtures(values, components)[:, 0] - components.log_weights[0], expected, rtol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_strides_change_nothing(rng, layout):
    values, levels, components, _ = make_case(rng, 200, 9, diagonal=False, missing=0.1)
    expected = cpu.expectation(values, None, components, levels)[0]
    assert_array_equal(cpu.expectation(layout(values), None, components, levels)[0].sums.second, expected.sums.second)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("n_rows", "width"), [(0, 3), (1, 1), (131, 5), (260, 16), (50, 140)])
def test_dense_primitives(rng, n_rows, width, layout):
    values, centres = layout(rng.normal(size=(n_rows, width))), rng.normal(size=(3, width))
    centred = values - centres[:, None]
    for weights in (None, rng.random(n_rows), rng.integers(0, 3, (3, n_rows)).astype(float)):
        each = np.broadcast_to(1.0 if weights is None else weights, (3, n_rows))
        sums = cpu.weighted_sums(values, weights, centres)
        assert_allclose(sums.counts, each.sum(axis=1))
        assert_allclose(sums.first, np.einsum("kn,kni->ki", each, centred), atol=1e-11)
        assert_allclose(sums.second, np.einsum("kn,kni,knj->kij", each, centred, centred), atol=1e-11)
        diagonal = cpu.weighted_sums(values, weights, centres, diagonal=True).second
        assert_allclose(diagonal, np.einsum("kn,kni->ki", each, centred**2))
    for height in (1, 6, width):
        matrix, offset = rng.normal(size=(height, width)), rng.normal(size=height)
        assert_allclose(cpu.affine(values, centres[0], matrix, offset), centred[0] @ matrix.T + offset, atol=1e-12)
    assert_allclose(cpu.logsumexp(values * 300), special.logsumexp(values * 300, axis=1), rtol=1e-14)
    assert_allclose(cpu.softmax(values), special.softmax(values, axis=1), rtol=1e-14)


def test_logsumexp_at_the_edges():
    terms = np.array([[-np.inf, -np.inf], [-np.inf, -1e5], [np.inf, 0], [np.nan, 0]])
    assert_array_equal(cpu.logsumexp(terms), [-np.inf, -1e5, np.inf, np.nan])


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_non_finite_sees_every_cell(layout):
    assert cpu.non_finite(layout(np.full((11, 9), 1e308))) == (False, False)
    for cell in range(99):
        for value, expected in ((np.nan, (True, False)), (-np.inf, (False, True))):
            values = np.zeros((11, 9))
            values.flat[cell] = value
            assert cpu.non_finite(layout(values)) == expected


@pytest.mark.parametrize("width", [1, 5, 19, 110])
def test_whiteners_invert_the_cholesky_factor(rng, width):
    factors = rng.normal(size=(3, width, 2 * width))
    covariances = factors @ factors.mT
    assert_allclose(whiteners_of(covariances), np.linalg.inv(np.linalg.cholesky(covariances)), atol=1e-12)
    assert np.isfinite(whiteners_of(np.ones((1, width, width)))).all()


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize(("n_rows", "width"), [(3, 1), (140, 6), (20, 17)])
def test_surprises(rng, n_rows, width, missing):
    values, levels, components, covariances = make_case(rng, n_rows, width, False, missing)
    ensemble, logs = Ensemble(components, np.array([0.2, 0.3, 0.5]), np.array([0, 2, 5])), components.log_levels
    drops = np.vstack([logs[:2].max(axis=0) - logs[:2], logs[2:].max(axis=0) - logs[2:]])
    distances, joints = naive(values, levels, components, covariances)[:2]
    # Without a cell, the squared distance falls by that cell's squared z-score given the others.
    without = [np.where(np.arange(width) == j, np.nan, values) for j in range(width)]
    gains = [(distances - naive(each, levels, components, covariances)[0]) / 2 for each in without]
    gains += [np.where(column[:, None] < 0, 0, drops[column]) for column in levels.T]
    best = np.maximum.reduceat(joints + np.array([0 * joints, *gains]), BOUNDS[:-1], axis=2)
    whole, cells = surprises(values, ensemble, levels)
    assert_allclose(whole, -np.log(np.add.reduceat(np.exp(joints), BOUNDS[:-1], axis=1)) @ ensemble.weights, rtol=1e-8)
    assert_allclose(cells, ((best[1:] - best[0]) @ ensemble.weights).T, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("count", [1, 3, 21])
def test_mixture_quantiles_invert_the_cdf(rng, count):
    shares, owners = rng.dirichlet(np.full(count, 0.3), 5), rng.integers(5, size=200)
    means, sds = 10 * rng.normal(size=(200, count)), np.exp(2 * rng.normal(size=(200, count)))
    levels = np.array([0.001, 0.025, 0.5, 0.975])
    quantiles = mixture_quantiles(shares, owners, means, sds**2, levels)
    reached = np.einsum(
        "mk,mkq->mq", shares[owners], special.ndtr((quantiles[:, None] - means[..., None]) / sds[..., None])
    )
    assert_allclose(reached, np.broadcast_to(levels, reached.shape), rtol=2e-4)
