"""Work arrays that cost nothing to pass between kernels.

Numba counts the references to every array in a tuple at every call, with atomic instructions. On
a small problem that takes a third of the time. A borrowed array is not counted, so something else
must keep its memory alive for as long as it is used.
"""

from typing import Any

from numba.extending import intrinsic

from lsqlearn.core.kernel import compilable, compiled_as
from lsqlearn.core.types import Floats


@compiled_as(lambda array: _without_owner(array))  # type: ignore[call-arg]
def borrowed(array: Any) -> Any:
    return array


@intrinsic
def _without_owner(context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.meminfo, view.parent = view.meminfo.type(None), view.parent.type(None)
        return view._getvalue()

    return array(array), generate


@compilable()
def carve(store: Floats, rows: int, columns: int) -> tuple[Floats, Floats]:
    """A matrix from the front of a vector, and the rest of the vector."""
    return store[: rows * columns].reshape((rows, columns)), store[rows * columns :]
