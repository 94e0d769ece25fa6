from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.linear_model import Lasso

import lsqlearn as lsq
from lsqlearn.linear.lasso.active_set import empty_set, solve_on_members, start_from
from lsqlearn.linear.lasso.coordinate_descent import most_violated, origin, survey, sweep
from tests.linear.high_precision import with_ones


def problem(m=40, n=8, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, n)) + 0.5 * rng.normal(size=(m, 1))
    return X, X[:, :3] @ [3, -2, 1] + 5 + noise * rng.normal(size=m)


def lam_max(X, y):
    return np.abs((X - X.mean(axis=0)).T @ (y - y.mean())).max()


def brute_force(X, y, lam):
    """Solve for every pattern of signs, and keep the solution of least cost."""
    X, y = X - X.mean(axis=0), y - y.mean()

    def solution(signs):
        theta, on = np.zeros(len(signs)), signs != 0
        theta[on] = np.linalg.solve(X[:, on].T @ X[:, on], X[:, on].T @ y - lam * signs[on])
        return theta

    solutions = map(solution, np.array(list(product([-1, 0, 1], repeat=X.shape[1]))))
    return min(solutions, key=lambda t: np.sum((X @ t - y) ** 2) / 2 + lam * np.abs(t).sum())


def test_a_sweep_solves_orthogonal_columns_at_once():
    Q = np.linalg.qr(problem(n=4)[0])[0]
    y, theta = Q @ [3, -2, 0.5, -0.9], np.zeros(4)
    r = -y
    assert sweep(Q.T.copy(), np.arange(4), np.ones(4), theta, r) == pytest.approx(2)
    assert_allclose(theta, [2, -1, 0, 0])
    assert_allclose(r, Q @ theta - y, atol=1e-14)


@pytest.mark.parametrize("most", [1, 7, 30, 500])
def test_the_keenest_columns_are_chosen(most):
    g, chosen = np.random.default_rng(0).normal(size=100), np.arange(100)
    count = most_violated(chosen, g, np.zeros(100), most)
    assert count == min(most, 100)
    assert set(chosen[:count]) == set(np.argsort(-np.abs(g))[:count])
    assert most_violated(np.arange(100), np.ones(100), np.zeros(100), most) == min(most, 100)


def test_a_survey_misses_no_column_as_the_residuals_wander():
    rng = np.random.default_rng(0)
    columns, u, lam = rng.normal(size=(300, 20)), rng.normal(size=20), rng.uniform(0.5, 3, 300)
    columns /= np.linalg.norm(columns, axis=1)[:, None]
    point = origin(columns, u)
    for _ in range(200):
        u, used = 0.99 * u + 0.1 * rng.normal(size=20), rng.choice(300, 5)
        count = survey(columns, point, used, lam, u, 0.0)
        assert set(point.candidates[:count]) == set(np.flatnonzero(abs(columns @ u) > lam)) - set(
            used
        )


def test_the_active_set_follows_its_columns():
    X, y = problem(60, 40)
    X[:, 39] = X[:, 2]
    active, lam = empty_set(X.T.copy(), y), np.full(40, 0.1)
    start_from(active, 1.0 * (np.arange(40) < 35), np.empty(40, np.int64))
    start_from(active, 1.0 * np.isin(np.arange(40), [2, 3, 4, 37, 39]), np.empty(40, np.int64))
    assert_array_equal(active.members[: active.size[0]], [2, 3, 4, 37])
    solve_on_members(active, lam)
    A = X[:, [2, 3, 4, 37]]
    assert_allclose(active.best[:4], np.linalg.solve(A.T @ A, A.T @ y - 0.1), rtol=1e-11)
    assert_allclose(active.u, A @ active.best[:4] - y, atol=1e-12)


@pytest.mark.parametrize("shape", [(40, 8), (30, 80), (300, 150)])
@pytest.mark.parametrize("intercept", [True, False])
def test_against_scikit_learn(shape, intercept):
    X, y = problem(*shape, noise=3.0)
    weights, lam = np.random.default_rng(1).uniform(0.5, 2, len(y)), lam_max(X, y) / 30
    fit = lsq.lasso(X, y, lam, weights=weights, intercept=intercept)
    peer = Lasso(lam / weights.sum(), fit_intercept=intercept, tol=1e-13, max_iter=100_000)
    peer.fit(X, y, sample_weight=weights)
    r = peer.predict(X) - y
    assert_allclose(fit.params[: shape[1]], peer.coef_, atol=1e-8)
    assert_allclose(fit.residuals, r, atol=1e-8)
    assert_allclose(fit.predict(X), y + r, atol=1e-8)
    assert fit.cost == pytest.approx(weights @ r**2 / 2 + lam * np.abs(peer.coef_).sum())
    assert fit.history.cost[-1] == pytest.approx(fit.cost)


