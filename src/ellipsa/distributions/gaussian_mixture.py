"""A weighted sum of Gaussians."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, ColumnKey, Floats, Integers, Seed, TableLike
from ellipsa.display import NotebookTable
from ellipsa.distributions import parameters
from ellipsa.distributions.gaussian_set import GaussianSet, per_row
from ellipsa.distributions.mixture_line import MixtureLine
from ellipsa.distributions.multivariate import Multivariate
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.distributions.normal import Normal
from ellipsa.errors import EllipsaError, require_count
from ellipsa.linalg.checks import finite_array
from ellipsa.linalg.covariance import Diagonal
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Schema

_ENTROPY_DRAWS = 2**16
_MODE_STEPS = 1000


class GaussianMixture(Multivariate):
    """The density sum over k of weights[k] * components[k].pdf(x).

    Methods that take a table marginalise its missing cells. A mixture of one column also has `cdf`, `logcdf`, `sf`,
    `logsf`, `ppf`, `isf`, `median`, `interval` and `probability`.

    Args:
        weights: (K,) probabilities.
        components: K `MultivariateNormal`s over the same columns, which may be singular, or K scalar `Normal`s.
    """

    weights: Floats
    components: tuple[MultivariateNormal, ...]

    def __init__(self, weights: Any, components: Iterable[Any]) -> None:
        gaussians = _aligned(components)
        shares = parameters.normalised("weights", weights)
        if shares.shape != (len(gaussians),):
            raise EllipsaError(f"weights has shape {shares.shape}; give one for each of {len(gaussians)} components.")
        self._set(weights=shares, components=gaussians, fit_info=None)

    @classmethod
    def trusted(cls, weights: Floats, components: Iterable[MultivariateNormal]) -> Self:
        """Build one with no check and no copy."""
        mixture = object.__new__(cls)
        mixture._set(weights=weights, components=tuple(components), fit_info=None)
        return mixture

    def __repr__(self) -> str:
        columns = f"names={self.names}" if self.names and self.dim <= 24 else f"dim={self.dim}"
        with np.printoptions(precision=4, threshold=24, edgeitems=2):
            shown = " ".join(f"weights={self.weights}, means={self.means}".split())
        return f"GaussianMixture({shown}, covariance={self.covariance_shape!r}, {columns})"

    def _listing(self) -> NotebookTable:
        means = zip(self.schema.names, self.means.T, strict=True)
        caption = f"with {self.covariance_shape} covariances: each component's weight and mean"
        return NotebookTable(caption, [("", range(len(self.weights))), ("weight", self.weights), *means])

    @property
    def schema(self) -> Schema:
        return self.components[0].schema

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.components[0].names

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self.components[0].dim

    @property
    def means(self) -> Floats:
        """(K, d): the components' means."""
        return np.array([each.mu for each in self.components])

    @property
    def covariances(self) -> Floats:
        """(K, d, d): the components' covariances."""
        return np.array([each.covariance.dense() for each in self.components])

    @cached_property
    def covariance_shape(self) -> str:
        """The simplest of "spherical", "diagonal", "tied" and "full" that describes the covariances."""
        forms = [each.covariance for each in self._varying_part.components]
        diagonal = all(isinstance(form, Diagonal) for form in forms)
        entries = [form.variances() if diagonal else form.dense() for form in forms]
        if len(forms) > 1 and all(np.array_equal(own, entries[0]) for own in entries):
            return "tied"
        if sum(map(np.count_nonzero, entries)) > sum(np.count_nonzero(form.variances()) for form in forms):
            return "full"
        return "diagonal" if any(np.ptp(form.variances()) for form in forms) else "spherical"

    def mean(self) -> Floats:
        means = self.means
        return means[0] + self.weights @ (means - means[0])

    def var(self) -> Floats:
        return self.weights @ (np.array([each.var() for each in self.components]) + (self.means - self.mean()) ** 2)

    def cov(self) -> Floats:
        """(d, d): the covariance within the components plus that between them."""
        offsets = (self.means - self.mean()) * np.sqrt(self.weights)[:, None]
        return np.tensordot(self.weights, self.covariances, axes=1) + offsets.T @ offsets

    def mode(self) -> Floats:
        """(d,): the highest of the peaks that are reached by climbing from each component's mean."""
        part = self._full_rank_part("mode")
        if part is None:
            return self.components[self.weights.argmax()].mode()
        means, sds = part.means, part.std()
        precisions = np.array([each.precision() for each in part.components]) * sds[:, None] * sds
        points = means.copy()
        for _ in range(_MODE_STEPS):
            shares = part._responsibilities(points)
            pulls = np.einsum("pk,kij,pkj->pi", shares, precisions, (means - points[:, None]) / sds)
            moves = np.linalg.solve(np.tensordot(shares, precisions, axes=1), pulls[:, :, None])[:, :, 0]
            points += moves * sds
            if (moves * pulls).sum(axis=1).max() < 1e-24:
                break
        mode = self.mean()
        mode[self._varying] = points[part._set_of_gaussians.log_mixture(points).argmax()]
        return mode

    def entropy(self) -> float:
        """H(component) + H(x | component) - H(component | x), in nats.

        The last term has no closed form. It is zero for components that are well apart, and otherwise averaged over
        fixed draws, to about 0.001 nats.
        """
        from scipy import special

        part = self._full_rank_part("entropy")
        if part is None:
            return self.components[self.weights.argmax()].entropy()
        rng, total = np.random.default_rng(0), float(special.entr(part.weights).sum())
        for weight, component in zip(part.weights, part.components, strict=True):
            # One draw from each of n equal slices of every axis is exact in the limit for one column.
            n = max(64, int(weight * _ENTROPY_DRAWS))
            white = rng.permuted(np.tile(special.ndtri((np.arange(n) + 0.5) / n), (part.dim, 1)), axis=1).T
            shares = part._responsibilities(component.mu + component.covariance.unwhiten(white))
            total += weight * (component.entropy() - special.entr(shares).sum() / n)
        return total

    def logpdf(self, X: TableLike) -> Any:
        """(n,): the log-density of each row's observed cells."""
        return per_row(X, self.schema, self._log_densities)

    def responsibilities(self, X: TableLike) -> Any:
        """(n, K): the probability that each row came from each component. NaN for a row that none can produce."""
        return per_row(X, self.schema, lambda block: self._responsibilities(block.values))

    def predict(self, X: TableLike) -> Any:
        """(n,): the position of each row's most probable component."""
        return per_row(X, self.schema, lambda block: self._log_joints(block.values).argmax(1))

    def sample(self, n: int, rng: Seed = None) -> Floats:
        """(n, d) draws, in random order."""
        require_count("n", n, least=0)
        generator = parameters.generator(rng)
        owners = generator.choice(len(self.weights), n, p=self.weights)
        draws = np.empty((n, self.dim))
        for index, component in enumerate(self.components):
            own = np.flatnonzero(owners == index)
            draws[own] = component.sample(len(own), generator)
        return draws

    def marginal(self, columns: ColumnKey | Iterable[ColumnKey]) -> "GaussianMixture":
        """The mixture of these columns alone, in this order."""
        keys = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
        return self.trusted(self.weights, [each.marginal(keys) for each in self.components])

    def given(self, values: Mapping[ColumnKey, float]) -> "GaussianMixture":
        """The mixture of the other columns, once these have these values. Components that rule them out are dropped."""
        if not hasattr(values, "keys"):
            raise EllipsaError("Give the known values as a dict of column to value, such as {0: 1.5}.")
        known = dict(values)
        if not known:
            return self
        margin, cells = self.marginal(known), finite_array("A given value", list(known.values()))
        if cells.ndim != 1:
            raise EllipsaError("Give one number for each known column.")
        possible = np.isfinite(margin._set_of_gaussians.squared_distances(cells[None])[0])
        if not (possible & (self.weights > 0)).any():
            raise EllipsaError("The given values are impossible in every component. Correct them, or give fewer.")
        components = [each.given(known) for each, kept in zip(self.components, possible, strict=True) if kept]
        return self.trusted(margin._responsibilities(cells[None])[0, possible], components)

    def affine(self, A: Any, b: Any = 0, names: Sequence[str] | None = None) -> "GaussianMixture":
        """The mixture of A x + b, for A of shape (m, d) and b of shape (m,)."""
        return self.trusted(self.weights, [each.affine(A, b, names) for each in self.components])

    def _as_line(self) -> MixtureLine:
        sds = np.array([each.std()[0] for each in self.components])
        if not sds.all():
            raise EllipsaError("A component is a single point, and tails are only given for a mixture with a density.")
        return MixtureLine(self.weights, Normal(self.means[:, 0], sds), self.mode()[0])

    @cached_property
    def _set_of_gaussians(self) -> GaussianSet:
        with np.errstate(divide="ignore"):
            return GaussianSet(self.components, np.log(self.weights))

    @cached_property
    def _varying(self) -> Integers:
        """The columns that are not one constant throughout, or all of them if none varies."""
        spreads = sum(each.covariance.variances() > 0 for each in self.components) + np.ptp(self.means, axis=0)
        return np.flatnonzero(spreads) if spreads.any() else np.arange(self.dim)

    @cached_property
    def _varying_part(self) -> "GaussianMixture":
        """Without its constant columns a fitted mixture has full rank, which the fast kernels need."""
        if len(self._varying) == self.dim:
            return self.trusted(self.weights, self.components)
        return self.marginal(self._varying)

    def _varying_cells(self, values: Array) -> Array:
        return values if len(self._varying) == self.dim else values[:, kernels.beside(values, self._varying)]

    def _full_rank_part(self, wanted: str) -> "GaussianMixture | None":
        """None where there is only one component to ask."""
        if np.count_nonzero(self.weights) == 1:
            return None
        if self._varying_part._set_of_gaussians.components is None:
            raise EllipsaError(
                f"A component is singular, so the mixture's density is unbounded and it has no {wanted}. "
                "Take the marginal of columns that are not exact functions of each other."
            )
        return self._varying_part

    def _log_densities(self, block: Block) -> Array:
        densities = self._varying_part._set_of_gaussians.log_mixture(self._varying_cells(block.values))
        if len(self._varying) < self.dim:
            constants = np.delete(np.arange(self.dim), self._varying)
            centre, cells = self.components[0].mu[constants], block.values[:, kernels.beside(block.values, constants)]
            slack = kernels.beside(cells, 4 * np.spacing(np.abs(centre)))
            densities[(abs(cells - kernels.beside(cells, centre)) > slack).any(1)] = -np.inf
        return densities

    def _log_joints(self, values: Array) -> Array:
        gaussians, cells = self._varying_part._set_of_gaussians, self._varying_cells(values)
        joints = gaussians.log_joints(cells)
        if gaussians.components is None:
            # On its own support, a component of lower rank is infinitely denser than one of higher rank.
            ranks = np.where(kernels.to_host(joints) > -np.inf, gaussians.ranks(cells), np.inf)
            joints[kernels.beside(joints, ranks > ranks.min(axis=1, keepdims=True))] = -np.inf
        return joints

    def _responsibilities(self, values: Array) -> Array:
        return kernels.on(values).softmax(self._log_joints(values))


