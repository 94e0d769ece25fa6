import pickle

import numpy as np
import pytest
from scipy import optimize, sparse

import lsqlearn as lsq
from lsqlearn.datasets.maps import camera_scene, city_drive
from lsqlearn.linalg.sparse_rows import Damped, Rows
from lsqlearn.nonlinear.sparse import cholesky, solver
from lsqlearn.nonlinear.sparse.colouring import find_pattern
from lsqlearn.nonlinear.sparse.covariance import SparseUncertainty
from lsqlearn.nonlinear.sparse.linearisation import ScaledJacobian
from lsqlearn.nonlinear.steps.dogleg import dogleg_step
from lsqlearn.nonlinear.steps.levenberg_marquardt import lm_step

N = 40
RNG = np.random.default_rng(1)
NOISE, T = RNG.normal(0, 0.05, (N, 6)), np.linspace(0, 2, 6)
LEVELS = 1 + np.sin(np.arange(N) / 5) ** 2
DECAYS = LEVELS[:, None] * np.exp(-0.8 * T) + NOISE


def steps(p):
    return np.concatenate([np.sinh(p[k:] - p[:-k]) - NOISE[k:, k] for k in (1, 2)])


PATTERNS = {
    "banded": lambda p: np.append(p**2 - LEVELS - NOISE[:, 0], 3 * np.diff(p, 2)),
    "blocks": lambda p: p[::2, None] * np.exp(-p[1::2, None] * T) - DECAYS[: N // 2],
    "a shared parameter": lambda p: p[1:, None] * np.exp(-p[0] * T) - DECAYS[1:],
    "a dense row": lambda p: np.append(p**2 - DECAYS[:, :2].T, np.sum(p**3) - 60),
    "anchored by a dense row": lambda p: np.append(steps(p), p.mean() - 2),
    "a free gauge": steps,
    "a gauge in one part": lambda p: np.append(
        p[2:, None] * np.exp(-p[0] * p[1] * T) - DECAYS[2:], p[3] - p[4]
    ),
    "many free directions": lambda p: (
        p[:15, None] * p[15:30, None] * np.exp(-p[30] * T) - DECAYS[:15]
    ),
}
DETERMINED = list(PATTERNS)[:5]


def both(residuals, p0, **options):
    fits = [lsq.least_squares(residuals, p0, sparse=s, **options) for s in (True, False)]
    assert [isinstance(fit.uncertainty, SparseUncertainty) for fit in fits] == [True, False]
    return fits


def assert_agree(fit, dense, rtol=1e-6):
    known = np.isfinite(dense.stderr)
    assert fit.cost == pytest.approx(dense.cost, rel=1e-9)
    assert fit.dof == dense.dof
    np.testing.assert_allclose(fit.params[known], dense.params[known], rtol=rtol, atol=1e-8)
    np.testing.assert_allclose(fit.stderr, dense.stderr, rtol=10 * rtol)


@pytest.mark.parametrize("method", ["lm", "dogleg", "gauss-newton"])
@pytest.mark.parametrize("name", PATTERNS)
def test_the_sparse_and_dense_paths_agree(name, method):
    fit, dense = both(PATTERNS[name], np.ones(N), method=method, retry=False)
    assert_agree(fit, dense)
    assert len(fit.history) < 15  # rounding must not push it to and fro along a gauge
    np.testing.assert_allclose(fit.cov, dense.cov, rtol=1e-4, atol=1e-10)
    np.testing.assert_allclose(fit.leverage, dense.leverage, atol=1e-5)


@pytest.mark.parametrize("name", DETERMINED)
def test_they_agree_with_bounds_and_fixed_parameters(name):
    fit, dense = both(PATTERNS[name], np.ones(N), bounds=(0.85, 1.25), fixed={"p[7]": 1.1})
    assert_agree(fit, dense)
    assert "On a bound" in fit.reason
    assert (fit["p[7]"], fit.stderr[7]) == (1.1, 0)


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_serves_a_function_that_cannot_be_traced(name):
    f, start = PATTERNS[name], np.ones(N)
    dense = lsq.least_squares(f, start, retry=False)
    anywhere = np.random.default_rng(2).uniform(1, 2, N)
    pattern = optimize.approx_fprime(anywhere, lambda p: f(p).ravel()) != 0
    fit = lsq.least_squares(
        lambda p: f(np.array(p, float)), start, jac_sparsity=pattern, sparse=True
    )
    assert fit.derivatives == "finite differences"
    assert "np.array(p, float)" in fit.reason
    assert_agree(fit, dense, rtol=1e-4)


@pytest.mark.parametrize(("entries", "steps"), [(1, 100), (10**8, 1)])
@pytest.mark.parametrize("name", list(PATTERNS)[:7])
def test_conjugate_gradients_alone_reach_the_same_fit(name, entries, steps, monkeypatch):
    """In short shares by the diagonal, or by an incomplete factor once that has failed."""
    monkeypatch.setattr(solver, "FEW_STEPS", steps)
    monkeypatch.setattr(solver, "QUICK_WORK", 0)
    monkeypatch.setattr(solver, "ENTRIES_AT_A_TIME", entries)
    assert_agree(*both(PATTERNS[name], np.ones(N), retry=False))


def test_a_random_graph_is_solved_without_a_factor(monkeypatch):
    monkeypatch.setattr(solver, "Cholesky", None)
    n, rng = 40_000, np.random.default_rng(0)
    (i, j), truth = rng.integers(n, size=(2, 4 * n)), rng.uniform(1, 2, n)
    fit = lsq.least_squares(
        lambda p: np.append(p[i] * p[j] - truth[i] * truth[j], 0.1 * (p - truth)), np.full(n, 1.5)
    )
    np.testing.assert_allclose(fit.params, truth, rtol=1e-9)
    assert fit.stderr is None
    assert "p[0]" in fit.summary()


def test_the_steps_are_the_same_lines_on_either_matrix():
    S = sparse.random_array((60, 20), density=0.3, rng=0, format="csr")
    J, r = S.toarray(), np.sin(np.arange(60.0))
    rows, lengths = Rows.of(S), np.hypot.reduce(J)
    U, b = Damped(rows, 1 / lengths, np.zeros(20)), np.array([np.linalg.norm(r)])
    A = ScaledJacobian(U, lengths, 1 / lengths, solver.Solver(rows, 20), U.transposed_times(r))
    for control in (0.01, 1.0, 100.0):
        for step in (lm_step, dogleg_step):
            np.testing.assert_allclose(step(A, b, control), step(J, r, control), atol=1e-10)


def chain(n):
    y = 1 + np.sin(np.arange(n) / 50) ** 2

    def residuals(p):
        p = np.array(p, float)
        return np.append(p**2 - y, 5 * np.diff(p))

    def jac(p):
        slopes = sparse.diags_array([-5.0, 5.0], offsets=[0, 1], shape=(n - 1, n))
        J = sparse.vstack([sparse.diags_array(2 * p), slopes]).tocsr()
        J.eliminate_zeros()
        return J

    return residuals, jac


def test_a_sparse_jac_stays_sparse_and_may_change_its_pattern():
    residuals, jac = chain(n := 50_000)
    fit = lsq.least_squares(residuals, 1.0 * (np.arange(n) > 0), jac=jac, fixed={"p[9]": 1.0})
    assert fit.derivatives == "user"
    assert np.abs(np.delete(jac(fit.params).T @ fit.residuals, 9)).max() < 1e-5


def test_a_wrong_jac_or_pattern_is_refused():
    residuals, jac = chain(n := 300)
    with pytest.raises(ValueError, match="jac is not the Jacobian"):
        lsq.least_squares(residuals, np.ones(n), jac=lambda p: jac(p**2), max_iterations=5)
    with pytest.raises(ValueError, match="jac_sparsity leaves out"):
        lsq.least_squares(residuals, np.ones(n), jac_sparsity=sparse.eye_array(2 * n - 1, n))
    with pytest.raises(ValueError, match=r"jac_sparsity has shape \(300, 300\)"):
        lsq.least_squares(residuals, np.ones(n), jac_sparsity=sparse.eye_array(n))


def test_a_problem_too_large_for_memory_is_refused_with_its_size_and_the_cause():
    with pytest.raises(
        ValueError, match=r"200,000 residuals by 200,000 .* GB .*np.array\(p, float"
    ):
        lsq.least_squares(lambda p: np.array(p, float) * p.sum() - 1, np.ones(200_000))


def test_an_unknown_name_is_not_answered_with_thousands():
    with pytest.raises(ValueError, match=r"fixed names 0, .* p\[29\] and 4,970 more\.$"):
        lsq.least_squares(lambda p: p, np.ones(5000), fixed={0: 1.0})


def test_thousands_of_active_bounds_meet_the_kkt_conditions():
    y = np.random.default_rng(0).normal(size=(n := 5000))
    fit = lsq.least_squares(lambda p: np.append(p - y, 2 * np.diff(p)), np.ones(n), bounds=(0, 1))
    r, low = fit.residuals, fit.params == 0
    g = r[:n] - 2 * np.diff(r[n:], prepend=0, append=0)
    assert low.sum() > 1000
    assert g[low].min() > -1e-4
    assert np.abs(g[~low & (fit.params < 1)]).max() < 1e-4
    assert len(fit.history) < 40


@pytest.fixture(scope="module")
def city():
    graph = city_drive(1000)
    return graph, lsq.least_squares(graph.residuals, graph.p0, absolute_sigma=True)


def gap(a, b):
    return np.sqrt(np.mean(np.sum((a - b).reshape(-1, 3)[:, :2] ** 2, axis=1)))


def test_a_map_is_found_from_odometry_and_its_errors_are_honest(city):
    graph, fit = city
    assert 0.001 < fit.p_value < 0.999
    assert np.abs((fit.params - graph.truth[1:].ravel()) / fit.stderr).max() < 4.5
    assert len(fit.history) < 10


def test_a_long_map_whose_first_step_goes_uphill_does_not_creep():
    graph = city_drive(1500, blocks=2)
    near = graph.j - graph.i <= 20
    graph = type(graph)(*(column[near] for column in graph[:4]), graph.start)
    biased = graph._replace(measured=graph.measured + np.array([0, 0, 0.003]))
    fit = lsq.least_squares(biased.residuals, graph.p0)
    assert len(fit.history) < 12


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_units_do_not_matter(city, unit):
    graph, fit = city
    units = np.tile([unit, unit, 1.0], len(graph.start) - 1)
    other = lsq.least_squares(lambda p: graph.residuals(p / units), graph.p0 * units)
    np.testing.assert_allclose(other.params / units, fit.params, atol=1e-6)


def test_a_large_covariance_comes_in_blocks(city):
    _, fit = city
    block = fit.cov[-3:, -3:]
    np.testing.assert_allclose(np.sqrt(np.diag(block)), fit.stderr[-3:], rtol=1e-6)
    np.testing.assert_allclose(fit.cov[np.ix_([-3, -1], [-2])], block[[0, 2], 1:2], rtol=1e-6)
    with pytest.raises(ValueError, match="2,997 parameters"):
        np.asarray(fit.cov)
    assert "and 2957 more" in fit.summary()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).stderr, fit.stderr)


