"""Estimators of a covariance that need only the moments of the rows."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ellipsa.arrays import Floats
from ellipsa.distributions.moments import Moments
from ellipsa.distributions.sampling_error import SamplingError
from ellipsa.errors import EllipsaError
from ellipsa.fit.covariance.graphical_lasso import default_penalty, graphical_lasso
from ellipsa.linalg.covariance import Cholesky, Covariance, SparseInverse, covariance_of, standardised
from ellipsa.linalg.shrinkage import shrinkage_amount, shrunk
from ellipsa.progress import Reporter, silent

# The E-step needs a precision, so duplicated columns are kept this far from a correlation of 1.
LEAST_SHRINKAGE = 1e-9
# EM chooses the amount of shrinkage afresh for this many steps, and then holds it so that the steps can settle.
_CHOOSING_STEPS = 8


class CovarianceEstimate(NamedTuple):
    covariance: Covariance
    n_parameters: float
    """Of the covariance alone."""
    notes: tuple[str, ...] = ()
    n_iter: int | None = None
    converged: bool = True
    sampling_error: SamplingError | None = None


class Estimator(ABC):
    """Serves one fit of `count` rows, a weighted count that missing cells make smaller."""

    em_tolerance = 1e-9

    def __init__(self, count: float) -> None:
        self.count = count

    @abstractmethod
    def estimate(self, moments: Moments) -> CovarianceEstimate: ...

    def em_step(self, covariance: Floats) -> Floats:
        """The positive definite matrix under which missing cells are next expected."""
        return shrunk(covariance, self.count - 1, LEAST_SHRINKAGE)

    def _error(self, covariance: Covariance, unbiased: bool, shrinkage: float = 0.0) -> SamplingError | None:
        """None where the weights cannot be counts of rows, since so few rows would not give this rank."""
        if self.count < 1 + (1 if shrinkage else max(covariance.rank, 1)):
            return None
        return SamplingError.of_rows(float(self.count), float(self.count - unbiased), shrinkage)


class Empirical(Estimator):
    def __init__(self, count: float, unbiased: bool) -> None:
        super().__init__(count)
        self.unbiased = unbiased

    def estimate(self, moments: Moments) -> CovarianceEstimate:
        covariance = covariance_of(moments.cov(self.unbiased))
        n_parameters = len(moments.mu) if moments.scatter.ndim == 1 else free_entries(covariance)
        return CovarianceEstimate(covariance, n_parameters, sampling_error=self._error(covariance, self.unbiased))


class Shrunk(Estimator):
    em_tolerance = 1e-7

    def __init__(self, count: float) -> None:
        super().__init__(count)
        self.amounts: list[float] = []

    def estimate(self, moments: Moments) -> CovarianceEstimate:
        sample = moments.cov(unbiased=moments.count >= 2)
        amount = self.amounts[-1] if self.amounts else shrinkage_amount(sample, self.count - 1)
        covariance = covariance_of(shrunk(sample, self.count - 1, amount))
        note = f"Correlations were shrunk towards zero by the share {amount:.3g}."
        return CovarianceEstimate(
            covariance, free_entries(covariance), (note,), sampling_error=self._error(covariance, True, amount)
        )

    def em_step(self, covariance: Floats) -> Floats:
        if len(self.amounts) < _CHOOSING_STEPS:
            self.amounts.append(shrinkage_amount(covariance, self.count - 1))
        return shrunk(covariance, self.count - 1, self.amounts[-1])


class Sparse(Estimator):
    em_tolerance = 1e-6

    def __init__(self, count: float, width: int, penalty: float | None, report: Reporter = silent) -> None:
        super().__init__(count)
        self.penalty, self.report = default_penalty(count, width) if penalty is None else penalty, report

    def estimate(self, moments: Moments) -> CovarianceEstimate:
        sample = moments.cov()
        if self.penalty == 0:
            return self._unpenalised(sample)
        precision, n_sweeps, converged = graphical_lasso(sample, self.penalty, report=self.report)
        sds = np.sqrt(sample.diagonal())
        covariance = covariance_of(_inverse_in_units(precision, sds))
        if isinstance(covariance, Cholesky):
            covariance = SparseInverse(covariance.matrix, covariance.lower, standardised(precision, sds))
        n_edges = int(np.count_nonzero(precision) - len(sds)) // 2
        note = f"The penalty {self.penalty:.3g} left {n_edges:,} pairs of columns directly dependent."
        return CovarianceEstimate(covariance, len(sds) + n_edges, (note,), n_sweeps, converged)

    def em_step(self, covariance: Floats) -> Floats:
        precision = graphical_lasso(covariance, max(self.penalty, LEAST_SHRINKAGE)).precision
        return _inverse_in_units(precision, np.sqrt(covariance.diagonal()))

    def _unpenalised(self, sample: Floats) -> CovarianceEstimate:
        covariance = covariance_of(sample)
        if covariance.rank < np.count_nonzero(sample.diagonal()):
            raise EllipsaError(
                "The covariance is singular, so it has no precision at penalty 0. Give a larger penalty."
            )
        return CovarianceEstimate(covariance, free_entries(covariance), sampling_error=self._error(covariance, False))


def free_entries(covariance: Covariance) -> int:
    """The number of parameters in a full covariance of this rank."""
    return covariance.rank * (2 * covariance.dim - covariance.rank + 1) // 2


def _inverse_in_units(precision: Floats, sds: Floats) -> Floats:
    root = lapack.dtrtri(lapack.dpotrf(precision.T)[0])[0] * sds[:, None]
    return root @ root.T
