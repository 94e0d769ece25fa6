import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import lsqr, spsolve

import lsqlearn as lsq
from lsqlearn.linear.cg.incomplete_cholesky import IncompleteCholesky
from tests.linear.high_precision import conditioned, plane

PRECONDITIONERS = (None, "diagonal", "incomplete-cholesky")


def scattered(seed, rows, columns, per_row=4):
    rng = np.random.default_rng(seed)
    at = np.arange(rows).repeat(per_row), rng.integers(0, columns, rows * per_row)
    X = sparse.coo_array((rng.normal(size=rows * per_row), at), shape=(rows, columns))
    return X, X @ rng.normal(size=columns) + 3 + rng.normal(size=rows)


def smoother(points, stiffness):
    bends = sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(points - 2, points))
    walk = np.random.default_rng(0).normal(size=points).cumsum()
    X = sparse.vstack([sparse.eye_array(points), stiffness * bends])
    return X, np.append(walk, np.zeros(points - 2))


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("dense", [True, False])
def test_agrees_with_a_direct_solve(preconditioner, intercept, dense):
    X, y = scattered(0, 300, 25)
    options = {"weights": np.random.default_rng(1).integers(0, 5, 300), "intercept": intercept}
    given = X.toarray() if dense else X
    fit = lsq.conjugate_gradients(given, y, preconditioner=preconditioner, **options)
    direct = lsq.ols(X.toarray(), y, **options)
    assert_allclose(fit.params, direct.params, rtol=1e-10)
    assert_allclose(fit.residuals, direct.residuals, atol=1e-11)
    assert fit.cost == pytest.approx(direct.cost)


def test_each_iterate_is_that_of_lsqr():
    X, y = scattered(2, 200, 30)
    X = X @ sparse.diags_array(np.linspace(1, 3, 30))
    history = lsq.conjugate_gradients(X, y, intercept=False, preconditioner=None).history
    assert_array_equal(history.params[0], 0)
    for k in range(1, 8):
        theta = lsqr(X, y, atol=0, btol=0, iter_lim=k)[0]
        assert_allclose(history.params[k], theta, rtol=1e-8)
        assert history.cost[k] == pytest.approx(np.sum((X @ theta - y) ** 2) / 2)


def test_each_preconditioner_saves_iterations():
    X, y = smoother(80, 5.0)
    X = X @ sparse.diags_array(np.logspace(0, 2, 80))
    fits = [
        lsq.conjugate_gradients(X, y, intercept=False, preconditioner=p) for p in PRECONDITIONERS
    ]
    none, diagonal, cholesky = (fit.history.iteration[-1] for fit in fits)
    assert none > 2 * diagonal
    assert cholesky <= 3 < diagonal  # on a band, nothing is dropped from the factor


def test_the_incomplete_factor_matches_wherever_the_matrix_has_an_entry():
    X = scattered(3, 150, 30, per_row=2)[0].toarray()
    X /= np.linalg.norm(X, axis=0)
    products = X.T @ X
    factor = IncompleteCholesky(products)
    M = np.linalg.inv([factor(column) for column in np.eye(30)])
    assert factor.shift == 0
    assert_allclose(M[products != 0], products[products != 0], atol=1e-12)
    assert np.abs(M - products).max() > 1e-3


def test_breakdown_is_mended_by_a_shift():
    products = np.array([[3.0, -2, 0, 2], [-2, 3, -2, 0], [0, -2, 3, -2], [2, 0, -2, 3]])  # Kershaw
    assert np.linalg.eigvalsh(products).min() > 0
    factor = IncompleteCholesky(products / 3)
    M = np.linalg.inv([factor(column) for column in np.eye(4)])
    assert factor.shift > 0
    assert_allclose(M.diagonal(), 1 + factor.shift)
    assert np.linalg.eigvalsh(M).min() > 0


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS[1:])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_units_and_origins_do_not_matter(preconditioner, form):
    X, y = plane(4)
    X = X * [1e-120, 1e3, 1e90] + [0, 1.8e12, 0]
    fit = lsq.conjugate_gradients(form(X), 1e100 * y, preconditioner=preconditioner)
    assert_allclose(fit.params, lsq.ols(X, 1e100 * y).params, rtol=1e-10)


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_convergence_is_reported_only_at_the_right_answer(preconditioner):
    verdicts = []
    for decades in (1, 4, 7, 10, 13):
        for units in (0, 3, 12):
            rng = np.random.default_rng(decades)
            X = conditioned(rng, 40, 5, decades) * np.logspace(0, units, 5)
            y = rng.normal(size=40)
            fit = lsq.conjugate_gradients(
                X, y, preconditioner=preconditioner, max_iterations=400, strict=False
            )
            verdicts.append(fit.converged)
            if fit.converged:
                assert_allclose(fit.params, lsq.ols(X, y).params, rtol=1e-8)
    assert verdicts[0]
    assert not all(verdicts) or preconditioner == "incomplete-cholesky"  # which is complete here


def test_an_unfinished_fit_raises_unless_it_is_asked_for():
    X, y = scattered(5, 200, 30)
    with pytest.raises(lsq.ConvergenceError, match="max_iterations=3"):
        lsq.conjugate_gradients(X, y, max_iterations=3)
    fit = lsq.conjugate_gradients(X, y, max_iterations=3, strict=False)
    assert not fit.converged
    assert_array_equal(fit.history.iteration, range(4))
    assert (np.diff(fit.history.cost) < 0).all()


def test_a_loose_tolerance_stops_sooner():
    X, y = scattered(5, 200, 30)
    history = lsq.conjugate_gradients(X, y, tolerance=1e-3).history
    assert history.gradient[-1] <= 1e-3 < history.gradient[-2]


