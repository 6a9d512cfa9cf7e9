"""Expectations over quantiles, by adaptive quadrature. They need no scale and miss no narrow peak."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ellipsa.arrays import Floats

_TOLERANCE = 1e-13
_MOST_PANELS = 256
_MOST_ROUNDS = 48
# A tail probability is exp(-depth) / 2. The first panels reach down to 1e-300.
_DEPTHS = np.array([0, 0.5, 1, 2, 4, 7, 11, 16, 24, 36, 54, 80, 120, 180, 270, 400, 550, 690])


def integrate_tail(integrand: Callable[[Floats], Floats], batch_axes: int) -> Floats:
    """The integral of `integrand(q)` for q from 0 to 1/2: infinite where it has not died away by 1e-300.

    `integrand` takes q of shape (m, 1, ...), with `batch_axes` axes of length 1, and returns (m, *batch).
    """
    nodes, weights = _lobatto_rule()

    def panels(starts: Floats, widths: Floats) -> Floats:
        # Just off the median, where an integrand may be singular.
        q = 0.5 * np.exp(-np.maximum(starts[:, None] + widths[:, None] * nodes, 1e-15))
        values = integrand(q.reshape(-1, *(1,) * batch_axes))
        return np.einsum("pn,pn...->p...", q * widths[:, None] * weights, values.reshape(*q.shape, *values.shape[1:]))

    starts, widths = _DEPTHS[:-1], np.diff(_DEPTHS)
    estimates = panels(starts, widths)
    size, deepest = abs(estimates).sum(axis=0), estimates[-1]
    total: Any = 0.0
    for _ in range(_MOST_ROUNDS):
        starts, widths = np.concatenate([starts, starts + widths / 2]), np.tile(widths / 2, 2)
        halves = panels(starts, widths)
        errors = abs(np.add(*np.split(halves, 2)) - estimates)
        unsettled = np.tile((errors > _TOLERANCE * size).reshape(len(errors), -1).any(axis=1), 2)
        total = total + halves[~unsettled].sum(axis=0)
        starts, widths, estimates = starts[unsettled], widths[unsettled], halves[unsettled]
        if not 0 < len(starts) <= _MOST_PANELS:  # so many are rounding noise, which splitting does not cure
            break
    return np.where(abs(deepest) > 1e-4 * size, np.copysign(np.inf, deepest), total + estimates.sum(axis=0))


@functools.cache
def _lobatto_rule() -> tuple[Floats, Floats]:
    """Eleven points on [0, 1]. With points at the ends, no jump of the integrand can hide beside one."""
    legendre = np.polynomial.Legendre.basis(10)
    nodes = np.concatenate([[-1.0], legendre.deriv().roots(), [1.0]])
    weights = 1 / legendre(nodes) ** 2
    return (nodes + 1) / 2, weights / weights.sum()


@functools.cache
def gauss_rule(count: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2
