"""True numbers that share their digits with others, so that an exact match is no proof of a slip.

An income of 74,452.1 among many of 7,445.21 may be ten times too large. Or both were round before a conversion.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ellipsa.arrays import Booleans, Integers
from ellipsa.table_model.cells.slips.base import Origins, Written
from ellipsa.table_model.cells.values import Values

# A candidate that is not this many times likelier than the cell makes no finding, and is not worth the time.
_LIKELIER = 100


def with_likeness(
    written: Written, candidates: Values, others: Booleans, origins: Iterable[tuple[Origins, Integers]]
) -> Written:
    """With each cell likelier as the truth. Each of `origins` comes with its places among the `candidates`."""
    marginal, values = written.numbers, written.values
    telling = others & (candidates.chances > _LIKELIER * values.chances[candidates.rows])
    telling &= ~np.isnan(values.numbers)[candidates.rows]
    if not telling.any():
        return written
    at = np.flatnonzero(telling)
    densities = marginal.densities(np.append(values.numbers, candidates.numbers[at]))
    nearness, added = np.zeros(len(telling)), np.zeros(len(values.rows))
    nearness[at] = densities[candidates.rows[at]] / np.maximum(densities[len(added) :], np.finfo(float).tiny ** 0.5)
    for each, places in origins:
        if each.alike is not None:
            added += np.bincount(
                each.rows, candidates.chances[places] * np.minimum(nearness[places] * each.alike, 1), len(added)
            )
    columns = list(written.rows.written)
    columns[written.column] = values._replace(chances=np.minimum(values.chances + marginal.novelty * added, 1))
    return replace(written, rows=replace(written.rows, written=tuple(columns)))
