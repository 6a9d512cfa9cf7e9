import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

import ellipsa as el

SHAPES = {"VVV": "full", "EEE": "tied", "VVI": "diagonal", "VII": "spherical"}
# Fisher's irises: the maximum for three full components, as mclust and scikit-learn report it.
IRIS_LOGLIK = -180.1855


@pytest.fixture(scope="module")
def iris():
    return load_iris().data


@pytest.fixture
def blobs(rng):
    labels = np.arange(300) % 3
    return rng.normal(size=(300, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]] + 5 * np.eye(3)[labels], labels


def with_gaps(rows, share, rng):
    gaps = rng.random(rows.shape) < share
    gaps[np.arange(len(rows)), rng.integers(rows.shape[1], size=len(rows))] = False
    return np.where(gaps, np.nan, rows)


def unit_start(means):
    return el.GaussianMixture(np.full(len(means), 1 / len(means)), [el.MultivariateNormal(mu, 1.0) for mu in means])


def same_clusters(labels, others):
    return adjusted_rand_score(labels, others) == 1


def naive_step(rows, weights, means, covariances, shape):
    """One EM step, a row and a component at a time. Also returns the log-likelihood before it."""
    (n, width), k = rows.shape, len(weights)
    joints, filled, spreads = np.zeros((n, k)), np.zeros((k, n, width)), np.zeros((k, n, width, width))
    for i, row in enumerate(rows):
        seen, gaps = ~np.isnan(row), np.isnan(row)
        for c, (mean, cov) in enumerate(zip(means, covariances, strict=True)):
            block, deviation = cov[np.ix_(seen, seen)], row[seen] - mean[seen]
            energy = deviation @ np.linalg.solve(block, deviation) + np.linalg.slogdet(2 * np.pi * block)[1]
            joints[i, c] = np.log(weights[c]) - energy / 2
            slopes = np.linalg.solve(block, cov[seen]).T
            filled[c, i] = mean + slopes @ deviation
            spreads[c, i] = (cov - slopes @ cov[seen]) * np.outer(gaps, gaps)
    shares = special.softmax(joints, axis=1).T
    counts = shares.sum(axis=1)
    means = np.einsum("ki,kij->kj", shares, filled) / counts[:, None]
    offsets = filled - means[:, None]
    full = (
        np.einsum("ki,kiab->kab", shares, offsets[..., None] * offsets[..., None, :] + spreads) / counts[:, None, None]
    )
    covariances = {
        "full": full,
        "tied": np.array([np.average(full, axis=0, weights=counts)] * k),
        "diagonal": full * np.eye(width),
        "spherical": np.trace(full, axis1=1, axis2=2)[:, None, None] / width * np.eye(width),
    }[shape]
    return special.logsumexp(joints, axis=1).sum(), (counts / n, means, covariances)


