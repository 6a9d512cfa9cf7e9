"""The distinct texts of a column in a run of rows, and the known labels that each nearly matches."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu.edits import NOTHING, SWAP, Letters, deletion_hashes, first_edits
from ellipsa.kernels.cpu.hashing import Index, factorize, paired
from ellipsa.table_model.cells.shapes import DIGIT, LETTER, N_CLASSES, character_classes

# The kinds of edit are a class of character taken out by one put in, or none; a swap of letters or of digits; the
# same at the end of a text; and then the last three.
SWAPPED_LETTERS = (N_CLASSES + 1) ** 2
AT_END = SWAPPED_LETTERS + 2
SEVERAL, CUT, VARIANT = 2 * AT_END, 2 * AT_END + 1, 2 * AT_END + 2
N_EDIT_KINDS = VARIANT + 1
# Within a word: a letter dropped, a letter added, and two that have changed places.
IN_A_WORD = [LETTER * (N_CLASSES + 1) + N_CLASSES, N_CLASSES * (N_CLASSES + 1) + LETTER, SWAPPED_LETTERS]
OTHER_DIGIT = DIGIT * (N_CLASSES + 1) + DIGIT
# Several edits are looked for only against this many of the commonest labels, which keeps the work linear.
_COMMONEST = 100
# Beyond this share of its characters changed, a text is another text.
_FARTHEST = 0.4
# A shorter text begins too many words, and one that begins more labels than this points to none of them.
_SHORTEST_CUT, _MOST_ENDINGS = 4, 8
# In place of a number of edits.
_AS_VARIANT, _AS_CUT = -1, -2
_FILLERS = re.compile(r"x{3,}|z{3,}|\?+|test|asdf\w*|qwerty|tb[acd]|todo|dummy|foo|[-_.*#]{3,}", re.IGNORECASE)
_INCIDENTAL = re.compile(r"\s+|(?<!\d)[.']")


class Edits(NamedTuple):
    """Pairs of a text as written and one that may have been meant."""

    written: Integers
    meant: Integers
    n_edits: Integers
    kinds: Integers
    gained: Integers
    """The character that the first edit put in, or NOTHING or SWAP."""
    replaced: Booleans
    """Whether that character took the place of another."""
    lengths: Integers
    """Of what was meant."""

    def take(self, picks: Integers | Booleans) -> "Edits":
        return Edits._make(each[picks] for each in self)


class Words(NamedTuple):
    positions: Integers
    """Each row's text, or -1 for a blank or a number."""
    texts: list[str]
    codes: Integers
    """Each text's position in the vocabulary, or -1."""
    plain: Floats
    """Its chance as a string of characters like the column's."""
    malformed: Booleans
    fillers: Booleans
    """Whether it is a word that people type only to fill a cell."""
    edits: Edits
    """From these texts to codes of the vocabulary, ascending in the first."""


