import gc
import os
import signal
from time import monotonic

import numpy as np
import pytest
from scipy import integrate, optimize

import lsqlearn as lsq

X = np.linspace(0.1, 8, 80)
NOISE = np.random.default_rng(0).normal(0, 0.03, len(X))


class Counted:
    """The model on plain floats."""

    def __init__(self, model):
        self.model, self.points = model, []

    def __call__(self, x, *params):
        self.points.append(tuple(map(float, params)))
        return self.model(x, *self.points[-1])


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def peak(x, a, centre, width, c):
    return a * np.exp(-(((x - centre) / width) ** 2)) + c


def reaction(t, amount, first, second, floor=lambda u: u):
    def rates(u, _):
        return [-first * floor(u[0]), first * u[0] - second * u[1]]

    return integrate.odeint(rates, [amount, 0.0], t)[:, 1]


CASES = {
    "decay": (decay, X, [3, 0.7, 0.5], [2, 1, 0.3], {}),
    "a start of zero": (decay, X, [3, 0.7, 0.5], [0, 1, 0], {}),
    "a floor of zero": (decay, X, [3, 0.7, 0], [2, 1, 0.3], {}),
    "a huge floor": (decay, X, [3, 0.7, 1e5], [2, 1, 1e5], {}),
    "tiny units": (decay, 1e-9 * X, [3, 7e8, 0.5], [2, 1e9, 0.3], {}),
    "unix time": (peak, X + 1.8e9, [3, 1.8e9 + 4, 1, 1], [2, 1.8e9 + 4.4, 1.3, 0.8], {}),
    "on a bound": (decay, X, [3, 0.7, 0.5], [2, 0.5, 0.3], {"bounds": (0, [9, 0.6, 9])}),
    "weights": (decay, X, [3, 0.7, 0.5], [2, 1, 0.3], {"sigma": 10 ** (X / 4)}),
    "correlations": (decay, X, [3, 0.7, 0.5], [2, 1, 0.3], {"sigma": 0.5 ** abs(X - X[:, None])}),
    "dogleg": (peak, X, [3, 4, 1, 1], [2, 4.4, 1.3, 0.8], {"method": "dogleg"}),
    "a loss": (decay, X, [3, 0.7, 0.5], [2, 1, 0.3], {"loss": "huber"}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_that_of_exact_derivatives(name):
    model, x, truth, p0, options = CASES[name]
    y, counted = model(x, *truth) + NOISE, Counted(model)
    exact, fit = (lsq.curve_fit(f, x, y, p0, **options) for f in (model, counted))
    assert (exact.derivatives, fit.derivatives) == ("traced", "finite differences")
    assert (np.abs(fit.params - exact.params) <= 1e-4 * exact.stderr + 3e-16 * exact.params).all()
    np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=1e-5)
    lower, upper = options.get("bounds", (-np.inf, np.inf))
    assert (np.clip(counted.points, lower, upper) == counted.points).all()


def test_a_smooth_model_takes_few_calls_and_none_twice():
    counted = Counted(decay)
    fit = lsq.curve_fit(counted, X, decay(X, 3, 0.7, 0.5) + NOISE, [2, 1, 0.3])
    assert len(set(counted.points)) == len(counted.points) <= 4 * len(fit.history["cost"]) + 3


def test_a_solver_is_called_no_more_than_by_scipy_unless_digits_are_asked_for():
    def solved(t, a, j, k):
        t = t - t[0]
        return a * j / (k - j) * (np.exp(-j * t) - np.exp(-k * t))

    def model(t, *params):
        calls.append(params)
        return reaction(t, *params, floor=lambda u: max(u, 0.0))  # its rates cannot be traced

    y, p0, counts = solved(X, 3, 1.2, 0.3) + NOISE, [2.2, 1.5, 0.4], []
    for fitter in (optimize.curve_fit, lambda *a: lsq.curve_fit(*a, tolerance=1e-9), lsq.curve_fit):
        calls = []
        fit = fitter(model, X, y, p0)
        counts.append(len(calls))
    assert counts[2] <= counts[0] < counts[1]
    exact = lsq.curve_fit(solved, X, y, p0)
    assert (np.abs(fit.params - exact.params) < 1e-3 * exact.stderr).all()
    np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=1e-3)


def kinetics(time, u, first, second):
    source, product = u
    return np.array([-first * source, first * source - second * product + 0.1 * np.sin(time)])


TIGHT = {"rtol": 1e-9, "atol": 1e-11}
SOLVED = {
    "closure": lambda t, a, j, k: reaction(t, a, j, k) + 0.1 * k,
    "args": lambda t, a, j, k: integrate.odeint(kinetics, (a, 0), t, (j, k), tfirst=True),
    "stiff": lambda t, a, j, k: integrate.odeint(
        lambda u, _: [-j * u[0], j * u[0] - 1e5 * u[1], 1e5 * u[1] - k * u[2]], [1, 0, 0], t
    )[:, 2] * a,
    "solve_ivp": lambda t, a, j, k: integrate.solve_ivp(
        kinetics, (0, 8), [a, 0], t_eval=t, args=(j, k), **TIGHT
    ).y,
}  # fmt: skip


