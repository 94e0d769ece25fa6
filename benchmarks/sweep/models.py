"""Curve fits, by what the model is made of: special functions, filters, solvers and plain loops.

Each starts a fifth to a third away from the truth, on data with 2% noise. The peer is SciPy's
`curve_fit` with MINPACK's Levenberg-Marquardt, which is its fastest method on all of them.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, interpolate, ndimage, optimize, signal, special, stats

import lsqlearn as lsq
from benchmarks.sweep.job import Job

SIZES, FEWER = (30, 200, 10_000), (30, 200, 2000)
WINDOW = np.exp(-0.5 * np.linspace(-3, 3, 21) ** 2) / 8.35
KNOTS = np.linspace(-2, 12, 400)
TEMPLATE = np.exp(-((KNOTS - 4) ** 2)) + 0.5 / (1 + (KNOTS - 6.5) ** 2)
ORDERS = np.arange(8) * np.pi / 10
SPLINE = interpolate.CubicSpline(KNOTS, TEMPLATE)


class Model(NamedTuple):
    """x runs from 0.05 to 10. ``start`` is for parameters that must begin nearer than usual."""

    function: Callable[..., Any]
    truth: Any
    sizes: tuple[int, ...] = SIZES
    start: Any = None
    jac: Callable[..., Any] | None = None
    slack: float = 1e-4


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


def decay_jacobian(t, height, rate, floor):
    shape = np.exp(-rate * t)
    return np.column_stack([shape, -height * t * shape, np.ones(len(t))])


def voigt(x, area, centre, sigma, gamma):
    return area * special.voigt_profile(x - centre, sigma, gamma)


def faddeeva(x, area, centre, sigma, gamma):
    z = (x - centre + 1j * gamma) / (sigma * np.sqrt(2))
    return area * np.real(special.wofz(z)) / (sigma * np.sqrt(2 * np.pi))


def lifetime(t, height, rate, floor):
    response = np.exp(-0.5 * ((t - 2) / 0.4) ** 2) * (t[1] - t[0])
    return np.convolve(height * np.exp(-rate * t), response)[: len(t)] + floor


def peaks(x, *params):
    y = np.zeros_like(x)
    for height, centre, width in zip(params[::3], params[1::3], params[2::3], strict=True):
        y += height * np.exp(-0.5 * ((x - centre) / width) ** 2)
    return y


def some_peaks(function: Callable[..., Any], count: int, sizes: tuple[int, ...], *rest) -> Model:
    spacing, rng = 10 / count, np.random.default_rng(count)
    centres = spacing * (np.arange(count) + 0.5)
    truth = np.c_[rng.uniform(1, 3, count), centres, spacing * rng.uniform(0.15, 0.3, count)]
    start = np.c_[np.full(count, 2.0), centres + spacing * rng.normal(0, 0.08, count)]
    start = np.c_[start, np.full(count, spacing / 4)]
    return Model(
        function, np.r_[truth.ravel(), rest], sizes, np.r_[start.ravel(), np.zeros(len(rest))]
    )


def tailed_peak(x, area, centre, width, rate):
    exponent = rate / 2 * (2 * centre + rate * width**2 - 2 * x)
    argument = (centre + rate * width**2 - x) / (np.sqrt(2) * width)
    return area * rate / 2 * np.exp(exponent) * special.erfc(argument)


def two_regimes(x, height, rate, slope):
    y, early = np.zeros_like(x), x < 4
    y[early] = height * (1 - np.exp(-rate * x[early]))
    y[~early] = height * (1 - np.exp(-4 * rate)) + slope * (x[~early] - 4)
    return y


def hinge(x, knee, level, before, after):
    pieces = [lambda x: level + before * (x - knee), lambda x: level + after * (x - knee)]
    return np.piecewise(x, [x < knee], pieces)


def oscillator(t, height, frequency, damping):
    if damping < 1:
        wave = np.cos(frequency * np.sqrt(1 - damping**2) * t)
    else:
        wave = np.cosh(frequency * np.sqrt(damping**2 - 1) * t)
    return height * np.exp(-damping * frequency * t) * wave


def epidemic(t, infection, recovery, first):
    def rates(u, _):
        return [-infection * u[0] * u[1], (infection * u[0] - recovery) * u[1]]

    return integrate.odeint(rates, [1 - first, first], t)[:, 1]


def reaction(t, amount, first, second):
    def rates(u, _, first, second):
        return [-first * u[0], first * u[0] - second * u[1]]

    return integrate.odeint(rates, [amount, 0.0], t, args=(first, second))[:, 1]


def growth(t, rate, capacity, first):
    def rates(_, u):
        return rate * u * (1 - u / capacity)

    return integrate.solve_ivp(rates, (0, t[-1]), [first], t_eval=t, rtol=1e-6, atol=1e-9).y[0]


def debye(t, height, temperature):
    def integral(end):
        return integrate.quad(lambda u: u**3 / math.expm1(u), 0, end)[0] / end**3

    return height * np.array([integral(temperature / each) for each in t + 0.5])


TRACED = {
    "voigt_profile": Model(voigt, [3, 5, 0.6, 0.4], start=[2.2, 5.3, 0.8, 0.3]),
    "Voigt by wofz": Model(faddeeva, [3, 5, 0.6, 0.4], start=[2.2, 5.3, 0.8, 0.3]),
    "np.convolve with a window": Model(
        lambda t, *p: np.convolve(decay(t, *p), WINDOW, "same"), [3, 0.7, 0.5]
    ),
    "np.convolve with a whole response": Model(lifetime, [3, 0.7, 0.5], FEWER),
    "signal.fftconvolve": Model(
        lambda t, *p: signal.fftconvolve(decay(t, *p), WINDOW, "same"), [3, 0.7, 0.5]
    ),
    "ndimage.gaussian_filter1d": Model(
        lambda t, *p: ndimage.gaussian_filter1d(decay(t, *p), 3), [3, 0.7, 0.5]
    ),
    "3 peaks": some_peaks(peaks, 3, SIZES),
    "12 peaks": some_peaks(peaks, 12, (200, 5000)),
    "erf": Model(lambda x, a, c, w, b: a * special.erf((x - c) / w) + b, [2, 4, 1.5, 1]),
    "erfc, a tailed peak": Model(tailed_peak, [3, 3, 0.7, 0.8]),
    "erfcx": Model(lambda t, a, k: a * special.erfcx(k * np.sqrt(t)), [3, 0.8]),
    "gammaln": Model(
        lambda k, n, mu: n * np.exp(k * np.log(mu) - mu - special.gammaln(k + 1)), [100, 4]
    ),
    "j1, an Airy disc": Model(
        lambda x, a, k, b: a * (2 * special.j1(k * x) / (k * x)) ** 2 + b, [3, 1.1, 0.2]
    ),
    "kv": Model(lambda x, a, k: a * (k * x) ** 1.5 * special.kv(1.5, k * x), [2, 0.6]),
    "airy": Model(
        lambda x, a, c, w: a * special.airy((c - x) / w)[0] ** 2, [3, 4, 3], start=[2, 4.3, 2.8]
    ),
    "lambertw": Model(
        lambda t, s, km, v: km * special.lambertw(s / km * np.exp((s - v * t) / km)).real,
        [5, 2, 1.2],
    ),
    "norm.pdf": Model(lambda x, a, c, w: a * stats.norm.pdf(x, c, w), [3, 4, 1.2]),
    "norm.cdf": Model(lambda x, c, w: stats.norm.cdf(x, c, w), [4, 1.2]),
    "lognorm.sf": Model(lambda x, s, scale: stats.lognorm.sf(x, s, scale=scale), [0.6, 3]),
    "gamma.pdf": Model(lambda x, a, k, scale: a * stats.gamma.pdf(x, k, scale=scale), [3, 3, 1.1]),
    "skewnorm.pdf": Model(lambda x, a, s, c, w: a * stats.skewnorm.pdf(x, s, c, w), [3, 3, 2, 2]),
    "t.pdf": Model(lambda x, a, df, c, w: a * stats.t.pdf(x, df, c, w), [3, 2.5, 4, 1.2]),
    "np.interp of a template": Model(
        lambda x, a, shift, b: a * np.interp(x - shift, KNOTS, TEMPLATE) + b,
        [3, 0.8, 0.5],
        slack=1e-3,
    ),
    "a spline": Model(lambda x, a, shift, b: a * SPLINE(x - shift) + b, [3, 0.8, 0.5]),
    "gammainc": Model(lambda t, a, k, r: a * special.gammainc(k, r * t), [3, 2.5, 0.8]),
    "a basis matrix": Model(
        lambda x, *c: np.exp(np.cos(np.outer(x, ORDERS)) @ np.array(c)), 1 / np.arange(1, 9)
    ),
    "np.piecewise": Model(hinge, [4, 3, 0.7, -0.4]),
    "assignment by mask": Model(two_regimes, [3, 0.9, -0.2]),
    "a branch": Model(oscillator, [3, 1.2, 0.25]),
    "math.exp of a parameter": Model(
        lambda t, a, k, c: decay(t, a, math.exp(k), c), [3, -0.4, 0.5]
    ),
    "a loop of math.exp": Model(
        lambda t, a, k, c: [a * math.exp(-k * each) + c for each in t], [3, 0.7, 0.5], FEWER
    ),
    "np.vectorize": Model(
        np.vectorize(lambda x, a, c, w: a * math.exp(-(((x - c) / w) ** 2))), [3, 4, 1.5], FEWER
    ),
    "a jac": Model(decay, [3, 0.7, 0.5], jac=decay_jacobian),
}
UNTRACED = {
    "odeint, an epidemic": Model(epidemic, [2, 0.5, 0.02], (30, 200)),
    "odeint, a reaction": Model(reaction, [3, 1.2, 0.3], (30, 200)),
    "solve_ivp": Model(growth, [1.1, 5, 0.2], (30, 200), slack=1e-3),
    "quad": Model(debye, [9, 8], (30,)),
    "100 parameters by finite differences": some_peaks(
        lambda x, *p: peaks(x, *map(float, p[:-1])) + p[-1], 33, (1000,), 0.3
    ),
    "a cheap model that cannot be traced": Model(
        lambda t, a, k, c: decay(t, a, float(k), c), [3, 0.7, 0.5]
    ),
}


def problem(model: Model, m: int, seed: int = 0) -> tuple[Any, Any, list[float]]:
    rng, x = np.random.default_rng([m, seed]), np.linspace(0.05, 10, m)
    curve, n = np.asarray(model.function(x, *model.truth)), len(model.truth)
    start = model.truth * (1 + rng.choice([-1, 1], n) * rng.uniform(1 / 5, 1 / 3, n))
    y = curve + rng.normal(0, 0.02 * np.ptp(curve), m)
    return x, y, list(map(float, start if model.start is None else model.start))


def job(name: str, model: Model, m: int) -> Job:
    arguments = model.function, *problem(model, m)

    def ours() -> Any:
        fit = lsq.curve_fit(*arguments, jac=model.jac)
        return (fit.params, fit.stderr)[0]

    def scipy() -> Any:
        return optimize.curve_fit(*arguments, jac=model.jac)[0]

    return Job(f"curve_fit, {name}", f"{m:,} points", ours, {"SciPy": scipy}, model.slack)


def jobs() -> Iterator[Job]:
    for name, model in (TRACED | UNTRACED).items():
        yield from (job(name, model, m) for m in model.sizes)
