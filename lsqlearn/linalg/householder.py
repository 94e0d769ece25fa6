"""The QR factorisation, by Householder's reflections.

A reflection changes no length, and so changes no sum of squares. One can be chosen that moves
all of a column's length onto its first entry. Doing so for each column in turn leaves a triangle
R, with the same least-squares solution as the rows that it came from. Q is never stored.
"""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, dot, hypot, norm
from lsqlearn.linalg.triangular import back_substitute

# Rows that are worked on together: few enough to stay in the cache.
BLOCK = 240


@kernel(allocates=False)
def householder_fold(R: Floats, columns: Floats) -> None:
    """Fold the rows of a matrix A into the triangle R above them, so that RᵀR grows by AᵀA.

    ``columns[j]`` is column j of A, and is destroyed. Start from R = 0. If A ends with a column
    y, then R has one more column than it has rows, and that becomes Qᵀy.
    """
    for j in range(len(R)):
        v = columns[j]
        R[j, j], beta = choose_mirror(R[j, j], v)  # column j is now zero below the diagonal
        for k in range(j + 1, len(columns)):  # the later columns go through the same mirror
            R[j, k] = reflect(R[j, k], columns[k], v, beta)


@kernel(allocates=False)
def choose_mirror(top: float, rest: Floats) -> tuple[float, float]:
    """Find the reflection that turns the column (top, rest) into (image, 0, ..., 0).

    Its mirror is at right angles to u = column − image. That is scaled to u = (1, v), and v
    overwrites ``rest``. Returns the image, and β = 2/uᵀu.
    """
    below = norm(rest)
    if below == 0.0:
        return top, 0.0  # the column has that form already
    length = hypot(top, below)
    image = -math.copysign(length, top)  # on the far side, so that top − image cannot cancel
    for i in range(len(rest)):
        rest[i] /= top - image
    return image, (image - top) / image


@kernel(allocates=False)
def reflect(top: float, rest: Floats, v: Floats, beta: float) -> float:
    """Turn the column a = (top, rest) into a − β(uᵀa)u, with u = (1, v). Returns the new top."""
    along = beta * (top + dot(v, rest))
    add_multiple(rest, -along, v)
    return top - along


@kernel
def fold_rows(
    triangle: Floats, columns: Floats, y: Floats, rows: Ints | None, root_w: Floats | None
) -> None:
    """Fold rows of √W [X y] into ``triangle`` (n, n + 1), a block at a time.

    ``columns`` (n, m) holds Xᵀ, and is left as it is. ``rows`` lists the rows to take, and
    ``root_w`` (m,) has √w for every row. None stands for all the rows, or for no weights.
    """
    n, count = len(columns), len(y) if rows is None else len(rows)
    for first in range(0, count, BLOCK):
        block = np.empty((n + 1, min(BLOCK, count - first)))
        for j in range(n + 1):
            column = columns[j] if j < n else y
            for k in range(block.shape[1]):
                i = np.uint64(first + k if rows is None else rows[first + k])  # never negative
                block[j, k] = column[i] if root_w is None else root_w[i] * column[i]
        householder_fold(triangle, block)


@kernel(allocates=False)
def ridge_triangle(columns: Floats, root_lam: Floats, triangle: Floats) -> None:
    """Fill ``triangle`` (n, n + 1) with the [R  z] for which Rθ = z is the ridge solution.

    ``columns`` (n + 1, m) holds those of [X y], and is destroyed. ``root_lam`` has √λ for each
    parameter. With J for X, −r for y and √μ·D for √λ, θ is the step of Levenberg-Marquardt.
    """
    n = len(root_lam)
    for j in range(n):
        for k in range(n + 1):
            triangle[j, k] = root_lam[j] if k == j else 0.0  # the rows [√λ·I  0]
    householder_fold(triangle, columns)  # RᵀR = λI + XᵀX, and Rᵀz = Xᵀy


@kernel(allocates=False)
def solve_triangle(triangle: Floats, theta: Floats) -> None:
    """Solve Rθ = Qᵀy, given [R  Qᵀy]."""
    n = len(theta)
    for j in range(n):
        theta[j] = triangle[j, n]
    back_substitute(triangle, theta)
