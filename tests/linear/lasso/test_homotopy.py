import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsqlearn as lsq
from lsqlearn.core.linear_data import linear_data
from lsqlearn.linear.lasso.homotopy import Homotopy
from lsqlearn.linear.paths.penalised import penalised


def problem(seed):
    """Columns so correlated that some leave the path again, in mixed units, far from zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 12)) + 1.5 * rng.normal(size=(40, 2)) @ rng.normal(size=(2, 12))
    y = X @ rng.normal(size=12) + rng.normal(size=40)
    return (X + 1e3 * (seed % 2)) * 10 ** rng.uniform(-1, 1, 12), y, rng.uniform(1, 9, 40)


def test_the_path_is_the_single_fits_also_where_columns_leave():
    left = 0
    for seed in range(20):
        (X, y, w), intercept = problem(seed), bool(seed % 2)
        path = lsq.lasso_path(X, y, weights=w, intercept=intercept)
        assert Homotopy.of(penalised(linear_data(X, y, w, intercept))).path(path.lams) is not None
        fits = [lsq.lasso(X, y, lam, weights=w, intercept=intercept) for lam in path.lams[::7]]
        assert_allclose(path.params[::7], [fit.params for fit in fits], rtol=1e-8)
        left += (np.diff(path.dof) < 0).any()
    assert left > 5


def test_columns_that_tie_enter_together():
    X = np.array([[a, b, c] for a in (-1, 1) for b in (-1, 1) for c in (-1, 1)], float)
    y = X @ [1, -1, 1] + X.prod(axis=1)
    assert_allclose(lsq.lasso_path(X, y, [4, 8, 0]).slopes, np.outer([0.5, 0, 1], [1, -1, 1]))


@pytest.mark.parametrize("fault", ["a near copy", "no noise"])
def test_it_gives_up_where_digits_would_be_lost(fault):
    X, y, _ = problem(0)
    if fault == "no noise":
        y = X.sum(axis=1)
    else:
        X[:, 0] = X[:, 1] + 1e-7 * X[:, 0]
    assert Homotopy.of(penalised(linear_data(X, y))).path(np.zeros(1)) is None
    assert_allclose(lsq.lasso_path(X, y, [0]).params[0], lsq.ols(X, y).params, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("wild", ["none", "x", "y", "weight", "a lone dummy"])
def test_folds_by_subtraction_are_the_folds_refitted(wild, monkeypatch):
    X, y, w = problem(1)
    X[3, 0] *= 1e8 if wild == "x" else 1
    y[3] *= 1e8 if wild == "y" else 1
    w[3] *= 1e13 if wild == "weight" else 1
    X[:, 5] = np.arange(40) == 3 if wild == "a lone dummy" else X[:, 5]
    lams = np.append(np.logspace(10, -8, 30), 0)
    found = lsq.lasso_cv(X, y, lams, weights=w)
    monkeypatch.setattr("lsqlearn.linear.lasso.homotopy.MOST_COLUMNS", 0)
    expected = lsq.lasso_cv(X, y, lams, weights=w)
    assert_allclose(found.errors, expected.errors, rtol=1e-9)
    assert_array_equal(found.lams, lams)


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_fold_of_tied_columns_gets_one_of_its_minimisers(seed):
    rng, lams = np.random.default_rng(seed), np.array([1, 0.3, 0.1])
    X, y = rng.integers(0, 2, (12, 5)) * 1.0, rng.integers(0, 4, 12) * 1.0
    X[3:, 1] = X[3:, 0]  # copies, once the first rows are held out
    homotopy = Homotopy.of(whole := penalised(linear_data(X, y)))
    rows = whole.design.weighted_rows(whole.response.y, slice(3))
    thetas = homotopy.path(lams, (rows.T @ rows)[:-1], rows[:, -1] @ rows[:, -1])
    for lam, params in zip(lams, whole.params(thetas), strict=True):
        r = X[3:] @ params[:-1] + params[-1] - y[3:]
        assert_allclose(r @ r / 2 + lam * abs(params[:-1]).sum(), lsq.lasso(X[3:], y[3:], lam).cost)
