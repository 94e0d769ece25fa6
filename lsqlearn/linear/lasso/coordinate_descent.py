"""Coordinate descent for the lasso, ½‖Xθ − y‖² + Σ λⱼ|θⱼ|, on columns of length 1.

With the other parameters held, the cost is a parabola in θⱼ plus a kink at zero. Its minimum is
the parabola's, moved towards zero by λⱼ and stopped there. A sweep does that to each in turn.

A few sweeps find nearly the right columns, and solver.py leaves the rest to the active set.
"""

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, dot
from lsqlearn.linear.lasso.duality import Point, cost_and_gap, most_violated, survey

# A round of descent takes the columns in use, and at least this many others.
FEWEST_CANDIDATES = 100

# Of its sweeps, all but the first few pass over the columns that are then at zero.
SWEEPS, FULL_SWEEPS = 10, 2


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
