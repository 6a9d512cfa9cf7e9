"""Fitting an ensemble to each fold of a sample, so that every row is judged by members that did not see it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.distributions.stack import MixtureStack, joined
from ellipsa.kernels.threads import ordered_map
from ellipsa.progress import Reporter
from ellipsa.table_model.filling.rules import Rules
from ellipsa.table_model.mixture import ensembles
from ellipsa.table_model.mixture.columns import Shapes
from ellipsa.table_model.mixture.density import Density
from ellipsa.table_model.mixture.encoding import Encoded, same_value
from ellipsa.table_model.mixture.groups import gross_rows, margins, populations
from ellipsa.table_model.mixture.plans import Plan
from ellipsa.table_model.mixture.trimming import Trimmer
from ellipsa.table_model.rows.calibration import centred, fit_tail, fit_yardstick, rough_yardstick
from ellipsa.table_model.rows.scoring import Panel

_ROUNDS = 3
_STEPS_PER_ROUND = 3
_FEWEST_IN_COMPONENT = 1.5
# A component with fewer rows would claim those rows, and have nothing to say of the cells that they lack.
_FEWEST_TO_PREDICT = 5
# Rows with a p-value under these are left out of the members, of the explanations, and of the choice of the blend.
_LEFT_OUT = 0.003
_USUAL_ALPHA = 0.01
_IMPLAUSIBLE = 2e-4
_SIMULATED_ROWS = 4096
# With this many rows to a fold, one fold's members are as good as all of them.
_AMPLE_ROWS = 1000
# Cells times components.
_THREADED_WORK = 10**6


class CrossFit:
    """Fits on construction. `values` are distinct rows, and `common` marks those that recur by nature.

    A `robust` fit leaves out far groups and starts from the likeliest nine tenths of the rest. Then, a few times
    over, it keeps just the rows that members which did not see them find ordinary.
    """

    def __init__(
        self,
        shapes: Shapes,
        rules: Rules,
        values: Floats,
        weights: Floats,
        common: Booleans,
        plan: Plan,
        rng: np.random.Generator,
        report: Reporter,
    ) -> None:
        self._shapes, self._encoding, self._plan = shapes, shapes.encoding, plan
        self._rules, self._values, self._weights, self._rng = rules, values, weights, rng
        self._encoded = self._encoding.encode(values)
        self._missing, robust = np.isnan(values), plan.robust
        self._lawful = ~rules.broken(values).any(axis=1)
        folds = range(plan.n_folds)
        self._folds = rng.permutation(len(values)) % plan.n_folds
        # Held out whole, one cell of a small contingency table would look impossible.
        self._shares = np.where(common, 1 - 1 / plan.n_folds, self._folds != np.array(folds)[:, None])
        self._ample = len(values) >= _AMPLE_ROWS * plan.n_folds

        self._resolutions = _blurred_at_spikes(shapes, self._encoded.numbers) if robust else shapes.resolutions
        self._keep(~gross_rows(self._encoded.numbers, weights, 0.01 * weights.sum() + 1))
        labels = None
        if robust:
            labels = populations(_measurements(shapes, self._encoded), weights, self._prior, rng)
            self._keep(labels >= 0)
        self._populations = margins(self._encoded.numbers, weights, labels, self._prior.floor)
        n_rounds, seeds = _ROUNDS * robust, rng.spawn(plan.n_folds)
        self._stacks = []
        for stack in self._each_fold(lambda fold: self._first_fit(fold, labels, seeds[fold])):
            self._stacks.append(stack)
            report("Fitting the model", len(self._stacks), plan.n_folds + n_rounds)
        self._calibrate(final=not n_rounds)
        for done in range(1, n_rounds + 1):
            self._refit_without(_LEFT_OUT)
            self._calibrate(final=done == n_rounds)
            report("Fitting the model", plan.n_folds + done, plan.n_folds + n_rounds)
        if robust and not self._ample:
            # What was expected of a flagged row must not come from a component that has learnt that row.
            self._refit_without(_USUAL_ALPHA)

    def panel(self) -> Panel:
        """The members that judge rows from outside the sample."""
        panels = self._panels[: 1 if self._ample else None]
        return panels[0]._replace(
            members=joined([panel.members for panel in panels]),
            votes=np.tile(panels[0].votes, len(panels)) / len(panels),
            offset=float(np.mean([panel.offset for panel in panels])),
        )

    def density(self, n_folds: int) -> Density:
        """The members of the first folds as one mixture, blended as held-out rows like best."""
        least_weight = _FEWEST_TO_PREDICT / (self._weights @ self._shares[0])
        stack = ensembles.pruned(joined(self._stacks[:n_folds]), least_weight)
        weights = stack.weights * np.tile(self._blend, n_folds)[stack.owners]
        mixture = stack._replace(bounds=np.array([0, len(weights)]), weights=weights).keeping(weights > 0)
        spikes = self._shapes.spikes
        n_rows, width = self._weights.sum(), len(self._prior.floor)
        doubt = float((n_rows + width) / max(n_rows - width, (n_rows + width) / 1.5))
        no_spikes = np.zeros((len(spikes), len(mixture.weights)))
        density = Density(self._encoding, mixture, self._prior.floor, spikes, no_spikes, doubt)
        if np.isnan(spikes).all():
            return density
        rows = np.flatnonzero(self._kept)[ensembles.thinned(self._kept.sum(), _SIMULATED_ROWS)]
        cells = self._encoding.numbers_in(self._values[rows])
        masses = density.responsibilities(self._encoded.take(rows)) * self._weights[rows, None]
        return density._replace(
            spike_shares=same_value(cells, spikes).T @ masses / (~np.isnan(cells).T @ masses + 0.01)
        )

    def _each_fold(self, work: Callable[[int], Any]) -> Iterator[Any]:
        """On a small table the steps are so short that threads would only pass the GIL to and fro."""
        threaded = self._values.size * self._plan.sizes.sum() > _THREADED_WORK
        return (ordered_map if threaded else map)(work, range(self._plan.n_folds))

    def _by_fold(self, rows: Integers, width: int, judge: Callable[[int, Booleans], Floats]) -> Floats:
        """(len(rows), width), from `judge(fold, which of the rows it holds out)`."""
        folds, judged = self._folds[rows], np.empty((len(rows), width))
        for fold, part in enumerate(self._each_fold(lambda fold: judge(fold, folds == fold))):
            judged[folds == fold] = part
        return judged

    def _keep(self, kept: Booleans) -> None:
        self._kept = self._plausible = kept = kept & self._lawful
        prior = ensembles.make_prior(
            self._encoded, self._weights * kept, self._resolutions, self._encoding.level_starts
        )
        self._prior = prior._replace(rows_per_column=self._plan.firmness)

    def _training(self, fold: int) -> tuple[Integers, Floats]:
        weights = self._weights * self._shares[fold] * self._kept
        weights = weights if weights.any() else self._weights
        return np.flatnonzero(weights), weights[weights > 0]

    def _first_fit(self, fold: int, labels: Integers | None, rng: np.random.Generator) -> MixtureStack:
        rows, weights = self._training(fold)
        encoded, trimmed = self._encoded.take(rows), weights
        stack = ensembles.start(encoded, weights, self._plan.sizes, self._prior, rng)
        trimmer = (
            None
            if labels is None
            else Trimmer(self._shapes, self._prior.levels, self._values[rows], encoded, labels[rows], weights)
        )
        for n_steps in (2, 3):
            stack = ensembles.refined(stack, encoded, trimmed, self._prior, n_steps)
            stack = ensembles.pruned(stack, _FEWEST_IN_COMPONENT / trimmed.sum())
            trimmed = weights if trimmer is None else weights * trimmer.likelier(stack)
        return ensembles.refined(stack, encoded, trimmed, self._prior, self._plan.n_steps - 5)

    def _refit_without(self, p_value: float) -> None:
        self._kept = self._lawful & (self.scores < -np.log(p_value))
        # Judged on the kept rows alone, the blend would favour members that have learnt where the tail was cut.
        self._plausible = self._lawful & (self.scores < -np.log(_IMPLAUSIBLE))
        self._stacks = list(self._each_fold(self._refit))

    def _refit(self, fold: int) -> MixtureStack:
        rows, weights = self._training(fold)
        return ensembles.refined(self._stacks[fold], self._encoded.take(rows), weights, self._prior, _STEPS_PER_ROUND)

    def _held_out_surprises(self, rows: Integers, values: Floats) -> Floats:
        return self._by_fold(rows, 3, lambda fold, own: self._panels[fold].surprises(self._encoding, values[own]))

    def _weigh_members(self) -> None:
        """The blend for the density, and each fold's panel."""

        def judge(fold: int, own: Booleans) -> Floats:
            numbers, levels = self._encoded.take(own)
            return kernels.on(numbers).log_mixtures(numbers, self._stacks[fold].components, levels)

        log_densities = self._by_fold(np.arange(len(self._values)), len(self._plan.sizes), judge)
        self._blend = _best_blend(log_densities[self._plausible], self._weights[self._plausible])

        votes = self._plan.votes
        offsets = np.zeros(len(self._stacks))
        if self._ample:
            # Against the single Gaussian, which is the same in every fold and takes out what differs between rows.
            gains = log_densities @ votes - log_densities[:, 0]
            offsets = np.array([np.median(gains[self._folds == fold]) for fold in range(len(offsets))])
        self._panels = [
            Panel(
                stack.keeping(votes[stack.owners] > 0),
                votes[votes > 0],
                self._encoding.level_starts,
                self._populations,
                offset,
            )
            for stack, offset in zip(self._stacks, offsets, strict=True)
        ]

    def _calibrate(self, final: bool) -> None:
        """The yardstick, the tail and each row's score."""
        self._weigh_members()
        encoding, values, kept = self._encoding, self._values, np.flatnonzero(self._kept)
        surprises = self._held_out_surprises(np.arange(len(values)), values)
        pooled = np.mean([ensembles.pooled_covariance(stack) for stack in self._stacks], axis=0)
        if final or self._missing.any():
            self.yardstick = fit_yardstick(
                encoding, pooled, values, surprises, kept, self._held_out_surprises, self._rng
            )
        else:
            self.yardstick = centred(rough_yardstick(encoding, pooled), encoding, surprises[kept], self._missing[kept])
        self.yardstick = self.yardstick._replace(marginal_weight=self._plan.marginal_weight)
        measures = self.yardstick.measure(surprises, encoding, self._missing)
        n_drawn = int(np.clip(8 * len(values), 2048, 4 * _SIMULATED_ROWS)) if final and self._plan.robust else 2048
        judged = measures > -np.inf
        self.tail = fit_tail(measures[judged], self._weights[judged], self._simulated_measures(n_drawn))
        self.scores = self.tail.score(measures)

    def _simulated_measures(self, n: int) -> Floats:
        """Of rows drawn from the first fold's members and judged by the last's, on a yardstick of their own."""
        drawn = self._shapes.rounding.on_grid(self.density(1).rows(n, self._rng))
        drawn = self._rules.kept(drawn, np.ones(drawn.shape, bool))
        surprises = self._panels[-1].surprises(self._encoding, drawn)
        # A little noise breaks the ties of a table that has only categories.
        surprises += self._rng.normal(0, 0.2, (len(drawn), 1))
        return centred(self.yardstick, self._encoding, surprises, self._missing[:0]).measure(
            surprises, self._encoding, None
        )


