"""How strange a row is, on a scale that does not depend on which of its cells are filled.

A row has three surprises. The joint one is minus its log-density, averaged over the members of the ensemble. The
marginal one ignores dependence, and catches clumps of outliers that a mixture would learn. The third is that of its
least likely cell given the others, which many ordinary cells would otherwise drown. Its score is minus the log of the
chance that a row from the model is at least as surprising on the largest of the three.
"""

from functools import cached_property

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Booleans, Floats, Integers
from ellipsa.distributions.stack import MixtureStack, single
from ellipsa.kernels.interface import Components, Jury
from ellipsa.table_model.filling.rules import Rules
from ellipsa.table_model.mixture.encoding import Encoding, same_value
from ellipsa.values import Frozen

# The score of a cell that the model rules out, such as a word among numbers. Its p-value is 0.
CERTAIN = 1000.0
_BULK = np.log(10)
# No sample vouches for a mixture's far tail, so past one in a hundred the chances fall as a power, not exponentially.
_FAR = np.log(100)
_FAR_FREEDOM = 8.0
# A bent column counts mostly in its own units, where its long tail is the strange one.
_STRETCH = 0.75
# In sds of the joint surprise: how softly the larger of the two is taken.
_SOFTNESS = 1.3
_CELL_GAIN = 3.0
_CELL_HANDICAP = 5.0
_CELL_DECIDED = 3.5


class Panel(Frozen):
    """Mixtures that judge rows together."""

    members: MixtureStack
    votes: Floats
    """(g,): each member's weight."""
    level_starts: Integers
    populations: MixtureStack
    """Independent normals for each population. The marginal surprise is half the squared distance to the nearest."""
    offset: float = 0.0
    """Evens out the panels of different folds."""

    def surprises(self, encoding: Encoding, values: Array) -> Floats:
        """(n, 3): joint, marginal and worst cell."""
        xp, (numbers, levels) = kernels.namespace(values), encoding.encode(values)
        surprises = np.empty((3, len(values))).T
        surprises[:, ::2] = kernels.to_host(kernels.on(values).surprises(numbers, self._jury, levels))
        surprises[:, 0] += self.offset
        distances = kernels.on(values).squared_distances(numbers, self.populations.components)
        surprises[:, 1] = kernels.to_host(xp.amin(distances, 1)) / 2
        if len(encoding.scales.bent):
            stretch = encoding.scales.log_stretch(encoding.numbers_in(values)).sum(1)
            surprises[:, :2] += _STRETCH * kernels.to_host(stretch)[:, None]
        return surprises

    @cached_property
    def _jury(self) -> Jury:
        members, starts = self.members.components, self.level_starts
        drops = np.empty((0, len(members.means)))
        if members.log_levels is not None:
            drops = np.maximum.reduceat(members.log_levels, starts[:-1]).repeat(np.diff(starts), 0) - members.log_levels
        return Jury(members, self.votes, np.ascontiguousarray(drops))


class Yardstick(Frozen):
    """Turns the three surprises of a row, whatever cells it lacks, into one on the scale of a complete row's."""

    pooled: Floats
    """(p, p): a covariance whose conditional entropies carry the interplay between missing numbers."""
    costs: Floats
    """(m + 1, 3): what else each modelled column adds to the surprises, then a term in the squared count missing."""
    centres: Floats
    """(3,): the mean surprises of a complete row."""
    spreads: Floats
    """(3,): their sds."""
    powers: Floats
    """(3,): the sds shrink with this power of the share of a row's cells that are filled."""
    marginal_weight: float = 1.0

    def measure(self, surprises: Floats, encoding: Encoding, missing: Booleans | None) -> Floats:
        """(n,), and minus infinity for a row with nothing to judge. `missing` is (n, d), or None if nothing is."""
        deviates = (surprises - self.centres) / self.spreads
        rows = np.empty(0, int) if missing is None else np.flatnonzero(missing[:, encoding.modelled].any(axis=1))
        if missing is not None and len(rows):
            deviates[rows] = self._completed(surprises[rows], encoding, missing[rows])
        deviates /= _SOFTNESS
        # Where the marginal surprise varies less than the joint one it says little that is new.
        deviates[:, 1] *= self.marginal_weight * min(1, self.spreads[1] / self.spreads[0])
        # Some cell is always the worst, so it has no say until it is extreme, and then it decides.
        cell = _CELL_GAIN * deviates[:, 2] - _CELL_HANDICAP
        deviates[:, 2] = np.minimum(cell, _CELL_DECIDED + (cell - _CELL_DECIDED) / _CELL_GAIN)
        return kernels.on(deviates).logsumexp(deviates)

    def restored(self, surprises: Floats, encoding: Encoding, missing: Booleans) -> Floats:
        """With the mean surprises of the missing cells added back."""
        at_mean = np.where(encoding.missing_numbers(missing), np.nan, 0.0)
        restored = surprises + gap_terms(missing[:, encoding.modelled]) @ self.costs
        restored[:, 0] += kernels.on(at_mean).log_mixtures(at_mean, self._gaussian)[:, 0] - self._gaussian.log_constants
        return restored

    def _completed(self, surprises: Floats, encoding: Encoding, missing: Booleans) -> Floats:
        """Deviates with the spread and skew of a complete row's, through the cube root that makes a gamma normal."""
        whole, observed = len(encoding.modelled) / 2, (~missing[:, encoding.modelled]).sum(axis=1, keepdims=True) / 2
        shape = np.maximum(observed, 0.5)
        deviates = (self.restored(surprises, encoding, missing) - self.centres) / self.spreads
        deviates /= (shape / whole) ** self.powers
        normal = (np.cbrt(1 + deviates[:, :2] / np.sqrt(shape)) - 1 + 1 / (9 * shape)) * np.sqrt(shape)
        deviates[:, :2] = np.sqrt(whole) * ((1 - 1 / (9 * whole) + normal / np.sqrt(whole)) ** 3 - 1)
        return np.where(observed > 0, deviates, -np.inf)

    @cached_property
    def _gaussian(self) -> Components:
        return single(self.pooled).components


