"""A distribution over a finite set of labels."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats
from ellipsa.distributions import labels as labelling
from ellipsa.distributions import parameters
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.bernoulli import Bernoulli
from ellipsa.distributions.univariate import Discrete
from ellipsa.errors import EllipsaError


class Categorical(Discrete):
    """Each label with its probability: `Categorical({"a": 0.2, "b": 0.8})`, or a sequence for labels 0, 1, 2...

    The last axis of an array runs over the labels, and the others form a batch. The mean, the CDF and their like
    need labels that are numbers.
    """

    probabilities: Floats
    """(*batch, K), in the order of `labels`."""
    labels: tuple[Any, ...]
    exact_logs: Floats | None
    """The log-probabilities where they came from logits, and so may be too small for `probabilities`."""

    def __init__(self, probabilities: Any, labels: Iterable[Any] | None = None) -> None:
        values, labels = labelling.split(probabilities, labels)
        values = parameters.normalised("probabilities", values)
        self._set(probabilities=values, labels=labelling.checked(labels, values.shape[-1]), exact_logs=None)

    @staticmethod
    def from_logits(logits: Any, labels: Iterable[Any] | None = None) -> "Categorical":
        """The softmax of `logits`. Its log-probabilities stay right however far apart the logits are."""
        values, labels = labelling.split(logits, labels)
        logs = parameters.checked("logits", values, lambda x: x < np.inf, "give finite numbers, or -inf for never")
        if logs.ndim == 0 or logs.shape[-1] == 0:
            raise EllipsaError(f"logits is {logits!r:.60}; give a logit for each outcome.")
        top = logs.argmax(axis=-1)[..., None]
        peak = np.take_along_axis(logs, top, axis=-1)
        if np.isinf(peak).any():
            raise EllipsaError("logits are all -inf; at least one outcome must be possible.")
        with np.errstate(over="ignore"):
            logs -= peak
        odds = np.exp(logs)
        np.put_along_axis(odds, top, 0.0, axis=-1)
        others = np.einsum("...k->...", odds)[..., None]
        np.put_along_axis(odds, top, 1.0, axis=-1)
        odds /= 1 + others
        logs -= np.log1p(others)
        result = object.__new__(Categorical)
        result._set(probabilities=odds, labels=labelling.checked(labels, logs.shape[-1]), exact_logs=logs)
        return result

    @cached_property
    def batch_shape(self) -> tuple[int, ...]:
        return self.probabilities.shape[:-1]

    @property
    def log_probabilities(self) -> Floats:
        """(*batch, K), in the order of `labels`."""
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities) if self.exact_logs is None else self.exact_logs

    def pmf(self, x: Any) -> Any:
        """The probability of each label in `x`: 0 for one that is not among `labels`."""
        return self._look_up(self.probabilities, x, 0.0)

    def logpmf(self, x: Any) -> Any:
        return self._look_up(self.log_probabilities, x, -np.inf)

    def expect(self, f: Callable[[Any], Any]) -> Any:
        """E[f(X)]. `f` gets one label at a time."""
        possible = self.probabilities.reshape(-1, len(self.labels)).any(axis=0)
        return sum(self.probabilities[..., k] * f(self.labels[k]) for k in np.flatnonzero(possible))

    def mean(self) -> Any:
        values, masses = self._atoms()
        return masses @ values

    def var(self) -> Any:
        values, masses = self._atoms()
        return (masses * (values - self.mean()[..., None]) ** 2).sum(axis=-1)

    def mode(self) -> Any:
        """The most probable label; the first of several that tie."""
        top = self.log_probabilities.argmax(axis=-1)
        return labelling.as_array(self.labels)[top] if self.batch_shape else self.labels[top]

    def entropy(self) -> Any:
        return 0 - np.einsum("...k,...k->...", self.probabilities, np.maximum(self.log_probabilities, -1e300))

    def _look_up(self, table: Floats, x: Any, absent: float) -> Any:
        found = labelling.positions(self.labels, x)
        shape = parameters.common_shape(parameters=self.batch_shape, x=found.shape)
        table = np.broadcast_to(table, (*shape, len(self.labels)))
        values = np.take_along_axis(table, np.broadcast_to(np.maximum(found, 0), shape)[..., None], axis=-1)[..., 0]
        result = np.where(found >= 0, values, np.where(found == labelling.MISSING, np.nan, absent))
        return kernels.beside(x, result).reshape(shape)[()]

    def _logpmf(self, x: Floats) -> Floats:
        return self.logpmf(x)

    def _atoms(self) -> tuple[Floats, Floats]:
        values = labelling.as_array(self.labels)
        if values.dtype.kind not in "fiub":
            raise EllipsaError(
                f"The labels {self.labels!r:.60} are not numbers, so they have no mean, spread or order. "
                "Use pmf, mode or expect."
            )
        order = np.argsort(values)
        return values[order].astype(np.float64), self.probabilities[..., order]

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        edges = np.cumsum(self.probabilities, axis=-1)
        uniform = rng.random(shape) * edges[..., -1]
        if not self.batch_shape:
            return labelling.as_array(self.labels)[np.searchsorted(edges[:-1], uniform, side="right")]
        passed = np.zeros(shape, np.int64)
        for k in range(len(self.labels) - 1):
            passed += edges[..., k] <= uniform
        return labelling.as_array(self.labels)[passed]

    def __repr__(self) -> str:
        if self.batch_shape or len(self.labels) > 12:
            return f"Categorical({len(self.labels)} labels, batch_shape={self.batch_shape})"
        pairs = zip(self.labels, self.probabilities, strict=True)
        return f"Categorical({{{', '.join(f'{label!r}: {p:.6g}' for label, p in pairs)}}})"


def as_categorical(value: Any, name: str) -> Categorical:
    """A `Categorical`, a `Bernoulli`, a dict of probabilities or an array of them, as a `Categorical`."""
    if isinstance(value, Categorical):
        return value
    if isinstance(value, Bernoulli):
        both = np.stack([value.logpmf(0), value.logpmf(1)], axis=-1)
        return Categorical(value._atoms()[1])._replace(exact_logs=both)
    if isinstance(value, Distribution):
        raise EllipsaError(f"{name} is a {type(value).__name__}; give a Categorical or a Bernoulli.")
    return Categorical(value)
