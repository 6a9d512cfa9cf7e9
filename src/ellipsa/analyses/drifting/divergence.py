"""KL(after || before): each column's own divergence, plus what the dependence between columns adds or takes away.

Every part is also computed for random splits of the pooled rows. Their mean is its small-sample bias, and their sd
says whether what remains stands out from chance.
"""

from typing import NamedTuple

import numpy as np

from ellipsa.analyses.drifting.pooling import Pool
from ellipsa.analyses.ranks import correlations
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.fit.covariance.gaussians import gaussian
from ellipsa.linalg.covariance import reciprocal

_SPLITS = 200
_JOINT_SPLITS = 32
_MOST_COORDINATES = 200
_FEWEST_CELLS = 10
_NOISE_SDS = 2.5
# A column is used as it is, rather than through its ranks, where neither table gives it heavier tails than this.
_HEAVIEST_KURTOSIS = 4.5
_FARTHEST = 1e6
# The share of its variance that each coordinate keeps to itself, so that duplicates have a finite divergence.
_RIDGE = 1e-6
_ROWS_PER_COORDINATE = 4
_ROWS_FOR_GAPS = 4000


class Divergence(NamedTuple):
    total: float
    by_column: Floats
    """(d,): the column's own divergence, plus that of its dependence on the others."""


def divergence(pool: Pool, rng: np.random.Generator) -> Divergence:
    splits = np.vstack([pool.splits.true, pool.splits.random(_SPLITS, rng)])
    coordinates, floors = _coordinates(pool)
    own = np.zeros(len(pool.columns))
    numeric: dict[int, int] = dict(zip(pool.owners[pool.numeric].tolist(), pool.numeric.tolist(), strict=True))
    for position, counts in enumerate(pool.counts):
        before, after = (1 - splits) @ counts, splits @ counts
        missing = _discrete_kl(*(np.column_stack([each[:, 0], each[:, 1:].sum(axis=1)]) for each in (before, after)))
        observed = _discrete_kl(before[:, 1:], after[:, 1:])
        if (place := numeric.get(position)) is not None:
            normal = _normal_kl(pool, coordinates[place], floors[place], splits)
            # Bins lose part of a change of mean or spread, and a normal misses a change of shape.
            excess = _excess(normal + _beyond_chance(observed - normal).clip(0))
        else:
            excess = _excess(observed)
        own[position] = _excess(missing) + excess * (1 - after[0, 0] / after[0].sum())

    interplay, dependence = _joint_parts(pool, coordinates, floors, splits[: 1 + _JOINT_SPLITS], rng)
    return Divergence(max(0.0, float(own.sum() + interplay)), own.clip(0) + dependence.clip(0))


def _excess(estimates: Floats) -> Floats:
    """The true split's estimate, less the mean of the random ones'."""
    return estimates[0] - estimates[1:].mean(axis=0)


def _beyond_chance(estimates: Floats) -> Floats:
    """Every split's estimate less the mean of the random ones', or 0 where chance could explain the difference."""
    excesses = estimates - estimates[1:].mean(axis=0)
    return np.where(np.abs(excesses) > _NOISE_SDS * estimates[1:].std(axis=0), excesses, 0.0)


def _discrete_kl(before: Floats, after: Floats) -> Floats:
    """Of counts (splits, bins). A bin that the earlier table lacks gets half a row."""
    used = (before[0] + after[0]) > 0
    before, after = before[:, used].clip(0.5), after[:, used]
    shares = after / after.sum(axis=1, keepdims=True).clip(1)
    return (shares * np.log(np.where(shares > 0, shares * before.sum(axis=1, keepdims=True) / before, 1))).sum(axis=1)


def _coordinates(pool: Pool) -> tuple[Floats, Floats]:
    """The pool's coordinates (q, n), with light-tailed numbers as they are, and the least variance of each.

    Ranks tame heavy tails, but understate a large change. Equal cells share a score, and the floor stands for the
    variance that this hides.
    """
    coordinates, floors = pool.coordinates.copy(), np.full(len(pool.owners), 1 / len(pool.values))
    split = pool.splits.n_before * pool.splits.size
    for place in pool.numeric:
        cells = pool.values[:, pool.owners[place]]
        floors[place] += max(0, 1 - np.nanvar(coordinates[place]))
        before, after = (each[~np.isnan(each)] for each in (cells[:split], cells[split:]))
        if _is_light_tailed(before) and _is_light_tailed(after):
            with np.errstate(over="ignore"):
                coordinates[place] = ((cells - np.median(before)) / np.ptp(before)).clip(-_FARTHEST, _FARTHEST)
            floors[place] = _RIDGE * np.nanvar(coordinates[place, :split])
    return coordinates, floors


def _is_light_tailed(cells: Floats) -> bool:
    if len(cells) < _FEWEST_CELLS or not 0 < cells.max() / 2 - cells.min() / 2 < np.finfo(np.float64).max / 2:
        return False
    scaled = (cells - cells[0]) / np.ptp(cells)
    squares = (scaled - scaled.mean()) ** 2
    return bool(np.mean(squares**2) < _HEAVIEST_KURTOSIS * np.mean(squares) ** 2)


