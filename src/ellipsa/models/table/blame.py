"""Which cells make a row strange."""

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.models.table.density import Density
from ellipsa.models.table.rules import Rules
from ellipsa.models.table.scoring import Scorer

_MOST_BLAMED = 12
_CHUNK_CELLS = 2**18
# The mean density of a standard normal at its own draws.
_TYPICAL_DENSITY = 0.282


def blame(density: Density, rules: Rules, scorer: Scorer, values: Floats, findings: Floats, threshold: float) -> Floats:
    """(n, d): a rank for each bad cell, higher for worse, and 0 for the others. Each row gets at least one.

    `findings` (n, d) scores cells that are remarkable by themselves. Past those, the cell least likely given the others
    is set aside, again and again, until the rest of the row keeps the rules and scores under `threshold`.
    """
    ranks = np.where(findings >= threshold, _MOST_BLAMED + findings, 0)
    values = np.where(ranks > 0, np.nan, values)
    open_rows = np.arange(len(values))
    for rank in range(_MOST_BLAMED, 0, -1):
        suspects = rules.broken(values[open_rows]) @ rules.members
        unexplained = (ranks[open_rows].max(axis=1) == 0) | suspects.any(axis=1)
        explained = open_rows[~unexplained]
        unexplained[~unexplained] = scorer.joint_scores(density.encoding, values[explained]) >= threshold
        open_rows, suspects = open_rows[unexplained], suspects[unexplained]
        if not len(open_rows) or not len(density.encoding.modelled):
            break
        # Where rules are broken, one of their cells is at fault.
        suspects[~suspects.any(axis=1)] = True
        worst = _least_likely(density, values[open_rows], suspects)
        ranks[open_rows, worst], values[open_rows, worst] = rank, np.nan
    return ranks


def _least_likely(density: Density, values: Floats, suspects: Booleans) -> Integers:
    """Each row's suspect column whose density given the others is least, with a number's spread as its unit."""
    encoding, columns = density.encoding, density.encoding.modelled
    each = np.eye(values.shape[1], dtype=bool)[columns]
    encoded, step = encoding.encode(values), max(1, _CHUNK_CELLS // each.size)
    without = np.empty((len(values), len(columns)))
    for start in range(0, len(values), step):
        rows = np.arange(start, min(start + step, len(values)))
        copies = encoding.without(encoded.take(rows.repeat(len(columns))), np.tile(each, (len(rows), 1)))
        without[rows] = density.log_densities(copies).reshape(len(rows), -1)
    without += np.log(_typical(density))[columns]
    return columns[np.where((suspects & ~np.isnan(values))[:, columns], without, -np.inf).argmax(axis=1)]


def _typical(density: Density) -> Floats:
    """(d,): an ordinary cell's probability, so that a column of many even labels is not always the least likely."""
    typical, mixture = np.full(len(density.encoding.constants), _TYPICAL_DENSITY), density.mixture
    for column, levels in density.encoding.level_blocks():
        assert mixture.level_shares is not None
        typical[column] = np.square(mixture.level_shares[levels] @ mixture.weights).sum()
    return typical
