"""Rows centred on each component, a piece at a time, with missing cells at their conditional means.

The algebra is that of `kernels.cpu.gaps`. Here rows are grouped by how many cells they lack, so that the blocks of the
precision that a piece needs all have one size and are inverted as a batch, whatever their patterns.
"""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from ellipsa.arrays import Array
from ellipsa.kernels.gpu.transfers import spans, upload
from ellipsa.kernels.interface import Components


class Placed:
    """`Components` on a device."""

    def __init__(self, values: Array, components: Components) -> None:
        self.diagonal = components.diagonal
        self.means, self.whiteners = upload(values, components.means), upload(values, components.whiteners)
        self.log_constants = upload(values, components.log_constants)
        bounds = components.mixture_bounds.tolist()
        self.mixtures = [slice(*pair) for pair in itertools.pairwise(bounds)]
        self.owners = upload(values, np.repeat(np.arange(len(self.mixtures)), np.diff(bounds)))
        # A last row of zeros serves the level -1, a missing category.
        levels = np.zeros((0, len(self.means))) if components.log_levels is None else components.log_levels
        self.log_levels = upload(values, np.pad(levels, ((0, 1), (0, 0))))

    @classmethod
    def of(cls, values: Array, components: Components) -> "Placed":
        if (cls, values.device) not in components.prepared:
            components.prepared[cls, values.device] = cls(values, components)
        return components.prepared[cls, values.device]

    @cached_property
    def precisions(self) -> Array:
        return self.whiteners.square() if self.diagonal else self.whiteners.mT @ self.whiteners


class Gaps(NamedTuple):
    """The m missing cells of each of r rows."""

    columns: Array
    """(r, m)"""
    covariances: Array
    """(K, r, m, m), given the observed cells, or (K, r, m) variances for diagonal components."""
    log_terms: Array
    """(K, r): what turns a filled row's log-density into that of its observed cells."""


class Piece(NamedTuple):
    rows: Any
    """A slice, or a tensor of positions."""
    residuals: Array
    """(K, r, d)"""
    gaps: Gaps | None


def pieces(values: Array, placed: Placed, complete: bool) -> Iterator[Piece]:
    """Pieces that cover every row once. Only missing cells make the host wait for the device."""
    n_components, width = placed.means.shape
    if complete:
        for span in spans(values, n_components * width):
            yield Piece(span, values[span] - placed.means[:, None], None)
        return
    n_missing = values.isnan().sum(1)
    groups = n_missing.argsort(stable=True).split(n_missing.bincount().tolist())
    for size, group in enumerate(groups):
        for span in spans(group, n_components * (width + size * size)):
            cells = values[group[span]]
            residuals = cells - placed.means[:, None]
            yield Piece(group[span], residuals, _condition(residuals, cells.isnan(), size, placed) if size else None)


def _condition(residuals: Array, missing: Array, size: int, placed: Placed) -> Gaps:
    """Fill in `residuals`, each row of which lacks `size` cells."""
    columns = missing.byte().argsort(dim=1, descending=True, stable=True)[:, :size]
    residuals.masked_fill_(missing, 0)
    constant = size * math.log(2 * math.pi) / 2
    if placed.diagonal:
        precisions = placed.precisions[:, columns]
        return Gaps(columns, 1 / precisions, constant - precisions.log().sum(2) / 2)

    lower = torch.linalg.cholesky_ex(placed.precisions[:, columns[:, :, None], columns[:, None]]).L
    identity = torch.eye(size, dtype=lower.dtype, device=lower.device)
    inverse = torch.linalg.solve_triangular(lower, identity, upper=False)
    covariances, places = inverse.mT @ inverse, columns.expand(len(residuals), -1, -1)
    pulls = (residuals @ placed.precisions).gather(2, places)
    residuals.scatter_(2, places, -(covariances * pulls[:, :, None]).sum(3))
    return Gaps(columns, covariances, constant - lower.diagonal(dim1=2, dim2=3).log().sum(2))
