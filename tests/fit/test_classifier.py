import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine, make_moons
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import ellipsa as el

SHAPES = ["full", "tied", "diagonal"]
DENSITIES = ["auto", *SHAPES, "mixture", "parzen"]
SETTINGS = [(density, "auto") for density in DENSITIES] + [(shape, "mle") for shape in SHAPES]
PLAIN = {"estimator": "mle", "calibrate": False}

every_setting = pytest.mark.parametrize(("density", "estimator"), SETTINGS)


def blobs(rng, n=150, width=3, n_classes=3, gap=2.0):
    y = np.arange(n) % n_classes
    mixing = np.eye(width) + 0.3 * np.sin(np.arange(n_classes * width**2)).reshape(n_classes, width, width)
    return np.einsum("nd,nde->ne", rng.normal(size=(n, width)), mixing[y]) + gap * np.eye(n_classes, width)[y], y


def with_gaps(X, rng, share=0.15):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def log_loss(model, X, y):
    return -model.predict_log_proba(X)[np.arange(len(y)), np.searchsorted(model.classes, y)].mean()


def oracle(X, y, shape, new):
    """Log joint densities by SciPy, over each new row's observed cells."""
    groups = [X[y == label] for label in np.unique(y)]
    covariances = [np.cov(group.T, bias=True) for group in groups]
    if shape == "tied":
        covariances = [np.average(covariances, axis=0, weights=list(map(len, groups)))] * len(groups)
    if shape == "diagonal":
        covariances = [np.diag(each.diagonal()) for each in covariances]

    def joint(row, group, covariance):
        seen = ~np.isnan(row)
        gaussian = (group.mean(axis=0)[seen], covariance[np.ix_(seen, seen)])
        return np.log(len(group) / len(X)) + (
            stats.multivariate_normal.logpdf(row[seen], *gaussian) if seen.any() else 0
        )

    return np.array([[joint(row, *pair) for pair in zip(groups, covariances, strict=True)] for row in new])


@pytest.mark.parametrize(("density", "name"), [("tied", "lda"), ("full", "qda")])
def test_posteriors_match_r_on_iris(data, reference, density, name):
    iris = pd.read_csv(data / "iris.csv")
    model = el.fit.classifier(iris, "Species", density, "unbiased", calibrate=False)
    np.testing.assert_allclose(model.predict_proba(iris), reference[name]["iris"]["posterior"], rtol=1e-10)
    assert list(np.flatnonzero(model.predict(iris) != iris["Species"]) + 1) == [71, 84, 134]


