from itertools import combinations

import numpy as np
import pytest

from ellipsa.fit.boosting import Booster, Growth, bins_for
from ellipsa.kernels.cpu.trees import SQUARED
from ellipsa.progress import silent


def naive_tree(values, y, depth):
    """The fitted values of a greedy tree that tries every split of a number with gaps and of a label."""
    number, label = values.T
    sides = [(number <= cut) | (np.isnan(number) & gaps) for cut in np.unique(number) for gaps in (False, True)]
    sides += [np.isin(label, some) for size in (1, 2) for some in combinations(range(4), size)]
    sides = [left for left in sides if 0 < left.sum() < len(y)]
    fitted = np.full(len(y), y.mean())
    if depth and sides:
        left = min(sides, key=lambda left: sum(part.var() * len(part) for part in (y[left], y[~left])))
        for own in (left, ~left):
            fitted[own] = naive_tree(values[own], y[own], depth - 1)
    return fitted


def test_trees_match_a_naive_search(rng):
    values = np.column_stack([rng.integers(12, size=600), rng.integers(4, size=600)]).astype(float)
    y = np.sin(values[:, 0]) + np.array([1, -1, 2, 0])[values[:, 1].astype(int)] + rng.normal(size=600)
    values[::9, 0] = np.nan
    folds, bins = np.arange(600) % 2, bins_for(values, [False, True], [0, 1])
    growth = Growth(depth=3, rate=1, lightest=0.5, ridge=1e-12, row_share=1, column_share=1)
    # Heavy rows, beside which the shrinkage of labels is nothing.
    booster = Booster(bins, values, np.full(600, 1e6), folds, 0, silent)
    boosted = booster.fit(SQUARED, y, 0.0, growth._replace(lightest=1e5), 10)
    forest = boosted.forests[1]
    first = forest._replace(trees=forest.trees[:1]).sums(bins.of(values[::2]))[0]
    assert first == pytest.approx(naive_tree(values[::2], y[::2], 3))
    assert forest.sums(bins.of(values[1::2]))[0] == pytest.approx(boosted.held_out[0, 1::2])
