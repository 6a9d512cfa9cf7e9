"""The five natural whitenings of Kessy, Lewin and Strimmer (2018)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ellipsa.arrays import ColumnKey, Floats, Seed, TableLike
from ellipsa.distributions.moments import Moments
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.errors import EllipsaError, require_choice, require_count
from ellipsa.fit.covariance import gaussians
from ellipsa.fit.covariance.incomplete import observed_cells
from ellipsa.linalg.axes import axes_of
from ellipsa.linalg.covariance import Covariance, covariance_of, reciprocal, standardised
from ellipsa.linalg.threading import blas_threads_for
from ellipsa.models.whitening import Whitening
from ellipsa.progress import Progress, Reporter, reporting

METHODS = ("zca", "pca", "cholesky", "zca-cor", "pca-cor")
_PLENTY_OF_ROWS_PER_COLUMN = 10


def whitening(
    X: TableLike | Moments | MultivariateNormal,
    method: str = "zca",
    estimator: str = "auto",
    n_components: int | None = None,
    *,
    penalty: float | None = None,
    weights: Any = None,
    ignore: Sequence[ColumnKey] = (),
    rng: Seed = 0,
    progress: Progress = None,
) -> Whitening:
    """Fit z = W (x - mu) to a table, its `Moments` or a Gaussian. It reads the rows as `fit.gaussian` does.

    Args:
        method: "zca" keeps z as near to x as can be, and "zca-cor" as correlated with it. "pca" and "pca-cor" give
            the principal components of the covariance or the correlation, largest first, from eigenvectors with a
            positive diagonal. "cholesky" makes W upper triangular with a positive diagonal.
        estimator: A method of `fit.gaussian`. "auto" is "unbiased", which gives exactly the identity on X, at full
            rank with ten rows a column, and otherwise "shrunk".
        n_components: Keep only this many principal components. "zca" then becomes "pca", and "zca-cor" "pca-cor".
        penalty: For the estimator "glasso".
        rng: For the estimator "mcd".
    """
    require_choice("method", method, METHODS)
    require_choice("estimator", estimator, ("auto", *gaussians.METHODS))
    if n_components is not None:
        require_count("n_components", n_components)
    with reporting(progress) as report:
        source = X if isinstance(X, MultivariateNormal) else gaussians.open_source(X, weights, ignore, report)
        with blas_threads_for(len(source.schema.columns)):
            if not isinstance(source, MultivariateNormal):
                source = _estimate(source, estimator, penalty, rng, report)
            return _whitening_of(source, method, n_components)


def _whitening_of(gaussian: MultivariateNormal, method: str, n_components: int | None) -> Whitening:
    if gaussian.rank == 0:
        raise EllipsaError("No column varies, so there is nothing to whiten. Give rows that differ.")
    if n_components is not None and n_components != gaussian.dim:
        if method == "cholesky":
            raise EllipsaError("'cholesky' has no leading components to keep. Choose 'pca' or 'pca-cor'.")
        if n_components > gaussian.rank:
            raise EllipsaError(f"n_components is {n_components}; the table has {gaussian.rank}, so give at most that.")
        method = method.replace("zca", "pca")
    matrix = np.ascontiguousarray(_matrix(gaussian.covariance, method)[:n_components])
    return Whitening(gaussian, matrix, method, fit_info=gaussian.fit_info)


def _estimate(
    source: gaussians.Source, estimator: str, penalty: float | None, rng: Seed, report: Reporter
) -> MultivariateNormal:
    if estimator != "auto":
        return gaussians.fit_gaussian(source, estimator, penalty, rng, report)
    source = gaussians.summarised(source)
    count = source.count if isinstance(source, Moments) else observed_cells(source).n_rows
    if count >= _PLENTY_OF_ROWS_PER_COLUMN * len(source.schema.columns):
        exact = gaussians.fit_gaussian(source, "unbiased", penalty, report=report)
        if exact.covariance.full_rank:
            return exact
    return gaussians.fit_gaussian(source, "shrunk", penalty, report=report)


def _matrix(covariance: Covariance, method: str) -> Floats:
    if method == "cholesky":
        return _upper_triangular(covariance)
    if method.endswith("-cor"):
        correlation = covariance_of(standardised(covariance.dense()))
        return _matrix(correlation, method.removesuffix("-cor")) * reciprocal(np.sqrt(covariance.variances()))
    _, directions, whitener = axes_of(covariance)
    return whitener if method == "pca" else directions @ whitener


def _upper_triangular(covariance: Covariance) -> Floats:
    """The lower triangular whitener of the columns in reverse, turned round. A constant column becomes zero."""
    backwards = np.flatnonzero(covariance.variances())[::-1]
    if covariance.rank < len(backwards):
        raise EllipsaError(
            "The covariance is singular, so it has no Cholesky whitening. Use estimator='shrunk', or another method."
        )
    matrix = np.zeros((covariance.dim, covariance.dim))
    matrix[np.ix_(backwards, backwards)] = covariance.marginal(backwards).whitener()
    return matrix
