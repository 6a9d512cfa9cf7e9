"""The mixtures that judge rows: a few to each fold, fitted without that fold's rows.

A row's fold follows from its cells. So any row, in the sample or not, is judged by mixtures that saw neither it nor a
copy of it, and the scores of new rows are exchangeable with those of the fitted ones.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.consistency import covers, require
from ellipsa.distributions.stack import MixtureStack, single
from ellipsa.kernels.cpu.mixtures import log_mixtures
from ellipsa.kernels.cpu.surprises import Ensemble, surprises
from ellipsa.kernels.interface import Components
from ellipsa.kernels.threads import ordered_map
from ellipsa.progress import Reporter
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.mixture import ensembles
from ellipsa.table_model.mixture.density import Density
from ellipsa.table_model.mixture.encoding import Encoded, Encoding
from ellipsa.table_model.mixture.folds import STRIPES, THREADED_WORK, row_folds

# With fewer, a component is little more than the prior.
_ROWS_PER_COMPONENT = 4
# More steps fit the rows better, outliers included, and rank them no better.
_STEPS = 2
# Seeds only place the components roughly.
_SEEDED_ROWS = 1024
# A lighter component has learnt one row by heart.
_FEWEST_IN_COMPONENT = 1.5


class Effort(NamedTuple):
    """How large a fit is."""

    n_folds: int
    most_components: float


class FoldMixtures(Part):
    encoding: Encoding
    folds: tuple[MixtureStack, ...]
    """For each fold, g mixtures of rising size."""
    votes: Floats
    """(g,): each mixture's weight."""
    floor: Floats
    """(p, p): the part of each covariance that only keeps it from collapsing."""
    stripes: float

    SAVED: ClassVar[dict[str, Any]] = {
        "encoding": Encoding,
        "folds": tuple[MixtureStack, ...],
        "votes": (Floats, "g"),
        "floor": (Floats, "pp"),
        "stripes": float,
    }

    def surprises(self, values: Floats) -> tuple[Floats, Floats]:
        """Three surprises of each row (3, n), as if its gaps held ordinary cells, and the share of its cells filled.

        The joint one is minus its log-density. The marginal one ignores dependence, and so catches clumps of outliers
        that a mixture would learn. A skewed column counts there in its own units, where its long tail is the far one.
        The third is that of its least likely number given the other cells, which many ordinary cells would drown.
        """
        rows, scales = self.encoding.encode(values), self.encoding.scales
        joint, cell = np.empty((2, len(values)))
        for own, fold in self._by_fold(rows):
            joint[own], cells = surprises(rows.numbers[own], self._ensembles[fold], rows.levels[own])
            cell[own] = cells[:, : rows.numbers.shape[1]].max(axis=1)
        numbers, n_gaps = rows.numbers, np.zeros(len(values))
        if (gaps := np.isnan(numbers)).any():
            numbers, n_gaps = np.where(gaps, 0, numbers), gaps.sum(axis=1)
            incomplete, pooled = np.flatnonzero(n_gaps), self._pooled
            # The entropy of the gaps given the other cells, were the rows normal.
            at_mean = log_mixtures(np.where(gaps[incomplete], np.nan, 0.0), pooled)[:, 0]
            joint[incomplete] += at_mean - pooled.log_constants + n_gaps[incomplete] / 2
        marginal = (np.einsum("np,np->n", numbers, numbers) + n_gaps) / 2
        if len(skewed := scales.skewed):
            # The logarithm of a value's distance from the origin, near enough: the slope of the map is its cosh.
            marginal += (
                np.abs(numbers[:, skewed] + scales.centres[skewed] / scales.spreads[skewed]) @ scales.spreads[skewed]
            )
        n_cells = len(self.encoding.modelled)
        return np.array([joint, marginal, cell]), (n_cells - n_gaps - (rows.levels < 0).sum(axis=1)) / max(1, n_cells)

    def cell_surprises(self, values: Floats) -> Floats:
        """(n, d): how much likelier each row would be, were that cell the likeliest given the others."""
        encoding, cells = self.encoding, np.zeros(values.shape)
        rows, columns = encoding.encode(values), np.append(encoding.number_columns, encoding.category_columns)
        for own, fold in self._by_fold(rows):
            found = surprises(rows.numbers[own], self._ensembles[fold], rows.levels[own])[1]
            cells[own[:, None], columns] = found[:, found.shape[1] - len(columns) :]
        return cells

    def folds_of(self, values: Floats) -> Iterator[tuple[Integers, int]]:
        """The rows of each fold that has any."""
        return self._by_fold(self.encoding.encode(values))

    def density(self, fold: int) -> Density:
        """A fold's mixtures as one."""
        return self._densities[fold]

    def check(self) -> None:
        width = max(1, len(self.encoding.number_columns))
        require(self.folds and len(self.floor) == width and np.isfinite(self.stripes), "its folds do not add up")
        for stack in self.folds:
            covers(stack, width, self.encoding.level_starts[-1])
            require(len(stack) == len(self.votes) and stack.covariances.ndim == 3, "its folds do not add up")

    @cached_property
    def _pooled(self) -> Components:
        """One Gaussian with the covariance within components."""
        return single(ensembles.pooled_covariance(self.folds[0])).components

    @cached_property
    def _ensembles(self) -> list[Ensemble]:
        return [Ensemble(stack.components, self.votes, self.encoding.level_starts) for stack in self.folds]

    @cached_property
    def _densities(self) -> list[Density]:
        spikes = np.full(len(self.encoding.number_columns), np.nan)
        return [
            Density(self.encoding, each, self.floor, spikes, np.zeros((len(spikes), len(each.weights))), 1.0)
            for each in (stack.blended(self.votes) for stack in self.folds)
        ]

    def _by_fold(self, rows: Encoded) -> Iterator[tuple[Integers, int]]:
        folds = row_folds(self.encoding, rows, len(self.folds), self.stripes)
        return ((own, fold) for fold in range(len(self.folds)) if len(own := np.flatnonzero(folds == fold)))


