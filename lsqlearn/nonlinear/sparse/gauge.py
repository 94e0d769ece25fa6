"""Gauge freedom: the directions in which parameters can move without changing any residual.

Least squares recovers all of a random vector v from Jv, except its part in the null space of J.
So what is left over is a random null vector. A few of those show which parameters are undetermined.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import norm
from lsqlearn.linalg.sparse_rows import Damped, Rows
from lsqlearn.nonlinear.sparse.cholesky import SHIFT
from lsqlearn.nonlinear.sparse.solver import SMALL_CHANGE, Solver

MOST_PROBES, MOST_ROUNDS = 12, 8
# The first probes name what is undetermined. The others only count, and need shrink only to this.
FINE_PROBES, ENOUGH_TO_COUNT = 2, 1e-7
# What is left of a probe, whose entries began at about 1, is nothing if it is this short.
VANISHED = 1e-7
# Relative to the largest entry of a null vector, one this small is rounding error.
BLUR = 1e-7
# Conjugate gradients alone could never fit a direction that J shrinks to this.
WITHOUT_A_FACTOR = 1e-10
# A shift far above the rounding of any pivot.
CLEAR_SHIFT = 1e-11
# For a few parameters, since a generator takes longer to make than a small solve.
DRAWS = np.random.default_rng(0).random((MOST_PROBES + 1, 1000))


class Gauge(NamedTuple):
    """``null`` (n, k) is a random sample of the null space.

    Holding the ``anchors`` leaves no freedom, and there is one for each of its ``dimensions``.
    If it would take too long to find them, they are None, and the count is an estimate.
    """

    null: Floats
    dimensions: int
    anchors: Ints | None


def find_gauge(A: Damped, solver: Solver, tolerance: float) -> Gauge:
    """A direction is null if A shrinks it to the ``tolerance``. So is any column of zeros."""
    n, dead = len(A.d), (A.scales == 0).nonzero()[0]
    found, squares = np.empty((0, n)), []
    if solver.is_direct:
        is_clear = _is_far_from_singular(A, solver, random_vector(A, 0))
    else:
        tolerance = max(tolerance, WITHOUT_A_FACTOR)
        is_clear = solver.least_singular_value(A.J) > tolerance
    if is_clear and len(dead) == 0:
        return Gauge(found.T, 0, dead)
    while not is_clear and len(found) < MOST_PROBES:
        aim = tolerance if len(found) < FINE_PROBES else max(tolerance, ENOUGH_TO_COUNT)
        if (v := _null_part(A, solver, random_vector(A, 1 + len(found)), found, aim)) is None:
            break
        squares.append(len(found) + v.dot(v))  # on average, the null space's dimension
        found = np.concatenate([found, v[None] / norm(v)])
    fine = found[:FINE_PROBES]
    blur = max(BLUR, 100 * tolerance) * np.abs(fine).max(axis=1, keepdims=True, initial=0.0)
    null = np.where(np.abs(fine) > blur, fine, 0.0) * A.scales
    if len(found) == MOST_PROBES:
        anchors = _many_anchors(A, np.flatnonzero(null.any(axis=0)))
    else:
        anchors = qr(found, mode="r", pivoting=True)[1][: len(found)] if len(found) else dead[:0]
    if len(dead):
        null = np.vstack([null, (2 + np.sin(np.arange(n) ** 2)) * (A.scales == 0)])
    if anchors is None:
        return Gauge(null.T, len(dead) + max(round(np.mean(squares)), MOST_PROBES), None)
    return Gauge(null.T, len(dead) + len(anchors), np.concatenate([anchors, dead]))


def random_vector(A: Damped, k: int) -> Floats:
    """The kth, with entries of variance 1, but for the columns of zeros."""
    n = len(A.d)
    draws = DRAWS[k, :n] if n <= DRAWS.shape[1] else np.random.default_rng(k).random(n)
    return (draws - 0.5) * (12**0.5 * np.sign(A.scales))


def _is_far_from_singular(A: Damped, solver: Solver, v: Floats) -> bool:
    """Inverse iteration. The factor at hand serves, if the run was no longer changing it."""
    inverse = solver.factored(A, SMALL_CHANGE)
    shift = max(SHIFT, A.d[0] ** 2)
    for _ in range(4):
        v, before = shift * inverse(v), norm(v)
        if norm(v) < VANISHED:
            return True
        if norm(v) > before / 2:
            break
    solver.factored(A)
    return False


def _null_part(
    A: Damped, solver: Solver, v: Floats, found: Floats, tolerance: float
) -> Floats | None:
    """The part of v that is null, and at right angles to those found, if it has one."""
    Av = A.times(v)
    for _ in range(MOST_ROUNDS):
        aim = max(tolerance * min(norm(v), 1.0) / norm(Av) / 10, 1e-11) if norm(Av) else 1.0
        v = v - solver.fit(A, Av, 1e-8 if solver.is_direct else aim**2)
        v -= found.dot(v).dot(found)
        if not norm(v) > max(VANISHED, 100 * tolerance * (len(found) >= FINE_PROBES)):
            break
        if norm(Av := A.times(v)) <= tolerance * norm(v):
            return v
    return None


def _many_anchors(A: Damped, loose: Ints) -> Ints | None:
    """The pivots that are nothing but the shift, as they show by doubling when it does.

    Only the ``loose`` columns are factored, which is often quick when the whole is not.
    """
    part = Damped(Rows.of(A.J.matrix(len(A.d))[:, loose]), A.scales[loose], 0 * A.d[loose])
    if (solver := Solver(part.J, len(loose))).worth == math.inf:
        return None
    cholesky, pivots = solver.cholesky, []
    for multiple in (1, 2):
        cholesky.factorise(part, multiple * max(CLEAR_SHIFT, A.d.max() ** 2))
        pivots.append(cholesky.on_the_diagonal(cholesky.factor.values) ** 2)
    (anchors,) = (is_anchor := pivots[1] > 1.5 * pivots[0]).nonzero()
    if len(cholesky.B) and len(anchors):
        # The pivots know nothing of long rows, whose pulls on the anchors show what they hold.
        cholesky.factorise(part.damped_by(is_anchor.astype(float)))
        pulls = [cholesky.without_long_rows(row)[anchors] for row in cholesky.B]
        triangle, ranked = qr(pulls, mode="r", pivoting=True)
        anchors = anchors[ranked[np.sum(triangle.diagonal() ** 2 > CLEAR_SHIFT) :]]
    return loose[anchors]
