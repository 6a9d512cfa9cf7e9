"""Notes and other open-ended text: a blank stays a blank, and a sample holds nobody's own words."""

import numpy as np
import pandas as pd
import pytest

import ellipsa as el
from ellipsa.estimators import Imputer


def orders(rng, name, n=600):
    lot = rng.random(n)
    texts = np.where(lot < 0.15, "call first", [f"PO {each}" for each in 10_000 + rng.permutation(89_999)[:n]])
    size = np.where(rng.random(n) < 0.4, rng.choice(["small", "large"], n), None)
    return pd.DataFrame({"amount": rng.normal(80, 9, n).round(2), "size": size, name: np.where(lot < 0.3, texts, None)})


@pytest.mark.parametrize("n", [150, 900])  # fewer labels than a key has, and more
def test_a_mostly_empty_text_stays_empty_unless_it_is_asked_for(rng, n):
    table = orders(rng, "extra", n)
    model = el.fit.table(table, history=False)
    result = model.impute(table, draws=1)
    for rows in (result.table, *result.draws):
        assert (rows.extra.isna() == table.extra.isna()).all() and rows["size"].notna().all()
    assert any("extra" in note and "a blank means none" in note for note in result.notes)
    assert model.impute(table, columns=["extra"]).table.extra.notna().all()
    assert model.impute(table, fill_all=True).table.notna().all(axis=None)
    assert pd.DataFrame(Imputer().fit_transform(table)).notna().all(axis=None)


def test_notes_of_stock_phrases_and_a_column_of_ticks_stay_empty(rng):
    table = pd.DataFrame(
        {
            "amount": rng.normal(size=300),
            "Delivery notes": rng.choice(["fragile", "call first", None], 300),
            "urgent": np.where(rng.random(300) < 0.2, "x", None),
        }
    )
    assert not len(el.impute(table).cells)


def test_a_sample_has_the_stock_phrases_at_their_rate_and_no_one_off(rng, tmp_path):
    table = orders(rng, "extra", 900)
    el.save(el.fit.table(table, history=False), tmp_path / "orders.ellipsa")
    drawn = el.load(tmp_path / "orders.ellipsa").sample(2000, rng=0).extra
    assert set(drawn.dropna()) == {"call first"}
    assert abs(drawn.notna().mean() - (table.extra == "call first").mean()) < 0.03


@pytest.mark.parametrize("n_people", [60, 300])
def test_a_text_that_one_persons_rows_repeat_is_not_drawn(rng, n_people):
    person = np.arange(n_people).repeat(4)
    jobs = np.where(person % 2, np.array(["nurse", "clerk", "cook"])[person % 3], [f"head of unit {p}" for p in person])
    table = pd.DataFrame({"patient_id": person, "job": jobs, "pulse": rng.normal(70, 8, len(person)).round()})
    drawn = el.fit.table(table, history=False).sample(500, rng=0)
    assert set(drawn.job.dropna()) == {"nurse", "clerk", "cook"} and drawn.job.notna().mean() > 0.98


def test_one_rare_label_does_not_make_a_list_open(rng):
    table = pd.DataFrame({"kind": ["odd", *rng.choice(["a", "b"], 99)], "x": rng.normal(size=100)})
    assert not el.fit.table(table, history=False).regularities.open_texts


@pytest.mark.parametrize("spelled", ["A-{}".format, int])
def test_order_numbers_of_single_customers_are_made_up(rng, spelled):
    order = np.arange(200).repeat(3)
    table = pd.DataFrame(
        {"customer_id": order // 2, "order_id": [spelled(50_000 + each) for each in order], "x": rng.normal(size=600)}
    )
    model = el.fit.table(table, history=False)
    drawn = model.sample(200, rng=0).order_id
    assert drawn.astype(str).str.fullmatch(r"(A-)?\d{5}").all() and not drawn.isin(table.order_id).any()
    assert drawn.dtype.kind == table.order_id.dtype.kind and not len(model.sample(0))
    assert (model.given({"order_id": table.order_id[0]}).sample(3, rng=0).order_id == table.order_id[0]).all()
