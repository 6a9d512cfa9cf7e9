"""What a classifier knows of each class: a density over its numbers, times the shares of its categories."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Floats, Integers
from ellipsa.distributions.gaussian_mixture import GaussianMixture
from ellipsa.distributions.kernel.density import KernelDensity
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.distributions.stack import MixtureStack, level_rows
from ellipsa.kernels.cpu.bending import bend
from ellipsa.kernels.cpu.lanes import elementwise
from ellipsa.kernels.interface import Components
from ellipsa.tables.schema import Schema
from ellipsa.values import Frozen


class ClassifierCells(NamedTuple):
    """Rows as the primitives take them."""

    numbers: Array
    """(n, p)"""
    levels: Array | None
    """(n, c): rows of the table of level shares, or -1 for a missing category."""
    complete: bool

    def take(self, rows: Array) -> "ClassifierCells":
        return ClassifierCells(self.numbers[rows], None if self.levels is None else self.levels[rows], self.complete)


class ClassifierInputs(Frozen):
    """The columns that a classifier reads, as positions in its schema."""

    numbers: Integers
    """Numbers and dates."""
    categories: Integers
    level_starts: Integers
    """(c + 1,): where each category's levels begin in the table of level shares."""

    @classmethod
    def of(cls, schema: Schema) -> "ClassifierInputs":
        categorical = np.array([column.kind == "category" for column in schema.columns])
        sizes = [len(column.levels) for column in schema.columns if column.kind == "category"]
        return cls(np.flatnonzero(~categorical), np.flatnonzero(categorical), np.cumsum([0, *sizes]))

    def numbers_of(self, values: Array) -> Array:
        """A Gaussian needs a coordinate, so a table without numbers gets a column of zeros."""
        if not len(self.numbers):
            return kernels.beside(values, np.zeros((len(values), 1)))
        return values if len(self.numbers) == values.shape[1] else values[:, self.numbers.tolist()]

    def levels_of(self, values: Array) -> Array | None:
        return level_rows(values, self.categories, self.level_starts) if len(self.categories) else None

    def cells(self, values: Array, complete: bool) -> ClassifierCells:
        return ClassifierCells(self.numbers_of(values), self.levels_of(values), complete)


class ParzenWindows(Frozen):
    """A kernel density for each class."""

    densities: tuple[KernelDensity, ...]
    level_shares: Floats | None
    """(L, K)"""


# Gaussians are a stack of one mixture per class, each of one component.
Member: TypeAlias = MixtureStack | ParzenWindows


def log_densities(member: Member, cells: ClassifierCells) -> Array:
    """(n, K): each class's log-density at each row's observed cells."""
    numbers, levels, complete = cells
    if isinstance(member, MixtureStack):
        primitives = kernels.on(numbers)
        evaluate = primitives.log_joints if len(member.weights) == len(member) else primitives.log_mixtures
        return evaluate(numbers, member.components, levels)
    result = kernels.namespace(numbers).stack([_log_window(each, numbers, complete) for each in member.densities], 1)
    if member.level_shares is not None and levels is not None:
        logs = kernels.beside(numbers, np.log(np.pad(member.level_shares, ((0, 1), (0, 0)), constant_values=1)))
        for column in levels.T:
            result += logs[column]
    return result


def _log_window(density: KernelDensity, numbers: Array, complete: bool) -> Array:
    """A window with an edge gets one row's worth of the Gaussian window, so that an empty one rules no class out."""
    logs = density.log_density(numbers, complete)
    if density.kernel == "gaussian":
        return logs
    count, smooth = len(density.points), density._replace(kernel="gaussian").log_density(numbers, complete)
    return kernels.namespace(numbers).logaddexp(logs + math.log(count), smooth) - math.log(count + 1)


class Discriminants:
    """log prior + sharpness * log-density, up to a constant per row, for a Gaussian per class, in one primitive."""

    def __init__(self, gaussians: Components, log_priors: Floats, sharpness: float) -> None:
        means, log_levels = gaussians.means, gaussians.log_levels
        whiteners = gaussians.whiteners * math.sqrt(sharpness)
        heights = log_priors + (sharpness - 1) * gaussians.log_constants
        self._gaussians = Components(
            heights, means, whiteners, None, None if log_levels is None else log_levels * sharpness
        )
        self._linear = None
        if not gaussians.diagonal and log_levels is None and (whiteners == whiteners[0]).all():
            # Under a shared covariance the squares cancel. What is left loses digits if the classes lie far apart.
            white = (means - means[0]) @ whiteners[0].T
            if np.abs(white).max() < 100:
                self._linear = means[0], white @ whiteners[0], log_priors - 0.5 * np.square(white).sum(axis=1)

    def scores(self, cells: ClassifierCells) -> Array:
        """(n, K)"""
        if self._linear is not None and cells.complete:
            return kernels.on(cells.numbers).affine(cells.numbers, *self._linear)
        return kernels.on(cells.numbers).log_joints(cells.numbers, self._gaussians, cells.levels)


def bent(logs: Array, knee: float) -> Array:
    """Log-densities (n, K) whose shortfalls from the best class grow only logarithmically past `knee` nats.

    Real tables have heavier tails than any Gaussian, so a very large shortfall means less than it says.
    """
    logs -= kernels.on(logs).logsumexp(logs)[:, None]
    return knee * (logs / knee).asinh() if kernels.is_tensor(logs) else elementwise(bend, logs, knee)


def blended_density(
    members: Sequence[Member], weights: Floats, position: int, schema: Schema
) -> MultivariateNormal | GaussianMixture | KernelDensity:
    """The weighted average of the members' densities, over the numbers, for the class at `position`."""
    shares, gaussians = [], []
    for member, weight in zip(members, weights, strict=True):
        if isinstance(member, ParzenWindows):  # which is never averaged with another
            return member.densities[position]
        for own in range(*member.bounds[position : position + 2]):
            shares.append(weight * member.weights[own])
            gaussians.append(MultivariateNormal.trusted(member.means[own], member.covariances[own], schema))
    return gaussians[0] if len(gaussians) == 1 else GaussianMixture.trusted(np.array(shares), gaussians)