def test_a_large_fit_keeps_its_errors_when_saved(city, tmp_path):
    graph, _ = city
    fit = loaded = lsq.least_squares(graph.residuals, graph.p0, fixed={"p[4]": 0.0})
    for _ in range(2):
        loaded.save(tmp_path / "map.json")
        loaded = lsq.load(tmp_path / "map.json")
        np.testing.assert_array_equal(loaded.stderr, fit.stderr)
        np.testing.assert_array_equal(loaded.confidence_intervals(), fit.confidence_intervals())
        assert (loaded.dof, loaded.aic, loaded.summary()) == (fit.dof, fit.aic, fit.summary())
    with pytest.raises(ValueError, match="keeps only its standard errors"):
        _ = loaded.cov


def test_the_errors_can_be_asked_for_again_after_ctrl_c(monkeypatch):
    fit, dense = both(PATTERNS["banded"], np.ones(N))

    def half_done(shift, top, scratch, sums, factor, *rest):
        cholesky.Factor(*factor).values[: N // 2] = 0.0
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cholesky, "_eliminate", half_done)
        _ = fit.stderr
    assert_agree(fit, dense)


def test_the_errors_along_a_long_beam_survive_its_ill_conditioning():
    n = 10_000  # each second difference has variance 1, so the kth value's is a sum of squares
    fit = lsq.least_squares(
        lambda p: np.diff(np.append([0.0, 0.0], p), 2) - 1e-3, np.zeros(n), absolute_sigma=True
    )
    k = np.arange(1.0, n + 1)
    np.testing.assert_allclose(fit.params, 1e-3 * k * (k + 1) / 2, rtol=1e-5)
    np.testing.assert_allclose(fit.stderr, np.sqrt(np.cumsum(k * k)), rtol=1e-3)


