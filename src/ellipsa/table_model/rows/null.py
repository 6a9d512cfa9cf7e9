"""From strangeness to p-values: a row's rank among the table's ordinary rows, with a fitted tail beyond.

Ranks hold for any table, whether discrete, skewed or heavy-tailed. Strangeness is on the scorer's scale, on which 0 is
the median row and 1 the 85th percentile, and on which a power-law tail of surprise is exponential.
"""

from typing import Any, ClassVar

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.consistency import require
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.rows.peers import EXCUSED, UNIT_QUANTILE

# The tail is fitted to this many of the strangest rows. Ranks are too rough to use above them.
_TAIL_ROWS = 10
# The strangeness over which the tail of normal rows falls by a factor e, and the rows that this guess is worth.
_NORMAL_DECAY = 0.5
_PRIOR_ROWS = 5
# Rows past one of these are outliers if the tail below it accounts for less than this share of them.
_CUTS = (12.0, 8.0, 5.0, 3.5)
_FALSE_DISCOVERY_RATE = 0.25
# More than this share of the rows must also lie past a trough, and be this many times denser than in it.
_FEW = 0.02
_TROUGH = 2
# An excused row never has a smaller p-value, and past it no tail falls faster than that of uniform rows.
_EXCUSED_P_VALUE = 0.05
_LEAST_DECAY = 0.3
_KNOTS = 400
_BEYOND = np.geomspace(0.05, 1000, 40)


class Null(Part):
    """Minus the log of the p-value, straight between knots."""

    knots: Floats
    scores: Floats

    SAVED: ClassVar[dict[str, Any]] = {"knots": (Floats, "k"), "scores": (Floats, "k")}

    def score(self, strangeness: Floats) -> Floats:
        return np.interp(strangeness, self.knots, self.scores)

    def check(self) -> None:
        require(len(self.knots) and (np.diff(self.knots) >= 0).all() and self.scores[0] >= 0, "its ranks do not rise")


def fit_null(strangeness: Floats, unexcused: Floats, weights: Floats, reference: bool) -> Null:
    """A `reference` is taken as it is, so its ranks are conformal. A table on its own first loses its outliers."""
    cut, n_beyond = _outlier_cut(strangeness, unexcused, weights)
    ordinary = strangeness <= cut
    knots, at_least = _ranks(strangeness[ordinary], weights[ordinary])
    n_rows = at_least[0] + n_beyond + 1
    last = np.flatnonzero(at_least >= min(_TAIL_ROWS, (1 - UNIT_QUANTILE) * at_least[0]))[-1]
    excess = (strangeness[ordinary] - knots[last]).clip(0)
    # The Bayesian prediction for an exponential tail: it falls more slowly the fewer rows it rests on.
    n_tail, total = weights[ordinary] @ (excess > 0) + _PRIOR_ROWS, weights[ordinary] @ excess
    tail = n_tail * np.log1p(_BEYOND / (total + _PRIOR_ROWS * _NORMAL_DECAY))
    if reference:
        knots, at_least = _ranks(strangeness, weights)
        scores = np.log((at_least[0] + 1) / at_least)
    else:
        knots, scores = knots[: last + 1], np.log(n_rows / (at_least[: last + 1] + n_beyond))
    kept = len(knots) - np.unique(np.geomspace(1, len(knots), _KNOTS).round().astype(int))[::-1]
    knots, scores = np.append(knots[kept], knots[-1] + _BEYOND), np.append(scores[kept], scores[-1] + tail)
    # Below the cap the bound slopes gently, so that it binds only near it and leaves no ties.
    bound = -np.log(_EXCUSED_P_VALUE) + np.maximum((knots - EXCUSED) / _LEAST_DECAY, (knots - EXCUSED) / 2)
    return Null(np.append(knots[0] - 1, knots), np.append(0, np.minimum(scores, bound.clip(scores[0]))))


def _ranks(strangeness: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct values in order, and the weight of the rows that are at least as strange as each."""
    distinct, ranks = np.unique(strangeness, return_inverse=True)
    return distinct, np.bincount(ranks, weights)[::-1].cumsum()[::-1]


def _outlier_cut(strangeness: Floats, unexcused: Floats, weights: Floats) -> tuple[float, float]:
    """Where outliers begin, and how many ordinary rows would lie beyond. Slices are taken off from the far end.

    The rows between 1 and a cut are split at the middle, and their decay from one half to the next is carried on. A
    heavy tail so accounts for its own far rows, and a light one does not.
    """
    end, n_beyond, allowed = np.inf, 0.0, _FEW
    for fixed in (*_CUTS, None):
        left = weights * (strangeness <= end)
        few = float(np.quantile(strangeness, 1 - allowed, weights=left, method="inverted_cdf"))
        cut = fixed or max(few, _CUTS[-1])
        inner, outer = np.histogram(unexcused, np.linspace(1, cut, 3), weights=weights)[0]
        far = strangeness > cut
        windows = np.bincount((2 * (strangeness[far] - cut) / (cut - 1)).astype(int), left[far], 1)
        past_a_trough = windows.max() >= _TROUGH * outer
        inner, outer = inner + 2, outer + 0.5  # as in a normal's tail, so that a short table has a ratio
        expected = outer**2 / (inner - outer) if inner > outer else np.inf
        if (past_a_trough or cut >= few) and expected < _FALSE_DISCOVERY_RATE * windows.sum():
            end, n_beyond = cut, expected
            allowed = allowed if past_a_trough else max(0, allowed - windows.sum() / left.sum())
    return end, n_beyond
