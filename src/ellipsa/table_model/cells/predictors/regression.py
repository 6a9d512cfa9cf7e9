"""A number's normal score, regressed on other columns' scores, on its groups' means and on its neighbours in time.

The residual is a scale mixture of normals, whose width follows the group's and the neighbours' own spread.
"""

from dataclasses import replace
from functools import reduce
from typing import ClassVar, NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.consistency import require
from ellipsa.kernels.cpu.combinations import combination, gap_patterns
from ellipsa.kernels.cpu.copulas import copula_ratios
from ellipsa.kernels.cpu.counting import grouped_grams, mean_gains
from ellipsa.table_model.cells.contexts import EncodedRows, Grouping, without_gaps
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.predictors.base import Conditional, Evidence, Predictor, Target, Wording, listed
from ellipsa.table_model.cells.predictors.group_means import GroupMeans, fit_group_means, slopes_within
from ellipsa.table_model.cells.predictors.mixing import mixing_weights
from ellipsa.table_model.cells.predictors.selection import forward_selection
from ellipsa.table_model.cells.predictors.series import AROUND, BESIDE, SWING
from ellipsa.table_model.cells.values import Guesses, Values

_MOST_COLUMNS, _MOST_GROUPINGS = 16, 3
# The widths of the residual's normals, over its root mean square.
_SCALES = np.array([0.1, 0.35, 0.7, 1.1, 2.0, 4.5])
# An input must take this share of what is left unexplained, and as much as the best of many would by chance.
_LEAST_SHARE, _CHANCE_GAIN = 0.01, 14.0
# A grouping costs more to work out than a column does.
_LEAST_GROUP_SHARE = 0.025
# A row that is in its group's mean should fit better for it, and never worse by more than this.
_LEAK = 1.05
# The narrowest that a residual may be, in normal scores. Exact relations are left to keys and formulas.
_NARROWEST = 0.004
# A row lacks the chief input if its gaps make its residual this many times the usual one, and half of the variance.
_LACKING, _UNEXPLAINED = 3.0, 0.7
# Scores within this many residuals of the prediction are called likely, which is about 95% of them.
_LIKELY = 2.0


class KnownMeans(NamedTuple):
    means: Floats
    spreads: Floats


class Design(NamedTuple):
    """The inputs of a regression in some rows, after its constant. NaN is a gap."""

    matrix: Floats
    lines: Integers
    """The columns, as lines of `matrix`."""
    extras: Floats
    """Means of groups, and then of neighbours."""

    @classmethod
    def of(cls, rows: EncodedRows, column: int, columns: Integers, groups: list, series: bool) -> "Design":
        extras = [means for means, _, _ in groups]
        extras += [rows.neighbours[column][each] for each in (AROUND, BESIDE) if series]
        return cls(rows.inputs(columns), columns, np.array(extras).reshape(len(extras), len(rows)))

    def take(self, rows: Integers) -> "Design":
        """Of ascending rows."""
        picks = slice(len(rows)) if rows[-1] < len(rows) else rows
        lines = np.array([self.matrix[at, picks] for at in self.lines.tolist()]).reshape(-1, len(rows))
        return Design(lines, np.arange(len(lines)), np.ascontiguousarray(self.extras[:, picks]))

    def filled(self, *more: Floats) -> Floats:
        """(terms, rows) of a design that was taken, with 0 for a gap."""
        return without_gaps(np.vstack([np.ones(self.matrix.shape[1]), self.matrix, self.extras, *more]))


