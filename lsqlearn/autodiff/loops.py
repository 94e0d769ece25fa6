"""The operations that the machine calls by address, and that therefore cost it no compiling.

Nearly all are the inner loops of NumPy's and SciPy's ufuncs. Two are our own, in the same form,
and are compiled only for a model that uses them.
"""

import ctypes
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numba import cfunc, float64, intp, types

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.intrinsics import onwards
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


def evaluate(operation: int, a: Floats, b: Floats) -> Floats:
    """What an operation makes of plain arrays, entry by entry."""
    if operation == op.CHAIN:
        return np.where((a == 0) | (b == 0), 0.0, a * b)
    if operation in (op.LESS, op.EQUAL):
        return 1.0 * (a < b if operation == op.LESS else a == b)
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


@cache
def own_loop(operation: int) -> Any:
    """The steps that it is given are the lengths of its operands."""
    function = {op.CONVOLVE: _convolve, op.SEARCH: _search}[operation]
    counts = types.CPointer(intp)
    signature = types.void(types.CPointer(types.CPointer(float64)), counts, counts, types.voidptr)
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
    with suppress(RuntimeError, OSError):  # no folder can be written to
        return cfunc(signature, cache=True, **options)(function)
    return cfunc(signature, **options)(function)


def _convolve(operands: Any, size: Any, lengths: Any, data: Any) -> None:
    """The middle entries of a ∗ b. Each pass adds eight terms, so both are padded with zeros."""
    n, k, out = lengths[0], lengths[1], operands[2]
    padded = np.empty(n + k + 21)
    a, b = onwards(padded, 7), onwards(padded, n + 14)
    for i in range(len(padded)):
        padded[i] = 0.0
    for i in range(n):
        a[i] = operands[0][i]
    for j in range(k):
        b[j] = operands[1][j]
    for i in range(size[0]):
        out[i] = 0.0
    for j in range(0, k, 8):
        b0, b1, b2, b3, b4 = b[j], b[j + 1], b[j + 2], b[j + 3], b[j + 4]
        b5, b6, b7, shift = b[j + 5], b[j + 6], b[j + 7], (n + k - 1 - size[0]) // 2 - j
        for i in range(max(-shift, 0), min(n + 7 - shift, size[0])):
            at = i + shift
            total = out[i] + b0 * a[at] + b1 * a[at - 1] + b2 * a[at - 2] + b3 * a[at - 3]
            out[i] = total + b4 * a[at - 4] + b5 * a[at - 5] + b6 * a[at - 6] + b7 * a[at - 7]


def _search(operands: Any, size: Any, lengths: Any, data: Any) -> None:
    """The last j with b[j] ≤ a, or 0. Inputs are mostly in order, so it looks near the last j."""
    a, b, out, j = operands[0], operands[1], operands[2], 0
    for i in range(size[0]):
        end, stride = j + 1, 1
        while j > 0 and a[i] < b[j]:
            j, end, stride = max(j - stride, 0), j, 2 * stride
        while end < lengths[1] and b[end] <= a[i]:
            j, end, stride = end, min(end + stride, lengths[1]), 2 * stride
        while end - j > 1:
            middle = (j + end) // 2
            j, end = (middle, end) if b[middle] <= a[i] else (j, middle)
        out[i] = j
