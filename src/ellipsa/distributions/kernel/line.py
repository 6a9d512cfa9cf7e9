"""Tails, quantiles and expectations of a kernel density over one column."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.kernel.shapes import SHAPES
from ellipsa.distributions.numerics.quadrature import gauss_rule
from ellipsa.distributions.univariate import Continuous
from ellipsa.kernels.cpu import normal
from ellipsa.kernels.cpu.lanes import elementwise
from ellipsa.kernels.threads import for_each_span

_PAIRS_PER_SPAN = 2**16
_NEAR_UNDERFLOW = 1e-280
_MOST_CORNERS = 8192


class KernelLine(Continuous):
    """A `KernelDensity` of one column, seen as a distribution on the number line. It is never stored."""

    density: Any

    def mean(self) -> Any:
        return self.density.mean()

    def var(self) -> Any:
        return self.density.var()

    def mode(self) -> Any:
        return self.density.mode()

    def support(self) -> tuple[Any, Any]:
        reach = np.inf if self.density.kernel == "gaussian" else self._unit
        return self._points.min() - reach, self._points.max() + reach

    @property
    def _points(self) -> Floats:
        return self.density.points[:, 0]

    @property
    def _unit(self) -> float:
        return self.density.bandwidth[0] * SHAPES[self.density.kernel].unit

    @cached_property
    def _middle(self) -> float:
        """Each tail holds at most three quarters on its own side of this."""
        return float(np.quantile(self._points, 0.5, weights=self.density.shares, method="inverted_cdf"))

    def _logpdf(self, x: Floats) -> Floats:
        finite = np.isfinite(x)
        result = np.where(np.isnan(x), np.nan, -np.inf)
        result[finite] = self.density.log_density(x[finite][:, None])
        return result

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        flat, nearer = x.ravel(), np.empty(x.size)
        units = np.where(flat < self._middle, self._unit, -self._unit)

        def fill(span: slice) -> None:
            with np.errstate(all="ignore"):
                nearer[span] = self._log_mass((flat[span, None] - self._points) / units[span, None])

        for_each_span(fill, len(flat), 1 + _PAIRS_PER_SPAN // len(self._points))
        farther = np.log1p(-np.exp(nearer))
        below, above = np.where(units > 0, [nearer, farther], [farther, nearer])
        return below.reshape(x.shape), above.reshape(x.shape)

    def _log_mass(self, offsets: Floats) -> Floats:
        """(n,): the log of the mass below offsets (n, m) from each point."""
        masses = SHAPES[self.density.kernel].cdf(offsets) @ self.density.shares
        logs, faint = np.log(masses), masses < _NEAR_UNDERFLOW
        if self.density.kernel == "gaussian" and faint.any():
            terms = elementwise(normal.logcdf, offsets[faint], 0.0, 1.0) + np.log(self.density.shares)
            logs[faint] = np.logaddexp.reduce(terms, axis=1)
        return logs

    def _expect(self, f: Callable[[Floats], Floats], batch_axes: int) -> Floats:
        """Gauss's rule on panels a fraction of the kernel wide, wherever there is mass."""
        compact = self.density.kernel != "gaussian"
        panel = self._unit / (32 if compact else 2)
        reach = math.ceil(SHAPES[self.density.kernel].reach * self._unit / panel)
        cells = np.unique(np.floor((self._points - self._middle) / panel))
        edges = self._middle + panel * np.unique(cells[:, None] + np.arange(-reach, reach + 2))
        if compact and 2 * len(self._points) <= _MOST_CORNERS:
            edges = np.union1d(edges, self._points[:, None] + [-self._unit, self._unit])
        nodes, weights = gauss_rule(8)
        widths = np.diff(edges)[:, None]
        x = edges[:-1, None] + widths * nodes
        masses = np.exp(self._logpdf(x) + np.log(widths * weights))
        held = masses > 0
        return np.asarray(masses[held] @ f(x[held]) / masses.sum())
