"""Candidates with a kernel density per class: Parzen windows of several widths."""

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats
from ellipsa.distributions.kernel.density import KernelDensity
from ellipsa.fit.classification.folds import Family, Folds
from ellipsa.fit.classification.gaussians import Amounts, cautious, regularised
from ellipsa.fit.classification.passes import by_class, one_by_one
from ellipsa.fit.classification.summary import ClassSummary
from ellipsa.fit.kernel_densities.bandwidths import scott
from ellipsa.fit.kernel_densities.completions import completions
from ellipsa.models.class_densities import ParzenWindows, log_densities
from ellipsa.tables.distinct import distinct_rows
from ellipsa.tables.rows import Block, Rows

_MULTIPLES = (0.25, 0.35, 0.5, 0.7, 1, 1.4, 2)
_COMPLETIONS = 512


class Windows(Family):
    """Windows along the axes, a multiple of Scott's width for the spread that the classes share."""

    def __init__(self, numbers: Rows, summary: ClassSummary, window: str, rng: np.random.Generator) -> None:
        self._window, kind = window, "" if window == "gaussian" else f" {window}"
        self.names = [f"Parzen{kind} window, {multiple:g} times Scott's width" for multiple in _MULTIPLES]
        self._numbers, self._summary, self._seed = numbers, summary, int(rng.integers(2**32))

    def member(self, index: int) -> ParzenWindows:
        block = self._numbers.collect()
        host = Block(*(kernels.to_host(each) for each in (block.values, block.weights, block.target)))
        return self._windows(self._points(host, self._summary), self._summary, _MULTIPLES[index])

    def held_out(self, folds: Folds) -> Floats:
        logs = np.zeros((len(self.names), len(folds.weights), len(self._summary.counts)))
        for fold, rows in enumerate(folds.held):
            rest, cells = self._summary.without(folds, rows), folds.cells.take(rows)
            training = Block(folds.cells.numbers, folds.weights * (folds.folds != fold), folds.classes)
            points = self._points(training, rest)
            logs[:, rows] = [log_densities(self._windows(points, rest, multiple), cells) for multiple in _MULTIPLES]
        return logs

    def _points(self, block: Block, summary: ClassSummary) -> list[tuple[Floats, Floats]]:
        """Each class's distinct rows and weights. A class that the sample missed stands at its mean."""
        gaussians = None if summary.working is None else one_by_one(summary.stack(cautious(summary)).components)
        points = []
        for position, own in enumerate(by_class(block, len(summary.counts))):
            kept = slice(None) if own.weights is None else own.weights > 0
            values = np.asarray(own.values[kept], dtype=np.float64)
            firsts, weights = distinct_rows(values, None if own.weights is None else own.weights[kept])
            if not len(firsts):
                points.append((summary.means[None, position], np.ones(1)))
            elif gaussians is None:
                points.append((values[firsts], weights))
            else:
                rng = np.random.default_rng(self._seed)
                points.append(completions(values[firsts], weights, gaussians[position], _COMPLETIONS, rng)[:2])
        return points

    def _windows(self, points: list[tuple[Floats, Floats]], summary: ClassSummary, multiple: float) -> ParzenWindows:
        sds = np.sqrt(regularised(summary.on_diagonal(), [Amounts(1, 0)])[0, 0])
        rows_per_class = summary.worth * np.mean([weights.sum() for _, weights in points])
        bandwidth = np.where(summary.flat, sds, sds * multiple * scott(rows_per_class, len(sds)))
        densities = (KernelDensity(*each, bandwidth, None, self._window, self._numbers.schema) for each in points)
        return ParzenWindows(tuple(densities), summary.level_shares)
