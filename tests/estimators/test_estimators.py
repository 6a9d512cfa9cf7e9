import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import datasets, linear_model, mixture, neighbors
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

import ellipsa as el
from ellipsa import estimators
from ellipsa.estimators import BayesClassifier, Imputer, KernelDensity, Mixture, OutlierDetector, Regressor, Whitener

ADAPTERS = [getattr(estimators, name)() for name in estimators.__all__]


@pytest.fixture(scope="module")
def penguins(penguins_path):
    return pd.read_csv(penguins_path).sample(frac=1, random_state=0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("adapter", [*ADAPTERS, Regressor("heteroscedastic"), Whitener(2)], ids=repr)
def test_scikit_learns_checks(adapter):
    results = checks.check_estimator(adapter, on_fail=None)
    assert len(results) > 30
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
    checks.check_dataframe_column_names_consistency(type(adapter).__name__, adapter)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("adapter", [Imputer(), Whitener(), Whitener(2)], ids=repr)
def test_output_names_and_containers(adapter):
    for check in (
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_set_output_transform_polars,
    ):
        check(type(adapter).__name__, adapter)


def test_a_search_over_a_pipeline(rng):
    X, y = datasets.load_iris(return_X_y=True)
    X[rng.random(X.shape) < 0.1] = np.nan
    grid = {"whitener__n_components": [2, 4], "bayesclassifier__density": ["tied", "full"]}
    pipeline = make_pipeline(Imputer(), Whitener(), BayesClassifier())
    assert GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y).best_score_ > 0.9


def test_searches_find_the_components_and_the_degree(rng):
    X = rng.normal(size=(300, 2)) + 6 * rng.integers(3, size=(300, 1))
    assert GridSearchCV(Mixture(), {"n_components": [1, 2, 3]}).fit(X).best_params_ == {"n_components": 3}
    assert GridSearchCV(KernelDensity(), {"bandwidth": [0.02, 0.5, 9]}).fit(X).best_params_ == {"bandwidth": 0.5}
    assert GridSearchCV(Regressor(), {"degree": [1, 2]}).fit(X, X[:, 0] ** 2).best_params_ == {"degree": 2}


def test_frames_of_mixed_types_go_in_as_they_are(penguins):
    assert cross_val_score(BayesClassifier(), penguins.drop(columns="species"), penguins["species"], cv=3).min() > 0.95
    weighed = penguins.dropna(subset="body_mass_g")
    X, y = weighed.drop(columns="body_mass_g"), weighed["body_mass_g"]
    assert cross_val_score(make_pipeline(Imputer(), Regressor()), X, y, cv=KFold(2)).min() > 0.8
    assert Regressor("auto").fit(pl.from_pandas(X), y).score(pl.from_pandas(X), y) > 0.8
    pd.testing.assert_frame_equal(Imputer().fit_transform(penguins), el.impute(penguins).table)


def test_the_imputer_keeps_observed_cells_and_its_input(rng):
    X = rng.normal(size=(100, 3)) @ np.triu(np.ones((3, 3)))
    X[::7, 1] = np.nan
    filled = Imputer().fit_transform(X)
    assert np.isnan(X[::7, 1]).all() and np.array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])
    np.testing.assert_array_equal(filled, el.impute(X).table)


def test_the_detector_gives_the_answers_of_screen(penguins):
    table = penguins.copy()
    table.iloc[5, table.columns.get_loc("body_mass_g")] = 42_000
    detector, screened = OutlierDetector(0.01).fit(table), el.screen(table)
    np.testing.assert_array_equal(detector.predict(table) == -1, screened["flagged"])
    np.testing.assert_allclose(np.exp(detector.score_samples(table[::-1])), screened["p_value"][::-1], atol=1e-300)
    assert detector.explain(table)["column"].iloc[5] == "body_mass_g"
    reference, new = penguins[100:], table[:100]
    pd.testing.assert_frame_equal(
        OutlierDetector(0.01, novelty=True).fit(reference).explain(new), el.screen(new, against=reference)
    )


def test_labels_are_exactly_the_callers(rng):
    labels = np.array(["NA", "a", "A", ""])[np.arange(80) % 4]
    X = rng.normal(size=(80, 2)) + 20 * (np.arange(80) % 4)[:, None]
    classifier = BayesClassifier(priors={"NA": 0.1, "a": 0.2, "A": 0.3, "": 0.4}).fit(X, labels)
    np.testing.assert_array_equal(classifier.predict(X), labels)
    np.testing.assert_allclose(classifier.model_.priors, [0.4, 0.3, 0.1, 0.2])


def test_they_agree_with_their_counterparts(rng):
    X = rng.normal(size=(300, 2)) + 9 * rng.integers(2, size=(300, 1))
    y = X @ [1, 2] + rng.normal(size=300)
    ours, theirs = Mixture(2).fit(X), mixture.GaussianMixture(2, reg_covar=0, random_state=0).fit(X)
    assert (ours.score(X), ours.bic(X), ours.aic(X)) == pytest.approx((theirs.score(X), theirs.bic(X), theirs.aic(X)))
    drawn, owners = ours.sample(50)
    np.testing.assert_array_equal(ours.predict(drawn), owners)
    assert KernelDensity(bandwidth=0.7).fit(X).score(X) == pytest.approx(
        neighbors.KernelDensity(bandwidth=0.7).fit(X).score(X)
    )
    line, peer = Regressor("linear").fit(X, y), linear_model.LinearRegression().fit(X, y)
    assert [line.intercept_, *line.coef_] == pytest.approx([peer.intercept_, *peer.coef_])
    lower, upper = line.predict_interval(X, 0.9).T
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.9, abs=0.04)
    whitener = Whitener().fit(X)
    np.testing.assert_allclose(whitener.inverse_transform(whitener.transform(X)), X)


def test_without_scikit_learn_the_error_names_the_extra():
    program = "import sys; sys.modules['sklearn'] = None; import ellipsa.estimators"
    assert "ellipsa[sklearn]" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr


def test_columns_can_be_ignored_or_made_categories_and_coef_follows_the_input(rng):
    X = pd.DataFrame({"skip": rng.normal(size=90), "x": rng.normal(size=90), "site": np.arange(90) % 3})
    X["sex"] = rng.choice(["f", "m"], 90)
    y = 2 * X.x + (X.site == 1) + 3 * (X.sex == "m")
    line = Regressor("linear", ignore=["skip"], categorical=["site"]).fit(X, y)
    np.testing.assert_allclose(line.coef_, [0, 2, np.nan, 3])
    np.testing.assert_allclose(Regressor("linear", ignore=[0]).fit(X[["skip", "x"]].to_numpy(), 2 * X.x).coef_, [0, 2])
    assert not hasattr(Regressor("gaussian_process").fit(X, y), "coef_")
    assert "skip" not in BayesClassifier(ignore=["skip"]).fit(X, y > 2).model_.schema.names
    for adapter in (Mixture(1), KernelDensity()):
        assert adapter.set_params(ignore=["skip", "sex"]).fit(X).model_.schema.names == ("x", "site")


@pytest.mark.parametrize("adapter", [Regressor(), Regressor("auto"), BayesClassifier()], ids=repr)
def test_a_label_that_only_one_fold_has_does_not_stop_cross_validation(adapter, rng):
    X = pd.DataFrame({"x": rng.normal(size=100), "town": ["a", "b"] * 48 + ["c", "d", "e", "e"]})
    y = X.x > 0 if isinstance(adapter, BayesClassifier) else X.x
    assert cross_val_score(adapter, X, y, cv=2, error_score="raise").min() > 0.85