def _blurred_at_spikes(shapes: Shapes, numbers: Floats) -> Floats:
    """The resolutions. Components as sharp as a spike would make every rare pattern of zeros a far group."""
    if np.isnan(shapes.spikes).all():
        return shapes.resolutions
    blur = np.sqrt(np.nanmean(numbers.clip(-3, 3) ** 2, axis=0))
    return np.maximum(shapes.resolutions, np.where(np.isnan(shapes.spikes), 0, blur))


def _measurements(shapes: Shapes, rows: Encoded) -> Encoded:
    """The cells that can be far. A rare label is not, and nor is a flag that is written as a number."""
    flags = np.count_nonzero(~np.isnan(shapes.closed_sets), axis=1) == 2
    return (rows._replace(numbers=np.where(flags, 0, rows.numbers)) if flags.any() else rows).only_numbers()


def _best_blend(log_densities: Floats, weights: Floats) -> Floats:
    """The blend of the members that gives held-out rows the highest likelihood, without its slightest parts."""
    densities = np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
    blend = np.full(densities.shape[1], 1 / densities.shape[1])
    for _ in range(20):
        blend *= (weights / (densities @ blend)) @ densities / weights.sum()
    blend[blend < 0.1 / len(blend)] = 0
    return blend / blend.sum()
