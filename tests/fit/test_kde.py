import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats

import ellipsa as el

KERNELS = ["gaussian", "box", "epanechnikov"]
RULES = ["auto", "scott", "silverman", "sj", "cv"]


@pytest.fixture
def cloud(rng):
    return rng.normal(size=(300, 3)) @ [[1, 0.5, 0], [0, 2, 1], [0, 0, 0.3]] + 4 * (rng.random((300, 1)) < 0.3)


@pytest.mark.parametrize("rule", ["scott", "silverman"])
@pytest.mark.parametrize("width", [1, 3])
def test_reference_rules_match_scipy(cloud, rule, width):
    X = cloud[:, :width]
    expected = stats.gaussian_kde(X.T, rule).logpdf(X.T + 0.1)
    np.testing.assert_allclose(el.fit.kde(X, rule).logpdf(X + 0.1), expected, rtol=1e-11)


def test_sheather_jones_matches_r(data, reference):
    eruptions = pd.read_csv(data / "faithful.csv")["eruptions"]
    expected = reference["bandwidth"]["faithful_eruptions"]["SJ_fine"]
    np.testing.assert_allclose(el.fit.kde(eruptions, "sj").bandwidth, expected, rtol=2e-5)


@pytest.mark.parametrize("draw", ["normal", "cauchy", "far clusters"])
def test_sheather_jones_solves_its_equation_on_exact_pairs(rng, draw):
    x = rng.standard_cauchy(300) if draw == "cauchy" else rng.normal(size=300)
    x[:30] += 1e6 * (draw == "far clusters")
    n, scale = len(x), min(x.std(ddof=1), stats.iqr(x) / 1.349)

    def roughness(pilot, order):
        z = (x[:, None] - x) / pilot
        return (special.eval_hermitenorm(order, z) * stats.norm.pdf(z)).sum() / (n * (n - 1) * pilot ** (order + 1))

    ratio = roughness(1.24 * scale * n ** (-1 / 7), 4) / -roughness(1.23 * scale * n ** (-1 / 9), 6)
    h = el.fit.kde(x, "sj").bandwidth[0]
    curvature = roughness(1.357 * ratio ** (1 / 7) * h ** (5 / 7), 4)
    assert h == pytest.approx((2 * np.sqrt(np.pi) * n * curvature) ** -0.2, rel=1e-6)


def test_cross_validation_maximises_the_leave_one_out_likelihood(cloud):
    x = cloud[:, 0]

    def loss(h):
        return -np.log((stats.norm.pdf(x[:, None], x, h) * (1 - np.eye(len(x)))).sum(axis=1)).sum()

    best = optimize.minimize_scalar(loss, bounds=(0.05, 2)).x
    assert el.fit.kde(x, "cv").bandwidth[0] == pytest.approx(best, rel=0.02)


def test_a_bandwidth_from_a_sample_is_carried_to_the_whole_table(rng):
    X = rng.normal(size=(200_000, 2))
    for table, width in ((X[:, 0], 1), (X, 2)):
        density = el.fit.kde(table)
        best = (len(X) * (width + 2) / 4) ** (-1 / (width + 4))
        np.testing.assert_allclose(density.bandwidth, best, rtol=0.3)
        assert "sample" in density.fit_info.notes[0]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("scales", [[1000.0], [1e-150], [1e150], [1e-8, 1e8, 1]])
def test_bandwidths_follow_units_and_ignore_shifts(cloud, rule, scales):
    X = cloud[:, : len(scales)]
    plain, moved = el.fit.kde(X, rule), el.fit.kde((X + 1e9) * scales, rule)
    np.testing.assert_allclose(moved.bandwidth / scales, plain.bandwidth, rtol=1e-5)
    np.testing.assert_allclose(moved.logpdf((X + 1e9) * scales) + np.log(scales).sum(), plain.logpdf(X), atol=1e-4)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("width", "missing"), [(1, 0), (3, 0), (3, 0.1)])
def test_weights_are_repeated_rows(cloud, rng, rule, width, missing):
    X, counts = cloud[:, :width].copy(), rng.integers(0, 4, len(cloud))
    X[counts == 0] *= 1e6
    X[rng.random(X.shape) < missing] = np.nan
    weighted, repeated = el.fit.kde(X, rule, weights=counts), el.fit.kde(np.repeat(X, counts, axis=0), rule)
    np.testing.assert_allclose(weighted.bandwidth, repeated.bandwidth, rtol=1e-8)
    np.testing.assert_allclose(weighted.logpdf(cloud[:, :width]), repeated.logpdf(cloud[:, :width]), rtol=1e-7)


