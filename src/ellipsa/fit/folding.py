"""A sample of rows with a target, in an order that follows from its cells, and dealt into folds."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.tables.distinct import observations
from ellipsa.tables.folds import N_FOLDS, dealt, fingerprints
from ellipsa.tables.rows import Block

_FEWEST_DISTINCT_ROWS = 4 * N_FOLDS  # with fewer, a fold would take away much that the others cannot make up


class Folded(NamedTuple):
    """Distinct rows, sorted by their target. Random numbers are dealt out in this order of rows and of columns."""

    values: Floats
    target: Floats
    counts: Floats
    """The weight of each row's copies."""
    worth: float
    """Independent rows per unit of weight."""
    folds: Integers
    columns: Integers

    @property
    def weights(self) -> Floats:
        """In independent rows."""
        return self.counts * self.worth


def folded(sample: Block, rng: np.random.Generator) -> Folded:
    distinct, worth = observations(sample)
    if len(distinct.values) < _FEWEST_DISTINCT_ROWS:
        distinct, worth = sample, 1.0
    target, n_rows = np.asarray(distinct.target), len(distinct.values)
    counts = np.ones(n_rows) if distinct.weights is None else distinct.weights
    rows, columns = fingerprints(distinct.values, target)
    order, folds = np.lexsort([rows, target]), dealt(np.arange(n_rows), n_rows, rng=rng)
    values = np.asfortranarray(distinct.values[order])
    return Folded(values, target[order], counts[order], worth, folds, np.argsort(columns, kind="stable"))
