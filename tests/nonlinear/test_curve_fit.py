import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import lsqlearn as lsq
from lsqlearn.nonlinear.steps.methods import METHODS
from tests.nonlinear.models import as_written, decay, decay_data, peak, untraceable

both_ways = pytest.mark.parametrize("form", [as_written, untraceable])
START = [1.0, 1.0, 0.0]
BACKGROUND = 0.0


def scipy_fit(model, x, y, p0, **options):
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "method": "trf", "jac": "3-point"}
    return optimize.curve_fit(model, x, y, p0, **tight, **options)


def decay_jacobian(x, a, k, c):
    return np.column_stack([np.exp(-k * x), -a * x * np.exp(-k * x), np.ones_like(x)])


@both_ways
@pytest.mark.parametrize("method", METHODS)
def test_every_method_agrees_with_scipy(method, form):
    x, y = decay_data()
    params, cov = scipy_fit(decay, x, y, START)
    fit = lsq.curve_fit(form(decay), x, y, START, method=method)
    assert fit.derivatives == ("traced" if form is as_written else "finite differences")
    np.testing.assert_allclose(fit.params, params, rtol=1e-7)
    np.testing.assert_allclose(fit.cov, cov, rtol=1e-5)
    np.testing.assert_allclose(fit.residuals, decay(x, *fit.params) - y, atol=1e-14)
    assert fit.cost == pytest.approx(fit.residuals @ fit.residuals / 2, rel=1e-12)


@both_ways
@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("correlated", [False, True])
def test_sigma_means_what_it_means_in_scipy(correlated, absolute, form):
    x, y = decay_data()
    sigma = 0.02 + 0.03 * x
    if correlated:
        sigma = np.outer(sigma, sigma) * np.exp(-5 * np.abs(x[:, None] - x))
    params, cov = scipy_fit(decay, x, y, START, sigma=sigma, absolute_sigma=absolute)
    fit = lsq.curve_fit(form(decay), x, y, START, sigma=sigma, absolute_sigma=absolute)
    np.testing.assert_allclose(fit.params, params, rtol=1e-7)
    np.testing.assert_allclose(fit.cov, cov, rtol=1e-5)


@both_ways
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(6))
def test_bounds_agree_with_scipy_and_are_never_crossed(seed, method, form):
    rng = np.random.default_rng(seed)
    x, y = decay_data(seed)
    lower = np.array([3.0, 1.2, 0.5]) * rng.uniform(0.3, 1.2, 3)
    upper = lower * rng.uniform(1.1, 2.5, 3)
    start = np.where(rng.random(3) < 0.5, lower, upper)
    fit = lsq.curve_fit(form(decay), x, y, start, bounds=(lower, upper), method=method)
    expected, _ = scipy_fit(decay, x, y, (lower + upper) / 2, bounds=(lower, upper))
    np.testing.assert_allclose(fit.params, expected, rtol=1e-6)
    assert ((lower <= fit.history.params) & (fit.history.params <= upper)).all()


@both_ways
def test_equal_bounds_fix_a_parameter(form):
    x, y = decay_data()
    bounds = ([-np.inf, -np.inf, 0.4], [np.inf, np.inf, 0.4])
    fit = lsq.curve_fit(form(decay), x, y, [1, 1, 0.4], bounds=bounds)
    params, cov = scipy_fit(lambda x, a, k: decay(x, a, k, 0.4), x, y, [1, 1])
    np.testing.assert_allclose(fit.params, [*params, 0.4], rtol=1e-7)
    np.testing.assert_allclose(fit.stderr, [*np.sqrt(np.diag(cov)), 0], rtol=1e-5)


def test_a_changed_global_is_fitted_afresh(monkeypatch):
    def model(x, a, k):
        return a * np.exp(-k * x) + BACKGROUND

    x = np.linspace(0, 5, 20)
    for background in (0.0, 7.0):
        monkeypatch.setitem(globals(), "BACKGROUND", background)
        fit = lsq.curve_fit(model, x, decay(x, 3, 1.2, background), [1, 1])
        assert fit.derivatives == "traced"
        np.testing.assert_allclose(fit.params, [3, 1.2], rtol=1e-12)


def test_a_model_that_misleads_the_tracer_is_found_out():
    def model(x, a, k, c):
        y = a * np.exp(-k * x)
        view = y[:]
        view += c  # changes y in NumPy, and not on a tape
        return y

    x, y = decay_data()
    fit = lsq.curve_fit(model, x, y, START)
    assert fit.derivatives == "finite differences"
    np.testing.assert_allclose(fit.params, lsq.curve_fit(decay, x, y, START).params, rtol=1e-8)


