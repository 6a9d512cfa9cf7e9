"""Naming the fewest cells that explain a row. One wrong cell makes others look wrong, and they are its rivals."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.hashing import Index, paired

# Two cells bear on each other where hiding one makes the other this much likelier, as a log.
COUPLED = 0.7
# Hiding an input blurs a prediction, which relieves any odd cell a little. This much, as a log, is not counted.
_ONE_SIDED = 1.5
_MOST_LOG_ODDS = 500.0


class Pairs(NamedTuple):
    """Two suspect cells of one row, of which the second was weighed again with the first hidden."""

    hidden: Integers
    weighed: Integers
    reliefs: Floats
    """How much likelier the second became as the truth, as a log."""
    ratios: Floats
    """(pairs, slips): its likelihood ratios then."""


def settled_odds(rows: Integers, odds: Floats, testimony: Floats, pairs: Pairs, odds_without: Floats) -> Floats:
    """Each cell's odds of being wrong, allowing for the others of its row. `odds_without` go with the pairs.

    The cell whose hiding most improves the row leads. It shares its probability with any that would do as well, and
    the rest are then judged as if it were hidden.
    """
    hidden, weighed = pairs.hidden, pairs.weighed
    log_odds = np.minimum(np.log(np.maximum(odds, np.finfo(float).tiny)), _MOST_LOG_ODDS)
    # Hiding a cell can clear another, but is never evidence against it.
    without = np.minimum(np.log(np.maximum(odds_without, np.finfo(float).tiny)), log_odds[weighed])
    reliefs = pairs.reliefs
    # What one cell says of another counts for the second too, as far as its own predictors have not said it already.
    echoes = np.append(reliefs, 0)[Index(paired(hidden, weighed)).find(paired(weighed, hidden))]
    surplus = np.maximum(np.minimum(reliefs - echoes, log_odds[weighed] - without) - _ONE_SIDED, 0)
    right, wrong = np.ones(len(odds)), np.zeros(len(odds))
    waiting, log_odds, without = np.ones(len(odds), bool), log_odds + testimony, without + testimony[weighed]
    while (live := waiting[hidden] & waiting[weighed]).any():
        merits = np.minimum(log_odds + np.bincount(hidden[live], surplus[live], len(odds)), _MOST_LOG_ODDS)
        ranked = np.unique(np.concatenate([hidden[live], weighed[live]]))
        ranked = ranked[np.lexsort((merits[ranked], rows[ranked]))]
        leader = np.full(rows.max() + 1, -1)
        leader[rows[ranked]] = ranked
        leaders = leader[leader >= 0]

        led, leading = live & (leader[rows[hidden]] == hidden), live & (leader[rows[weighed]] == weighed)
        others = np.unique(np.concatenate([weighed[led], hidden[leading]]))
        theirs = leader[rows[others]]
        # Who is to blame goes by merit. Whether anyone is goes by the plainest case among them.
        plainest = log_odds.copy()
        np.maximum.at(plainest, theirs, log_odds[others])
        log_odds[weighed[led]] = np.minimum(without[led], log_odds[weighed[led]])
        # A rival must explain the row by itself, which it cannot if it stays suspect once the leader is hidden.
        claims = np.exp(merits[others] - merits[theirs] - np.logaddexp(0, log_odds[others]))
        doubts = np.exp(np.minimum(-np.minimum(merits, plainest), _MOST_LOG_ODDS)) + np.bincount(
            theirs, claims, len(odds)
        )
        log_odds[leaders] = -np.log(doubts[leaders])
        shares = claims / (1 + doubts[theirs])
        wrong[others] += right[others] * shares
        right[others] *= 1 - shares
        waiting[leaders] = False
    return (wrong + np.exp(np.minimum(log_odds, _MOST_LOG_ODDS))) / right
