"""Least squares by Householder's QR factorisation.

Reflections change no lengths. So if they turn X into a triangle R, and y into Qᵀy, then
‖Xθ − y‖ is least where Rθ = Qᵀy. XᵀX is never formed, so the condition number is not squared.
"""

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.linalg.design import Design, load_block
from lsqlearn.linalg.householder import BLOCK, householder_fold, solve_triangle
from lsqlearn.linalg.lapack import NARROW, row_ranges, wide_triangle
from lsqlearn.linalg.rank import Factorisation, from_triangle


@kernel
def reflect_to_triangle(
    X: Floats, y: Floats, w: Floats, centre: Floats, spread: Floats, triangle: Floats
) -> None:
    """Reflect the rows of √W [X y] into ``triangle`` (n, n + 1), which becomes [R  Qᵀy].

    Q is never stored. X is centred and scaled as it is read.
    """
    m = len(X)
    for first in range(0, m, BLOCK):
        columns = np.empty((len(triangle) + 1, min(BLOCK, m - first)))
        load_block(X, y, w, centre, spread, first, columns)
        householder_fold(triangle, columns)


def triangle_of(design: Design, y: Floats) -> Floats:
    """[R  Qᵀy] for √W [Z y]."""
    n = design.n
    if n > NARROW:
        ranges = row_ranges(design.m, n, "QR")
        return wide_triangle(np.zeros(n), (design.weighted_rows(y, rows) for rows in ranges))

    def reflect(X: Floats, rows: slice) -> Floats:
        part = np.zeros((n, n + 1))
        reflect_to_triangle(X, y[rows], design.weights[rows], design.centre, design.spread, part)
        return part

    triangle, *others = design.map(reflect)
    for other in others:
        householder_fold(triangle, other.T.copy())
    return triangle


def by_qr(triangle: Floats) -> Factorisation:
    theta = np.empty(len(triangle))
    solve_triangle(triangle, theta)
    return from_triangle("qr", theta, triangle)
