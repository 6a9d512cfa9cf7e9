import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ellipsa as el

MU = np.array([1.0, -2, 0.5, 3])
ROOT = np.random.default_rng(3).standard_normal((4, 4))
COV = ROOT @ ROOT.T + np.eye(4)
FLAT = ROOT[:, :2] @ ROOT[:, :2].T
every_form = pytest.mark.parametrize("cov", [COV, COV.diagonal(), FLAT], ids=["full", "diagonal", "singular"])


@pytest.fixture
def named():
    return el.MultivariateNormal(MU, COV, names=["a", "b", "c", "d"])


@every_form
def test_density_distance_and_score_use_the_observed_cells(cov, rng):
    g = el.MultivariateNormal(MU, cov)
    X = g.sample(40, rng)
    X[rng.random(X.shape) < 0.3] = np.nan
    X[0] = np.nan
    results = g.logpdf(X), g.mahalanobis(X, squared=True), g.tail_probability(X), g.grad_logpdf(X), g.completed(X)
    assert [result[0] for result in results[:3]] == pytest.approx([0, 0, 1], abs=1e-12)
    for row, logpdf, squared, tail, score, filled in list(zip(X, *results, strict=True))[1:]:
        seen = ~np.isnan(row)
        part, deviation = g.cov()[np.ix_(seen, seen)], (row - MU)[seen]
        solved = np.linalg.pinv(part, rcond=1e-12) @ deviation
        assert logpdf == pytest.approx(stats.multivariate_normal(MU[seen], part, allow_singular=True).logpdf(row[seen]))
        assert squared == pytest.approx(deviation @ solved)
        assert tail == pytest.approx(stats.chi2.sf(squared, np.linalg.matrix_rank(part, rtol=1e-12)))
        assert_allclose(filled, MU + g.cov()[:, seen] @ solved, atol=1e-9)
        assert np.array_equal(np.isnan(score), ~seen)
        if g.rank == 4:
            assert_allclose(score[seen], -solved, atol=1e-10)


@every_form
def test_draws_have_the_right_moments_and_entropy(cov):
    g = el.MultivariateNormal(MU, cov)
    X = g.sample(100_000, rng=1)
    assert_allclose(X.mean(axis=0), g.mean(), atol=0.05)
    assert_allclose(np.cov(X.T), g.cov(), rtol=0.02, atol=0.08)
    assert -g.logpdf(X).mean() == pytest.approx(g.entropy(), abs=0.02)
    assert (g.mahalanobis(X) <= g.ellipsoid(0.9).distance).mean() == pytest.approx(0.9, abs=0.005)
    assert np.array_equal(g.sample(5, rng=2), pickle.loads(pickle.dumps(g)).sample(5, rng=2))
    assert not np.array_equal(g.sample(5), g.sample(5))


def test_nearer_by_ruler_can_be_farther_by_mahalanobis():
    g = el.MultivariateNormal([0, 0], [[3, 2.5], [2.5, 3]])
    assert g.mahalanobis([[1, -1], [2, 2]]) == pytest.approx([2, 1.206045], abs=1e-6)
    variances, precisions, axes = g.principal_axes()
    assert_allclose([variances, precisions], [[5.5, 0.5], [1 / 5.5, 2]])
    assert_allclose(axes, np.array([[1, -1], [1, 1]]) / np.sqrt(2))
    assert_allclose(g.ellipsoid(0.95).radii, np.sqrt(-2 * np.log(0.05) * variances))


def test_columns_of_unlike_scale():
    g = el.MultivariateNormal([0, 0], [[1e-6, 0.5], [0.5, 1e6]])
    assert g.logpdf([1e-3, 1e3]) == pytest.approx(-2.360703, abs=1e-6)
    assert g.partial_correlation()[0, 1] == pytest.approx(0.5)


@pytest.mark.parametrize("scale", [1e-100, 1e-6, 1, 1e8, np.array([1e-8, 1, 1e8, 1e-3])])
@pytest.mark.parametrize("shift", [0, 1e9])
def test_a_singular_gaussian_holds_its_own_draws_and_nothing_else(scale, shift):
    scale = np.broadcast_to(scale, 4)
    g = el.MultivariateNormal(shift * scale, FLAT * np.outer(scale, scale))
    X = g.sample(2000, rng=0)
    assert g.rank == 2
    assert np.isfinite(g.logpdf(X)).all()
    X[:, 1] += 1e-4 * scale[1]
    assert np.isneginf(g.logpdf(X)).all()
    assert np.isposinf(g.mahalanobis(X)).all()


