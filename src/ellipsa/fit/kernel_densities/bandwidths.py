"""Rules that choose a kernel's width from the rows. They all follow the data's units."""

import math
from functools import cache

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.binning import linear_bins
from ellipsa.kernels.cpu.kernel_sums import kernel_sums
from ellipsa.kernels.interface import KernelPoints

_BINS_PER_PILOT = 128
_MOST_BINS = 2**21
_REACH = 10  # in pilot bandwidths
_MOST_STEPS = 500


def scott(count: float, width: int) -> float:
    """Scott's kernel sd, in sds of the data."""
    return float(count ** (-1 / (width + 4)))


def silverman(count: float, width: int) -> float:
    """The kernel sd, in sds of the data, that is best for Gaussian data."""
    return scott(count * (width + 2) / 4, width)


def sheather_jones(values: Floats, weights: Floats, shrink: float = 1) -> float:
    """The kernel sd that solves the equation of Sheather and Jones (1991), for (n,) values of sd about 1.

    It is multiplied by `shrink`, but never under half the usual gap between values, or rounded data give a comb.
    """
    distinct, copies = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return shrink * silverman(weights.sum(), 1)
    weights = np.bincount(copies, weights).astype(np.float64, copy=False)
    count, gaps = weights.sum(), np.diff(distinct)
    mean = weights @ distinct / count
    sd = math.sqrt(weights @ (distinct - mean) ** 2 / (count - 1))
    lower, upper = _quartiles(distinct, weights)
    scale = min(sd, (upper - lower) / 1.349) or sd

    roughness = _Roughness(gaps / scale, weights / count)
    # Sums run over n * n pairs, and the rule divides them by n * (n - 1).
    correction = count / (count - 1)
    ratio = roughness(1.24 * count ** (-1 / 7), 4) / -roughness(1.23 * count ** (-1 / 9), 6)
    least = float(np.median(gaps)) / scale / 2
    bandwidth = 2 * count**-0.2
    # The right-hand side rises with the bandwidth, so iterating from above finds the largest root.
    for _ in range(_MOST_STEPS):
        curvature = correction * roughness(1.357 * ratio ** (1 / 7) * bandwidth ** (5 / 7), 4)
        previous, bandwidth = bandwidth, max(least, (2 * math.sqrt(math.pi) * count * curvature) ** -0.2)
        if abs(bandwidth - previous) < 1e-9 * bandwidth:
            break
    return max(least, shrink * bandwidth) * scale


def _quartiles(ascending: Floats, weights: Floats) -> Floats:
    """As NumPy and R interpolate them, for values repeated by their weights."""
    ends = np.cumsum(weights)
    ranks = np.array([0.25, 0.75]) * (ends[-1] - 1)
    below, above = ascending[np.searchsorted(ends[:-1], [np.floor(ranks), np.ceil(ranks)], side="right")]
    return below + ranks % 1 * (above - below)


class _Roughness:
    """The mean over all pairs of a derivative of the Gaussian kernel at their distance, from binned distances."""

    def __init__(self, gaps: Floats, shares: Floats) -> None:
        self._gaps, self._shares = gaps, shares
        self._binned_for = math.inf

    def __call__(self, pilot: float, derivative: int) -> float:
        if not self._binned_for / 2 <= pilot <= self._binned_for * 2:
            self._bin(pilot)
        # Binning has already spread each distance by this much.
        spread = math.sqrt(max(pilot**2 - self._step**2 / 3, pilot**2 / 2))
        z = (np.arange(min(len(self._pairs), int(_REACH * pilot / self._step) + 1)) * (self._step / spread)) ** 2
        hermite = (z - 6) * z + 3 if derivative == 4 else ((z - 15) * z + 45) * z - 15
        terms = self._pairs[: len(z)] * hermite * np.exp(-z / 2)
        return float(2 * terms.sum() - terms[0]) / (math.sqrt(2 * math.pi) * spread ** (derivative + 1))

    def _bin(self, pilot: float) -> None:
        from scipy import fft

        # Closing the gaps that no kernel crosses keeps the bins fine however far out some values lie.
        widest = 2 * _REACH * pilot
        positions = np.concatenate([[0], np.cumsum(np.minimum(self._gaps, widest))])
        self._binned_for, self._step = pilot, max(pilot / _BINS_PER_PILOT, positions[-1] / _MOST_BINS)
        size = fft.next_fast_len(int((positions[-1] + widest) / self._step) + 3, real=True)
        bins = linear_bins(positions[:, None], self._shares, np.zeros(1), np.array([self._step]), (size,))
        self._pairs = fft.irfft(np.abs(fft.rfft(bins)) ** 2, size)


def leave_one_out(white: Floats, weights: Floats) -> float:
    """The Gaussian kernel sd under which each of (n, d) distinct whitened rows is best predicted by the others.

    A row's copies are left out with it, or ties would draw the sd to zero. Where most rows are copies, as in coarsely
    rounded data, that leaves holes that call for too wide a kernel, so the sd is then at most Silverman's.
    """
    count, width = white.shape
    start = scott(weights.sum(), width)
    if count < 3:
        return start
    shares = weights / weights.sum()

    @cache
    def likelihood(step: int) -> float:
        sd = start * 2 ** (step / 4)
        scaled = white / sd
        sums = kernel_sums(scaled, KernelPoints(scaled, shares), "gaussian", leave_out=True)
        return float(shares @ sums) - width * math.log(sd)

    best = 0
    for stride in (4, 2, 1):
        for direction in (stride, -stride):
            while abs(best) < 160 and likelihood(best + direction) > likelihood(best):
                best += direction
    below, middle, above = (likelihood(best + offset) for offset in (-1, 0, 1))
    bend = 2 * middle - below - above
    sd = float(start * 2 ** ((best + ((above - below) / (2 * bend) if bend > 0 else 0)) / 4))
    return min(sd, silverman(weights.sum(), width)) if weights.sum() > 4 * count else sd
