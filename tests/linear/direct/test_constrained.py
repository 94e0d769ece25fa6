from itertools import product

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import linprog, lsq_linear, nnls

import lsqlearn as lsq


def problem(m, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, n)) + 0.5
    return X, X @ rng.normal(size=n) + rng.normal(size=m)


@pytest.mark.parametrize("shape", [(200, 8), (30, 30), (40, 90), (300, 150), (1, 3)])
def test_non_negative_fits_match_nnls(shape):
    X, y = problem(*shape)
    X = np.abs(X) * np.logspace(-3, 3, shape[1])
    y = y - y.mean() + 3
    fit, (params, length) = lsq.ols(X, y, bounds=(0, np.inf), intercept=False), nnls(X, y)
    assert fit.params.min() >= 0
    assert_allclose(fit.chi2**0.5, length, 1e-10, 1e-12)
    if length > 1e-9:
        assert_allclose(fit.params, params, 1e-7)
        assert fit.dof == shape[0] - (shape[1] if fit.stderr is not None else np.sum(params > 0))


@pytest.mark.parametrize("rows", [50, 400])
def test_a_sum_of_many_decays_is_resolved_as_well_as_by_nnls(rows):
    t = np.linspace(0, 10, rows)
    X = np.exp(-np.outer(t, np.logspace(-2, 2, 100)))
    y = X[:, 30] + 2 * X[:, 60] + 1e-4 * np.random.default_rng(0).normal(size=rows)
    fit = lsq.ols(X, y, bounds=(0, np.inf), intercept=False)
    assert_allclose(fit.chi2**0.5, nnls(X, y, maxiter=10_000)[1], 1e-8)
    assert fit.stderr is None


@pytest.mark.parametrize("seed", range(6))
def test_two_sided_bounds_with_weights_match_scipy(seed):
    (X, y), rng = problem(40, 5, seed), np.random.default_rng(seed)
    lower = rng.choice([-np.inf, -0.3, 0.1], 6)
    upper, sigma = rng.choice([np.inf, 0.7], 6), rng.uniform(0.5, 2, 40)
    peer = lsq_linear(np.c_[X, np.ones(40)] / sigma[:, None], y / sigma, (lower, upper), "bvls")
    for noise in (sigma, np.diag(sigma**2)):
        fit = lsq.ols(X, y, sigma=noise, bounds=(lower, upper))
        assert_allclose(fit.params, peer.x, 1e-9)
        assert ((lower <= fit.params) & (fit.params <= upper)).all()


def test_a_bound_by_name_is_indifferent_to_the_origin():
    X, y = problem(40, 3)
    X = np.round(X * 64) / 64
    near, far = (lsq.ols(X + shift, y, bounds={"x1": (5, 9)}) for shift in (0, 2.0**31))
    assert_allclose(far.params[:3], near.params[:3], 1e-9)
    assert far["x1"] == 5
    assert "On a bound: x1" in far.reason


def test_equations_match_statsmodels():
    X, y = problem(50, 4)
    C, d = np.array([[1.0, 1, 1, 0, 0], [0, 0, 2, -1, 1]]), np.array([1.0, 0.5])
    peer = sm.GLM(y, np.c_[X, np.ones(50)]).fit_constrained((C, d))
    fit = lsq.ols(X, y, equals=(np.vstack([C, C[0] + C[1]]), [*d, 1.5]))  # one is redundant
    assert_allclose([fit.params, fit.stderr], [peer.params, peer.bse], 1e-8)
    assert fit.dof == peer.df_resid
    assert_allclose(C @ fit.params, d, 1e-14)


def test_an_equation_can_settle_collinear_columns():
    groups, y = np.eye(3)[np.arange(30) % 3], problem(30, 1)[1]
    means = y.reshape(10, 3).mean(axis=0)
    fit = lsq.ols(groups, y, equals=({"x0": 1, "x1": 1, "x2": 1}, 0))
    assert_allclose(fit.params, [*(means - means.mean()), means.mean()])
    with pytest.raises(ValueError, match="rank"):
        lsq.ols(groups, y, equals=([1, -1, 0, 0], 0))


@pytest.mark.parametrize("seed", range(30))
def test_bounds_with_equations_find_the_best_of_all_faces(seed):
    rng = np.random.default_rng(seed)
    X, y = problem(3 if seed % 5 == 0 else 20, 5, seed)
    X, y = X * 10 ** rng.uniform(-2, 2, 5), y * 10 ** rng.uniform(-2, 3)
    C = np.vstack([np.ones(5), rng.integers(-1, 2, size=(seed % 2, 5))])
    d, best = C @ rng.dirichlet(np.ones(5)), np.inf
    for free in map(np.array, product([False, True], repeat=5)):
        A, B = X[:, free], C[:, free]
        kkt = np.block([[A.T @ A, B.T], [B, np.zeros((len(d), len(d)))]])
        theta = np.linalg.lstsq(kkt, np.r_[A.T @ y, d], 1e-17)[0][: free.sum()]
        if (theta >= 0).all() and np.allclose(B @ theta, d, 0, 1e-9):
            best = min(best, np.sum((A @ theta - y) ** 2))
    fit = lsq.ols(X, y, bounds=(0, np.inf), equals=(C, d), intercept=False)
    assert fit.params.min() >= 0
    assert_allclose(C @ fit.params, d, atol=1e-9)
    assert fit.chi2 <= best * (1 + 1e-7) + 1e-12


