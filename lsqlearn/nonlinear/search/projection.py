"""Variable projection: the parameters in which a model is linear need no start.

With the others held, h = h₀ + Bc for the linear parameters c, and the best c is one small least-
squares solve. A candidate is judged by what is left after it, and only the others are searched.
"""

import math
from typing import Any

import numpy as np

from lsqlearn.core.kernel import compilable, kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, copy_into, norm
from lsqlearn.nonlinear.linearisation import compress, damped_solve, pin, rounding
from lsqlearn.nonlinear.objective import fill_jacobian, fill_residuals

# Columns of B that differ by less than this would only fit the noise with terms that cancel.
COLLINEAR = 1e-10
# A polish ends at a step that changes ‖r‖ by less than this share.
SETTLED = 1e-7


@compilable()
def project(basis: Any, linear: Ints, bounds: Floats, theta: Floats, r: Floats) -> float:
    """Set θ's ``linear`` parameters to their best values, fill r, and return its length.

    ``basis`` is an objective whose Jacobian is B alone.
    """
    B, c = np.empty((len(linear), len(r))), np.empty(len(linear))
    for j in linear:
        theta[j] = min(max(0.0, bounds[0, j]), bounds[1, j])
    if not fill_residuals(basis, theta, r) < math.inf:  # r = h₀ − y
        return math.inf
    fill_jacobian(basis, theta, B)
    solve_within_bounds(B, r, linear, bounds, theta, c)  # the c that minimises ‖r + Bc‖
    for k, j in enumerate(linear):
        theta[j] = min(max(theta[j] + c[k], bounds[0, j]), bounds[1, j])
        add_multiple(r, c[k], B[k])
    size = norm(r)
    return size if size < math.inf else math.inf


@kernel
def solve_within_bounds(
    B: Floats, r: Floats, linear: Ints, bounds: Floats, theta: Floats, c: Floats
) -> None:
    """A coefficient that would cross its bound is held there, and the rest are found again."""
    A, b, lengths = _unit_columns(B, r)
    d, held = np.full(len(c), COLLINEAR), np.full(len(c), 0.0)
    crossed = len(c) > 0
    while crossed:
        q, crossed = damped_solve(A, b, d), False
        for k, j in enumerate(linear):
            if not (held[k] or crossed):
                wish = q[k] / lengths[k]
                c[k] = min(max(wish, bounds[0, j] - theta[j]), bounds[1, j] - theta[j])
                if c[k] < wish or c[k] > wish:
                    held[k], q[k], crossed = 1.0, c[k] * lengths[k], True
                    A, b = pin(A, b, held, q)


@kernel
def polish(
    objective: Any,
    basis: Any,
    linear: Ints,
    bounds: Floats,
    steps: int,
    thetas: Floats,
    scores: Floats,
) -> None:
    """Project each row of ``thetas``, and take some steps of LM on the projected cost.

    Leaving the linear parameters undamped lets them follow the others freely, which gives
    Kaufman's step for the projected problem. Each trial is then projected anew.

    ``scores`` gets ‖r‖, and how much r would feel the last digits of θ. That grows with a
    frequency, and with terms that cancel, so it tells the plainest among equal fits.
    """
    n, m = thetas.shape[1], len(objective.y)
    J, r, trial_r = np.empty((n, m)), np.empty(m), np.empty(m)
    trial, d, longest = np.empty(n), np.empty(n), np.empty(n)
    for row, theta in enumerate(thetas):
        size, mu, left = project(basis, linear, bounds, theta, r), 1e-3, steps
        sensitivity = 0.0
        while left > 0 and 0 < size < math.inf:
            fill_jacobian(objective, theta, J)
            A, b, lengths = _unit_columns(J, r)
            for j in range(n):
                longest[j] = max(longest[j], lengths[j]) if left < steps else lengths[j]
            trial_size, sensitivity = math.inf, rounding(0.0, theta, lengths)
            while left > 0 and not trial_size < size:
                for j in range(n):
                    held = bounds[0, j] == bounds[1, j]
                    d[j] = 1e50 if held else math.sqrt(mu) * min(longest[j] / lengths[j], 1e4)
                for j in linear:
                    d[j] = COLLINEAR
                q = damped_solve(A, b, d)
                for j in range(n):
                    trial[j] = min(max(theta[j] + q[j] / lengths[j], bounds[0, j]), bounds[1, j])
                trial_size = project(basis, linear, bounds, trial, trial_r)
                mu = mu / 10 if trial_size < size else max(30 * mu, 1e-9)
                left = 0 if abs(trial_size - size) < SETTLED * size or mu > 1e12 else left - 1
            if trial_size < size:
                size, r, trial_r = trial_size, trial_r, r
                copy_into(theta, trial)
        scores[row, 0], scores[row, 1] = size, sensitivity


@kernel
def _unit_columns(J: Floats, r: Floats) -> tuple[Floats, Floats, Floats]:
    """[J, r] boiled down to n rows, with J's columns divided by their lengths, and those."""
    n = len(J)
    R, A, b, lengths = np.empty((n, n + 1)), np.empty((n, n)), np.empty(n), np.empty(n)
    compress(J, r, R, lengths)
    for j in range(n):
        b[j], lengths[j] = R[j, n], lengths[j] if lengths[j] != 0.0 else 1.0
        for k in range(n):
            A[k, j] = R[k, j] / lengths[j]
    return A, b, lengths
