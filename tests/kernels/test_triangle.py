import numpy as np
import pytest

from ellipsa.kernels.cpu.triangle import merged, triangle


def assert_factors(factor, values):
    scale = np.abs(values).max(axis=0, initial=0)
    scale[scale == 0] = 1
    factor, values = factor / scale, values / scale
    assert np.array_equal(factor, np.triu(factor))
    np.testing.assert_allclose(factor.T @ factor, values.T @ values, rtol=0, atol=1e-13 * len(values))


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (3, 7), (1000, 1), (1031, 5), (700, 18), (150, 70), (20, 300)])
def test_factor_reproduces_the_cross_products(rng, shape):
    values = rng.normal(size=shape)
    assert_factors(triangle(values), values)


def test_layout_changes_nothing(rng):
    values = rng.normal(size=(900, 12))[::3, ::2]
    assert np.array_equal(triangle(values), triangle(np.asfortranarray(values)))


@pytest.mark.parametrize("size", [1e-300, 1e-150, 1e150, 1e300])
def test_extreme_columns(rng, size):
    values = rng.normal(size=(500, 4)) * [1, size, 0, size]
    assert_factors(triangle(values), values)


def test_many_copies_of_a_column_leave_later_columns_right(rng):
    values = np.column_stack([np.ones((300, 30)), rng.normal(size=(300, 2))])
    assert_factors(triangle(values), values)


def test_small_singular_values_survive_where_normal_equations_lose_them(rng):
    singular = np.logspace(0, -11, 6)
    values = np.linalg.qr(rng.normal(size=(2000, 6)))[0] * singular @ np.linalg.qr(rng.normal(size=(6, 6)))[0]
    np.testing.assert_allclose(np.linalg.svd(triangle(values), compute_uv=False), singular, rtol=1e-4)


@pytest.mark.parametrize("width", [3, 300])
def test_last_column_and_weights(rng, width):
    values, weights = rng.normal(size=(601, width)), rng.integers(0, 3, 601).astype(float)
    assert_factors(triangle(values[:, :-1], values[:, -1], weights), values * np.sqrt(weights)[:, None])


@pytest.mark.parametrize("width", [3, 130])
def test_merged_triangles_stand_for_both_sets_of_rows(width):
    rows = np.random.default_rng(0).normal(size=(400, width))
    factor = merged(triangle(rows[:50]), triangle(rows[50:]))
    assert not np.tril(factor, -1).any()
    np.testing.assert_allclose(factor.T @ factor, rows.T @ rows, atol=1e-10)