def test_a_point_mass():
    g = el.MultivariateNormal([1, 2], np.zeros((2, 2)))
    assert g.logpdf([[1, 2], [1, 2.001]]).tolist() == [0, -np.inf]
    assert g.sample(2).tolist() == [[1, 2], [1, 2]]
    assert g.principal_axes().variances.tolist() == [0, 0]
    assert g.given({0: 1}).mean() == 2


@every_form
def test_a_huge_cell_is_infinitely_far_without_a_warning(cov):
    assert el.MultivariateNormal(MU, cov).logpdf([1e300, 0, 0, 0]) == -np.inf


def test_a_joint_density_is_marginal_times_conditional(named, rng):
    a, b, c, d = named.sample(1, rng)[0]
    rest = named.given({"d": d, 1: b})
    assert rest.names == ("a", "c")
    assert named.marginal(["d", "b"]).logpdf([d, b]) + rest.logpdf([a, c]) == pytest.approx(named.logpdf([a, b, c, d]))
    assert named.partial_correlation()[0, 2] == pytest.approx(rest.correlation()[0, 1])


def test_conditioning_a_duplicate_fixes_its_twin():
    g = el.MultivariateNormal([0.3, 0.3, 1], [[2, 2, 1], [2, 2, 1], [1, 1, 3]])
    rest = g.given({0: 0})
    assert_allclose(rest.var(), [0, 2.5])
    assert np.isfinite(rest.logpdf([[0, 1], [0.01, 1]])).tolist() == [True, False]
    with pytest.raises(el.EllipsaError, match="impossible"):
        g.given({0: 0, 1: 1})


def test_affine_maps(named, rng):
    A, b = rng.standard_normal((6, 4)), rng.standard_normal(6)
    image = named.affine(A, b)
    assert_allclose(image.mean(), A @ MU + b)
    assert_allclose(image.cov(), A @ COV @ A.T)
    X = named.sample(9, rng)
    assert_allclose(image.mahalanobis(X @ A.T + b), named.mahalanobis(X))


def test_curvature_is_the_precision(named):
    precision = np.linalg.inv(COV)
    assert_allclose([named.precision(), named.fisher_information(), -named.hessian()], [precision] * 3)
    assert_allclose(el.MultivariateNormal.from_precision(MU, precision).cov(), COV)


def test_frames_match_by_name(named, rng):
    X = named.sample(5, rng)
    assert_allclose(named.logpdf(pd.DataFrame(X, columns=named.names)[["c", "a", "d", "b"]]), named.logpdf(X))


def test_one_column_reads_a_flat_list_as_rows():
    g = el.MultivariateNormal(1, 4)
    assert_allclose(g.logpdf([0, 1, 2]), stats.norm(1, 2).logpdf([0, 1, 2]))
    assert np.ndim(g.logpdf(0.5)) == 0


def test_it_keeps_no_link_to_the_callers_arrays():
    mu, cov = MU.copy(), COV.copy()
    g = el.MultivariateNormal(mu, cov)
    mu[0] = cov[0, 0] = g.mean()[0] = g.cov()[0, 0] = 99
    assert_allclose([g.mean()[0], g.cov()[0, 0]], [MU[0], COV[0, 0]])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda g: el.MultivariateNormal([0, 0], np.eye(3)), "2 by 2"),
        (lambda g: el.MultivariateNormal([0, np.nan], np.eye(2)), "NaN"),
        (lambda g: el.MultivariateNormal([0, 0], np.eye(2), names=["a", "a"]), "different names"),
        (lambda g: el.MultivariateNormal.from_precision([0, 0], np.ones((2, 2))), "singular"),
        (lambda g: el.MultivariateNormal(MU, FLAT).partial_correlation(), "singular"),
        (lambda g: g.marginal(["a", 0]), "twice"),
        (lambda g: g.marginal("z"), "no column"),
        (lambda g: g.given(dict.fromkeys("abcd", 0)), "none is left"),
        (lambda g: g.given({"a": "high"}), "numbers"),
        (lambda g: g.affine(np.eye(3)), "shape"),
        (lambda g: g.logpdf(np.zeros((2, 3))), "columns"),
        (lambda g: g.logpdf([0, np.inf, 0, 0]), "infinite"),
    ],
)
def test_bad_input_is_named(named, call, cause):
    with pytest.raises(el.EllipsaError, match=cause):
        call(named)


