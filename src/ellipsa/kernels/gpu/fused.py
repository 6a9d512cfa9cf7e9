"""Launches the Triton kernels, for complete rows of at most `switch.WIDEST` columns."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
import torch
import triton

from ellipsa.arrays import Array, Floats
from ellipsa.kernels.gpu import programs
from ellipsa.kernels.gpu.dense import DeviceSums
from ellipsa.kernels.gpu.pieces import Placed
from ellipsa.kernels.gpu.transfers import spans, upload, zeros
from ellipsa.kernels.interface import Components

LAUNCH_OPTIONS = {"num_stages": 2, "enable_fp_fusion": True}
# Enough programs to fill a large card several times over. A fixed number keeps the order of the sums fixed.
_PROGRAMS = 4096
# Tiles that are summed in float32 before their sum joins a float64 total.
_RUN = 16
# float32 serves components whose squares it can hold, and whose columns are not close to determining each other.
_SINGLE_RANGE, _SINGLE_CONDITION = 1e12, 30


class Packed(NamedTuple):
    """`Components` as `programs.log_densities` takes them."""

    centres: Array
    whiteners: Array
    log_constants: Array
    bounds: Array


def log_mixtures(values: Array, components: Components) -> Array:
    packed, offset = _packed(values, components)
    return _log_densities(values, packed, keep_joints=False)[1].add_(offset).T


def add_expectation(values: Array, weights: Array, components: Components, sums: DeviceSums) -> Array:
    """Add the E-step's sums under `weights` (g, n), and return the (g, n) log-densities."""
    (packed, offset), owners = _packed(values, components), Placed.of(values, components).owners
    totals = zeros(values, *weights.shape)
    for span in spans(values, len(owners)):
        joints, own = _log_densities(values[span], packed, keep_joints=True)
        _add_moments(values[span], weights[:, span], packed.centres, owners, sums, (joints, own))
        totals[:, span] = own
    return totals.add_(offset)


def add_weighted_sums(values: Array, weights: Array, centres: Floats, sums: DeviceSums) -> None:
    """In float64, since nothing is known of the rows' scale. `weights` is (K, n)."""
    owners = torch.arange(len(centres), device=values.device)
    _add_moments(values, weights, _centres(values, centres, np.float64), owners, sums, None)


def gaussian_sums(queries: Array, columns: Array, log_weights: Array) -> Array:
    sums, by_column = zeros(queries, len(queries)), queries.T.double().contiguous()
    arguments = (by_column, len(queries), columns, log_weights, len(log_weights), len(columns), sums)
    _launch(programs.gaussian_sums, (triton.cdiv(len(queries), 128),), *arguments, QUERIES=128, POINTS=16)
    return sums


def _launch(program: Any, grid: tuple[int, ...], rows: Array, *arguments: Any, **options: Any) -> None:
    # Triton launches on the current card, which need not be the one that holds the rows.
    with torch.cuda.device(rows.device) if rows.is_cuda else contextlib.nullcontext():
        program[grid](rows, *arguments, **options, **LAUNCH_OPTIONS)


def _log_densities(values: Array, packed: Packed, keep_joints: bool) -> tuple[Array, Array]:
    padded = packed.centres.shape[2]
    tiling = {"ROWS": 64, "WIDTH": padded, "num_warps": max(4, padded // 8)}
    joints = packed.centres.new_empty(len(packed.centres), len(values) if keep_joints else 1)
    totals = zeros(values, len(packed.bounds) - 1, len(values))
    grid = triton.cdiv(len(values), tiling["ROWS"]), len(totals)
    _launch(programs.log_densities, grid, *_strided(values), *packed, joints, totals, KEEP_JOINTS=keep_joints, **tiling)
    return joints, totals


def _add_moments(
    values: Array, weights: Array, centres: Array, owners: Array, sums: DeviceSums, logs: tuple[Array, Array] | None
) -> None:
    """`logs` is the joints and totals of an E-step, whose responsibilities then multiply the weights."""
    (n_centres, _, padded), width = centres.shape, values.shape[1]
    # Warps share out the (d, d) product, so a narrow one has work for only a few.
    tiling = {"ROWS": 32, "WIDTH": padded, "num_warps": padded // 8}
    n_shares = min(triton.cdiv(len(values), _RUN * tiling["ROWS"]), triton.cdiv(_PROGRAMS, n_centres))
    partials = [zeros(values, n_shares, n_centres, *[padded] * axes) for axes in range(3)]
    arguments = (*_strided(values), centres, weights, *weights.stride(), owners, *(logs or (None, None)), *partials)
    _launch(programs.moments, (n_centres, n_shares), *arguments, RUN=_RUN, RESPONSIBLE=logs is not None, **tiling)
    counts, first, second = (each.sum(0) for each in partials)
    second = second[:, :width, :width]
    sums.counts.add_(counts)
    sums.first.add_(first[:, :width])
    sums.second.add_(second if sums.second.ndim == 3 else second.diagonal(dim1=1, dim2=2))


def _strided(values: Array) -> tuple[Any, ...]:
    return values, len(values), *values.stride(), values.shape[1]


def _packed(values: Array, components: Components) -> tuple[Packed, float]:
    """Also what has been taken off the log constants, which grow with the units and would cost float32 its digits."""
    key = Packed, values.device, values.dtype
    if key not in components.prepared:
        whiteners, width = components.whiteners, values.shape[1]
        whiteners = whiteners[:, None] * np.eye(width) if components.diagonal else whiteners
        kind = np.float32 if values.dtype == torch.float32 and _suits_single(whiteners) else np.float64
        centres, offset = _centres(values, components.means, kind), float(components.log_constants.max())
        margin = (0, centres.shape[2] - width)
        padded = np.pad(whiteners.mT, ((0, 0), margin, margin))
        rest = padded.astype(kind), (components.log_constants - offset).astype(kind), components.mixture_bounds
        components.prepared[key] = Packed(centres, *(upload(values, each) for each in rest)), offset
    return components.prepared[key]


def _suits_single(whiteners: Floats) -> bool:
    scales = whiteners.diagonal(axis1=1, axis2=2)
    if not 1 / _SINGLE_RANGE < scales.min() <= scales.max() < _SINGLE_RANGE:
        return False
    sds = np.linalg.norm(np.linalg.inv(whiteners), axis=2)
    return bool(np.abs(whiteners * sds[:, None]).max() < _SINGLE_CONDITION)


def _centres(values: Array, centres: Floats, kind: Any) -> Array:
    """(K, 2, padded width): each centre rounded to `kind`, and what that rounding left out."""
    width = centres.shape[1]
    parts = np.zeros((len(centres), 2, max(16, triton.next_power_of_2(width))), kind)
    parts[:, 0, :width] = centres
    parts[:, 1, :width] = centres - parts[:, 0, :width]
    return upload(values, parts)
