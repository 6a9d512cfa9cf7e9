"""The Triton kernels against the Numba ones: on a card where there is one, and otherwise in Triton's interpreter."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ellipsa as el
from ellipsa import kernels
from ellipsa.kernels.interface import Components, KernelPoints

cpu = kernels.on(np.empty(0))
pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed"),
    # The interpreter computes with NumPy, which warns where a card would not.
    pytest.mark.filterwarnings("ignore::RuntimeWarning:triton"),
]


@pytest.fixture
def launches(torch, device, monkeypatch):
    """Switches the kernels on, and lists those launched with the type of their arithmetic."""
    if device == "cpu" and torch.cuda.is_available():
        pytest.skip("a process either interprets kernels or compiles them, and here there is a card")
    monkeypatch.setenv("ELLIPSA_TRITON", "1")
    from ellipsa.kernels.gpu import fused

    launched, launch = [], fused._launch

    def listed(program, grid, *arguments, **options):
        launched.append((program.__name__, arguments[5].dtype if len(arguments) > 7 else torch.float64))
        launch(program, grid, *arguments, **options)

    monkeypatch.setattr(fused, "_launch", listed)
    monkeypatch.setattr(fused, "_RUN", 2)
    monkeypatch.setattr(fused, "_PROGRAMS", 12)
    return launched


@pytest.fixture
def gpu(torch, launches):
    return kernels.on(torch.empty(0))


@pytest.mark.parametrize(("kind", "tolerance"), [(np.float64, 1e-11), (np.float32, 2e-5)])
@pytest.mark.parametrize(
    ("n_rows", "width", "diagonal"), [(1, 1, False), (300, 5, True), (70, 16, False), (9, 40, False)]
)
def test_the_e_step(gpu, launches, tensor, rng, make_components, assert_same, n_rows, width, diagonal, kind, tolerance):
    components, stored = make_components(width, diagonal), rng.normal(size=(n_rows, width)).astype(kind)
    values, rows = stored.astype(np.float64), tensor(stored)
    assert_same(gpu.log_mixtures(rows, components), cpu.log_mixtures(values, components), tolerance)
    for weights, layout in ((None, rows), (rng.integers(3, size=(3, n_rows)) * 1.0, rows.T.contiguous().T)):
        found = gpu.expectation(layout, tensor(weights), components)
        assert_same(found, cpu.expectation(values, weights, components), tolerance)
    assert set(launches) == {("log_densities", rows.dtype), ("moments", rows.dtype)}


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e5), (1e10, 0), (1e25, 0), (1e-25, 0)])
def test_float32_rows_in_any_units(gpu, tensor, rng, make_components, assert_same, scale, shift):
    components = make_components(3, scale=scale, shift=shift)
    stored = (rng.normal(shift, size=(60, 3)) * scale).astype(np.float32)
    found = gpu.expectation(tensor(stored), None, components)
    assert_same(found, cpu.expectation(stored.astype(np.float64), None, components), 2e-6)


def test_nearly_dependent_columns_are_worked_in_float64(gpu, launches, torch, tensor):
    whitener = np.linalg.inv(np.linalg.cholesky([[1, 1], [1, 1 + 1e-6]]))
    gpu.log_mixtures(tensor(np.ones((4, 2), np.float32)), Components(np.zeros(1), np.zeros((1, 2)), whitener[None]))
    assert launches == [("log_densities", torch.float64)]


def test_missing_cells_far_rows_and_empty_components(gpu, tensor, make_components, assert_same):
    components = make_components(2)
    components.log_weights[[1, 5]] = -np.inf
    for values in (np.array([[1, np.nan], [1, 2]]), np.array([[1e200, 0], [1, 2]])):
        weights = np.array([values[0, 0] == 1, 1.0])
        found = gpu.expectation(tensor(values), tensor(weights), Components(**components.__getstate__()))
        assert_same(found, cpu.expectation(values, weights, components))


@pytest.mark.parametrize("diagonal", [False, True])
def test_weighted_sums(gpu, launches, tensor, rng, assert_same, diagonal):
    values, centres = rng.normal(1e6, size=(200, 5)), rng.normal(1e6, size=(2, 5))
    for weights in (None, rng.random(200), rng.integers(2, size=(2, 200)) * 1.0):
        found = gpu.weighted_sums(tensor(values), tensor(weights), centres, diagonal)
        assert_same(found, cpu.weighted_sums(values, weights, centres, diagonal))
    assert len(launches) == 3


def test_kernel_sums(gpu, launches, tensor, rng):
    points = KernelPoints(rng.normal(1e6, size=(70, 3)), rng.uniform(0.1, 1, 70))
    queries = np.where(rng.random((150, 3)) < 0.2, np.nan, rng.normal(1e6, size=(150, 3)))
    queries[:3, 0] = 1e6 + 400, 1e200, np.inf
    found = gpu.kernel_sums(tensor(queries), points, "gaussian").cpu().numpy()
    np.testing.assert_allclose(found, cpu.kernel_sums(queries, points, "gaussian"), rtol=1e-12)
    assert launches


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_whole_fit(launches, tensor, rng, kind):
    rows = (rng.normal(1000, size=(120, 2)) + 4 * (np.arange(120) % 2)[:, None]).astype(kind)
    found, expected = el.fit.mixture(tensor(rows), 2), el.fit.mixture(rows, 2)
    np.testing.assert_allclose(found.covariances, expected.covariances, atol=1e-4)
    assert found.fit_info.converged and launches


def test_they_are_off_by_default(gpu, launches, tensor, monkeypatch):
    monkeypatch.delenv("ELLIPSA_TRITON")
    gpu.weighted_sums(tensor(np.eye(3)), None, np.zeros((1, 3)))
    assert not launches


def test_they_compile_for_hopper_without_plain_tf32(torch, tmp_path):
    settings = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_ahead.py")
    done = subprocess.run(
        [sys.executable, script], env={**settings, "TRITON_CACHE_DIR": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert {line.split()[0] for line in done.stdout.splitlines()} == {"log_densities", "moments", "gaussian_sums"}
