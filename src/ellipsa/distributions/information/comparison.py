"""Puts two distributions over the same outcomes in the same order, so that they can be compared."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions import labels as labelling
from ellipsa.distributions import parameters
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.bernoulli import Bernoulli
from ellipsa.distributions.categorical import Categorical, as_categorical, log_shares
from ellipsa.distributions.dirac import Dirac
from ellipsa.distributions.dirichlet import Dirichlet
from ellipsa.distributions.joint_table import JointTable, require_table_fits
from ellipsa.distributions.multivariate import Multivariate
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.distributions.univariate import Continuous, Univariate
from ellipsa.errors import EllipsaError


@dataclass
class Masses:
    """Probabilities along the last axis. Their logs, which few measures need, are taken on demand."""

    values: Floats
    take_logs: Callable[[], Floats]

    @cached_property
    def logs(self) -> Floats:
        return self.take_logs()


def is_plain(given: Any) -> bool:
    """Whether it is probabilities without labels. A long vector is spared having labels made for it."""
    return not (isinstance(given, Distribution) or hasattr(given, "items"))


def plain_masses(given: Any) -> Masses:
    values = parameters.normalised("probabilities", given)
    return Masses(values, lambda: log_shares(values))


def paired(p: Any, q: Any) -> tuple[Any, Any]:
    """Two `Masses`, two `Univariate`s, two distributions of rows, or two of one family. Anything else is an error."""
    if is_plain(p) and is_plain(q):
        own, other = plain_masses(p), plain_masses(q)
        parameters.common_shape(p=own.values.shape[:-1], q=other.values.shape[:-1])
        _require_as_many(own.values.shape[-1], other.values.shape[-1])
        return own, other
    first, second = (each if isinstance(each, Distribution) else Categorical(each) for each in (p, q))
    parameters.common_shape(p=getattr(first, "batch_shape", ()), q=getattr(second, "batch_shape", ()))
    if isinstance(first, Categorical | Bernoulli) and isinstance(second, Categorical | Bernoulli):
        by_position = is_plain(p) or is_plain(q)
        return _by_label(as_categorical(first, "p"), as_categorical(second, "q"), by_position)
    if isinstance(first, JointTable) and isinstance(second, JointTable):
        return _by_cell(first, second)
    if any(
        hasattr(one, "dim") and getattr(other, "batch_shape", ()) for one, other in ((first, second), (second, first))
    ):
        raise EllipsaError("A distribution of a table's rows cannot be compared with a batch. Give one at a time.")
    if not (isinstance(first, MultivariateNormal) and isinstance(second, MultivariateNormal)):
        lines = _on_the_line(first), _on_the_line(second)
        if all(isinstance(each, Univariate) for each in lines):
            if isinstance(lines[0], Continuous) == isinstance(lines[1], Continuous) or Dirac in map(type, lines):
                return lines
            raise EllipsaError(
                "One of p and q has a mass and the other a density, so they cannot be compared. "
                "Cut the density into a Categorical with its probability method."
            )
    if hasattr(first, "dim") and hasattr(second, "dim"):
        return first, _by_column(first, second)
    if type(first) is type(second) and not isinstance(first, Dirichlet):
        return first, second
    if isinstance(first, Dirichlet) and isinstance(second, Dirichlet):
        _require_same("labels", first.labels, second.labels)
        return first, Dirichlet(labelling.spread(second.alpha, second.labels, first.labels), first.labels)
    raise EllipsaError(
        f"p is a {type(first).__name__} and q a {type(second).__name__}, which describe different outcomes. "
        "Give two distributions of the same thing."
    )


def _on_the_line(dist: Any) -> Any:
    """A distribution of one column as a `Univariate`, where it has a density."""
    if isinstance(dist, Multivariate) and dist.dim == 1:
        with suppress(EllipsaError):
            return dist.line
    return dist


def _require_same(what: str, own: Any, other: Any) -> None:
    if set(own) != set(other):
        raise EllipsaError(f"p has the {what} {own!r:.200} and q has {other!r:.200}. Give both the same {what}.")


def _require_as_many(own: int, other: int) -> None:
    if own != other:
        raise EllipsaError(f"p has {own} outcomes and q has {other}. Give both the same outcomes.")


def _union(own: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
    return own if own == other else tuple(dict.fromkeys(own + other))


def _by_label(p: Categorical, q: Categorical, by_position: bool) -> tuple[Masses, Masses]:
    unlabelled = all(each.labels == tuple(range(len(each.labels))) for each in (p, q))
    if by_position or unlabelled:
        _require_as_many(len(p.labels), len(q.labels))

    def masses(dist: Categorical) -> Masses:
        labels = dist.labels if by_position else _union(p.labels, q.labels)
        return Masses(
            labelling.spread(dist.probabilities, dist.labels, labels),
            lambda: labelling.spread(dist.log_probabilities, dist.labels, labels, fill=-np.inf),
        )

    return masses(p), masses(q)


def _by_cell(p: JointTable, q: JointTable) -> tuple[Masses, Masses]:
    _require_same("variables", p.names, q.names)
    unions = [_union(labels, q.labels[q.names.index(name)]) for name, labels in zip(p.names, p.labels, strict=True)]
    require_table_fits(list(map(len, unions)))

    def masses(joint: JointTable) -> Masses:
        order = [joint.names.index(name) for name in p.names]
        table = joint.probabilities.transpose(order)
        for axis, source in enumerate(order):
            table = labelling.spread(table, joint.labels[source], unions[axis], axis=axis)
        return Masses(table.reshape(-1), lambda: log_shares(table.reshape(-1)))

    return masses(p), masses(q)


def _by_column(p: Any, q: Any) -> Any:
    """`q` with its columns in the order of `p`'s."""
    if p.schema.named and q.schema.named and p.schema.names != q.schema.names:
        _require_same("columns", p.schema.names, q.schema.names)
        return q.marginal(p.schema.names)
    if p.dim != q.dim:
        raise EllipsaError(f"p has {p.dim} columns and q has {q.dim}. Give both the same columns.")
    return q
