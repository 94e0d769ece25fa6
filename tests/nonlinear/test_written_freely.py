"""Models with branches, loops, ``math`` and memories of their own."""

import copy
import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from math import log

import numpy as np
import pytest
from scipy import interpolate, optimize, special, stats

import lsqlearn as lsq
from lsqlearn.autodiff.tape import trace

X = np.linspace(0.1, 6, 60)
NOISE = np.random.default_rng(0).normal(0, 0.01, len(X))
RATE = 0.0


def assert_right(fit, model, y, near):
    """Against SciPy, with central differences, on the model as it is."""
    best = optimize.least_squares(
        lambda p: np.array(model(X, *p)) - y, near, "3-point", xtol=1e-14, ftol=1e-14, gtol=1e-14
    )
    variance = 2 * best.cost / (len(X) - len(near))
    stderr = np.sqrt(variance * np.diag(np.linalg.inv(best.jac.T @ best.jac)))
    np.testing.assert_allclose((fit.params - best.x) / stderr, 0, atol=1e-4)
    np.testing.assert_allclose(fit.stderr, stderr, rtol=1e-5)


def decay(x, a, k):
    return a * np.exp(-k * x)


def oscillator(x, a, z):
    wave = np.cos(math.sqrt(1 - z * z) * x) if z < 1 else np.cosh(math.sqrt(z * z - 1) * x)
    return a * np.exp(-z * x) * wave


def refusing(x, a, k):
    if np.any(k > 0.41):
        raise ValueError("too quick")
    return decay(x, a, k)


def appending(x, a, k):
    values = []
    for each in x:
        values.append(a * math.erfc(k * each) + log(each))
    return np.array(values)


def recurrence(x, a, k):
    values, last = [], 0.0
    for each in x:
        values.append(last := k * last + a * math.exp(-k * each))
    return values


def by_position(x, a, k):
    values = np.zeros(len(x))
    for i in range(x.size):
        values[i] = a * math.exp(-k * x[i]) + NOISE[i]
    return values


def enumerated(x, a, k):
    values = np.empty_like(x)
    for i, each in enumerate(x):
        values[i] = sum(a * np.exp(-k * each * j) for j in range(1, 3))
    return values


def euler(x, a, k):
    values = np.full(len(x), a)
    for i in range(len(x)):
        values[i] = values[i - 1] * (1 - k / 10)
    return values


def with_a_spline(x, a, k, template=interpolate.CubicSpline(X, np.cos(X))):  # noqa: B008
    floor = template(0.5) if isinstance(template, interpolate.PPoly) else 0.0
    return [floor + decay(each, a, k) if each > 1 else a for each in x]


def capped(x, a, k):
    values = decay(x, a, k)
    values[values > 1.51] = 1.51
    return values


def by_a_global(x, a, k):
    global RATE
    RATE = math.sin(k)
    return a * stats.norm.pdf(x, 0, 3) + _with_the_rate(x)


def _with_the_rate(x):
    return np.exp(-RATE * x)


class Peak:
    def __call__(self, x, a, k):
        return a * sys.modules[__name__].stats.norm.pdf(x, 2, 1) + stats.norm.sf(x, k)


