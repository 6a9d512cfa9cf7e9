import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from ellipsa.kernels.cpu import normal, truncated
from ellipsa.kernels.cpu.lanes import elementwise
from ellipsa.kernels.cpu.one_variable import mean_and_scatter


@pytest.mark.parametrize("length", [0, 1, 2, 7, 8, 9, 255, 257, 300, 301, 307, 308, 1000])
def test_every_length_and_span_gives_what_single_numbers_do(length, rng):
    q, mu = rng.random(length), rng.standard_normal(length)
    singly = [normal.ppf_at(*pair, 2.0) for pair in zip(q, mu, strict=True)]
    assert_allclose(elementwise(normal.ppf, q, mu, 2.0, span=300), singly, rtol=0, atol=4e-15)
    singly = [elementwise(truncated.quantile, *pair, 4.0, 0.0, 1.0) for pair in zip(q, mu, strict=True)]
    assert_array_equal(elementwise(truncated.quantile, q, mu, 4.0, 0.0, 1.0, span=300), singly)


@pytest.mark.parametrize(
    "layout", [np.asfortranarray, lambda x: x[::-1, ::2], lambda x: x.astype(np.float32), lambda x: x.astype(int)]
)
def test_any_layout_and_type(layout, rng):
    x = layout(rng.normal(0, 3, (37, 6)))
    assert_allclose(elementwise(normal.cdf, x, 0.0, 1.0), special.ndtr(x.astype(float)), rtol=1e-13)
    assert_allclose(
        elementwise(normal.cdf, x[:, :1], x[0], 1.0), special.ndtr(x[:, :1].astype(float) - x[0]), rtol=1e-13
    )


@pytest.mark.parametrize("length", [1, 5, 8, 513, 5003])
def test_mean_and_scatter(length, rng):
    deviations = np.round(rng.standard_normal(length) * 1024) / 1024
    mean, scatter = mean_and_scatter(deviations + 2.0**30)
    assert mean == pytest.approx(2.0**30 + deviations.mean(), rel=2e-16)
    assert scatter == pytest.approx(length * deviations.var(), rel=1e-14)
