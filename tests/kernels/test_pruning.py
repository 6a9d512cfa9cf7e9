import numpy as np
import pytest
from numpy.testing import assert_allclose

from ellipsa.kernels.cpu import mixtures, pruning
from ellipsa.kernels.interface import Components


def wide_rows(spread, rng):
    """Five clusters, of which the first two overlap, and a sixth component that has no weight."""
    means = spread * rng.normal(size=(6, 90))
    means[1] = means[0] + 0.2
    whiteners = np.eye(90) + np.tril(rng.normal(size=(6, 90, 90))) / 100
    log_weights = np.append(np.log(rng.dirichlet(np.full(5, 5))), -np.inf)
    return means[rng.integers(5, size=1100)] + rng.normal(size=(1100, 90)), Components(log_weights, means, whiteners)


@pytest.mark.parametrize(("spread", "pruned"), [(0.1, False), (2, True), (5, True)])
@pytest.mark.parametrize("fault", [None, np.nan, 1e200])
@pytest.mark.parametrize("order", "CF")
def test_pruning_changes_no_result(spread, pruned, fault, order, rng):
    values, components = wide_rows(spread, rng)
    values, weights = np.asarray(values, order=order), rng.integers(3, size=len(values)).astype(float)
    if fault:
        values[7, 3], weights[7] = fault, np.isnan(fault)
    assert (pruning._pruned_joints(values, components) is not None) == (pruned and not fault)
    (ours, own_rows), (plain, plain_rows) = (
        each.expectation(values, weights, components) for each in (pruning, mixtures)
    )
    assert_allclose(own_rows, plain_rows, rtol=1e-13)
    assert_allclose(pruning.log_mixtures(values, components), plain_rows, rtol=1e-13)
    assert_allclose(ours.logliks, plain.logliks, rtol=1e-13)
    for name in ("counts", "first", "second"):
        assert_allclose(getattr(ours.sums, name), getattr(plain.sums, name), rtol=1e-11, atol=1e-10)