MODELS = {
    "a branch": (oscillator, [1, 0.5], "traced"),
    "a branch to cross": (oscillator, [1, 1.5], "finite differences"),
    "a refusal": (refusing, [1, 0.05], "traced"),
    "max": (lambda x, a, k: a * np.exp(-x / max(1e-15, 1 / k)), [1, 0.5], "traced"),
    "math": (lambda x, a, k: math.exp(a) * np.exp(-math.atan(k) * x), [1, 0.5], "traced"),
    "a loop": (lambda x, a, k: [a * math.exp(-k * each) for each in x], [1, 0.5], "traced"),
    "a loop of NumPy": (lambda x, a, k: [decay(each, a, k) for each in x], [1, 0.5], "traced"),
    "a long loop over something else": (
        lambda x, a, k: sum(decay(x, a / 40, k * rate) for rate in np.linspace(0.5, 1.5, 40)),
        [1, 0.5],
        "traced",
    ),
    "a long loop that a copy would get wrong": (with_a_spline, [1, 0.5], "traced"),
    "a mask": (capped, [1, 0.5], "traced"),
    "a safe division": (
        lambda x, a, k: np.divide(a, 1 + k * x, out=np.ones(len(x)), where=x > 1),
        [1, 0.5],
        "traced",
    ),
    "appending": (appending, [1, 0.5], "traced"),
    "by position": (by_position, [1, 0.5], "traced"),
    "enumerated": (enumerated, [1, 0.5], "traced"),
    "from the last position": (euler, [1, 0.5], "traced"),
    "a recurrence": (recurrence, [1, 0.5], "finite differences"),
    "a loop over two": (
        lambda x, a, k: [a * math.exp(-k * u) + v for u, v in zip(x, X, strict=False)],
        [1, 0.5],
        "finite differences",
    ),
    "vectorize": (np.vectorize(lambda x, a, k: a * math.exp(-k * x)), [1, 0.5], "traced"),
    "a global": (by_a_global, [1, 0.5], "traced"),
    "a callable": (Peak(), [1, 0.5], "traced"),
    "a start at a special case": (
        lambda x, a, k: a * np.log(x) if k == 0 else a * (x**k - 1) / k,
        [1, 0],
        "finite differences",
    ),
    "the same by np.where": (
        lambda x, a, k: a * np.where(k == 0, np.log(x), (x**k - 1) / k),
        [1, 0],
        "finite differences",
    ),
    "a negative number's complex root": (
        lambda x, a, k: (a * np.exp((np.sqrt(k * k - 1 + 0j) - k) * x)).real,
        [1, 0.5],
        "traced",
    ),
    "the far side of a cut": (
        lambda x, a, k: a * np.sqrt(np.conj(k - 1 - x + 0j)).imag,
        [1, 0.5],
        "traced",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_estimates_and_errors_are_right(name):
    model, p0, derivatives = MODELS[name]
    y = np.array(model(X, 2.0, 0.4)) + NOISE
    fit = lsq.curve_fit(model, X, y, p0)
    assert fit.derivatives == derivatives
    assert_right(fit, model, y, [2, 0.4])


@pytest.mark.parametrize(
    "options",
    [{"loss": "huber"}, {"by": X > 3, "shared": ["z"]}, {"sigma_x": 0.01}, {"fixed": {"a": 2}}],
)
@pytest.mark.parametrize("z", [0.5, 1.5, None])
def test_a_branch_changes_no_answer(options, z):
    y, p0 = oscillator(X, 2, 0.4) + NOISE, z and [2, z]
    fit = lsq.curve_fit(oscillator, X, y, p0, sigma=0.01, **options)
    plain = lsq.curve_fit(
        lambda x, a, z: a * np.exp(-z * x) * np.cos(np.sqrt(1 - z * z) * x),
        X, y, [2, 0.5], sigma=0.01, **options,
    )  # fmt: skip
    np.testing.assert_allclose(fit.params, plain.params, rtol=1e-5)
    np.testing.assert_allclose(fit.stderr, plain.stderr, rtol=1e-3)


def test_a_loop_by_position_leaves_the_users_arrays_alone():
    def model(x, a, k):
        values = np.zeros(len(x))
        for i in range(len(x)):
            gain = gains[i]
            gain *= 2
            values[i] += gain * a * math.exp(-k * x[i])
        return values

    gains = np.full(len(X), 0.5)
    y = decay(X, 2, 0.4) + NOISE
    fit = lsq.curve_fit(model, X, y, [1, 0.5])
    assert fit.derivatives == "traced" and (gains == 0.5).all()
    assert_right(fit, decay, y, [2, 0.4])


def test_a_wrong_guess_at_a_loop_is_not_believed_on_a_bound_where_it_is_right():
    def lagged(x, a, k):
        values, last = [], 1.0
        for each in x:
            values.append(a * math.exp(-each) + k * last)
            last = math.sin(3 * each) - 0.3
        return values

    y = np.array(lagged(X, 2, 0.4)) + NOISE
    assert_right(lsq.curve_fit(lagged, X, y, [1, 0.5], bounds={"k": (0, 5)}), lagged, y, [2, 0.4])


def floor_at_zero(values):
    values[values < 0] = 0


@pytest.mark.parametrize(
    "clip",
    [
        floor_at_zero,
        lambda y: floor_at_zero(y[20:]),
        lambda y: floor_at_zero(y.ravel()),
        lambda y: floor_at_zero(y.reshape(2, -1)),
        lambda y: floor_at_zero(np.asarray(y)),
        lambda y: np.multiply(y, 0, out=y, where=y < 0),
        lambda y: np.maximum(y, 0, out=y),
    ],
)
def test_writing_in_place_counts_though_only_one_curve_of_many_needs_it(clip):
    def model(x, a, k):
        clip(values := a - k * x)
        return values

    truth = np.array([[2, 0.1], [2, 0.6], [2, 0.2]])
    fits = lsq.curve_fit_many(model, X, [model(X, *p) for p in truth], [2, 0.15])
    np.testing.assert_allclose(fits.params, truth, rtol=1e-7)


def test_a_branch_that_the_fit_never_takes_is_never_run():
    def model(x, a, k):
        if k < 0:
            complaints.append(k)
        return decay(x, a, k)

    complaints = []
    assert lsq.curve_fit(model, X, decay(X, 2, 0.4) + NOISE, [1, 0.5]).derivatives == "traced"
    assert complaints == []


def test_what_a_model_logs_acts_as_numbers():
    def model(x, a, k):
        log.append((a, k, np.convolve(decay(x, a, k), [1, 2.0], "same")[3:].sum()))
        return decay(x, a, k)

    log = []
    lsq.curve_fit(model, X, decay(X, 2, 0.4) + NOISE, [1, 0.5])
    model(X, 1.0, 0.5)
    np.testing.assert_allclose(np.array(log[0]), log[-1])
    assert (f"{log[0][1]:.2f}", float(log[0][0] + 1), max(log[0][:2]) == 1) == ("0.50", 2, True)


@pytest.mark.parametrize("p0", [[1, 0.5], None])
def test_a_model_that_remembers_is_not_spoiled(p0):
    def model(x, a, k):
        if kept["k"] != k:
            kept.update(k=k, shape=np.exp(-k * x))
        part = np.zeros(len(x))
        part[:] = a * kept["shape"]
        buffer = kept.setdefault("buffer", np.empty(len(x)))
        buffer[:] = part
        return buffer

    kept, y = {"k": -1.0}, decay(X, 2, 0.4) + NOISE
    for _ in range(3):
        fit = lsq.curve_fit(model, X, y, p0)
        assert_right(fit, decay, y, [2, 0.4])
        assert_right(lsq.curve_fit(model, X, y, fit.params), decay, y, [2, 0.4])
    for k in np.linspace(0, 1, 30):
        np.testing.assert_allclose(np.array(model(X, 2.0, k)), decay(X, 2, k))


def test_a_cache_is_never_filled_with_tracers():
    def model(x, a, k):
        if kept.get("key") != (a, k):
            kept.update(key=(a, k), spectrum=a / (k + 1j * x))
        return np.fft.ifft(kept["spectrum"]).real

    kept = {}
    y = model(X, 2.0, 0.4) + NOISE
    assert_right(lsq.curve_fit(model, X, y, [1, 0.5]), model, y, [2, 0.4])


def test_nearly_dependent_columns_do_not_use_up_the_iterations():
    x = np.linspace(0, 1, 300)
    y = np.polyval(np.ones(13), x) + np.random.default_rng(1).normal(0, 1e-4, len(x))
    fit = lsq.curve_fit(lambda x, *p: np.polyval(np.array(p, float), x), x, y, np.full(13, 1.05))
    params = np.polyfit(x, y, 12)
    np.testing.assert_allclose((fit.params - params) / fit.stderr, 0, atol=0.01)
    inverse = np.linalg.pinv(np.vander(x, 13))
    stderr = np.linalg.norm(inverse, axis=1) * np.std(fit.residuals, ddof=13)
    np.testing.assert_allclose(fit.stderr, stderr, rtol=1e-3)


@pytest.mark.parametrize("order", [-2, -1, 0, 1, 2])
@pytest.mark.parametrize(
    ("function", "slope"), [(special.jv, special.jvp), (special.iv, special.ivp)]
)
def test_the_slope_of_a_bessel_function_at_zero(function, slope, order):
    J = np.empty((1, 2))
    trace(lambda p: function(order, p[0] + np.arange(2)), 1, as_vector=False).jacobian(
        np.zeros(1), J
    )
    np.testing.assert_allclose(J[0], slope(order, np.arange(2)), atol=1e-14)


def test_a_jac_that_shares_the_models_work_is_given_numbers():
    def model(x, a, k):
        kept["shape"] = np.exp(-k * x)
        return a * kept["shape"]

    def jac(x, a, k):
        assert type(kept["shape"]) is np.ndarray
        return np.c_[kept["shape"], -a * x * kept["shape"]]

    kept, y = {}, decay(X, 2, 0.4) + NOISE
    fit = lsq.curve_fit(model, X, y, [1, 0.5], jac=jac)
    assert fit.derivatives == "user"
    assert_right(fit, decay, y, [2, 0.4])


def test_math_of_a_whole_array_is_still_an_error():
    with pytest.raises(ValueError, match=r"TypeError.*np\.exp"):
        lsq.curve_fit(lambda x, a, k: a * math.exp(-k * x), X, decay(X, 2, 0.4), [1, 0.5])


@pytest.mark.parametrize("model", [oscillator, appending, recurrence])
def test_fits_on_threads_agree_and_can_be_copied(model):
    def fitted(a):
        return lsq.curve_fit(model, X, np.array(model(X, a, 0.4)) + NOISE, [1, 0.5])

    heights = np.linspace(1, 3, 12)
    with ThreadPoolExecutor(4) as pool:
        for a, fit in zip(heights, pool.map(fitted, heights), strict=True):
            np.testing.assert_array_equal(fit.params, fitted(a).params)
    for twin in (copy.deepcopy(fit), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(twin.stderr, fit.stderr)
        np.testing.assert_array_equal(twin.predict(X), fit.predict(X))
