"""The average of one kernel on each of many points."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, ColumnKey, Floats, Seed, TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.gaussian_set import observed_patterns, per_row
from ellipsa.distributions.kernel.grid import Footprint, binned_density, grid_axes, nodes_of
from ellipsa.distributions.kernel.line import KernelLine
from ellipsa.distributions.kernel.shapes import SHAPES
from ellipsa.distributions.multivariate import Multivariate
from ellipsa.errors import EllipsaError, require_count
from ellipsa.kernels.interface import KernelPoints
from ellipsa.linalg.covariance import Covariance, Diagonal, covariance_of, reciprocal
from ellipsa.tables.schema import Schema

_ENTROPY_DRAWS = 2**14
_MODE_CANDIDATES, _MODE_STARTS = 2048, 8


class KernelDensity(Multivariate):
    """f(x) = sum of w_i K(x - x_i), for weights that sum to one and a kernel K of mean zero. `fit.kde` makes one.

    The box and Epanechnikov kernels are products over columns, of half-width sqrt(3) and sqrt(5) sds. Methods that
    take a table marginalise its missing cells. With one column, summaries are numbers and draws are flat.
    """

    points: Floats
    """(m, d)"""
    weights: Floats | None
    """(m,): positive, or None for equal weights."""
    bandwidth: Floats
    """(d,): the kernel's sd along each column. Zero for a constant column, whose other values have no density."""
    correlation: Floats | None
    """(d, d): the kernel's correlation, or None where it lies along the axes."""
    kernel: str
    schema: Schema

    def __repr__(self) -> str:
        names = f", names={self.schema.names}" if self.schema.named and self.dim <= 24 else ""
        with np.printoptions(precision=6, threshold=24, edgeitems=2):
            return (
                f"KernelDensity({len(self.points):,} points, kernel={self.kernel!r}, bandwidth={self.bandwidth}{names})"
            )

    @property
    def dim(self) -> int:
        """The number of columns."""
        return len(self.bandwidth)

    @cached_property
    def shares(self) -> Floats:
        """(m,): the weights, scaled to sum to one."""
        if self.weights is None:
            return np.broadcast_to(1 / len(self.points), len(self.points))
        relative = self.weights / self.weights.max()
        return relative / relative.sum()

    def logpdf(self, X: TableLike) -> Any:
        """(n,): the log-density of each row's observed cells, exact however far out."""
        return per_row(X, self.schema, lambda block: self.log_density(block.values, block.complete))

    def log_density(self, values: Array, complete: bool = True) -> Array:
        """`logpdf` of one block of checked rows, (n, d), on any device."""
        if self.correlation is not None and not complete:
            host = np.asarray(kernels.to_host(values), dtype=np.float64)
            result = np.zeros(len(host))
            for rows, columns in observed_patterns(host):
                result[rows] = self.marginal(columns).log_density(host[np.ix_(rows, columns)])
            return kernels.beside(values, result)

        sums = kernels.on(values).kernel_sums(self._whitened(values), self._white_points, self.kernel)
        sums -= self._log_volumes.sum()
        if not complete:
            sums += (kernels.namespace(values).isnan(values) * kernels.beside(values, self._log_volumes)).sum(1)
        if not self.bandwidth.all():
            constant = np.flatnonzero(self.bandwidth == 0).tolist()
            sums[(abs(values[:, constant] - kernels.beside(values, self.points[0, constant])) > 0).any(1)] = -math.inf
        return sums

    @cached_property
    def _tilt(self) -> Covariance:
        return Diagonal(np.ones(self.dim)) if self.correlation is None else covariance_of(self.correlation)

    @cached_property
    def _units(self) -> Floats:
        return self.bandwidth * SHAPES[self.kernel].unit

    @cached_property
    def _log_volumes(self) -> Floats:
        """(d,): each column's share of the log of the volume under the profile."""
        lengths = self._units * (1 if self.correlation is None else self._tilt.factor().diagonal())
        return np.log(np.where(lengths > 0, lengths * SHAPES[self.kernel].area, 1))

    @cached_property
    def _centre(self) -> Floats:
        """A point in the bulk. Distances lose no digits about it, however far the data lie from zero."""
        spaced = self.points[:: 1 + len(self.points) // 32]
        return np.sort(spaced, axis=0)[len(spaced) // 2]

    def _whitened(self, values: Array) -> Array:
        if self.correlation is not None:
            return kernels.on(values).affine(values, self._centre, self._tilt.whitener() * reciprocal(self._units))
        units = np.where(self._units > 0, self._units, np.inf)
        with np.errstate(over="ignore"):
            return (values - kernels.beside(values, self._centre)) / kernels.beside(values, units)

    @cached_property
    def _white_points(self) -> KernelPoints:
        return KernelPoints(self._whitened(self.points), self.shares)

    def grid(self, n: Any = 512, lower: Any = None, upper: Any = None) -> tuple[Floats, Floats]:
        """Evenly spaced points, `n` along each column, and the density at them.

        The points are (n,) for one column, and otherwise (n ** d, d) with the last column changing fastest. They
        cover all the mass unless `lower` or `upper` is given. A long table of one or two columns is binned and
        convolved, which moves a Gaussian kernel's density by under 4e-5 or 4e-3 of one kernel's peak.
        """
        self._require_spread("grid")
        reach = SHAPES[self.kernel].reach * self._units
        if self.correlation is not None and self.kernel != "gaussian":
            reach = reach * np.abs(self._tilt.factor()).sum(axis=1)
        axes = grid_axes(self.points, reach / 2 if self.kernel == "gaussian" else reach, n, lower, upper)
        one = self._replace(points=np.zeros((1, self.dim)), weights=None)
        widths = self.bandwidth / (1 if self.correlation is None else np.sqrt(self._tilt.precision().diagonal()))
        density = binned_density(self.points, self.weights, Footprint(one.log_density, reach, widths), axes)
        nodes = nodes_of(axes)
        return axes[0] if self.dim == 1 else nodes, self.pdf(nodes) if density is None else density

    def sample(self, n: int, rng: Seed = None) -> Floats:
        """(n, d) draws, or (n,) for one column."""
        require_count("n", n, least=0)
        draws = self._drawn(n, parameters.generator(rng))
        return draws[:, 0] if self.dim == 1 else draws

    def _drawn(self, n: int, rng: np.random.Generator) -> Floats:
        chosen = rng.choice(len(self.points), n, p=None if self.weights is None else self.shares)
        return self.points[chosen] + self._tilt.unwhiten(SHAPES[self.kernel].draw(rng, (n, self.dim))) * self._units

    def marginal(self, columns: ColumnKey | Iterable[ColumnKey]) -> Self:
        """The kernel density of these columns alone, in this order."""
        keys = columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
        kept = [self.schema.position(key) for key in keys]  # type: ignore[arg-type]
        if not kept or len(set(kept)) < len(kept):
            raise EllipsaError("Give at least one column, and name each once.")
        if kept == list(range(self.dim)):
            return self
        if self.correlation is not None and self.kernel != "gaussian":
            raise EllipsaError(
                f"A tilted {self.kernel} kernel has no marginal of its own shape, so it cannot leave columns or cells "
                "out. Use the Gaussian kernel, or give one sd per column."
            )
        return self._replace(
            points=self.points[:, kept],
            bandwidth=self.bandwidth[kept],
            correlation=None if self.correlation is None or len(kept) == 1 else self.correlation[np.ix_(kept, kept)],
            schema=self.schema.select(kept) if self.schema.named else Schema.of_numbers(len(kept)),
            fit_info=None,
        )

    def mean(self) -> Any:
        return self._per_column(self._centre + self.shares @ (self.points - self._centre))

    def var(self) -> Any:
        """The points' variance plus the kernel's."""
        return self._per_column(self.shares @ (self.points - self.mean()) ** 2 + self.bandwidth**2)

    def cov(self) -> Floats:
        """(d, d): the points' covariance plus the kernel's."""
        scaled = (self.points - self.mean()) * np.sqrt(self.shares)[:, None]
        return scaled.T @ scaled + self._tilt.dense() * np.outer(self.bandwidth, self.bandwidth)

    def mode(self) -> Any:
        """The highest peak that a climb from the densest points reaches."""
        candidates = self.points[:: 1 + len(self.points) // _MODE_CANDIDATES]
        peaks = candidates[np.argsort(-self.log_density(candidates))[:_MODE_STARTS]]
        axes = self._tilt.factor().T * self.bandwidth
        moves, strides = np.vstack([np.zeros(self.dim), axes, -axes]), np.ones(len(peaks))
        while strides.max() > 1e-8:
            trials = peaks[:, None] + strides[:, None, None] * moves
            best = self.log_density(trials.reshape(-1, self.dim)).reshape(len(peaks), -1).argmax(axis=1)
            peaks, strides = trials[np.arange(len(peaks)), best], np.where(best == 0, strides / 2, strides)
        return self._per_column(peaks[self.log_density(peaks).argmax()])

    def entropy(self) -> float:
        """In nats: by quadrature for one column, and otherwise from 16,384 fixed draws, good to about 0.01 sqrt(d)."""
        if self.dim == 1:
            return float(self.line.entropy())
        return -float(self.log_density(self._drawn(_ENTROPY_DRAWS, np.random.default_rng(0))).mean())

    def _as_line(self) -> KernelLine:
        self._require_spread("CDF")
        return KernelLine(self)

    def _require_spread(self, wanted: str) -> None:
        if not self.bandwidth.all():
            name = self.schema.names[self.bandwidth.argmin()]
            raise EllipsaError(f"Column {name} is constant, so there is no {wanted}. Take the marginal of the others.")

    def _per_column(self, values: Floats) -> Any:
        return values[0] if self.dim == 1 else values
