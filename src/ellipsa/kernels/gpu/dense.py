"""Row primitives on complete rows. Arithmetic is float64, which PyTorch's TF32 settings cannot touch."""

from typing import NamedTuple

import torch

from ellipsa.arrays import Array, Floats
from ellipsa.kernels.gpu.switch import fused_for
from ellipsa.kernels.gpu.transfers import download, spans, upload, zeros
from ellipsa.kernels.interface import Sums


class DeviceSums(NamedTuple):
    """`Sums` while they gather on the device."""

    counts: Array
    first: Array
    second: Array

    @classmethod
    def empty(cls, values: Array, n_centres: int, diagonal: bool) -> "DeviceSums":
        width = values.shape[1]
        second = zeros(values, n_centres, width) if diagonal else zeros(values, n_centres, width, width)
        return cls(zeros(values, n_centres), zeros(values, n_centres, width), second)

    def add(self, residuals: Array, weights: Array) -> None:
        """`residuals` is (K, r, d) and `weights` (K, r)."""
        weighted = residuals * weights[:, :, None]
        self.counts.add_(weights.sum(1))
        self.first.add_(weighted.sum(1))
        self.second.add_((weighted * residuals).sum(1) if self.second.ndim == 2 else weighted.mT @ residuals)


def symmetric_sums(counts: Floats, first: Floats, second: Floats) -> Sums:
    """A matrix product rounds its two triangles differently."""
    return Sums(counts, first, second if second.ndim == 2 else second / 2 + second.mT / 2)


def weights_by(count: int, values: Array, weights: Array | None) -> Array:
    """(count, n), as a view of weights that are None, (n,) or already of that shape."""
    return (zeros(values, 1) + 1 if weights is None else weights.double()).expand(count, len(values))


def weighted_sums(values: Array, weights: Array | None, centres: Floats, diagonal: bool = False) -> Sums:
    sums, weights = DeviceSums.empty(values, len(centres), diagonal), weights_by(len(centres), values, weights)
    if fused := fused_for(values):
        fused.add_weighted_sums(values, weights, centres, sums)
    else:
        middles = upload(values, centres)[:, None]
        for span in spans(values, centres.size):
            # A row of no weight may have missing cells.
            sums.add(torch.where(weights[:, span, None] > 0, values[span] - middles, 0), weights[:, span])
    return symmetric_sums(*download(sums))


def affine(values: Array, centre: Floats, matrix: Floats, offset: Floats | None = None) -> Array:
    middle, transposed, out = upload(values, centre), upload(values, matrix.T), zeros(values, len(values), len(matrix))
    for span in spans(values, max(matrix.shape)):
        torch.matmul(values[span] - middle, transposed, out=out[span])
    return out if offset is None else out.add_(upload(values, offset))


def logsumexp(terms: Array) -> Array:
    return terms.double().logsumexp(1)


def softmax(terms: Array) -> Array:
    return terms.double().softmax(1)


def non_finite(values: Array) -> tuple[bool, bool]:
    missing, infinite = download([values.isnan().any(), values.isinf().any()])
    return bool(missing), bool(infinite)
