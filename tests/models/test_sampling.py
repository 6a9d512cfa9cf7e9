"""The sample that a table model is fitted to."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ellipsa.table_model.sampling import choose_by_content


@pytest.mark.parametrize("size", [300, 5000])
def test_the_same_rows_are_chosen_whatever_the_order_and_units(rng, size):
    rows = np.column_stack([rng.lognormal(size=2000), rng.integers(3, size=(2000, 2)), np.full(2000, 7)])
    rows[rng.random(rows.shape) < 0.2] = np.nan
    shuffled = rng.permutation(rows)
    changed = (shuffled * [1e-9, 3, 1e12, 1] + [0, 1e6, 0, -7])[:, ::-1]
    assert_array_equal(shuffled[choose_by_content(changed, size)], rows[choose_by_content(rows, size)])


def test_each_kind_of_row_gets_its_share():
    """Rows alternate between two sites, and a third of them are copies of one row."""
    rows = np.column_stack([np.arange(9000) % 2, np.arange(9000.0)])
    rows[:3000] = [1, 4500]
    sample = rows[choose_by_content(rows, 900)]
    assert abs((sample == [1, 4500]).all(axis=1).sum() - 300) <= 2
    assert abs((sample[:, 0] == 0).sum() - 300) < 30
