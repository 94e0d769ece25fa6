import pickle
from functools import partial

import numba
import numpy as np
import pytest
import scipy
from numpy.polynomial import Chebyshev
from numpy.polynomial.legendre import legval
from scipy import interpolate, ndimage, signal, stats
from scipy.stats import norm

import lsqlearn as lsq
from lsqlearn.autodiff.distributions import FAMILIES
from lsqlearn.autodiff.tape import trace
from tests.autodiff.test_tape import THETA, evaluate, five_point

X = np.linspace(0.1, 3, 240)
WINDOW = np.array([1.0, 4.0, 2.0, 3.0])
density, spline = norm.pdf, interpolate.CubicSpline(X[::9], np.sin(X[::9]))


def assert_traced(function, theta=THETA):
    values, J = evaluate(trace(function, 3, as_vector=False), theta)
    np.testing.assert_allclose(values, np.ravel(function(theta)), rtol=1e-12, atol=1e-15)
    finite = np.isfinite(values)
    expected = five_point(lambda p: np.ravel(function(p))[finite], theta)
    np.testing.assert_allclose(J[:, finite], expected, rtol=1e-7, atol=1e-9)


def decay(p):
    return p[0] * np.exp(-p[1] * X) + p[2]


def by_mask(p):
    y = np.zeros_like(X)
    y[X < 1] = p[0] * X[X < 1]
    y[X >= 1] += np.exp(p[1] * X[X >= 1]) * p[2]
    return y


def by_entry(p):
    r = np.empty(3)
    r[0], r[1:] = 10 * (p[1] - p[0] ** 2), [1 - p[0], p[2]]
    return r


def peak(x, centre, width):
    return norm.pdf(x, centre, width)


class Spectrum:
    def at(self, p):
        return sum(peak(X, centre, p[2]) for centre in p[:2])


