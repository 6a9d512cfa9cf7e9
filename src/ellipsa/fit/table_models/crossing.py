"""Fitting an ensemble to each fold of a sample, so that every row is judged by members that did not see it."""

from typing import NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.distributions.stack import MixtureStack, joined
from ellipsa.fit.table_models import ensembles
from ellipsa.fit.table_models.calibration import SET_ASIDE, centred, fit_tail, fit_yardstick, rough_yardstick
from ellipsa.fit.table_models.columns import Shapes
from ellipsa.fit.table_models.groups import gross_rows, populations
from ellipsa.kernels.threads import ordered_map
from ellipsa.models.table.density import Density
from ellipsa.models.table.encoding import same_value
from ellipsa.models.table.scoring import Panel
from ellipsa.progress import Reporter

_TRIMMED = 0.1
_ROUNDS = 2
_STEPS_PER_ROUND = 3
_SIMULATED_ROWS = 4096
# With this many rows to a fold, one fold's members are as good as all of them.
_AMPLE_ROWS = 1000
_CELL_MAX = 64


class Plan(NamedTuple):
    n_folds: int
    sizes: Integers
    """The number of components in each member, rising."""
    n_steps: int


class CrossFit:
    """Fits on construction. `values` are distinct rows, and `common` marks those that recur by nature.

    A `robust` fit leaves out far groups and starts from the likeliest nine tenths of each population. Then, a few
    times over, it takes back every row that members which did not see it find ordinary.
    """

    def __init__(
        self,
        shapes: Shapes,
        values: Floats,
        weights: Floats,
        common: Booleans,
        plan: Plan,
        robust: bool,
        rng: np.random.Generator,
        report: Reporter,
    ) -> None:
        self._shapes, self._encoding, self._plan = shapes, shapes.encoding, plan
        self._values, self._weights, self._rng = values, weights, rng
        self._encoded = self._encoding.encode(values)
        self._missing = np.isnan(values)
        folds = range(plan.n_folds)
        self._folds = rng.permutation(len(values)) % plan.n_folds
        # Held out whole, one cell of a small contingency table would look impossible.
        self._shares = np.where(common, 1 - 1 / plan.n_folds, self._folds != np.array(folds)[:, None])
        self._ample = len(values) >= _AMPLE_ROWS * plan.n_folds

        self._keep(~gross_rows(self._encoded.numbers, weights, 0.01 * weights.sum() + 1))
        labels = None
        if robust:
            labels = populations(self._encoded, weights, self._prior, rng)
            self._keep(labels >= 0)
        n_rounds, seeds = _ROUNDS * robust, rng.spawn(plan.n_folds)
        self._stacks = []
        for stack in ordered_map(lambda fold: self._first_fit(fold, labels, seeds[fold]), folds):
            self._stacks.append(stack)
            report("Fitting the model", len(self._stacks), plan.n_folds + n_rounds)
        self._calibrate(final=not n_rounds)
        for done in range(1, n_rounds + 1):
            self._kept = self.scores < -np.log(SET_ASIDE)
            self._stacks = list(ordered_map(self._refit, folds))
            self._calibrate(final=done == n_rounds)
            report("Fitting the model", plan.n_folds + done, plan.n_folds + n_rounds)

    def panel(self) -> Panel:
        """The members that judge rows from outside the sample."""
        panels = self._panels[: 1 if self._ample else None]
        votes, cell_votes = (np.tile(each, len(panels)) / len(panels) for each in (panels[0].votes, panels[0].cell_votes))
        offset = float(np.mean([panel.offset for panel in panels]))
        return Panel(joined([panel.members for panel in panels]), votes, cell_votes, panels[0].level_starts, offset)

    def density(self, n_folds: int) -> Density:
        """The members of the first folds as one mixture, blended as held-out rows like best."""
        stack = joined(self._stacks[:n_folds])
        weights = stack.weights * np.tile(self._blend, n_folds)[stack.owners]
        mixture = stack._replace(bounds=np.array([0, len(weights)]), weights=weights).keeping(weights > 0)
        spikes = self._shapes.spikes
        density = Density(
            self._encoding, mixture, self._prior.floor, spikes, np.zeros((len(spikes), len(mixture.weights)))
        )
        if np.isnan(spikes).all():
            return density
        rows = np.flatnonzero(self._kept)[:: -(-self._kept.sum() // _SIMULATED_ROWS)]
        cells = self._encoding.numbers_in(self._values[rows])
        masses = density.responsibilities(self._encoded.take(rows)) * self._weights[rows, None]
        return density._replace(
            spike_shares=same_value(cells, spikes).T @ masses / (~np.isnan(cells).T @ masses + 0.01)
        )

    def _keep(self, kept: Booleans) -> None:
        self._kept = kept
        self._prior = ensembles.make_prior(
            self._encoded, self._weights * kept, self._shapes.resolutions, self._encoding
        )

    def _training(self, fold: int) -> tuple[Integers, Floats]:
        weights = self._weights * self._shares[fold] * self._kept
        weights = weights if weights.any() else self._weights
        return np.flatnonzero(weights), weights[weights > 0]

    def _first_fit(self, fold: int, labels: Integers | None, rng: np.random.Generator) -> MixtureStack:
        rows, weights = self._training(fold)
        encoded, trimmed = self._encoded.take(rows), weights
        stack = ensembles.start(encoded, weights, self._plan.sizes, self._prior, rng)
        for index in range(self._plan.n_steps):
            stack, log_densities = ensembles.step(stack, encoded, trimmed, self._prior)
            if index % 4 == 1:
                stack = ensembles.pruned(stack, trimmed.sum())
                if labels is not None:
                    surprises = np.tile(-log_densities.mean(axis=1, keepdims=True), 3)
                    if self._missing.any():
                        rough = rough_yardstick(self._encoding, _pooled([stack]))
                        surprises = rough.restored(surprises, self._encoding, self._missing[rows])
                    trimmed = weights * _likelier(surprises[:, 0], weights, labels[rows])
        return stack

    def _refit(self, fold: int) -> MixtureStack:
        rows, weights = self._training(fold)
        stack, encoded = self._stacks[fold], self._encoded.take(rows)
        for _ in range(_STEPS_PER_ROUND):
            stack = ensembles.step(stack, encoded, weights, self._prior)[0]
        return stack

    def _held_out_surprises(self, rows: Integers, values: Floats) -> Floats:
        surprises = np.empty((len(rows), 3))
        for fold, panel in enumerate(self._panels):
            own = self._folds[rows] == fold
            surprises[own] = panel.surprises(self._encoding, values[own])
        return surprises

    def _calibrate(self, final: bool) -> None:
        encoding, values, every = self._encoding, self._values, np.arange(len(self._values))
        log_densities = np.empty((len(values), len(self._plan.sizes)))
        for fold, stack in enumerate(self._stacks):
            numbers, levels = self._encoded.take(self._folds == fold)
            log_densities[self._folds == fold] = kernels.on(numbers).log_mixtures(numbers, stack.components, levels)
        self._blend = _best_blend(log_densities[self._kept], self._weights[self._kept])

        votes = np.sqrt(self._plan.sizes) / np.sqrt(self._plan.sizes).sum()
        cell_votes = votes * (self._plan.sizes <= _CELL_MAX)
        offsets = np.zeros(len(self._stacks))
        if self._ample:
            # Against the single Gaussian, which is the same in every fold and takes out what differs between rows.
            gains = log_densities @ votes - log_densities[:, 0]
            offsets = np.array([np.median(gains[self._folds == fold]) for fold in range(len(offsets))])
        self._panels = [Panel(stack, votes, cell_votes / cell_votes.sum(), encoding.level_starts, offset) for stack, offset in zip(self._stacks, offsets, strict=True)]
        surprises = self._held_out_surprises(every, values)

        pooled, kept = _pooled(self._stacks), every[self._kept]
        if final or self._missing.any():
            self.yardstick = fit_yardstick(
                encoding, pooled, values, surprises, kept, self._held_out_surprises, self._rng
            )
        else:
            self.yardstick = centred(rough_yardstick(encoding, pooled), encoding, surprises[kept], self._missing[kept])
        measures = self.yardstick.measure(surprises, encoding, self._missing)

        drawn = self._shapes.rounding.on_grid(self.density(1).rows(_SIMULATED_ROWS, self._rng))
        simulated = self._panels[-1].surprises(encoding, drawn, complete=True)
        # A little noise breaks the ties of a table that has only categories.
        simulated += self._rng.normal(0, 0.2, (len(drawn), 1))
        own_yardstick = centred(self.yardstick, encoding, simulated, np.zeros((0, values.shape[1]), bool))
        judged = measures > -np.inf
        self.tail = fit_tail(measures[judged], self._weights[judged], own_yardstick.measure(simulated, encoding, None))
        self.scores = self.tail.score(measures)


def _likelier(surprises: Floats, weights: Floats, labels: Integers) -> Booleans:
    """All but the most surprising tenth of each population."""
    likelier = np.ones(len(labels), bool)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        own = own[np.argsort(surprises[own])]
        likelier[own] = weights[own].cumsum() - weights[own] < (1 - _TRIMMED) * weights[own].sum()
    return likelier


def _pooled(stacks: list[MixtureStack]) -> Floats:
    return np.mean([np.tensordot(stack.weights, stack.covariances, 1) / len(stack) for stack in stacks], axis=0)


def _best_blend(log_densities: Floats, weights: Floats) -> Floats:
    """The blend of the members that gives held-out rows the highest likelihood, without its slightest parts."""
    densities = np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
    blend = np.full(densities.shape[1], 1 / densities.shape[1])
    for _ in range(20):
        blend *= (weights / (densities @ blend)) @ densities / weights.sum()
    blend[blend < 0.1 / len(blend)] = 0
    return blend / blend.sum()
