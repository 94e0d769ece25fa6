"""The operations that the machine calls by address, and that therefore cost it no compiling.

They are the inner loops of NumPy's and SciPy's ufuncs. A few more are in `own_loops`.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import lsqlearn.autodiff.machine as op
from lsqlearn.core.types import Floats


class Loop(NamedTuple):
    """A ufunc for these ``types``, such as "dd->d". A complex operand is given as its two parts.

    The operation is one ``part`` of its real results. Any further operands are ``constants``.
    """

    module: str
    name: str
    types: str
    part: int = 0
    constants: tuple[float, ...] = ()

    @property
    def ufunc(self) -> np.ufunc:
        return getattr(import_module(self.module), self.name)

    @property
    def results(self) -> int:
        outputs = self.types.partition(">")[2]
        return len(outputs) + outputs.count("D")


# For each operation from ADD on. Those after EXP are called, and `special` adds more of them.
LOOPS = {
    code: Loop("numpy", name.lower(), "d" * getattr(np, name.lower()).nin + "->d")
    for name, code in vars(op).items()
    if type(code) is int and code >= op.ADD and hasattr(np, name.lower())
}
COPYING = Loop("numpy", "positive", "d->d")
_PLAINLY: dict[int, Callable[[Any, Any, int], Any]] = {
    op.CHAIN: lambda a, b, size: np.where((a == 0) | (b == 0), 0.0, a * b),
    op.LESS: lambda a, b, size: (a < b).astype(float),
    op.EQUAL: lambda a, b, size: (a == b).astype(float),
    op.JOIN: lambda a, b, size: np.append(a, b),
    op.GATHER: lambda a, b, size: a[b.astype(int)],
    op.SCATTER: lambda a, b, size: np.bincount(b.astype(int), a, size),
    op.SEARCH: lambda a, b, size: np.searchsorted(b[1:], a, "right").astype(float),
    op.COMBINE: lambda a, b, size: b @ a.reshape(-1, size),
    op.CONVOLVE: lambda a, b, size: np.convolve(a, b)[(len(a) + len(b) - 1 - size) // 2 :][:size],
    op.CONVOLVE_HEAD: lambda a, b, size: np.convolve(a, b)[:size],
}


def evaluate(operation: int, a: Floats, b: Floats, *, size: int = 0) -> Any:
    """What an operation makes of plain vectors. Only those across rows need the ``size``."""
    if operation in _PLAINLY:
        return _PLAINLY[operation](a, b, size)
    loop = LOOPS[operation]
    if loop.types[0] == "D":
        z = loop.ufunc(a + 1j * b, *loop.constants)
        return (z.real, z.imag)[loop.part]
    results = loop.ufunc(*(a, b)[: loop.ufunc.nin])
    return results[loop.part] if loop.results > 1 else results


class _UFunc(ctypes.Structure):
    """The head of PyUFuncObject, as NumPy's C API gives it."""

    _fields_ = [
        ("object", ctypes.c_char * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_size_t)) for name in ("functions", "data")),
        ("ntypes", ctypes.c_int),
    ]


@cache
def address_of(loop: Loop) -> tuple[int, int] | None:
    """The loop, and the data that it is to be given. None if this version has no such loop."""
    ufunc = loop.ufunc
    head, counts = _UFunc.from_address(id(ufunc)), (ufunc.nin, ufunc.nout, ufunc.ntypes)
    is_known = type(ufunc) is np.ufunc and (head.nin, head.nout, head.ntypes) == counts
    if not (is_known and head.functions and loop.types in ufunc.types):
        return None
    k = ufunc.types.index(loop.types)
    return (head.functions[k], head.data[k] if head.data else 0) if head.functions[k] else None
