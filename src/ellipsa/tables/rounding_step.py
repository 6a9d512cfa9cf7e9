"""How finely a column of numbers was recorded."""

import numpy as np

from ellipsa.arrays import Floats


def rounding_step(column: Floats, weights: Floats | None = None, quantile: float = 0.1) -> float:
    """The usual smallest gap between distinct values, or 0 if there are not two. Missing cells do not count.

    It is a low quantile of the gaps, and not the least, which one stray cell would set. A gap counts for as many rows
    as lie on its thinner side.
    """
    present = ~np.isnan(column)
    values, places = np.unique(column[present], return_inverse=True)
    if len(values) < 2:
        return 0.0
    counts, gaps = np.bincount(places, None if weights is None else weights[present]), np.diff(values)
    order = gaps.argsort()
    cumulative = np.minimum(counts[1:], counts[:-1])[order].cumsum()
    return float(gaps[order[cumulative.searchsorted(quantile * cumulative[-1])]])