@pytest.mark.parametrize("shape", SHAPES)
def test_plain_gaussians_are_bayes_rule_however_far_out(rng, shape):
    X, y = blobs(rng, 100)
    new = np.vstack([with_gaps(X[:20], rng, 0.3), [400, -400, 0], [np.nan] * 3])
    model, joints = el.fit.classifier(X, y, shape, **PLAIN), oracle(X, y, shape, new)
    np.testing.assert_allclose(model.predict_log_proba(new), special.log_softmax(joints, axis=1), rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(model.log_evidence(new), special.logsumexp(joints, axis=1), atol=1e-9)
    assert model.predict_log_proba(new).min() < -1000
    assert model.fit_info.loglik == pytest.approx(oracle(X, y, shape, X)[np.arange(100), y].sum())


@pytest.mark.parametrize("density", DENSITIES)
def test_evidence_is_the_priors_times_the_densities(rng, density):
    X, y = blobs(rng)
    model = el.fit.classifier(X, y, density, priors={2: 0.5, 0: 0.3, 1: 0.2})
    np.testing.assert_array_equal(model.priors, [0.3, 0.2, 0.5])
    np.testing.assert_allclose(model.evidence(X), model.priors @ [each.pdf(X) for each in model.densities.values()])
    assert model.log_evidence([30, 30, 30]) < model.log_evidence(X).min() - 50


def test_priors_only_reweigh_the_posteriors(rng):
    X, y = blobs(rng)
    priors = np.array([0.9, 0.1, 0])
    reweighed = el.fit.classifier(X, y).predict_proba(X) * priors
    expected = reweighed / reweighed.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(el.fit.classifier(X, y, priors=priors).predict_proba(X), expected, atol=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
def test_missing_cells_get_the_maximum_likelihood_fit(rng, shape):
    X, y = blobs(rng, 200)
    X = with_gaps(X, rng, 0.25)
    model = el.fit.classifier(X, y, shape, **PLAIN)

    def loglik(change):
        fitted = [el.MultivariateNormal(each.mu + change[0], each.cov() * (1 + change[1])) for each in densities]
        return sum((each.logpdf(X[y == k]) + np.log(model.priors[k])).sum() for k, each in enumerate(fitted))

    densities = list(model.densities.values())
    assert model.fit_info.converged and model.fit_info.loglik == pytest.approx(loglik([0, 0]))
    assert all(loglik(change) < loglik([0, 0]) for change in 1e-4 * np.vstack([np.eye(2), -np.eye(2)]))
    if shape == "full":
        np.testing.assert_allclose(densities[1].cov(), el.fit.gaussian(X[y == 1]).cov(), atol=1e-6)


@every_setting
@pytest.mark.parametrize("missing", [0, 0.1])
def test_units_and_shifts_change_no_probability(rng, density, estimator, missing):
    X, y = blobs(rng)
    X = with_gaps(X, rng, missing)
    expected = el.fit.classifier(X, y, density, estimator).predict_proba(X)
    for moved in (X * [1e-8, 1e8, 1], X * [1e-140, 1e140, 1], np.add(X, [1e9, 0, -1e9])):
        np.testing.assert_allclose(
            el.fit.classifier(moved, y, density, estimator).predict_proba(moved), expected, atol=1e-4
        )


@every_setting
def test_column_order_and_label_names_change_no_probability(rng, density, estimator):
    X, y = blobs(rng, 149)
    expected = el.fit.classifier(X, -y, density, estimator).predict_proba(X)[:, ::-1]
    np.testing.assert_allclose(
        el.fit.classifier(X[:, ::-1], y, density, estimator).predict_proba(X[:, ::-1]), expected, atol=1e-7
    )


@every_setting
@pytest.mark.parametrize("missing", [0, 0.1])
def test_weights_are_repeated_rows(rng, density, estimator, missing):
    X, y = blobs(rng, 200, n_classes=4)
    counts = rng.integers(0, 4, len(y)) * (y != 1)
    X = with_gaps(X, rng, missing) * np.where(counts, 1, 1e6)[:, None]
    weighted = el.fit.classifier(X, y, density, estimator, weights=counts)
    repeated = el.fit.classifier(np.repeat(X, counts, axis=0), np.repeat(y, counts), density, estimator)
    assert list(weighted.classes) == [0, 2, 3]
    np.testing.assert_allclose(weighted.predict_proba(X[counts > 0]), repeated.predict_proba(X[counts > 0]), atol=1e-6)


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_the_scale_of_the_weights_is_not_evidence(rng, scale):
    X, y = blobs(rng)
    scaled = el.fit.classifier(X, y, weights=np.full(len(y), scale))
    np.testing.assert_allclose(scaled.predict_proba(X), el.fit.classifier(X, y).predict_proba(X), atol=1e-6)


@every_setting
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("fault", ["constant", "constant in a class", "duplicate", "empty", "one row", "wide"])
def test_degenerate_classes_get_sensible_posteriors(rng, density, estimator, fault, missing):
    X, y = blobs(rng, 180, width=24 if fault == "wide" else 4, gap=9)
    if fault in ("constant", "duplicate", "empty"):
        X[:, 3] = {"constant": 0.1, "duplicate": X[:, 0], "empty": np.nan}[fault]
    elif fault == "constant in a class":
        X[y == 0, 3] = 0.1
    training = np.flatnonzero((y[:90] != 2) | (np.arange(90) == 2)) if fault == "one row" else np.arange(90)
    training = training[:18] if fault == "wide" else training
    model = el.fit.classifier(with_gaps(X[training], rng, missing), y[training], density, estimator)
    assert np.isfinite(model.predict_log_proba(X[90:])).all()
    assert (model.predict(X[90:]) == y[90:]).mean() > 0.8


@every_setting
@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_column_that_separates_the_classes_decides(rng, density, estimator, missing):
    y = np.arange(200) % 2
    X = np.column_stack([rng.normal(size=(200, 3)), 0.1 + 0.2 * y])
    model = el.fit.classifier(with_gaps(X[:100], rng, missing), y[:100], density, estimator)
    assert (model.predict_proba(X[100:])[np.arange(100), y[100:]] > 0.95).all()


@every_setting
def test_the_smallest_tables_fit(density, estimator):
    def fitted(X, y):
        return el.fit.classifier(X, y, density, estimator)

    assert fitted([[1.0, 2.0]], ["a"]).predict_proba([[5.0, 5.0]]).tolist() == [[1.0]]
    assert fitted([0.0, 1.0], ["a", "b"]).predict([0.2, 0.9]).tolist() == ["a", "b"]
    np.testing.assert_allclose(fitted(np.ones((4, 2)), [0, 0, 0, 1]).predict_proba([[1, 3]]), [[0.75, 0.25]])
    assert fitted([0.0, 1, 5, 6], [0, 0, 1, 1]).predict_proba([[1e200], [-1e308]]).sum() == pytest.approx(2)


@pytest.mark.parametrize("density", ["full", "tied", "auto"])
def test_one_wild_row_does_not_blunt_the_rest(rng, density):
    X, y = blobs(rng, 3000, gap=4)
    X[0] = [0, 25, 0]
    assert log_loss(el.fit.classifier(X[:1500], y[:1500], density), X[1500:], y[1500:]) < 0.06


@pytest.mark.parametrize("estimator", ["shrunk", "mcd", "glasso"])
@pytest.mark.parametrize("density", ["full", "tied", "diagonal", "auto"])
def test_estimators_are_those_of_a_gaussian(rng, density, estimator):
    X, y = blobs(rng, 120)
    model = el.fit.classifier(X, y, density, estimator)
    assert (model.predict(X) == y).mean() > 0.75
    if density == "full":
        np.testing.assert_allclose(model.densities[1].cov(), el.fit.gaussian(X[y == 1], estimator).cov(), atol=1e-9)


@pytest.mark.parametrize("density", ["auto", "mixture", "parzen"])
def test_flexible_densities_follow_curved_classes(density):
    X, y = make_moons(1500, noise=0.2, random_state=0)
    model = el.fit.classifier(X[:500], y[:500], density)
    assert log_loss(model, X[500:], y[500:]) < 0.12 < 0.25 < log_loss(el.fit.classifier(X, y, "full"), X, y)
    assert model.held_out_log_loss == pytest.approx(log_loss(model, X[500:], y[500:]), abs=0.04)


def test_heavy_tails_are_bent_alike_for_arrays_and_tensors(rng):
    torch = pytest.importorskip("torch")
    y = np.arange(1000) % 2
    X = rng.standard_t(2, size=(1000, 2)).clip(-30, 30) + 12 * y[:, None]
    model = el.fit.classifier(X, y, "tied")
    assert model.knee is not None
    assert log_loss(model, X, y) < log_loss(el.fit.classifier(X, y, "tied", calibrate=False), X, y)
    np.testing.assert_allclose(model.predict_log_proba(torch.tensor(X)), model.predict_log_proba(X), atol=1e-10)


def test_calibration_undoes_counting_one_signal_many_times(rng):
    y = rng.integers(0, 2, 20_000)
    X = (y + rng.normal(size=len(y)))[:, None] + 0.05 * rng.normal(size=(len(y), 6))
    model = el.fit.classifier(X, y, "diagonal")
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], special.expit(X.mean(axis=1) - 0.5), atol=0.08)
    assert "sample" in model.fit_info.notes[-1]


