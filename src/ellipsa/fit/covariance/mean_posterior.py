"""Bayes' rule for the mean of Gaussian rows whose covariance is known."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from ellipsa.arrays import Floats, TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.gaussian_set import observed_patterns
from ellipsa.distributions.multivariate_normal import MultivariateMeanPosterior, MultivariateNormal
from ellipsa.errors import EllipsaError
from ellipsa.fit.covariance.incomplete import weighed_rows
from ellipsa.linalg.checks import checked_covariance
from ellipsa.linalg.covariance import Covariance, triangle
from ellipsa.progress import Reporter
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block
from ellipsa.values import FitInfo

# The weight of some rows, and [R | r]: their log-likelihood is -|R (mean - prior mean) - r|^2 / 2 and a constant.
_Evidence = tuple[float, Floats]


def update_means(
    prior: MultivariateNormal, x: TableLike, cov: Any, sigma: Any, weights: Any, report: Reporter
) -> MultivariateMeanPosterior:
    """One pass, exact where cells are missing. It works on square roots, so a diffuse prior costs no digits."""
    noise = _noise(prior, cov, sigma)
    rows = open_rows(x, like=prior.schema, weights=weights, report=report)
    count, evidence = rows.reduce(partial(_evidence, centre=prior.mu, noise=noise), _merged)
    # Least squares for z, where mean = prior mean + factor @ z and z is standard normal before the data.
    factor, rank = prior.covariance.factor(), prior.rank
    system = triangle(
        np.vstack([np.column_stack([evidence[:, :-1] @ factor, evidence[:, -1]]), np.eye(rank, rank + 1)])
    )
    root = solve_triangular(system[:rank, :rank], factor.T, trans="T").T
    covariance = prior.covariance.narrowed(root)
    info = FitInfo(n_rows=count, converged=True)
    belief = MultivariateNormal.trusted(prior.mu + root @ system[:rank, -1], covariance, prior.schema, info)
    return MultivariateMeanPosterior(belief, noise)


def _noise(prior: MultivariateNormal, cov: Any, sigma: Any) -> Covariance:
    if cov is None and sigma is None and isinstance(prior, MultivariateMeanPosterior):
        return prior.noise
    if (cov is None) == (sigma is None) or np.ndim(sigma) > 1:
        raise EllipsaError(
            "A MultivariateNormal prior needs the rows' own spread. Pass either cov=, their covariance matrix, or "
            "sigma=, the sd of each column."
        )
    given = (cov, prior.dim) if sigma is None else (parameters.positive("sigma", sigma) ** 2, prior.dim, "sigma")
    noise = checked_covariance(*given)
    if not noise.full_rank:
        raise EllipsaError(
            "cov is singular, so some columns are known exactly. Use the prior's given method for those."
        )
    return noise


def _evidence(block: Block, centre: Floats, noise: Covariance) -> _Evidence:
    values, weights = weighed_rows(block)
    count, parts = 0.0, [np.zeros((1, len(centre) + 1))]
    for rows, columns in observed_patterns(values) if len(values) else ():
        total = float(weights[rows].sum())
        whitener = np.sqrt(total) * noise.marginal(columns).whitener()
        part = np.zeros((len(columns), len(centre) + 1))
        part[:, columns] = whitener
        part[:, -1] = whitener @ (weights[rows] / total @ (values[np.ix_(rows, columns)] - centre[columns]))
        count += total
        parts.append(part)
    return count, triangle(np.vstack(parts))


def _merged(a: _Evidence, b: _Evidence) -> _Evidence:
    return a[0] + b[0], triangle(np.vstack([a[1], b[1]]))
