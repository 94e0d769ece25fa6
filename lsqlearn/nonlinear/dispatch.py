"""How one loop, and one set of steps, serves both dense and sparse Jacobians.

A dense linearisation is arrays, on which everything is compiled. A sparse one is Python objects,
since it chooses and keeps a factorisation. The decorators here look at the arguments and choose.
Inside a kernel there is nothing to choose, and they cost nothing.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from lsqlearn.core.kernel import compiled_as, kernel

Function = TypeVar("Function", bound=Callable[..., Any])


class Sparse:
    """Marks the parts of a sparse problem: its function, points, linearisation and matrices."""


def dense_or_sparse(function: Function) -> Function:
    """A kernel on arrays. On a sparse problem, the same lines run as plain Python."""
    return _choosing(kernel(function), has_method=False)


def dense_only(function: Function) -> Function:
    """For a sparse argument, what its class has under the same name is called instead.

    A function that is no kernel is `compilable`, and must make no array.
    """
    return _choosing(function, has_method=True)


def _choosing(dense: Function, has_method: bool) -> Function:
    source = getattr(dense, "py_func", dense)

    @wraps(source)
    def choose(*arguments: Any, **keywords: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, Sparse):
                sparse = getattr(type(argument), source.__name__) if has_method else source
                return sparse(*arguments, **keywords)
        return dense(*arguments, **keywords)

    vars(choose)["py_func"] = source
    if hasattr(dense, "_numba_type_"):  # Numba then takes this for the kernel itself
        vars(choose)["_numba_type_"] = dense._numba_type_
        return cast(Function, choose)
    return cast(Function, compiled_as(source, allocates=False)(choose))
