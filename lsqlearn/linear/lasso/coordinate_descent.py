"""Coordinate descent for the lasso, ½‖Xθ − y‖² + Σ λⱼ|θⱼ|, on columns of length 1.

With the other parameters held, the cost is a parabola in θⱼ plus a kink at zero. Its minimum is
the parabola's, moved towards zero by λⱼ and stopped there. A sweep does that to each in turn.

A few sweeps find nearly the right columns, and `LassoSolver` leaves the rest to the active set.
"""

import math
from collections.abc import Iterator
from copy import copy
from itertools import islice
from typing import NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, copy_into, dot, norm
from lsqlearn.linear.lasso.active_set import (
    ROUNDING,
    ActiveSet,
    admit,
    empty_set,
    settle,
    solve_on_members,
    start_from,
)
from lsqlearn.linear.paths.penalised import Penalised

TOLERANCE, MAX_ITERATIONS = 1e-8, 10_000

# No |gⱼ| is ever this large, so any greater penalty has the same effect.
NEVER = 4.0

# A wide problem is first solved for up to this many larger penalties, in this ratio.
WARM_UPS, WARM_UP_RATIO = 6, 10

# A round of descent sweeps the columns in use and at least this many others, this often.
FEWEST_CANDIDATES, SWEEPS_PER_ROUND = 100, 10

# Descent hands over to the active set after a round that changes only a few signs.
DESCENT_ROUNDS, FEW_CHANGES, FEW_CHANGES_SHARE = 15, 3, 0.05

# A gap of ε leaves θ about √ε from the minimiser. This many times that is still near.
NEAR = 10

WORK_PER_CALL = 2 * 10**8  # multiplications, between two chances for Ctrl-C


@kernel(allocates=False)
def soft_threshold(z: float, lam: float) -> float:
    """The t that minimises ½(t − z)² + λ|t|."""
    if z > lam:
        return z - lam
    if z < -lam:
        return z + lam
    return 0.0


@kernel(allocates=False)
def sweep(columns: Floats, working: Ints, lam: Floats, theta: Floats, r: Floats) -> float:
    """Minimise over each θⱼ of the working set in turn, keeping r = Xθ − y up to date.

    ``columns[j]`` is column j of X. Returns the largest move.
    """
    largest = 0.0
    for j in working:
        best = soft_threshold(theta[j] - dot(columns[j], r), lam[j])
        move = best - theta[j]
        if move != 0.0:
            add_multiple(r, move, columns[j])
            theta[j] = best
            largest = max(largest, abs(move))
    return largest


@kernel(allocates=False)
def duality_gap(theta: Floats, r: Floats, lam: Floats, u: Floats, g: Floats, slack: float) -> float:
    """A bound on how far the cost is above its minimum.

    Any u whose g = Xᵀu has every |gⱼ| ≤ λⱼ proves a lower limit to the cost, and the best u is
    the residual of the solution. So take an estimate u of that, and shrink it until it qualifies
    (to within ``slack``, for rounding). The gap is the cost less that limit.
    """
    shrink, gap = 1.0, 0.0
    for j in range(len(theta)):
        if shrink * abs(g[j]) > lam[j] + slack:
            shrink = (lam[j] + slack) / abs(g[j])
    for i in range(len(r)):
        gap += (r[i] - shrink * u[i]) ** 2 / 2
    for j in range(len(theta)):
        gap += lam[j] * abs(theta[j]) + shrink * g[j] * theta[j]
    return max(gap, 0.0)


@kernel(allocates=False)
def most_violated(violations: Floats, most: int, chosen: Ints) -> int:
    """List up to so many of the columns whose |gⱼ| − λⱼ is positive, choosing about the largest.

    Returns how many there are.
    """
    low = high = trial = 0.0
    for j in range(len(violations)):
        high = max(high, violations[j])
    for _ in range(30):  # bisect for the level that so many exceed
        count = 0
        for j in range(len(violations)):
            count += violations[j] > trial
        if count < most and trial > 0:
            high = trial
        else:
            low = trial
            if count <= most:
                break
        trial = (low + high) / 2
    count = 0
    for j in range(len(violations)):
        if violations[j] > low and count < most:
            chosen[count], count = j, count + 1
    return count


class Iterate(NamedTuple):
    """``gap`` is relative to ``cost``. ``converged`` is set on the last iterate alone."""

    stage: str
    theta: Floats
    cost: float
    gap: float
    converged: bool = False


