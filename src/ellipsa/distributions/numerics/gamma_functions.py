"""Gamma and beta functions in forms that keep their digits for very large and very small arguments."""

import math
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu import beta
from ellipsa.kernels.cpu.lanes import elementwise

LOG_2_PI = math.log(2 * math.pi)
_SPAN = 2**14
# Below the first, a gamma's lower tail is a pure power. Above the second, the log of its upper tail is -x.
_LEAST_X, _MOST_X = 1e-200, 1e200


def stirling_error(a: Any) -> Floats:
    """log Gamma(a) - (a - 1/2) log(a) + a - log(2 pi) / 2, which falls like 1 / (12 a)."""
    return elementwise(beta.stirling_error, a)


def digamma_gap(a: Any) -> Floats:
    """log(a) - digamma(a), which falls like 1 / (2 a)."""
    from scipy.special import digamma

    t = 1 / np.maximum(a, 30.0)
    series = t * (1 / 2 + t * (1 / 12 - t**2 * (1 / 120 - t**2 * (1 / 252 - t**2 * (1 / 240 - t**2 / 132)))))
    return np.where(a < 30, np.log(a) - digamma(a), series)


def deviance(p: Any, q: Any) -> Floats:
    """p log(p / q) - p + q: never negative, and right where p is close to q."""
    return elementwise(beta.deviance, p, q)


def log_beta_term(a: Any, b: Any, x: Any, y: Any) -> Floats:
    """log(x**a y**b / B(a, b)), for y = 1 - x."""
    return elementwise(beta.log_term, a, b, x, y, span=_SPAN)


def log_beta_tails(a: Any, b: Any, x: Any, y: Any) -> tuple[Floats, Floats]:
    """The logs of Beta(a, b)'s mass below and above x, for y = 1 - x."""
    tails = elementwise(beta.log_tails, a, b, x, y, outputs=2, span=_SPAN)
    below, above = tails[0, ...], tails[1, ...]
    # A tiny parameter puts nearly all mass at its end, and then the kernel's 1 - mass has few digits.
    for near, far, operands in ((below, above, (a, b, x, y)), (above, below, (b, a, y, x))):
        if np.any(operands[0] < 0.1):
            from scipy.special import betainc, betaincc

            piled = (operands[0] < 0.1) & (near > -0.02) & (far > -700) | (near == 0) & (operands[0] < 1e-12)
            first, second, point, rest = (np.broadcast_to(each, piled.shape)[piled] for each in operands)
            mass = np.where(point < rest, betaincc(first, second, point), betainc(second, first, rest))
            usable = mass > 1e-250
            near[piled] = np.where(usable, np.log1p(-mass), near[piled])
            far[piled] = np.where(usable, np.log(mass), far[piled])
    return below, above


def log_gamma_term(a: Any, x: Any) -> Floats:
    """log(x**a exp(-x) / Gamma(a)), for finite x."""
    return 0.5 * (np.log(a) - LOG_2_PI) - stirling_error(a) - deviance(a, x)


def log_gamma_tails(a: Any, x: Any) -> tuple[Floats, Floats]:
    """The logs of Gamma(a, 1)'s mass below and above x >= 0."""
    inner = np.clip(x, _LEAST_X, _MOST_X)
    b = _endless(np.maximum(a, inner))
    below, above = log_beta_tails(a, b, inner / b, 1.0)
    if np.any(inner != x):
        below = np.where(x < inner, below + a * np.log(x / inner), below)
        above = np.where(x < inner, np.where(below < -1, np.log1p(-np.exp(below)), np.log(-np.expm1(below))), above)
        above = np.where(x > inner, above - (x - inner), above)
    return below, above


def guess_gamma_quantile(a: Any, below: Any, above: Any) -> Floats:
    """Where Gamma(a, 1) has these masses below and above. It may fail in extreme cases."""
    b = _endless(a)
    return b * guess_beta_odds(a, b, below, above)


def _endless(size: Any) -> Floats:
    """A b so far above `size` that b Beta(a, b) is Gamma(a, 1) to the last digit. A power of two divides exactly."""
    return np.ldexp(1.0, np.maximum(np.frexp(size)[1], 0) + 120)


def guess_beta_odds(a: Any, b: Any, below: Any, above: Any) -> Floats:
    """x / (1 - x) where Beta(a, b) has these masses below and above x. It may fail in extreme cases."""
    return elementwise(beta.quantile_odds, a, b, below, above, span=_SPAN)
