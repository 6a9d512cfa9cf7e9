"""From held-out rows to the scales on which surprise is read."""

from collections.abc import Callable

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.table_model.mixture.columns import Shapes
from ellipsa.table_model.mixture.encoding import Encoding
from ellipsa.table_model.mixture.levels import level_counts
from ellipsa.table_model.mixture.tally import Tally
from ellipsa.table_model.rows.scoring import CERTAIN, Rarities, Tail, Yardstick, gap_terms
from ellipsa.tables.schema import Schema

# A row less likely than this is left out of the calibration.
SET_ASIDE = 0.004
_FREEDOM_PER_ROW = 1 / 3
_TAILS = np.concatenate(
    [1 - np.geomspace(0.002, 0.2, 5), np.linspace(0.7, 0.2, 6), np.geomspace(0.14, 0.02, 6), [0.004]]
)
_MATCHED = np.linspace(0.3, 0.95, 14)
_LEAST_RARITY = np.log(50)
_MOST_HIDDEN = 24
_POWERS = np.linspace(0, 1, 21)
_REFERENCE_KNOTS = 400


def fit_tail(surprises: Floats, weights: Floats, simulated: Floats) -> Tail:
    """The simulated rows give the shape of the distribution, and the bulk of the held-out rows its place and width.

    Rows beyond the fitted tail are set aside and the match repeated, so outliers do not widen it.
    """
    order = np.argsort(surprises)
    surprises, weights, simulated = surprises[order], weights[order], np.sort(simulated)
    n_rows = weights.sum()

    def expected(shares: Floats) -> Floats:
        return simulated[(shares * len(simulated)).astype(int)]

    knots, matched = expected(1 - _TAILS), expected(_MATCHED * (1 - SET_ASIDE))
    knots = np.concatenate([[2 * knots[0] - knots[-1]], knots])
    scores = np.concatenate([[0], -np.log(_TAILS)])
    tally, deviations = Tally(surprises, weights), matched - matched.mean()
    # The first guess rests on the lower half alone, which outliers cannot reach.
    lower = np.array([0.1, 0.5])
    seen, model = tally.quantiles(lower), expected(lower)
    slope = float(np.clip(np.diff(seen)[0] / np.diff(model)[0], 1, 3))
    shift = seen[1] - slope * model[1]
    for _ in range(6):
        tail = Tail(shift + slope * knots, scores, _FREEDOM_PER_ROW * n_rows)
        kept = max(1, int(tail.score(surprises).searchsorted(-np.log(SET_ASIDE))))
        seen = Tally(surprises[:kept], weights[:kept]).quantiles(_MATCHED)
        slope = float(deviations @ seen / (deviations @ deviations))
        # Few rows may bunch by chance, so they cannot make the tail much narrower than the model's own.
        slope = max(slope, (n_rows * slope + 100) / (n_rows + 100), 0.3)
        shift = seen.mean() - slope * matched.mean()
    return Tail(shift + slope * knots, scores, _FREEDOM_PER_ROW * n_rows)


