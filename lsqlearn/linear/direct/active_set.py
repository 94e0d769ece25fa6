"""Least squares within bounds, by the active-set method of Lawson and Hanson.

Each parameter is either held where it is or free. The free ones move towards their least-squares
values, and one that meets a bound on the way is held there. Once they arrive, the held parameter
with the steepest way downhill is freed. If none has one, the KKT conditions hold.

The QR factorisation of the free columns is updated as they come and go. There are never more of
them than rows, so X may be wide.
"""

import math
from typing import NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import EPS, Floats, Ints
from lsqlearn.core.vectors import add_multiple, dot, norm
from lsqlearn.linalg.triangular import back_substitute
from lsqlearn.linalg.updating import append_column, remove_column, split

# A parameter that has just been held is barred until the cost falls, so rounding cannot cycle.
HELD, FREE, BARRED = 0, 1, 2
# Multiplications in one call of the kernel, which Ctrl-C has to wait for.
SHARE = 10**8
# A column is worth trying again if its slope was this share of the steepest.
STILL_STEEP = 0.4


class Basis(NamedTuple):
    """The free columns, as QR. Q has a row for each, and ``size[0]`` says how many there are.

    ``members`` lists their parameters, and ``roles`` has HELD, FREE or BARRED for every one.
    """

    Q: Floats
    R: Floats
    members: Ints
    size: Ints
    roles: Ints


class Memory(NamedTuple):
    """What saves work from round to round.

    ``slopes`` are those of the last survey of all the columns. ``sizes`` holds the least ‖r‖ so
    far, the ‖r‖ when r was last cleared of all the free columns, and the ‖r‖ that is only rounding.
    """

    lengths: Floats
    slopes: Floats
    sizes: Floats


LEAST, CLEARED, FLOOR = range(3)


def within_bounds(columns: Floats, b: Floats, limits: Floats) -> Floats:
    """The θ within ``limits`` (2, n) that minimises ‖Aθ − b‖. ``columns`` (n, k) is Aᵀ."""
    (n, k), most = columns.shape, min(columns.shape)
    places = np.zeros(most, np.int64), np.zeros(1, np.int64), np.zeros(n, np.int64)
    basis = Basis(np.empty((most, k)), np.empty((most, most)), *places)
    theta, r, memory = np.empty(n), b.copy(), Memory(np.empty(n), np.zeros(n), np.empty(3))
    _set_out(columns, limits, theta, r, memory)
    with Progress("bounded least squares") as progress:
        while not active_set(columns, limits, theta, r, basis, memory, max(SHARE // (n * k), 1)):
            progress.update(int(basis.size[0]), "parameters free")
    return theta


@kernel
def active_set(
    columns: Floats,
    limits: Floats,
    theta: Floats,
    r: Floats,
    basis: Basis,
    memory: Memory,
    rounds: int,
) -> bool:
    """Improve θ, and r = b − Aθ with it, for so many rounds. Returns whether θ is the minimum."""
    for _ in range(rounds):
        j = steepest_held(columns, limits, theta, r, basis.roles, memory)
        if j < 0:
            return True  # no held parameter can go downhill
        free_column(basis, columns[j], j)
        blocker = move_free(basis, limits, theta, r, memory)
        while blocker >= 0:  # it met its bound, so hold it there and let the others go on
            hold_column(basis, blocker)
            blocker = move_free(basis, limits, theta, r, memory)
        _lift_bars(basis.roles, r, memory)
    return False


@kernel(allocates=False)
def steepest_held(
    columns: Floats, limits: Floats, theta: Floats, r: Floats, roles: Ints, memory: Memory
) -> int:
    """The held parameter whose column leans most towards r, in a direction open to it, or −1.

    Those that were steep at the last survey are tried first, and will do while one still is.
    """
    lengths, slopes, size, top = memory.lengths, memory.slopes, norm(r), 0.0
    for j in range(len(theta)):
        top = max(top, slopes[j])
    for survey in range(2 if size > memory.sizes[FLOOR] else 0):
        best, steepest = -1, max(4 * EPS * size, 0.0 if survey else STILL_STEEP * top)
        for j in range(len(theta)):
            slope = 0.0
            if roles[j] == HELD and lengths[j] > 0.0 and (survey or slopes[j] > STILL_STEEP * top):
                slope = dot(columns[j], r) / lengths[j]
                is_open = theta[j] < limits[1, j] if slope > 0.0 else theta[j] > limits[0, j]
                slope = abs(slope) if is_open else 0.0
            if survey:
                slopes[j] = slope
            if slope > steepest:
                best, steepest = j, slope
        if best >= 0:
            return best
    return -1


@kernel
def move_free(basis: Basis, limits: Floats, theta: Floats, r: Floats, memory: Memory) -> int:
    """Step towards least squares. Returns the place in the basis of what blocked it, or −1."""
    count = basis.size[0]
    along, step = np.zeros(count), np.zeros(count)
    # r is at right angles to all of Q but its last row, apart from rounding. That is cleared
    # whenever r has shrunk enough to show it.
    first = max(count - 1, 0)
    if norm(r) < memory.sizes[CLEARED] / 2:
        first, memory.sizes[CLEARED] = 0, norm(r)
    for p in range(first, count):
        along[p] = step[p] = dot(basis.Q[p], r)
    back_substitute(basis.R, step)
    share, blocker = 1.0, -1
    for p in range(count):
        j = basis.members[p]
        room = limits[1 if step[p] > 0.0 else 0, j] - theta[j]
        if abs(room) < share * abs(step[p]):
            share, blocker = abs(room / step[p]), p
    for p in range(count):
        j = basis.members[p]
        theta[j] = min(max(theta[j] + share * step[p], limits[0, j]), limits[1, j])
        if p == blocker:
            theta[j] = limits[1 if step[p] > 0.0 else 0, j]
        if p >= first:
            add_multiple(r, -share * along[p], basis.Q[p])
    return blocker


@kernel
def free_column(basis: Basis, column: Floats, j: int) -> None:
    """Add a column, unless it is a combination of those already there."""
    count, basis.roles[j] = basis.size[0], BARRED
    if count == len(basis.Q):
        return
    inside, outside = np.zeros(count), basis.Q[count]
    length = split(basis.Q, column, inside, outside)
    if length > 100 * EPS * norm(column):
        append_column(basis.Q, basis.R, inside, outside, length)
        basis.members[count], basis.roles[j], basis.size[0] = j, FREE, count + 1


@kernel(allocates=False)
def hold_column(basis: Basis, place: int) -> None:
    remove_column(basis.Q, basis.R, place, basis.size[0])
    basis.roles[basis.members[place]] = BARRED
    basis.size[0] -= 1
    for p in range(place, basis.size[0]):
        basis.members[p] = basis.members[p + 1]


@kernel(allocates=False)
def _lift_bars(roles: Ints, r: Floats, memory: Memory) -> None:
    if norm(r) < memory.sizes[LEAST]:
        memory.sizes[LEAST] = norm(r)
        for j in range(len(roles)):
            roles[j] = FREE if roles[j] == FREE else HELD


@kernel(allocates=False)
def _set_out(columns: Floats, limits: Floats, theta: Floats, r: Floats, memory: Memory) -> None:
    """Start as near to zero as the bounds allow."""
    memory.sizes[LEAST] = memory.sizes[CLEARED] = math.inf
    memory.sizes[FLOOR] = EPS * norm(r)
    for j in range(len(theta)):
        theta[j], memory.lengths[j] = min(max(0.0, limits[0, j]), limits[1, j]), norm(columns[j])
        if theta[j] != 0.0:
            add_multiple(r, -theta[j], columns[j])
