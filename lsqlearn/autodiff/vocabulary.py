"""The NumPy functions that can be traced, each in terms of the machine's operations.

A truth value is a float here, 1 or 0.
"""

import math
from collections.abc import Callable
from functools import partial, partialmethod, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.algebra import convolve, cross, dot, einsum, interp, inv, matmul, solve
from lsqlearn.autodiff.tracer import (
    FUNCTIONS,
    UFUNCS,
    Graph,
    Tracer,
    Untraceable,
    binary,
    join,
    unary,
)

LARGEST = np.finfo(float).max


def chain(a: Any, b: Any) -> Any:
    return binary(op.CHAIN, a, a.graph.lift(b))


def choose(truth: Any, a: Any, b: Any) -> Any:
    """``np.where``. A NaN on the side not taken reaches neither the value nor the derivative."""
    return chain(truth, a) + chain(1.0 - truth, b)


def power(a: Any, b: Any) -> Any:
    """Small fixed exponents become products and roots, which are many times quicker."""
    exponent = b.value
    if not isinstance(exponent, float) or abs(exponent) not in (0.5, 1, 2, 3, 4):
        return binary(op.POWER, a, b)
    size = abs(exponent)
    result = np.sqrt(a) if size == 0.5 else reduce(np.multiply, [a] * int(size))
    return result if exponent > 0 else 1.0 / result


def logaddexp(a: Any, b: Any) -> Any:
    first = a >= b
    larger, smaller = choose(first, a, b), choose(first, b, a)
    return larger + np.log1p(np.exp(smaller - larger))


def sinc(graph: Graph, x: Any) -> Any:
    u = math.pi * x
    # Near zero the derivative of sin(u)/u is all cancellation, so the series takes over.
    terms = [(-1) ** k / math.factorial(2 * k + 1) for k in range(6, -1, -1)]
    return choose(abs(u) < 0.25, polyval(graph, terms, u * u), np.sin(u) / u)


def polyval(graph: Graph, coefficients: Any, x: Any) -> Any:
    x = graph.lift(x)
    first, *rest = [0.0] * (len(coefficients) < 2) + list(coefficients)
    return reduce(lambda value, coefficient: value * x + coefficient, rest, first)


def total(graph: Graph, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    axes = tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)
    kept = tuple(1 if k in axes else length for k, length in enumerate(a.shape))
    bins = np.broadcast_to(np.arange(math.prod(kept)).reshape(kept), a.shape)
    shape = kept if keepdims else tuple(n for k, n in enumerate(a.shape) if k not in axes)
    return a.add_into(bins, shape)


