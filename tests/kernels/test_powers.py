import numpy as np
import pytest

from ellipsa.kernels.cpu.powers import standardised_powers


@pytest.mark.parametrize("n_rows", [0, 1, 8, 128, 301])
@pytest.mark.parametrize("order", "CF")
def test_matches_numpy(rng, n_rows, order):
    values, (centres, gains) = np.asarray(rng.normal(size=(n_rows, 3)), order=order), rng.normal(size=(2, 3))
    columns, powers = np.array([0, 2, 2, 1, 0]), np.array([0, 1, 2, 7, 1])
    result = standardised_powers(values, centres, gains, columns, powers, spare=2)
    assert result.shape == (n_rows, 7)
    np.testing.assert_allclose(result[:, :5], ((values - centres) * gains)[:, columns] ** powers, rtol=1e-14)
