"""No saved model shows the labels of a column that identifies people."""

import numpy as np
import pandas as pd
import pytest

import ellipsa as el

PEOPLE = ["email", "phone", "patient_id"]
FITS = {
    "predictor of a number": lambda table: el.predictor(table, "cost"),
    "predictor of a class": lambda table: el.predictor(table, "outcome"),
    "classifier": lambda table: el.fit.classifier(table, "outcome"),
    "parzen": lambda table: el.fit.classifier(table, "outcome", density="parzen"),
    "linear": lambda table: el.fit.linear(table, "cost"),
    "bayesian": lambda table: el.fit.bayesian(table, "cost"),
    "heteroscedastic": lambda table: el.fit.heteroscedastic(table, "cost"),
    "gaussian process": lambda table: el.fit.gaussian_process(table, "cost"),
    "table": el.fit.table,
}


@pytest.fixture(scope="module")
def visits():
    """The three columns name the same people, so a regression has notes on collinear labels."""
    rng = np.random.default_rng(0)
    who, age = rng.integers(15, size=300), rng.normal(50, 10, 300)
    cost = 10 * who + age + rng.normal(size=300)
    return pd.DataFrame(
        {
            "email": [f"person{each}@example.org" for each in who],
            "phone": [f"555-010-{4000 + each}" for each in who],
            "patient_id": [f"PX{70000 + each}" for each in who],
            "ward": rng.choice(["north", "south"], 300),
            "age": age,
            "cost": cost,
            "outcome": np.where(who % 2 == (rng.random(300) < 0.1), "home", "stay"),
        }
    )


def answers(model, table):
    ask = next(getattr(model, name) for name in ("predict_proba", "predict", "logpdf") if hasattr(model, name))
    return np.asarray(ask(table))


@pytest.mark.parametrize("name", FITS)
def test_a_file_names_nobody_and_gives_the_same_answers(name, visits, path):
    model = FITS[name](visits)
    el.save(model, path)
    written, loaded = path.read_bytes(), el.load(path)
    assert b"north" in written
    assert [label for label in np.unique(visits[PEOPLE]) if label.lower().encode() in written.lower()] == []

    new = visits.head(40).copy()
    new.loc[0, PEOPLE], new.loc[1, PEOPLE] = "somebody else", None
    new.loc[2, "email"] = f" {new.email[2].upper()}"
    np.testing.assert_array_equal(answers(loaded, new), answers(model, new))
    el.save(loaded, path)
    assert path.read_bytes() == written


def test_people_who_are_numbers_are_hidden_and_found_again(visits, path, tmp_path):
    table = visits[["age", "cost"]].assign(patient_id=visits.patient_id.str[2:].astype(int) + 81_200_000)
    model = el.predictor(table, "cost", categorical=["patient_id"])
    el.save(model, path)
    assert b"812700" not in path.read_bytes()
    table.to_csv(tmp_path / "new.csv", index=False)
    for new in (table, table.astype(float), tmp_path / "new.csv"):
        np.testing.assert_array_equal(answers(el.load(path), new), answers(model, new))


def test_the_classes_to_predict_stay_readable(visits, path):
    el.save(el.fit.classifier(visits[["email", "cost"]], "email"), path)
    assert set(el.load(path).classes) == set(visits.email)


def test_people_whose_codes_are_padded_or_differ_only_in_case_are_found_again(visits, path):
    who = visits.patient_id.str[-2:].astype(int)
    padded, cased = who.map("{:06}".format), who.map(lambda each: f"{('aBx', 'AbX')[each % 2]}{each // 2}")
    for fitted, asked in ((padded, padded), (padded, who), (cased, cased), (cased, cased.str.lower())):
        model = el.fit.linear(visits[["cost"]].assign(patient_id=fitted), "cost")
        el.save(model, path)
        new = pd.DataFrame({"patient_id": asked})
        np.testing.assert_array_equal(answers(el.load(path), new), answers(model, new))
