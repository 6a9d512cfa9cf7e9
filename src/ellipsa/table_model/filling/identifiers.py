"""Made-up e-mail addresses, phone numbers and IDs, of the shapes that a column's own have."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.consistency import positive, require
from ellipsa.table_model.cells.parts import Part
from ellipsa.tables.hashes import text_hash

# In a shape these stand for a random small letter, capital, digit, and first digit of a number. They are private-use
# characters, which text does not hold.
_ALPHABETS = {
    "\ue000": string.ascii_lowercase,
    "\ue001": string.ascii_uppercase,
    "\ue002": string.digits,
    "\ue003": "123456789",
}
_SMALL, _CAPITAL, _DIGIT, _LEADING = _ALPHABETS
_WORDS = re.compile(r"[^\W\d_]+|\d+")
# A word that half of the values share, such as a prefix or a firm's domain, tells nothing of any one of them.
_SHARED, _FEWEST_SHARING = 0.5, 5
_MOST_SHAPES = 200
_SHAPED_VALUES = 2000
# After this many collisions the shape is taken to be used up, and gets one character more.
_TRIES = 30


class Identifiers(Part):
    """A column whose values a sample makes up."""

    name: str
    shapes: tuple[str, ...]
    counts: Floats
    taken: Integers
    """The hashes of the real values, none of which is ever made."""
    numeric: bool

    SAVED: ClassVar = {
        "name": str,
        "shapes": tuple[str, ...],
        "counts": (Floats, "s"),
        "taken": (Integers, "t"),
        "numeric": bool,
    }

    @classmethod
    def of(cls, name: str, texts: Sequence[str], numeric: bool) -> "Identifiers":
        """From the column's distinct values."""
        hashes = np.array([_hash(text) for text in texts], np.int64)
        some = [texts[position] for position in np.argsort(hashes)[:_SHAPED_VALUES]]
        words = Counter(word for text in some for word in set(_WORDS.findall(text)))
        shared = {word for word, count in words.items() if count >= max(_FEWEST_SHARING, _SHARED * len(some))}
        shapes, counts = zip(*Counter(_shape(text, shared) for text in some).most_common(_MOST_SHAPES), strict=True)
        return cls(name, shapes, np.array(counts, np.float64), np.unique(hashes), numeric)

    def made_up(self, n: int, rng: np.random.Generator, made: set[int]) -> list[str]:
        """Values that are neither real nor among the hashes in `made`, to which they are added."""
        shapes, texts = list(self.shapes), []
        for chosen in rng.choice(len(shapes), n, p=self.counts / self.counts.sum()):
            for attempt in range(1, 2**62):
                text = _spelled(shapes[chosen], rng.random(len(shapes[chosen])))
                if (hashed := _hash(text)) not in self._taken and hashed not in made:
                    break
                if attempt % _TRIES == 0:
                    shapes[chosen] = _longer(shapes[chosen])
            made.add(hashed)
            texts.append(text)
        return texts

    def check(self) -> None:
        positive(self, counts=(len(self.shapes),))
        require(self.shapes, "a column of identifiers has no shape")

    @cached_property
    def _taken(self) -> frozenset[int]:
        return frozenset(self.taken.tolist())


def _hash(text: str) -> int:
    return int.from_bytes(text_hash(text.strip().casefold()), signed=True)


def _shape(text: str, shared: set[str]) -> str:
    # Words before an @ are never kept: with a random digit or two, one might be somebody's address.
    mailbox = text.find("@")

    def hidden(match: re.Match[str]) -> str:
        word = match[0]
        if word in shared and match.start() > mailbox:
            return word
        if word.isdecimal():
            return ("0" if word[0] == "0" and len(word) > 1 else _LEADING) + _DIGIT * (len(word) - 1)
        return "".join(_CAPITAL if letter.isupper() else _SMALL for letter in word)

    return _WORDS.sub(hidden, text)


def _spelled(shape: str, uniforms: Iterable[float]) -> str:
    alphabets = (_ALPHABETS.get(mark, mark) for mark in shape)
    return "".join(letters[int(each * len(letters))] for letters, each in zip(alphabets, uniforms, strict=True))


def _longer(shape: str) -> str:
    last = max(map(shape.rfind, _ALPHABETS))
    return shape + _DIGIT if last < 0 else shape[: last + 1] + shape[last:].replace(_LEADING, _DIGIT)
