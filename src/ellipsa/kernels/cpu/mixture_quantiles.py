"""Quantiles of many one-variable normal mixtures."""

import math

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.jit import In1, In2, Index1, Out2, kernel
from ellipsa.kernels.cpu.normal import vector_cdf, vector_pdf
from ellipsa.kernels.cpu.simd import LANES, at, load, put, splat, total
from ellipsa.kernels.cpu.tiles import scratch

_NEGLIGIBLE = 1e-9
_MOST_STEPS = 100


def mixture_quantiles(shares: Floats, owners: Integers, means: Floats, variances: Floats, levels: Floats) -> Floats:
    """(m, q): quantiles at `levels` of mixtures with weights shares[owners] and `means` and `variances` (m, K)."""
    assert means.shape == variances.shape == (len(owners), shares.shape[1]) and owners.max(initial=-1) < len(shares)
    out = np.empty((len(owners), len(levels)))
    shares, means, variances = map(np.ascontiguousarray, (shares, means, variances))
    _solve(shares, np.ascontiguousarray(owners), means, variances, levels, out)
    return out


@kernel
def _solve(shares: In2, owners: Index1, means: In2, variances: In2, levels: In1, out: Out2) -> None:
    """Newton's method inside a bracket, which Cantelli's inequality gives from the mean and the sd."""
    parts = scratch(3, means.shape[1] + LANES)
    for cell in range(len(owners)):
        count, mean, variance = 0, 0.0, 0.0
        for k in range(means.shape[1]):
            share = at(shares, (at(owners, cell), k))
            put(parts, (0, count), share)
            put(parts, (1, count), at(means, (cell, k)))
            put(parts, (2, count), at(variances, (cell, k)))
            mean += share * at(means, (cell, k))
            count += share > _NEGLIGIBLE
        for k in range(count):
            variance += at(parts, (0, k)) * (at(parts, (2, k)) + (at(parts, (1, k)) - mean) ** 2)
            put(parts, (2, k), math.sqrt(at(parts, (2, k))))
        for k in range(count, count + LANES):
            parts[0, k], parts[1, k], parts[2, k] = 0.0, 0.0, 1.0
        sd = math.sqrt(variance)
        for index in range(len(levels)):
            level = levels[index]
            odds = level / (1 - level)
            low, high = mean - sd / math.sqrt(odds), mean + sd * math.sqrt(odds)
            x = mean + 0.53 * sd * math.log(odds)
            for _ in range(_MOST_STEPS):
                below = density = splat(0.0)
                for k in range(0, count, LANES):
                    mu, sigma = load(parts, (1, k)), load(parts, (2, k))
                    below += load(parts, (0, k)) * vector_cdf(splat(x), mu, sigma)
                    density += load(parts, (0, k)) * vector_pdf(splat(x), mu, sigma)
                excess = total(below) - level
                low, high = (low, x) if excess > 0 else (x, high)
                stepped = x - excess / total(density)
                # A step across most of the bracket may be one of a pair that swing to and fro.
                x = stepped if low <= stepped <= high and 2 * abs(stepped - x) <= high - low else (low + high) / 2
                # The step just taken squares this error.
                if abs(excess) < 1e-4 * min(level, 1 - level) and x == stepped:
                    break
            out[cell, index] = x