def test_a_map_with_no_anchor_is_solved_and_its_gauge_is_named(city):
    graph, anchored = city
    fit = lsq.least_squares(lambda p: graph.errors(p.reshape(-1, 3)), graph.start.ravel())
    assert fit.cost == pytest.approx(anchored.cost, rel=1e-9)
    assert fit.dof == anchored.dof
    assert "3 directions" in fit.reason
    assert "gauge" in fit.reason
    assert np.isinf(fit.stderr).all()
    turn = fit.derived(lambda p: p[2999] - p[2])  # this does not depend on the gauge
    assert turn.stderr / fit.uncertainty.noise == pytest.approx(anchored.stderr[-1], rel=1e-5)
    assert fit.derived(lambda p: p[2999]).stderr == np.inf


@pytest.mark.parametrize("loss", ["tukey", "geman-mcclure"])
def test_false_loop_closures_are_rejected_whole(city, loss):
    graph, clean = city
    spoilt = graph.with_false_closures(20)
    fit = lsq.least_squares(spoilt.residuals, spoilt.p0, loss=loss, by_row=True)
    kept = fit.inliers.reshape(-1, 3)
    assert gap(fit.params, clean.params) < 0.1
    assert not kept[-20:].any()
    assert kept[:-20].mean() > 0.99
    assert (kept == kept[:, :1]).all()
    assert np.median(fit.stderr / clean.stderr) == pytest.approx(1, abs=0.15)


