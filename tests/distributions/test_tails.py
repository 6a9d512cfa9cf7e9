"""Far tails, narrow intervals and extreme parameters. The figures are mpmath's."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ellipsa as el
from benchmarks import exact


@pytest.mark.parametrize("family", exact.SWEEPS)
def test_random_cases_match_mpmath(family, rng):
    sweep, target = exact.SWEEPS[family]
    worst = sweep(120, rng)
    assert worst and not {name: found for name, found in worst.items() if found[0] > target}


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda: el.TruncatedNormal(0, 1, 1e4).var(), 9.999999e-9),
        (lambda: el.TruncatedNormal(0, 1, 3, 3.0000001).var(), 8.333333e-16),
        (lambda: el.TruncatedNormal(0, 1, 0).entropy(), 0.7257914),
        (lambda: el.TruncatedNormal(0, 1, 9, 10).entropy(), -1.221566),
        (lambda: el.TruncatedNormal(0, 1, 40, 41).entropy(), -2.690127),
        (lambda: el.TruncatedNormal(0, 1, 1e200).std(), 1e-200),
        (lambda: el.TruncatedNormal(0, 1, -1e-200, 2e-200).mean(), 5e-201),
        (lambda: el.TruncatedNormal(0, 1, -10, 11).mean(), 7.694387e-23),
        (lambda: np.log(el.Normal().probability(0, 3e-18)), -41.26686),
        (lambda: el.Normal().log_probability(100, 101), -5005.524),
        (lambda: el.Normal(0, 1e-150).pdf(4e-149), 1.463270e-198),
        (lambda: el.Binomial(5000, 0.5).logcdf(900), -1112.742),
        (lambda: el.Binomial(1e15, 0.25).logpmf(0.25e15), -17.35134),
        (lambda: el.Binomial(1e15, 0.25).entropy(), 17.85134),
        (lambda: el.Beta(800, 200).logcdf(0.1), -1367.671),
        (lambda: el.Bernoulli(1e-18).entropy(), 4.244653e-17),
        (lambda: el.Binomial(1, 1e-18).entropy(), 4.244653e-17),
        (lambda: el.Categorical.from_logits([0, math.log(1e-18)]).entropy(), 4.244653e-17),
        (lambda: el.Categorical([1e-18, 1 - 1e-18]).entropy(), 4.244653e-17),
        (lambda: el.Bernoulli(1e-18).logcdf(0), -1e-18),
        (lambda: el.Categorical.from_logits([-2000, 0, -1000]).logcdf(0), -2000),
        (lambda: el.Categorical.from_logits([-2000, 0, -1000]).logsf(1), -1000),
    ],
)
def test_hard_cases(compute, expected):
    assert compute() == pytest.approx(expected, rel=5e-7, abs=0)


def test_the_mean_of_a_narrow_interval_is_its_middle():
    assert el.TruncatedNormal(0, 1, 5, 5 + 1e-9).mean() == pytest.approx(5 + 5e-10, rel=4e-16)


@pytest.mark.parametrize(("lower", "upper"), [(1e4, np.inf), (-41, -40), (3, 3 + 1e-7), (-1e-3, 9), (-2, 1)])
def test_truncated_draws_are_inside_and_evenly_spread(lower, upper):
    dist = el.TruncatedNormal(0, 1, lower, upper)
    draws = np.sort(dist.sample(20_000, rng=0))
    assert lower <= draws[0] and draws[-1] <= upper
    assert abs(dist.cdf(draws) - np.linspace(0, 1, len(draws))).max() < 1.9 / math.sqrt(len(draws))


@pytest.mark.parametrize(
    "dist",
    [el.StudentT(1), el.StudentT(2.5), el.StudentT(1e9), el.Beta(1.5, 1e7), el.Beta(800, 200), el.Beta(3, 1e-3)],
    ids=repr,
)
def test_far_quantiles_invert_the_tail(dist):
    q = 10.0 ** -np.array([300, 200, 100, 30, 8, 3])
    assert_allclose(dist.logcdf(dist.ppf(q)), np.log(q), rtol=1e-12)


@pytest.mark.parametrize("dist", [el.StudentT(4, 1, 2), el.Beta(30, 2), el.TruncatedNormal(-3, 1, 0)], ids=repr)
@pytest.mark.parametrize("x", [1e-3, 0.5, 0.9])
def test_a_narrow_interval_holds_its_width_times_the_density(dist, x):
    end = x * (1 + 1e-13)
    assert dist.probability(x, end) == pytest.approx((end - x) * dist.pdf(x), rel=1e-11, abs=0)


def test_a_light_but_wide_interval_is_not_taken_for_a_narrow_one():
    a, b = 1e-10, 0.1
    assert el.Beta(1e-5, 1).probability(a, b) == pytest.approx(math.expm1(1e-5 * math.log(b / a)) * a**1e-5, rel=1e-11)


@pytest.mark.parametrize("width", [1, 7, 129, 3000])
def test_short_runs_of_a_huge_binomial(width):
    dist, start = el.Binomial(1e12, 0.3), 3e11 + 1e5
    assert dist.probability(start, start + width) == pytest.approx(
        dist.pmf(start + 1 + np.arange(width)).sum(), rel=1e-13, abs=0
    )


@mp.workdps(50)
@pytest.mark.parametrize("sds", [-1.9, -0.01, 0.7, 2.1])
def test_the_centre_of_a_huge_beta(sds):
    dist = el.Beta(2e12, 9e13)
    x, a, b = dist.mean() + sds * dist.std(), mp.mpf(2e12), mp.mpf(9e13)
    constant = exact.log_beta(a, b)
    stops = [mp.mpf(x) - step * dist.std() for step in (14, 7, 3, 0)]
    below = mp.quad(lambda t: mp.exp((a - 1) * mp.log(t) + (b - 1) * mp.log1p(-t) - constant), stops)
    assert dist.cdf(x) == pytest.approx(float(below), rel=1e-11)


def test_quantiles_of_a_huge_binomial_are_exact_steps():
    dist, q = el.Binomial(1e15, 0.25), np.array([1e-300, 1e-5, 0.3, 0.99])
    k = dist.ppf(q)
    assert (dist.cdf(k) >= q).all() and (dist.cdf(k - 1) < q).all()


def test_the_turning_point_of_the_continued_fraction():
    assert el.Beta(1, 2.0**60).logsf(2.0**-59) == pytest.approx(-2, rel=1e-13)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_extreme_scales_give_probabilities_and_no_warning(scale):
    x = np.array([-np.inf, -1.7e308, -1e150, -1, -1e-300, 0, 1e-300, 1e-150, 1, 1e150, 1.7e308, np.inf])
    for dist in (el.Normal(0, scale), el.StudentT(3, 0, scale), el.TruncatedNormal(0, scale, -1)):
        assert (np.diff(dist.cdf(x)) >= 0).all()
        assert dist.probability(x[:-1], x[1:]).sum() == pytest.approx(1, rel=1e-14)


@pytest.mark.parametrize(
    "dist",
    [el.Beta(0.01, 0.01), el.Gamma(0.002), el.Dirichlet([0.002] * 3), el.Dirichlet([[0.05, 0.002]] * 2)],
    ids=repr,
)
def test_draws_that_round_onto_a_bound_keep_a_finite_density(dist):
    assert np.isfinite(dist.logpdf(dist.sample(3000, rng=0))).all()


@pytest.mark.parametrize(("size", "mu"), [(0.1, 30), (0.5, 3000), (50, 200)])
def test_sums_over_a_long_tailed_count_reach_its_end(size, mu):
    dist = el.NegativeBinomial(size, mu=mu)
    assert dist.moment(2, central=True) == pytest.approx(mu + mu**2 / size, rel=1e-7)


def test_arithmetic_on_the_positive_families():
    assert (el.ChiSquared(2) + el.ChiSquared(3)).df == 5
    assert (el.Gamma(2, scale=2) + el.ChiSquared(3)).shape_and_rate == (3.5, 0.5)
    assert (3 * el.ChiSquared(4)).shape_and_rate == (2, 1 / 6)
    assert (el.Poisson(2) + el.Poisson(3)).rate == 5
    assert (2 * el.LogNormal(0, 3) * el.LogNormal(1, 4)).ppf(0.7) == pytest.approx(2 * el.LogNormal(1, 5).ppf(0.7))
    with pytest.raises(el.EllipsaError, match="No family"):
        el.Gamma(1, 1) + el.Gamma(1, 2)