class Regression(Predictor):
    columns: Integers
    group_means: tuple[GroupMeans, ...]
    series: tuple[int, ...]
    """The columns that place a row among its neighbours, if those are inputs."""
    patterns: Integers
    """Which inputs some fitted rows had, a bit for each."""
    grams: Floats
    """For each pattern, the products of a constant, the inputs and the score."""
    widening: Floats
    """The log of the residual's width, as a linear function of `_spread_inputs`."""
    scales: Floats
    weights: Floats
    """Of each scale, and last of the column's own distribution."""
    chief: tuple[int, ...]
    """The columns behind the input that explains most."""
    lead: str
    """What that input is: a "column", a "key" or a "series"."""
    usual: float = 1.0
    """The residual that 19 in 20 fitted rows keep within, from which `widening` and `weights` are learnt."""

    SAVED: ClassVar = {
        "columns": (Integers, "c"),
        "group_means": tuple[GroupMeans, ...],
        "series": tuple[int, ...],
        "patterns": (Integers, "p"),
        "grams": (Floats, "pkk"),
        "widening": (Floats, "6"),
        "scales": (Floats, "s"),
        "weights": (Floats, "w"),
        "chief": tuple[int, ...],
        "lead": str,
        "usual": float,
    }

    def check(self) -> None:
        width = len(self.columns) + len(self.group_means) + 2 * bool(self.series) + 2
        require(self.grams.shape[1] == width and len(self.weights) == len(self.scales) + 1, "a regression is misshapen")

    @property
    def inputs(self) -> tuple[int, ...]:
        grouped = [at for means in self.group_means for at in (*means.grouping.columns, *means.columns.tolist())]
        return tuple(dict.fromkeys([*self.chief, *self.series, *self.columns.tolist(), *grouped]))

    def prepare(self, earlier: Conditional) -> KnownMeans:
        rows, column = earlier.rows, earlier.column
        groups = [means.of(rows, column) for means in self.group_means]
        means, spreads = self.predicted(Design.of(rows, column, self.columns, groups, bool(self.series)))
        return self.widened(means, spreads, _spread_inputs(rows, column, groups, bool(self.series), means))

    def predicted(self, design: Design) -> KnownMeans:
        """A row with gaps gets the regression on the inputs that it has, from all fitted rows that had those."""
        patterns, which = gap_patterns(*design)
        size = self.grams.shape[1] - 1
        grams = ((patterns[:, None] & ~self.patterns == 0) @ self.grams.reshape(len(self.grams), -1)).reshape(
            -1, size + 1, size + 1
        )
        has = (patterns[:, None] >> np.arange(size)) & 1
        n, n_inputs = grams[:, 0, 0], has.sum(axis=1)
        enough = n > 2 * n_inputs + 2
        has = has * enough[:, None]
        # One row's worth of prior at most, and less where rows abound, keeps copies of a column solvable.
        ridge = np.eye(size) * (1 - has + np.minimum(1, 10 / (n + 1))[:, None] / 10)[:, None]
        crossed = grams[:, :-1, -1] * has
        slopes = np.linalg.solve(grams[:, :-1, :-1] * has[:, None] * has[:, :, None] + ridge, crossed[..., None])[
            ..., 0
        ]
        left = np.maximum(grams[:, -1, -1] - (slopes * crossed).sum(axis=1), 0)
        freedom = np.maximum(n - n_inputs, 1)
        spreads = np.where(enough, np.sqrt(left / freedom * (1 + 2 * n_inputs / freedom)), 1)
        return KnownMeans(combination(*design, slopes, which), np.maximum(spreads, _NARROWEST).take(which))

    def widened(self, means: Floats, spreads: Floats, inputs: Floats) -> KnownMeans:
        factors = np.exp(np.clip(self.widening @ inputs, -2.5, 2.5))
        if len(self.weights) and (lacking := self.lacking(spreads)).any():
            # A row without the chief input has nothing of the sharp peak that others have, so its normals are widened.
            factors[lacking] = np.exp(-self.weights[:-1] @ np.log(self.scales) / self.weights[:-1].sum())
        return KnownMeans(means, np.maximum(spreads * factors, _NARROWEST))

    def lacking(self, spreads: Floats) -> Booleans:
        return spreads > max(_LACKING * self.usual, _UNEXPLAINED)

    def update(self, known: KnownMeans, values: Values, chances: Floats) -> Floats:
        means, spreads = (each.take(values.rows) for each in known)
        ratios = copula_ratios(values.low, values.high, means, spreads, self.scales, self.weights[:-1])[0]
        return np.minimum(chances * (ratios + self.weights[-1]), 1)

    def guesses(self, known: KnownMeans, earlier: Conditional) -> list[Guesses]:
        assert isinstance(earlier.marginal, Numbers)
        return [Guesses(np.arange(len(known.means)), earlier.marginal.at_scores(known.means))]

    def explain(self, known: KnownMeans, earlier: Conditional, wording: Wording) -> list[Evidence]:
        assert isinstance(earlier.marginal, Numbers)
        ends = (np.clip(known.means + side * _LIKELY * np.minimum(known.spreads, 1), -3, 9) for side in (-1, 1))
        low, high = (wording.spell(earlier.column, end) for end in earlier.marginal.between_scores(*ends))
        names = [wording.names[at] for at in self.chief]
        source = {
            "series": "the rows just before and after it in time point to",
            "key": f"rows with this {listed(names)} have",
        }.get(self.lead, f"rows with a similar {listed(names)} have")
        # A row that is alone in its group is judged by its other cells.
        alone = np.zeros(len(low), bool)
        for means in (each for each in self.group_means if set(each.grouping.columns) <= set(self.chief)):
            alone |= np.isnan(means.of(earlier.rows, earlier.column)[0])
        alone |= np.isnan(earlier.rows.neighbours[earlier.column]).all(axis=0) if self.lead == "series" else False
        clauses = [
            f"{'rows like it have' if each else source} {a}" + f" to {b}" * (a != b)
            for each, a, b in zip(alone, low, high, strict=True)
        ]
        return [
            Evidence("regression" if self.lead == "column" else self.lead, self.chief, clause) for clause in clauses
        ]


