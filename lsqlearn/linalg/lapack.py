"""What is left to LAPACK: the SVD, an explicit Q, and the triangles of wide matrices.

Ctrl-C waits for LAPACK, so it is given its work in pieces, or on a thread of its own.
"""

from collections.abc import Callable, Iterable, Iterator
from ctypes import CFUNCTYPE, c_void_p
from functools import partial
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from lsqlearn.core.progress import Progress
from lsqlearn.core.threads import interruptibly
from lsqlearn.core.types import Floats

# Past so many parameters, LAPACK's blocked routines beat plain loops: the first for reflections,
# and the second for Cholesky's factor and its inverse.
NARROW, OWN_TRIANGLES = 100, 450

# A matrix with fewer entries is decomposed too quickly for Ctrl-C to matter.
LARGE = 500_000


def decomposed(decompose: Callable[..., Any], A: Floats, **options: Any) -> Any:
    """A decomposition that releases the GIL, as NumPy's do, so that Ctrl-C need not wait for it."""
    return (
        decompose(A, **options)
        if A.size < LARGE
        else interruptibly(partial(decompose, A, **options))
    )


def thin_svd(A: Floats) -> Any:
    return decomposed(np.linalg.svd, A, full_matrices=False)


def graded_svd(A: Floats) -> tuple[Floats, Floats]:
    """s and Vᵀ by Jacobi's method, which keeps small singular values accurate beside large ones."""
    return decomposed(_jacobi, A) if A.size else (np.empty(0), np.empty((0, 0)))


def _jacobi(A: Floats) -> tuple[Floats, Floats]:
    """SciPy's Python wrapper of dgejsv holds the GIL, which would shut Ctrl-C out."""
    (m, n), address = A.shape, get_cython_function_address("scipy.linalg.cython_lapack", "dgejsv")
    s, U, Vt = np.empty(n), np.empty((n, m)), np.empty((n, n))
    work, counts = np.empty(max(2 * m + n, 6 * n + 2 * n * n)), np.empty(m + 3 * n, np.intc)
    rows, columns, room, info = (np.array(k, np.intc) for k in (m, n, len(work), 0))
    A = np.array(A, order="F")
    arrays = rows, columns, A, rows, s, U, rows, Vt, columns, work, room, counts, info
    dgejsv = CFUNCTYPE(None, *[c_void_p] * 19)(address)
    # Rows and columns may both be graded, and no singular value is too small to keep.
    dgejsv(b"F", b"U", b"V", b"N", b"N", b"N", *(array.ctypes.data for array in arrays))
    return s * (work[0] / work[1]), Vt


def wide_triangle(diagonal: Floats, blocks: Iterable[Floats]) -> Floats:
    """[R  Qᵀy] for the rows [diag(diagonal)  0], and under them the blocks of rows of [X y]."""
    from scipy.linalg.lapack import dtpqrt

    square = np.diag(np.append(diagonal, 0.0)).T
    for block in blocks:
        square = dtpqrt(0, 32, square, block, overwrite_a=True)[0]
    return np.ascontiguousarray(square[:-1])


def row_ranges(m: int, n: int, task: str) -> Iterator[slice]:
    """The rows of an m by n matrix, in pieces on which LAPACK spends a fraction of a second."""
    size = max(128, min(2**20 // n, 2**31 // n**2))
    with Progress(task, m) as progress:
        for first in range(0, m, size):
            progress.update(first, "rows")
            yield slice(first, first + size)