def least_on_any_face(X, y, C, d):
    """χ² over θ ≥ 0 with Cθ = d, from every choice of the parameters that are not zero."""
    found = []
    with mpmath.workdps(120):
        for free in map(np.array, product([False, True], repeat=X.shape[1])):
            if np.linalg.matrix_rank(C[:, free]) < len(d):
                continue
            A, B, k = mpmath.matrix(X[:, free]), mpmath.matrix(C[:, free]), int(free.sum())
            kkt, b = mpmath.zeros(k + len(d)), mpmath.matrix(y)
            kkt[:k, :k], kkt[:k, k:], kkt[k:, :k] = A.T * A, B.T, B
            theta = mpmath.lu_solve(kkt, [*(A.T * b), *d])[:k, 0]
            found += [float(mpmath.norm(A * theta - b) ** 2)] * (min(theta) >= 0)
    return min(found)


@pytest.mark.parametrize("seed", range(24))
def test_equations_may_link_columns_of_any_sizes(seed):
    rng, (X, y) = np.random.default_rng(seed), problem(8, 4, seed)
    X, C = X * 10 ** rng.permutation([-8, -3.0, 2, 8]), rng.normal(size=(1 + seed % 2, 4))
    d = C @ rng.dirichlet(np.ones(4))
    options = {"bounds": (0, np.inf), "intercept": False}
    fit, units = lsq.ols(X, y, equals=(C, d), **options), 10 ** rng.uniform(-8, 8, 4)
    assert_allclose(C @ fit.params, d, atol=1e-12 * np.abs(fit.params).max())
    assert fit.chi2 == pytest.approx(least_on_any_face(X, y, C, d), rel=1e-9)
    other = lsq.ols(X * units, y, equals=(C * units, d), **options)
    assert_allclose(other.params * units, fit.params, rtol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_redundant_equations_and_ties_at_a_vertex(seed):
    """The nearest doubly stochastic matrix. No direction within the constraints is downhill."""
    y = np.random.default_rng(seed).integers(-5, 6, 25)
    C = np.vstack([np.kron(np.eye(5), np.ones(5)), np.kron(np.ones(5), np.eye(5))])
    fit = lsq.ols(np.eye(25), y, bounds=(0, 1), equals=(C, 1), intercept=False)
    assert_allclose(C @ fit.params, 1)
    lowest = linprog(fit.residuals, A_eq=C, b_eq=np.ones(10), bounds=(0, 1)).fun
    assert fit.residuals @ fit.params == pytest.approx(lowest)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bounds": (0, 0.1), "equals": ([1, 1, 1], 1)}, "within the bounds"),
        ({"equals": ([[1, 1, 0], [2, 2, 0]], [1, 1])}, "contradict"),
        ({"equals": ([1, 0, 0], 1), "fixed": {"x0": 2}}, "contradict"),
        ({"equals": ([1, 1], 1)}, "x0, x1, intercept"),
        ({"bounds": {"x9": (0, 1)}}, "x9"),
        ({"bounds": (0, 1), "fixed": {"x1": 2}}, "x1 is fixed at a value outside"),
        ({"bounds": (1, 0)}, "down to"),
        ({"bounds": (0, 1), "method": "qr"}, "method"),
        ({"sigma": 1, "weights": np.ones(20)}, "not both"),
        ({"absolute_sigma": True, "cov": "sandwich"}, "absolute_sigma"),
    ],
)
def test_impossible_requests_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        lsq.ols(*problem(20, 2), **options)


def test_an_equation_can_determine_the_parameter_of_a_column_of_zeros():
    x, y = np.arange(6.0), np.array([0.0, 2, 3, 7, 8, 10])
    X, line = np.column_stack([x, 0 * x]), lsq.ols(x, y)
    fit = lsq.ols(X, y, equals=([1, -1, 0], 0))
    np.testing.assert_allclose(fit.params, line.params[[0, 0, 1]])
    np.testing.assert_allclose(fit.stderr, line.stderr[[0, 0, 1]])
    with pytest.raises(ValueError, match="'x1' is all zeros"):
        lsq.ols(X, y, equals=([1, 0, 1], 0))