def test_by_row_minimises_the_loss_of_each_rows_length():
    points = np.random.default_rng(0).standard_t(2, (30, 2))
    loss = lsq.Loss("huber")
    fit = lsq.least_squares(lambda p: points - p, [3, 3], loss=loss, by_row=True, scale=0.5)
    best = optimize.minimize(lambda p: loss.rho(np.hypot(*(points - p).T), 0.5).sum(), [0, 0])
    np.testing.assert_allclose(fit.params, best.x, atol=1e-4)
    assert fit.cost == pytest.approx(best.fun)
    with pytest.raises(ValueError, match="by_row needs a loss, and 2-D"):
        lsq.least_squares(lambda p: points[:, 0] - p, [3], loss=loss, by_row=True)


def test_bundle_adjustment_reaches_the_noise_with_seven_directions_free():
    scene = camera_scene(8, 400)
    fit = lsq.least_squares(scene.residuals, scene.p0)
    assert fit.uncertainty.noise == pytest.approx(scene.noise, rel=0.05)
    assert "7 directions" in fit.reason


def test_parameters_that_run_away_are_not_called_converged():
    with pytest.raises(lsq.ConvergenceError):
        lsq.least_squares(lambda p: np.append(1 + 1 / p, 1 + 2 / p), np.ones(200))


