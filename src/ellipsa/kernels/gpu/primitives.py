"""The row primitives for tensors. `ellipsa.kernels.interface.Primitives` documents them.

Rows may be float32 or float64. Every result is float64.
"""

from ellipsa.kernels.gpu.dense import affine, logsumexp, non_finite, softmax, weighted_sums
from ellipsa.kernels.gpu.kernel_sums import kernel_sums
from ellipsa.kernels.gpu.mixtures import (
    expectation,
    log_joints,
    log_mixtures,
    missing_cells,
    squared_distances,
)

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
