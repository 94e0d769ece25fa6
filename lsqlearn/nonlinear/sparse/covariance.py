"""Standard errors of a sparse fit. (JᵀJ)⁻¹ is dense, so only what is asked of it is computed."""

import math
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cholesky, qr, solve_triangular

from lsqlearn.core.kernel import kernel
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.core.vectors import norm, row_lengths
from lsqlearn.linalg.sparse_rows import Damped
from lsqlearn.nonlinear.sparse.cholesky import ONE, SHIFT, Cholesky, Factor, U
from lsqlearn.nonlinear.sparse.gauge import Gauge, random_vector
from lsqlearn.nonlinear.sparse.solver import Solver

# Up to so many parameters, the whole covariance matrix is given to whoever asks for it.
MOST_DENSE = 2000
# With an eigenvalue below this, a Cholesky factor gives the variances to under four digits.
WEAK = 1e4 * SHIFT
# A variance below this share of its terms has lost too many of the covariances' digits.
CANCELLED = 1e-5
AT_A_TIME = 100  # rows, so that Ctrl-C is heard


class Inverse:
    """(JᵀJ)⁻¹, with a spring at each of the gauge's anchors. ``A`` has them as its damping.

    ``shape`` is that of its square root: n, and the rank of J.
    """

    def __init__(self, A: Damped, gauge: Gauge, solver: Solver) -> None:
        self.A, self.shape = A.damped_by(0 * A.d), (len(A.d), len(A.d) - gauge.dimensions)
        self.is_anchored, self._solver = gauge.anchors is not None, solver
        self.A.d[A.scales == 0 if gauge.anchors is None else gauge.anchors] = 1.0

    def uncertainty(self, noise: float, dof: float, null: Any, edges: Any = None) -> Uncertainty:
        edges = np.empty((self.shape[0], 0)) if edges is None else edges
        return SparseUncertainty(self, edges, noise, dof, null, np.ones(self.shape[0], bool))

    def times(self, g: Floats) -> Floats:
        return self.A.scales * self._solver.solve(self.A, self.A.scales * g, 0.0, 1e-16)[0]

    def deviations(self) -> Floats | None:
        """The square roots of the diagonal. None if a factor is out of reach."""
        if not (self.is_anchored and self._solver.insist_on_a_factor()):
            return None
        return self.A.scales * np.sqrt(np.abs(inverse_diagonal(self.A, self._solver)))

    def dense_root(self) -> Floats:
        J, scales, springs, root = self.A.J, self.A.scales, self.A.d, np.zeros(self.shape)
        J = J._replace(values=J.values * scales[J.columns]).matrix(len(scales))[:, springs == 0]
        # A second pass, on columns that are nearly orthonormal, mends what squaring J has cost.
        first = _inverse_factor((J.T @ J).toarray() + SHIFT * np.eye(J.shape[1]))
        blocks = (J[top : top + MOST_DENSE] @ first for top in range(0, J.shape[0], MOST_DENSE))
        root[springs == 0] = first @ _inverse_factor(sum(block.T @ block for block in blocks))
        return root * scales[:, None]


def inverse_diagonal(A: Damped, solver: Solver) -> Floats:
    """That of (AᵀA)⁻¹, with any long rows B brought in by the Woodbury identity.

    They may be all that anchors the problem. So each lends R a spring E where they would move it
    most, which the same identity takes away again: AᵀA = RᵀR + BᵀB − EᵀE.
    """
    factor, n = solver.factored(A), len(A.d)
    inverse, B = factor.without_long_rows, factor.B
    if len(B):
        loosest = qr([inverse(row) for row in B], mode="r", pivoting=True)[1][: len(B)]
        E = 1.0 * (loosest[:, None] == np.arange(n))
        solver.factored(A.damped_by(np.hypot(A.d, E.sum(axis=0))))
    v = inverse(inverse(random_vector(A, 0)))
    if not norm(inverse(v)) * WEAK < norm(v):
        factorise_by_rotations(factor)
    if not len(B):
        return _selected_diagonal(factor)
    rows, signs = np.vstack([B, E]), np.repeat([1, -1], [len(B), len(E)])
    W = np.array([inverse(row) for row in rows])
    V = np.linalg.pinv(np.diag(signs) + rows @ W.T, rtol=0.0) @ W
    return _selected_diagonal(factor) - sum(W * V)


