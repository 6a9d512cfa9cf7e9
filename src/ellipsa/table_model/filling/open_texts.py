"""Columns such as notes, with no fixed list of labels: what a blank means there, and what a sample withholds."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.consistency import require
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.filling.blanks import Blanks
from ellipsa.table_model.filling.identifiers import Identifiers
from ellipsa.table_model.filling.people import FEWEST_PEOPLE, person_columns
from ellipsa.tables.columns.names import names_note
from ellipsa.tables.schema import Column, Schema

# One or two labels that occur once are rare members of a list, or slips.
_FEWEST_ONE_OFFS = 3
# The one-offs' share of the cells is the chance that the next cell is new (Good, 1953), and no list surprises so often.
_NEW_CELLS = 0.05
# In a long table a few stock phrases can swamp that share, but the one-offs are still this share of the labels.
_NEW_LABELS = 0.25


class OpenText(Part):
    column: int
    shared: Booleans
    """(levels,): those that several rows hold, and several people where the table has people."""
    optional: bool
    """Whether a blank means that there was nothing to say."""
    written: float
    """The share of the rows that hold a label, of those to which the column applies."""
    stand_ins: tuple[Identifiers, ...]
    """One for a column of codes that are mostly somebody's own, such as order numbers, which a sample makes up."""

    SAVED: ClassVar = {
        "column": int,
        "shared": (Booleans, "l"),
        "optional": bool,
        "written": float,
        "stand_ins": tuple[Identifiers, ...],
    }

    def check(self) -> None:
        require(0 <= self.written <= 1, "a column's share of filled rows is no share")

    def private(self, values: Floats) -> Booleans:
        """(n,): the rows whose label is a real row's own."""
        return ~np.append(self.shared, True)[np.nan_to_num(values[:, self.column], nan=-1).astype(int)]

    def withheld(self, values: Floats, rng: np.random.Generator) -> Booleans:
        """(n,): the new rows whose cell is left empty."""
        return self.private(values) | (rng.random(len(values)) >= self.written if self.optional else False)


def find_open_texts(schema: Schema, values: Floats, weights: Floats, blanks: Blanks) -> Iterator[OpenText]:
    """From distinct rows, of which `weights` say how many separate records each stands for."""
    people = [values[:, at] for at in person_columns(schema) if len(np.unique(values[:, at])) >= FEWEST_PEOPLE]
    people.sort(key=lambda person: -len(np.unique(person)))
    applies = blanks.settled(values) < 0
    for at, column in enumerate(schema.columns):
        known = ~np.isnan(values[:, at])
        if column.kind != "category" or column.personal or column.ordered or not known.any():
            continue
        labels, size = values[known, at].astype(int), len(column.levels)
        counts, due = np.bincount(labels, weights[known], size).astype(np.float64), weights @ (known | applies[:, at])
        holders = [_holders(labels, person[known], weights[known], size) for person in people] or [counts]
        remark, mostly_empty = names_note(column.name), counts.sum() < due / 2
        # A column of one label, such as "x" or "yes", has only the blank to say no with.
        if remark or _is_open(holders[0]) or (mostly_empty and size == 1):
            shared = np.min(holders, axis=0) >= 2
            optional = bool(remark or mostly_empty)
            stand_ins = () if optional or counts[shared].sum() >= counts.sum() / 2 else _stand_ins(column)
            yield OpenText(at, shared & (not stand_ins), optional, min(1.0, float(counts.sum() / due)), stand_ins)


def _stand_ins(column: Column) -> tuple[Identifiers, ...]:
    """Only for codes, which have digits and no spaces. Words of the same shape would be gibberish."""
    texts = list(map(str, column.levels))
    if 2 * sum(" " not in text and any(map(str.isdecimal, text)) for text in texts) <= len(texts):
        return ()
    numeric = all(isinstance(level, int) and 0 <= level < 10**17 for level in column.levels)
    return (Identifiers.of(column.name, texts, numeric),)


def _holders(labels: Integers, person: Floats, weights: Floats, size: int) -> Floats:
    """(size,): how many people hold each label. Rows that name nobody may be a named holder's, so they add none."""
    named = ~np.isnan(person)
    pairs = np.unique(np.column_stack([labels, person])[named], axis=0)
    return np.maximum(
        np.bincount(pairs[:, 0].astype(int), minlength=size), np.bincount(labels[~named], weights[~named], size)
    )


def _is_open(holders: Floats) -> bool:
    n_once = np.count_nonzero((holders > 0) & (holders < 2))
    enough = min(_NEW_CELLS * holders.sum(), _NEW_LABELS * np.count_nonzero(holders))
    return bool(n_once >= max(_FEWEST_ONE_OFFS, enough))
