"""The probability that a Gaussian of several columns gives to a box, through SciPy."""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.normal import Normal
from ellipsa.linalg.covariance import Covariance, standardised


def box_probabilities(lower: Floats, upper: Floats, mu: Floats, covariance: Covariance) -> Floats:
    """(n,): P(lower < X <= upper) for each row of the (n, d) bounds. NaN is no bound."""
    from scipy.stats import multivariate_normal

    lower, upper = np.fmax(lower, -np.inf) - mu, np.fmin(upper, np.inf) - mu
    sds, correlation = np.sqrt(covariance.variances()), standardised(covariance.dense())
    possible = np.where(sds > 0, lower < upper, (lower < 0) & (upper >= 0)).all(axis=1)
    result = np.where(possible, 1.0, 0.0)
    for row in np.flatnonzero(possible):
        bound = np.flatnonzero((sds > 0) & (np.isfinite(lower[row]) | np.isfinite(upper[row])))
        a, b, within = lower[row, bound] / sds[bound], upper[row, bound] / sds[bound], correlation[np.ix_(bound, bound)]
        if np.count_nonzero(within) == len(bound):
            result[row] = Normal().probability(a, b).prod()
        else:
            # A fresh seed for each row makes its answer the same in any company.
            rng = np.random.default_rng(0)
            result[row] = multivariate_normal.cdf(b, cov=within, allow_singular=True, lower_limit=a, rng=rng)
    return result.clip(0, 1)
