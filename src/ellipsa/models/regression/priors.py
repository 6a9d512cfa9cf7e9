"""The two priors of Bayesian regression: one in the user's units, and one that units do not change."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.errors import EllipsaError
from ellipsa.models.regression.curves import Scaling
from ellipsa.models.regression.design import Design
from ellipsa.models.regression.least_squares import LeastSquares
from ellipsa.tables.schema import listing


class CoefficientPrior(NamedTuple):
    """The features `features @ basis` have independent coefficients, of precision alpha * penalties."""

    basis: Floats
    """(p, p) upper triangular."""
    penalties: Floats
    """(p,): zero for a flat prior on the intercept, and for any other feature that is left out."""


def user_prior(design: Design, scaling: Scaling) -> CoefficientPrior:
    """Precision alpha on every coefficient in the user's units, for a design that is not centred."""
    with np.errstate(over="ignore"):
        penalties = np.square(design.to_user_units()[0] * scaling.scale)
    if not (fine := (penalties > 0) & (penalties < np.inf)).all():
        names = listing(np.array(design.names)[~fine].tolist(), 8)
        raise EllipsaError(
            f"In these units, the prior on {names} is beyond the range of floating "
            "point. Use other units, or leave prior_precision to the evidence."
        )
    return CoefficientPrior(np.eye(design.width), penalties)


def standardised_prior(design: Design, squares: LeastSquares) -> CoefficientPrior:
    """Precision alpha per sd of each input, doubling with each degree of its Legendre polynomials.

    A prior on plain powers would make even one smooth wave improbable, since its coefficients are large and cancel.
    """
    inputs, powers = design.terms
    basis = np.where(inputs[:, None] == inputs, _legendre(int(powers.max()))[powers[:, None], powers], 0.0)
    features = np.square(squares.factor[:, :-1] @ basis)
    scatter = features[1:].sum(axis=0)  # the first row is all that the intercept explains
    varies = scatter > design.rank_tolerance**2 * np.maximum(features[0], squares.count)
    return CoefficientPrior(basis, np.where(varies, scatter / squares.count * 2.0 ** (powers - 1), 0.0))


@cache
def _legendre(degree: int) -> Floats:
    """Column k holds the coefficients of the kth polynomial, over the range of a uniform input of unit variance."""
    table = np.zeros((degree + 1, degree + 1))
    for k in range(degree + 1):
        table[: k + 1, k] = np.polynomial.legendre.leg2poly(np.eye(k + 1)[k]) / math.sqrt(3) ** np.arange(k + 1)
    table[0, 1:] = 0.0  # the intercept has a flat prior, so constant terms change nothing
    return table
