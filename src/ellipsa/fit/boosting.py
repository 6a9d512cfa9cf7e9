"""Boosted trees: a forest without each fold, all stopped where their held-out rows stop gaining."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.dense import logsumexp
from ellipsa.kernels.cpu.trees import GAMMA, SOFTMAX, SQUARED, boost
from ellipsa.kernels.threads import ordered_map
from ellipsa.models.trees import MOST_EDGES, Bins, Forest
from ellipsa.progress import Reporter
from ellipsa.tables.schema import Schema

_MOST_WAYS = 4
# Just short of halfway between two values, so that rounding cannot move a value that lies exactly there.
_THRESHOLD_PLACE = 0.4999
_ROUNDS_AT_ONCE = 10
_PATIENCE = 2
# More rounds are worth their time while each ten take this share off the held-out loss.
_LEAST_PROGRESS = 0.002


class Settings(NamedTuple):
    """In the order that the kernel takes them."""

    depth: int = 6
    rate: float = 0.1
    lightest: float = 4.0
    """The least curvature in a leaf: for squared error, rows."""
    ridge: float = 2.0
    row_share: float = 0.6
    column_share: float = 0.6
    least_gain: float = 0.0
    """What a split must gain, in units of what one chosen in advance gains by chance."""


class Boosted(NamedTuple):
    forests: tuple[Forest, ...]
    held_out: Floats
    """(outputs, n): each row's offsets plus the sums of the forest that did not see it."""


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


class Booster:
    """Grows forests on the rows of (n, d) `values`, whose weights are in independent rows."""

    def __init__(self, bins: Bins, values: Floats, weights: Floats, folds: Integers, seed: int, report: Reporter):
        self.bins, self._binned = bins, bins.of(values)
        self._groups = np.append(np.flatnonzero(np.diff(bins.sources, prepend=-1)), len(bins.sources))
        self._weights, self._seed, self._report = weights, seed, report
        self._held = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        self._training = [weights * (folds != fold) for fold in range(len(self._held))]

    def fit(self, loss: int, target: Floats, offsets: Floats, settings: Settings, most_rounds: int) -> Boosted:
        """`offsets` is (folds, outputs, n): where each forest sets out from."""
        scores, n_outputs = np.array(offsets, order="C"), offsets.shape[1]
        outputs = np.arange(1 if loss == SOFTMAX and n_outputs == 2 else 0, n_outputs)
        grown: list[list[tuple[Integers, Floats, Integers]]] = []

        def grow(fold: int) -> tuple[Integers, Floats, Integers]:
            trees = np.zeros((_ROUNDS_AT_ONCE * len(outputs), 3), np.int64)
            trees[:, 2] = np.tile(outputs, _ROUNDS_AT_ONCE)
            nodes, values = np.empty((len(trees) << settings.depth + 1, 3), np.int64), np.empty(len(trees) << settings.depth + 1)
            seed = (self._seed + 7919 * (len(grown) * len(scores) + fold)) * 0x9E3779B97F4A7C15 % 2**63
            table = (self._binned, self.bins.sizes, self._groups)
            used = boost(*table, loss, target, self._training[fold], np.array(settings, float), seed, scores[fold], nodes, values, trees)
            return nodes[:used].copy(), values[:used].copy(), trees

        held_out = self._held_out(scores)
        best, n_kept, losses = held_out, 0, [self._loss(loss, target, held_out)]
        while len(grown) * _ROUNDS_AT_ONCE < most_rounds:
            self._report("Growing trees", len(grown) * _ROUNDS_AT_ONCE, None)
            grown.append(list(ordered_map(grow, range(len(scores)))))
            held_out = self._held_out(scores)
            losses.append(self._loss(loss, target, held_out))
            if losses[-1] < losses[n_kept] * (1 - 1e-9):
                best, n_kept = held_out, len(grown)
            if not n_kept or (len(grown) >= _PATIENCE and losses[-1] > losses[-1 - _PATIENCE] * (1 - _PATIENCE * _LEAST_PROGRESS)):
                break
        return Boosted(tuple(_joined([step[fold] for step in grown[:n_kept]], n_outputs) for fold in range(len(scores))), best)

    def _held_out(self, scores: Floats) -> Floats:
        held_out = np.zeros(scores.shape[1:])
        for own, rows in zip(scores, self._held, strict=True):
            held_out[:, rows] = own[:, rows]
        return held_out

    def _loss(self, loss: int, target: Floats, scores: Floats) -> float:
        if loss == SQUARED:
            return float(np.square(target - scores[0]) @ self._weights)
        if loss == GAMMA:
            return math.exp(2 * np.average(scores[0] + target * np.exp(-scores[0]), weights=self._weights))
        own = scores[target.astype(np.intp), np.arange(len(target))]
        return float((logsumexp(np.ascontiguousarray(scores.T)) - own) @ self._weights)


def _joined(parts: list[tuple[Integers, Floats, Integers]], n_outputs: int) -> Forest:
    nodes, values, trees, used = [np.zeros((0, 3), np.int64)], [np.zeros(0)], [np.zeros((0, 3), np.int64)], 0
    for own_nodes, own_values, own_trees in parts:
        nodes.append(own_nodes + np.array([0, used, 0]))
        values.append(own_values)
        trees.append(own_trees + np.array([used, 0, 0]))
        used += len(own_values)
    return Forest(np.concatenate(nodes), np.concatenate(values), np.concatenate(trees), np.zeros(n_outputs))
