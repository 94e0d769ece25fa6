"""Finite differences that find their own step, for functions that cannot be traced.

Too short a step leaves only rounding error, and too long a one measures a chord. No rule such as
"a small fraction of θ" falls between the two for a parameter that is nearly zero, for a time
near 1.8e9, or for a function computed in float32 or by an ODE solver. So the error of a step is
measured, from five points along it, and the step with the least is searched for. It is then kept
for as long as it stays good, at two calls for each parameter.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import all_finite, norm, row_lengths

# Relative errors of a slope: one that ends the search, one that smooth float64 arithmetic never
# leaves, and one that makes it worthless.
GOOD_ENOUGH, POOR, ROUGH = 1e-9, 1e-4, 0.1
# A slope with less error than this can be refined.
SMOOTH = 1e-8
RUNG = 16.0
# Until something changes, steps grow by this much at a time, up to so many times the parameter.
LEAP, FARTHEST = RUNG**3, 1e40
_NOTHING = np.empty(0)
# For each side, these turn the changes at the four `_offsets` into h·f′, h²·f″, how much a step
# twice as long would add to the first, and the fourth difference, which is mostly noise.
_ABOUT = np.array([[0.5, -0.5, 0, 0], [1, 1, 0, 0], [-0.5, 0.5, 0.25, -0.25], [-4, -4, 1, 1]])
_AHEAD = np.array([[2, -0.5, 0, 0], [-2, 1, 0, 0], [-2, 1.5, 0, -0.25], [-4, 6, -4, 1]])
STENCILS = {0: _ABOUT, 1: _AHEAD, -1: _AHEAD * [[-1], [1], [-1], [1]]}


class Probe(NamedTuple):
    """What five points along one parameter showed. ``error`` is relative to ``slope``."""

    at: float
    step: float
    side: int
    slope: Floats
    error: float
    noise: float
    change: float
    bend: float


class Differences:
    """Derivatives of ``function``, which maps θ to a vector, and is called only within bounds."""

    derivatives = "finite differences"

    def __init__(self, function: Callable[[Floats], Floats], lower: Floats, upper: Floats) -> None:
        self.function, self.lower, self.upper = function, lower, upper
        self.latest = b"", _NOTHING
        # For `secants`: the offset that is enough, whether they are worth trying, and, once a fit
        # has shown them true, how fast each column changes with its own parameter.
        self.enough, self.may_be_smooth = 0.0, True
        self.is_fine = False
        self.ensemble: Callable[[Floats], Floats] | None = None
        self.turning: Floats | None = None
        self.probes: list[Probe | None] = [None] * len(lower)

    def values(self, theta: Floats, out: Floats) -> None:
        out[:] = self.at(theta)

    def jacobian(self, theta: Floats, out: Floats) -> tuple[float, float]:
        """Fill ``out`` (n, m) with Jᵀ. Returns its relative error, and the function's noise."""
        centre, smooth = self.at(theta), list[Probe]()
        for j in range(len(theta)):
            if (probe := self._reuse_step(theta, centre, j)) is None:
                probe = self.probes[j] = self._search(theta, centre, j)
            slope = probe.slope if probe else np.zeros_like(centre)
            out[j] = self._refined(theta, centre, j, slope) if self.is_fine else slope
            smooth += [probe] if probe and probe.error < ROUGH else []
        error = max((probe.error for probe in smooth), default=0.0)
        # Noise grows with the values, so a long step, as a linear parameter takes, overstates it.
        least, reach = min((probe.noise for probe in smooth), default=0.0), norm(centre)
        noises = sorted(probe.noise if probe.change < reach else least for probe in smooth)
        error /= 100 if self.is_fine and error < SMOOTH else 1
        return error, noises[len(noises) // 2] if noises else 0.0

    def second_derivatives(self, theta: Floats, j: int, out: Floats) -> None:
        """Fill ``out`` (n, m) with the derivatives of column j of the Jacobian."""
        self.difference_jacobian(self.jacobian, theta, j, out)

    def difference_jacobian(
        self, jacobian: Callable[[Floats, Floats], object], theta: Floats, j: int, out: Floats
    ) -> None:
        """The same, from any function that fills a Jacobian, with the step that was found here."""
        here, moved, probe = np.empty_like(out), theta.copy(), self.probes[j]
        out[:] = 0.0
        if probe is not None:
            step = probe.step if theta[j] + probe.step <= self.upper[j] else -probe.step
            moved[j] = max(theta[j] + step, self.lower[j])
            jacobian(moved, out)
            jacobian(theta, here)
            out[:] = (out - here) / (moved[j] - theta[j])

    def at(self, theta: Floats) -> Floats:
        """The values, which are not computed twice in a row."""
        if self.latest[0] != (key := theta.tobytes()):
            self.latest = key, self.function(theta)
        return self.latest[1]

    def _changes(
        self, theta: Floats, centre: Floats, j: int, offsets: list[float]
    ) -> Floats | None:
        """f(θ + offset·eⱼ) − f(θ) for each offset. None if one is out of bounds or not finite."""
        here = float(theta[j])
        if not self.lower[j] <= here + min(offsets) <= here + max(offsets) <= self.upper[j]:
            return None
        changes, moved = np.empty((len(offsets), len(centre))), theta.copy()
        for k, offset in enumerate(offsets):
            moved[j] = here + offset
            changes[k] = self.function(moved)
        changes -= centre
        return changes if all_finite(changes.ravel()) else None

    def _reuse_step(self, theta: Floats, centre: Floats, j: int) -> Probe | None:
        """A probe with the last step, unless the function looks different along it now."""
        last = self.probes[j]
        if last is None or last.step < 4 * math.ulp(theta[j]):
            return None
        if last.error > 100 * GOOD_ENOUGH and abs(theta[j] - last.at) > last.step / RUNG:
            return None  # what spoiled that step may have been left behind
        h = (theta[j] + last.step) - theta[j]
        changes = self._changes(theta, centre, j, _offsets(h, last.side)[:2])
        if changes is None:
            return None
        rise, bend = STENCILS[last.side][:2, :2].dot(changes)
        change = norm(rise)
        if not last.change / 30 < change < last.change * 30:
            return None
        if EPS * norm(centre) > 30 * last.error * change or norm(bend) > 30 * last.bend * change:
            return None
        growth = max(norm(bend) / change / last.bend, 1.0) ** 2  # the chord's error goes as this
        return last._replace(slope=rise / h, error=last.error * growth)

    def _refined(self, theta: Floats, centre: Floats, j: int, slope: Floats) -> Floats:
        """Richardson's rule cancels the error of a longer step, which has less rounding."""
        probe = self.probes[j]
        if probe and probe.side == 0 and probe.error < SMOOTH:
            h = RUNG * probe.step
            if (changes := self._changes(theta, centre, j, _offsets(h, 0))) is not None:
                finer = (8 * (changes[0] - changes[1]) - (changes[2] - changes[3])) / (12 * h)
                return finer if norm(finer - slope) < SMOOTH * norm(slope) else slope
        return slope

    def _probe(
        self,
        theta: Floats,
        centre: Floats,
        j: int,
        step: float,
        sides: tuple[int, ...] = (0, 1, -1),
    ) -> Probe | None:
        """Measure a step: about θ if there is room and the function is finite, else to a side."""
        h = 2.0 ** round(math.log2(step))  # a power of two, so that θ + h is mostly exact
        for side in sides:
            if (changes := self._changes(theta, centre, j, _offsets(h, side))) is not None:
                break
        else:
            return None
        measures = STENCILS[side].dot(changes)
        rise, (change, bend, added, roughness) = measures[0], row_lengths(measures).tolist()
        noise = max(roughness / math.sqrt(70), EPS * norm(centre) / 2, EPS * change)
        if change == 0:
            return Probe(
                theta[j], h, side, rise, math.inf, noise, max(map(norm, changes)), math.inf
            )
        error = (added / 3 + noise) / change
        bent = bend / change + error**0.5
        return Probe(theta[j], h, side, rise / h, error, noise, change, bent)

    def _search(self, theta: Floats, centre: Floats, j: int) -> Probe | None:
        """The best step on a ladder of steps. None if the function has no slope along θⱼ."""
        last, rounding = self.probes[j], 8 * EPS * norm(centre)
        shortest = max(4 * math.ulp(theta[j]), 1e-300)
        longest = min(FARTHEST * max(abs(theta[j]), 1.0), (self.upper[j] - self.lower[j]) / 4)
        first = max(last.step if last else 1e-5 * (abs(theta[j]) or 1.0), shortest)
        if longest < shortest:
            return None
        first = min(first, longest, 1e300)

        probes: list[Probe] = []
        for step, factor in ((first, 1 / RUNG), (first * RUNG, RUNG)):
            while shortest <= step <= min(longest, 1e300):
                probe = self._probe(theta, centre, j, step)
                if probe is None:
                    if factor > 1 or step < first / FARTHEST:
                        break
                    step /= LEAP
                    continue
                probes.append(probe)
                least = min(probe.error for probe in probes)
                if least < GOOD_ENOUGH:
                    return probe
                silent = probe.change <= rounding
                past_the_best = least < 1e-2 and probe.error > 3 * least
                if past_the_best or (silent if factor < 1 else _far_enough(probe, norm(centre))):
                    break
                step *= LEAP if silent else factor
        heard = [probe for probe in probes if probe.change > rounding and probe.error < math.inf]
        best = min(heard, key=_error_or_length, default=None)
        if best and best.error > POOR and shortest < 1e-6 * abs(theta[j]) < longest:
            # A jump close by, as where an ODE solver changes its steps, spoils only one side.
            for side in (1, -1):
                other = self._probe(theta, centre, j, 1e-6 * abs(theta[j]), (side,))
                if other and other.error < best.error / 100:
                    return other
        if best is None or best.error < ROUGH:
            return best
        # There is no slope to measure if the shortest step that moves the function makes it leap,
        # or if that step leaves the neighbourhood.
        return (
            None if best.change > LEAP**2 * rounding > 0 or best.step > abs(theta[j]) > 0 else best
        )


def _far_enough(probe: Probe, size: float) -> bool:
    """Whether a longer step would leave the neighbourhood, where a solver may never return."""
    if probe.error > ROUGH and probe.change > 0.1 * size:
        return True
    wild = RUNG * probe.step > abs(probe.at) / 4 and RUNG * probe.change > 0.1 * size
    return wild and probe.error > POOR


def _error_or_length(probe: Probe) -> tuple[float, float]:
    """Where no step is any good, the shortest that changes the function is the most local."""
    return min(probe.error, ROUGH), probe.step


def _offsets(h: float, side: int) -> list[float]:
    return [h, -h, 2 * h, -2 * h] if side == 0 else [side * k * h for k in (1, 2, 3, 4)]
