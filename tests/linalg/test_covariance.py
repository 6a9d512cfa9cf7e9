"""One contract, which every form of covariance keeps, in any units."""

import pickle

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ellipsa import EllipsaError
from ellipsa.linalg.axes import axes_of
from ellipsa.linalg.checks import checked_covariance
from ellipsa.linalg.covariance import Cholesky, Diagonal, Singular, covariance_of
from ellipsa.linalg.relations import duplicates, linear_relations
from ellipsa.linalg.shrinkage import shrinkage_amount, shrunk

ROOT = np.random.default_rng(1).standard_normal((5, 5))
FACTORS = {
    "diagonal": (Diagonal, np.diag([1.0, 2, 0.5, 3, 1])),
    "full": (Cholesky, ROOT),
    "rank 3": (Singular, ROOT[:, :3]),
    "duplicate": (Singular, ROOT[[0, 1, 0, 2, 3], :4]),
    "constant": (Singular, ROOT[:, :4] * [[1], [1], [0], [1], [1]]),
}
UNITS = {
    "plain": np.ones(5),
    "mixed": np.array([1e-8, 1, 1e8, 1e3, 1e-4]),
    "tiny": np.full(5, 1e-150),
    "huge": np.full(5, 1e150),
}


class Case:
    """A covariance in some units, beside the same matrix in plain units."""

    def __init__(self, name, units):
        self.form, self.factor = FACTORS[name]
        self.plain, self.units = self.factor @ self.factor.T, units
        self.matrix = self.plain * np.outer(units, units)
        self.covariance = covariance_of(self.matrix.diagonal() if self.form is Diagonal else self.matrix)

    def in_plain_units(self, matrix, columns=slice(None)):
        return matrix / np.outer(self.units[columns], self.units[columns])


@pytest.fixture(params=[(name, units) for name in FACTORS for units in UNITS], ids=", ".join)
def case(request):
    return Case(request.param[0], UNITS[request.param[1]])


def exact_eigenvalues(case):
    with mpmath.workdps(80):
        factor = mpmath.diag(case.units.tolist()) * mpmath.matrix(case.factor.tolist())
        return sorted(mpmath.eigsy(factor.T * factor, eigvals_only=True), reverse=True)


def test_form_and_rank_ignore_units(case):
    assert type(case.covariance) is case.form
    assert (case.covariance.dim, case.covariance.rank) == case.factor.shape


def test_factor_and_whitener_invert_each_other(case, rng):
    covariance = case.covariance
    assert_allclose(case.in_plain_units(covariance.factor() @ covariance.factor().T), case.plain, atol=1e-12)
    white = rng.standard_normal((7, covariance.rank))
    assert_allclose(covariance.whiten(covariance.unwhiten(white)), white, atol=1e-12)


def test_solve_and_precision_invert_on_the_support(case, rng):
    rows = rng.standard_normal((3, case.covariance.rank)) @ case.factor.T
    assert_allclose(case.covariance.solve(rows * case.units) * case.units @ case.plain, rows, atol=1e-11)
    precision = case.covariance.precision() * np.outer(case.units, case.units)
    assert_allclose(case.plain @ precision @ case.plain, case.plain, atol=1e-11)


def test_log_det_matches_mpmath(case):
    assert case.covariance.log_det() == pytest.approx(float(sum(map(mpmath.log, exact_eigenvalues(case)))), abs=1e-7)


def test_marginal_is_the_submatrix(case):
    columns = np.array([4, 0, 2])
    marginal, expected = case.covariance.marginal(columns), case.plain[np.ix_(columns, columns)]
    assert_allclose(case.in_plain_units(marginal.factor() @ marginal.factor().T, columns), expected, atol=1e-12)
    assert marginal.rank == np.linalg.matrix_rank(case.factor[columns])