@pytest.mark.parametrize("name", SOLVED)
def test_the_differences_of_a_differential_equation_come_from_one_solution(name):
    def model(t, a, j, k):
        calls.append(a)
        return solved(t, a, j, k)

    calls, solved = [], SOLVED[name]
    curves = solved(X, 3, 1.2, 0.3)
    y = curves + np.random.default_rng(0).normal(0, 0.03, curves.shape)
    fit = lsq.curve_fit(model, X, y, [2.2, 1.5, 0.4], sigma=1 + np.abs(y))
    assert sum(isinstance(a, float) for a in calls) <= len(fit.history["cost"]) + 1
    plain = lsq.curve_fit(Counted(SOLVED[name]), X, y, fit.params, sigma=1 + np.abs(y))
    assert (np.abs(fit.params - plain.params) < 1e-3 * plain.stderr).all()
    np.testing.assert_allclose(fit.stderr, plain.stderr, rtol=1e-3)


def test_an_ensemble_that_is_not_the_model_is_dropped():
    def model(t, a, j, k):
        return reaction(t, a, j, k if isinstance(k, float) else 2 * k)

    y = reaction(X, 3, 1.2, 0.3) + NOISE
    fit, plain = (lsq.curve_fit(f, X, y, [2.2, 1.5, 0.4]) for f in (model, reaction))
    np.testing.assert_allclose(fit.params, plain.params, rtol=1e-5)


@pytest.mark.parametrize(
    "blunt", [np.float32, lambda y: np.round(y, 4), lambda y: y + 1e-5 * np.sin(1e17 * y)]
)
def test_a_blunt_model_fails_the_test_of_smoothness_and_is_still_fitted(blunt):
    y = decay(X, 3, 0.7, 0.5) + NOISE
    exact = lsq.curve_fit(decay, X, y, [2, 1, 0.3])
    fit = lsq.curve_fit(Counted(lambda *a: blunt(decay(*a))), X, y, [2, 1, 0.3])
    assert (np.abs(fit.params - exact.params) < 0.2 * exact.stderr).all()
    np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=0.02)


@pytest.mark.parametrize("tolerance", [None, 1e-5])
def test_the_bias_of_a_forward_difference_does_not_pass_for_information(tolerance):
    model = Counted(lambda x, a, j, k: decay(x, a, j + k, 0))
    fit = lsq.curve_fit(model, X, decay(X, 3, 0.7, 0) + NOISE, [2, 0.2, 0.8], tolerance=tolerance)
    assert np.isinf(fit.stderr).tolist() == [False, True, True]


@pytest.mark.parametrize("p0", [[2, 1, 0.3], None])
@pytest.mark.parametrize("call", [2, 5, 14, 20])
def test_an_interrupt_in_the_model_comes_through_the_compiled_loop_at_once(call, p0):
    def model(x, a, k, c):
        calls.append(float(a))
        if len(calls) == call * (1 if p0 else 50):
            raise KeyboardInterrupt
        return decay(x, a, k, c)

    calls = []
    with pytest.raises(KeyboardInterrupt):
        lsq.curve_fit(model, X, decay(X, 3, 0.7, 0.5) + NOISE, p0)
    assert len(calls) <= call * (1 if p0 else 50) + (0 if p0 else 4)


@pytest.mark.skipif(os.name == "nt", reason="it has no interval timer")
def test_ctrl_c_is_not_lost_wherever_it_strikes(request):
    """An alarm stands for Ctrl-C. A thread that sent it could strike inside its own `start`."""
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGALRM, before))
    model, y = Counted(decay), decay(X, 3, 0.7, 0.5) + NOISE
    lsq.curve_fit(model, X, y, [2, 1, 0.3])
    gc.collect()  # Python drops an interrupt that strikes in a finaliser
    for delay in np.linspace(0.002, 0.004, 20):
        deadline = monotonic() + 5
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, delay)
            while monotonic() < deadline:
                lsq.curve_fit(model, X, y, [2, 1, 0.3])


def test_a_first_move_that_is_only_error_makes_no_runaway():
    def watson(p):
        p, t = np.polynomial.Polynomial(np.array(p, float)), np.arange(1, 30) / 29
        return np.r_[p.deriv()(t) - p(t) ** 2 - 1, p.coef[0], p.coef[1] - p.coef[0] ** 2 - 1]

    fit = lsq.least_squares(watson, np.zeros(12), method="gauss-newton")
    assert 2 * fit.cost == pytest.approx(4.72238e-10, rel=1e-5)  # Moré, Garbow and Hillstrom


def test_an_error_late_in_the_fit_is_named():
    def model(x, a, k, c):
        return decay(x, a, k, c) if a < 2.5 else {}["missing"]

    with pytest.raises(ValueError, match=r"raised KeyError at a=.*missing"):
        lsq.curve_fit(model, X, decay(X, 3, 0.7, 0.5) + NOISE, [2, 1, 0.3])