def test_a_free_gauge_takes_no_more_steps_than_an_anchored_one():
    rng, n = np.random.default_rng(0), 200
    i = np.arange(4 * n) % n
    j = i // 10 * 10 + (i + rng.integers(1, 10, 4 * n)) % 10  # twenty islands
    heights = rng.uniform(100, 900, n)
    rises = heights[j] - heights[i] + rng.normal(0, 0.003, 4 * n)
    fit, dense = both(lambda p: p[j] - p[i] - rises, np.zeros(n))
    assert len(fit.history) <= 4
    assert fit.reason.startswith("Converged: the gradient has vanished")
    assert fit.dof == dense.dof == 3 * n + 20


def test_a_solve_at_the_minimum_does_not_chase_rounding_along_a_gauge():
    rng = np.random.default_rng(0)
    for left in np.geomspace(1e-10, 1e-7, 40):
        J = sparse.block_diag(list(rng.normal(size=(3, 60, 10)) @ rng.normal(size=(3, 10, 30))))
        rows, dense, y = Rows.of(J.tocsr()), J.toarray(), rng.normal(size=180)
        y -= dense @ np.linalg.lstsq(dense, y, rcond=1e-10)[0] * (1 - left)
        A = Damped(rows, rows.column_lengths(90)[1], np.full(90, 1e-15))
        x = solver.Solver(rows, 90).fit(A, y / np.linalg.norm(y), 1e-4)
        assert np.linalg.norm(x) < 1
        assert np.linalg.norm(A.times(x)) < 2 * left


@pytest.mark.parametrize("islands", [False, True])
def test_many_free_directions_are_counted_without_a_factor(islands, monkeypatch):
    """If few parameters are loose the count is exact. If all are, it is near enough."""
    monkeypatch.setattr(solver, "QUICK_WORK", 1e3)
    monkeypatch.setattr(solver, "MOST_WORK", 1e3)
    rng, n = np.random.default_rng(0), 4000
    i = np.arange(3 * n) % n
    if islands:
        j, free = i // 10 * 10 + (i + 1 + np.arange(3 * n) // n) % 10, 400
        errors = rng.normal(0, 0.1, 3 * n)
        fit = lsq.least_squares(lambda p: p[j] - p[i] - errors, np.zeros(n))
    else:
        j, free = (i + rng.integers(1, n, 3 * n)) % n, 30
        errors, first = rng.normal(0, 0.1, 3 * n + 30), np.arange(n, n + 60, 2)
        fit = lsq.least_squares(
            lambda p: np.append(2 * p[j] - p[i], p[first] + p[first + 1]) - errors, np.zeros(n + 60)
        )
    expected = len(errors) - len(fit.params) + free
    assert fit.dof == pytest.approx(expected, abs=25 * islands)
    assert ("leaves about" in fit.reason) == islands


def test_a_column_that_is_only_rounding_error_does_not_steer():
    rng, (x, y) = np.random.default_rng(0), np.mgrid[-2:2:5j, -2:2:5j].reshape(2, -1)
    data = rng.uniform(1, 2, (30, 1)) * np.exp(-(x * x + y * y) / 2) + rng.normal(0, 0.01, (30, 25))

    def round_spots(p):
        height, width, angle = p.reshape(3, -1, 1)
        u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        return height * np.exp(-(u * u + v * v) / (2 * width**2)) - data

    fit, dense = both(round_spots, np.repeat([1, 1.2, 0.3], 30), retry=False)
    assert_agree(fit, dense)
    assert (fit.params[60:] == 0.3).all()


