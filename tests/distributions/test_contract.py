"""What every distribution must do. A new family joins with one line in FAMILIES."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate

import ellipsa as el
from ellipsa.distributions.univariate import Continuous, Univariate

# Each family, as a function of one number between 0 and 1 that may be an array.
FAMILIES = {
    "normal": lambda u: el.Normal(10 * u, 1 + u),
    "truncated normal": lambda u: el.TruncatedNormal(1, 2, -u, 4),
    "far truncated normal": lambda u: el.TruncatedNormal(0, 1, upper=-50 * u),
    "dirac": lambda u: el.Dirac(np.round(10 * u)),
    "student t": lambda u: el.StudentT(9 + u, -1, 3 * u),
    "bernoulli": lambda u: el.Bernoulli(u),
    "binomial": lambda u: el.Binomial(40, u),
    "categorical": lambda u: el.Categorical(np.stack([u / 2, 1 - u, 0 * u, u / 2], axis=-1), [7, -2, 0, 3]),
    "beta": lambda u: el.Beta(1 + 5 * u, 4),
    "gamma": lambda u: el.Gamma(2 + u, 3 * u),
    "chi-squared": lambda u: el.ChiSquared(10 * u),
    "log-normal": lambda u: el.LogNormal(u, u),
    "beta prime": lambda u: el.BetaPrime(3 + u, 20, 9 * u),
    "poisson": lambda u: el.Poisson(15 * u),
    "negative binomial": lambda u: el.NegativeBinomial(7.5, mu=10 * u),
    "dirichlet": lambda u: el.Dirichlet(np.stack([2 + u, 3 - u, 5 * u + 1], axis=-1)),
    "normal inverse gamma": lambda u: el.NormalInverseGamma(u, 2, 12 + u, 9),
}
ON_THE_LINE = [name for name, family in FAMILIES.items() if isinstance(family(0.3), Univariate)]
every_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
on_the_line = pytest.mark.parametrize("family", [FAMILIES[name] for name in ON_THE_LINE], ids=ON_THE_LINE)
WHOLE_NUMBERS = np.arange(-5.0, 50)


def density_name(dist):
    return "pmf" if hasattr(dist, "pmf") else "pdf"


def functions(dist):
    names = (density_name(dist), "log" + density_name(dist), "cdf", "sf", "logcdf", "logsf", "ppf", "isf")
    return [getattr(dist, name) for name in names]


def mass_between(dist, a, b, f=lambda x: 1.0):
    if isinstance(dist, Continuous):
        lower, upper = dist.support()
        return integrate.quad(lambda x: f(x) * dist.pdf(x), max(a, lower), min(b, upper), epsabs=1e-12, epsrel=1e-12)[0]
    return sum(f(k) * dist.pmf(k) for k in WHOLE_NUMBERS if a < k <= b and dist.pmf(k))


@on_the_line
def test_mass_sums_to_one_and_gives_the_moments(family):
    dist = family(0.3)
    assert mass_between(dist, -np.inf, np.inf) == pytest.approx(1, rel=1e-10)
    assert mass_between(dist, -np.inf, np.inf, lambda x: x) == pytest.approx(dist.mean(), rel=1e-10)
    assert mass_between(dist, -np.inf, np.inf, lambda x: (x - dist.mean()) ** 2) == pytest.approx(dist.var(), rel=1e-9)
    assert dist.std() == pytest.approx(math.sqrt(dist.var()))
    assert dist.expect(lambda x: -getattr(dist, "log" + density_name(dist))(x)) == pytest.approx(dist.entropy(), 1e-11)
    assert dist.expect(math.cos) == pytest.approx(mass_between(dist, -400, 400, math.cos), abs=1e-9)
    assert dist.moment(2, central=True) == pytest.approx(dist.var(), rel=1e-10)


@on_the_line
def test_tails_and_intervals_add_up_the_density(family):
    dist = family(0.3)
    a, b = dist.interval(0.7)
    assert dist.cdf(a) == pytest.approx(mass_between(dist, -np.inf, a), rel=1e-9)
    assert dist.sf(b) == pytest.approx(mass_between(dist, b, np.inf), rel=1e-9)
    assert dist.probability(a, b) == pytest.approx(mass_between(dist, a, b), rel=1e-9)
    assert_allclose(np.exp([dist.logcdf(a), dist.logsf(b)]), [dist.cdf(a), dist.sf(b)], rtol=1e-14)
    assert np.exp(dist.log_probability(a, b)) == pytest.approx(dist.probability(a, b), rel=1e-14)
    assert dist.probability(b, a) == dist.probability(a, a) == dist.probability(np.inf, np.inf) == 0
    assert dist.probability(-np.inf, np.inf) == pytest.approx(1, rel=1e-15)


@on_the_line
def test_the_quantile_inverts_the_cdf(family):
    dist, q = family(0.3), np.array([1e-4, 0.01, 0.2, 0.5, 0.9, 0.999])
    x = dist.ppf(q)
    if isinstance(dist, Continuous):
        assert_allclose(dist.cdf(x), q, rtol=1e-11)
        assert_allclose(dist.sf(dist.isf(q)), q, rtol=1e-9)
    else:
        assert (dist.cdf(x) >= q).all() and (dist.cdf(x - 1) < q).all()
        assert_array_equal(dist.ppf(dist.cdf(x)), x)
        assert_array_equal(dist.isf(dist.sf(x)), x)
    assert dist.median() == x[3]
    assert tuple(dist.ppf([0, 1])) == tuple(dist.isf([1, 0])) == dist.support()


@on_the_line
def test_the_ends_of_the_line(family):
    dist, ends = family(0.3), [-np.inf, -1e300, 1e300, np.inf]
    assert_array_equal(dist.cdf(ends), [0, 0, 1, 1])
    assert_array_equal(dist.sf(ends), [1, 1, 0, 0])
    assert_array_equal(getattr(dist, density_name(dist))(ends), 0)


@on_the_line
def test_nothing_is_likelier_than_the_mode(family):
    dist = family(0.3)
    density = getattr(dist, density_name(dist))
    assert density(dist.mode()) >= density(dist.ppf(np.linspace(0, 1, 201))).max() * (1 - 1e-12)


@on_the_line
def test_nan_passes_through_and_empty_arrays_work(family):
    dist = family(0.3)
    for function in [*functions(dist), lambda x: dist.probability(x, 1), lambda x: dist.probability(0, x)]:
        assert_array_equal(np.isnan(function([0.5, np.nan])), [False, True])
        assert np.isnan(function(np.nan))
        assert function(np.empty((0, 3))).shape == (0, 3)


@on_the_line
def test_shapes_broadcast(family):
    batch, x = np.array([0.2, 0.5, 0.7]), np.array([[0.0], [0.25], [1.0], [0.9]])
    members = [functions(family(u)) for u in batch]
    for index, function in enumerate(functions(family(batch))):
        assert_allclose(function(x), [[each[index](point) for each in members] for point in x[:, 0]], rtol=1e-13)
        assert isinstance(members[0][index](0.25), np.float64)
        with pytest.raises(el.EllipsaError, match="broadcast"):
            function(np.zeros(2))
    assert_allclose(family(batch).expect(np.square), [family(u).expect(np.square) for u in batch], rtol=1e-11)
    assert_allclose(
        family(batch).probability(x, 1.001 * x), np.hstack([family(u).probability(x, 1.001 * x) for u in batch])
    )
    assert family(np.empty(0)).cdf(0).shape == (0,)


@on_the_line
def test_bad_arguments_are_named(family):
    dist = family(0.3)
    for call, name in (
        (lambda: dist.ppf([0.5, 1.5]), r"q\[1\]"),
        (lambda: dist.isf(-1), "q"),
        (lambda: dist.cdf("a"), "x"),
    ):
        with pytest.raises(el.EllipsaError, match=f"^{name} is"):
            call()
    with pytest.raises(el.EllipsaError, match="level"):
        dist.interval(95)


@on_the_line
def test_a_tensor_gives_a_tensor(family):
    torch = pytest.importorskip("torch")
    for function in functions(family(0.3)):
        result = function(torch.tensor([0.0, 0.5, 1.0]))
        assert isinstance(result, torch.Tensor)
        assert_array_equal(result.numpy(), function([0.0, 0.5, 1.0]))


@every_family
@pytest.mark.parametrize("u", [0.3, np.array([0.2, 0.6])], ids=["single", "batch"])
def test_samples_match_the_moments_and_the_entropy(family, u):
    dist, n = family(u), 40_000
    draws = dist.sample(n, rng=1)
    assert draws.shape == (n, *np.shape(dist.mean()))
    surprises = el.self_information(dist, draws)
    for values, expected in (
        (draws, dist.mean()),
        ((draws - dist.mean()) ** 2, dist.var()),
        (surprises, dist.entropy()),
    ):
        assert (abs(values.mean(axis=0) - expected) <= 4.5 * values.std(axis=0) / math.sqrt(n)).all()


@every_family
def test_summaries_of_a_batch_are_those_of_its_members(family):
    batch = np.array([0.2, 0.6])
    for name in ("mean", "var", "std", "mode", "entropy"):
        assert_allclose(getattr(family(batch), name)(), [getattr(family(u), name)() for u in batch], rtol=1e-13)


@every_family
def test_sampling_is_repeatable_and_checked(family):
    dist = family(0.3)
    assert_array_equal(dist.sample(5, rng=3), dist.sample(5, rng=np.random.default_rng(3)))
    assert len(dist.sample(0)) == 0
    with pytest.raises(el.EllipsaError, match="n is"):
        dist.sample(-1)
    with pytest.raises(el.EllipsaError, match="rng is"):
        dist.sample(1, rng="seed")


@every_family
def test_it_is_an_immutable_value(family):
    batch = np.array([0.2, 0.6])
    dist = family(batch)
    mean, copy = dist.mean(), pickle.loads(pickle.dumps(dist))
    batch[:] = 0.9
    assert_array_equal(dist.mean(), mean)
    assert_array_equal(copy.sample(3, rng=0), dist.sample(3, rng=0))
    assert repr(copy) == repr(dist) and repr(dist).startswith(type(dist).__name__)
    with pytest.raises(AttributeError):
        dist.fit_info = None


@every_family
def test_a_nan_parameter_is_refused(family):
    with pytest.raises(el.EllipsaError, match="is nan"):
        family(np.nan)


@every_family
def test_cross_entropy_is_entropy_plus_kl_and_matches_the_draws(family):
    p, q, n = family(0.4), family(0.3), 40_000
    assert el.kl(p, p) == pytest.approx(0, abs=1e-13)
    assert el.cross_entropy(p, q) == pytest.approx(p.entropy() + el.kl(p, q), rel=1e-12)
    losses = el.self_information(q, p.sample(n, rng=0))
    if np.isinf(losses).any():
        assert el.kl(p, q) == np.inf
    else:
        assert abs(losses.mean() - el.cross_entropy(p, q)) < 4.5 * losses.std() / math.sqrt(n)
    assert 0 < el.jensen_shannon(p, q, draws=2000) <= math.log(2)
    assert_allclose(el.kl(p, family(np.array([0.3, 0.45]))), [el.kl(p, q), el.kl(p, family(0.45))], rtol=1e-10)


@on_the_line
def test_a_long_array_gives_what_its_pieces_do(family):
    dist, q = family(0.3), np.array([0, 1e-30, 0.2, 0.5, 0.9, 1, np.nan])
    for method, points in ((dist.ppf, q), (dist.isf, q), (dist.cdf, dist.ppf(q)), (dist.logsf, dist.ppf(q))):
        long = np.tile(points, (5000, 1)).T
        assert_allclose(method(long), np.tile(method(points), (5000, 1)).T, rtol=1e-12)
