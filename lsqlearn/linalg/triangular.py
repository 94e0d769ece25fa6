"""Triangular matrices: Cholesky's factor, and the substitutions that solve with a triangle.

Every direct method ends with an upper triangular R for which RᵀR = XᵀX. A system in R is solved
one unknown at a time, since its last equation has only one.
"""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import add_multiple, dot
from lsqlearn.linalg.lapack import NARROW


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


@kernel(allocates=False)
def invert_triangle(R: Floats, inverse: Floats) -> None:
    """Fill ``inverse`` (n, n) with R[:n, :n]⁻¹: back substitution on all of I at once."""
    n = len(inverse)
    for j in range(n - 1, -1, -1):
        row = inverse[j]
        for k in range(n):
            row[k] = 1.0 if k == j else 0.0
        for k in range(j + 1, n):
            add_multiple(row, -R[j, k], inverse[k])
        for k in range(j, n):
            row[k] /= R[j, j]


def inverse_of_triangle(R: Floats) -> Floats:
    """R[:n, :n]⁻¹, for an upper triangular R with n rows. Not finite if R is singular."""
    n = len(R)
    if n > NARROW:
        from scipy.linalg.lapack import dtrtri

        inverse, singular = dtrtri(R[:, :n].T, lower=True)
        return np.full((n, n), np.inf) if singular else np.ascontiguousarray(inverse.T)
    invert_triangle(R, inverse := np.empty((n, n)))
    return inverse
