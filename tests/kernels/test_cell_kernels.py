"""The kernels behind the findings, each against a naive oracle."""

import itertools

import numpy as np
import pytest
from rapidfuzz.distance import OSA
from scipy import stats

from ellipsa.kernels.cpu import back_off, classes, combinations, copulas, counting, edits, hashing


def test_codes_lead_back_to_their_keys(rng):
    keys = rng.choice(np.append(rng.integers(-(2**63), 2**63 - 1, 300), np.arange(300) << 31), 5000)
    distinct, codes = hashing.factorize(keys)
    assert distinct.tolist() == list(dict.fromkeys(keys.tolist()))
    assert (distinct[codes] == keys).all()
    assert hashing.Index(distinct).find(np.append(distinct, 7)).tolist() == [*range(len(distinct)), -1]


def test_texts_one_edit_apart_share_a_hash_and_are_known_for_it():
    texts = ["".join(letters) for size in range(5) for letters in itertools.product("a한c", repeat=size)]
    letters = edits.Letters.of(texts)
    hashes, owners = edits.deletion_hashes(letters)
    pairs = np.array(list(itertools.permutations(range(len(texts)), 2))).T
    near = np.array([OSA.distance(texts[a], texts[b]) == 1 for a, b in pairs.T])
    assert all(np.isin(hashes[owners == a], hashes[owners == b]).any() for a, b in pairs.T[near])
    assert (edits.first_edits(letters, letters, pairs)[2] == near).all()


def test_what_an_edit_lost_and_gained():
    written, meant = edits.Letters.of(["cot", "ct", "caxt", "act", "cats"]), edits.Letters.of(["cat"])
    lost, gained, _, at_end = edits.first_edits(written, meant, np.array([range(5), [0] * 5]))
    assert lost.tolist() == [ord("a"), ord("a"), edits.NOTHING, ord("c"), edits.NOTHING]
    assert gained.tolist() == [ord("o"), edits.NOTHING, ord("x"), edits.SWAP, ord("s")]
    assert at_end.tolist() == [False] * 4 + [True]


def test_scores_run_straight_between_knots(rng):
    knots, scores = np.sort(rng.normal(size=(2, 37)))
    numbers = rng.uniform(knots[0], knots[-1], 700)
    found, densities, pieces = copulas.interpolated_scores(numbers, knots, np.column_stack([scores[:-1], scores[1:]]))
    assert found == pytest.approx(np.interp(numbers, knots, scores))
    assert densities == pytest.approx(stats.norm.pdf(found) * (np.diff(scores) / np.diff(knots))[pieces])


def test_the_grid_that_a_number_lies_on():
    numbers = np.array([0.1 + 0.2, 39.02, 1200.0, 0.0, np.pi, 10.357019999999999])
    assert (copulas.coarsest_grids(numbers, 10.0 ** np.arange(-8, 4)) - 8).tolist() == [-1, -2, 2, 3, -8, -5]


@pytest.mark.parametrize("width", [0, 0.6])
def test_ratios_of_normal_chances(rng, width):
    low, means, spreads = rng.uniform(-2, 2, 200), rng.uniform(-1, 1, 200), rng.uniform(0.6, 1.2, 200)
    ratios = copulas.copula_ratios(low, low + width, means, spreads, np.ones(1))[0]
    given, plain = stats.norm(means, np.minimum(spreads, 1)), stats.norm()
    top, bottom = (each.cdf(low + width) - each.cdf(low) if width else each.pdf(low) for each in (given, plain))
    assert ratios == pytest.approx(top / bottom, rel=2e-3)


def test_gains_from_counts_in_groups(rng):
    groups, codes, chances = rng.integers(-1, 9, 200), rng.integers(-1, 4, 200), rng.uniform(0.1, 0.5, 4)
    chances = chances[codes]
    total = 0.0
    for row in np.flatnonzero((groups >= 0) & (codes >= 0)):
        others = codes[(groups == groups[row]) & (codes >= 0) & (np.arange(200) != row)]
        own = max(np.sum(others == codes[row]) - 0.5, 0) + (1 + 0.5 * len(set(others))) * chances[row]
        total += np.log(0.5 + 0.5 * own / (len(others) + 1) / chances[row])
    assert counting.count_gains(groups[None], codes, chances) == pytest.approx([total])


def test_gains_from_means_in_groups(rng):
    groups = rng.integers(12, size=300)
    values = groups - 5.5 + rng.normal(size=300)
    means = (np.bincount(groups, values)[groups] - values) / np.bincount(groups)[groups]
    assert counting.mean_gains(groups[None], np.array([0]), values, np.array([12])) == pytest.approx(
        [values @ values - np.sum((values - means) ** 2)]
    )


