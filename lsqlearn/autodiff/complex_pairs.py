"""Complex arithmetic for tracers, as pairs of real ones. The tape itself stays real."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lsqlearn.autodiff.tracer import (
    BRANCH,
    FUNCTIONS,
    NotReal,
    Tracer,
    Untraceable,
    require_plain_call,
)


class Pair(np.lib.mixins.NDArrayOperatorsMixin):
    """a + ib, where each is a tracer or plain numbers."""

    __pandas_priority__ = 5000
    dtype = np.dtype(np.complex128)

    def __init__(self, a: Any, b: Any) -> None:
        self.a, self.b = a, b

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        require_plain_call(ufunc, method, inputs, options)
        return _applied(ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _applied(function, args, **kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise NotReal("a complex result")

    def __bool__(self) -> bool:
        raise Untraceable(BRANCH)

    def __getitem__(self, key: Any) -> "Pair":
        return Pair(self.real[key], self.imag[key])

    @property
    def shape(self) -> tuple[int, ...]:
        a, b = _shape(self.a), _shape(self.b)
        return a if a == b else np.broadcast_shapes(a, b)

    @property
    def real(self) -> Any:
        return self._whole(self.a)

    @property
    def imag(self) -> Any:
        return self._whole(self.b)

    def conjugate(self) -> "Pair":
        return Pair(self.a, -self.b)

    conj = conjugate

    def _whole(self, part: Any) -> Any:
        return part if _shape(part) == self.shape else np.broadcast_to(part, self.shape)


def _shape(part: Any) -> tuple[int, ...]:
    return getattr(part, "shape", ())


def _applied(function: Any, operands: Any, **options: Any) -> Any:
    if function.__name__ not in RULES:
        raise Untraceable(f"{function.__name__} of a complex number")
    return RULES[function.__name__](*map(_paired, operands), **options)


def _paired(value: Any) -> Pair:
    if type(value) is Pair:
        return value
    if type(value) in (Tracer, float, int):
        return Pair(value, 0.0)
    value = value if hasattr(value, "imag") else np.asarray(value)
    if not np.iscomplexobj(value):
        return Pair(value, 0.0)
    return Pair(value.real if np.count_nonzero(value.real) else 0.0, value.imag)  # as for iω


def _is_zero(part: Any) -> bool:
    return isinstance(part, float) and part == 0


def _plus(a: Any, b: Any) -> Any:
    return b if _is_zero(a) else a if _is_zero(b) else a + b


def _minus(a: Any, b: Any) -> Any:
    return a if _is_zero(b) else a - b


def _times(a: Any, b: Any) -> Any:
    """An array that multiplies a tracer from the left goes the long way, through NumPy."""
    return 0.0 if _is_zero(a) or _is_zero(b) else b * a if type(b) is Tracer else a * b


def _multiply(z: Pair, w: Pair) -> Pair:
    real = _minus(_times(z.a, w.a), _times(z.b, w.b))
    return Pair(real, _plus(_times(z.a, w.b), _times(z.b, w.a)))


def _divide(z: Pair, w: Pair) -> Pair:
    if _is_zero(w.b):
        return Pair(z.a / w.a, z.b / w.a)
    return _divide(_multiply(z, w.conjugate()), Pair(_plus(_times(w.a, w.a), w.b * w.b), 0.0))


def _exp(z: Pair) -> Pair:
    size = np.exp(z.a)
    return Pair(size * np.cos(z.b), size * np.sin(z.b))


def _log(z: Pair) -> Pair:
    return Pair(np.log(np.hypot(z.a, z.b)), np.arctan2(z.b, z.a))


def _power(z: Pair, w: Pair) -> Pair:
    if _is_zero(w.b) and isinstance(w.a, int | float) and w.a in (2, 3, 4):
        return z * z ** (w.a - 1) if w.a > 2 else z * z
    return _exp(_multiply(w, _log(z)))


def _tanh(z: Pair) -> Pair:
    """Written so that nothing overflows where the real part is large."""
    t, sech = np.tanh(2 * z.a), 2 * np.exp(-np.logaddexp(2 * z.a, -2 * z.a))
    return Pair(t, sech * np.sin(2 * z.b)) / (1 + sech * np.cos(2 * z.b))


# By the name of the NumPy function. `special` adds SciPy's.
RULES: dict[str, Callable[..., Any]] = {
    "add": lambda z, w: Pair(_plus(z.a, w.a), _plus(z.b, w.b)),
    "subtract": lambda z, w: Pair(_minus(z.a, w.a), _minus(z.b, w.b)),
    "negative": lambda z: Pair(-z.a, -z.b),
    "positive": lambda z: z,
    "multiply": _multiply,
    "square": lambda z: z * z,
    "divide": _divide,
    "reciprocal": lambda z: 1.0 / z,
    "exp": _exp,
    "log": _log,
    "power": _power,
    "sqrt": lambda z: z**0.5,
    "tanh": _tanh,
    "conjugate": Pair.conjugate,
    "absolute": lambda z: np.hypot(z.a, z.b),
    "angle": lambda z, deg=False: np.arctan2(z.b, z.a) * (180 / np.pi if deg else 1.0),
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "sum": lambda z, **options: Pair(np.sum(z.real, **options), np.sum(z.imag, **options)),
}
FUNCTIONS[complex] = _applied
