"""Cells that look like slips and are right. Each table has the structure of a public one."""

import numpy as np
import pandas as pd
import pytest

import ellipsa as el
from ellipsa.table_model.cells.float_noise import is_noisy


def likely(table):
    return el.findings(table).query("probability >= 0.5")


def test_round_amounts_that_were_converted(rng):
    amounts = np.exp(rng.normal(9, 1.2, 3000))
    steps = 10 ** (np.floor(np.log10(amounts)) - rng.choice([0, 1, 2], 3000, p=[0.3, 0.6, 0.1]))
    income = [float(f"{each:.8g}") for each in np.rint(amounts / steps) * steps * 1.9592668]
    assert len(likely(pd.DataFrame({"income": income, "age": rng.integers(18, 65, 3000)}))) <= 3


def test_single_precision_gives_the_findings_of_its_decimals(rng):
    table = pd.DataFrame({"months": rng.gamma(2, 3, 2000).round(1), "score": rng.normal(3, 0.4, 2000).round(2)})
    table.loc[5, "score"] = 31.7
    plain, noisy = el.findings(table), el.findings(table.astype(np.float32).astype(float))
    assert (noisy.row[0], float(noisy.suggestion[0])) == (5, 3.17)
    assert noisy.probability.to_numpy() == pytest.approx(plain.probability.to_numpy())


def test_long_numbers_are_not_taken_for_noise(rng):
    cents, seconds = rng.uniform(1e6, 9e6, 500).round(2), 1.7e9 + rng.uniform(0, 100, 500).round(1)
    assert not any(map(is_noisy, [cents, seconds, rng.normal(size=500), rng.normal(size=500).round(2)]))


def test_two_people_may_share_a_measurement(rng):
    spells = pd.DataFrame({"id": np.repeat([f"P{each}" for each in rng.choice(10**6, 200, replace=False)], 3)})
    spells["rate"] = rng.normal(7, 2, 600).round(4)
    lengths = np.where(np.arange(600) % 3, 12, 1)
    spells.loc[[0, 3, 6], "rate"] = spells.rate[[301, 304, 307]].to_numpy()
    rows = spells.loc[spells.index.repeat(lengths)].reset_index(drop=True)
    rows = rows.assign(centred=rows.rate - 7, doubled=2 * rows.rate, pulse=rng.integers(50, 110, len(rows)))
    assert not len(el.fix(rows).cells)


@pytest.mark.parametrize("first", [960, 9020])
def test_running_numbers_may_gain_a_digit(rng, first):
    table = pd.DataFrame({"order_id": np.arange(first, first + 1020), "amount": rng.normal(50, 5, 1020).round(2)})
    assert not len(likely(table))
