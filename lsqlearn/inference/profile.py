"""Profiles: hold one parameter at a value, fit the others, and see how far χ² rises.

The interval is where the rise is under t². For a linear model its root, τ, grows in proportion
to the distance from the estimate. For others it nearly does, so the secant method on τ needs only
a few refits.
"""

import math
from typing import Any

import numpy as np

from lsqlearn.core.bracketing import RootSearch
from lsqlearn.core.estimate import Estimate
from lsqlearn.core.inputs.bounds import has_bounds
from lsqlearn.core.inputs.checks import choice, finite
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import t_quantile
from lsqlearn.core.vectors import norm, row_lengths
from lsqlearn.inference.refits import refitted, require_unchanged
from lsqlearn.inference.statistics import (
    is_linear,
    is_sandwich,
    likelihood_of,
    limits_of,
    misfit,
    noise_dof,
    whitened,
)

TOLERANCE = 3e-6
MOST_REFITS = 100
# A profile that is still low this many times as far out as its first step has levelled off.
ENDLESS = 1e9
# So has one that is flat this far out. Any further, and rounding may spoil the refits.
FAR, FLAT = 1e4, 1e-3
# Zero itself may be outside the model, so a search pauses at this share of the estimate.
NEAR_ZERO = 1e-3
# A fall in χ² of this much is more than the rounding of a fit, unless its noise is as small as
# this share of y.
LOWER, NO_NOISE = 0.01, 1e-11
# The linear approximation is poor where τ is off by this factor at the end of an interval.
POOR = 1.2
# To keep a summary quick, it refits only at the worst few ends, and only a fit of modest size.
MOST_ENDS, MOST_PARAMETERS, MOST_ENTRIES = 4, 20, 10**6


class Profiler:
    """Measures the rise in χ² above a fit's own, in units of the noise's variance."""

    def __init__(self, fit: Estimate) -> None:
        absolute = likelihood_of(fit, "profile").absolute
        if is_sandwich(fit):
            raise ValueError(
                'A profile trusts the weights, which cov="sandwich" says not to do. Use the '
                'default intervals, or method="bootstrap".'
            )
        self.fit, self.least, self.limits = fit, misfit(fit), limits_of(fit)
        self.dof = noise_dof(fit, "profile")
        self.noise = 1.0 if absolute else self.least / self.dof**0.5

    def rise(self, start: Estimate, fixed: dict[str, float]) -> tuple[float, Estimate]:
        """The rise with these values held, and the fit there. Infinite if it cannot be made."""
        there = refitted(start, fixed=fixed)
        if there is None:
            return math.inf, start
        return self._rise_to(misfit(there)), there

    def rise_at(self, points: Floats) -> list[float]:
        """The rise with all the parameters held, at each row of values."""
        fit, residuals_at = self.fit, getattr(self.fit.problem, "residuals_at", None)
        if residuals_at is None:
            return [self.rise(fit, dict(zip(fit.names, row, strict=True)))[0] for row in points]
        with np.errstate(all="ignore"):
            sizes = row_lengths(whitened(fit, residuals_at(points))).tolist()
        return [self._rise_to(size) if size < math.inf else math.inf for size in sizes]

    def _rise_to(self, size: float) -> float:
        noise = self.noise or 1e-300
        return (size - self.least) / noise * (size + self.least) / noise

    def limit(self, j: int, side: int, target: float) -> float:
        """Where τ reaches the target, below the estimate (side −1) or above it (1)."""
        centre, bound = float(self.fit.params[j]), float(self.limits[max(side, 0), j])
        pause = NEAR_ZERO * centre
        # Curves often have a ridge where a parameter changes sign, which one step could clear.
        may_cross = self.fit.derivatives and side * centre < side * pause < side * bound
        if may_cross and (end := self._search(j, side, target, pause)) != pause:
            return end
        return self._search(j, side, target, bound)

    def _search(self, j: int, side: int, target: float, bound: float) -> float:
        fit, inner, centre = self.fit, self.fit, float(self.fit.params[j])
        stderr = math.inf if fit.stderr is None else float(fit.stderr[j])
        if bound == centre or stderr == 0 or self.noise == 0 and stderr < math.inf:
            return centre
        first = target * stderr if stderr < math.inf else abs(centre) or 1.0
        search, room = RootSearch(stride=1.0), abs(bound - centre)
        search.next_after(0.0, target)
        reach, reached, last_reach, last_gap = min(first, room), 0.0, 0.0, target
        for _ in range(MOST_REFITS):
            value = bound if reach == room else centre + side * reach
            rise, there = self.rise(inner, {fit.names[j]: value})
            if rise > target**2 and not there.converged and inner is not fit:
                rise, there = self.rise(fit, {fit.names[j]: value})  # the valley may have forked
            if rise < -LOWER and not is_linear(fit) and self._is_noisy():
                self._refuse_local_minimum(there)
            gap = target - math.sqrt(max(rise, 0.0))
            flat = reach > max(FAR * first, 2 * last_reach) and abs(gap - last_gap) < FLAT * gap
            if gap > 0 and (flat or reach == room or reach > ENDLESS * first):
                return bound
            # The secant's error is a small multiple of the product of its two gaps.
            if abs(gap * last_gap) < TOLERANCE * target**2 and abs(gap) < abs(last_gap) / 2:
                root = reach + gap * (reach - last_reach) / (last_gap - gap)
                return centre + side * root if root < room else bound
            last_reach, last_gap = reach, gap
            if gap > 0:
                inner, reached = (there if there.converged else inner), reach
            reach = min(search.next_after(reach, max(gap, -10 * target)), room)
            if search.width < TOLERANCE * reach or centre + side * reach == value:
                break  # at a jump, or at the edge of the model's domain
        return centre + side * reached

    def _is_noisy(self) -> bool:
        y_size = 0.0 if self.fit.y is None else norm(whitened(self.fit, self.fit.y))
        return self.noise > NO_NOISE * max(y_size, self.least) / len(self.fit.residuals) ** 0.5

    def _refuse_local_minimum(self, better: Estimate) -> None:
        values = ", ".join(f"{n}={v:.6g}" for n, v in zip(better.names, better.params, strict=True))
        raise ValueError(
            f"The profile found a lower cost than the fit's own, at {values}. So the fit is only "
            "a local minimum: fit again with that as p0."
        )


