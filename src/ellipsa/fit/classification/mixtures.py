"""Candidates with a Gaussian mixture per class, whose components have their own shares of each category."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.stack import MixtureStack
from ellipsa.em.starts import Seeder
from ellipsa.em.steps import iterate, scatter
from ellipsa.fit.classification.folds import Family, Folds
from ellipsa.fit.classification.gaussians import cautious
from ellipsa.fit.classification.summary import ClassSummary, diagonals, smoothed_shares
from ellipsa.kernels.interface import Expectation
from ellipsa.kernels.threads import ordered_map
from ellipsa.models.class_densities import ClassifierCells, log_densities
from ellipsa.tables.rounding_step import rounding_step

_STEPS = 12
_THREADED_CELLS = 4096
_ROWS_PER_COMPONENT = 8
_MOST_INDICATORS = 200  # only the commonest labels help to place the starts


class Mixtures(Family):
    """Mixtures of several sizes, fitted to the sample by a few EM steps. Each class's folds are fitted side by side.

    A component's covariance is drawn towards the average of its class's components, and that towards the class's own.
    Its sd is at least half the step of a rounded column, or it would be a spike on one year or one count.
    """

    def __init__(self, summary: ClassSummary, folds: Folds, sizes: Sequence[int], rng: np.random.Generator) -> None:
        largest = np.bincount(folds.classes).max()
        self._sizes = [size for size in sizes if size == 1 or size * _ROWS_PER_COMPONENT <= largest]
        self.names = [f"mixture of {size}" for size in self._sizes]
        self._folds, self._summary = folds, summary
        self._half_steps = np.array([rounding_step(column, quantile=0.5) / 2 for column in folds.cells.numbers.T])
        # The last fit holds nothing out.
        parts = [*(summary.without(folds, rows) for rows in folds.held), summary]
        self._singles = [part.stack(cautious(part)) for part in parts]
        jobs = list(product(self._sizes, range(len(summary.counts))))
        seed = int(rng.integers(2**32))
        # Threads only contend for the interpreter unless the classes are large.
        apply = ordered_map if folds.cells.numbers.size > _THREADED_CELLS * len(summary.counts) else map
        self._stacks = dict(zip(jobs, apply(lambda job: self._fitted(job[0], job[1], seed), jobs), strict=True))

    def member(self, index: int) -> MixtureStack:
        return self._across_classes(self._sizes[index], len(self._singles) - 1)

    def held_out(self, folds: Folds) -> Floats:
        logs = np.zeros((len(self.names), len(folds.weights), len(self._summary.counts)))
        for (index, size), (fold, rows) in product(enumerate(self._sizes), enumerate(folds.held)):
            logs[index, rows] = log_densities(self._across_classes(size, fold), folds.cells.take(rows))
        return logs

    def _across_classes(self, size: int, fit: int) -> MixtureStack:
        return _joined([(self._stacks[size, position], fit) for position in range(len(self._summary.counts))])

    def _fitted(self, size: int, position: int, seed: int) -> MixtureStack:
        """One class's mixture for each fit."""
        folds, summary, n_fits = self._folds, self._summary, len(self._singles)
        own = np.flatnonzero(folds.classes == position)
        single, size = _joined([(each, position) for each in self._singles]), min(size, len(own) // _ROWS_PER_COMPONENT)
        if size < 2:
            return single
        cells = folds.cells.take(own)
        weights = folds.weights[own] * summary.worth * (folds.folds[own] != np.arange(n_fits)[:, None])
        stack = _started(single, cells, weights, size, summary.level_starts, seed)
        prior_rows = summary.rows_needed
        widest, owners = single.covariances[stack.owners], stack.owners
        narrowest = np.minimum(diagonals(widest), self._half_steps**2)

        def update(stack: MixtureStack, found: Expectation) -> MixtureStack:
            counts, means, squares = scatter(found.sums, stack.means)
            totals = stack.totals(counts)
            shared = ((stack.totals(squares) + prior_rows * widest).T / (totals + prior_rows)).T
            covariances = ((squares + prior_rows * shared).T / (counts + prior_rows)).T
            np.maximum(diagonals(covariances), narrowest, out=diagonals(covariances))
            # Constant columns keep the variance that they have in every other class.
            covariances[:, summary.flat] = widest[:, summary.flat]
            covariances[..., summary.flat] = widest[..., summary.flat]
            shares = None
            if single.level_shares is not None:
                shares = smoothed_shares(found.level_counts, single.level_shares[:, owners], summary.level_starts)
            return MixtureStack(stack.bounds, (counts + 1) / (totals + size), means, covariances, shares)

        return iterate(stack, cells.numbers, weights, cells.levels, update, _STEPS)


def _started(
    single: MixtureStack, cells: ClassifierCells, weights: Floats, size: int, level_starts: Integers, seed: int
) -> MixtureStack:
    """`size` components in place of each fit's Gaussian, at clusters of the numbers and levels of its own rows."""
    width, n_fits = cells.numbers.shape[1], len(single)
    features = np.where(np.isnan(cells.numbers), single.means[-1], cells.numbers)
    if cells.levels is not None:
        counts = np.bincount(cells.levels.ravel() + 1, minlength=level_starts[-1] + 1)[1:]
        common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_INDICATORS])
        owners = np.searchsorted(level_starts, common, side="right") - 1
        features = np.hstack([features, cells.levels[:, owners] == common])
    seeders = (Seeder(features[own > 0], own[own > 0]) for own in weights)
    clusters = [seeder.starts(size, 1, np.random.default_rng(seed), diagonal=True) for seeder in seeders]
    owners, centres = np.repeat(np.arange(n_fits), size), np.vstack([each.means for each in clusters])
    shares = single.level_shares
    if shares is not None:
        shares = shares[:, owners]
        shares[common] = 0.9 * centres[:, width:].T.clip(0) + 0.1 * shares[common]
    sizes = np.concatenate([each.weights for each in clusters])
    return MixtureStack(
        size * np.arange(n_fits + 1), sizes, centres[:, :width], single.covariances[owners] / size, shares
    )


def _joined(picks: Sequence[tuple[MixtureStack, int]]) -> MixtureStack:
    """One mixture from each of several stacks, side by side."""
    spans = [(stack, slice(*stack.bounds[index : index + 2])) for stack, index in picks]
    shares = [stack.level_shares[:, span] for stack, span in spans if stack.level_shares is not None]
    return MixtureStack(
        np.cumsum([0, *(span.stop - span.start for _, span in spans)]),
        np.concatenate([stack.weights[span] for stack, span in spans]),
        np.concatenate([stack.means[span] for stack, span in spans]),
        np.concatenate([stack.covariances[span] for stack, span in spans]),
        np.hstack(shares) if shares else None,
    )
