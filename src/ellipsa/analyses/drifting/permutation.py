"""One permutation test over all the contrasts: how often does a random split show as strong a sign as the true one?"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ellipsa.analyses.drifting.contrasts import NOBODY, Contrast, CountContrasts, MomentContrasts
from ellipsa.analyses.drifting.pooling import Pool
from ellipsa.arrays import Booleans, Floats
from ellipsa.progress import Reporter

# How the chance of a false alarm is shared among the kinds of change that a table can show, and then evenly within
# each kind. Shares get most, since a yes or no says less about a row than a number does.
_KIND_WEIGHTS = {"mean": 2, "spread": 1, "shape": 1, "shares": 20, "missing": 8, "dependence": 2, "relation": 1}
_MOST_CLAIMS = 3
_CALIBRATING_SPLITS = 400
# A p-value that is above this after the first splits is left as it is. That keeps it valid at every level.
_FIRST_SPLITS, _CLEARLY_NOTHING = 499, 0.05
# A sum of squares that move together has a longer far tail than its calibrating splits show.
_GROUP_TAIL = 1.25
# A mean square is 1, give or take this much.
_CHANCE_INFLATION = 0.25
_CLEAR_SQUARE = 3.5**2
_TIE_BREAKER = 0.01
_CELLS_AT_ONCE = 2**15
# Splits that give the same sums may differ by rounding.
_TIE = 1e-6


class PermutationResult(NamedTuple):
    p_value: float
    column_p_values: Floats
    """(d,): each column's strongest sign, against the strongest of all in random splits."""
    strongest: list[Contrast | None]
    """For each column."""


