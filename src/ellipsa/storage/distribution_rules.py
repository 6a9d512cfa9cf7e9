"""What must hold of each stored distribution and its parts. Types are checked already, and so are nested objects."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.kernel.shapes import SHAPES
from ellipsa.storage.checks import (
    conforms,
    distinct,
    finite,
    non_negative,
    positive,
    require,
    same_count,
    shaped,
    sums_to_one,
)


def anything(it: Any) -> None:
    """For a kind that its fields' types describe in full."""


def column(it: Any) -> None:
    distinct("levels", it.levels, len(it.levels) if it.kind == "category" else 0)


def schema(it: Any) -> None:
    distinct("column names", it.names, len(it.columns))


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
    finite(it, matrix=it.scales.shape * 2)
    require(np.all(it.matrix.diagonal() >= 0), "a variance is negative")


def multivariate_normal(it: Any) -> None:
    finite(it, mu=(max(1, it.covariance.dim),))
    same_count("columns", len(it.mu), it.covariance.dim, len(it.schema.columns))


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
    shaped(it, correlation=(len(it.estimate),) * 2)
