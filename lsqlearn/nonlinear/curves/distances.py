"""The distance from each point to a curve, in units of that point's errors in x and y.

For given parameters, each row's nearest point on the curve, its *foot*, is a small problem of its
own. Solving those leaves one residual for each row and no unknowns but θ, so the work is linear in
the rows. A foot is a minimum, so its own movement does not enter the derivatives.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.autodiff.differences import Differences
from lsqlearn.autodiff.machine import ACROSS_ROWS
from lsqlearn.autodiff.tape import Tape, record, tape_of
from lsqlearn.autodiff.tracer import Untraceable
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import norm

# A foot is found to this share of its distance, which is then right to the square of that.
TOLERANCE, MOST_PASSES = 1e-7, 60
# A point this many times as far as the median may be nearer to another part of the curve.
FAR = 6.0
# For each row and input, in units of σx: the best u so far, the step from it, the next u to try,
# and the curve's slope there.
BEST, STEP, TRIAL, SLOPE = range(4)
# For each row, at its best u: d², the gap, 1 + g², and the rounding error of e. STRIDE is the
# share of the step to take, and is zero once the row is finished.
SQUARES, GAP, STEEPNESS, ROUNDING, STRIDE = range(5)


class Points(NamedTuple):
    """``x`` and ``sigma_x`` are (k, m). ``precision`` is 1/σy, and zero for a row left out."""

    x: Floats
    sigma_x: Floats
    y: Floats
    precision: Floats


class Feet(NamedTuple):
    """For each row: x + δ, the signed distance, 1/√(σy² + Σ h′²σx²), and the rounding error."""

    x: Floats
    distance: Floats
    precision: Floats
    rounding: Floats


@kernel(allocates=False)
def approach(
    X: Floats, h: Floats, sigma_x: Floats, y: Floats, precision: Floats, u: Floats, state: Floats
) -> int:
    """Move each foot, given h and its slopes at the trials X. Returns how many are still moving.

    In units of the errors, a trial is at (u, e) from its point, and the curve has slope g. The
    nearest place on that tangent is at u = −g·gap/(1 + g²), where gap = e − g·u.
    """
    moving = 0
    for i in range(len(y)):
        if state[STRIDE, i] == 0:
            continue
        gap = e = (h[i] - y[i]) * precision[i]
        squares, steepness, size = e * e, 1.0, abs(h[i]) + abs(y[i])
        for k in range(len(X)):
            slope = u[SLOPE, k, i] if abs(u[SLOPE, k, i]) < math.inf else 0.0
            g = u[SLOPE, k, i] = slope * sigma_x[k, i] * precision[i]
            gap, squares = gap - g * u[TRIAL, k, i], squares + u[TRIAL, k, i] ** 2
            steepness, size = steepness + g * g, size + abs(slope * X[k, i])
        rounding, stride = EPS * size * precision[i], state[STRIDE, i] / 4
        slack = 16 * EPS * squares + 8 * rounding * (abs(e) + rounding)
        if squares - slack <= state[SQUARES, i]:  # and so is finite
            state[SQUARES, i], state[GAP, i] = squares, gap
            state[STEEPNESS, i], state[ROUNDING, i] = steepness, rounding
            moved, shrunk = 0.0, 0.0
            for k in range(len(X)):
                step = -u[SLOPE, k, i] * gap / steepness - u[TRIAL, k, i]
                move = u[TRIAL, k, i] - u[BEST, k, i]
                moved, shrunk = moved + move * move, shrunk + move * (u[STEP, k, i] - step)
                u[BEST, k, i], u[STEP, k, i] = u[TRIAL, k, i], step
            # The curve bends away from its tangent, so the secant rule lengthens or cuts the step.
            longest = 4 * max(state[STRIDE, i], 1.0) if moved > 0 else 1.0
            stride = min(moved / shrunk, longest) if shrunk > 0 else longest
        length = 0.0
        for k in range(len(X)):
            u[TRIAL, k, i] = u[BEST, k, i] + stride * u[STEP, k, i]
            length += (stride * u[STEP, k, i]) ** 2 * state[STEEPNESS, i]
        matters = length > TOLERANCE**2 * state[SQUARES, i] + 4 * state[ROUNDING, i] ** 2
        state[STRIDE, i], moving = stride * matters, moving + matters
    return moving


@kernel(allocates=False)
def _place(x: Floats, sigma_x: Floats, u: Floats, X: Floats) -> None:
    for k in range(len(x)):
        for i in range(x.shape[1]):
            X[k, i] = x[k, i] + sigma_x[k, i] * u[k, i]


@kernel(allocates=False)
def _measure(state: Floats, precision: Floats, out: Floats) -> None:
    """Fill the last three fields of `Feet`."""
    for i in range(len(precision)):
        cosine = 1 / math.sqrt(state[STEEPNESS, i])
        distance = math.copysign(math.sqrt(state[SQUARES, i]), state[GAP, i])
        used = precision[i] > 0
        out[0, i], out[1, i] = distance if used else 0.0, precision[i] * cosine if used else 0.0
        out[2, i] = state[ROUNDING, i] * cosine if used else 0.0


class NumericCurve:
    """``function(θ, X)`` gives h at the k columns of X. Its derivatives are finite differences.

    ``sparse`` may turn a function of θ into something that has a sparse Jacobian.
    """

    derivatives, is_by_row = "finite differences", False

    def __init__(
        self, function: Callable[..., Floats], points: Points, bounds: Floats, sparse: Any
    ) -> None:
        self._function, self._X = function, points.x
        self.sparse = sparse and sparse(lambda theta: function(theta, self._X))
        self._differences = Differences(lambda theta: function(theta, self._X), *bounds)
        span = np.ptp(points.x, axis=1, keepdims=True)
        reach = np.minimum(points.sigma_x, np.where(span > 0, span, np.inf) / 10)
        self._steps = np.maximum(1e-3 * reach, 1e3 * EPS * np.abs(points.x) * (reach > 0))

    def evaluate(self, theta: Floats, X: Floats, h: Floats, slopes: Floats) -> None:
        h[:] = self._function(theta, X)
        for k, step in enumerate(self._steps):
            above, below = X.copy(), X.copy()
            above[k] += step
            below[k] -= step
            rise = self._function(theta, above) - self._function(theta, below)
            slopes[k] = rise / (above[k] - below[k])

    def gradient(self, theta: Floats, X: Floats, out: Floats) -> tuple[float, float]:
        self._X = X
        return self._differences.jacobian(theta, out)

    def sparse_gradient(self, theta: Floats, X: Floats) -> tuple[Any, float, float]:
        self._X = X
        return self.sparse.sparse_jacobian(theta)


class TracedCurve:
    """The same on a tape, with a further parameter added to each column to give the slopes."""

    derivatives = "traced"

    def __init__(self, tape: Any, n: int, constants: list[int]) -> None:
        self._constants, self._theta = constants, np.zeros(n + len(constants))
        self.sparse = None if type(tape) is Tape else tape
        if not self.sparse:
            self._in_theta = tape.for_columns(np.arange(n))
            self._in_x = tape.for_columns(np.arange(n, tape.n))
        # Unless entries are moved about, each row is computed from its own x alone.
        self.is_by_row = not (self.sparse or any(node[0] in ACROSS_ROWS for node in tape.nodes))

    def evaluate(self, theta: Floats, X: Floats, h: Floats, slopes: Floats) -> None:
        if not self.sparse:
            self._in_x.jacobian(self._load(self._in_x, theta, X, h), slopes)
            return
        J = self.sparse.sparse_jacobian(self._load(self.sparse, theta, X, h))[0]
        for k, slope in enumerate(slopes):
            slope[:] = J @ (np.arange(J.shape[1]) == len(theta) + k)

    def gradient(self, theta: Floats, X: Floats, out: Floats) -> tuple[float, float]:
        if len(theta):
            self._in_theta.jacobian(self._load(self._in_theta, theta, X, out[0]), out)
        return 0.0, 0.0

    def sparse_gradient(self, theta: Floats, X: Floats) -> tuple[Any, float, float]:
        tape: Any = self.sparse
        J = tape.sparse_jacobian(self._load(tape, theta, X, np.empty(X.shape[1])))[0]
        return J[:, : len(theta)], 0.0, 0.0

    def _load(self, tape: Any, theta: Floats, X: Floats, h: Floats) -> Floats:
        """Fill h, and return the tape's own parameters."""
        self._theta[: len(theta)] = theta
        for constant, column in zip(self._constants, X, strict=True):
            tape.memory[tape.program.places[constant]] = column
        tape.values(self._theta, h)
        return self._theta


