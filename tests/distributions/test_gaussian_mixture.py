import pickle

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import ellipsa as el

WEIGHTS, MEANS = [0.3, 0.7], np.array([[0.0, 1.0], [2.0, -1.0]])
COVARIANCES = np.array([[[1.0, 0.6], [0.6, 2.0]], [[0.5, -0.2], [-0.2, 1.0]]])


@pytest.fixture
def mixture():
    pairs = zip(MEANS, COVARIANCES, strict=True)
    return el.GaussianMixture(WEIGHTS, [el.MultivariateNormal(*pair, names=["a", "b"]) for pair in pairs])


@pytest.fixture
def line():
    return el.GaussianMixture([0.25, 0.75], [el.Normal(-1, 0.5), el.Normal(1, 1.5)])


def joints(rows):
    terms = zip(WEIGHTS, MEANS, COVARIANCES, strict=True)
    return np.stack([weight * stats.multivariate_normal(mean, cov).pdf(rows) for weight, mean, cov in terms], axis=-1)


def test_densities_and_responsibilities_match_scipy(mixture, rng):
    rows = 2 * rng.normal(size=(50, 2))
    expected = joints(rows)
    np.testing.assert_allclose(mixture.pdf(rows), expected.sum(axis=1))
    np.testing.assert_allclose(mixture.responsibilities(rows), expected / expected.sum(axis=1, keepdims=True))
    np.testing.assert_array_equal(mixture.predict(rows), expected.argmax(axis=1))
    assert mixture.logpdf([0.5, 0.5]) == pytest.approx(np.log(joints([0.5, 0.5]).sum()))


def test_far_rows_keep_their_log_density(mixture):
    expected = np.log(0.3) + stats.multivariate_normal(MEANS[0], COVARIANCES[0]).logpdf([-400, 0])
    assert mixture.logpdf([-400, 0]) == pytest.approx(expected, rel=1e-13)
    assert mixture.responsibilities([-400, 0]).tolist() == [1, 0]


def test_the_joint_is_a_marginal_times_a_conditional(mixture):
    margin = mixture.marginal("b").logpdf(0.4)
    assert mixture.logpdf([np.nan, 0.4]) == pytest.approx(margin)
    assert mixture.logpdf([1.2, 0.4]) == pytest.approx(margin + mixture.given({"b": 0.4}).logpdf(1.2))
    assert mixture.given({1: 0.4}).names == ("a",)
    np.testing.assert_allclose(mixture.responsibilities([np.nan, np.nan]), WEIGHTS)


