"""Classifiers, regressions and kernel densities give the answers from memory on files and Dask collections."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import ellipsa as el
from ellipsa.tables import batches
from ellipsa.tables.formats import delimited, files

dd = pytest.importorskip("dask.dataframe")
NUMBERS = ["a", "b"]


def _classify(table, new, **options):
    return el.fit.classifier(table, "kind", weights="w", **options).predict_proba(new)


def _regress(table, new, fit):
    return fit(table, "y", weights="w").predict(new).upper


def _predict(table, new, target):
    return el.predict(table, target, new, weights="w").iloc[:, 1]


ANSWERS = {
    **{density: partial(_classify, density=density) for density in ("auto", "full", "diagonal", "parzen")},
    "mcd": partial(_classify, density="tied", estimator="mcd"),
    "linear": partial(_regress, fit=partial(el.fit.linear, degree=2)),
    "bayesian": partial(_regress, fit=el.fit.bayesian),
    "splines": partial(_regress, fit=partial(el.fit.heteroscedastic, mean="spline")),
    "kde": lambda table, new: el.fit.kde(table, weights="w", ignore=["y", "kind", "site"]).logpdf(new),
    "predict a number": partial(_predict, target="y"),
    "predict a class": partial(_predict, target="kind"),
}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    kind = np.sort(rng.integers(3, size=450))  # so that each partition lacks a class
    table = pd.DataFrame(rng.normal(size=(450, 2)) + kind[:, None], columns=NUMBERS)
    table["y"] = table.a - table.b + rng.normal(size=450)
    table.loc[300::9, "b"] = np.nan
    labels = {"kind": np.array(["x", "y", "z"])[kind], "site": rng.choice(["north", "south"], 450)}
    return table.assign(**labels, w=rng.integers(3, size=450))


@pytest.mark.parametrize("name", ANSWERS)
def test_files_and_dask_frames_give_the_answer_from_memory(name, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_KEPT_BYTES", 0)
    monkeypatch.setattr(batches, "_KEPT_CELLS", 0)
    monkeypatch.setattr(delimited, "_PIECE_BYTES", (12_000, 12_000))
    frame.to_csv(tmp_path / "table.csv", index=False)
    frame.to_parquet(tmp_path / "table.parquet", row_group_size=200)
    expected = ANSWERS[name](frame, frame[::20])
    for table in (tmp_path / "table.csv", tmp_path / "table.parquet", dd.from_pandas(frame, npartitions=3)):
        np.testing.assert_allclose(ANSWERS[name](table, frame[::20]), expected, rtol=1e-6, atol=1e-9)


def test_answers_for_a_dask_frame_are_lazy(frame):
    lazy, numbers = dd.from_pandas(frame, npartitions=3), frame[NUMBERS]
    classifier, regression = el.fit.classifier(numbers, frame.kind, "tied"), el.fit.bayesian(numbers, frame.y)
    for answer in (
        classifier.predict,
        classifier.predict_log_proba,
        classifier.evidence,
        el.fit.kde(numbers).pdf,
        lambda table: regression.predict(table).lower,
        lambda table: regression.logpdf(table, "y"),
    ):
        assert answer(lazy).compute().ravel().tolist() == pytest.approx(answer(frame).ravel().tolist())
