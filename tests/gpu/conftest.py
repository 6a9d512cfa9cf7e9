"""Every test here runs on CPU tensors, and again on a card where there is one."""

import numpy as np
import pytest

from ellipsa.kernels.interface import Components


@pytest.fixture(scope="session")
def torch():
    """Without a card Triton is to interpret its kernels, which it settles when first imported, perhaps by PyTorch."""
    module = pytest.importorskip("torch", reason="PyTorch is not installed; it comes with the gpu extra")
    with pytest.MonkeyPatch.context() as patch:
        if not module.cuda.is_available():
            patch.setenv("TRITON_INTERPRET", "1")
        yield module


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, torch, monkeypatch):
    """On the CPU, NumPy is kept from reading tensors by itself, which it cannot do on a card."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA card")

    def refuse(*arguments, **keywords):
        raise TypeError("NumPy was handed a tensor")

    monkeypatch.setattr(torch.Tensor, "__array__", refuse)
    return request.param


@pytest.fixture
def tensor(torch, device):
    return lambda array: None if array is None else torch.tensor(np.ascontiguousarray(array), device=device)


@pytest.fixture
def make_components(rng):
    """Three mixtures side by side, with two categorical columns of two and three levels."""

    def make(width, diagonal=False, scale=1.0, shift=0.0):
        factors = rng.normal(size=(6, width, 2 * width + 3))
        whiteners = np.tril(np.linalg.inv(np.linalg.cholesky(factors @ factors.mT / width))) / scale
        return Components(
            np.log(rng.uniform(0.1, 1, 6)),
            (rng.normal(size=(6, width)) + shift) * scale,
            np.diagonal(whiteners, axis1=1, axis2=2) if diagonal else whiteners,
            np.array([0, 1, 3, 6]),
            np.log(rng.uniform(0.1, 1, (5, 6))),
        )

    return make


@pytest.fixture
def assert_same():
    """Compares what a GPU primitive gave with what the CPU's did, relative to the largest finite entry."""

    def check(found, expected, tolerance=1e-11):
        if hasattr(expected, "__dataclass_fields__"):
            found, expected = tuple(vars(found).values()), tuple(vars(expected).values())
        if isinstance(expected, tuple):
            for pair in zip(found, expected, strict=True):
                check(*pair, tolerance)
            return
        found = found.cpu().numpy() if hasattr(found, "cpu") else found
        largest = np.abs(expected).max(initial=0, where=np.isfinite(expected))
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * largest, strict=True)

    return check
