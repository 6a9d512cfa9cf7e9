"""The normal density, distribution function and quantile, to a few units in the last place.

Each is an element-wise kernel of (x, mu, sigma), with a twin for single numbers. A negative sigma mirrors the
distribution, which turns the CDF into the survival function and the quantile into its inverse.
"""

import math

import numpy as np

from ellipsa.kernels.cpu.coefficients import (
    MILLS_DENOMINATOR,
    MILLS_NUMERATOR,
    QUANTILE_DENOMINATOR,
    QUANTILE_NUMERATOR,
)
from ellipsa.kernels.cpu.elementary import exp, log
from ellipsa.kernels.cpu.jit import In1, Out1, inlined, kernel
from ellipsa.kernels.cpu.lanes import TILE, first, polynomial, read, write
from ellipsa.kernels.cpu.simd import LANES, Vector, any_lane, copysign, fma, load, minimum, splat, sqrt, store, where

PEAK = 1 / math.sqrt(2 * math.pi)
_MILLS_IS_RECIPROCAL = 1e9


@inlined
def mills_ratio(z: Vector) -> Vector:
    """P(Z > z) / pdf(z), for z >= 0."""
    ratio = polynomial(z, MILLS_NUMERATOR) / polynomial(z, MILLS_DENOMINATOR)
    if any_lane(z > _MILLS_IS_RECIPROCAL):
        return where(z > _MILLS_IS_RECIPROCAL, 1.0 / z, ratio)
    return ratio


@inlined
def _standardised(x: Vector, mu: Vector, sigma: Vector) -> tuple[Vector, Vector]:
    """z = (x - mu) / sigma, and what rounding takes from z * z. Far out, exp would magnify that a thousandfold."""
    offset = x - mu
    rounded_mu = x - offset
    offset_error = (x - (offset + rounded_mu)) + (rounded_mu - mu)
    z = offset / sigma
    z_error = (fma(-z, sigma, offset) + offset_error) / sigma
    return z, where(abs(z) < 64.0, fma(z, z, -(z * z)) + 2.0 * z * z_error, 0.0)


@inlined
def _bell(z: Vector, square_error: Vector, height: Vector) -> Vector:
    """height * exp(-z**2 / 2), in two halves so that only the result itself can underflow."""
    half = exp(-0.25 * (z * z))
    return (half * (height - height * (0.5 * square_error))) * half


@inlined
def _tail_height(z: Vector) -> Vector:
    """P(Z > |z|) / exp(-z**2 / 2). Rounding would put it just over 1/2 at the centre."""
    return minimum(0.5, PEAK * mills_ratio(abs(z)))


@inlined
def vector_pdf(x: Vector, mu: Vector, sigma: Vector) -> Vector:
    z, square_error = _standardised(x, mu, sigma)
    return _bell(z, square_error, PEAK / sigma)


@inlined
def vector_logpdf(x: Vector, mu: Vector, sigma: Vector) -> Vector:
    z = (x - mu) / sigma
    return log(PEAK / sigma) - (0.5 * z) * z


@inlined
def vector_cdf(x: Vector, mu: Vector, sigma: Vector) -> Vector:
    z, square_error = _standardised(x, mu, sigma)
    tail = _bell(z, square_error, _tail_height(z))
    return where(z < 0.0, tail, 1.0 - tail)


@inlined
def vector_logcdf(x: Vector, mu: Vector, sigma: Vector) -> Vector:
    z, square_error = _standardised(x, mu, sigma)
    height = _tail_height(z)
    tail = _bell(z, square_error, height)
    rest = 1.0 - tail
    # One logarithm serves both signs. Above the mean, the last term restores what 1 - tail rounded away.
    return log(where(z < 0.0, height, rest)) - where(z < 0.0, (0.5 * z) * z, (rest - 1.0) + tail)


@inlined
def _depth(q: Vector) -> Vector:
    return -log(2.0 * minimum(1.0 - q, q))


@inlined
def vector_ppf(q: Vector, depth: Vector, mu: Vector, sigma: Vector) -> Vector:
    root = sqrt(depth + 1.0) - 1.0
    z = depth * polynomial(root, QUANTILE_NUMERATOR) / polynomial(root, QUANTILE_DENOMINATOR)
    return mu + sigma * copysign(where(depth == math.inf, depth, z), q - 0.5)


@kernel
def pdf(x: In1, mu: In1, sigma: In1, out: Out1) -> None:
    for i in range(0, len(out), LANES):
        write(out, i, vector_pdf(read(x, i), read(mu, i), read(sigma, i)))


@kernel
def pdf_at(x: float, mu: float, sigma: float) -> float:
    return first(vector_pdf(splat(x), splat(mu), splat(sigma)))


@kernel
def logpdf(x: In1, mu: In1, sigma: In1, out: Out1) -> None:
    for i in range(0, len(out), LANES):
        write(out, i, vector_logpdf(read(x, i), read(mu, i), read(sigma, i)))


@kernel
def logpdf_at(x: float, mu: float, sigma: float) -> float:
    return first(vector_logpdf(splat(x), splat(mu), splat(sigma)))


@kernel
def cdf(x: In1, mu: In1, sigma: In1, out: Out1) -> None:
    for i in range(0, len(out), LANES):
        write(out, i, vector_cdf(read(x, i), read(mu, i), read(sigma, i)))


@kernel
def cdf_at(x: float, mu: float, sigma: float) -> float:
    return first(vector_cdf(splat(x), splat(mu), splat(sigma)))


@kernel
def logcdf(x: In1, mu: In1, sigma: In1, out: Out1) -> None:
    for i in range(0, len(out), LANES):
        write(out, i, vector_logcdf(read(x, i), read(mu, i), read(sigma, i)))


@kernel
def logcdf_at(x: float, mu: float, sigma: float) -> float:
    return first(vector_logcdf(splat(x), splat(mu), splat(sigma)))


@kernel
def ppf(q: In1, mu: In1, sigma: In1, out: Out1) -> bool:
    """Also says whether every q is a probability or NaN."""
    depths, least = np.empty(TILE), splat(0.0)
    for start in range(0, len(out), TILE):
        stop = min(start + TILE, len(out))
        for i in range(start, stop, LANES):
            share = read(q, i)
            least = minimum(minimum(1.0 - share, share), least)
            store(depths, i - start, _depth(share))
        for i in range(start, stop, LANES):
            write(out, i, vector_ppf(read(q, i), load(depths, i - start), read(mu, i), read(sigma, i)))
    return not any_lane(least < 0.0)


@kernel
def ppf_at(q: float, mu: float, sigma: float) -> float:
    return first(vector_ppf(splat(q), _depth(splat(q)), splat(mu), splat(sigma)))
