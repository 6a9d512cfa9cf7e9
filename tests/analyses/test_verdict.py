import numpy as np
import pytest

from ellipsa.analyses.verdict import PValueCounts


def verdict(p_values, n_reference_rows=1000, alpha=0.01):
    return PValueCounts.of(p_values).table_p_value(alpha, int((p_values <= alpha).sum()), n_reference_rows)


@pytest.mark.parametrize("n_rows", [10, 300, 20_000])
def test_clean_tables_fail_at_the_stated_rate(rng, n_rows):
    failed = [verdict(rng.random(n_rows), alpha=0.1) <= 0.1 for _ in range(600)]
    assert 0.06 < np.mean(failed) < 0.135


def test_it_is_simes_test_rounded_up(rng):
    p_values = np.append(rng.random(500), [3e-5, 3.1e-5, 3.2e-5])
    exact = (len(p_values) * np.sort(p_values) / np.arange(1, len(p_values) + 1)).min()
    assert exact <= verdict(p_values) <= 1.13 * exact


def test_one_row_is_corrected_for_the_number_of_rows():
    assert verdict(np.append(np.ones(999), 1e-6)) == pytest.approx(1e-3)


def test_many_flagged_rows_fail_a_table_though_none_is_extreme():
    assert verdict(np.repeat([0.009, 0.5], [200, 800])) < 1e-20


def test_a_short_reference_does_not_fail_long_clean_tables(rng):
    def conformal(n_rows):
        return (1 + np.sort(rng.random(100)).searchsorted(rng.random(n_rows))) / 101

    assert np.mean([verdict(conformal(20_000), 100) <= 0.01 for _ in range(200)]) <= 0.01


def test_blocks_add_up_to_the_table(rng):
    p_values = rng.random(1000) ** 3
    whole, merged = PValueCounts.of(p_values), PValueCounts.of(p_values[:10]) + PValueCounts.of(p_values[10:])
    assert (merged.counts == whole.counts).all()
    assert (merged.smallest, merged.n_rows) == (p_values.min(), 1000)
