"""What the model expects in each missing cell, given the rest of its row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu import normal
from ellipsa.kernels.cpu.lanes import elementwise
from ellipsa.kernels.cpu.mixture_quantiles import mixture_quantiles
from ellipsa.table_model.mixture.density import Density

# Cells times components held at once.
_CHUNK = 2**18


class Forecasts(NamedTuple):
    """An entry per cell, in row-major order. Numbers are in the table's units and not yet rounded."""

    rows: Integers
    columns: Integers
    values: Floats
    """A number's mean or median, or the likeliest level. NaN for a column that never held anything."""
    lower: Floats
    upper: Floats
    probabilities: Floats
    """Of the likeliest level. NaN for a number."""

    def take(self, cells: Any) -> "Forecasts":
        return Forecasts(*(field[cells] for field in self))

    def hold(self, values: Floats) -> Booleans:
        """Whether each value is within its interval, or is the likeliest level."""
        return np.where(np.isnan(self.lower), values == self.values, (self.lower <= values) & (values <= self.upper))


def forecast(density: Density, values: Floats, level: float | None, median: bool = False) -> Forecasts:
    """Without a `level` the intervals are left out."""
    rows, columns = np.nonzero(np.isnan(values))
    constants = density.encoding.constants[columns]
    found = Forecasts(rows, columns, constants, constants.copy(), constants.copy(), np.full(len(rows), np.nan))
    incomplete, firsts = np.unique(rows, return_index=True)
    firsts = np.append(firsts, len(rows))
    step = max(1, _CHUNK * len(incomplete) // max(1, len(rows) * len(density.mixture.weights)))
    for start in range(0, len(incomplete), step):
        stop = min(start + step, len(incomplete))
        part = found.take(slice(firsts[start], firsts[stop]))
        owners = incomplete[start:stop].searchsorted(part.rows)
        _fill(part, owners, density, values[incomplete[start:stop]], level, median)
    return found


def label_chances(density: Density, values: Floats, column: int) -> Floats:
    """(n, levels): of a category that these rows lack."""
    assert density.mixture.level_shares is not None
    shares = density.mixture.level_shares[dict(density.encoding.level_blocks())[column]].T
    parts = np.array_split(values, 1 + len(values) * len(shares) // _CHUNK)
    return np.vstack([density.responsibilities(density.encoding.encode(part)) @ shares for part in parts])


def number_quantiles(density: Density, values: Floats, column: int, levels: Floats) -> Floats:
    """(n, levels): of a number that these rows lack, on its standardised scale."""
    doubt = density.doubts[density.encoding.number_columns.searchsorted(column)]
    return np.vstack(
        [
            mixture_quantiles(shares, np.arange(len(shares)), means, variances * doubt, levels)
            for _, shares, means, variances in _conditionals(density, values, np.full(len(values), column))
        ]
    )


def number_scores(density: Density, values: Floats, columns: Integers) -> Floats:
    """(n,): the normal score of one number in each row, under what the rest of the row predicts."""
    below = [
        np.einsum("mk,mk->m", shares, elementwise(normal.cdf, cells[:, None], means, np.sqrt(variances)))
        for cells, shares, means, variances in _conditionals(density, values, columns)
    ]
    # Beyond seven sds the upper tail has no digits left.
    return elementwise(normal.ppf, np.concatenate(below).clip(1e-12, 1 - 1e-12), 0.0, 1.0)


def _conditionals(density: Density, values: Floats, columns: Integers) -> Iterator[tuple[Floats, ...]]:
    """For some rows at a time, one standardised number of each, and its shares, means and variances by component."""
    size = (len(values) + np.isnan(values).sum()) * len(density.mixture.weights)
    for rows in np.array_split(np.arange(len(values)), min(1 + size // _CHUNK, max(len(values), 1))):
        encoded = density.encoding.encode(values[rows])
        at = np.arange(len(rows)), density.encoding.number_columns.searchsorted(columns[rows])
        cells, encoded.numbers[at] = encoded.numbers[at], np.nan
        means, variances = kernels.on(cells).missing_cells(encoded.numbers, density.mixture.components)
        own = np.isnan(encoded.numbers).cumsum().reshape(encoded.numbers.shape)[at] - 1
        yield cells, density.responsibilities(encoded), means[own], variances[own]


def _fill(
    out: Forecasts, owners: Integers, density: Density, values: Floats, level: float | None, median: bool
) -> None:
    encoding, mixture = density.encoding, density.mixture
    encoded = encoding.encode(values)
    shares = density.responsibilities(encoded)
    for column, levels in encoding.level_blocks():
        assert mixture.level_shares is not None
        cells = np.flatnonzero(out.columns == column)
        probabilities = shares[owners[cells]] @ mixture.level_shares[levels].T
        out.values[cells], out.probabilities[cells] = probabilities.argmax(axis=1), probabilities.max(axis=1)

    cells = np.flatnonzero(np.isin(out.columns, encoding.number_columns))
    if not len(cells):
        return
    coordinates = encoding.number_columns.searchsorted(out.columns[cells])
    scales, owners, doubts = encoding.scales.take(coordinates), owners[cells], density.doubts[coordinates]
    means, variances = kernels.on(values).missing_cells(encoded.numbers, mixture.components)
    if level is not None:
        tails = np.array([(1 - level) / 2, (1 + level) / 2, 0.5][: 2 + median])
        quantiles = scales.restore(mixture_quantiles(shares, owners, means, variances * doubts[:, None], tails).T)
        out.lower[cells], out.upper[cells] = quantiles[:2]
        if median:
            out.values[cells] = quantiles[2]
            return
    out.values[cells] = scales.centres + scales.spreads * np.einsum("mk,mk->m", shares[owners], means)
    skewed = scales.skewed
    restored = scales.take(skewed).restore(means[skewed].T, variances[skewed].T)
    out.values[cells[skewed]] = np.einsum("mk,km->m", shares[owners[skewed]], restored)
