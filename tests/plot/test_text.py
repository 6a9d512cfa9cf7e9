"""Users' names reach a figure as they were written."""

import subprocess
import sys

import numpy as np
import pytest
from matplotlib.text import Text

import ellipsa as el
from ellipsa.plot import canvas


def table_with(name):
    x, noise = np.random.default_rng(0).normal(size=(2, 80))
    return {name: x, "other": x + noise}


def labels_with(name):
    return [name, "plain"] * 40


def cell_map(name, ax):
    screened = {"score": [9.0], "p_value": [0.001], "flagged": [True], "column": [name], "value": [1], "expected": [0]}
    el.plot.cells(screened, row_labels=[name], ax=ax)


FIGURES = {
    "density": lambda name, ax: el.plot.density(el.Normal(), label=name, ax=ax),
    "bars": lambda name, ax: el.plot.density(el.Categorical({name: 1}), ax=ax),
    "histograms": lambda name, ax: el.plot.histograms({name: table_with(name)}, name, ax=ax),
    "ellipses": lambda name, ax: el.plot.ellipses(table_with("x"), groups=labels_with(name), ax=ax),
    "mixture": lambda name, ax: el.plot.mixture(el.fit.mixture(table_with(name), 1), ax=ax),
    "classes": lambda name, ax: el.plot.classes(
        el.fit.classifier(table_with("x"), labels_with(name), "full"), table_with("x"), ax=ax
    ),
    "regression": lambda name, ax: el.plot.regression(el.fit.linear(table_with(name), name), table_with(name), ax=ax),
    "graph": lambda name, ax: el.plot.graph(el.graph(table_with(name)), ax=ax),
    "cells": cell_map,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [r"_cost $\oops{$", "몸무게"])
@pytest.mark.parametrize("figure", FIGURES)
def test_names_are_shown_as_written(figure, name, ax):
    """A broken formula would raise as it is drawn, and a missing glyph would warn."""
    if not name.isascii() and not canvas._korean_font():
        pytest.skip("no Korean font is installed")
    FIGURES[figure](name, ax)
    ax.figure.draw_without_rendering()
    assert name in [text.get_text() for text in ax.findobj(Text)]


def test_a_legend_keeps_earlier_entries_and_the_users_own_formulas(ax):
    ax.plot([0, 1], label="$x^2$")
    for label in ("_a", "b\x1b\n"):
        el.plot.density(el.Normal(), level=None, label=label, ax=ax)
    shown = [(text.get_text(), text.get_parse_math()) for text in ax.get_legend().get_texts()]
    assert shown == [("$x^2$", True), ("_a", False), (r"b\x1b\n", False)]


def test_given_axes_need_no_pyplot():
    program = (
        "import sys, ellipsa as el; from matplotlib.figure import Figure;"
        "el.plot.density(el.Normal(), ax=Figure().subplots()); sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
