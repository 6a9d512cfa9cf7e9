"""The E-step for wide rows, most of which are far from most components.

A whitener is lower triangular, so a row's first m cells give a lower bound on its distance, for (m / d)**2 of the work.
Where that bound already makes a responsibility negligible, the rest of the distance is never computed.
"""

import math

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu import dense, mixtures
from ellipsa.kernels.interface import Components, Expectation, Sums

_FEWEST_COLUMNS, _FEWEST_ROWS, _FEWEST_COMPONENTS = 80, 1024, 3
_MARGIN = -math.log(mixtures.NEGLIGIBLE)
# So many rows show which share of the columns prunes best, and whether that leaves little enough of the work.
_PROBED_ROWS, _SHARES, _MOST_WORK = 32, (1 / 8, 1 / 4, 1 / 2), 0.6


def log_mixtures(values: Floats, components: Components, levels: Integers | None = None) -> Floats:
    joints = _pruned_joints(values, components)
    return mixtures.log_mixtures(values, components, levels) if joints is None else dense.logsumexp(joints)[:, None]


def expectation(
    values: Floats, weights: Floats | None, components: Components, levels: Integers | None = None
) -> tuple[Expectation, Floats]:
    joints = _pruned_joints(values, components)
    if joints is None:
        return mixtures.expectation(values, weights, components, levels)
    totals, shares = dense.logsumexp(joints), dense.softmax(joints)
    weights = np.ones(len(values)) if weights is None else weights.reshape(len(values))
    parts = []
    for own, mean in zip(shares.T, components.means, strict=True):
        rows = np.flatnonzero(own > mixtures.NEGLIGIBLE)
        parts.append(dense.weighted_sums(values[rows], own[rows] * weights[rows], mean[None]))
    sums = Sums(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("counts", "first", "second")))
    return Expectation(np.array([weights @ totals]), sums, np.empty((0, len(parts)))), totals[:, None]


def _pruned_joints(values: Floats, components: Components) -> Floats | None:
    """(n, K): log joints, with an upper bound in place of each negligible one. None where pruning does not pay."""
    count, width = components.means.shape
    if width < _FEWEST_COLUMNS or len(values) < _FEWEST_ROWS or count < _FEWEST_COMPONENTS:
        return None
    if components.diagonal or components.log_levels is not None or len(components.mixture_bounds) > 2:
        return None
    share = _best_share(values[:: len(values) // _PROBED_ROWS], components)
    if share is None or any(dense.non_finite(values)):
        return None
    joints = _bounds(values, components, share)
    likeliest = joints.argmax(axis=1)[:, None] == np.arange(count)
    _complete(values, components, likeliest, joints)
    known = joints[likeliest]
    if not np.isfinite(known).all():
        return None
    _complete(values, components, ~likeliest & (joints > known[:, None] - _MARGIN), joints)
    return joints


def _best_share(probe: Floats, components: Components) -> float | None:
    cut = mixtures.log_joints(probe, components).max(axis=1, keepdims=True) - _MARGIN
    work = {share: share**2 + (_bounds(probe, components, share) > cut).mean() for share in _SHARES}
    return min(work, key=work.__getitem__) if min(work.values()) < _MOST_WORK else None


def _bounds(values: Floats, components: Components, share: float) -> Floats:
    width = int(share * values.shape[1])
    leading = _part(components, 0, len(components.means), width)
    return components.log_constants - 0.5 * mixtures.squared_distances(values[:, :width], leading)


def _complete(values: Floats, components: Components, wanted: Booleans, joints: Floats) -> None:
    for k in np.flatnonzero(wanted.any(axis=0)).tolist():
        rows = np.flatnonzero(wanted[:, k])
        joints[rows, k] = mixtures.log_joints(values[rows], _part(components, k, k + 1, values.shape[1]))[:, 0]


def _part(components: Components, first: int, stop: int, width: int) -> Components:
    """Some of the components, over their leading columns."""
    key, some = (_part, first, stop, width), slice(first, stop)
    if key not in components.prepared:
        means, whiteners = components.means[some, :width], components.whiteners[some, :width, :width]
        components.prepared[key] = Components(components.log_weights[some], means, whiteners)
    return components.prepared[key]
