"""Sparse linear least squares: conjugate gradients, under the best preconditioner that is cheap.

With a Cholesky factor, the first iteration is the direct solution. Any further ones win back what
the factor lost, since they multiply by A itself. If A has changed little, an earlier factor will
do. Where a factor would fill in, the diagonal is tried first, and then an incomplete factor.
"""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np
from psutil import virtual_memory

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import dot, norm
from lsqlearn.linalg.sparse_rows import Damped, Index, Rows, add_normal_product
from lsqlearn.linear.cg.incomplete_cholesky import IncompleteCholesky
from lsqlearn.nonlinear.sparse.cholesky import NO_LONG_ROWS, SHIFT, Cholesky, Factor, substitute
from lsqlearn.nonlinear.sparse.ordering import Graph

# Multiplications: of a factor that is quick, and of one that is made as a last resort.
QUICK_WORK, MOST_WORK = 3e10, 2e12
# The foreseen entries are several times too many, so each is reckoned at only this many bytes.
BYTES_AN_ENTRY = 8
# An iteration takes as long as so many of a factor's multiplications, for each entry of A.
WORK_AN_ENTRY = 20
# The iterations allowed: with the factor of an earlier A, with its own, and at most with others.
STALE_STEPS, FEW_STEPS, MANY_STEPS = 3, 100, 3000
# An incomplete factor is worth having if AᵀA takes this few products for each entry of A.
FEW_PRODUCTS = 20
# With no factor, the iterations are at most this many over A's least singular value.
STEPS_BY_CONDITION = 15
ENTRIES_AT_A_TIME = 100_000_000  # so that Ctrl-C is heard
# An earlier factor is tried if A's columns have moved by less than this, by one entry in so many.
SMALL_CHANGE, SAMPLE = 1.5e-3, 17
# It is given up at once if it misjudges the first decrease by this share. It does with a free
# gauge, which has turned since the factor was made.
TOO_STALE = 0.03
# A step is solved for until no more than this share of its decrease is still to be had.
STEP_TOLERANCE = 1e-4
# How far the rounding in Aᵀy may push x along a free gauge, for a y of length 1.
MOST_PUSH = 20 * EPS / SHIFT
_DONE, _FAILED = -1.0, -2.0
_NONE = np.empty(0, Index)
_NO_FACTOR = Factor(_NONE, _NONE, _NONE, np.empty(0), _NONE, NO_LONG_ROWS)


class Solver:
    """For matrices of J's pattern. ``work`` bounds a factor's, or is infinite if it is too big.

    Before the factor, those of the ``ladder`` are tried, each for so many iterations. One that has
    failed is not tried again.
    """

    def __init__(self, J: Rows, n: int) -> None:
        self.pattern, self.graph, self.work = J, Graph(J, n), n**3 / 3
        self._factored: Damped | None = None
        self._may_be_stale, self._ladder = True, list[tuple[str, int]]()
        self.worth = worth = self._worth_of_a_factor(J, n)
        if worth > 6 * FEW_STEPS and self.graph.products <= FEW_PRODUCTS * len(J.values):
            most = int(min(worth / 3, MANY_STEPS))
            self._ladder = [("diagonal", 2 * FEW_STEPS), ("incomplete", most)]
        elif worth >= FEW_STEPS:
            self._ladder = [("diagonal", int(min(worth, MANY_STEPS)))]

    def _worth_of_a_factor(self, J: Rows, n: int) -> float:
        """In iterations, or infinite if it is not quick. Ever better bounds are tried in turn."""
        iteration = WORK_AN_ENTRY * (len(J.values) + n)
        if self.work < min(FEW_STEPS * iteration, QUICK_WORK):
            return 0
        entries, self.work = self.graph.foreseen_work()
        if BYTES_AN_ENTRY * entries > 1e8 and BYTES_AN_ENTRY * entries > virtual_memory().available:
            self.work = math.inf
        if self.work > QUICK_WORK:
            return math.inf
        if self.least_singular_value(J) * self.work / iteration > STEPS_BY_CONDITION:
            return FEW_STEPS
        return self.cholesky.work / iteration if self.work > FEW_STEPS * iteration else 0

    @cached_property
    def cholesky(self) -> Cholesky:
        return Cholesky(self.pattern, self.graph)

    @property
    def is_direct(self) -> bool:
        return not self._ladder

    def least_singular_value(self, J: Rows) -> float:
        """A bound on that of J with unit columns, from its rows of one entry, such as priors."""
        alone, n = self.graph.alone, self.graph.n
        if len(alone) < n:
            return 0.0
        shares = J.values[alone] * J.column_lengths(n)[1][J.columns[alone]]
        return math.sqrt(np.bincount(J.columns[alone], shares**2, n).min())

    def suits(self, J: Rows) -> bool:
        own = self.pattern
        return J.columns is own.columns or all(map(np.array_equal, J[:2], own[:2]))

    def insist_on_a_factor(self) -> bool:
        """False if it is out of reach."""
        self._ladder = [] if self.work <= MOST_WORK else self._ladder
        return self.is_direct

    def factored(self, A: Damped, change: float = 0.0) -> Cholesky:
        """The factor of AᵀA, or that of an A which differs by the ``change``."""
        if not self._change_to(A) <= change:
            self._factored = None  # it is overwritten, and Ctrl-C may leave that half done
            self.cholesky.factorise(A)
            self._factored = A
        return self.cholesky

    def solve(self, A: Damped, g: Floats, size: float, tolerance: float = STEP_TOLERANCE) -> Any:
        """The x that minimises ‖Ax − y‖, given g = Aᵀy and ‖y‖. Also ‖Jx‖ and JᵀJx, scaled."""
        descend = partial(_descend, A, g, size, tolerance)
        while self._ladder:
            kind, most = self._ladder[0]
            factor = _NO_FACTOR if kind == "diagonal" else self._incomplete(A)
            found, is_done = descend(factor, most, 0.0)
            if is_done or (len(self._ladder) == 1 and self.work > MOST_WORK):
                return found
            del self._ladder[0]
        if 0 < (change := self._change_to(A)) < SMALL_CHANGE and self._may_be_stale:
            found, self._may_be_stale = descend(self.cholesky.factor, STALE_STEPS, TOO_STALE)
            if self._may_be_stale:
                return found
        self._factored = None if change else self._factored  # so that it is not measured again
        return descend(self.factored(A).factor, FEW_STEPS, math.inf)[0]

    def fit(self, A: Damped, y: Floats, tolerance: float) -> Floats:
        """The x that minimises ‖Ax − y‖."""
        return self.solve(A, A.transposed_times(y), norm(y), tolerance)[0]

    def _change_to(self, A: Damped) -> float:
        """About how far a column has moved since the factor was made, by a sample.

        It is infinite if the damping has changed, or the parameters that are held.
        """
        if (old := self._factored) is None:
            return math.inf
        change = _change(A.J.columns, A.J.values, A.scales, A.d, old.J.values, old.scales, old.d)
        return change if A.J is old.J else max(change, EPS)

    def _incomplete(self, A: Damped) -> Factor:
        n, lengths = len(A.d), np.hypot(1, A.d)
        J = A.J._replace(values=A.J.values * (A.scales / lengths)[A.J.columns]).matrix(n)
        J = J[np.flatnonzero(A.J.counts <= self.graph.longest)]
        starts, columns, R = IncompleteCholesky(J.T @ J).rows
        starts, R, order = starts.astype(Index), R * lengths[columns], np.arange(n, dtype=Index)
        return Factor(starts, starts, columns.astype(Index), R, order, NO_LONG_ROWS)


