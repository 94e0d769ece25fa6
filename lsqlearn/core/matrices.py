"""Products and powers of matrices, for code that runs both compiled and as plain Python.

Where a function has two forms, Python gets BLAS or LAPACK. A kernel gets loops, which are quicker
on a handful of columns, and compile far sooner than Numba's own.
"""

import math

import numpy as np

from lsqlearn.core.kernel import compilable, compiled_as, kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import add_columns, add_multiple, copy_into, divide

MOST_SWEEPS = 30
# So many rows of every column stay in the cache together.
CACHED_ROWS = 1024


def _times(A: Floats, B: Floats) -> Floats:
    AB = np.zeros((len(A), B.shape[1]))
    for j in range(len(A)):
        add_columns(AB[j], 1.0, A[j], B)
    return AB


@compiled_as(_times)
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


def _row_products(A: Floats, B: Floats) -> Floats:
    products = np.zeros(A.shape[1])
    for j in range(len(A)):
        for i in range(len(products)):
            products[i] += A[j, i] * B[j, i]
    return products


@compiled_as(_row_products)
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


@compilable()
def clipped_inverse(S: Floats, least: float) -> Floats:
    """The inverse of a symmetric S, once its eigenvalues are raised to ``least``. Destroys S."""
    spare = np.empty(S.shape)
    copy_into(spare.ravel(), S.ravel())
    if not take_root(spare, least):
        return clipped_power(S, -1.0, least, math.inf)
    _invert(S)
    return S


@kernel(allocates=False)
def _invert(S: Floats) -> None:
    """Gauss-Jordan elimination, in place, of a positive definite S."""
    for j in range(len(S)):
        pivot, S[j, j] = S[j, j], 1.0
        divide(S[j], pivot)
        for i in range(len(S)):
            if i != j:
                factor, S[i, j] = S[i, j], 0.0
                add_multiple(S[i], -factor, S[j])


def _clipped_power(S: Floats, power: float, least: float, most: float) -> Floats:
    """Jacobi's method: rotate each pair of axes in turn, until S is diagonal."""
    n = len(S)
    axes, scaled = np.zeros((n, n)), np.empty((n, n))
    for j in range(n):
        axes[j, j] = 1.0
    for _ in range(MOST_SWEEPS):
        is_diagonal = True
        for j in range(n):
            for k in range(j):
                if abs(S[j, k]) > EPS * (abs(S[j, j]) + abs(S[k, k])):
                    _rotate(S, axes, j, k)
                    is_diagonal = False
        if is_diagonal:
            break
    for j in range(n):
        value = min(max(S[j, j], least), most) ** power
        for k in range(n):
            scaled[k, j] = value * axes[j, k]
    return times(scaled, axes)


@kernel(allocates=False)
def _rotate(S: Floats, axes: Floats, j: int, k: int) -> None:
    """Turn axes j and k by the least angle that makes S[j, k] zero."""
    between, cotangent = S[j, k], (S[k, k] - S[j, j]) / (2 * S[j, k])  # of twice that angle
    tangent = 1 / (cotangent + math.copysign(math.sqrt(1 + cotangent * cotangent), cotangent))
    cosine = 1 / math.sqrt(1 + tangent * tangent)
    sine, first, second = tangent * cosine, S[j, j], S[k, k]
    for i in range(len(S)):
        a, b = S[j, i], S[k, i]
        S[j, i] = S[i, j] = cosine * a - sine * b
        S[k, i] = S[i, k] = sine * a + cosine * b
        a, b = axes[j, i], axes[k, i]
        axes[j, i], axes[k, i] = cosine * a - sine * b, sine * a + cosine * b
    S[j, j], S[k, k] = first - tangent * between, second + tangent * between
    S[j, k] = S[k, j] = 0.0


@compiled_as(_clipped_power)
def clipped_power(S: Floats, power: float, least: float, most: float) -> Floats:
    """A power of a symmetric S, once its eigenvalues are brought within limits. Destroys S."""
    from scipy.linalg.lapack import dsyevd  # on a small matrix, three times as quick as NumPy's

    values, axes, _ = dsyevd(S)
    return (axes * np.minimum(np.maximum(values, least), most) ** power).dot(axes.T)
