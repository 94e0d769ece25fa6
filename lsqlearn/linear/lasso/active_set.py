"""The exact finish of the lasso.

Once it is known which parameters are not zero, and their signs s, the penalty is linear, and the
minimum solves XᵀXθ = Xᵀy − λs on those *active* columns. It is the lasso's minimum if every
other column has |gⱼ| ≤ λⱼ, where g = Xᵀr. A column that breaks this enters: its parameter grows
from zero while the active ones adjust, and any of them that reaches zero on the way leaves.
Each entry lowers the cost, so no set comes back. (This is the method of Goldfarb and Idnani.)

Correlation between columns, which slows coordinate descent to a creep, does not matter here.
"""

import math
from typing import NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Floats, Ints
from lsqlearn.core.vectors import add_columns, add_multiple, copy_into, dot, norm
from lsqlearn.linalg.triangular import back_substitute, forward_substitute
from lsqlearn.linalg.updating import append_column, remove_column, split
from lsqlearn.linear.lasso.coordinate_descent import (
    FEWEST_CANDIDATES,
    Point,
    cost_and_gap,
    list_used,
    most_violated,
    survey,
)

# The relative error of an inner product with a column, whose length is 1.
ROUNDING = 8 * EPS

# A column is clearly independent of others if this share of it lies outside their span.
CLEARLY_NEW = 1e-4

# What came before a call of `finish`.
DESCENDED, SOLVED, PAUSED = range(3)

WORK_PER_CALL = 2 * 10**8  # multiplications, between two chances for Ctrl-C


class ActiveSet(NamedTuple):
    """The first ``size[0]`` of ``members`` are independent columns, factorised as QR.

    ``values`` are their parameters, and ``best`` those that solve the equations above. ``u`` is
    the residual Xθ − y of those. It is found without that subtraction, so that it keeps its digits
    when a tiny penalty makes it tiny. ``slack[0]`` is how well g = Xᵀu is known.
    The rest is scratch.
    """

    columns: Floats
    y: Floats
    floor: float
    size: Ints
    members: Ints
    Qt: Floats
    R: Floats
    values: Floats
    signs: Floats
    best: Floats
    u: Floats
    slack: Floats
    inside: Floats
    direction: Floats
    outside: Floats


def empty_set(columns: Floats, y: Floats, floor: float = 0.0) -> ActiveSet:
    m, most = len(y), min(columns.shape)
    size, members = np.zeros(1, np.int64), np.empty(most, np.int64)
    Qt, R, slack = np.empty((most, m)), np.empty((most, most)), np.zeros(1)
    values, signs, best = np.empty(most), np.empty(most), np.empty(most)
    rest = np.empty(most), np.empty(most), np.empty(m)
    return ActiveSet(columns, y, floor, size, members, Qt, R, values, signs, best, -y, slack, *rest)


@kernel(allocates=False)
def finish(
    active: ActiveSet, point: Point, lams: Floats, tolerance: float, stage: int, rounds: int
) -> tuple[int, bool, float, float]:
    """Take the active set to the minimum for each row of ``lams`` in turn, which becomes its θ.

    It pauses after so many ``rounds`` of letting columns in. Returns how many penalties were
    solved, whether it has paused, and the cost and the gap of the point.
    """
    cost, gap, floor = 0.0, 0.0, active.floor
    y_length = math.sqrt(norm(active.y) ** 2 + 2 * floor)
    if stage == DESCENDED:
        start_from(active, point.theta, point.working)
    for k in range(len(lams)):
        lam = lams[k]
        while not (stage == PAUSED and k == 0 or settle(active, lam)):
            pass
        while True:
            size, slack = active.size[0], active.slack[0]
            count = survey(active.columns, point, active.members[:size], lam, active.u, slack)
            if count == 0:
                break
            if (rounds := rounds - 1) <= 0:
                cost, gap = _read_out(active, active.values, point, count, lam, slack)
            affordable = int(math.sqrt(WORK_PER_CALL / len(active.y) + size * size)) - size + 1
            most = min(max(size, FEWEST_CANDIDATES), affordable)
            keen = most_violated(point.candidates[:count], point.g, lam, most)
            if not admit(active, point.candidates[:keen], lam, point.r):
                size = active.size[0]  # the list has been reordered, so make it again
                count = survey(active.columns, point, active.members[:size], lam, active.u, slack)
                break
            solve_on_members(active, lam)
            if rounds <= 0:
                return k, True, cost, gap
        terms, slack = y_length + _choose_values(active, y_length), 4 * active.slack[0]
        cost, gap = _read_out(active, active.direction, point, count, lam, slack)
        if not gap <= tolerance * (cost + floor) + (4 * ROUNDING * terms) ** 2 + slack * terms:
            return k, False, cost, gap
        copy_into(lam, point.theta)
    return len(lams), False, cost, gap


