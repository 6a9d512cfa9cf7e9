import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ellipsa as el
from ellipsa.fit.covariance.missing_information import rows_worth
from ellipsa.tables.opening import open_rows


def chain(n, d, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    for j in range(1, d):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    X[rng.random(X.shape) < missing] = np.nan
    return X


def graph(X, **options):
    return el.graph(pd.DataFrame(X), **options)


def edges(frame):
    return set(zip(frame.a[frame.edge], frame.b[frame.edge], strict=True))


def links(d):
    return {(f"x{j}", f"x{j + 1}") for j in range(d - 1)}


def test_each_line_is_the_correlation_of_two_residuals():
    X = chain(40, 5)
    line = graph(X, level=0.9).iloc[1]
    rest = np.column_stack([np.ones(40), X[:, [1, 3, 4]]])
    r = np.corrcoef((X[:, [0, 2]] - rest @ np.linalg.lstsq(rest, X[:, [0, 2]])[0]).T)[0, 1]
    assert (line.a, line.b, line.partial_correlation) == ("x0", "x2", pytest.approx(r))
    assert line.p_value == pytest.approx(2 * stats.t.sf(abs(r) * np.sqrt(35 / (1 - r**2)), 35))
    assert_allclose([line.lower, line.upper], np.tanh(stats.norm.interval(0.9, np.arctanh(r), 34**-0.5)))


@pytest.mark.parametrize(
    ("n", "d", "missing", "repeats", "power"),
    [
        (500, 20, 0, 150, 1),
        (500, 20, 0.15, 60, 1),
        (150, 200, 0, 15, 0.9),
        (120, 130, 0.05, 4, 0.6),
        (800, 70, 0.05, 15, 1),
    ],
)
def test_false_discoveries_are_held_at_the_stated_rate(n, d, missing, repeats, power):
    found = [edges(graph(chain(n, d, missing, seed))) for seed in range(repeats)]
    false = [len(each - links(d)) / len(each) for each in found]
    assert np.mean(false) <= 0.05 + 2 * stats.sem(false)
    assert np.mean([len(each & links(d)) / (d - 1) for each in found]) >= power


@pytest.mark.parametrize("missing", [0, 0.25])
def test_intervals_cover(missing):
    truth = el.MultivariateNormal(np.zeros(6), 0.6 ** np.abs(np.arange(6) - np.arange(6)[:, None]))
    expected = truth.partial_correlation()[np.triu_indices(6, 1)]
    frames = [graph(chain(200, 6, missing, seed)) for seed in range(150)]
    assert np.mean([(f.lower <= expected) & (expected <= f.upper) for f in frames]) == pytest.approx(0.95, abs=0.015)


def test_complete_rows_are_worth_their_number():
    X = chain(90, 4)
    assert_allclose(rows_worth(open_rows(X), np.corrcoef(X.T), 90)[np.triu_indices(4, 1)], 90)


@pytest.mark.parametrize(("n", "d", "missing"), [(300, 6, 0), (300, 6, 0.1), (40, 50, 0), (40, 50, 0.05)])
def test_units_and_weights_change_nothing(n, d, missing, rng):
    X = chain(n, d, missing)
    plain, moved = graph(X), graph((X + 1e9) * 10.0 ** rng.integers(-8, 9, d))
    assert_allclose(moved.p_value, plain.p_value, atol=1e-4)
    weights = rng.integers(1, 3, n)
    assert_allclose(graph(X, weights=weights).p_value, graph(X.repeat(weights, axis=0)).p_value, atol=1e-4)


@pytest.mark.parametrize(("n", "d", "missing"), [(400, 5, 0), (400, 5, 0.1), (60, 70, 0), (60, 70, 0.05)])
def test_a_duplicate_is_joined_to_its_twin_and_a_constant_to_nothing(n, d, missing):
    X = chain(n, d, missing)
    frame = graph(np.column_stack([X, -2 * X[:, 1], np.ones(n)]))
    assert edges(frame) == edges(graph(X)) | {("x1", f"x{d}")}
    assert frame.partial_correlation.min() == -1
    assert np.isfinite(frame.iloc[:, 2:6]).all(axis=None)


def test_a_total_is_joined_to_its_parts():
    X = chain(400, 4)
    assert edges(graph(np.column_stack([X, X[:, 0] + X[:, 3]]))) == links(4) | {("x0", "x4"), ("x3", "x4")}


def test_columns_never_seen_together_give_no_evidence():
    X = chain(600, 3)
    X[:300, 0] = X[300:, 2] = np.nan
    line = graph(X).iloc[1]
    assert (line.lower, line.upper, line.p_value, line.edge) == (-1, 1, 1, False)


def test_marks_form_the_butterfly(data):
    frame = el.graph(pd.read_csv(data / "marks.csv"))
    assert list(frame.columns) == ["a", "b", "partial_correlation", "lower", "upper", "p_value", "edge"]
    wings = {("mechanics", "vectors"), ("analysis", "statistics")}
    body = {("mechanics", "algebra"), ("vectors", "algebra"), ("algebra", "analysis"), ("algebra", "statistics")}
    assert edges(frame) == wings | body


@pytest.mark.parametrize(
    ("X", "fdr", "cause"), [(chain(9, 1), 0.05, "no pairs"), (chain(2, 3), 0.05, "rows"), (chain(9, 3), 5, "fdr")]
)
def test_bad_input_is_named(X, fdr, cause):
    with pytest.raises(el.EllipsaError, match=cause):
        el.graph(X, fdr)


def test_labels_are_left_out(penguins_path):
    frame = pd.read_csv(penguins_path)
    pd.testing.assert_frame_equal(el.graph(frame), el.graph(frame.select_dtypes("number")))
    with pytest.raises(el.EllipsaError, match="no pairs"):
        el.graph(frame[["species", "island"]])


def test_a_wide_graph_reports_its_pair_tests(rng):
    steps = []
    el.graph(rng.normal(size=(30, 40)), progress=lambda *step: steps.append(step))
    done = [count for stage, count, _ in steps if stage == "Testing pairs"]
    assert len(done) > 1 and done == sorted(set(done))
