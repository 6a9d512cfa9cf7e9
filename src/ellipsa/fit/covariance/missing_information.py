"""What a table with missing cells tells about each pair of its columns."""

import numpy as np
from scipy import linalg

from ellipsa.arrays import Booleans, Floats
from ellipsa.fit.covariance.incomplete import Observed, weighed_rows
from ellipsa.linalg.covariance import covariance_of, reciprocal, standardised
from ellipsa.tables.rows import Block, Rows

# The information matrix has d**4 / 4 entries.
_MOST_EXACT_COLUMNS = 64
_MOST_PATTERNS = 4096
_PATTERNS_AT_ONCE = 256
# The share of a complete table's information that is added so that a pair never seen together gets a finite variance.
_FLOOR = 1e-9
_FEWEST_FOR_A_COPY = 20
# In its own sds: a column that varies less than this beside another is constant there.
_LEAST_SPREAD = 1e-3


def rows_worth(rows: Rows, correlation: Floats, count: float) -> Floats:
    """(d, d): the complete rows that would pin each partial correlation down as well, at the likelihood's maximum."""
    together, precision = seen_together(rows), covariance_of(correlation).precision()
    patterns, shares = _patterns(rows)
    if len(correlation) <= _MOST_EXACT_COLUMNS:
        return np.minimum(together, count * _efficiency(precision, patterns, shares))
    # The loss to missing neighbours counts twice, to stand for the other parameters being unknown too.
    return np.minimum(together, (count * _kept_share(precision, patterns, shares)) ** 2 / np.maximum(together, 1))


def seen_together(rows: Rows) -> Floats:
    """(d, d): the weight of the rows that have both cells of each pair."""
    return rows.reduce(_seen_together)


def pairwise_correlation(rows: Rows, observed: Observed) -> Floats:
    """(d, d): each pair's correlation over the rows that have both cells. Zero where too few do to show a copy."""
    centre = observed.means
    scale = reciprocal(np.sqrt(observed.squares / observed.counts) * (observed.lowest < observed.highest))

    def sums(block: Block) -> Floats:
        values, weights = weighed_rows(block)
        present, cells = ~np.isnan(values) * weights[:, None], np.nan_to_num((values - centre) * scale)
        return np.array([cells.T @ present, (cells**2).T @ present, cells.T * weights @ cells])

    together = seen_together(rows)
    first, squares, products = rows.reduce(sums) * reciprocal(together)
    sds = np.sqrt((squares - first**2).clip(0))
    enough = (together >= _FEWEST_FOR_A_COPY) & (np.minimum(sds, sds.T) > _LEAST_SPREAD)
    correlation = (products - first * first.T) * reciprocal(sds * sds.T * enough)
    np.fill_diagonal(correlation, scale > 0)
    return correlation


def _seen_together(block: Block) -> Floats:
    values, weights = weighed_rows(block)
    present = (~np.isnan(values)).astype(np.float64)
    return present.T * weights @ present


def _patterns(rows: Rows) -> tuple[Booleans, Floats]:
    """The patterns of missing cells in a sample of rows, and the share of the rows that has each."""
    block = rows.sample(_MOST_PATTERNS, np.random.default_rng(0))
    missing = np.isnan(block.values)
    patterns, members = np.unique(missing, axis=0, return_inverse=True)
    counts = np.bincount(members, block.weights) * ~patterns.all(axis=1)
    return patterns, counts / counts.sum()


def _observed_precisions(precision: Floats, patterns: Booleans) -> Floats:
    """(m, d, d): for each pattern, the precision of the observed columns, with zeros for the missing ones."""
    among_missing = np.where(patterns[:, :, None] & patterns[:, None], precision, np.eye(len(precision)))
    across = patterns[:, :, None] * precision
    return precision - across.mT @ np.linalg.solve(among_missing, across)


def _efficiency(precision: Floats, patterns: Booleans, shares: Floats) -> Floats:
    """A partial correlation's variance from complete rows, (1 - r**2)**2, over that from the Fisher information.

    The parameters are the entries of the covariance of the whitened columns, which keeps the matrix well conditioned.
    """
    width = len(precision)
    i, j = np.triu_indices(width)
    whitener = np.linalg.cholesky(precision).T
    factor = np.linalg.inv(whitener)
    products = np.zeros((len(i), len(i)))
    for start in range(0, len(patterns), _PATTERNS_AT_ONCE):
        some = slice(start, start + _PATTERNS_AT_ONCE)
        projections = factor.T @ _observed_precisions(precision, patterns[some]) @ factor
        scaled = projections[:, i, j] * np.sqrt(shares[some, None])
        products += scaled.T @ scaled
    place = np.empty((width, width), np.int64)
    place[i, j] = place[j, i] = np.arange(len(i))
    information = (
        products[place[np.ix_(i, i)], place[np.ix_(j, j)]] + products[place[np.ix_(i, j)], place[np.ix_(j, i)]]
    )
    information[np.diag_indices(len(i))] += _FLOOR

    a, b = np.triu_indices(width, 1)
    partials = -standardised(precision)[a, b]
    units = whitener / np.sqrt(precision.diagonal())
    left, right = units[i], units[j]
    gradients = left[:, a] * right[:, b] + left[:, b] * right[:, a]
    gradients += partials * (left[:, a] * right[:, a] + left[:, b] * right[:, b])
    variances = np.square(linalg.solve_triangular(np.linalg.cholesky(information), gradients, lower=True)).sum(axis=0)
    efficiency = np.zeros((width, width))
    efficiency[a, b] = (1 - partials**2) ** 2 / variances
    return efficiency


def _kept_share(precision: Floats, patterns: Booleans, shares: Floats) -> Floats:
    """An approximation for wide tables: each column keeps the share of its precision that the observed cells hold."""
    kept = np.zeros((len(patterns), len(precision)))
    for row, missing in zip(kept, patterns, strict=True):
        across = precision[missing]
        row += 1 - (across * np.linalg.solve(across[:, missing], across)).sum(axis=0) / precision.diagonal()
    return (kept.T * shares) @ kept