def gap_terms(missing: Booleans) -> Floats:
    """What `Yardstick.costs` multiplies, from the missing cells of the modelled columns."""
    return np.column_stack([missing, missing.sum(axis=1) ** 2 / max(1, missing.shape[1])])


class Tail(Frozen):
    """From a measure of strangeness to minus the log of its tail probability: straight between knots and beyond."""

    knots: Floats
    scores: Floats
    freedom: float | None = None
    """Past the bulk, scores grow more slowly the fewer rows the model rests on, as Student's t has wider tails."""

    def score(self, measure: Floats) -> Floats:
        slope = (self.scores[-1] - self.scores[-2]) / (self.knots[-1] - self.knots[-2])
        score = np.interp(measure, self.knots, self.scores) + slope * (measure - self.knots[-1]).clip(0)
        for start, freedom in () if self.freedom is None else ((_BULK, self.freedom), (_FAR, _FAR_FREEDOM)):
            beyond = np.flatnonzero(score > start)
            score[beyond] = start + freedom * np.log1p((score[beyond] - start) / freedom)
        return score


class Rarities(Frozen):
    """Scores for cells that are remarkable by themselves, however ordinary the rest of their row."""

    levels: Floats
    """(L,): for each level, from how few rows hold a level as rare."""
    novelties: Floats
    """(d,): for a value that the column has not held: a new level, a broken constant or a stray word."""
    closed_sets: Floats
    """(p, a): the only values that a number takes, then NaN. All NaN for one that takes many."""
    fences: Floats
    """(p, 2): the ends that a number does not pass, or infinities."""
    slip: float
    """For a number outside its closed set or its fences, or a row that breaks one of the table's rules."""

    def row_scores(self, cell_scores: Floats, rules: Rules, broken: Booleans) -> Floats:
        """A sum is borne out by every digit of every row, so a break in one counts double."""
        per_rule = self.slip * np.repeat([1, 2], [len(rules.lookups.keys), len(rules.sums.totals)])
        return np.hstack([cell_scores, broken * per_rule]).max(axis=1, initial=0)

    def cell_scores(self, encoding: Encoding, values: Array) -> tuple[list[int], Floats]:
        """The columns that can hold such a cell, and a score for each of their cells."""
        constants, broken = encoding.broken_constants(values)
        codes = kernels.to_host(values[:, encoding.category_columns.tolist()]) + encoding.level_starts[:-1]
        rare = np.append(self.levels, 0)[np.nan_to_num(codes, nan=-1).astype(int)]
        limited, outside = self.slips(encoding, values)
        columns = [*constants, *encoding.category_columns, *limited]
        return columns, np.hstack([broken * self.novelties[constants], rare, outside * self.slip])

    def slips(self, encoding: Encoding, values: Array) -> tuple[Integers, Booleans]:
        """The numbers that have a closed set or a fence, and which of their cells lie outside."""
        limited = ~np.isnan(self.closed_sets[:, 0]) | np.isfinite(self.fences).any(axis=1)
        cells = kernels.to_host(values[:, encoding.number_columns[limited].tolist()])
        (low, high), sets = self.fences[limited].T, self.closed_sets[limited]
        outside = (cells < low) | (cells > high) | (~np.isnan(cells) & ~np.isnan(sets[:, 0]))
        for allowed in (*sets.T, *np.where(np.isfinite(self.fences), self.fences, np.nan)[limited].T):
            outside &= ~same_value(cells, allowed)
        return encoding.number_columns[limited], outside


class Scorer(Frozen):
    panel: Panel
    yardstick: Yardstick
    tail: Tail
    rarities: Rarities

    def joint_scores(self, encoding: Encoding, values: Array, complete: bool = False) -> Floats:
        """(n,): before the rarities of single cells."""
        missing = None if complete else kernels.to_host(kernels.namespace(values).isnan(values))
        surprises = self.panel.surprises(encoding, values)
        return self.tail.score(self.yardstick.measure(surprises, encoding, missing))
