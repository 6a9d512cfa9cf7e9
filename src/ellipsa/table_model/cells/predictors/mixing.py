"""The weights of a mixture whose parts are given."""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.cells.vocabulary import UNSEEN_COUNT

_STEPS = 12


def mixing_weights(chances: Floats, floor: Floats) -> Floats:
    """By EM, from each part's chance of each cell (parts, cells), and the cell's chance as a slip."""
    weights = np.full(len(chances), 1 / len(chances))
    for _ in range(_STEPS):
        weights = weights * (chances @ (1 / (weights @ chances + floor))) + UNSEEN_COUNT / len(chances)
        weights /= weights.sum()
    return weights
