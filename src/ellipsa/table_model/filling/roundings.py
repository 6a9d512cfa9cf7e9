"""Reading a column's grid, decimals and bounds from its values."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.filling.rounding import UNROUNDED, Rounding
from ellipsa.table_model.mixture.tally import Tally
from ellipsa.tables.schema import Schema

_MOST_DECIMALS = 9
_MOST_ATOMS = 12
_ROWS_PER_ATOM = 10
_PILED_SHARE = 0.03
# An end is abrupt if its last so many values span under this share of what the four times as many before them do. That
# share is a quarter for even values, and above 1 for a normal's tail.
_EDGE_ROWS, _ABRUPT = 15, 0.45
_FENCED_SHARE = 0.1


def read_rounding(tallies: list[Tally]) -> Rounding:
    return Rounding(*map(np.array, zip(*map(_entries, tallies), strict=True)))


def limits_of(schema: Schema, values: Floats) -> Floats:
    """(d, 2): the ends that each column's values run up against, or the largest floats."""
    limits = np.tile(np.finfo(np.float64).max * np.array([-1, 1]), (values.shape[1], 1))
    for position, (column, cells) in enumerate(zip(schema.columns, values.T, strict=True)):
        for end, side in enumerate((-1, 1)) if column.kind != "category" else ():
            inward = np.sort(side * cells[~np.isnan(cells)])[::-1]
            if len(inward) > 5 * _EDGE_ROWS:
                last, edge, inner = inward[[0, _EDGE_ROWS, 5 * _EDGE_ROWS]]
                # Zero, one and a hundred end shares and percentages, even where the values thin out before them.
                rounded = 0.0 if last <= 0 else 10.0 ** np.ceil(np.log10(last))
                if last - edge <= _ABRUPT * (edge - inner):
                    limits[position, end] = side * last
                elif rounded - last <= (last - edge) / 2 and (side > 0 or last <= 0) and inward[-1] * last >= 0:
                    limits[position, end] = side * rounded
    return limits


def _entries(tally: Tally) -> tuple[Any, ...]:
    values, counts = tally
    atoms = np.full(_MOST_ATOMS, np.nan)
    if not len(values):
        return 0.0, 0.0, atoms, -np.inf, np.inf, (-np.inf, np.inf), UNROUNDED, False
    step = _step(tally)
    if not step and len(values) <= min(_MOST_ATOMS, counts.sum() / _ROWS_PER_ATOM):
        atoms[: len(values)] = values
    piled = (counts >= max(5, _PILED_SHARE * counts.sum() * (len(values) > _MOST_ATOMS))) | (len(values) <= 2)
    lowest, highest = values[0] if piled[0] else -np.inf, values[-1] if piled[-1] else np.inf
    # A new extreme lies about as far beyond the last as that does beyond those before it.
    inner = values[[min(4, len(values) // 2), -1 - min(4, len(values) // 2)]]
    reach = values[[0, -1]] + (values[[0, -1]] - inner)
    return step, values[len(values) // 2], atoms, lowest, highest, reach, _decimals(values), bool(values[0] >= 0)


def fences(tally: Tally) -> tuple[float, float]:
    """The ends at which many rows pile up with no more than slips beyond, such as a count's zero. Or infinities."""
    piles = np.flatnonzero(tally.counts >= max(_ROWS_PER_ATOM, _FENCED_SHARE * tally.counts.sum()))
    if not len(piles):
        return -np.inf, np.inf
    beyond = (tally.counts[: piles[0]], tally.counts[piles[-1] + 1 :])
    low, high = ((counts <= 1).all() and len(counts) <= _most_slips(tally) for counts in beyond)
    return tally.values[piles[0]] if low else -np.inf, tally.values[piles[-1]] if high else np.inf


def _most_slips(tally: Tally) -> float:
    return max(1, 0.005 * tally.counts.sum())


def _step(tally: Tally) -> float:
    """The spacing of a grid that holds every value, or 0."""
    values, gaps = tally.values, np.sort(np.diff(tally.values))
    # Two or three values lie on some grid by chance, so a grid needs repeats or many values.
    if not len(gaps) or (tally.counts.max() == 1 and len(gaps) <= 4) or gaps[0] < 1e-4 * gaps[len(gaps) // 2]:
        return 0.0
    # Among many values, the nearest two may still be a few steps apart.
    steps = gaps[0] / np.arange(1, 13 if len(gaps) > 10 else 2)
    with np.errstate(over="ignore", invalid="ignore"):
        for step in steps[(_off_grid(gaps[:16] / steps[:, None]) < 0.01).all(axis=1)][:1]:
            if (_off_grid(gaps / step) < 0.01).all():
                return float((values[-1] - values[0]) / np.rint(gaps / step).sum())
    return 0.0


def _off_grid(multiples: Floats) -> Floats:
    return np.abs(multiples - np.rint(multiples))


def _decimals(values: Floats) -> int:
    if np.abs(values).max() > 2**63:
        return UNROUNDED
    places = np.arange(_MOST_DECIMALS + 1)
    for decimals in places[np.rint(values[0] * 10.0**places) / 10.0**places == values[0]].tolist():
        if (np.round(values, decimals) == values).all():
            return decimals
    return UNROUNDED
