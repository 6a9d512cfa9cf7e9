"""A component of its own for each small group that is unlike the table, such as fifteen executives among the staff."""

from typing import NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.stack import MixtureStack
from ellipsa.table_model.filling.ensemble import FoldEnsemble
from ellipsa.table_model.mixture.density import Density
from ellipsa.table_model.mixture.encoding import Encoded

# EM finds a larger group by itself.
_MOST_ROWS, _MOST_GROUPS = 60, 40
# A group is tried if the mean of some column lies this many standard errors from the table's, and one sd.
_LEAST_ERRORS = 4.0
# The weight of the table's spread in that of a group, in rows.
_PRIOR_ROWS = 3.0
# What the other components keep of the group's label.
_LEFT = 1e-4


class _Group(NamedTuple):
    gain: float
    level: int
    rows: Integers
    component: MixtureStack


def with_small_groups(ensemble: FoldEnsemble, values: Floats, weights: Floats) -> FoldEnsemble:
    density = ensemble.density
    encoding, mixture = density.encoding, density.mixture
    if mixture.level_shares is None or not len(encoding.number_columns):
        return ensemble
    rows = encoding.encode(values)
    centre = mixture.weights @ mixture.means
    offsets = mixture.means - centre
    spread = np.tensordot(mixture.weights, mixture.covariances, 1) + (offsets.T * mixture.weights) @ offsets
    counts = np.bincount(rows.levels.ravel() + 1, minlength=len(mixture.level_shares) + 1)[1:]
    found = []
    for level in np.flatnonzero((counts > 1) & (counts <= min(_MOST_ROWS, len(values) / 10))).tolist():
        own = np.flatnonzero((rows.levels == level).any(axis=1))
        known = ~np.isnan(rows.numbers[own])
        sizes, cells = known.sum(axis=0), np.where(known, rows.numbers[own] - centre, 0)
        means = cells.sum(axis=0) / sizes.clip(1)
        squares = np.square((cells - means) * known).sum(axis=0) / spread.diagonal()
        variances = (squares + _PRIOR_ROWS) / ((sizes - 1).clip(0) + _PRIOR_ROWS)
        distances = means**2 / spread.diagonal()
        apart = (sizes > 1) & (distances > 1) & (distances * sizes > _LEAST_ERRORS**2 * variances)
        if apart.any():
            # Elsewhere the group is drawn towards the table, as far as its few rows leave room for chance.
            means *= np.where(apart, 1, sizes / (sizes + _PRIOR_ROWS))
            sds = np.sqrt(variances * (1 + 1 / sizes.clip(1)))
            group = MixtureStack(
                np.arange(2),
                np.ones(1),
                (centre + means)[None],
                ((spread - density.floor) * np.outer(sds, sds) + density.floor)[None],
            )
            if (gain := _gain(ensemble, group, rows.take(own), own, level)) > 0:
                found.append(_Group(gain, level, own, group))
    found = sorted(found, key=lambda each: -each.gain)[:_MOST_GROUPS]
    if not found:
        return ensemble
    density, *held_out = (_with_groups(each, found, rows, weights) for each in (density, *ensemble.held_out))
    return FoldEnsemble(density, ensemble.folds, held_out)


def _with_groups(density: Density, found: list[_Group], rows: Encoded, weights: Floats) -> Density:
    mixture, starts = density.mixture, density.encoding.level_starts
    assert mixture.level_shares is not None
    pooled = mixture.level_shares @ mixture.weights
    shares = np.hstack([mixture.level_shares, np.zeros((len(pooled), len(found)))])
    for at, (_, level, own, _) in enumerate(found, len(mixture.weights)):
        shares[:, at] = np.bincount(rows.levels[own].ravel() + 1, minlength=len(pooled) + 1)[1:] + pooled
        column = starts.searchsorted(level, "right")
        shares[starts[column - 1] : starts[column], at], shares[level, at] = _LEFT * pooled[level], 1
    shares[[level for _, level, _, _ in found], : len(mixture.weights)] *= _LEFT
    shares /= np.add.reduceat(shares, starts[:-1]).repeat(np.diff(starts), axis=0)
    added = np.array([weights[own].sum() / weights.sum() for _, _, own, _ in found])
    added /= max(1, 2 * added.sum())
    mixture = MixtureStack(
        np.array([0, shares.shape[1]]),
        np.append(mixture.weights * (1 - added.sum()), added),
        np.vstack([mixture.means, *(group.means for *_, group in found)]),
        np.vstack([mixture.covariances, *(group.covariances for *_, group in found)]),
        shares,
    )
    assert density.members is not None
    return density._replace(mixture=mixture, members=np.append(density.members, np.full(len(found), -1)))


def _gain(ensemble: FoldEnsemble, group: MixtureStack, rows: Encoded, positions: Integers, level: int) -> float:
    """In nats, for the group's numbers given its label, over members that did not see them."""
    numbers, folds = rows.numbers, ensemble.folds[positions]
    # Less a nat for each mean, since the group's own component has seen these rows (Akaike).
    gain = kernels.on(numbers).log_mixtures(numbers, group.components).sum() - numbers.shape[1]
    for fold in np.unique(folds):
        density, own = ensemble.held_out[fold], numbers[folds == fold]
        assert density.mixture.level_shares is not None
        gain -= density.log_densities(Encoded(own, np.full((len(own), 1), level))).sum()
        gain += len(own) * np.log(density.mixture.level_shares[level] @ density.mixture.weights)
    return float(gain)