@both_ways
def test_a_model_may_overwrite_its_x_and_reuse_its_result(form):
    def model(x, a, k, c):
        x *= -1
        return a * np.exp(k * x) + c

    def recycling(x, *params):
        result[:] = form(model)(x, *params)
        return result

    x, y = decay_data()
    before, result = x.copy(), np.empty(len(x))
    for function in (form(model), recycling):
        fit = lsq.curve_fit(function, x, y, START)
        np.testing.assert_allclose(fit.params, scipy_fit(decay, x, y, START)[0], rtol=1e-7)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda u, v: (u, v), lambda x: x),
        (lambda u, v: [list(u), list(v)], lambda x: x),
        (lambda u, v: np.column_stack([u, v]), lambda x: x.T),
        (lambda u, v: {"u": u, "v": v}, lambda x: (x["u"], x["v"])),
        (lambda u, v: pd.DataFrame({"u": u, "v": v}), lambda x: (x.u, x["v"])),
    ],
)
def test_several_input_variables(pack, unpack):
    def model(x, a, b):
        u, v = unpack(x)
        return a * u**b / v

    u, v = np.random.default_rng(0).uniform(1, 3, (2, 30))
    fit = lsq.curve_fit(model, pack(u, v), 2 * u**1.5 / v, [1, 1])
    assert fit.derivatives == "traced"
    np.testing.assert_allclose(fit.params, [2, 1.5], rtol=1e-12)
    np.testing.assert_allclose(fit.predict(pack([4.0], [2.0])), [8.0], rtol=1e-12)


def test_an_image_is_fitted_on_an_open_grid():
    def spot(grid, a, u0, v0):
        return a * np.exp(-((grid[0] - u0) ** 2) - (grid[1] - v0) ** 2)

    grid = np.linspace(-2, 2, 9)[:, None], np.linspace(-2, 2, 11)[None, :]
    fit = lsq.curve_fit(spot, grid, spot(grid, 2, 0.3, -0.4), {"u0": 0, "v0": 0, "a": 1})
    assert (fit["a"], fit["u0"], fit["v0"]) == pytest.approx((2, 0.3, -0.4), rel=1e-12)


@both_ways
@pytest.mark.parametrize("masked", ["x", "y"])
def test_masked_rows_are_left_out(masked, form):
    x, y = decay_data()
    hidden = np.arange(len(x)) % 5 == 0
    data = {"x": x, "y": y}
    data[masked] = np.ma.masked_invalid(np.where(hidden, np.nan, data[masked]))
    fit = lsq.curve_fit(form(decay), data["x"], data["y"], START)
    params, cov = scipy_fit(decay, x[~hidden], y[~hidden], START)
    np.testing.assert_allclose(fit.params, params, rtol=1e-7)
    np.testing.assert_allclose(fit.cov, cov, rtol=1e-5)
    np.testing.assert_array_equal(np.isnan(fit.residuals), hidden)


@pytest.mark.parametrize("method", ["lm", "newton"])
def test_a_users_jacobian_is_used(method):
    x, y = decay_data()
    fit = lsq.curve_fit(decay, x, y, START, jac=decay_jacobian, sigma=1 + x, method=method)
    assert fit.derivatives == "user"
    np.testing.assert_allclose(fit.params, scipy_fit(decay, x, y, START, sigma=1 + x)[0], 1e-7)


@pytest.mark.parametrize(
    ("jac", "message"),
    [
        (lambda x, *p: decay_jacobian(x, *p) * [1, -1, 1], "At p0.*column for k"),
        (lambda x, a, k, c: decay_jacobian(x, 1.0, k, c), "end of the fit.*column for k"),
        (lambda x, *p: decay_jacobian(x, *p).T, r"shape \(3, 40\)"),
        (lambda x, *p: decay_jacobian(x, *p) * np.nan, "NaN"),
    ],
)
def test_a_wrong_jacobian_is_refused(jac, message):
    with pytest.raises(ValueError, match=message):
        lsq.curve_fit(decay, *decay_data(), START, jac=jac)


def test_a_model_solved_by_an_ode_integrator():
    def solved(x, a, k, c):
        span = (x[0], x[-1])
        return integrate.solve_ivp(lambda t, y: -k * (y - c), span, [a + c], t_eval=x).y[0]

    x, y = decay_data()
    exact, fit = lsq.curve_fit(decay, x, y, START), lsq.curve_fit(solved, x, y, START)
    assert (np.abs(fit.params - exact.params) < 0.1 * exact.stderr).all()
    np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=0.02)


