"""Bayesian curve fitting, with the precisions and the degree given or chosen by the evidence."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ellipsa.arrays import ColumnKey, Floats, TableLike
from ellipsa.errors import EllipsaError, require_count
from ellipsa.fit.regression.training import Training
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.linalg.checks import finite_array
from ellipsa.models.regression.bayesian import BayesianRegression, Precisions
from ellipsa.models.regression.design import Design
from ellipsa.models.regression.inputs import NUMBER
from ellipsa.models.regression.passes import Gathered
from ellipsa.progress import Progress, reporting
from ellipsa.tables.schema import listing

_HIGHEST_DEGREE = 10
_MOST_POWERS = 128
# A degree's prior probability falls as this power of it. Without one, all degrees tie where there is no curve.
_DEGREE_PRIOR_POWER = 2


def bayesian(
    X: TableLike,
    y: Any,
    degree: int | Literal["evidence"] = 1,
    prior_precision: float | Literal["evidence"] = "evidence",
    noise_precision: float | Literal["evidence"] = "evidence",
    *,
    prior_mean: Any = None,
    weights: Any = None,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    progress: Progress = None,
) -> BayesianRegression:
    """Fit y ~ N(features . coef, 1 / noise_precision) with the prior coef ~ N(prior_mean, I / prior_precision).

    It takes one pass to standardise and one for each degree tried, and a few more if predictors are missing.

    Args:
        X: The predictors: numbers, dates and categories, with any cells missing.
        y: One number per row, or the name of the column of `X` that holds them.
        degree: The highest power of each number column. "evidence" tries 1 to 10, or fewer for a wide table.
        prior_precision: A number applies to every coefficient in the user's units, the intercept included.
            "evidence" chooses it for standardised features and leaves the intercept free, so units change nothing.
        noise_precision: 1 / the noise variance. "evidence" chooses it, and the intervals are then Student-t.
        prior_mean: In the user's units: a number for each of `terms`, or a dict by term. It is zero where not given.
        weights: Frequency weights: 2 means the row twice.
        ignore: Columns not to predict from.
        categorical: Number columns to treat as categories.
    """
    given = Precisions(_precision("prior_precision", prior_precision), _precision("noise_precision", noise_precision))
    if isinstance(degree, str) and degree != "evidence":
        raise EllipsaError(f"degree is {degree!r}; give a whole number or 'evidence'.")
    if degree != "evidence":
        require_count("degree", degree, least=0)
    with reporting(progress) as report, one_blas_thread():
        training = Training.open(X, y, report, weights=weights, ignore=ignore, categorical=categorical)
        if given.noise is None and training.count < 2:
            raise EllipsaError("Choosing the noise takes at least 2 rows, counted by weight. Give noise_precision.")
        if degree != "evidence":
            return _of_degree(training, int(degree), given, prior_mean)
        n_numbers = int((training.encoding.levels == NUMBER).sum())
        highest = max(1, min(_HIGHEST_DEGREE, _MOST_POWERS // n_numbers)) if n_numbers else 1
        fits = (_of_degree(training, each, given, prior_mean) for each in range(1, highest + 1))
        return max(fits, key=lambda model: model.log_evidence - _DEGREE_PRIOR_POWER * math.log(model.degree))


def _precision(name: str, value: object) -> float | None:
    if isinstance(value, str) and value == "evidence":
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise EllipsaError(f"{name} is {value!r}; give a positive number or 'evidence'.")
    return float(value)


def _prior_means(given: Any, terms: tuple[str, ...]) -> Floats:
    if hasattr(given, "keys"):
        if unknown := [str(term) for term in given.keys() if term not in terms]:  # noqa: SIM118 (a Series lists values)
            raise EllipsaError(f"prior_mean names {listing(unknown)}, but the terms are {listing(terms)}.")
        given = [given.get(term, 0.0) for term in terms]
    means = finite_array("prior_mean", given)
    if means.shape not in ((), (len(terms),)):
        raise EllipsaError(f"prior_mean has shape {means.shape}; give a number for each of the terms {listing(terms)}.")
    return np.full(len(terms), means, np.float64)


def _of_degree(training: Training, degree: int, given: Precisions, prior_mean: Any) -> BayesianRegression:
    design = Design(training.inputs, degree, centred=given.prior is None)
    scaling = training.scaling(design.centred)
    means = None if prior_mean is None else _prior_means(prior_mean, design.names)

    def solve(gathered: Gathered) -> BayesianRegression:
        independent = gathered.squares.independent(design.width, design.rank_tolerance)
        notes = training.notes(design, independent, outcome="Settled by the prior")
        return BayesianRegression.solved(gathered, design, scaling, training.target, given, means, notes)

    return training.with_constant_noise(training.passes(scaling, design), solve)
