"""Short loops over one column or over rows of logits, where NumPy's set-up would cost more than the work."""

import math

from ellipsa.kernels.cpu.jit import In1, In2, Out2, inlined, kernel
from ellipsa.kernels.cpu.simd import LANES, at, load, put, splat, total

_RUN = 512  # sums of runs, rather than one long sum, keep rounding from growing with the length


@inlined
def _sums_about(values: In1, centre: float) -> tuple[float, float]:
    first = second = 0.0
    whole = len(values) - len(values) % LANES
    for start in range(0, whole, _RUN):
        sums, squares = splat(0.0), splat(0.0)
        for i in range(start, min(start + _RUN, whole), LANES):
            deviation = load(values, i) - centre
            sums, squares = sums + deviation, squares + deviation * deviation
        first, second = first + total(sums), second + total(squares)
    for i in range(whole, len(values)):
        first, second = first + (values[i] - centre), second + (values[i] - centre) ** 2
    return first, second


@kernel
def mean_and_scatter(values: In1) -> tuple[float, float]:
    """The mean of some values, and the sum of their squared deviations from it. Two passes."""
    centre = values[0] + _sums_about(values, values[0])[0] / len(values)
    first, second = _sums_about(values, centre)
    return centre + first / len(values), second - first * (first / len(values))


@kernel
def subtract_peaks(logits: In2, out: Out2) -> bool:
    """Each row less its greatest entry. False if a row has NaN or infinity, or nothing but minus infinity."""
    fine = True
    for row in range(len(logits)):
        peak = -math.inf
        for k in range(logits.shape[1]):
            peak = max(peak, at(logits, (row, k)))
        for k in range(logits.shape[1]):
            below = at(logits, (row, k)) - peak
            put(out, (row, k), below)
            fine &= below <= 0
    return fine


@kernel
def normalise_odds(logs: Out2, odds: Out2) -> None:
    """Scale each row of `odds`, whose greatest entry is 1, to sum to one, and shift their `logs` to match."""
    for row in range(len(odds)):
        peaks, others = 0, 0.0
        for k in range(odds.shape[1]):
            value = at(odds, (row, k))
            peaks += value == 1
            others += 0.0 if value == 1 else value
        others += peaks - 1  # summed apart from the peak, so that a near-certain outcome's log keeps its digits
        log_sum = math.log1p(others)
        for k in range(odds.shape[1]):
            put(odds, (row, k), at(odds, (row, k)) / (1 + others))
            put(logs, (row, k), at(logs, (row, k)) - log_sum)
