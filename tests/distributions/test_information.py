import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import ellipsa as el

Gaussian = el.MultivariateNormal


def random_gaussian(rng, width, names=None):
    factor = rng.standard_normal((width, 2 * width))
    return Gaussian(rng.standard_normal(width), factor @ factor.T / width, names)


def test_entropy_in_bits():
    assert el.entropy(np.array([4, 6, 4, 1, 1]) / 16, base=2) == pytest.approx(2.0306, abs=5e-5)
    assert el.entropy(el.Categorical([1 / 6] * 6), base=2) == pytest.approx(2.585, abs=5e-4)
    assert el.self_information({"heads": 0.25, "tails": 0.75}, "heads", base=2) == pytest.approx(2)


def test_batches_of_probabilities_match_scipy(rng):
    p, q = rng.dirichlet(np.ones(5), (2, 30))
    p[0] = [0, 0.5, 0, 0.5, 0]
    assert_allclose(el.entropy(p), stats.entropy(p, axis=1))
    assert_allclose(el.kl(p, q[0]), stats.entropy(p, q[0], axis=1))
    assert_allclose(el.cross_entropy(p, q), el.entropy(p) + el.kl(p, q))
    middle = (p + q) / 2
    assert_allclose(el.jensen_shannon(p, q), (stats.entropy(p, middle, axis=1) + stats.entropy(q, middle, axis=1)) / 2)


def test_zeros():
    assert el.kl([1, 0], [0.5, 0.5], base=2) == pytest.approx(1)
    assert el.kl([0.5, 0.5], [1, 0]) == el.cross_entropy([0.5, 0.5], [1, 0]) == np.inf
    assert el.jensen_shannon([1, 0, 0], [0, 1, 0], base=2) == pytest.approx(1)
    assert el.kl([1, 0], [1, 0]) == el.cross_entropy([1, 0], [1, 0]) == 0


def test_close_vectors_keep_their_digits(rng):
    p, step = rng.dirichlet(np.full(6, 5), 200), 1e-9 * np.array([1, -1, 2, -2, 3, -3])
    second_order = (step**2 / p).sum(axis=1) / 2
    assert_allclose(el.kl(p, p + step), second_order, rtol=1e-6)
    assert_allclose(el.jensen_shannon(p, p + step), second_order / 4, rtol=1e-6)


@mp.workdps(50)
def test_close_normals_keep_their_digits():
    ratio = 3 / mp.mpf(3 + 1e-9)
    expected = float((ratio**2 - 1) / 2 - mp.log(ratio))
    assert el.kl(el.Normal(0, 3), el.Normal(0, 3 + 1e-9)) == pytest.approx(expected, rel=1e-13, abs=0)
    assert el.jensen_shannon(el.Normal(), el.Normal(1e-6)) == pytest.approx(1e-12 / 8, rel=1e-8, abs=0)


def test_logits_serve_as_a_classification_loss(rng):
    logits, classes = rng.normal(0, 600, (40, 4)), rng.integers(4, size=40)
    predicted, expected = el.Categorical.from_logits(logits), -special.log_softmax(logits, axis=1)[range(40), classes]
    assert expected.max() > 800
    for loss in (el.cross_entropy(np.eye(4)[classes], predicted), el.kl(np.eye(4)[classes], predicted)):
        assert_allclose(loss, expected, rtol=1e-13, atol=1e-15)
    assert_allclose(el.self_information(predicted, classes), expected, rtol=1e-13, atol=1e-15)


def test_labels_are_matched_by_name_and_arrays_by_position():
    p = el.Categorical({"a": 0.2, "b": 0.8})
    assert el.kl(p, {"b": 0.8, "a": 0.2}) == el.kl(p, [0.2, 0.8]) == el.kl(el.Bernoulli(0.75), [0.25, 0.75]) == 0
    assert el.kl(p, {"b": 0.4, "c": 0.5, "a": 0.1}, base=2) == pytest.approx(1)
    assert el.kl(p, {"a": 1.0}) == np.inf


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (el.Normal(1, 2), el.Normal(-1, 0.7)),
        (el.Beta(2, 3), el.Beta(7, 1.5)),
        (el.Beta(2, 3), el.Normal(0.2, 0.3)),
        (el.TruncatedNormal(0, 1, 1, 4), el.Normal(1, 2)),
        (el.TruncatedNormal(0, 1, 1, 4), el.TruncatedNormal(3, 2, 0)),
        (el.StudentT(5), el.Normal(1, 2)),
        (el.Normal(1, 2), el.StudentT(2)),
        (el.GaussianMixture([0.3, 0.7], [el.Normal(0, 1), el.Normal(6, 0.5)]), el.Normal(4, 3)),
        (el.Normal(1, 1), el.fit.kde(np.linspace(-2, 3, 9))),
    ],
    ids=lambda each: type(each).__name__,
)
def test_densities_match_plain_integration(p, q):
    def mean_under(dist, f):
        ends = dist.ppf(1e-22), dist.isf(1e-22)
        stops = [x for x in (-100, -10, 0, 1, 4, 10, 100) if ends[0] < x < ends[1]]
        return integrate.quad(lambda x: dist.pdf(x) * f(x), *ends, points=stops or None, epsabs=1e-11, limit=200)[0]

    def to_middle(dist):
        return mean_under(dist, lambda x: dist.logpdf(x) - np.logaddexp(p.logpdf(x), q.logpdf(x)) + math.log(2))

    assert el.kl(p, q) == pytest.approx(mean_under(p, lambda x: p.logpdf(x) - q.logpdf(x)), rel=1e-7)
    if not isinstance(q, el.StudentT):
        assert el.jensen_shannon(p, q) == pytest.approx((to_middle(p) + to_middle(q)) / 2, rel=1e-7)