def test_errors_survive_hundreds_of_nearly_dependent_columns():
    rng, t = np.random.default_rng(0), np.linspace(0, 100, 8)
    y = rng.normal(size=(300, 1)) * t / 100 + rng.normal(0, 0.1, (300, 8))
    fit = lsq.least_squares(
        lambda p: p[::2, None] * (1.7e9 + t) + p[1::2, None] - y, np.zeros(600), absolute_sigma=True
    )
    np.testing.assert_allclose(fit.params[::2], np.polyfit(t, y.T, 1)[0], atol=1e-7)
    np.testing.assert_allclose(fit.stderr[::2], 1 / np.linalg.norm(t - 50), rtol=1e-5)
    assert fit.cov[0, 0] == pytest.approx(fit.stderr[0] ** 2, rel=1e-4)


@pytest.mark.parametrize("ridge", [0.0, 1.0])
def test_a_solid_grid_with_a_term_for_each_cell_needs_no_factor(ridge, monkeypatch):
    """Without those terms it is ill-conditioned, and is factored."""
    factors, factor = [], solver.Cholesky.factorise
    monkeypatch.setattr(solver.Cholesky, "factorise", lambda *a: factors.append(factor(*a)))
    y = np.random.default_rng(0).normal(size=(12, 12, 12))

    def residuals(p):
        slopes = [
            (np.diff(p.reshape(y.shape), axis=k) - np.delete(y, 0, k)).ravel() for k in range(3)
        ]
        return np.concatenate([ridge * p, p[:1], *slopes])

    fit = lsq.least_squares(residuals, np.zeros(y.size))
    assert fit.history.offset[-1] < 1e-6
    assert bool(factors) == (ridge == 0)


def test_a_long_array_of_parameters_needs_no_zeros_to_take_the_sparse_path():
    rng = np.random.default_rng(0)
    A, y = rng.normal(size=(300, 110)) / 10, rng.normal(0, 0.3, 300)
    fit = lsq.least_squares(lambda p: np.tanh((A * p).sum(axis=1)) - y, np.zeros(110))
    J = A / np.cosh(A @ fit.params)[:, None] ** 2
    assert isinstance(fit.uncertainty, SparseUncertainty)
    assert np.abs(J.T @ fit.residuals).max() < 1e-8
    np.testing.assert_allclose(fit.cov, fit.chi2 / 190 * np.linalg.inv(J.T @ J), atol=1e-10)


def test_rotation_vectors_may_begin_at_zero():
    rng = np.random.default_rng(0)
    truth, points = rng.normal(0, 0.2, (40, 1, 3)), rng.normal(size=(40, 4, 3))

    def rotated(p):
        angle = np.linalg.norm(p.reshape(-1, 1, 3), axis=2, keepdims=True)
        axis = np.nan_to_num(p.reshape(-1, 1, 3) / angle)
        along = (points * axis).sum(axis=2, keepdims=True) * axis
        return along + np.cos(angle) * (points - along) + np.sin(angle) * np.cross(axis, points)

    seen = rng.normal(rotated(truth), 1e-3)
    fit = lsq.least_squares(lambda p: rotated(p) - seen, np.append(truth[0], np.zeros(117)))
    assert (np.abs(fit.params - truth.ravel()) < 4 * fit.stderr).all()
    assert fit.stderr.max() < 0.01


def test_a_small_sparse_fit_that_fails_is_tried_as_a_dense_one():
    def kinks(p):
        return np.abs(p - np.arange(50)) + 1

    with pytest.raises(lsq.ConvergenceError):
        lsq.least_squares(kinks, np.full(50, 0.3), sparse=True)
    assert lsq.least_squares(kinks, np.full(50, 0.3)).cost == pytest.approx(25, rel=1e-4)


def untraced(function):
    return lambda p: function(np.array(p, float))


