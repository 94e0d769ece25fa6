"""Searching a function that cannot be traced: finding its linear parameters, and capping its work.

A search calls a model at wild parameters, where an ODE solver may never finish. Work is counted in
the Python calls that the model makes, so that the cap is the same on every machine.
"""

import sys
from functools import partial
from typing import Any

import numpy as np

from lsqlearn.autodiff.differences import Differences
from lsqlearn.autodiff.forward import Forward
from lsqlearn.autodiff.tape import Tape
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.vectors import all_finite, norm
from lsqlearn.nonlinear.objective import Function, Objective

# One evaluation is abandoned after this many Python calls, or so many times those of a good one.
MOST_CALLS, TIMES_THE_USUAL = 30_000, 20
# A function is no longer watched once it has made the same few calls so many times in a row. A
# solver is steady too, near one point, but makes more.
STEADY, FEW_CALLS = 12, 40
# A column of B is measured over this long a step, so that h₀ does not swamp it.
LONG_STEP = 2.0**40


class _TooLong(BaseException):
    """Not an Exception, which the model might catch."""


class BlackBox:
    """A function that gives NaN where it fails or takes too long. ``work`` counts its calls."""

    def __init__(self, function: Function, m: int, usual: Floats) -> None:
        self._function, self._m, self.work = function, m, 0
        self._allowance, self._has_finished, self._calls, self._steady = MOST_CALLS, False, 0, 0
        self._watched = b""
        if np.isfinite(usual).all():
            self._allowance = sys.maxsize
            self(usual)
            self._allowance = max(TIMES_THE_USUAL * self.work, MOST_CALLS)

    def __call__(self, theta: Floats) -> Floats:
        values, watches = np.empty(self._m), self._steady < STEADY and sys.getprofile() is None
        self._deadline = self.work + self._allowance
        before = self.work = self.work + 1 + self._m // 100 + (0 if watches else self._calls)
        try:
            if watches:
                sys.setprofile(self._count)
            self._function.values(theta, values)
            self._has_finished = True
        except Exception:
            values[:] = np.nan
        except _TooLong:
            values[:] = np.nan
            self._allowance *= 1 if self._has_finished else 2  # the model may just be slow
        finally:
            if watches:
                sys.setprofile(None)
        if watches and all_finite(values) and (key := theta.tobytes()) != self._watched:
            calls = self.work - before
            self._steady = self._steady + 1 if calls == self._calls <= FEW_CALLS else 0
            self._calls, self._watched = calls, key
        return values

    def _count(self, frame: Any, event: str, argument: Any) -> None:
        if event == "call":
            self.work += 1
            if self.work > self._deadline:
                raise _TooLong


def guarded(objective: Objective, usual: Floats) -> Objective:
    """The objective, made safe to evaluate far from a ``usual`` θ."""
    if type(objective.function) is Tape:
        return objective
    box, far = BlackBox(objective.function, len(objective.y), usual), np.full(len(usual), np.inf)
    return objective._replace(function=Differences(box, -far, far))


class Slopes:
    """A black box with forward differences, which are good enough to rank candidates by."""

    derivatives = "finite differences"

    def __init__(self, function: BlackBox, m: int, bounds: Floats) -> None:
        self._function, self._new = function, partial(Forward, function, m, *bounds)
        self.forget()

    def forget(self) -> None:
        """The steps that suited one candidate would not suit another."""
        self._forward = self._new()

    def values(self, theta: Floats, out: Floats) -> None:
        out[:] = self._centre = self._function(theta)

    def jacobian(self, theta: Floats, out: Floats) -> tuple[float, float]:
        if not any(self._forward.measure(theta, self._centre, out) for _ in range(2)):
            out[~np.isfinite(self._forward.lengths) | (self._forward.lengths == 0)] = 0.0
        return 0.0, 0.0


class LinearColumns:
    """A black box whose Jacobian has the columns of its linear parameters alone."""

    derivatives = "finite differences"

    def __init__(self, function: BlackBox, linear: Ints, bounds: Floats) -> None:
        self._function, self._linear, self._bounds = function, linear, bounds

    def values(self, theta: Floats, out: Floats) -> None:
        out[:] = self._centre = self._function(theta)

    def jacobian(self, theta: Floats, out: Floats) -> tuple[float, float]:
        for k, j in enumerate(self._linear):
            moved = theta.copy()
            moved[j] = _far_from(theta[j], *self._bounds[:, j])
            out[k] = (self._function(moved) - self._centre) / (moved[j] - theta[j])
        return 0.0, 0.0

    def second_derivatives(self, theta: Floats, j: int, out: Floats) -> None:
        out[:] = 0.0


def linear_parameters(function: BlackBox, samples: Floats, bounds: Floats) -> Flags:
    """The parameters in which the function is linear, all together, about every sample."""
    linear = np.zeros(samples.shape[1], bool)
    base = np.clip(0.0, *bounds)
    far = np.array([_far_from(*limits) for limits in zip(base, *bounds, strict=True)])
    for j in range(len(linear)):
        linear[j], shown = True, 0
        for theta in samples:
            # Between two points a linear function takes a weighted mean, over a long way or not.
            alone = np.arange(len(linear)) == j
            origin, end = np.where(linear, base, theta), np.where(linear, far, theta)
            ends = [(np.where(alone, base, end), np.where(alone, far, (origin + end) / 2))]
            ends.append(
                (np.where(alone, base, theta), np.where(alone, theta, (origin + theta) / 2))
            )
            ends.append((np.where(alone, base, theta), np.where(alone, far, theta)))
            values = [[function(p) for p in (a, b, a + (b - a) * 0.37)] for a, b in ends]
            if not np.isfinite(values[1][1]).all():
                continue
            if not all(norm(a + (b - a) * 0.37 - c) <= 1e-6 * (norm(b - a) + 1e-3 * norm(a))
                       for a, b, c in values):  # fmt: skip
                linear[j] = False
                break
            shown += norm(values[2][1] - values[2][0]) > 0
        linear[j] &= shown > 0
    return linear


def _far_from(value: float, lower: float, upper: float) -> float:
    return (
        min(value + LONG_STEP, upper)
        if upper - value >= value - lower
        else max(value - LONG_STEP, lower)
    )
