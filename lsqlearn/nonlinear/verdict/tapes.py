"""Whether a tape told the truth about its function, where a fit has ended."""

from typing import Any

import numpy as np

from lsqlearn.autodiff.forward import distance
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.objective import Objective
from lsqlearn.nonlinear.run import Run, on_bound
from lsqlearn.nonlinear.user import UserFunction
from lsqlearn.nonlinear.verdict.judge import Verdict

# A user's Jacobian that is further than this from the tape's is judged by finite differences.
SAME_SLOPES = 1e-6


def confirmed_values(
    tape: Any, user: UserFunction, end: Verdict, objective: Objective, emphasis: Any, bounds: Floats
) -> Floats | None:
    """The function's own values at the end, or None if the fit must be made without the tape."""
    run, is_clear = end.run, end.null is None and end.edges is None
    if run.status == Status.NOT_FINITE:  # perhaps only in a derivative
        return None
    if tape.is_local and not (is_clear and run.status <= Status.EXACT and run.iterations):
        return None
    values = user(run.theta)
    slack = 1e-11 * objective.y_size + 1e-10 * run.size + 100 * run.noise
    # After plain least squares the run's own residuals show it, and the tape need not run again.
    is_shown = run.r is not None and _give(
        values, run.r, objective.y, objective.root_weights, slack
    )
    if not (is_shown or tape.reproduces(run.theta, values, emphasis, slack)):
        return None
    # A term that a guess has got wrong may vanish on a bound, but its slope does not.
    if is_clear and not (tape.is_local and on_bound(run.theta, bounds).any()):
        return values
    is_true = _agrees_elsewhere(tape, user, run.theta, bounds)
    return values if is_true and not _hides_a_slope(user, run, values, bounds) else None


@kernel(allocates=False, reorder_sums=True)
def _give(values: Floats, r: Floats, y: Floats, root_weights: Floats, slack: float) -> bool:
    """Whether the values give these residuals."""
    squares, unit = 0.0, 1 / slack
    for i in range(len(r)):
        weight = root_weights[i] if len(root_weights) else 1.0
        gap = unit * (weight * (values[i] - y[i]) - r[i])
        squares += gap * gap
    return squares <= 1.0


def has_jacobian(tape: Any, user: UserFunction, theta: Floats, given: Floats) -> bool:
    tape.jacobian(theta, J := np.empty_like(given))
    if user.used is not None:
        J[:, ~user.used] = 0.0
    return all(distance(a, b, b) <= SAME_SLOPES * norm(a) for a, b in zip(J, given, strict=True))


def _agrees_elsewhere(tape: Any, user: UserFunction, theta: Floats, bounds: Floats) -> bool:
    """A parameter that a tape has missed looks undetermined."""
    moved = np.clip(np.where(theta == 0, 0.1, theta * 1.01), *bounds)
    direct = user(moved)
    known = np.isfinite(direct) & (True if user.used is None else user.used)
    return tape.reproduces(moved, direct, known.astype(np.float64), 1e-9 * norm(direct[known]))


def _hides_a_slope(user: UserFunction, run: Run, values: Floats, bounds: Floats) -> bool:
    """Whether parameters with no slope on the tape have one in truth.

    They do at a point that the model treats by itself, as in ``np.where(p == 0, limit, formula)``.
    """
    theta = run.theta
    if type(run.R) is not np.ndarray or not run.is_level.any():
        return False
    sizes = run.is_level * np.where(theta == 0, 1.0, np.abs(theta))
    for share in (1e-5, 1e-10):
        step = np.where(theta + 2 * share * sizes <= bounds[1], share, -share) * sizes
        near, far = (user(np.clip(theta + k * step, *bounds)) - values for k in (1, 2))
        if 10 * norm(far - 2 * near) + 1e3 * EPS * norm(values) < norm(near):
            return True
    return False
