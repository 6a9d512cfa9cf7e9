"""Which columns tell most about which, so that a reason can name them."""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.mixture.encoding import Encoding
from ellipsa.table_model.mixture.ensembles import thinned
from ellipsa.table_model.mixture.levels import Levels

_MOST_ROWS = 2000
_SLIGHT = 0.12
# On the correlation scale. It shares the credit among columns that say the same thing.
_RIDGE = 0.05


def fit_influence(encoding: Encoding, values: Floats, weights: Floats) -> Floats:
    """(d, d): for each pair of columns, the largest partial correlation between their numbers or commoner levels."""
    some = thinned(len(values), _MOST_ROWS)
    (numbers, codes), shares = encoding.encode(values[some]), weights[some] / weights[some].sum()
    levels = Levels.of(codes, weights[some], encoding.level_starts)
    cells = np.hstack([numbers[:, : len(encoding.number_columns)].clip(-6, 6), levels.indicators(codes)])
    owners = np.concatenate([encoding.number_columns, encoding.category_columns[levels.commoner()[0]]])
    observed = ~np.isnan(cells)
    means = shares @ np.nan_to_num(cells) / np.where(observed.any(axis=0), shares @ observed, 1)
    centred = np.where(observed, cells - means, 0)
    covariance = (centred.T * shares) @ centred
    variances = covariance.diagonal()
    precision = np.linalg.inv(covariance + np.diag(np.where(variances > 0, _RIDGE * variances, 1)))
    sds = np.sqrt(precision.diagonal())
    influence = np.zeros((values.shape[1],) * 2)
    np.maximum.at(influence, np.ix_(owners, owners), np.abs(precision) / np.outer(sds, sds))
    np.fill_diagonal(influence, 0)
    return np.where(influence > max(_SLIGHT, 2.5 / np.sqrt(len(cells))), influence, 0)
