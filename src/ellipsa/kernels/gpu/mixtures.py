"""Densities of Gaussian components, and the E-step, in float64."""

from collections.abc import Callable

import torch

from ellipsa.arrays import Array
from ellipsa.kernels.gpu.dense import DeviceSums, symmetric_sums, weights_by
from ellipsa.kernels.gpu.pieces import Gaps, Piece, Placed, pieces
from ellipsa.kernels.gpu.switch import fused_for
from ellipsa.kernels.gpu.transfers import download, zeros
from ellipsa.kernels.interface import Components, Expectation


def squared_distances(values: Array, components: Components) -> Array:
    return _evaluated(values, components, len(components.means), _distances)


def log_joints(values: Array, components: Components, levels: Array | None = None) -> Array:
    return _evaluated(values, components, len(components.means), lambda piece, placed: _joints(piece, placed, levels))


def log_mixtures(values: Array, components: Components, levels: Array | None = None) -> Array:
    if (fused := fused_for(values)) and _without(levels) and not values.isnan().any():
        return fused.log_mixtures(values, components)
    count = len(components.mixture_bounds) - 1
    return _evaluated(values, components, count, lambda piece, placed: _totals(_joints(piece, placed, levels), placed))


def expectation(
    values: Array, weights: Array | None, components: Components, levels: Array | None = None
) -> tuple[Expectation, Array]:
    """Rows are first taken to be complete, since asking would make the host wait for the device a second time."""
    complete = Gaps not in components.prepared
    summaries, totals = gather_expectation(values, weights, components, levels, complete)
    missing, logliks, level_counts, *sums = download([values.isnan().any(), *summaries])
    if missing and complete:
        components.prepared[Gaps] = True
        return expectation(values, weights, components, levels)
    return Expectation(logliks, symmetric_sums(*sums), level_counts), totals


def gather_expectation(
    values: Array, weights: Array | None, components: Components, levels: Array | None, complete: bool
) -> tuple[list[Array], Array]:
    """On the device: [logliks, level counts, counts, first, second], and each row's (n, g) log-densities."""
    placed, n_components = Placed.of(values, components), len(components.means)
    weights = weights_by(len(placed.mixtures), values, weights)
    sums, level_counts = DeviceSums.empty(values, n_components, placed.diagonal), torch.zeros_like(placed.log_levels)
    if complete and _without(levels) and (fused := fused_for(values)):
        totals = fused.add_expectation(values, weights, components, sums)
    else:
        totals = zeros(values, len(placed.mixtures), len(values))
        for piece in pieces(values, placed, complete):
            joints = _joints(piece, placed, levels)
            totals[:, piece.rows] = own = _totals(joints, placed)
            # A row too far out for any component to give it a density is in none.
            shares = (joints - own[placed.owners]).exp().nan_to_num(0.0) * weights[:, piece.rows][placed.owners]
            sums.add(piece.residuals, shares)
            if piece.gaps is not None:
                _add_gap_covariances(piece.gaps, shares, sums.second)
            for column in () if levels is None else levels[piece.rows].T:
                level_counts.index_put_((column,), shares.T, accumulate=True)
    logliks = torch.where(weights > 0, weights * totals, 0).sum(1)
    return [logliks, level_counts[:-1], *sums], totals.T


def missing_cells(values: Array, components: Components) -> tuple[Array, Array]:
    placed, n_missing = Placed.of(values, components), values.isnan().sum(1)
    firsts = n_missing.cumsum(0) - n_missing
    means, variances = zeros(values, 2, int(n_missing.sum()), len(placed.means))
    for rows, residuals, gaps in pieces(values, placed, complete=False):
        if gaps is not None:
            places = firsts[rows, None] + torch.arange(gaps.columns.shape[1], device=values.device)
            fills = residuals.gather(2, gaps.columns.expand(len(residuals), -1, -1)) + placed.means[:, gaps.columns]
            spreads = gaps.covariances if placed.diagonal else gaps.covariances.diagonal(dim1=2, dim2=3)
            means[places], variances[places] = fills.permute(1, 2, 0), spreads.permute(1, 2, 0)
    return means, variances


def _without(levels: Array | None) -> bool:
    return levels is None or not levels.numel()


def _evaluated(values: Array, components: Components, width: int, compute: Callable[[Piece, Placed], Array]) -> Array:
    placed, out = Placed.of(values, components), zeros(values, len(values), width)
    for piece in pieces(values, placed, complete=not values.isnan().any()):
        out[piece.rows] = compute(piece, placed).T
    return out


def _distances(piece: Piece, placed: Placed) -> Array:
    """(K, r)"""
    white = piece.residuals * placed.whiteners[:, None] if placed.diagonal else piece.residuals @ placed.whiteners.mT
    return white.square_().sum(2)


def _joints(piece: Piece, placed: Placed, levels: Array | None) -> Array:
    """(K, r)"""
    joints = placed.log_constants[:, None] - _distances(piece, placed) / 2
    if piece.gaps is not None:
        joints += piece.gaps.log_terms
    for column in () if levels is None else levels[piece.rows].T:
        joints += placed.log_levels[column].T
    return joints


def _totals(joints: Array, placed: Placed) -> Array:
    """(g, r)"""
    return torch.stack([joints[mixture].logsumexp(0) for mixture in placed.mixtures])


def _add_gap_covariances(gaps: Gaps, shares: Array, second: Array) -> None:
    # Unlike `index_add_`, `index_put_` adds in a fixed order on a card, so a fit repeats exactly.
    if second.ndim == 2:
        places, terms = gaps.columns, gaps.covariances * shares[:, :, None]
    else:
        places = gaps.columns[:, :, None] * second.shape[1] + gaps.columns[:, None]
        terms = gaps.covariances * shares[:, :, None, None]
    second.flatten(1).T.index_put_((places.flatten(),), terms.flatten(1).T, accumulate=True)