def _aligned(components: Any) -> tuple[MultivariateNormal, ...]:
    """The components under one schema: that of the first with names."""
    gaussians = [_as_multivariate(each) for each in components] if isinstance(components, Iterable) else []
    if not gaussians:
        raise EllipsaError("components is not a list of Gaussians. Give at least one MultivariateNormal.")
    first = next((each for each in gaussians if each.names), gaussians[0])
    aligned = []
    for each in gaussians:
        if each.dim != first.dim or (each.names and set(each.names) != set(first.schema.names)):
            raise EllipsaError(
                f"One component is over {', '.join(first.schema.names)} and another over "
                f"{', '.join(each.schema.names)}. Give them all the same columns."
            )
        ordered = each.marginal(first.schema.names) if each.names and each.names != first.names else each
        aligned.append(ordered if ordered.names == first.names else ordered._replace(schema=first.schema))
    return tuple(aligned)


def _as_multivariate(component: Any) -> MultivariateNormal:
    if isinstance(component, MultivariateNormal):
        return component
    if isinstance(component, Normal) and np.size(component.mean()) == 1:
        return MultivariateNormal(np.ravel(component.mean()), np.ravel(component.var()))
    raise EllipsaError(f"A component is a {type(component).__name__}; give a MultivariateNormal or a scalar Normal.")