class LassoSolver:
    """Solves for one penalty after another, each from the solution before."""

    def __init__(self, problem: Penalised) -> None:
        self.columns, self.y, self.floor = problem.columns, problem.target, problem.floor
        self.y_length = (dot(self.y, self.y) + 2 * self.floor) ** 0.5
        self.theta, self.r = np.zeros(len(self.columns)), -self.y
        self.g, self._violations = self.columns @ self.r, np.empty(len(self.columns))
        self._candidates = np.empty(len(self.columns), np.int64)
        self.active = empty_set(self.columns, self.y)

    def solve(self, lam: Floats, tolerance: float) -> Iterator[Iterate]:
        """Yield the start, and then each round of the work."""
        yield self._measure("start", lam)
        # Under a small penalty, descent on a wide X lands on a dense fit that is far from the
        # answer. It is quicker to get there through the solutions for larger penalties.
        for _ in range(WARM_UPS if len(self.theta) > len(self.y) else 0):
            factor = float((np.abs(self.g) / lam).max()) / WARM_UP_RATIO
            if factor < 2 * WARM_UP_RATIO:
                break
            for _ in self._descend_and_finish(np.minimum(lam * factor, NEVER), tolerance):
                yield self._measure("warm-up", lam)
        yield from self._descend_and_finish(lam, tolerance)

    def finish(self, lam: Floats, tolerance: float) -> Iterator[Iterate]:
        """Go from the active set as it stands to the minimum. Enough alone, if that is near."""
        resumed, answer = False, np.empty((1, len(self.theta)))
        while True:
            solved, paused, cost, gap = self._finish(lam[None], tolerance, resumed, 1, answer)
            yield Iterate(
                "finish", self.theta.copy(), cost, gap / cost if cost else 0.0, solved > 0
            )
            if not (resumed := paused):
                return

    def follow(self, lams: Floats, solutions: Floats) -> int:
        """`finish` for as many of these penalties as takes little work. Returns how many."""
        rounds = WORK_PER_CALL // (10 * self.columns.size) + 1
        return self._finish(
            lams[:rounds], TOLERANCE, False, min(rounds, MAX_ITERATIONS), solutions
        )[0]

    def sweep_only(self, lam: Floats, tolerance: float) -> Iterator[Iterate]:
        """Yield the start and each plain sweep over all the columns, until the gap has closed.

        In a flat valley a small gap can leave θ far off, so it must be near the minimiser too.
        """
        now, everything = self._measure("start", lam), np.arange(len(self.theta))
        exact = None
        while True:
            if now.gap <= tolerance:
                exact = exact or self._exact(lam, tolerance)
                near = norm(now.theta - exact.theta) <= NEAR * tolerance**0.5 * norm(exact.theta)
                if near or now.cost <= exact.cost * (1 + ROUNDING):  # there may be many minimisers
                    break
            yield now
            sweep(self.columns, everything, lam, self.theta, self.r)
            self.g = self.columns @ self.r
            now = self._measure("descent", lam)
        yield now._replace(converged=True)

    def _finish(
        self, lams: Floats, tolerance: float, resumed: bool, rounds: int, solutions: Floats
    ) -> tuple[int, bool, float, float]:
        state = self.theta, self.r, self.g, self._violations, self._candidates
        return finish(
            self.active,
            lams,
            tolerance,
            resumed,
            rounds,
            *state,
            self.y_length,
            self.floor,
            solutions,
        )

    def _exact(self, lam: Floats, tolerance: float) -> Iterate:
        twin = copy(self)
        twin.theta, twin.r, twin.g = self.theta.copy(), self.r.copy(), self.g.copy()
        start_from(twin.active, twin.theta)
        return list(islice(twin.finish(lam, tolerance), MAX_ITERATIONS))[-1]

    def _descend_and_finish(self, lam: Floats, tolerance: float) -> Iterator[Iterate]:
        now = self._measure("descent", lam)
        for _ in range(DESCENT_ROUNDS):
            if now.gap <= tolerance:
                break
            changes = self._descend(lam)
            self.g = self.columns @ self.r
            yield (now := self._measure("descent", lam))
            if changes <= FEW_CHANGES + FEW_CHANGES_SHARE * np.count_nonzero(self.theta):
                break
        start_from(self.active, self.theta)
        yield from self.finish(lam, tolerance)

    def _descend(self, lam: Floats) -> int:
        """Sweep the columns in use and those keenest to join. Returns how many signs changed."""
        signs = np.sign(self.theta)
        support = signs.nonzero()[0]
        violations = np.where(signs == 0, np.abs(self.g) - lam, 0.0)
        count = most_violated(
            violations, max(2 * len(support), FEWEST_CANDIDATES), self._candidates
        )
        working = np.sort(np.concatenate([support, self._candidates[:count]]))
        for _ in range(SWEEPS_PER_ROUND):
            sweep(self.columns, working, lam, self.theta, self.r)
        return int(np.count_nonzero(np.sign(self.theta) != signs))

    def _measure(
        self, stage: str, lam: Floats, u: Floats | None = None, slack: float = 0.0
    ) -> Iterate:
        cost = _cost(self.theta, self.r, lam) + self.floor
        gap = duality_gap(self.theta, self.r, lam, self.r if u is None else u, self.g, slack)
        return Iterate(stage, self.theta.copy(), cost, gap / cost if cost else 0.0)