def _descend(
    A: Damped, g: Floats, size: float, tolerance: float, factor: Factor, most: int, slack: float
) -> tuple[Any, bool]:
    """And whether the tolerance was met. A whole factor may misjudge its step by the ``slack``."""
    # What is left below this floor may be rounding error. To chase it is to run along a gauge.
    floor = (MOST_PUSH**2 * SHIFT if slack else 1e4 * EPS**2) * size * size
    # Without one the estimate may be far too low, which matters if a fit is about to stop.
    limits = tolerance, floor, 0.0 if slack else 1e-10 * size * size, slack
    share = 1 + ENTRIES_AT_A_TIME // (len(A.J.values) + len(factor.values) + 1)
    x, pull, work, last = np.zeros(len(g)), np.zeros(len(g)), np.empty((4, len(g))), 0.0
    while most > 0 and last >= 0:
        steps, most = min(share, most + 1), most - share
        last = _iterate(A.J[:], A.scales, A.d, factor[:], g, limits, steps, last, x, pull, work)
    return (x, abs(dot(x, pull)) ** 0.5, pull), last == _DONE


@kernel(allocates=False, reorder_sums=True)
def _iterate(
    J: Any, scales: Floats, d: Floats, factor: Any, g: Floats, limits: Any, steps: int, last: float,
    x: Floats, pull: Floats, work: Floats,
) -> float:  # fmt: skip
    """Steps of conjugate gradients. With a preconditioner M, gᵀM⁻¹g is about the decrease left.

    ``last`` is that of the step before, or zero at first. It is returned, unless they have ended.
    """
    (tolerance, floor, doubtful, slack), rest, z, p, q = limits, work[0], work[1], work[2], work[3]
    for _ in range(steps):
        for j in range(len(g)):
            rest[j] = g[j] - pull[j] - d[j] * d[j] * x[j]
            z[j] = rest[j] / (1 + d[j] * d[j])
        if len(factor[0]):
            substitute(factor, rest, q, z)
        left, gained, curvature = dot(rest, z), dot(g, x), 0.0
        enough = max((tolerance * tolerance if gained < doubtful else tolerance) * gained, floor)
        if not left > (enough if last else 0.0):
            return _DONE
        for j in range(len(g)):
            p[j] = z[j] + left / last * p[j] if last else z[j]
            z[j], q[j], curvature = scales[j] * p[j], 0.0, curvature + (d[j] * p[j]) ** 2
        curvature += add_normal_product(J[0], J[1], J[2], z, q)
        miss = abs(curvature - left) if slack and not last else math.nan
        is_foreseen = miss <= max(tolerance * left, floor)
        if not (is_foreseen or curvature > 0) or (miss > slack * left and not is_foreseen):
            return _FAILED
        # A factor's own step is never lengthened, as it may be along a free gauge.
        length, last = left / curvature, left
        if miss >= 0:
            length, last = 1.0 if is_foreseen else min(length, 1.0), math.inf
        for j in range(len(g)):
            x[j], pull[j] = x[j] + length * p[j], pull[j] + length * scales[j] * q[j]
        if is_foreseen:
            return _DONE
    return last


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
