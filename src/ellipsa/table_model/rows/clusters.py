"""Telling populations from small far groups and scattered rows, which a robust fit leaves out."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.consistency import require
from ellipsa.distributions.stack import MixtureStack
from ellipsa.em import steps as em
from ellipsa.kernels.cpu.groups import group_sums
from ellipsa.kernels.interface import Components
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.mixture import ensembles
from ellipsa.table_model.mixture.encoding import Encoded

# Enough for twenty populations and a few far groups. Past this many columns each costs more, so there are fewer.
_COMPONENTS = 32
_AFFORDABLE_WIDTH = 20
# Among more columns a far group shows in the leading principal components, which are searched in their place.
_WIDEST, _LEADING = 64, 16
# On the standardised scale, so that no few rows are flat.
_FLOOR = 1e-4
# Clusters need only a rough fit.
_ROWS_PER_COMPONENT, _STEPS = 8, 3
# Groups are far when their rows lie beyond this normal deviate of each other's: one in 100,000.
_FAR = 4.26
# Far groups are outliers while together they hold under a tenth of the rows. A handful is never a population.
_POPULATION_SHARE = 0.1
_HANDFUL = 15
# Outliers that are alone, or in groups of at most the slight share, may be up to a third of the rows.
_SLIGHT_SHARE = 0.03
_MOST_SCATTERED = 1 / 3
# Scatter has at least this many times the variance of the largest population: nearly three times its spread.
_SCATTER_VARIANCE = 8


class Clusters(Part):
    """Where the populations lie, so that any row can be assigned to the nearest."""

    means: Floats
    variances: Floats
    """Within clusters."""

    SAVED: ClassVar[dict[str, Any]] = {"means": (Floats, "gp"), "variances": (Floats, "p")}

    @classmethod
    def of(cls, numbers: Floats, weights: Floats, labels: Integers, floor: Floats) -> Self:
        """From rows with their clusters, or -1."""
        members = (labels == np.unique(labels[labels >= 0])[:, None]) * weights
        counts, cells = members @ ~np.isnan(numbers), np.nan_to_num(numbers)
        means = members @ cells / counts.clip(weights.min())
        squares = (members @ cells**2 - counts * means**2).clip(0).sum(axis=0)
        return cls(means, squares / counts.sum(axis=0).clip(weights.min()) + floor.diagonal())

    def nearest(self, numbers: Floats) -> Integers:
        return kernels.on(numbers).squared_distances(numbers, self._components).argmin(axis=1)

    def check(self) -> None:
        require(len(self.means) and (self.variances > 0).all(), "its clusters have no spread")

    @cached_property
    def _components(self) -> Components:
        return Components(np.zeros(len(self.means)), self.means, np.tile(self.variances**-0.5, (len(self.means), 1)))


def find_populations(numbers: Floats, weights: Floats, prior: ensembles.Prior) -> Integers:
    """Each row's population, or -1 for a row that lies far from all of them: alone, scattered or in a small group."""
    n_rows, width = weights.sum(), numbers.shape[1]
    gross = ensembles.gross_rows(numbers, weights, _MOST_SCATTERED * n_rows)
    kept = weights * ~gross
    if width > _WIDEST:
        numbers = _principal_components(numbers, kept)
        width, prior = numbers.shape[1], prior._replace(floor=_FLOOR * np.eye(numbers.shape[1]), shrinkage=0.0)
    rows = Encoded(numbers, np.empty((len(numbers), 0), np.int64))
    # A firm prior keeps chance from parting a population.
    prior = prior.for_numbers()._replace(rows_per_column=1.0)
    affordable = min(_COMPONENTS * _AFFORDABLE_WIDTH // width, _COMPONENTS)
    size = np.clip(np.count_nonzero(kept) // _ROWS_PER_COMPONENT, 1, affordable)
    mixture = ensembles.start(rows, kept, np.array([size]), prior, np.random.default_rng(0))
    mixture = ensembles.refined(mixture, rows, kept, prior, _STEPS)
    nearest = kernels.on(weights).log_joints(numbers, mixture.components).argmax(axis=1)
    labels = _joined(mixture, np.bincount(nearest, kept, size).astype(np.float64))[nearest]
    if labels.any():
        # Components are narrow, so the tail of a population may be near none of them, and yet near the whole.
        clusters = _gaussians(numbers, kept, labels, prior.floor)
        labels = _joined(clusters, clusters.weights)[labels]
    if not labels.any():
        return -gross.astype(np.int64)
    clusters = _gaussians(numbers, kept, labels, prior.floor)
    masses, scattered = clusters.weights, _scattered(clusters)
    outlying = scattered | _small(masses * ~scattered, n_rows)
    return np.where(gross | outlying[labels], -1, labels)


def far_limit(width: int) -> float:
    """A squared distance."""
    return chi_squared_quantile(width, _FAR)


def chi_squared_quantile(freedom: int, deviate: float) -> float:
    """At the level of a standard normal `deviate`, by Wilson and Hilferty's cube root."""
    return freedom * (1 - 2 / (9 * freedom) + deviate * np.sqrt(2 / (9 * freedom))) ** 3


def reachable(steps: Booleans) -> Booleans:
    """Where chains of steps lead, from a square matrix of single steps."""
    reach = steps | np.eye(len(steps), dtype=bool)
    while True:
        numbers = reach.astype(np.float32)
        longer = numbers @ numbers > 0
        if (longer == reach).all():
            return reach
        reach = longer


def _principal_components(numbers: Floats, weights: Floats) -> Floats:
    """(n, at most _LEADING), by a few steps of subspace iteration from some of the rows."""
    centred = np.nan_to_num(numbers) * (weights > 0)[:, None]
    centred -= weights @ centred / weights.sum()
    axes = centred[:_LEADING].T
    for _ in range(_STEPS + 1):
        axes = np.linalg.qr(centred.T @ (weights[:, None] * (centred @ axes)))[0]
    return centred @ axes


def _joined(mixture: MixtureStack, masses: Floats) -> Integers:
    """A cluster per component. Heavy clusters claim each component that they reach by steps that are not far.

    A step goes one way: a component of scattered rows reaches everything, but nothing reaches it, so it cannot join a
    far group to the rest.
    """
    near = sum(_distances(mixture)) < far_limit(mixture.means.shape[1])
    reach = reachable(near & (masses > 0)[:, None])
    labels = np.full(len(masses), -1)
    for root in np.argsort(-((reach & reach.T) @ masses), kind="stable"):
        if labels[root] < 0:
            labels[reach[root] & (labels < 0)] = labels.max() + 1
    return labels


def _distances(mixture: MixtureStack) -> tuple[Floats, Floats]:
    """At [b, a], the mean squared distance of a's rows from b in b's metric: the parts due to a's mean and spread."""
    packed, count = mixture.components, len(mixture.weights)
    precisions = (packed.whiteners.mT @ packed.whiteners).reshape(count, -1)
    of_means = kernels.on(mixture.means).squared_distances(mixture.means, packed).T
    return of_means, precisions @ mixture.covariances.reshape(count, -1).T


def _gaussians(numbers: Floats, weights: Floats, labels: Integers, floor: Floats) -> MixtureStack:
    """One for each cluster, weighted by its rows, and widened by half of the largest so that no few rows are flat."""
    centres = np.zeros((labels.max() + 1, numbers.shape[1]))
    sums = group_sums(np.nan_to_num(numbers), weights, labels.astype(np.float64), centres, diagonal=False)
    counts, means, squares = em.scatter(sums, centres)
    covariances = squares / np.maximum(counts, 1)[:, None, None] + floor
    return MixtureStack(np.array([0, len(counts)]), counts, means, covariances + covariances[counts.argmax()] / 2)


def _scattered(clusters: MixtureStack) -> Booleans:
    """Marks each cluster that is far wider than the largest and surrounds it, however many rows it holds."""
    masses, width, (of_means, of_spreads) = clusters.weights, clusters.means.shape[1], _distances(clusters)
    wide = (of_spreads[masses.argmax()] > _SCATTER_VARIANCE * width) & (of_means[:, masses.argmax()] < 1 + width / 2)
    return wide & (masses[wide].sum() < _MOST_SCATTERED * masses.sum())


def _small(masses: Floats, n_rows: float) -> Booleans:
    """The lightest clusters, if each is under half of every other and together they are few, or each is slight."""
    ordered = np.sort(masses)
    together = ordered.cumsum()[:-1]
    few = together < max(_POPULATION_SHARE * n_rows, _HANDFUL)
    slight = ordered[:-1] <= _SLIGHT_SHARE * n_rows
    cuts = np.flatnonzero((few | slight) & (together < _MOST_SCATTERED * n_rows) & (2 * ordered[:-1] <= ordered[1:]))
    return masses <= (ordered[cuts[-1]] if len(cuts) else 0)
