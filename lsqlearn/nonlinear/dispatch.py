"""How one loop, and one set of steps, serves both dense and sparse Jacobians.

A dense linearisation is arrays, on which everything is compiled. A sparse one is Python objects,
since it calls a library's factorisation. The decorators here look at the arguments and choose.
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
    return _choosing(kernel(function), lambda sparse, arguments: function(*arguments))


def dense_only(function: Function) -> Function:
    """For a sparse argument, its method of the same name is called, with the other arguments.

    A function that is no kernel is `compilable`, and must make no array.
    """

    def method(sparse: Sparse, arguments: tuple[Any, ...]) -> Any:
        return getattr(sparse, function.__name__)(*(a for a in arguments if a is not sparse))

    return _choosing(function, method)


def _choosing(dense: Function, otherwise: Callable[[Sparse, tuple[Any, ...]], Any]) -> Function:
    source = getattr(dense, "py_func", dense)

    @wraps(source)
    def choose(*arguments: Any, **keywords: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, Sparse):
                return otherwise(argument, (*arguments, *keywords.values()))
        return dense(*arguments, **keywords)

    vars(choose)["py_func"] = source
    if hasattr(dense, "_numba_type_"):  # Numba then takes this for the kernel itself
        vars(choose)["_numba_type_"] = dense._numba_type_
        return cast(Function, choose)
    return cast(Function, compiled_as(source, allocates=False)(choose))
