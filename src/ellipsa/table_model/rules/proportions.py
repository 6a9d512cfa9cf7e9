"""Columns that may be a round multiple of another, as a tax is of a net amount."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats

# Enough rows to propose a factor, which is then tested on all of them.
_SEARCH_ROWS = 500
# An amount, its tax and their total move as one, so a column's best partner need not be the one with a round factor.
_MOST_PARTNERS = 3
# People set rates such as 8.875%. A factor with more digits is fitted, or is such a rate turned round.
_MOST_DIGITS = 4
# With fewer distinct values, or fewer steps from zero, some factor fits by chance.
_FEWEST_VALUES = 10
# Leaves room for slips among the rows of the search.
_NEARLY_ALL = 0.9


class Proportion(NamedTuple):
    n_digits: int
    factor: float
    column: int
    other: int


def find_proportions(numbers: Floats, steps: Floats) -> list[Proportion]:
    """From (d, n) numbers and the step that each column is rounded to. The roundest factor comes first."""
    numbers = numbers[:, :: -(-numbers.shape[1] // _SEARCH_ROWS) or 1]
    # Columns in proportion put the rows in the same order of size, which no wild cell can hide.
    ranks = np.argsort(np.argsort(np.nan_to_num(abs(numbers)), kind="stable")) - (numbers.shape[1] - 1) / 2
    found = []
    for column, likeness in enumerate(ranks @ ranks.T):
        partners = [at for at in np.argsort(-likeness)[: _MOST_PARTNERS + 1].tolist() if at != column]
        for other in partners:
            if rounded := _round_factor(numbers[column], numbers[other], float(steps[column])):
                found.append(Proportion(*rounded, column, other))
    return sorted(found)


def _round_factor(own: Floats, other: Floats, step: float) -> tuple[int, float] | None:
    """The fewest digits with which a factor gives `own` to its last digit, and that factor."""
    telling = (abs(own) >= _FEWEST_VALUES * step) & (abs(other) > 0)
    if len(np.unique(own[telling])) < _FEWEST_VALUES:
        return None
    own, other = own[telling], other[telling]
    with np.errstate(over="ignore", invalid="ignore"):
        ratio = np.median(own / other)
        for n_digits in range(1, _MOST_DIGITS + 1):
            factor = float(f"{ratio:.{n_digits}g}")
            if np.mean(abs(own - factor * other) < step) >= _NEARLY_ALL:
                return n_digits, factor
    return None
