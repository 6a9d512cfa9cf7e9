"""Bayes' rule over class densities."""

import dataclasses
import math
from functools import cached_property
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Floats, TableLike
from ellipsa.display import NotebookTable
from ellipsa.distributions.gaussian_set import per_row
from ellipsa.distributions.stack import MixtureStack
from ellipsa.errors import EllipsaError
from ellipsa.models.class_densities import ClassifierInputs, Discriminants, Member, bent, blended_density, log_densities
from ellipsa.models.trees import Bins, Forest, sums_of
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Column, Schema, listing
from ellipsa.values import Fitted

# Beside trees, the densities make no class less than this share as likely as its prior: their tails are too thin.
_LOG_LEAST_RATIO = math.log(1e-3)


class Classifier(Fitted):
    """P(class | x), proportional to prior * product over members of density(x | class) ** (weight * sharpness).

    With one member, a sharpness of 1 and no knee, this is Bayes' rule as it stands. Methods that take a table
    marginalise its missing cells, and give a column per class in the order of `classes`. `fit.classifier` makes one.
    """

    schema: Schema
    target: Column
    priors: Floats
    """(K,)"""
    inputs: ClassifierInputs
    members: tuple[Member, ...]
    member_weights: dict[str, float]
    """Each member, in words, and its weight. They sum to one."""
    sharpness: float
    """The calibration: under 1 where the densities alone were too sure of held-out rows."""
    knee: float | None = None
    """Set where held-out rows showed heavy tails: a log-density ratio r then counts as knee * asinh(r / knee)."""
    held_out_log_loss: float | None = None
    """In nats per row, by cross-validation. None where the fit had nothing to choose."""
    held_out_accuracy: float | None = None

    def __repr__(self) -> str:
        classes = listing([repr(level) for level in self.target.levels], 12)
        members = ", ".join(f"{name!r}: {weight:.2f}" for name, weight in self.member_weights.items())
        loss = "" if self.held_out_log_loss is None else f", held_out_log_loss={self.held_out_log_loss:.4g}"
        return f"Classifier(classes=[{classes}], member_weights={{{members}}}, sharpness={self.sharpness:.3g}{loss})"

    def _listing(self) -> NotebookTable:
        held_out = "" if self.held_out_accuracy is None else f", {self.held_out_accuracy:.1%} right on held-out rows"
        caption = f"from {listing(self.schema.names, 6)}{held_out}"
        return NotebookTable(caption, [(self.target.name, self.target.levels), ("prior", self.priors)])

    @cached_property
    def classes(self) -> Any:
        """(K,): the labels, sorted."""
        labels = np.array(self.target.levels)
        labels.flags.writeable = False
        return labels

    @property
    def densities(self) -> dict[Any, Any]:
        """Each class's distribution over the number columns in use. Several members are averaged by weight."""
        if not len(self.inputs.numbers):
            raise EllipsaError("This classifier reads no column of numbers, so it has no densities. Use log_evidence.")
        schema = self.schema.select(self.inputs.numbers.tolist())
        return {
            label: blended_density(self.members, self._weights, position, schema)
            for position, label in enumerate(self.target.levels)
        }

    def predict(self, X: TableLike) -> Any:
        """(n,): the most probable class."""
        positions = per_row(X, self.schema, lambda block: self._scores(block).argmax(1))
        if hasattr(positions, "map_blocks"):
            return positions.map_blocks(self.classes.take, dtype=self.classes.dtype)
        labels = self.classes[np.asarray(kernels.to_host(positions))]
        return kernels.beside(positions, labels) if self.classes.dtype.kind in "biuf" else labels

    def predict_proba(self, X: TableLike) -> Any:
        """(n, K): the probability of each class."""
        return per_row(X, self.schema, self.block_probabilities)

    def predict_log_proba(self, X: TableLike) -> Any:
        """(n, K): their logs, exact where a probability underflows."""

        return per_row(X, self.schema, lambda block: normalised(self._scores(block)))

    def block_probabilities(self, block: Block) -> Array:
        """`predict_proba` for one block of rows opened with `schema`."""
        return kernels.on(block.values).softmax(self._scores(block))

    def log_evidence(self, X: TableLike) -> Any:
        """(n,): log p(x), the density of each row whatever its class. It is low for a row that belongs to none."""

        def evidence(block: Block) -> Array:
            cells, terms = self.inputs.cells(block.values, block.complete), []
            for member, weight in zip(self.members, self._weights, strict=True):
                log_weights = kernels.beside(block.values, self._log_priors + math.log(weight))
                terms.append(log_densities(member, cells) + log_weights)
            return kernels.on(block.values).logsumexp(kernels.namespace(block.values).hstack(terms))

        return per_row(X, self.schema, evidence)

    def evidence(self, X: TableLike) -> Any:
        """(n,): p(x)."""
        logs = self.log_evidence(X)
        with np.errstate(over="ignore"):
            return kernels.namespace(logs).exp(logs)

    @cached_property
    def _weights(self) -> Floats:
        return np.array(list(self.member_weights.values()))

    @cached_property
    def _log_priors(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.priors)

    @cached_property
    def _shortcut(self) -> Discriminants | None:
        member = self.members[0]
        alone = len(self.members) == 1 and self.knee is None and self.priors.all()
        if alone and isinstance(member, MixtureStack) and len(member.weights) == len(member):
            return Discriminants(member.components, self._log_priors, self.sharpness)
        return None

    def _scores(self, block: Block) -> Array:
        """(n, K): log-probabilities, apart from a constant for each row."""
        cells, xp = self.inputs.cells(block.values, block.complete), kernels.namespace(block.values)
        if self._shortcut is not None and len(block.values):
            scores = self._shortcut.scores(cells)
            if math.isfinite(scores.min()) and math.isfinite(scores.max()):
                return scores
        scores = None
        for member, power in zip(self.members, (self._weights * self.sharpness).tolist(), strict=True):
            logs = log_densities(member, cells)
            if len(logs) and not logs.min() > -math.inf:
                # A squared distance overflowed. Where every class's did, nothing tells them apart.
                logs[xp.isnan(logs)] = -math.inf
                xp.clip(logs, xp.finfo(logs.dtype).min / 1e3, None, out=logs)
                logs -= xp.amax(logs, 1)[:, None]
            if self.knee is not None:
                logs = bent(logs, self.knee)
            if power != 1:
                logs *= power
            scores = logs if scores is None else xp.add(scores, logs, out=scores)
        scores += kernels.beside(scores, self._log_priors)
        return scores


