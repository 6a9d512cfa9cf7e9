"""Boosted trees and an additive model, averaged, with a skewed spread that depends on the row."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.distributions.warped import Polyline, Warped
from ellipsa.models.regression.additive import Additive, Basis
from ellipsa.models.regression.base import Regression, t_multiple
from ellipsa.models.regression.curves import Scaling
from ellipsa.models.trees import Bins, Forest, sums_of
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Schema
from ellipsa.values import Frozen

# Folds that differ by more than this share of the usual squared error are lost, and their average is no surer.
_MOST_AVERAGED_OUT = 0.25
_FARTHEST = 1e20  # in sds, which keeps an interval within floating point


class Members(NamedTuple):
    """What each part predicts, on the standardised target or on the warped one, in arrays of any one shape."""

    trees: Floats
    additive: Floats
    warped_additive: Floats
    warped_both: Floats
    """Trees fitted to what the last left, plus an additive model of what they leave."""


class Stack(Frozen):
    """How the members are averaged, into the mean of the standardised target and the centre of the warped one."""

    warp: Polyline
    """From the warped target to the standardised one. Where it bends, it spans the targets that were seen."""
    mean_weights: Floats
    """(5,): an intercept, and a weight for each member."""
    centre_weights: Floats
    """(4,): an intercept, and weights for the two warped members and the mean."""

    @property
    def bends(self) -> bool:
        return len(self.warp.xs) > 2

    def mean_terms(self, members: Members) -> list[Floats]:
        return [members.trees, members.additive, *(self.warp(self._within(each)) for each in members[2:])]

    def centre_terms(self, members: Members, mean: Floats) -> list[Floats]:
        return [self._within(each) for each in (*members[2:], self.warp.inverse(mean))]

    def mean(self, members: Members) -> Floats:
        return self.mean_weights[0] + np.tensordot(self.mean_weights[1:], self.mean_terms(members), 1)

    def centre(self, members: Members, mean: Floats) -> Floats:
        return self.centre_weights[0] + np.tensordot(self.centre_weights[1:], self.centre_terms(members, mean), 1)

    def _within(self, warped: Floats) -> Floats:
        """A logarithm undone would turn one wild cell into a wild prediction."""
        return np.clip(warped, self.warp.xs[0], self.warp.xs[-1]) if self.bends else warped


class ErrorSpread(Frozen):
    """The errors of the warped target, as held-out rows showed them: a scale for each row, times one shape."""

    bins: Bins
    """Of `with_clues`."""
    forests: tuple[Forest, ...]
    log_scale: float
    """What the forests add to."""
    shape: Polyline
    """From a normal score to an error over its scale."""
    label_counts: Floats
    """(slots,): the rows that had each label."""

    def scales(self, clues: Floats) -> Floats:
        return np.exp(self.log_scale + sums_of(self.forests, self.bins.of(clues)).mean(axis=0)[0])


def with_clues(values: Floats, centre: Floats, label_counts: Floats) -> Floats:
    """(n, d + 3): the cells, the prediction, how many cells are missing, and the rows behind the rarest label."""
    rarest = label_counts.min(axis=0) if len(label_counts) else np.zeros(len(values))
    # Rounded, so that rows with one prediction share a bin whatever its last digits are.
    return np.column_stack([values, centre.round(6), np.isnan(values).sum(axis=1), rarest])


class StackedRegression(Regression):
    """The average of five fits, each made without a fold of the rows. `predictor` makes one.

    The mean is fitted for the least squared error, and the distribution for its quantiles, so the mean of
    `predictive` is close to that of `predict` but not equal to it.
    """

    scaling: Scaling
    basis: Basis
    bins: Bins
    trees: tuple[Forest, ...]
    additive: Additive
    warped_additive: Additive
    warped_trees: tuple[Forest, ...]
    refitted: Additive
    """To what `warped_trees` leave."""
    stack: Stack
    spread: ErrorSpread
    ranges: Floats
    """(2, m): the least and the greatest of each standardised number."""
    importances: Floats
    """(d,): the mean square by which the centre moves when a column is hidden."""
    seldom_missing: Booleans
    """(d,): columns with too few gaps for the trees and the spread to have learnt from them."""
    often_new: Booleans
    """(d,): categories in which held-out rows often had a new label. In the others, one counts as a gap."""

    @property
    def schema(self) -> Schema:
        return self.basis.schema

    def members(self, values: Floats) -> tuple[Members, Floats]:
        """Each fold's members, (folds, n), and the standardised numbers."""
        basis, filled = self.basis, self.basis.filled(values)
        standard = basis.standardised(filled)
        features, slots = basis.features(values, standard), basis.slots(values)
        cells, unlearnt = np.array(values, order="F"), np.setdiff1d(np.arange(len(basis.numbers)), basis.marked)
        cells[:, basis.numbers[unlearnt]] = filled[:, unlearnt]
        binned, warped = self.bins.of(cells), self.warped_additive.values(features, slots)
        trees, rest = (sums_of(forests, binned)[:, 0] for forests in (self.trees, self.warped_trees))
        both = self.refitted.values(features, slots) + rest
        return Members(trees, self.additive.values(features, slots), warped, both), standard

    def _on_host(self, block: Block) -> Block:
        """A label that the fit never saw arrives as a gap, which may have meant something else in the fit."""
        host = super()._on_host(block)
        if block.strays is None or not (new := self.often_new[block.strays.columns]).any():
            return host
        values, columns = host.values.copy(), block.strays.columns[new]
        values[block.strays.rows[new], columns] = np.array([len(each.levels) for each in self.schema.columns])[columns]
        return replace(host, values=values)

    def _cells_per_row(self, incomplete: bool) -> float:
        return len(self.basis.groups) + len(self.schema.columns)

    def _forecast(self, values: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The standardised mean, the centre and scale of the warped target, and the model's share of its variance."""
        members, standard = self.members(values)
        means = self.stack.mean(members)
        centres = self.stack.centre(members, means)
        centre, counts = centres.mean(axis=0), self.spread.label_counts[self.basis.slots(values)]
        scale = self.spread.scales(with_clues(values, centre, counts))
        # Held-out errors were those of single folds, and so include the variance among folds, which the average loses.
        among = centres.var(axis=0)
        scale = scale / np.sqrt(1 + np.minimum(among / (np.pi / 2 * scale**2), _MOST_AVERAGED_OUT))

        # Held-out rows could not show the cost of a gap that they never had, nor of a number beyond all of theirs.
        past = np.minimum(np.abs(standard - np.clip(standard, *self.ranges)), _FARTHEST)
        beyond = np.square(past) @ self.importances[self.basis.numbers]
        unmeasured = beyond + np.isnan(values) @ (self.importances * self.seldom_missing)
        measured, jackknife = np.square(scale * self._shape_sd), (len(centres) - 1) * among
        widening = 1 + unmeasured / measured
        return means.mean(axis=0), centre, scale * np.sqrt(widening), 1 - measured / (measured + jackknife) / widening

    def _intervals(self, cells: Block, level: float) -> tuple[Floats, ...]:
        mean, centre, scale, doubt = self._forecast(cells.values)
        mean, distribution = self.scaling.restore(mean), self._distribution(centre, scale)
        sd_noise, sd_model = distribution.std() * np.sqrt([1 - doubt, doubt])
        reach = sd_model * t_multiple(np.inf, level)
        return mean, sd_noise, sd_model, *distribution.interval(level), mean - reach, mean + reach

    def _parameters(self, cells: Block) -> tuple[Floats, ...]:
        return self._forecast(cells.values)[1:3]

    def _distribution(self, *parameters: Floats) -> Warped:
        centre, scale = parameters
        return Warped(np.float64(np.inf), centre, scale, self.spread.shape, self._warp)

    def _log_densities(self, cells: Block) -> tuple[Floats, ...]:
        return (self._distribution(*self._parameters(cells)).logpdf(cells.target),)

    @cached_property
    def _warp(self) -> Polyline:
        return Polyline(self.stack.warp.xs, self.scaling.restore(self.stack.warp.ys))

    @cached_property
    def _shape_sd(self) -> Any:
        return Warped(np.float64(np.inf), np.float64(0), np.float64(1), self.spread.shape).std()

    def _describe(self) -> list[str]:
        order = np.argsort(-self.importances, kind="stable")[:5]
        names = [self.schema.names[position] for position in order if self.importances[position] > 0]
        return [
            f"Boosted trees and an additive model of {self.target.name}{self._on_rows()}",
            *([f"It leans most on {', '.join(names)}."] if names else []),
        ]
