"""Iteratively reweighted least squares, for any model that can be fitted with weights.

At the current residual rᵢ, the parabola ½wᵢr² + constant with wᵢ = ψ(rᵢ)/rᵢ touches the loss ρ and
lies nowhere below it. So the weighted fit, which minimises the sum of those parabolas, lowers Σρ
too. Measure the scale, weigh the rows, refit, and repeat until the fit stays put.

With few rows the median residual can jump about, so that θ and the scale chase each other. The
cure is to part them. At a fixed scale s there is a cost to minimise. That leaves one equation in
one unknown, scale of the residuals at θ(s) = s, which is solved by bracketing.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lsqlearn.core.bracketing import RootSearch
from lsqlearn.core.history import History
from lsqlearn.core.kernel import kernel
from lsqlearn.core.losses import Loss
from lsqlearn.core.scale import INLIER_SCALES, Scale
from lsqlearn.core.types import EPS, Flags, Floats

# Most fits settle within this many steps. The others go to `search_scale`.
PLAIN_STEPS = 50
# A residual within this many of its rounding errors is as good as zero.
NEGLIGIBLE = 1000.0
# As the scale collapses, a residual within this many scales is on its way to zero too.
ON_ITS_WAY = 1e6

STOPPED = "The fit stopped moving after {} iterations."


class Point(NamedTuple):
    """θ and its residuals r, each times its row's precision, for the rows that are in use.

    ``blur`` is how far the solver's own error may shift a typical residual, and ``rounding`` is
    how far one would miss zero if the data were exact but for being floats. That is never 0, and
    stands in for a scale of 0 until the fit is confirmed as exact.
    """

    theta: Floats
    r: Floats
    blur: float
    rounding: float


class Iterate(NamedTuple):
    """A point, with the weights w and the cost Σρ that it has at one scale."""

    point: Point
    scale: float
    w: Floats
    cost: float

    @property
    def row(self) -> Floats:
        """θ, the cost and the scale, as a path records them."""
        return np.concatenate((self.point.theta, (self.cost, self.scale)))


# From a point, fit by least squares with the weights w, on top of any that the rows have already.
Refit = Callable[[Point, Floats], Point]
# From an iterate, lower the cost at its scale by more than one refit would.
Leap = Callable[[Iterate], Point]


def iterates(
    refit: Refit,
    point: Point,
    loss: Loss,
    scale_of: Scale,
    tolerance: float,
    leap: Leap | None,
    plain_steps: int = PLAIN_STEPS,
) -> Iterator[Iterate]:
    """Yield each iterate, from the start to the answer."""
    for _ in range(plain_steps + 1):
        scale = scale_of(point.r) or point.rounding  # median|r| / 0.6745
        w, cost = loss.weigh(point.r, scale)  # ψ(r)/r and Σρ(r)
        yield (now := Iterate(point, scale, w, cost))
        point = refit(point, w)  # weighted least squares
        if move(now, point) <= tolerance:
            return
    yield from search_scale(refit, now, loss, scale_of, tolerance, leap)


def search_scale(
    refit: Refit, now: Iterate, loss: Loss, scale_of: Scale, tolerance: float, leap: Leap | None
) -> Iterator[Iterate]:
    """Yield iterates until the scale agrees with the residuals, or is pinned at a jump."""
    search = RootSearch(stride=0.02)
    while True:
        now = yield from _at_fixed_scale(refit, now, loss, tolerance / 100, leap)
        gap = scale_of(now.point.r) - now.scale
        if not min(abs(gap), search.width) > tolerance * now.scale + now.point.blur:
            return
        scale = search.next_after(now.scale, gap)
        yield (now := Iterate(now.point, scale, *loss.weigh(now.point.r, scale)))


def _at_fixed_scale(
    refit: Refit, now: Iterate, loss: Loss, tolerance: float, leap: Leap | None
) -> Generator[Iterate, None, Iterate]:
    """Yield iterates that lower the cost at the scale of ``now``, and return the last."""
    last_move, leapt = np.inf, False
    while (this_move := move(now, point := refit(now.point, now.w))) > tolerance:
        # Along a nearly flat valley a leap can stall, and a plain step gets it going again.
        leapt = not (leapt and this_move > last_move / 2)
        if leap and leapt:
            point = leap(now)._replace(blur=point.blur)
        last_move = this_move
        yield (now := Iterate(point, now.scale, *loss.weigh(point.r, now.scale)))
    return now


def move(now: Iterate, to: Point) -> float:
    """How many scales the fitted values shift on the way to a point, beyond its blur."""
    return shift_in_scales(now.point.r, to.r, now.w, now.scale, to.blur)


@kernel(reorder_sums=True, allocates=False)
def shift_in_scales(before: Floats, after: Floats, w: Floats, scale: float, blur: float) -> float:
    total, shifts, sizes, per_scale = 0.0, 0.0, 0.0, 1 / scale
    for i in range(len(w)):
        # A wild row's residual changes by whole rounding errors, which is no move.
        shift = max(abs(after[i] - before[i]) - 2 * EPS * abs(before[i]), 0.0)
        total += w[i]
        shifts += w[i] * min(shift * per_scale, 1e100) ** 2 if w[i] > 0 else 0.0
        sizes += min(abs(before[i]) * per_scale, 1e100) ** 2
    beyond = math.sqrt(shifts / total) - blur / scale
    # A scale that was given may be far larger than the residuals.
    return beyond / min(math.sqrt(sizes / len(w)), 1.0) if beyond > 0 else 0.0


class Reweighted(NamedTuple):
    """The end of the iteration. ``path`` has a `row` for every iterate."""

    last: Iterate
    path: Sequence[Floats] | Floats
    converged: bool
    reason: str

    @property
    def inliers(self) -> Flags:
        point, scale, w, _ = self.last
        return np.abs(point.r) <= INLIER_SCALES * scale if scale else w > 0


def history_of(path: Sequence[Floats] | Floats) -> History:
    return History.when_read(partial(_columns_of, path))


def _columns_of(path: Sequence[Floats] | Floats) -> dict[str, Floats]:
    table = np.asarray(path)
    return {"params": table[:, :-2], "cost": table[:, -2], "scale": table[:, -1]}


def reweight(
    refit: Refit,
    start: Point,
    loss: Loss,
    scale_of: Scale,
    *,
    design: Callable[[Floats], Floats],
    tolerance: float,
    max_iterations: int,
    leap: Leap | None = None,
    report: Callable[[int], object] | None = None,
    earlier: Sequence[Floats] | Floats = (),
) -> Reweighted:
    """Iterate from ``start``. An exact fit ends with a scale of 0, and weights of 1 or 0.

    ``design`` gives the design or Jacobian (m, n) at θ. It is needed only if the scale collapses.
    ``earlier`` has any plain steps that were taken on the way to the start.
    """
    steps = list(earlier)
    way = iterates(refit, start, loss, scale_of, tolerance, leap, PLAIN_STEPS - len(steps))
    while following := next(way, None):
        now = following
        steps.append(now.row)
        if len(steps) > max_iterations and next(way, None):
            reason = f"The fit was still moving after {max_iterations} iterations"
            return Reweighted(now, steps, False, f"{reason}: raise max_iterations.")
        if report:
            report(len(steps))
        if scale_of.given or scale_of.least:
            continue
        point = now.point
        if now.scale <= NEGLIGIBLE * point.rounding:
            exact = _through_most_rows(refit, now, scale_of)
            if exact and scale_of.may_vanish(exact.point.r, exact.w > 0, design(exact.point.theta)):
                steps.append(exact.row)
                return Reweighted(exact, steps, True, _exact_reason(exact))
        elif (on_fit := scale_of.single_ties(point.r, now.scale)) is not None:
            scale_of.may_vanish(point.r, on_fit, design(point.theta))
        if scale_of.least:  # the rows only tie, so go on at a scale that allows for that
            way = iterates(refit, point, loss, scale_of, tolerance, leap)
    return Reweighted(now, steps, *_verdict(now, scale_of, len(steps) - 1))


def _through_most_rows(refit: Refit, now: Iterate, scale_of: Scale) -> Iterate | None:
    """The exact fit that ``now`` is about to reach, if there is one.

    Reweighting only ever approaches a scale of zero. So the rows that are still trusted are
    fitted alone, and their residuals compared with the rounding of the data.
    """
    point = refit(now.point, (np.abs(now.point.r) <= ON_ITS_WAY * now.scale).astype(float))
    if scale_of(point.r) > 2 * point.rounding:
        return None
    on_fit = np.abs(point.r) <= NEGLIGIBLE * point.rounding
    return Iterate(point, 0.0, on_fit.astype(float), 0.0)


def _exact_reason(exact: Iterate) -> str:
    m, n, on_fit = len(exact.w), len(exact.point.theta), np.count_nonzero(exact.w)
    reason = f"The fit passes exactly through {on_fit} of the {m} rows, so the scale is zero."
    if on_fit <= n:
        reason += f" But {n} parameters can always do that, so the noise is unknown."
    return reason


def _verdict(last: Iterate, scale_of: Scale, iterations: int) -> tuple[bool, str]:
    point, scale, w, _ = last
    if np.count_nonzero(w) < len(point.theta):
        return False, (
            "The loss leaves fewer rows with any weight than there are parameters. Give a larger "
            "scale or tuning constant, or a better start."
        )
    if scale_of.given and scale < point.blur:
        return False, "The scale is below the rounding of y. Give a larger one."
    reason = STOPPED.format(iterations)
    if iterations > PLAIN_STEPS and abs(scale_of(point.r) - scale) > 1e-3 * scale + point.blur:
        reason += " No scale equals that of its own residuals, so it is held where they cross."
    elif scale_of.floor is not None:
        reason += " Many rows share one value of y, so the scale is taken from the others."
    elif scale == scale_of.least:
        reason += " Ties would make the scale zero, so it is taken from the nearest other rows."
    return True, reason
