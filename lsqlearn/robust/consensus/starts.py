"""Planes that many rows might agree with, found by descending from many starts.

No one start suits every kind of outlier, but some part of the data is usually cleaner than the
whole: a neighbourhood in x, a band of the residuals, a lucky sample. So fit such parts, and carry
each fit over to all the rows.

Every fit is then refined by *graduated non-convexity*, or annealing. Rows are weighted by Tukey's
biweight, whose width starts wide enough to see most of them and then shrinks. While it is wide the
loss has few minima, and as it narrows the plane slides on to the densest sheet of rows nearby.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.robust.consensus.rows import Rows
from lsqlearn.robust.medians import middle, order_statistic
from lsqlearn.robust.ransac.trials import Sampler
from lsqlearn.robust.ssr3.convex_step import ConvexStep
from lsqlearn.robust.ssr3.ssr3 import rounds

Start = tuple[str, Floats]

# Each refit narrows the biweight by this factor.
COOLING = 0.8
# The fewest and the most neighbourhoods, and the shares of the rows that they hold in turn.
NEIGHBOURHOODS, NEIGHBOURHOOD_SHARES = (6, 24), (0.5, 0.25, 0.12)
# The share of the rows in a band of the residuals, among the first starts and the further ones.
THICK_BAND, THIN_BAND = 0.25, 0.1
# Runs of RANSAC, and the trials in each. The further ones make this many over n.
SAMPLINGS, TRIALS, FURTHER_TRIALS = 4, 250, 10_000
# The times that the rows nearest to the last plane are peeled off, and their share.
PEELINGS, PEELED = 3, 0.4
SSR3_ROUNDS = 4
# Wide problems get fewer neighbourhoods, so that one refit of each costs about this in all.
WORK = 200_000_000


@kernel(reorder_sums=True, allocates=False)
def fill_biweight_roots(r: Floats, width: float, roots: Floats) -> tuple[int, float]:
    """The square root of each row's weight. Returns how many have any, and their mean |r|."""
    kept, total = 0, 0.0
    for i in range(len(r)):
        u = abs(r[i]) / width
        roots[i] = 1 - u * u if u < 1 else 0.0
        kept += u < 1
        total += abs(r[i]) if u < 1 else 0.0
    return kept, total / max(kept, 1)


def anneal(
    rows: Rows, theta: Floats, width: float, narrowest: float, fewest: float
) -> tuple[Floats, float]:
    """Refit as the width shrinks, until it is ``narrowest`` or holds only the ``fewest`` rows."""
    roots, width = np.empty(rows.m), max(width, narrowest)
    while True:
        r = rows.residuals(theta)
        kept, mean = fill_biweight_roots(r, width, roots)
        theta = rows.refit(theta, r, roots)[0]
        if width <= narrowest or kept <= fewest:
            return theta, width
        # Where the rows are far inside the width, it can skip the empty stretch.
        width = max(min(COOLING * width, 8 * mean), narrowest)