@pytest.mark.parametrize("noise", [1e-4, 1e-5, 1e-6])
def test_gaps_among_columns_that_nearly_determine_each_other(noise, rng):
    parts = rng.normal(size=(300, 4))
    X = np.column_stack([parts, parts[:, :3].sum(axis=1) + noise * rng.normal(size=300)])
    g = el.fit.gaussian(X)
    for kept in ([0, 3], [2, 3, 4], [3, 4], [0, 1, 2, 3]):
        gappy = np.where(np.isin(np.arange(5), kept), X, np.nan)
        np.testing.assert_allclose(g.logpdf(gappy), g.marginal(kept).logpdf(X[:, kept]), rtol=0, atol=2e-14 / noise**2)


def test_one_column_has_tails_and_expectations():
    g = el.MultivariateNormal([1, 2], [[4, 1], [1, 1]]).given({1: 3})
    assert g.interval(0.9) == pytest.approx(el.Normal(2, 3**0.5).interval(0.9))
    assert g.expect(np.square) == pytest.approx(7)
    assert el.kl(g, el.Normal.matching(g)) == pytest.approx(0, abs=1e-15)
    with pytest.raises(el.EllipsaError, match="one column"):
        el.MultivariateNormal([1, 2], 1).ppf(0)


def test_expectations_of_rows():
    g = el.MultivariateNormal([1, 2], [[4, 1], [1, 1]])
    assert g.expect(lambda row: row[0] * row[1]) == pytest.approx(3, abs=0.08)


def test_sums_match_columns_by_name():
    x = el.MultivariateNormal([1, 2], [[4, 1], [1, 1]], names=["a", "b"])
    y = el.MultivariateNormal([10, 20], [2, 3], names=["b", "a"])
    result = np.array([2, -1]) * x - y + 5
    np.testing.assert_allclose(result.mean(), [-13, -7])
    np.testing.assert_allclose(result.cov(), [[19, -2], [-2, 3]])
    assert result.names == ("a", "b")


@pytest.mark.parametrize("method", ["cov", "precision", "correlation", "principal_axes"])
def test_a_wide_diagonal_gaussian_refuses_its_matrices(method):
    g = el.MultivariateNormal(np.zeros(5000), 1)
    assert g.logpdf(np.zeros(5000)) == pytest.approx(-2500 * np.log(2 * np.pi))
    with pytest.raises(el.EllipsaError, match="4,096"):
        getattr(g, method)()


@pytest.mark.parametrize("units", [1, 10.0 ** np.arange(-10, 12, 2)], ids=["plain", "unlike"])
def test_gaps_under_a_few_exact_relations_match_each_rows_own_marginal(units, rng):
    parts = rng.normal(size=(60, 9)) @ rng.normal(size=(9, 9))
    X = np.column_stack([parts, parts[:, 0] - 2 * parts[:, 1], np.full(60, 0.1)]) * units
    g = el.fit.gaussian(X)
    X[:5, 9] *= 2
    X[rng.random(X.shape) < 0.3] = np.nan
    found = zip(g.logpdf(X), g.mahalanobis(X), g.tail_probability(X), g.completed(X), strict=True)
    for row, (*numbers, filled) in zip(X, found, strict=True):
        seen = np.flatnonzero(~np.isnan(row))
        own, cells = g.marginal(seen), row[None, seen]
        expected = np.ravel([own.logpdf(cells), own.mahalanobis(cells), own.tail_probability(cells)])
        np.testing.assert_allclose(numbers, expected, rtol=1e-7)
        if np.isfinite(expected[0]) and len(seen) < g.dim:
            given = g.given(dict(zip(seen, row[seen], strict=True)))
            np.testing.assert_allclose(filled[np.isnan(row)], given.mean(), rtol=1e-7)


@pytest.mark.parametrize("method", ["mle", "unbiased"])
def test_tails_of_a_fit_are_those_of_regression_and_of_leaving_one_out(method, rng):
    X = rng.normal(size=(12, 3)) @ ROOT[:3, :3]
    old, new = X[1:], X[0]
    fitted = el.fit.gaussian(old, method)
    assert fitted.tail_probability(new) == pytest.approx(
        el.fit.gaussian(X, method).tail_probability(X, in_sample=True)[0]
    )
    t = (new[0] - old[:, 0].mean()) / (old[:, 0].std(ddof=1) * np.sqrt(1 + 1 / 11))
    assert fitted.tail_probability([new[0], np.nan, np.nan]) == pytest.approx(2 * stats.t.sf(abs(t), 10))
    design, point = np.c_[np.ones(11), old[:, :2]], np.r_[1, new[:2]]
    coef, (squares,), *_ = np.linalg.lstsq(design, old[:, 2])
    t = (new[2] - point @ coef) / np.sqrt(squares / 8 * (1 + point @ np.linalg.solve(design.T @ design, point)))
    assert fitted.given({0: new[0], 1: new[1]}).tail_probability([new[2]]) == pytest.approx(2 * stats.t.sf(abs(t), 8))


