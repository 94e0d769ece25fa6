"""Sparse linear least squares: conjugate gradients, under the best preconditioner that is cheap.

With a Cholesky factor, the first iteration is the direct solution. Any further ones win back what
forming AᵀA lost, since they multiply by A itself. If A has changed little, an earlier factor will
do. Where a factor would fill in, the diagonal is tried first, and then an incomplete factor.
"""

import math
from collections import deque
from functools import partial
from typing import Any

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import dot
from lsqlearn.linalg.sparse_rows import Rows
from lsqlearn.linear.cg.cgls import Preconditioner, cgls
from lsqlearn.linear.cg.incomplete_cholesky import IncompleteCholesky
from lsqlearn.nonlinear.sparse.cholesky import SHIFT, Cholesky
from lsqlearn.nonlinear.sparse.fill import ladder_for
from lsqlearn.nonlinear.sparse.normal_matrix import Damped, NormalMatrix

STALE_STEPS = 3  # iterations allowed with the factor of an earlier A
# An earlier factor is tried if A's columns have moved by less than this, by one entry in so many.
SMALL_CHANGE, SAMPLE = 1.5e-3, 17
# It is given up at once if it misjudges the first decrease by this share. It does with a free
# gauge, which has turned since the factor was made.
TOO_STALE = 0.03
# A step is solved for until no more than this share of its decrease is still to be had.
STEP_TOLERANCE = 1e-4
# How far the rounding in Aᵀy may push x along a free gauge, for a y of length 1.
MOST_PUSH = 20 * EPS / SHIFT


class Solver:
    """For matrices of one pattern. A preconditioner that has failed is not tried again."""

    def __init__(self, J: Rows, n: int) -> None:
        self.normal = NormalMatrix(J, n)
        self._ladder, work = ladder_for(self.normal)
        self.cholesky = Cholesky(self.normal, work)
        self._may_be_stale = True
        self._prepared: tuple[Damped, Preconditioner] | None = None

    @property
    def is_direct(self) -> bool:
        return self._ladder[0][0] == "complete"

    def insist_on_a_factor(self) -> bool:
        """False if it is out of reach."""
        if self._ladder[-1][0] == "complete":
            self._ladder, self._prepared = self._ladder[-1:], None
        return self.is_direct

    def prepared(self, A: Damped, change: float = 0.0) -> Preconditioner:
        """An approximation to (AᵀA)⁻¹, or to that of an A which differs by the ``change``."""
        if self._prepared is None or not self.change_to(A) <= change:
            self._prepared = None  # it is overwritten, and Ctrl-C may leave that half done
            self._prepared = A, self._preconditioner(A)
        return self._prepared[1]

    def solve(
        self, A: Damped, y: Floats, tolerance: float = STEP_TOLERANCE
    ) -> tuple[Floats, Floats]:
        """The x that minimises ‖Ax − y‖, and Ax. y may leave out the rows of diag(d)."""
        change = self.change_to(A)
        if 0 < change < SMALL_CHANGE and self.is_direct and self._may_be_stale:
            x, Ax, done = _descend(A, y, self.cholesky, tolerance, STALE_STEPS)
            if done:
                return x, Ax
            self._may_be_stale = False
        self._prepared = None if change else self._prepared
        while True:
            x, Ax, done = _descend(A, y, self.prepared(A), tolerance, self._ladder[0][1])
            if done or len(self._ladder) == 1:
                return x, Ax
            self._ladder, self._prepared = self._ladder[1:], None

    def solve_normal(self, A: Damped, g: Floats, tolerance: float) -> Floats:
        """(AᵀA)⁻¹g. It is least squares for any y with Aᵀy = g, as the rows of diag(d) can give."""
        y = np.concatenate([np.zeros(len(A.J.starts) - 1), g / A.d])
        return self.solve(A, y, tolerance)[0]

    def change_to(self, A: Damped) -> float:
        """About how far a column has moved since the preconditioner was made, by a sample.

        It is infinite if the damping has changed, or the parameters that are held.
        """
        if self._prepared is None:
            return np.inf
        if (old := self._prepared[0]) is A:
            return 0.0
        change = _change(A.J.columns, A.J.values, A.scales, A.d, old.J.values, old.scales, old.d)
        return change if A.J is old.J else max(change, EPS)

    def _preconditioner(self, A: Damped) -> Preconditioner:
        if self.is_direct:
            self.cholesky.factor(A)
            return self.cholesky
        squares = 1 + A.d * A.d
        if self._ladder[0][0] == "diagonal":
            return partial(np.multiply, 1 / squares)
        unit = squares**-0.5
        factor = IncompleteCholesky(self.normal.upper(A._replace(scales=A.scales * unit), 0.0))
        return lambda g: unit * factor(unit * g)


@kernel(allocates=False)
def _change(
    columns: Any, J: Floats, scales: Floats, d: Floats, old_J: Floats, old: Floats, old_d: Floats
) -> float:
    for j in range(len(d)):
        is_damped_alike = abs(old_d[j] * old_d[j] - d[j] * d[j]) <= SHIFT + 0.1 * d[j] * d[j]
        if not is_damped_alike or (old[j] == 0.0) != (scales[j] == 0.0):
            return math.inf
    squares = 0.0
    for k in range(0, len(columns), SAMPLE):
        gap = J[k] * scales[columns[k]] - old_J[k] * old[columns[k]]
        squares += gap * gap
    return math.sqrt(squares * SAMPLE / len(d))


def _descend(
    A: Damped, y: Floats, M: Preconditioner, tolerance: float, most: int
) -> tuple[Floats, Floats, bool]:
    """x and Ax, and whether the tolerance was met. gᵀM⁻¹g estimates the decrease that is left."""
    m, is_factor = len(A.J.starts) - 1, type(M) is Cholesky
    first, squares = A.transposed_times(y), dot(y[:m], y[:m])
    # What is left below this floor may be rounding error. Chasing it would run off along a gauge.
    floor = (MOST_PUSH**2 * SHIFT if is_factor else 1e4 * EPS**2) * squares
    if is_factor:
        Ax = A.times(x := M(first))
        left, fitted = dot(first, x), dot(Ax, Ax)
        if abs(fitted - left) <= max(tolerance * left, floor):  # it did as M foresaw
            return x, Ax, True
        if most == STALE_STEPS and not abs(fitted - left) < TOO_STALE * left:
            return x, Ax, False
        x *= min(left / fitted, 1.0)
    else:
        x = np.zeros(len(A.d))
    y, waiting = np.append(y, np.zeros(m + len(x) - len(y))), deque[Floats]()
    for k, (x, r, g) in enumerate(cgls(A, y, x, lambda _: waiting.pop())):  # noqa: B007, B020
        waiting.append(M(g))
        left, fitted = dot(g, waiting[0]), dot(first, x)
        # Without a factor the estimate may be far too low, which matters if a fit is about to stop.
        is_doubtful = not is_factor and fitted < 1e-10 * squares
        done = abs(left) <= max(tolerance ** (1 + is_doubtful) * fitted, floor)
        if done or k == most:
            break
    return x, r + y, done