class Starts:
    """Gives the name and θ of each start, once it has been annealed on all the rows.

    Annealing ends at a width of ``narrowest``, or sooner if only that ``share`` of rows is left.
    """

    def __init__(
        self, rows: Rows, narrowest: float, share: float, rng: np.random.Generator
    ) -> None:
        self.rows, self.rng = rows, rng
        self.narrowest, self.share = max(narrowest, rows.rounding), share
        self.ssr3_path: list[Floats] = []

    def first(self) -> Iterator[Start]:
        """Enough wherever the inliers are a good part of the rows."""
        rows = self.rows
        overall = self._from_part(np.arange(rows.m))
        yield "all rows", overall
        if rows.m <= rows.n + 1:
            return
        self.ssr3_path = self._ssr3_rounds(overall)
        yield "ssr3", self._from_plane(self.ssr3_path[-1])
        yield from self._neighbourhoods()
        yield from self._bands(self.ssr3_path[0], THICK_BAND)
        yield from self._samples(TRIALS)
        # A strong sheet can draw every start to itself, so look again without its rows.
        rest, theta = np.arange(rows.m), overall
        for _ in range(PEELINGS):
            rest = rest[np.argsort(np.abs(rows.residuals(theta)[rest]))[int(PEELED * len(rest)) :]]
            if len(rest) > rows.n:
                theta = self._from_part(rest)
                yield "remainder", theta

    def further(self) -> Iterator[Start]:
        """More, and from smaller parts, for when the first found only a small consensus."""
        if self.rows.m <= self.rows.n + 1:
            return
        for theta in self.ssr3_path[:-1]:
            yield "ssr3", self._from_plane(theta)
        yield from self._bands(self.ssr3_path[0], THIN_BAND)
        yield from self._neighbourhoods()
        yield from self._samples(max(FURTHER_TRIALS // self.rows.n, 1))

    def _from_part(self, chosen: Ints) -> Floats:
        part, theta = self.rows.only(chosen), np.zeros(self.rows.n)
        theta[-1] = middle(part.y) if part.intercept else 0.0
        width = 4 * order_statistic(np.abs(part.residuals(theta)), 0.6 * part.m)
        theta, width = anneal(part, theta, width, self.narrowest, self._fewest(part))
        return anneal(self.rows, theta, 3 * width, self.narrowest, self._fewest(self.rows))[0]

    def _from_plane(self, theta: Floats) -> Floats:
        rows, fewest = self.rows, self._fewest(self.rows)
        width = 3 * order_statistic(np.abs(rows.residuals(theta)), max(fewest, 0.1 * rows.m))
        return anneal(rows, theta, width, self.narrowest, fewest)[0]

    def _fewest(self, rows: Rows) -> float:
        return rows.n + self.share * (rows.m - rows.n)

    def _size(self, share: float) -> int:
        """That share of the rows, but enough to fit."""
        m, n = self.rows.m, self.rows.n
        return int(max(share * m, min(3 * n, (m + n) // 2)))

    def _ssr3_rounds(self, start: Floats) -> list[Floats]:
        """θ after each of the first rounds of SSR3, with ε = 0."""
        rows, path = self.rows, []
        divisor = np.maximum(np.abs(rows.columns).sum(axis=0), 1.0)
        rounding = np.full(rows.m, rows.rounding)
        step = ConvexStep(rows.columns, rows.y, 0.0, divisor, start, lambda _: rounding)
        with suppress(np.linalg.LinAlgError):  # a start may fail, since there are others
            for _ in islice(rounds(step, tau=None, reweight=True), SSR3_ROUNDS):
                path.append(step.z)
        return path or [start]

    def _neighbourhoods(self) -> Iterator[Start]:
        """The rows nearest in x to a random row."""
        rows = self.rows
        count = int(np.clip(WORK // (rows.m * rows.n**2), *NEIGHBOURHOODS))
        for row, share in zip(self.rng.integers(rows.m, size=count), cycle(NEIGHBOURHOOD_SHARES)):
            nearest = np.argsort(rows.distances_from(rows.columns[:, row]))
            yield "neighbourhood", self._from_part(nearest[: self._size(share)])

    def _bands(self, theta: Floats, share: float) -> Iterator[Start]:
        """Overlapping layers of the data that lie parallel to θ, from the top to the bottom."""
        order, size = np.argsort(self.rows.residuals(theta)), self._size(share)
        for first in np.linspace(0, len(order) - size, 2 * len(order) // size - 1).astype(int):
            yield "band", self._from_part(order[first : first + size])

    def _samples(self, trials: int) -> Iterator[Start]:
        """The best exact fits to n random rows."""
        rows = self.rows
        score = "lmeds" if self.share > 0.1 else "msac"
        for seed in self.rng.integers(2**62, size=SAMPLINGS).tolist():
            sampler = Sampler(rows.columns.T, rows.y, self.narrowest, score, seed).run(trials)
            yield "sample", self._from_plane(sampler.theta)
