"""The functions of ``scipy.special`` that can be traced, each with its derivative.

The values are SciPy's own. So are the derivatives, by the identities that the functions satisfy.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.complex_pairs import RULES, Pair
from lsqlearn.autodiff.loops import LOOPS, Loop
from lsqlearn.autodiff.rules import PARTIALS
from lsqlearn.autodiff.tracer import UFUNCS, Tracer, Untraceable, binary
from lsqlearn.autodiff.vocabulary import chain, choose

ROOT_2, ROOT_PI = math.sqrt(2), math.sqrt(math.pi)
# Beyond this |z|, the slope of the Faddeeva function is all cancellation, and a series takes over.
FAR = 30.0

Function = Callable[..., Any]


def _operation(name: str, types: str, partials: Any, part: int = 0, constants: Any = ()) -> int:
    operation = max(LOOPS) + 1
    LOOPS[operation] = Loop("scipy.special._ufuncs", name, types, part, constants)
    PARTIALS[operation] = partials
    return operation


def of_one(name: str, *slopes: Function) -> Function:
    """A function of x. For each of its results y, there is a ``slope(x, y)``."""
    operations = [
        _operation(name, "d->" + "d" * len(slopes), (lambda a, b, y, f=slope: f(a, y),), part)
        for part, slope in enumerate(slopes)
    ]

    def traced(x: Tracer) -> Any:
        results = tuple(binary(operation, x, x) for operation in operations)
        return results if len(results) > 1 else results[0]

    UFUNCS[name] = traced
    return traced


def of_order(name: str, slope: Function) -> Function:
    """A function of an order v, which must not be fitted, and of x, with ``slope(v, x, y)``."""
    operation = _operation(name, "dd->d", (lambda v, x, y: math.nan, slope))

    def traced(v: Tracer, x: Tracer) -> Tracer:
        if v.value is None:
            raise Untraceable(f"a parameter in the first argument of {name}")
        return binary(operation, v, x)

    UFUNCS[name] = traced
    return lambda v, x: binary(operation, x.graph.lift(v), x)


# Error functions


def _far_slope(u: Any) -> Any:
    """With u = 1/z², the slope of the Faddeeva function is −i/√π times this."""
    return u * (1 + u * (3 / 2 + u * (15 / 4 + u * (105 / 8 + u * (945 / 16)))))


def _bell(x: Any) -> Any:
    return 2 / ROOT_PI * np.exp(-(x * x))


erf = of_one("erf", lambda x, y: _bell(x))
erfc = of_one("erfc", lambda x, y: -_bell(x))
erfcx = of_one(
    "erfcx",
    lambda x, y: choose(x > FAR, _far_slope(-1 / (x * x)) / ROOT_PI, 2 * x * y - 2 / ROOT_PI),
)
of_one("dawsn", lambda x, y: choose(abs(x) > FAR, _far_slope(1 / (x * x)) / -2, 1 - 2 * x * y))
of_one("erfi", lambda x, y: 2 / ROOT_PI * np.exp(x * x))
of_one("erfinv", lambda x, y: 1 / _bell(y))
of_one("erfcinv", lambda x, y: -1 / _bell(y))
of_one("ndtr", lambda x, y: np.exp(-0.5 * x * x) / (ROOT_2 * ROOT_PI))
of_one("ndtri", lambda x, y: np.exp(0.5 * y * y) * (ROOT_2 * ROOT_PI))
of_one("log_ndtr", lambda x, y: ROOT_2 / ROOT_PI / erfcx(x / -ROOT_2))


def wofz(a: Any, b: Any) -> Pair:
    graph = (a if type(a) is Tracer else b).graph
    a, b = graph.lift(a), graph.lift(b)
    return Pair(binary(_WOFZ_REAL, a, b), binary(_WOFZ_IMAGINARY, a, b))


def _wofz_slope(a: Any, b: Any) -> Pair:
    z, aa, bb = Pair(a, b), a * a, b * b
    near = -2 * (z * wofz(a, b)) + 2j / ROOT_PI
    reciprocal = z.conjugate() * (1 / (aa + bb))
    far = _far_slope(reciprocal * reciprocal) * (-1j / ROOT_PI)
    # Below the real axis there is a further term, 2·exp(−z²), which must have died away.
    is_far = aa + (1 - 2 * (b < 0)) * bb > FAR**2
    return Pair(choose(is_far, far.a, near.a), choose(is_far, far.b, near.b))


_WOFZ_REAL = _operation(
    "wofz", "D->D", (lambda a, b, y: _wofz_slope(a, b).a, lambda a, b, y: -_wofz_slope(a, b).b)
)
_WOFZ_IMAGINARY = _operation(
    "wofz", "D->D", (lambda a, b, y: _wofz_slope(a, b).b, lambda a, b, y: _wofz_slope(a, b).a), 1
)


def voigt_profile(x: Any, sigma: Any, gamma: Any) -> Any:
    # A σ of zero leaves the Lorentzian, and so does one that is lost in rounding.
    scale = 1 / (ROOT_2 * choose(sigma == 0.0, 1e-9 * abs(gamma), sigma))
    return binary(_WOFZ_REAL, x * scale, gamma * scale) * (scale / ROOT_PI)


UFUNCS.update(wofz=lambda x: wofz(x, 0.0), voigt_profile=voigt_profile)
RULES.update(wofz=lambda z: wofz(z.a, z.b), erfcx=lambda z: wofz(-z.b, z.a))

# Gamma functions

zeta: Function = of_order("_zeta", lambda s, x, y: -s * zeta(s + 1.0, x))
psi = of_one("psi", lambda x, y: zeta(2.0, x))
gammaln = of_one("gammaln", lambda x, y: psi(x))
of_one("loggamma", lambda x, y: psi(x))
of_one("gamma", lambda x, y: y * psi(x))


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(chain(a - 1.0, np.log(x)) - x - gammaln(a))


def _by_shape(a: Any, x: Any, lower: Any, upper: Any) -> Any:
    """∂/∂a of the lower tail, from the tail that the operation takes."""
    rate = np.log(x) - psi(a) + binary(op.GAMMA_SHAPE, a, x)
    return chain(choose(x < a + 1 + 3 * np.minimum(a, 2.0), lower, -upper), rate)


def _of_two(name: str, first: Function, second: Function) -> Function:
    operation = _operation(name, "dd->d", (first, second))
    UFUNCS[name] = lambda a, b: binary(operation, a, b)
    return UFUNCS[name]


_of_two("gammainc", lambda a, x, y: _by_shape(a, x, y, 1 - y), lambda a, x, y: _gamma_density(a, x))
_of_two(
    "gammaincc", lambda a, x, y: -_by_shape(a, x, 1 - y, y), lambda a, x, y: -_gamma_density(a, x)
)
# Only Newton's term has need of these, and it falls back on Gauss-Newton where it is not finite.
PARTIALS[op.GAMMA_SHAPE] = (lambda a, x, y: math.nan,) * 2
_of_two(
    "beta", lambda a, b, y: y * (psi(a) - psi(a + b)), lambda a, b, y: y * (psi(b) - psi(a + b))
)
_of_two("poch", lambda a, b, y: y * (psi(a + b) - psi(a)), lambda a, b, y: y * psi(a + b))
betaln = _of_two("betaln", lambda a, b, y: psi(a) - psi(a + b), lambda a, b, y: psi(b) - psi(a + b))
_of_two(
    "owens_t",
    lambda h, a, y: np.exp(-0.5 * h * h) * erf(a * h / ROOT_2) / (-2 * ROOT_2 * ROOT_PI),
    lambda h, a, y: np.exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a)),
)
of_order(
    "stdtr",
    lambda v, x, y: (
        np.exp(-(v + 1) / 2 * np.log1p(x * x / v) - betaln(v / 2, x.graph.lift(0.5))) / np.sqrt(v)
    ),
)

# Bessel functions and their kin


def _over(v: Any, x: Any, y: Any, sign: Any = 1.0) -> Any:
    """v·y/x for a Bessel function y of order v, with its limit at x = 0. There y′ = ±½ or 0."""
    return choose(x == 0.0, v * sign * (v * v == 1.0) / 2, v * y / x)


j0 = of_one("j0", lambda x, y: -j1(x))
j1: Function = of_one("j1", lambda x, y: j0(x) - _over(1.0, x, y))
y0 = of_one("y0", lambda x, y: -y1(x))
y1: Function = of_one("y1", lambda x, y: y0(x) - y / x)
i0 = of_one("i0", lambda x, y: i1(x))
i1: Function = of_one("i1", lambda x, y: i0(x) - _over(1.0, x, y))
k0 = of_one("k0", lambda x, y: -k1(x))
k1: Function = of_one("k1", lambda x, y: -k0(x) - y / x)
i0e = of_one("i0e", lambda x, y: i1e(x) - np.sign(x) * y)
i1e: Function = of_one("i1e", lambda x, y: i0e(x) - np.sign(x) * y - _over(1.0, x, y))
k0e = of_one("k0e", lambda x, y: y - k1e(x))
k1e: Function = of_one("k1e", lambda x, y: y - k0e(x) - y / x)
jv: Function = of_order("jv", lambda v, x, y: _over(v, x, y, v) - jv(v + 1.0, x))
yv: Function = of_order("yv", lambda v, x, y: v * y / x - yv(v + 1.0, x))
iv: Function = of_order("iv", lambda v, x, y: _over(v, x, y) + iv(v + 1.0, x))
kv: Function = of_order("kv", lambda v, x, y: -v * y / x - kv(v - 1.0, x))
ive: Function = of_order("ive", lambda v, x, y: _over(v, x, y) + ive(v + 1.0, x) - np.sign(x) * y)
kve: Function = of_order("kve", lambda v, x, y: y - v * y / x - kve(v - 1.0, x))
airy: Function = of_one(
    "airy",
    lambda x, y: airy(x)[1],
    lambda x, y: x * airy(x)[0],
    lambda x, y: airy(x)[3],
    lambda x, y: x * airy(x)[2],
)

# Integrals and inverses

of_one("exp1", lambda x, y: -np.exp(-x) / x)
of_one("expi", lambda x, y: np.exp(x) / x)
of_one("sici", lambda x, y: np.sinc(x / math.pi), lambda x, y: np.cos(x) / x)
of_one(
    "fresnel", lambda x, y: np.sin(math.pi / 2 * x * x), lambda x, y: np.cos(math.pi / 2 * x * x)
)
expit: Function = of_one("expit", lambda x, y: y * expit(-x))
of_one("log_expit", lambda x, y: expit(-x))
of_one("logit", lambda x, y: 1 / (x * (1 - x)))
of_one("wrightomega", lambda x, y: y / (1 + y))


def _lambert(a: Any, b: Any) -> Pair:
    return Pair(binary(_LAMBERT_REAL, a, b), binary(_LAMBERT_IMAGINARY, a, b))


def _lambert_slope(a: Any, b: Any) -> Pair:
    w = _lambert(a, b)
    return np.exp(-w) / (1 + w)


def lambertw(z: Tracer, branch: Tracer, tolerance: Tracer) -> Pair:
    if branch.value is None or np.any(branch.value):
        raise Untraceable("lambertw, off its principal branch")
    return _lambert(z, z.graph.lift(0.0))


# The branch is the integer 0, which has the bits of 0.0.
_LAMBERT = "_lambertw", "Dld->D"
_LAMBERT_REAL = _operation(*_LAMBERT, (lambda a, b, y: _lambert_slope(a, b).a,), 0, (0.0, 1e-8))
_LAMBERT_IMAGINARY = _operation(
    *_LAMBERT, (lambda a, b, y: _lambert_slope(a, b).b,), 1, (0.0, 1e-8)
)
UFUNCS.update(
    _lambertw=lambertw,
    xlogy=lambda a, b: chain(a, np.log(b)),
    xlog1py=lambda a, b: chain(a, np.log1p(b)),
)
