"""The two halves of an EM step, for every fit that has hidden components or missing cells."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.stack import MixtureStack
from ellipsa.kernels.interface import Expectation, Sums
from ellipsa.tables.rows import Rows


class Scatter(NamedTuple):
    """Each component's share of the rows."""

    counts: Floats
    """(K,)"""
    means: Floats
    """(K, d)"""
    squares: Floats
    """(K, d, d), or the diagonal (K, d): summed squares about `means`."""


def expect(rows: Rows, stack: MixtureStack) -> Expectation:
    """The E-step: one pass over the rows, exact where cells are missing."""
    components = stack.components
    return rows.reduce(lambda block: kernels.on(block.values).expectation(block.values, block.weights, components)[0])


def scatter(sums: Sums, centres: Floats) -> Scatter:
    """Move sums about `centres` to the means that they imply. A component without rows stays at its centre."""
    shifts = sums.first / np.where(sums.counts > 0, sums.counts, 1)[:, None]
    scaled = shifts * np.sqrt(sums.counts)[:, None]
    explained = scaled**2 if sums.second.ndim == 2 else scaled[:, :, None] * scaled[:, None, :]
    return Scatter(sums.counts, centres + shifts, sums.second - explained)


def maximise(stack: MixtureStack, sums: Sums, tied: bool = False, prior_squares: Floats | float = 0) -> MixtureStack:
    """The M-step, with `prior_squares` added to each scatter. A covariance that has no rows stays as it is."""
    counts, means, squares = scatter(sums, stack.means)
    totals = stack.totals(counts)
    rows = totals if tied else counts
    squares = (stack.totals(squares) if tied else squares) + prior_squares
    covariances = np.divide(squares.T, rows, out=stack.covariances.copy().T, where=rows > 0).T
    return stack._replace(weights=counts / totals, means=means, covariances=covariances)


def iterate(
    stack: MixtureStack,
    values: Floats,
    weights: Floats,
    levels: Integers | None,
    update: Callable[[MixtureStack, Expectation], MixtureStack],
    n_steps: int,
) -> MixtureStack:
    """A set number of EM steps on rows in memory, with `update` as the M-step."""
    for _ in range(n_steps):
        stack = update(stack, kernels.on(values).expectation(values, weights, stack.components, levels)[0])
    return stack
