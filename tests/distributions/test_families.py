"""What is particular to each family, with SciPy as the reference for ordinary parameters."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ellipsa as el


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (el.Normal(-2, 3), stats.norm(-2, 3)),
        (el.TruncatedNormal(1, 2, 0, 7), stats.truncnorm(-0.5, 3, 1, 2)),
        (el.StudentT(4.5, 1, 2), stats.t(4.5, 1, 2)),
        (el.StudentT(np.inf, 1, 2), stats.norm(1, 2)),
        (el.Beta(0.5, 0.7), stats.beta(0.5, 0.7)),
        (el.Beta(1, 300), stats.beta(1, 300)),
        (el.Binomial(12, 0.8), stats.binom(12, 0.8)),
        (el.Bernoulli(0.4), stats.bernoulli(0.4)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_ordinary_values_match_scipy(ours, peer):
    q = np.linspace(0.013, 0.99, 200)
    x = np.append(peer.ppf(q), [-1, 0, 0.5, 1])
    for name in ("logpmf" if hasattr(ours, "pmf") else "logpdf", "cdf", "sf"):
        assert_allclose(getattr(ours, name)(x), getattr(peer, name)(x), rtol=1e-12, atol=1e-15)
    assert_allclose([ours.ppf(q), ours.isf(q)], [peer.ppf(q), peer.isf(q)], rtol=1e-11)
    assert_allclose([ours.mean(), ours.var(), ours.entropy()], [peer.mean(), peer.var(), peer.entropy()], rtol=1e-12)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: el.Normal(0, 0), "sigma is 0.0.*Dirac"),
        (lambda: el.Normal(0, [1, -1]), r"sigma\[1\] is -1"),
        (lambda: el.Normal(np.inf), "mu is inf"),
        (lambda: el.Normal("1"), "mu is '1'"),
        (lambda: el.Normal(1j), "mu is 1j"),
        (lambda: el.Normal([1, 2], [1, 2, 3]), r"mu \(2,\) and sigma \(3,\)"),
        (lambda: el.Normal.from_variance(0, -1), "variance is"),
        (lambda: el.Normal.from_precision(0, 0), "precision is"),
        (lambda: el.TruncatedNormal(0, 1, [0, 2], 1), "lower is 2.0 and upper is 1.0"),
        (lambda: el.StudentT(0), "df is"),
        (lambda: el.Bernoulli(1.1), "p is"),
        (lambda: el.Binomial(2.5, 0.5), "n is"),
        (lambda: el.Beta(1, 0), "b is"),
        (lambda: el.Dirichlet([1]), "alpha is"),
        (lambda: el.NormalInverseGamma(0, 0, 1, 1), "kappa is"),
        (lambda: el.Categorical([0.5, 0.4]), "probabilities sum to 0.9"),
        (lambda: el.Categorical([1.5, -0.5]), r"probabilities\[1\]"),
        (lambda: el.Categorical([]), "probabilities is"),
        (lambda: el.Categorical([0.5, 0.5], ["a", "a"]), "labels"),
        (lambda: el.Categorical.from_logits([0, np.nan]), r"logits\[1\]"),
        (lambda: el.Categorical.from_logits([-np.inf, -np.inf]), "all -inf"),
    ],
)
def test_invalid_parameters_are_named(build, message):
    with pytest.raises(el.EllipsaError, match=message):
        build()


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda: el.Dirac(0).pdf(0), "no density"),
        (lambda: el.StudentT(1).mean(), "df above 1"),
        (lambda: el.StudentT(1).expect(lambda x: x), "diverge"),
        (lambda: el.Categorical({"a": 1.0}).mean(), "not numbers"),
        (lambda: el.Categorical({"a": 1.0}).cdf("a"), "not numbers"),
        (lambda: el.Beta(1, 1).mode(), "no single mode"),
        (lambda: el.Dirichlet([1, 0.5]).mode(), "no single mode"),
        (lambda: el.Normal.matching(el.StudentT(2)), "infinite variance"),
        (lambda: el.Normal() * el.Normal(), "product"),
        (lambda: el.Normal() + el.StudentT(3), "No family here holds the sum"),
    ],
)
def test_what_has_no_meaning_says_why(ask, reason):
    with pytest.raises(el.EllipsaError, match=reason):
        ask()


def test_three_ways_to_give_a_normal_its_spread():
    assert el.Normal.from_variance(1, 4).sigma == el.Normal.from_precision(1, 0.25).sigma == 2
    assert el.Normal(1, 2).precision() == 0.25


def test_normal_moments():
    assert_allclose(
        [el.Normal(1.5, 2).moment(k) for k in range(1, 7)], [stats.norm(1.5, 2).moment(k) for k in range(1, 7)]
    )
    assert [el.Normal(1.5, 2).moment(k, central=True) for k in range(5)] == [1, 0, 4, 0, 48]


def test_the_matching_normal_has_the_most_entropy():
    for dist in (el.Beta(2, 5), el.StudentT(5), el.TruncatedNormal(0, 1, 0)):
        normal = el.Normal.matching(dist)
        assert_allclose([normal.mean(), normal.var()], [dist.mean(), dist.var()])
        assert normal.entropy() - dist.entropy() == pytest.approx(el.kl(dist, normal), rel=1e-10)


def test_sums_and_affine_maps():
    x, y = el.Normal(1, 3), el.Normal(2, 4)
    cases = [(x + y, 3, 5), (x - y, -1, 5), (-2 * x + 1, -1, 6), (5 - x / 3, 14 / 3, 1), (el.Dirac(2) + x, 3, 3)]
    for result, mu, sigma in [*cases, (sum([x, y]), 3, 5), (np.array([1, 2]) * x, [1, 2], [3, 6])]:
        assert type(result) is el.Normal
        assert_allclose([result.mu, result.sigma], [mu, sigma])
    assert (0 * x + 2).at == (el.Dirac(3) - el.Dirac(1)).at == 2
    assert (el.Normal(0, 3e200) + el.Normal(0, 4e200)).sigma == pytest.approx(5e200)
    for dist in (el.StudentT(3, 1, 2), x.truncate(0, 2)):
        assert (1 - 2 * dist).cdf(0.5) == pytest.approx(dist.sf(0.25), rel=1e-13)


def test_truncating_twice_keeps_the_overlap():
    assert el.Normal().truncate(0, 2).truncate(lower=1).support() == (1, 2)


def test_dirac_sifts_and_is_the_limit_of_a_normal():
    assert el.Dirac(2).expect(math.exp) == math.exp(2)
    assert el.Normal(2, 1e-9).expect(math.exp) == pytest.approx(math.exp(2), rel=1e-12)
    assert_array_equal(el.Dirac(2).cdf([1.9, 2]), [0, 1])


@pytest.mark.parametrize(
    ("dist", "f", "expected"),
    [
        (el.Normal(0, 10), np.exp, math.exp(50)),
        (el.Normal(), lambda x: x > 1.234, special.ndtr(-1.234)),
        (el.Normal(), lambda x: x > 9, special.ndtr(-9)),
        (el.Normal(), lambda x: max(x, 0), 1 / math.sqrt(2 * math.pi)),
        (el.Normal(), lambda x: np.log(abs(x)), -(np.euler_gamma + math.log(2)) / 2),
        (el.Normal(1e-150, 1e-150), lambda x: x * x, 2e-300),
        (el.Normal(), lambda x: 3, 3),
        (el.StudentT(2.2), np.square, 11),
        (el.StudentT(2), np.square, np.inf),
        (el.Beta(0.2, 3), np.log, special.digamma(0.2) - special.digamma(3.2)),
        (el.Binomial(1e12, 0.5), lambda k: (k - 5e11) ** 2, 2.5e11),
    ],
)
def test_expectations_of_awkward_functions(dist, f, expected):
    assert dist.expect(f) == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize(("n", "p", "certain"), [(0, 0.3, 0), (5, 0, 0), (5, 1, 5), (0, 1, 0), (0, 0, 0)])
def test_a_certain_binomial_is_a_dirac(n, p, certain):
    dist, point, x = el.Binomial(n, p), el.Dirac(certain), np.arange(-1, 7, 0.5)
    for name in ("pmf", "logpmf", "cdf", "logsf"):
        assert_array_equal(getattr(dist, name)(x), getattr(point, name)(x))
    assert_array_equal(dist.ppf([0, 0.3, 1]), certain)
    assert dist.entropy() == dist.var() == 0


def test_categorical_labels():
    dist = el.Categorical({"a": 0.2, "b": 0.8})
    assert dist.labels == ("a", "b") and dist.mode() == "b"
    assert_array_equal(dist.pmf(["b", "c", None, 1]), [0.8, 0, np.nan, 0])
    assert_array_equal(dist.pmf(pd.Series(["a", None], dtype="string")), [0.2, np.nan])
    assert_array_equal(dist.pmf(np.array(["b", "zz", "a"])), [0.8, 0, 0.2])
    assert dist.expect({"a": 10, "b": 20}.get) == pytest.approx(18)
    assert set(dist.sample(100, rng=0)) == {"a", "b"}
    assert el.Categorical(pd.Series({"b": 0.8, "a": 0.2})).pmf("a") == 0.2
    assert el.Categorical({(1, 2): 0.3, "x": 0.7}).pmf((1, 2)) == 0.3


def test_float32_softmax_output_is_accepted(rng):
    probabilities = special.softmax(5 * rng.standard_normal((300, 1000), np.float32), axis=1)
    assert_allclose(el.Categorical(probabilities).probabilities.sum(axis=1), 1, rtol=1e-14)


def test_logits_keep_their_log_probabilities(rng):
    logits = rng.normal(0, 30, (50, 7))
    assert_allclose(el.Categorical.from_logits(logits).probabilities, special.softmax(logits, axis=1), rtol=1e-13)
    assert_array_equal(el.Categorical.from_logits([0, -5000, -np.inf]).log_probabilities, [0, -5000, -np.inf])
    assert el.Categorical.from_logits({"a": 0, "b": -50}).logpmf("a") == pytest.approx(-math.exp(-50), abs=0)
    assert_allclose(el.Categorical.from_logits([3, 3, 3]).probabilities, 1 / 3)


def test_dirichlet_matches_scipy_and_beta(rng):
    alpha = np.array([0.5, 1, 7])
    dist, peer, x = el.Dirichlet(alpha), stats.dirichlet(alpha), rng.dirichlet(alpha, 5)
    assert_allclose(dist.logpdf(x), peer.logpdf(x.T), rtol=1e-12)
    assert_allclose(dist.cov(), peer.cov())
    assert dist.entropy() == pytest.approx(peer.entropy(), rel=1e-13)
    assert dist.logpdf([0.3, 0, 0.7]) == pytest.approx(peer.logpdf([0.3, 0, 0.7]))
    assert_array_equal(
        dist.logpdf([[0.5, 0.5, 0.5], [1.5, -1, 0.5], [0.5, 0.5, 0], [np.nan, 0.5, 0.5]]), [-np.inf] * 3 + [np.nan]
    )
    assert el.Dirichlet([3e12, 1e12]).logpdf([0.75, 0.25]) == pytest.approx(el.Beta(3e12, 1e12).logpdf(0.75), rel=1e-12)
    assert_allclose(el.Dirichlet(np.full((2, 3), 1e-4)).sample(50, rng=0).sum(axis=-1), 1)


def test_normal_inverse_gamma_is_its_two_factors():
    dist, (mean, variance) = el.NormalInverseGamma(1, 2, 3, 4), (0.4, 1.7)
    expected = stats.invgamma(3, scale=4).logpdf(variance) + stats.norm(1, math.sqrt(variance / 2)).logpdf(mean)
    assert_allclose(dist.logpdf([[mean, variance], [0, 0], [0, -1]]), [expected, -np.inf, -np.inf], rtol=1e-13)


def test_the_beta_predicts_a_beta_binomial():
    assert_allclose(el.Beta(2, 3.5).predictive(9).probabilities, stats.betabinom(9, 2, 3.5).pmf(range(10)), rtol=1e-13)
