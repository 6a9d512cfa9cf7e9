import numpy as np

from ellipsa.kernels.cpu.bending import bend
from ellipsa.kernels.cpu.lanes import elementwise


def test_bending_is_a_scaled_asinh():
    x = np.outer([-1, 0, 1], np.geomspace(1e-20, 1e305, 301))
    np.testing.assert_allclose(elementwise(bend, x, 12.0), 12 * np.asinh(x / 12), rtol=1e-14, atol=1e-14)
