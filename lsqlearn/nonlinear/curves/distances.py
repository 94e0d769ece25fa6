"""The distance from each point to a curve, in units of that point's errors in x and y.

For given parameters, each row's nearest point on the curve, its *foot*, is a small problem of its
own. Solving those leaves one residual for each row and no unknowns but θ, so the work is linear in
the rows. A foot is a minimum, so its own movement does not enter the derivatives.
"""

import math
from itertools import product
from typing import Any

import numpy as np
from numba import carray

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.nonlinear.curves.misfits import FACTOR, INPUT, RESIDUAL, SLOPE, VALUE, Misfits

# A foot is found to this share of its distance, which is then right to the square of that.
TOLERANCE, MOST_PASSES = 1e-7, 60
# A point this many times as far as the median may be nearer to another part of the curve.
FAR = 6.0
# For each row and input, after the curve's SLOPE and the INPUT that it was found at: x and σx.
# Then, in units of σx, the u to set out from, the best so far, the step from it, and the next try.
MEASURED, SIGMA, ORIGIN, BEST, STEP, TRIAL, PLANES = range(2, 9)
# For each row: y, and 1/σy or else zero to leave it out. Then, at its best u: d², the gap, 1 + g²,
# and the rounding error of e. STRIDE is the share of the step to take, and zero once it has ended.
Y, PRECISION, SQUARES, GAP, STEEPNESS, ROUNDING, STRIDE, STATES = range(8)


@kernel(allocates=False)
def approach(h: Floats, u: Floats, state: Floats, may_move: bool) -> int:
    """Move each foot, given h and its slopes at the trials. Returns how many have moved.

    In units of the errors, a trial is at (u, e) from its point, and the curve has slope g. The
    nearest place on that tangent is at u = −g·gap/(1 + g²), where gap = e − g·u.
    """
    moving, inputs = 0, u.shape[1]
    for i in range(len(h)):
        if state[STRIDE, i] == 0:
            continue
        y, precision = state[Y, i], state[PRECISION, i]
        gap = e = (h[i] - y) * precision
        squares, steepness, size = e * e, 1.0, abs(h[i]) + abs(y)
        for k in range(inputs):
            slope = u[SLOPE, k, i] if abs(u[SLOPE, k, i]) < math.inf else 0.0
            g = u[SLOPE, k, i] = slope * u[SIGMA, k, i] * precision
            gap, squares = gap - g * u[TRIAL, k, i], squares + u[TRIAL, k, i] ** 2
            steepness, size = steepness + g * g, size + abs(slope * u[INPUT, k, i])
        rounding, stride = EPS * size * precision, state[STRIDE, i] / 4
        slack = 16 * EPS * squares + 8 * rounding * (abs(e) + rounding)
        is_nearer = squares - slack <= state[SQUARES, i]  # and so is finite
        if is_nearer:
            state[SQUARES, i], state[GAP, i] = squares, gap
            state[STEEPNESS, i], state[ROUNDING, i] = steepness, rounding
            moved, shrunk = 0.0, 0.0
            for k in range(inputs):
                step = -u[SLOPE, k, i] * gap / steepness - u[TRIAL, k, i]
                move = u[TRIAL, k, i] - u[BEST, k, i]
                moved, shrunk = moved + move * move, shrunk + move * (u[STEP, k, i] - step)
                u[BEST, k, i], u[STEP, k, i] = u[TRIAL, k, i], step
            # The curve bends away from its tangent, so the secant rule lengthens or cuts the step.
            longest = 4 * max(state[STRIDE, i], 1.0) if moved > 0 else 1.0
            stride = min(moved / shrunk, longest) if shrunk > 0 else longest
        length = 0.0
        for k in range(inputs):
            length += (stride * u[STEP, k, i]) ** 2 * state[STEEPNESS, i]
        matters = length > TOLERANCE**2 * state[SQUARES, i] + 4 * state[ROUNDING, i] ** 2
        if not (matters and may_move):
            stride = 0.0
        state[STRIDE, i] = stride
        for k in range(inputs):
            u[TRIAL, k, i] = u[BEST, k, i] + stride * u[STEP, k, i] if stride > 0 else u[BEST, k, i]
            u[INPUT, k, i] = u[MEASURED, k, i] + u[SIGMA, k, i] * u[TRIAL, k, i]
        if stride > 0 or not is_nearer:  # the model is to be left at the best
            moving += 1
    return moving


