import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ellipsa as el
from benchmarks.loads import simulated_feed
from ellipsa.analyses.checking import Past, check_load, open_load
from ellipsa.progress import silent
from ellipsa.table_model.loads import variation
from ellipsa.table_model.rules.writing import rules_text

# About 400 orders on a weekday, with quiet weekends and growth.
FEED = simulated_feed(21, 28)
PAST, LOAD = FEED[:20], FEED[22]


@pytest.fixture(scope="module")
def history():
    return Past.of_loads(PAST)


def checked(load, history, alpha=0.01):
    return check_load(open_load(load), history, None, alpha, (), silent)


def test_the_following_loads_pass(history):
    assert [checked(load, history).found for load in FEED[20:]] == [[]] * 8


def shifted(load, days):
    return load.assign(placed=(pd.to_datetime(load.placed) + pd.Timedelta(days=days)).astype(str))


FAULTS = {
    "price is about 100 times its usual size": lambda t: t.assign(price=t.price * 100),
    "age is about 1/10 of its usual size": lambda t: t.assign(age=t.age / 10),
    "price and total look swapped": lambda t: t.assign(price=t.total, total=t.price),
    "product and channel look swapped": lambda t: t.assign(product=t.channel, channel=t["product"]),
    "every row appears twice": lambda t: pd.concat([t, t]),
    "11 rows, usually": lambda t: t.sample(11, random_state=0),
    "the load has no rows": lambda t: t.head(0),
    "age is empty": lambda t: t.assign(age=np.nan),
    "total is always 0": lambda t: t.assign(total=0.0),
    'every label in channel is new (such as "WEB"': lambda t: t.assign(channel=t.channel.str.upper()),
    "channel is missing": lambda t: t.drop(columns="channel"),
    "note is a new column": lambda t: t.assign(note="x"),
    "was it renamed": lambda t: t.rename(columns={"age": "years"}),
    "price is stored as text": lambda t: t.assign(price=t.price.astype(str)),
    "the load is the same as load 19": lambda t: PAST[-1].iloc[::-1],
    "apart from its dates and counters": lambda t: shifted(PAST[-1], 7).assign(order_id=lambda u: u.order_id + 9000),
    "placed has not moved on": lambda t: shifted(t, -7),
    "placed has jumped ahead": lambda t: shifted(t, 364),
    "order_id has not moved on": lambda t: t.assign(order_id=t.order_id - t.order_id.min() + 1000),
    "of the rows were in an earlier load": lambda t: pd.concat([t, PAST[-3].iloc[::4]]),
    "no longer goes with": lambda t: t.assign(total=t.total.to_numpy()[::-1]),
    "fails in 9% of the rows, usually 0%": lambda t: t.assign(total=t.total + (t.index < 8)),
    "placed is from 00:00 to 06:00": lambda t: shifted(t, -5 / 24),
    'channel is never "shop"': lambda t: t.assign(channel=t.channel.replace("shop", "web")),
    "placed covers": lambda t: t.assign(placed=t.placed.str[:11] + "13:" + t.placed.str[14:]),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_is_named_in_plain_words(history, words):
    result = checked(FAULTS[words](LOAD), history)
    assert not result.passed and result.p_value <= 0.01
    assert words in result.found[0].detail, result


def test_the_size_of_a_load_depends_on_its_weekday():
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=28)

    def load(day, n):
        return pd.DataFrame({"day": day, "x": rng.normal(size=n)})

    history = Past.of_loads([load(day, rng.poisson(60 if day.day_of_week > 4 else 600)) for day in days[:21]])
    verdicts = [checked(load(day, n), history).passed for day in days[[22, 26]] for n in (600, 60)]
    assert verdicts == [True, False, False, True]
    detail = checked(load(days[22], 100), history).found[0].detail
    assert re.fullmatch(r"100 rows, usually [56]\d0( to [56]\d0)? for a Tuesday", detail)


def test_a_header_in_the_middle_fails_a_load(history, tmp_path):
    (path := tmp_path / "joined.csv").write_text(LOAD[:50].to_csv(index=False) + LOAD[50:].to_csv(index=False))
    assert [each.detail for each in checked(path, history).found] == ["1 row, at line 52, repeats the header"]


def test_rules_state_a_product_of_few_values_and_leave_out_slips(rng):
    n, prices = 1500, {"Widget": 9.99, "Gadget": 24.5, "Gizmo": 4.25, "Doohickey": 99}
    table = pd.DataFrame({"product": rng.choice(list(prices), n), "qty": rng.integers(1, 6, n)})
    table["price"], table["age"] = table["product"].map(prices), rng.integers(18, 80, n)
    table["total"], table["city"] = (table.qty * table.price).round(2), rng.choice(["Chicago", "Seattle"], n)
    table.loc[:3, "city"], table.loc[4:5, "age"] = ["Chicgao", "Seattle "] * 2, [-34, 999]
    rules = tomllib.loads(rules_text(Past.of_loads([table]).history))
    assert rules["conditions"] == [{"holds": "total = qty * price"}]
    assert all(each["key"] != "total" for each in rules["lookups"])
    assert sorted(rules["columns"]["city"]["labels"]) == ["Chicago", "Seattle"]
    assert (rules["columns"]["age"]["min"], rules["columns"]["age"]["max"]) == (0, 140)