@pytest.mark.parametrize("rule", RULES)
def test_weights_that_sum_to_one_count_as_their_rows(cloud, rule):
    shares = np.full(len(cloud), 1 / len(cloud))
    np.testing.assert_allclose(el.fit.kde(cloud, rule, weights=shares).bandwidth, el.fit.kde(cloud, rule).bandwidth)


@pytest.mark.parametrize("rule", RULES)
def test_ties_do_not_collapse_the_bandwidth(rng, rule):
    rounded, spiked = np.round(1.5 * rng.normal(size=600)), rng.normal(size=600) * (rng.random(600) < 0.2)
    assert 0.3 < el.fit.kde(rounded, rule).bandwidth[0] < 0.7
    assert 0.005 < el.fit.kde(spiked, rule).bandwidth[0] < 1
    assert 0 < el.fit.kde([0.0, 1.0], rule).bandwidth[0] < 2


def test_a_long_rounded_column_is_not_a_comb(rng):
    assert el.fit.kde(np.round(1.5 * rng.normal(size=200_000))).bandwidth[0] == pytest.approx(0.5)


@pytest.mark.parametrize("rule", RULES)
def test_constant_duplicated_and_wide_tables_fit(cloud, rng, rule):
    X = np.column_stack([cloud, cloud[:, 0], np.full(len(cloud), 7.0)])
    density = el.fit.kde(X, rule)
    assert np.isfinite(density.logpdf(X)).all()
    assert density.logpdf(X[0] + [0, 0, 0, 0, 1]) == -np.inf
    assert (density.sample(5)[:, 4] == 7).all()
    wide = rng.normal(size=(12, 30))
    assert np.isfinite(el.fit.kde(wide[:6], rule).logpdf(wide)).all()


def test_twenty_columns_give_the_plain_log_sum_exp(rng):
    X, new = rng.normal(size=(400, 20)), rng.normal(size=(50, 20)) * np.geomspace(1, 1e4, 50)[:, None]
    expected = special.logsumexp(stats.norm.logpdf(new[:, None], X, 0.3).sum(axis=2), axis=1) - np.log(400)
    np.testing.assert_allclose(el.fit.kde(X, 0.3).logpdf(new), expected, rtol=1e-13)


@pytest.mark.parametrize("kernel", KERNELS)
def test_one_column_is_a_distribution_on_the_line(rng, kernel):
    x, weights = np.array([-1.0, 0.2, 0.5, 6]), np.array([1.0, 2, 3, 0.5])
    density = el.fit.kde(x, 0.4, kernel, weights=weights)
    corners = np.sort(np.ravel(x[:, None] + np.outer([-1, 1], [3**0.5, 5**0.5]).ravel() * 0.4))

    def integral(f, stop=12):
        return integrate.quad(lambda t: f(t) * density.pdf(t), -7, stop, points=corners[corners < stop], limit=200)[0]

    assert integral(lambda t: 1) == pytest.approx(1)
    assert density.mean() == pytest.approx(integral(lambda t: t))
    assert density.var() == pytest.approx(integral(lambda t: (t - density.mean()) ** 2))
    assert density.expect(np.cos) == pytest.approx(integral(np.cos))
    assert density.entropy() == pytest.approx(integral(lambda t: -max(density.logpdf(t), -1e3)), rel=1e-5)
    assert density.cdf(0.3) == pytest.approx(integral(lambda t: 1, 0.3))
    assert density.pdf(density.mode()) >= density.grid(2000)[1].max() * (1 - 1e-12)
    q = np.array([1e-6, 0.3, 0.99])
    np.testing.assert_allclose(density.cdf(density.ppf(q)), q, rtol=1e-8)
    np.testing.assert_allclose(density.sf(density.isf(q)), q, rtol=1e-8)
    assert stats.kstest(density.sample(4000, rng), density.cdf).pvalue > 0.01


def test_log_tails_are_exact_far_out():
    density = el.fit.kde([0.0, 0.01], 1.0)
    expected = mpmath.log((mpmath.ncdf(-300) + mpmath.ncdf(mpmath.mpf("-300.01"))) / 2)
    assert density.logcdf(-300) == pytest.approx(float(expected), rel=1e-14)
    assert density.logsf(300.01) == pytest.approx(float(expected), rel=1e-14)
    np.testing.assert_array_equal(density.cdf([-np.inf, np.nan, np.inf]), [0, np.nan, 1])


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_matrix_is_the_kernels_covariance(rng, kernel):
    matrix = np.array([[4.0, -0.5], [-0.5, 0.25]])
    density = el.fit.kde([[1.0, 2.0]], matrix, kernel)
    points, values = density.grid(400)
    masses = values * np.ptp(points, axis=0).prod() / 399**2
    assert masses.sum() == pytest.approx(1, abs=3e-3)
    np.testing.assert_allclose(np.cov(points.T, aweights=masses), matrix, rtol=5e-3)
    np.testing.assert_allclose(np.cov(density.sample(50_000, rng).T), density.cov(), rtol=0.03)