def factorise_by_rotations(cholesky: Cholesky) -> None:
    """Find the same factor by QR, which is slower, but never squares A."""
    (starts, heads, columns, R, order, _), n = cholesky.factor, len(cholesky.diagonal)
    R[: starts[n]] = 0.0
    R[starts[:n]], row = np.sqrt(cholesky.diagonal[order]), np.zeros(n)
    rows = n + np.argsort(columns[heads[n:-1]])
    for first in range(0, len(rows), AT_A_TIME):
        _rotate_in(cholesky.factor, rows[first : first + AT_A_TIME], row)
    cholesky.take_in_long_rows()


@kernel(allocates=False)
def _rotate_in(factor: Factor, rows: Ints, row: Floats) -> None:
    """Givens rotations, which stay within the pattern of the Cholesky factor."""
    starts, heads, columns, R, _, _ = factor
    for i in rows:
        for k in range(starts[i + 1] - starts[i]):
            row[columns[heads[i] + k]] = R[starts[i] + k]
        j = following = columns[heads[i]]
        while True:
            length = math.sqrt(R[starts[j]] ** 2 + row[j] ** 2)
            c, s = (R[starts[j]] / length, row[j] / length) if length > 0 else (1.0, 0.0)
            for k in range(starts[j + ONE] - starts[j]):
                a, column = starts[j] + k, columns[heads[j] + k]
                R[a], row[column] = c * R[a] + s * row[column], c * row[column] - s * R[a]
                following = column if following == j and row[column] != 0.0 else following
            row[j] = 0.0
            if following == j:
                break
            j = following


def _selected_diagonal(cholesky: Cholesky) -> Floats:
    """That of (RᵀR)⁻¹."""
    factor, n = cholesky.factor, len(cholesky.diagonal)
    Z, ratios, sums = np.zeros(factor.starts[n]), np.zeros(n), np.zeros(n)
    with Progress("standard errors", n) as progress:
        for end in range(n, 0, -AT_A_TIME):
            _select_inverse(factor, max(end - AT_A_TIME, 0), end, ratios, sums, Z)
            progress.update(n - end, "parameters")
    return cholesky.on_the_diagonal(Z)


@kernel(allocates=False, reorder_sums=True)
def _select_inverse(factor: Factor, first: int, end: int, ratios: Any, sums: Any, Z: Any) -> None:
    """Takahashi's recurrence: the entries Z of (RᵀR)⁻¹ that are in the pattern of R.

    Right of the diagonal, row j is −Z times the ``ratios`` R[j]/Rⱼⱼ, and needs only later rows.
    """
    starts, heads, columns, R, _, _ = factor
    for j in range(end - 1, first - 1, -1):
        start, right = starts[j] + 1, columns[heads[j] + 1 : heads[j] + (starts[j + 1] - starts[j])]
        for a, k in enumerate(right):
            ratios[k], sums[k] = R[start + a] / R[starts[j]], 0.0
        for k in right:
            own, head, ratio = U(starts[k]), U(heads[k]), ratios[k]
            total = Z[own] * ratio
            for b in range(ONE, starts[k + ONE] - own):
                total += Z[own + b] * ratios[columns[head + b]]
                sums[columns[head + b]] += Z[own + b] * ratio
            sums[k] += total
        Z[starts[j]] = 1 / R[starts[j]] ** 2
        for a, k in enumerate(right):
            Z[start + a], Z[starts[j]] = -sums[k], Z[starts[j]] + ratios[k] * sums[k]
            ratios[k] = 0.0


def _inverse_factor(H: Any) -> Any:
    return solve_triangular(cholesky(H), np.eye(len(H)))