class BoostedClassifier(Classifier):
    """A classifier whose odds are those of its densities and of boosted trees, each raised to a power.

    `predictor` makes one. `densities` and `evidence` are those of the densities alone.
    """

    bins: Bins = dataclasses.field(kw_only=True)
    forests: tuple[Forest, ...] = dataclasses.field(kw_only=True)
    powers: Floats = dataclasses.field(kw_only=True)
    """(2,): for the densities and for the trees."""

    def __repr__(self) -> str:
        densities, trees = self.powers
        return f"Boosted{super().__repr__()[:-1]}, powers={{'densities': {densities:.2f}, 'trees': {trees:.2f}}})"

    def _scores(self, block: Block) -> Array:
        densities = np.asarray(kernels.to_host(normalised(super()._scores(block))), np.float64)
        trees = sums_of(self.forests, self.bins.of(np.asarray(kernels.to_host(block.values)))).mean(axis=0).T
        scores = self.powers[0] * softened(densities, self._log_priors) + self.powers[1] * trees + self._log_priors
        return kernels.beside(block.values, np.ascontiguousarray(scores))


def normalised(scores: Array) -> Array:
    """(n, K) scores as log-probabilities."""
    scores = scores - kernels.namespace(scores).amax(scores, 1)[:, None]
    return scores - kernels.on(scores).logsumexp(scores)[:, None]


def softened(log_probabilities: Floats, log_priors: Floats) -> Floats:
    """The log of each probability over its prior, with a soft floor."""
    return np.logaddexp(log_probabilities - log_priors, _LOG_LEAST_RATIO)