def test_a_constant_response_needs_no_iteration():
    fit = lsq.conjugate_gradients(plane(6)[0], np.full(30, 0.7))
    assert_allclose(fit.params, [0, 0, 0, 0.7], atol=1e-15)


def test_without_the_rank_check_a_wide_design_gets_the_least_norm():
    X, y = plane(7, 5, 12)
    fit = lsq.conjugate_gradients(X, y, intercept=False, preconditioner=None, check_rank=False)
    assert_allclose(fit.params, np.linalg.pinv(X) @ y, rtol=1e-9)


def test_ols_keeps_a_large_sparse_design_sparse():
    X, y = scattered(8, 40_000, 4000)
    lsq.ols(*scattered(8, 50, 5), method="cg")
    tracemalloc.start()
    fit = lsq.ols(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000**2 / 4
    A = sparse.hstack([X, np.ones((len(y), 1))])
    assert_allclose(fit.params, lsqr(A, y, atol=1e-14, btol=1e-14)[0], atol=1e-8)
    assert fit.stderr is None


def test_one_copy_among_thousands_of_columns_is_found():
    X, y = scattered(9, 20_000, 2000)
    with pytest.raises(ValueError, match="rank.*: 'x17' and 'x2000' are collinear"):
        lsq.ols(sparse.hstack([X, 3 * X.tocsc()[:, [17]]]), y)


def test_a_full_row_is_not_allowed_to_make_the_factor_dense():
    X = sparse.vstack([sparse.eye_array(8000), np.ones((1, 8000))])
    with pytest.raises(ValueError, match='nearly dense.*"diagonal"'):
        lsq.conjugate_gradients(X, np.arange(8001), preconditioner="incomplete-cholesky")


def test_a_long_history_is_thinned_evenly(monkeypatch):
    X, y = smoother(100, 10.0)
    full = lsq.conjugate_gradients(X, y, intercept=False).history
    monkeypatch.setattr("lsqlearn.linear.cg.conjugate_gradients.HISTORY_SIZE", 2000)
    thinned = lsq.conjugate_gradients(X, y, intercept=False).history
    assert len(thinned) <= 21 < len(full)
    assert len(set(np.diff(thinned.iteration[:-1]))) == 1
    assert thinned.iteration[-1] == full.iteration[-1]
    assert_array_equal(thinned.params, full.params[thinned.iteration])


@pytest.mark.parametrize(
    "option", [{"preconditioner": "jacobi"}, {"tolerance": -1}, {"max_iterations": 2.5}], ids=str
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        lsq.conjugate_gradients(*plane(10), **option)


def test_ols_finds_the_preconditioner_that_a_stiff_sparse_problem_needs():
    X, y = smoother(2000, 3e4)
    fit = lsq.ols(X, y, intercept=False)
    assert fit.settings["preconditioner"] == "incomplete-cholesky"
    # The augmented system does not square the condition number, as XᵀX would.
    augmented = sparse.block_array([[sparse.eye_array(len(y)), X], [X.T, None]], format="csc")
    expected = spsolve(augmented, np.append(y, np.zeros(2000)))[len(y) :]
    assert_allclose(fit.params, expected, atol=1e-6)


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_large_residuals_cost_no_parameter_its_digits(preconditioner, form, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.uniform(0, 9, (40, 1)) ** np.arange(1, 5), rng.uniform(1, 3, 40)
    misfit = lsq.ols(X, rng.normal(size=40), weights=weights).residuals
    y = X.sum(axis=1) + 1 + 1e7 * misfit
    fit = lsq.conjugate_gradients(form(X), y, weights=weights, preconditioner=preconditioner)
    assert_allclose(fit.params, lsq.ols(X, y, weights=weights).params, rtol=1e-8)
    assert_array_equal(fit.history.params[-1], fit.params)
    assert fit.cost == pytest.approx(weights @ fit.residuals**2 / 2) == fit.history.cost[-1]


@pytest.mark.parametrize("tolerance", [1e-4, 1e-8])
def test_a_loose_tolerance_does_not_hide_a_flat_direction(tolerance):
    X = conditioned(np.random.default_rng(0), 60, 4, 6)
    y = X @ [1, -2, 3, 4]
    fit = lsq.conjugate_gradients(X, y, intercept=False, tolerance=tolerance)
    assert_allclose(fit.params, [1, -2, 3, 4], atol=10 * tolerance**0.5)


def test_without_the_rank_check_the_reason_claims_no_more_than_the_gradient():
    assert "not checked" in lsq.conjugate_gradients(*plane(11), check_rank=False).reason


@pytest.mark.parametrize("check_rank", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_weights_that_fade_to_nothing_leave_every_residual(form, check_rank):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 3)), rng.normal(size=4000)
    weights = np.exp(-(np.linspace(0, 27.3, 4000) ** 2))  # down to the least float
    fit = lsq.conjugate_gradients(form(X), y, weights=weights, check_rank=check_rank)
    direct = lsq.ols(X, y, weights=weights)
    np.testing.assert_allclose(fit.residuals, direct.residuals, atol=1e-10)
    assert fit.cost == pytest.approx(direct.cost)


@pytest.mark.parametrize("seed", range(5))
def test_far_origins_and_unequal_weights_leave_the_promised_digits(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(60, 40)) + 10 ** rng.uniform(0, 9, 40), rng.normal(size=60)
    weights = 10 ** rng.uniform(-6, 6, 60)
    fit = lsq.conjugate_gradients(X, y, weights=weights, strict=False)
    assert fit.converged
    assert_allclose(fit.params, lsq.ols(X, y, weights=weights).params, rtol=1e-8)
