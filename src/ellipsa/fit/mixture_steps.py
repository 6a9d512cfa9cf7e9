"""The EM step of a Gaussian mixture, for each shape of covariance, with a guard against collapse.

The likelihood of a mixture has no upper bound: a component can shrink onto a few rows, or onto values that are repeated
or rounded. A step is plain EM until that happens. From then on the collapsed component sees its rows as if blurred by a
ridge of variances, which keeps it open and leaves the climb monotone, and every other component stays exact.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.distributions.stack import MixtureStack
from ellipsa.fit.convergence import conditional_variances
from ellipsa.fit.em import maximise
from ellipsa.fit.resolution import Resolution
from ellipsa.kernels.interface import Components, Expectation
from ellipsa.tables.rows import Block, Rows

SHAPES = ("full", "tied", "diagonal", "spherical")
# A collapsed column gets at least this share of the variance that it has within the mixture's components on average.
_BORROWED = 0.1
# Cancellation leaves this share of a variance where the true conditional variance is zero.
_CANCELLED = 1e-14


def is_diagonal(shape: str) -> bool:
    return shape in ("diagonal", "spherical")


def n_parameters(shape: str, k: int, width: int) -> int:
    triangle = width * (width + 1) // 2
    spreads = {"full": k * triangle, "tied": triangle, "diagonal": k * width, "spherical": k}
    return k - 1 + k * width + spreads[shape]


def variances_of(stack: MixtureStack) -> Floats:
    """(K, d)"""
    return stack.covariances if stack.covariances.ndim == 2 else stack.covariances.diagonal(axis1=1, axis2=2)


def shaped(stack: MixtureStack, shape: str) -> MixtureStack:
    """The nearest mixtures whose covariances have this shape."""
    covariances = variances_of(stack) if is_diagonal(shape) else stack.covariances
    if shape == "tied":
        covariances = stack.totals((covariances.T * stack.weights).T)
    elif shape == "spherical":
        covariances = _evened(covariances)
    return stack._replace(covariances=covariances)


class MixtureStep:
    """One EM pass, as `convergence.converge` takes it. It remembers which components have collapsed.

    Args:
        columns: The columns that the mixtures cover, or None for all.
        fewest_rows: A component of less weight counts as collapsed, since chance alone makes a few rows look narrow.
    """

    def __init__(
        self, rows: Rows, columns: Integers | None, shape: str, resolution: Resolution, fewest_rows: float = 0
    ) -> None:
        self.rows, self.columns, self.shape, self.fewest_rows = rows, columns, shape, fewest_rows
        self.resolution = Resolution(*map(_evened, resolution)) if shape == "spherical" else resolution
        self.ridges: Floats | None = None
        self.total_weight = 0.0

    def __call__(self, stack: MixtureStack) -> tuple[Floats, MixtureStack]:
        summarise = partial(_expectation, components=self._blurred(stack), columns=self.columns)
        expectation = self.rows.reduce(summarise)
        self.total_weight = float(expectation.sums.counts[: stack.bounds[1]].sum())
        following = maximise(stack, expectation.sums, tied=self.shape == "tied")
        if self.shape == "spherical":
            following = shaped(following, self.shape)
        return expectation.logliks / self.total_weight, self.guarded(following, expectation.sums.counts)

    def loglik(self, stack: MixtureStack) -> float:
        """The log-likelihood of a stack of one, in a pass that is cheaper than a step."""
        return self.rows.reduce(partial(_loglik, components=stack.components, columns=self.columns))

    def guarded(self, stack: MixtureStack, counts: Floats) -> MixtureStack:
        """`stack` with its ridges added, after giving one to each column that has newly collapsed."""
        least, floors = self.resolution.least, self.resolution.floors
        counts = stack.totals(counts) if self.shape == "tied" else counts
        widened = stack if self.ridges is None else _widened(stack, self.ridges * (counts > 0)[:, None])
        variances = variances_of(widened)
        with np.errstate(invalid="ignore", divide="ignore"):
            sound = conditional_variances(widened) >= np.maximum(least, _CANCELLED * variances)
        if floors.any():
            sound |= floors > 0
        if not sound.all() or counts.min() < self.fewest_rows:
            collapsed = self._collapsed(stack, sound, counts)
            ridges = np.zeros(variances.shape) if self.ridges is None else self.ridges
            n_collapsed = collapsed.sum(axis=1, keepdims=True)
            shares = np.maximum(_BORROWED, n_collapsed / np.maximum(n_collapsed + counts[:, None], 1))
            added = (collapsed & ((ridges == 0) | ~sound)) * (least + shares * _pooled(stack))
            self.ridges = ridges + added
            widened = _widened(widened, added)
        if floors.any():
            widened = _widened(widened, np.fmax(floors - conditional_variances(widened), 0))
        return widened

    def scores(self, stack: MixtureStack, objectives: Floats) -> Floats:
        """(g,): the objectives less what rounded and repeated values have lent them, for choosing between mixtures.

        This bounds the log-likelihood per row of the cells spread over their rounding steps, and, where a component has
        collapsed, over the pooled variance. A spike on equal values therefore earns nothing.
        """
        blur = self.resolution.rounding + (0 if self.ridges is None else (self.ridges > 0) * _pooled(stack))
        widening = np.log(conditional_variances(_widened(stack, blur)) / conditional_variances(stack)).sum(axis=1)
        return objectives - 0.5 * np.add.reduceat(stack.weights * widening, stack.bounds[:-1])

    def keep(self, kept: Booleans) -> None:
        """Follow `MixtureStack.keeping`."""
        self.ridges = self.ridges[kept] if self.ridges is not None and self.ridges[kept].any() else None

    def _collapsed(self, stack: MixtureStack, sound: Booleans, counts: Floats) -> Booleans:
        """(K, d). A column of zero variance spoils the factor of those after it, which are judged again without it."""
        flat = variances_of(stack) < self.resolution.least
        if not is_diagonal(self.shape) and (flat & ~sound).any():
            opened = _widened(stack, flat * (self.resolution.least + _pooled(stack)))
            sound |= ~flat & (conditional_variances(opened) >= self.resolution.least)
        # With fewer rows than columns the flat directions belong to no column in particular.
        thin = counts < self.fewest_rows
        if not is_diagonal(self.shape):
            thin |= ~sound.all(axis=1) & (counts <= sound.shape[1])
        return (~sound | thin[:, None]) & (self.resolution.floors == 0)

    def _blurred(self, stack: MixtureStack) -> Components:
        """Components whose log-densities are averaged over the blur, which takes off trace(precision ridge) / 2."""
        components = stack.components
        if self.ridges is None:
            return components
        squares = components.whiteners**2
        precisions = squares if components.diagonal else squares.sum(axis=1)
        return replace(components, log_weights=components.log_weights - 0.5 * (precisions * self.ridges).sum(axis=1))


def _selected(block: Block, columns: Integers | None) -> Any:
    return block.values if columns is None else block.values[:, kernels.beside(block.values, columns)]


def _expectation(block: Block, components: Components, columns: Integers | None) -> Expectation:
    return kernels.on(block.values).expectation(_selected(block, columns), block.weights, components)[0]


def _loglik(block: Block, components: Components, columns: Integers | None) -> float:
    densities = kernels.on(block.values).log_mixtures(_selected(block, columns), components)[:, 0]
    if block.weights is not None:
        densities = densities[block.weights > 0] * block.weights[block.weights > 0]
    return float(densities.sum(dtype=kernels.namespace(densities).float64))


def _pooled(stack: MixtureStack) -> Floats:
    return stack.totals(variances_of(stack).clip(0) * stack.weights[:, None])


def _evened(variances: Floats) -> Floats:
    return np.repeat(variances.mean(axis=-1, keepdims=True), variances.shape[-1], axis=-1)


def _widened(stack: MixtureStack, variances: Floats) -> MixtureStack:
    covariances = stack.covariances.copy()
    diagonals = covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)
    diagonals += variances
    return stack._replace(covariances=covariances)
