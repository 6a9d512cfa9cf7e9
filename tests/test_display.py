"""The HTML that a notebook shows."""

from xml.etree import ElementTree

import numpy as np
import pytest

import ellipsa as el

NAME = "<b>가 & $x$"
X, NOISE = np.random.default_rng(0).normal(size=(2, 60))
TABLE, LABELS = {NAME: X, "y": X + NOISE}, [NAME, "plain"] * 30


def parsed(model):
    return ElementTree.fromstring(model._repr_html_())


def cells_of(model):
    return [[cell.text or "" for cell in row] for row in parsed(model).iter("tr")]


@pytest.mark.parametrize(
    "fit",
    [
        lambda: el.fit.gaussian(TABLE),
        lambda: el.fit.mixture(TABLE, 2),
        lambda: el.fit.kde(TABLE),
        lambda: el.fit.linear(TABLE, "y"),
        lambda: el.fit.classifier(TABLE, LABELS, "full"),
        lambda: el.fit.categorical(LABELS),
        lambda: el.fit.joint({"a": LABELS, "b": LABELS}),
        lambda: el.fit.table(TABLE),
    ],
)
def test_names_stay_text(fit):
    model = fit()
    summary = parsed(model)
    assert [each.text for each in summary.iter("b")] == [type(model).__name__]
    assert NAME in "".join(summary.itertext())
    assert "rows 60" in "".join(summary.itertext())


def test_a_gaussian_shows_its_parameters():
    assert cells_of(el.MultivariateNormal([1, 25000], [[4, 3], [3, 9]], names=["a", "b"])) == [
        ["", "mean", "sd", "a", "b"],
        ["a", "1", "2", "1", "0.5"],
        ["b", "25,000", "3", "0.5", "1"],
    ]


def test_an_object_with_no_table_shows_its_repr():
    assert parsed(el.Normal(1, 2)).findtext("pre") == repr(el.Normal(1, 2))


def test_notes_appear_once():
    for model in (el.fit.gaussian(TABLE), el.fit.linear(TABLE, "y")):
        text = "".join(parsed(model.with_fit_info(el.FitInfo(notes=("Mind <this>.",)))).itertext())
        assert text.count("Mind <this>.") == 1


def test_wide_models_stay_short(rng):
    wide = el.GaussianMixture(np.full(20, 0.05), [el.MultivariateNormal(np.zeros(300), 1)] * 20)
    assert np.shape(cells_of(wide)) == (13, 8)
    assert "8 more lines" in wide._repr_html_()
    X = rng.normal(size=(300, 200))
    assert parsed(el.fit.linear(X, X[:, 0] + X[::-1, 1])).findtext("pre").count("\n") == 40


def test_ipython_shows_our_arrow_results_as_tables_and_leaves_others_alone(penguins_path):
    interactive = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell
    try:
        formats = interactive.instance().display_formatter.format
        cells = el.impute(penguins_path).cells
        rows = list(ElementTree.fromstring(formats(cells)[0]["text/html"]).iter("tr"))
        assert [heading.text for heading in rows[0]] == cells.column_names
        assert rows[1][1].text == cells["column"][0].as_py()
        assert "text/html" not in formats(cells.slice(1))[0]
    finally:
        interactive.clear_instance()
