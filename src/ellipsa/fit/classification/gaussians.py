"""Candidates with one Gaussian per class: full, tied or diagonal, plain or shrunk."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.stack import MixtureStack
from ellipsa.fit.classification.folds import Family, Folds
from ellipsa.fit.classification.summary import ClassSummary, diagonals
from ellipsa.kernels.cpu.factors import whiteners_of
from ellipsa.kernels.cpu.mixtures import log_joints
from ellipsa.kernels.interface import Components
from ellipsa.linalg.shrinkage import shrunk

_CAUTION = 4
_LEAST_POOLING = 1e-6
_LEAST_SHRINKAGE = 1e-9
# A covariance is singular when a column keeps under this share of its variance, given the earlier ones.
_SINGULAR = 1e-11
_BATCH_ENTRIES = 2**21


class Amounts(NamedTuple):
    """Friedman's (1989) two ways to regularise, each a share from 0 to 1."""

    pooling: float
    """From a class's own covariance towards the one that all share."""
    shrinkage: float
    """From its correlations towards none."""

    def __str__(self) -> str:
        return "".join(f", {share:.0%} {word}" for share, word in zip(self, ("pooled", "shrunk"), strict=True) if share)


_AMOUNTS = {
    "full": [Amounts(*pair) for pair in product((0, 0.25, 0.6), (0, 0.03, 0.2, 0.6))],
    "tied": [Amounts(1, shrinkage) for shrinkage in (0, 0.03, 0.2, 0.6)],
    "diagonal": [Amounts(pooling, 0) for pooling in (0, 0.25, 0.6, 1)],
}
_NAMED_AMOUNTS = {
    shape: {shape + str(each._replace(pooling=0) if shape == "tied" else each): each for each in amounts}
    for shape, amounts in _AMOUNTS.items()
}


def regularised(summary: ClassSummary, amounts: Sequence[Amounts], caution: float = _CAUTION) -> Floats:
    """(M, K, ...) covariances of full rank, or (M, 1, ...) where every one is fully pooled.

    Whatever the amounts, a class is pooled by at least (d / (d + its rows)) ** caution, and the shared covariance is
    shrunk likewise. That is next to nothing with rows to spare, and everything for a class of one row.
    """
    rows = summary.counts * summary.worth
    freedom = np.maximum(rows - 1, 0)
    divisors = np.maximum(freedom, rows / 2) / summary.worth
    pooled = summary.squares.sum(axis=0, keepdims=True) / divisors[freedom > 0].sum().clip(divisors.min())
    pooled = _towards_diagonal(pooled, _shortfall(summary, freedom.sum()) ** caution)
    pooling, shrinkage = map(np.array, zip(*amounts, strict=True))
    to_entries = (..., *[None] * (summary.squares.ndim - 1))
    if pooling.min() == 1:
        covariances = np.repeat(pooled[None], len(amounts), axis=0)
    else:
        shares = np.maximum(pooling[:, None], _least_pooling(summary, caution))[to_entries]
        covariances = (1 - shares) * (summary.squares / divisors[to_entries]) + shares * pooled
    end_to_end = covariances.reshape(-1, *covariances.shape[2:])
    shares = np.maximum(shrinkage, _LEAST_SHRINKAGE).repeat(covariances.shape[1])
    _open_flat_columns(_towards_diagonal(end_to_end, shares[:, None, None]), summary)
    return end_to_end.reshape(covariances.shape)


def _least_pooling(summary: ClassSummary, caution: float = _CAUTION) -> Floats:
    freedom = np.maximum(summary.counts * summary.worth - 1, 0)
    return np.maximum(_shortfall(summary, freedom) ** caution, _LEAST_POOLING)


def _shortfall(summary: ClassSummary, freedom: Floats) -> Floats:
    """From 1 with no degrees of freedom, towards 0 with many more than a covariance needs."""
    return summary.rows_needed / (summary.rows_needed + freedom)


def cautious(summary: ClassSummary) -> Floats:
    """Covariances that are sound for any table without tuning, as if d more rows had pooled and uncorrelated cells."""
    return regularised(summary, [Amounts(0, 0)], caution=1)[0]


def _towards_diagonal(covariances: Floats, share: Floats | float) -> Floats:
    if covariances.ndim == 3:
        diagonal = diagonals(covariances)
        variances = diagonal.copy()
        covariances *= 1 - share
        diagonal[:] = variances
    return covariances


