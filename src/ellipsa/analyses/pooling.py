"""Rubin's rules: one answer from the same analysis of several imputed tables."""

from typing import Any, NamedTuple

import numpy as np

from ellipsa.distributions import parameters
from ellipsa.distributions.student_t import StudentT
from ellipsa.errors import EllipsaError


class Pooled(NamedTuple):
    """Each field has the shape of one estimate."""

    estimate: Any
    """The mean of the estimates."""
    variance: Any
    """The mean of the variances, plus (1 + 1 / m) times the variance between the m estimates."""
    df: Any
    """The degrees of freedom of the Student's t that `interval` and `p_value` use."""
    missing_information: Any
    """The share of the information about the estimate that the gaps took away."""

    @property
    def standard_error(self) -> Any:
        return np.sqrt(self.variance)

    @property
    def p_value(self) -> Any:
        """Two-sided, against a true value of zero."""
        return 2 * StudentT(self.df).sf(abs(self.estimate) / self.standard_error)

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The lower and upper ends of the confidence interval."""
        return StudentT(self.df, self.estimate, self.standard_error).interval(level)


def pool(estimates: Any, variances: Any, df: Any = np.inf) -> Pooled:
    """Combine an estimate from each of `impute`'s draws into one, with a variance that counts the gaps.

    Args:
        estimates: (m,) or (m, k): one estimate, or k of them, from each of m >= 2 draws.
        variances: Their squared standard errors, in the same shape, or (m, k, k) covariance matrices.
        df: The degrees of freedom that the analysis would have on a complete table, such as rows minus coefficients.
            Give it for a small table, to get Barnard and Rubin's correction.
    """
    estimates, variances = parameters.finite("estimates", estimates), parameters.finite("variances", variances)
    df = parameters.checked("df", df, lambda x: x > 0, "give a number above 0")
    if estimates.ndim == 0 or len(estimates) < 2:
        raise EllipsaError("pool needs an estimate from each of at least 2 draws. Ask impute for more, such as 20.")
    if estimates.ndim == 2 and variances.shape == (*estimates.shape, estimates.shape[1]):
        variances = variances.diagonal(axis1=1, axis2=2)
    if variances.shape != estimates.shape:
        raise EllipsaError(
            f"estimates has shape {estimates.shape} and variances {variances.shape}; give a variance for each estimate."
        )
    parameters.common_shape(df=df.shape, estimate=estimates.shape[1:])
    within = parameters.positive("variances", variances).mean(axis=0)
    between = (1 + 1 / len(estimates)) * estimates.var(axis=0, ddof=1)
    share = between / (within + between)
    observed = df * (1 - 2 / (df + 3)) * (1 - share)
    with np.errstate(divide="ignore"):
        freedom = 1 / (share**2 / (len(estimates) - 1) + 1 / observed)
    return Pooled(estimates.mean(axis=0), within + between, freedom, share + (1 - share) * 2 / (freedom + 3))
