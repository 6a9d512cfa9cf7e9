import pickle
import re
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import ellipsa as el
from ellipsa.cli import main

DAYS = pd.date_range("2024-02-20", periods=16)


def day(index):
    """A small load, with its dates written day first."""
    rng = np.random.default_rng(index)
    n = rng.poisson(60)
    price, units = rng.lognormal(3, 0.4, n).round(2), rng.integers(1, 9, n)
    shop = rng.choice(["Leeds", "York", "Bath"], n)
    columns = {
        "day": f"{DAYS[index]:%d/%m/%Y}",
        "email": [f"person{each}@example.org" for each in rng.integers(0, 40, n)],
        "shop": shop,
        "region": np.where(shop == "Bath", "south", "north"),
        "price": price,
        "units": units,
        "total": (price * units).round(2),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("feed")
    (folder / "past").mkdir()
    for index in range(12):
        day(index).to_csv(folder / f"past/{index}.csv", index=False)
    assert main(["fit", str(folder / "past"), "-o", str(folder / "m.ellipsa"), "--quiet"]) == 0
    return folder


@pytest.fixture(autouse=True)
def model(fitted, in_empty_folder):
    Path("m.ellipsa").write_bytes((fitted / "m.ellipsa").read_bytes())
    day(12).to_csv("new.csv", index=False)
    day(12).assign(price=lambda t: t.price * 100).to_csv("bad.csv", index=False)


def test_a_normal_load_passes_though_its_one_date_is_ambiguous(ellipsa, fitted):
    assert "03/03/2024" in Path("new.csv").read_text()
    day(13).to_csv("next.csv", index=False)
    for against in ("m.ellipsa", fitted / "past"):
        found = ellipsa("check", "next.csv", "--against", against, "--json").json
        assert (found["passed"], found["problems"], found["n_loads"]) == (True, [], 12)
    assert el.check("next.csv", "m.ellipsa").p_value == found["p_value"]


def test_a_broken_load_fails_in_every_output(ellipsa):
    outputs = ("--junit", "r.xml", "--report", "r.html", "-o", "r.csv")
    words = "price is about 100 times its usual size"
    assert words in ellipsa("check", "bad.csv", "--against", "m.ellipsa", *outputs, status=1).out
    cases = {case.get("name"): case.find("failure") for case in ElementTree.parse("r.xml").iter("testcase")}
    assert len(cases) == 8 and [name for name in cases if cases[name] is not None] == ["column price"]
    assert words in cases["column price"].get("message")
    assert words in Path("r.html").read_text() and "data:image/svg" in Path("r.html").read_text()
    assert list(pd.read_csv("r.csv")) == ["column", "kind", "p_value", "detail"]


def test_an_empty_load_fails_and_a_missing_one_is_bad_input(ellipsa, refusal):
    day(12).head(0).to_csv("empty.csv", index=False)
    assert "no rows" in ellipsa("check", "empty.csv", "--against", "m.ellipsa", status=1).out
    assert "no file" in refusal("check", "absent.csv", "--against", "m.ellipsa")
    assert "saved model" in refusal("check", "new.csv", "--against", "bad.csv", "--update")


def test_only_a_load_that_passes_is_added_unless_it_is_accepted(ellipsa):
    before = Path("m.ellipsa").read_bytes()
    ellipsa("check", "bad.csv", "--against", "m.ellipsa", "--update", status=1)
    assert Path("m.ellipsa").read_bytes() == before
    assert ellipsa("check", "new.csv", "--against", "m.ellipsa", "--update", "--json").json["added"]
    assert "same as the load of 2024-03-03" in ellipsa("check", "new.csv", "--against", "m.ellipsa", status=1).out

    for index, options, status in ((13, (), 1), (13, ("--accept",), 0), (14, (), 0)):
        day(index).replace({"shop": {"York": "Hull"}}).to_csv("next.csv", index=False)
        ellipsa("check", "next.csv", "--against", "m.ellipsa", *options, status=status)


def test_a_batch_column_is_not_needed_in_the_new_load(ellipsa):
    pd.concat(day(index).assign(run=f"r{index}") for index in range(12)).to_csv("all.csv", index=False)
    assert ellipsa("check", "new.csv", "--against", "all.csv", "--batch", "run", "--json").json["n_loads"] == 12


def test_ignored_columns_are_not_checked(ellipsa):
    ellipsa("check", "bad.csv", "--against", "m.ellipsa", "--ignore", "price")


def test_rules_fail_a_load_and_allow_a_label(ellipsa):
    day(12).replace({"shop": {"York": "Hull"}}).to_csv("next.csv", index=False)
    Path("r.toml").write_text("[columns.units]\nmax = 7\nmostly = 0.5\n[accepted]\nshop = ['Hull']\n")
    found = ellipsa("check", "next.csv", "--against", "m.ellipsa", "--rules", "r.toml", "--json", status=1).json
    assert [each["kind"] for each in found["problems"]] == ["label mix"]

    Path("r.toml").write_text("[columns.units]\nmax = 7\n")
    out = ellipsa("check", "new.csv", "--against", "m.ellipsa", "--rules", "r.toml", status=1).out
    broken = np.flatnonzero(day(12).units > 7)
    assert f"{len(broken)} rows, the first at line {broken[0] + 2}, break a rule: units must be at most 7" in out


@pytest.mark.parametrize("source", ["past", "m.ellipsa"])
def test_the_learnt_rules_pass_a_normal_load_and_find_a_wrong_row(ellipsa, refusal, fitted, source):
    ellipsa("rules", fitted / source, "-o", "r.toml")
    text = Path("r.toml").read_text()
    written = tomllib.loads(text)
    assert written["columns"]["units"] == {"kind": "integer", "required": True, "min": 0, "max": 15}
    assert sorted(written["columns"]["shop"]["labels"]) == ["Bath", "Leeds", "York"]
    assert written["columns"]["email"]["pattern"] == ".+@.+" and "person" not in text
    assert [each["holds"] for each in written["conditions"]] == ["total = price * units"]
    assert {"Bath": "south", "Leeds": "north", "York": "north"} in [each["values"] for each in written["lookups"]]
    ellipsa("check", "new.csv", "--against", "m.ellipsa", "--rules", "r.toml")
    assert "exists" in refusal("rules", fitted / source, "-o", "r.toml")

    wrong = day(12)
    wrong.loc[7, "total"] += 0.02
    wrong.to_csv("wrong.csv", index=False)
    out = ellipsa("check", "wrong.csv", "--against", "m.ellipsa", "--rules", "r.toml", status=1).out
    assert "1 row, at line 9, breaks a rule: total = price * units" in out


def test_the_history_holds_no_identifier_of_a_person(fitted):
    assert b"example.org" not in pickle.dumps(el.load(fitted / "m.ellipsa").history)


@pytest.mark.parametrize(
    ("change", "dialect", "option"),
    [
        ({}, {"sep": ";", "decimal": ","}, ["--decimal", ","]),
        ({"day": "03/14/2024"}, {}, ["--date-order", "mdy"]),
    ],
)
def test_reading_options_apply_to_a_load_that_is_checked_against_a_model(ellipsa, change, dialect, option):
    load = day(13).assign(day="14/03/2024")
    load.to_csv("usual.csv", index=False)
    load.assign(**change).to_csv("other.csv", index=False, **dialect)
    usual = ellipsa("check", "usual.csv", "--against", "m.ellipsa", "--json").json
    ellipsa("check", "other.csv", "--against", "m.ellipsa", status=1)
    assert ellipsa("check", "other.csv", "--against", "m.ellipsa", *option, "--json").json == usual


def test_a_word_for_a_gap_applies_to_a_load():
    day(12).assign(units="void").to_csv("void.csv", index=False)
    assert "units is empty" in str(el.check(el.File("void.csv", na="void"), "m.ellipsa"))


def test_a_declared_date_order_is_no_new_format():
    past = [day(index).assign(day=f"{DAYS[index]:%Y-%m-%d}") for index in range(12)]
    assert not el.check("new.csv", past)
    assert el.check(el.File("new.csv", date_order="dmy"), past)


def test_the_numbers_of_a_workbook_need_no_decimal_comma(ellipsa):
    Path("past").mkdir()
    for index in range(12):
        day(index).to_csv(f"past/{index}.csv", index=False, sep=";", decimal=",")
    day(12).to_excel("new.xlsx", index=False)
    ellipsa("check", "new.xlsx", "--against", "past")


def test_a_time_of_day_is_told_by_the_clock():
    def load(index, hour):
        seconds = np.random.default_rng(index).normal(3600 * hour, 1800, 2000).astype(int)
        return pd.DataFrame({"time": pd.to_datetime(seconds, unit="s").strftime("%H:%M:%S"), "n": seconds % 7})

    told = str(el.check(load(12, 14.5), [load(index, 15.5) for index in range(8)]))
    # A typical value is a mean that blunts the far cells, so it lies a little towards the usual one.
    assert re.search(r"time is earlier than usual: typically 14:3[0-3], usually 15:28 to 15:31", told)
