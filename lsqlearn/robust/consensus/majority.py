"""The search without ε: the tightest sheet that holds about half of the rows, or more.

Planes are S-estimates, of all the rows and of parts of them, and the forward search grows each into
a sheet. The rest of this file keeps the structure of clean data from passing for outliers: a small
group that the winner has wrong, a group that is noisier than the others, skewed noise, and ties.
"""

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.losses import Loss
from lsqlearn.core.scale import floor_of
from lsqlearn.core.types import Floats
from lsqlearn.core.unequal_spread import GROUP_ROUNDS, NOISIER_GROUPS, relative_noise
from lsqlearn.robust.consensus.band import NARROW, Consensus
from lsqlearn.robust.consensus.forward_search import FAR, WIDEST, ForwardSearch, Sheet
from lsqlearn.robust.consensus.leverage import credible_rows, remote_inliers
from lsqlearn.robust.consensus.refit import Choice
from lsqlearn.robust.consensus.starts import Start, probes
from lsqlearn.robust.consensus.ties import hidden_noise, step_near
from lsqlearn.robust.irls.irls import IrlsProblem
from lsqlearn.robust.irls.s_estimator import (
    FINALISTS,
    central_fits,
    dummies_of,
    enough_of,
    guarded_huber,
    s_estimates,
    with_group_medians,
)
from lsqlearn.robust.rows import Rows

# A minority does not stand clear if this share as many other rows are not far from it.
CROWDED = 0.1
# Planes are ranked on about so many rows, if their nearer half is this near beside the first's.
RANKED_ON, AS_NEAR = 300, 1.6

NO_EDGE = " The noise is skewed or has long tails, so it was judged by Tukey's loss."
TIES = " Many rows tie in y, so the noise was judged by the others."


class MajoritySearch:
    """``starts`` records the name and θ of every start, and ``step`` is that of a rounded y."""

    def __init__(self, data: LinearData, seed: int) -> None:
        self.seed, self.dummies = seed, dummies_of(data)
        self.starts: list[Start] = []
        self.step = 0.0

    def run(self, rows: Rows) -> Sheet:
        sample = rows.sample(self.seed)
        starts = [guarded_huber(enough_of(rows, sample)), *central_fits(sample)]
        planes = s_estimates(sample, starts, self.seed)[0]
        found = [*planes[:FINALISTS], _most_apart(sample, planes)]
        self.starts = [*(("s-estimate", theta) for theta in found), *probes(sample, found[0])]
        self.step = step_near(sample, found[0])
        return self._tightest(rows, sample, [theta for _, theta in self.starts])

    def finish(self, rows: Rows, sheet: Sheet, data: LinearData, unit: float) -> Choice:
        """Weight any noisier groups, and settle the sheet's edge on all the rows."""
        floor, noise = floor_of(data.y), np.ones(rows.m)
        for _ in range(GROUP_ROUNDS if floor is None and sheet.noise > rows.rounding else 0):
            # The median spread of a rounded y jumps by whole steps, so it can show nothing finer.
            common = max(sheet.noise, self.step)
            multiples = relative_noise(data.X, rows.residuals(sheet.theta), common)
            if multiples is None:
                break
            rows, noise = rows.divided(multiples), noise * multiples
            planes = [sheet.theta, guarded_huber(rows)]
            sheet = self._tightest(rows, rows.sample(self.seed), planes)

        search = ForwardSearch(rows, self.step)
        sheet = search.grow(sheet.theta, sheet.members, tails=True)
        theta, members, spread = search.without_masked(sheet)
        sizes = np.abs(rows.residuals(theta))
        width, count = float(sizes[members].max(initial=rows.rounding)), np.count_nonzero(members)
        if count < rows.m:
            on_floor = floor is not None and floor[members].sum() > floor.sum() / 2
            if on_floor or hidden_noise(rows, theta, members, data.y, unit):
                return _by_tukey(data, unit, rows.rounding, TIES)
            if 2 * count < rows.m and np.sum(sizes[~members] <= FAR * spread) > CROWDED * count:
                return _by_tukey(data, unit, rows.rounding, NO_EDGE)
            found = Consensus(theta, members, width)
            remote = remote_inliers(rows, found) & (rows.leverages_in(members) > 1)
            members = (members | remote) & credible_rows(rows, found, ends_at_gap=True)
        choice = Choice(members, max(width, NARROW * spread), None)
        return (
            choice._replace(weights=noise**-2, note=NOISIER_GROUPS) if noise.max() > 1 else choice
        )

    def _tightest(self, rows: Rows, sample: Rows, planes: list[Floats]) -> Sheet:
        search = ForwardSearch(rows, self.step)
        on_sample = search if sample is rows else ForwardSearch(sample, self.step)
        sheet = on_sample.best(on_sample.sheets(planes))
        sheets = [sheet if sample is rows else search.grow(sheet.theta)]
        for theta in with_group_medians(rows, self.dummies, sheets[0].theta):
            sizes = np.abs(rows.residuals(theta))
            if ((sizes <= WIDEST * sheet.noise) != sheets[0].members).any():
                sheets.append(search.grow(theta, sizes <= NARROW * sheet.noise))
        return search.best(sheets, gain=1)  # within a group, a plain majority decides


def _most_apart(rows: Rows, planes: Floats) -> Floats:
    """The plane whose nearer half of the rows stands clearest of the furthest fifth.

    A plane that is tilted between two large groups of rows can have the lesser M-scale.
    """
    every = slice(None, None, 1 + rows.m // max(RANKED_ON, 10 * rows.n))
    sizes = np.abs(planes.dot(rows.columns[:, every]) - rows.y[every])
    sizes.sort()
    m = sizes.shape[1]
    near = sizes[:, min((m + rows.n) // 2, m - 1)] + rows.rounding
    return planes[(sizes[:, 4 * m // 5] / near * (near <= AS_NEAR * near[0])).argmax()]


def _by_tukey(data: LinearData, unit: float, rounding: float, note: str) -> Choice:
    """Where a gap proves nothing, keep the rows that Tukey's loss leaves any weight."""
    loss = Loss("tukey")
    fit = IrlsProblem(data, loss, strict=False).solve()
    assert fit.robust_weights is not None
    assert fit.scale is not None
    members = fit.robust_weights[slice(None) if data.kept is None else data.kept] > 0
    return Choice(members, max(loss.tuning * fit.scale / unit, rounding), None, note)