@pytest.mark.parametrize("seed", range(6))
def test_nearly_equal_columns_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 1)) + 0.01 * rng.normal(size=(30, 5))
    y = X @ [0, 0, 3, 0, 2] + 1 + 0.05 * rng.normal(size=30)
    assert_allclose(lsq.lasso(X, y, 0.02).params[:-1], brute_force(X, y, 0.02), rtol=1e-7)


@pytest.mark.parametrize("lam", [1e-9, 1e-20, 1e-200])
@pytest.mark.parametrize("noise", [0.0, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_penalty_gives_the_interpolant_of_least_l1_norm(seed, noise, lam):
    X, y = problem(15, 40, seed, noise)
    X = X * np.logspace(-1, 1, 40)
    A = np.column_stack([X, -X, np.ones(15)])
    parts = linprog([1] * 80 + [0], A_eq=A, b_eq=y, bounds=[(0, None)] * 80 + [(None, None)]).x
    assert_allclose(lsq.lasso(X, y, lam).params[:-1], parts[:40] - parts[40:80], atol=1e-6)


def hard_problem(seed):
    rng = np.random.default_rng(seed)
    m, n = rng.choice([1, 2, 8, 20, 60]), rng.choice([1, 2, 5, 20, 120])
    X = [
        rng.normal(size=(m, n)),
        rng.normal(size=(m, 1)) + 10.0 ** -rng.integers(1, 9) * rng.normal(size=(m, n)),
        rng.integers(0, 2, (m, n)).astype(float),
        rng.normal(size=(m, 3)) @ rng.normal(size=(3, n)),
        np.linspace(0, 1, m)[:, None] ** np.arange(n),
    ][seed % 5]
    y = X @ rng.integers(-1, 2, n) + rng.choice([0, 1e-6, 1]) * rng.normal(size=m)
    if rng.random() < 0.3:
        X = X * 10.0 ** rng.integers(-8, 9, n)
    if rng.random() < 0.3:
        X[:, rng.integers(n, size=n // 2)] = -X[:, rng.integers(n, size=n // 2)]
    return X, y, lam_max(X, y) * rng.choice([0.999, 0.1, 1e-4, 1e-8, 1e-16]) or 1.0


def test_the_optimality_conditions_hold_on_hard_problems():
    for seed in range(1000):
        X, y, lam = hard_problem(seed)
        theta = lsq.lasso(X, y, lam).params[:-1]
        rounding = 1e-13 * np.linalg.norm(X, axis=0)
        rounding *= np.linalg.norm(y) + np.linalg.norm(X, axis=0) @ np.abs(theta)
        X, y = X - X.mean(axis=0), y - y.mean()
        g = X.T @ (X @ theta - y)
        violation = np.where(theta == 0, np.abs(g) - lam, np.abs(g + lam * np.sign(theta)))
        assert (violation <= rounding).all(), seed


@pytest.mark.parametrize("seed", range(20))
def test_every_slope_is_zero_from_lam_max_on(seed):
    X, y = problem(n=8 + 6 * seed, seed=seed)
    for lam in (lam_max(X, y), 1e300):
        assert_allclose(lsq.lasso(X, y, lam).params, [0] * X.shape[1] + [y.mean()], atol=0)
    assert np.count_nonzero(lsq.lasso(X, y, lam_max(X, y) * (1 - 1e-9)).params[:-1]) == 1


def test_no_penalty_is_least_squares():
    X, y = problem()
    assert_array_equal(lsq.lasso(X, y, 0).params, lsq.ols(X, y).params)


@pytest.mark.parametrize("shape", [(40, 8), (12, 30)])
def test_equivalent_problems_give_equivalent_fits(shape):
    X, y = problem(*shape)
    rng, slopes = np.random.default_rng(2), lsq.lasso(X, y, 0.7).params[:-1]
    for x_unit, y_unit in [(1e150, 1), (1, 1e-150), (1e-150, 1e-150), (1e-70, 1e150)]:
        fit = lsq.lasso(X * x_unit, y * y_unit, 0.7 * x_unit * y_unit)
        assert_allclose(fit.params[:-1] * x_unit / y_unit, slopes, rtol=1e-9)
    assert_allclose(lsq.lasso(X + 1e6, y - 1e6, 0.7).params[:-1], slopes, atol=1e-7)
    order = rng.permutation(len(y))
    assert_allclose(lsq.lasso(X[order], y[order], 0.7).params[:-1], slopes, rtol=1e-9)
    times = rng.integers(0, 4, len(y))
    repeated = lsq.lasso(X.repeat(times, axis=0), y.repeat(times), 0.7)
    weighted = lsq.lasso(X, y, 0.7e-200, weights=times * 1e-200)
    assert_allclose(weighted.params, repeated.params, rtol=1e-9)


@pytest.mark.parametrize("shape", [(40, 8), (12, 30)])
def test_copies_share_one_slope_and_constants_get_none(shape):
    X, y = problem(*shape)
    expected = lsq.lasso(X, y, 0.01).params
    params = lsq.lasso(np.column_stack([X[:, 0], np.full(len(y), 0.1), X]), y, 0.01).params
    assert params[1] == 0
    assert_allclose([params[0] + params[2], *params[3:]], expected, rtol=1e-9)


def test_sweeps_alone_close_the_gap_which_bounds_the_excess():
    X, y = problem()
    exact, fit = lsq.lasso(X, y, 2.0), lsq.lasso(X, y, 2.0, finish=False, tolerance=1e-10)
    history = fit.history
    assert_allclose(fit.params, exact.params, atol=1e-7)
    assert history.gap[-1] <= 1e-10 < history.gap[-2]
    assert (np.diff(history.cost) < 1e-12).all()
    assert (history.cost - exact.cost <= history.gap * history.cost + 1e-12).all()
    assert_array_equal(history.active, np.count_nonzero(history.params[:, :-1], axis=1))


def test_stopping_short_is_reported():
    X, y = problem()
    with pytest.raises(lsq.ConvergenceError, match="after 2 iterations"):
        lsq.lasso(X, y, 2.0, finish=False, max_iterations=2)
    assert not lsq.lasso(X, y, 2.0, max_iterations=1, strict=False).converged


@pytest.mark.parametrize(
    "name, value", [("lam", -1), ("lam", [1, 2]), ("tolerance", 0), ("max_iterations", 0)]
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        lsq.lasso(*problem(), **{"lam": 1.0, name: value})


def test_rounding_selects_no_column_that_barely_correlates():
    for seed in range(50):
        x, noise = np.random.default_rng(seed).normal(size=(2, 20))
        y = lsq.ols(x, noise).residuals + 1e-4 * x
        assert lsq.lasso(x, y, lam_max(x[:, None], y)).params[0] == 0


def test_sweeps_alone_are_not_fooled_by_a_flat_valley():
    rng = np.random.default_rng(0)
    x, other, noise = rng.normal(size=(3, 50))
    X = np.column_stack([x, (1 + 1e-9) * x + 1e-12 * other])
    fit = lsq.lasso(X, 2 * x + noise, 1.0, finish=False, max_iterations=300, strict=False)
    assert fit.history.gap[-1] < 1e-8 and fit.params[0] > 1
    assert lsq.lasso(X, 2 * x + noise, 1.0).params[0] == 0
    assert not fit.converged


def test_sweeps_alone_may_end_at_any_of_many_minimisers():
    X, y = problem()
    fit = lsq.lasso(np.column_stack([X, X]), y, 2.0, finish=False)
    assert_allclose(fit.params[:8] + fit.params[8:16], lsq.lasso(X, y, 2.0).params[:8], atol=1e-5)


def test_a_fine_path_solves_hard_problems_as_single_fits_do():
    for seed in range(200):
        X, y, lam = hard_problem(seed)
        path = lsq.lasso_path(X, y, lam / 0.8 ** np.arange(40))
        r = with_ones(X) @ path.params[0] - y
        cost = r @ r / 2 + lam * np.abs(path.slopes[0]).sum()
        assert cost == pytest.approx(lsq.lasso(X, y, lam).cost, rel=1e-8, abs=1e-20 * (y @ y)), seed
