"""Ridge regression at every penalty, from one singular value decomposition.

With X = USVᵀ, ridge keeps the share s²/(s² + λ) of the least-squares fit along each column of U.
Those shares add up to the effective degrees of freedom.

The fitted values are Hy, and a row that is left out of the fit has its residual multiplied by
exactly 1/(1 − Hᵢᵢ). So leave-one-out cross-validation needs no more than the same decomposition.
"""

from dataclasses import dataclass

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.linalg.lapack import graded_svd, thin_svd
from lsqlearn.linalg.rank import echelon
from lsqlearn.linalg.triangular import inverse_of_triangle
from lsqlearn.linear.direct.factorise import triangle_for
from lsqlearn.linear.paths.cross_validation import ROWS_AT_ONCE, ErrorCurve, held_out_error
from lsqlearn.linear.paths.penalised import Penalised

# Singular values that span more than this ratio need Jacobi's method to keep their digits.
GRADED = 1e3

# A row whose 1 − Hᵢᵢ is smaller than this has lost too many digits, and is really left out.
TOO_FEW_DIGITS = 1e-8


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The singular values s that are more than rounding, in units of ``unit``, and Uᵀy.

    ``V`` (columns, rank) is in standard slopes. Methods give a row for each penalty.
    """

    problem: Penalised
    s: Floats
    V: Floats
    Uty: Floats
    unit: float

    def kept(self, lams: Floats) -> Floats:
        """s²/(s² + λ)"""
        return (self.s / np.hypot(self.s, self._root(lams))) ** 2

    def slopes(self, lams: Floats) -> Floats:
        length = np.hypot(self.s, self._root(lams))
        return (self.s / length * self.Uty / length) @ self.V.T

    def lost(self, lams: Floats) -> Floats:
        """λ/(s² + λ), with λ = 0 standing for one that is too small to matter."""
        root = np.maximum(self._root(lams), 1e-20 * self.s.min(initial=1.0))
        return (root / np.hypot(self.s, root)) ** 2

    def lam_at(self, s: float) -> float:
        """The user's penalty that halves the fit along a direction with that singular value."""
        root = float(s) * self.unit * self.problem.design.root_weight
        return root * root

    def _root(self, lams: Floats) -> Floats:
        """√λ, in the units of s."""
        with np.errstate(over="ignore"):
            root = np.sqrt(lams)[:, None] / self.problem.design.root_weight / self.unit
        return np.minimum(root, 1e300)


def spectrum(problem: Penalised) -> Spectrum:
    columns, y, rounding, unit = problem.in_proportion()
    _, s, Ut = thin_svd(triangle_for(columns)[:, :-1] if len(columns) > 2 * len(y) > 0 else columns)
    if not s.min(initial=np.inf) > max(s.max(initial=0.0) / GRADED, 10 * rounding.max()):
        columns, y = echelon(columns, y, rounding)
        s, Ut = graded_svd(columns)
    V = columns @ Ut.T / s  # formed this way, each row is accurate in its own column's units
    return Spectrum(problem, s, V * (problem.design.spread / unit)[:, None], Ut @ y, unit)


def ridge_slopes(problem: Penalised, lams: Floats) -> Floats:
    return spectrum(problem).slopes(lams)


def leave_one_out(data: LinearData, svd: Spectrum) -> ErrorCurve:
    problem, shares = svd.problem, svd.problem.shares
    Q = _orthonormal_columns(svd)
    U, y = Q[:, int(data.intercept) :], np.sqrt(shares) * problem.response.y
    Uty = y @ U
    # Residuals and 1 − Hᵢᵢ are built up from those of the fit without a penalty. If that fit is
    # exact, as for a wide X, they start from zero and nothing cancels.
    exact = Q.shape[1] == data.m
    free = np.zeros(data.m) if exact else 1 - np.einsum("ij,ij->i", Q, Q)
    unexplained = np.zeros(data.m) if exact else y - Q @ (y @ Q)

    def squared_errors(rows: slice, lams: Floats) -> Floats:
        lost = svd.lost(lams).T
        r = unexplained[rows, None] + (U[rows] * Uty) @ lost
        divisor = free[rows, None] + U[rows] ** 2 @ lost
        squares = (r / np.maximum(divisor, 1e-100)) ** 2 / shares[rows, None]
        doubtful = divisor < TOO_FEW_DIGITS * (lost.max(axis=0) if exact else 1.0)
        for i in np.flatnonzero(doubtful.any(axis=1)):
            row = np.arange(data.m) == rows.start + i
            squares[i] = held_out_error(data, problem, row, lams, ridge_slopes)
        return squares

    def curve(lams: Floats) -> tuple[Floats, Floats]:
        mean, mean_square = np.zeros(len(lams)), np.zeros(len(lams))
        with Progress("leave-one-out", data.m) as progress:
            for first in range(0, data.m, ROWS_AT_ONCE):
                progress.update(first, "rows")
                rows = slice(first, first + ROWS_AT_ONCE)
                squares = squared_errors(rows, lams)
                mean += shares[rows] @ squares
                mean_square += shares[rows] @ squares**2
        return mean, np.sqrt(np.maximum(mean_square - mean**2, 0.0) / (data.m - 1))

    return curve


def _orthonormal_columns(svd: Spectrum) -> Floats:
    """U = XVS⁻¹, after the intercept's column. Their triangle only squares up their rounding."""
    design = svd.problem.design
    U = design.matrix()[:, : len(svd.V)] @ (svd.V / svd.s)
    U = np.column_stack([np.ones((design.m, int(design.intercept))), U])
    U *= np.sqrt(svd.problem.shares)[:, None]
    return U @ inverse_of_triangle(triangle_for(U)) if U.size else U
