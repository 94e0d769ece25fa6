"""Ways in which counting the rows in a band misleads, each to do with where the rows lie in x."""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.robust.consensus.band import Consensus
from lsqlearn.robust.medians import median_deviation, middle
from lsqlearn.robust.rows import Rows

# A row has this leverage only if the fit says nothing at all about it.
UNDETERMINED = 1e20
# A row is not taken on trust where the fit is this many times more uncertain than the noise.
MOST_WIDENING = 40.0
# A remote row may miss by this many widths, times that uncertainty. Other rows within so many
# widths show how dense the outliers are, which must come to less than this share of the members.
PLAUSIBLE, NEARBY, STRAYS = 1.5, 2.5, 1 / 8
# Members thin out with distance if the data are this many times as likely that way.
THINNING_ODDS = 1000
# Far members are believed if they are this many times as many as chance would supply, generously.
BEYOND_CHANCE = 3
# Beside a gap, that is judged by the emptier of two stretches this wide, as a cluster fills one.
PAST_GAP = 16
# A clump holds this share of the consensus, and the other rows lie this many times as far out.
CLUMP_SHARE, CLUMP_TIGHTNESS = 0.2, 4
# A rival needs this share as many rows as the clumps or pile that it overrules.
RIVAL_SHARE = 0.2
# A plane explains y if y spreads this many times as widely as the residuals.
EXPLAINED = 1.5
# From this leverage on, a row outside the band may have a direction of its own. Rows go with it if
# they move by this share of what it does.
RARE, ALIKE = 0.2, 0.3
# A move for their sake may cost the band two rows, and this share of the rest.
MOST_LOST = 0.05


def clumps(rows: Rows, found: Consensus) -> tuple[Flags, float]:
    """The rows in any tight clusters that hold much of the consensus, and the widest's radius.

    Any plane can be tilted through such a cluster, so its rows say little about the slopes. If the
    plane `explains` them they say more, and the radius counts as infinite.
    """
    clumped, widest = np.zeros(rows.m, bool), 0.0
    on_plane = found.members | (np.abs(rows.residuals(found.theta)) <= 3 * found.width)
    least = CLUMP_SHARE * found.size
    while len(members := (found.members & ~clumped).nonzero()[0]) >= max(least, 1):
        # A clump's rows are close in y too, so set out from those that are closest.
        members, size = members[rows.y[members].argsort()], math.ceil(least)
        y = rows.y[members]
        first = (y[size - 1 :] - y[: len(y) - size + 1]).argmin()
        distances = _distances_from_median(rows, core := members[first : first + size])
        near, reach, own = clumped, -1.0, middle(distances[core])
        while CLUMP_TIGHTNESS * own > reach:  # take in more, until the clump comes to an end
            reach = CLUMP_TIGHTNESS * own
            near = on_plane & ~clumped & (distances <= reach)
            own = middle(distances[near])
        others = ~near & ~clumped
        if np.count_nonzero(near[members]) < least:
            break
        if np.count_nonzero(others) <= RIVAL_SHARE * np.count_nonzero(found.members & ~others):
            break
        if not CLUMP_TIGHTNESS * own < middle(distances[others]):
            break
        if clumped.any() and own > CLUMP_TIGHTNESS * widest:  # it is where the plane cuts a sheet
            break
        clumped |= near
        widest = math.inf if explains(rows, found.theta, near) else max(widest, own)
    return clumped, widest


def radius(rows: Rows, chosen: Flags) -> float:
    """How far in x, on average, these rows lie from their own middle."""
    return float(_distances_from_median(rows, chosen.nonzero()[0])[chosen].mean())


