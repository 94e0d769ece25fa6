"""Products and powers of matrices, for code that runs both compiled and as plain Python.

From Python they are BLAS and LAPACK. In a kernel they are loops, which are quicker on a handful of
columns, and compile far sooner than Numba's own.
"""

import math

import numpy as np

from lsqlearn.core.kernel import compiled_as, kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import copy_into

MOST_SWEEPS = 30


def _times(A: Floats, B: Floats) -> Floats:
    AB = np.empty((len(A), B.shape[1]))
    for j in range(len(A)):
        for k in range(len(B)):
            factor = A[j, k]
            for i in range(B.shape[1]):
                AB[j, i] = factor * B[k, i] + (AB[j, i] if k else 0.0)
    return AB


@compiled_as(_times)
def times(A: Floats, B: Floats) -> Floats:
    return A.dot(B)


@kernel(reorder_sums=True, allocates=False)
def fill_outer_sum(columns: Floats, factors: Floats, S: Floats) -> None:
    """`outer_sum`, into S."""
    for j in range(len(columns)):
        for k in range(j + 1):
            total = 0.0
            for i in range(len(factors)):
                total += factors[i] * columns[j, i] * columns[k, i]
            S[j, k] = S[k, j] = total


def _outer_sum(columns: Floats, factors: Floats) -> Floats:
    S = np.empty((len(columns), len(columns)))
    fill_outer_sum(columns, factors, S)
    return S


@compiled_as(_outer_sum)
def outer_sum(columns: Floats, factors: Floats) -> Floats:
    """Σ factorᵢ·xᵢxᵢᵀ over the rows xᵢ of a matrix X, where ``columns`` holds Xᵀ."""
    return (columns * factors).dot(columns.T)


def _row_products(A: Floats, B: Floats) -> Floats:
    products = np.empty(A.shape[1])
    for j in range(len(A)):
        for i in range(len(products)):
            products[i] = A[j, i] * B[j, i] + (products[i] if j else 0.0)
    return products


@compiled_as(_row_products)
def row_products(A: Floats, B: Floats) -> Floats:
    """aᵢᵀbᵢ for each row of two matrices, which are given as their columns."""
    return np.einsum("ji,ji->i", A, B)


def _clipped_inverse(S: Floats, least: float) -> Floats:
    """Gauss-Jordan elimination is far quicker, and right if no eigenvalue needs raising."""
    n, inverse, squares = len(S), np.empty(S.shape), 0.0
    copy_into(inverse.ravel(), S.ravel())
    for j in range(n):
        pivot, inverse[j, j] = inverse[j, j], 1.0
        if not pivot >= least:
            return clipped_power(S, -1.0, least, math.inf)
        for k in range(n):
            inverse[j, k] /= pivot
        for i in range(n):
            if i != j:
                factor, inverse[i, j] = inverse[i, j], 0.0
                for k in range(n):
                    inverse[i, k] -= factor * inverse[j, k]
    for entry in inverse.ravel():
        squares += (least * entry) ** 2
    return inverse if squares <= 1 else clipped_power(S, -1.0, least, math.inf)


@compiled_as(_clipped_inverse)
def clipped_inverse(S: Floats, least: float) -> Floats:
    """The inverse of a symmetric S, once its eigenvalues are raised to ``least``. Destroys S."""
    return clipped_power(S, -1.0, least, math.inf)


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
