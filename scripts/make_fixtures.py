"""Freeze the current format of model files: its fields, and a small file of each kind with the answers it gives.

Run `python scripts/make_fixtures.py` once for each new format version, and commit what it writes. From then on the
tests require that these files load and give these answers, so they are never written again.
"""

import argparse
import dataclasses
import datetime
import decimal
import fractions
import functools
import json
import re
import shutil
import tempfile
import uuid
from pathlib import Path

import numpy as np
import pyarrow.csv

import ellipsa as el
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.storage import catalogue, versions

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
FIELDS = ROOT / "tests" / "storage" / "fields.json"

NUMBERS = ["bill_length_mm", "bill_depth_mm", "body_mass_g"]
LABELS = (
    *("text", "펭귄", "", None, True, 7, 2**70, 0.25, float("inf"), 2j, b"\x00\xff", ("a", (1, None))),
    *(frozenset({"x", "y"}), decimal.Decimal("1.10"), fractions.Fraction(1, 3), uuid.UUID(int=5)),
    *(datetime.date(2020, 4, 30), datetime.datetime(2020, 4, 30, 1, 2, 3, 4), datetime.time(23, 59)),
    *(datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC), datetime.timedelta(-1, 5, 7)),
)
# What every fixture is asked about, so these rows never change.
ROWS = {
    "species": ["Adelie", "Gentoo", None, "Chinstrap"],
    "bill_length_mm": [39.0, 47.5, 44.0, None],
    "bill_depth_mm": [18.5, 14.5, None, 18.0],
    "body_mass_g": [3700.0, 5100.0, 4100.0, 9000.0],
    "twice": [78.0, 95.0, 88.0, None],
    "initial": ["A", None, "C", "G"],
}


@functools.cache
def examples():
    """Objects that hold every kind between them, by the name of their file."""
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    penguins = pyarrow.csv.read_csv(ROOT / "examples" / "penguins.csv", convert_options=options)
    mixed = penguins.select(["species", *NUMBERS]).drop_null().take(np.arange(0, 340, 6))
    numbers, species, mass = mixed.select(NUMBERS), mixed["species"].to_pylist(), mixed["body_mass_g"].to_numpy()
    predictors, lengths = mixed.drop_columns("body_mass_g"), mixed["bill_length_mm"].to_numpy()
    table, gaussian = el.fit.table(mixed), el.fit.gaussian(numbers)
    ruled = {**mixed.to_pydict(), "twice": 2 * lengths, "initial": [name[0] for name in species]}
    return {
        "normal": el.fit.normal(mass),
        "normal-batch": el.Normal([0.0, 1.0], [[1.0], [2.0]]),
        "normal-posterior": el.fit.posterior(el.Normal(0, 2), [0.5, 1.5], sigma=1),
        "truncated-normal": el.TruncatedNormal(0, 1, lower=0.5),
        "student-t": el.StudentT(4, 1, 2),
        "dirac": el.Dirac(1),
        "bernoulli": el.Bernoulli(0.3),
        "binomial": el.Binomial(9, 0.3),
        "beta": el.Beta(2, 5),
        "categorical": el.Categorical.from_logits(np.arange(len(LABELS)) / 7, LABELS),
        "dirichlet": el.Dirichlet({"a": 2, "b": 3, "c": 4}),
        "normal-inverse-gamma": el.NormalInverseGamma(0, 2, 3, 4),
        "joint-table": el.JointTable([[0.1, 0.2, 0.1], [0.3, 0.2, 0.1]], ("card", "ball"), ["xy", (1, 2, 3)]),
        "likelihood-fit": el.fit.maximum_likelihood(el.Bernoulli, [0, 1, 1], {"p": 0.5}, {"p": (0, 1)}),
        "moments": el.fit.moments(numbers),
        "gaussian": gaussian,
        "gaussian-sparse": el.fit.gaussian(numbers, "glasso", penalty=0.3),
        "gaussian-singular": el.fit.gaussian({"bill_length_mm": lengths, "twice": 2 * lengths}),
        "mixture": el.fit.mixture(numbers, 2),
        "mixture-diagonal": el.fit.mixture(numbers, 2, "diagonal"),
        "kernel-density": el.fit.kde(numbers, gaussian.cov() / 4, weights=1 + np.arange(len(mass)) % 3),
        "whitening": el.fit.whitening(numbers),
        "classifier": el.fit.classifier(numbers, species),
        "classifier-parzen": el.fit.classifier(predictors, mass > 4000, "parzen"),
        "linear": el.fit.linear(predictors, mass, degree=2),
        "bayesian": el.fit.bayesian(predictors, mass),
        "heteroscedastic": el.fit.heteroscedastic(predictors, mass, mean="spline"),
        "predictor": el.predictor(mixed, "body_mass_g"),
        "table": table,
        "table-given": table.given({"species": "Adelie"}),
        "table-rules": el.fit.table(ruled),
        "table-column": table.marginal("body_mass_g"),
    }


