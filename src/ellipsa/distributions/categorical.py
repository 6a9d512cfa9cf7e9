"""A distribution over a finite set of labels."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers
from ellipsa.display import NotebookTable
from ellipsa.distributions import labels as labelling
from ellipsa.distributions import parameters
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.bernoulli import Bernoulli
from ellipsa.distributions.univariate import Discrete, from_smaller_tail
from ellipsa.errors import EllipsaError
from ellipsa.kernels.cpu import one_variable
from ellipsa.kernels.threads import for_each_span

_SPAN_CELLS = 2**17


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
        logs, odds = _softmax(parameters.numbers("logits", values))
        result = object.__new__(Categorical)
        result._set(probabilities=odds, labels=labelling.checked(labels, logs.shape[-1]), exact_logs=logs)
        return result

    @cached_property
    def batch_shape(self) -> tuple[int, ...]:
        return self.probabilities.shape[:-1]

    @property
    def log_probabilities(self) -> Floats:
        """(*batch, K), in the order of `labels`."""
        return log_shares(self.probabilities) if self.exact_logs is None else self.exact_logs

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
        return entropy_of(self.probabilities, self.log_probabilities)

    def _look_up(self, table: Floats, x: Any, absent: float) -> Any:
        found = labelling.positions(self.labels, x)
        shape = parameters.common_shape(parameters=self.batch_shape, x=found.shape)
        result = _pick(table, found)
        if found.min(initial=0) < 0:
            result = np.where(found >= 0, result, np.where(found == labelling.MISSING, np.nan, absent))
        return kernels.beside(x, result).reshape(shape)[()]

    @cached_property
    def _order(self) -> tuple[Floats, Integers]:
        """The labels as rising numbers, and where each of those stands in `labels`."""
        values = labelling.as_array(self.labels)
        if values.dtype.kind not in "fiub":
            raise EllipsaError(
                f"The labels {self.labels!r:.60} are not numbers, so they have no mean, spread or order. "
                "Use pmf, mode or expect."
            )
        order = np.argsort(values)
        return values[order].astype(np.float64), order

    def _evaluate(self, function: Callable[..., Any], dtype: Any = np.float64, **arguments: Any) -> Any:
        self._order  # noqa: B018 (text labels are the cause to name, rather than a text argument)
        return super()._evaluate(function, dtype, **arguments)

    def _atoms(self) -> tuple[Floats, Floats]:
        values, order = self._order
        return values, self.probabilities[..., order]

    def _running(self, x: Floats, terms: Floats, add: np.ufunc) -> Any:
        """The totals of `terms` over the labels up to x, and over those past it."""
        values, order = self._order
        places, padded = (
            np.searchsorted(values, x, side="right"),
            np.insert(terms[..., order], [0, len(order)], add.identity, axis=-1),
        )
        below, above = add.accumulate(padded, axis=-1), add.accumulate(padded[..., ::-1], axis=-1)[..., ::-1]
        return np.where(np.isnan(x), np.nan, [_pick(below, places), _pick(above, places + 1)])

    def _tails(self, x: Floats) -> tuple[Floats, Floats]:
        below, above = np.minimum(self._running(x, self.probabilities, np.add), 1)
        return np.where(above == 0, 1.0, below), np.where(below == 0, 1.0, above)

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        return from_smaller_tail(*self._running(x, self.log_probabilities, np.logaddexp))

    def _logpmf(self, x: Floats) -> Floats:
        return self.logpmf(x)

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

    def _listing(self) -> NotebookTable | None:
        return (
            None
            if self.batch_shape
            else NotebookTable("", [("label", self.labels), ("probability", self.probabilities)])
        )


def _pick(table: Floats, places: Any) -> Floats:
    """The entry at `places` along each member's last axis."""
    starts = np.arange(0, table.size, table.shape[-1]).reshape(table.shape[:-1])
    return np.asarray(table.take(starts + places, mode="clip"))


def log_shares(shares: Floats) -> Floats:
    """The logs of shares that sum to one along the last axis. One near 1 is known best as what the others leave."""
    with np.errstate(divide="ignore"):
        logs, dominant = np.log(shares), shares > 0.999
    if dominant.any():
        rows = dominant.any(axis=-1)
        logs[dominant] = np.log1p(-np.where(dominant[rows], 0, shares[rows]).sum(axis=-1))
    return logs


def _softmax(logits: Any) -> tuple[Floats, Floats]:
    """Log-probabilities and probabilities along the last axis."""
    if logits.ndim == 0 or logits.shape[-1] == 0:
        raise EllipsaError(f"logits has shape {logits.shape}; give a logit for each outcome.")
    rows = logits.reshape(-1, logits.shape[-1])
    logs, odds = np.empty(rows.shape), np.empty(rows.shape)

    def fill(span: slice) -> None:
        if not one_variable.subtract_peaks(np.ascontiguousarray(rows[span], np.float64), logs[span]):
            parameters.checked("logits", logits, lambda x: x < np.inf, "give finite numbers, or -inf for never")
            raise EllipsaError("logits are all -inf; at least one outcome must be possible.")
        one_variable.normalise_odds(logs[span], np.exp(logs[span], out=odds[span]))

    for_each_span(fill, len(rows), 1 + _SPAN_CELLS // rows.shape[1])
    return logs.reshape(logits.shape), odds.reshape(logits.shape)


def entropy_of(probabilities: Floats, logs: Floats) -> Any:
    """-sum(p log p) along the last axis."""
    return 0 - np.einsum("...k,...k->...", probabilities, logs if probabilities.all() else logs.clip(-1e300))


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
