"""Rows and IDs that come twice, in a table where that is not the habit."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.edits import Letters, deletion_hashes
from ellipsa.kernels.cpu.hashing import Index, factorize, scrambled
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.reading import Field, Raw

# Of copies that nothing explains, this share are errors. The rest are two events that were truly alike.
_WRONG = 0.9
_FEWEST_COUNTED, _COUNTING = 20, 0.9
# Rows that agree in all other cells are up to this many times likelier than any two to agree in the last.
_ALIKE = 10
# The shares of repeated rows and IDs at which repeating is as likely a habit as a fault. A row with an ID of its own
# has no reason to repeat.
_HABIT_OF_ROWS, _HABIT_WITH_IDS, _HABIT_OF_IDS = 0.03, 0.3, 0.03


class Habits(Part):
    rows: float
    """The probability that a copy of an earlier row is an error."""
    identifiers: Integers
    """The columns whose values should each come once."""
    ids: Floats
    """The same probability, for each of those."""

    SAVED: ClassVar = {"rows": float, "identifiers": (Integers, "i"), "ids": (Floats, "i")}


class Copies(NamedTuple):
    """Rows that repeat an earlier one, ascending."""

    rows: Integers
    originals: Integers
    columns: Integers
    """The ID that is repeated, or -1 for the whole row."""


def fit_habits(raws: Sequence[Raw], fields: Sequence[Field]) -> Habits:
    """Rows that differ in a single cell show how readily this table's rows come out alike."""
    hashes = [cell_hashes(raw, at) for at, raw in enumerate(raws)]
    whole = np.sum(hashes, axis=0)
    n, n_distinct = len(whole), len(factorize(whole)[0])
    identifiers = [
        at for at, field in enumerate(fields) if field.reading.role == "identifier" or _is_serial(raws[at], field)
    ]
    n_alike = 0.0
    for at, own in enumerate(hashes):
        counts = np.bincount(factorize(own)[1]) if at not in identifiers and n_alike < n else np.ones(1)
        if chance := float(counts @ (counts - 1)) / max(n * (n - 1), 1):
            n_alike += (n_distinct - len(factorize(whole - own)[0])) * min(_ALIKE * chance, 1)
    n_copies = n - n_distinct
    habit = _HABIT_WITH_IDS if identifiers else _HABIT_OF_ROWS
    rows = _WRONG / (1 + n_alike / max(n_copies, 1)) * _unusual(n_copies, n, habit)
    ids = []
    for at in identifiers:
        filled = hashes[at] != 0
        n_repeats = len(factorize(whole[filled])[0]) - len(factorize(hashes[at][filled])[0])
        ids.append(_WRONG * _unusual(n_repeats, int(filled.sum()), _HABIT_OF_IDS))
    return Habits(float(rows), np.array(identifiers, np.int64), np.array(ids))


def cell_hashes(raw: Raw, column: int) -> Integers:
    """0 for a blank."""
    hashes = np.zeros(1, np.int64)
    if raw.numbers is not None:
        hashes = np.where(np.isnan(raw.numbers), 0, scrambled((raw.numbers + 0.0).view(np.int64) + column))
    if raw.positions is None:
        return hashes
    letters = Letters.of(raw.texts)
    whole = deletion_hashes(letters)[0][letters.starts[1:] + np.arange(len(raw.texts))]
    return hashes + np.append(scrambled(whole + column), 0)[raw.positions]


def row_hashes(raws: Sequence[Raw | None], identifiers: Integers, n: int) -> Integers:
    """(1 + identifiers, n): of each whole row, and of each ID."""
    hashes = np.zeros((1 + len(identifiers), n), np.int64)
    for at, raw in enumerate(raws):
        if raw is not None:
            hashes[np.append(True, identifiers == at)] += cell_hashes(raw, at)
    return hashes


def find_copies(hashes: Integers, identifiers: Integers, start: int = 0) -> Copies:
    """A copy of a whole row is reported once, and not for its ID as well."""
    parts, taken = [], np.zeros(hashes.shape[1], bool)
    for column, keys in zip([-1, *identifiers.tolist()], hashes, strict=True):
        rows = np.flatnonzero(Index(_repeated(keys)).find(keys) >= 0)
        _, firsts, which = np.unique(keys[rows], return_index=True, return_inverse=True)
        originals = rows[firsts][which]
        later = (rows != originals) & ~taken[rows]
        taken[rows[later]] |= column < 0
        parts.append(np.stack([rows[later] + start, originals[later] + start, np.full(later.sum(), column)]))
    found = np.hstack(parts)
    return Copies(*found[:, np.argsort(found[0], kind="stable")])


def _repeated(keys: Integers) -> Integers:
    ordered = np.sort(keys)
    return np.unique(ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)])


def _is_serial(raw: Raw, field: Field) -> bool:
    """Whether a column counts its rows: whole numbers that run on with hardly a gap or a repeat."""
    if (
        raw.numbers is None
        or field.style != "number"
        or len(raw.numbers) < _FEWEST_COUNTED
        or (raw.numbers[:8] % 1).any()
    ):
        return False
    return bool(np.mean(np.diff(np.sort(raw.numbers)) == 1) > _COUNTING)


def _unusual(n_repeats: int, n: int, habit: float) -> float:
    return 1 / (1 + (max(n_repeats - 1, 0) / max(n, 1) / habit) ** 5)