@pytest.mark.parametrize("density", DENSITIES)
def test_a_class_that_the_sample_misses_is_kept(rng, density):
    X, y = blobs(rng, 60_000, n_classes=2)
    X[-2:], y[-2:] = [[20, 20, 20], [21, 20, 19]], 2
    assert el.fit.classifier(X, y, density).predict([20, 21, 20]) == 2


@pytest.mark.parametrize("density", DENSITIES)
def test_a_table_of_categories_alone_gives_their_frequencies(rng, density):
    colours = rng.choice(["red", "green", "blue"], 3000)
    chances = {"red": 0.9, "green": 0.5, "blue": 0.2}
    y = np.where(rng.random(3000) < [chances[colour] for colour in colours], "yes", "no")
    model = el.fit.classifier(pd.DataFrame({"colour": colours}), y, density)
    new = pd.DataFrame({"colour": [*chances, None]})
    np.testing.assert_allclose(model.predict_proba(new)[:, 1], [*chances.values(), (y == "yes").mean()], atol=0.03)
    np.testing.assert_allclose(model.evidence(new), [1 / 3, 1 / 3, 1 / 3, 1], atol=0.03)


def test_mixtures_see_how_categories_go_together(rng):
    a, b = rng.integers(0, 2, (2, 2000))
    y = (a ^ b) ^ (rng.random(2000) < 0.1)
    assert el.fit.classifier(np.column_stack([a, b]), y, categorical=[0, 1]).held_out_log_loss < 0.36


@pytest.mark.parametrize("density", DENSITIES)
def test_penguins_go_in_as_they_are(penguins_path, density):
    frame = pd.read_csv(penguins_path)
    model = el.fit.classifier(penguins_path, "species", density)
    assert list(model.classes) == ["Adelie", "Chinstrap", "Gentoo"]
    assert (model.predict(frame[frame.columns[::-1]]) == frame["species"]).mean() > 0.97
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(frame), model.predict_proba(frame))
    assert "Adelie" in repr(model)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer, load_digits])
