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


def test_zeros_that_a_rare_label_explains(rng):
    amount = 500.0 * rng.integers(4, 80, 4000)
    paid = (amount * rng.uniform(0.02, 0.3, 4000)).round(2)
    loans = pd.DataFrame({"amount": amount, "paid": paid, "status": rng.choice(["current", "late"], 4000)})
    loans.loc[:99, ["status", "paid"]] = pd.DataFrame({"status": "repaid", "paid": amount[:100]})
    loans["balance"] = (loans.amount - loans.paid).round(2)
    loans["term"] = rng.integers(300, 2000, 4000)
    loans.loc[100:104, ["status", "balance"]] = "written off", 0.0
    assert not len(likely(loans))


def test_a_new_customer_is_not_merged_into_one_with_a_similar_name(rng):
    names = [f"{first} {last}" for first in ("Acme", "Birch", "Dunmore", "Elmwood") for last in ("Dental", "Partners")]
    who = rng.integers(len(names), size=900)
    table = pd.DataFrame({"account": np.array(list("KLMNPRST"))[who], "customer": np.array(names)[who]})
    table["net"] = rng.uniform(10, 900, 900).round(2)
    table.loc[[0, 1], "customer"] = "Acme Rental", "Elmwood Partnres"
    table.loc[[0, 1], "account"] = "newly opened", "T"
    assert likely(table).query("column == 'customer'").row.tolist() == [1]


def test_a_rare_member_of_a_series_of_labels(rng):
    lines = [*map(str, range(1, 40)), "7bis"]
    table = pd.DataFrame({"product": rng.choice(["Paper A4", "Chair", "Laptop"], 900), "line": rng.choice(lines, 900)})
    table["net"] = rng.uniform(10, 900, 900).round(2)
    table.loc[0, "product"], table.loc[[1, 2], "line"] = "Paper A3", "3bis"
    assert not len(el.findings(table, categorical=["line"]).query("probability >= 0.5"))


def test_no_label_is_given_padding(rng):
    table = pd.DataFrame({"code": rng.choice(["FORCE   ", "THEFT", "OTHER"], 900), "age": rng.integers(18, 70, 900)})
    table.loc[[0, 1], "code"] = "FORCE", "THEFT "
    assert el.fix(table).cells[["row", "suggestion"]].to_numpy().tolist() == [[1, "THEFT"]]


def test_hourly_wages_among_yearly_ones(rng):
    hourly = rng.random(450) < 0.14
    wages = np.where(
        hourly, np.exp(rng.normal(3.1, 0.35, 450)).round(2), 1000 * np.exp(rng.normal(4.6, 0.4, 450)).round()
    )
    wages[np.flatnonzero(hourly)[:6]] = 44.13, 48.5, 53, 54.73, 62.5, 1625
    table = pd.DataFrame({"wage": wages, "per": np.where(hourly, "hour", "year"), "n": range(450)})
    assert set(likely(table).value.astype(float)) <= {1625}


def test_a_key_that_many_rows_defy_corrects_none_of_them(rng):
    incidents = rng.integers(2500, size=9000)
    ages = np.where(rng.random(9000) < 0.02, rng.integers(16, 70, 9000), rng.integers(16, 70, 2500)[incidents])
    kinds = rng.choice(["Fled on Foot", "Tensed", "Unspecified"], 9000)
    kinds = np.where(rng.random(9000) < 0.1, np.char.upper(kinds), kinds)
    table = pd.DataFrame(
        {"incident_id": incidents, "age": ages, "kind": kinds, "officer": rng.integers(900, size=9000)}
    )
    assert "age" not in el.fix(table).cells.column.tolist()


@pytest.mark.parametrize("step", [1, 10])
def test_a_counter_may_start_at_zero(rng, step):
    assert not len(likely(pd.DataFrame({"step": step * np.arange(5000), "size": rng.normal(70, 9, 5000).round(2)})))


def test_a_row_with_a_new_key_is_not_held_to_the_precision_that_old_keys_give(rng):
    orders = rng.integers(600, size=9000)
    weights = rng.normal(500, 100, 600)[orders] + rng.standard_t(2, 9000) / 100
    old = pd.DataFrame({"parcel": [f"P{each}" for each in orders], "weight": weights.round(3)})
    new = pd.DataFrame({"parcel": [f"Q{each}Q" for each in range(200)], "weight": rng.normal(500, 100, 200).round(3)})
    found = el.findings(pd.concat([new, old[:800]]), against=old[800:])
    assert not len(found.query("column == 'weight' and row < 200 and probability >= 0.05"))
