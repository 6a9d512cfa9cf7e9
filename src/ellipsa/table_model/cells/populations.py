"""Groups in which a column is odd as a rule. A group that its own label explains is a population, and no fault."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu.hashing import Index, factorize, scrambled
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.numbers import number_keys
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.slips import SLIPS
from ellipsa.table_model.cells.suspects import Suspects
from ellipsa.table_model.cells.values import BLANK

# A cell counts as odd from these odds on. Half of a group must be, with this many different values or suggestions,
# since one mistake is often copied to all the rows of a customer.
_ODD, _FEWEST_VALUES = 0.05, 3
_MOST_GROUPINGS = 3
# A spelling that comes this often may be meant, however it looks, so its odds stay below these.
_RECURRING, _RECURRING_ODDS = 3, 30.0
# A whole group with its decimal point or its sign astray has a fault in common, which is worth reporting.
_EXCUSABLE = np.array([slip.vague or slip.kind in ("misspelling", "malformed", "year") for slip in SLIPS])


class Population(Part):
    column: int
    by: int
    """The column that names the groups."""
    labels: Integers
    shares: Floats
    """Of odd cells in each group."""

    SAVED: ClassVar = {"column": int, "by": int, "labels": (Integers, "g"), "shares": (Floats, "g")}


def excused(suspects: Suspects, rows: EncodedRows, populations: Sequence[Population], rates: Floats) -> Suspects:
    natural, excusable = np.zeros(len(suspects.rows)), _excusable(suspects, rates)
    for population in populations:
        mine = np.flatnonzero((suspects.columns == population.column) & excusable)
        groups = Index(population.labels).find(_labels(rows, population.by)[suspects.rows[mine]])
        natural[mine] = np.maximum(natural[mine], np.append(population.shares, 0)[groups])
    # Nor is the blame passed on to the cells that an excused one contradicts.
    np.maximum.at(natural, suspects.pairs.weighed, natural[suspects.pairs.hidden])
    for column, words in rows.words.items():
        mine = np.flatnonzero((suspects.columns == column) & (words.positions[suspects.rows] >= 0))
        texts = words.positions[suspects.rows[mine]]
        odd = np.bincount(texts)[texts]
        recurring = (odd >= _RECURRING) & (2 * odd > np.bincount(words.positions + 1)[texts + 1])
        natural[mine] += recurring * rates[column].sum() / _RECURRING_ODDS
    return suspects._replace(natural=natural)


def fit_populations(suspects: Suspects, rows: EncodedRows, rates: Floats) -> tuple[Population, ...]:
    odd = (suspects.odds(rates, np.zeros(len(rates))).wrong > _ODD) & _excusable(suspects, rates)
    levels = {at: levels for at in range(len(rows.written)) if (levels := _labels(rows, at)).max(initial=0) > 0}
    found = []
    for column in np.flatnonzero(np.bincount(suspects.columns[odd]) >= _FEWEST_VALUES).tolist():
        mine, filled = odd & (suspects.columns == column), rows.written[column].codes != BLANK
        at = suspects.rows[mine]
        values = number_keys(rows.judging(column).written[column].numbers[at])
        values += scrambled(number_keys(suspects.ratios.suggestions[mine]))
        values += rows.words[column].positions[at] if column in rows.words else 0
        options = [_groups(column, other, own, filled, at, values) for other, own in levels.items() if other != column]
        found += [each for _, each in sorted(filter(None, options), key=lambda option: -option[0])[:_MOST_GROUPINGS]]
    return tuple(found)


def _groups(
    column: int, other: int, levels: Integers, filled: Booleans, at: Integers, values: Integers
) -> tuple[int, Population] | None:
    """How many odd cells the groups of another column excuse, and those groups."""
    own, values = levels[at][levels[at] >= 0], values[levels[at] >= 0]
    pairs, which = factorize(scrambled(own) + values)
    owners = np.zeros(len(pairs), np.int64)
    owners[which] = own
    keys = np.flatnonzero(np.bincount(owners) >= _FEWEST_VALUES)
    if not len(keys):
        return None
    counts, sizes = np.bincount(own)[keys], np.bincount(np.maximum(levels, -1) + 1, filled)[keys + 1]
    kept = 2 * counts > sizes
    population = Population(column, other, keys[kept], counts[kept] / sizes[kept])
    return (int(counts[kept].sum()), population) if kept.any() else None


def _labels(rows: EncodedRows, column: int) -> Integers:
    """`EncodedRows.levels`, with a rare label that looks like a slip, since its rows may show it to be none."""
    levels, words = rows.levels(column, False), rows.words.get(column)
    if words is None:
        return levels
    codes = np.append(words.codes, -1)[words.positions]
    return np.where(codes >= 0, codes + 1, levels)


def _excusable(suspects: Suspects, rates: Floats) -> Booleans:
    return _EXCUSABLE[(suspects.ratios.of_slips * rates[suspects.columns]).argmax(axis=1)]
