"""Candidates from the estimators of `fit.gaussian` that look at single rows or iterate: MCD and graphical lasso."""

from dataclasses import replace
from functools import partial

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.stack import MixtureStack
from ellipsa.fit.classification.folds import Family, Folds
from ellipsa.fit.classification.gaussians import cautious, plain
from ellipsa.fit.classification.summary import ClassSummary
from ellipsa.fit.covariance.gaussians import fit_gaussian
from ellipsa.models.class_densities import log_densities
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.rows import Block, Rows


class Refitted(Family):
    """Each class gets a fit of its own, and again for each fold. A tied covariance is their weighted average."""

    def __init__(self, numbers: Rows, summary: ClassSummary, shapes: list[str], method: str) -> None:
        self.names = [f"{shape}, {method}" for shape in shapes]
        self._schema, self._summary, self._shapes, self._method = numbers.schema, summary, shapes, method
        self._whole = self._fitted(numbers, summary, summary.counts * summary.worth)

    def member(self, index: int) -> MixtureStack:
        return _shaped(self._whole, self._shapes[index])

    def held_out(self, folds: Folds) -> Floats:
        n_classes = len(self._summary.counts)
        logs = np.zeros((len(self.names), len(folds.weights), n_classes))
        for fold, rows in enumerate(folds.held):
            weights = folds.weights * (folds.folds != fold)
            training = ArrayRows(folds.cells.numbers, self._schema, weights, folds.classes)
            sizes = np.bincount(folds.classes[weights > 0], minlength=n_classes)
            rest = self._fitted(training, self._summary.without(folds, rows), sizes)
            logs[:, rows] = [log_densities(_shaped(rest, shape), folds.cells.take(rows)) for shape in self._shapes]
        return logs

    def _fitted(self, numbers: Rows, summary: ClassSummary, sizes: Floats | Integers) -> ClassSummary:
        """The summary whose maximum-likelihood Gaussians are the method's. Classes too small for it are regularised."""
        means, covariances = summary.means.copy(), cautious(summary)
        for position in np.flatnonzero(sizes >= (2 * len(summary.spread) + 2 if self._method == "mcd" else 3)).tolist():
            gaussian = fit_gaussian(numbers.transformed(partial(_of_class, position)), self._method)
            means[position], covariances[position] = gaussian.mu, gaussian.cov()
        return replace(summary, means=means, squares=covariances * summary.counts[:, None, None], working=None)


def _of_class(position: int, block: Block) -> Block:
    own = kernels.beside(block.values, np.float64(1) * kernels.to_host(block.target == position))
    return replace(block, weights=own if block.weights is None else own * block.weights)


def _shaped(summary: ClassSummary, shape: str) -> MixtureStack:
    part = summary.on_diagonal() if shape == "diagonal" else summary
    return part.stack(plain(part, "mle", tied=shape == "tied"))
