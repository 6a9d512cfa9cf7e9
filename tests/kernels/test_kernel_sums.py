import numpy as np
import pytest
from scipy.special import logsumexp

from ellipsa.kernels.cpu.binning import linear_bins
from ellipsa.kernels.cpu.kernel_sums import kernel_sums
from ellipsa.kernels.interface import KernelPoints

KERNELS = ["gaussian", "box", "epanechnikov"]


def naive(queries, points, kernel, leave_out=False):
    steps = np.nan_to_num(queries[:, None] - points.values)
    weights = points.weights * (steps.any(axis=2) if leave_out else 1)
    with np.errstate(divide="ignore"):
        if kernel == "gaussian":
            return logsumexp(np.log(weights) - 0.5 * (steps**2).sum(axis=2), axis=1)
        profile = np.abs(steps) <= 1 if kernel == "box" else np.maximum(0, 1 - steps**2)
        return np.log((weights * profile.prod(axis=2)).sum(axis=1))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("count", "width"), [(1, 1), (129, 3), (5000, 1), (5000, 2), (1500, 9)])
@pytest.mark.parametrize("spread", [0.3, 4, 100])
def test_sums_match_the_naive_ones(rng, kernel, count, width, spread):
    points = KernelPoints(spread * rng.normal(size=(count, width)), 10 ** rng.uniform(-30, 0, count))
    queries = spread * rng.standard_t(2, size=(70, width))
    queries[rng.random(queries.shape) < 0.1] = np.nan
    np.testing.assert_allclose(
        kernel_sums(np.asfortranarray(queries), points, kernel), naive(queries, points, kernel), rtol=1e-13, atol=1e-12
    )


def test_leaving_out_drops_every_coincident_point(rng):
    kernel = "gaussian"
    values = np.round(8 * rng.normal(size=(3000, 2))) / 3
    points = KernelPoints(values, np.ones(3000))
    np.testing.assert_allclose(
        kernel_sums(values[:99], points, kernel, leave_out=True), naive(values[:99], points, kernel, True), atol=1e-12
    )


@pytest.mark.parametrize("count", [5, 3000])
def test_far_queries_stay_exact_until_the_square_overflows(rng, count):
    points = KernelPoints(rng.normal(size=(count, 1)), np.ones(count))
    sums = kernel_sums(np.array([[1e9], [1e150], [1e200]]), points, "gaussian")
    np.testing.assert_allclose(sums, [-0.5 * (1e9 - points.values.max()) ** 2, -0.5e300, -np.inf], rtol=1e-15)


@pytest.mark.parametrize("width", [1, 2])
def test_binning_matches_a_sum_of_hat_functions(rng, width):
    values, weights = rng.uniform(-3, 9, size=(500, width)), rng.random(500)
    lower, step, shape = np.array([-2.0, 1.0])[:width], np.array([0.5, 0.25])[:width], (19, 23)[:width]
    positions = (values - lower) / step
    inside = ((positions >= 0) & (positions < np.array(shape) - 1)).all(axis=1)
    hats = [np.maximum(0, 1 - np.abs(positions[:, [j]] - np.arange(size))) for j, size in enumerate(shape)]
    expected = (weights * inside) @ hats[0] if width == 1 else (weights * inside * hats[0].T) @ hats[1]
    np.testing.assert_allclose(linear_bins(values, weights, lower, step, shape), expected, atol=1e-12)
