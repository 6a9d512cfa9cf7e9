"""The Matérn correlation of smoothness 5/2, between rows of numbers and labels, and its gradient."""

import math
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import In1, In2, Out1, Out2, inlined, kernel


@inlined
def _add_squares(cell: float, others: Any, is_label: bool, relevance: float, squares: Any) -> None:
    """Two labels lie one apart if they differ."""
    if is_label:
        for other in range(len(others)):
            squares[other] += relevance * (cell != others[other])
    else:
        for other in range(len(others)):
            squares[other] += relevance * (cell - others[other]) ** 2


@kernel
def _distances(rows: In2, others: In2, n_numbers: int, relevances: In1, apart: In1, out: Out2) -> None:
    for row in range(len(rows)):
        squares = out[row]
        for other in range(len(squares)):
            squares[other] = apart[row]
        for column in range(len(others)):
            _add_squares(rows[row, column], others[column], column >= n_numbers, relevances[column], squares)
        for other in range(len(squares)):
            squares[other] = math.sqrt(5 * min(squares[other], 1e6))


def distances(rows: Floats, others: Floats, n_numbers: int, relevances: Floats, apart: Floats) -> Floats:
    """(n, m): sqrt(5) times the distance from (n, d) rows to (m, d) others, whose numbers come before their labels.

    Each column's squared difference is multiplied by its relevance, and `apart` (n,) is added to their sum.
    """
    if not rows.shape[1] == others.shape[1] == len(relevances) or len(apart) != len(rows):
        raise ValueError("the shapes differ")
    out = np.empty((len(rows), len(others)))
    rows, others, relevances, apart = map(np.ascontiguousarray, (rows, others.T, relevances, apart))
    _distances(rows, others, n_numbers, relevances, apart, out)
    return out


def correlation(distance: Floats) -> Floats:
    """(1 + r + r**2 / 3) exp(-r)"""
    result = distance / 3
    result += 1
    result *= distance
    result += 1
    result *= np.exp(-distance)
    return result


@kernel
def weighted_squares(columns: In2, n_numbers: int, weights: In2, out: Out1) -> None:
    """For each of (d, n) columns, the sum over pairs i > j of weights[i, j] times their squared difference."""
    for column in range(len(columns)):
        cells, sums = columns[column], np.zeros(columns.shape[1])
        for row in range(len(cells)):
            own = weights[row]
            if column >= n_numbers:
                for other in range(row):
                    sums[other] += own[other] * (cells[row] != cells[other])
            else:
                for other in range(row):
                    sums[other] += own[other] * (cells[row] - cells[other]) ** 2
        out[column] = sums.sum()
