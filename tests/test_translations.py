"""The calls in docs/switching.md run and agree as it says, and the names in docs/glossary.md exist."""

import operator
import re

import numpy as np
import pytest

import ellipsa as el
from scripts.draw_figures import ROOT, run_page

SWITCHING = ROOT / "docs" / "switching.md"


def calls_under(heading):
    tables = re.findall(
        rf"^\|[^\n]*\| {heading} \|.*?(?:\n\n|\Z)", SWITCHING.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )
    pairs = re.findall(r"^\| `(.+?)` \| `(.+?)` \|", "".join(tables), re.MULTILINE)
    assert pairs
    return [pytest.param(*pair, id=pair[1]) for pair in pairs]


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    namespace = {}
    list(run_page(SWITCHING, tmp_path_factory.mktemp("switching"), namespace))
    return namespace


@pytest.mark.parametrize(("theirs", "ours"), calls_under("The same numbers"))
def test_same_numbers(theirs, ours, names):
    np.testing.assert_allclose(eval(ours, names), eval(theirs, names), rtol=1e-6, atol=1e-12)


@pytest.mark.filterwarnings("ignore:::sklearn")
@pytest.mark.parametrize(("theirs", "ours"), calls_under("The same job"))
def test_same_job(theirs, ours, names):
    assert eval(theirs, names) is not None
    assert eval(ours, names) is not None


def test_glossary_names_exist():
    owners = {
        "el": [el],
        "g": [el.MultivariateNormal],
        "d": [el.Normal, el.JointTable],
        "r": [el.fit.linear([0, 1, 2], [0, 1, 3])],
    }
    names = re.findall(r"`(\w+)\.([\w.]+)`", (ROOT / "docs" / "glossary.md").read_text("utf-8"))
    assert names
    for owner, path in names:
        first = path.partition(".")[0]
        assert [operator.attrgetter(path)(each) for each in owners[owner] if hasattr(each, first)], path