def fit_yardstick(
    encoding: Encoding,
    pooled: Floats,
    values: Floats,
    surprises: Floats,
    rows: Integers,
    surprises_of: Callable[[Integers, Floats], Floats],
    rng: np.random.Generator,
) -> Yardstick:
    """Hide cells of the ordinary `rows` at random, and regress the surprise that goes on which cells went.

    `surprises_of(rows, values)` judges changed copies of rows by the members that did not see them.
    """
    columns = encoding.modelled
    width = len(columns)
    yardstick = rough_yardstick(encoding, pooled)
    trials = rows[rng.integers(len(rows), size=int(np.clip(len(rows) // 2, 600, 2000)))]
    rates = rng.uniform(0, min(0.8, _MOST_HIDDEN / max(1, width)), (len(trials), 1))
    before = np.isnan(values[trials])
    after = before | (rng.random(before.shape)[:, encoding.ranks] < rates)
    remaining = surprises_of(trials, np.where(after, np.nan, values[trials]))
    lost = yardstick.restored(surprises[trials], encoding, before) - yardstick.restored(remaining, encoding, after)

    terms = gap_terms(after[:, columns]) - gap_terms(before[:, columns])
    counts = terms[:, :-1].sum(axis=1)
    trust = 1 / (1 + counts)
    # Columns depart from a cost common to all only as far as the trials show.
    common = (trust * counts) @ lost / ((trust * counts) @ counts + 1)
    weighted = terms.T * trust
    costs = np.linalg.solve(weighted @ terms + np.eye(width + 1), weighted @ (lost - np.outer(counts, common)))
    costs[:-1] += common
    yardstick = yardstick._replace(costs=yardstick.costs + costs)

    # The power that best explains how much nearer the centre the same rows lie with fewer cells.
    centres = centred(yardstick, encoding, surprises[rows], np.isnan(values[rows])).centres
    trial_sides = ((surprises[trials], before), (remaining, after))
    distances = [np.abs(yardstick.restored(each, encoding, missing) - centres) for each, missing in trial_sides]
    shrinking = np.log(_filled(encoding, after) / _filled(encoding, before))
    reached = (distances[1] / np.exp(shrinking * _POWERS[:, None, None])).sum(axis=1)
    if shrinking.any():
        yardstick = yardstick._replace(powers=_POWERS[np.abs(reached - distances[0].sum(axis=0)).argmin(axis=0)])
    return centred(yardstick, encoding, surprises[rows], np.isnan(values[rows]))


def rough_yardstick(encoding: Encoding, pooled: Floats) -> Yardstick:
    """As if each missing cell were normal."""
    costs = np.zeros((len(encoding.modelled) + 1, 3))
    costs[:-1, :2] = 0.5
    return Yardstick(pooled, costs, np.zeros(3), np.ones(3), np.array([0.5, 0.5, 0]))


def centred(yardstick: Yardstick, encoding: Encoding, surprises: Floats, missing: Booleans) -> Yardstick:
    """With the centres and spreads of these rows, read from quantiles that outliers do not move."""
    shrunk = np.ones((1, 3))
    if missing[:, encoding.modelled].any():
        surprises = yardstick.restored(surprises, encoding, missing)
        shrunk = _filled(encoding, missing) ** yardstick.powers
    ranks = [len(surprises) // 2, max(len(surprises) // 2, min(int(0.85 * len(surprises)), len(surprises) - 2))]
    middle, high = np.sort(surprises, axis=0)[ranks]
    centres = surprises.clip(None, middle + 4 * (high - middle)).mean(axis=0)
    middle, high = np.sort((surprises - centres) / shrunk, axis=0)[ranks]
    return yardstick._replace(centres=centres, spreads=np.maximum(0.5, high - middle))


def _filled(encoding: Encoding, missing: Booleans) -> Floats:
    """(n, 1): the share of each row's modelled cells that are filled, counting at least one."""
    return np.maximum(1, (~missing[:, encoding.modelled]).sum(axis=1, keepdims=True)) / max(1, len(encoding.modelled))


def fit_rarities(schema: Schema, shapes: Shapes, values: Floats, weights: Floats, sampled: bool) -> Rarities:
    """A rare level is as remarkable as the share of rows that hold one so rare.

    Levels seen once are the rate at which new ones turn up (Good and Turing), but only where levels seen a few times
    show a long tail. Otherwise they are slips, and each is remarkable however many there are.
    """
    encoding = shapes.encoding
    n_rows, levels = weights.sum(), encoding.encode(values).levels
    counts = level_counts(levels, weights, encoding.level_starts[-1])
    novelties = np.full(len(schema.columns), CERTAIN)
    singles = 0.0
    for column, own in encoding.level_blocks():
        seen = counts[own][counts[own] > 0]
        once, few = int(np.sum(seen <= 1)), int(np.sum((seen > 1) & (seen <= 4)))
        rate = min(once, 3 * few)
        singles += rate
        novelties[column] = CERTAIN if not rate else 0
    novelties[novelties == 0] = np.log((n_rows + 1) / (singles + 1))

    rarest = np.append(counts, np.inf)[levels].min(axis=1, initial=np.inf)
    order = np.argsort(rarest)
    as_rare = np.append(0, weights[order].cumsum())[rarest[order].searchsorted(counts, "right")]
    # Doubled, because the joint score spends the false-alarm rate too.
    level_scores = np.log((n_rows + 1) / np.where(counts <= 1, singles + 1, 2 * as_rare))
    level_scores[level_scores < _LEAST_RARITY] = 0

    constants, broken = encoding.broken_constants(values)
    breaks = weights @ broken.any(axis=1)
    if breaks or sampled:
        novelties[constants] = np.log((n_rows + 1) / max(1, breaks))
    rarities = Rarities(level_scores, novelties, shapes.closed_sets, shapes.fences, 0.0)
    # Where many rows slip, as among many sparse counts, a slip is nothing remarkable.
    slips = weights @ rarities.slips(encoding, values)[1].any(axis=1)
    return rarities._replace(slip=float(np.log((n_rows + 1) / max(1, slips / 2))))


def fit_reference(scores: Floats, weights: Floats) -> Tail:
    """Conformal p-values: the rank of a score among these, out of one more, and the model's tail beyond the highest."""
    distinct, ranks = np.unique(-scores, return_inverse=True)
    at_least = np.bincount(ranks, weights).cumsum()
    kept = np.unique(np.geomspace(1, len(distinct), _REFERENCE_KNOTS).round().astype(int))[::-1] - 1
    knots, log_ranks = -distinct[kept], np.log((weights.sum() + 1) / at_least[kept])
    return Tail(
        np.concatenate([[knots[0] - 1e-9], knots, [knots[-1] + 1]]),
        np.concatenate([[0], log_ranks, [log_ranks[-1] + 1]]),
    )
