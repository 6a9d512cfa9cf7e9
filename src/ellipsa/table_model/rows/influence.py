"""Which columns tell most about which, so that a reason can name them."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.linalg.shrinkage import ridged
from ellipsa.table_model.mixture.encoding import Encoded, Encoding
from ellipsa.table_model.mixture.levels import Levels

# Enough to tell a partial correlation that is worth naming from none.
_ROWS = 1000
_SLIGHT = 0.12
_SIGNIFICANT = 2.5
# On the correlation scale. It shares the credit among columns that say the same thing.
_RIDGE = 0.05
# A reason names three, and the cells that it blames may be among the first.
_KEPT = 5


def fit_informants(encoding: Encoding, rows: Encoded, weights: Floats) -> Integers:
    """(d, k): for each column, those with the largest partial correlations to its numbers or commoner levels, or -1."""
    (numbers, codes), shares = rows.take(slice(_ROWS)), weights[:_ROWS] / weights[:_ROWS].sum()
    levels = Levels.of(codes, weights[:_ROWS], encoding.level_starts)
    cells = np.hstack([numbers[:, : len(encoding.number_columns)].clip(-6, 6), levels.indicators(codes)])
    owners = np.concatenate([encoding.number_columns, encoding.category_columns[levels.commoner()[0]]])
    observed = ~np.isnan(cells)
    means = shares @ np.where(observed, cells, 0) / np.where(observed.any(axis=0), shares @ observed, 1)
    centred = np.where(observed, cells - means, 0) * np.sqrt(shares)[:, None]
    precision = np.linalg.inv(ridged(centred.T @ centred, _RIDGE))
    sds = np.sqrt(precision.diagonal())
    partial = np.abs(precision) / np.outer(sds, sds)
    pairs = np.nonzero(partial > max(_SLIGHT, _SIGNIFICANT / np.sqrt(len(cells))))
    influence = np.zeros((len(encoding.constants),) * 2)
    np.maximum.at(influence, (owners[pairs[0]], owners[pairs[1]]), partial[pairs])
    np.fill_diagonal(influence, 0)
    best = np.argsort(-influence, axis=1, kind="stable")[:, :_KEPT]
    return np.where(np.take_along_axis(influence, best, axis=1) > 0, best, -1)
