"""Least squares by Householder's QR factorisation.

Reflections change no lengths. So if they turn X into a triangle R, and y into Qᵀy, then
‖Xθ − y‖ is least where Rθ = Qᵀy. XᵀX is never formed, so the condition number is not squared.
"""

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.linalg.design import Design, load_block, map_shares
from lsqlearn.linalg.householder import BLOCK, householder_fold, solve_triangle
from lsqlearn.linalg.lapack import NARROW, row_ranges, wide_triangle
from lsqlearn.linalg.rank import Factorisation, examine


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

    triangle, *others = map_shares(design.X, reflect)
    for other in others:
        householder_fold(triangle, other.T.copy())
    return triangle


def by_qr(design: Design, triangle: Floats) -> Factorisation:
    n = len(triangle)
    theta, root, lengths = np.empty(n), np.empty((n, n)), np.empty(n)
    condition, is_clear = design.run(_solve)(
        triangle, design.centre, design.spread, design.m, theta, root, lengths
    )
    return Factorisation("qr", theta, root, lengths, condition, triangle, is_clear)


@kernel
def _solve(
    triangle: Floats,
    centre: Floats,
    spread: Floats,
    m: int,
    theta: Floats,
    root: Floats,
    lengths: Floats,
) -> tuple[float, bool]:
    solve_triangle(triangle, theta)
    return examine(triangle, centre, spread, m, root, lengths)
