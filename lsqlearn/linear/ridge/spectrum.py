"""Ridge regression at every penalty, from one singular value decomposition.

With X = USVᵀ, ridge keeps the share s²/(s² + λ) of the least-squares fit along each column of U.
Those shares add up to the effective degrees of freedom.

The fitted values are Hy, and a row that is left out of the fit has its residual multiplied by
exactly 1/(1 − Hᵢᵢ). So leave-one-out cross-validation needs no more than the same decomposition.
"""

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.progress import Progress
from lsqlearn.core.record import Record
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import largest, norm, row_lengths
from lsqlearn.linalg.lapack import decomposed, graded_svd, thin_svd
from lsqlearn.linalg.rank import echelon
from lsqlearn.linalg.scaling import root_shares
from lsqlearn.linalg.triangular import inverse_of_triangle
from lsqlearn.linear.direct.solve import AS_GOOD_AS_QR, triangle_for
from lsqlearn.linear.paths.cross_validation import ROWS_AT_ONCE, ErrorCurve, held_out_error
from lsqlearn.linear.paths.penalised import Penalised

# Singular values that span more than this ratio need Jacobi's method to keep their digits. It is
# slow, and gains little where the columns are alike in size, so those are allowed the second.
GRADED, GRADED_IF_ALIKE = 1e3, 1e6

# A row whose 1 − Hᵢᵢ is smaller than this has lost too many digits, and is really left out.
TOO_FEW_DIGITS = 1e-8


class Spectrum(Record):
    """The singular values s that are more than rounding, in units of ``unit``, with Uᵀ and Uᵀy.

    V is left as ``columns``·US⁻¹, in which form each row is accurate in its own column's units.
    It ``has_rows`` if U has one for each of the data, as when X is wide and well conditioned.
    """

    problem: Penalised
    columns: Floats
    s: Floats
    Ut: Floats
    Uty: Floats
    unit: float
    has_rows: bool

    def path(self, lams: Floats) -> tuple[Floats, Floats]:
        """A row of standard slopes for each penalty, and its degrees of freedom."""
        with np.errstate(over="ignore"):
            root = self._root(lams)[:, None]
            gains = 1 / (self.s + root * (root / self.s))  # s/(s² + λ), with no squares to overflow
        US, along = self.Ut / self.s[:, None], gains * self.Uty
        slopes = along.dot(US).dot(self.columns.T)
        # That form of V squares the condition number in the fitted values, so correct them once.
        if len(self.s) and self.s[0] / AS_GOOD_AS_QR > self.s[-1] >= self.s[0] / GRADED_IF_ALIKE:
            missed = along * self.s - slopes.dot(self.columns).dot(self.Ut.T)
            slopes += (gains * missed).dot(US).dot(self.columns.T)
        slopes *= self.problem.design.spread / self.unit
        return slopes, gains.dot(self.s)

    def lost(self, lams: Floats) -> Floats:
        """λ/(s² + λ), a column for each penalty. A zero stands for one too small to matter."""
        with np.errstate(over="ignore"):
            root = np.maximum(self._root(lams), 1e-20 * self.s.min(initial=1.0))
            return 1 / (1 + (self.s[:, None] / root) ** 2)

    def lam_at(self, s: float) -> float:
        """The user's penalty that halves the fit along a direction with that singular value."""
        root = float(s) * self.unit * self.problem.design.root_weight
        return root * root

    def _root(self, lams: Floats) -> Floats:
        """√λ, in the units of s."""
        return np.sqrt(lams) / self.problem.design.root_weight / self.unit


def spectrum(problem: Penalised) -> Spectrum:
    columns, y, rounding, unit = problem.in_proportion()
    # A tall X has shown by now whether it is likely to be well conditioned.
    is_uneven = largest(rounding) > AS_GOOD_AS_QR * rounding[rounding.argmin()]
    factors = problem.factors
    s, Ut = _left_singular(columns, not factors or factors.method == "normal" and not is_uneven)
    span = GRADED if is_uneven else GRADED_IF_ALIKE
    if is_graded := len(s) and not s[-1] > max(s[0] / span, 10 * largest(rounding)):
        columns, y = echelon(columns, y, rounding)
        s, Ut = graded_svd(columns)
    return Spectrum(problem, columns, s, Ut, Ut.dot(y), unit, not (factors or is_graded))


def _left_singular(columns: Floats, is_likely: bool) -> tuple[Floats, Floats]:
    """s and Uᵀ. The eigenvalues of XXᵀ take half as long, but square the condition number."""
    if is_likely and columns.size and 1e-100 < norm(columns.ravel()) < 1e100:
        squares, U = decomposed(np.linalg.eigh, columns.T.dot(columns))
        if squares[0] * AS_GOOD_AS_QR**2 > squares[-1]:
            return np.sqrt(squares[::-1]), U.T[::-1].copy()
    is_long = len(columns) > 2 * columns.shape[1] > 0
    return thin_svd(triangle_for(columns)[:, :-1] if is_long else columns)[1:]


