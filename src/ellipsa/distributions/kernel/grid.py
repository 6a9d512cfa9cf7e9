"""A kernel density on a regular grid: the points are binned finely and convolved with the kernel by FFT."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.errors import EllipsaError, require_count
from ellipsa.kernels.cpu.binning import linear_bins
from ellipsa.kernels.threads import ordered_map
from ellipsa.linalg.checks import finite_array

# Bins to one kernel sd, by the number of columns. The error falls with its square.
_FINENESS = {1: 64, 2: 8}
_MOST_BINS = 2**23
_MOST_NODES = 10_000_000
_SPAN_ROWS = 2**17
# A bin costs about as much as this many exact kernel terms.
_TERMS_PER_BIN = 100


class Footprint(NamedTuple):
    """One kernel, centred on zero."""

    log_density: Callable[[Floats], Floats]
    reach: Floats
    """(d,): how far it extends along each column."""
    width: Floats
    """(d,): its sd along each column with the others held fixed."""


def grid_axes(points: Floats, margin: Floats, n: Any, lower: Any, upper: Any) -> list[Floats]:
    """Evenly spaced values along each column, by default to `margin` beyond the points."""
    width = points.shape[1]
    if any(np.shape(each) not in ((), (width,)) for each in (n, lower, upper)):
        raise EllipsaError(f"Give n, lower and upper each as one number, or as one for each of the {width} columns.")
    sizes = np.broadcast_to(n, width).tolist()
    for size in sizes:
        require_count("n", size, least=2)
    if math.prod(sizes) > _MOST_NODES:
        raise EllipsaError(f"A grid is limited to {_MOST_NODES:,} points. Lower n, or take a marginal first.")
    if lower is None or upper is None:
        spans = (points[start : start + _SPAN_ROWS].T for start in range(0, len(points), _SPAN_ROWS))
        extents = np.array(list(ordered_map(lambda span: [(each.min(), each.max()) for each in span], spans)))
        lower = extents.min(axis=(0, 2)) - margin if lower is None else lower
        upper = extents.max(axis=(0, 2)) + margin if upper is None else upper
    starts, stops, _ = np.broadcast_arrays(finite_array("lower", lower), finite_array("upper", upper), margin)
    if not (starts < stops).all():
        raise EllipsaError(f"The grid would run from {starts} to {stops}. Give lower below upper.")
    return list(map(np.linspace, starts, stops, sizes))


def nodes_of(axes: Sequence[Floats]) -> Floats:
    """(n1 * ... * nd, d): every combination of the axes' values, with the last changing fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def binned_density(points: Floats, weights: Floats | None, kernel: Footprint, axes: Sequence[Floats]) -> Floats | None:
    """The density at `nodes_of(axes)`, or None where exact sums are the quicker way or the only accurate one."""
    if len(axes) not in _FINENESS:
        return None
    sizes = np.array([len(axis) for axis in axes])
    spacing = np.array([axis[-1] - axis[0] for axis in axes]) / (sizes - 1)
    refinement = np.ceil(spacing / kernel.width * _FINENESS[len(axes)])
    step = spacing / refinement
    margin = np.ceil(kernel.reach / step) + 1
    shape = (sizes - 1) * refinement + 1 + 2 * margin
    if math.prod(shape.tolist()) > min(_MOST_BINS, len(points) * int(sizes.prod()) / _TERMS_PER_BIN):
        return None

    lower = np.array([axis[0] for axis in axes]) - margin * step
    bins = linear_bins(points, weights, lower, step, tuple(map(int, shape)))
    offsets = [np.arange(-count, count + 1) * size for count, size in zip(margin, step, strict=True)]
    log_stencil = kernel.log_density(nodes_of(offsets)).reshape([len(each) for each in offsets])
    stencil = np.exp(log_stencil - log_stencil.max())
    smoothed = _convolved(bins, stencil / stencil.sum())
    # The transform wraps around, but only onto the margins.
    kept = tuple(map(slice, (2 * margin).astype(int), bins.shape, refinement.astype(int)))
    total = len(points) if weights is None else weights.sum()
    return np.maximum(smoothed[kept], 0).ravel() / total / step.prod()


def _convolved(bins: Floats, stencil: Floats) -> Floats:
    from scipy import fft

    shape = [fft.next_fast_len(size, real=True) for size in bins.shape]
    return fft.irfftn(fft.rfftn(bins, shape) * fft.rfftn(stencil, shape), shape)
