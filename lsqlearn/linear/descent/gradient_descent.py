"""Least squares by full-batch, stochastic or mini-batch gradient descent.

The steps are in epochs.py, the run of them in schedule.py, and its judging in convergence.py. This
file takes the problem into the units that they work in, and the result back out.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import choice, count, finite, flat, in_order, number
from lsqlearn.core.linear_data import linear_data
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import norm
from lsqlearn.linalg.scaling import Response, refuse_overflow, standard_response, unscaled_design
from lsqlearn.linear.descent.convergence import Goal, default_goal, measure_bowl
from lsqlearn.linear.descent.schedule import Descent, Trail, goes_by_columns
from lsqlearn.linear.direct.solve import (
    WELL_CONDITIONED,
    factorise,
    refuse_collinear,
    require_enough_rows,
    triangulate,
    uncertainty,
)

SCHEDULES = ("anchored", "constant", "decay")


def gradient_descent(
    X: Any,
    y: ArrayLike,
    *,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    epochs: int | None = None,
    intercept: bool = True,
    seed: int = 0,
    schedule: str = "anchored",
    tolerance: float | None = None,
    start: ArrayLike | None = None,
    standardise: bool = True,
    record: str = "epoch",
    strict: bool = True,
) -> Fit:
    """Minimise F = ½‖Xθ − y‖² by steps against the gradient of a batch of rows.

    batch_size
        b, the rows to a step: all m by default, 1 for stochastic descent. Each epoch shuffles
        the rows, as ``seed`` dictates, and uses each once.
    learning_rate
        η in θ ← θ − η (m/b) Σ rᵢxᵢ, so it multiplies an unbiased estimate of ∇F. The default is
        chosen from the data, and is 1/L for the full batch.
    epochs
        Run exactly this many. The fit has converged if it is then within a quarter of a standard
        error of least squares. By default, run until ``tolerance`` is met.
    schedule
        What is done about the batches' noise. "constant" does nothing, and "decay" lowers the
        rate. "anchored" subtracts the noise once it dominates, and so reaches the minimum itself.
    tolerance
        The relative error allowed in the standardised parameters. The default is 1e-9, or less
        if that would leave a parameter under six digits, or outside its noise.
    start
        Slopes, then the intercept. By default the slopes are zero.
    standardise
        Descend on columns that are centred and scaled to length 1. False takes X as it stands.
    record
        Give ``history`` a row for each "epoch", or for each "batch".
    strict
        False returns a fit that diverged or stopped short, instead of raising ConvergenceError.
    """
    data = linear_data(X, y, None, intercept)
    batch_size = data.m if batch_size is None else min(count(batch_size, "batch_size"), data.m)
    if learning_rate is not None:
        learning_rate = number(learning_rate, "learning_rate", above=0)
    if epochs is not None:
        epochs = count(epochs, "epochs")
    if tolerance is not None:
        tolerance = number(tolerance, "tolerance", above=0, below=1)
    if start is not None:
        start = _checked_start(start, data.names)
    seed = count(seed, "seed", at_least=0)
    choice(schedule, "schedule", SCHEDULES)
    stride = data.m if choice(record, "record", ("epoch", "batch")) == "epoch" else batch_size
    require_enough_rows(data)

    # The descent fits response.y by the columns of response.design. Standard columns have length
    # √m, not 1, so the user's rate is m times the one that goes with them.
    design, rate_unit = unscaled_design(data.X, None, data.intercept), data.m if standardise else 1
    response, factors = triangulate(design, data.y, "auto", WELL_CONDITIONED, rescale=True)
    if not standardise:
        response = standard_response(unscaled_design(data.X, None, data.intercept), data.y, False)
    if not (standardise and factors.is_clear):
        factors = factorise(design, response.y)
    refuse_collinear(design, factors, data.names)
    own = response.design
    by_columns = goes_by_columns(data.m, data.n, batch_size)
    Z = own.weighted_rows(data.y, slice(None))[:, :-1] if by_columns else own.matrix()
    standard = Response(design, response.y, response.level, response.unit)
    with np.errstate(all="ignore"):  # divergence is reported, not warned of
        bowl = measure_bowl(Z, standard, factors, standardise)
        descent = Descent(Z, response.y, bowl, batch_size, schedule)
        learning_rate = learning_rate or descent.safe_rate() * rate_unit
        rate = learning_rate / rate_unit
        if tolerance is None:
            exact = epochs is None and (schedule == "anchored" or batch_size == data.m)
            goal = default_goal(bowl, standard, exact, descent.shrinkage(rate))
        else:
            goal = Goal(bowl, data.m - data.n, tolerance)
        theta = np.zeros(data.n) if start is None else response.to_standard(start)
        trail = descent.run(theta, rate, goal, epochs, seed, stride)
        theta = trail.parts[-1][1][-1]
        params, residuals = response.to_user(theta), (Z.dot(theta) - response.y) * response.unit
    converged, reason = _verdict(descent, trail, goal, rate, rate_unit)
    length, errors = norm(residuals), None
    if converged:
        refuse_overflow(params)
        errors = uncertainty(design, design.to_user(factors.root), length)

    descent.X = None  # the history keeps the descent, but need not keep this copy of X
    kind = {1: "stochastic ", data.m: ""}.get(batch_size, "mini-batch ")
    settings: dict[str, Any] = {"batch_size": batch_size, "learning_rate": learning_rate}
    fit = data.fit(
        params,
        residuals,
        cost=(bowl.floor + bowl.gauge(theta)[0]) * response.unit * response.unit,
        converged=converged,
        reason=reason,
        method=f"{kind}gradient descent",
        settings=settings | {"epochs": trail.epochs, "schedule": schedule},
        history=History.when_read(partial(descent.history, trail, rate, response, rate_unit)),
        uncertainty=errors,
    )
    return checked(fit, strict)


def _verdict(
    descent: Descent, trail: Trail, goal: Goal, rate: float, rate_unit: float
) -> tuple[bool, str]:
    """Whether the run converged, and why. The user's learning rate is ``rate * rate_unit``."""
    epochs, bowl = trail.epochs, descent.bowl
    excess, error = bowl.gauge(trail.parts[-1][1][-1])
    after = f"after {epochs:,} epoch{'s' * (epochs > 1)}"
    if not trail.diverged and (error <= goal.tolerance or excess < goal.excess):
        return True, f"Converged {after}, {goal.distance(excess, error)}."
    if trail.diverged or excess > bowl.gauge(trail.parts[0][1][0])[0] + bowl.floor:
        limit = f"2/L = {2 / bowl.steepest * rate_unit:.4g}"
        return False, (
            f"Diverged: the cost had grown {after}, so learning_rate = {rate * rate_unit:.4g} is "
            f"too large. The full batch needs one below {limit}, and a smaller batch a smaller "
            "one. Leave it out to have it chosen."
        )
    if descent.schedule != "anchored" and descent.steps > 1:
        mend = 'Batches are noisy: give more epochs, or use schedule="anchored".'
    elif (needed := descent.epochs_needed(rate, goal)) > epochs:
        mend = (
            f"At this rate, with L/μ = {bowl.steepest / bowl.flattest:.2g}, it may take up to "
            f"{needed:,.0f} epochs. Give more epochs or a better learning_rate, or use ols."
        )
    else:
        mend = "More epochs are unlikely to help: lower learning_rate, or loosen tolerance."
    return False, f"Stopped short {after}, {goal.distance(excess, error)}. {mend}"


def _checked_start(value: ArrayLike, names: tuple[str, ...]) -> Floats:
    start = flat(finite(in_order(value, names, "start"), "start"), "start")
    if len(start) != len(names):
        raise ValueError(
            f"start has length {len(start)}, but there are {len(names)} parameters. Give the "
            "slopes, and then the intercept if there is one."
        )
    return start