@pytest.mark.parametrize("seed", range(5))
def test_the_pattern_that_is_found_by_trial_is_the_true_one(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(200, 900)
    S = sparse.random_array((2 * n, n), density=2 / n, rng=rng, format="csr")
    found = find_pattern(lambda p: np.tanh(S @ p), np.zeros(n), np.ones(n))
    assert ((S != 0) != found.matrix(n)).nnz == 0
    assert find_pattern(np.cumsum, np.zeros(n), np.ones(n)) is None


def test_a_function_that_cannot_be_traced_needs_no_pattern():
    graph, calls = city_drive(700), []
    exact = lsq.least_squares(graph.residuals, graph.p0)
    fit = lsq.least_squares(untraced(lambda p: calls.append(0) or graph.residuals(p)), graph.p0)
    assert fit.derivatives == "finite differences"
    assert len(calls) < len(graph.p0)
    np.testing.assert_allclose(fit.params, exact.params, atol=1e-5)
    np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-20, 1e-9, 1e9, 1e20])
@pytest.mark.parametrize("start", [0.0, 0.5])
def test_differences_find_the_units_of_each_parameter(unit, start):
    y, z = np.random.default_rng(0).normal(2, 0.3, (2, 100))

    def residuals(p):
        a, b = p[:100], p[100:] / unit
        return np.concatenate([4 * np.tanh(a / 4) - y, a + b + np.sin(b) / 2 - z, np.diff(b)])

    p0 = np.repeat([1.0, start * unit], 100)
    fit, exact = (lsq.least_squares(f, p0) for f in (untraced(residuals), residuals))
    assert np.abs((fit.params - exact.params) / exact.stderr).max() < 1e-4
    np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=1e-4)


def test_a_pattern_that_changes_on_the_way_is_followed():
    y = 3 + np.sin(np.arange(n := 300))

    def hinges(p):  # at the start, no hinge is felt
        return np.append(p - y, 2 * np.maximum(p[1:] + p[:-1] - 5, 0))

    exact = lsq.least_squares(hinges, np.zeros(n))
    fit = lsq.least_squares(untraced(hinges), np.zeros(n), bounds=(0, np.inf))
    assert isinstance(fit.uncertainty, SparseUncertainty)
    np.testing.assert_allclose(fit.params, exact.params, atol=1e-5)


def decay(x, height, rate):
    return height * np.exp(-rate * x)


def untraced_decay(x, height, rate):
    return decay(x, height, float(rate))


def step(x, height, onset):
    return np.where(x > onset, height, 0.0)


def fading_step(x, height, onset):
    return step(x, height, onset) * np.exp(onset - x)


def data_sets(model, sets, shared, counted=False):
    rng, x = np.random.default_rng(0), np.tile(np.linspace(0, 4, 16), sets)
    by = np.repeat(np.arange(sets), 16)
    y = model(x, rng.uniform(10, 20, sets)[by], shared)
    return x, rng.poisson(y) if counted else rng.normal(y, 0.2), by


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (decay, {"sigma": np.linspace(1, 2, 192)}),
        (decay, {"noise": "poisson"}),
        (decay, {"sigma": 0.2, "sigma_x": 0.02}),
        (untraced_decay, {}),
        (untraced_decay, {"noise": "poisson"}),
        (untraced_decay, {"sigma": 0.2, "sigma_x": 0.02}),
        (step, {"shared": ["onset"]}),
        (step, {"shared": []}),
        (fading_step, {"shared": ["onset"]}),
    ],
)
def test_data_sets_are_fitted_alike_by_either_path(model, options):
    x, y, by = data_sets(model, 12, 0.9, "noise" in options)
    fit, dense = (
        lsq.curve_fit(model, x, y, [10, 1], by=by, sparse=choice, **{"shared": ["rate"], **options})
        for choice in (True, False)
    )
    assert isinstance(fit.uncertainty, SparseUncertainty)
    assert np.isfinite(fit.stderr).all()
    assert_agree(fit, dense, rtol=1e-5)
    np.testing.assert_allclose(fit.confidence_band(T, by=3), dense.confidence_band(T, by=3), 1e-4)


