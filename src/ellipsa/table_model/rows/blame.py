"""Which cells make a row strange."""

from typing import TYPE_CHECKING

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.table_model.mixture.density import Density

if TYPE_CHECKING:
    from ellipsa.table_model.model import TableModel

_MOST_BLAMED = 12
_CHUNK_CELLS = 2**18
# In nats: the cost of a mended row that breaks another rule, or holds a value that its column cannot.
_FAULT = 20.0
# The mean density of a standard normal at its own draws.
_TYPICAL_DENSITY = 0.282


def blame(model: "TableModel", values: Floats, findings: Floats, threshold: float) -> Floats:
    """(n, d): a rank for each bad cell, higher for worse, and 0 for the others. Each row gets at least one.

    `findings` (n, d) scores cells that are remarkable by themselves. Past those, cells are set aside one at a time
    until the row keeps the rules and scores under `threshold`: one from a broken rule, or else the least likely.
    """
    encoding, rules = model.density.encoding, model.rules
    ranks = np.where(findings >= threshold, _MOST_BLAMED + findings, 0)
    values = np.where(ranks > 0, np.nan, values)
    rows = np.arange(len(values) if len(encoding.modelled) else 0)
    for rank in range(_MOST_BLAMED, 0, -1):
        suspects = rules.broken(values[rows]) @ rules.members
        unlawful, strange = suspects.any(axis=1), ranks[rows].max(axis=1) == 0
        blamed = ~(unlawful | strange)
        strange[blamed] = model.scorer.joint_scores(encoding, values[rows[blamed]]) >= threshold
        open_rows = np.flatnonzero(unlawful | strange)
        rows, suspects, unlawful = rows[open_rows], suspects[open_rows], np.asarray(unlawful)[open_rows]
        if not len(rows):
            break
        worst = np.empty(len(rows), np.int64)
        worst[unlawful] = _best_mended(model, values[rows[unlawful]], suspects[unlawful])
        worst[~unlawful] = _least_likely(model.density, values[rows[~unlawful]])
        ranks[rows, worst], values[rows, worst] = rank, np.nan
    return ranks


def _best_mended(model: "TableModel", values: Floats, suspects: Booleans) -> Integers:
    """Each row's suspect cell that, set to what the rules imply, leaves the likeliest row."""
    density, likelihoods = model.density, np.full(values.shape, -np.inf)
    for column in np.flatnonzero(suspects.any(axis=0)):
        mended = model.implied(np.where(np.arange(values.shape[1]) == column, np.nan, values))
        cells, rounding = mended[:, column, None], model.rounding.take(np.array([column]))
        unreal = np.abs(rounding.dressed(cells) - cells)[:, 0] > 1e-6 * np.abs(cells - values[:, column, None])[:, 0]
        faults = unreal + model.rules.broken(mended).sum(axis=1)
        likelihoods[:, column] = density.log_densities(density.encoding.encode(mended)) - _FAULT * faults
    return np.where(suspects, likelihoods, -np.inf).argmax(axis=1)


def _least_likely(density: Density, values: Floats) -> Integers:
    """Each row's column whose density given the others is least, with a number's spread as its unit."""
    encoding, columns = density.encoding, density.encoding.modelled
    each = np.eye(values.shape[1], dtype=bool)[columns]
    encoded, step = encoding.encode(values), max(1, _CHUNK_CELLS // each.size)
    without = np.empty((len(values), len(columns)))
    for start in range(0, len(values), step):
        rows = np.arange(start, min(start + step, len(values)))
        copies = encoding.without(encoded.take(rows.repeat(len(columns))), np.tile(each, (len(rows), 1)))
        without[rows] = density.log_densities(copies).reshape(len(rows), -1)
    without += np.log(_typical(density))[columns]
    return columns[np.where(np.isnan(values[:, columns]), -np.inf, without).argmax(axis=1)]


def _typical(density: Density) -> Floats:
    """(d,): an ordinary cell's probability, so that a column of many even labels is not always the least likely."""
    typical, mixture = np.full(len(density.encoding.constants), _TYPICAL_DENSITY), density.mixture
    for column, levels in density.encoding.level_blocks():
        assert mixture.level_shares is not None
        typical[column] = np.square(mixture.level_shares[levels] @ mixture.weights).sum()
    return typical
