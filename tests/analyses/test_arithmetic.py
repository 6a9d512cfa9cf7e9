"""Filled and drawn rows add up: products with rates, near products, and parts within their total."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ellipsa as el


def invoices(rng, whole=100, n=700):
    item = rng.integers(6, size=n)
    table = pd.DataFrame(
        {
            "item": np.array(list("abcdef"))[item],
            "qty": rng.choice([1, 1, 2, 3, 5, 10, 20], n),
            "price": np.array([5.49, 8.5, 64.9, 189, 349, 1149])[item],
            "discount": rng.choice([0, 0, 5, 10], n) * whole / 100,
        }
    )
    net = (table.qty * table.price * (1 - table.discount / whole)).round(2)
    tax = (0.08 * net).round(2)
    return table.assign(net=net, tax=tax, total=(net + tax).round(2))


def assert_adds_up(rows, whole):
    assert_allclose(rows.net, rows.qty * rows.price * (1 - rows.discount / whole), rtol=0, atol=0.0051)
    assert_allclose(rows.tax, 0.08 * rows.net, rtol=0, atol=0.0051)
    assert_allclose(rows.total, rows.net + rows.tax, rtol=0, atol=1e-6)


@pytest.mark.parametrize("whole", [1, 100])
def test_drawn_and_filled_invoices_add_up(rng, whole, tmp_path):
    table = invoices(rng, whole)
    el.save(el.fit.table(table[table.columns[:: 1 if whole == 1 else -1]], history=False), tmp_path / "m.ellipsa")
    model = el.load(tmp_path / "m.ellipsa")
    assert_adds_up(model.sample(500, rng=0), whole)
    gappy = table.astype({"qty": float})
    gappy.loc[:19, ["net", "tax", "total"]] = gappy.loc[20:39, "qty"] = gappy.loc[40:59, "discount"] = np.nan
    filled = model.impute(gappy).table
    assert_adds_up(filled, whole)
    assert_allclose(filled[["qty", "discount"]], table[["qty", "discount"]])


def test_a_product_with_a_hidden_discount_is_nearly_kept(rng):
    drawn = el.fit.table(invoices(rng).drop(columns="discount"), history=False).sample(500, rng=0)
    assert (drawn.net / (drawn.qty * drawn.price)).between(0.899, 1.001).all()


def test_a_key_that_no_number_depends_on_leaves_the_numbers_together(rng):
    x = rng.integers(30, size=1500)
    table = pd.DataFrame({"x": x, "y": x**2 + rng.integers(3, size=1500), "lot": rng.integers(150, size=1500)})
    drawn = el.fit.table(table, categorical=["lot"], history=False).sample(500, rng=0)
    assert np.corrcoef(drawn.x**2, drawn.y)[0, 1] > 0.98


def test_filled_parts_fit_within_their_total(rng):
    fare = rng.lognormal(2.3, 0.5, 1000).round(1)
    tip = ((rng.random(1000) < 0.6) * fare * rng.lognormal(-1.7, 0.5, 1000)).round(2)
    total = (fare + tip + rng.choice([0.8, 3.3, 3.8], 1000)).round(2)
    model = el.fit.table(pd.DataFrame({"fare": fare, "tip": tip, "total": total}), history=False)
    totals = np.array([4, 12, 30, 60, 100, 200, 400.0])
    result = model.impute(pd.DataFrame({"fare": np.nan, "tip": np.nan, "total": totals}), draws=5)
    for rows in (result.table, *result.draws, model.sample(500, rng=0)):
        assert (rows.fare + rows.tip <= rows.total + 1e-9).all() and (rows >= 0).all(axis=None)
    assert (result.cells.upper <= totals[result.cells.row]).all()
