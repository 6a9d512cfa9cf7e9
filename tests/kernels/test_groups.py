import numpy as np
import pytest

from ellipsa.kernels.cpu.groups import group_sums


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize(("count", "width"), [(0, 2), (1, 1), (1500, 3), (700, 19)])
def test_group_sums_match_the_naive_ones(rng, count, width, diagonal):
    values, centres = rng.normal(size=(count, width)), rng.normal(size=(3, width))
    groups, weights = rng.choice([0, 0, 0, 2, -1], count), rng.integers(0, 3, count) / 2
    shares, steps = weights * (groups == np.arange(3)[:, None]), values - centres[:, None]
    values[weights == 0] = np.nan
    sums = group_sums(np.asfortranarray(values), weights, groups, centres, diagonal)
    np.testing.assert_allclose(sums.counts, shares.sum(axis=1))
    np.testing.assert_allclose(sums.first, np.einsum("kn,kni->ki", shares, steps), atol=1e-11)
    products = "kn,kni,kni->ki" if diagonal else "kn,kni,knj->kij"
    np.testing.assert_allclose(sums.second, np.einsum(products, shares, steps, steps), atol=1e-11)
