"""The densities of ``scipy.stats``, written so that they can be traced."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lsqlearn.autodiff.tracer import Untraceable
from lsqlearn.autodiff.vocabulary import choose

LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


class Family(NamedTuple):
    """Functions of z = (x − loc)/scale and then the shapes, for z ≥ 0 or else on the whole line.

    The shapes must be positive, unless they are ``signed``.
    """

    logpdf: Callable[..., Any]
    cdf: Callable[..., Any]
    sf: Callable[..., Any]
    from_zero: bool = False
    signed: bool = False


def _normal(z: Any) -> Any:
    return -0.5 * z * z - LOG_ROOT_2_PI


def _symmetric(logpdf: Callable[..., Any], cdf: Callable[..., Any]) -> Family:
    return Family(logpdf, cdf, lambda z, *shapes: cdf(-z, *shapes))


def _by_hazard(logpdf: Callable[..., Any], total: Callable[..., Any]) -> Family:
    """From the cumulative hazard, which is −log sf."""
    return Family(logpdf, lambda *z: -np.expm1(-total(*z)), lambda *z: np.exp(-total(*z)), True)


def _mirrored(family: Family) -> Family:
    return Family(lambda z: family.logpdf(-z), lambda z: family.sf(-z), lambda z: family.cdf(-z))


def _gamma(z: Any, a: Any) -> Any:
    return special.xlogy(a - 1.0, z) - z - special.gammaln(a)


def _student(z: Any, df: Any) -> Any:
    constant = np.log(special.poch(df / 2, 0.5)) - np.log(df * math.pi) / 2
    return constant - (df + 1) / 2 * np.log1p(z * z / df)


def _emg_tail(z: Any, K: Any) -> Any:
    return (0.5 / K - z) / K + special.log_ndtr(z - 1 / K)


_GUMBEL = Family(
    lambda z: -z - np.exp(-z), lambda z: np.exp(-np.exp(-z)), lambda z: -np.expm1(-np.exp(-z))
)
FAMILIES = {
    "norm": _symmetric(_normal, special.ndtr),
    "t": _symmetric(_student, lambda z, df: special.stdtr(df, z)),
    "cauchy": _symmetric(
        lambda z: -np.log1p(z * z) - math.log(math.pi), lambda z: np.arctan2(1.0, -z) / math.pi
    ),
    "logistic": _symmetric(lambda z: -abs(z) - 2 * np.log1p(np.exp(-abs(z))), special.expit),
    "laplace": _symmetric(
        lambda z: -abs(z) - math.log(2),
        lambda z: choose(z > 0.0, 1 - np.exp(-z) / 2, np.exp(z) / 2),
    ),
    "skewnorm": Family(
        lambda z, a: _normal(z) + special.log_ndtr(a * z) + math.log(2),
        lambda z, a: special.ndtr(z) - 2 * special.owens_t(z, a),
        lambda z, a: special.ndtr(-z) + 2 * special.owens_t(z, a),
        signed=True,
    ),
    "exponnorm": Family(
        lambda z, K: _emg_tail(z, K) - np.log(K),
        lambda z, K: special.ndtr(z) - np.exp(_emg_tail(z, K)),
        lambda z, K: special.ndtr(-z) + np.exp(_emg_tail(z, K)),
    ),
    "gumbel_r": _GUMBEL,
    "gumbel_l": _mirrored(_GUMBEL),
    "moyal": Family(
        lambda z: -(z + np.exp(-z)) / 2 - LOG_ROOT_2_PI,
        lambda z: special.erfc(np.exp(-z / 2) / math.sqrt(2)),
        lambda z: special.erf(np.exp(-z / 2) / math.sqrt(2)),
    ),
    "expon": _by_hazard(lambda z: -z, lambda z: z),
    "rayleigh": _by_hazard(lambda z: np.log(z) - z * z / 2, lambda z: z * z / 2),
    "weibull_min": _by_hazard(
        lambda z, c: np.log(c) + special.xlogy(c - 1.0, z) - z**c, lambda z, c: z**c
    ),
    "lognorm": Family(
        lambda z, s: choose(z == 0.0, -math.inf, _normal(np.log(z) / s) - np.log(s * z)),
        lambda z, s: special.ndtr(np.log(z) / s),
        lambda z, s: special.ndtr(-np.log(z) / s),
        True,
    ),
    "gamma": Family(
        _gamma, lambda z, a: special.gammainc(a, z), lambda z, a: special.gammaincc(a, z), True
    ),
    "chi2": Family(
        lambda z, df: _gamma(z / 2, df / 2) - math.log(2),
        lambda z, df: special.gammainc(df / 2, z / 2),
        lambda z, df: special.gammaincc(df / 2, z / 2),
        True,
    ),
    "maxwell": Family(
        lambda z: _normal(z) + np.log(2 * z * z),
        lambda z: special.gammainc(1.5, z * z / 2),
        lambda z: special.gammaincc(1.5, z * z / 2),
        True,
    ),
}
# What each method gives below a support that starts at zero.
BELOW = {"pdf": 0.0, "logpdf": -math.inf, "cdf": 0.0, "sf": 1.0}


def evaluate(graph: Any, real: Any, method: str, x: Any, *args: Any, **named: Any) -> Any:
    """``real.method(x, ...)``, for one of SciPy's distributions."""
    names = [*(real.shapes.split(", ") if real.shapes else ()), "loc", "scale"]
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, args, strict=False)) | named
    if real.name not in FAMILIES or len(given) != len(names) or len(args) > len(names):
        raise Untraceable(f"{real.name}.{method}")
    family, (*shapes, loc, scale) = FAMILIES[real.name], (given[name] for name in names)
    z = graph.lift((x - loc) / scale)
    if method.endswith("pdf"):
        values = family.logpdf(z, *shapes) - np.log(scale)
        values = np.exp(values) if method == "pdf" else values
    else:
        values = getattr(family, method)(z, *shapes)
    if family.from_zero:
        values = choose(z < 0.0, BELOW[method], values)
    is_valid = graph.lift(scale > 0.0)
    for shape in () if family.signed else shapes:
        is_valid = is_valid * (shape > 0.0)
    return values + choose(is_valid, 0.0, math.nan)