@pytest.mark.parametrize(("method", "n", "d"), [("mle", 150, 100), ("mle", 60, 150), ("shrunk", 100, 80)])
def test_new_rows_are_flagged_at_the_stated_rate(method, n, d, rng):
    tails = []
    for _ in range(8):
        X = rng.normal(size=(n + 500, 3)) @ rng.normal(size=(3, d)) + rng.normal(size=(n + 500, d))
        X[-100:, : d // 2] = np.nan
        fitted = el.fit.gaussian(X[:n], method)
        assert np.isfinite(fitted.mahalanobis(X[n:])).all()
        tails.append(fitted.tail_probability(X[n:]))
    assert 0.03 < np.mean(np.less(tails, 0.05)) < 0.08 and 0.43 < np.mean(tails) < 0.57


@pytest.mark.parametrize(("prior", "noise"), [(1e7, 1e-6), (1e12, 1e-2), (1e20, 1e-8)])
def test_a_diffuse_prior_keeps_the_noise_through_maps_sums_and_conditions(prior, noise):
    exact = 1 / (1 / prior + 1 / noise)
    copies = el.MultivariateNormal([0], prior).affine(np.ones((3, 1)))
    seen = (copies + el.MultivariateNormal([0, 0, 0], np.diag([0, 0, noise]))).given({2: 5})
    assert seen.rank == 1
    assert_allclose(seen.cov(), exact, rtol=1e-6)
    pair = el.MultivariateNormal([0, 0], np.full((2, 2), prior)) - el.MultivariateNormal([0, 0], [0, noise])
    assert_allclose((2 * pair).given({1: 5}).var(), 4 * exact, rtol=1e-6)


def test_a_kalman_filter_from_a_diffuse_start_is_least_squares(rng):
    y, belief = rng.normal(size=12), el.MultivariateNormal([0, 0], 1e14)
    for value in y:
        joint = belief.affine([[1, 1], [0, 1], [1, 1]]) + el.MultivariateNormal([0, 0, 0], [0, 0, 1e-2])
        belief = joint.given({2: value})
    design = np.c_[np.ones(12), np.arange(-11, 1)]
    assert_allclose(belief.mean(), np.linalg.lstsq(design, y)[0], rtol=1e-6)
    assert_allclose(belief.cov(), 1e-2 * np.linalg.inv(design.T @ design), rtol=1e-6)


def test_rank_is_judged_at_the_precision_of_the_matrix(rng):
    for _ in range(20):
        root = rng.normal(size=(6, 3)).astype(np.float32)
        single, points = el.MultivariateNormal(np.zeros(6), root @ root.T), rng.normal(size=(5, 3))
        assert single.rank == (single + single).rank == single.marginal(range(5)).rank == 3
        assert_allclose(single.mahalanobis(points @ root.T), np.linalg.norm(points, axis=1), rtol=1e-4)
    assert el.MultivariateNormal([0, 0], [[1, 1 - 1e-9], [1 - 1e-9, 1]]).rank == 2


def test_the_cdf_of_several_columns(named):
    angles = np.arcsin(named.correlation())
    assert named.cdf([*MU[:2], np.inf, np.nan]) == pytest.approx(1 / 4 + angles[0, 1] / (2 * np.pi), rel=1e-12)
    orthant = 1 / 8 + (angles[0, 1] + angles[0, 2] + angles[1, 2]) / (4 * np.pi)
    assert named.cdf({"c": MU[2:3], "a": MU[:1], "b": MU[1:2], "d": [np.nan]}) == pytest.approx([orthant], abs=2e-5)
    assert named.probability([*MU[:3], -np.inf], np.inf) == pytest.approx(orthant, abs=2e-5)
    assert_allclose(named.cdf([[np.inf] * 4, [-np.inf, 0, 0, 0]]), [1, 0])
    assert el.MultivariateNormal([0, 0], 1).logcdf([-9, -9]) == pytest.approx(2 * stats.norm.logcdf(-9))
    flat = el.MultivariateNormal([0, 0, 2], [[1, 1, 0], [1, 1, 0], [0, 0, 0]])
    assert_allclose(flat.cdf([[0.5, 1, 2], [0.5, 1, 1.9]]), [stats.norm.cdf(0.5), 0], atol=2e-5)
