"""New starts from a fitted mixture: merge two components that share a cluster, and split one that covers two.

EM cannot carry a component across empty space, and with many clusters every random start misplaces a few.
"""

import itertools

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats
from ellipsa.distributions.stack import MixtureStack, joined
from ellipsa.em.starts import Seeder
from ellipsa.fit.convergence import conditional_variances, variances_of

# How many of the cheapest merges, and of the best splits, are tried together.
_TRIED = 2
_FEWEST_SPLIT_ROWS, _SPLIT_STARTS = 8, 6
_SMALLEST = float(np.finfo(np.float64).smallest_normal)

Parts = tuple[Floats, Floats, Floats]
"""Weights, means and covariances of some components."""


def split_and_merged(
    stack: MixtureStack, values: Floats, seeder: Seeder, rng: np.random.Generator
) -> list[MixtureStack]:
    """Stacks of one, like `stack`, which was fitted to the `values` that `seeder` holds."""
    costs, pairs, merged = _merges(stack)
    labels = kernels.on(values).log_joints(values, stack.components).argmax(axis=1)
    splittable = np.flatnonzero(np.bincount(labels) >= _FEWEST_SPLIT_ROWS).tolist()
    halves = {index: _split(stack, index, seeder, labels == index, rng) for index in splittable}
    losses = _losses(_parts(stack))
    best_splits = sorted(halves, key=lambda index: _losses(halves[index]).sum() - losses[index])

    starts = []
    for merge in costs.argsort()[:_TRIED]:
        for split in itertools.islice((index for index in best_splits if index not in pairs[merge]), _TRIED):
            kept = np.delete(np.arange(len(losses)), [*pairs[merge], split])
            joined = zip(_parts(stack), merged, halves[split], strict=True)
            starts.append(_stacked(*(np.concatenate([old[kept], one[[merge]], two]) for old, one, two in joined)))
    return starts


def _merges(stack: MixtureStack) -> tuple[Floats, list[tuple[int, int]], Parts]:
    """The cost of merging each component with its nearest neighbour, those pairs, and the merged components."""
    weights, means, covariances = _parts(stack)
    variances = variances_of(stack)
    distances = np.array(
        [(np.square(means - mean) / (variances + own)).sum(axis=1) for mean, own in zip(means, variances, strict=True)]
    )
    np.fill_diagonal(distances, np.inf)
    pairs = sorted({(min(pair), max(pair)) for pair in enumerate(distances.argmin(axis=1).tolist())})
    a, b = np.transpose(pairs)

    totals = weights[a] + weights[b]
    shares, gaps = np.divide(weights[b], totals, out=np.zeros(len(a)), where=totals > 0), means[b] - means[a]
    between = gaps**2 if covariances.ndim == 2 else gaps[:, :, None] * gaps[:, None]
    spreads = (1 - shares) * covariances[a].T + shares * covariances[b].T + shares * (1 - shares) * between.T
    merged = totals, means[a] + shares[:, None] * gaps, spreads.T
    losses = _losses((weights, means, covariances))
    return _losses(merged) - losses[a] - losses[b], pairs, merged


def _split(stack: MixtureStack, index: int, seeder: Seeder, own: Booleans, rng: np.random.Generator) -> Parts:
    """Two halves of a component, from the best of a few k-means runs on its `own` rows."""
    diagonal, weights = stack.covariances.ndim == 2, seeder.weights[own]
    # In units of a usual component, the direction in which this one is too wide stands out.
    usual = np.sqrt(np.median(variances_of(stack), axis=0)) / seeder.scales
    among = Seeder(seeder.rows[own], weights, usual)
    starts = among.starts(2, _SPLIT_STARTS, rng, diagonal)
    if not diagonal and seeder.elongated:
        starts = joined([starts, among.whitened_starts(2, _SPLIT_STARTS, rng)])
    halves = seeder.unstandardised(starts)
    # A half of few rows leans on the whole component's covariance, or it would look narrow by chance.
    trust = halves.weights * len(weights) / (halves.weights * len(weights) + stack.means.shape[1] + 2)
    covariances = trust * halves.covariances.T + (1 - trust) * stack.covariances[[index]].T
    parts = stack.weights[index] * halves.weights, halves.means, covariances.T
    best = halves.owners == halves.totals(_losses(parts))[::2].argmin()
    return parts[0][best], parts[1][best], parts[2][best]


def _losses(parts: Parts) -> Floats:
    """Each component's part in the negative log-likelihood per row, less a constant, if no components overlapped."""
    weights = parts[0]
    log_determinants = np.log(conditional_variances(_stacked(*parts)).clip(_SMALLEST)).sum(axis=1)
    return weights * (log_determinants / 2 - np.log(np.where(weights > 0, weights, 1)))


def _parts(stack: MixtureStack) -> Parts:
    return stack.weights, stack.means, stack.covariances


def _stacked(weights: Floats, means: Floats, covariances: Floats) -> MixtureStack:
    return MixtureStack(np.array([0, len(weights)]), weights, means, covariances)