def test_a_model_computed_in_float32():
    x, y = decay_data()
    fit = lsq.curve_fit(lambda x, *p: decay(np.float32(x), *np.float32(p)), x, y, START)
    exact = lsq.curve_fit(decay, x, y, START)
    assert (np.abs(fit.params - exact.params) < 0.01 * exact.stderr).all()
    np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=0.01)


def test_a_domain_error_at_a_trial_step_only_rejects_it():
    x = np.linspace(1, 6, 12)
    model = np.vectorize(lambda x, a, b: a * math.log(x - b))
    fit = lsq.curve_fit(model, x, 2 * np.log(x - 0.99), [1, -3])
    assert np.isnan(fit.history.trial_cost).any()
    np.testing.assert_allclose(fit.params, [2, 0.99], rtol=1e-9)


def test_a_model_that_fails_on_the_way_to_the_minimum_is_quoted():
    def model(x, a, k, c):
        if k > 1.1:
            raise ValueError("rate out of range")
        return decay(x, a, k, c)

    with pytest.raises(lsq.ConvergenceError, match="rate out of range"):
        lsq.curve_fit(model, *decay_data(), START)


@both_ways
@pytest.mark.parametrize(
    ("model", "undetermined"),
    [
        (lambda x, a, b, k, c: decay(x, a * b, k, c), [True, True, False, False]),
        (lambda x, a, b, k, c: decay(x, a, k, c), [False, True, False, False]),
        (lambda x, a, b, k, c: a * np.exp(b - k * x) + c, [True, True, False, False]),
    ],
)
def test_an_undetermined_parameter_has_an_infinite_standard_error(model, undetermined, form):
    x, y = decay_data()
    fit, reduced = lsq.curve_fit(form(model), x, y, [1, 1, 1, 0]), lsq.curve_fit(decay, x, y, START)
    np.testing.assert_array_equal(np.isinf(fit.stderr), undetermined)
    np.testing.assert_allclose(fit.stderr[2:], reduced.stderr[1:], rtol=1e-6)
    np.testing.assert_allclose(fit.confidence_band(x), reduced.confidence_band(x), rtol=1e-6)
    assert "Not determined" in fit.reason


@both_ways
@pytest.mark.parametrize(
    ("model", "truth", "start"),
    [
        (decay, [3e9, 1.2, 5e8], [1, 1, 1]),
        (decay, [3e-9, 1.2, 5e-10], [1, 1, 1]),
        (decay, [3, 1.2, 0.5], [1, -20, 0]),
        (decay, [3, -0.6, 5], [1, 1, 1]),
        (lambda x, v, k: v * x / (k + x), [4e9, 2], [1, 1]),
        (lambda x, a, k, b, j: decay(x, a, k, 0) + decay(x, b, j, 0), [2, 0.3, 3, 4], [1, 1, 1, 1]),
        (lambda x, a, b: a * np.sin(b * x / 5), [2, 1.5], [0, 0]),
        (lambda x, a, b: a * np.sqrt(x + b), [2, 1.5], [1, 0]),
    ],
)
def test_naive_starts_reach_the_minimum(model, truth, start, form):
    x = np.linspace(0, 5, 40)
    y = model(x, *truth) * (1 + 0.002 * np.random.default_rng(0).normal(size=40))
    best = lsq.curve_fit(model, x, y, truth)
    assert lsq.curve_fit(form(model), x, y, start).cost == pytest.approx(best.cost, rel=1e-8)


@both_ways
def test_a_minimum_at_a_kink_is_reached_in_the_other_parameters_too(form):
    x = np.arange(11.0)
    y = 2 * np.abs(x - 5) + 1 + 0.05 * np.cos(3 * x)
    y[5] -= 1  # pulls the vertex onto this point from both sides
    fit = lsq.curve_fit(form(lambda x, a, t, c: a * np.abs(x - t) + c), x, y, [1, 4.2, 0])
    slope, level = np.polyfit(np.abs(x - 5), y, 1)
    np.testing.assert_allclose(fit.params, [slope, 5, level], rtol=1e-4)


@both_ways
def test_parameters_that_run_away_are_not_a_fit(form):
    x = np.linspace(0, 5, 20)
    with pytest.raises(lsq.ConvergenceError):
        lsq.curve_fit(form(decay), x, 9 - x - 0.1 * x**2, START, bounds=([0, 0, -np.inf], np.inf))


