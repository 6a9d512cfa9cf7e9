"""Conjugate updates, against Bayes' rule itself: posterior = prior * likelihood / predictive."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ellipsa as el

X = np.array([3.0, 1, 4, 1, 5])
MODELS = {
    "counts": (el.Gamma(2, 3), {}, lambda x, rate: stats.poisson.logpmf(x, rate)),
    "chi-squared": (el.ChiSquared(3), {}, lambda x, rate: stats.poisson.logpmf(x, rate)),
    "precision": (el.Gamma(2, 3), {"mu": 2}, lambda x, precision: stats.norm.logpdf(x, 2, precision**-0.5)),
    "waiting": (el.Gamma(2, 3), {"shape": 1.5}, lambda x, rate: stats.gamma.logpdf(x, 1.5, scale=1 / rate)),
    "median": (el.LogNormal(1, 2), {"sigma": 0.7}, lambda x, median: stats.lognorm.logpdf(x, 0.7, scale=median)),
}


@pytest.mark.parametrize(("prior", "known", "loglik"), MODELS.values(), ids=MODELS)
def test_the_posterior_is_prior_times_likelihood_over_the_predictive(prior, known, loglik):
    points, belief, evidence = np.array([0.3, 1, 4]), el.fit.posterior(prior, [], **known), 0
    for value in X:
        evidence -= el.self_information(belief.predictive(), value)
        belief = el.fit.posterior(belief, [value, np.nan])
    expected = prior.logpdf(points) + loglik(X[:, None], points).sum(axis=0) - evidence
    assert_allclose(belief.logpdf(points), expected, rtol=1e-11)
    assert_allclose(el.fit.posterior(prior, X, **known).logpdf(points), expected, rtol=1e-11)


def test_counts_may_have_exposures():
    belief = el.fit.posterior(el.Gamma(1, 1), [3, np.nan, 7], n=[0.5, 9, 2])
    assert (belief.shape, belief.rate, belief.predictive(7).mean()) == pytest.approx((11, 3.5, 22))
    fitted = el.fit.poisson([3, 7], [0.5, 2])
    assert (fitted.rate, fitted.fit_info.loglik) == pytest.approx((4, stats.poisson.logpmf([3, 7], [2, 8]).sum()))


def test_gamma_and_log_normal_fits_match_scipy(rng):
    x = rng.gamma(0.7, 3, 200)
    for fitted, family in ((el.fit.gamma(x), stats.gamma), (el.fit.log_normal([*x, np.nan]), stats.lognorm)):
        theirs = family(*family.fit(x, floc=0))
        assert_allclose(fitted.cdf(x), theirs.cdf(x), rtol=1e-9)
        assert fitted.fit_info.loglik == pytest.approx(theirs.logpdf(x).sum())
    assert el.fit.gamma(1e9 + x).std() == pytest.approx(x.std(), rel=1e-6)


def test_each_member_of_a_batch_gets_its_own_data():
    arms = el.Beta([1, 2], 1)
    assert_allclose(el.fit.posterior(arms, [12, 15], n=[100, 90]).mean(), [13 / 102, 17 / 93])
    assert_allclose(el.fit.posterior(arms, pd.DataFrame({"a": [1, 1, 0], "b": [0, None, 0]})).mean(), [3 / 5, 2 / 5])
    assert_allclose(el.fit.posterior(arms, {"a": [1, 1, 0], "b": [0, 0]}).mean(), [3 / 5, 2 / 5])
    assert_allclose(el.fit.posterior(arms, [[1], [1]]).mean(), [3 / 4, 4 / 5])
    assert_allclose(el.fit.posterior(el.Normal([0, 0]), [4, np.nan], sigma=1).mean(), [2, 0])
    shares = el.fit.posterior(el.Dirichlet([[1, 1], [1, 2]], ["x", "y"]), [["x", "y"], ["x", "x"]])
    assert_allclose(shares.alpha, [[3, 1], [2, 3]])


def test_a_multivariate_prior_matches_conditioning_the_joint_gaussian(rng):
    before, noise = (root @ root.T for root in rng.normal(size=(2, 3, 4)))
    prior, rows = el.MultivariateNormal([1, 2, 3], before, names=list("abc")), rng.normal(size=(4, 3))
    rows[1, 0] = rows[2, 1:] = np.nan
    seen = ~np.isnan(rows.ravel())
    picks = np.tile(np.eye(3), (4, 1))[seen]
    gain = before @ picks.T @ np.linalg.inv(picks @ before @ picks.T + np.kron(np.eye(4), noise)[seen][:, seen])
    frame = pd.DataFrame(rows, columns=list("abc"))[list("cab")]
    belief = el.fit.posterior(el.fit.posterior(prior, frame[:2], cov=noise), frame[2:])
    assert_allclose(belief.mean(), prior.mu + gain @ (rows.ravel()[seen] - picks @ prior.mu))
    assert_allclose(belief.cov(), before - gain @ picks @ before)
    assert_allclose(belief.predictive().cov(), belief.cov() + noise)
    assert_allclose(el.fit.posterior(belief, np.empty((0, 3))).cov(), belief.cov())


def test_a_diffuse_or_singular_multivariate_prior():
    belief = el.fit.posterior(el.MultivariateNormal([0, 0], 1e30), [[1, np.nan], [2, np.nan]], sigma=1e-3)
    assert_allclose([*belief.mean(), *belief.var()], [1.5, 0, 5e-7, 1e30])
    equal = el.fit.posterior(el.MultivariateNormal([0, 0], np.ones((2, 2))), [1, 5], sigma=1)
    assert equal.rank == 1
    assert_allclose([*equal.mean(), *equal.var()], [2, 2, 1 / 3, 1 / 3])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: el.fit.posterior(el.Beta([1, 1], 1), [1, 0, 1]), "batch of shape"),
        (lambda: el.fit.posterior(el.Gamma(1), [0.5]), "whole numbers"),
        (lambda: el.fit.posterior(el.Gamma(1), [-1], shape=1), "Row 0"),
        (lambda: el.fit.posterior(el.Gamma(1), [1], shape=1, mu=0), "only one"),
        (lambda: el.fit.posterior(el.Normal(), [1], sigma=1, n=4), "n has no meaning"),
        (lambda: el.fit.posterior(el.MultivariateNormal([0, 0], 1), [[1, 2]]), "cov="),
        (lambda: el.fit.log_normal([1, 0]), "above 0"),
        (lambda: el.fit.gamma([2, 2]), "the same"),
    ],
)
def test_errors_name_the_cause(ask, message):
    with pytest.raises(el.EllipsaError, match=message):
        ask()
