"""Folds for cross-validation, and an order of rows and columns that follows from their cells alone."""

import numpy as np

from ellipsa.arrays import Floats, Integers

N_FOLDS = 5


def dealt(order: Integers, n_rows: int, n_folds: int = N_FOLDS, rng: np.random.Generator | None = None) -> Integers:
    """Deal the rows of `order` to the folds in turn, or with `rng`, each round in a new turn. Others get -1.

    Neighbours in the order fall in different folds, so an order by target gives stratified folds.
    """
    rounds = np.tile(np.arange(n_folds), (-(-len(order) // n_folds), 1))
    folds = np.full(n_rows, -1)
    folds[order] = (rounds if rng is None else rng.permuted(rounds, axis=1)).ravel()[: len(order)]
    return folds


def fingerprints(values: Floats, target: Floats) -> tuple[Integers, Integers]:
    """A hash of each row and of each column of (n, d) cells. Neither units nor the order of either changes them."""
    cells = _mixed(
        np.array([_ranks(column) for column in values.T]).reshape(values.shape[::-1]) + _mixed(_ranks(target))
    )
    columns = cells.sum(axis=1)
    return _mixed(cells + columns[:, None]).sum(axis=0).view(np.int64), columns.view(np.int64)


def _ranks(column: Floats) -> Integers:
    return np.unique(column, return_inverse=True)[1].astype(np.uint64)


def _mixed(keys: Integers) -> Integers:
    """SplitMix64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
