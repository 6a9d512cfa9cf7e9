"""How near sampled rows come to real ones: the distance to the closest record, beside that of held-out rows."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.table_model.filling.filler import Filler
from ellipsa.table_model.filling.people import person_columns
from ellipsa.table_model.filling.samples import made_up_names, sample_values
from ellipsa.tables.rows import Rows

# Enough to tell a share of 5% from one of 10%.
_ASKED_ROWS = 400
_REAL_ROWS = 20_000
_NEAR = 0.05


class Nearness(NamedTuple):
    """A distance is Gower's: the mean over columns of 0 or 1 for labels, and of a share of the range for numbers."""

    sampled: float
    """The median distance from a sampled row to the nearest real row."""
    held_out: float
    """The same from a real row to the nearest one of another person, or to the nearest other row."""
    too_near: float
    """The share of sampled rows that are nearer than all but 5% of those. A sample that copies nobody has about 5%."""


def nearness(model: Filler, rows: Rows, rng: np.random.Generator) -> Nearness:
    real = rows.sample(_REAL_ROWS, rng).values
    asked = rng.permutation(len(real))[:_ASKED_ROWS]
    personal = np.array([column.personal or column.name in made_up_names(model) for column in model.schema.columns])
    same = np.arange(len(real)) == asked[:, None]
    for cells in real.T[person_columns(model.schema)]:
        same |= cells == cells[asked, None]
    drawn = sample_values(model, _ASKED_ROWS, rng)
    both = np.vstack([real, drawn])[:, ~personal]
    numbers = model.numbers[~personal]
    for column in np.flatnonzero(numbers & ~np.isnan(both[: len(real)]).all(axis=0)):
        # The range leaves out a few far values, which would make all the others look alike.
        least, low, high, most = np.nanquantile(both[: len(real), column], [0, 0.01, 0.99, 1])
        both[:, column] = (both[:, column] - low) / ((high - low) or (most - least) or 1)
    real, drawn = both[: len(real)], both[len(real) :]
    # A gap says nothing of a person, so sampled rows get the gaps of the real rows that they are set beside.
    drawn = np.where(np.isnan(real[np.resize(asked, len(drawn))]), np.nan, drawn)
    sampled = _distances(drawn, real, numbers).min(axis=1)
    held_out = np.where(same, 1, _distances(real[asked], real, numbers)).min(axis=1)
    too_near = np.mean(sampled < np.quantile(held_out, _NEAR))
    return Nearness(float(np.median(sampled)), float(np.median(held_out)), float(too_near))


def _distances(asked: Floats, real: Floats, numbers: Booleans) -> Floats:
    """(asked, real), over the cells that each asked row has. A gap in the real row is as far as can be."""
    total = np.zeros((len(asked), len(real)), np.float32)
    for own, others, number in zip(asked.T.astype(np.float32), real.T.astype(np.float32), numbers, strict=True):
        has = ~np.isnan(own)
        total[has] += np.fmin(abs(own[has, None] - others), 1) if number else own[has, None] != others
    return total / (~np.isnan(asked)).sum(axis=1, keepdims=True).clip(1)
