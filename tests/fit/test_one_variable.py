import json
import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ellipsa as el

# Each fit of the values 0 and 1.
FITS = {
    "normal": el.fit.normal,
    "unbiased": lambda x, **options: el.fit.normal(x, unbiased=True, **options),
    "truncated": lambda x, **options: el.fit.truncated_normal(x, -1, **options),
    "bernoulli": el.fit.bernoulli,
    "binomial": lambda x, **options: el.fit.binomial(x, 3, **options),
    "categorical": el.fit.categorical,
    "joint": el.fit.joint,
    "beta": lambda x, **options: el.fit.posterior(el.Beta(2, 3), x, **options),
    "dirichlet": lambda x, **options: el.fit.posterior(el.Dirichlet([2, 3]), x, **options),
    "mean": lambda x, **options: el.fit.posterior(el.Normal(), x, sigma=2, **options),
    "mean and variance": lambda x, **options: el.fit.posterior(el.NormalInverseGamma(0, 1, 3, 2), x, **options),
}
every_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


def assert_same(ours, theirs):
    assert_allclose([ours.mean(), ours.var()], [theirs.mean(), theirs.var()], rtol=1e-11)
    assert ours.fit_info.loglik == pytest.approx(theirs.fit_info.loglik)


@every_fit
def test_weights_are_repeats_and_missing_values_tell_nothing(fit):
    plain = fit([1, 1, 0, 0, 0, 1, 0])
    weighted = fit([1, 0, 1, 1, np.nan], weights=[2, 4, 1, 0, 3])
    assert_same(weighted, plain)
    assert plain.fit_info.n_rows == 7
    assert_same(pickle.loads(pickle.dumps(plain)), plain)


@every_fit
def test_every_kind_of_column_gives_the_same_fit(fit, rng, tmp_path):
    x = rng.integers(2, size=5000)
    path = tmp_path / "x.csv"
    pd.DataFrame({"x": x}).to_csv(path, index=False)
    for column in (x.astype(np.float32), x[:, None], pd.Series(x), pd.DataFrame({"x": x}), path):
        assert_same(fit(column), fit(x))


@pytest.mark.parametrize("name", ["normal", "truncated", "bernoulli", "binomial", "categorical"])
def test_the_log_likelihood_is_that_of_the_fit(name, rng):
    x = rng.integers(2, size=50)
    fitted = FITS[name](x)
    assert fitted.fit_info.loglik == pytest.approx(-el.self_information(fitted, x).sum(), rel=1e-12)
    for nothing in ([], [np.nan]):
        with pytest.raises(el.EllipsaError, match="empty"):
            FITS[name](nothing)


def test_normal_by_likelihood_and_unbiased(rng):
    x = rng.normal(3, 2, 40)
    assert_allclose([el.fit.normal(x).mu, el.fit.normal(x).sigma], [x.mean(), x.std()], rtol=1e-14)
    assert el.fit.normal(x, unbiased=True).var() == pytest.approx(x.var(ddof=1), rel=1e-14)
    assert el.fit.normal(x, sigma=5).sigma == 5
    assert el.fit.normal(np.full(9, 0.1)).at == el.fit.normal([0.1]).at == 0.1


def test_long_float32_columns_keep_their_variance(rng):
    x = rng.normal(1000, 1, 2_000_000).astype(np.float32)
    assert el.fit.normal(x).var() == pytest.approx(x.astype(float).var(), rel=1e-12)


@pytest.mark.parametrize("name", ["Mavro", "Michelso", "NumAcc1", "NumAcc2", "NumAcc3", "NumAcc4"])
def test_nist_univariate_sets(name, data):
    certified = json.loads((data / "nist" / "certified.json").read_text())["univariate"][name]
    x = np.loadtxt(data / "nist" / f"{name}.csv", skiprows=1)
    mean = sum(map(Fraction, x)) / len(x)
    sd_of_floats = math.sqrt(sum((Fraction(value) - mean) ** 2 for value in x) / (len(x) - 1))
    for column in (x, data / "nist" / f"{name}.csv"):
        fitted = el.fit.normal(column, unbiased=True)
        assert fitted.mu == pytest.approx(certified["mean"], rel=1e-15)
        assert fitted.sigma == pytest.approx(sd_of_floats, rel=1e-14, abs=0)
        assert fitted.sigma == pytest.approx(certified["sd"], rel=1e-8)


