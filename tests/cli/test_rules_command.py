"""What ellipsa rules learns, and what it must not."""

import tomllib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from ellipsa.table_model.rules.cells import Cells
from ellipsa.table_model.rules.lookups import learn_lookup
from ellipsa.table_model.rules.proportions import find_proportions

PRICES = {"Toner": 64.9, "Paper": 5.49, "Desk": 349, "Chair": 189, "Monitor": 229.99, "Cable": 8.5}


def invoice(number, product, qty, discount, decimals):
    price = PRICES[product] * 10 ** (2 - decimals)
    net = round(price * qty * (1 - discount / 100), decimals)
    tax = round(0.08 * net, decimals)
    amounts = {"price": price, "net": net, "tax": tax, "total": net + tax}
    row = {"invoice": f"INV-{24000 + number}", "product": product, "qty": str(qty), "discount": str(discount)}
    return row | {name: f"{amount:.{decimals}f}" for name, amount in amounts.items()}


@pytest.mark.parametrize("decimals", [2, 0])
def test_invoices_give_their_true_rules_and_no_lookup_by_an_amount(ellipsa, write, read, rng, decimals):
    draws = zip(*(rng.choice(each, 900) for each in (list(PRICES), [1, 2, 3, 5, 10, 20], [0, 0, 5, 10])), strict=True)
    rows = [invoice(at, product, int(qty), int(off), decimals) for at, (product, qty, off) in enumerate(draws)]
    ellipsa("rules", write("past.csv", [*rows, rows[400]]), "-o", "r.toml")
    text = Path("r.toml").read_text()
    written = tomllib.loads(text)
    assert [(each["key"], each["column"]) for each in written["lookups"]] == [("product", "price")]
    holds, half = {each["holds"] for each in written["conditions"]}, f"{0.5 / 10**decimals:g}"
    totals = ("total = net + tax", f"abs(total - (1.08 * net)) <= {half}")
    assert holds in [{f"abs(tax - (0.08 * net)) <= {half}", total} for total in totals]
    assert "# unique = true  # 899 of 901 rows" in text

    # Nine at the full price come to the same as ten at a tenth off.
    new = [invoice(900, "Toner", 9, 0, decimals), invoice(901, "Desk", 18, 0, decimals)]
    ellipsa("screen", write("next.csv", rows + new), "--rules", "r.toml", "--cells", "found.csv")
    assert [line for line in read("found.csv") if line["kind"] == "broken rule"] == []


def lookup_of(pairs):
    keys, values = zip(*pairs, strict=True)
    return learn_lookup(Cells(pa.table({"key": keys, "value": values}), {}), "key", "value")


def test_a_lookups_support_is_that_of_each_row_left_out(rng):
    keys = rng.integers(0, 60, 500)
    pairs = [(f"k{key}", f"v{(key + (rng.random() < 0.02)) % 7}") for key in keys]
    verdicts = []
    for at, (key, value) in enumerate(pairs):
        if (expected := lookup_of(pairs[:at] + pairs[at + 1 :]).values.get(key)) is not None:
            verdicts.append(expected == value)
    listed = lookup_of(pairs)
    assert (listed.n_kept, listed.n_tested) == (sum(verdicts), len(verdicts))
    assert listed.n_kept < listed.n_tested


def test_only_a_round_rate_is_a_proportion(rng):
    net = rng.lognormal(6, 1, 300).round(2)
    columns = np.array(
        [net, 0.08875 * net, np.sqrt(2) * net, net * rng.uniform(0.19, 0.21, 300), np.full(300, 5)]
    ).round(2)
    columns[1, :5] *= 10
    assert [each[1:] for each in find_proportions(columns, np.full(5, 0.01))] == [(0.08875, 1, 0)]
