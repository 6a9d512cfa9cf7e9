"""The distribution of one column of text: its repeated values, backed off to what new ones look like."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.consistency import require
from ellipsa.kernels.cpu.edits import Letters
from ellipsa.kernels.cpu.hashing import factorize
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.shapes import Shapes, fit_shapes
from ellipsa.table_model.cells.values import BLANK, UNSEEN, UNSURE, Guesses, Values
from ellipsa.table_model.cells.vocabulary import UNSEEN_COUNT, discount, worth_keeping
from ellipsa.table_model.cells.words import (
    AT_END,
    CUT,
    IN_A_WORD,
    N_EDIT_KINDS,
    OTHER_DIGIT,
    SEVERAL,
    VARIANT,
    Edits,
    Lexicon,
    Words,
    are_fillers,
)
from ellipsa.tables.hashes import text_hash

# Before any is seen, this share of a column's labels is taken to lie each kind of edit from another. Labels often
# differ by a word, seldom by a letter within one, and hardly ever by two that have changed places or by their case.
_RESEMBLING = np.full(N_EDIT_KINDS, 0.01)
_RESEMBLING[[SEVERAL, *IN_A_WORD, IN_A_WORD[-1] + AT_END, VARIANT]] = 0.05, 0.002, 0.002, 1e-5, 1e-4, 1e-5
_RESEMBLING[CUT] = 0.002
_PRIOR_LABELS, _FEW_VARIANTS = 5, 8
# A label that holds a digit, as "Paper A4" does, is one of a series, however few of the others are.
_FLOORS = np.full(N_EDIT_KINDS, 1e-9)
_FLOORS[[OTHER_DIGIT, OTHER_DIGIT + AT_END]] = 0.3
# A label that comes this often is seldom a slip of the pen, so its near matches show what is natural.
_RECURRING = 3
# That holds less where it is rarer than this beside its match, since a common label is often misspelt alike.
_SLIPPED = 0.1
# The ways to make one edit of a given kind at a given place, and each further edit.
_WAYS, _FURTHER_WAYS = 12.0, 40.0
# The factor on a genuine text's chance for breaking a habit that its column keeps.
_AGAINST_HABIT = 1e-5


class Texts(Part):
    texts: tuple[str, ...]
    """The vocabulary."""
    counts: Floats
    """0 for a text that is probably a slip."""
    support: Floats
    """For such a text, the factor by which its recurring makes it likelier than a new one."""
    n: float
    n_lone: float
    """How many texts came once, which is how many new ones to expect in as many rows again (Good-Turing).
    Rare texts add a little, since the count of lone ones is often 0 by chance."""
    n_distinct: float
    discount: float
    resemblance: Floats
    """The share of genuine labels that lie each kind of edit from a commoner one, as "Grade II" does from "Grade I"."""
    shapes: Shapes
    personal: bool
    """Whether the texts identify people, and so are saved only as hashes."""
    hashed: bool

    SAVED: ClassVar = {
        "texts": tuple[str, ...],
        **dict.fromkeys(("counts", "support"), (Floats, "t")),
        **dict.fromkeys(("n", "n_lone", "n_distinct", "discount"), float),
        "resemblance": (Floats, "k"),
        "shapes": Shapes,
        **dict.fromkeys(("personal", "hashed"), bool),
    }

    def check(self) -> None:
        require(len(self.texts) == len(self.counts), "a column's texts and counts do not match")
        require(len(self.resemblance) == N_EDIT_KINDS, "a column has the wrong kinds of edit")

    def state(self) -> dict[str, Any]:
        hidden = {"texts": tuple(map(_digest, self.texts)), "hashed": True} if self.personal and not self.hashed else {}
        return super().state() | hidden

    def codes_of(self, texts: list[str]) -> Integers:
        """-1 for a text that is not in the vocabulary."""
        keys = map(_digest, texts) if self.hashed else texts
        return np.fromiter((self._codes.get(key, -1) for key in keys), np.int64, len(texts))

    def words(self, positions: Integers, texts: list[str]) -> Words:
        codes = self.codes_of(texts)
        letters = Letters.of(texts)
        edits = self._lexicon.edits(texts, letters, codes, np.append(self.counts, 0)[codes])
        malformed = self.shapes.malformed(letters)
        # A text that breaks a habit as a recurring label does, such as line 3bis beside 7bis, is of that label's kind.
        near = edits.take(malformed[edits.written] & (self.counts[edits.meant] >= _RECURRING) & (edits.kinds < SEVERAL))
        if len(near.meant):
            malformed[near.written[self.shapes.malformed(Letters.of([self.texts[at] for at in near.meant]))]] = False
        return Words(positions, texts, codes, self.shapes.chances(letters), malformed, are_fillers(texts), edits)

    def values(self, words: Words, own: Booleans) -> Values:
        """The written cells as values."""
        counts, support = np.append(self.counts, 1)[words.codes], np.append(self.support, 1)[words.codes]
        codes = np.where(words.codes < 0, UNSEEN, np.where(counts > 0, words.codes, UNSURE))
        new = self.as_new(words) * support
        repeats = np.maximum(np.where(words.codes < 0, 0, counts)[:, None] - self.discount - np.arange(2), 0)
        lone = np.maximum(self.n_lone - (counts == 1)[:, None] * np.arange(2), 0) + UNSEEN_COUNT
        chances = np.append(np.minimum((repeats + lone * new[:, None]) / self.n, 1), [[np.nan] * 2], axis=0)
        at = words.positions
        return Values.of_text(np.arange(len(at)), np.append(codes, BLANK)[at], chances[at, own.astype(np.int64)])

    def as_new(self, words: Words, own: Floats | float = 0.0) -> Floats:
        """The chance of each text as a genuine new one. `own` is what each of its edits gave to `resemblance`."""
        akin = np.bincount(words.edits.written, self.kinship(words.edits, own), len(words.texts)) / self.n_distinct
        return (words.plain + akin) * self.conforming(words)

    def kinship(self, edits: Edits, own: Floats | float = 0.0) -> Floats:
        """The chance of each written text as a genuine new label that is modelled on the one meant."""
        places = np.where((edits.kinds >= AT_END) & (edits.kinds < SEVERAL), 1, edits.lengths)
        ways = places * np.where(edits.gained < 0, 1, _WAYS) * _FURTHER_WAYS ** np.minimum(edits.n_edits - 1, 30)
        shares = np.maximum(self.resemblance[edits.kinds] - own, _FLOORS[edits.kinds])
        return shares / np.where(edits.kinds == VARIANT, 1, np.where(edits.kinds == CUT, edits.lengths, ways))

    def conforming(self, words: Words) -> Floats:
        return np.where(words.malformed, _AGAINST_HABIT, 1)

    def guessed(self, guesses: Guesses) -> Values:
        codes = guesses.values.astype(np.int64)
        return Values.of_text(guesses.rows, codes, np.maximum(self.counts[codes] - self.discount, 0) / self.n)

    def vocabulary(self, codes: Integers) -> Floats:
        """Codes in the form of `Guesses`."""
        return codes.astype(float)

    def doubting(self, words: Words, counts: Floats, support: Floats) -> "Texts":
        """Counted again: `words` are the fitted texts, and a count of 0 marks a slip, which has its `support`."""
        known = words.codes >= 0
        return replace(
            self,
            counts=counts[known],
            support=support[known],
            n=max(float(counts.sum()), 1.0),
            n_lone=float(np.sum(counts == 1) + np.minimum(np.sum(1 / counts[counts > 1]), 1 + np.sum(counts == 2) / 2)),
            n_distinct=max(float(np.count_nonzero(counts)), 1.0),
            discount=discount(counts),
            resemblance=resemblances(words, counts)[0],
        )

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self.texts)}

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self.texts, self.counts * (not self.hashed))


def fit_texts(positions: Integers, texts: list[str], counts: Floats, personal: bool) -> tuple[Texts, Words]:
    """From the distinct texts, in order, their counts, and each row's position among them."""
    kept = worth_keeping(counts)
    vocabulary = tuple(text for text, keep in zip(texts, kept.tolist(), strict=True) if keep)
    shapes, ones = fit_shapes(texts, counts), np.ones(len(texts))
    counted = Texts(vocabulary, counts[kept], ones[kept], 1, 0, 1, 0, np.zeros(N_EDIT_KINDS), shapes, personal, False)
    words = counted.words(positions, texts)
    return counted.doubting(words, counts, ones), words