@pytest.mark.parametrize("prior", [el.Normal(0, 0.3), el.Normal(-20, 3), el.NormalInverseGamma(1, 4, 3, 2)], ids=repr)
def test_a_prior_gives_the_highest_mode_of_the_posterior(prior, rng):
    x = rng.normal(5, 1, 12)

    def loss(mu, variance):
        belief = prior.logpdf(mu if isinstance(prior, el.Normal) else [mu, variance])
        return -belief - stats.norm.logpdf(x, mu, math.sqrt(variance)).sum()

    climbs = [optimize.minimize(lambda v: loss(v[0], math.exp(v[1])), [start, 1]) for start in (prior.mu, 5)]
    fitted = el.fit.normal(x, prior=prior)
    assert loss(fitted.mu, fitted.var()) == pytest.approx(min(climb.fun for climb in climbs), abs=1e-8)


def test_penguins_of_3500_grams_and_up(penguins_path):
    masses = pd.read_csv(penguins_path).body_mass_g
    fitted = el.fit.truncated_normal(masses[masses >= 3500], lower=3500)
    assert (round(fitted.mu), round(fitted.sigma)) == (3672, 1113)


@pytest.mark.parametrize(("lower", "upper"), [(-np.inf, np.inf), (-1, 0.5), (1.5, np.inf), (-np.inf, -3), (2, 3)])
def test_the_truncated_fit_has_the_moments_of_the_data(lower, upper):
    x = el.TruncatedNormal(0, 1, lower, upper).ppf((np.arange(500) + 0.5) / 500)
    fitted = el.fit.truncated_normal(x, lower, upper)
    assert_allclose([fitted.mean(), fitted.var()], [x.mean(), x.var()], rtol=1e-11, atol=1e-15)
    assert fitted.sigma == pytest.approx(1, rel=0.1)


def test_three_heads():
    assert el.fit.bernoulli([1, 1, 1]).p == el.fit.bernoulli([True] * 3, prior=el.Beta(1, 1)).p == 1
    assert el.fit.bernoulli([1, 1, 1], prior=el.Beta(2, 2)).p == pytest.approx(0.8)
    belief = el.fit.posterior(el.Beta(1, 1), [1, 1, 1])
    assert belief.mean() == belief.predictive().p == pytest.approx(0.8)


def test_binomial_trials_may_differ_by_row():
    fitted = el.fit.binomial([1, 4, np.nan], [2, 8, 5])
    assert fitted.p == 0.5
    assert fitted.fit_info.loglik == pytest.approx(stats.binom.logpmf([1, 4], [2, 8], 0.5).sum())
    belief = el.fit.posterior(el.Beta(1, 1), [1, 4], n=6)
    assert (belief.a, belief.b) == (6, 8)


def test_labels_with_and_without_a_prior():
    x, prior = ["b", "a", None, "b"], el.Dirichlet({"c": 2, "b": 2, "a": 2})
    assert el.fit.categorical(x).labels == ("a", "b")
    assert_allclose(el.fit.categorical(x).probabilities, [1 / 3, 2 / 3])
    assert_allclose(el.fit.categorical(x, prior).probabilities, [1 / 6, 3 / 6, 2 / 6])
    assert el.fit.posterior(prior, x).predictive().pmf("c") == pytest.approx(2 / 9)
    assert len(el.fit.categorical(np.arange(500)).labels) == 500


