"""Jacobians for few calls of the function, each only as good as its stage of the fit needs.

Far from the minimum, the last step corrects the last Jacobian, for no call at all. Nearer, they are
`forward` differences, and near the end their bias is measured and taken out. At last the Jacobian
changes too little to matter, and is kept.

All this presumes a smooth function, and each step puts that to the test: the change that the
Jacobian foresaw is compared with the change that came. Where it fails, `differences` takes over.
"""

import math
from collections.abc import Callable

import numpy as np

from lsqlearn.autodiff.forward import Forward, Values, distance
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import add_multiple, norm

# The last Jacobian is corrected, and not measured again, if it missed by less than this share.
SECANT = 0.3
# For a goal finer than the first figure, the bends are measured once θ has only the second share
# of itself left to go. They serve until it has moved by the third.
FINE, NEARLY, STALE = 1e-7, 3e-6, 3e-4
# After so many Jacobians that had to be careful, all are. So they are after one with this error.
MOST_TROUBLES, NOISY = 3, 1e-6


class Secants:
    """The derivatives along one fit to y, which is to reach an offset of ``goal``.

    `jacobian` must follow `values` at the same θ, and be given the same array every time.
    """

    def __init__(
        self,
        function: Values,
        forward: Forward,
        careful: Callable[[Floats, Floats], tuple[float, float]],
        y: Floats,
        goal: float,
    ) -> None:
        self._function, self.forward, self._careful = function, forward, careful
        self._y, self._goal, self._miss = y, goal, np.empty(len(y))
        self._last: tuple[Floats, Floats] | None = None
        self._troubles, self._is_guess, self._since_bends = 0, False, 0.0
        self._misses = [math.inf]  # for each measured Jacobian, the least share that it missed by

    @property
    def is_careful(self) -> bool:
        return self._troubles >= MOST_TROUBLES

    @property
    def error(self) -> float:
        """What the last steps showed of the error in the last Jacobian."""
        is_final = self._last is not None and self._may_be_final() and not self.is_careful
        return min(self._misses[-2:]) + 1e-9 if is_final else math.inf

    def values(self, theta: Floats, out: Floats) -> None:
        out[:] = self._values = self._function(theta)

    def jacobian(self, theta: Floats, J: Floats) -> tuple[float, float]:
        if self._troubles >= MOST_TROUBLES:
            return self._careful(theta, J)
        f, theta, last, usual = self._values, theta.copy(), self._last, self.forward.usual
        self._last = theta, f
        if last is None:
            self._size = distance(f, self._y, self._miss)
            return self._measured(theta, f, J, 0.0, math.inf)
        found = _compare(J, theta, f, *last, *self._measured_at, self._y, self._miss)
        self._size, moved, rise, miss, is_alike = found
        self._since_bends += rise
        if rise > 0 and not self._is_guess:
            self._misses[-1] = min(self._misses[-1], miss / rise)
        # Each measured Jacobian leaves about the same share of the way as the last one did.
        left = moved * (max(moved / self._gap, 1e-3) if moved < self._gap else 1.0)
        if left <= self._goal * self._size + 1e-13 * usual and is_alike and self._may_be_final():
            return self._accuracy()
        # A correction will do while the step's own miss outweighs the noise in the data.
        is_dear = self.forward.ensemble is None
        if is_dear and miss < SECANT * rise and miss * len(f) ** 0.5 > self._size + FINE * usual:
            _correct(J, theta, last[0], self.forward.lengths, self._miss)
            self._is_guess = True
            return self._accuracy()
        return self._measured(theta, f, J, moved, left)

    def _measured(
        self, theta: Floats, f: Floats, J: Floats, moved: float, left: float
    ) -> tuple[float, float]:
        forward, is_near = self.forward, self._goal <= FINE and left < NEARLY * self.forward.usual
        self._measured_at, self._gap, self._is_guess = (theta, f), moved, False
        self._misses.append(math.inf)
        if len(forward.bends) == 0 or not self._since_bends < STALE * forward.usual:
            forward.bends, self._since_bends = forward.bends[:0], 0.0
        if forward.measure(theta, f, J, is_near and len(forward.bends) == 0):
            return self._accuracy()
        error, noise = self._careful(theta, J)
        self._troubles += 1 if error < NOISY else MOST_TROUBLES
        forward.lengths[:], forward.bends = np.hypot.reduce(np.abs(J), axis=1), forward.bends[:0]
        forward.choose_steps(theta, f)
        return error, noise

    def _may_be_final(self) -> bool:
        """The bias of a forward difference moves the answer only as far as there are residuals."""
        is_biased = len(self.forward.bends) == 0 and self._size > FINE * self.forward.usual
        return not (self._is_guess or (is_biased and self._goal <= FINE))

    def _accuracy(self) -> tuple[float, float]:
        # A solver's values jump a little, so the cost cannot judge the last steps. The slopes can.
        return self._goal / 10, self._goal * self._size / 100 if self._goal > FINE else 0.0


@kernel(allocates=False)
def _compare(
    J: Floats, theta: Floats, f: Floats, last: Floats, last_f: Floats,
    measured: Floats, measured_f: Floats, y: Floats, miss: Floats,
) -> tuple[float, float, float, float, bool]:  # fmt: skip
    """How far f is from y, from where J was measured, from the last f, and from J's forecast.

    And whether θ is still like the one measured at: a column vanishes with its amplitude.
    """
    size, moved = distance(f, y, miss), distance(f, measured_f, miss)
    rise, is_alike = distance(f, last_f, miss), True
    for j in range(len(J)):
        add_multiple(miss, last[j] - theta[j], J[j])
        is_alike &= abs(theta[j] - measured[j]) <= 0.1 * abs(theta[j])
    return size, moved, rise, norm(miss), is_alike


@kernel(allocates=False)
def _correct(J: Floats, theta: Floats, last: Floats, lengths: Floats, miss: Floats) -> None:
    """Broyden's update: the least change that would have foreseen the step, and half as much again.

    The step shows the slope at its middle, and the slope at its end has changed more.
    """
    squares = 0.0
    for j in range(len(J)):
        squares += ((theta[j] - last[j]) * lengths[j]) ** 2
    for j in range(len(J)):
        add_multiple(J[j], 1.5 * (theta[j] - last[j]) * lengths[j] / squares * lengths[j], miss)
