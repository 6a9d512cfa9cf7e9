"""Bayes' rule for a cell: the chance of what is written under each slip, over its chance as the truth."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.hashing import factorize, scrambled
from ellipsa.table_model.cells.likeness import with_likeness
from ellipsa.table_model.cells.numbers import Numbers, number_keys
from ellipsa.table_model.cells.predictors.base import Conditional, Predictor
from ellipsa.table_model.cells.slips import SLIPS
from ellipsa.table_model.cells.slips.base import NEAR_MISS, Origins, Written
from ellipsa.table_model.cells.values import Guesses

LEAST_CHANCE = 1e-250
_FROM_ZERO = 0.02
# About this share of rows have the measurements of some other person or thing.
_COINCIDENCE = 1e-3


class Ratios(NamedTuple):
    """Likelihood ratios of some cells. Times a column's rates, and summed over slips, they are odds."""

    of_slips: Floats
    """(cells, slips)"""
    of_suggestion: Floats
    """The part of those in which the suggestion is the truth."""
    suggestions: Floats
    """In the form of `Guesses`, or NaN."""
    chances: Floats
    """Of each cell as the truth, given the rest of its row."""
    witnesses: Integers
    """The predictor that speaks most against each cell, or -1 where that is the column's own distribution."""

    @classmethod
    def of_none(cls) -> "Ratios":
        by_slip = np.zeros((0, len(SLIPS)))
        return cls(by_slip, by_slip, np.zeros(0), np.zeros(0), np.zeros(0, np.int64))


def rough_chances(written: Written, rates: Floats) -> Floats:
    """About the chance that a slip would write each cell so. It is quick, and tells which cells deserve `weigh`."""
    total, near = np.zeros(len(written.rows)), 0.0
    for slip, rate in zip(SLIPS, rates, strict=True):
        chances: Callable[[Written], Floats] | None = slip.regardless or slip.rough
        if rate > 0 and chances is not None:
            total += rate * chances(written)
        else:
            near += rate
    return total + near * NEAR_MISS * written.arbitrary if near else total


def weigh(conditional: Conditional, written: Written, rates: Floats) -> Ratios:
    n, marginal = len(written.rows), conditional.marginal
    guesses = _distinct(conditional.guesses())[0]
    written = replace(written, guesses=guesses)
    origins = {
        at: _seldom_from_zero(slip.origins(written), written)
        for at, slip in enumerate(SLIPS)
        if rates[at] > 0 and slip.origins
    }
    candidates, places = _distinct([guesses, *(Guesses(each.rows, each.values) for each in origins.values())])
    own = written.values.numbers if isinstance(marginal, Numbers) else written.values.codes.astype(float)
    other = number_keys(candidates.values) != number_keys(own)[candidates.rows]
    guessed = marginal.guessed(candidates)
    chances = conditional.chances(guessed) * other
    if isinstance(marginal, Numbers):
        written = with_likeness(written, guessed, other, zip(origins.values(), places[1:], strict=True))
    regardless = np.zeros((n, len(SLIPS)))
    for at, slip in enumerate(SLIPS):
        if rates[at] > 0 and slip.regardless:
            regardless[:, at] = slip.regardless(written)

    of_slips, support = regardless.copy(), (regardless @ rates)[candidates.rows]
    for (at, each), place in zip(origins.items(), places[1:], strict=True):
        of_slips[:, at] = np.bincount(each.rows, np.minimum(chances[place] * each.standing_for, 1) * each.chances, n)
        support += rates[at] * np.bincount(place, each.chances, len(chances))
    kinship = sum(
        np.bincount(each.rows, chances[place] * each.kinship, n)
        for each, place in zip(origins.values(), places[1:], strict=True)
        if each.kinship is not None
    )
    best = _best_of_each(candidates.rows, support * chances, n)
    of_suggestion = regardless.copy()
    for (at, each), place in zip(origins.items(), places[1:], strict=True):
        of_suggestion[:, at] = np.bincount(each.rows, each.chances * (best[each.rows] == place), n)
    of_suggestion *= np.append(chances, 0)[best, None]

    trace = np.maximum(conditional.trace(written.values), LEAST_CHANCE)
    # A predictor is the witness if it takes away more than the column's own distribution leaves, against any value.
    drops = np.vstack(
        [np.minimum(trace[0] / np.maximum(of_slips.max(axis=1), LEAST_CHANCE), 0.3), trace[1:] / trace[:-1]]
    )
    chance = (_tempered(trace, [each for each, _ in conditional.steps]) * (1 + kinship))[:, None]
    return Ratios(
        of_slips / chance,
        of_suggestion / chance,
        np.append(candidates.values, np.nan)[best],
        chance[:, 0],
        drops.argmin(axis=0) - 1,
    )


def _tempered(trace: Floats, predictors: list[Predictor]) -> Floats:
    """The last chance, less what rests on a measurement that two unrelated rows may share by coincidence."""
    falls = (trace[:-1] / trace[1:])[[at for at, each in enumerate(predictors) if each.coincidental]].prod(axis=0)
    return trace[-1] * np.maximum(falls * _COINCIDENCE, 1)


def _seldom_from_zero(origins: Origins, written: Written) -> Origins:
    """A zero is mostly a default that nobody typed, so the pen has little occasion to slip on it."""
    if not isinstance(written.marginal, Numbers):
        return origins
    return origins._replace(chances=np.where(origins.values == 0, _FROM_ZERO, 1) * origins.chances)


def _distinct(guesses: list[Guesses]) -> tuple[Guesses, list[Integers]]:
    """Each row's distinct values, and where each of those given stands among them."""
    rows = np.concatenate([np.zeros(0, np.int64), *(each.rows for each in guesses)])
    values = np.concatenate([np.zeros(0), *(each.values for each in guesses)])
    keys, places = factorize(scrambled(rows) + number_keys(values))
    firsts = np.empty(len(keys), np.int64)
    firsts[places] = np.arange(len(places))
    return Guesses(rows[firsts], values[firsts]), np.split(places, np.cumsum([len(each.rows) for each in guesses])[:-1])


def _best_of_each(rows: Integers, scores: Floats, n: int) -> Integers:
    """The place of each row's highest positive score, or -1."""
    highest, best = np.zeros(n), np.full(n, -1)
    np.maximum.at(highest, rows, scores)
    places = np.flatnonzero((scores == highest[rows]) & (scores > 0))[::-1]
    best[rows[places]] = places
    return best