def test_a_width_keeps_the_sign_that_it_started_with():
    def model(x, height, centre, width):
        return peak(x, height, centre, width, 0)

    x, rng = np.linspace(-10, 10, 60), np.random.default_rng(0)
    y = peak(x, 2, 1, 0.8, 0) + 0.02 * rng.normal(size=60)
    starts = rng.uniform([0.1, -9, 1], [3, 9, 9], (60, 3))
    fits = [lsq.curve_fit(model, x, y, start, strict=False) for start in starts]
    found = [k for k, fit in enumerate(fits) if fit.cost < 0.02]
    assert any((fits[k].history.params[:, 2] < 0).any() for k in found)
    many = lsq.curve_fit_many(model, x, np.tile(y, (60, 1)), starts)
    best = lsq.curve_fit(model, x, y, [2, 1, 0.8])
    for k in found:
        for params, cov in ((fits[k].params, fits[k].cov), (many.params[k], many.cov[k])):
            np.testing.assert_allclose(params, best.params, rtol=1e-8)
            np.testing.assert_allclose(cov, best.cov, rtol=1e-6, atol=1e-12)


@both_ways
def test_a_rate_with_no_amplitude_is_undetermined_but_a_centre_of_zero_is_not(form):
    x = np.linspace(-2, 2, 21)
    flat = lsq.curve_fit(form(decay), x, np.full(21, 2.0), [1, 1, 1])
    assert np.isinf(flat.stderr[1])
    assert np.isinf(lsq.curve_fit_many(form(decay), x, [np.full(21, 2.0)], [1, 1, 1]).stderr[0, 1])
    centred = lsq.curve_fit(form(peak), x, peak(x, 2, 0, 0.7, 0), [1, 0, 1, 0])
    assert (centred.stderr < 1e-12).all()


def test_a_start_where_nothing_responds_is_not_a_fit():
    with pytest.raises(lsq.ConvergenceError, match="does not respond"):
        lsq.curve_fit(lambda x, a, t: peak(x, a, t, 0.1, 0), *decay_data(), [1, 500], retry=False)


def test_an_unfinished_fit_raises_and_travels_with_the_error():
    with pytest.raises(lsq.ConvergenceError, match="2 iterations") as caught:
        lsq.curve_fit(decay, *decay_data(), START, max_iterations=2)
    fit = pickle.loads(pickle.dumps(caught.value)).fit
    assert not fit.converged
    assert fit.stderr is None
    lenient = lsq.curve_fit(decay, *decay_data(), START, max_iterations=2, strict=False)
    np.testing.assert_array_equal(lenient.params, fit.params)


def test_history_shows_textbook_levenberg_marquardt():
    x, y = decay_data()
    plain = {"scaling": False, "acceleration": False, "mu": 0.01}
    history = lsq.curve_fit(decay, x, y, [1, 6, 0], **plain).history
    assert not history.accepted[:9].all()
    for before, row in zip(history[:8], history[1:9], strict=True):
        J, r = decay_jacobian(x, *before["params"]), decay(x, *before["params"]) - y
        step = np.linalg.solve(J.T @ J + row["mu"] * np.eye(3), -J.T @ r)
        np.testing.assert_allclose(row["step"], step, rtol=1e-8)
        predicted = before["cost"] - np.sum((r + J @ step) ** 2) / 2
        assert row["gain"] == pytest.approx((before["cost"] - row["trial_cost"]) / predicted, 1e-6)
        np.testing.assert_allclose(row["params"], before["params"] + row["accepted"] * step, 1e-8)


def test_newton_needs_fewer_steps_than_gauss_newton_when_residuals_are_large():
    x, y = np.array([1.0, 2.0, 3.0]), np.array([2.0, 4.0, -1.0])
    fits = [
        lsq.curve_fit(lambda x, k: np.exp(k * x), x, y, [1], method=method)
        for method in ("newton", "gauss-newton")
    ]
    np.testing.assert_allclose(fits[0].params, fits[1].params, rtol=1e-8)
    assert 2 * len(fits[0].history) < len(fits[1].history)


def test_a_long_fit_is_the_same_whoever_drives_it(monkeypatch):
    x, y = decay_data()
    compiled = lsq.curve_fit(decay, x, y, [1, 6, 0])
    monkeypatch.setattr("lsqlearn.nonlinear.run.LONGEST_COMPILED_RUN", 0.0)
    driven = lsq.curve_fit(decay, x, y, [1, 6, 0])
    np.testing.assert_allclose(driven.history.params[:8], compiled.history.params[:8], rtol=1e-12)
    np.testing.assert_allclose(driven.params, compiled.params, rtol=1e-11)


