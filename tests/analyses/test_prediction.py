import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ellipsa as el


def test_a_mean_that_cannot_win_is_not_fitted_again_with_varying_noise(rng):
    X = rng.normal(size=(400, 2))
    scores = el.predictor(X, X[:, 0] * X[:, 1] + 0.1 * rng.normal(size=400)).scores
    assert list(scores)[1:] == ["linear mean, constant noise", "curved mean, constant noise"]


def test_curves_and_uneven_noise_are_found_and_the_scores_hold_on_new_rows(rng):
    x = rng.uniform(0, 3, 6000)
    table = pd.DataFrame({"x": x, "y": np.sin(3 * x) + (0.1 + 0.3 * x) * rng.normal(size=6000)})
    chosen, new = el.predictor(table[:1000], "y", level=0.9), table[1000:]
    result = chosen.predict(new)
    assert chosen.name == "curved mean, varying noise"
    assert list(result.columns) == ["prediction", "lower", "upper", "sd_noise", "sd_model"]
    assert result.index.equals(new.index)
    assert 0.87 < new.y.between(result.lower, result.upper).mean() < 0.93
    assert 0.87 < chosen.held_out.coverage < 0.93
    assert chosen.held_out.log_loss == pytest.approx(-chosen.model.logpdf(new, "y").mean(), abs=0.08)
    assert chosen.held_out.rmse == pytest.approx(np.std(result.prediction - new.y), rel=0.1)


def test_classes_of_a_real_table(penguins_path):
    table = pd.read_csv(penguins_path)
    chosen = el.predictor(table[::2], "species")
    result = pickle.loads(pickle.dumps(chosen)).predict(table[1::2].drop(columns="species"))
    assert list(result.columns) == ["prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo"]
    np.testing.assert_allclose(result.iloc[:, 1:].sum(axis=1), 1)
    assert (result.prediction == table.species[1::2]).mean() > 0.93
    assert chosen.held_out.accuracy > 0.93 and chosen.held_out.coverage > 0.94
    assert "accuracy" in str(chosen)


def test_rows_with_no_class_are_left_out_and_counted(penguins_path):
    table = pd.read_csv(penguins_path)
    chosen = el.predictor(table, "sex")
    assert "Left out 11 rows with no sex" in str(chosen)
    assert chosen.fit_info.n_rows == 333
    assert (chosen.predict(table).prediction == table.sex).mean() > 0.85


def test_numbers_of_a_real_file(penguins_path):
    result = el.predict(penguins_path, "body_mass_g", penguins_path)
    assert isinstance(result, pa.Table)
    mass = pd.read_csv(penguins_path).body_mass_g
    assert 0.92 < mass.between(result["lower"].to_numpy(), result["upper"].to_numpy()).mean() < 0.99


def test_numbered_classes_keep_their_type(rng):
    grade = rng.integers(1, 3, 80)
    table = pl.DataFrame({"x": rng.normal(6 * grade), "grade": grade})
    result = el.predict(table, "grade", table, categorical=["grade"])
    assert result.columns == ["prediction", "p_1", "p_2"]
    assert result["prediction"].to_list() == grade.tolist()


def test_a_target_never_seen_negative_is_not_predicted_so(rng):
    x = rng.uniform(0, 1, 100)
    y = np.abs(x + 0.3 * rng.normal(size=100))
    assert (el.predict(x, y, [0.0, -50.0]).to_pandas()[["prediction", "lower"]] > 0).all(axis=None)
    assert el.predict(x, y * (y > 0.2), [0.0, -50.0])["lower"].to_pylist() == [0, 0]


def test_dates_are_predicted_as_dates(rng):
    x = rng.uniform(0, 100, 60)
    table = pd.DataFrame({"x": x, "due": pd.Timestamp("2020-01-01") + pd.to_timedelta(x + rng.normal(size=60), "D")})
    result = el.predict(table, "due", pd.DataFrame({"x": [31.0]}))
    assert result.lower[0] < pd.Timestamp("2020-02-01") < result.upper[0] < pd.Timestamp("2020-02-06")


def test_rare_categories_and_classes_do_not_break_the_folds(rng):
    table = pd.DataFrame({"x": rng.normal(size=41), "kind": ["a", "b"] * 20 + ["c"], "y": rng.normal(size=41)})
    assert np.isfinite(el.predictor(table, "y").held_out.log_loss)
    assert el.predictor(table, "kind").held_out.n_rows == 40


def test_copies_of_a_row_are_held_out_together_as_a_weighted_row_is(rng):
    X, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    repeated = el.predictor(np.tile(X, (3, 1)), np.tile(y, 3))
    assert repeated.scores == pytest.approx(el.predictor(X, y, weights=np.full(50, 3)).scores)


def test_bad_input(rng):
    table = pd.DataFrame(rng.normal(size=(20, 2)), columns=["x", "y"])
    with pytest.raises(el.EllipsaError, match="'z'"):
        el.predict(table, "z", table)
    with pytest.raises(el.EllipsaError, match="at least 5"):
        el.predict(table[:3], "y", table)
    with pytest.raises(el.EllipsaError, match="level"):
        el.predict(table, "y", table, level=1)
    with pytest.raises(el.EllipsaError, match="x"):
        el.predict(table, "y", table[["y"]])


def test_a_target_of_zeros_and_ones_is_classes():
    x = np.random.default_rng(0).normal(size=80)
    train = {"x": x, "returned": np.where(np.arange(80) == 3, np.nan, x > 0)}
    result = el.predict(train, "returned", {"x": [-2.0, 2.0]})
    assert result.column_names == ["prediction", "p_0", "p_1"]
    assert result["prediction"].to_pylist() == [0, 1]


