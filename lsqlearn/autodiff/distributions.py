"""The distributions of ``scipy.stats``, in a form that can be traced.

Their public methods insist on arrays, but most of the formulas behind those are plain NumPy, and
serve as they are. The commonest are written out here, with slopes that hold far into the tails.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lsqlearn.autodiff.tracer import Untraceable
from lsqlearn.autodiff.vocabulary import choose

LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


class Family(NamedTuple):
    """Functions of z = (x − loc)/scale and then the shapes, within the support."""

    logpdf: Callable[..., Any]
    cdf: Callable[..., Any]
    sf: Callable[..., Any]


def _normal(z: Any) -> Any:
    return -0.5 * z * z - LOG_ROOT_2_PI


def _symmetric(logpdf: Callable[..., Any], cdf: Callable[..., Any]) -> Family:
    return Family(logpdf, cdf, lambda z, *shapes: cdf(-z, *shapes))


def _by_hazard(logpdf: Callable[..., Any], total: Callable[..., Any]) -> Family:
    """From the cumulative hazard, which is −log sf."""
    return Family(logpdf, lambda *z: -np.expm1(-total(*z)), lambda *z: np.exp(-total(*z)))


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
        lambda z, s: _normal(np.log(z) / s) - np.log(s * z),
        lambda z, s: special.ndtr(np.log(z) / s),
        lambda z, s: special.ndtr(-np.log(z) / s),
    ),
    "gamma": Family(
        _gamma, lambda z, a: special.gammainc(a, z), lambda z, a: special.gammaincc(a, z)
    ),
    "chi2": Family(
        lambda z, df: _gamma(z / 2, df / 2) - math.log(2),
        lambda z, df: special.gammainc(df / 2, z / 2),
        lambda z, df: special.gammaincc(df / 2, z / 2),
    ),
    "maxwell": Family(
        lambda z: _normal(z) + np.log(2 * z * z),
        lambda z: special.gammainc(1.5, z * z / 2),
        lambda z: special.gammaincc(1.5, z * z / 2),
    ),
}
# What each method gives below the support, and above it.
OUTSIDE = dict.fromkeys(("pdf", "pmf"), (0.0, 0.0)) | {"cdf": (0.0, 1.0), "sf": (1.0, 0.0)}
OUTSIDE |= dict.fromkeys(("logpdf", "logpmf"), (-math.inf, -math.inf))


def evaluate(graph: Any, real: Any, method: str, x: Any, *args: Any, **named: Any) -> Any:
    """``real.method(x, ...)``, for one of SciPy's distributions."""
    is_discrete, is_density = hasattr(real, "pmf"), method not in ("cdf", "sf")
    names = [*(real.shapes.split(", ") if real.shapes else ()), "loc", "scale"]
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, args, strict=False)) | named
    if len(given) != len(names) or len(args) > len(names) or (is_discrete and not is_density):
        raise Untraceable(f"{real.name}.{method}")
    *shapes, loc, scale = (given[name] for name in names)
    z = graph.lift((x - loc) / scale)
    logpdf = real._logpmf if is_discrete else real._logpdf
    family = FAMILIES.get(real.name) or Family(logpdf, real._cdf, real._sf)
    if is_density:
        values = family.logpdf(z, *shapes) - np.log(scale)
        values = values if method.startswith("log") else np.exp(values)
    else:
        values = getattr(family, method)(z, *shapes)
    support = real._get_support(*shapes)
    if is_discrete or not all(isinstance(end, float) and math.isinf(end) for end in support):
        is_inside = (real._support_mask if is_density else real._open_support_mask)(z, *shapes)
        is_inside = is_inside & (z == np.floor(z)) if is_discrete else is_inside
        values = choose(is_inside, values, choose(z > support[0], *OUTSIDE[method][::-1]))
    return values + choose(_is_valid(graph, real, shapes, scale), 0.0, math.nan)


def _is_valid(graph: Any, real: Any, shapes: Any, scale: Any) -> Any:
    """Unless a distribution has a rule of its own, its shapes must be positive."""
    has_rule = not real._argcheck.__qualname__.startswith("rv_generic.")
    tests = [real._argcheck(*shapes)] if has_rule else [shape > 0.0 for shape in shapes]
    return math.prod(tests, start=graph.lift(scale > 0.0))