def test_units_and_order_change_nothing(history):
    def changed(load):
        return load.assign(price=load.price * 1024, total=load.total / 64).iloc[::-1, ::-1]

    load = LOAD.assign(price=LOAD.price * 1.5)
    other = checked(changed(load), Past.of_loads(list(map(changed, PAST[::-1]))))
    own = checked(load, history)
    assert [each.column for each in (*own.found, *other.found)] == ["price"] * 2
    # The rate of findings is left out, since a slip of the pen depends on how a number is written.
    one, two = (each.evidence.judgement.p_values[each.found[0].statistic] for each in (own, other))
    assert one == pytest.approx(two, rel=1e-6)


def test_calendar_columns_move_on_into_a_new_month():
    def dressed(load):
        day = pd.to_datetime(load.placed).dt
        return load.assign(y=day.year, m=day.month, d=day.day, name=day.month_name())

    assert FEED[19].placed.iloc[0][:7] < FEED[-1].placed.iloc[0][:7]
    history = Past.of_loads(list(map(dressed, PAST)))
    assert checked(dressed(FEED[-1]), history).found == []
    assert "d contradicts placed" in checked(dressed(FEED[-1]).assign(d=15), history).found[0].detail


def test_one_broken_load_in_the_history_does_not_become_normal():
    history = Past.of_loads([load.assign(age=np.nan) if at == 9 else load for at, load in enumerate(PAST)])
    assert "load 9 is unlike the other loads in age" in history.history.notes[0]
    assert not checked(LOAD.assign(age=np.nan), history).passed


def test_one_table_is_split_by_its_dates():
    reference = pd.concat(PAST)
    assert "Each day of placed" in el.check(LOAD, reference).notes[0]
    assert el.check(LOAD, reference).passed and el.check(pd.concat(FEED[20:27]), reference).passed
    assert list(el.check(LOAD.assign(price=LOAD.price * 3), reference).problems.column) == ["price"]
    # A second sample of the same dates is not a stale load.
    again = el.check(reference.iloc[::2], reference.iloc[1::2])
    assert again.passed and "the same dates" in again.notes[0]


def test_without_a_history_only_gross_faults_fail():
    first, second = (load.drop(columns="placed") for load in (PAST[0], PAST[1]))
    result = el.check(second, first)
    assert result.passed and "only gross faults" in result.notes[0]
    assert el.check(first, first).passed
    for broken in (second.assign(age=second.age * 100), second.assign(channel=None), second.head(3)):
        assert not el.check(broken, first).passed


def test_arrays_are_checked_too():
    past, load = np.random.default_rng(0).normal(size=(2, 500, 3))
    assert el.check(load, past).passed
    assert el.check(load * [1, 50, 1], past).problems["column"].to_pylist() == ["x1"]


def test_a_long_load_is_the_same_whatever_its_blocks_and_order(history):
    long = pd.concat(simulated_feed(0, 40), ignore_index=True)
    one, other = (checked(each, history).evidence.load for each in (long, long.iloc[::-1]))
    assert len(one.keys) < one.n_rows == len(long)
    assert one.sums == other.sums and one.table["order_id"].equals(other.table["order_id"])


def test_a_forecast_with_no_structure_is_the_textbook_one(monkeypatch):
    monkeypatch.setattr(variation, "_STRUCTURES", np.zeros((1, 3)))
    monkeypatch.setattr(variation, "_LOG_PRIOR", np.zeros(1))
    past, zero = np.random.default_rng(0).normal(5, 2, (10, 1)), np.zeros(1)
    found = variation.forecast(past, variation.Timeline(np.arange(11.0), np.full(11, np.nan)), zero + 4, zero, zero)
    variance = (3 * 4 + 9 * past.var(ddof=1)) / 12
    assert found.tails(zero + 11)[1] == pytest.approx(stats.t(12, past.mean(), np.sqrt(1.1 * variance)).sf(11))


def test_a_join_that_has_slipped_is_seen_in_a_key_of_many_labels():
    rng = np.random.default_rng(0)

    def load(slipped=0):
        item = rng.integers(0, 150, 400)
        name = np.where(rng.random(400) < slipped, rng.integers(0, 150, 400), item) % 70
        return pd.DataFrame({"item": [f"i{each}" for each in item], "maker": [f"m{each}" for each in name]})

    past = Past.of_loads([load() for _ in range(10)])
    assert checked(load(), past).passed
    assert [each.kind for each in checked(load(0.4), past).found] == ["findings"]
