"""Which rows near a plane belong to it.

Outliers that pass near a plane are spread about evenly in their distance from it, while inliers
pile up close to it. The *flank* of a band is the stretch just outside it, and as wide. It shows how
dense the outliers are. The band should reach as far as rows are twice that dense, for up to there a
row is more likely an inlier than not. That may be beyond ε, or well short of it.
"""

import math
from typing import NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import dot
from lsqlearn.robust.rows import Rows

MOST_REFITS = 40
# In standard deviations of the noise, a band shrinks to no less than one and leaps to the other.
NARROW, WIDE = 3.0, 4.0
# The widest band, in multiples of epsilon. Beyond epsilon, a step narrows it by this at most.
WIDEST, STRIDE = 3.0, 1.25


class Consensus(NamedTuple):
    """A plane, the rows that it was fitted to, and how far their band reaches to each side."""

    theta: Floats
    members: Flags
    width: float

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.members))


def around(rows: Rows, theta: Floats, width: float) -> Consensus:
    return Consensus(theta, np.abs(rows.residuals(theta)) <= width + rows.rounding, width)


def settle(rows: Rows, found: Consensus, epsilon: float, least: float = 0.0) -> Consensus:
    """Refit the members and choose the band again, no thinner than ``least``, until they stay."""
    theta, members, width = found
    r, seen = rows.residuals(theta), set[bytes]()
    while len(seen) < MOST_REFITS and (key := members.tobytes()) not in seen:
        seen.add(key)
        theta = rows.refit(theta, r, members)
        found, r = Consensus(theta, members, width), rows.residuals(theta)
        sizes = np.abs(r)
        better = _better_width(np.sort(sizes), width + rows.rounding, rows.n, epsilon)
        width = max(better, least, rows.rounding)
        members = sizes <= width + rows.rounding
    return found


def largest_miss(rows: Rows, found: Consensus) -> float:
    """The largest residual of a member, which may be far less than the width."""
    return float(np.abs(rows.residuals(found.theta)[found.members]).max(initial=0.0))


def support(rows: Rows, found: Consensus, epsilon: float) -> int:
    """How many rows lie within both ε and the band, less the outliers to be expected there."""
    r, reach = rows.residuals(found.theta), min(found.width, epsilon) + rows.rounding
    return 2 * _within(r, reach) - _within(r, 2 * reach)


@kernel(allocates=False)
def _better_width(sizes: Floats, width: float, n: int, epsilon: float) -> float:
    """A wider band that the noise could reach, or a narrower. ``sizes`` holds |r|, in order."""
    inside = _within(sizes, width)
    flank = _within(sizes, 2 * width) - inside + 1
    if inside > n:
        reach = min(_deviations(sizes[:inside], n, WIDE), WIDEST * epsilon)
        end = _within(sizes, reach)
        toll = 2 * max(flank, _within(sizes, reach + width) - end)
        count = inside + best_count(sizes[inside:end], width, toll / width)
        if count > inside:
            return sizes[count - 1]
    if inside <= n + 1:
        return epsilon
    # However crowded the flank, the band keeps whatever is over half of its own mean density.
    count = n + 1 + best_count(sizes[n + 1 : inside], sizes[n], min(2 * flank, inside / 2) / width)
    # A few outliers can bunch up by chance. Beyond the noise, it takes more than that to stay.
    stragglers = count - _within(sizes[:count], _deviations(sizes[:count], n, WIDE))
    expected = flank * sizes[count - 1] / width
    if stragglers <= expected + 3 * math.sqrt(expected):
        count = max(count - stragglers, n + 1)
    floor = min(_deviations(sizes[:count], n, NARROW), epsilon)
    return max(sizes[count - 1], floor, width / STRIDE if width > epsilon else 0.0)


@kernel(allocates=False)
def best_count(sizes: Floats, edge: float, toll: float) -> int:
    """How many rows to take in, if each is worth 1, and each unit past the edge costs a toll."""
    count, best = 0, 0.0
    for i in range(len(sizes)):
        gain = i + 1 - toll * (sizes[i] - edge)
        if gain > best:
            count, best = i + 1, gain
    return count


@kernel(allocates=False)
def _deviations(sizes: Floats, n: int, multiple: float) -> float:
    """That multiple of the noise in these residuals, and more where too few leave it in doubt."""
    dof = len(sizes) - n
    return multiple * (1 + multiple / dof) * math.sqrt(dot(sizes, sizes) / dof)


@kernel(allocates=False, inline=False)
def _within(r: Floats, reach: float) -> int:
    count = 0
    for i in range(len(r)):
        count += abs(r[i]) <= reach
    return count
