"""Planes that many rows might agree with, found by descending from many starts.

No one start suits every kind of outlier, but some part of the data is usually cleaner than the
whole: a neighbourhood in x, a band of the residuals, a lucky sample. So fit such parts, and carry
each fit over to all the rows.

Given ε, every fit is then refined by *graduated non-convexity*, or annealing. Rows are weighted by
Tukey's biweight, whose width starts wide enough to see most of them and then shrinks. While it is
wide the loss has few minima, and as it narrows the plane slides on to the densest sheet of rows
nearby. Without ε half of the rows are inliers, so a few `probes` are enough.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.robust.irls.s_estimator import CONFIDENCE, DAMPING, improved
from lsqlearn.robust.medians import middle
from lsqlearn.robust.ransac.trials import Sampler
from lsqlearn.robust.rows import Rows, weighted_step
from lsqlearn.robust.sampling import trials_needed
from lsqlearn.robust.ssr3.convex_step import ConvexStep
from lsqlearn.robust.ssr3.ssr3 import rounds

Start = tuple[str, Floats]

# A sheet with this share of the rows leaves too few for a rival, so the search ends early.
DECISIVE = 0.7
# Of the rows near the first plane, this share are counted on in choosing how many samples to draw.
SURELY_INLIERS = 0.85
# Each refit narrows the biweight by this factor.
COOLING = 0.8
# From a part's level, the first width is so many times the reach of this share of its rows.
WIDE_OF_LEVEL, NEAR_LEVEL = 4, 0.6
# Likewise from a plane. If that was fitted to a part, the part's last width is its reach.
WIDE_OF_PLANE, NEAR_PLANE = 3, 0.1
# The fewest and the most neighbourhoods, and the shares of the rows that they hold in turn.
NEIGHBOURHOODS, NEIGHBOURHOOD_SHARES = (6, 24), (0.5, 0.25, 0.12)
# The share of the rows in a band of the residuals, among the first starts and the further ones.
THICK_BAND, THIN_BAND = 0.25, 0.1
# Runs of RANSAC, and the trials in each. The further ones make this many over n.
SAMPLINGS, TRIALS, FURTHER_TRIALS = 4, 250, 10_000
SSR3_ROUNDS = 4
# The shares of the rows in the two kinds of probe, and the steps that each takes.
PROBED_NEIGHBOURHOOD, PROBED_BAND, PROBE_STEPS = 0.25, 0.5, 10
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
        theta = rows.step(theta, r, roots)
        if width <= narrowest or kept <= fewest:
            return theta, width
        # Where the rows are far inside the width, it can skip the empty stretch.
        width = max(min(COOLING * width, 8 * mean), narrowest)


class Starts:
    """Gives the name and θ of each start, once it has been annealed on all the rows.

    Annealing ends at a width of ``narrowest``, or sooner if only that ``share`` of rows is left.
    """

    def __init__(self, rows: Rows, narrowest: float, share: float, seed: int) -> None:
        self.rows, self.seed = rows, seed
        self.narrowest, self.share = max(narrowest, rows.rounding), share
        self.ssr3_path: list[Floats] = []
        self.drawn = 0

    def first(self) -> Iterator[Start]:
        """All the rows, and as many samples as it takes to find any plane that holds as many."""
        rows = self.rows
        yield "all rows", self._overall
        near = np.count_nonzero(np.abs(rows.residuals(self._overall)) <= self.narrowest)
        needed = trials_needed(SURELY_INLIERS * near, rows.m, rows.n, CONFIDENCE)
        self.drawn = int(min(needed, SAMPLINGS * TRIALS))
        yield self._sample(self.drawn, self.seed)

    def are_enough(self, inliers: int) -> bool:
        """Whether the `first` starts can hardly have missed a plane with more rows than this."""
        m, n = self.rows.m, self.rows.n
        is_sampled = 2 * inliers > m + n and trials_needed(inliers, m, n, CONFIDENCE) <= self.drawn
        return is_sampled or inliers - n >= DECISIVE * (m - n)

    def more(self) -> Iterator[Start]:
        """Enough wherever the inliers are a good part of the rows."""
        if self.rows.m <= self.rows.n + 1:
            return
        self.ssr3_path = self._ssr3_rounds(self._overall)
        yield "ssr3", self._from_plane(self.ssr3_path[-1])
        yield from self._neighbourhoods()
        yield from self._bands(self.ssr3_path[0], THICK_BAND)
        yield from self._samples(TRIALS)

    def further(self) -> Iterator[Start]:
        """More, and from smaller parts, for when the first found only a small consensus."""
        if self.rows.m <= self.rows.n + 1:
            return
        # Where far outliers are nearly all of the rows, the inliers are those in the middle of X.
        central = self.rows.distances_from().argsort()
        yield "neighbourhood", self._from_part(central[: _size(self.rows, THIN_BAND)])
        yield from self._bands(self.ssr3_path[0], THIN_BAND)
        yield from self._neighbourhoods()
        yield from self._samples(max(FURTHER_TRIALS // self.rows.n, 1))

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @cached_property
    def _overall(self) -> Floats:
        return self._from_part(np.arange(self.rows.m))

    def _from_part(self, chosen: Ints) -> Floats:
        part, theta = self.rows.only(chosen), np.zeros(self.rows.n)
        theta[-1] = middle(part.y) if part.intercept else 0.0
        width = WIDE_OF_LEVEL * part.reach(theta, NEAR_LEVEL * part.m)
        theta, width = self._annealed(part, theta, width)
        return self._annealed(self.rows, theta, WIDE_OF_PLANE * width)[0]

    def _from_plane(self, theta: Floats) -> Floats:
        reach = self.rows.reach(theta, max(self._fewest(self.rows), NEAR_PLANE * self.rows.m))
        return self._annealed(self.rows, theta, WIDE_OF_PLANE * reach)[0]

    def _annealed(self, rows: Rows, theta: Floats, width: float) -> tuple[Floats, float]:
        return anneal(rows, theta, width, self.narrowest, self._fewest(rows))

    def _fewest(self, rows: Rows) -> float:
        return rows.n + self.share * (rows.m - rows.n)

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
        for row, share in zip(self._rng.integers(rows.m, size=count), cycle(NEIGHBOURHOOD_SHARES)):
            nearest = np.argsort(rows.distances_from(rows.columns[:, row]))
            yield "neighbourhood", self._from_part(nearest[: _size(self.rows, share)])

    def _bands(self, theta: Floats, share: float) -> Iterator[Start]:
        count = 2 * self.rows.m // _size(self.rows, share) - 1
        for layer in _layers(self.rows, theta, share, count):
            yield "band", self._from_part(layer)

    def _samples(self, trials: int) -> Iterator[Start]:
        return (self._sample(trials, k) for k in self._rng.integers(2**62, size=SAMPLINGS).tolist())

    def _sample(self, trials: int, seed: int) -> Start:
        """The best exact fit to n random rows."""
        sampler = Sampler(self.rows.columns.T, self.rows.y, self.narrowest, "msac", seed)
        return "sample", self._from_plane(sampler.run(trials).theta)


def probes(rows: Rows, theta: Floats) -> Iterator[Start]:
    """S-estimates of the middle and the two ends of X, and of three layers along θ.

    Where half of the rows are outliers, so that the S-estimate θ of them all has broken down, one
    of these parts holds a clear majority of inliers.
    """
    point, parts, ones = np.zeros(rows.n), [], np.ones(rows.m)
    for _ in range(3):
        order = rows.distances_from(point).argsort()
        parts.append(("neighbourhood", order[: _size(rows, PROBED_NEIGHBOURHOOD)]))
        point = rows.columns[:, order[-1]]
    for name, chosen in parts + [("band", layer) for layer in _layers(rows, theta, PROBED_BAND, 3)]:
        part, start = rows.only(chosen), theta.copy()  # it stays, for any group that is left out
        weighted_step(part.columns, part.residuals(theta), ones[: part.m], start, DAMPING)
        improved(part, start[None], PROBE_STEPS)
        yield name, start


def _layers(rows: Rows, theta: Floats, share: float, count: int) -> Iterator[Ints]:
    """Overlapping layers of the data that lie parallel to θ, from the top to the bottom."""
    order, size = rows.residuals(theta).argsort(), _size(rows, share)
    for k in range(count):
        yield order[k * (rows.m - size) // max(count - 1, 1) :][:size]


def _size(rows: Rows, share: float) -> int:
    """That share of the rows, but enough to fit."""
    return int(max(share * rows.m, min(3 * rows.n, (rows.m + rows.n) // 2)))
