"""Text that is misspelt or cut short, has another case or spacing than its label, or breaks its column's pattern."""

from collections.abc import Callable

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu.edits import Letters
from ellipsa.kernels.cpu.hashing import paired
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.slips.base import Origins, Slip, Written
from ellipsa.table_model.cells.slips.strays import numbers_like, plain_readings
from ellipsa.table_model.cells.values import Guesses
from ellipsa.table_model.cells.words import CUT, SEVERAL, VARIANT, Edits, edits_between, spans

# A label has a few usual variants: upper case, lower case, and a space before or after.
_VARIANT_CHANCE = 0.25
# A number that is typed as no number has a few usual ways of being so, each far commoner than a key hit by chance.
_LOOK_ALIKE_CHANCE = 0.2


def misspelling_chances(written: Written, edits: Edits) -> Floats:
    return written.typist.chances(edits) * ((edits.kinds <= SEVERAL) & _recurs(written, edits))


def _variant_chances(written: Written, edits: Edits) -> Floats:
    return _VARIANT_CHANCE * ((edits.kinds == VARIANT) & _recurs(written, edits))


def _cut_chances(written: Written, edits: Edits) -> Floats:
    return (edits.kinds == CUT) / edits.lengths


def _recurs(written: Written, edits: Edits) -> Booleans:
    """Of two labels that each came once, neither is the one that was meant."""
    return written.marginal.counts[edits.meant] > 1


def _near_matches(written: Written) -> tuple[Integers, Edits]:
    """The cells, and the edits that lead to their texts."""
    assert written.words is not None
    edits, positions = written.words.edits, written.words.positions
    at, rows = spans(edits.written.searchsorted(positions), edits.written.searchsorted(positions, "right"))
    return rows, edits.take(at)


def _by_counts(written: Written, chances: Callable[[Written, Edits], Floats]) -> Floats:
    assert written.words is not None
    edits, shares = written.words.edits, written.marginal.counts / written.marginal.n
    return written.of_words(
        np.bincount(edits.written, shares[edits.meant] * chances(written, edits), len(written.words.texts))
    )


def _misspelt(written: Written) -> Origins:
    """From the labels that the text nearly matches, and from whatever the predictors expect, however unlike it."""
    words, marginal, guesses = written.words, written.marginal, written.guesses
    if words is None:
        return Origins(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
    if isinstance(marginal, Numbers):
        guesses, edits = _compared(written, numbers_like(written))
        plain = plain_readings(written)
        # The typist has learnt from such words too, and would take their letters for keys hit by chance.
        typed = written.typist.chances(edits) * np.where(np.isin(guesses.rows, plain.rows), _LOOK_ALIKE_CHANCE, 1)
        chances = np.append(typed, np.full(len(plain.rows), _LOOK_ALIKE_CHANCE))
        return Origins(np.append(guesses.rows, plain.rows), np.append(guesses.values, plain.values), chances)

    rows, edits = _near_matches(written)
    codes = written.values.codes
    new = np.append(marginal.counts, 0)[np.maximum(codes, -1)] <= written.rows.own
    if guesses is not None and not marginal.hashed:
        met = np.isin(paired(guesses.rows, guesses.values.astype(np.int64)), paired(rows, edits.meant))
        unmet = ~met & new[guesses.rows]
        guesses, far = _compared(written, Guesses(guesses.rows[unmet], guesses.values[unmet]))
        far = far._replace(meant=guesses.values.astype(np.int64))
        rows, edits = np.append(rows, guesses.rows), Edits._make(map(np.append, edits, far))
    scale = new * written.of_words(marginal.conforming(words)) / written.arbitrary
    return Origins(
        rows, edits.meant.astype(float), misspelling_chances(written, edits), 1.0, marginal.kinship(edits) * scale[rows]
    )


def _compared(written: Written, guesses: Guesses) -> tuple[Guesses, Edits]:
    """The guesses that differ from their cell's text, and how."""
    assert written.words is not None
    texts = [written.words.texts[at] for at in written.words.positions[guesses.rows].tolist()]
    meant = written.spell(written.column, guesses.values)
    n_edits = process.cpdist(texts, meant, scorer=OSA.distance).astype(np.int64)
    pairs = np.tile(np.flatnonzero(n_edits), (2, 1))
    edits = edits_between(Letters.of(texts), Letters.of(meant), pairs, n_edits[pairs[0]])
    return Guesses(guesses.rows[edits.written], guesses.values[edits.written]), edits


def _by_edits(kind: str, share: float, chances: Callable[[Written, Edits], Floats], repeats: float) -> Slip:
    """A slip that leads from a label to a near match of it, with these chances."""

    def origins(written: Written) -> Origins:
        rows, edits = _near_matches(written)
        return Origins(rows, edits.meant.astype(float), chances(written, edits))

    return Slip(kind, ("text",), share, origins, rough=lambda written: _by_counts(written, chances), repeats=repeats)


def _rough_misspelling(written: Written) -> Floats:
    if written.words is None or isinstance(written.marginal, Numbers):
        return np.zeros(len(written.rows))
    return _by_counts(written, misspelling_chances)


def _malformed(written: Written) -> Floats:
    assert written.words is not None
    return written.of_words(written.words.plain * written.words.malformed)


MISSPELLING = Slip(
    "misspelling", ("text", "number", "date", "time"), 0.4, _misspelt, rough=_rough_misspelling, repeats=3.0
)
SLIPS = (
    MISSPELLING,
    _by_edits("case or spacing", 0.15, _variant_chances, 1.5),
    # A field that is too narrow cuts a label in the same place each time.
    _by_edits("cut short", 0.05, _cut_chances, 2.5),
    Slip("malformed", ("text",), 0.1, regardless=_malformed),
)