@both_ways
@pytest.mark.parametrize("seed", range(8))
def test_units_origin_and_row_order_do_not_matter(seed, form):
    rng = np.random.default_rng(seed)
    x = np.arange(-20, 21) / 4
    y = peak(x, 3, 0.4, 1.1, 1) + 0.1 * rng.normal(size=len(x))
    start = np.array([2, 0, 2, 0.5])
    plain = lsq.curve_fit(peak, x, y, start)
    x_unit, y_unit = 10.0 ** rng.integers(-120, 120, 2)
    units = np.array([y_unit, x_unit, x_unit, y_unit])
    origin, order = np.array([0, 2**20, 0, -1e4]), rng.permutation(len(x))
    moved = ((x + origin[1]) * x_unit)[order], ((y + origin[3]) * y_unit)[order]
    fit = lsq.curve_fit(form(peak), *moved, (start + origin) * units)
    np.testing.assert_allclose(fit.params / units - origin, plain.params, rtol=1e-6)
    np.testing.assert_allclose(fit.stderr / units, plain.stderr, rtol=1e-5)


def test_intervals_and_bands_cover_95_percent():
    truth, at, trials = np.array([3.0, 1.2, 0.5]), np.array([0.2, 4.0]), 1500
    rng, hits = np.random.default_rng(1), np.zeros(7)
    for seed in range(trials):
        fit = lsq.curve_fit(decay, *decay_data(seed, rows=10), truth)
        curve = decay(at, *truth)
        wanted = np.r_[truth, curve, curve + 0.05 * rng.normal(size=2)]
        limits = [fit.confidence_intervals().T, fit.confidence_band(at), fit.prediction_band(at)]
        lower, upper = np.hstack(limits)
        hits += (lower < wanted) & (wanted < upper)
    assert np.abs(hits / trials - 0.95).max() < 4 * stats.binom.std(trials, 0.95) / trials


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"p0": [1, 1]}, r"p0 has length 2.*\(a, k, c\)"),
        ({"p0": {"a": 1, "k": 1, "d": 0}}, "p0 names d, but the parameters are a, k, c"),
        ({"p0": [1, np.nan, 0]}, r"p0\[1\] is NaN"),
        ({"p0": [1, -1000, 0], "retry": False}, "p0.*infinite"),
        ({"model": lambda x, a, k, c: a * np.log(x - k) + c}, "p0.*NaN"),
        ({"model": lambda x, *p: p[0] * x, "p0": None}, "how many"),
        ({"model": lambda x, a, k, c: a * x[1:], "p0": None}, r"shape \(39,\)"),
        ({"model": lambda x, a, k, c: {}["rate"], "p0": None}, "KeyError.*rate"),
        ({"model": lambda x, a: a * np.log(x), "p0": None}, r"not finite anywhere.*\[0\]"),
        ({"fixed": {"d": 0}}, r"fixed names d, but the parameters are a, k, c"),
        ({"fixed": {"c": np.nan}}, r"fixed\['c'\] is NaN"),
        ({"bounds": {"k": 0}}, r"bounds\['k'\] must be a pair"),
        ({"bounds": (2, 5)}, "a = 1, which is outside its bounds"),
        ({"bounds": (5, 0)}, "from 5 down to 0"),
        ({"bounds": [(0, 5)] * 3}, r"pair \(lower, upper\)"),
        ({"bounds": ([0, 0], 5)}, r"bounds\[0\] has length 2"),
        ({"bounds": (0, [5, None, 5])}, "np.inf"),
        ({"sigma": np.arange(40)}, r"sigma\[0\] is 0"),
        ({"sigma": np.ones(39)}, "sigma has shape"),
        ({"sigma": np.ones((40, 40))}, "positive definite"),
        ({"method": "trf"}, "method is 'trf'"),
        ({"loss": "arctan"}, "loss is 'arctan'"),
        ({"delta": 1.0}, "dogleg"),
        ({"model": "a*x"}, "model must be a function"),
        ({"model": lambda x, a, k, c: a * x[1:]}, r"shape \(39,\)"),
        ({"model": lambda x, a, k, c: a * x + x[:, None]}, r"shape \(40, 40\)"),
        ({"model": lambda x, a, k, c: np.sum(a * x)}, r"shape \(\)"),
        ({"model": lambda x, a, k, c: None}, "None"),
        ({"model": lambda x, a, k, c: a * np.exp(1j * x)}, "complex"),
        ({"model": lambda x, a, k, c: a * math.exp(x)}, "TypeError.*np.exp"),
        ({"model": lambda x, a, k, c: {}["rate"]}, "KeyError.*rate"),
    ],
)
def test_bad_arguments_are_named(change, message):
    x, y = decay_data()
    with pytest.raises(ValueError, match=message):
        lsq.curve_fit(**({"model": decay, "x": x, "y": y, "p0": START} | change))
