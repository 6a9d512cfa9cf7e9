"""The PyTorch primitives against the Numba ones, which have their own oracles."""

import numpy as np
import pytest

from ellipsa import kernels
from ellipsa.kernels.interface import KernelPoints, Primitives

cpu = kernels.on(np.empty(0))


@pytest.fixture
def gpu(torch, monkeypatch):
    """With pieces so small that every call takes several."""
    for name in ("_HOST_ENTRIES", "_CARD_ENTRIES"):
        monkeypatch.setattr(f"ellipsa.kernels.gpu.transfers.{name}", 2000)
    return kernels.on(torch.empty(0))


def test_every_primitive_is_there(gpu):
    assert set(gpu.__all__) == {name for name in vars(Primitives) if not name.startswith("_")}


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize(("n_rows", "width"), [(0, 2), (1, 1), (90, 2), (150, 7)])
def test_mixture_primitives(gpu, tensor, rng, make_components, assert_same, n_rows, width, diagonal, missing, kind):
    components = make_components(width, diagonal)
    stored = np.where(rng.random((n_rows, width)) < missing, np.nan, rng.normal(size=(n_rows, width))).astype(kind)
    values, rows = stored.astype(np.float64), tensor(stored)
    levels = np.where(rng.random((n_rows, 2)) < 0.2, -1, rng.integers([0, 2], [2, 5], size=(n_rows, 2)))

    assert_same(gpu.squared_distances(rows, components), cpu.squared_distances(values, components))
    assert_same(gpu.missing_cells(rows, components), cpu.missing_cells(values, components))
    for given in (None, levels):
        assert_same(gpu.log_joints(rows, components, tensor(given)), cpu.log_joints(values, components, given))
        assert_same(gpu.log_mixtures(rows, components, tensor(given)), cpu.log_mixtures(values, components, given))
        for weights in (None, rng.integers(3, size=n_rows) * 1.0, rng.random((3, n_rows))):
            found = gpu.expectation(rows, tensor(weights), components, tensor(given))
            assert_same(found, cpu.expectation(values, weights, components, given))


@pytest.mark.parametrize(("scale", "shift"), [(1e150, 0), (1e-150, 0), (1, 1e9)])
def test_extreme_units(gpu, tensor, rng, make_components, assert_same, scale, shift):
    components = make_components(4, scale=scale, shift=shift)
    values = np.where(rng.random((50, 4)) < 0.2, np.nan, rng.normal(shift, size=(50, 4)) * scale)
    found, expected = gpu.expectation(tensor(values), None, components), cpu.expectation(values, None, components)
    assert_same(found, expected, 1e-6 if shift else 1e-11)


def test_a_row_of_no_weight_may_lie_anywhere(gpu, tensor, make_components, assert_same):
    components, values, weights = make_components(2), np.array([[1e200, 0], [1, 2]]), np.array([0.0, 1])
    found = gpu.expectation(tensor(values), tensor(weights), components)
    assert_same(found, cpu.expectation(values, weights, components))


def test_the_e_step_never_reads_the_device_before_its_summary(torch, make_components):
    """A meta tensor has no contents to read, and refuses to mix with tensors elsewhere."""
    from ellipsa.kernels.gpu.mixtures import gather_expectation

    rows, levels = torch.empty(100, 3, device="meta"), torch.empty(100, 2, dtype=torch.int64, device="meta")
    summaries, totals = gather_expectation(rows, None, make_components(3), levels, complete=True)
    assert all(each.is_meta and each.dtype == torch.float64 for each in (*summaries, totals))


@pytest.mark.parametrize("diagonal", [False, True])
def test_weighted_sums(gpu, tensor, rng, assert_same, diagonal):
    values, centres = rng.normal(1e6, size=(400, 5)), rng.normal(1e6, size=(3, 5))
    for weights in (None, rng.random(400), rng.random((3, 400))):
        found = gpu.weighted_sums(tensor(values), tensor(weights), centres, diagonal)
        assert_same(found, cpu.weighted_sums(values, weights, centres, diagonal))


def test_dense_primitives(gpu, tensor, rng, assert_same):
    values, centre, matrix = rng.normal(size=(600, 5)), rng.normal(size=5), rng.normal(size=(3, 5))
    for offset in (None, np.arange(3.0)):
        assert_same(gpu.affine(tensor(values), centre, matrix, offset), cpu.affine(values, centre, matrix, offset))
    terms = np.vstack([1000 * values, [-np.inf, 0, 1, 2, 3], [-np.inf] * 5])
    assert_same(gpu.logsumexp(tensor(terms)), cpu.logsumexp(terms))
    assert_same(gpu.softmax(tensor(terms)), cpu.softmax(terms))
    for cells in ([1.0, 2.0], [1, np.nan], [-np.inf, 1], [np.nan, np.inf]):
        assert gpu.non_finite(tensor([cells])) == cpu.non_finite(np.array([cells]))


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("kernel", ["gaussian", "box", "epanechnikov"])
def test_kernel_sums(gpu, tensor, rng, kernel, offset):
    points = KernelPoints(rng.normal(offset, size=(70, 3)), rng.uniform(0.1, 1, 70))
    queries = np.where(rng.random((90, 3)) < 0.2, np.nan, rng.normal(offset, size=(90, 3)))
    queries[:3, 0] = offset + 400, 1e200, np.inf
    found = gpu.kernel_sums(tensor(queries), points, kernel).cpu().numpy()
    np.testing.assert_allclose(found, cpu.kernel_sums(queries, points, kernel), rtol=1e-11, atol=1e-11)