@kernel(allocates=False)
def _choose_values(active: ActiveSet, y_length: float) -> float:
    """Put the members' final values in ``direction``, and return the sum of their sizes."""
    # The best values are free of the rounding of updates, but a tiny one may have the wrong sign.
    sound, size = True, 0.0
    for i in range(active.size[0]):
        sound &= active.best[i] * active.signs[i] > 0
    for i in range(active.size[0]):
        active.values[i] = value = active.best[i] if sound else active.values[i]
        size += abs(value)
        # A column that is only just worth its penalty must not be selected by rounding.
        active.direction[i] = value if abs(value) > ROUNDING * y_length else 0.0
    return size


@kernel(allocates=False, inline=False)
def _read_out(
    active: ActiveSet, values: Floats, point: Point, count: int, lam: Floats, slack: float
) -> tuple[float, float]:
    """Move the point to the θ with those values for the members. Returns its cost and gap."""
    theta, r, members = point.theta, point.r, active.members[: active.size[0]]
    for j in range(len(theta)):
        theta[j] = 0.0
    for i in range(len(r)):
        r[i] = -active.y[i]
    for i in range(len(members)):
        theta[members[i]] = values[i]
        add_multiple(r, values[i], active.columns[members[i]])
    return cost_and_gap(active.columns, point, members, count, lam, slack)


@kernel(allocates=False)
def start_from(active: ActiveSet, theta: Floats, used: Ints) -> None:
    """Take the values of θ, for as many of its columns as are clearly independent."""
    for position in range(active.size[0] - 1, -1, -1):
        if theta[active.members[position]] == 0:
            _leave(active, position)
    count, known = list_used(theta, used), active.size[0]
    for first in range(count):
        for later in range(first, count):  # the likeliest to leave go last, where that is cheapest
            if abs(theta[used[later]]) > abs(theta[used[first]]):
                used[first], used[later] = used[later], used[first]
        j, k, is_member = used[first], active.size[0], False
        for position in range(known):
            is_member |= active.members[position] == j
        if not is_member and k < len(active.members):
            new = split(active.Qt, active.columns[j], active.inside[:k], active.outside)
            if new > CLEARLY_NEW:
                _append(active, j, new)
    for i in range(active.size[0]):
        active.values[i] = theta[active.members[i]]
        active.signs[i] = math.copysign(1.0, active.values[i])


@kernel(allocates=False)
def settle(active: ActiveSet, lam: Floats) -> bool:
    """Move the values to the best. False if one reached zero on the way, and its column left."""
    solve_on_members(active, lam)
    k = active.size[0]
    values, direction = active.values[:k], active.direction[:k]
    for i in range(k):
        direction[i] = active.best[i] - values[i]
    position, reach = _first_to_vanish(values, active.signs, direction)
    add_multiple(values, min(reach, 1.0), direction)
    if reach <= 1:
        _leave(active, position)
    return reach > 1