def test_moments_and_entropy_match_samples(mixture):
    draws = mixture.sample(200_000, rng=0)
    np.testing.assert_allclose(mixture.mean(), draws.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(mixture.cov(), np.cov(draws.T), atol=0.02)
    np.testing.assert_allclose(mixture.var(), mixture.cov().diagonal())
    assert mixture.entropy() == pytest.approx(-np.log(joints(draws).sum(axis=1)).mean(), abs=0.005)


def test_the_mode_is_the_highest_peak_in_any_units(mixture):
    peak = optimize.minimize(lambda x: -np.log(joints(x).sum()), MEANS[1], tol=1e-12).x
    np.testing.assert_allclose(mixture.mode(), peak, atol=1e-6)
    np.testing.assert_allclose(mixture.affine(np.diag([1e-100, 1e100])).mode(), peak * [1e-100, 1e100], rtol=1e-6)
    assert el.GaussianMixture([0.5, 0.5], [el.Normal(-0.5), el.Normal(0.5)]).mode() == pytest.approx(0, abs=1e-9)


def test_one_column_has_tails_and_quantiles(line):
    x = np.array([-3, 0.2, 4])
    below = 0.25 * stats.norm.cdf(x, -1, 0.5) + 0.75 * stats.norm.cdf(x, 1, 1.5)
    np.testing.assert_allclose(line.cdf(x), below)
    np.testing.assert_allclose(line.ppf(below), x)
    assert line.logsf(100) == pytest.approx(np.log(0.75) + stats.norm.logsf(100, 1, 1.5))
    assert line.probability(*line.interval(0.9)) == pytest.approx(0.9)
    assert line.entropy() == pytest.approx(
        integrate.quad(lambda x: -line.pdf(x) * line.logpdf(x), -15, 15)[0], abs=1e-4
    )


def test_components_are_matched_by_name(mixture):
    first, second = mixture.components
    shuffled = el.GaussianMixture(WEIGHTS, [first, second.marginal(["b", "a"])])
    np.testing.assert_allclose(shuffled.covariances, COVARIANCES)


def test_singular_components():
    flat, full = el.MultivariateNormal([0, 0], [[1, 1], [1, 1]]), el.MultivariateNormal([0, 0], 1.0)
    mixture = el.GaussianMixture([0.5, 0.5], [flat, full])
    np.testing.assert_allclose(mixture.responsibilities([[1, 1], [1, 2], [1, np.nan]]), [[1, 0], [0, 1], [0.5, 0.5]])
    assert np.isfinite(mixture.logpdf(mixture.sample(100, rng=0))).all()
    np.testing.assert_allclose(mixture.given({0: 2.0}).means, [[2], [0]])
    with pytest.raises(el.EllipsaError, match="singular"):
        mixture.entropy()


def test_a_broken_constant_has_no_density_but_still_a_cluster():
    mixture = el.GaussianMixture([0.5, 0.5], [el.MultivariateNormal([mean, 7], [1, 0]) for mean in (0, 9)])
    assert mixture.logpdf([9, 8]) == -np.inf
    assert mixture.logpdf([9, 7]) == mixture.logpdf([9, np.nan]) == pytest.approx(np.log(0.5 * stats.norm.pdf(0)))
    assert mixture.predict([9, 8]) == 1
    with pytest.raises(el.EllipsaError, match="impossible"):
        mixture.given({1: 8})


def test_it_is_an_immutable_value(mixture):
    assert pickle.loads(pickle.dumps(mixture)).logpdf([1, 1]) == mixture.logpdf([1, 1])
    assert "weights=[0.3 0.7]" in repr(mixture)
    with pytest.raises(ValueError, match="read-only"):
        mixture.weights[0] = 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda m: el.GaussianMixture([0.5, 0.6], m.components), "sum to 1.1"),
        (lambda m: el.GaussianMixture([1.0], m.components), "one for each"),
        (lambda m: el.GaussianMixture([], []), "at least one"),
        (lambda m: el.GaussianMixture([1.0], [3]), "MultivariateNormal"),
        (lambda m: el.GaussianMixture(WEIGHTS, [m.components[0], el.Normal()]), "same columns"),
        (lambda m: m.cdf(0), "one column"),
        (lambda m: m.given({"c": 1}), "no column 'c'"),
        (lambda m: m.given({"a": 1, "b": 1}), "Every column"),
    ],
)
def test_bad_input_names_its_cause(mixture, build, message):
    with pytest.raises(el.EllipsaError, match=message):
        build(mixture)


@pytest.mark.parametrize("gap", [0, 3, 60])
def test_quantiles_invert_the_tails_however_far_out(gap):
    mixture = el.GaussianMixture([0.3, 0.7, 0], [el.Normal(0, 1e-3), el.Normal(gap, 2), el.Normal(-9)])
    q = np.array([1e-305, 1e-100, 1e-9, 0.01, 0.29, 0.31, 0.5, 0.9])
    np.testing.assert_allclose(mixture.logcdf(mixture.ppf(q)), np.log(q), rtol=1e-10)
    np.testing.assert_allclose(mixture.sf(mixture.isf(q[1:])), q[1:], rtol=1e-10)
    np.testing.assert_array_equal(mixture.ppf([0, 1, np.nan]), [-np.inf, np.inf, np.nan])
