"""The partial correlation of every pair of columns, with the amount of evidence behind it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.moments import Moments, require_rows
from ellipsa.fit.covariance.estimators import Sparse
from ellipsa.fit.covariance.gaussians import Source, likeliest_moments, summarised
from ellipsa.fit.covariance.graphical_lasso import default_penalty, graphical_lasso
from ellipsa.fit.covariance.incomplete import EXACT_AFTER_EM, expected_moments, observed_cells
from ellipsa.fit.covariance.missing_information import pairwise_correlation, rows_worth, seen_together
from ellipsa.kernels.cpu.neighbourhoods import given_neighbours
from ellipsa.linalg.covariance import covariance_of, standardised
from ellipsa.linalg.relations import LinearRelations, duplicates, linear_relations
from ellipsa.linalg.threading import blas_threads_for
from ellipsa.progress import Reporter
from ellipsa.tables.rows import Rows

# With fewer rows, conditioning on every other column leaves a test little or no freedom.
_ROWS_PER_COLUMN = 1.5
_FEWEST_ROWS = 3
_MOST_NEIGHBOURS = 24
# In degrees of freedom. It is over 1 because the same rows chose the neighbours.
_NEIGHBOUR_COST = 1.5
_SELECTION_GAP = 1e-6
# Under this share of its variance, a column is an exact function of others.
_EXACT = 1e-11
_STRONGEST = 1 - _EXACT
# Maximum likelihood is trusted where plenty of rows have any this many cells observed together.
_CELLS_AT_ONCE = 6


class PartialCorrelations(NamedTuple):
    """Two (d, d) matrices, filled above the diagonal."""

    values: Floats
    freedom: Floats
    """The degrees of freedom of each one's t test: zero where there is no evidence, infinite for an exact relation."""


def partial_correlations(source: Source, report: Reporter) -> PartialCorrelations:
    """One pass, or repeated passes where cells are missing."""
    source = summarised(source)
    with blas_threads_for(len(source.schema.columns)):
        return _of_complete(source, report) if isinstance(source, Moments) else _of_incomplete(source, report)


def _of_complete(moments: Moments, report: Reporter) -> PartialCorrelations:
    require_rows(moments.count, _FEWEST_ROWS)
    correlation = standardised(moments.cov())
    if _plenty(moments.count, int(np.count_nonzero(correlation.diagonal()))):
        return _beside(
            linear_relations(correlation, _EXACT),
            lambda free: (_given_all(correlation[np.ix_(free, free)]), moments.count - len(free)),
        )

    def given_few(free: Integers) -> tuple[Floats, Floats]:
        own = correlation[np.ix_(free, free)]
        values, given = given_neighbours(own, _neighbours(own, moments.count, report), report)
        return values, moments.count - _NEIGHBOUR_COST * given - 2

    return _beside(duplicates(correlation, _EXACT), given_few)


def _of_incomplete(rows: Rows, report: Reporter) -> PartialCorrelations:
    observed = observed_cells(rows)
    count, width = observed.n_rows, len(observed.varying)
    require_rows(count, _FEWEST_ROWS)
    plenty = _plenty(count * (observed.worth / count) ** min(width, _CELLS_AT_ONCE), width)
    expected = likeliest_moments(rows, observed, report) if plenty else None
    if expected is None or not expected.converged:
        relations = duplicates(pairwise_correlation(rows, observed), EXACT_AFTER_EM)
        return _beside(relations, lambda free: _of_few_incomplete(rows.select(free.tolist()), report))
    correlation = standardised(expected.moments.cov())

    def given_all(free: Integers) -> tuple[Floats, Floats]:
        own = correlation[np.ix_(free, free)]
        worth = rows_worth(rows.select(free.tolist()), own, count)
        # Missing cells also make each column that is conditioned on cost more than one row.
        return _given_all(own), worth - len(free) * count / np.maximum(worth, 1)

    return _beside(linear_relations(correlation, EXACT_AFTER_EM), given_all)


def _of_few_incomplete(rows: Rows, report: Reporter) -> tuple[Floats, Floats]:
    """Given the neighbours, from the moments that are expected under the graphical lasso."""
    observed, together = observed_cells(rows), seen_together(rows)
    sparse = Sparse(observed.worth, len(observed.counts), None)
    moments = expected_moments(rows, observed, sparse.em_step, sparse.em_tolerance, report).moments
    correlation = standardised(moments.cov())
    neighbours = _neighbours(correlation, moments.count, report)
    values, given = given_neighbours(correlation, neighbours, report)
    # A row that lacks either cell only echoes the model that filled it in, so its share is taken back out.
    echo = given_neighbours(sparse.em_step(correlation), neighbours, report)[0]
    return echo + (values - echo) * moments.count / np.maximum(together, 1), together - given - 2


def _beside(
    relations: LinearRelations, among: Callable[[Integers], tuple[Floats, Floats | float]]
) -> PartialCorrelations:
    """Join each determined column to those that determine it, and leave the free columns to `among`."""
    free, slopes = relations
    values, freedom = np.sign(slopes), np.where(slopes != 0, np.inf, 0)
    if len(free) > 1:
        pairs = np.ix_(free, free)
        estimates, freedom[pairs] = among(free)
        values[pairs] = estimates.clip(-_STRONGEST, _STRONGEST)
    return PartialCorrelations(values, freedom.clip(0))


def _plenty(count: float, width: int) -> bool:
    return count >= _ROWS_PER_COLUMN * width + 1


def _given_all(correlation: Floats) -> Floats:
    return -standardised(covariance_of(correlation).precision())


def _neighbours(correlation: Floats, count: float, report: Reporter) -> Integers:
    """(d, k): each column's strongest links in the graphical lasso, padded with -1."""
    precision = graphical_lasso(correlation, default_penalty(count, len(correlation)), _SELECTION_GAP, report).precision
    strengths = np.abs(standardised(precision))
    np.fill_diagonal(strengths, 0)
    strongest = np.argsort(-strengths, axis=1, kind="stable")[:, : int(min(_MOST_NEIGHBOURS, max(count // 6, 1)))]
    return np.where(np.take_along_axis(strengths, strongest, axis=1) > 0, strongest, -1)
