"""What is left to LAPACK: the SVD, an explicit Q, and the triangles of wide matrices.

Ctrl-C waits for LAPACK, so it is given its work in pieces, or on a thread of its own.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from lsqlearn.core.progress import Progress
from lsqlearn.core.threads import interruptibly
from lsqlearn.core.types import Floats

# Past so many parameters, LAPACK's blocked routines beat plain loops: the first for reflections,
# and the second for Cholesky's factor and its inverse.
NARROW, OWN_TRIANGLES = 100, 450

# A matrix with fewer entries is decomposed too quickly for Ctrl-C to matter.
LARGE = 500_000


def decomposed(decompose: Callable[..., Any], A: Floats, **options: Any) -> Any:
    """One of NumPy's decompositions, which Ctrl-C need not wait for."""
    return (
        decompose(A, **options)
        if A.size < LARGE
        else interruptibly(partial(decompose, A, **options))
    )


def thin_svd(A: Floats) -> Any:
    return decomposed(np.linalg.svd, A, full_matrices=False)


def graded_svd(A: Floats) -> tuple[Floats, Floats]:
    """s and Vᵀ by Jacobi's method, which keeps small singular values accurate beside large ones."""
    from scipy.linalg.lapack import dgejsv

    if A.size == 0:
        return np.empty(0), np.empty((0, 0))
    s, _, V, scales, _, _ = dgejsv(A, joba=2, jobr=0, jobt=0, jobp=0)
    return s * (scales[0] / scales[1]), V.T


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