def _open_flat_columns(covariances: Floats, summary: ClassSummary) -> None:
    """A column that varies within no class gets the same small variance in each, the smaller the more rows show it."""
    if summary.flat.any():
        covariances[:, summary.flat] = covariances[..., summary.flat] = 0
        freedom = max(0, summary.counts.sum() * summary.worth - len(summary.counts))
        variances = summary.spread * max(_LEAST_POOLING, (1 + freedom) ** -4)
        # The stand-in column of a table without numbers gets a density of one.
        diagonals(covariances)[:, summary.flat] = np.where(summary.spread > 0, variances, 0.5 / math.pi)[summary.flat]


def plain(summary: ClassSummary, estimator: str, tied: bool) -> Floats:
    """(K, ...) or (1, ...) covariances by a textbook estimator. One that is singular is regularised instead."""
    freedom, squares = summary.counts - (estimator != "mle"), summary.squares
    rows = summary.counts * summary.worth - 1
    if tied:
        freedom, rows, squares = (each.sum(axis=0, keepdims=True) for each in (freedom, rows, squares))
    covariances = (squares.T / np.where(freedom > 0, freedom, np.inf)).T.copy()
    _open_flat_columns(covariances, summary)
    if summary.diagonal:
        sound = covariances > _SINGULAR * covariances.max(axis=0)
    else:
        if estimator == "shrunk":
            covariances = np.array([shrunk(*pair) for pair in zip(covariances, freedom, strict=True)])
        variances = diagonals(covariances)
        sound = (variances > _SINGULAR * variances.max(axis=0)).all(axis=1)
        kept = whiteners_of(covariances[sound]).diagonal(axis1=1, axis2=2) ** -2
        sound[sound] = (kept > _SINGULAR * variances[sound]).all(axis=1)
        if summary.working is not None and estimator != "shrunk":  # EM hides a lack of rows
            sound &= rows >= len(summary.spread)
    if not sound.all():
        covariances[~sound] = regularised(summary, [Amounts(float(tied), 0)])[0][~sound]
    return covariances


class Gaussians(Family):
    """Candidates of one shape whose covariances follow from a summary, so that holding rows out is a subtraction.

    The estimator "auto" gives one for each of several amounts of regularisation.
    """

    def __init__(self, summary: ClassSummary, shape: str, estimator: str) -> None:
        self._summary = summary.on_diagonal() if shape == "diagonal" else summary
        self._estimator, self._tied = estimator, shape == "tied"
        if estimator == "auto":
            # An amount that every class gets anyway would only repeat the candidate with none.
            least = _least_pooling(self._summary).min()
            kept = {name: each for name, each in _NAMED_AMOUNTS[shape].items() if not 0 < each.pooling < least}
            self.names, self._amounts = list(kept), list(kept.values())
        else:
            self._amounts, self.names = [Amounts(self._tied, 0)], [f"{shape}, {estimator}"]

    def shares_covariance(self, index: int) -> bool:
        return self._amounts[index].pooling > 0.5

    def _estimate(self, summary: ClassSummary, some: slice) -> Floats:
        if self._estimator == "auto":
            return regularised(summary, self._amounts[some])
        return plain(summary, self._estimator, self._tied)[None]

    def member(self, index: int) -> MixtureStack:
        return self._summary.stack(self._estimate(self._summary, slice(index, index + 1))[0])

    def held_out(self, folds: Folds) -> Floats:
        n_classes = len(self._summary.counts)
        logs = np.zeros((len(self.names), len(folds.weights), n_classes))
        batch = max(1, _BATCH_ENTRIES // self._summary.squares.size)
        for rows in folds.held:
            rest, cells = self._summary.without(folds, rows), folds.cells.take(rows)
            for first in range(0, len(self.names), batch):
                some = slice(first, first + batch)
                side_by_side = log_joints(cells.numbers, _components(rest, self._estimate(rest, some)), cells.levels)
                logs[some, rows] = side_by_side.reshape(len(rows), -1, n_classes).swapaxes(0, 1)
        return logs


def _components(summary: ClassSummary, covariances: Floats) -> Components:
    """m candidates' Gaussians end to end. A shared covariance is factored once."""
    count, n_classes = len(covariances), len(summary.counts)
    flat = covariances.reshape(-1, *covariances.shape[2:])
    whiteners = flat**-0.5 if summary.diagonal else whiteners_of(flat)
    if covariances.shape[1] < n_classes:
        whiteners = np.repeat(whiteners, n_classes, axis=0)
    log_levels = None if summary.level_shares is None else np.tile(np.log(summary.level_shares), count)
    return Components(np.zeros(count * n_classes), np.tile(summary.means, (count, 1)), whiteners, None, log_levels)
