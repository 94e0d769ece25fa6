"""The forward search, which finds the rows that belong to a plane without being told ε.

Sort the rows by their distance from a plane, and take them in one by one, as Atkinson and Riani do.
While they are inliers, each is within a few standard deviations of those before it. Stop at the
first gap: a row that lies further out than clean data could leave it, even if its rows were picked
to that end. Clean data has no gap, and so keeps every row.

A plane that is tilted through a clump of outliers can be very close to half of the rows. But it
cuts through the inliers as well, and they go on without a gap until the noise is large.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.vectors import add_multiple, largest
from lsqlearn.robust.chance import log_choose
from lsqlearn.robust.consensus.band import NARROW, Consensus, best_count
from lsqlearn.robust.consensus.leverage import (
    CLUMP_SHARE,
    CLUMP_TIGHTNESS,
    UNDETERMINED,
    clumps,
    radius,
    with_rare_levels,
)
from lsqlearn.robust.rows import Rows

# The least gap, in root mean squares of the rows before it. It cuts normal noise at 2.5σ.
GAP = 2.62
# Where outliers are sparse, the band then widens to take in the noise's tails, up to this far.
WIDEST = 4.0
# A row is far from a sheet beyond this many times its noise.
FAR = 2 * WIDEST
# It widens only while rows are this many times as dense as the outliers further out, which
# may be much sparser than those nearby.
DENSER = 3
# A sheet is as tight as another if its noise is at most this many times theirs, besides chance.
AS_TIGHT = 1.03
# It takes the place of the other if it gains this many rows for each that it gives up.
GAIN_PER_LOSS = 8
# Inside a sheet, a plane is grown only if its nearest rows are this much nearer than the sheet's.
TIGHTER = 0.7
# It is grown too if this share of the rows are in the sheet, but so many times as far as those.
SET_APART, APART = 0.15, 6.0
# The share of clean data that may show a gap. For k rows that are too far out together, k + 1 times
# this is allowed, as the choices of k overlap more and more, and their count overstates the chance.
FALSE_ALARMS = 0.007
# So many rows may mask each other, if no more than so many are to spare.
MOST_MASKED, MOST_TO_MASK = 6, 100
# Outside the clumps of a sheet, a rival with this many times its rows is one that it only slices.
SLICES = 3
MOST_REFITS = 30


class Sheet(NamedTuple):
    """A plane, the rows that it was fitted to, and their noise."""

    theta: Floats
    members: Flags
    noise: float

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.members))


@kernel(allocates=False)
def before_gap(
    sizes: Floats, gaps: Floats, fewest: int, n: int, rounding: float, step: float
) -> int:
    """How many of the ordered sizes come before the first gap. ``gaps`` go with the last sizes.

    A y that is rounded to that ``step`` lies in layers, and each row may be half a step nearer.
    """
    first, squares, was_apart = len(sizes) - len(gaps), 0.0, False
    for k in range(len(sizes)):
        if k >= first:
            noise = max(math.sqrt(squares / (k - n)), rounding)
            is_apart = sizes[k] - step / 2 > gaps[k - first] * noise
            # Where the row before was apart too, the gap came earlier, after too few rows.
            if is_apart and not was_apart and k >= fewest:
                return k
            was_apart = is_apart
        squares += sizes[k] * sizes[k]
    return len(sizes)


class ForwardSearch:
    """The search on one set of rows. ``fewest`` is the least number of inliers that it allows."""

    def __init__(self, rows: Rows, step: float) -> None:
        self.rows, self.step = rows, step
        self.fewest, self.gaps = _thresholds(rows.m, rows.n)
        self._grown: dict[tuple[bytes, bool], Sheet] = {}

    def sheets(self, planes: list[Floats]) -> Iterator[Sheet]:
        """Grow each plane, unless it is only a rough copy of an earlier sheet."""
        sizes = np.abs(np.array(planes).dot(self.rows.columns) - self.rows.y)
        reach = self._reach(sizes)
        nearest, apart = sizes <= reach, sizes > APART * reach
        is_new = np.ones(len(planes), bool)
        for k, theta in enumerate(planes):
            if is_new[k]:
                yield (sheet := self.grow(theta))
                if not np.count_nonzero(is_new[k + 1 :]):
                    return
                own = self._reach(np.abs(self.rows.residuals(sheet.theta)))
                is_new &= (
                    (reach[:, 0] <= TIGHTER * own)
                    | nearest.dot(~sheet.members)
                    | ((apart & sheet.members).sum(axis=1) > SET_APART * self.rows.m)
                )

    def best(self, sheets: Iterable[Sheet], gain: float = GAIN_PER_LOSS) -> Sheet:
        """The sheet with the least noise, unless another has the better claim."""
        grown = sorted(sheets, key=lambda each: each.noise)
        if len(grown) == 1:
            return grown[0]
        tightest, dof = grown[0], max(grown[0].size - self.rows.n, 1)
        most_noise = tightest.noise * (AS_TIGHT + math.sqrt(2 / dof))
        larger = [each for each in grown if each.size > tightest.size]
        mended = (
            each
            for each in larger
            if each.noise <= most_noise and self._mends(each, tightest, gain)
        )
        best = max(mended, key=lambda each: each.size, default=tightest)
        size = best.size
        if 2 * size < self.rows.m:  # a minority yields to a majority that opposes it
            for other in grown:
                shared = (other.members & best.members).sum()
                if 2 * (other.size - shared) > self.rows.m - shared and 2 * shared < size:
                    return other
        return self._off_clumps(best, grown)

    def _off_clumps(self, sheet: Sheet, grown: list[Sheet]) -> Sheet:
        """A clump lends its rows and its tightness to any plane that is tilted through it.

        So a sheet that is too small without its clumps yields to a majority outside them.
        """
        rows, share = self.rows, CLUMP_SHARE * sheet.size
        rivals = [  # one that holds the clump too must not have gained its rows by being loose
            each
            for each in grown
            if 2 * each.size > rows.m
            and (each.members & ~sheet.members).sum() > rows.n
            and ((sheet.members & ~each.members).sum() > share or each.noise < SLICES * sheet.noise)
        ]
        if not rivals:
            return sheet
        clumped, reach = clumps(rows, Consensus(sheet.theta, sheet.members, NARROW * sheet.noise))
        rest = sheet.members & ~clumped
        if not (left := np.count_nonzero(rest)) < min(self.fewest, sheet.size):
            return sheet
        noise = rows.noise(sheet.theta, rest) if left > 2 * rows.n else math.inf
        enough = SLICES * left if reach < math.inf else math.inf  # infinite if it shows a trend
        reach = min(reach, radius(rows, clumped))
        for rival in rivals:
            size = np.count_nonzero(own := rival.members & ~clumped)
            is_majority = 2 * size > rows.m
            # A slice through a share of the rival's rows is about that share as thick as it is.
            is_thin = rival.noise * left <= WIDEST * noise * size
            if is_thin and (is_majority or size > enough):
                # Seen from far enough, any sheet is a clump. A loose one yields only to its like.
                is_tight = radius(rows, own) > CLUMP_TIGHTNESS * reach
                if is_tight or (is_majority and rival.noise < 2 * sheet.noise):
                    return rival
        return sheet

    def grow(self, theta: Floats, members: Flags | None = None, tails: bool = False) -> Sheet:
        """Refit the rows before the gap, or with ``tails`` a few more, until they stay put."""
        rows, seen = self.rows, set[tuple[bytes, bool]]()
        r = rows.residuals(theta)
        if members is None:
            members = np.zeros(rows.m, bool)
            members[np.abs(r).argpartition(self.fewest - 1)[: self.fewest]] = True
        while len(seen) < MOST_REFITS and (key := (members.tobytes(), tails)) not in seen:
            if key in self._grown:  # another plane has come this way
                return self._grown[key]
            seen.add(key)
            theta, fitted = rows.refit(theta, r, members), members
            if largest(leverages := rows.leverages_in(members)) > UNDETERMINED:
                # A group with no member would come in whole, and its outliers drive it out again.
                found = Consensus(theta, members, NARROW * rows.noise(theta, members))
                theta = with_rare_levels(rows, found, UNDETERMINED)
                leverages = np.where(leverages > UNDETERMINED, 1.0, leverages)
            r = rows.residuals(theta)
            # A row that was left out also misses by the error of the fit, which is large far away.
            sizes = np.abs(r) / np.sqrt(1 + np.where(members, 0.0, leverages))
            ordered = np.sort(sizes)
            count = before_gap(ordered, self.gaps, self.fewest, rows.n, rows.rounding, self.step)
            members = sizes <= ordered[(self._with_tails(ordered, count) if tails else count) - 1]
        sheet = Sheet(theta, fitted, max(rows.noise(theta, fitted), rows.rounding))
        self._grown |= dict.fromkeys(seen, sheet)
        return sheet

    def without_masked(self, sheet: Sheet) -> Sheet:
        """Drop a few rows that are too far out together, though none is alone.

        Each such row swells the noise by which the others are judged. So drop the worst row again
        and again, and test the fall in the sum of squares against every other choice of as many.
        """
        from scipy.special import betainc  # slow to import, so not on importing the package

        rows, kept = self.rows, sheet.members.nonzero()[0]
        m, spare = len(kept), len(kept) - rows.n
        if spare > MOST_TO_MASK:
            return sheet
        basis = rows.columns.take(kept, axis=1).T.dot(rows.root_in(sheet.members))
        counts = np.arange(1, min(MOST_MASKED, spare // 3, m - self.fewest) + 1)
        dropped, r = np.empty(len(counts), np.int64), rows.residuals(sheet.theta)[kept]
        whole, squares = r.dot(r), np.empty(len(counts))
        drop_worst(np.eye(m) - basis.dot(basis.T), r, dropped, squares)
        # The chance that dropping given rows leaves so small a share of the squares.
        tails = betainc((spare - counts) / 2, counts / 2, np.minimum(squares / whole, 1.0))
        count, least = 0, 1.0
        for k, (tail, left) in enumerate(zip(tails.tolist(), squares.tolist(), strict=True), 1):
            if not left > (spare - k) * rows.rounding**2:
                break
            if (chance := math.comb(m, k) * max(tail, 1e-300)) < min(FALSE_ALARMS * (k + 1), least):
                count, least = k, chance
        if not count:
            return sheet
        members = sheet.members.copy()
        members[kept[dropped[:count]]] = False
        theta = rows.refit(sheet.theta, rows.residuals(sheet.theta), members)
        return Sheet(theta, members, rows.noise(theta, members))

    def _reach(self, sizes: Floats) -> Floats:
        """How far from its plane a sheet must reach, to have the fewest rows that it may."""
        return np.partition(sizes, self.fewest - 1)[..., self.fewest - 1, None]

    def _mends(self, other: Sheet, sheet: Sheet, gain: float) -> bool:
        """Whether the other gains that many rows far off the sheet, for each that it gives up.

        A plane can be wrong for some rows, such as a small group, and be no less tight for that.
        """
        far = FAR * sheet.noise
        return self._witnesses(other, sheet, far) > gain * self._witnesses(sheet, other, far) + 0.5

    def _witnesses(self, sheet: Sheet, rival: Sheet, far: float) -> float:
        """How many of a sheet's rows are far from its rival.

        Each counts for 1 less its leverage, since a plane can be tilted through any remote row.
        One that it only nearly catches counts against it, since it may be slicing a crowd of them.
        """
        rows = self.rows
        disputed = np.abs(rows.residuals(rival.theta)) > far
        if not (claimed := disputed & sheet.members).any():
            return 0.0
        missed = disputed & ~claimed & (np.abs(rows.residuals(sheet.theta)) <= far)
        worth = np.maximum(1 - rows.leverages_in(sheet.members)[claimed], 0).sum()
        return max(float(worth - missed.sum()), 0.0)

    def _with_tails(self, sizes: Floats, count: int) -> int:
        """Go on past the gap while rows are clearly denser than the outliers further out."""
        inside, last = count, count
        for _ in range(MOST_REFITS):
            reach = WIDEST * math.sqrt(sizes[:last].dot(sizes[:last]) / max(last - self.rows.n, 1))
            end, beyond = sizes.searchsorted((reach, 2 * reach), "right").tolist()
            if end <= inside or reach <= WIDEST * self.rows.rounding:
                break
            toll = DENSER * (beyond - end) / reach
            count = inside + best_count(sizes[inside:end], sizes[inside - 1], toll)
            if count == last:
                break
            last = count
        return count


@lru_cache(maxsize=4)
def _thresholds(m: int, n: int) -> tuple[int, Floats]:
    # A little under half, since half the rows may be outliers and the inliers have tails.
    fewest = min(max(int(0.45 * m), 4 * n), (m + n + 1) // 2)
    counts = np.arange(max(fewest - 1, n + 1), m)
    return fewest, np.maximum(significant_gaps(m, n, counts), GAP)


@kernel(allocates=False)
def drop_worst(residual_maker: Floats, r: Floats, dropped: Ints, squares: Floats) -> None:
    """Fill in the rows whose loss lowers Σr² most, one after another, and what each leaves of it.

    ``residual_maker`` is I − H, which turns y into r. Both are updated as the rows go.
    """
    for k in range(len(dropped)):
        worst, most, squares[k] = 0, 0.0, 0.0
        for i in range(len(r)):
            fall = r[i] * r[i] / max(residual_maker[i, i], 1e-9)
            if fall > most:
                worst, most = i, fall
        own = max(residual_maker[worst, worst], 1e-9)  # 1 less its leverage
        for i in range(len(r)):
            if i != worst:
                share = residual_maker[worst, i] / own
                add_multiple(residual_maker[i], -share, residual_maker[worst])
                r[i] -= share * r[worst]
                squares[k] += r[i] * r[i]
        dropped[k], r[worst] = worst, 0.0


def significant_gaps(m: int, n: int, counts: Ints) -> Floats:
    """For each count k, a gap t that normal noise is unlikely to show after any k of its m rows.

    A given k rows have s times the true noise with a probability of about (s²·exp(1 − s²))^(ν/2),
    where ν = k − n, and each other row lies beyond x = t·s with a probability of erfc(x/√2).
    Multiply by the C(m, k) ways to choose the rows, and find the largest x/s that this allows.
    """
    if not len(counts):
        return np.zeros(0)
    ends = np.geomspace(1, len(counts), 40).astype(int)
    k = np.unique(np.concatenate([counts[ends - 1], counts[-ends]]))[:, None]
    x = np.geomspace(0.02, 8, 60)
    log_beyond = np.log([math.erfc(value / math.sqrt(2)) for value in x])
    log_ways = np.array([[log_choose(m, count)] for count in k[:, 0]])
    # The rows left out share the fit's error, and so miss together. Simulation sets this term.
    log_ways += 1.5 * n * (m - k) / k
    # The false alarms are shared among all k, with least for those that would waste most rows.
    log_ways += np.log((m - k) ** 2 / FALSE_ALARMS)
    allowance = 2 * (log_ways + (m - k) * log_beyond) / (k - n)
    # Newton's method on s² − 1 − log s² = allowance, in log s², approaches the root from below.
    target = np.maximum(allowance, 1e-6)
    log_square = -1 - target
    for _ in range(12):
        log_square -= (np.expm1(log_square) - log_square - target) / np.expm1(log_square)
    log_gaps = np.where(allowance > 0, np.log(x) - log_square / 2, -np.inf).max(axis=1)
    return np.exp(np.interp(counts, k[:, 0], log_gaps))
