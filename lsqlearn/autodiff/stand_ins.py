"""Stand-ins for the functions of NumPy, SciPy and ``math`` that insist on real numbers.

Most of NumPy hands a tracer back to it. ``np.zeros``, ``np.array``, ``scipy.stats``, the filters
and ``math`` do not. A model that stops at one of those is copied, and the copy sees stand-ins under
those names. Neither the libraries nor the model itself are changed.
"""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from lsqlearn.autodiff.algebra import convolve
from lsqlearn.autodiff.splines import is_spline, splev, spline
from lsqlearn.autodiff.tracer import BLANKS, FUNCTIONS, UFUNCS, Graph, Tracer, Untraceable
from lsqlearn.autodiff.vocabulary import pad, polyval

# A model that leads to more functions and objects than this has led into some other library.
MOST_COPIES = 100
# With a window longer than this, SciPy's transforms beat a sum.
LONGEST_WINDOW = 2000
# With more calls than this, a model works entry by entry, and finite differences are quicker.
MOST_MATH_CALLS = 32
# The ufunc for each function of ``math``.
_SAME = "exp expm1 exp2 log log1p log2 log10 sqrt cbrt fabs hypot sin cos tan sinh cosh tanh"
_MATH = {name: name for name in f"{_SAME} radians degrees erf erfc gamma isnan isfinite".split()}
_MATH |= {"a" + name: "arc" + name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_MATH |= {"atan2": "arctan2", "pow": "power", "lgamma": "gammaln"}
_PADDING = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge"}
_BLANKS = {name + end for name in ("zeros", "ones", "empty", "full") for end in ("", "_like")}
_BLANKS |= {"eye", "identity"}


def _array(graph: Graph, values: Any) -> Tracer:
    """With no ``dtype``. A model that asks for floats means to have them."""
    if type(values) in (list, tuple):
        values = [_array(graph, item) for item in values]
    return graph.lift(values).astype(float)


def _same_array(graph: Graph, values: Any) -> Tracer:
    return graph.lift(values) if type(values) is Tracer else _array(graph, values)


def _signal_convolve(graph: Graph, a: Any, b: Any, mode: str = "full", method: str = "") -> Any:
    if min(len(a), len(b)) > LONGEST_WINDOW:
        raise Untraceable("a convolution with a long window")
    if mode == "same" and len(a) < len(b):
        return convolve(graph, a, b)[(len(b) - 1) // 2 :][: len(a)]
    return convolve(graph, a, b, mode)


def _filter(graph: Graph, a: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    width = (len(weights) - 1) // 2, len(weights) // 2
    padded = pad(graph, graph.lift(a), width, _PADDING.get(mode, mode), cval)
    return convolve(graph, padded, weights, "valid")


def _blur(graph: Graph, a: Any, sigma: float, *, truncate: float = 4.0, **ends: Any) -> Any:
    if type(sigma) is Tracer:
        raise Untraceable("a filter whose length depends on a parameter")
    radius = int(truncate * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return _filter(graph, a, weights / weights.sum(), **ends)


def _is_a_series(kind: type) -> bool:
    return kind is np.poly1d or kind.__module__.startswith("numpy.polynomial.")


def _series(graph: Graph, kind: Any, coefficients: Any, *args: Any, **named: Any) -> Any:
    """A `numpy.poly1d`, or a `numpy.polynomial.Chebyshev` or its kin, that can only be called."""
    if kind is np.poly1d:
        return partial(polyval, graph, coefficients, *args, **named)
    offset, scale = kind([0.0], *args, **named).mapparms()
    return lambda x: kind._val(graph.lift(offset + scale * x), coefficients)


# By package and name, so that nothing need be imported that the model does not use.
STAND_INS: dict[str, dict[str, Callable[..., Any]]] = {
    "numpy": {"array": _array, "asarray": _same_array, "asanyarray": _same_array},
    "scipy.signal": dict.fromkeys(("convolve", "fftconvolve", "oaconvolve"), _signal_convolve),
    "scipy.interpolate": {"splev": splev},
    "scipy.ndimage": dict.fromkeys(("convolve", "convolve1d"), _filter)
    | dict.fromkeys(("gaussian_filter", "gaussian_filter1d"), _blur),
}


class Copier:
    """Copies whatever leads to the model's code. ``others`` are further stand-ins, always used."""

    def __init__(self, graph: Graph, others: dict[str, dict[str, Any]] | None = None) -> None:
        self._graph, self._others = graph, others or {}
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._namespaces: dict[int, dict[str, Any]] = {}
        self._math_calls, self.builtins = 0, dict[str, Any]()

    def __call__(self, value: Any) -> Any:
        if type(value) is ModuleType:
            return _Module(value, self) if _is_looked_into(value) else value
        if value is np.r_ or value is np.c_:
            return _Joiner(value, self._graph)
        if isinstance(value, type) and _is_a_series(value):
            return _Callable(value, partial(_either, value, partial(_series, self._graph, value)))
        if not callable(value) or isinstance(value, (type, np.ufunc)):
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value  # in case it leads back to itself
            self._copies[id(value)] = value, self._copy(value)
        return self._copies[id(value)][1]

    def _copy(self, value: Any) -> Any:
        kind, module = type(value), str(getattr(value, "__module__", ""))
        if kind is MethodType:
            if module.startswith("scipy.stats."):
                return getattr(self(value.__self__), value.__name__)
            return MethodType(self(value.__func__), value.__self__)
        if kind is partial:
            return partial(self(value.func), *map(self, value.args), **value.keywords)
        if kind is np.vectorize:  # its function is given whole arrays
            is_plain = value.signature is None and not value.excluded
            return partial(_either, value, self(value.pyfunc)) if is_plain else value
        if module == "math" and value.__name__ in _MATH:
            return partial(self._math, value)
        if module.partition(".")[0] in ("numpy", "scipy"):
            return self._stand_in(value, ".".join(module.split(".")[:2]))
        if len(self._copies) > MOST_COPIES:
            return value
        if kind is FunctionType:
            return self._function(value)
        is_users = not kind.__module__.startswith(("numba.", "lsqlearn."))
        if is_users and type(kind.__call__) is FunctionType:
            return _Callable(value, partial(self(kind.__call__), value))
        return value

    def _function(self, old: FunctionType) -> FunctionType:
        code, names = old.__code__, old.__globals__
        if not str(old.__module__).startswith("lsqlearn."):  # ours only pass the model on
            if id(names) not in self._namespaces:  # one for a module, as a global may be assigned
                self._namespaces[id(names)] = self.builtins | names
            real, names = names, self._namespaces[id(names)]
            for name in _names_in(code):
                if name in real and names[name] is real[name]:
                    names[name] = self(real[name])
        elif not old.__closure__:
            return old
        cells = tuple(map(self._cell, old.__closure__ or ()))
        new = FunctionType(code, names, None, tuple(map(self, old.__defaults__ or ())), cells)
        new.__kwdefaults__, new.__dict__ = old.__kwdefaults__, old.__dict__
        return new

    def _math(self, real: Any, *args: Any) -> Any:
        if not any(type(arg) is Tracer or np.ndim(arg) for arg in args):
            return real(*args)
        self._math_calls += 1
        if self._math_calls > MOST_MATH_CALLS:
            raise Untraceable("a loop of calls to math")
        return UFUNCS[_MATH[real.__name__]](*map(self._graph.lift, args))

    def _cell(self, cell: CellType) -> CellType:
        with suppress(ValueError):  # it may be empty
            if (twin := self(cell.cell_contents)) is not cell.cell_contents:
                return CellType(twin)
        return cell

    def _stand_in(self, real: Any, package: str) -> Any:
        graph, name = self._graph, getattr(real, "__name__", "")
        if name in self._others.get(package, ()):
            return self._others[package][name]
        if package == "scipy.stats" and hasattr(real, "cdf"):
            return _Distribution(real, graph)
        if package == "scipy.interpolate" and is_spline(real):
            return _Callable(real, partial(_either, real, partial(spline, graph, real)))
        if package == "numpy.polynomial" and name.endswith("val"):
            # NumPy's own lines serve, once x is no array for them to multiply entry by entry.
            return partial(_either, real, lambda x, c: real(graph.lift(x), c))
        if package == "numpy" and name in _BLANKS and graph.level == BLANKS:
            return partial(_blank, graph, real)
        rule = STAND_INS.get(package, {}).get(name) or FUNCTIONS.get(real)
        return partial(_either, real, partial(rule, graph)) if rule else real


def as_copied(model: Any, params: Any) -> Any:
    """The model, or its copy if these are tracers that need one."""
    if type(params) is np.ndarray:
        return model
    for param in (params,) if type(params) is Tracer else params:
        if type(param) is Tracer:
            if type(model).__module__.startswith("numba.") and hasattr(model, "py_func"):
                model = model if _has_a_loop(model.py_func.__code__) else model.py_func
            return param.graph.copier(model) if param.graph.level else model
    return model


@cache
def _has_a_loop(code: CodeType) -> bool:
    """A loop that the user has compiled would take Python longer than the whole fit."""
    inner = (constant for constant in code.co_consts if type(constant) is CodeType)
    jumps_back = any("BACKWARD" in step.opname for step in dis.get_instructions(code))
    return jumps_back or any(map(_has_a_loop, inner))


@cache
def _is_looked_into(module: ModuleType) -> bool:
    """The modules that have stand-ins are, and so are the user's own."""
    package, path = module.__name__.partition(".")[0], vars(module).get("__file__") or ""
    is_library = package in sys.stdlib_module_names or "-packages" in path or package == "lsqlearn"
    return package in ("math", "numpy", "scipy") or not is_library


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _names_in(constant)


def _is_traced(value: Any) -> bool:
    return type(value) is Tracer or (type(value) in (list, tuple) and any(map(_is_traced, value)))


def _either(real: Any, traced: Any, *args: Any, **named: Any) -> Any:
    return (traced if _is_traced((*args, *named.values())) else real)(*args, **named)


def _blank(graph: Graph, real: Any, *args: Any, **named: Any) -> Any:
    """An array that can be assigned to."""
    if real.__name__.startswith("full") and _is_traced(args[1:2]):
        return _blank(graph, real, args[0], 0.0, *args[2:], **named) + args[1]
    array = real(*args, **named)
    if type(array) is not np.ndarray or array.dtype != float:
        return array
    return graph.lift(np.zeros_like(array) if real.__name__.startswith("empty") else array)


class _Module:
    __slots__ = ("_copier", "_real")  # so that assigning to it fails, and is not lost

    def __init__(self, real: ModuleType, copier: Copier) -> None:
        self._real, self._copier = real, copier

    def __getattr__(self, name: str) -> Any:
        return self._copier(getattr(self._real, name))


class _Joiner:
    """``np.r_`` or ``np.c_``."""

    def __init__(self, real: Any, graph: Graph) -> None:
        self._real, self._graph = real, graph

    def __getitem__(self, parts: Any) -> Any:
        if type(parts) is not tuple or not _is_traced(parts):
            return self._real[parts]
        join: Any = np.hstack if self._real is np.r_ else np.column_stack
        return join([_array(self._graph, part) for part in parts])


class _Callable:
    """An object as it is, but for what calling it does."""

    __slots__ = ("__call__", "_real")

    def __init__(self, real: Any, call: Any) -> None:
        self._real, self.__call__ = real, call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


class _Distribution:
    """One of those in ``scipy.stats``. Calling it freezes its arguments, as there."""

    def __init__(self, real: Any, graph: Graph, *args: Any, **named: Any) -> None:
        self._real, self._graph, self._args, self._named = real, graph, args, named

    def __call__(self, *args: Any, **named: Any) -> Any:
        return _either(self._real, partial(_Distribution, self._real, self._graph), *args, **named)

    def __getattr__(self, name: str) -> Any:
        from lsqlearn.autodiff.distributions import OUTSIDE, evaluate  # it imports scipy.special

        real = getattr(self._real, name)
        if name not in OUTSIDE:
            if self._args or self._named:
                raise Untraceable(f"{self._real.name}.{name}")
            return real
        method = partial(_either, real, partial(evaluate, self._graph, self._real, name))
        return lambda x, *args, **named: method(x, *self._args, *args, **self._named, **named)