def test_jensen_shannon_sees_a_narrow_density_inside_a_wide_one():
    wide, narrow = el.Normal(), el.Normal(0.3, 1e-4)
    x = np.linspace(0.298, 0.302, 4001)
    own, other = narrow.pdf(x), wide.pdf(x)
    overlap = np.trapezoid(own * np.log1p(other / own) + other * np.log1p(own / other), x) / 2
    assert el.jensen_shannon(wide, narrow) == pytest.approx(math.log(2) - overlap, rel=1e-10)


def test_mass_that_q_rules_out_gives_infinity():
    assert el.kl(el.Normal(), el.TruncatedNormal(0, 1, -50)) == el.kl(el.StudentT(2), el.Normal()) == np.inf
    assert el.kl(el.Binomial(2000, 0.01), el.Binomial(1999, 0.01)) == el.kl(el.Dirac(0), el.Normal()) == np.inf
    assert el.kl(el.Binomial(5, 0.3), el.Binomial(7, 0.4)) == pytest.approx(
        stats.entropy(stats.binom.pmf(range(8), 5, 0.3), stats.binom.pmf(range(8), 7, 0.4))
    )


def test_gaussians_match_the_textbook_in_any_units_and_order(rng):
    p, q = random_gaussian(rng, 4, list("abcd")), random_gaussian(rng, 4, list("abcd"))
    ratio, gap = q.precision() @ p.cov(), p.mu - q.mu
    expected = (np.trace(ratio) - 4 - np.linalg.slogdet(ratio)[1] + gap @ q.precision() @ gap) / 2
    units = np.diag([1e-8, 1, 1e8, 3])
    for pair in (
        (p, q),
        (p, q.marginal(list("cadb"))),
        (p.affine(units, 5 * units.diagonal()), q.affine(units, 5 * units.diagonal())),
    ):
        assert el.kl(*pair) == pytest.approx(expected, rel=1e-11)
    assert el.cross_entropy(p, q) == pytest.approx(p.entropy() + expected)
    assert el.kl(Gaussian([0, 1], [1, 4]), Gaussian([1, 1], 9)) == pytest.approx(
        el.kl(el.Normal([0, 1], [1, 2]), el.Normal(1, 3)).sum()
    )
    assert el.kl(el.Normal(0, 2), Gaussian([1], 9)) == pytest.approx(el.kl(el.Normal(0, 2), el.Normal(1, 3)))


def test_singular_gaussians_are_compared_within_their_support(rng):
    p, q = random_gaussian(rng, 2), random_gaussian(rng, 2)
    embedding = rng.standard_normal((4, 2)) * 1e-6
    flat = p.affine(embedding)
    assert el.kl(flat, q.affine(embedding)) == pytest.approx(el.kl(p, q), rel=1e-9)
    for other in (q.affine(embedding, 1e-6), q.affine(embedding[::-1]), Gaussian(np.zeros(4), 1e-12)):
        assert el.kl(flat, other) == el.kl(other, flat) == np.inf
        assert el.jensen_shannon(flat, other) == math.log(2)


def test_monte_carlo_is_seeded_and_within_its_stated_error(rng):
    p, q = random_gaussian(rng, 3, list("abc")), random_gaussian(rng, 3, list("abc"))
    mixture, draws = el.GaussianMixture([0.5, 0.5], [p, p]).marginal(list("cab")), p.sample(1000, rng)
    error = np.std(p.logpdf(draws) - q.logpdf(draws)) / math.sqrt(100_000)
    assert el.kl(mixture, q) == el.kl(mixture, q) != el.kl(mixture, q, rng=1)
    assert el.kl(mixture, q) == pytest.approx(el.kl(p, q), abs=4 * error)
    expected = el.jensen_shannon(el.Normal(), el.Normal(1))
    assert el.jensen_shannon(Gaussian([0, 0], 1), Gaussian([0.6, 0.8], 1)) == pytest.approx(
        expected, abs=0.75 / math.sqrt(100_000)
    )


def test_a_kernel_density_of_one_point_is_its_kernel():
    density, other = el.fit.kde([[1.0, 2.0]], bandwidth=0.5), Gaussian([1, 1.8], 0.3)
    assert el.kl(density, other) == pytest.approx(el.kl(Gaussian([1, 2], 0.25), other), abs=0.005)


def test_tensors_give_tensors():
    torch = pytest.importorskip("torch")
    p = torch.softmax(torch.arange(6.0).reshape(2, 3), 1)
    assert isinstance(el.kl(p, p.flip(1)), torch.Tensor) and el.entropy(p).shape == (2,)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: el.entropy([3, 1]), "sum to 4"),
        (lambda: el.entropy([1.0], base=1), "base is"),
        (lambda: el.kl([0.5, 0.5], [0.2, 0.3, 0.5]), "2 outcomes and q has 3"),
        (lambda: el.kl(el.Bernoulli(0.5), el.Normal()), "a mass and the other a density"),
        (lambda: el.kl(el.Normal(), Gaussian([0, 0], 1)), "different outcomes"),
        (lambda: el.kl(Gaussian([0], 1), Gaussian([0, 0], 1)), "1 columns and q has 2"),
        (lambda: el.kl(Gaussian([0], 1, ["a"]), Gaussian([0], 1, ["b"])), "same columns"),
        (lambda: el.kl(el.Normal([0, 1]), el.Normal([0, 1, 2])), "broadcast"),
    ],
)
def test_errors_name_the_cause(ask, message):
    with pytest.raises(el.EllipsaError, match=message):
        ask()
