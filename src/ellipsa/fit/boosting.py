"""Boosted trees: a forest without each fold, all stopped where their held-out rows stop gaining."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.dense import logsumexp
from ellipsa.kernels.cpu.trees import GAMMA, SOFTMAX, SQUARED, boost
from ellipsa.kernels.threads import ordered_map
from ellipsa.models.trees import MOST_EDGES, Bins, Forest
from ellipsa.progress import Reporter

_MOST_WAYS = 4
# Just short of halfway between two values, so that rounding cannot move a value that lies exactly there.
_THRESHOLD_PLACE = 0.4999
_ROUNDS_PER_STEP = 10
# More trees are worth their time while each two steps take this share off the held-out loss.
_LEAST_PROGRESS = 0.004


class Growth(NamedTuple):
    """How trees grow, in the order that the kernel takes it. The defaults are the usual ones of stochastic boosting."""

    depth: int = 6
    rate: float = 0.1
    lightest: float = 4.0
    """The least curvature in a leaf, which for squared error counts rows."""
    ridge: float = 2.0
    row_share: float = 0.6
    column_share: float = 0.6


class Boosted(NamedTuple):
    forests: tuple[Forest, ...]
    held_out: Floats
    """(outputs, n): each row's offsets plus the sums of the forest that did not see it."""
    scores: Floats
    """(folds, outputs, n): the same under every forest."""


def bins_for(values: Floats, is_label: Sequence[bool], order: Sequence[int]) -> Bins:
    """Cuts of the columns in `order`: staggered quantiles of a number, or a category's labels from the commonest."""
    sources, edges = [], []
    for source in order:
        distinct, counts = np.unique(values[~np.isnan(values[:, source]), source], return_counts=True)
        n_ways = min(_MOST_WAYS, max(1, math.ceil(len(distinct) / MOST_EDGES)))
        for way in range(n_ways):
            if is_label[source]:
                own = np.sort(distinct[np.argsort(-counts, kind="stable")[way * MOST_EDGES : (way + 1) * MOST_EDGES]])
            else:
                below = np.arange(len(distinct) - 1)
                if n_ways > 1:
                    wanted = (np.arange(MOST_EDGES) + (way + 0.5) / n_ways) / MOST_EDGES * counts[:-1].sum()
                    below = np.unique(np.searchsorted(np.cumsum(counts[:-1]), wanted))
                own = distinct[below] * (1 - _THRESHOLD_PLACE) + distinct[below + 1] * _THRESHOLD_PLACE
            sources.append(source)
            edges.append(np.concatenate([own, np.full(MOST_EDGES - len(own), np.inf)]))
    return Bins(np.array(sources, np.int64), np.array(is_label, bool)[sources], np.reshape(edges, (-1, MOST_EDGES)))


def held_out(by_fold: Floats, folds: Integers) -> Floats:
    """From (folds, ..., n), each row's entries in its own fold. A row that is in none takes the last."""
    return np.moveaxis(by_fold[folds, ..., np.arange(len(folds))], 0, -1)


class Booster:
    """Grows forests on the rows of (n, d) `values`, whose weights count independent rows."""

    def __init__(self, bins: Bins, values: Floats, weights: Floats, folds: Integers, seed: int, report: Reporter):
        groups = np.append(np.flatnonzero(np.diff(bins.sources, prepend=-1)), len(bins.sources))
        self.bins, self._binned, self._groups = bins, bins.of(values), groups
        self._weights, self._folds, self._seed, self._report = weights * (folds >= 0), folds, seed, report
        self._training = [weights * (folds != fold) for fold in range(folds.max() + 1)]

    def fit(self, loss: int, target: Floats, offsets: Floats | float, growth: Growth, most_rounds: int) -> Boosted:
        """`offsets`, where the forests set out from, broadcast to (folds, outputs, n)."""
        scores = offsets + np.zeros((len(self._training), 1, len(target)))
        n_outputs, settings = scores.shape[1], np.array(growth, np.float64)
        outputs = np.arange(loss == SOFTMAX and n_outputs == 2, n_outputs, dtype=np.int64)  # two classes need one sum
        steps: list[list[Forest]] = []

        def grown(fold: int) -> Forest:
            trees = np.zeros((_ROUNDS_PER_STEP * len(outputs), 3), np.int64)
            trees[:, 2] = np.tile(outputs, _ROUNDS_PER_STEP)
            room = len(trees) * 2 ** (growth.depth + 1)
            nodes, values = np.empty((room, 3), np.int64), np.empty(room)
            seed = int(np.random.SeedSequence([self._seed, len(steps), fold]).generate_state(1)[0])
            task = (loss, target, self._training[fold], settings, seed)
            used = boost(self._binned, self.bins.sizes, self._groups, *task, scores[fold], nodes, values, trees)
            return Forest(nodes[:used].copy(), values[:used].copy(), trees, n_outputs)

        best, n_kept = scores.copy(), 0
        losses = [self._loss(loss, target, scores)]
        while len(steps) * _ROUNDS_PER_STEP < most_rounds:
            self._report("Growing trees", len(steps) * _ROUNDS_PER_STEP, None)
            steps.append(list(ordered_map(grown, range(len(scores)))))
            losses.append(self._loss(loss, target, scores))
            if losses[-1] < losses[n_kept] * (1 - _LEAST_PROGRESS / 10):
                best, n_kept = scores.copy(), len(steps)
            if not n_kept or (len(steps) > 1 and losses[-1] > losses[-3] * (1 - _LEAST_PROGRESS)):
                break
        forests = (_joined([step[fold] for step in steps[:n_kept]], n_outputs) for fold in range(len(scores)))
        return Boosted(tuple(forests), held_out(best, self._folds), best)

    def _loss(self, loss: int, target: Floats, scores: Floats) -> float:
        """On held-out rows, in a form whose ratios mean something: for a scale, the variance that it is worth."""
        scores = held_out(scores, self._folds)
        if loss == SQUARED:
            return float(np.square(target - scores[0]) @ self._weights)
        if loss == GAMMA:
            return math.exp(2 * np.average(scores[0] + target * np.exp(-scores[0]), weights=self._weights))
        own = scores[target.astype(np.intp), np.arange(len(target))]
        return float((logsumexp(np.ascontiguousarray(scores.T)) - own) @ self._weights)


def _joined(parts: list[Forest], n_outputs: int) -> Forest:
    nodes, values, trees, used = [np.zeros((0, 3), np.int64)], [np.zeros(0)], [np.zeros((0, 3), np.int64)], 0
    for part in parts:
        nodes.append(part.nodes + np.array([0, used, 0]))
        values.append(part.values)
        trees.append(part.trees + np.array([used, 0, 0]))
        used += len(part.values)
    return Forest(np.concatenate(nodes), np.concatenate(values), np.concatenate(trees), n_outputs)
