"""A sample of a table that follows from its cells, and not from the order or the units in which they came."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.tables.rows import Block, Rows

# A larger table is first thinned to this many cells by position, which bounds the memory that a fit takes.
HELD_CELLS = 2**21
# Rows side by side in a reduction, since NumPy is slow down the columns of a narrow array.
_ABREAST = 64


def sample_by_content(rows: Rows, size: int, rng: np.random.Generator) -> Block:
    """At most `size` rows, drawn evenly and then shuffled. Copies of a row stand together."""
    held = rows.sample(max(size, HELD_CELLS // max(1, len(rows.schema.columns))), rng)
    chosen = choose_by_content(held.values, size, held.weights)
    weights, cells = held.weights, held.cells
    return Block(
        held.values[chosen],
        None if weights is None else weights[chosen],
        complete=held.complete,
        cells=cells and (lambda: cells().take(chosen)),
    )


def choose_by_content(values: Floats, size: int, weights: Floats | None = None) -> Integers:
    """The positions of the rows that `sample_by_content` takes from (n, d) values, in its order."""
    if not values.size:
        return np.arange(min(size, len(values)))
    order = np.argsort(_projection(values, weights))
    # These random numbers are always the same, so that the cells alone decide.
    fixed = np.random.default_rng(0)
    if len(order) > size:
        edges = np.arange(size + 1) * len(order) // size
        order = order[fixed.integers(edges[:-1], edges[1:])]
    cells = np.nan_to_num(values[order], nan=np.inf, copy=False)
    distinct = np.append(0, (cells[1:] != cells[:-1]).any(axis=1).cumsum())
    return order[np.argsort(fixed.permutation(distinct[-1] + 1)[distinct], kind="stable")]


def generic_weights(places: Integers) -> Floats:
    """A number from 1 to 2 for each place. No whole multiples of them cancel, so distinct rows get distinct sums."""
    return 1.5 + np.sin(places + 1.0) / 2


def _projection(values: Floats, weights: Floats | None) -> Floats:
    """(n,): a weighted sum of each row's cells, with each column's range as its unit."""
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        low, high = _along_columns(np.minimum, values), _along_columns(np.maximum, values)
        if np.isnan(low).any():
            low, high = (np.nan_to_num(_along_columns(each, values)) for each in (np.fmin, np.fmax))
            # A gap counts as a value below the rest, even in a column that is otherwise constant.
            low = low - np.where(high > low, high - low, np.abs(low) + 1) / np.e
            values = np.fmax(values, low)
        scales = np.nan_to_num(1 / (high - low), posinf=0)
        weights = np.ones(len(values)) if weights is None else weights
        means = np.nan_to_num((weights / weights.sum() @ values - low) * scales)
    # Columns are told apart by their means, to fewer digits than the order of the rows can change.
    places = np.argsort(np.argsort(means.round(9), kind="stable"))
    return values @ (scales * generic_weights(places))


def _along_columns(extreme: np.ufunc, values: Floats) -> Floats:
    if len(values) > _ABREAST and values.flags.c_contiguous:
        abreast = values[: len(values) // _ABREAST * _ABREAST].reshape(-1, _ABREAST * values.shape[1])
        values = np.vstack([extreme.reduce(abreast).reshape(_ABREAST, -1), values[-_ABREAST:]])
    return extreme.reduce(values)