class Lexicon:
    """The labels of a vocabulary, arranged for finding near matches."""

    def __init__(self, texts: Sequence[str], counts: Floats) -> None:
        self._codes = np.flatnonzero(counts)
        self._codes = self._codes[np.argsort(-counts[self._codes], kind="stable")]
        self._counts = counts[self._codes]
        self._texts = [texts[code] for code in self._codes.tolist()]
        self._letters, self._padded = Letters.of(self._texts), _padded(self._texts)

    def edits(self, texts: list[str], letters: Letters, codes: Integers, counts: Floats) -> Edits:
        """The near matches of texts with these codes and counts in the vocabulary, among labels that are no rarer."""
        if not self._texts:
            return edits_between(letters, self._letters, np.zeros((2, 0), np.int64), np.zeros(0, np.int64))
        hashes, owners = deletion_hashes(letters)
        index, starts, holders = self._deletions
        buckets = index.find(hashes)
        found = buckets >= 0
        at, which = spans(starts[buckets[found]], starts[buckets[found] + 1])
        near = np.stack([owners[found][which], holders[at]])

        commonest = self._texts[: min(_COMMONEST, int(np.sum(self._counts > 1)))]
        shares = process.cdist(texts, commonest, scorer=OSA.normalized_distance, score_cutoff=_FARTHEST)
        far = np.stack(np.nonzero(shares < 1))
        n_edits = np.rint(shares[*far] * np.maximum(letters.lengths[far[0]], self._letters.lengths[far[1]]))
        matches = [self._folded.get(folded(text), -1) for text in texts]
        variants = np.stack([np.arange(len(texts)), np.array(matches, np.int64)])[:, np.array(matches) >= 0]

        cuts = np.array([(at, each) for at, text in enumerate(texts) for each in self._endings(text)], np.int64)
        cuts = cuts.reshape(-1, 2).T

        pairs = np.concatenate([variants, cuts, far, near], axis=1)
        marks = np.repeat([_AS_VARIANT, _AS_CUT], [variants.shape[1], cuts.shape[1]])
        n_edits = np.concatenate([marks, n_edits.astype(np.int64), np.ones_like(near[0])])
        commoner = (self._counts[pairs[1]] >= counts[pairs[0]]) & (self._codes[pairs[1]] != codes[pairs[0]])
        # Spaces around a label are never what was meant, however many rows have them.
        commoner &= ~self._padded[pairs[1]] | _padded(texts)[pairs[0]]
        pairs, n_edits = pairs[:, commoner], n_edits[commoner]
        edits = edits_between(letters, self._letters, pairs, n_edits)
        firsts = np.unique(paired(edits.written, edits.meant), return_index=True)[1]
        return edits.take(firsts)._replace(meant=self._codes[edits.meant[firsts]])

    def _endings(self, text: str) -> list[int]:
        """The recurring labels that begin with this text, where it stops within a word and well before the end."""
        labels, places = self._recurring
        first = bisect_right(labels, text)
        if len(text) < _SHORTEST_CUT or first == len(labels) or not labels[first].startswith(text):
            return []
        longer = [at for at in range(first, len(labels))[: _MOST_ENDINGS + 1] if labels[at].startswith(text)]
        within = (
            at
            for at in longer
            if len(labels[at]) > len(text) + 1 and labels[at][len(text) - 1 : len(text) + 1].isalpha()
        )
        return [places[at] for at in within] if len(longer) <= _MOST_ENDINGS else []

    @cached_property
    def _recurring(self) -> tuple[list[str], list[int]]:
        places = sorted(range(np.count_nonzero(self._counts > 2)), key=self._texts.__getitem__)
        return [self._texts[at] for at in places], places

    @cached_property
    def _deletions(self) -> tuple[Index, Integers, Integers]:
        hashes, owners = deletion_hashes(self._letters)
        keys, buckets = factorize(hashes)
        return Index(keys), np.append(0, np.cumsum(np.bincount(buckets))), owners[np.argsort(buckets)]

    @cached_property
    def _folded(self) -> dict[str, int]:
        return {folded(text): at for at, text in reversed(list(enumerate(self._texts)))}


def edits_between(written: Letters, meant: Letters, pairs: Integers, n_edits: Integers) -> Edits:
    """`n_edits` is negative for a variant or a cut. A pair wrongly said to be one edit apart is dropped."""
    lost, gained, only, at_end = first_edits(written, meant, pairs)
    kept = (n_edits != 1) | only
    pairs, n_edits, lost, gained = pairs[:, kept], n_edits[kept], lost[kept], gained[kept]
    lost_class, gained_class = (np.where(each < 0, N_CLASSES, character_classes(each)) for each in (lost, gained))
    kinds = np.where(
        gained == SWAP, SWAPPED_LETTERS + (lost_class == DIGIT), lost_class * (N_CLASSES + 1) + gained_class
    )
    kinds += AT_END * at_end[kept]
    kinds = np.where(
        n_edits > 1, SEVERAL, np.select([n_edits == _AS_VARIANT, n_edits == _AS_CUT], [VARIANT, CUT], kinds)
    )
    return Edits(
        pairs[0],
        pairs[1],
        np.maximum(n_edits, 1),
        kinds,
        gained,
        lost != NOTHING,
        np.maximum(meant.lengths[pairs[1]], 1),
    )


def folded(text: str) -> str:
    """A text without its case, its spaces, the dots and apostrophes of its words, and a code's first zeros."""
    return text.lstrip("0") if text.isdecimal() else _INCIDENTAL.sub("", text.casefold())


def are_fillers(texts: list[str]) -> Booleans:
    return np.fromiter(map(_FILLERS.fullmatch, texts), bool, len(texts))


def _padded(texts: list[str]) -> Booleans:
    return np.fromiter((text != text.strip() for text in texts), bool, len(texts))


def spans(starts: Integers, stops: Integers) -> tuple[Integers, Integers]:
    """All the positions of some ranges, and the range that each belongs to."""
    sizes = stops - starts
    which = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(which)) + (starts - np.cumsum(sizes) + sizes)[which], which
