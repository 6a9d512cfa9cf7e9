import itertools

import numpy as np
import pytest

from ellipsa.distributions.stack import MixtureStack
from ellipsa.em.starts import Seeder
from ellipsa.fit.convergence import converge

RATES = np.array([[0.999, 0.5], [0.9, 0.1]])


def crawl(stack):
    """Two climbs towards a mean of zero, the first as slowly as EM ever goes."""
    return -np.square(stack.means).sum(axis=1), stack._replace(means=stack.means * RATES)


@pytest.fixture
def start():
    return MixtureStack(np.arange(3), np.ones(2), np.ones((2, 2)), np.ones((2, 2)))


def test_a_crawl_is_followed_to_its_end_in_few_steps(start):
    ascent = converge(crawl, start, tol=1e-10)
    assert ascent.converged.all() and ascent.n_steps < 100
    assert ascent.objectives.min() > -1e-9


@pytest.mark.parametrize("max_steps", range(1, 8))
def test_a_climb_that_is_cut_short_reports_where_it_stands(start, max_steps):
    ascent = converge(crawl, start, max_steps=max_steps)
    assert ascent.n_steps == max_steps and not ascent.converged[0]
    np.testing.assert_array_equal(ascent.objectives, crawl(ascent.stack)[0])


def test_a_flicker_of_rounding_is_the_end(start):
    ticks = itertools.cycle([0, 1e-8, 2e-8])
    assert converge(lambda stack: (np.full(2, next(ticks)), stack), start).n_steps < 10


def test_starts_follow_units_and_weights(rng):
    rows, weights = rng.normal(size=(60, 3)).round(1), rng.integers(1, 4, size=60)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    scales = np.array([1e-8, 1, 1e8])
    repeated = Seeder(np.repeat(rows, weights, axis=0)).starts(4, 6, np.random.default_rng(1))
    weighted = Seeder(rows * scales, weights.astype(float)).starts(4, 6, np.random.default_rng(1))
    np.testing.assert_allclose(weighted.weights, repeated.weights)
    np.testing.assert_allclose(weighted.means / scales, repeated.means, atol=1e-12)
    np.testing.assert_allclose(weighted.covariances / np.outer(scales, scales), repeated.covariances, atol=1e-12)
