import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ellipsa as el

fit = el.fit.maximum_likelihood
BALLS = ["white"] * 430 + ["black"] * 570


def urns(p1=1 / 8, p2=4 / 8, q1=9 / 12, q2=5 / 15, q3=3 / 6):
    balls = {card: {"white": q, "black": 1 - q} for card, q in enumerate((q1, q2, q3))}
    return el.JointTable.from_conditional([p1, p2, 1 - p1 - p2], balls, ("card", "ball"))


def colours(**hidden):
    return urns(**hidden).marginal("ball")


def fit_shares(build, x, **start):
    return fit(build, x, start, dict.fromkeys(start, (0, 1)))


def test_one_hidden_share_is_found_from_colours_alone():
    found = fit_shares(colours, BALLS, q2=0.5)
    assert found.identified and found.fit_info.converged
    assert found.estimate["q2"] == pytest.approx(2 * (0.43 - 3 / 32 - 3 / 16), rel=1e-9)
    assert found.se["q2"] == pytest.approx(2 * math.sqrt(0.43 * 0.57 / 1000), rel=1e-7)
    assert found.distribution.pmf("white") == pytest.approx(0.43)
    assert_allclose(found.interval()["q2"], stats.norm.interval(0.95, found.estimate["q2"], found.se["q2"]))


@pytest.mark.parametrize(
    "start", [{"p1": 0.3, "p2": 0.3}, {"p1": 0.02, "p2": 0.1}, {"p1": 0.3, "p2": 0.3, "q1": 0.5, "q2": 0.5, "q3": 0.5}]
)
def test_more_hidden_numbers_are_not_identified(start):
    found = fit_shares(colours, BALLS, **start)
    assert not found.identified and found.fit_info.converged
    assert set(found.se.values()) == {np.inf} and found.fit_info.n_parameters == 1
    assert found.distribution.pmf("white") == pytest.approx(0.43)


def test_seeing_the_cards_too_identifies_everything():
    rows = urns().sample(2000, rng=0)
    found = fit_shares(urns, rows, p1=0.3, p2=0.3, q1=0.5, q2=0.5, q3=0.5)
    assert found.identified
    assert found.estimate["q1"] == pytest.approx(np.mean(rows["ball"][rows["card"] == 0] == "white"), rel=1e-8)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-8, 0), (1e8, 0), (1, 2e9)])
def test_a_normal_in_any_units_from_one_start(scale, shift, rng):
    x = rng.normal(3, 2, 200) * scale + shift
    found = fit(el.Normal, x, {"mu": 0, "sigma": 1}, {"sigma": (0, None)})
    assert found.estimate["mu"] == pytest.approx(x.mean(), rel=0, abs=1e-6 * scale)
    assert found.estimate["sigma"] == pytest.approx(x.std(), rel=1e-8, abs=0)
    assert_allclose(list(found.se.values()), x.std() / np.sqrt([200, 400]), rtol=1e-6)


def test_a_batch_with_a_member_per_row_is_a_regression(rng):
    year = np.linspace(1990, 2030, 150)
    y = 0.1 * year + rng.standard_normal(150)
    found = fit(lambda a, b, sigma: el.Normal(a + b * year, sigma), y, {"a": 0, "b": 0, "sigma": 1})
    line = stats.linregress(year, y)
    assert found.identified and found.estimate["b"] == pytest.approx(line.slope, rel=1e-6)
    assert found.se["b"] == pytest.approx(line.stderr * math.sqrt(148 / 150), rel=1e-3)
    assert found.correlation[0, 1] < -0.9999


def test_only_the_loose_parameters_lose_their_errors(rng):
    x = rng.normal(3, 2, 100)
    found = fit(lambda a, b, unused, sigma: el.Normal(a * b, sigma), x, {"a": 1, "b": 7, "unused": 0, "sigma": 1})
    assert not found.identified
    assert_allclose(list(found.se.values()), [np.inf] * 3 + [x.std() / math.sqrt(200)], rtol=1e-6)


def test_a_top_on_a_bound():
    found = fit_shares(el.Bernoulli, [1, 1, 1], p=0.5)
    assert found.estimate == {"p": 1} and found.identified and math.isnan(found.se["p"])


def test_a_rare_event():
    found = fit(el.Bernoulli, [1, 0], {"p": 0.5}, {"p": (0, 1)}, weights=[4, 1e6 - 4])
    assert_allclose([found.estimate["p"], found.se["p"]], [4e-6, 2e-6], rtol=1e-4)


def test_a_symmetric_start_is_left(rng):
    def mixture(a, b):
        return el.GaussianMixture([0.5, 0.5], [el.Normal(a), el.Normal(b)])

    x = mixture(-3, 3).sample(400, rng)
    assert_allclose(sorted(fit(mixture, x, {"a": x.mean(), "b": x.mean()}).estimate.values()), [-3, 3], atol=0.25)


def test_weights_are_repeats_and_missing_values_are_skipped():
    start = {"mu": 0, "sigma": 1}
    plain, weighted = (
        fit(el.Normal, [1, 1, 2, 6], start),
        fit(el.Normal, [1, 2, 6, 50, np.nan], start, weights=[2, 1, 1, 0, 1]),
    )
    assert weighted.estimate == pytest.approx(plain.estimate) and weighted.se == pytest.approx(plain.se)
    assert weighted.fit_info.bic == pytest.approx(el.fit.normal([1, 1, 2, 6]).fit_info.bic)


def test_a_likelihood_with_no_top_says_so():
    found = fit(el.Normal, [3, 3], {"mu": 0, "sigma": 1})
    assert not found.fit_info.converged and not found.identified and "no top" in found.fit_info.notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((el.Bernoulli, [1], {"q": 0.5}), "build cannot take q"),
        ((el.Bernoulli, [1], {"p": 0.5}, {"q": (0, 1)}), "bounds has 'q'"),
        ((el.Bernoulli, [1], {"p": 2}, {"p": (0, 1)}), "between its bounds"),
        ((el.Bernoulli, [1], [0.5]), "dicts"),
        ((el.Bernoulli, [2], {"p": 0.5}), "impossible under start"),
        ((el.Bernoulli, [], {"p": 0.5}), "empty"),
        ((lambda p: p, [1], {"p": 0.5}), "return a distribution"),
    ],
)
def test_errors_name_the_cause(arguments, message):
    with pytest.raises(el.EllipsaError, match=message):
        fit(*arguments)


@pytest.mark.parametrize("whites", [35, 70])
def test_the_climb_leaves_an_edge_that_bounds_omit(whites):
    def ball(first, second):
        return el.Bernoulli(el.Categorical([first, second, 1 - first - second]).probabilities @ [3 / 4, 1 / 3, 1 / 2])

    start, bounds = {"first": 0.5, "second": 0.5}, {"first": (0, 1), "second": (0, 1)}
    fit = el.fit.maximum_likelihood(ball, np.arange(100) < whites, start, bounds)
    assert fit.distribution.p == pytest.approx(whites / 100, abs=1e-5)
    assert fit.fit_info.converged and not fit.identified


def test_an_interval_keeps_to_its_bounds():
    lower, upper = fit_shares(el.Bernoulli, [1] * 19 + [0], p=0.5).interval()["p"]
    assert (lower, upper) == (pytest.approx(0.95 - 1.959964 * math.sqrt(0.95 * 0.05 / 20), rel=1e-5), 1)
