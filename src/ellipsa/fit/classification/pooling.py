"""How much each candidate counts, from held-out rows.

Class probabilities are proportional to prior * exp(sum of power_m * log-density_m). The powers minimise the held-out
log-loss, which is convex in them, under a prior that favours a total of one and the candidates that best predicted the
rows themselves. Where few rows are hard to classify, the log-loss says little and that prior decides.
"""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu.dense import logsumexp, softmax
from ellipsa.models.class_densities import bent
from ellipsa.models.classifier import normalised

# The prior's strength, in nats: on the split among candidates, and on their total.
_SPLIT_STRENGTH, _TOTAL_STRENGTH = 5.0, 20.0
# What one nat of held-out log-density counts for, and how far behind the best one row can put a candidate.
_DENSITY_CREDIT, _MOST_BEHIND = 0.2, 10.0
_MOST_BENEFIT, _NEARLY_AS_GOOD = 0.85, 0.5  # a share of the prior, and nats per row
# A right density puts a row this many nats behind another class less than once in 100,000 rows.
_KNEE = 12.0
_EVEN_SHARE = 0.05
_LEAST_SHARE = 0.03
_MOST_STEPS = 50


class ChosenPowers(NamedTuple):
    chosen: Integers
    powers: Floats


class ClassTrial(NamedTuple):
    """What a classifier gave to rows that it had not seen."""

    logs: Floats
    """(n, K): log-probabilities."""
    classes: Integers
    weights: Floats

    def scores(self) -> tuple[float | None, float | None]:
        """The log-loss per row, and the accuracy."""
        if not len(self.weights):
            return None, None
        losses, right = -self.logs[np.arange(len(self.logs)), self.classes], self.logs.argmax(axis=1) == self.classes
        return float(np.average(losses, weights=self.weights)), float(np.average(right, weights=self.weights))


class HeldOutDensities:
    """Held-out log-densities (M, n, K) of rows with these classes and weights, under priors (K,).

    Args:
        may_bend: Whether the log-densities may be bent, should the most trusted candidate have been sure and wrong.
    """

    def __init__(self, logs: Floats, classes: Integers, weights: Floats, priors: Floats, may_bend: bool) -> None:
        logs, truth = np.fmax(logs, -1e100, out=logs), (slice(None), np.arange(len(classes)), classes)
        own = logs[truth]
        self._classes, self._weights = classes, weights
        self._credits = _DENSITY_CREDIT * np.maximum(own - own.max(axis=0), -_MOST_BEHIND) @ weights
        self._offsets = np.log(priors) - np.log(priors)[classes, None]
        trusted = self._credits.argmax()
        self.knee = _KNEE if may_bend and (logs[trusted] - own[trusted, :, None] > _KNEE).any() else None
        if self.knee is not None:
            logs = bent(logs.reshape(-1, len(priors)), self.knee).reshape(logs.shape)
        logs -= logs[truth][:, :, None]
        self._margins = np.clip(logs, -1e6, 1e6, out=logs)

    def average(self, shared: Booleans) -> ChosenPowers:
        """The candidates that matter, and their powers. `shared` marks those with mostly one covariance for all."""
        shares = softmax(self._credits[None])[0]
        if shared.any():
            # A shared covariance steadies the boundaries between classes more than it helps their densities, so it
            # gets the benefit of the doubt where those are nearly as good.
            credits = np.where(shared, self._credits, -np.inf)
            behind = (self._credits.max() - credits.max()) / _DENSITY_CREDIT / max(1, self._weights.sum())
            benefit = _MOST_BENEFIT * np.exp(-((behind / _NEARLY_AS_GOOD) ** 2))
            shares = (1 - benefit) * shares + benefit * softmax(credits[None])[0]
        shares = (1 - _EVEN_SHARE) * shares + _EVEN_SHARE / len(shares)
        powers = self._powers(self._margins, shares)
        # A candidate that is far too sure of itself has a small power, and may still move the result most.
        pooled = softmax(np.tensordot(powers, self._margins, 1) + self._offsets)
        sways = powers * np.sqrt(np.einsum("mnk,mnk,nk->m", self._margins, self._margins, pooled))
        chosen = np.flatnonzero(_sizeable(powers) | (_sizeable(sways) & (sways > 0)))
        return ChosenPowers(chosen, self._powers(self._margins[chosen], shares[chosen] / shares[chosen].sum()))

    def best(self) -> ChosenPowers:
        """The best single candidate, and its power."""
        chosen = np.zeros(1, np.int64)
        if len(self._margins) > 1:
            costs = [self._losses(power * self._margins) + _penalty(np.array([power]), 1) for power in (1, 0.5, 0.2)]
            scores = np.min(costs, axis=0) - self._credits
            # Of candidates that tie but for rounding, the first is taken in any units.
            chosen[0] = np.argmax(scores <= scores.min() + 1e-3)
        return ChosenPowers(chosen, self._powers(self._margins[chosen], np.ones(1)))

    def trial(self, pool: ChosenPowers) -> ClassTrial:
        pooled = np.tensordot(pool.powers, self._margins[pool.chosen], 1) + self._offsets
        return ClassTrial(normalised(pooled), self._classes, self._weights)

    def _losses(self, pooled: Floats) -> Floats:
        """The summed log-loss for margins (..., n, K)."""
        terms = pooled + self._offsets
        return logsumexp(terms.reshape(-1, terms.shape[-1])).reshape(terms.shape[:-1]) @ self._weights

    def _powers(self, margins: Floats, shares: Floats) -> Floats:
        """Newton's method, kept inside the positive powers."""
        flat, weights = margins.reshape(len(margins), -1), self._weights

        def cost(powers: Floats) -> float:
            return float(self._losses((powers @ flat).reshape(margins.shape[1:])) + _penalty(powers, shares))

        powers = 0.5 * shares
        current = cost(powers)
        for _ in range(_MOST_STEPS):
            probabilities = softmax((powers @ flat).reshape(margins.shape[1:]) + self._offsets)
            expected = np.einsum("mnk,nk->mn", margins, probabilities)
            scaled = flat * np.sqrt(probabilities * weights[:, None]).ravel()
            pull = _SPLIT_STRENGTH * shares / powers
            slope = expected @ weights + _SPLIT_STRENGTH - pull + _TOTAL_STRENGTH * (1 - 1 / powers.sum())
            curvature = scaled @ scaled.T - (expected * weights) @ expected.T + _TOTAL_STRENGTH / powers.sum() ** 2
            # A power that the slope pushes towards zero gets the curvature that it will meet there.
            curvature += np.diag((pull + np.maximum(slope, 0)) / powers)
            step = -np.linalg.solve(curvature, slope)
            if -slope @ step < 1e-7:
                break
            for length in 0.5 ** np.arange(20):
                trial = np.maximum(powers + length * step, 0.02 * powers)
                if (lowered := cost(trial)) < current:
                    break
            else:
                break
            powers, current = trial, lowered
        return powers


def _sizeable(parts: Floats) -> Booleans:
    return parts >= min(_LEAST_SHARE * parts.sum(), parts.max())


def _penalty(powers: Floats, shares: Floats | float) -> float:
    split = powers.sum() - np.sum(shares * np.log(powers))
    return float(_SPLIT_STRENGTH * split + _TOTAL_STRENGTH * (powers.sum() - np.log(powers.sum())))