def ridge_slopes(problem: Penalised, lams: Floats) -> Floats:
    return spectrum(problem).path(lams)[0]


def leave_one_out(data: LinearData, svd: Spectrum) -> ErrorCurve:
    problem, w, total = svd.problem, svd.problem.design.weights, svd.problem.design.total
    Q, y = _orthonormal_columns(svd)
    Qty = y.dot(Q)
    # Residuals and 1 − Hᵢᵢ are built up from those of the fit without a penalty. If that fit is
    # exact, as for a wide X, they start from zero and nothing cancels.
    exact = Q.shape[1] == data.m
    free = np.zeros(data.m) if exact else 1 - row_lengths(Q) ** 2
    unexplained = np.zeros(data.m) if exact else y - Q.dot(Qty)

    def curve(lams: Floats) -> tuple[Floats, Floats]:
        lost, sums = np.zeros((len(Qty), len(lams))), np.zeros((2, len(lams)))
        lost[int(data.intercept) :] = svd.lost(lams)  # none of the intercept is
        least = TOO_FEW_DIGITS * (lost.max(axis=0, initial=0.0) if exact else np.ones(len(lams)))
        lost_of_y, doubtful = Qty[:, None] * lost, np.empty(data.m, bool)
        with Progress("leave-one-out", data.m) as progress:
            for first in range(0, data.m, ROWS_AT_ONCE):
                progress.update(first, "rows")
                rows = slice(first, first + ROWS_AT_ONCE)
                r, divisors = Q[rows].dot(lost_of_y), np.square(Q[rows]).dot(lost)
                _add_errors(
                    r, divisors, unexplained[rows], free[rows], w[rows], least, sums, doubtful[rows]
                )
        for i in doubtful.nonzero()[0]:
            squares = held_out_error(data, problem, ridge_slopes, np.arange(data.m) == i, lams)
            sums += squares, squares * (squares / w[i])
        mean, mean_square = sums[0] / total, sums[1] / total
        return mean, np.sqrt(np.maximum(mean_square - mean * mean, 0.0) / (data.m - 1))

    return curve


@kernel(allocates=False)
def _add_errors(
    r: Floats,
    divisors: Floats,
    unexplained: Floats,
    free: Floats,
    w: Floats,
    least: Floats,
    sums: Floats,
    doubtful: Flags,
) -> None:
    """Add up wᵢeᵢ² and wᵢeᵢ⁴, where √wᵢ·eᵢ = (unexplained + r)/(free + divisor), for each penalty.

    A row is left out, as ``doubtful``, if any such denominator is below the ``least``.
    """
    for i in range(len(r)):
        miss, left, per_weight, too_small = unexplained[i], free[i], 1 / w[i], 0
        for k in range(len(least)):
            too_small += left + divisors[i, k] < least[k]
        doubtful[i] = too_small > 0
        for k in range(0 if too_small else len(least)):
            square = ((miss + r[i, k]) / max(left + divisors[i, k], 1e-100)) ** 2
            sums[0, k] += square
            sums[1, k] += square * (square * per_weight)


def _orthonormal_columns(svd: Spectrum) -> tuple[Floats, Floats]:
    """The intercept's column and U = XVS⁻¹, for the weighted rows, and the y of those."""
    design, ones = svd.problem.design, int(svd.problem.design.intercept)
    if svd.has_rows and ones + len(svd.s) == design.m:
        U, mirror = np.eye(design.m), root_shares(design)
        U[ones:, ones:], mirror[0] = svd.Ut.T, mirror[0] + 1
        U -= ones * np.outer(mirror / mirror[0], mirror.dot(U))  # undoing that of `Penalised`
        return U, np.sqrt(design.weights) * svd.problem.response.y
    rows, width = design.weighted_rows(svd.problem.response.y, slice(None)), len(svd.columns)
    X, US, U = rows[:, :width], svd.Ut.T / svd.s, np.empty((design.m, ones + len(svd.s)))
    columns = svd.columns * (design.spread / svd.unit)[:, None]
    XV = X.dot(columns).dot(US) if width > design.m else X.dot(columns.dot(US))  # the cheaper way
    U[:, :ones], U[:, ones:] = rows[:, width:-1], XV / svd.s
    # Their triangle scales them, and squares up their rounding.
    return U.dot(inverse_of_triangle(triangle_for(U))) if U.size else U, rows[:, -1]
