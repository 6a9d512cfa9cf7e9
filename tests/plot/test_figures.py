"""What is drawn is what the model says."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy import stats

import ellipsa as el
from ellipsa.plot import canvas
from ellipsa.plot.inputs import MOST_DOTS


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def ticks_of(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def area(filled):
    x, y = filled.get_paths()[0].vertices.T
    return abs(np.trapezoid(y, x - x[0]))


def outlines(ax):
    return [line.get_xydata() for line in ax.lines if len(line.get_xydata()) > 2]


@pytest.mark.parametrize(
    "distribution",
    [
        el.Normal(170, 8),
        el.Normal(1e9, 1),
        el.Normal(0, 1e-150),
        el.Normal(0, 1e150),
        el.StudentT(1),
        el.Beta(2, 5),
        el.Normal().truncate(0, 1),
        el.MultivariateNormal([1], [[4]]),
        el.GaussianMixture([0.5, 0.5], [el.Normal(0, 1), el.Normal(3, 0.01)]),
    ],
    ids=repr,
)
def test_shaded_area_is_the_level(distribution, ax):
    assert area(el.plot.density(distribution, level=0.9, ax=ax).collections[0]) == pytest.approx(0.9, abs=0.01)


def test_an_open_interval_is_shaded_and_stated(ax):
    el.plot.density(el.Normal(), between=(1, np.inf), ax=ax)
    assert area(ax.collections[0]) == pytest.approx(stats.norm.sf(1), abs=1e-3)
    assert legend_of(ax) == ["P(X > 1) = 0.159"]


def test_masses_are_stems_and_bars(ax):
    k, mass = el.plot.density(el.Binomial(10, 0.3), ax=ax).lines[0].get_xydata().T
    np.testing.assert_allclose(mass, stats.binom(10, 0.3).pmf(k))
    assert el.plot.density(el.Dirac(2.5), ax=Figure().subplots()).lines[0].get_xydata().tolist() == [[2.5, 1]]
    bars = el.plot.density(el.Categorical(np.full(50, 0.02)), ax=Figure().subplots())
    assert sum(bar.get_height() for bar in bars.patches) == pytest.approx(1)
    assert ticks_of(bars.xaxis)[-1] == "31 others"


def test_histograms_of_a_rounded_column_have_no_comb_and_lose_no_value(ax):
    el.plot.histograms({"even": np.tile(np.arange(100), 20), "wild": [*range(999), 1e12]}, ax=ax)
    (even, edges, _), (wild, _, _) = (patch.get_data() for patch in ax.patches[::2])
    assert even.sum() == pytest.approx(1) == wild.sum()
    assert np.ptp(even[even > 0][:-1]) == 0
    assert edges[-1] < 2000


def test_histograms_match_labels_by_name(ax):
    el.plot.histograms({"a": {"c": list("xxxy")}, "b": {"c": list("yyzz")}}, "c", ax=ax)
    assert ticks_of(ax.xaxis) == ["x", "y", "z"]
    assert [bar.get_height() for bar in ax.patches] == [0.75, 0.25, 0, 0, 0.5, 0.5]


@pytest.mark.parametrize("scale", [(1, 1, 1), (1e8, 1, 1e-8), (1e-150, 1e-150, 1e-150), (1e150, 1e150, 1e150)])
def test_ellipses_lie_at_the_chi_squared_distance(scale, ax):
    cov = np.array([[3, 1, 2.5], [1, 2, 0], [2.5, 0, 3.5]])
    el.plot.ellipses(el.MultivariateNormal([0, 0, 0], cov * np.outer(scale, scale)), columns=[2, 0], ax=ax)
    precision = np.linalg.inv(cov[np.ix_([2, 0], [2, 0])])
    for level, outline in zip((0.5, 0.95), outlines(ax), strict=True):
        points = outline / [scale[2], scale[0]]
        np.testing.assert_allclose(((points @ precision) * points).sum(axis=1), stats.chi2.ppf(level, 2))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x2", "x0")


def test_thinning_keeps_flagged_rows_and_they_do_not_bend_the_ellipse(ax, rng):
    X = rng.normal(size=(200_000, 2))
    X[[7, 150_000]] = 1000
    rings, dots = el.plot.ellipses(X, flagged=X[:, 0] > 100, ax=ax).collections
    assert rings.get_offsets().tolist() == [[1000, 1000]] * 2
    assert len(dots.get_offsets()) == MOST_DOTS
    assert np.abs(outlines(ax)[1]).max() < 3


@pytest.mark.parametrize("opened", [pd.read_csv, pl.read_csv, str])
def test_groups_from_any_table(opened, penguins_path, ax):
    el.plot.ellipses(opened(penguins_path), groups="sex", ax=ax)
    assert legend_of(ax)[:3] == ["female", "male", "missing"]
    assert len(outlines(ax)) == 4


@pytest.mark.parametrize(
    "X", [[[1, 2]], [[1, 2]] * 9, [[i, 2 * i] for i in range(9)], [[i, np.nan] for i in range(9)], np.empty((0, 2))]
)
def test_degenerate_rows_are_drawn(X, ax):
    el.plot.ellipses(np.array(X, float), ax=ax)
    assert len(ax.collections[0].get_offsets()) == np.isfinite(X).all(axis=1).sum()


def test_one_value_has_a_histogram(ax):
    el.plot.histograms({"a": [5.0], "none": [np.nan]}, ax=ax)
    assert ax.patches[0].get_data()[0].tolist() == [1]


def test_mixture_colours_rows_by_component(ax):
    model = el.GaussianMixture([0.7, 0.3], [el.MultivariateNormal([at, 0], 1) for at in (-20, 20)])
    left, right = el.plot.mixture(model, model.sample(200, rng=0), ax=ax).collections
    assert left.get_offsets()[:, 0].max() < 0 < right.get_offsets()[:, 0].min()
    line = el.plot.mixture(model, columns=0, ax=Figure().subplots())
    assert [area(each) for each in line.collections] == pytest.approx([0.7, 0.3], abs=0.01)
    assert len(outlines(el.plot.mixture(model, ax=Figure().subplots()))) == 4


@pytest.mark.parametrize("method", ["zca", "pca", "cholesky"])
def test_whitened_dots_have_unit_covariance_on_shared_axes_too(method, rng):
    X, figure = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3)), Figure()
    axes = figure.subplots(1, 2, sharex=True, sharey=True)
    before, after = el.plot.whitening(el.fit.whitening(X, method), X, columns=[2, 1], ax=axes)
    np.testing.assert_array_equal(before.collections[0].get_offsets(), X[:, [2, 1]])
    np.testing.assert_allclose(np.cov(after.collections[0].get_offsets().T), np.eye(2), atol=1e-9)
    figure.draw_without_rendering()


def test_class_regions_have_the_colour_of_the_predicted_class(penguins, ax):
    table = penguins[["species", "island", "bill_length_mm", "bill_depth_mm", "body_mass_g"]]
    model = el.fit.classifier(table, "species", density="full")
    el.plot.classes(model, table, "species", given={"island": "Dream"}, ax=ax)
    (left, right, bottom, top), tints = ax.images[0].get_extent(), ax.images[0].get_array()
    for row, column in [(20, 140), (140, 20), (140, 140)]:
        x, y = np.linspace(left, right, len(tints))[column], np.linspace(bottom, top, len(tints))[row]
        cell = {"island": ["Dream"], "bill_length_mm": [x], "bill_depth_mm": [y], "body_mass_g": [np.nan]}
        assert to_hex(tints[row, column, :3]) == canvas.colour(model.predict_proba(cell).argmax())
    assert [to_hex(each.get_facecolor()[0]) for each in ax.collections[-3:]] == [canvas.colour(k) for k in range(3)]


def test_regression_bands_are_the_predictions(ax, rng):
    X = rng.normal(size=(40, 2))
    y = X @ [1, 2] + rng.normal(size=40)
    model = el.fit.linear(X, y)
    el.plot.regression(model, X, y, column=1, given={0: 0.5}, level=0.8, span=(-1, 3), ax=ax)
    p = model.predict([[0.5, 3]], level=0.8)
    for band, ends in zip(ax.collections, [(p.lower, p.upper), (p.mean_lower, p.mean_upper)], strict=False):
        corners = band.get_paths()[0].vertices
        np.testing.assert_allclose(np.unique(corners[corners[:, 0] == 3, 1]), np.ravel(ends))


def test_a_regression_with_infinite_intervals_has_a_line_and_no_bands(ax):
    el.plot.regression(el.fit.linear([0, 1], [1, 3]), [0, 1], [1, 3], ax=ax)
    x, y = ax.lines[0].get_xydata().T
    np.testing.assert_allclose(y, 1 + 2 * x)
    assert len(ax.collections) == 1


def test_dates_are_shown_as_dates(ax, rng):
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=900), "sales": rng.normal(size=900)})
    el.plot.regression(el.fit.linear(table, "sales"), table, "sales", span=("2020-01-01", "2024-01-01"), ax=ax)
    ax.figure.draw_without_rendering()
    assert "2023" in ticks_of(ax.xaxis)


def test_graph_draws_the_edges_and_keeps_the_strongest_columns(ax):
    pairs = {"a": list("ppqr"), "b": list("qrrs"), "partial_correlation": [0.9, 0.5, -0.6, 0.1]}
    pairs["edge"] = [True, False, True, True]
    positive, negative, _ = el.plot.graph(pl.DataFrame(pairs), most=3, ax=ax).collections
    assert (len(positive.get_segments()), len(negative.get_segments())) == (1, 1)
    assert {text.get_text() for text in ax.texts} == {"p", "q", "r", "+0.90", "-0.60"}
    assert ax.get_xlabel() == "The strongest 3 of 4 columns and 2 of 3 edges"


def test_cell_map_puts_the_planted_cells_first(penguins, ax):
    table = penguins.astype({"bill_depth_mm": object})
    table.loc[[5, 200], "body_mass_g"] = 36500, 510
    table.loc[30, "bill_depth_mm"] = "deep"
    el.plot.cells(el.screen(table), table, most=5, ax=ax)
    rows, names, shades = ticks_of(ax.yaxis), ticks_of(ax.xaxis), ax.collections[0].get_array()
    texts = {text.get_position(): text.get_text() for text in ax.texts}
    for row, name, text, colour in [
        ("5", "body_mass_g", "36500", canvas.RED),
        ("200", "body_mass_g", "510", canvas.BLUE),
        ("30", "bill_depth_mm", "deep", canvas.AMBER),
    ]:
        x, y = names.index(name), rows.index(row)
        assert (texts[x, y], to_hex(shades[y, x])) == (text, colour)


def test_cell_map_with_no_flags_says_so(ax, rng):
    el.plot.cells(el.screen(rng.normal(size=(50, 2)), alpha=1e-9), ax=ax)
    assert ax.texts[0].get_text() == "No row is flagged."


def test_calibration_counts_the_p_values(ax, rng):
    p_values = rng.uniform(size=500) ** 2
    shares, thresholds, _ = el.plot.calibration([*p_values, np.nan], alpha=0.01, ax=ax).patches[0].get_data()
    np.testing.assert_allclose(shares, (p_values <= thresholds[:-1, None]).mean(axis=1).clip(0.25 / 500))


def test_reliability_pools_rows_by_probability(ax):
    el.plot.reliability([0.1, 0.3, 0.8, 1.0, np.nan], [False, True, True, True, False], bins=2, ax=ax)
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.2, 0.5], [0.9, 1]])


PLANE = el.MultivariateNormal([0, 0], 1)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: el.plot.density(PLANE, ax=ax), "marginal"),
        (lambda ax: el.plot.density(el.Normal([0, 1]), ax=ax), "batch"),
        (lambda ax: el.plot.density([1, 2], ax=ax), "Cannot draw a list"),
        (lambda ax: el.plot.density(el.Normal(), between=(2, 1), ax=ax), "a under b"),
        (lambda ax: el.plot.density(el.Normal(), ax="left"), "Matplotlib axes"),
        (lambda ax: el.plot.histograms({"a": [1, 2], "b": list("xxyy")}, ax=ax), "category in one table"),
        (lambda ax: el.plot.ellipses(PLANE, columns=[0, 0], ax=ax), "two columns"),
        (lambda ax: el.plot.ellipses([1, 2, 3], ax=ax), "two columns"),
        (lambda ax: el.plot.ellipses(np.eye(2), flagged=[0, 1, 2], ax=ax), "True or False"),
        (lambda ax: el.plot.ellipses(PLANE, levels=95, ax=ax), "between 0 and 1"),
        (lambda ax: el.plot.whitening(el.fit.whitening(PLANE), np.eye(2), ax=ax), "2 Matplotlib axes"),
        (lambda ax: el.plot.graph(np.eye(3), ax=ax), "el.graph"),
        (lambda ax: el.plot.cells(pd.DataFrame({"a": [1]}), ax=ax), "el.screen"),
        (lambda ax: el.plot.calibration([0.5, 2], ax=ax), "p_values"),
        (lambda ax: el.plot.reliability([0.5], [0, 1], ax=ax), "per row"),
    ],
)
def test_bad_input_names_the_remedy(draw, message, ax):
    with pytest.raises(el.EllipsaError, match=message):
        draw(ax)
