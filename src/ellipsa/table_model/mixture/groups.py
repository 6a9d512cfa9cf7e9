"""Telling small far groups, which do not belong, from populations, which do."""

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.distributions.stack import MixtureStack, single
from ellipsa.em import steps as em
from ellipsa.kernels.interface import Components
from ellipsa.table_model.mixture import ensembles
from ellipsa.table_model.mixture.density import Density
from ellipsa.table_model.mixture.encoding import Encoded
from ellipsa.table_model.rows.screener import FarGroups

_PILOT_COMPONENTS = 32
_PILOT_WIDTH = 100
_PILOT_PRIOR = 1.0
_PILOT_STEPS = 5
_PILOT_ROWS = 4096
_FEWEST_IN_POPULATION = 15
# Outliers that are alone, or in groups of at most the slight share, may be up to a third of the rows.
_SLIGHT_SHARE = 0.03
_MOST_SCATTERED = 1 / 3
_HAZE_VARIANCE = 8
_BAND_SDS = 5
_POINTLIKE = 0.15
_POOLED_ROWS = 10
_FEWEST_IN_GROUP = 4
_LINKED_ROWS = 400


def allowance(n_rows: float) -> float:
    """Far groups that together hold fewer rows than this are outliers. A handful of rows is never a population."""
    return max(0.1 * n_rows, min(_FEWEST_IN_POPULATION, 0.25 * n_rows))


def far_limit(width: int) -> float:
    """The squared distance that about one row in 100,000 exceeds."""
    return chi_squared_quantile(width, 4.26)


def chi_squared_quantile(freedom: int, deviate: float) -> float:
    """At the level of a standard normal `deviate`, by the cube-root approximation."""
    return freedom * (1 - 2 / (9 * freedom) + deviate * np.sqrt(2 / (9 * freedom))) ** 3


def gross_rows(numbers: Floats, weights: Floats, most: float) -> Booleans:
    """Rows with one of a column's few cells that lie many spreads out, as long as they weigh at most `most` in all."""
    for limit in (6, 12, 50, 1000):
        far = np.abs(numbers) > limit
        gross = far @ (weights @ far <= max(2, _SLIGHT_SHARE * weights.sum()))
        if weights @ gross <= most:
            return gross
    return np.zeros(len(numbers), bool)


