"""The numbers and dates that a word in their column may have been meant as."""

import re

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from ellipsa.arrays import Floats
from ellipsa.table_model.cells.slips.base import Written
from ellipsa.table_model.cells.values import Guesses

# A word is compared with this many of the commonest values, and may be this many edits from one.
_COMMONEST, _MOST_EDITS = 2000, 2
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
# A bound, a doubt or a range says more than any one value does, so it is no slip of the pen.
_DASH = r"[-\N{EN DASH}]"
QUALIFIED = re.compile(rf"[<>≤≥~±≈]|[+?*]$|\d\s+({_DASH}|to|or)\s*\d|^[\d.]+({_DASH}|/)[\d.]+$|/\d+{_DASH}\s*\d+/")
_LOOK_ALIKES = str.maketrans("OolI,", "0011.")


def numbers_like(written: Written) -> Guesses:
    """For each word: the known values that are spelled nearly so, the predictors' guesses, and its own numbers."""
    strays, marginal = _strays(written), written.numbers
    if not strays:
        return Guesses(np.zeros(0, np.int64), np.zeros(0))
    commonest = marginal.atoms[np.argsort(-marginal.counts, kind="stable")[:_COMMONEST]]
    spelt = written.spell(written.column, commonest)
    near, known = np.nonzero(
        process.cdist(list(strays.values()), spelt, scorer=OSA.distance, score_cutoff=_MOST_EDITS) <= _MOST_EDITS
    )
    held = [(row, number) for row, text in strays.items() for number in _numbers_in(text)]
    lines = [np.reshape(held, (-1, 2)), np.column_stack([np.array(list(strays))[near], commonest[known]])]
    if written.guesses is not None:
        lines.append(np.column_stack(written.guesses)[np.isin(written.guesses.rows, list(strays))])
    return _as_guesses(np.unique(np.vstack(lines), axis=0))


def plain_readings(written: Written) -> Guesses:
    """What a reader takes a word for at once: 105 for "1O5", 50.1 for "50,1" and "50..1", or 0.061 for "6.1%"."""
    lines = []
    for row, text in _strays(written).items():
        if any(map(str.isdecimal, text)):
            for reading in {text.translate(_LOOK_ALIKES), text.replace(",", ""), text.replace("..", ".")} - {text}:
                if _NUMBER.fullmatch(reading):
                    lines.append((row, float(reading)))
            if text.endswith("%") and _NUMBER.fullmatch(share := text[:-1].strip()):
                lines += [(row, float(share)), (row, float(f"{share}e-2"))]
    return _as_guesses(np.reshape(lines, (-1, 2)))


def _strays(written: Written) -> dict[int, str]:
    words = written.words
    assert words is not None
    texts = {row: words.texts[words.positions[row]] for row in np.flatnonzero(words.positions >= 0).tolist()}
    return {row: text for row, text in texts.items() if not QUALIFIED.search(text)}


def _as_guesses(lines: Floats) -> Guesses:
    rows, values = lines[np.isfinite(lines[:, 1])].T
    return Guesses(rows.astype(np.int64), values.astype(float))


def _numbers_in(text: str) -> list[float]:
    """The first number in a text, and those that it would be with any digit for one letter in or beside it."""
    found = _NUMBER.search(text)
    if found is None:
        return []
    places = [at for at in (found.start() - 1, found.end()) if text[at : at + 1].isalpha()]
    mended = (_NUMBER.search(f"{text[:at]}{digit}{text[at + 1 :]}") for at in places for digit in range(10))
    return [float(each[0]) for each in (found, *mended) if each]