@pytest.mark.parametrize("width", [3, 8, 13, 16])
def test_a_row_is_reweighed_by_the_others_of_its_group(rng, width):
    chances, groups, own = rng.dirichlet(np.ones(width), 50), rng.integers(-1, 4, 50), rng.integers(width, size=50)
    totals = classes.class_totals(chances, groups, own, 4)
    found = classes.reweighed(chances, groups, own, *totals, 0.5)
    for row in range(50):
        others = (groups == groups[row]) & (np.arange(50) != row) & (groups >= 0)
        naive = chances[row] * (np.bincount(own[others], minlength=width) + 0.5) / (chances[others].sum(axis=0) + 0.5)
        assert found[row] == pytest.approx(naive / naive.sum())
    picked = classes.reweighed_classes(chances, groups, own, *totals, np.array([3, 0.5]), own)
    assert picked[1] == pytest.approx(found[np.arange(50), own])


def test_one_wild_member_hardly_moves_the_mean_of_the_others(rng):
    groups = np.repeat([0, 1], 20)
    members = groups + rng.normal(0, 0.05, 40)
    members[0] = 8
    summaries = counting.winsorised(members, groups, 2, 3.0, 1e-3)[0]
    means, _, sizes = counting.means_of_others(members, groups, np.ones(40, bool), summaries, 0.0)
    assert means == pytest.approx(groups, abs=0.06)
    assert (sizes == 19).all()


def test_grams_by_group(rng):
    rows, weights, groups = rng.normal(size=(40, 3)), rng.random(40), rng.integers(2, size=40)
    naive = (rows.T * weights * (groups == 1)) @ rows
    assert counting.grouped_grams(rows, weights, groups, 2)[1] == pytest.approx(naive)


@pytest.mark.parametrize("n", [1, 5, 203])
def test_ratios_are_summed_over_scales_for_one_interval(rng, n):
    means, spreads, scales, weights = rng.uniform(-1, 1, n), rng.uniform(0.3, 0.5, n), np.array([0.7, 2]), [0.8, 0.2]
    means[-1] = np.nan if n > 1 else 0
    found = copulas.copula_ratios(np.array([-0.2]), np.array([0.4]), means, spreads, scales, np.array(weights))
    given = stats.norm(means, np.outer(scales, spreads))
    naive = weights @ (given.cdf(0.4) - given.cdf(-0.2)) / (stats.norm.cdf(0.4) - stats.norm.cdf(-0.2))
    assert found[0] == pytest.approx(np.nan_to_num(naive, nan=1), rel=2e-3)


@pytest.mark.parametrize("n", [3, 101])
def test_each_pattern_of_gaps_gets_its_own_slopes(rng, n):
    cells = np.where(rng.random((7, n)) < 0.05, np.nan, rng.normal(size=(7, n)))
    matrix, lines, extras = cells[:5], np.array([3, 0]), cells[5:]
    terms = np.vstack([np.ones(n), matrix[lines], extras])
    patterns, which = combinations.gap_patterns(matrix, lines, extras)
    assert patterns[which].tolist() == (2 ** np.arange(5) @ ~np.isnan(terms)).tolist()
    slopes = rng.normal(size=(len(patterns), 5))
    found = combinations.combination(matrix, lines, extras, slopes, which)
    assert found == pytest.approx(np.nansum(slopes[which] * terms.T, axis=1))


def test_products_about_the_means_of_groups(rng):
    matrix, groups = rng.normal(size=(3, 80)), rng.integers(-1, 4, 80)
    matrix[0, :5] = matrix[2, 3:9] = np.nan
    used = (groups >= 0) & ~np.isnan(matrix[0])
    parts = [np.nan_to_num(matrix[[2, 0]][:, used & (groups == group)]) for group in range(4)]
    naive = sum(np.cov(part, bias=True) * part.shape[1] for part in parts)
    assert counting.products_within(matrix, np.array([2, 0]), groups) == pytest.approx(naive)


def test_backed_off_chances_sum_to_one():
    counts, chances = np.array([5.0, 1, 0, 0]), np.array([0.1, 0.2, 0.3, 0.4])
    settings = np.array([[0.5, 0.3, 1], [2, 0.7, 0.4]])
    found = back_off.backed_off(counts, np.full(4, 6.0), np.full(4, 2.0), chances, chances, settings)
    assert found.sum(axis=1) == pytest.approx([1, 1])
    assert found[0, 0] == pytest.approx((5 - 0.3 + (0.5 + 0.3 * 2) * 0.1) / 6.5)