def mean(graph: Graph, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = graph.lift(a)
    summed = total(graph, a, axis, keepdims=keepdims)
    return summed / (a.size / summed.size)


def norm(graph: Graph, a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    a = graph.lift(a)
    if ord is not None and not (ord == 2 and (a.ndim == 1 or type(axis) is int)):
        raise Untraceable("a norm that is not Euclidean")
    return np.sqrt(total(graph, a * a, axis, keepdims=keepdims))


def cumsum(graph: Graph, a: Any, axis: Any = None) -> Any:
    """By doubling: each pass adds what the entry a stride before has gathered so far."""
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    a, stride = np.moveaxis(a, axis, 0), 1
    while stride < len(a):
        a, stride = np.concatenate([a[:stride], a[stride:] + a[:-stride]]), 2 * stride
    return np.moveaxis(a, 0, axis)


def bincount(graph: Graph, bins: Any, weights: Any, minlength: int = 0) -> Any:
    return weights.add_into(bins, np.bincount(bins, np.ones(weights.shape), minlength).shape)


def diff(graph: Graph, a: Any, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        a = np.delete(a, 0, axis) - np.delete(a, -1, axis)
    return a


def clip(graph: Graph, a: Any, a_min: Any = None, a_max: Any = None, **names: Any) -> Any:
    lower, upper = names.pop("min", a_min), names.pop("max", a_max)
    if names:
        raise Untraceable(f"clip with {', '.join(names)}")
    a = a if lower is None else np.maximum(a, lower)
    return a if upper is None else np.minimum(a, upper)


def isclose(graph: Graph, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return abs(a - b) <= atol + rtol * abs(b)


def where(graph: Graph, condition: Any, a: Any, b: Any) -> Any:
    return choose(graph.lift(condition) != 0.0, a, b)


def select(graph: Graph, conditions: Any, choices: Any, default: Any = 0.0) -> Any:
    for condition, value in zip(conditions[::-1], choices[::-1], strict=True):
        default = where(graph, condition, value, default)
    return default


def piecewise(graph: Graph, x: Any, conditions: Any, pieces: Any, *args: Any, **kwargs: Any) -> Any:
    conditions = conditions if type(conditions) in (list, tuple) else [conditions]
    values = [piece(x, *args, **kwargs) if callable(piece) else piece for piece in pieces]
    otherwise = values.pop() if len(values) > len(conditions) else 0.0
    return select(graph, conditions[::-1], values[::-1], otherwise)  # the last one wins


def nan_to_num(
    graph: Graph, a: Any, *, nan: float = 0.0, posinf: float = LARGEST, neginf: float = -LARGEST
) -> Any:
    return select(graph, [np.isfinite(a), a > 0.0, a < 0.0], [a, posinf, neginf], nan)


def pad(
    graph: Graph, a: Any, width: Any, mode: str = "constant", constant_values: Any = 0.0
) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return a.take(np.pad(a.positions(), width, mode))  # type: ignore[call-overload]
    if mode != "constant" or np.ndim(constant_values):
        raise Untraceable("this kind of padding")
    return np.append(a, constant_values).take(np.pad(a.positions(), width, constant_values=a.size))


def trapezoid(graph: Graph, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(graph.lift(y), axis, -1)  # type: ignore[type-var]
    if x is not None:
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return np.sum((y[..., 1:] + y[..., :-1]) * (dx / 2), -1)


def by_halves(combine: Any) -> Callable[..., Any]:
    """The greatest entry, the least or their product, by a tournament."""

    def traced(graph: Graph, a: Any, axis: Any = None) -> Any:
        a = a.ravel() if axis is None else np.moveaxis(a, axis, 0)
        while half := len(a) // 2:
            pairs = combine(a[:half], a[-half:])
            a = np.concatenate([pairs, a[half:-half]]) if len(a) % 2 else pairs
        return a[0]

    return folding(combine, traced)


def folding(combine: Any, reduction: Callable[..., Any]) -> Callable[..., Any]:
    """A list that is reduced along axis 0, as a sum of peaks is, need never be stacked."""

    def traced(graph: Graph, a: Any, axis: Any = None, **options: Any) -> Any:
        if type(a) in (list, tuple) and axis == 0 and not options:
            return reduce(combine, map(graph.lift, a))
        return reduction(graph, graph.lift(a), axis, **options)

    return traced


def rearranging(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only moves entries about is traced by letting it move their positions."""

    def traced(graph: Graph, a: Any, *args: Any, **kwargs: Any) -> Any:
        moved = function((a := graph.lift(a)).positions(), *args, **kwargs)
        return list(map(a.take, moved)) if type(moved) is list else a.take(moved)

    return traced


def combining(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same, for a function of a list of arrays."""

    def traced(graph: Graph, arrays: Any, *args: Any, **kwargs: Any) -> Any:
        parts = [graph.lift(array) for array in arrays]
        starts = np.cumsum([0] + [part.size for part in parts])
        positions = [start + part.positions() for start, part in zip(starts, parts, strict=False)]
        return join(parts).take(function(positions, *args, **kwargs))

    return traced


_UNARY = (
    "negative sqrt exp floor expm1 log log1p sin cos tan arcsin arccos arctan sinh cosh tanh "
    "arcsinh arccosh arctanh absolute"
)
_BINARY = "add subtract multiply divide less equal arctan2 hypot"
UFUNCS.update({name: partial(unary, getattr(op, name.upper())) for name in _UNARY.split()})
UFUNCS.update({name: partial(binary, getattr(op, name.upper())) for name in _BINARY.split()})
UFUNCS.update(
    fabs=np.absolute,
    conjugate=np.positive,
    positive=lambda a: a.astype(float),
    power=power,
    float_power=power,
    square=lambda a: a * a,
    reciprocal=lambda a: 1.0 / a,
    cbrt=lambda a: np.sign(a) * abs(a) ** (1 / 3),
    exp2=lambda a: 2.0**a,
    log2=lambda a: np.log(a) / math.log(2),
    log10=lambda a: np.log(a) / math.log(10),
    logaddexp=logaddexp,
    deg2rad=lambda a: a * (math.pi / 180),
    radians=lambda a: a * (math.pi / 180),
    rad2deg=lambda a: a * (180 / math.pi),
    degrees=lambda a: a * (180 / math.pi),
    ceil=lambda a: -np.floor(-a),
    remainder=lambda a, b: a - b * np.floor(a / b),
    sign=lambda a: (a > 0.0) - (a < 0.0),
    heaviside=lambda a, at_zero: choose(a == 0.0, at_zero, a > 0.0),
    # Written so that a NaN on either side comes through, as it does in NumPy.
    maximum=lambda a, b: chain(1.0 - (a < b), a) + chain(1.0 - (b <= a), b),
    minimum=lambda a, b: chain(1.0 - (b < a), a) + chain(1.0 - (a <= b), b),
    fmax=lambda a, b: choose((a < b) + (a != a), b, a),
    fmin=lambda a, b: choose((b < a) + (a != a), b, a),
    copysign=lambda a, b: abs(a) * (1.0 - 2.0 * (b < 0.0)),
    greater=lambda a, b: b < a,
    less_equal=lambda a, b: (a < b) + (a == b),
    greater_equal=lambda a, b: b <= a,
    not_equal=lambda a, b: 1.0 - (a == b),
    logical_not=lambda a: a == 0.0,
    logical_and=lambda a, b: (a != 0.0) * (b != 0.0),
    logical_or=lambda a, b: 1.0 - (a == 0.0) * (b == 0.0),
    invert=np.logical_not,
    bitwise_and=np.logical_and,
    bitwise_or=np.logical_or,
    matmul=matmul,
    isnan=lambda a: a != a,
    isinf=lambda a: abs(a) == math.inf,
    isfinite=lambda a: abs(a) < math.inf,
)

_REARRANGING = (
    "broadcast_to copy delete expand_dims flip moveaxis ravel repeat reshape roll squeeze "
    "diagonal swapaxes take tile transpose atleast_1d atleast_2d split hsplit array_split"
)
_COMBINING = "concatenate stack hstack vstack column_stack"
FUNCTIONS.update({getattr(np, f): rearranging(getattr(np, f)) for f in _REARRANGING.split()})
FUNCTIONS.update({getattr(np, f): combining(getattr(np, f)) for f in _COMBINING.split()})
FUNCTIONS.update(
    {
        np.where: where,
        np.select: select,
        np.piecewise: piecewise,
        np.nan_to_num: nan_to_num,
        np.clip: clip,
        np.max: by_halves(np.maximum),
        np.amax: by_halves(np.maximum),
        np.min: by_halves(np.minimum),
        np.amin: by_halves(np.minimum),
        np.prod: by_halves(np.multiply),
        np.pad: pad,
        np.interp: interp,
        np.trapezoid: trapezoid,
        np.real: lambda graph, a: a,
        np.iscomplexobj: lambda graph, a: False,
        np.sinc: sinc,
        np.polyval: polyval,
        np.sum: folding(np.add, total),
        np.any: lambda graph, a: total(graph, graph.refuse_equality(a) != 0.0) > 0.0,
        np.all: lambda graph, a: total(graph, graph.refuse_equality(a) == 0.0) < 1.0,
        np.mean: mean,
        np.linalg.norm: norm,
        np.diff: diff,
        np.cumsum: cumsum,
        np.bincount: bincount,
        np.dot: dot,
        np.einsum: einsum,
        np.cross: cross,
        np.convolve: convolve,
        np.linalg.solve: solve,
        np.linalg.inv: inv,
        np.isclose: isclose,
        np.diag: lambda graph, a: np.append(0.0, a).take(np.diag(graph.lift(a).positions() + 1)),
        np.trace: lambda graph, a: np.diagonal(a).sum(-1),
        np.outer: lambda graph, a, b: graph.lift(a).reshape(-1, 1) * graph.lift(b).ravel(),
        np.append: lambda graph, a, b: join([graph.lift(a), graph.lift(b)]),
        np.zeros_like: lambda graph, a: graph.lift(np.zeros(a.shape)),
        np.ones_like: lambda graph, a: graph.lift(np.ones(a.shape)),
        np.shape: lambda graph, a: a.shape,
        np.size: lambda graph, a: a.size,
        np.ndim: lambda graph, a: a.ndim,
    }
)

# Methods are NumPy's functions: ``t.sum()``, or the ``t.exp()`` that an array of objects calls.
for _name in [*UFUNCS, *(function.__name__ for function in FUNCTIONS)]:
    if hasattr(np, _name) and not hasattr(Tracer, _name):
        setattr(Tracer, _name, partialmethod(partial(getattr(np, _name))))
