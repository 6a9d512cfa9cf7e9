"""Bayesian curve fitting."""

import math
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ellipsa.arrays import Array, Floats, Seed, TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.errors import EllipsaError, require_count
from ellipsa.models.regression import evidence
from ellipsa.models.regression.base import Belief
from ellipsa.models.regression.coefficients import CurveRegression
from ellipsa.models.regression.curves import Curve, Scaling
from ellipsa.models.regression.design import Design, Features
from ellipsa.models.regression.least_squares import LeastSquares
from ellipsa.models.regression.passes import Gathered, Passes, gather
from ellipsa.models.regression.printing import counted
from ellipsa.models.regression.priors import standardised_prior, user_prior
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Column, Schema
from ellipsa.values import FitInfo, Frozen


class Precisions(Frozen):
    """The precisions that the user gave, in the user's units. None leaves one to the evidence."""

    prior: float | None
    noise: float | None


class BayesianRegression(CurveRegression):
    """y ~ N(features . coef, 1 / noise_precision), with a Gaussian prior on coef. Fit one with `fit.bayesian`."""

    given: Precisions
    squares: LeastSquares
    """The rows seen so far, as `update` needs them."""
    prior_precision: float
    """Of each coefficient in the user's units if it was given, and otherwise on the standardised scale."""
    noise_variance: float
    """Of the standardised target."""
    log_evidence: float
    """The log-density of the targets under the prior."""
    n_parameters: float
    """How many coefficients the data determine, rather than the prior."""
    prior_mean: Floats | None
    """Of `coef`, where it was given."""

    @classmethod
    def solved(
        cls,
        gathered: Gathered,
        design: Design,
        scaling: Scaling,
        target: Column,
        given: Precisions,
        prior_mean: Floats | None,
        notes: tuple[str, ...],
    ) -> Self:
        squares = gathered.settled() if given.noise is None else gathered.squares
        prior = standardised_prior(design, squares) if given.prior is None else user_prior(design, scaling)
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                noise = None if given.noise is None else float(np.square(1 / np.sqrt(given.noise) / scaling.scale))
                centre = (
                    None if prior_mean is None else design.from_user_units(prior_mean, scaling.centre, scaling.scale)
                )
                found = evidence.posterior(squares, prior, given.prior, noise, centre)
        except FloatingPointError:
            raise EllipsaError(
                "The given precisions are too far from the scale of the data for floating point. "
                "Use other units, or leave them to the evidence."
            ) from None

        count, variance = squares.count, found.noise_variance
        loglik = gathered.loglik(found.coefficients, variance) - count * math.log(scaling.scale)
        info = FitInfo(loglik, count, found.n_parameters + (given.noise is None), 1, True, notes)
        curve = Curve(design, found.coefficients, found.root)
        state = (given, squares, found.prior_precision, variance, loglik + found.log_occam, found.n_parameters)
        return cls(target, scaling, curve, *state, prior_mean, fit_info=info)

    @property
    def degree(self) -> int:
        return self.curve.design.degree

    @property
    def df(self) -> float:
        """Infinite where the noise was given, so that the intervals are Gaussian."""
        return max(self.squares.count - self.n_parameters, 1.0) if self.given.noise is None else math.inf

    @property
    def sigma(self) -> float:
        """The sd of the noise."""
        return math.sqrt(self.noise_variance) * self.scaling.scale

    @property
    def noise_precision(self) -> float:
        """1 / sigma**2"""
        return self.given.noise or 1 / self.sigma / self.sigma

    @cached_property
    def posterior(self) -> MultivariateNormal:
        """The distribution of `coef`."""
        coef, factor = self.curve.in_user_units(self.scaling)
        with np.errstate(over="ignore", invalid="ignore"):
            covariance = factor @ factor.T
        if not np.isfinite(covariance).all():
            raise EllipsaError("The coefficients' variances are beyond the range of floating point. Use other units.")
        return MultivariateNormal.trusted(coef, covariance, Schema.of_numbers(len(coef), self.terms))

    def sample_curves(self, X: TableLike, n: int, rng: Seed = None) -> Array:
        """(n, rows): `n` curves drawn from the posterior, at the rows of `X`, without noise."""
        require_count("n", n)
        errors = self.curve.root @ parameters.generator(rng).standard_normal((len(self.curve.root), n))
        compute = partial(self._curves, coefficients=self.curve.coefficients[:, None] + errors)
        return open_rows(X, like=self.schema, mixed=True).map(partial(self._by_piece, compute=compute))[0].T

    def update(self, X: TableLike, y: Any, weights: Any = None) -> Self:
        """The fit to the earlier rows and these together. Precisions that the evidence chose are chosen again."""
        rows = open_rows(X, like=self.schema, mixed=True, target=y, target_kind=self.target, weights=weights)
        design = self.curve.design
        new = Passes(rows, self.scaling, design).reduce(partial(gather, mean=self.curve, noise=self.noise_variance))
        notes = self.fit_info.notes if self.fit_info else ()
        if weights is None and (unused := rows.n_rows - new.squares.count):
            notes = (*notes, f"An update left out {counted(unused)} with no {self.target.name}.")
        return self.solved(
            Gathered(self.squares) + new, design, self.scaling, self.target, self.given, self.prior_mean, notes
        )

    def _curves(self, cells: Block, coefficients: Floats) -> tuple[Floats]:
        return (self.scaling.restore(self.curve.design.features(cells.values, cells.complete).matrix @ coefficients),)

    def _belief(self, features: Features, cells: Block) -> Belief:
        return Belief(self.curve.value(features), self.noise_variance, self._uncertainty(features), self.df)

    def _describe(self) -> list[str]:
        prior = "given" if self.given.prior else "standardised, by the evidence"
        return [
            f"Bayesian regression of {self.target.name}{self._on_rows()}, degree {self.degree}",
            *self._table(self.terms, self.coef, self.se, tested=False),
            f"Noise sd {self.sigma:.6g} ({'given' if self.given.noise else 'by the evidence'}); "
            f"prior precision {self.prior_precision:.6g} ({prior}).",
            f"Log evidence {self.log_evidence:.6g}; the data determine {self.n_parameters:.1f} coefficients.",
        ]