def fit_mixtures(
    encoding: Encoding,
    rows: Encoded,
    weights: Floats,
    recurring: Booleans,
    prior: ensembles.Prior,
    effort: Effort,
    report: Reporter,
) -> FoldMixtures:
    """From distinct rows of positive weight, of which some are `recurring` by nature."""
    n_folds, n_trained = effort.n_folds, max(len(weights), weights.sum()) * (1 - 1 / effort.n_folds)
    # Many slices of one or two columns would only make the tails too short.
    n_slices = 4.0 ** min(len(encoding.modelled), 4)
    largest = min(effort.most_components, n_slices, len(weights) / 2, n_trained / _ROWS_PER_COMPONENT)
    sizes = np.unique((largest / 2 ** np.arange(np.log2(max(largest, 1)) + 0.5)).round().clip(1).astype(int))
    seeded = slice(_SEEDED_ROWS)
    start = ensembles.start(rows.take(seeded), weights[seeded], sizes, prior, np.random.default_rng(0))
    folds = row_folds(encoding, rows, n_folds)

    def fit_fold(fold: int) -> MixtureStack:
        # Held out whole, one cell of a small contingency table would look impossible.
        trained = weights * np.where(recurring, 1 - 1 / n_folds, folds != fold)
        trained = trained if np.count_nonzero(trained) > 1 else weights
        own = np.flatnonzero(trained)
        n_steps = _STEPS if sizes[-1] > 1 or np.isnan(rows.numbers).any() else 1
        stack = ensembles.refined(start, rows.take(own), trained[own], prior, n_steps)
        return ensembles.pruned(stack, _FEWEST_IN_COMPONENT / trained.sum())

    stacks = []
    for stack in (ordered_map if rows.numbers.size * sizes.sum() > THREADED_WORK else map)(fit_fold, range(n_folds)):
        stacks.append(stack)
        report("Fitting the rows", len(stacks), n_folds)
    # Larger mixtures see more, and err more.
    return FoldMixtures(encoding, tuple(stacks), np.sqrt(sizes) / np.sqrt(sizes).sum(), prior.floor, STRIPES)
