"""Folds for cross-validation, and an order of rows and columns that follows from their cells alone."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.hashing import scrambled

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
    ranks = np.array([_ranks(column) for column in values.T], np.int64).reshape(values.shape[::-1])
    cells = scrambled(ranks + scrambled(_ranks(target)))
    columns = cells.sum(axis=1)
    return scrambled(cells + columns[:, None]).sum(axis=0), columns


def _ranks(column: Floats) -> Integers:
    return np.unique(column, return_inverse=True)[1].astype(np.int64)
