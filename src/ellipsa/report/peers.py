"""The rows that bear on a finding: those with its key, its neighbours in time, or a sample. One pass finds them all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ellipsa import kernels
from ellipsa.arrays import Floats
from ellipsa.tables.arrow import holds, plain, text_array, to_arrow
from ellipsa.tables.formats.writers import as_text
from ellipsa.tables.rows import Block, Rows

_SAMPLED, _NEIGHBOURS, _COUNTED = 1500, 41, 500
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Question:
    """Which rows are wanted, and what of them."""

    same: tuple[tuple[str, str], ...] = ()
    """Columns, and what they must hold as written."""
    numbers: tuple[int, ...] = ()
    """The schema's columns whose encoded values are kept."""
    near: float | None = None
    """The rows kept are the nearest to this in the last of `numbers`. Otherwise they are spread over the table."""
    counted: str | None = None
    """The column whose texts are counted."""
    by_shape: bool = False
    named: tuple[str, ...] = ()
    """Texts that are counted however rare they are."""


@dataclass(frozen=True)
class Peers:
    question: Question
    n_rows: int
    values: Floats
    """(k, len(numbers)), with no gap in the first column."""
    ranks: Floats
    """(k,): the rows with the lowest are kept."""
    counts: Counter[str]

    def __add__(self, other: "Peers") -> "Peers":
        values, ranks = np.vstack([self.values, other.values]), np.append(self.ranks, other.ranks)
        return _bounded(self.question, self.n_rows + other.n_rows, values, ranks, self.counts + other.counts)


def find_peers(rows: Rows, questions: Sequence[Question]) -> list[Peers]:
    return rows.reduce(partial(_of_block, questions), _merged)


def shapes(texts: Any) -> Any:
    """Arrow text with 9 for each digit and A for each run of letters."""
    return pc.replace_substring_regex(pc.replace_substring_regex(texts, r"\pL+", "A"), r"\d", "9")


def _merged(first: list[Peers], later: list[Peers]) -> list[Peers]:
    return [a + b for a, b in zip(first, later, strict=True)]


def _of_block(questions: Sequence[Question], block: Block) -> list[Peers]:
    assert block.cells is not None
    cells = cache(block.cells)
    text = cache(lambda name: as_text(plain(cells()[name])))

    def answer(question: Question) -> Peers:
        wanted = np.ones(len(block.values), bool)
        for name, value in question.same:
            wanted &= holds(pc.equal(text(name), text_array([value])[0]))
        counts = Counter[str]()
        if question.counted is not None:
            texts = text(question.counted).filter(to_arrow(wanted)).drop_null()
            found = pc.value_counts(shapes(texts) if question.by_shape else texts)
            counts.update(dict(zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True)))
        rows = np.flatnonzero(wanted)
        values = np.asarray(kernels.to_host(block.values[:, list(question.numbers)]))[rows]
        ranks = (block.start + rows) * _GOLDEN % 1 if question.near is None else np.abs(values[:, -1] - question.near)
        known = ~np.isnan(values[:, :1]).any(axis=1) & ~np.isnan(ranks)
        return _bounded(question, len(rows), values[known], ranks[known], counts)

    return list(map(answer, questions))


def _bounded(question: Question, n_rows: int, values: Floats, ranks: Floats, counts: Counter[str]) -> Peers:
    kept = np.argsort(ranks, kind="stable")[: _SAMPLED if question.near is None else _NEIGHBOURS]
    commonest = dict(counts.most_common(_COUNTED)) | {text: counts[text] for text in question.named}
    return Peers(question, n_rows, values[kept], ranks[kept], Counter(commonest))