def fit(target: Target) -> None:
    search, rows, column = target.search, target.rows, target.column
    if not isinstance(target.marginal, Numbers):
        return
    scores = target.written.scores
    present = np.flatnonzero(~np.isnan(scores[: search.n]))
    if len(present) < 10:
        return
    least = max(_LEAST_SHARE, (_CHANCE_GAIN + np.log(len(search.marginals))) / len(present))
    place = search.numbers.index(column)
    picked, _ = forward_selection(search.products, place, _MOST_COLUMNS, least * len(present) / search.n)
    columns = np.array(search.numbers, np.int64)[picked]
    series = column in rows.neighbours and column not in target.series

    means: list[GroupMeans] = []
    groups: list[tuple[Floats, ...]] = []
    wholes: list[tuple[Floats, ...]] = []
    contexts: list[tuple[int, bool]] = []
    options = search.contexts_near(column)
    tried = search.columns[options] == column

    observed, fixed = scores[present], Design.of(search.head, column, columns, [], series).take(present).filled()
    fixed_gram, fixed_crossed = fixed @ fixed.T, fixed @ observed

    def among(found: list[tuple[Floats, ...]]) -> Floats:
        return without_gaps(np.array([means[present] for means, _, _ in found]).reshape(-1, len(present)))

    def left_by(slopes: Floats, extras: Floats) -> Floats:
        return observed - slopes[: len(fixed)] @ fixed - slopes[len(fixed) :] @ extras

    def solved() -> tuple[Floats, Floats]:
        extras = among(groups)
        crossed = fixed @ extras.T
        gram = np.vstack([np.hstack([fixed_gram, crossed]), np.hstack([crossed.T, extras @ extras.T])])
        slopes = np.linalg.solve(gram + np.eye(len(gram)) / 100, np.append(fixed_crossed, extras @ observed))
        return slopes.astype(float), left_by(slopes.astype(float), extras)

    slopes, residuals = solved()

    def offer(*choice: tuple[int, bool]) -> bool:
        nonlocal slopes, residuals
        grouping, members = Grouping.of(rows, *choice)
        within = slopes_within(search.head, column, members[: search.n], columns)
        means.append(fit_group_means(rows, column, grouping, members, columns, within))
        groups.append(means[-1].of(rows, column, members))
        wholes.append(means[-1].of(search.as_new, column, members[: search.n]))
        new_slopes, left = solved()
        # Where groups are alike, the mean without a row gives that row away. Such a fit fails on the whole means.
        worst = max(_size(left), _size(left_by(new_slopes, among(wholes))))
        if gained := worst < (1 - least) * _size(residuals) and worst < _LEAK * _size(left):
            slopes, residuals = new_slopes, left
        else:
            del means[-1], groups[-1], wholes[-1]
        return gained

    least = max(least, _LEAST_GROUP_SHARE)
    for _ in range(_MOST_GROUPINGS):
        left, reach = np.full(search.n, np.nan), 3 * np.sqrt(np.mean(residuals**2))
        left[present] = np.clip(residuals, -reach, reach)
        gains = mean_gains(search.levels, options, left, search.n_levels) * ~tried
        if not gains.max(initial=0) > least * np.nansum(left**2):
            break
        tried[best := gains.argmax()] = True
        if offer(context := search.contexts[options[best]]):
            contexts.append(context)
    if len(contexts) > 1:
        offer(*contexts[:2])
    if len(slopes) > 1:
        _finish(target, Regression(columns, tuple(means), target.series * series, *_UNFITTED), groups, scores)