@pytest.mark.parametrize("options", [{}, {"noise": "poisson"}, {"sigma": 0.2, "sigma_x": 0.02}])
def test_many_data_sets_are_a_sparse_problem(options):
    x, y, by = data_sets(decay, 500, 0.9, "noise" in options)
    fit = lsq.curve_fit(decay, x, y, [10, 1], by=by, shared=["rate"], **options)
    assert isinstance(fit.uncertainty, SparseUncertainty)
    assert abs(fit["rate"] - 0.9) < 4 * fit.stderr[-1] < 0.04


def test_each_of_many_steps_is_placed():
    onsets = np.random.default_rng(1).uniform(1, 3, 60)
    x, y, by = data_sets(step, 60, np.repeat(onsets, 16))
    fit = lsq.curve_fit(step, x, y, [10, 2], by=by)
    assert (np.abs(fit.params[60:] - onsets) < 2 * fit.stderr[60:]).all()
    np.testing.assert_allclose(fit.stderr[60:], 4 / 15 / 12**0.5, rtol=1e-3)


def test_the_widths_of_many_peaks_keep_their_sign():
    def peak(x, height, width):
        return height / (1 + ((x - 2) / width) ** 2)

    x, y, by = data_sets(peak, 40, np.repeat(np.linspace(0.2, 1, 40), 16))
    fit = lsq.curve_fit(peak, x, y, [10, 2], by=by)
    np.testing.assert_allclose(fit.params[40:], np.linspace(0.2, 1, 40), atol=0.07)


def test_a_set_that_p0_misses_is_not_left_behind():
    def peak(x, height, centre):
        return height * np.exp(-8 * (x - centre) ** 2)

    centres = np.append(np.full(59, 1.0), 3.2)
    x, y, by = data_sets(peak, 60, np.repeat(centres, 16))
    fit = lsq.curve_fit(peak, x, y, [10, 1.1], by=by)
    np.testing.assert_allclose(fit.params[60:], centres, atol=0.03)


def links(rng, n):
    """Three rows to each parameter, with three entries that add up to zero."""
    columns = (np.arange(3 * n)[:, None] // 3 + [0, 1, 0]) % n
    columns[:, 2] = (columns[:, 0] + rng.integers(2, n, 3 * n)) % n
    values = rng.normal(size=columns.shape)
    values -= values.mean(axis=1, keepdims=True)
    return sparse.csr_array((values.ravel(), columns.ravel(), 3 * np.arange(3 * n + 1)))


def bent(p):
    return p + 0.2 * np.sin(p)


@pytest.mark.parametrize("seed", [12, 24, 69, 86, 95])
def test_a_system_that_is_solved_to_its_rounding_has_converged(seed):
    rng = np.random.default_rng(seed)
    A, truth = links(rng, 4), rng.normal(0, 0.5, 4)
    y, p0 = A @ bent(truth), truth + rng.normal(0, 0.2, 4)
    assert "exact" in lsq.least_squares(lambda p: A @ bent(p) - y, p0, sparse=True).reason


@pytest.mark.parametrize("seed", [30, 119])
def test_the_error_of_differences_does_not_hide_a_gauge(seed):
    rng = np.random.default_rng(seed)
    A, truth = links(rng, 4), rng.normal(0, 0.5, 4)
    y = rng.normal(A @ bent(truth), 0.1)
    fit = lsq.least_squares(
        lambda p: A @ bent(np.array(p, float)) - y, truth, sparse=True, method="dogleg"
    )
    assert np.isinf(fit.stderr).all()


@pytest.mark.parametrize("is_sparse", [True, False])
def test_bounds_do_not_make_an_edge_of_a_gauge_or_of_an_unused_parameter(is_sparse):
    def residuals(p):
        return steps(np.array(p, float)[:-1])

    fit = lsq.least_squares(residuals, np.zeros(N + 1), bounds=(-1, 1), sparse=is_sparse)
    assert np.isinf(fit.stderr).all()
    assert "edge" not in fit.reason
