"""Choosing a mixture's start, shape and count, on rows in memory."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.stack import MixtureStack, joined
from ellipsa.em.starts import Seeder
from ellipsa.fit.convergence import Ascent, converge
from ellipsa.fit.mixtures.moves import split_and_merged
from ellipsa.fit.mixtures.resolution import Resolution, resolution_of
from ellipsa.fit.mixtures.steps import MixtureStep, is_diagonal, n_parameters, shaped
from ellipsa.progress import Reporter
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.schema import Schema

MOST_COMPONENTS = 32
# The count stops rising once this many in a row have failed to improve on the best.
_PATIENCE = 3
# As many starts as fit in this many multiplications a pass, within these bounds.
_WORK, _FEWEST_STARTS, _MOST_STARTS = 2e7, 4, 32
# Starts run in rounds of so many steps, after each of which this share of them goes on.
_ROUNDS = ((4, 1 / 2), (10, 1 / 4), (22, 1 / 8), (61, 0))
_SEARCH_TOLERANCE = 1e-6
# A start drops out when this many cycles at its present pace would leave it behind the leader.
_OPTIMISM = 20
# Random starts place fewer components than this well enough. Moves go on while each lowers BIC by this much.
_FEWEST_MOVED, _WORTH_A_MOVE = 5, 6


class Candidate(NamedTuple):
    stack: MixtureStack
    shape: str
    criterion: float
    """BIC, from the log-likelihood that `MixtureStep.scores` leaves."""


class MixtureSearch:
    """A sample of a table's rows, (n, d), with their positive weights. Every column varies within it."""

    def __init__(self, values: Floats, weights: Floats | None) -> None:
        self._values = values
        self._rows = ArrayRows(values, Schema.of_numbers(values.shape[1]), weights)
        self._seeder = Seeder(values, weights)
        self._resolutions: dict[bool, Resolution] = {}

    @cached_property
    def _row_weight(self) -> float:
        """What one row weighs. Weights that average under 1 say nothing of how many rows there are."""
        return min(1.0, float(self._seeder.weights.mean()))

    def resolution(self, shape: str) -> Resolution:
        diagonal, seeder = is_diagonal(shape), self._seeder
        if diagonal not in self._resolutions:
            found = resolution_of(self._values, seeder.weights, seeder.rows, seeder.scales, diagonal)
            self._resolutions[diagonal] = found
        return self._resolutions[diagonal]

    def fewest_rows(self, shape: str, k: int) -> float:
        """The weight under which a component's own covariance is not to be trusted."""
        if k == 1 or shape == "tied":
            return 0
        return self._row_weight * max(5, 1.5 * (self._values.shape[1] + 1) if shape == "full" else 0)

    def n_parameters(self, shape: str, k: int) -> int:
        """A column that the others determine has no parameter of its own in any component."""
        return n_parameters(shape, k, int((self.resolution(shape).floors == 0).sum()))

    def best(self, shapes: Sequence[str], k: int | None, rng: np.random.Generator, report: Reporter) -> Candidate:
        """The best mixture of these shapes, with `k` components or else with the best count."""
        found: list[Candidate] = []
        for shape in shapes:
            own: list[Candidate] = []
            for count in range(1, min(MOST_COMPONENTS, len(self._values)) + 1) if k is None else [k]:
                report(f"Trying {count} {shape} components", len(found) + len(own), None)
                own.append(self._best_of(shape, count, rng, compared=k is None or len(shapes) > 1))
                if len(own) - 1 - np.argmin([each.criterion for each in own]) >= _PATIENCE:
                    break
            found += own
        # Shapes tie for one column or one component, and then rounding must not choose.
        lowest = min(each.criterion for each in found)
        return next(each for each in found if each.criterion <= lowest + 1e-3)

    def _best_of(self, shape: str, k: int, rng: np.random.Generator, compared: bool) -> Candidate:
        """The winner among random starts, and then among moves from it for as long as they improve on it."""
        n_rows, width = self._values.shape
        work = n_rows * k * (16 + width * (2 if is_diagonal(shape) else width))
        n_starts = 1 if k == 1 else int(np.clip(_WORK / work, _FEWEST_STARTS, _MOST_STARTS))
        starts, fewest_moved = self._seeder.starts(k, n_starts, rng, is_diagonal(shape)), _FEWEST_MOVED
        if k > 1 and not is_diagonal(shape) and self._seeder.elongated:
            # Groups may hide behind a factor that the columns share, and are then harder to place too.
            starts, fewest_moved = joined([starts, self._seeder.whitened_starts(k, n_starts // 2, rng)]), 4
        best = self._successive_halving(starts, shape, compared or k >= fewest_moved)
        # A component of next to no rows is wasted, and the fit may then be worse than one with a component less.
        wasted = k > 2 and best.stack.weights.min() * self._seeder.weights.sum() < self.fewest_rows(shape, k)
        for _ in range(k // 2 if k >= fewest_moved or wasted else 0):
            moves = split_and_merged(best.stack, self._values, self._seeder, rng)
            rival = self._successive_halving(joined(moves), shape, compared=True) if moves else best
            if rival.criterion > best.criterion - _WORTH_A_MOVE:
                return min(best, rival, key=lambda each: each.criterion)
            best = rival
        return best

    def _successive_halving(self, starts: MixtureStack, shape: str, compared: bool) -> Candidate:
        n_starts, k = len(starts), int(starts.bounds[1])
        step = MixtureStep(self._rows, shape, self.resolution(shape), self.fewest_rows(shape, k))
        stack = shaped(starts, shape)
        for n_steps, share in _ROUNDS:
            ascent = converge(step, stack, _SEARCH_TOLERANCE, n_steps)
            scores = step.scores(ascent.stack, ascent.objectives)
            leaders = _leaders(scores, ascent, max(2, int(share * n_starts)) if share else 1)
            kept = np.isin(stack.owners, leaders)
            stack = ascent.stack.keeping(kept)
            step.keep(kept)
            # A lone leader of a given count needs no criterion, and EM on all the rows will finish it.
            if len(leaders) == 1 and (ascent.converged[leaders[0]] or not compared):
                break
        n_counted = step.total_weight / self._row_weight
        return Candidate(stack, shape, self.n_parameters(shape, k) * math.log(n_counted) - 2 * n_counted * scores.max())


def _leaders(scores: Floats, ascent: Ascent, most: int) -> Integers:
    """The best start, and those that could still overtake it, unless most have agreed on its maximum."""
    order = np.argsort(-scores, kind="stable")
    if ascent.converged[order[0]] and scores[order[len(order) // 2]] > scores[order[0]] - _SEARCH_TOLERANCE:
        return order[:1]
    # Starts that score alike have met, and one can stand for all.
    order = order[np.diff(scores[order], prepend=np.inf) < -_SEARCH_TOLERANCE]
    possible_gains = np.where(ascent.converged, 0, _OPTIMISM * np.abs(ascent.gains))
    return order[(scores + possible_gains)[order] >= scores[order[0]]][:most]
