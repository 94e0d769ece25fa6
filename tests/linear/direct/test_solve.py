import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lsqlearn as lsq
from lsqlearn.linalg.scaling import standard_design, unscaled_design
from lsqlearn.linear.direct.normal_equations import by_normal_equations, normal_equations
from lsqlearn.linear.direct.solve import solve, standard_factors
from tests.linear.high_precision import exact_fit, with_ones


def table(kind, m=300, n=4):
    rng = np.random.default_rng(m + n)
    X = rng.normal(size=(m, n))
    if kind == "timestamps":
        X[:, 0] = 1.7e9 + np.arange(m)
    elif kind == "powers":
        X = np.linspace(5, 9, m)[:, None] ** np.arange(1, n + 1)
    elif kind == "a rare dummy":
        X[:, 0] = np.arange(m) == 1
    elif kind == "a wild first row":
        X[0] = 1e7
    noise = 1e-9 if kind == "nearly exact" else 1.0
    return X, (X - X.mean(axis=0)) @ (1 / X.std(axis=0)) + noise * rng.normal(size=m)


KINDS = "plain", "timestamps", "powers", "a rare dummy", "a wild first row", "nearly exact"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_steps_give_the_same_from_python_as_from_a_kernel(kind, weighted, monkeypatch):
    X, y = table(kind)
    weights = np.linspace(1e3, 9e3, len(y)) if weighted else None
    found = solve(X, y, weights)
    monkeypatch.setattr("lsqlearn.linalg.design.ONE_PIECE", 0)
    monkeypatch.setattr("lsqlearn.linalg.design.SHARE", 256)
    expected = solve(X, y, weights)
    assert_allclose(found.params, expected.params, rtol=3e-16)
    assert_allclose(found.residuals, expected.residuals, atol=1e-12 * expected.cost**0.5)
    assert_allclose(found.uncertainty.stderr(), expected.uncertainty.stderr(), rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_every_digit_is_right(kind):
    X, y = table(kind)
    assert_allclose(lsq.ols(X, y).params, exact_fit(X, y)[0], rtol=3e-16)


@pytest.mark.parametrize("kind", KINDS[:4])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_products_reveal_the_standard_design(kind, intercept):
    X, y = table(kind)
    weights = np.linspace(1, 3, len(y))
    response, found = by_normal_equations(unscaled_design(X, weights, intercept), y, rescale=True)
    assert_allclose(
        response.design.matrix(), standard_design(X, weights, intercept).matrix(), atol=1e-8
    )
    rows = response.design.weighted_rows(response.y, slice(None))
    R = found.triangle
    assert_allclose(R[:, :-1].T @ R, rows[:, :-1].T @ rows, atol=1e-13 * len(y))


def test_products_that_would_cancel_are_not_used():
    X, y = table("a wild first row", m=20_000)
    assert by_normal_equations(unscaled_design(X, None, True), y, rescale=True) is None
    assert_allclose(standard_factors(X, y, None, True)[0].spread, X.std(axis=0))


@pytest.mark.parametrize("n", [3, 130])
def test_a_sparse_design_has_normal_equations_of_its_own(n, monkeypatch):
    X, y = table("timestamps", 2000, n)
    X[:, 1:] *= np.abs(X[:, 1:]) > 1.5
    weights = np.linspace(1, 3, len(y))
    dense = lsq.ols(X, y, weights=weights)
    monkeypatch.setattr("lsqlearn.linear.direct.solve.triangle_of", None)
    fit = lsq.ols(sparse.csr_array(X), y, weights=weights)
    assert_allclose([fit.params, fit.stderr], [dense.params, dense.stderr], rtol=1e-10)


@pytest.mark.parametrize("shape", [(9000, 2), (4001, 9), (400, 131)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_frame_gives_what_its_rows_give(shape, dtype):
    X, y = table("plain", *shape)
    frame, X = pd.DataFrame(X.astype(dtype)), X.astype(dtype).astype(float)
    assert_array_equal(lsq.ols(frame, y).params, lsq.ols(X, y).params)
    for method in (lsq.ridge, lsq.lasso):
        for rows in (slice(None), slice(100)):
            fit, expected = (method(each[rows].copy(), y[rows], 3.0) for each in (frame, X))
            assert_allclose(fit.params, expected.params, atol=1e-12)
            assert_allclose(fit.residuals, expected.residuals, atol=1e-12)


@pytest.mark.parametrize(
    "options", [{}, {"fixed": {"x1": 2}}, {"equals": ([1, 1, 0, 0, 0], 1)}, {"cov": "sandwich"}]
)
def test_many_responses_at_once_give_what_each_gives_alone(options):
    X, y = table("timestamps", 30)
    problem = lsq.ols(X, y, weights=np.arange(30) % 4, **options).problem
    Y = y + np.random.default_rng(0).normal(size=(3, 30))
    assert_allclose(problem.refit_many(Y), [problem.refit(y=each).params for each in Y], rtol=1e-6)
    assert lsq.ols(X, y, bounds={"x1": (0, 9)}).problem.refit_many(Y) is None


def test_a_wide_sandwich_matches_statsmodels():
    X, y = table("plain", 400, 120)
    expected = sm.OLS(y, with_ones(X)).fit(cov_type="HC3").bse
    assert_allclose(lsq.ols(X, y, cov="sandwich").stderr, expected, rtol=1e-10)


@pytest.mark.parametrize("m, width", [(300, 150), (4000, 300), (1100, 1001)])
def test_wide_normal_equations_are_the_same_by_every_route(m, width):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(3, 1, (m, width)), rng.normal(size=m), rng.uniform(0.5, 1, m)
    design = standard_design(X, w, True)
    rows = np.sqrt(design.weights)[:, None] * np.column_stack([design.matrix(), y])
    expected = np.triu(rows.T @ rows)[:-1]
    products = normal_equations(X, y, design.weights, design.centre, design.spread, design.n)
    assert_allclose(np.triu(products), expected, atol=1e-9)


def test_a_column_whose_squares_vanish_is_not_constant():
    x = np.array([-1.0, 0.0, 1.0, 0.0])
    assert_allclose(lsq.ols(1e-200 * x, 2 * x + 1).params, [2e200, 1])
