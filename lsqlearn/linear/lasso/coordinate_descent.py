"""Coordinate descent for the lasso, ½‖Xθ − y‖² + Σ λⱼ|θⱼ|, on columns of length 1.

With the other parameters held, the cost is a parabola in θⱼ plus a kink at zero. Its minimum is
the parabola's, moved towards zero by λⱼ and stopped there. A sweep does that to each in turn.

A few sweeps find nearly the right columns, and solver.py leaves the rest to the active set.
"""

import math
from typing import NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, copy_into, dot, norm

# A round of descent takes the columns in use, and at least this many others.
FEWEST_CANDIDATES = 100

# Of its sweeps, all but the first few pass over the columns that are then at zero.
SWEEPS, FULL_SWEEPS = 10, 2


class Point(NamedTuple):
    """θ with its residuals r = Xθ − y, and what the last `survey` found at the residuals ``seen``.

    Where |gⱼ| ≤ λⱼ, g may hold only a bound on it. The last two have room to list every column.
    """

    theta: Floats
    r: Floats
    seen: Floats
    g: Floats
    candidates: Ints
    working: Ints


def origin(columns: Floats, y: Floats) -> Point:
    n = len(columns)
    (g := np.empty(n)).fill(math.inf)
    return Point(np.zeros(n), -y, np.zeros(len(y)), g, np.empty(n, np.int64), np.empty(n, np.int64))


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
def descend(
    columns: Floats, point: Point, lam: Floats, sweeps: int
) -> tuple[float, float, int, int]:
    """Sweep the columns in use, and those keenest to join them.

    Returns the cost and the gap, how many columns are then in use, and how many came or went.
    """
    theta, r, working, changes = point.theta, point.r, point.working, 0
    used = list_used(theta, working)
    count = survey(columns, point, working[:used], lam, r, 0.0)
    if sweeps:
        most, before = max(2 * used, FEWEST_CANDIDATES), used
        keen = most_violated(point.candidates[:count], point.g, lam, most)
        for k in range(keen):
            working[used + k] = point.candidates[k]
        used += keen
        for done in range(1, sweeps + 1):
            sweep(columns, working[:used], lam, theta, r)
            used = list_used(theta, working) if done in (FULL_SWEEPS, sweeps) else used
        for k in range(keen):
            changes += theta[point.candidates[k]] != 0
        changes += before + changes - used  # those that came, and those that went
        count = survey(columns, point, working[:used], lam, r, 0.0)
    cost, gap = cost_and_gap(columns, point, working[:used], count, lam, 0.0)
    return cost, gap, used, changes


@kernel(allocates=False)
def list_used(theta: Floats, used: Ints) -> int:
    """List the slopes that are not zero, and return how many there are."""
    count = 0
    for j in range(len(theta)):
        used[count] = j
        count += theta[j] != 0
    return count


@kernel(allocates=False, inline=False)
def survey(columns: Floats, point: Point, used: Ints, lam: Floats, u: Floats, slack: float) -> int:
    """List as candidates the columns not ``used`` with |xⱼᵀu| > λⱼ + slack. Returns how many.

    The columns have length 1, so no gⱼ = xⱼᵀu changes by more than u moves. One that was well below
    its λⱼ need not be looked at again until u has moved that far.
    """
    g, candidates, doubtful, count = point.g, point.candidates, 0, 0
    add_multiple(point.seen, -1.0, u)
    moved = norm(point.seen)
    copy_into(point.seen, u)
    for j in range(len(g)):
        g[j] = abs(g[j]) + moved
    for j in used:
        g[j] = 0.0
    for j in range(len(g)):
        candidates[np.uint64(doubtful)] = j
        doubtful += g[j] > lam[j]
    for j in candidates[:doubtful]:
        g[j], candidates[count] = dot(columns[j], u), j
        count += abs(g[j]) - lam[j] - slack > 0
    for j in used:
        g[j] = math.inf  # not known
    return count


@kernel(allocates=False)
def most_violated(candidates: Ints, g: Floats, lam: Floats, most: int) -> int:
    """Put first up to so many candidates, of about the largest |gⱼ| − λⱼ. Returns how many."""
    if len(candidates) <= most:
        return len(candidates)
    low = high = 0.0
    for j in candidates:
        high = max(high, abs(g[j]) - lam[j])
    for _ in range(30):  # bisect for the level that so many exceed
        count, trial = 0, (low + high) / 2
        for j in candidates:
            count += abs(g[j]) - lam[j] > trial
        low, high = (low, trial) if count < most else (trial, high)
        if count == most:
            break
    count = 0
    for j in candidates:
        if abs(g[j]) - lam[j] > low and count < most:
            candidates[count], count = j, count + 1
    return count


@kernel(allocates=False, inline=False)
def cost_and_gap(
    columns: Floats, point: Point, used: Ints, count: int, lam: Floats, slack: float
) -> tuple[float, float]:
    """The cost, and a bound on its excess over the minimum, after a survey that listed ``count``.

    Any u whose g = Xᵀu has every |gⱼ| ≤ λⱼ proves a lower limit to the cost, and the best u is
    the residual of the solution. So take the estimate of that which was surveyed, and shrink it
    until it qualifies (to within ``slack``, for rounding). The gap is the cost less that limit.
    """
    theta, r, u, g = point.theta, point.r, point.seen, point.g
    shrink, cost, gap = 1.0, dot(r, r) / 2, 0.0
    for j in used:
        g[j] = dot(columns[j], u)
    for listed in (used, point.candidates[:count]):
        for j in listed:
            if shrink * abs(g[j]) > lam[j] + slack:
                shrink = (lam[j] + slack) / abs(g[j])
    for i in range(len(r)):
        gap += (r[i] - shrink * u[i]) ** 2 / 2
    for j in used:
        cost += lam[j] * abs(theta[j])
        gap += lam[j] * abs(theta[j]) + shrink * g[j] * theta[j]
    return cost, max(gap, 0.0)