@pytest.mark.parametrize("missing", [0, 0.25])
@pytest.mark.parametrize("shape", SHAPES.values())
def test_plain_steps_match_a_naive_em(blobs, rng, shape, missing):
    rows, start = with_gaps(blobs[0][:90], missing, rng), unit_start(2 * np.eye(3))
    parameters = start.weights, start.means, start.covariances
    for _ in range(3):
        parameters = naive_step(rows, *parameters, shape)[1]
    fitted = el.fit.mixture(rows, 3, shape, init=start, max_iter=3, tol=0)
    for found, expected in zip((fitted.weights, fitted.means, fitted.covariances), parameters, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
    assert fitted.fit_info.loglik == pytest.approx(naive_step(rows, *parameters, shape)[0], rel=1e-12)
    assert (fitted.fit_info.n_iter, fitted.fit_info.converged, fitted.covariance_shape) == (3, False, shape)


@pytest.mark.parametrize("tol", [0, 1e-10])
def test_the_likelihood_never_falls(iris, rng, tol):
    rows, start = with_gaps(iris, 0.1, rng), unit_start(iris[[0, 60, 70]])
    fits = [el.fit.mixture(rows, init=start, max_iter=steps, tol=tol) for steps in range(1, 25)]
    assert np.diff([fit.fit_info.loglik for fit in fits]).min() > -1e-9
    for fit in fits:
        assert fit.fit_info.loglik == pytest.approx(fit.logpdf(rows).sum(), rel=1e-12)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("model", SHAPES)
def test_it_reaches_the_best_of_many_mclust_starts(data, reference, model, k):
    rows = np.loadtxt(data / "faithful.csv", delimiter=",", skiprows=1)
    answer = reference["mclust"]["faithful"][f"{model}_{k}"]
    best = answer["multistart"]
    for seed in range(5):
        fitted = el.fit.mixture(rows, k, SHAPES[model], rng=seed)
        assert fitted.fit_info.loglik == pytest.approx(best["loglik"], abs=1e-6)
        np.testing.assert_allclose(fitted.weights, sorted(best["weights"], reverse=True), atol=1e-4)
    assert fitted.fit_info.bic == pytest.approx(answer["df"] * np.log(len(rows)) - 2 * best["loglik"])


def test_it_chooses_the_shape_that_mclust_does(data):
    fitted = el.fit.mixture(data / "faithful.csv", covariance="auto")
    assert (fitted.covariance_shape, len(fitted.weights), fitted.names) == ("tied", 3, ("eruptions", "waiting"))


def test_it_does_not_stop_on_a_ridge(rng):
    rows = np.concatenate([rng.normal(0, 1, 4500), rng.normal(3, 1, 500)])
    for start in (None, unit_start([[-0.5], [1.0]])):
        fitted = el.fit.mixture(rows, 2, init=start)
        assert fitted.fit_info.converged and fitted.fit_info.n_iter < 150
        assert fitted.weights.min() == pytest.approx(0.1, abs=0.02)
        further = el.fit.mixture(rows, init=fitted, max_iter=300, tol=0)
        assert further.fit_info.loglik - fitted.fit_info.loglik < 1e-5


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(
    ("scales", "shift"), [(1e-5, 0), ([1e-8, 1, 1e8, -1], 0), (1e150, 0), (1e-150, 0), (1, 1e9)], ids=str
)
def test_units_change_nothing(iris, rng, scales, shift, missing):
    rows = with_gaps(iris, missing, rng)
    for k in ("auto", 3):
        plain, changed = el.fit.mixture(rows, k), el.fit.mixture(rows * scales + shift, k)
        assert len(changed.weights) == (2 if k == "auto" else 3)
        np.testing.assert_allclose(
            changed.responsibilities(rows * scales + shift), plain.responsibilities(rows), atol=1e-3
        )


def test_a_wide_noise_column_does_not_hide_clusters(rng):
    labels = rng.integers(2, size=400)
    rows = np.column_stack([rng.normal(8 * labels), 1000 * rng.normal(size=400)])
    assert adjusted_rand_score(el.fit.mixture(rows).predict(rows), labels) > 0.98


@pytest.mark.parametrize("shape", SHAPES.values())
def test_a_weight_is_a_repeated_row(blobs, rng, shape):
    rows, weights = with_gaps(blobs[0], 0.1, rng), rng.integers(4, size=300)
    rows[weights == 0] *= 1e6
    weighted = el.fit.mixture(rows, 3, shape, weights=weights)
    repeated = el.fit.mixture(np.repeat(rows, weights, axis=0), 3, shape)
    np.testing.assert_allclose(weighted.means, repeated.means, atol=1e-4)
    assert weighted.fit_info.bic == pytest.approx(repeated.fit_info.bic)
    assert weighted.fit_info.n_rows == pytest.approx(weights.sum())


def test_weights_that_sum_to_one_give_the_same_clusters(blobs):
    rows = blobs[0]
    np.testing.assert_allclose(
        el.fit.mixture(rows, weights=np.full(300, 1 / 300)).means, el.fit.mixture(rows).means, atol=1e-4
    )


@pytest.mark.parametrize(("n", "sd"), [(600, 1.5), (600, 0.6), (5000, 1.0)])
def test_a_rounded_normal_is_one_component(rng, n, sd):
    rows = rng.normal(0, sd, n).round()
    fitted = el.fit.mixture(rows)
    assert len(fitted.weights) == 1
    assert fitted.var() == pytest.approx(rows.var())


@pytest.mark.parametrize("shape", SHAPES.values())
def test_no_component_collapses_onto_repeated_or_rounded_values(rng, shape):
    repeated = np.vstack([rng.normal(size=(300, 2)), np.tile([0.5, 0.3], (60, 1))])
    for rows in (repeated, rng.normal(size=(300, 2)).round()):
        fitted = el.fit.mixture(rows, 4, shape)
        assert np.linalg.eigvalsh(fitted.covariances).min() > 1e-3


def test_a_spike_is_one_component_and_is_reported(rng):
    fitted = el.fit.mixture(np.concatenate([np.zeros(200), rng.normal(5, 1, 300)]))
    np.testing.assert_allclose(fitted.weights, [0.6, 0.4], atol=0.01)
    assert "held open" in fitted.fit_info.notes[0]


@pytest.mark.parametrize(("sd", "offset"), [(1e-4, 0), (1, 1e6)])
def test_a_truly_tight_cluster_keeps_its_variance(rng, sd, offset):
    tight = rng.normal(offset, sd, size=(200, 2))
    fitted = el.fit.mixture(np.vstack([rng.normal(size=(300, 2)), tight]))
    np.testing.assert_allclose(fitted.components[1].var(), tight.var(axis=0), rtol=1e-3)
    assert len(fitted.weights) == 2 and not fitted.fit_info.notes


@pytest.mark.parametrize("shape", SHAPES.values())
def test_a_constant_column_changes_nothing(iris, shape):
    rows = np.insert(iris, 1, 3.3, axis=1)
    plain, padded = el.fit.mixture(iris, 3, shape), el.fit.mixture(rows, 3, shape)
    np.testing.assert_allclose(padded.logpdf(rows), plain.logpdf(iris))
    assert padded.fit_info.bic == pytest.approx(plain.fit_info.bic)
    assert (padded.sample(20, rng=0)[:, 1] == 3.3).all()
    assert el.fit.mixture(rows, init=padded, covariance=shape).fit_info.loglik == pytest.approx(plain.fit_info.loglik)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_columns_that_others_determine_change_no_cluster(iris, rng, missing):
    rows = with_gaps(np.column_stack([iris[:, 0] * 2.54, iris, iris.sum(axis=1)]), missing, rng)
    assert len(el.fit.mixture(rows).weights) == 2
    fitted, plain = el.fit.mixture(rows, 3), el.fit.mixture(iris, 3)
    assert plain.fit_info.loglik == pytest.approx(IRIS_LOGLIK, abs=1e-3)
    assert adjusted_rand_score(fitted.predict(rows), plain.predict(iris)) > (0.9 if missing else 0.999)
    assert fitted.fit_info.n_parameters == plain.fit_info.n_parameters


@pytest.mark.parametrize("shape", SHAPES.values())
def test_fewer_rows_than_columns(rng, shape):
    labels = np.arange(40) % 2
    rows = rng.normal(size=(40, 30)) + 3 * labels[:, None]
    fitted = el.fit.mixture(rows[:20], 2, shape)
    assert same_clusters(fitted.predict(rows), labels)
    assert np.isfinite(fitted.logpdf(rows)).all()


@pytest.mark.parametrize("shape", [*SHAPES.values(), "auto"])
@pytest.mark.parametrize(
    ("rows", "k"),
    [
        ([[1.0, 2.0]], "auto"),
        ([[1.0, 2.0]] * 5, 1),
        ([[1.0, 2.0], [2.0, 5.0]], 2),
        ([[0.0]] * 9 + [[1.0]] * 9, 3),
        ([[0.0, np.nan], [np.nan, 1.0], [1.0, np.nan], [np.nan, 3.0], [np.nan, np.nan]], 2),
    ],
)
def test_the_smallest_tables_fit(rows, k, shape):
    fitted = el.fit.mixture(np.array(rows), k, shape)
    assert fitted.logpdf(np.array(rows)).sum() == pytest.approx(fitted.fit_info.loglik)
    assert fitted.fit_info.n_rows == pytest.approx(len(rows))


def test_small_normal_samples_are_one_component(rng):
    assert {len(el.fit.mixture(rng.normal(size=(n, d))).weights) for n in (15, 40, 100) for d in (1, 2, 4)} == {1}


def test_a_long_sorted_table_is_searched_on_a_sample_and_finished_on_all(rng):
    labels = np.repeat(np.arange(5), [12_000, 8000, 6000, 3700, 300])
    rows = rng.normal(size=(30_000, 2)) + 20 * np.column_stack([labels, labels % 2])
    fitted = el.fit.mixture(rows)
    np.testing.assert_allclose(fitted.weights * 30_000, np.bincount(labels))
    assert "sample of 10,000 rows" in fitted.fit_info.notes[0]


@pytest.mark.parametrize("seed", range(4))
def test_many_clusters_of_unequal_size_are_all_found(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(18), np.geomspace(25, 900, 18).astype(int))
    centres = 10.0 * np.indices((3, 3, 2)).reshape(3, -1).T
    rows = rng.normal(size=(len(labels), 3)) * rng.uniform(0.5, 1.3, 18)[labels, None] + centres[labels]
    from_the_truth = el.fit.mixture(rows, init=unit_start(centres))
    assert el.fit.mixture(rows, 18).fit_info.loglik == pytest.approx(from_the_truth.fit_info.loglik)


def test_a_column_that_only_the_sample_sees_as_constant_is_modelled(rng):
    rows = np.column_stack([rng.normal(size=30_000), np.arange(30_000) == 17])
    fitted = el.fit.mixture(rows, init=unit_start([[0, 0]]))
    assert fitted.mean()[1] == pytest.approx(1 / 30_000)
    assert np.isfinite(fitted.logpdf(rows)).all()


def test_a_start_with_names_matches_columns_by_name(blobs):
    frame = pd.DataFrame(blobs[0], columns=["a", "b", "c"])
    fitted = el.fit.mixture(frame, 3)
    again = pickle.loads(pickle.dumps(el.fit.mixture(frame[["c", "a", "b"]], init=fitted)))
    assert again.names == ("a", "b", "c")
    np.testing.assert_allclose(again.means, fitted.means, atol=1e-4)


def test_one_component_is_the_gaussian(iris):
    expected = stats.multivariate_normal(iris.mean(axis=0), np.cov(iris.T, bias=True)).logpdf(iris)
    np.testing.assert_allclose(el.fit.mixture(iris, 1).logpdf(iris), expected)


def test_a_start_far_from_every_row_gets_no_weight(blobs):
    fitted = el.fit.mixture(blobs[0], init=unit_start([[0, 0, 0], [1e4, 0, 0]]))
    assert fitted.weights.tolist() == [1, 0]


def test_it_reports_progress_and_an_early_stop(iris):
    stages = []
    start = unit_start(iris[[0, 60, 70]])
    fitted = el.fit.mixture(iris, init=start, max_iter=2, progress=lambda *report: stages.append(report))
    assert stages and not fitted.fit_info.converged
    assert "max_iter" in fitted.fit_info.notes[0]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.eye(3), {"k": 0}, "k is 0"),
        (np.eye(3), {"k": "many"}, "k is 'many'"),
        (np.eye(3), {"k": 4}, "too few for 4"),
        (np.eye(3), {"covariance": "diag"}, "'diagonal'"),
        (np.eye(3), {"tol": -1}, "tol is -1"),
        (np.eye(3), {"rng": "x"}, "rng"),
        (np.eye(3), {"init": "kmeans"}, "GaussianMixture"),
        (np.eye(3), {"init": unit_start(np.eye(3)), "k": 2}, "init has 3 components"),
        (np.eye(3), {"init": unit_start(np.eye(2))}, "3 columns and init has 2"),
        (np.eye(3), {"weights": [0, 0, 0]}, "weight"),
        (np.ones((5, 2)), {"k": 2}, "Every row is the same"),
        (np.empty((0, 2)), {}, "no rows"),
        (np.array([[1, np.nan], [2, np.nan]]), {}, "x1 has no values"),
        (np.array([[1e200], [-1e200]]), {}, "other units"),
        (np.zeros((2, 4097)), {}, "4,096"),
    ],
)
def test_bad_input_names_its_cause(rows, options, message):
    with pytest.raises(el.EllipsaError, match=message):
        el.fit.mixture(rows, **options)