def _step(operands: Any, size: Any, shape: Any, data: Any) -> None:
    """Set out, approach, and at last measure. The dial counts the passes."""
    k, m, count, passes, noise = shape[0], shape[1], size[0], operands[3], operands[4]
    rows, u = carray(operands[0], (3, m)), carray(operands[1], (PLANES, k, m))
    state = carray(operands[2], (STATES, m))
    if passes[0] == 0:
        for j in range(k):
            for i in range(count):
                u[BEST, j, i] = u[TRIAL, j, i] = u[ORIGIN, j, i]
                u[STEP, j, i] = 0.0
                u[INPUT, j, i] = u[MEASURED, j, i] + u[SIGMA, j, i] * u[ORIGIN, j, i]
        for i in range(count):
            state[SQUARES, i], state[GAP, i], state[STEEPNESS, i] = math.inf, 0.0, 1.0
            state[ROUNDING, i], state[STRIDE, i] = 0.0, state[PRECISION, i] > 0
    elif not approach(rows[VALUE][:count], u, state, passes[0] < MOST_PASSES):
        squares = noise[0] ** 2
        for i in range(count):
            rows[RESIDUAL, i] = rows[FACTOR, i] = 0.0
            if state[PRECISION, i] > 0:
                cosine = 1 / math.sqrt(state[STEEPNESS, i])
                rows[RESIDUAL, i] = math.copysign(math.sqrt(state[SQUARES, i]), state[GAP, i])
                rows[FACTOR, i] = state[PRECISION, i] * cosine
                squares += (state[ROUNDING, i] * cosine) ** 2
        noise[0], passes[0] = math.sqrt(squares), -1
    passes[0] += 1


class Distances(Misfits):
    """The signed distances. ∂d/∂θ is ∂h/∂θ at the foot, over √(σy² + Σ h′²σx²).

    Each foot is sought afresh from its origin, so that it depends on θ and not on the path there.
    The ``points`` are x and σx (k, m), y, and 1/σy. A model that is no tape must read its x from
    ``feet``.
    """

    def __init__(self, model: Any, n: int, inputs: tuple[int, ...], points: Any) -> None:
        x, sigma_x, y, precision = points
        super().__init__(model, n, _step, (PLANES, len(x), STATES, len(y)), inputs)
        self.planes[MEASURED], self.planes[SIGMA], self.planes[ORIGIN] = x, sigma_x, 0.0
        self.state[Y], self.state[PRECISION] = y, precision
        self.feet, self._inputs = self.planes[INPUT], inputs
        if not self.program:
            span = np.ptp(x, axis=1, keepdims=True)
            reach = np.minimum(sigma_x, np.where(span > 0, span, np.inf) / 10)
            self._steps = np.maximum(1e-3 * reach, 1e3 * EPS * np.abs(x) * (reach > 0))

    def evaluate(self, theta: Floats, h: Floats) -> None:
        """The slopes are central differences."""
        for x, step, slope in zip(self.feet, self._steps, self.planes[SLOPE], strict=True):
            middle, above, below = x.copy(), x + step, x - step
            for place, out in ((above, slope), (below, h)):
                x[:] = place
                self._at_the_feet(theta, out)
            x[:], slope[:] = middle, (slope - h) / (above - below)
        self._at_the_feet(theta, h)

    def _at_the_feet(self, theta: Floats, out: Floats) -> None:
        self.place(self.feet)
        super().evaluate(theta, out)

    def place(self, X: Floats) -> None:
        """Give a sparse tape these inputs."""
        for k, constant in enumerate(() if self.program else self._inputs):
            self.model.memory[self.model.program.places[constant]] = X[k]

    def look_further(self, theta: Floats) -> bool:
        """Whether a far point is nearer to another part of the curve, as one beside a cliff is.

        If so, its foot is sought there from now on. A nearer foot has |u| below the distance.
        """
        self.move_to(theta)
        found, precision = np.abs(self.rows[RESIDUAL]), self.state[PRECISION]
        seen = found[precision > 0]
        seen.sort()
        if not seen[-1] > FAR * seen[len(seen) // 2]:
            return False
        far = np.flatnonzero(found > FAR * seen[len(seen) // 2])
        origins, precision, found = self.planes[ORIGIN], precision.copy(), found[far]
        least, best = found.copy(), origins[:, far]
        self.state[PRECISION] = 0.0
        self.state[PRECISION, far] = precision[far]
        for k, side, halvings in product(range(len(best)), (-1, 1), range(1, 11)):
            tried = np.zeros(best.shape)
            tried[k] = side / 2**halvings * found * (self.planes[SIGMA, k, far] > 0)
            origins[:, far] = tried
            self.refresh(theta)
            nearer = (distance := np.abs(self.rows[RESIDUAL, far])) < 0.999 * least
            least[nearer], best[:, nearer] = distance[nearer], tried[:, nearer]
        origins[:, far], self.state[PRECISION] = best, precision
        self.refresh(theta)
        return bool((least < found).any())
