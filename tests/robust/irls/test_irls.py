import tracemalloc
from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.robust import norms

import lsqlearn as lsq
from lsqlearn import datasets
from tests.linear.high_precision import plane, with_ones
from tests.robust.awkward import masked_cluster

LOSSES = ("huber", "cauchy", "tukey", "geman-mcclure")


class Rational(norms.RobustNorm):
    """The weight (1 + (z/c)²)^−power: Cauchy's for a power of 1, and Geman-McClure's for 2."""

    def __init__(self, c, power):
        self.c, self.power = c, power

    def rho(self, z):
        u = (z / self.c) ** 2
        return self.c**2 / 2 * (np.log1p(u) if self.power == 1 else u / (1 + u))

    def weights(self, z):
        return (1 + (z / self.c) ** 2) ** -self.power

    def psi(self, z):
        return z * self.weights(z)

    def psi_deriv(self, z):
        return self.weights(z) * (1 - 2 * self.power * z**2 / (self.c**2 + z**2))


NORMS = {
    "huber": norms.HuberT(),
    "cauchy": Rational(2.385, 1),
    "tukey": norms.TukeyBiweight(),
    "geman-mcclure": Rational(3.787, 2),
}


def spoiled(seed, rows=80, columns=3):
    """A plane whose first eighth of rows is far too high."""
    X, y = plane(seed, rows, columns)
    y[: rows // 8] += 25
    return X, y


def peer(X, y, norm):
    return sm.RLM(y, with_ones(X), norm).fit(conv="coefs", tol=1e-11, maxiter=500)


def assert_same_fit(fit, expected, rtol=1e-6):
    assert_allclose(fit.params, expected.params, rtol=rtol)
    assert_allclose(fit.scale, expected.scale, rtol=rtol)
    assert_allclose(fit.problem._replace(cov="classical").solve().stderr, expected.bse, rtol=rtol)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_statsmodels(loss, seed):
    X, y = spoiled(seed)
    fit, expected = lsq.irls(X, y, loss=loss), peer(X, y, NORMS[loss])
    assert_same_fit(fit, expected)
    assert_allclose(fit.robust_weights, expected.weights, atol=1e-6)
    assert_allclose(fit.residuals, -expected.resid, atol=1e-6)
    assert_allclose(fit.cost, NORMS[loss].rho(expected.sresid).sum() * fit.scale**2, rtol=1e-6)
    assert not fit.inliers[:10].any()
    assert fit.inliers[10:].mean() > 0.9


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_agrees_with_statsmodels_on_stack_loss(loss):
    table = datasets.stack_loss()
    assert_same_fit(lsq.irls(table.X, table.y, loss=loss), peer(table.X, table.y, NORMS[loss]))


@pytest.mark.parametrize("shape", [(70_000, 15), (900, 110)], ids=str)
def test_agrees_with_statsmodels_on_long_and_wide_designs(shape):
    X, y = spoiled(3, *shape)
    assert_same_fit(lsq.irls(X, y), peer(X, y, norms.HuberT()))


def test_another_tuning_constant_and_a_loss_of_ones_own():
    X, y = spoiled(4)
    assert_same_fit(lsq.irls(X, y, loss=lsq.Loss("huber", 2)), peer(X, y, norms.HuberT(2)))
    own = lsq.irls(X, y, loss=lambda u: np.log(1 + (u / 3) ** 2))
    assert_same_fit(own, peer(X, y, Rational(3, 1)), rtol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_history_is_the_textbook_iteration(loss):
    X, y = spoiled(5)
    A, w = with_ones(X), np.ones(len(y))
    for row in lsq.irls(X, y, loss=loss, start="least-squares").history:
        theta = np.linalg.solve(A.T * w @ A, A.T * w @ y)
        r = A @ theta - y
        scale = np.median(np.abs(r)) / 0.6744897501960817
        w = NORMS[loss].weights(r / scale)
        assert_allclose(row["params"], theta, rtol=1e-10)
        assert row["scale"] == pytest.approx(scale, rel=1e-10)


@pytest.mark.parametrize("loss", LOSSES)
def test_at_a_given_scale_the_cost_only_falls(loss):
    X, y = spoiled(6)
    fit = lsq.irls(X, y, loss=loss, scale=0.8, start=[1, 1, 1, 4])
    assert_allclose(fit.history.params[0], [1, 1, 1, 4])
    assert_array_equal(fit.history.scale, 0.8)
    assert (np.diff(fit.history.cost) < 1e-11).all()
    assert_allclose(with_ones(X).T @ NORMS[loss].psi(fit.residuals / 0.8), 0, atol=1e-6)


def test_a_huge_scale_gives_least_squares():
    X, y = spoiled(6)
    assert_allclose(lsq.irls(X, y, loss="tukey", scale=1e12).params, lsq.ols(X, y).params)


def small_problem(seed):
    """Few rows, with heavy tails, gross outliers, or whole numbers that tie."""
    rng = np.random.default_rng(seed)
    columns = rng.integers(1, 5)
    shape = rng.integers(columns + 2, 25), columns
    X, noise = rng.normal(size=shape), rng.standard_t(1 + seed % 7, shape[0])
    if seed % 4 == 0:
        X, noise = rng.integers(0, 4, shape), np.round(noise / 2)
    if seed % 4 == 1:
        noise += 20 * (rng.random(shape[0]) < 0.3)
    return X, X @ rng.integers(-2, 3, columns) + noise


@pytest.mark.parametrize(("loss", "problems"), [("huber", 1200), *[(k, 300) for k in LOSSES[1:]]])
def test_small_samples_always_settle_on_a_fixed_point(loss, problems):
    searched = jumps = 0
    for seed in range(problems):
        X, y = small_problem(seed)
        A = with_ones(X)
        if np.linalg.matrix_rank(A) < A.shape[1]:
            continue
        fit = lsq.irls(X, y, loss=loss)
        r = A @ fit.params - y
        searched += len(fit.history) > 52
        jumps += "cross" in fit.reason
        if not any(word in fit.reason for word in ("cross", "Ties", "share", "groups")):
            spent = A.shape[1] * (loss != "huber" and len(y) < 5 * A.shape[1])
            assert np.median(np.sort(np.abs(r))[spent:]) == pytest.approx(
                0.67448975 * fit.scale, 1e-5, 1e-12
            )
        if fit.scale > 0 and "groups" not in fit.reason:
            assert_allclose(A.T @ NORMS[loss].psi(r / fit.scale), 0, atol=1e-5)
    assert searched > 0
    assert jumps <= 2


@pytest.mark.parametrize("loss", [*LOSSES, lambda u: np.sqrt(1 + u**2)])
def test_an_exact_majority_has_zero_scale(loss):
    x = np.arange(20.0)
    y = 3 * x - 11
    y[[4, 13]] += [70, -45]
    fit = lsq.irls(x, y, loss=loss)
    assert_array_equal(fit.params, [3, -11])
    assert fit.scale == fit.cost == 0
    assert_array_equal(np.flatnonzero(~fit.inliers), [4, 13])
    assert_array_equal(fit.robust_weights, fit.inliers)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("level", [0.0, 0.1, -3e200])
def test_a_constant_response_is_an_exact_fit(loss, level):
    fit = lsq.irls(plane(7)[0], np.full(30, level), loss=loss)
    assert_array_equal(fit.params, [0, 0, 0, level])
    assert fit.scale == 0
    assert fit.inliers.all()


def test_noise_just_above_rounding_is_not_called_exact():
    X, y = plane(8, rows=60)
    exact = X @ [1, 2, 3] + 5
    fit = lsq.irls(X, exact + 1e-13 * (y - exact))
    assert fit.scale == pytest.approx(1e-13 * lsq.irls(X, y).scale, rel=0.1, abs=0)


def test_an_exact_fit_that_any_data_allow_has_unknown_errors():
    fit = lsq.irls(*plane(9, rows=4))
    assert np.isinf(fit.stderr).all()
    assert "noise is unknown" in fit.reason


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("y_unit", [1e-150, 1e9, 1e150])
def test_units_and_row_order_do_not_matter(loss, y_unit):
    X, y = spoiled(10)
    units, order = np.array([1e-100, 7, 1e120]), np.random.default_rng(0).permutation(len(y))
    plain, fit = lsq.irls(X, y, loss=loss), lsq.irls(X[order] * units, y[order] * y_unit, loss=loss)
    back = np.append(units, 1) / y_unit
    assert_allclose(fit.params * back, plain.params, rtol=1e-8)
    assert_allclose(fit.stderr * back, plain.stderr, rtol=1e-6)
    assert_array_equal(fit.inliers, plain.inliers[order])


@pytest.mark.parametrize("loss", LOSSES)
def test_millisecond_timestamps_are_as_good_as_any_origin(loss):
    X, y = (np.round(1000 * each) for each in spoiled(11))
    plain, moved = lsq.irls(X, y, loss=loss), lsq.irls(X + 1.8e12, y + 1e13, loss=loss)
    assert_allclose(moved.params[:-1], plain.params[:-1], rtol=1e-8)
    assert_allclose(moved.residuals, plain.residuals, atol=1e-4)


def test_weights_are_inverse_variances():
    X, y = spoiled(12)
    sigma = np.random.default_rng(0).uniform(0.01, 0.05, len(y))
    fit = lsq.irls(X, y, weights=sigma**-2)
    whitened = sm.RLM(y / sigma, with_ones(X) / sigma[:, None]).fit(conv="coefs", tol=1e-11)
    assert_same_fit(fit, whitened)
    assert_allclose(fit.residuals, fit.predict(X) - y, atol=1e-12)


def test_rows_of_weight_zero_are_left_out():
    X, y = spoiled(13)
    fit, fewer = lsq.irls(X, y, weights=np.arange(80) < 50), lsq.irls(X[:50], y[:50])
    assert_allclose([fit.params, fit.stderr], [fewer.params, fewer.stderr])
    assert_array_equal(fit.inliers, np.append(fewer.inliers, [False] * 30))


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_it_does_not_matter_how_far_an_outlier_is(loss):
    X, y = spoiled(14)
    far = np.where(np.arange(80) < 10, 1e37, y)
    assert_allclose(lsq.irls(X, far, loss=loss).params, lsq.irls(X, y, loss=loss).params, rtol=1e-7)


@pytest.mark.parametrize("distance", [15, 1e20])
def test_the_robust_start_resists_leverage_where_least_squares_does_not(distance):
    X, y = plane(15, rows=100)
    X[:25, 2] += distance
    fit, clean = lsq.irls(X, y, loss="tukey"), lsq.ols(X[25:], y[25:])
    assert (np.abs(fit.params - clean.params) < clean.stderr).all()
    assert_allclose(fit.stderr, clean.stderr, rtol=0.3)  # the rejected rows lend no precision
    assert abs(lsq.irls(X, y, loss="tukey", start="least-squares").params[2]) < 0.5


def test_the_robust_start_resists_many_outliers_on_one_side():
    X, y = plane(16, rows=300)
    y[:120] += np.linspace(30, 60, 120)
    assert_allclose(lsq.irls(X, y, loss="tukey").params, [1, 2, 3, 5], atol=0.3)


def test_the_robust_start_finds_the_known_outliers_in_classic_data():
    table = datasets.hawkins_bradu_kass()
    assert_array_equal(np.flatnonzero(~lsq.irls(table.X, table.y, loss="tukey").inliers), range(10))
    stars = datasets.cyg_ob1()
    assert not lsq.irls(stars.X, stars.y, loss="tukey").inliers[stars.X[:, 0] < 3.6].any()


def test_the_robust_start_finds_a_masked_cluster_among_twenty_rows():
    X, y = masked_cluster(0)
    assert_array_equal(np.flatnonzero(lsq.irls(X, y, loss="tukey").robust_weights == 0), range(4))
    assert lsq.irls(X, y, loss="tukey", start="least-squares").robust_weights[:4].all()


def test_the_robust_start_rejects_a_code_for_missing_data():
    x = np.linspace(0, 1, 200)
    y = np.where(np.arange(200) % 5 < 2, 0, 10 + 20 * x + np.random.default_rng(0).normal(size=200))
    assert_allclose(lsq.irls(x, y, loss="tukey").params, [20, 10], atol=0.8)


def test_the_slope_of_engels_curve_has_the_error_that_resampling_gives():
    table, rng = datasets.engel(), np.random.default_rng(0)
    draws = rng.integers(len(table.y), size=(200, len(table.y)))
    for fit in (lsq.irls, partial(lsq.irls, loss="tukey"), lsq.robust_fit):
        resampled = np.std([fit(table.X[rows], table.y[rows]).params[0] for rows in draws])
        assert fit(table.X, table.y).stderr[0] == pytest.approx(resampled, rel=0.25)
    assert lsq.irls(table.X, table.y, cov="classical").stderr[0] < resampled / 2


def test_a_fit_can_be_made_again_with_a_change():
    X, y = spoiled(24)
    fit = lsq.irls(X, y, loss="cauchy")
    assert_allclose(fit.problem.refit(y=2 * y).params, 2 * fit.params)
    assert_allclose(
        fit.problem.refit(weights=np.arange(80) < 60).params,
        lsq.irls(X[:60], y[:60], loss="cauchy").params,
    )
    held, rest = (
        fit.problem.refit(fixed={"x1": 2.5}),
        lsq.irls(X[:, ::2], y - 2.5 * X[:, 1], loss="cauchy"),
    )
    assert_allclose(held.params, np.insert(rest.params, 1, 2.5))
    assert_allclose(
        held.confidence_intervals(), np.insert(rest.confidence_intervals(), 1, 2.5, axis=0)
    )


def test_standard_errors_are_those_of_the_x_that_was_fitted():
    X, y = spoiled(25)
    expected, fit = lsq.irls(X, y).stderr, lsq.irls(X, y)
    X[:] = 0
    assert_array_equal(fit.stderr, expected)
    X, y = spoiled(25, 110_000, 10)
    fit = lsq.irls(X, y)
    X[5] += 1
    with pytest.raises(ValueError, match="X has changed"):
        print(fit.stderr)


def test_a_rare_category_is_fitted_and_not_rejected():
    X, y = spoiled(17)
    rare = np.arange(80) >= 76
    fit = lsq.irls(np.column_stack([rare, X]), y + 1e4 * rare, loss="tukey")
    assert fit.params[0] == pytest.approx(1e4, abs=2)


def test_a_category_whose_rows_are_all_rejected_is_undetermined():
    X, y = plane(18, rows=60)
    y[:2] += [100, -100]
    fit = lsq.irls(np.column_stack([np.arange(60) < 2, X]), y, loss="tukey", start="least-squares")
    assert_array_equal(np.isinf(fit.stderr), [True, False, False, False, False])


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_intervals_cover_95_percent(loss):
    rng = np.random.default_rng(19)
    hits = []
    for _ in range(400):
        x = rng.normal(size=60)
        noise = rng.normal(size=60) * np.where(rng.random(60) < 0.1, 15, 1)
        lower, upper = lsq.irls(x, 2 * x + 1 + noise, loss=loss).confidence_intervals().T
        hits.append((lower < [2, 1]) & (upper > [2, 1]))
    assert 0.93 < np.mean(hits) < 0.985


def test_an_unfinished_fit_raises_unless_it_is_asked_for():
    X, y = spoiled(20)
    with pytest.raises(lsq.ConvergenceError, match="max_iterations"):
        lsq.irls(X, y, max_iterations=2)
    fit = lsq.irls(X, y, max_iterations=2, strict=False)
    assert not fit.converged
    assert_allclose(fit.history.params, lsq.irls(X, y).history.params[:3], rtol=1e-13)
    assert_allclose(fit.residuals, fit.predict(X) - y, atol=1e-12)


@pytest.mark.parametrize(("loss", "scale"), [("tukey", 1e-6), ("huber", 1e-100)])
def test_a_scale_too_small_to_fit_with_is_not_convergence(loss, scale):
    with pytest.raises(lsq.ConvergenceError, match="Give a larger"):
        lsq.irls(*spoiled(21), loss=loss, scale=scale)


def test_memory_stays_below_one_copy_of_x():
    X, y = spoiled(22, 100_000, 20)
    lsq.irls(X[:200], y[:200])
    tracemalloc.start()
    lsq.irls(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


@pytest.mark.parametrize(
    "option",
    [
        {"loss": "l3"},
        {"cov": "HC3"},
        {"scale": 0},
        {"start": "median"},
        {"start": [1, 2]},
        {"tolerance": -1},
    ],
    ids=str,
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} "):
        lsq.irls(*spoiled(23), **option)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "tukey"},
        {"loss": "cauchy", "start": "least-squares", "cov": "classical"},
        {"weights": np.linspace(0.1, 50, 60), "intercept": False},
        {"weights": np.arange(60) % 7, "scale": 2.0},
    ],
)
def test_the_compiled_fit_is_that_of_the_general_loop(options, monkeypatch):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(60, 3)) * [1e-4, 1, 1e5] + [0, -3, 1e5]
    y = X @ [1e4, 1, 1e-5] + rng.standard_t(2, 60) - 4
    compiled = lsq.irls(X, y, **options)
    monkeypatch.setattr("lsqlearn.robust.irls.irls.MOST_ENTRIES", 0)
    general = lsq.irls(X, y, **options)
    assert compiled.reason == general.reason
    assert_array_equal(compiled.inliers, general.inliers)
    for field in ("params", "stderr", "residuals", "robust_weights", "cost", "scale"):
        assert_allclose(getattr(compiled, field), getattr(general, field), rtol=1e-8)
    for column in ("params", "cost", "scale"):
        assert_allclose(compiled.history[column], general.history[column], rtol=1e-9)


@pytest.mark.parametrize("loss", ["huber", "tukey"])
@pytest.mark.parametrize("code", [1e300, -1.7e308])
def test_a_code_near_the_largest_float_is_an_outlier_like_any_other(code, loss):
    X, y = spoiled(5)
    y[0] = np.copysign(1e6, code)
    usual = lsq.irls(X, y, loss=loss)
    y[0] = code
    found = lsq.irls(X, y, loss=loss)
    assert_allclose(found.params, usual.params, rtol=1e-6)
    assert_allclose(found.stderr, usual.stderr, rtol=1e-4)
