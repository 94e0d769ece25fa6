"""Work arrays that cost nothing to pass between kernels.

Numba counts the references to an array at every call. A borrowed array is not counted, so
something else must keep its memory alive for as long as it is used.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from lsqlearn.core.kernel import compiled_as
from lsqlearn.core.types import Floats


@intrinsic
def _uncounted(context: Any, store: Any, first: Any, rows: Any, columns: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.make_array(store)(context, builder, arguments[0])
        matrix = context.make_array(signature.return_type)(context, builder)
        context.populate_array(
            matrix, data=builder.gep(whole.data, [arguments[1]]), shape=arguments[2:],
            strides=[builder.mul(arguments[3], whole.itemsize), whole.itemsize],
            itemsize=whole.itemsize, meminfo=None,
        )  # fmt: skip
        return matrix._getvalue()

    return store.copy(ndim=2)(store, types.intp, types.intp, types.intp), generate


@compiled_as(lambda store, first, rows, columns: _uncounted(store, first, rows, columns))  # type: ignore
def borrow(store: Floats, first: int, rows: int, columns: int) -> Floats:
    """A matrix whose entries are those of an array, from its ``first`` on."""
    return store.ravel()[first : first + rows * columns].reshape(rows, columns)
