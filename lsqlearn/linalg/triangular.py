"""Triangular matrices: Cholesky's factor, and the substitutions that solve with a triangle.

Every direct method ends with an upper triangular R for which RᵀR = XᵀX. A system in R is solved
one unknown at a time, since its last equation has only one.
"""

import math

import numpy as np

from lsqlearn.core.kernel import compiled_as, kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import add_multiple, divide, dot
from lsqlearn.linalg.lapack import OWN_TRIANGLES


@kernel(allocates=False)
def cholesky(A: Floats, R: Floats) -> bool:
    """Fill the upper triangular R with RᵀR = A, reading only the upper triangle of A.

    Returns False if A is not positive definite.
    """
    n = len(A)
    for j in range(n):
        for k in range(n):
            R[j, k] = A[j, k] if k >= j else 0.0
        for i in range(j):
            add_multiple(R[j, j:], -R[i, j], R[i, j:])
        if not R[j, j] > 0.0:
            return False
        pivot = math.sqrt(R[j, j])
        for k in range(j, n):
            R[j, k] /= pivot
    return True


@kernel(allocates=False)
def back_substitute(R: Floats, b: Floats) -> None:
    """Overwrite b (n,) with the x that solves R x = b, for upper triangular R[:n, :n]."""
    n = len(b)
    for j in range(n - 1, -1, -1):
        b[j] = (b[j] - dot(R[j, j + 1 : n], b[j + 1 :])) / R[j, j]


@kernel(allocates=False)
def forward_substitute(R: Floats, b: Floats) -> None:
    """Overwrite b (n,) with the x that solves Rᵀx = b, for upper triangular R[:n, :n]."""
    n = len(b)
    for j in range(n):
        b[j] /= R[j, j]
        add_multiple(b[j + 1 :], -b[j], R[j, j + 1 : n])


@kernel(reorder_sums=True, allocates=False)
def invert_triangle(R: Floats, inverse: Floats) -> None:
    """Fill ``inverse`` (n, n) with R[:n, :n]⁻¹: back substitution on all of I at once."""
    n = len(inverse)
    for j in range(n - 1, -1, -1):
        for k in range(n):
            inverse[j, k] = k == j
        for a in range(j + 1, n, 4):  # four rows to a pass. Those past the end count nothing.
            b, c, d = min(a + 1, n - 1), min(a + 2, n - 1), min(a + 3, n - 1)
            fa, fb, fc, fd = R[j, a], R[j, b] * (b > a), R[j, c] * (c > b), R[j, d] * (d > c)
            s = max(a - (a - n) % 8, 0)  # a few zeros more leave the loop no odd entries to take
            row = inverse[j, s:]
            A, B, C, D = inverse[a, s:], inverse[b, s:], inverse[c, s:], inverse[d, s:]
            for k in range(len(row)):
                row[k] -= fa * A[k] + fb * B[k] + fc * C[k] + fd * D[k]
        divide(inverse[j, j:], R[j, j])


@compiled_as(lambda R, inverse: invert_triangle(R, inverse))
def invert(R: Floats, inverse: Floats) -> None:
    """`invert_triangle`, or LAPACK if R is large. The result is not finite if R is singular."""
    if len(R) <= OWN_TRIANGLES:
        return invert_triangle(R, inverse)
    from scipy.linalg.lapack import dtrtri

    lower, singular = dtrtri(R[:, : len(R)].T, lower=True)
    inverse[:] = np.inf if singular else lower.T


def inverse_of_triangle(R: Floats) -> Floats:
    invert(R, inverse := np.empty((len(R), len(R))))
    return inverse
