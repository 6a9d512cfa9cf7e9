"""Whether a screened table fails as a whole, from a summary of its p-values that has a fixed size."""

import math
from dataclasses import dataclass

import numpy as np

from ellipsa.arrays import Floats, Integers

THRESHOLDS: Floats = np.logspace(-20, 0, 401)
# A model's p-values are approximate, and on a long table any small error in them would be significant.
_ALLOWED_EXCESS = 2


@dataclass(frozen=True)
class PValueCounts:
    """Add those of a table's blocks to get the table's."""

    counts: Integers
    """How many p-values are at most each of `THRESHOLDS`."""
    smallest: float

    @classmethod
    def of(cls, p_values: Floats) -> "PValueCounts":
        return cls(np.sort(p_values).searchsorted(THRESHOLDS, side="right"), float(p_values.min(initial=1)))

    def __add__(self, other: "PValueCounts") -> "PValueCounts":
        return PValueCounts(self.counts + other.counts, min(self.smallest, other.smallest))

    @property
    def n_rows(self) -> int:
        return int(self.counts[-1])

    def table_p_value(self, alpha: float, n_flagged: int, n_reference_rows: float) -> float:
        """For the hypothesis that every row is ordinary. One very strange row refutes it, and so do many flagged."""
        return min(self._simes(), _excess_bound(n_flagged, self.n_rows, _ALLOWED_EXCESS * alpha, n_reference_rows))

    def _simes(self) -> float:
        """The least of n p(k) / k over the ascending p-values, of which all but the first are rounded up."""
        held = self.counts > 0
        ratios = THRESHOLDS[held] / self.counts[held]
        return min(1.0, self.n_rows * float(ratios.min(initial=self.smallest)))


def _excess_bound(n_flagged: int, n_rows: int, share: float, n_reference_rows: float) -> float:
    """The likelihood ratio of one rate against two, for the table and a reference with `share` of its rows flagged.

    The cut-off was learnt from the reference, so the shorter that is, the more the table's rate may differ from it.
    """
    n_in_reference = share * n_reference_rows + 1
    if n_flagged * n_reference_rows <= n_in_reference * n_rows:
        return 1.0
    together = _binomial_loglik(n_flagged + n_in_reference, n_rows + n_reference_rows)
    return math.exp(together - _binomial_loglik(n_flagged, n_rows) - _binomial_loglik(n_in_reference, n_reference_rows))


def _binomial_loglik(k: float, n: float) -> float:
    return sum(part * math.log(part / n) for part in (k, n - k) if part > 0)