def test_the_default_is_as_good_as_the_best_textbook_classifier(load):
    X, y = load(return_X_y=True)
    peers = [LinearDiscriminantAnalysis(), GaussianNB()]
    peers += [] if load is load_digits else [QuadraticDiscriminantAnalysis(tol=1e-14)]
    ours, theirs = 0, np.zeros(len(peers))
    for held in np.arange(len(y)) % 5 == np.arange(5)[:, None]:
        ours += log_loss(el.fit.classifier(X[~held], y[~held]), X[held], y[held])
        for index, peer in enumerate(peers):
            probabilities = peer.fit(X[~held], y[~held]).predict_proba(X[held])[np.arange(held.sum()), y[held]]
            theirs[index] -= np.log(probabilities.clip(1e-15)).mean()
    assert ours < theirs.min()


def test_few_gappy_digits_are_rarely_wrong_when_sure(rng):
    X, y = load_digits(return_X_y=True)
    X = with_gaps(X, rng)
    training = np.concatenate([rng.choice(np.flatnonzero(y == digit), 20, replace=False) for digit in range(10)])
    probabilities = np.delete(el.fit.classifier(X[training], y[training]).predict_proba(X), training, axis=0)
    wrong = probabilities.argmax(axis=1) != np.delete(y, training)
    assert wrong.mean() < 0.17
    assert (probabilities.max(axis=1)[wrong] > 0.99).mean() < 0.05


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"y": ["a", None, "b", "b"]}, "Row 1 has no class label"),
        ({"y": [0, 1, np.nan, 1]}, "Row 2 has no class label"),
        ({"y": None}, "needs labels"),
        ({"y": [0, 1]}, "one value per row"),
        ({"density": "round"}, "choose one of"),
        ({"estimator": "guess"}, "choose one of"),
        ({"priors": [0.5, 0.6]}, "sum to 1"),
        ({"priors": [1.0]}, "one for each class"),
        ({"priors": {0: 0.5, 2: 0.5}}, "one for each class"),
        ({"X": np.empty((0, 2)), "y": []}, "no rows"),
        ({"X": np.arange(200.0), "y": np.arange(200) / 7}, "does not hold classes"),
        ({"X": 1e-200 * np.eye(4)}, "other units"),
        ({"X": np.eye(4, 5000), "density": "full"}, "limited to 4,096"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(el.EllipsaError, match=cause):
        el.fit.classifier(**{"X": np.eye(4), "y": [0, 0, 1, 1], **options})


def test_large_weights_on_unrounded_rows_make_it_no_surer():
    rng = np.random.default_rng(3)
    y = rng.integers(2, size=120)
    X = rng.normal(size=(120, 3)) + y[:, None]
    weighted = el.fit.classifier(X, y, weights=np.full(120, 1e6))
    np.testing.assert_allclose(weighted.predict_proba(X), el.fit.classifier(X, y).predict_proba(X), atol=1e-6)


def test_mixtures_put_no_spikes_on_a_column_of_years():
    birds = pd.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv")
    first_third = birds.groupby("species").cumcount() < birds.groupby("species").species.transform("size") / 3
    model = el.fit.classifier(birds[~first_third], "species")
    assert np.mean(model.predict(birds[first_third]) == birds.species[first_third]) > 0.97


def test_a_box_window_counts_the_rows_inside_it(rng):
    y = np.arange(1000) % 2
    x = rng.normal(size=1000) + 2 * y
    model = el.fit.classifier(x, y, "parzen", calibrate=False, window="box")
    inside = np.abs(x - 0.7) < np.sqrt(3) * model.densities[0].bandwidth[0]
    assert model.predict_proba([0.7])[0, 1] == pytest.approx(y[inside].mean(), abs=1e-3)
    assert model.predict([-30, 30]).tolist() == [0, 1]
    calibrated = el.fit.classifier(x, y, "parzen", window="box")
    np.testing.assert_allclose(calibrated.predict_proba([0, 1, 2])[:, 1], special.expit([-2, 0, 2]), atol=0.07)
    with pytest.raises(el.EllipsaError, match="parzen"):
        el.fit.classifier(x, y, window="box")


def test_a_key_of_many_labels_tells_the_class(rng):
    key = rng.integers(600, size=3000)
    table = {"key": [f"name {k}" for k in key], "x": rng.normal(size=3000)}
    model = el.fit.classifier(table, key % 2)
    assert model.held_out_accuracy > 0.95
    assert model.predict_proba({"key": ["new"], "x": [0.0]})[0] == pytest.approx([0.5, 0.5], abs=0.1)
