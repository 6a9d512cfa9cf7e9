"""How a table's texts get mistyped: which edits, which characters, and how often several."""

from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.edits import NOTHING, SWAP
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.words import Edits

# Before any is seen, the four edits are alike, a stray character is one of about this many, and few texts have two.
_CHARACTERS, _AGAIN = 35, 0.1
# The weight of those beliefs, in misspellings.
_PRIOR = 20.0


class Typist(Part):
    edits: Floats
    """The shares of a character dropped, swapped with the next, replaced and added."""
    characters: Integers
    shares: Floats
    """What is learnt of each of those characters as a stray one, beyond the `floor` that any has."""
    floor: float
    again: float
    """The chance that an edit is followed by another."""

    SAVED: ClassVar = {
        "edits": (Floats, "4"),
        "characters": (Integers, "c"),
        "shares": (Floats, "c"),
        **dict.fromkeys(("floor", "again"), float),
    }

    def chances(self, edits: Edits) -> Floats:
        """Of each text as written, given what was meant. Later edits are taken to be like the first."""
        at = self.characters.searchsorted(edits.gained)
        learnt = np.where(np.append(self.characters, -9)[at] == edits.gained, np.append(self.shares, 0)[at], 0)
        one = self.edits[_operations(edits)] * np.where(edits.gained < 0, 1, self.floor + learnt) / edits.lengths
        # Further edits that drop or swap are as rare as those that add a character, or any shorter text would match.
        further = self.again * np.where(edits.gained < 0, one * self.floor, one)
        return (1 - self.again) * one * np.exp((edits.n_edits - 1) * np.log(further) + gammaln(edits.n_edits + 1))


def fit_typist(edits: list[Edits], weights: list[Floats]) -> Typist:
    """From pairs of texts, and how many misspellings each is thought to be."""
    none = np.zeros(0, np.int64)
    weight = np.concatenate([none, *weights])
    operations = np.concatenate([none, *map(_operations, edits)])
    gained, n_edits = (
        np.concatenate([none, *(getattr(each, name) for each in edits)]) for name in ("gained", "n_edits")
    )
    characters, which = np.unique(gained[gained >= 0], return_inverse=True)
    counts = np.bincount(which, weight[gained >= 0], len(characters))
    return Typist(
        (np.bincount(operations, weight, 4) + _PRIOR / 4) / (weight.sum() + _PRIOR),
        characters,
        counts / (counts.sum() + _PRIOR),
        float(_PRIOR / _CHARACTERS / (counts.sum() + _PRIOR)),
        float((weight @ (n_edits - 1) + _PRIOR * _AGAIN) / (weight @ n_edits + _PRIOR)),
    )


def _operations(edits: Edits) -> Integers:
    return np.where(edits.gained == NOTHING, 0, np.where(edits.gained == SWAP, 1, 3 - edits.replaced))
