"""Products, roots and inverses of matrices, for code that runs both compiled and as plain Python.

Where a function has two forms, Python gets BLAS. A kernel gets loops, which are quicker
on a handful of columns, and compile far sooner than Numba's own.
"""

import math

import numpy as np

from lsqlearn.core.kernel import compilable, compiled_as, kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import add_columns, add_multiple, divide, norm

MOST_PRODUCTS = 100
# So many rows of every column stay in the cache together.
CACHED_ROWS = 1024


@kernel(inline=False)
def _times(A: Floats, B: Floats) -> Floats:
    AB = np.zeros((len(A), B.shape[1]))
    for j in range(len(A)):
        add_columns(AB[j], 1.0, A[j], B)
    return AB


@compiled_as(lambda A, B: _times(A, B))
def times(A: Floats, B: Floats) -> Floats:
    return A.dot(B)


@kernel(reorder_sums=True, allocates=False, inline=False)
def fill_outer_sum(columns: Floats, factors: Floats, S: Floats) -> None:
    """`outer_sum`, into S. Nine entries are summed at once, so each number loaded serves three."""
    last = len(columns) - 1
    for first in range(0, len(factors), CACHED_ROWS):
        w = factors[first : first + CACHED_ROWS]
        for j in range(0, last + 1, 3):
            j1, j2 = min(j + 1, last), min(j + 2, last)
            A, B, C = columns[j, first:], columns[j1, first:], columns[j2, first:]
            for k in range(j, last + 1, 3):
                k1, k2 = min(k + 1, last), min(k + 2, last)
                D, E, F = columns[k, first:], columns[k1, first:], columns[k2, first:]
                ad = ae = af = bd = be = bf = cd = ce = cf = 0.0
                for i in range(len(w)):
                    a, b, c = w[i] * A[i], w[i] * B[i], w[i] * C[i]
                    ad, bd, cd = ad + a * D[i], bd + b * D[i], cd + c * D[i]
                    ae, be, ce = ae + a * E[i], be + b * E[i], ce + c * E[i]
                    af, bf, cf = af + a * F[i], bf + b * F[i], cf + c * F[i]
                tile = (ad, ae, af, bd, be, bf, cd, ce, cf)
                for row in range(j, j2 + 1):
                    for column in range(max(k, row), k2 + 1):
                        total = tile[3 * (row - j) + column - k] + (S[row, column] if first else 0)
                        S[row, column] = S[column, row] = total


@compilable()
def outer_sum(columns: Floats, factors: Floats) -> Floats:
    """Σ factorᵢ·xᵢxᵢᵀ over the rows xᵢ of a matrix X, where ``columns`` holds Xᵀ."""
    S = np.empty((len(columns), len(columns)))
    fill_outer_sum(columns, factors, S)
    return S


@kernel(inline=False)
def _row_products(A: Floats, B: Floats) -> Floats:
    products = np.zeros(A.shape[1])
    for j in range(len(A)):
        for i in range(len(products)):
            products[i] += A[j, i] * B[j, i]
    return products


@compiled_as(lambda A, B: _row_products(A, B))
def row_products(A: Floats, B: Floats) -> Floats:
    """aᵢᵀbᵢ for each row of two matrices, which are given as their columns."""
    return np.einsum("ji,ji->i", A, B)


@kernel(allocates=False, inline=False)
def divide_by_triangle(columns: Floats, R: Floats) -> None:
    """Overwrite the columns of X with those of XR⁻¹. Below its diagonal, R is scratch."""
    for j in range(len(columns)):
        for k in range(j):
            R[j, k] = R[k, j]
        add_columns(columns[j], -1.0, R[j, :j], columns)
        divide(columns[j], R[j, j])


@kernel(allocates=False, inline=False)
def take_root(S: Floats, shift: float) -> bool:
    """Overwrite a symmetric S with an L for which LLᵀ = S − shift·I, as Cholesky does.

    Returns whether that is positive definite. Any direction in which it is not is left out.
    """
    is_definite = True
    for j in range(len(S)):
        pivot = S[j, j] = S[j, j] - shift
        diagonal = pivot
        for k in range(j):
            diagonal += S[k, j] * S[k, j]
        is_sound = pivot > 4 * EPS * diagonal
        is_definite &= is_sound
        divide(S[j, j:], math.sqrt(pivot) if is_sound else math.inf)
        for k in range(j + 1, len(S)):
            add_multiple(S[k, k:], -S[j, k], S[j, k:])
    for j in range(len(S)):
        for k in range(j):
            S[j, k], S[k, j] = S[k, j], 0.0
    return is_definite


@kernel(allocates=False)
def invert(S: Floats) -> None:
    """Gauss-Jordan elimination, in place, of a positive definite S."""
    for j in range(len(S)):
        pivot, S[j, j] = S[j, j], 1.0
        divide(S[j], pivot)
        for i in range(len(S)):
            if i != j:
                factor, S[i, j] = S[i, j], 0.0
                add_multiple(S[i], -factor, S[j])


@compilable()
def take_excess(S: Floats, level: float, side: float) -> None:
    """Bring back to ``level`` the eigenvalues of a symmetric S that lie on that side of it, ±1.

    With D = S − level·I, the excess is (D + side·sign(D)·D)/2. Newton and Schulz's iteration finds
    sign(D), which has D's axes and eigenvalues of ±1, by products alone.
    """
    D, sign = np.zeros(S.shape), np.zeros(S.shape)
    add_matrix(sign, 1.0, S)
    if side < 0 and take_root(sign, level):  # the usual case, in which there is none
        return
    add_matrix(D, 1.0, S)
    for j in range(len(S)):
        D[j, j] -= level
    sign = np.zeros(S.shape)
    add_matrix(sign, 1 / (norm(D.ravel()) + 1e-300), D)
    for _ in range(MOST_PRODUCTS):
        step = times(times(sign, sign), sign)
        add_matrix(step, -1.0, sign)
        add_matrix(sign, -0.5, step)
        if not norm(step.ravel()) > 1e-12:
            break
    add_matrix(S, -0.5, D)
    add_matrix(S, -0.5 * side, times(sign, D))


@kernel(allocates=False, inline=False)
def add_matrix(S: Floats, factor: float, A: Floats) -> None:
    for j in range(len(S)):
        add_multiple(S[j], factor, A[j])
