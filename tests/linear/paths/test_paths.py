"""Paths of penalties, and cross-validation along them."""

import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsqlearn as lsq

METHODS = ["ridge", "lasso"]
SHAPES = [(30, 6), (12, 25)]


def problem(m=30, n=6, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(m, n)) + rng.normal(size=(m, 1)) + 10
    return X, X[:, :3] @ [3, -2, 1] + 5 + noise * rng.normal(size=m), rng.uniform(0.5, 3, m)


def functions(method):
    return (getattr(lsq, method + suffix) for suffix in ("", "_path", "_cv"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
def test_a_path_is_the_fit_at_each_penalty(method, shape, intercept):
    fit_at, path_of, _ = functions(method)
    X, y, weights = problem(*shape)
    for lams in None, [0.1, 30, 1e-3, 2, 2]:
        path = path_of(X, y, lams, weights=weights, intercept=intercept)
        fits = [fit_at(X, y, lam, weights=weights, intercept=intercept) for lam in path.lams]
        assert_allclose(path.params, [fit.params for fit in fits], rtol=1e-8, atol=1e-11)
    assert_array_equal(path.lams, lams)


@pytest.mark.parametrize("method", METHODS)
def test_the_default_grid_runs_from_no_fit_to_the_full_one_in_mixed_units(method):
    _, path_of, _ = functions(method)
    X, y, _ = problem()
    X = X * np.logspace(-4, 6, 6)
    path, plain = path_of(X, y), lsq.ols(X, y).params
    assert path.dof[0] < 0.01 and path.dof[-1] > 5.99
    assert_allclose(path.params[-1], plain, rtol=0.05)
    assert_allclose(path_of(X, y, [0]).params[0], plain, rtol=1e-9)


def test_the_lasso_path_starts_at_lam_max():
    X, y, w = problem()
    path = lsq.lasso_path(X, y, weights=w)
    assert path.lam_max == pytest.approx(np.abs(X.T @ (w * (y - np.average(y, weights=w)))).max())
    assert path.lams[0] == path.lam_max
    assert path.dof[0] == 0 < path.dof[1]


@pytest.mark.parametrize("shape", SHAPES)
def test_ridge_degrees_of_freedom_are_the_trace_of_the_hat_matrix(shape):
    X, y, _ = problem(*shape)
    gram = (X - X.mean(axis=0)).T @ (X - X.mean(axis=0))
    trace = np.trace(np.linalg.solve(gram + 7 * np.eye(shape[1]), gram))
    assert lsq.ridge_path(X, y, [7]).dof[0] == pytest.approx(trace)


@pytest.mark.parametrize("shape", [*SHAPES, (7, 6)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("units", [False, True])
def test_leave_one_out_is_exact(shape, intercept, units):
    X, y, w = problem(*shape)
    X[:, 4] = np.arange(len(y)) == 3  # a row that only this column can fit
    X = X * np.logspace(-6, 6, shape[1]) if units else X
    lams, squares = [1e-9, 0.1, 50], np.empty((3, len(y)))
    for k, i in np.ndindex(squares.shape):
        fit = lsq.ridge(X, y, lams[k], weights=w * (np.arange(len(y)) != i), intercept=intercept)
        squares[k, i] = fit.residuals[i] ** 2
    result = lsq.ridge_cv(X, y, lams, weights=w, intercept=intercept)
    means = squares @ w / w.sum()
    variances = (squares - means[:, None]) ** 2 @ w / w.sum()
    assert_allclose(result.errors, means, rtol=1e-6)
    assert_allclose(result.stderr, np.sqrt(variances / (len(y) - 1)), rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", SHAPES)
def test_k_fold_refits_each_part_with_its_share_of_the_penalty(method, shape):
    fit_at, _, cv = functions(method)
    X, y, w = problem(*shape)
    lams, fold_of = [0.3, 20, 3], np.random.default_rng(7).permutation(len(y)) % 4
    squares = np.empty((3, len(y)))
    for k, fold in np.ndindex(3, 4):
        train = w * (fold_of != fold)
        fit = fit_at(X, y, lams[k] * train.sum() / w.sum(), weights=train)
        squares[k, fold_of == fold] = fit.residuals[fold_of == fold] ** 2
    result = cv(X, y, lams, folds=4, seed=7, weights=w)
    assert_allclose(result.errors, squares @ w / w.sum(), rtol=1e-9)
    assert_array_equal(result.params, fit_at(X, y, result.lam, weights=w).params)
    assert (cv(X, y, lams, folds=4, seed=8, weights=w).errors != result.errors).all()


@pytest.mark.parametrize("method", METHODS)
def test_the_one_standard_error_rule(method):
    *_, cv = functions(method)
    result = cv(*problem()[:2], rule="one-se")
    best = result.errors.argmin()
    close = result.errors <= result.errors[best] + result.stderr[best]
    assert result.lam_min == result.lams[best] < result.lam == result.lams[close].max()
    assert result.fit.settings["lam"] == result.lam


@pytest.mark.parametrize("method", METHODS)
def test_the_grid_grows_to_reach_the_small_penalty_that_clean_data_want(method):
    *_, cv = functions(method)
    X, y, _ = problem(noise=1e-7)
    assert_allclose(cv(X, y).params, [3, -2, 1, 0, 0, 0, 5], atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("x_unit, y_unit", [(1e100, 1e-170), (1e-100, 1e150)])
def test_the_choice_does_not_depend_on_units(method, x_unit, y_unit):
    *_, cv = functions(method)
    X, y, _ = problem()
    slopes = cv(X * x_unit, y * y_unit).params[:-1] * x_unit / y_unit
    assert_allclose(slopes, cv(X, y).params[:-1], rtol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_data_with_nothing_to_fit(method):
    *_, cv = functions(method)
    X, y, _ = problem()
    assert_allclose(cv(X, np.full(30, 0.1)).params, [0] * 6 + [0.1])
    assert_allclose(cv(np.ones((30, 2)), y).params, [0, 0, y.mean()])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "name, value", [("folds", 1), ("folds", 31), ("rule", "max"), ("lams", [1, -1]), ("lams", [])]
)
def test_bad_settings_are_named(method, name, value):
    *_, cv = functions(method)
    with pytest.raises(ValueError, match=name):
        cv(*problem()[:2], **{name: value})


@pytest.mark.parametrize("method", METHODS)
def test_results_plot_print_and_pickle(method):
    _, path_of, cv = functions(method)
    X, y, _ = problem()
    names = ["$a^$", "_b", "<c>", "d", "e", "f"]
    X = pd.DataFrame(X, columns=names)
    path, result = pickle.loads(pickle.dumps((path_of(X, y, [5, 0, 1]), cv(X, y))))
    of_path, of_errors = path.plot(), result.plot()
    assert [text.get_text() for text in of_path.legends[0].get_texts()] == names
    assert_array_equal(of_path.axes[0].lines[0].get_ydata(), path.params[[1, 2, 0], 0])
    assert_array_equal(of_errors.axes[0].lines[0].get_ydata(), result.errors[::-1])
    for figure in of_path, of_errors:
        figure.savefig(io.BytesIO())
        plt.close(figure)
    assert "3 penalties" in repr(path) and "cross-validation" in repr(result)
    assert "&lt;c&gt;" in result._repr_html_()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [0.0, 0.1, -3e9])
def test_constant_columns_change_nothing(method, value):
    X, y, w = problem()
    padded, lams = np.insert(X, [0, 4], value, axis=1), [30.0, 1e-20]
    solve, path, cv = functions(method)
    expected = np.insert(path(X, y, lams, weights=w).params, [0, 4], 0.0, axis=1)
    assert_allclose(path(padded, y, lams, weights=w).params, expected, 1e-10)
    assert_allclose([solve(padded, y, lam, weights=w).params for lam in lams], expected, 1e-10)
    assert_allclose(cv(padded, y, lams).errors, cv(X, y, lams).errors, 1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("m", [125, 400])
@pytest.mark.parametrize("lams", [[900.0, 300.0], [50.0, 0.5], [1.0, 1e-14]])
def test_the_routes_for_many_columns_agree(method, m, lams, monkeypatch):
    X, y, w = problem(m, 120)
    X[:, 5], X[:, 6] = 0.0, 1e3 * X[:, 6]
    solve, path, cv = functions(method)

    def answers():
        single = solve(X, y, lams[0], weights=w).params
        return single, path(X, y, lams, weights=w).params, cv(X, y, lams, weights=w, folds=4).errors

    quick = answers()
    monkeypatch.setattr(f"lsqlearn.linear.{method}.{method}.NARROW", 1000)
    for found, expected in zip(quick, answers(), strict=True):
        assert_allclose(found, expected, rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize("shape", [(40, 12), (12, 40)])
def test_a_path_keeps_its_digits_on_correlated_columns_of_one_size(shape):
    rng, lams = np.random.default_rng(0), [1e-2, 1e-8, 1e-14]
    X = 1e-4 * rng.normal(size=shape) + rng.normal(size=(shape[0], 1))
    y = rng.normal(size=shape[0])
    expected = [lsq.ridge(X, y, lam).params for lam in lams]
    np.testing.assert_allclose(lsq.ridge_path(X, y, lams).params, expected, rtol=1e-7)


@pytest.mark.parametrize("shape", [(40, 12), (12, 20), (12, 40)])
def test_a_path_keeps_the_digits_of_its_fitted_values(shape):
    rng = np.random.default_rng(0)
    X = 3e-5 * rng.normal(size=shape) + rng.normal(size=(shape[0], 1))
    y = rng.normal(size=shape[0])
    params = lsq.ridge_path(X, y, [1e-12]).params[0]
    assert_allclose(X @ params[:-1] + params[-1], lsq.ridge(X, y, 1e-12).predict(), atol=1e-9)


def test_the_lasso_takes_a_design_or_a_fold_that_is_all_zeros():
    X, y = np.zeros((10, 2)), np.arange(10.0)
    assert not lsq.lasso_path(X, y, intercept=False).params.any()
    X[3, 0] = 1
    assert_allclose(lsq.lasso_cv(X, y, intercept=False).errors, np.mean(y**2))