def populations(rows: Encoded, weights: Floats, prior: ensembles.Prior, rng: np.random.Generator) -> Integers:
    """Each row's population, or -1 for a row that lies far from all of them: alone, in a haze or in a small group."""
    n_rows = weights.sum()
    gross = gross_rows(rows.numbers, weights, _MOST_SCATTERED * n_rows)
    # A firm prior keeps chance from parting a population.
    prior = prior.for_numbers()._replace(rows_per_column=_PILOT_PRIOR)
    kept, some = weights * ~gross, ensembles.thinned(len(weights), _PILOT_ROWS)
    affordable = np.clip(_PILOT_COMPONENTS * (_PILOT_WIDTH / len(prior.floor)) ** 1.5, 2, _PILOT_COMPONENTS)
    size = np.clip(np.count_nonzero(kept[some]) // 8, 1, int(affordable))
    pilot = ensembles.start(rows.take(some), kept[some], np.array([size]), prior, rng)
    pilot = ensembles.refined(pilot, rows.take(some), kept[some], prior, _PILOT_STEPS)
    nearest = kernels.on(weights).log_joints(rows.numbers, pilot.components).argmax(axis=1)
    groups = _groups(pilot, np.bincount(nearest, kept, size).astype(np.float64))[nearest]
    masses = np.bincount(groups, kept).astype(np.float64)
    outlying = _hazes(rows.numbers, kept, groups, prior.floor)
    outlying |= _small(masses * ~outlying, n_rows)
    labels = np.where(gross | outlying[groups], -1, groups)
    return np.where(_banded(rows.numbers, weights, labels < 0), size, labels)


def _banded(numbers: Floats, weights: Floats, outlying: Booleans) -> Booleans:
    """Outlying rows that are far the same way in the same column, and are enough for a population between them."""
    inner = np.where(np.isnan(numbers), 0, weights[:, None] * ~outlying[:, None])
    counts = np.maximum(inner.sum(axis=0), 1)
    deviations = numbers - np.nansum(inner * numbers, axis=0) / counts
    limits = _BAND_SDS * np.sqrt(np.nansum(inner * deviations**2, axis=0) / counts)
    far = np.hstack([deviations > limits, deviations < -limits]) & outlying[:, None]
    return far @ (weights @ far >= allowance(weights.sum()))


def margins(numbers: Floats, weights: Floats, labels: Integers | None, floor: Floats) -> MixtureStack:
    """Independent normals for each population, if they are mere points on the columns' scale, or else one for all."""
    members = (labels == np.unique(labels[labels >= 0])[:, None]) * weights if labels is not None else weights[None]
    width = numbers.shape[1]
    standard = single(np.ones(width))
    if len(members) <= 1:
        return standard
    observed, values = ~np.isnan(numbers), np.nan_to_num(numbers)
    counts = np.maximum(members @ observed, 1)
    means = members @ values / counts
    squares = np.array(
        [own @ np.where(observed, values - mean, 0) ** 2 for own, mean in zip(members, means, strict=True)]
    )
    within = squares.sum(axis=0) / counts.sum(axis=0)
    if within.mean() > _POINTLIKE:
        return standard
    variances = (squares + within * _POOLED_ROWS) / (counts + _POOLED_ROWS)
    return MixtureStack(np.arange(len(means) + 1), np.ones(len(means)), means, variances + floor.diagonal())


def _groups(mixture: MixtureStack, masses: Floats) -> Integers:
    """A label per component. Heavy groups claim each component that they reach by steps that are not far.

    A step goes one way: a haze of scattered outliers reaches everything, but nothing reaches it, so it cannot join a
    far group to the rest.
    """
    near = sum(_distances(mixture)) < far_limit(mixture.means.shape[1])
    reach = reachable(near & (masses > 0)[:, None])
    labels = np.full(len(masses), -1)
    for root in np.argsort(-((reach & reach.T) @ masses), kind="stable"):
        if labels[root] < 0:
            labels[reach[root] & (labels < 0)] = root
    return labels


def _distances(mixture: MixtureStack) -> tuple[Floats, Floats]:
    """At [b, a], the mean squared distance of a's rows from b in b's metric: the parts due to a's mean and spread."""
    packed, count = mixture.components, len(mixture.weights)
    precisions = (packed.whiteners.mT @ packed.whiteners).reshape(count, -1)
    of_means = kernels.on(mixture.means).squared_distances(mixture.means, packed).T
    return of_means, precisions @ mixture.covariances.reshape(count, -1).T


def _hazes(numbers: Floats, weights: Floats, groups: Integers, floor: Floats) -> Booleans:
    """Marks each group that is far wider than the largest and surrounds it: scatter, however many rows it holds."""
    masses, width = np.bincount(groups, weights), numbers.shape[1]
    values, centres, main = np.nan_to_num(numbers), np.zeros((len(masses), width)), masses.argmax()
    members = (groups == np.arange(len(masses))[:, None]) * weights
    counts, means, squares = em.scatter(kernels.on(values).weighted_sums(values, members, centres), centres)
    covariances = squares / np.maximum(counts, 1)[:, None, None] + floor
    shapes = MixtureStack(np.arange(len(masses) + 1), np.ones(len(masses)), means, covariances + covariances[main] / 2)
    of_means, of_spreads = _distances(shapes)
    hazes = (of_spreads[main] > _HAZE_VARIANCE * width) & (of_means[:, main] < 1 + width / 2)
    return hazes & (masses[hazes].sum() < _MOST_SCATTERED * masses.sum())


def _small(masses: Floats, n_rows: float) -> Booleans:
    """The lightest groups, if each is much lighter than every other group and together they are few, or each slight."""
    ordered = np.sort(masses)
    together = ordered.cumsum()[:-1]
    clumps = (ordered * (ordered > max(_FEWEST_IN_GROUP, 0.005 * n_rows))).cumsum()[:-1]
    slight = ordered[:-1] <= _SLIGHT_SHARE * n_rows
    cuts = np.flatnonzero(
        ((clumps < allowance(n_rows)) | slight)
        & (together < _MOST_SCATTERED * n_rows)
        & (2 * ordered[:-1] <= ordered[1:])
    )
    return masses <= (ordered[cuts[-1]] if len(cuts) else 0)


def far_groups(density: Density, numbers: Floats, weights: Floats) -> FarGroups | None:
    """The clumps far from the model among flagged rows, each of which stands for `weights` rows of the table."""
    some = ensembles.thinned(len(weights), _LINKED_ROWS)
    numbers, weights = numbers[some], weights[some] * some.step
    mixture, primitives = density.mixture, kernels.on(numbers)
    width = numbers.shape[1]
    if len(numbers) < _FEWEST_IN_GROUP:
        return None
    pooled = single(ensembles.pooled_covariance(mixture))
    numbers = numbers.copy()
    numbers[np.isnan(numbers)] = primitives.missing_cells(numbers, pooled.components)[0][:, 0]
    white = numbers @ pooled.components.whiteners[0].T
    lengths = (white**2).sum(axis=1)
    # Two rows of one population are this close nine times in ten.
    linked = lengths + lengths[:, None] - 2 * white @ white.T < 2 * chi_squared_quantile(width, 1.28)
    labels = reachable(linked).argmax(axis=1)
    centres, radii, sizes = [], [], []
    for label in np.flatnonzero(np.bincount(labels) >= _FEWEST_IN_GROUP):
        own = labels == label
        centre = numbers[own].mean(axis=0, keepdims=True)
        spread = ((white[own] - white[own].mean(axis=0)) ** 2).sum(axis=1)
        if primitives.squared_distances(centre, mixture.components).min() > max(far_limit(width), 2 * spread.mean()):
            centres.append(centre[0])
            radii.append(1.5 * spread.max() + 1)
            sizes.append(round(weights[own].sum()))
    if not centres:
        return None
    order = np.argsort(-np.array(sizes), kind="stable")
    whiteners = pooled.components.whiteners.repeat(len(order), axis=0)
    return FarGroups(
        Components(np.zeros(len(order)), np.array(centres)[order], whiteners),
        np.array(radii)[order],
        np.array(sizes)[order],
    )


def reachable(steps: Booleans) -> Booleans:
    """Where chains of steps lead, from a square matrix of single steps."""
    reach = steps | np.eye(len(steps), dtype=bool)
    while True:
        numbers = reach.astype(np.float32)
        longer = numbers @ numbers > 0
        if (longer == reach).all():
            return reach
        reach = longer
