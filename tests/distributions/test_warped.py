import numpy as np
import pytest
from scipy import integrate, stats

from ellipsa.distributions.warped import Polyline, Warped

KNOTS = np.linspace(-9, 9, 2001)


def test_an_exponential_warp_gives_the_log_normal():
    mu, x = np.array([0.0, 1.0]), np.array([[0.3], [4.0]])
    ours, theirs = (
        Warped(np.float64(np.inf), mu, np.float64(0.5), warp=Polyline(KNOTS, np.exp(KNOTS))),
        stats.lognorm(0.5, 0, np.exp(mu)),
    )
    np.testing.assert_allclose([ours.cdf(x), ours.pdf(x)], [theirs.cdf(x), theirs.pdf(x)], rtol=5e-3)
    np.testing.assert_allclose(
        [ours.mean(), ours.std(), ours.isf(0.01)], [theirs.mean(), theirs.std(), theirs.isf(0.01)], rtol=1e-4
    )
    np.testing.assert_allclose(ours.mode(), np.exp(mu - 0.25), rtol=0.03)


def test_a_knee_keeps_it_positive():
    soft = Warped(*np.array([8.0, 1, 1]), knee=0.5)
    assert 0 < soft.ppf(1e-9) < 0.5 and soft.pdf(-1) == soft.cdf(0) == 0
    assert integrate.quad(soft.pdf, 0, soft.ppf(0.1))[0] == pytest.approx(0.1)
    assert soft.mean() == pytest.approx(soft.sample(100_000, rng=0).mean(), abs=0.01)
    hard = soft._replace(knee=0.0)
    assert hard.ppf(0.1) == 0 and hard.cdf(0) == pytest.approx(stats.t.cdf(-1, 8))
