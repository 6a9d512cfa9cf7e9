"""Quantiles of any distribution whose two tails can be computed."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ellipsa.arrays import Floats

# x -> (log P(X <= x), log P(X > x))
LogTails: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]


def log_odds(q: Floats) -> Floats:
    """log(q / (1 - q)): the scale on which both tails keep their digits."""
    return np.log(q) - np.log1p(-q)


def invert_tails(log_tails: LogTails, target: Floats, lower: Any, upper: Any, whole: bool = False) -> Floats:
    """The least x in [lower, upper] at which the log-odds of X <= x reach `target`.

    It bisects the floats in order of their bits, or the whole numbers, so it needs no scale and at most 64 steps.
    """
    ranking: Any = (np.int64, np.float64) if whole else (_rank, _unrank)
    to_rank, from_rank = ranking
    low = to_rank(np.broadcast_to(lower, target.shape)) - 1
    high = to_rank(np.broadcast_to(np.minimum(upper, 2.0**53) if whole else upper, target.shape))
    with np.errstate(all="ignore"):
        while (low + 1 < high).any():
            middle = (low >> 1) + (high >> 1) + ((low | high) & 1)  # rounds up, and cannot overflow
            below, above = log_tails(from_rank(middle))
            reached = below - above >= target
            low, high = np.where(reached, low, np.minimum(middle, high - 1)), np.where(reached, middle, high)
    return np.where(np.isnan(target), np.nan, from_rank(high))


def _rank(x: Any) -> Any:
    """Consecutive floats have consecutive ranks."""
    magnitude = np.asarray(np.abs(x), np.float64).view(np.int64)
    return np.where(x < 0, -magnitude, magnitude)


def _unrank(rank: Any) -> Any:
    return np.copysign(np.asarray(np.abs(rank)).view(np.float64), rank)