def _distances_from_median(rows: Rows, chosen: Ints) -> Floats:
    ordered = np.sort(rows.columns.take(chosen, axis=1))
    return rows.distances_from(ordered[:, ordered.shape[1] // 2])


def credible_rows(rows: Rows, found: Consensus, ends_at_gap: bool = False) -> Flags:
    """All rows, but for those so far out in x that the few which agree do so by chance.

    A slight tilt catches a far outlier, which then pins the plane there and makes it look precise.
    """
    r, members = rows.residuals(found.theta), found.members
    leverages = rows.leverages_in(members)
    # Judge each member as the others see it, or members would all seem nearer than the rest.
    remoteness = leverages / np.where(members, np.maximum(1 - leverages, 1e-12), 1.0)
    order, far = remoteness.argsort(), np.zeros(rows.m, bool)
    if (point := _thinning_point(members[order], found.size)) == rows.m:
        return ~far
    far[order[point:]] = True
    hits = far & members
    misses = np.abs(r[far & ~hits]) / found.width
    # A wide flank shows their density best, unless they all lie together towards its far side.
    chance = min(np.count_nonzero(misses <= 4) / 3, np.count_nonzero(misses <= 2) + 2)
    if ends_at_gap:  # which was chosen for being empty, so look well beyond it
        nearer, both = (np.count_nonzero(misses <= k * PAST_GAP) for k in (1, 2))
        chance = max(chance, min(nearer, both - nearer) / PAST_GAP)
    # The leverages of the hits add up to the number of parameters that were spent on them.
    explained = leverages[hits].sum() + BEYOND_CHANCE * (chance + math.sqrt(chance)) + 0.5
    if hits.sum() > explained:
        return np.ones(rows.m, bool)
    return ~far | undetermined(rows, members & ~far)


def undetermined(rows: Rows, members: Flags) -> Flags:
    """The rows about which a fit to the members would say nothing at all."""
    return rows.leverages_in(members) > UNDETERMINED


def explains(rows: Rows, theta: Floats, chosen: Flags) -> bool:
    """Whether the plane explains how y varies among these rows, which then speak for its slopes."""
    return (
        median_deviation(rows.y[chosen])
        > EXPLAINED * median_deviation(rows.residuals(theta)[chosen]) + rows.rounding
    )


def remote_inliers(rows: Rows, found: Consensus) -> Flags:
    """The rows that miss the band only because the fit is uncertain where they lie.

    The band is in effect wider there, so that is safe only where outliers are sparse.
    """
    sizes = np.abs(rows.residuals(found.theta))
    widening = np.sqrt(1 + rows.leverages_in(found.members))
    outside = ~found.members & (sizes > found.width)
    plausible = outside & (sizes <= PLAUSIBLE * widening * found.width) & (widening < MOST_WIDENING)
    flank = np.count_nonzero(outside & ~plausible & (sizes <= NEARBY * found.width))
    return plausible & (flank * widening < STRAYS * found.size)


def with_rare_levels(rows: Rows, found: Consensus, least_leverage: float = RARE) -> Floats:
    """θ, moved to suit rows that the members say little about, such as those of a rare dummy.

    A search can lose such rows, or settle on an outlier among them. They have a direction of their
    own, in which θ can move without disturbing the others, so search along that line.
    """
    theta, members, width = found
    leverages, tried = rows.leverages_in(members), np.zeros(rows.m, bool)
    for _ in range(3 * rows.n):
        r = rows.residuals(theta)
        before = np.abs(r) <= width
        waiting = np.where(tried | before, 0.0, leverages)
        row = int(waiting.argmax())
        if waiting[row] < least_leverage:
            break
        # The first direction shows which rows go with this one. Without them it becomes exact.
        alike = np.abs(_direction(rows, members, row) @ rows.columns) > ALIKE
        direction = _direction(rows, members & ~alike, row)
        rate = direction @ rows.columns
        alike[row] = True
        tried |= np.abs(rate - 1) < 0.1
        shift = _densest(-r[alike] / rate[alike], 2 * width)
        after = np.abs(r + shift * rate) <= width
        # Of three rows or more that all disagree, the middle one is the safest.
        gain = after.sum() - before.sum() + (alike.sum() > 2)
        if gain > 0 and np.sum(before & ~after) <= 2 + MOST_LOST * before.sum():
            theta, members = theta + shift * direction, after
            leverages = rows.leverages_in(members)
    return theta


@kernel(allocates=False)
def _thinning_point(hits: Flags, total: int) -> int:
    """Where a sequence of ones and zeros turns clearly to under half as many ones, or its length.

    At least half of the ``total`` ones come before that point.
    """
    m, before = len(hits), 0
    point, best = m, _log_likelihood(total, m) + math.log(THINNING_ODDS)
    for count in range(1, m):
        before += hits[count - 1]
        after, left = total - before, m - count
        if 2 * before >= total and 2 * after / left <= before / count:
            likelihood = _log_likelihood(before, count) + _log_likelihood(after, left)
            if likelihood > best:
                point, best = count, likelihood
    return point


@kernel(allocates=False)
def _log_likelihood(ones: int, trials: int) -> float:
    """Of so many ones in so many trials, at the rate that suits them best."""
    zeros = trials - ones
    return ones * math.log(max(ones, 1) / trials) + zeros * math.log(max(zeros, 1) / trials)


def _direction(rows: Rows, members: Flags, row: int) -> Floats:
    """The change of θ that moves this row's residual by 1, and those of the members least."""
    root = rows.root_in(members)
    whitened = rows.columns[:, row] @ root
    return root @ (whitened / (whitened @ whitened))


def _densest(values: Floats, span: float) -> float:
    """The middle one of the most values that lie within that span of each other."""
    values = np.sort(values)
    within = np.searchsorted(values, values + span, "right") - np.arange(len(values))
    middles = np.flatnonzero(within == within.max()) + within.max() // 2
    return float(values[middles[np.abs(middles - len(values) // 2).argmin()]])