@pytest.mark.parametrize(
    ("prior", "options"),
    [
        (el.Beta(2, 3), {}),
        (el.Dirichlet([1, 2]), {}),
        (el.Normal(3, 2), {"sigma": 1.5}),
        (el.NormalInverseGamma(3, 2, 4, 5), {}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_updates_compose_and_the_evidence_is_the_same_in_any_order(prior, options):
    def evidence(x):
        beliefs = [el.fit.posterior(prior, [], **options)]
        for value in x:
            beliefs.append(el.fit.posterior(beliefs[-1], [value]))
        assert_same(beliefs[-1], el.fit.posterior(prior, x, **options))
        return sum(el.self_information(belief.predictive(), value) for belief, value in zip(beliefs, x, strict=False))

    assert evidence([1, 1, 0, 1, 0]) == pytest.approx(evidence([0, 0, 1, 1, 1]), rel=1e-12)


def test_the_posterior_is_prior_times_likelihood(rng):
    x, prior, points = rng.normal(2, 3, 9), el.NormalInverseGamma(1, 2, 3, 4), np.array([[0, 2], [3, 9], [-1, 5]])
    logliks = stats.norm.logpdf(x[:, None], points[:, 0], np.sqrt(points[:, 1])).sum(axis=0)
    assert np.ptp(el.fit.posterior(prior, x).logpdf(points) - prior.logpdf(points) - logliks) < 1e-12
    means, prior = points[:, 0], el.Normal(1, 2)
    logliks = stats.norm.logpdf(x[:, None], means, 3).sum(axis=0)
    assert np.ptp(el.fit.posterior(prior, x, sigma=3).logpdf(means) - prior.logpdf(means) - logliks) < 1e-12


def test_a_joint_table_is_counted_from_a_frame(penguins_path):
    frame = pd.read_csv(penguins_path)[["species", "island", "year"]]
    joint = el.fit.joint(frame)
    assert joint.names == ("species", "island", "year")
    expected = pd.crosstab(frame.species, frame.year, normalize=True)
    assert_allclose(joint.marginal("species", "year").probabilities, expected)
    assert joint.fit_info.loglik == pytest.approx(joint.logpmf(frame).sum())


def test_rows_with_missing_cells_are_shared_out():
    rows = [["a", "x"], ["a", "y"], ["a", None], ["a", None], ["b", "x"], ["b", None]]
    joint = el.fit.joint(rows)
    assert_allclose(joint.probabilities, [[1 / 3, 1 / 3], [1 / 3, 0]], atol=1e-10)
    assert joint.fit_info.converged and joint.fit_info.loglik == pytest.approx(joint.logpmf(rows).sum())


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: el.fit.normal(np.array([1, np.inf])), "Row 1.*infinite"),
        (lambda: el.fit.normal(np.ones((3, 2))), "one variable"),
        (lambda: el.fit.normal([1], unbiased=True), "needs over 1"),
        (lambda: el.fit.normal([1, 2], prior=el.Beta(1, 1)), "give a single Normal"),
        (lambda: el.fit.truncated_normal([0.1, 0.2, 9], lower=0), "no maximum"),
        (lambda: el.fit.truncated_normal([0, 0.5, 1], 0, 1), "no maximum"),
        (lambda: el.fit.truncated_normal([1, 1], 0), "no maximum"),
        (lambda: el.fit.truncated_normal([1, 2, -3], 0), "Row 2 of x is -3"),
        (lambda: el.fit.bernoulli([0, 0.5]), "Row 1 of x is 0.5; give 0 or 1"),
        (lambda: el.fit.binomial([4], 3), "from 0 to n"),
        (lambda: el.fit.categorical(["a"], el.Dirichlet([1, 1])), "x holds 'a'"),
        (lambda: el.fit.posterior(el.Normal(), [1]), "sigma="),
        (lambda: el.fit.posterior(el.StudentT(3), [1]), "prior is a StudentT"),
        (lambda: el.fit.joint(np.tile(np.arange(50)[:, None], 5)), "10 million"),
    ],
)
def test_errors_name_the_cause(ask, message):
    with pytest.raises(el.EllipsaError, match=message):
        ask()