FUNCTIONS = {
    "mask": by_mask,
    "entries": by_entry,
    "rows": lambda p: np.array([decay(p), X * p[0]]) + np.asarray(p[1] * X),
    "mask after a density": lambda p: peak(X, p[0], p[1]) + by_mask(p),
    "r_": lambda p: np.r_[decay(p), 0, p[1], [1, p[2]]],
    "c_": lambda p: np.c_[decay(p), X] * np.full(2, p[0]),
    "piecewise": lambda p: np.piecewise(X, [X < 1], [p[0], p[1] * p[2]]),
    "method of a helper": Spectrum().at,
    "partial": partial(lambda x, p: p[0] * density(x, p[1], p[2]), X),
    "frozen": lambda p: scipy.stats.gamma(2 + p[0], scale=p[2]).pdf(X) * norm.cdf(0.3) * p[1],
    **{
        f"{f.__name__}, {mode}": lambda p, f=f, mode=mode: f(decay(p), WINDOW * p[0], mode)
        for f in (signal.convolve, signal.fftconvolve)
        for mode in ("full", "same", "valid")
    },
    "spline": lambda p: spline(1.7 * p[0] * X - p[1]) * p[2] + spline(1.0) + spline.x[0],
    "basis": lambda p: np.vander(X, 3) @ np.array([p[0], p[1] ** 2, p[2]]),
    "short first": lambda p: signal.convolve(WINDOW, decay(p), mode="same"),
    **{
        mode: lambda p, mode=mode: ndimage.convolve1d(decay(p), WINDOW * p[1], mode=mode, cval=2)
        for mode in ("reflect", "mirror", "nearest", "wrap", "constant")
    },
    "chebval": lambda p: np.polynomial.chebyshev.chebval(X / 3, [p[0], 2.0, p[1] * p[2]]),
    "legval of a moving x": lambda p: legval(p[0] * X, [1.0, 2.0, 3.0]) + legval(X - p[1], p),
    "Polynomial": lambda p: np.polynomial.Polynomial(p)(X) + np.polynomial.Polynomial([1, 2])(X),
    "Chebyshev on a domain": lambda p: Chebyshev(p[1:], domain=[0, 3])(X * p[0]),
    "rearranged lists": lambda p: np.reshape(p, (3, 1)) * np.transpose([p, p]),
    "full_like": lambda p: np.full_like(X, p[0]) ** p[1],
    "poly1d": lambda p: np.poly1d(p)(X) + np.poly1d([1, 2])(X),
    **{
        f"{f.__name__} of a list": lambda p, f=f: f([decay(p), X, p[0] * X], axis=0) * f([*p, 2])
        for f in (np.sum, np.prod, np.mean, np.max, np.min)
    },
    "blur": lambda p: ndimage.gaussian_filter1d(decay(p), 2.3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_wants_real_arrays_is_traced_through_a_stand_in(name):
    assert_traced(FUNCTIONS[name])
    assert isinstance(norm, stats.rv_continuous)
    assert np.__name__ == "numpy" and type(np) is type(pytest)


KNOTS = np.linspace(0, 1.4, 12) ** 2
TABLE = KNOTS, np.cos(3 * KNOTS)
TEMPLATES = {
    "line": interpolate.interp1d(*TABLE, fill_value="extrapolate"),
    "filled": interpolate.interp1d(*TABLE, bounds_error=False, fill_value=(2, 3)),
    "cubic": interpolate.interp1d(*TABLE, "cubic", bounds_error=False, fill_value=0),
    "quadratic": interpolate.interp1d(*TABLE, "quadratic", bounds_error=False),
    "Akima": interpolate.Akima1DInterpolator(*TABLE),
    "B-spline": interpolate.make_interp_spline(*TABLE, k=5),
    "smoothed": interpolate.UnivariateSpline(*TABLE, s=0.01),
    "zeros beyond": interpolate.InterpolatedUnivariateSpline(*TABLE, ext="zeros"),
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_is_scipys_between_its_knots_and_beyond(name):
    template, tck = TEMPLATES[name], interpolate.splrep(*TABLE)
    x = np.linspace(0.01, 3.6, 41)
    assert_traced(lambda p: template(p[0] * x - p[1]) + interpolate.splev(x / p[2] / 2, tck))


@pytest.mark.parametrize(
    "template",
    [
        interpolate.interp1d(*TABLE, "nearest"),
        interpolate.interp1d(*TABLE, "zero"),
        interpolate.make_interp_spline(*TABLE, k=0),
        interpolate.interp1d(*[np.linspace(0, 2, 30_000)] * 2),
        interpolate.interp1d(KNOTS, np.ones((2, 12))),
        interpolate.interp1d(KNOTS, np.ones((2, 12)), "cubic"),
        interpolate.UnivariateSpline(*TABLE, ext="const"),
        interpolate.CubicSpline(*TABLE, extrapolate="periodic"),
    ],
)
def test_a_template_of_another_kind_is_declined(template):
    assert trace(lambda p: template(p[0] * KNOTS), 3, as_vector=False) is None


def test_a_fit_does_not_leave_a_template_that_refuses_to_extrapolate():
    template, x = interpolate.interp1d(*TABLE), np.linspace(0, 1.5, 30)
    fit = lsq.curve_fit(lambda x, shift: template(x + shift), x, template(x + 0.44), [0.1])
    assert fit.derivatives == "traced" and fit["shift"] == pytest.approx(0.44)
    with pytest.raises(ValueError, match="above the interpolation range"):
        lsq.curve_fit(lambda x, shift: template(x + shift), x, template(x), [0.9])


@pytest.mark.parametrize("method", ["pdf", "logpdf", "cdf", "sf"])
@pytest.mark.parametrize("name", ["fatiguelife", "johnsonsu", "pareto", "truncexpon", "uniform"])
def test_other_distributions_are_traced_through_scipys_own_formulas(name, method):
    test_distributions_are_scipys(name, method)


@pytest.mark.parametrize(
    "function",
    [
        lambda k, p: stats.poisson.pmf(k, 3 * p[0]),
        lambda k, p: stats.binom(5, p[1]).pmf(k),
        lambda k, p: stats.nbinom.logpmf(k, 4 * p[2], p[1], loc=1),
        lambda k, p: stats.dlaplace.pmf(k, p[0]),
    ],
)
def test_counts_have_no_probability_between_whole_numbers_or_beyond_their_range(function):
    with np.errstate(all="ignore"):
        assert_traced(lambda p: function(np.r_[-2, 0, 1, 1.5, 2, 5, 9], p))


@pytest.mark.parametrize("method", ["pdf", "logpdf", "cdf", "sf"])
@pytest.mark.parametrize("name", FAMILIES)
def test_distributions_are_scipys(name, method):
    real, x = getattr(stats, name), np.r_[-7, -4, -0.5, 0.6, 1, 2.5, 7, 30]
    is_fixed = name == "t" and not method.endswith("pdf")

    def function(p):
        shapes = [2.1 if is_fixed else 3 * p[0]] * real.numargs
        return getattr(real, method)(x, *shapes, p[1], scale=p[2])

    with np.errstate(all="ignore"):
        assert_traced(function)
        tape = trace(function, 3, as_vector=False)
        for theta in (THETA * [-1, 1, 1], THETA * [1, 1, -1], THETA * [1, 1, 0], [0.7, 1, 1.3]):
            values, _ = evaluate(tape, np.array(theta))
            np.testing.assert_allclose(values, function(theta), rtol=1e-12, atol=1e-15)


def test_no_tracer_is_left_in_what_a_model_keeps():
    def model(p):
        values = peak(X, p[0], p[1])
        return np.convolve(values, kept.setdefault("window", np.ones(3) / 3)) * p[2]

    kept = {}
    assert_traced(model)
    assert type(kept["window"]) is np.ndarray


def test_a_compiled_model_is_traced_unless_its_source_now_means_something_else():
    power = 2
    model = numba.njit(lambda x, a, b: a * x**power + b)
    y = model(X, 2.0, 1.0)
    assert lsq.curve_fit(model, X, y, [1, 0]).derivatives == "traced"
    power = 3  # which the compiled model does not see
    np.testing.assert_allclose(lsq.curve_fit(model, X, y, [1, 0]).params, [2, 1])


def test_a_compiled_loop_is_never_run_by_python():
    @numba.njit
    def model(x, a):
        for _ in range(3):
            x = np.sqrt(x)
        return a * x

    assert lsq.curve_fit(model, X, 2 * X**0.125, [1]).derivatives == "finite differences"


def bell(x, area, centre, width):
    return area * stats.norm.pdf(x, centre, width)


@pytest.mark.parametrize("options", [{}, {"fixed": {"area": 2}}, {"by": X > 1}, {"sigma_x": 0.01}])
def test_a_fit_finds_the_model_behind_any_option(options):
    y = bell(X, 2, 1, 0.5) + np.random.default_rng(0).normal(0, 0.01, len(X))
    fit = lsq.curve_fit(bell, X, y, [2, 1.1, 0.6], sigma=0.01, **options)
    assert fit.derivatives == "traced"
    np.testing.assert_allclose(fit.params[-1], 0.5, rtol=0.02)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).stderr, fit.stderr)
