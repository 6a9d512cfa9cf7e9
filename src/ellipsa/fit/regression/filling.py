"""The Gaussian of a regression's inputs, from which missing ones are filled."""

import math
from functools import partial

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.fit.covariance.gaussians import gaussian
from ellipsa.fit.covariance.incomplete import observed_cells
from ellipsa.linalg.covariance import require_full_covariance_fits, standardised
from ellipsa.linalg.shrinkage import ridged
from ellipsa.models.regression.inputs import NUMBER, DummyCoding, Inputs
from ellipsa.models.regression.passes import usable
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Schema

_SMALLEST_RIDGE = 1e-8
_ROUGH_ROWS, _ROUGH_STEPS = 2000, 8
# Indicators are collinear, so exact EM crawls. Past this many inputs, that would take seconds.
_MOST_EXACT_INDICATORS = 20


def inputs_of(encoding: DummyCoding, means: Floats, covariance: Floats, count: float) -> Inputs:
    # The ridge matters where the rows barely outnumber the inputs, which then seem to determine each other.
    ridge = min(max((len(means) / count) ** 2, _SMALLEST_RIDGE), 1.0)
    correlation = standardised(ridged(covariance, ridge))
    np.fill_diagonal(correlation, 1.0)
    return Inputs(encoding, means, np.sqrt(covariance.diagonal()), correlation)


def rough_inputs(values: Floats, schema: Schema, weights: Floats | None = None) -> Inputs:
    """The Gaussian of (n, d) numbers that vary, from a few cheap EM steps on evenly spaced rows. It only fills gaps."""
    require_full_covariance_fits(values.shape[1])
    whole = observed_cells(ArrayRows(values, schema, weights))
    sds, rows = np.sqrt(whole.squares / whole.counts), slice(None, None, math.ceil(len(values) / _ROUGH_ROWS))
    spaced, weights = (values[rows] - whole.means) / sds, (np.ones(len(values)) if weights is None else weights)[rows]
    gaps, count = np.isnan(spaced), float(weights.sum())
    filled, doubt = np.where(gaps, 0.0, spaced), weights @ gaps
    for step in range(_ROUGH_STEPS + 1):
        covariance = ((filled.T * weights) @ filled + np.diag(doubt)) / count
        covariance[np.diag_indices(len(sds))] += covariance.diagonal() == 0  # the spaced rows missed its variation
        standard = inputs_of(DummyCoding.of(schema), np.zeros(len(sds)), covariance, count)
        if step == _ROUGH_STEPS or not gaps.any():
            break
        filled, found = standard.filled(spaced, complete=False)
        assert found is not None
        doubt = weights[found.rows] @ np.square(found.sds * standard.sds)
    return standard._replace(means=whole.means, sds=sds)


def moments_with_gaps(sample: Block, rows: Rows, encoding: DummyCoding, count: float) -> tuple[Floats, Floats]:
    """The inputs' means and covariance, by EM on an encoded sample. A constant or empty input has no variance."""
    least, most = _extremes(sample.values)
    means, covariance = np.nan_to_num(least), np.zeros((len(least), len(least)))
    varying = np.flatnonzero(most > least)
    if len(varying) > _MOST_EXACT_INDICATORS and encoding.categories:
        rough = rough_inputs(sample.values[:, varying], Schema.of_numbers(len(varying)), sample.weights)
        means[varying], covariance[np.ix_(varying, varying)] = (
            rough.means,
            rough.correlation * np.outer(rough.sds, rough.sds),
        )
    elif len(varying):
        fitted = gaussian(sample.values[:, varying], weights=sample.weights)
        means[varying], covariance[np.ix_(varying, varying)] = fitted.mean(), fitted.cov()

    # A number that seldom varies, or is seldom present, must not pass for a constant because the sample missed it.
    doubtful = np.flatnonzero(~(most > least) & (encoding.levels == NUMBER))
    if len(doubtful) and len(sample.values) < rows.n_rows:
        summarise = partial(_extremes_of_block, columns=encoding.sources[doubtful].tolist())
        lows, highs = np.nan_to_num(rows.reduce(summarise, lambda a, b: _extremes(np.concatenate([a, b]))))
        means[doubtful] = np.where(np.isnan(least[doubtful]), lows + (highs - lows) / 2, least[doubtful])
        covariance[doubtful, doubtful] = np.square((highs - lows) / np.sqrt(count))
    return means, covariance


def _extremes(values: Floats) -> Floats:
    """(2, d): each column's least and greatest cell, or NaN."""
    return np.array([extreme.reduce(values, axis=0, initial=np.nan) for extreme in (np.fmin, np.fmax)])


def _extremes_of_block(block: Block, columns: list[int]) -> Floats:
    return _extremes(usable(block).values[:, columns])
