"""The distance from each point to a curve, in units of that point's errors in x and y.

For given parameters, each row's nearest point on the curve, its *foot*, is a small problem of its
own. Solving those leaves one residual for each row and no unknowns but θ, so the work is linear in
the rows. A foot is a minimum, so its own movement does not enter the derivatives.
"""

import math
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numba import carray

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.nonlinear.curves.misfits import FACTOR, INPUT, RESIDUAL, SLOPE, VALUE, Misfits

# A foot is found to this share of its distance, which is then right to the square of that.
TOLERANCE, MOST_PASSES = 1e-7, 60
# A point so many times as far as the median may be nearer to another part of the curve. Among
# thousands of points, chance alone puts some there, so the limit grows.
FAR = 6.0
# For each row and input, after the curve's SLOPE and the INPUT that it was found at: x and σx.
# Then, in units of σx, the u to set out from, the best so far, the step from it, and the next try.
MEASURED, SIGMA, ORIGIN, BEST, STEP, TRIAL, PLANES = range(2, 9)
# For each row: y, and 1/σy or else zero to leave it out, and the rounding error of its distance.
# STRIDE is the share of the step to take, and zero once it has ended.
Y, PRECISION, ROUNDING, STRIDE, STATES = range(5)


@kernel(allocates=False)
def approach(h: Floats, d: Floats, cosine: Floats, u: Floats, state: Floats, inputs: Any) -> int:
    """Move each foot, given h and its slopes at the trials. Returns how many have moved.

    In units of the errors, a trial is at (u, e) from its point, and the curve has slope g. The
    nearest place on that tangent is at u = −g·gap/(1 + g²), where gap = e − g·u. The best foot so
    far is at the distance d, and its tangent has that ``cosine``.
    """
    moving = 0
    for i in range(len(h)):
        y, precision, stride = state[Y, i], state[PRECISION, i], state[STRIDE, i]
        gap = e = (h[i] - y) * precision
        squares, steepness, size = e * e, 1.0, abs(h[i]) + abs(y)
        for k in range(len(inputs)):
            g = u[SLOPE, k, i] * u[SIGMA, k, i] * precision
            gap, squares = gap - g * u[TRIAL, k, i], squares + u[TRIAL, k, i] ** 2
            steepness, size = steepness + g * g, size + abs(u[SLOPE, k, i] * u[INPUT, k, i])
        rounding = EPS * size * precision
        slack = 16 * EPS * squares + 8 * rounding * (abs(e) + rounding)
        is_nearer = (stride > 0) & (squares - slack <= d[i] * d[i])  # and so is finite
        if is_nearer:
            d[i], cosine[i] = math.copysign(math.sqrt(squares), gap), 1 / math.sqrt(steepness)
            state[ROUNDING, i], moved, shrunk = rounding * cosine[i], 0.0, 0.0
            for k in range(len(inputs)):
                g = u[SLOPE, k, i] * u[SIGMA, k, i] * precision
                step, move = -g * gap / steepness - u[TRIAL, k, i], u[TRIAL, k, i] - u[BEST, k, i]
                moved, shrunk = moved + move * move, shrunk + move * (u[STEP, k, i] - step)
                u[BEST, k, i], u[STEP, k, i] = u[TRIAL, k, i], step
            # The curve bends away from its tangent, so the secant rule lengthens or cuts the step.
            longest = 4 * max(stride, 1.0) if moved > 0 else 1.0
            stride = min(moved / shrunk, longest) if shrunk > 0 else longest
        else:
            moving += stride > 0  # the model is to be left at the best
            stride /= 4
        length = 0.0
        for k in range(len(inputs)):
            length += (stride * u[STEP, k, i]) ** 2
        matters = length > (TOLERANCE * d[i] * cosine[i]) ** 2 + 4 * state[ROUNDING, i] ** 2
        state[STRIDE, i], moving = stride if matters else 0.0, moving + (matters & is_nearer)
        for k in range(len(inputs)):
            u[TRIAL, k, i] = u[BEST, k, i] + (stride * u[STEP, k, i] if matters else 0.0)
    return moving


@cache
def _step_for(k: int) -> Any:
    """It is compiled for each number of inputs, so that the rows can be taken several at a time."""
    inputs = tuple(range(k))

    def step(operands: Any, size: Any, shape: Any, data: Any) -> None:
        """Set out, approach, and at last measure. The dial counts the passes."""
        m, count, passes, noise = shape[1], size[0], operands[3], operands[4]
        rows, u = carray(operands[0], (3, m)), carray(operands[1], (PLANES, k, m))
        state, d, factors = carray(operands[2], (STATES, m)), rows[RESIDUAL], rows[FACTOR]
        for j in range(k):
            for i in range(count if passes[0] == 0 else 0):
                u[BEST, j, i] = u[TRIAL, j, i] = u[ORIGIN, j, i]
                u[STEP, j, i] = 0.0
            for i in range(count if passes[0] > 0 else 0):
                u[SLOPE, j, i] = u[SLOPE, j, i] if abs(u[SLOPE, j, i]) < math.inf else 0.0
        if passes[0] == 0:
            for i in range(count):
                d[i], factors[i] = math.inf if state[PRECISION, i] > 0 else 0.0, 1.0
                state[ROUNDING, i], state[STRIDE, i] = 0.0, state[PRECISION, i] > 0
        elif not approach(rows[VALUE][:count], d, factors, u, state, inputs):
            squares = noise[0] ** 2
            for i in range(count):
                factors[i] *= state[PRECISION, i]
                squares += state[ROUNDING, i] ** 2
            noise[0], passes[0] = math.sqrt(squares), -1
        for j in range(k):
            for i in range(count if passes[0] >= MOST_PASSES else 0):
                u[TRIAL, j, i], state[STRIDE, i] = u[BEST, j, i], 0.0
            for i in range(count):
                u[INPUT, j, i] = u[MEASURED, j, i] + u[SIGMA, j, i] * u[TRIAL, j, i]
        passes[0] += 1

    return step


class Distances(Misfits):
    """The signed distances. ∂d/∂θ is ∂h/∂θ at the foot, over √(σy² + Σ h′²σx²).

    Each foot is sought afresh from its origin, so that it depends on θ and not on the path there.
    The ``points`` are x and σx (k, m), y, and 1/σy. A model that is no tape must read its x from
    ``feet``.
    """

    def __init__(self, model: Any, n: int, inputs: tuple[int, ...], points: Any) -> None:
        x, sigma_x, y, precision = points
        super().__init__(model, n, _step_for(len(x)), (PLANES, len(x), STATES, len(y)), inputs)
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

    def look_further(self, theta: Floats, rows: int) -> bool:
        """Whether a far point is nearer to another part of the curve, as one beside a cliff is.

        If so, its foot is sought there from now on. A nearer foot has |u| below the distance.
        """
        self.move_to(theta)
        (seen := np.abs(self.rows[RESIDUAL])).sort()  # those that are left out come first
        limit = seen[-((rows + 1) // 2)] * max(FAR, 1.2 + 2.1 * math.log(rows) ** 0.5)
        if not seen[-1] > limit:
            return False
        far = np.flatnonzero(np.abs(self.rows[RESIDUAL]) > limit)
        origins, precision = self.planes[ORIGIN], self.state[PRECISION].copy()
        found = np.abs(self.rows[RESIDUAL, far])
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
