"""The row primitives for NumPy arrays. `ellipsa.kernels.interface.Primitives` documents them."""

from ellipsa.kernels.cpu.dense import affine, logsumexp, non_finite, softmax, weighted_sums
from ellipsa.kernels.cpu.kernel_sums import kernel_sums
from ellipsa.kernels.cpu.mixtures import log_joints, missing_cells, squared_distances
from ellipsa.kernels.cpu.pruning import expectation, log_mixtures

__all__ = [
    "affine",
    "expectation",
    "kernel_sums",
    "log_joints",
    "log_mixtures",
    "logsumexp",
    "missing_cells",
    "non_finite",
    "softmax",
    "squared_distances",
    "weighted_sums",
]
