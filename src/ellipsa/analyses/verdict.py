"""Whether a screened table fails as a whole, from summaries of its p-values that have a fixed size."""

import math
from dataclasses import dataclass

import numpy as np

from ellipsa.arrays import Floats, Integers

THRESHOLDS: Floats = np.logspace(-20, 0, 401)
# A model's p-values are approximate, and on a long table any small error in them would be significant.
_ALLOWED_EXCESS = 2
# The share of a clean table's rows that is taken to get a likely error all the same. Simulated tables have far fewer.
# At this rate a table of 300 rows fails on one error that is about 90% sure.
_FALSE_ALARMS = 1 / 3000
# As for flags, real tables get some leeway before the mere number of doubtful errors fails them.
_ALLOWED_ERRORS = 0.002


@dataclass(frozen=True)
class PValueCounts:
    """Add those of a table's blocks to get the table's."""

    counts: Integers
    """How many p-values are at most each of `THRESHOLDS`."""
    smallest: float

    @classmethod
    def of(cls, p_values: Floats) -> "PValueCounts":
        return cls(np.sort(p_values).searchsorted(THRESHOLDS, side="right"), float(p_values.min(initial=1)))

    @classmethod
    def of_errors(cls, log_odds: Floats) -> "PValueCounts":
        """From the log odds of each row that has a likely error.

        By Markov's inequality, odds t times as high arise by chance at most 1/t as often.
        """
        return cls.of(_FALSE_ALARMS * np.exp(-log_odds))

    def __add__(self, other: "PValueCounts") -> "PValueCounts":
        return PValueCounts(self.counts + other.counts, min(self.smallest, other.smallest))

    @property
    def n_rows(self) -> int:
        return int(self.counts[-1])


def errors_p_value(errors: PValueCounts, n_rows: int) -> float:
    """For the hypothesis that no cell is wrong. One sure error refutes it, and so do many likely ones."""
    held = errors.counts > 0
    # Simes' test: the least of n p(k) / k over the ascending p-values, of which all but the first are rounded up.
    simes = n_rows * float((THRESHOLDS[held] / errors.counts[held]).min(initial=errors.smallest))
    expected, n_found = _ALLOWED_ERRORS * n_rows, errors.n_rows
    if n_found <= expected:
        return min(1.0, simes)
    # Chernoff's bound on a Poisson count's tail.
    return min(simes, math.exp(n_found - expected - n_found * math.log(n_found / expected)))


def flags_p_value(n_flagged: int, n_rows: int, alpha: float, n_reference_rows: float) -> float:
    """For the hypothesis that about alpha of the rows are flagged: the likelihood ratio of one rate against two.

    The cut-off was learnt from the reference, so the shorter that is, the more the table's rate may differ from it.
    """
    n_in_reference = _ALLOWED_EXCESS * alpha * n_reference_rows + 1
    if n_flagged * n_reference_rows <= n_in_reference * n_rows:
        return 1.0
    together = _binomial_loglik(n_flagged + n_in_reference, n_rows + n_reference_rows)
    return math.exp(together - _binomial_loglik(n_flagged, n_rows) - _binomial_loglik(n_in_reference, n_reference_rows))


def _binomial_loglik(k: float, n: float) -> float:
    return sum(part * math.log(part / n) for part in (k, n - k) if part > 0)
