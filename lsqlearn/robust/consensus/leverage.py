"""Ways in which counting the rows in a band misleads, each to do with where the rows lie in x."""

import math
from typing import Any

import numpy as np

from lsqlearn.core.types import Flags, Floats
from lsqlearn.linalg.triangular import inverse_of_triangle
from lsqlearn.robust.consensus.band import Consensus
from lsqlearn.robust.consensus.rows import Rows
from lsqlearn.robust.medians import median_deviation, middle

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
# A clump holds this share of the consensus, and the other rows lie this many times as far out.
CLUMP_SHARE, CLUMP_TIGHTNESS = 0.2, 4
# A plane explains y if y spreads this many times as widely as the residuals.
EXPLAINED = 1.5
# From this leverage on, a row outside the band may have a direction of its own. Rows go with it if
# they move by this share of what it does.
RARE, ALIKE = 0.2, 0.3
# A move for their sake may cost the band two rows, and this share of the rest.
MOST_LOST = 0.05


def clumps(rows: Rows, found: Consensus) -> Flags:
    """The rows in the few tight clusters, if there are any, that hold much of the consensus.

    Any plane can be tilted through such a cluster, so its rows say little about the slopes.
    """
    clumped = np.zeros(rows.m, bool)
    while (members := found.members & ~clumped).any():
        level = np.abs(rows.y - _densest(rows.y[members], 2 * found.width)) <= 3 * found.width
        ordered = np.sort(rows.columns.compress(level & members, axis=1))
        distances = rows.distances_from(ordered[:, ordered.shape[1] // 2])
        near = level & (distances <= CLUMP_TIGHTNESS * middle(distances[level & members]))
        if near.all() or (near & members).sum() < CLUMP_SHARE * found.members.sum():
            break
        is_tight = CLUMP_TIGHTNESS * middle(distances[near]) < middle(distances[~near])
        if not is_tight or explains(rows, found.theta, near):
            break
        clumped |= near
    return clumped


def credible_rows(rows: Rows, found: Consensus) -> Flags:
    """All rows, but for those so far out in x that the few which agree do so by chance.

    A slight tilt catches a far outlier, which then pins the plane there and makes it look precise.
    """
    r, members = rows.residuals(found.theta), found.members
    leverages = rows.leverages_in(members)
    # Judge each member as the others see it, or members would all seem nearer than the rest.
    remoteness = leverages / np.where(members, np.maximum(1 - leverages, 1e-12), 1.0)
    order, far = np.argsort(remoteness), np.zeros(rows.m, bool)
    far[order[_thinning_point(members[order].astype(np.float64)) :]] = True
    hits = far & members
    chance = np.count_nonzero(far & ~hits & (np.abs(r) <= 4 * found.width)) / 3
    # The leverages of the hits add up to the number of parameters that were spent on them.
    explained = leverages[hits].sum() + BEYOND_CHANCE * (chance + math.sqrt(chance)) + 0.5
    if not far.any() or hits.sum() > explained:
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
    return plausible & (flank * widening < STRAYS * found.members.sum())


def with_rare_levels(rows: Rows, found: Consensus) -> Floats:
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
        if waiting[row] < RARE:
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


def _thinning_point(hits: Floats) -> int:
    """Where a sequence of ones and zeros turns clearly to under half as many ones, or its length.

    At least half of the ones come before that point.
    """
    m, total = len(hits), hits.sum()
    count, before = np.arange(1, m), np.cumsum(hits)[:-1]
    after, left = total - before, m - count
    gain = _log_likelihood(before, count) + _log_likelihood(after, left) - _log_likelihood(total, m)
    gain[(2 * before < total) | (2 * after / left > before / count)] = 0
    return int(gain.argmax()) + 1 if gain.max(initial=0.0) > math.log(THINNING_ODDS) else m


def _log_likelihood(ones: Any, trials: Any) -> Any:
    """Of so many ones in so many trials, at the rate that suits them best."""
    zeros = trials - ones
    return ones * np.log((ones + 1e-300) / trials) + zeros * np.log((zeros + 1e-300) / trials)


def _direction(rows: Rows, members: Flags, row: int) -> Floats:
    """The change of θ that moves this row's residual by 1, and those of the members least."""
    root = inverse_of_triangle(rows.triangle(members))
    whitened = rows.columns[:, row] @ root
    return root @ (whitened / (whitened @ whitened))


def _densest(values: Floats, span: float) -> float:
    """The middle one of the most values that lie within that span of each other."""
    values = np.sort(values)
    within = np.searchsorted(values, values + span, "right") - np.arange(len(values))
    middles = np.flatnonzero(within == within.max()) + within.max() // 2
    return float(values[middles[np.abs(middles - len(values) // 2).argmin()]])