@pytest.mark.parametrize("known", [[3], [2, 0], [4, 1, 0], [0, 1, 2, 3]])
def test_condition_is_the_schur_complement(case, known):
    others, slopes, left = case.covariance.condition(np.array(known))
    across = case.plain[np.ix_(others, known)]
    expected = across @ np.linalg.pinv(case.plain[np.ix_(known, known)], rcond=1e-12)
    on_support = (slopes * case.units[known] / case.units[others, None] - expected) @ case.factor[known]
    assert_allclose(on_support, 0, atol=1e-10)
    schur = case.plain[np.ix_(others, others)] - expected @ across.T
    assert_allclose(case.in_plain_units(left.dense(), others), schur, atol=1e-10)
    assert left.rank == case.covariance.rank - np.linalg.matrix_rank(case.factor[known])


def test_axes_whiten_and_match_mpmath(case):
    variances, directions, whitener = axes_of(case.covariance)
    assert_allclose(variances, [float(value) for value in exact_eigenvalues(case)], rtol=1e-7)
    assert_allclose(directions.T @ directions, np.eye(len(variances)), atol=1e-12)
    white = whitener * case.units @ case.factor
    assert_allclose(white @ white.T, np.eye(len(variances)), atol=1e-9)
    assert (directions.diagonal() >= 0).all()


def test_pickling_changes_nothing(case):
    assert np.array_equal(pickle.loads(pickle.dumps(case.covariance)).whitener(), case.covariance.whitener())


def test_a_strong_correlation_is_still_full_rank():
    assert covariance_of(np.array([[1, 1 - 1e-11], [1 - 1e-11, 1]])).full_rank


def test_a_difference_of_duplicates_is_constant():
    covariance = Case("duplicate", UNITS["plain"]).covariance.mapped(np.array([[1.0, 0, -1, 0, 0], [0, 1, 0, 0, 0]]))
    assert covariance.rank == 1
    assert covariance.variances()[0] == 0


@pytest.mark.parametrize("scale", [1e-200, 1e-12, 1, 1e200])
@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ([[1, 0.5], [0.4, 1]], "not symmetric"),
        ([[1, 2], [2, 1]], "indefinite"),
        ([[1, 0], [0, -1e-20]], "indefinite"),
        ([[0, 1e-9], [1e-9, 1]], "indefinite"),
        ([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], "indefinite"),
        ([[1, np.nan], [np.nan, 1]], "NaN"),
    ],
)
def test_an_impossible_matrix_is_refused_at_any_scale(matrix, cause, scale):
    with pytest.raises(EllipsaError, match=cause):
        checked_covariance(np.array(matrix) * scale, len(matrix))


def test_too_wide_a_matrix_is_refused_before_it_is_copied():
    with pytest.raises(EllipsaError, match="4,096"):
        checked_covariance(np.broadcast_to(1.0, (100_000, 100_000)), 100_000)


def test_relations_name_the_columns_that_determine_another(rng):
    X = rng.standard_normal((50, 5))
    X[:, 2], X[:, 4] = X[:, 0] + X[:, 1], -X[:, 3]
    free, slopes = linear_relations(np.corrcoef(X.T), 1e-11)
    assert free.tolist() == [0, 1, 3]
    assert np.argwhere(slopes).tolist() == [[0, 2], [1, 2], [3, 4]]
    assert duplicates(np.corrcoef(X.T), 1e-11).free.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("n", [15, 40, 200])
def test_shrinkage_predicts_new_rows_nearly_as_well_as_the_best_amount(n, rng):
    mixing = np.vstack([rng.standard_normal((3, 30)), np.eye(30)])
    sample, truth = np.cov((rng.standard_normal((n, 33)) @ mixing).T), mixing.T @ mixing

    def loss(estimate):
        return np.linalg.slogdet(estimate)[1] + np.trace(np.linalg.solve(estimate, truth))

    best = min(loss(shrunk(sample, n - 1, amount)) for amount in np.geomspace(1e-3, 1, 50))
    assert loss(shrunk(sample, n - 1)) < best + 1
    units = 10.0 ** rng.integers(-8, 9, 30)
    assert shrinkage_amount(sample * np.outer(units, units), n - 1) == shrinkage_amount(sample, n - 1)
