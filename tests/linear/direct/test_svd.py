import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression

import lsqlearn as lsq
from tests.linear.high_precision import exact_fit, plane, with_ones

rng = np.random.default_rng(0)
a, b, y = rng.normal(size=(3, 40))
group = np.arange(40) % 3


@pytest.mark.parametrize("rows", [4, 40])
def test_svd_agrees_with_numpy_and_scikit_learn(rows):
    X = np.column_stack([a, b, 3 * a - b, np.eye(3)[group]])[:rows]
    fit = lsq.ols(with_ones(X), y[:rows], intercept=False, method="svd")
    assert_allclose(fit.params, np.linalg.pinv(with_ones(X), 1e-12) @ y[:rows], atol=1e-12)
    fit, peer = lsq.ols(X, y[:rows], method="svd"), LinearRegression().fit(X, y[:rows])
    assert_allclose(fit.params, [*peer.coef_, peer.intercept_], atol=1e-12)
    assert "least norm" in fit.reason


@pytest.mark.parametrize("seed", range(30))
def test_svd_gives_the_least_norm_in_the_users_units(seed):
    rng = np.random.default_rng(seed)
    rows, intercept = rng.integers(2, 12), bool(seed % 2)
    X = (
        rng.integers(-9, 9, (rows, 3))
        @ rng.integers(-1, 2, (3, 6))
        * 2.0 ** rng.integers(-20, 20, 6)
    )
    y = rng.normal(size=rows)
    expected = exact_fit(X, y, intercept=intercept, penalty=1e-60)[0]
    fit = lsq.ols(X, y, intercept=intercept, method="svd")
    assert_allclose(fit.params, expected, atol=1e-9 * np.abs(expected[:6]).max())
    assert_allclose(fit.predict(), fit.model.apply(X, expected), atol=1e-10)


def test_only_undetermined_parameters_have_infinite_standard_errors():
    fit = lsq.ols(np.column_stack([a, 1e-20 * b, 1e9 * a]), y, method="svd")
    reduced = lsq.ols(np.column_stack([a, 1e-20 * b]), y)
    assert_array_equal(np.isinf(fit.stderr), [True, False, True, False])
    assert_allclose(fit.stderr[[1, 3]], reduced.stderr[1:])
    assert_allclose(fit.confidence_band(), reduced.confidence_band())


def test_the_dummy_trap_leaves_the_intercept_undetermined():
    fit = lsq.ols(np.column_stack([a, np.eye(3)[group]]), y, method="svd")
    assert_array_equal(np.isinf(fit.stderr), [False, True, True, True, True])
    assert fit.uncertainty.dof == 40 - 4


def test_svd_of_a_very_wide_design_stays_small():
    X, y = plane(3, 10, 5000)
    fit = lsq.ols(np.vstack([X, X]), np.append(y + 1, y - 1), intercept=False, method="svd")
    assert_allclose(fit.params, np.linalg.pinv(X) @ y, rtol=1e-8)
    assert fit.uncertainty.null.size < X.size
    assert np.isinf(fit.uncertainty.stderr_of(np.eye(3, 5000))).all()
    assert np.isfinite(fit.confidence_band()).all()


@pytest.mark.parametrize("seed", range(20))
def test_the_rounding_of_a_wide_svd_is_not_taken_for_rank(seed):
    row = np.random.default_rng(seed).normal(size=900)
    fit = lsq.ols([row] * 4, [1, 2, 3, 6], intercept=False, method="svd")
    assert_allclose(fit.params, 3 * row / (row @ row), rtol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "sparse", "a row of zeros", "a row of one entry"])
def test_independent_rows_give_what_the_svd_does(kind, intercept, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 300)) * rng.uniform(1, 9, 300) * (rng.random((12, 300)) < 0.4)
    if "row" in kind:
        X[0], X[0, 0] = 0.0, "one" in kind
    given = sparse.csr_array(X) if kind == "sparse" else X
    options = {"sigma": rng.uniform(1, 2, 12), "absolute_sigma": True, "intercept": intercept}
    fit = lsq.ols(given, y := rng.normal(size=12), method="svd", **options)
    monkeypatch.setattr("lsqlearn.linear.direct.solve.by_independent_rows", lambda *_: None)
    slow = lsq.ols(given, y, method="svd", **options)
    assert_allclose(fit.params, slow.params, atol=1e-13)
    assert_allclose(fit.stderr, slow.stderr)
    assert_allclose(fit.confidence_band(X[1:]), slow.confidence_band(X[1:]))