def _normal_kl(pool: Pool, cells: Floats, floor: float, splits: Floats) -> Floats:
    observed, filled = 1.0 * ~np.isnan(cells), np.nan_to_num(cells)
    sums = np.column_stack(
        [pool.splits.sums(*pair) for pair in ((observed, observed), (filled, observed), (filled, filled))]
    )
    sides = []
    for count, first, second in (((1 - splits) @ sums).T, (splits @ sums).T):
        if count[0] < _FEWEST_CELLS:
            return np.zeros(len(splits))
        mean = first / count.clip(1)
        variance = (second - first * mean).clip(0) / (count - 1).clip(1) + floor
        sides.append(_Gaussians(mean[:, None], variance[:, None, None]))
    return _gaussian_kl(sides[0], sides[1], observed[: pool.splits.n_before * pool.splits.size].sum())


class _Gaussians(NamedTuple):
    """One for each split."""

    means: Floats
    covariances: Floats

    def over(self, kept: Booleans) -> "_Gaussians":
        return _Gaussians(self.means[:, kept], self.covariances[:, kept][:, :, kept])

    def correlations(self) -> Floats:
        sds = np.sqrt(self.covariances.diagonal(axis1=1, axis2=2))
        return self.covariances / sds[:, :, None] / sds[:, None, :]


def _gaussian_kl(before: _Gaussians, after: _Gaussians, n_before: float, freedom: float | None = None) -> Floats:
    """Up to a constant. An estimated precision is too large by (n - 1) / (n - 2 - q), for q = `freedom` coordinates."""
    width, shift = before.means.shape[1], after.means - before.means
    moments = after.covariances + shift[:, :, None] * shift[:, None, :]
    trace = np.einsum("sij,sij->s", np.linalg.inv(before.covariances), moments)
    deflation = 1 - (1 + (width if freedom is None else freedom)) / (n_before - 1)
    log_ratio = np.linalg.slogdet(after.covariances)[1] - np.linalg.slogdet(before.covariances)[1]
    return (deflation * (trace - width) - log_ratio) / 2


def _joint_parts(
    pool: Pool, coordinates: Floats, floors: Floats, splits: Floats, rng: np.random.Generator
) -> tuple[float, Floats]:
    """The joint Gaussian divergence less the columns' own, and the divergence in each column's dependence (d,)."""
    dependence, split = np.zeros(len(pool.columns)), pool.splits.n_before * pool.splits.size
    kept = _joint_coordinates(pool, coordinates, split)
    owners = pool.owners[kept]
    if len(set(owners)) < 2 or not pool.joint:
        return 0.0, dependence
    cells = _completed(coordinates[kept].T, split, rng)
    # With few rows for each coordinate, only part of each correlation is believed.
    belief = min(1 - _RIDGE, min(split, len(cells) - split) / (_ROWS_PER_COORDINATE * len(kept)))
    bundles = cells.reshape(pool.splits.n_bundles, -1, len(kept))
    before, after = (_fitted(bundles, side > 0, floors[kept], belief) for side in (1 - splits, splits))

    interplay = _gaussian_kl(before, after, split, belief * len(kept))
    for owner in np.unique(owners):
        interplay -= _gaussian_kl(before.over(owners == owner), after.over(owners == owner), split)
    np.maximum.at(dependence, owners, _beyond_chance(_conditional_kl(before.correlations(), after.correlations()))[0])
    return float(_beyond_chance(interplay)[0]), dependence


def _joint_coordinates(pool: Pool, coordinates: Floats, split: int) -> Integers:
    """Those that both tables show often enough; of very many, the most dependent."""
    observed = ~np.isnan(coordinates)
    kept = np.flatnonzero(np.minimum(observed[:, :split].sum(axis=1), observed[:, split:].sum(axis=1)) >= _FEWEST_CELLS)
    if len(kept) <= _MOST_COORDINATES:
        return kept
    return kept[np.argsort(-(correlations(pool.coordinates[kept].T) ** 4).sum(axis=1))[:_MOST_COORDINATES]]


def _completed(cells: Floats, split: int, rng: np.random.Generator) -> Floats:
    """Gaps drawn given the rest of their row, with each table's own means and sds, and the pooled correlations."""
    if not np.isnan(cells).any():
        return np.ascontiguousarray(cells)
    sides = np.split(cells, [split])
    means, sds = (
        np.repeat([summary(side, axis=0) for side in sides], list(map(len, sides)), axis=0)
        for summary in (np.nanmean, np.nanstd)
    )
    standard = (cells - means) * reciprocal(sds)
    some = standard[:: 1 + len(standard) // _ROWS_FOR_GAPS]
    model = gaussian(some if (~np.isnan(some)).sum(axis=0).min() >= _FEWEST_CELLS else standard, "shrunk")
    noise = model.sample(len(cells), rng) - model.mu
    return means + sds * (model.completed(standard - noise) + noise)


def _fitted(bundles: Floats, sides: Booleans, floors: Floats, belief: float) -> _Gaussians:
    means, covariances = [], []
    for side in sides:
        rows = bundles[side].reshape(-1, len(floors))
        means.append(np.ones(len(rows)) @ rows / len(rows))
        rows -= means[-1]
        covariance = rows.T @ rows / (len(rows) - 1)
        covariances.append(belief * covariance + np.diag((1 - belief) * covariance.diagonal() + floors))
    return _Gaussians(np.array(means), np.array(covariances))


def _conditional_kl(before: Floats, after: Floats) -> Floats:
    """(splits, q): the divergence of each coordinate given the rest, for centred Gaussians of these covariances."""
    precision = np.linalg.inv(before)
    old, new = (each.diagonal(axis1=1, axis2=2) for each in (precision, np.linalg.inv(after)))
    return (((precision @ after) * precision).sum(axis=2) / old - 1 + np.log(new / old)) / 2
