"""Which rows near a plane belong to it.

Outliers that pass near a plane are spread about evenly in their distance from it, while inliers
pile up close to it. The *flank* of a band is the stretch just outside it, and as wide. It shows how
dense the outliers are. The band should reach as far as rows are twice that dense, for up to there a
row is more likely an inlier than not. That may be beyond ε, or well short of it.
"""

import math
from typing import NamedTuple

import numpy as np

from lsqlearn.core.types import Flags, Floats
from lsqlearn.robust.consensus.rows import Rows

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


def around(rows: Rows, theta: Floats, width: float) -> Consensus:
    return Consensus(theta, np.abs(rows.residuals(theta)) <= width + rows.rounding, width)


def settle(rows: Rows, found: Consensus, epsilon: float, least: float = 0.0) -> Consensus:
    """Refit the members and choose the band again, no thinner than ``least``, until they stay."""
    theta, members, width = found
    r, seen, widest = rows.residuals(theta), set[bytes](), WIDEST * epsilon
    while len(seen) < MOST_REFITS and (key := members.tobytes()) not in seen:
        seen.add(key)
        theta = rows.refit(theta, r, members)[0]
        found, r = Consensus(theta, members, width), rows.residuals(theta)
        sizes = np.sort(np.abs(r))
        better = _wider(sizes, width + rows.rounding, rows.n, widest)
        if better is None:
            better = _narrower(sizes, width + rows.rounding, rows.n, epsilon)
        width = max(better, least, rows.rounding)
        members = np.abs(r) <= width + rows.rounding
    return found


def largest_miss(rows: Rows, found: Consensus) -> float:
    """The largest residual of a member, which may be far less than the width."""
    return float(np.abs(rows.residuals(found.theta)[found.members]).max(initial=0.0))


def support(rows: Rows, found: Consensus, epsilon: float) -> int:
    """How many rows lie within both ε and the band, less the outliers to be expected there."""
    sizes, reach = np.abs(rows.residuals(found.theta)), min(found.width, epsilon) + rows.rounding
    inside = np.count_nonzero(sizes <= reach)
    return int(inside - (np.count_nonzero(sizes <= 2 * reach) - inside))


def _wider(sizes: Floats, width: float, n: int, widest: float) -> float | None:
    """A better band that the noise could reach, if there is one. ``sizes`` holds |r|, in order."""
    inside = _count(sizes, 0.0, width)
    if inside <= n:
        return None
    reach = min(_deviations(sizes[:inside], n, WIDE), widest)
    beyond = sizes[inside : _count(sizes, 0.0, reach)]
    flank = max(_count(sizes, width, 2 * width) + 1, _count(sizes, reach, reach + width))
    gains = np.arange(1, len(beyond) + 1) - 2 * flank * (beyond / width - 1)
    return float(beyond[gains.argmax()]) if gains.max(initial=0.0) > 0 else None


def _narrower(sizes: Floats, width: float, n: int, epsilon: float) -> float:
    inside = _count(sizes, 0.0, width)
    if inside <= n + 1:
        return epsilon
    # However crowded the flank, the band keeps whatever is over half of its own mean density.
    flank = _count(sizes, width, 2 * width) + 1
    toll = min(2 * flank, inside / 2)
    count = n + 1 + int((np.arange(n, inside) - toll * sizes[n:inside] / width).argmax())
    # A few outliers can bunch up by chance. Beyond the noise, it takes more than that to stay.
    reach = _deviations(sizes[:count], n, WIDE)
    stragglers = int(np.count_nonzero(sizes[:count] > reach))
    expected = flank * sizes[count - 1] / width
    if stragglers <= expected + 3 * math.sqrt(expected):
        count = max(count - stragglers, n + 1)
    floor = min(_deviations(sizes[:count], n, NARROW), epsilon)
    return max(float(sizes[count - 1]), floor, width / STRIDE if width > epsilon else 0.0)


def _deviations(sizes: Floats, n: int, multiple: float) -> float:
    """That multiple of the noise in these residuals, and more where too few leave it in doubt."""
    dof = len(sizes) - n
    return multiple * (1 + multiple / dof) * math.sqrt(sizes @ sizes / dof)


def _count(sizes: Floats, above: float, up_to: float) -> int:
    """How many of the ordered sizes lie in that range. Zeros count if it starts at zero."""
    return int(sizes.searchsorted(up_to, "right") - (above and sizes.searchsorted(above, "right")))
