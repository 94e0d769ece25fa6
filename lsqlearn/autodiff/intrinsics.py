"""Four things that a processor does in an instruction or two, and Numba has no word for.

Each is a Python function, which says what it means, followed by what it becomes in a kernel.
"""

import ctypes
from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import float64, types
from numba.core.cgutils import alloca_once_value, voidptr_t
from numba.extending import lower_builtin, type_callable

from lsqlearn.core.types import Floats

# Adding this rounds to a whole number, and leaves that number in the lowest bits.
ROUNDER = 1.5 * 2.0**52


def _compiled(function: Any, result: Any) -> Callable[[Any], Any]:
    type_callable(function)(lambda context: wraps(function)(lambda *arguments: result))
    return lower_builtin(function, types.VarArg(types.Any))


def multiply_add(a: float, b: float, c: float) -> float:
    return a * b + c


@_compiled(multiply_add, float64)
def _multiply_add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    double = ir.DoubleType()
    kind = ir.FunctionType(double, [double] * 3)
    return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [double], kind), arguments)


def power_of_two(rounded: float) -> float:
    """2ᵏ, from k + ROUNDER. That only moves k into the exponent's bits."""
    return 2.0 ** (rounded - ROUNDER)


@_compiled(power_of_two, float64)
def _power_of_two(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    whole = ir.IntType(64)
    biased = builder.add(builder.bitcast(arguments[0], whole), whole(1023))
    return builder.bitcast(builder.shl(biased, whole(52)), ir.DoubleType())


def onwards(array: Floats, first: int) -> Floats:
    """Compiled, this is a bare pointer: it has no length, and does not keep its array alive."""
    return array[first:]


@_compiled(onwards, types.CPointer(float64))
def _onwards(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def call_loop(address: int, data: int, size: int, operands: Any, steps: Any) -> None:
    """Call a C function that takes what the inner loop of a NumPy ufunc takes."""
    pointers = [ctypes.cast(getattr(each, "ctypes", each), ctypes.c_void_p) for each in operands]
    given: Any = [pointer.value for pointer in pointers], [size], steps
    arrays = [(ctypes.c_ssize_t * len(values))(*values) for values in given]
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(int(address))(*arrays, int(data))


@_compiled(call_loop, types.none)
def _call_loop(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, data, *given = arguments
    arrays = [builder.bitcast(alloca_once_value(builder, values), voidptr_t) for values in given]
    loop = builder.inttoptr(address, ir.FunctionType(ir.VoidType(), [voidptr_t] * 4).as_pointer())
    builder.call(loop, [arrays[1], arrays[0], arrays[2], builder.inttoptr(data, voidptr_t)])
    return context.get_dummy_value()