_UNFITTED = (np.zeros(0, np.int64), np.zeros((0, 0, 0)), np.zeros(6), _SCALES, np.zeros(0), (), "")


def _finish(target: Target, model: Regression, groups: list[tuple[Floats, ...]], scores: Floats) -> None:
    """Fit the slopes robustly, then the residual's width and its mixture."""
    rows, column, series = target.rows, target.column, bool(model.series)
    design = Design.of(rows, column, model.columns, groups, series)
    present = np.flatnonzero(~np.isnan(scores))[: 2 * len(target.picks)]
    inputs, observed = design.take(present), scores[present]
    patterns, which = gap_patterns(*inputs)
    filled, weights = inputs.filled(observed).T, np.ones(len(present))
    for _ in range(2):
        model = replace(model, patterns=patterns, grams=grouped_grams(filled, weights, which, len(patterns)))
        means, spreads = model.predicted(inputs)
        residuals = abs(observed - means) / spreads
        weights = np.minimum(1, (3 / np.maximum(residuals, 1)) ** 3)

    means, spreads = model.predicted(design)
    widths = _spread_inputs(rows, column, groups, series, means)
    terms = widths[:, present]
    # The log of the size of a standard normal, with a quarter added, has a mean of -0.11.
    widening = np.linalg.solve(terms @ terms.T + 20 * np.eye(len(terms)), terms @ (np.log(residuals + 0.25) + 0.11))
    model = replace(model, widening=widening.astype(float), usual=float(np.quantile(spreads[present], 0.95)))
    known, sample = model.widened(means, spreads, widths), target.sample
    ratios = copula_ratios(sample.low, sample.high, known.means[sample.rows], known.spreads[sample.rows], _SCALES)
    shares = mixing_weights(np.vstack([ratios, np.ones(len(sample.rows))]) * target.current, target.floor)
    # A true tail thins out steadily. Cells that lie beyond an empty stretch of it are left to the slips.
    shares[-1] = min(shares[-1], shares[-2] * min(shares[-2] / shares[-4], 1))
    model = replace(model, weights=shares, **_chief(model, filled))
    target.offer(model, model.widened(means, spreads, widths) if model.lacking(spreads).any() else known)


def _chief(model: Regression, filled: Floats) -> dict:
    sources: list[tuple[str, tuple[int, ...]]] = [("column", (at,)) for at in model.columns.tolist()]
    sources += [("column" if any(each.grouping.binned) else "key", each.grouping.columns) for each in model.group_means]
    sources += [("series", model.series)] * 2
    picked = forward_selection(filled[:, 1:].T @ filled[:, 1:], filled.shape[1] - 2, 2, 0.15)[0] or [0]
    lead, chief = sources[picked[0]]
    if lead == "column":
        chief = tuple(dict.fromkeys(at for pick in picked if sources[pick][0] != "series" for at in sources[pick][1]))
    return {"lead": lead, "chief": chief}


def _size(residuals: Floats) -> float:
    """Like a sum of squares, but one that a few errors do not rule."""
    return float(abs(residuals).sum() ** 2)


def _spread_inputs(rows: EncodedRows, column: int, groups: list, series: bool, means: Floats) -> Floats:
    inputs = np.zeros((6, len(rows)))
    inputs[0], inputs[1] = 1, np.clip(means, -2.5, 2.5)
    inputs[2] = inputs[1] ** 2
    if groups:
        inputs[3] = np.log(reduce(np.multiply, [spreads for _, spreads, _ in groups])) / len(groups)
        inputs[4] = 1 / np.sqrt(reduce(np.minimum, [sizes for _, _, sizes in groups]) + 1)
    if series:
        # A twentieth of the column's spread is about the step of its readings.
        inputs[5] = without_gaps(np.log(rows.neighbours[column][SWING] + 0.05) + 1.5)
    return inputs
