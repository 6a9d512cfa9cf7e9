"""From a column's numbers and texts to values that predictors take."""

from collections.abc import Sequence

import numpy as np

from ellipsa.arrays import Booleans
from ellipsa.kernels.cpu.edits import Letters
from ellipsa.kernels.threads import ordered_map
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.reading import Raw
from ellipsa.table_model.cells.texts import Texts
from ellipsa.table_model.cells.values import UNSURE, Values
from ellipsa.table_model.cells.words import Words, edits_between

# A word that is rare among numbers is hardly ever meant to be there.
_STRAY_CHANCE = 1e-9
# The chance of each character of such a word. Beyond this length only the ratio matters, and it is kept from underflow.
_CHARACTER_CHANCE, _LONGEST = 1 / 25, 60


def encode(
    marginals: Sequence[Numbers | Texts],
    raws: Sequence[Raw | None],
    own: Booleans,
    words: dict[int, Words] | None = None,
) -> EncodedRows:
    """`words` are those of text columns that the fit has looked up already."""
    known = words or {}
    columns = list(ordered_map(lambda at: _encode(marginals[at], raws[at], own, known.get(at)), range(len(raws))))
    found = {at: texts for at, (_, texts) in enumerate(columns) if texts is not None}
    return EncodedRows(tuple(values for values, _ in columns), own, found)


def _encode(
    marginal: Numbers | Texts, raw: Raw | None, own: Booleans, words: Words | None
) -> tuple[Values, Words | None]:
    rows = np.arange(len(own))
    if raw is None or (raw.numbers is None and isinstance(marginal, Numbers)):
        raw = None
    elif isinstance(marginal, Texts) and raw.numbers is None and raw.positions is not None:
        words = words or marginal.words(raw.positions, raw.texts)
        return marginal.values(words, own), words
    if raw is None or isinstance(marginal, Texts):
        return Values.of_text(rows, np.full(len(rows), UNSURE), np.full(len(rows), np.nan)), None
    assert raw.numbers is not None
    values = marginal.values(rows, raw.numbers, own)
    if raw.positions is None:
        return values, None
    letters, n = Letters.of(raw.texts), len(raw.texts)
    plain = _CHARACTER_CHANCE ** np.minimum(letters.lengths + 1, _LONGEST)
    no_edits = edits_between(letters, letters, np.zeros((2, 0), np.int64), np.zeros(0, np.int64))
    strays = raw.positions >= 0
    values.codes[strays], values.chances[strays] = UNSURE, _STRAY_CHANCE * plain[raw.positions[strays]]
    return values, Words(
        raw.positions, raw.texts, np.full(n, -1), plain, np.zeros(n, bool), np.zeros(n, bool), no_edits
    )
