import pickle
from functools import partial

import numpy as np
import pytest
import scipy
from numpy.polynomial import Chebyshev
from numpy.polynomial.legendre import legval
from scipy import interpolate, ndimage, signal, stats
from scipy.stats import norm

import lsqlearn as lsq
from lsqlearn.autodiff.distributions import BELOW, FAMILIES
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
    "blur": lambda p: ndimage.gaussian_filter1d(decay(p), 2.3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_wants_real_arrays_is_traced_through_a_stand_in(name):
    assert_traced(FUNCTIONS[name])
    assert isinstance(norm, stats.rv_continuous)
    assert np.__name__ == "numpy" and type(np) is type(pytest)


@pytest.mark.parametrize("method", BELOW)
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


def bell(x, area, centre, width):
    return area * stats.norm.pdf(x, centre, width)


@pytest.mark.parametrize("options", [{}, {"fixed": {"area": 2}}, {"by": X > 1}, {"sigma_x": 0.01}])
def test_a_fit_finds_the_model_behind_any_option(options):
    y = bell(X, 2, 1, 0.5) + np.random.default_rng(0).normal(0, 0.01, len(X))
    fit = lsq.curve_fit(bell, X, y, [2, 1.1, 0.6], sigma=0.01, **options)
    assert fit.derivatives == "traced"
    np.testing.assert_allclose(fit.params[-1], 0.5, rtol=0.02)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).stderr, fit.stderr)
