"""Short decimals that a trip through single precision, or a subtraction, has left as 22.051000595092773."""

import numpy as np

from ellipsa.arrays import Floats

# A little over the rounding of single precision, which keeps six digits safely.
_NOISE, _DIGITS = 1.5e-7, 6
# Of numbers with no such history, at most 3% lie that near to a decimal of five digits.
_NOISY_SHARE, _FEWEST, _ROWS = 0.1, 3, 2000
# Where a column varies by less than this share of its size, its last digits are what it measures.
_LEAST_SPREAD = 1e-3


def is_noisy(numbers: Floats) -> bool:
    distinct = np.unique(numbers[:_ROWS][np.isfinite(numbers[:_ROWS])])
    if len(distinct) < _FEWEST:
        return False
    low, high = distinct[len(distinct) // 4], distinct[len(distinct) * 3 // 4]
    n_noisy = np.count_nonzero(denoised(distinct, _DIGITS - 1) != distinct)
    return bool(n_noisy >= max(_FEWEST, _NOISY_SHARE * len(distinct)) and high - low > _LEAST_SPREAD * abs(high))


def denoised(numbers: Floats, digits: int = _DIGITS) -> Floats:
    """Each fraction as the decimal of so many digits that it nearly is."""
    with np.errstate(all="ignore"):
        scales = 10.0 ** (digits - 1 - np.floor(np.log10(abs(numbers))))
        short = np.rint(numbers * scales) / scales
        return np.where((abs(short - numbers) <= _NOISE * abs(numbers)) & (numbers % 1 != 0), short, numbers)
