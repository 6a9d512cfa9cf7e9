import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ellipsa as el
from ellipsa.analyses.information import differential_entropy


def test_columns_match_pandas(penguins_path):
    penguins = pd.read_csv(penguins_path).assign(tag=lambda frame: [f"bird {row}" for row in frame.index])
    description = el.describe(penguins)
    columns, numbers = description.columns.set_index("column"), penguins.select_dtypes("number")
    assert list(columns.index) == list(penguins) and columns["type"]["tag"] == "text"
    np.testing.assert_allclose(columns["missing"], penguins.isna().mean(), atol=1e-12)
    np.testing.assert_allclose(columns.loc[list(numbers), ["mean", "sd"]].T, numbers.agg(["mean", "std"]))
    np.testing.assert_array_equal(columns.loc[list(numbers), ["min", "max"]].T, numbers.agg(["min", "max"]))
    assert columns["entropy"]["sex"] == pytest.approx(stats.entropy(penguins["sex"].value_counts()))
    assert (columns["typical"]["species"], columns["levels"]["species"]) == ("Adelie (44%)", 3)
    species = [text.split()[1] for text in description.clusters["description"]]
    assert species == ["Adelie", "Gentoo", "Chinstrap"] and "Cluster 3" in repr(description)


@pytest.mark.parametrize("law", [stats.norm(5, 3), stats.expon(), stats.uniform(), stats.t(3), stats.lognorm(1)])
def test_entropy_of_known_distributions(law, rng):
    assert differential_entropy(law.rvs(5000, random_state=rng)) == pytest.approx(law.entropy(), abs=0.06)


def test_rounding_leaves_the_entropy(rng):
    assert differential_entropy(rng.normal(0, 3, 5000).round()) == pytest.approx(stats.norm(0, 3).entropy(), abs=0.05)


def test_dependences_of_any_shape_and_no_others(rng):
    a, b, c, noise = rng.normal(size=(4, 2000))
    table = pd.DataFrame(rng.normal(size=(2000, 6))).add_prefix("idle")
    table = table.assign(
        a=a, line=np.exp(-0.8 * a + 0.6 * noise), b=b, bowl=b**2 + rng.normal(size=2000), c=c, sign=c > 0
    )
    found = el.describe(table).dependences.set_index(["a", "b"])
    assert set(found.index) == {("a", "line"), ("b", "bowl"), ("c", "sign")}
    assert tuple(found.loc[("a", "line"), ["strength", "correlation"]]) == pytest.approx((0.8, -0.8), abs=0.03)
    assert found["mutual_information"]["c", "sign"] == pytest.approx(np.log(2), abs=0.06)


@pytest.mark.parametrize("shape", [np.exp, stats.norm.cdf, lambda z: z + z[:, ::-1] ** 2 * [0, 2]])
def test_one_lump_of_any_shape_is_one_cluster(shape, rng):
    assert len(el.describe(shape(rng.normal(size=(500, 2)))).clusters) == 1


def test_units_change_no_cluster_or_dependence(rng):
    owners = rng.choice(4, 800, p=[0.4, 0.3, 0.2, 0.1])
    x = rng.normal(size=(800, 3)) + 7 * np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [2, 2, 0]])[owners]
    x[rng.random(800) < 0.1, 2] = np.nan
    units = np.array([1e-160, 1e160, 1])
    plain, moved = el.describe(x), el.describe((x + np.array([0, 0, 1e9])) * units)
    np.testing.assert_allclose(plain.clusters["share"], np.bincount(owners) / 800, atol=0.005)
    assert moved.clusters["share"] == plain.clusters["share"] and moved.dependences["a"] == plain.dependences["a"]
    np.testing.assert_allclose(moved.columns["sd"], plain.columns["sd"] * units, rtol=1e-6)


def test_a_model_is_described_like_its_table(penguins_path):
    model = el.fit.table(penguins_path)
    table, fitted = el.describe(penguins_path), el.describe(model)
    assert fitted.n_rows == 344 and fitted.columns["missing"].null_count == 8
    for name in ("mean", "sd"):
        np.testing.assert_allclose(fitted.columns[name], table.columns[name], rtol=0.1)
    gentoo = el.describe(model.given({"species": "Gentoo"}), ignore="year").columns.to_pandas().set_index("column")
    assert gentoo["mean"]["body_mass_g"] == pytest.approx(5076, rel=0.03) and "year" not in gentoo.index


def test_moments_of_a_long_table_are_from_every_row(rng):
    x = rng.normal(size=(50_000, 2))
    description = el.describe(x)
    np.testing.assert_allclose(description.columns["mean"], x.mean(axis=0))
    np.testing.assert_array_equal(description.columns["max"], x.max(axis=0))
    assert "20,000 sampled rows" in description.notes[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x[:1],
        lambda x: x[:2],
        lambda x: x[:, 0],
        np.zeros_like,
        lambda x: x * np.nan,
        lambda x: x.repeat(2, axis=1) * [1, 1, np.nan, 0, 1, 1],
        lambda x: x.reshape(15, -1),
        lambda x: np.where(x > 0, np.nan, x),
        lambda x: np.where(x > 2, 1e150, x),
        lambda x: {"day": (x[:, 0] * 99).astype(int).astype("M8[D]"), "flag": x[:, 1] > 0},
    ],
)
def test_awkward_tables_are_described(make, rng):
    description = el.describe(make(rng.normal(size=(100, 3))))
    assert np.sum(description.clusters["share"].to_numpy()) == pytest.approx(1) and repr(description)


@pytest.mark.parametrize(("table", "message"), [(np.ones((0, 2)), "no rows"), (el.Normal(), "fit.table")])
def test_bad_input(table, message):
    with pytest.raises(el.EllipsaError, match=message):
        el.describe(table)


def test_states_and_strays_are_not_gaps():
    found = el.describe({"score": [*map(str, range(78)), *["untested"] * 20, "oops", None]})
    line = found.columns.to_pylist()[0]
    assert (line["missing"], line["mean"], line["typical"]) == (0.01, 38.5, "38, or untested (20%)")
    assert "1 in score" in found.notes[0]
