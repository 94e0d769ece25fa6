"""The search with ε: choose among the starts, and finish the winner on all the rows."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.unequal_spread import GROUP_ROUNDS, NOISIER_GROUPS, relative_noise
from lsqlearn.robust.chance import beyond_chance, no_consensus
from lsqlearn.robust.consensus.band import NARROW, Consensus, around, largest_miss, settle, support
from lsqlearn.robust.consensus.leverage import (
    RIVAL_SHARE,
    clumps,
    credible_rows,
    explains,
    radius,
    remote_inliers,
    undetermined,
    with_rare_levels,
)
from lsqlearn.robust.consensus.refit import Choice
from lsqlearn.robust.consensus.starts import Start, Starts
from lsqlearn.robust.consensus.ties import (
    clear_of_piles,
    hidden_noise,
    least_width,
    piles,
    rests_on_floor,
    tied_width,
)
from lsqlearn.robust.rows import Rows

# The bands that are tried about each start, as shares of ε; and how many of them are settled.
BANDS, FINALISTS = (1, 1 / 4, 1 / 16), 6
# Two bands that share this many of their rows count as one.
SAME_BAND = 0.8
# Annealing stops at a width of so many ε, or at this share of the rows: at first, and when finer.
COARSE, FINE = (1.5, 0.02), (1 / 20, 0.1)
# A winner with less than this share of the rows calls up further starts.
DOUBTFUL = 1 / 3
# A band has a clear edge if its support is this share of its rows.
CLEAR_EDGE = 0.9
# A sheet inside the winner replaces it if it is this much thinner, and has this share of its rows.
THINNER, SHEET_SHARE = 3, 0.3
# Among few rows, this many for each parameter may lie in a thin sheet by luck.
LUCKY = 2
# A rival that overrules clumps may be overruled in turn, so many times.
APPEALS = 2
# One plane is clearly more spread out than another, or closer to some rows, by this factor.
CLEARLY = 2
# Against all the rows of another, and not just one of its clumps, this factor will do.
WIDER = 1.25
# A column with no more values than this divides the rows into groups.
MOST_LEVELS = 20
# A row is far from its group beyond this many widths of the band.
FAR = 3.0

ON_FLOOR = (
    "The rows that agree are those on a floor or ceiling of y, and the others show a trend that no "
    "model fits within epsilon."
)
OFF_PILE = " Rows that share one value of y were taken for a floor or a code, and left out."
ROUNDED = " y is rounded coarsely for this epsilon, so the rows one step away were fitted too."


class Search:
    """``starts`` records the name and θ of every start. ``piles`` has any y that were set aside.

    An ``epsilon`` of zero stands for the rounding of a residual.
    """

    def __init__(self, epsilon: float, seed: int, progress: Progress) -> None:
        self.epsilon, self.seed, self.progress = epsilon, seed, progress
        self.starts: list[Start] = []
        self.piles = np.zeros(0)

    def run(self, rows: Rows) -> Consensus:
        sample, epsilon = rows.sample(self.seed), self.epsilon or rows.rounding
        found = self._off_piles(sample, epsilon) or self._off_clumps(sample, epsilon, APPEALS)
        return found if sample is rows else around(rows, found.theta, found.width)

    def finish(self, rows: Rows, found: Consensus, data: LinearData, unit: float) -> Choice:
        """Make a consensus as precise as all the rows allow, and judge it."""
        X, epsilon, least = data.X, self.epsilon or rows.rounding, 0.0
        if self.epsilon:  # zero says that the data are exact
            least = least_width(data.y / unit, rows.residuals(found.theta), epsilon)
        is_rounded, epsilon = bool(least > epsilon), max(epsilon, least)
        found = around(rows, found.theta, max(found.width, least, rows.rounding))
        ordered = np.sort(X[:: 1 + rows.m // 500], axis=0)
        levels = X[:, (ordered[1:] != ordered[:-1]).sum(axis=0) < MOST_LEVELS]
        if levels.size:
            found = around(rows, with_rare_levels(rows, found), found.width)

        usable = np.ones(rows.m, bool)
        if len(self.piles):
            usable = clear_of_piles(rows, self.piles, found.theta, min(found.width, epsilon))
            usable |= undetermined(rows, found.members & usable)
        some, found = _among(rows, found, usable)
        found = settle(some, found, epsilon, least)
        if self.epsilon and hidden_noise(some, found.theta, found.members, data.y[usable], unit):
            least = tied_width(data.y[usable] / unit, some.residuals(found.theta), epsilon)
            found = settle(some, around(some, found.theta, least), epsilon, least)
        weighted, found, noise = _by_group(some, found, levels[usable], epsilon, least)
        credible = credible_rows(weighted, found)
        kept, found = _among(weighted, found, credible)
        if kept is not weighted:
            found = settle(kept, found, epsilon, least)
        if (remote := remote_inliers(kept, found)).any():
            found = settle(kept, found._replace(members=found.members | remote), epsilon, least)

        members, weights = np.zeros(rows.m, bool), np.ones(rows.m)
        members[np.flatnonzero(usable)[credible]], weights[usable] = found.members, noise**-2.0
        is_weighted = weighted is not some
        note = OFF_PILE * (not usable.all()) + ROUNDED * is_rounded + NOISIER_GROUPS * is_weighted
        # Noise that is bounded ends at the band's edge, but its rows there do not come and go.
        width = max(found.width, NARROW * kept.noise(found.theta, found.members))
        choice = Choice(members, width, weights if is_weighted else None, note)
        # A noisier group has been given a band to suit it, so it is no evidence of a consensus.
        is_real = _is_real(some, found, epsilon) or _is_real(some.only(noise == 1), found, epsilon)
        return _judged(rows, found, choice, epsilon, is_real)

    def _off_piles(self, rows: Rows, epsilon: float) -> Consensus | None:
        """If many rows share one y, a trend among the others comes first."""
        if not len(levels := piles(rows)):
            return None
        piled = np.isin(rows.y, levels)
        rest = rows.only(~piled)
        rival = self._off_clumps(rest, epsilon, APPEALS)
        width = largest_miss(rest, rival)
        found = around(rows, rival.theta, width)
        size = np.count_nonzero(found.members & clear_of_piles(rows, levels, rival.theta, width))
        # An exact rival to an exact constant is just another sheet, unless the constant is a limit.
        is_suspect = width > 4 * rows.rounding or rows.y.min() in levels or rows.y.max() in levels
        if size < max(RIVAL_SHARE * piled.sum(), rival.size / 2) or not is_suspect:
            return None
        if explains(rest, rival.theta, rival.members) and _is_real(rest, rival, epsilon):
            self.piles = levels
            return found
        return None

    def _off_clumps(self, rows: Rows, epsilon: float, appeals: int) -> Consensus:
        """If the largest consensus rests on clumps, let the other rows overrule it."""
        found = self._largest(rows, epsilon)
        clumped, tightness = clumps(rows, found)
        on_clumps, elsewhere = np.count_nonzero(found.members & clumped), found.members[~clumped]
        needed = max((RIVAL_SHARE if tightness < np.inf else 1) * on_clumps, rows.n + 1)
        if not appeals or not on_clumps or len(elsewhere) < needed:
            return found
        rest = rows.only(~clumped)
        theta, members, width = rival = self._off_clumps(rest, epsilon, appeals - 1)
        if (size := members.sum()) < needed or 2 * members[clumps(rest, rival)[0]].sum() > size:
            return found
        # Seen from far enough away, any rows are a clump. Fewer must be more spread out to win.
        clearly_wider = min(CLEARLY * tightness, WIDER * radius(rows, found.members))
        least_radius = tightness if explains(rest, theta, members) else clearly_wider
        is_spread_out = size > on_clumps or radius(rest, members) > least_radius
        has_more = size >= 2 * elsewhere.sum() or _is_slice(rest, elsewhere, found.theta, rival)
        is_better = is_spread_out and has_more and _is_real(rest, rival, epsilon)
        return around(rows, theta, width) if is_better else found

    def _largest(self, rows: Rows, epsilon: float) -> Consensus:
        """The best-supported plane. The search goes on if the first starts leave it in doubt."""
        starts = Starts(rows, COARSE[0] * epsilon, COARSE[1], self.seed + len(self.starts))
        found = _best_supported(rows, self._recorded(starts.first()), epsilon)
        if not (is_decided := starts.are_enough(support(rows, found, epsilon))):
            found = _best_supported(rows, [found.theta, *self._recorded(starts.more())], epsilon)
        if support(rows, found, epsilon) - rows.n < DOUBTFUL * (rows.m - rows.n):
            found = _best_supported(rows, [found.theta, *self._recorded(starts.further())], epsilon)
        if not _has_clear_edge(rows, found, epsilon):
            # If ε is generous, a far thinner sheet may lie within the band.
            finer = Starts(rows, FINE[0] * epsilon, FINE[1], self.seed + len(self.starts))
            again = chain(finer.first(), () if is_decided else finer.more())
            found = _best_supported(rows, [found.theta, *self._recorded(again)], epsilon)
        return found

    def _recorded(self, starts: Iterator[Start]) -> list[Floats]:
        before = len(self.starts)
        for start in starts:
            self.starts.append(start)
            self.progress.update(len(self.starts), "starts")
        return [theta for _, theta in self.starts[before:]]


def _best_supported(rows: Rows, thetas: list[Floats], epsilon: float) -> Consensus:
    """Settle the most promising of the planes that differ, and return the best of those."""
    score = partial(support, rows, epsilon=epsilon)
    bands = [max((around(rows, t, k * epsilon) for k in BANDS), key=score) for t in thetas]
    finalists: list[Consensus] = []
    for band in sorted(bands, key=score, reverse=True):
        if not any(_holds(band, found) for found in finalists):
            finalists.append(settle(rows, band, epsilon))
        if len(finalists) == FINALISTS:
            break
    best = max(finalists, key=score)
    if len(finalists) > 1 and not _has_clear_edge(rows, best, epsilon):
        # A thick band can gain a few outliers by tilting across the thin sheet that is in it.
        for thin in sorted(finalists, key=score, reverse=True):
            shared = best.members[thin.members].sum()
            beyond_luck = shared - LUCKY * rows.n
            is_inside = 2 * shared > thin.size and beyond_luck > SHEET_SHARE * score(best)
            if 2 * rows.rounding < thin.width < best.width / THINNER and is_inside:
                return thin
    return best


def _is_slice(rows: Rows, members: Flags, theta: Floats, sheet: Consensus) -> bool:
    """Whether the members of the plane θ are only those rows of the sheet that it cuts across."""
    shared = members & sheet.members
    if not shared.any() or sheet.size <= 2 * (members & ~shared).sum() + LUCKY * rows.n:
        return False
    noise = rows.noise(sheet.theta, sheet.members) + rows.rounding
    apart = ((theta - sheet.theta) @ rows.columns)[shared]
    return bool(apart.std() > noise and rows.noise(theta, sheet.members) > CLEARLY * noise)


def _holds(band: Consensus, found: Consensus) -> bool:
    """Whether a band is, near enough, one that has been found before."""
    shared = np.count_nonzero(band.members & found.members)
    return bool(shared >= SAME_BAND * max(found.size, band.size))


def _has_clear_edge(rows: Rows, found: Consensus, epsilon: float) -> bool:
    return bool(support(rows, found, epsilon) >= CLEAR_EDGE * found.size)


def _judged(rows: Rows, found: Consensus, choice: Choice, epsilon: float, is_real: bool) -> Choice:
    """The choice, with a fault if it has one."""
    if rests_on_floor(rows, choice.members):
        return choice._replace(fault=ON_FLOOR)
    if is_real and np.count_nonzero(choice.members) >= rows.n:
        return choice
    # Too few rows may be to spare to prove any choice, while all of them fit well enough.
    r, everything = rows.residuals(found.theta), Choice(np.ones(rows.m, bool), epsilon, None)
    theta = rows.refit(found.theta, r, everything.members)
    if _is_real(rows, found._replace(theta=theta), epsilon):
        return everything
    choice = choice if np.count_nonzero(choice.members) >= rows.n else everything
    return choice._replace(fault=no_consensus(int(np.sum(np.abs(r) <= epsilon)), rows.m))


def _is_real(rows: Rows, found: Consensus, epsilon: float) -> bool:
    r = rows.residuals(found.theta)
    return rows.m >= rows.n and beyond_chance(r, rows.y, epsilon + rows.rounding, rows.n)


def _among(rows: Rows, found: Consensus, chosen: Flags) -> tuple[Rows, Consensus]:
    some = rows if chosen.all() else rows.only(chosen)
    return some, found._replace(members=found.members[chosen])


def _by_group(
    rows: Rows, found: Consensus, levels: Floats, epsilon: float, least: float
) -> tuple[Rows, Consensus, Floats]:
    """Divide each row by its group's relative noise, so that one band suits them all."""
    noise = np.ones(rows.m)
    for _ in range(GROUP_ROUNDS if levels.size else 0):
        r, common = (
            rows.residuals(found.theta),
            rows.noise(found.theta, found.members & (noise == 1)),
        )
        if (multiples := relative_noise(levels, r, max(common, rows.rounding))) is None:
            break
        sizes = np.abs(r) / (found.width + rows.rounding)
        for group in (multiples == value for value in np.unique(multiples)):
            # Two readings that agree and one that is far off are no sign of a noisy group.
            if found.members[group].mean() > 0.5 and (sizes[group & ~found.members] > FAR).all():
                multiples[group] = 1.0
        if (multiples == 1).all():
            break
        rows = rows.divided(multiples)
        found = settle(rows, around(rows, found.theta, found.width), epsilon, least)
        noise *= multiples
    return rows, found, noise