class _Evidence:
    """For each contrast, and for sums of their squares, about minus the log of its weighted p-value."""

    def __init__(self, pool: Pool, rng: np.random.Generator) -> None:
        self._moments, self._counts = MomentContrasts(pool), CountContrasts(pool)
        self.contrasts = [*self._moments.contrasts, *self._counts.contrasts]
        self.at_once = max(64, _CELLS_AT_ONCE // max(len(self.contrasts), pool.splits.n_bundles))
        # Scales come from splits of their own, so that they favour neither the true split nor the random ones.
        splits = pool.splits.random(_CALIBRATING_SPLITS, rng)
        parts = np.array_split(splits, 1 + len(splits) // self.at_once)
        self._moment_scale = _Scale.of(np.hstack([self._moments.deviates(part) for part in parts]))
        # Where the tables differ, so do their bundles, and random splits of them give larger squares.
        mean_squares = np.hstack([self._counts.squares(part) for part in parts]).mean(axis=1, keepdims=True)
        self._inflations = (mean_squares - _CHANCE_INFLATION).clip(1)
        groups, blamed = _groups(self.contrasts)
        self._membership = _membership(groups, len(self.contrasts))
        self._group_scale = _Scale.of(np.hstack([self._grouped(self.squares(part)) for part in parts]))
        self._log_weights = np.concatenate([_log_weights(self.contrasts), _log_weights(blamed)])[:, None]
        self.contrasts += blamed

    def squares(self, splits: Floats) -> Floats:
        """(single contrasts, splits): squared deviates."""
        moments = self._moment_scale(self._moments.deviates(splits))
        return np.vstack([moments**2, self._counts.squares(splits) / self._inflations])

    def weigh(self, squares: Floats) -> Floats:
        """(contrasts, splits). A trace of the mean square keeps counts, which take few values, from making ties."""
        evidence = np.vstack([squares, (self._group_scale(self._grouped(squares)).clip(0) / _GROUP_TAIL) ** 2])
        evidence += _TIE_BREAKER * squares.sum(axis=0) / max(1, len(squares))
        return evidence / 2 + self._log_weights

    def _grouped(self, squares: Floats) -> Floats:
        """The fourth root of a sum of squares is close to normal."""
        return np.sqrt(np.sqrt(self._membership @ squares))


class _Scale(NamedTuple):
    centres: Floats
    spreads: Floats

    @classmethod
    def of(cls, draws: Floats) -> "_Scale":
        """The spread is widened for heavy tails, which would otherwise drown the other contrasts."""
        centres = draws.mean(axis=1, keepdims=True)
        squares = (draws - centres) ** 2
        second, sixth = (each.mean(axis=1, keepdims=True) for each in (squares, squares * squares * squares))
        variances = np.maximum(second, np.cbrt(sixth / 15))
        return cls(centres, np.sqrt(variances).clip(_TIE))

    def __call__(self, draws: Floats) -> Floats:
        return (draws - self.centres) / self.spreads


def permutation_test(pool: Pool, permutations: int, rng: np.random.Generator, report: Reporter) -> PermutationResult:
    evidence = _Evidence(pool, rng)
    signs, strongest = _signs(evidence, pool)
    done, matched = 0, np.zeros(len(signs))
    for total in (min(_FIRST_SPLITS, permutations), permutations):
        while done < total:
            report("Shuffling rows between the tables", done, permutations)
            splits = pool.splits.random(min(evidence.at_once, total - done), rng)
            peaks = evidence.weigh(evidence.squares(splits)).max(axis=0, initial=-np.inf)
            matched += (peaks[:, None] >= signs - _TIE).sum(axis=0)
            done += len(peaks)
        p_values = (1 + matched) / (1 + done)
        if p_values[NOBODY] > _CLEARLY_NOTHING:
            break
    return PermutationResult(
        float(p_values[NOBODY]), p_values[:NOBODY], list(map(strongest.get, range(len(pool.columns))))
    )


def _signs(evidence: _Evidence, pool: Pool) -> tuple[Floats, dict[int, Contrast]]:
    """The true split's strongest evidence against each column and, last, against any; and the contrast behind each."""
    squares = evidence.squares(pool.splits.true)[:, 0]
    hubs, explained = _hubs(evidence.contrasts, squares)
    whole, rest = evidence.weigh(np.column_stack([squares, np.where(explained, squares.clip(max=1), squares)])).T
    signs, strongest = np.full(len(pool.columns) + 1, -np.inf), {}
    for position, contrast in enumerate(evidence.contrasts):
        for column in _blamed(contrast):
            sign = (whole if column in hubs else rest)[position]
            if sign > signs[column]:
                signs[column], strongest[column] = sign, contrast
    bent = {column for column, contrast in strongest.items() if contrast.change == "dependence"}
    # A column whose own values have clearly changed is told by that, though it bends its dependences still more.
    for position in np.argsort(whole[: len(squares)]):
        contrast = evidence.contrasts[position]
        own = contrast.change != "dependence" and contrast.column != NOBODY
        if own and squares[position] > 4 * _CLEAR_SQUARE and contrast.column in bent:
            strongest[contrast.column] = contrast
    signs[NOBODY] = whole.max(initial=-np.inf)
    return signs, strongest


def _hubs(contrasts: list[Contrast], squares: Floats) -> tuple[set[int], Booleans]:
    """Columns that explain a changed dependence by themselves, and the contrasts for which partners are not blamed.

    They are those that changed with several partners, or whose own ranks moved, which bends every correlation a little.
    """
    pairs = {
        position: {*_blamed(each)} for position, each in enumerate(contrasts[: len(squares)]) if len(_blamed(each)) == 2
    }
    changed = {frozenset(pair) for position, pair in pairs.items() if squares[position] > _CLEAR_SQUARE}
    moved = (each for each, square in zip(contrasts, squares, strict=False) if square > 4 * _CLEAR_SQUARE)
    hubs = {each.column for each in moved if each.change in ("mean", "spread")}
    while partners := Counter(column for pair in changed if not pair & hubs for column in pair):
        most = max(partners.values())
        if most < 2:
            break
        hubs |= {column for column, count in partners.items() if count == most}
    explained = np.zeros(len(squares), bool)
    explained[[position for position, pair in pairs.items() if pair & hubs]] = True
    return hubs, explained


def _blamed(contrast: Contrast) -> tuple[int, ...]:
    return (contrast.column, contrast.other) if contrast.change == "dependence" else (contrast.column,)


def _groups(contrasts: list[Contrast]) -> tuple[list[list[int]], list[Contrast]]:
    """Contrasts whose small changes add up: those of one kind within a column, and over the whole table."""
    groups: dict[Contrast, list[int]] = {}
    for position, contrast in enumerate(contrasts):
        if contrast.column != NOBODY:
            for column in (*_blamed(contrast), NOBODY):
                groups.setdefault(Contrast(contrast.change, column), []).append(position)
    groups = {blamed: members for blamed, members in groups.items() if len(members) > 3}
    return list(groups.values()), list(groups)


def _membership(groups: list[list[int]], width: int) -> Any:
    """(groups, contrasts): sparse, and 1 where a contrast belongs."""
    from scipy.sparse import csr_array

    members = np.array([member for group in groups for member in group], np.intp)
    return csr_array((np.ones(len(members)), members, np.cumsum([0, *map(len, groups)])), (len(groups), width))


def _log_weights(contrasts: list[Contrast]) -> Floats:
    """Each kind's weight is shared evenly among its contrasts, but a column of many levels counts for only a few."""
    keys = [
        ("relation", NOBODY) if column == NOBODY else (change, NOBODY if change == "dependence" else column)
        for change, column, _ in contrasts
    ]
    in_column = Counter(keys)
    claims = {key: min(count, _MOST_CLAIMS) for key, count in in_column.items()}
    in_kind = Counter(kind for (kind, _), count in claims.items() for _ in range(count))
    return np.log([_KIND_WEIGHTS[key[0]] * claims[key] / in_kind[key[0]] / in_column[key] for key in keys])