@pytest.mark.parametrize(("kernel", "bandwidth"), [("gaussian", "scott"), ("gaussian", 1.0), ("epanechnikov", 1.0)])
def test_missing_cells_of_a_query_are_integrated_out(cloud, kernel, bandwidth):
    density = el.fit.kde(cloud, bandwidth, kernel)
    along = np.linspace(-20, 20, 8001)
    line = np.column_stack([np.full_like(along, 0.5), along, np.full_like(along, 0.2)])
    expected = integrate.trapezoid(density.pdf(line), along)
    np.testing.assert_allclose(density.pdf([[0.5, np.nan, 0.2], [np.nan] * 3]), [expected, 1], rtol=1e-5)
    assert density.marginal([2, 0]).pdf([0.2, 0.5]) == pytest.approx(expected, rel=1e-5)


def test_rows_with_missing_cells_are_kept_and_spread(rng):
    X = rng.multivariate_normal([0, 0, 0], [[1, 0.8, 0.5], [0.8, 1, 0.5], [0.5, 0.5, 1]], 2000)
    gappy = X.copy()
    gappy[X[:, 2] > 0.3, :2] = np.nan
    density, whole = el.fit.kde(gappy, 0.2), el.fit.kde(X, 0.2)
    np.testing.assert_allclose(density.marginal(2).pdf([-1, 2]), whole.marginal(2).pdf([-1, 2]))
    np.testing.assert_allclose(density.cov(), whole.cov(), atol=0.12)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("width", "smooth_error", "box_error"), [(1, 4e-5, 4e-3), (2, 4e-3, 2e-2)])
def test_binned_grids_stay_within_their_stated_error(rng, kernel, width, smooth_error, box_error):
    X, weights = rng.normal(size=(20_000, 2))[:, :width] @ np.tri(width), rng.random(20_000)
    density = el.fit.kde(X, "scott", kernel, weights=weights)
    for bounds in ({}, {"lower": -1, "upper": 0.5}):
        points, values = density.grid(64 if width == 2 else 300, **bounds)
        error = np.abs(values - density.pdf(points)).max()
        assert 0 < error < (box_error if kernel == "box" else smooth_error) * values.max()


def test_a_grid_over_far_outliers_is_exact(rng):
    density = el.fit.kde(np.append(rng.normal(size=5000), 1e9))
    points, values = density.grid(100)
    np.testing.assert_array_equal(values, density.pdf(points))


def test_entropy_and_mode_of_a_single_kernel_are_the_gaussians():
    density = el.fit.kde([[1.0, 2.0]], [[2.0, 1], [1, 1]])
    assert density.entropy() == pytest.approx(np.log(2 * np.pi * np.e), abs=0.03)
    np.testing.assert_allclose(density.mode(), [1, 2])


def test_frames_match_by_name_and_the_fit_keeps_its_own_copy(cloud):
    frame = pd.DataFrame(cloud, columns=list("abc"), copy=True)
    expected = el.fit.kde(frame).logpdf(frame[list("cab")])
    density = el.fit.kde(cloud)
    cloud[:] = 0
    np.testing.assert_allclose(pickle.loads(pickle.dumps(density)).logpdf(frame.to_numpy()), expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: el.fit.kde([1.0, 1.0]), "all the same"),
        (lambda: el.fit.kde([np.nan], 1.0), "no row"),
        (lambda: el.fit.kde([1.0, 2], 0), "positive"),
        (lambda: el.fit.kde([1.0, 2], "normal"), "choose one of"),
        (lambda: el.fit.kde([1.0, 2], kernel="cosine"), "choose one of"),
        (lambda: el.fit.kde(np.eye(2), np.ones((2, 2))), "singular"),
        (lambda: el.fit.kde(np.eye(2), 1.0).cdf(0), "marginal"),
        (lambda: el.fit.kde(np.eye(4), 1.0).grid(512), "limited"),
        (lambda: el.fit.kde(np.eye(2), 1.0).grid(9, lower=1, upper=0), "lower below upper"),
        (lambda: el.fit.kde(np.eye(2), [[2, 1], [1, 2]], "box").marginal(1), "tilted"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(el.EllipsaError, match=cause):
        call()


def test_a_gross_error_leaves_the_default_bandwidth_alone():
    X = np.random.default_rng(0).normal(size=(500, 2))
    spoilt = el.fit.kde(np.vstack([X, [9999, 0]]))
    np.testing.assert_allclose(spoilt.bandwidth, el.fit.kde(X).bandwidth, rtol=0.01)
    assert spoilt.pdf([9999, 0]) > 1e-4