def resemblances(words: Words, counts: Floats) -> tuple[Floats, Floats]:
    """`Texts.resemblance` from the fitted texts, and the part of it that each edit's own text gives.

    Slips are much rarer than what they are slips of. So a text shows what is natural if it is not.
    """
    edits, n = words.edits, len(counts)
    own, theirs = counts[edits.written], counts[words.codes >= 0][edits.meant]
    usual = theirs * _SLIPPED
    # Two slips of one label are often near each other too.
    doubtful = np.bincount(edits.written, (theirs > 2 * own + 1) & (own < _RECURRING), n) > 0
    sure = np.where(
        own >= _RECURRING, np.minimum(own / np.maximum(usual, 1), 1) ** 2, (own > 0) & ~doubtful[edits.written]
    )
    keys, which = factorize(edits.written * N_EDIT_KINDS + edits.kinds)
    natural = np.zeros(len(keys))
    np.maximum.at(natural, which, sure)
    total = np.count_nonzero(counts[~doubtful]) + _PRIOR_LABELS
    found = np.bincount(keys % N_EDIT_KINDS, natural, N_EDIT_KINDS).astype(float)
    # A few variants in case or spacing are slips however often they come, unless they fill much of the column.
    minor = (keys % N_EDIT_KINDS == VARIANT) & (counts[keys // N_EDIT_KINDS] < _SLIPPED * counts.sum())
    found[VARIANT] -= min(natural[minor].sum(), _FEW_VARIANTS)
    return (found + _PRIOR_LABELS * _RESEMBLING) / total, natural[which] / total


def _digest(text: str) -> str:
    return text_hash(text).hex()
