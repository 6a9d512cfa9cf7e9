"""Sums of kernels over many points, in float64."""

import math

import numpy as np
import torch

from ellipsa.arrays import Array
from ellipsa.kernels.gpu.switch import fused_for
from ellipsa.kernels.gpu.transfers import spans, upload, zeros
from ellipsa.kernels.interface import KernelPoints

# |q - p|**2 expands into one matrix product, at an error of |p|**2 epsilons. Up to this |p|**2 that is about 1e-12.
_FARTHEST_EXPANDED = 1e4


def kernel_sums(queries: Array, points: KernelPoints, kernel: str) -> Array:
    if queries.device not in points.prepared:
        near = np.square(points.values).sum(axis=1).max() <= _FARTHEST_EXPANDED
        placed = upload(queries, points.values.T), upload(queries, np.log(points.weights))
        points.prepared[queries.device] = *placed, near
    columns, log_weights, near = points.prepared[queries.device]
    if kernel == "gaussian" and (fused := fused_for(queries)):
        return fused.gaussian_sums(queries, columns, log_weights)

    expanded = torch.cat([columns, -columns.square() / 2]) if kernel == "gaussian" and near else None
    sums = zeros(queries, len(queries))
    for span in spans(queries, len(log_weights)):
        cells = queries[span].double()
        observed = ~cells.isnan()
        cells = cells.where(observed, 0)
        if expanded is None:
            sums[span] = _by_column(cells, observed, columns, log_weights, kernel).logsumexp(1)
        else:
            own = cells.square().sum(1) / 2
            terms = torch.addmm(log_weights, torch.cat([cells, observed], 1), expanded)
            sums[span] = torch.where(own < math.inf, terms.logsumexp(1) - own, -math.inf)
    return sums


def _by_column(cells: Array, observed: Array, columns: Array, log_weights: Array, kernel: str) -> Array:
    """(r, m): the log of each weight times its profile."""
    terms = log_weights.repeat(len(cells), 1)
    for own, seen, column in zip(cells.T, observed.T, columns, strict=True):
        offsets = (own[:, None] - column).mul_(seen[:, None])
        if kernel == "gaussian":
            terms.addcmul_(offsets, offsets, value=-0.5)
        elif kernel == "box":
            terms.masked_fill_(offsets.abs_() > 1, -math.inf)
        else:
            terms += offsets.square_().clamp_(max=1).neg_().log1p_()
    return terms