def profile(fit: Estimate, name: str, values: Any) -> Floats:
    j = fit.names.index(choice(name, "name", fit.names))
    profiler, values = Profiler(fit), finite(values, "values")
    require_unchanged(fit, "profile")
    rises, (lower, upper) = np.full(values.shape, np.inf), profiler.limits[:, j]
    offsets = values.ravel() - fit.params[j]
    for side in (offsets < 0, offsets >= 0):  # outwards, so that each refit starts near its end
        last = fit
        for k in np.flatnonzero(side)[np.argsort(np.abs(offsets[side]))]:
            if lower <= values.flat[k] <= upper:
                rises.flat[k], there = profiler.rise(last, {name: values.flat[k]})
                last = there if there.converged else last
    return rises


def profile_intervals(fit: Estimate, level: float) -> Floats:
    profiler, ends = Profiler(fit), np.empty((len(fit.params), 2))
    require_unchanged(fit, "profile")
    target = t_quantile(profiler.dof, level)
    if is_linear(fit) and fit.stderr is not None and not has_bounds(profiler.limits):
        return fit.params[:, None] + np.outer(fit.stderr, [-target, target])
    with Progress("profile", len(ends)) as progress:
        for j in range(len(ends)):
            ends[j] = [profiler.limit(j, side, target) for side in (-1, 1)]
            progress.update(j + 1, "parameters")
    return ends


def poorly_approximated(fit: Estimate) -> list[str]:
    """The parameters whose profiles are readily found to disagree with their standard errors.

    Each end of a 95% interval is first tried with the others where the covariance puts them.
    """
    n, uncertainty, stderr = len(fit.params), fit.uncertainty, fit.stderr
    is_modest = n <= MOST_PARAMETERS and n * len(fit.residuals) <= MOST_ENTRIES
    if not (fit.derivatives and fit.problem and uncertainty and is_modest) or stderr is None:
        return []
    profiler = Profiler(fit)
    target, (lower, upper) = t_quantile(profiler.dof, 0.95), profiler.limits.tolist()
    pairs = enumerate(zip(fit.params.tolist(), stderr.tolist(), strict=True))
    tested = [j for j, (value, error) in pairs if 1e-9 * abs(value) < error < math.inf]
    if not tested:
        return []
    spread = uncertainty.noise * uncertainty.root
    moves = (spread.take(tested, 0) * (target / stderr.take(tested))[:, None]).dot(spread.T)
    ends = fit.params + np.concatenate([-moves, moves])
    rises = profiler.rise_at(np.minimum(np.maximum(ends, profiler.limits[0]), profiler.limits[1]))

    def factor(rise: float) -> float:
        ratio = math.sqrt(max(rise, 1e-300)) / target
        return max(ratio, 1 / ratio)

    suspects = [
        (first, j, end[j])
        for rise, j, end in zip(rises, 2 * tested, ends.tolist(), strict=True)
        if (first := factor(rise)) > POOR and lower[j] < end[j] < upper[j]
    ]
    if suspects:
        require_unchanged(fit, "profile")
    poor: set[int] = set()
    for _, j, value in sorted(suspects, reverse=True)[:MOST_ENDS]:
        if j not in poor and factor(profiler.rise(fit, {fit.names[j]: value})[0]) > POOR:
            poor.add(j)
    return [fit.names[j] for j in sorted(poor)]
