import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ellipsa as el
from ellipsa.distributions.moments import moments_of
from ellipsa.tables.opening import open_rows

X = np.random.default_rng(0).standard_normal((60, 3)) @ [[1, 2, 0], [0, 1, 1], [0, 0, 3]] + 5


@given(st.lists(st.integers(0, len(X)), max_size=4))
def test_merged_parts_equal_one_pass(cuts):
    merged = sum(el.fit.moments(part) for part in np.split(X, sorted(cuts)))
    assert merged.count == merged.fit_info.n_rows == len(X)
    assert_allclose(merged.mean(), X.mean(axis=0))
    assert_allclose(merged.cov(unbiased=True), np.cov(X.T))


def test_a_fit_follows_rows_as_they_arrive():
    first = el.fit.moments(X[:20])
    assert_allclose(el.fit.gaussian(first.update(X[20:]), "shrunk").cov(), el.fit.gaussian(X, "shrunk").cov())
    assert first.count == 20


def test_named_moments_merge_by_name():
    frame = pd.DataFrame(X, columns=list("abc"))
    assert_allclose((el.fit.moments(frame[:9]) + el.fit.moments(frame[9:][list("cab")])).cov(True), np.cov(X.T))
    with pytest.raises(el.EllipsaError, match="same columns"):
        el.fit.moments(frame) + el.fit.moments(frame.rename(columns={"a": "z"}))


def test_variances_alone_merge_too(rng):
    weights = rng.integers(3, size=60)
    moments = moments_of(open_rows(X[:20], weights=weights[:20]), diagonal=True).update(X[20:], weights[20:])
    assert_allclose(el.fit.gaussian(moments).cov(), np.diag(np.cov(X.T, fweights=weights, bias=True).diagonal()))


def test_a_far_first_row_costs_no_digits():
    values, weights = np.vstack([np.full(3, 1e9), X]), np.r_[1.0, np.ones(60)]
    weights[0] = 1e-40
    assert_allclose(el.fit.moments(values, weights=weights).cov(), np.cov(X.T, bias=True))
    values = np.vstack([np.full(3, 1e4), np.tile(X, (30, 1))])
    assert_allclose(el.fit.moments(values).cov(True), np.cov(values.T), rtol=1e-13)


def test_a_constant_column_has_no_variance_at_all(rng):
    values = np.column_stack([rng.standard_normal(20_000), np.full(20_000, 0.1)])
    moments = el.fit.moments(values, weights=rng.random(20_000))
    assert (moments.mean()[1], *moments.cov()[1]) == (0.1, 0, 0)


def test_float32_rows_far_from_zero(rng):
    values = (1000 + rng.standard_normal((2_000_000, 1))).astype(np.float32)
    assert el.fit.moments(values).cov()[0, 0] == pytest.approx(values.astype(float).var(), rel=1e-12)


@pytest.mark.parametrize("scale", [1e-170, 1e170, 1e307])
def test_a_variance_that_floats_cannot_hold_is_refused(scale):
    with pytest.raises(el.EllipsaError, match=r"x1.*other units"):
        el.fit.moments(X * [1, scale, 1])


def test_missing_cells_point_to_the_fit_that_handles_them():
    with pytest.raises(el.EllipsaError, match=r"Row 1, column x0.*fit\.gaussian"):
        el.fit.moments([[1, 2], [np.nan, 3]])
