"""The sparse Cholesky factorisation of AᵀA, by QDLDL or by supernodes. It is ordered only once.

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
from lsqlearn.core.threads import interruptibly
from lsqlearn.core.types import Floats, Ints
from lsqlearn.linalg.sparse_rows import Index, Rows
from lsqlearn.nonlinear.sparse.normal_matrix import Damped, NormalMatrix, as_columns
from lsqlearn.nonlinear.sparse.supernodes import blocks_in, eliminate, factor_pattern

# Added to a diagonal of ones, so that a singular matrix has no pivot that is all rounding error.
SHIFT = 1e-14
# Multiplications: enough to make it worth looking for blocks, and too many to make Ctrl-C wait for.
WORTH_BLOCKS, LONG_WORK = 2e6, 3e8
AT_A_TIME = 100  # rows, so that Ctrl-C is heard


class Triangle(NamedTuple):
    """R by rows, each with its diagonal first. RᵀR is K, with its parameters in this ``order``."""

    R: Rows
    order: Ints

    def solve(self, g: Floats) -> Floats:
        _substitute(*self.R, z := g.take(self.order), self.order, x := np.empty(len(z)))
        return x


class Cholesky:
    """Calling it applies (AᵀA + shift·I)⁻¹, for the A last given to `factor`.

    ``work`` bounds the multiplications that a factor takes.
    """

    def __init__(self, normal: NormalMatrix, work: float) -> None:
        self._normal = normal
        self._ldl: Any = None
        self._in_blocks: Triangle | None = None
        self._work = work + 100 * normal.products  # the second is for the ordering

    def factor(self, A: Damped, shift: float = SHIFT) -> None:
        normal, self._U = self._normal, np.empty((0, len(A.d)))
        if len(normal.long):
            B = A.J.matrix(normal.n)[normal.long].toarray() * A.scales
            E = np.zeros(B.shape)
            for row, spring in zip(B, E, strict=True):
                spring[np.argmax(np.abs(row) * ~E.any(axis=0))] = 1.0
            self._U, A = np.vstack([B, E]), A.damped_by(np.hypot(A.d, E.sum(axis=0) ** 0.5))
        self._springs = A.d
        is_first = self._ldl is None and self._in_blocks is None
        if is_first and self._work > WORTH_BLOCKS and (blocks := blocks_in(normal)):
            self._in_blocks = self._ordered(*blocks)
        if self._in_blocks:
            normal.fill(A, shift, *self._in_blocks, self._ranks)
            eliminate(self._in_blocks.R)
            self._solve_by(self._in_blocks.solve)
        else:
            ldl, self._ldl = self._ldl, None  # Ctrl-C would leave it in another thread's hands
            self._ldl = self._by_qdldl(normal.upper(A, shift), ldl)
            self._solve_by(self._ldl.solve)

    def __call__(self, g: Floats) -> Floats:
        z = self._solve(g)
        return z - (self._W @ g) @ self._V if len(self._W) else z

    def triangle(self) -> Triangle:
        if self._in_blocks:
            return self._in_blocks
        L, d, order = self._ldl.factors()
        R = factor_pattern(L, np.ones(len(d), np.int64))
        R.values[:] = np.insert(L.data, L.indptr[:-1], 1.0) * np.sqrt(np.abs(d)).repeat(R.counts)
        return Triangle(R, order.astype(np.int64))

    def pivots(self) -> Floats:
        """Each parameter's."""
        R, order = self.triangle()
        return R.values[R.starts[np.argsort(order)]] ** 2

    def rotate(self, A: Damped, triangle: Triangle) -> None:
        """Fill the triangle again by QR, which is slower, but never squares A. Then solve by it."""
        (R, order), n = triangle, len(A.d)
        rows = A.J._replace(values=A.J.values * A.scales[A.J.columns]).matrix(n)[:, order]
        rows.sort_indices()
        short = np.setdiff1d(np.flatnonzero(np.diff(rows.indptr)), self._normal.long)
        short, rows = short[np.argsort(rows.indices[rows.indptr[short]])], Rows.of(rows)
        R.values[:] = 0.0
        R.values[R.starts[:-1]], row = np.hypot(self._springs, A.scales == 0)[order], np.zeros(n)
        for first in range(0, len(short), AT_A_TIME):
            _rotate_in(rows, short[first : first + AT_A_TIME], row, R)
        self._solve_by(triangle.solve)

    def inverse_diagonal(self, triangle: Triangle) -> Floats:
        (R, order), n = triangle, len(triangle.order)
        Z, ratios, sums = np.zeros(len(R.values)), np.zeros(n), np.zeros(n)
        with Progress("standard errors", n) as progress:
            for end in range(n, 0, -AT_A_TIME):
                _select_inverse(R, max(end - AT_A_TIME, 0), end, ratios, sums, Z)
                progress.update(n - end, "parameters")
        return Z[R.starts[np.argsort(order)]] - np.einsum("kj,kj->j", self._W, self._V)

    def _ordered(self, width: int, short: int) -> Triangle:
        normal, n = self._normal, self._normal.n
        edges = np.append(np.arange(-short, n, width).clip(0), n)
        graph = normal.upper_pattern(edges, (normal.pattern.columns + short) // Index(width))
        graph.values[graph.starts[1:] - 1] = 1.0
        L, _, blocks = self._by_qdldl(as_columns(graph), None).factors()
        sizes = np.diff(edges)[blocks]
        order = (edges[blocks + 1] - sizes.cumsum()).repeat(sizes) + np.arange(n)
        ranks = np.empty(n, Index)
        ranks[order] = np.arange(n)
        self._ranks = ranks.take(normal.pattern.columns)
        return Triangle(factor_pattern(L, sizes), order)

    def _by_qdldl(self, K: Any, ldl: Any) -> Any:
        if self._work < LONG_WORK:
            return _factored(K, ldl)
        return interruptibly(lambda: _factored(K, ldl))

    def _solve_by(self, solve: Callable[[Floats], Floats]) -> None:
        self._solve, self._W, self._V = solve, self._U, self._U
        if len(U := self._U):
            self._W, signs = np.array([solve(row) for row in U]), np.repeat([1, -1], len(U) // 2)
            self._V = np.linalg.pinv(np.diag(signs) + U @ self._W.T, rtol=0.0) @ self._W


def _factored(K: Any, ldl: Any) -> Any:
    if ldl is None:
        return qdldl.Solver(K, upper=True)
    ldl.update(K, upper=True)
    return ldl


@kernel(allocates=False, reorder_sums=True)
def _substitute(starts: Any, columns: Any, R: Floats, z: Floats, order: Ints, x: Floats) -> None:
    """Overwrite z with (RᵀR)⁻¹z, and put it back in the parameters' own order as x."""
    one = Index(1)
    for j in range(len(z)):
        z[j] = own = z[j] * (1 / R[starts[j]])
        for k in range(starts[j] + one, starts[j + 1]):
            z[columns[k]] -= R[k] * own
    for j in range(len(z) - 1, -1, -1):
        total, a = z[j], np.uint64(starts[j + 1])
        while (a := a - np.uint64(1)) > starts[j]:  # the latest result is needed last
            total -= R[a] * z[columns[a]]
        x[order[j]] = z[j] = total * (1 / R[a])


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
    (starts, columns, R), one = triangle, Index(1)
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
