"""What the texts of a column look like: runs of digits and letters, and habits such as an @ or ten digits."""

from typing import ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu.edits import Letters
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.vocabulary import UNSEEN_COUNT

N_CLASSES = 5
DIGIT, CAPITAL, LETTER, SPACE, MARK = range(N_CLASSES)
# The effective number of choices within each class. Letters in words are far from evenly spread.
_CHOICES = np.array([10, 16, 14, 1, 4, 1])
# Any character beyond ASCII counts as a letter.
_CLASSES = np.array(
    [
        DIGIT if c.isdigit() else CAPITAL if c.isupper() else LETTER if c.islower() else SPACE if c.isspace() else MARK
        for c in map(chr, range(128))
    ]
    + [LETTER]
)
# Only ratios matter, so a long text's chance stops here, short of underflow.
_LEAST_LOG_CHANCE = -150.0
# A habit is kept by this share of the cells, and by most of at least this many distinct texts. Names
# and models often hold a mark and sometimes not, so a mark must be in that share of the texts too.
_HABIT, _FEWEST_TEXTS = 0.94, 15
# Slips seldom recur, so a habit may be broken by no more than this share of the texts that do.
_EXCEPTIONS = 0.02
# Running numbers lie within this of each other, which postcodes and other issued codes seldom do.
_RUNNING_GAP, _FEWEST_RUNNING = 8, 3


class Shapes(Part):
    transitions: Floats
    """The log-chance of each class of character after each other. The last class is the start and the end."""
    marks: str
    """The punctuation that every text should hold."""
    n_digits: int
    """How many digits each should have, or -1."""
    letterless: bool

    SAVED: ClassVar = {"transitions": (Floats, "66"), "marks": str, "n_digits": int, "letterless": bool}

    def chances(self, letters: Letters) -> Floats:
        steps, owners = _steps(letters)
        costs = (self.transitions - np.log(_CHOICES)).ravel()[steps]
        return np.exp(np.maximum(np.bincount(owners, costs, len(letters.lengths)), _LEAST_LOG_CHANCE))

    def malformed(self, letters: Letters) -> Booleans:
        broken = np.zeros(len(letters.lengths), bool)
        for _, texts in self.broken_habits(letters):
            broken |= texts
        return broken

    def broken_habits(self, letters: Letters) -> list[tuple[str, Booleans]]:
        """Each habit, as what the column's other texts do, and the texts that break it."""
        broken = [(f"hold {mark!r}", _count(letters, letters.points == ord(mark)) == 0) for mark in self.marks]
        if self.letterless:
            broken.append(("have no letters", _n_letters(letters) > 0))
        if self.n_digits > 0:
            broken.append((f"have {self.n_digits} digits", _n_digits(letters) != self.n_digits))
        return broken


def fit_shapes(texts: list[str], counts: Floats) -> Shapes:
    letters = Letters.of(texts)
    steps, owners = _steps(letters)
    seen = np.bincount(steps, np.sqrt(counts)[owners], len(_CHOICES) ** 2).reshape(len(_CHOICES), -1) + UNSEEN_COUNT

    def habitual(kept: Booleans, of_texts: float = 0.5) -> bool:
        recurring = kept[counts > 2]
        most = kept.sum() >= max(_FEWEST_TEXTS, of_texts * len(kept)) and counts[kept].sum() >= _HABIT * counts.sum()
        return bool(most and np.count_nonzero(~recurring) <= 1 + _EXCEPTIONS * len(recurring))

    uses = np.bincount(np.minimum(letters.points, 128), minlength=129)
    common = np.flatnonzero((_CLASSES == MARK) & (uses >= max(_FEWEST_TEXTS, len(counts) / 2))).tolist()
    # In names and phrases, a comma or a dash is a manner of writing and no rule.
    prose = (
        np.mean((_count(letters, letters.points == ord(" ")) > 0) & (_n_digits(letters) == 0)) > 0.5
        if common
        else False
    )
    marks = "".join(
        chr(point) for point in common if not prose and habitual(_count(letters, letters.points == point) > 0, _HABIT)
    )
    digits = _n_digits(letters)
    usual = int(np.bincount(digits, counts, 1).argmax())
    n_digits = usual if usual > 1 and habitual(digits == usual) and not _count_on(texts, digits != usual) else -1
    return Shapes(np.log(seen / seen.sum(axis=1, keepdims=True)), marks, n_digits, habitual(_n_letters(letters) == 0))


def _count_on(texts: list[str], others: Booleans) -> bool:
    """Whether the texts are running numbers, of which the `others` are shorter or longer only by their size."""
    if others.sum() < _FEWEST_RUNNING or not all(
        text.isdecimal() and text[0] != "0" and len(text) < 19 for text in texts
    ):
        return False
    numbers = np.array(list(map(int, texts)))
    usual, theirs = (np.median(np.diff(np.sort(each))) for each in (numbers, numbers[others]))
    return bool(usual <= _RUNNING_GAP and theirs <= _RUNNING_GAP * usual)


def character_classes(points: Integers) -> Integers:
    return _CLASSES.take(points, mode="clip")


def _steps(letters: Letters) -> tuple[Integers, Integers]:
    """Each pair of classes in succession, as one number, and the text that it is in."""
    classes = np.insert(character_classes(letters.points), letters.starts, N_CLASSES)
    return classes[:-1] * len(_CHOICES) + classes[1:], np.repeat(np.arange(len(letters.lengths)), letters.lengths + 1)


def _count(letters: Letters, which: Booleans) -> Integers:
    return np.diff(np.append(0, np.cumsum(which))[letters.starts])


def _n_digits(letters: Letters) -> Integers:
    return _count(letters, character_classes(letters.points) == DIGIT)


def _n_letters(letters: Letters) -> Integers:
    classes = character_classes(letters.points)
    return _count(letters, (classes == CAPITAL) | (classes == LETTER))
