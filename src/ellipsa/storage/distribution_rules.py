"""What must hold of each stored distribution and its parts. Types are checked already, and so are nested objects."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.consistency import (
    conforms,
    distinct,
    finite,
    non_negative,
    positive,
    require,
    same_count,
    shaped,
    sums_to_one,
    typed,
)
from ellipsa.distributions.kernel.shapes import SHAPES
from ellipsa.linalg.covariance import Singular
from ellipsa.storage.kinds import Kind, Migrations, State, adding


def family(it: Any) -> None:
    """Parameters that broadcast, which the constructor would accept and keep as they are."""
    given = {name: value for name, value in it.__getstate__().items() if name != "fit_info"}
    for name, value in given.items():
        require(isinstance(value, np.float64) or conforms(value, Floats), f"{name} has the wrong type")
    made = type(it)(**given)
    shaped(it, **{name: np.shape(getattr(made, name)) for name in given})


def categorical(it: Any) -> None:
    shape = (*it.probabilities.shape[:-1], len(it.labels))
    non_negative(it, probabilities=shape)
    shaped(it, exact_logs=shape)
    sums_to_one("probabilities", it.probabilities.sum(axis=-1))
    distinct("labels", it.labels, shape[-1])


def dirichlet(it: Any) -> None:
    positive(it, alpha=(*it.alpha.shape[:-1], max(2, len(it.labels))))
    distinct("labels", it.labels, it.alpha.shape[-1])


def joint_table(it: Any) -> None:
    non_negative(it, probabilities=tuple(map(len, it.labels)))
    sums_to_one("probabilities", it.probabilities.sum())
    distinct("names", it.names, len(it.labels))
    for labels in it.labels:
        distinct("labels", labels, len(labels))


def diagonal(it: Any) -> None:
    positive(it, diagonal=(it.diagonal.size,))


def cholesky(it: Any) -> None:
    square = (len(it.matrix),) * 2
    finite(it, **dict.fromkeys(it.__getstate__(), square))
    require(np.all(it.lower.diagonal() > 0) and np.all(it.matrix.diagonal() > 0), "a variance is not positive")


def singular(it: Any) -> None:
    non_negative(it, scales=(it.scales.size,))
    positive(it, sds=(it.sds.size,), resolution=(), rounding=())
    finite(it, matrix=it.scales.shape * 2, basis=(it.scales.size, it.sds.size))
    require(it.sds.size <= np.count_nonzero(it.scales), "the rank exceeds the columns that vary")
    require(np.all(it.matrix.diagonal() >= 0), "a variance is negative")


def multivariate_normal(it: Any) -> None:
    finite(it, mu=(max(1, it.covariance.dim),))
    same_count("columns", len(it.mu), it.covariance.dim, len(it.schema.columns))


def mean_posterior(it: Any) -> None:
    multivariate_normal(it)
    same_count("columns", it.dim, it.noise.dim, it.noise.rank)


def sampling_error(it: Any) -> None:
    positive(it, freedom=(), divisor=(), leverage=())
    require(0 <= it.shrinkage <= 1, "shrinkage is not a share")


def moments(it: Any) -> None:
    width = len(it.schema.columns)
    non_negative(it, count=())
    shaped(it, mu=(width,), scatter=(width,) if it.scatter.ndim == 1 else (width, width))


def gaussian_mixture(it: Any) -> None:
    non_negative(it, weights=(len(it.components),))
    sums_to_one("weights", it.weights.sum())
    same_count("columns", *(component.dim for component in it.components))


def mixture_stack(it: Any) -> None:
    count, width = it.weights.size, max((1, *it.means.shape[1:]))
    diagonal = it.covariances.ndim == 2
    non_negative(it, weights=(count,))
    finite(it, means=(count, width), covariances=(count, width) if diagonal else (count, width, width))
    variances = it.covariances if diagonal else it.covariances.diagonal(axis1=1, axis2=2)
    require(np.all(variances > 0), "a variance is not positive")
    ends = it.bounds.ndim == 1 and len(it.bounds) > 1 and it.bounds[0] == 0 and it.bounds[-1] == count
    require(ends and np.all(it.bounds[1:] > it.bounds[:-1]), "bounds do not divide the components")
    if it.level_shares is not None:
        non_negative(it, level_shares=(len(it.level_shares), count))


def kernel_density(it: Any) -> None:
    count, width = max(1, len(it.points)), max(1, len(it.schema.columns))
    finite(it, points=(count, width), correlation=(width, width))
    positive(it, weights=(count,))
    non_negative(it, bandwidth=(width,))
    same_count("columns", width, len(it.schema.columns))
    require(it.kernel in SHAPES, "the kernel is unknown")
    require(it.correlation is None or it._tilt.full_rank, "the kernel's correlation is singular")


def likelihood_fit(it: Any) -> None:
    require(it.se.keys() == it.estimate.keys(), "se and estimate name different parameters")
    require(all(len(it.bounds[name]) == 2 for name in it.estimate), "a parameter has no pair of bounds")
    shaped(it, correlation=(len(it.estimate),) * 2)


def whitening(it: Any) -> None:
    width = it.gaussian.dim
    reduced = it.method.startswith("pca")
    finite(it, matrix=(min(len(it.matrix), width) if reduced else width, width))


def _singular_with_its_basis(state: State) -> State:
    typed(state, matrix=Floats, scales=Floats)
    finite(state, matrix=(state["scales"].size,) * 2)
    return Singular.of_matrix(state["matrix"], state["scales"]).__getstate__()


KINDS = {
    "FitInfo": Kind("values.FitInfo"),
    # One variable
    "Normal": Kind("distributions.normal.Normal", family),
    "NormalMeanPosterior": Kind("distributions.normal.NormalMeanPosterior", family),
    "TruncatedNormal": Kind("distributions.truncated_normal.TruncatedNormal", family),
    "StudentT": Kind("distributions.student_t.StudentT", family),
    "Dirac": Kind("distributions.dirac.Dirac", family),
    "Bernoulli": Kind("distributions.bernoulli.Bernoulli", family),
    "Binomial": Kind("distributions.binomial.Binomial", family),
    "Beta": Kind("distributions.beta.Beta", family),
    "Gamma": Kind("distributions.gamma.Gamma", family),
    "ChiSquared": Kind("distributions.gamma.ChiSquared", family),
    "Poisson": Kind("distributions.poisson.Poisson", family),
    "LogNormal": Kind("distributions.log_normal.LogNormal", family),
    "NegativeBinomial": Kind("distributions.negative_binomial.NegativeBinomial", family),
    "BetaPrime": Kind("distributions.beta_prime.BetaPrime", family),
    "PrecisionPosterior": Kind("distributions.gamma.PrecisionPosterior", family),
    "GammaRatePosterior": Kind("distributions.gamma.GammaRatePosterior", family),
    "LogNormalMedianPosterior": Kind("distributions.log_normal.LogNormalMedianPosterior", family),
    "Categorical": Kind("distributions.categorical.Categorical", categorical),
    "LikelihoodFit": Kind("fit.one_variable.likelihood.LikelihoodFit", likelihood_fit),
    # Several variables
    "NormalInverseGamma": Kind("distributions.normal_inverse_gamma.NormalInverseGamma", family),
    "Dirichlet": Kind("distributions.dirichlet.Dirichlet", dirichlet),
    "JointTable": Kind("distributions.joint_table.JointTable", joint_table),
    "DiagonalCovariance": Kind("linalg.covariance.Diagonal", diagonal),
    "CholeskyCovariance": Kind("linalg.covariance.Cholesky", cholesky),
    "SparseInverseCovariance": Kind("linalg.covariance.SparseInverse", cholesky),
    "SingularCovariance": Kind("linalg.covariance.Singular", singular),
    "MultivariateNormal": Kind("distributions.multivariate_normal.MultivariateNormal", multivariate_normal),
    "MultivariateMeanPosterior": Kind("distributions.multivariate_normal.MultivariateMeanPosterior", mean_posterior),
    "SamplingError": Kind("distributions.sampling_error.SamplingError", sampling_error),
    "Moments": Kind("distributions.moments.Moments", moments),
    "GaussianMixture": Kind("distributions.gaussian_mixture.GaussianMixture", gaussian_mixture),
    "MixtureStack": Kind("distributions.stack.MixtureStack", mixture_stack),
    "KernelDensity": Kind("distributions.kernel.density.KernelDensity", kernel_density),
    "Whitening": Kind("models.whitening.Whitening", whitening),
}
MIGRATIONS: Migrations = {
    1: {
        "LikelihoodFit": lambda state: {**state, "bounds": dict.fromkeys(state["estimate"], (-np.inf, np.inf))},
        "MultivariateNormal": adding(sampling_error=None),
        "SingularCovariance": _singular_with_its_basis,
    }
}