def test_a_diagonal_mixture_of_more_columns_than_a_matrix_may_have(rng):
    X = rng.normal(size=(40, 5000)) + np.arange(40)[:, None] % 2
    mixture = el.fit.mixture(X, 2, "diagonal")
    assert "diagonal" in repr(mixture)
    assert len(set(zip(mixture.predict(X), np.arange(40) % 2, strict=True))) == 2
    with pytest.raises(el.EllipsaError, match="4,096"):
        mixture.mode()
    X[:, 7] = 1
    with pytest.raises(el.EllipsaError, match="Column 7 is constant"):
        el.fit.mixture(X, 2, "diagonal")


@pytest.mark.parametrize("wild", [999_999, 1e15, 9.97e36])
def test_a_wild_cell_gets_a_component_of_its_own(wild, rng):
    rows = rng.normal(size=(300, 2)) + 7 * (np.arange(300)[:, None] % 3 == 0)
    rows[1, 0] = wild
    np.testing.assert_allclose(el.fit.mixture(rows).weights * 300, [199, 100, 1], atol=0.5)


@pytest.mark.parametrize(("k", "width", "gaps"), [(2, 6, 0), (4, 6, 0), (4, 6, 0.05), (6, 8, 0)])
def test_groups_that_hide_behind_a_common_size_are_found(k, width, gaps, rng):
    groups = np.arange(70 * k) % k
    rows = rng.normal(size=(len(groups), 1)) + 0.4 * np.eye(k, width)[groups]
    rows = with_gaps(rows + rng.normal(0, 0.06, rows.shape), gaps, rng)
    assert adjusted_rand_score(groups, el.fit.mixture(rows, k).predict(rows)) > 0.9