class SparseUncertainty(Uncertainty):
    """The same questions, answered by sparse solves. ``free`` marks the parameters of J.

    ``edges`` are further columns of the covariance's root, for the parameters that place a jump.
    """

    def __init__(
        self, inverse: Inverse, edges: Floats, noise: float, dof: float, null: Any, free: Flags
    ) -> None:
        self._inverse, self._edges, self._free = inverse, edges, free
        self.noise, self.dof, self.null = noise, dof, null

    def __repr__(self) -> str:
        return f"SparseUncertainty(noise={self.noise}, dof={self.dof})"

    @property
    def rank(self) -> int:
        return self._inverse.shape[1] + self._edges.shape[1]

    @property
    def held(self) -> Flags:
        return ~self._free

    @cached_property
    def root(self) -> Floats:  # type: ignore[override]
        if (n := len(self._free)) > MOST_DENSE:
            raise ValueError(
                f"That needs the whole covariance matrix, which for {n:,} parameters is not "
                "formed. Read fit.stderr, or a block such as fit.cov[:3, :3]."
            )
        return self._placed(np.c_[self._inverse.dense_root(), self._edges])

    def among(self, free: Ints, n: int) -> "SparseUncertainty":
        flags = np.bincount(free, minlength=n) > 0
        wide = SparseUncertainty(self._inverse, self._edges, self.noise, self.dof, None, flags)
        wide.null = None if self.null is None else wide._placed(self.null)
        return wide

    def reweighted(self, factors: Floats) -> "SparseUncertainty":
        """The same, with each row of J multiplied by a factor that leaves its rank as it was."""
        A, inverse = self._inverse.A, copy(self._inverse)
        (J := A.J._replace(values=A.J.values.copy())).weigh(factors)
        inverse.A = Damped(J, J.column_lengths(len(A.d))[1] * (A.scales != 0), A.d)
        return SparseUncertainty(inverse, self._edges, self.noise, self.dof, self.null, self._free)

    def leverages(self, weights: Floats) -> Floats:
        """The products of leverage and weight, for the few rows in which that may be highest."""
        scales = self._inverse.A.scales
        J = self._inverse.A.J.matrix(len(scales))
        highest = np.argsort(-weights * ((J * scales) ** 2).sum(axis=1))
        rows = highest[: min(np.count_nonzero(weights), 20)]
        return weights[rows] * [g @ self._inverse.times(g) for g in J[rows].toarray()]

    def _deviations(self) -> Any:
        if self.null is not None and self.null[self._free].any(axis=1).all():
            return np.zeros(len(self._free))  # no need to find what would be made infinite
        if (found := self._inverse.deviations()) is None:
            return None
        return self._placed(row_lengths(np.column_stack([found, self._edges])))

    def _deviations_of(self, gradients: Floats) -> Floats:
        """One solve for each row, or else for each column that is used, as few are in a band."""
        G = gradients[:, self._free]
        if len(used := np.flatnonzero(G.any(axis=0))) < len(G):
            rows = [self._times(1.0 * (np.arange(G.shape[1]) == j))[used] for j in used]
            G, block = G[:, used], np.reshape(rows, (len(used), len(used)))
            variances = ((G @ block) * G).sum(axis=1)
            if (variances >= CANCELLED * (np.square(G) @ block.diagonal())).all():
                return np.sqrt(variances)
        return np.sqrt([abs(g @ self._times(g)) for g in gradients[:, self._free]])

    def _times(self, g: Floats) -> Floats:
        return self._inverse.times(g) + self._edges @ (g @ self._edges)

    def cov(self) -> Any:
        return super().cov() if len(self._free) <= MOST_DENSE else Covariance(self)

    def column(self, j: int) -> Floats:
        """The covariances of every parameter with one."""
        unknown = np.isinf(self.noise) | (self.null is not None and self.null.any(axis=1))
        unknown = np.broadcast_to(unknown, len(self._free))
        if unknown[j]:
            return np.full(len(unknown), np.inf)
        unit = 1.0 * (np.flatnonzero(self._free) == j)
        return np.where(unknown, np.inf, self.noise**2 * self._placed(self._times(unit)))

    def _placed(self, rows: Floats) -> Floats:
        whole = np.zeros((len(self._free), *rows.shape[1:]))
        whole[self._free] = rows
        return whole


class Covariance:
    """A covariance matrix too large to hold. Index it like an array, at one solve a column."""

    def __init__(self, uncertainty: SparseUncertainty) -> None:
        self._uncertainty, self.shape = uncertainty, (len(uncertainty.held),) * 2

    def __getitem__(self, key: Any) -> Any:
        numbers = np.arange(self.shape[0])
        rows, columns = (np.broadcast_to(k, self.shape)[key] for k in (numbers[:, None], numbers))
        if np.size(rows) > MOST_DENSE**2:
            return self.__array__()
        rows, columns = sorted(map(np.array, (rows, columns)), key=lambda k: -len(np.unique(k)))
        block = np.empty(rows.shape)
        for j in np.unique(columns):
            block[columns == j] = self._uncertainty.column(j)[rows[columns == j]]
        return block[()]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return self._uncertainty.root  # which refuses, and says why

    def __repr__(self) -> str:
        return f"Covariance of {self.shape[0]:,} parameters. Take a block, as in cov[:3, :3]."
