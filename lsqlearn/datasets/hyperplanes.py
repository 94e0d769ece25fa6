"""Regression problems spoilt by outliers, with the truth attached, and the measures of a fit.

Every problem starts as clean rows on a random plane, with inputs a unit or two across and a
gradient of length 2 to 4. Some rows are then spoilt, in one of the ways listed in ``KINDS``.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from lsqlearn.core.inputs.checks import choice, count, flat, floats, number, same_length
from lsqlearn.core.types import Flags, Floats

Rows = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class Problem:
    """Data to fit, and the answer.

    X has no column of ones. ``params`` holds the slopes, then the intercept if there is one.
    ``inliers`` marks the rows that were not spoilt, and ``epsilon`` bounds their noise.
    """

    X: Floats
    y: Floats
    params: Floats
    inliers: Flags
    epsilon: float
    intercept: bool = True

    def distance(self, params: ArrayLike) -> float:
        """The RMS gap between a fitted plane and the true one, over the true inliers."""
        error, X = self._error(params), self.X[self.inliers]
        gaps = X @ error[:-1] + error[-1] if self.intercept else X @ error
        return float(np.hypot.reduce(gaps, initial=0.0) / np.sqrt(len(gaps)))

    def recovered(self, params: ArrayLike) -> bool:
        """Whether that gap is below epsilon or, for noise-free data, is only rounding."""
        return self.distance(params) < (self.epsilon or 1e-8 * self.distance(0 * self.params))

    def parameter_error(self, params: ArrayLike) -> float:
        """‖θ − true θ‖ / ‖true θ‖. Unlike `distance`, it depends on the units of X."""
        return float(np.linalg.norm(self._error(params)) / np.linalg.norm(self.params))

    def precision(self, inliers: ArrayLike) -> float:
        """The share of the rows called inliers that truly are. Zero if none was called so."""
        called = self._flags(inliers)
        return float(self.inliers[called].mean()) if called.any() else 0.0

    def recall(self, inliers: ArrayLike) -> float:
        """The share of the true inliers that were called inliers."""
        return float(self._flags(inliers)[self.inliers].mean())

    def priors(self, inliers: ArrayLike, seed: int = 0) -> list[list[int]]:
        """Pairs of rows for `ssr3`'s ``groups``, chosen with the truth to mend a fit's mistakes.

        Up to half of its false inliers are each paired with an outlier that it got right, and up
        to half of its false outliers with an inlier that it got right.
        """
        rng = np.random.default_rng(count(seed, "seed", at_least=0))
        mistaken, pairs = self._flags(inliers) != self.inliers, []
        for alike in (~self.inliers, self.inliers):
            wrong = rng.permutation(np.flatnonzero(alike & mistaken))
            right = rng.permutation(np.flatnonzero(alike & ~mistaken))
            size = min(len(wrong) // 2, len(right))
            pairs += np.column_stack([wrong[:size], right[:size]]).tolist()
        return pairs

    def _error(self, params: ArrayLike) -> Floats:
        given = flat(floats(params, "params"), "params")
        if len(given) != len(self.params):
            raise ValueError(f"params has length {len(given)}, but must have {len(self.params)}.")
        return given - self.params

    def _flags(self, inliers: ArrayLike) -> Flags:
        flags = flat(floats(inliers, "inliers"), "inliers") != 0
        same_length("inliers", len(flags), "y", len(self.y))
        return flags


# Each kind takes clean rows, with y measured from the intercept, and returns them spoilt.


def _vertical(rng: Generator, X: Floats, y: Floats) -> Rows:
    """The inputs are right, and y is too high or too low."""
    return X, y + rng.choice([-1.0, 1.0], len(y)) * rng.gamma(3.0, 2.0, len(y))


def _one_sided(rng: Generator, X: Floats, y: Floats) -> Rows:
    """The inputs are right, and y is too high, so that the errors do not cancel."""
    return X, y + rng.gamma(3.0, 2.0, len(y))


def _overlapping(rng: Generator, X: Floats, y: Floats) -> Rows:
    """A thick, lopsided layer with the inliers inside it: no gap parts the two."""
    return X, y + rng.gumbel(0.25, 1.0, len(y))


def _scattered(rng: Generator, X: Floats, y: Floats) -> Rows:
    """Clutter that fills a box around the inliers."""
    return rng.uniform(-2.0, 2.0, X.shape), rng.uniform(-8.0, 8.0, len(y))


def _leverage(rng: Generator, X: Floats, y: Floats) -> Rows:
    """Inputs 5 to 30 times too far out, with a y that owes nothing to them."""
    return X * rng.uniform(5.0, 30.0, (len(y), 1)), rng.laplace(0.0, 8.0, len(y))


def _clustered(rng: Generator, X: Floats, y: Floats) -> Rows:
    """One compact group, far off in x and in y, whose rows all pull the same way."""
    corner = rng.choice([-1.0, 1.0], X.shape[1]) * rng.uniform(4.0, 8.0, X.shape[1])
    height = rng.choice([-1.0, 1.0]) * rng.uniform(40.0, 70.0)
    return rng.normal(corner, 0.5, X.shape), rng.normal(height, 2.5, len(y))


KINDS: dict[str, Callable[[Generator, Floats, Floats], Rows]] = {
    "vertical": _vertical,
    "one-sided": _one_sided,
    "overlapping": _overlapping,
    "scattered": _scattered,
    "leverage": _leverage,
    "clustered": _clustered,
}

INPUTS: dict[str, Callable[[Generator, tuple[int, int]], Floats]] = {
    "uniform": lambda rng, shape: rng.uniform(-1.0, 1.0, shape),
    "normal": lambda rng, shape: rng.normal(0.0, 0.7, shape),
    "heavy-tailed": lambda rng, shape: 0.5 * rng.standard_t(2, shape),
}

# In units of epsilon. Normal noise passes it in about 3 rows out of 1,000.
NOISES: dict[str, Callable[[Generator, int], Floats]] = {
    "uniform": lambda rng, m: rng.uniform(-1.0, 1.0, m),
    "normal": lambda rng, m: rng.normal(0.0, 1 / 3, m),
}


def hyperplane(
    kind: str = "scattered",
    fraction: float = 0.5,
    *,
    rows: int = 1000,
    parameters: int = 5,
    inputs: str = "uniform",
    noise: str = "uniform",
    epsilon: float = 0.1,
    mixed_units: bool = False,
    offsets: bool = False,
    homogeneous: bool = False,
    seed: int = 0,
) -> Problem:
    """A random regression problem in which ``fraction`` of the rows are outliers of that kind.

    parameters
        How many there are, the intercept included: 2 gives a straight line.
    inputs, noise
        How the inliers' inputs and errors are distributed: see ``INPUTS`` and ``NOISES``.
    mixed_units, offsets
        Give y and each column a unit between 10⁻⁶ and 10⁶, or an origin 10³ to 10⁷ units away.
        It is otherwise the same problem as without them, and its ``epsilon`` is in y's new unit.
    homogeneous
        Make the plane xᵀθ = 0, with Σθ = 1: y is all zeros, and there is no intercept.
    """
    spoil = KINDS[choice(kind, "kind", KINDS)]
    draw_inputs = INPUTS[choice(inputs, "inputs", INPUTS)]
    draw_noise = NOISES[choice(noise, "noise", NOISES)]
    m, n = count(rows, "rows"), count(parameters, "parameters", at_least=2)
    outliers = min(round(m * number(fraction, "fraction", at_least=0, below=1)), m - 1)
    epsilon = number(epsilon, "epsilon", at_least=0)
    if homogeneous and (mixed_units or offsets):
        raise ValueError("A homogeneous problem has a fixed origin and scale: drop one option.")
    rng = np.random.default_rng(count(seed, "seed", at_least=0))

    slopes = rng.normal(size=n - 1)
    slopes *= rng.uniform(2.0, 4.0) / np.linalg.norm(slopes)
    intercept = rng.uniform(-2.0, 2.0)
    X = draw_inputs(rng, (m, n - 1))
    y = X @ slopes + epsilon * draw_noise(rng, m)
    spoilt = rng.permutation(m) < outliers
    X[spoilt], y[spoilt] = spoil(rng, X[spoilt], y[spoilt])

    if homogeneous:
        return _through_origin(X, y, slopes, ~spoilt, epsilon)
    problem = Problem(X, y + intercept, np.append(slopes, intercept), ~spoilt, epsilon)
    origins = rng.choice([-1.0, 1.0], n) * 10 ** rng.uniform(3.0, 7.0, n)
    units = 10 ** rng.uniform(-6.0, 6.0, n)
    problem = _moved(problem, origins) if offsets else problem
    return _rescaled(problem, units) if mixed_units else problem


def _through_origin(X: Floats, y: Floats, slopes: Floats, inliers: Flags, bound: float) -> Problem:
    """Write y = xᵀθ as (x, ±y)ᵀ(θ, ∓1) = 0, with the sign that keeps the sum away from zero."""
    sign = np.copysign(1.0, slopes.sum())
    normal = np.append(slopes, sign)
    points = np.column_stack([X, -sign * y]) * normal.sum()
    return Problem(points, np.zeros(len(y)), normal / normal.sum(), inliers, bound, intercept=False)


def _moved(problem: Problem, origins: Floats) -> Problem:
    params = problem.params.copy()
    params[-1] += origins[-1] - origins[:-1] @ params[:-1]
    return replace(problem, X=problem.X + origins[:-1], y=problem.y + origins[-1], params=params)


def _rescaled(problem: Problem, units: Floats) -> Problem:
    x_units, y_unit = units[:-1], float(units[-1])
    return replace(
        problem,
        X=problem.X * x_units,
        y=problem.y * y_unit,
        params=problem.params * y_unit / np.append(x_units, 1.0),
        epsilon=problem.epsilon * y_unit,
    )