@kernel(allocates=False)
def _cost(theta: Floats, r: Floats, lam: Floats) -> float:
    cost = dot(r, r) / 2
    for j in range(len(theta)):
        cost += lam[j] * abs(theta[j])
    return cost


@kernel(allocates=False)
def finish(
    active: ActiveSet,
    lams: Floats,
    tolerance: float,
    resumed: bool,
    rounds: int,
    theta: Floats,
    r: Floats,
    g: Floats,
    violations: Floats,
    candidates: Ints,
    y_length: float,
    floor: float,
    solutions: Floats,
) -> tuple[int, bool, float, float]:
    """Take the active set to the minimum for each of ``lams`` in turn, into ``solutions``.

    It pauses after so many ``rounds`` of letting columns in, and may then be ``resumed``. Returns
    how many penalties were solved, whether it has paused, and the cost and the gap of θ.
    """
    cost = gap = 0.0
    for k in range(len(lams)):
        lam = lams[k]
        while not (resumed and k == 0 or settle(active, lam)):
            pass
        while _look_around(active, lam, g, violations):
            rounds, size = rounds - 1, active.size[0]
            if rounds <= 0:
                _read_out(active, active.values, theta, r)
                cost, gap = (
                    _cost(theta, r, lam),
                    duality_gap(theta, r, lam, active.u, g, active.slack[0]),
                )
            affordable = int(math.sqrt(WORK_PER_CALL / len(r) + size * size)) - size + 1
            count = most_violated(
                violations, min(max(size, FEWEST_CANDIDATES), affordable), candidates
            )
            if not admit(active, candidates[:count], lam, r):
                break
            solve_on_members(active, lam)
            if rounds <= 0:
                return k, True, cost + floor, gap
        cost, gap, rounding = _conclude(active, lam, theta, r, g, y_length)
        if not gap <= tolerance * (cost + floor) + rounding:
            return k, False, cost + floor, gap
        copy_into(solutions[k], theta)
    return len(lams), False, cost + floor, gap


@kernel(allocates=False)
def _look_around(active: ActiveSet, lam: Floats, g: Floats, violations: Floats) -> bool:
    """Fill in g and the violations. True if a column outside the active set has |gⱼ| > λⱼ."""
    wanted = False
    for j in range(len(g)):
        g[j] = dot(active.columns[j], active.u)
        violations[j] = abs(g[j]) - lam[j] - active.slack[0]
    for i in range(active.size[0]):
        violations[active.members[i]] = 0.0
    for j in range(len(g)):
        wanted |= violations[j] > 0
    return wanted


@kernel(allocates=False)
def _conclude(
    active: ActiveSet, lam: Floats, theta: Floats, r: Floats, g: Floats, y_length: float
) -> tuple[float, float, float]:
    """Put the answer in θ. Returns its cost, its gap, and the gap that rounding could leave."""
    # The best values are free of the rounding of updates, but a tiny one may have the wrong sign.
    sound, size, slack = True, y_length, 4 * active.slack[0]
    for i in range(active.size[0]):
        sound &= active.best[i] * active.signs[i] > 0
    for i in range(active.size[0]):
        active.values[i] = active.best[i] if sound else active.values[i]
        size += abs(active.values[i])
        # A column that is only just worth its penalty must not be selected by rounding.
        chosen = abs(active.values[i]) > ROUNDING * y_length
        active.direction[i] = active.values[i] if chosen else 0.0
    _read_out(active, active.direction, theta, r)
    gap = duality_gap(theta, r, lam, active.u, g, slack)
    return _cost(theta, r, lam), gap, (4 * ROUNDING * size) ** 2 + slack * size


@kernel(allocates=False)
def _read_out(active: ActiveSet, values: Floats, theta: Floats, r: Floats) -> None:
    """θ with those values for the members, and its residuals r = Xθ − y."""
    for j in range(len(theta)):
        theta[j] = 0.0
    for i in range(len(r)):
        r[i] = -active.y[i]
    for i in range(active.size[0]):
        theta[active.members[i]] = values[i]
        add_multiple(r, values[i], active.columns[active.members[i]])
