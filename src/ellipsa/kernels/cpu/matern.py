"""Squared distances between rows of numbers and labels, for a Matérn correlation and its gradient.

Numbers come before labels, and two labels lie one apart if they differ.
"""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import In1, In2, Out1, Out2, inlined, kernel


@inlined
def _square(cell: float, other: float, is_label: bool) -> float:
    return 1.0 * (cell != other) if is_label else (cell - other) ** 2


@kernel
def _squared_distances(rows: In2, others: In2, n_numbers: int, relevances: In1, out: Out2) -> None:
    for row in range(len(rows)):
        squares = out[row]
        for column in range(len(others)):
            cell, cells, relevance = rows[row, column], others[column], relevances[column]
            for other in range(len(cells)):
                squares[other] += relevance * _square(cell, cells[other], column >= n_numbers)


def mixed_distances(rows: Floats, others: Floats, n_numbers: int, relevances: Floats) -> Floats:
    """(n, m): from (n, d) rows to (m, d) others, the sum of each column's squared difference times its relevance."""
    if not rows.shape[1] == others.shape[1] == len(relevances):
        raise ValueError("the widths differ")
    out = np.zeros((len(rows), len(others)))
    rows, others, relevances = map(np.ascontiguousarray, (rows, others.T, relevances))
    _squared_distances(rows, others, n_numbers, relevances, out)
    return out


@kernel
def _weighted_squares(columns: In2, n_numbers: int, weights: In2, out: Out1) -> None:
    for column in range(len(columns)):
        cells, sums = columns[column], np.zeros(columns.shape[1])
        for row in range(len(cells)):
            cell, own = cells[row], weights[row]
            for other in range(row):
                sums[other] += own[other] * _square(cell, cells[other], column >= n_numbers)
        out[column] = sums.sum()


def weighted_squares(rows: Floats, n_numbers: int, weights: Floats) -> Floats:
    """(d,): for each column of the rows, the sum over pairs i > j of weights[i, j] times their squared difference."""
    if weights.shape != (len(rows),) * 2:
        raise ValueError("the weights are not one for each pair")
    out = np.empty(rows.shape[1])
    _weighted_squares(np.ascontiguousarray(rows.T), n_numbers, np.ascontiguousarray(weights), out)
    return out
