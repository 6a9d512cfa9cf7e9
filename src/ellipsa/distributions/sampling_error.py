"""How far out a new row lies from a Gaussian that was itself estimated from rows."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.gaussian_set import observed_patterns
from ellipsa.linalg.covariance import Covariance
from ellipsa.values import Frozen

# The sample correlations are recovered from the shrunk ones, so a trace of them has to be left.
_MOST_SHRINKAGE = 1 - 1e-4


class SamplingError(Frozen):
    """What a fitted Gaussian remembers of its rows: its covariance is a Wishart scatter over `divisor`."""

    freedom: float
    """Of the scatter: the rows, less one for the mean and one for each column that is given."""
    divisor: float
    leverage: float
    """The variance of the estimated mean, as a share of a row's: 1 / n, and more once columns are given."""
    shrinkage: float = 0.0
    """The share that was taken off each correlation."""

    @classmethod
    def of_rows(cls, count: float, divisor: float, shrinkage: float = 0.0) -> "SamplingError":
        return cls(count - 1, divisor, 1 / count, shrinkage)

    def given(self, rank: int, squared_distance: float) -> "SamplingError | None":
        """That of a regression on columns of this rank, at a point so far from their mean."""
        if self.shrinkage or self.freedom <= rank:
            return None
        return self._replace(freedom=self.freedom - rank, leverage=self.leverage + squared_distance / self.divisor)

    def tails_of_new(self, squares: Floats, ranks: Floats) -> Floats:
        """Hotelling's T-squared, which is exact for Gaussian rows and no shrinkage."""
        from scipy.special import betainc

        return betainc((self.freedom - ranks + 1) / 2, ranks / 2, 1 / (1 + self._of_scatter(squares)))

    def tails_of_fitted(self, squares: Floats, ranks: Floats) -> Floats:
        """The rows of the fit have pulled it towards themselves, and their distances follow a beta (Wilks, 1963)."""
        from scipy.special import betaincc

        shares = np.minimum(squares / (self.divisor * (1 - self.leverage)), 1)
        return np.where(ranks < self.freedom, betaincc(ranks / 2, (self.freedom - ranks) / 2, shares), 1.0)

    def tails_under_shrinkage(self, squares: Floats, values: Floats, covariance: Covariance) -> Floats:
        """A scaled F with the mean and variance that random matrix theory gives a new row's distance."""
        from scipy.special import fdtrc

        sds = np.sqrt(covariance.variances())
        precision = covariance.precision() * np.outer(sds, sds)
        tails = np.ones(len(squares))
        for rows, columns in observed_patterns(values):
            if width := int(np.count_nonzero(sds[columns])):
                first, second, scale = self._matching_f(_of_margin(precision, columns, sds > 0), width)
                tails[rows] = fdtrc(first, second, self._of_scatter(squares[rows]) * self.freedom / scale)
        return np.where(np.isinf(squares), 0.0, tails)

    def _of_scatter(self, squares: Floats) -> Floats:
        return squares / (self.divisor * (1 + self.leverage))

    def _matching_f(self, precision: Floats, width: int) -> tuple[Any, Any, Any]:
        """Both degrees of freedom and the scale. With no shrinkage they are Hotelling's."""
        amount, freedom = min(self.shrinkage, _MOST_SHRINKAGE), self.freedom
        # The shrunk estimate is a ridge regression's, with this hat matrix.
        hat = np.eye(width) - amount * precision
        used = min(np.trace(hat), freedom * (1 - 1e-9))
        left = 1 - used / freedom
        spread = max(np.vdot(hat, hat) / used**2 - 1 / freedom, left**2 / width) / left**2
        second = freedom / (spread * (used + amount)) + 1 - amount
        # Noise in the variances adds to the mean of the distance even where no correlation is estimated.
        mean = used / (1 - amount) / max(left - (2 * amount * left + (1 - amount) * used / width) / freedom, left / 4)
        return 1 / (left * spread), second, mean * max(1 - 2 / second, 1 / 4)


def _of_margin(precision: Floats, columns: Any, varying: Any) -> Floats:
    """The precision of the varying `columns` alone, which costs little where few are left out."""
    kept = np.intersect1d(columns, np.flatnonzero(varying))
    dropped = np.setdiff1d(np.flatnonzero(varying), kept)
    across = precision[np.ix_(dropped, kept)]
    return precision[np.ix_(kept, kept)] - across.T @ np.linalg.solve(precision[np.ix_(dropped, dropped)], across)
