"""el.pool against Rubin's rules worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ellipsa as el


def test_rubins_rules():
    pooled = el.pool([1, 2, 3], [0.5, 1, 1.5])
    # Within is 1 and between is 1, so the total is 7/3, the relative increase r is 4/3, and df is 2 (1 + 1/r)**2.
    assert_allclose(pooled, [2, 7 / 3, 49 / 8, (4 / 3 + 2 / (49 / 8 + 3)) / (7 / 3)])
    assert_allclose(pooled.interval(0.9), stats.t(49 / 8, 2, np.sqrt(7 / 3)).interval(0.9))
    assert_allclose(pooled.p_value, 2 * stats.t(49 / 8).sf(2 / np.sqrt(7 / 3)))


def test_a_small_table_has_fewer_degrees_of_freedom():
    observed = 11 / 13 * 10 * 3 / 7
    assert_allclose(el.pool([1, 2, 3], [0.5, 1, 1.5], df=10).df, 1 / (8 / 49 + 1 / observed))


def test_draws_that_agree_give_the_complete_answer():
    assert_allclose(el.pool([5, 5], [4, 4]).interval(), stats.norm(5, 2).interval(0.95))


def test_several_estimates_with_their_covariances(rng):
    estimates, variances = rng.normal(size=(5, 2)), rng.uniform(1, 2, (5, 2))
    together = el.pool(estimates, [np.diag(each) + 0.3 * (1 - np.eye(2)) for each in variances])
    assert_allclose(np.transpose(together), [el.pool(estimates[:, j], variances[:, j]) for j in range(2)])


@pytest.mark.parametrize(
    ("estimates", "variances", "message"),
    [([1], [1], "at least 2"), ([1, 2], [1], "shape"), ([1, 2], [1, -1], "above 0"), ([1, np.nan], [1, 1], "finite")],
)
def test_bad_input_names_its_cause(estimates, variances, message):
    with pytest.raises(el.EllipsaError, match=message):
        el.pool(estimates, variances)