def traced_curve(
    function: Callable[[Any, Any], Any], n: int, X: Floats, as_vector: bool, sparse: Any
) -> TracedCurve | None:
    """``sparse`` may make a sparse tape of what was recorded."""
    constants: list[int] = []

    def shifted(theta: Any) -> Any:
        graph, columns = theta[n].graph, []
        constants.clear()  # there may be a second attempt
        for k, column in enumerate(X):
            constants.append(len(graph.constants))
            columns.append(graph.lift(column) + theta[n + k])
        return function(theta[:n], columns)

    try:
        result = record(shifted, n + len(X), as_vector=as_vector, for_sparse=bool(sparse))
        tape = (sparse and sparse(result, n + len(X))) or tape_of(result, n + len(X))
    except Untraceable:
        return None
    return TracedCurve(tape, n, constants) if result.size == X.shape[1] else None


class Distances:
    """The signed distances as a function of θ, for the iteration to minimise.

    Each foot is sought afresh from its origin, so that it depends on θ and not on the path there.
    """

    def __init__(self, curve: TracedCurve | NumericCurve, points: Points) -> None:
        self.curve, self.points, self.derivatives = curve, points, curve.derivatives
        self._origins = np.zeros(points.x.shape)
        self._latest: tuple[bytes, Feet] | None = None

    def feet(self, theta: Floats) -> Feet:
        if self._latest is None or self._latest[0] != theta.tobytes():
            self._latest = theta.tobytes(), self._seek(theta, self._origins, self.points.precision)
        return self._latest[1]

    def look_further(self, theta: Floats) -> bool:
        """Whether a far point is nearer to another part of the curve, as one beside a cliff is.

        If so, its foot is sought there from now on. A nearer foot has |u| below the distance.
        """
        found = np.abs(self.feet(theta).distance)
        seen = found[self.points.precision > 0]
        far = found > FAR * np.partition(seen, len(seen) // 2)[len(seen) // 2]
        if not far.any():
            return False
        least, precision = found * far, self.points.precision * far
        for k, side, halvings in product(range(len(self._origins)), (-1, 1), range(1, 11)):
            origins = np.zeros(self._origins.shape)
            origins[k] = side * found / 2**halvings * (self.points.sigma_x[k] > 0)
            distance = np.abs(self._seek(theta, origins, precision).distance)
            nearer = distance < 0.999 * least
            least[nearer], self._origins[:, nearer] = distance[nearer], origins[:, nearer]
        self._latest = None
        return bool((least < found)[far].any())

    def values(self, theta: Floats, out: Floats) -> None:
        out[:] = self.feet(theta).distance

    def jacobian(self, theta: Floats, out: Floats) -> tuple[float, float]:
        """∂d/∂θ is ∂h/∂θ at the foot, over √(σy² + Σ h′²σx²)."""
        feet = self.feet(theta)
        error, noise = self.curve.gradient(theta, feet.x, out)
        out *= feet.precision
        return error, _noise_at(feet, noise)

    def sparse_jacobian(self, theta: Floats) -> tuple[Any, float, float]:
        feet = self.feet(theta)
        J, error, noise = self.curve.sparse_gradient(theta, feet.x)
        J.data *= np.repeat(feet.precision, np.diff(J.indptr))
        return J, error, _noise_at(feet, noise)

    def second_derivatives(self, theta: Floats, j: int, out: Floats) -> None:
        raise NotImplementedError("Newton's method is refused before it gets here.")

    def _seek(self, theta: Floats, origins: Floats, precision: Floats) -> Feet:
        x, sigma_x, y, _ = self.points
        u, state, X = np.zeros((4, *x.shape)), np.zeros((5, len(y))), np.empty(x.shape)
        u[BEST] = u[TRIAL] = origins
        state[SQUARES], state[STRIDE] = np.inf, precision > 0
        trials, slopes, out = u[TRIAL], u[SLOPE], np.empty((3, len(y)))
        h = out[0]
        for _ in range(MOST_PASSES):
            _place(x, sigma_x, trials, X)
            self.curve.evaluate(theta, X, h, slopes)
            if not approach(X, h, sigma_x, y, precision, u, state):
                break
        _place(x, sigma_x, u[BEST], X)
        _measure(state, precision, out)
        return Feet(X, *out)


def _noise_at(feet: Feet, noise_in_h: float) -> float:
    scaled = noise_in_h and noise_in_h * norm(feet.precision) / len(feet.precision) ** 0.5
    return norm(feet.rounding) + scaled
