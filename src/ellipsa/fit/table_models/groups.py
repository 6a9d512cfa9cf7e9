"""Telling small far groups, which do not belong, from populations, which do."""

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.distributions.stack import MixtureStack
from ellipsa.fit.table_models import ensembles
from ellipsa.kernels.interface import Components
from ellipsa.models.table.density import Density
from ellipsa.models.table.encoding import Encoded
from ellipsa.models.table.screener import FarGroups

_PILOT_SIZES = np.array([3, 8, 24])
_PILOT_STEPS = 5
_PILOT_ROWS = 4096
_FEWEST_IN_POPULATION = 15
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
    """Rows with a cell many spreads from its column's centre, as long as they weigh less than `most` in all."""
    farthest = np.fmax.reduce(np.abs(numbers), axis=1, initial=0)
    for limit in (6, 12, 50, 1000):
        if weights[farthest > limit].sum() < most:
            return farthest > limit
    return np.zeros(len(numbers), bool)


def populations(rows: Encoded, weights: Floats, prior: ensembles.Prior, rng: np.random.Generator) -> Integers:
    """Each row's population, or -1 for a row that lies far from all of them, alone or in a small group."""
    most = allowance(weights.sum())
    far = gross_rows(rows.numbers, weights, most)
    # Only numbers can be far: a rare category is not.
    rows, prior = (
        rows._replace(levels=rows.levels[:, :0]),
        prior._replace(level_rows=np.empty(0), level_starts=np.zeros(1, int)),
    )
    kept = weights * ~far
    some = slice(None, None, -(-len(weights) // _PILOT_ROWS))
    sizes = np.unique(np.minimum(_PILOT_SIZES, np.count_nonzero(kept[some]) // 8).clip(1))
    pilots = ensembles.start(rows.take(some), kept[some], sizes, prior, rng)
    for _ in range(_PILOT_STEPS):
        pilots = ensembles.step(pilots, rows.take(some), kept[some], prior)[0]
    joints = kernels.on(weights).log_joints(rows.numbers, pilots.components)
    most -= weights[far].sum()
    labels, best = np.zeros(len(weights), np.int64), np.zeros(len(weights), bool)
    for index in range(len(pilots)):
        own = pilots.owners == index
        nearest = joints[:, own].argmax(axis=1)
        groups = _groups(pilots.keeping(own), np.bincount(nearest, kept, own.sum()))[nearest]
        small = _small(np.bincount(groups, kept), most)[groups]
        best |= small
        if len(np.unique(groups[~small])) > len(np.unique(labels)):
            labels = groups
    return np.where(far | best, -1, labels)


def _groups(mixture: MixtureStack, masses: Floats) -> Integers:
    """A label per component. Heavy groups claim each component that they reach by steps that are not far.

    The step from b to a is far if a's rows are on average far from b in b's own metric. It goes one way: a haze of
    scattered outliers reaches everything, but nothing reaches it, so it cannot join a far group to the rest.
    """
    packed = mixture.components
    precisions = (packed.whiteners.mT @ packed.whiteners).reshape(len(masses), -1)
    distances = kernels.on(masses).squared_distances(mixture.means, packed).T
    distances += precisions @ mixture.covariances.reshape(len(masses), -1).T
    near = (distances < far_limit(mixture.means.shape[1])) & (masses > 0)[:, None]
    reach = reachable(near)
    labels = np.full(len(masses), -1)
    for root in np.argsort(-((reach & reach.T) @ masses), kind="stable"):
        if labels[root] < 0:
            labels[reach[root] & (labels < 0)] = root
    return labels


def _small(masses: Floats, most: float) -> Booleans:
    """The lightest groups that together weigh under `most`, if each is much lighter than every other group."""
    ordered = np.sort(masses)
    cuts = np.flatnonzero((ordered.cumsum()[:-1] < most) & (2 * ordered[:-1] <= ordered[1:]))
    return masses <= (ordered[cuts[-1]] if len(cuts) else 0)


def far_groups(density: Density, numbers: Floats, weights: Floats) -> FarGroups | None:
    """Clumps among flagged rows, each standing for `weights` rows of the table, whose centres are far from the model."""
    some = slice(None, None, max(1, -(-len(weights) // _LINKED_ROWS)))
    numbers, weights = numbers[some], weights[some] * some.step
    mixture, primitives = density.mixture, kernels.on(numbers)
    width = numbers.shape[1]
    if len(numbers) < _FEWEST_IN_GROUP:
        return None
    pooled = MixtureStack(
        np.arange(2), np.ones(1), np.zeros((1, width)), np.tensordot(mixture.weights, mixture.covariances, 1)[None]
    )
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
