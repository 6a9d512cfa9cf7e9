import numpy as np
import pytest
from scipy import stats

from ellipsa.analyses.verdict import PValueCounts, errors_p_value, flags_p_value


def of_errors(probabilities, n_rows):
    probabilities = np.asarray(probabilities, float)
    return errors_p_value(PValueCounts.of_errors(np.log(probabilities / (1 - probabilities))), n_rows)


def test_no_likely_error_passes():
    assert of_errors([], 1) == of_errors([], 10**6) == 1


def test_one_sure_error_fails_a_short_table_and_a_doubtful_one_does_not():
    assert of_errors([0.99], 344) < 0.01 < of_errors([0.8], 344)


def test_one_error_is_corrected_for_the_number_of_rows():
    assert of_errors([1 - 1e-6], 10**5) == pytest.approx(100 * of_errors([1 - 1e-6], 1000))


@pytest.mark.parametrize("n_rows", [1000, 20_000, 10**6])
def test_the_likely_errors_that_chance_brings_fail_a_table_at_the_stated_rate(rng, n_rows):
    """One row in 3,000 has one, with odds that are as heavy in the tail as Markov's inequality allows."""
    failed = [of_errors(1 / (1 + rng.random(rng.binomial(n_rows, 1 / 3000))), n_rows) <= 0.1 for _ in range(600)]
    assert 0.06 < np.mean(failed) < 0.135


def test_many_doubtful_errors_fail_a_table():
    assert stats.poisson.sf(49, 20) <= of_errors([0.6] * 50, 10_000) < 1e-6


def test_many_flagged_rows_fail_a_table_though_none_is_extreme():
    assert flags_p_value(200, 1000, 0.01, 1000) < 1e-20
    assert flags_p_value(15, 1000, 0.01, 1000) == 1


def test_a_short_reference_does_not_fail_long_clean_tables(rng):
    def n_flagged():
        return ((1 + np.sort(rng.random(100)).searchsorted(rng.random(20_000))) / 101 <= 0.01).sum()

    assert np.mean([flags_p_value(n_flagged(), 20_000, 0.01, 100) <= 0.01 for _ in range(200)]) <= 0.01


def test_blocks_add_up_to_the_table(rng):
    p_values = rng.random(1000) ** 3
    whole, merged = PValueCounts.of(p_values), PValueCounts.of(p_values[:10]) + PValueCounts.of(p_values[10:])
    assert (merged.counts == whole.counts).all()
    assert (merged.smallest, merged.n_rows) == (p_values.min(), 1000)