@kernel(allocates=False, inline=False)
def solve_on_members(active: ActiveSet, lam: Floats) -> None:
    """Compute ``best`` and ``u`` anew. With X = QR, the equations read Rθ = Qᵀy − R⁻ᵀλs."""
    k = active.size[0]
    best, pull, u, size = active.best[:k], active.direction[:k], active.u, 0.0
    for i in range(k):
        pull[i] = lam[active.members[i]] * active.signs[i]
        size += abs(active.values[i])
    forward_substitute(active.R, pull)
    exact = split(active.Qt, active.y, best, u) <= ROUNDING * size  # y = Q·best + u, so far
    for i in range(len(u)):
        u[i] = 0.0 if exact else -u[i]
    add_columns(u, -1.0, pull, active.Qt)
    for i in range(k):
        best[i] -= pull[i]
    back_substitute(active.R, best)
    active.slack[0] = ROUNDING * norm(u)


@kernel(allocates=False)
def admit(active: ActiveSet, candidates: Ints, lam: Floats, r: Floats) -> bool:
    """Let those columns enter that still want to, the keenest first. False if none did.

    ``r`` follows the residuals as they change, and ``candidates`` is reordered.
    """
    copy_into(r, active.u)
    entered = False
    for tried in range(len(candidates)):
        keenest, violation, sign = tried, -math.inf, 0.0
        for c in range(tried, len(candidates)):
            g = dot(active.columns[candidates[c]], r)
            if abs(g) - lam[candidates[c]] > violation:
                keenest, violation, sign = c, abs(g) - lam[candidates[c]], -math.copysign(1.0, g)
        if violation <= active.slack[0]:
            break
        j, candidates[keenest] = candidates[keenest], candidates[tried]
        entered |= _enter(active, j, sign, violation, r)
    return entered


@kernel(allocates=False)
def _enter(active: ActiveSet, j: int, sign: float, violation: float, r: Floats) -> bool:
    """Grow θⱼ until the cost stops falling. ``violation`` is the rate at which it falls."""
    grown = 0.0
    while True:
        # Column j is a blend of the members, plus a part outside that they cannot match.
        k = active.size[0]
        values, inside, direction = active.values[:k], active.inside[:k], active.direction[:k]
        new = split(active.Qt, active.columns[j], inside, active.outside)
        for i in range(k):
            direction[i] = -sign * inside[i]
        back_substitute(active.R, direction)  # the members give way by that blend
        doubt = ROUNDING
        for i in range(k):
            doubt += ROUNDING * abs(direction[i])
        if grown == 0 and violation <= doubt * norm(r):
            active.slack[0] = max(active.slack[0], violation)
            return False
        independent = new > doubt and k < len(active.members)
        position, reach = _first_to_vanish(values, active.signs, direction)
        step = min(reach, violation / (new * new)) if independent else reach
        if step == math.inf:
            return False
        add_multiple(values, step, direction)
        grown += step
        if independent:
            add_multiple(r, step * sign, active.outside)
            violation = max(violation - step * new * new, 0.0)
        if step < reach:
            _append(active, j, new)
            active.values[k], active.signs[k] = sign * grown, sign
            return True
        _leave(active, position)


@kernel(allocates=False)
def _first_to_vanish(values: Floats, signs: Floats, direction: Floats) -> tuple[int, float]:
    """Which value reaches zero first along that direction, and after how long a step."""
    position, reach = -1, math.inf
    for i in range(len(values)):
        if direction[i] * signs[i] < 0 and abs(values[i] / direction[i]) < reach:
            position, reach = i, abs(values[i] / direction[i])
    return position, reach


@kernel(allocates=False)
def _append(active: ActiveSet, j: int, new: float) -> None:
    """Make column j the last member. It has just been split, with an outside of length ``new``."""
    k = active.size[0]
    append_column(active.Qt, active.R, active.inside[:k], active.outside, new)
    active.members[k], active.size[0] = j, k + 1


@kernel(allocates=False, inline=False)
def _leave(active: ActiveSet, position: int) -> None:
    remove_column(active.Qt, active.R, position, active.size[0])
    active.size[0] -= 1
    for j in range(position, active.size[0]):
        active.members[j], active.values[j] = active.members[j + 1], active.values[j + 1]
        active.signs[j] = active.signs[j + 1]
