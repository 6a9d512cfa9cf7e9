"""Counts of values within groups, backed off to earlier chances as in a Pitman-Yor process."""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import In1, In2, Out2, kernel


def backed_off(same: Floats, sizes: Floats, kinds: Floats, as_new: Floats, chances: Floats, settings: Floats) -> Floats:
    """(settings, n), for each concentration, discount and weight.

    A group has `sizes` rows of `kinds` values, and `same` of them hold the value, whose chance is otherwise `as_new`.
    """
    result = np.empty((len(settings), len(same)))
    _back_off(same, sizes, kinds, as_new, np.ascontiguousarray(chances), settings, result)
    return result


@kernel
def _back_off(same: In1, sizes: In1, kinds: In1, as_new: In1, chances: In1, settings: In2, result: Out2) -> None:
    for k in range(len(settings)):
        concentration, discount, weight, line = settings[k, 0], settings[k, 1], settings[k, 2], result[k]
        for i in range(len(same)):
            own = max(same[i] - discount, 0.0) + (concentration + discount * kinds[i]) * as_new[i]
            line[i] = chances[i] + weight * (own / (sizes[i] + concentration) - chances[i])
