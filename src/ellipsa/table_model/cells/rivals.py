"""Naming the fewest cells that explain a row. One wrong cell makes others look wrong, and they are its rivals."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers

# Two cells bear on each other where hiding one makes the other this much likelier, as a log.
_COUPLED = 0.7
_MOST_LOG_ODDS = 500.0


class Pairs(NamedTuple):
    """Two suspect cells of one row, of which the second was weighed again with the first hidden."""

    hidden: Integers
    weighed: Integers
    reliefs: Floats
    """How much likelier the second became as the truth, as a log."""
    ratios: Floats
    """(pairs, slips): its likelihood ratios then."""


def settled_odds(rows: Integers, odds: Floats, pairs: Pairs, odds_without: Floats) -> Floats:
    """Each cell's odds of being wrong, allowing for the others of its row. `odds_without` go with the pairs.

    The cell whose hiding most improves the row leads. It shares its probability with any that would do as well, and
    the rest are then judged as if it were hidden.
    """
    hidden, weighed = pairs.hidden, pairs.weighed
    log_odds = np.minimum(np.log(np.maximum(odds, np.finfo(float).tiny)), _MOST_LOG_ODDS)
    # Hiding a cell can clear another, but is never evidence against it.
    without = np.minimum(np.log(np.maximum(odds_without, np.finfo(float).tiny)), log_odds[weighed])
    reliefs = np.where(pairs.reliefs > _COUPLED, pairs.reliefs, 0)
    right, wrong = np.ones(len(odds)), np.zeros(len(odds))
    waiting = np.zeros(len(odds), bool)
    waiting[hidden[reliefs > 0]] = waiting[weighed[reliefs > 0]] = True
    final = log_odds.copy()
    while (live := waiting[hidden] & waiting[weighed] & (reliefs > 0)).any():
        merits = log_odds + np.bincount(hidden[live], reliefs[live], len(odds))
        ranked = np.unique(np.concatenate([hidden[live], weighed[live]]))
        ranked = ranked[np.lexsort((merits[ranked], rows[ranked]))]
        leader = np.full(rows.max() + 1, -1)
        leader[rows[ranked]] = ranked
        leaders = np.unique(leader[leader >= 0])

        led, leading = live & (leader[rows[hidden]] == hidden), live & (leader[rows[weighed]] == weighed)
        others = np.unique(np.concatenate([weighed[led], hidden[leading]]))
        theirs = leader[rows[others]]
        after = log_odds.copy()
        after[weighed[led]] = without[led]
        # A rival must explain the row by itself, which it cannot if it stays suspect once the leader is hidden.
        claims = np.zeros(len(odds))
        claims[others] = np.exp(merits[others] - merits[theirs] - np.logaddexp(0, after[others]))
        doubt = np.exp(-log_odds[leaders]) + np.bincount(theirs, claims[others], len(odds))[leaders]
        final[leaders] = -np.log(np.maximum(doubt, np.exp(-_MOST_LOG_ODDS)))
        shares = claims[others] / (1 + np.exp(-final[theirs]))
        wrong[others] += right[others] * shares
        right[others] *= 1 - shares
        log_odds[others] = final[others] = after[others]
        waiting[leaders] = False
    return (wrong + np.exp(final)) / np.maximum(right, np.finfo(float).eps)
