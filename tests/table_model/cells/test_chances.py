"""The chances of a cell's possible values add up to one, and a fitted row is judged without itself."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ellipsa.table_model.cells.contexts import Grouping
from ellipsa.table_model.cells.fitting import fit_block
from ellipsa.table_model.cells.numbers_fit import fit_numbers, tally
from ellipsa.table_model.cells.predictors.keys import count_keys
from ellipsa.table_model.cells.values import BLANK, Guesses
from ellipsa.tables.opening import open_rows

GRID = np.arange(-3000.0, 30_000)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(500, 80, 400),
        lambda rng: rng.normal(500, 20, 20_000),
        lambda rng: rng.lognormal(5, 1, 3000),
        lambda rng: rng.poisson(1, 3000),
        lambda rng: (rng.random(3000) < 0.05) * rng.uniform(100, 900, 3000),
    ],
)
def test_a_column_of_whole_numbers(rng, draw):
    marginal = fit_numbers(*tally(np.rint(draw(rng))), False, 0.002)
    values = marginal.values(np.zeros(len(GRID), np.int64), GRID)
    assert values.chances.sum() == pytest.approx(1, abs=0.25)
    assert (np.diff(values.scores) >= 0).all()


def test_a_column_given_the_rest_of_its_row(rng):
    group, x = rng.integers(20, size=4000), rng.normal(size=4000)
    y = np.rint(500 + 20 * group + 30 * x + rng.normal(0, 10, 4000))
    rows = open_rows(pd.DataFrame({"group": [f"g{each}" for each in group], "x": x, "y": y}), mixed=True)
    examined = fit_block(rows.collect(), rows.layout)
    column = examined.model.columns[2]
    conditional = column.given(2, examined.rows)
    for row in range(10):
        chances = conditional.chances(column.marginal.guessed(Guesses(np.full(len(GRID), row), GRID)))
        at = examined.order[row]
        assert chances.sum() == pytest.approx(1, abs=0.3)
        assert chances @ GRID / chances.sum() == pytest.approx(500 + 20 * group[at] + 30 * x[at], abs=20)


def test_noise_is_not_predicted_from_keys_that_name_each_pair_of_rows(rng):
    table = pd.DataFrame({"key": [f"k{each // 2}" for each in range(2000)], "label": rng.choice(list("abcd"), 2000)})
    rows = open_rows(table.assign(x=rng.normal(size=2000).round(1)), mixed=True)
    assert not any(column.predictors for column in fit_block(rows.collect(), rows.layout).model.columns[1:])


def test_a_row_that_was_not_counted_leaves_its_group_empty():
    groups, counted = np.array([0, 1, 1]), np.array([BLANK, 0, 0])
    keys, together = count_keys(Grouping((0,), (False,), np.arange(2)), groups, counted)
    rows = SimpleNamespace(written=[SimpleNamespace(codes=groups)])
    known = keys.known(SimpleNamespace(counted=np.zeros(3, int), rows=rows), groups, together)
    assert (known.sizes.tolist(), known.kinds.tolist()) == ([0, 1, 1], [0, 1, 1])
