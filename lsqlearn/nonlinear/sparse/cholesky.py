"""The sparse Cholesky factorisation of AᵀA, by QDLDL, which finds its ordering only once.

Long rows B are brought in by the Woodbury identity. They may be all that anchors the problem, so
each lends the rest a spring E at one parameter, which the same identity takes away again:
AᵀA = K + BᵀB − EᵀE, where only K is factored.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import qdldl

from lsqlearn.core.kernel import kernel
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats, Ints
from lsqlearn.linear.cg.incomplete_cholesky import substitute
from lsqlearn.nonlinear.sparse.matrix import Damped, Rows
from lsqlearn.nonlinear.sparse.normal_matrix import NormalMatrix
from lsqlearn.nonlinear.sparse.supernodes import Supernodes, blocks_in

# Added to a diagonal of ones, so that a singular matrix has no pivot that is all rounding error.
SHIFT = 1e-14
AT_A_TIME = 100  # rows, so that Ctrl-C is heard


class Triangle(NamedTuple):
    """R by rows, each with its diagonal first. RᵀR is K, with its parameters in this ``order``."""

    R: Rows
    order: Ints

    def solve(self, g: Floats) -> Floats:
        (starts, columns, R), z, x = self.R, g[self.order], np.empty(len(g))
        substitute(starts.astype(np.int64), columns.astype(np.int64), R, z)
        x[self.order] = z
        return x


class Cholesky:
    """Calling it applies (AᵀA + shift·I)⁻¹, for the A last given to `factor`.

    One that is made ``in_panels``, if it has blocks, cannot give its pivots or its triangle.
    """

    def __init__(self, normal: NormalMatrix, in_panels: bool = False) -> None:
        self._normal, self.in_panels = normal, in_panels
        self._ldl: Any = None

    def factor(self, A: Damped, shift: float = SHIFT) -> None:
        B = self._normal.long_part(A)
        E = np.zeros(B.shape)
        for row, spring in zip(B, E, strict=True):
            spring[np.argmax(np.abs(row) * ~E.any(axis=0))] = 1.0
        self._U, self._diagonal = np.vstack([B, E]), A.d * A.d + (A.scales == 0) + E.sum(axis=0)
        K = self._normal.upper(A, self._diagonal + shift)
        if self._ldl is None:
            blocks = self.in_panels and blocks_in(K)
            self._ldl = Supernodes(K, *blocks) if blocks else qdldl.Solver(K, upper=True)
        else:
            self._ldl.update(K, upper=True)
        self._solve_by(self._ldl.solve)

    def __call__(self, g: Floats) -> Floats:
        z = self._solve(g)
        return z - (self._W @ g) @ self._V if len(self._W) else z

    def pivots(self) -> Floats:
        """Each parameter's."""
        _, d, order = self._ldl.factors()
        return d[np.argsort(order)]

    def triangle(self) -> Triangle:
        L, d, order = self._ldl.factors()
        L.sort_indices()
        firsts, places = L.indptr[:-1], np.arange(len(d) + 1, dtype=np.uint32)
        starts = L.indptr.astype(np.uint32) + places
        R = np.insert(L.data, firsts, 1.0) * np.repeat(np.sqrt(np.abs(d)), np.diff(starts))
        columns = np.insert(L.indices.astype(np.uint32), firsts, places[:-1])
        return Triangle(Rows(starts, columns, R), order)

    def rotate(self, A: Damped, triangle: Triangle) -> None:
        """Fill the triangle again by QR, which is slower, but never squares A. Then solve by it."""
        (R, order), n = triangle, len(A.d)
        rows = A.J._replace(values=A.J.values * A.scales[A.J.columns]).matrix(n)[:, order]
        rows.sort_indices()
        short = np.setdiff1d(np.flatnonzero(np.diff(rows.indptr)), self._normal.long)
        short = short[np.argsort(rows.indices[rows.indptr[short]])]
        R.values[:] = 0.0
        R.values[R.starts[:-1]], row = np.sqrt(self._diagonal[order]), np.zeros(n)
        for first in range(0, len(short), AT_A_TIME):
            _rotate_in(Rows.of(rows), short[first : first + AT_A_TIME], row, R)
        self._solve_by(triangle.solve)

    def inverse_diagonal(self, triangle: Triangle) -> Floats:
        (R, order), n = triangle, len(triangle.order)
        Z, ratios, sums = np.zeros(len(R.values)), np.zeros(n), np.zeros(n)
        with Progress("standard errors", n) as progress:
            for end in range(n, 0, -AT_A_TIME):
                _select_inverse(R, max(end - AT_A_TIME, 0), end, ratios, sums, Z)
                progress.update(n - end, "parameters")
        return Z[R.starts[np.argsort(order)]] - np.einsum("kj,kj->j", self._W, self._V)

    def _solve_by(self, solve: Callable[[Floats], Floats]) -> None:
        self._solve, self._W, self._V = solve, self._U, self._U
        if len(U := self._U):
            self._W, signs = np.array([solve(row) for row in U]), np.repeat([1, -1], len(U) // 2)
            self._V = np.linalg.pinv(np.diag(signs) + U @ self._W.T, rtol=0.0) @ self._W


@kernel(allocates=False)
def _rotate_in(A: Rows, which: Ints, row: Floats, triangle: Rows) -> None:
    """Givens rotations, which stay within the pattern of the Cholesky factor."""
    starts, columns, R = triangle
    for i in which:
        for k in range(A.starts[i], A.starts[i + 1]):
            row[A.columns[k]] = A.values[k]
        j = following = A.columns[A.starts[i]]
        while True:
            length = math.sqrt(R[starts[j]] ** 2 + row[j] ** 2)
            c, s = (R[starts[j]] / length, row[j] / length) if length > 0 else (1.0, 0.0)
            for a in range(starts[j], starts[j + 1]):
                column = columns[a]
                R[a], row[column] = c * R[a] + s * row[column], c * row[column] - s * R[a]
                following = column if following == j and row[column] != 0.0 else following
            row[j] = 0.0
            if following == j:
                break
            j = following


@kernel(allocates=False, reorder_sums=True)
def _select_inverse(
    triangle: Rows, first: int, end: int, ratios: Floats, sums: Floats, Z: Floats
) -> None:
    """Takahashi's recurrence: the entries Z of (RᵀR)⁻¹ that are in the pattern of R.

    Right of the diagonal, row j is −Z times the ``ratios`` R[j]/Rⱼⱼ, and needs only later rows.
    """
    (starts, columns, R), one = triangle, np.uint32(1)
    for j in range(end - 1, first - 1, -1):
        right = range(starts[j] + one, starts[j + 1])
        for a in right:
            ratios[columns[a]], sums[columns[a]] = R[a] / R[starts[j]], 0.0
        for a in right:
            k = columns[a]
            ratio, total = ratios[k], Z[starts[k]] * ratios[k]
            for b in range(starts[k] + one, starts[k + 1]):
                total += Z[b] * ratios[columns[b]]
                sums[columns[b]] += Z[b] * ratio
            sums[k] += total
        Z[starts[j]] = 1 / R[starts[j]] ** 2
        for a in right:
            k = columns[a]
            Z[a], Z[starts[j]], ratios[k] = -sums[k], Z[starts[j]] + ratios[k] * sums[k], 0.0
