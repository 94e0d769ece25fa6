"""How far a θ is from the lasso's minimum: the columns that want to join it, and the duality gap.

Both come from g = Xᵀr. The columns have length 1, so no gⱼ changes by more than r moves. A column
whose |gⱼ| was well below its λⱼ need not be looked at again until r has moved that far.
"""

import math
from typing import NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, copy_into, dot, norm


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


@kernel(allocates=False, inline=False)
def survey(columns: Floats, point: Point, used: Ints, lam: Floats, u: Floats, slack: float) -> int:
    """List as candidates the columns not ``used`` with |xⱼᵀu| > λⱼ + slack. Returns how many."""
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


@kernel(reorder_sums=True, allocates=False, inline=False)
def cost_and_gap(
    columns: Floats, point: Point, used: Ints, count: int, lam: Floats, slack: float
) -> tuple[float, float]:
    """The cost, and a bound on its excess over the minimum, after a survey that listed ``count``.

    Any u whose g = Xᵀu has every |gⱼ| ≤ λⱼ proves a lower limit to the cost, and the best u is
    the residual of the solution. So take the estimate of that which was surveyed, and shrink it
    until it qualifies (to within ``slack``, for rounding). The gap is the cost less that limit.
    """
    theta, r, u, g = point.theta, point.r, point.seen, point.g
    shrink, cost, gap = 1.0, 0.0, 0.0
    for j in used:
        g[j] = dot(columns[j], u)
    for listed in (used, point.candidates[:count]):
        for j in listed:
            if shrink * abs(g[j]) > lam[j] + slack:
                shrink = (lam[j] + slack) / abs(g[j])
    for i in range(len(r)):
        cost, gap = cost + r[i] * r[i] / 2, gap + (r[i] - shrink * u[i]) ** 2 / 2
    for j in used:
        cost += lam[j] * abs(theta[j])
        gap += _unbalanced(theta[j], lam[j], shrink * g[j])
    return cost, max(gap, 0.0)


@kernel(allocates=False)
def _unbalanced(theta: float, lam: float, g: float) -> float:
    """Apart from the sum, so that these two terms cancel before they are added to it."""
    return lam * abs(theta) + g * theta
