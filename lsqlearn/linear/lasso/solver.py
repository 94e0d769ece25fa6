"""The order of the lasso's work: descent finds the columns, and the active set their values."""

from collections.abc import Iterator
from copy import copy, deepcopy
from itertools import islice

import numpy as np

from lsqlearn.core.record import Record
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import largest, norm
from lsqlearn.linear.lasso.active_set import (
    DESCENDED,
    PAUSED,
    ROUNDING,
    SOLVED,
    WORK_PER_CALL,
    empty_set,
    finish,
)
from lsqlearn.linear.lasso.coordinate_descent import SWEEPS, descend, origin, sweep
from lsqlearn.linear.paths.penalised import Penalised

TOLERANCE, MAX_ITERATIONS = 1e-8, 10_000

# No |gⱼ| is ever this large, so any greater penalty has the same effect.
NEVER = 4.0

# A wide problem is first solved for up to this many larger penalties, in this ratio.
WARM_UPS, WARM_UP_RATIO = 6, 10

# Descent hands over to the active set after a round in which few columns come or go.
DESCENT_ROUNDS, FEW_CHANGES, FEW_CHANGES_SHARE = 15, 3, 0.05

# A gap of ε leaves θ about √ε from the minimiser. This many times that is still near.
NEAR = 10


class Iterate(Record):
    """``gap`` is relative to ``cost``, and ``active`` counts the slopes that are not zero."""

    stage: str
    theta: Floats
    cost: float
    gap: float
    active: int
    converged: bool = False


class LassoSolver:
    """Solves for one penalty after another, each from the solution before."""

    def __init__(self, problem: Penalised) -> None:
        self.columns, self.point = problem.columns, origin(problem.columns, problem.target)
        self.active = empty_set(self.columns, problem.target, problem.floor)

    def solve(self, lam: Floats, tolerance: float) -> Iterator[Iterate]:
        """Yield the start, and then each round of the work."""
        yield self._descend("start", lam)[0]
        # Under a small penalty, descent on a wide X lands on a dense fit that is far from the
        # answer. It is quicker to get there through the solutions for larger penalties.
        for _ in range(WARM_UPS if len(self.columns) > self.columns.shape[1] else 0):
            factor = largest(self.point.g / lam) / WARM_UP_RATIO
            if factor < 2 * WARM_UP_RATIO:
                break
            for _ in self._descend_and_finish(np.minimum(lam * factor, NEVER), tolerance):
                yield self._descend("warm-up", lam)[0]
        yield from self._descend_and_finish(lam, tolerance)

    def finish(self, lam: Floats, tolerance: float, stage: int = SOLVED) -> Iterator[Iterate]:
        """Go from the active set as it stands to the minimum. Enough alone, if that is near."""
        while True:
            lams = np.array([lam])
            solved, paused, cost, gap = finish(self.active, self.point, lams, tolerance, stage, 1)
            used = int(np.count_nonzero(self.point.theta))
            yield self._iterate("finish", cost, gap, used, solved > 0)
            if not paused:
                return
            stage = PAUSED

    def follow(self, lams: Floats) -> int:
        """`finish` for as many penalties as takes little work, in place. Returns how many."""
        rounds = min(WORK_PER_CALL // (10 * self.columns.size + 1) + 1, MAX_ITERATIONS)
        return finish(self.active, self.point, lams[:rounds], TOLERANCE, SOLVED, rounds)[0]

    def sweep_only(self, lam: Floats, tolerance: float) -> Iterator[Iterate]:
        """Yield the start and each plain sweep over all the columns, until the gap has closed.

        In a flat valley a small gap can leave θ far off, so it must be near the minimiser too.
        """
        now, everything, exact = self._descend("start", lam)[0], np.arange(len(lam)), None
        while True:
            if now.gap <= tolerance:
                exact = exact or self._exact(lam, tolerance)
                near = norm(now.theta - exact.theta) <= NEAR * tolerance**0.5 * norm(exact.theta)
                if near or now.cost <= exact.cost * (1 + ROUNDING):  # there may be many minimisers
                    break
            yield now
            sweep(self.columns, everything, lam, self.point.theta, self.point.r)
            now = self._descend("descent", lam)[0]
        yield now._replace(converged=True)

    def _exact(self, lam: Floats, tolerance: float) -> Iterate:
        twin = copy(self)
        twin.point = deepcopy(self.point)
        return list(islice(twin.finish(lam, tolerance, DESCENDED), MAX_ITERATIONS))[-1]

    def _descend_and_finish(self, lam: Floats, tolerance: float) -> Iterator[Iterate]:
        for _ in range(DESCENT_ROUNDS):
            now, changes = self._descend("descent", lam, SWEEPS)
            yield now
            if changes <= FEW_CHANGES + FEW_CHANGES_SHARE * now.active or now.gap <= tolerance:
                break
        yield from self.finish(lam, tolerance, DESCENDED)

    def _descend(self, stage: str, lam: Floats, sweeps: int = 0) -> tuple[Iterate, int]:
        """With no sweeps, it only measures. Also returns how many columns came or went."""
        cost, gap, active, changes = descend(self.columns, self.point, lam, sweeps)
        return self._iterate(stage, cost, gap, active), changes

    def _iterate(
        self, stage: str, cost: float, gap: float, active: int, converged: bool = False
    ) -> Iterate:
        cost, theta = cost + self.active.floor, self.point.theta.copy()
        return Iterate(stage, theta, cost, gap / cost if cost else 0.0, active, converged)
