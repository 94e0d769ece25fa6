"""Forward differences, at one call for each parameter, for a function that is presumed smooth.

The steps follow from the columns' last lengths, so they suit a parameter near zero and a time near
1.8e9 alike. A forward difference is biased by the function's bend. A second call measures that, and
it can then be taken out of every difference nearby.
"""

import math
from collections.abc import Callable

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import add_multiple, norm

# A step is this share of its parameter, and at most the second share of the largest that it has
# been. Within that, its effect is kept between the last two multiples of the usual effect.
STEP, LONGEST_STEP, WEAKEST, STRONGEST = 1e-5, 1e-3, 0.1, 10.0
# A slope that changes by this share over its step is not that of a smooth function.
CROOKED = 1e-3
# The first steps are taken blind, and serve if their effects are below this share of the usual.
BLIND = 0.03
# An ensemble must match the function to within this share.
FAITHFUL = 5e-5
# For each parameter: its column's length, the largest that it has been, the steps to one side and
# the other, and how fast its column turns.
LENGTH, LARGEST, AHEAD, BEHIND, TURNING = range(5)

Values = Callable[[Floats], Floats]


class Forward:
    """``usual`` is the median of the effects |θⱼ|‖Jⱼ‖. ``bends`` has no rows until it is known.

    ``ensemble`` gives nearly the function's values, for several θ at once. It is dropped if not.
    """

    def __init__(
        self, function: Values, m: int, lower: Floats, upper: Floats, ensemble: Values | None = None
    ) -> None:
        self._function, self._limits, self.ensemble = function, (lower, upper), ensemble
        self._marks, self.bends, self.usual = np.zeros((5, len(lower))), np.empty((0, m)), 0.0
        self.lengths, self.turning = self._marks[LENGTH], self._marks[TURNING]

    def measure(self, theta: Floats, f: Floats, J: Floats, with_bends: bool = False) -> bool:
        """Fill J (n, m), given the values f at θ. False if it cannot be trusted."""
        marks, is_blind = self._marks, self.usual == 0
        if not self.choose_steps(theta, f):
            return False
        self._evaluate(theta, f, marks[AHEAD], J)
        if with_bends:
            self.bends = np.empty_like(J)
            self._evaluate(theta, f, marks[BEHIND], self.bends)
            _find_bends(J, self.bends, f, marks)
        if not _find_slopes(J, self.bends, f, marks):
            return False
        if not is_blind:
            return True
        effects, _ = (marks[AHEAD] * self.lengths).tolist(), self.choose_steps(theta, f)
        return all(0 < abs(effect) < BLIND * self.usual for effect in effects)

    def choose_steps(self, theta: Floats, f: Floats) -> bool:
        """False if the bounds leave no room."""
        self.usual = _choose_steps(theta, f, *self._limits, self._marks)
        return self.usual >= 0

    def _evaluate(self, theta: Floats, f: Floats, steps: Floats, out: Floats) -> None:
        if self.ensemble is not None:
            rows = self.ensemble(theta + np.eye(len(theta) + 1, len(theta)) * steps)
            if distance(f, rows[-1], rows[-1]) <= FAITHFUL * norm(f):
                np.add(rows[:-1], rows[-1], out)
                return
            self.ensemble = None
        moved, function = theta.copy(), self._function
        for j, (at, step) in enumerate(zip(theta.tolist(), steps.tolist(), strict=True)):
            moved[j] = at + step
            out[j] = function(moved)
            moved[j] = at


@kernel(allocates=False)
def distance(a: Floats, b: Floats, difference: Floats) -> float:
    """‖a − b‖, leaving a − b in ``difference``."""
    for i in range(len(a)):
        difference[i] = a[i] - b[i]
    return norm(difference)


@kernel(allocates=False)
def _choose_steps(theta: Floats, f: Floats, lower: Floats, upper: Floats, marks: Floats) -> float:
    """Returns the usual effect, or NaN if the bounds leave no room."""
    n, lengths, usual = len(theta), marks[LENGTH], 0.0
    for j in range(n):
        effect, smaller = abs(theta[j]) * lengths[j], 0
        for k in range(n):
            smaller += abs(theta[k]) * lengths[k] < effect
        if 2 * smaller < n and lengths[j] > 0:
            usual = max(usual, max(effect, norm(f) / 1000))
    for j in range(n):
        at, size = theta[j], abs(theta[j])
        largest = marks[LARGEST, j] = max(marks[LARGEST, j], size)
        largest = largest if largest > 0 else 1.0
        scale = size if size > 0 else largest
        if lengths[j] > 0 and usual > 0:
            scale = min(max(size, WEAKEST * usual / lengths[j]), STRONGEST * usual / lengths[j])
        h = max(min(STEP * scale, LONGEST_STEP * largest), 4 * EPS * size)
        h = h if at + 3 * h <= upper[j] else -h
        if not lower[j] <= at + 3 * h <= upper[j]:
            return math.nan
        other = -h if lower[j] <= at - 2 * h <= upper[j] else 2 * h
        marks[AHEAD, j], marks[BEHIND, j] = (at + h) - at, (at + other) - at  # as rounded
    return usual


@kernel(allocates=False)
def _find_bends(ahead: Floats, behind: Floats, f: Floats, marks: Floats) -> None:
    """Turn the values ``behind`` into second derivatives."""
    for j in range(len(ahead)):
        h, k = marks[AHEAD, j], marks[BEHIND, j]
        a, b = 2 / (h - k) / h, 2 / (h - k) / k
        for i in range(len(f)):
            behind[j, i] = a * (ahead[j, i] - f[i]) - b * (behind[j, i] - f[i])


@kernel(allocates=False)
def _find_slopes(J: Floats, bends: Floats, f: Floats, marks: Floats) -> bool:
    """Turn the values in J into slopes. False if one is not finite, crooked or newly silent."""
    is_sound = True
    for j in range(len(J)):
        column, h, bend = J[j], marks[AHEAD, j], 0.0
        rounding = 1e3 * EPS * norm(f) / abs(h)
        inverse = (
            1 / h if distance(column, f, column) > rounding * abs(h) else 0.0
        )  # or it is silent
        for i in range(len(f)):
            column[i] *= inverse
        if len(bends) > 0 and inverse != 0.0:
            add_multiple(column, -h / 2, bends[j])
            bend = norm(bends[j])
        length = norm(column)
        is_sound &= length > 0 or marks[LENGTH, j] == 0
        marks[LENGTH, j] = length
        marks[TURNING, j] = bend / length
        is_sound &= bend * abs(h) - rounding <= CROOKED * length < math.inf
    return is_sound