def test_interactions_and_a_key_of_many_labels_are_learnt_through_gaps(rng):
    X, shop = rng.normal(size=(6000, 3)), rng.integers(400, size=6000)
    mean = 2 * (X[:, 0] > 0) * X[:, 1] + rng.normal(size=400)[shop]
    table = pd.DataFrame(X, columns=list("abc")).assign(shop=[f"shop {k}" for k in shop])
    table.loc[::7, "c"] = np.nan
    chosen = el.predictor(table[:4000], (mean + 0.5 * rng.normal(size=6000))[:4000])
    assert np.std(chosen.predict(table[4000:]).prediction - mean[4000:]) < 0.3
    # A new shop is as uncertain as shops differ, and so is a gap that the fit never met.
    result = chosen.predict(
        {"a": [1.0] * 3, "b": [0.0, 0.0, None], "c": [0.0] * 3, "shop": ["shop 1", "new", "shop 1"]}
    )
    usual, new_shop, no_b = np.hypot(result["sd_noise"], result["sd_model"])
    assert (usual, new_shop) == pytest.approx((0.55, 1.15), rel=0.15) and no_b > 1.3


@pytest.mark.parametrize("sign", [1, -1])
def test_the_centiles_of_a_skewed_target_hold_in_both_tails(rng, sign):
    age = rng.uniform(0, 18, 25_000)
    weight = sign * (3 + 12 * np.sqrt(age)) * np.exp((0.1 + 0.015 * age) * rng.normal(size=len(age)))
    chosen, age, weight = el.predictor(age[:5000], weight[:5000], level=0.96), age[5000:], weight[5000:]
    distribution, result = chosen.predictive(age), chosen.predict(age)
    np.testing.assert_allclose(distribution.interval(0.96), [result["lower"], result["upper"]])
    assert np.abs(distribution.mean() / result["prediction"] - 1).mean() < 0.02
    shares = distribution.cdf(weight)
    for own in (shares[age < 9], shares[age >= 9]):
        assert [np.mean(own < 0.02), np.mean(own > 0.98)] == pytest.approx([0.02, 0.02], abs=0.007)
    assert [chosen.held_out.below, chosen.held_out.above] == pytest.approx([0.02, 0.02], abs=0.005)


def test_classes_gain_from_interactions(rng):
    X = rng.uniform(0, 3, size=(3000, 4))
    board = np.floor(X[:, :2]).sum(axis=1) % 2 + 2 * (X[:, 2] > 2.5)
    chosen = el.predictor(X[:1500], board[:1500].astype(int).astype(str))
    assert chosen.name == "Bayes classifier and boosted trees"
    assert np.mean(chosen.predictive(X[1500:]).probabilities.argmax(axis=1) == board[1500:]) > 0.95


def test_the_order_of_rows_and_columns_and_the_units_of_the_target_change_nothing(rng):
    X = rng.normal(size=(2500, 3)).round(1)
    y, order = np.exp((X[:, 0] > 0) * X[:, 1] + 0.3 * rng.normal(size=2500)) - 2, rng.permutation(2500)
    usual = el.predict(X, y, X[:50]).to_pandas()
    other = el.predict(X[order, ::-1] * 7 + 3, y[order] * 1e100 - 1e102, X[:50, ::-1] * 7 + 3).to_pandas() / 1e100
    np.testing.assert_allclose(other + np.array([100, 100, 100, 0, 0]), usual, atol=1e-6)


def test_doubt_grows_beyond_the_numbers_that_were_seen(rng):
    X = rng.uniform(0, 1, (2500, 2))
    result = el.predict(X, np.sin(6 * X[:, 0]) + 0.1 * rng.normal(size=2500), [[0.5, 0.5], [2, 0.5]]).to_pandas()
    assert result.sd_noise[0] == pytest.approx(0.1, rel=0.1)
    assert result.sd_model[0] < 0.04 and result.sd_model[1] > 0.7


def test_a_new_label_is_not_taken_for_a_gap_that_meant_something(rng):
    item = rng.integers(1200, size=3000)
    table = pd.DataFrame({"item": [f"item {k}" for k in item], "y": rng.normal(size=1200)[item]})
    table.loc[:99] = None, -8.0
    result = el.predict(table, "y", {"item": ["brand new", None]})["prediction"].to_pylist()
    assert result == pytest.approx([0, -8], abs=0.5)


def test_a_gap_is_filled_from_its_label(rng):
    town = rng.integers(30, size=2500)
    size = 10 * town + rng.normal(size=2500)
    table = pd.DataFrame({"town": [f"town {k}" for k in town], "size": size})
    table.loc[np.flatnonzero(town < 2)[:5], "size"] = np.nan
    result = el.predict(table, size + 0.1 * rng.normal(size=2500), {"town": ["town 28"], "size": [np.nan]})
    assert result["prediction"][0].as_py() == pytest.approx(280, abs=10)


def test_a_stray_word_among_numbers_is_a_gap_and_is_named(rng):
    x = rng.normal(size=300)
    table = {"x": ["oops", *map(str, x[1:].round(3))], "y": x + 0.1 * rng.normal(size=300)}
    chosen = el.predictor(table, "y")
    assert "1 in x" in str(chosen)
    assert chosen.predict({"x": ["oops", "1"]}) == chosen.predict({"x": [None, "1"]})