def answers(model):
    """What a user might ask of it, as lists of numbers or text. Nothing here is random."""
    asked = _ask(model)
    if getattr(model, "fit_info", None):
        asked["n_rows"] = model.fit_info.n_rows
    return {question: _listed(answer) for question, answer in asked.items()}


def _ask(model):
    if isinstance(model, el.TableModel):
        screened, cells = model.screen(ROWS), model.impute(ROWS).cells
        scores = {name: screened[name] for name in ("score", "p_value")}
        return {"logpdf": model.logpdf(ROWS), **scores, **{name: cells[name] for name in ("lower", "probability")}}
    if isinstance(model, el.Predictor):
        return model.predict(ROWS).to_pydict()
    if isinstance(model, el.Classifier):
        return {"classes": [repr(each) for each in model.classes.tolist()], "logs": model.predict_log_proba(ROWS)}
    if isinstance(model, el.Whitening):
        return {"transform": model.transform(ROWS)}
    if isinstance(model, el.Moments):
        return {"mu": model.mu, "cov": model.cov()}
    if isinstance(model, el.Categorical | el.JointTable):
        return {"labels": [type(each).__name__ for each in model.labels], "probabilities": model.probabilities}
    if hasattr(model, "coef"):
        return {"coef": model.coef, "se": model.se, **model.predict(ROWS)._asdict()}
    if hasattr(model, "estimate"):
        return {"estimate": list(model.estimate.values()), "se": list(model.se.values()), **_ask(model.distribution)}
    if hasattr(model, "schema"):
        return {"mean": model.mean(), "cov": model.cov(), "logpdf": model.logpdf(ROWS)}
    return {"mean": model.mean(), "var": model.var(), **({"ppf": model.ppf(0.3)} if hasattr(model, "ppf") else {})}


def _listed(answer):
    values = np.ravel(answer)
    return values.tolist() if values.dtype.kind == "U" else values.astype(float).tolist()


def fields():
    """The name and type of each field of each kind, in words that do not depend on modules or on versions."""
    return {
        name: {field.name: _type_name(field.type) for field in dataclasses.fields(kind.cls)}
        for name, kind in sorted(catalogue.KINDS.items())
    }


def _type_name(annotation):
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    for alias, name in ((Floats, "floats"), (Integers, "integers"), (Booleans, "booleans")):
        text = text.replace(str(alias), name)
    return re.sub(r"(\w+\.)+(?=\w)", "", text)


def write_fixtures(folder):
    """The folder appears only once it is whole, since its presence is what freezes a format."""
    with tempfile.TemporaryDirectory() as draft:
        for name, model in examples().items():
            el.save(model, Path(draft, f"{name}.ellipsa"))
            Path(draft, f"{name}.json").write_text(json.dumps(answers(model)) + "\n")
        shutil.copytree(draft, folder).chmod(0o755)


def write_fields():
    known = json.loads(FIELDS.read_text()) if FIELDS.exists() else {}
    FIELDS.write_text(json.dumps({**known, str(versions.VERSION): fields()}, indent=1) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fields-only", action="store_true", help="record the fields of a format still in the making")
    options, folder = parser.parse_args(), FIXTURES / f"format-{versions.VERSION}"
    if folder.exists():
        parser.error(f"format {versions.VERSION} is frozen in {folder}. Raise VERSION, and add a migration.")
    write_fields()
    if not options.fields_only:
        write_fixtures(folder)


if __name__ == "__main__":
    main()
