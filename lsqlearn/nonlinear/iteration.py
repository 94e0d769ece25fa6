"""The one iteration behind every nonlinear method.

Model the residuals as linear, propose a step, and compare the decrease in cost with the decrease
that the model predicted. That gain ratio decides whether the step is kept, and how bold the next
one is. The methods differ only in the step (see `steps`).

The loop stops when the *offset*, the share of the residual that a step could still remove, is
below the tolerance or lost in rounding. That is a measure of the gradient that has no units.

A `compilable` function is compiled into a kernel that calls it, and is otherwise plain
Python. So the same loop also drives a model that cannot be traced, and a sparse one.
"""

import math
from enum import IntEnum, auto
from typing import Any

from lsqlearn.core.kernel import compilable, kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import copy_into, fill, norm
from lsqlearn.nonlinear.linearisation import (
    BENT,
    CURRENT,
    RANK,
    STRAIGHT,
    Linearisation,
    Point,
    has_collapsed,
    kept,
    linearise,
    look_ahead,
    new_linearisation,
    recentre,
    room_for,
    slope_and_curvature,
)
from lsqlearn.nonlinear.objective import fill_curvature, fill_residuals, report
from lsqlearn.nonlinear.steps.methods import (
    NEWTON,
    Control,
    Settings,
    Step,
    Trial,
    bend,
    first_control,
    next_control,
    propose,
)

# Gain ratios: a step is kept above the first, and is worth improving on below the second.
LEAST_GAIN, GOOD_GAIN = 1e-4, 0.75
# So many steps in a row that rounding hides, with nothing gained, are a stall.
PATIENCE = 8
# An offset that is within the rounding, and below this, is not worth another step.
NEGLIGIBLE_OFFSET = 1e-5
# A column that shrinks by this much more than the residuals do has lost its effect abruptly.
COLLAPSE = 1e-2

# The columns of the log. θ, and then the step that was tried, start at PARAMS.
COST, TRIAL_COST, GAIN, CONTROL, ACCEPTED, OFFSET, FREE_RANK, PARAMS = range(8)


class Status(IntEnum):
    """How a run ended. Those up to NEAR_ENOUGH have converged, once the verdict has upheld them."""

    STATIONARY = auto()
    EXACT = auto()
    FLAT = auto()
    KINK = auto()
    NEAR_ENOUGH = auto()
    RUNNING = auto()
    STALLED = auto()
    LIMIT = auto()
    NOT_FINITE = auto()
    WALL = auto()
    PLATEAU = auto()
    ROUGH = auto()
    RUNAWAY = auto()
    DIVERGED = auto()


@kernel(allocates=False)
def iterate(
    objective: Any, settings: Settings, theta: Floats, bounds: Floats, work: Floats, log: Floats
) -> tuple[int, int, float, float, float]:
    """Improve θ in place, step by step, until the stopping test is met."""
    model, here = begin(objective, settings, theta, bounds, work, log)
    control = first_control(settings, here)

    while True:
        status = stopping_test(settings, model, here, control)
        if status != Status.RUNNING:
            break

        step = propose(settings, model, here, control)
        trial = try_step(objective, model, here, step)
        if settings.acceleration and is_poor(trial):
            trial = try_bending(objective, model, here, trial)

        there = linearise(objective, model, trial) if is_promising(trial) else here
        gain = gain_ratio(here, trial, there)
        accepted = gain > LEAST_GAIN and is_safe(here, trial, there)
        control = next_control(settings, control, here, trial, gain, accepted)
        if accepted:
            here = move_to(objective, settings, model, there)
        record(objective, log, control.iterations, model, here, trial, gain, accepted)

    copy_into(theta, here.theta)
    return status.value, control.iterations, here.size, here.noise, here.error


@compilable(allocates=False)
def begin(
    objective: Any, settings: Settings, theta: Floats, bounds: Floats, work: Floats, log: Floats
) -> tuple[Linearisation, Point]:
    model = new_linearisation(work, len(objective.y), bounds)
    no_step, _, r = room_for(model, STRAIGHT)
    fill(no_step, 0.0)
    step = Step(no_step, math.nan, math.nan, False, STRAIGHT)
    size = fill_residuals(objective, theta, r)
    trial = Trial(theta, r, step, size, 0.0, 0.0, 0.0, 0.0, math.nan, False)
    here = move_to(objective, settings, model, linearise(objective, model, trial))
    record(objective, log, 0, model, here, trial, math.nan, True)
    return model, here


@compilable(allocates=False)
def stopping_test(
    settings: Settings, model: Linearisation, here: Point, control: Control
) -> Status:
    if not here.noise < math.inf:
        return Status.NOT_FINITE
    stalled = control.idle > PATIENCE  # if little is left, rounding was only worse than estimated
    if here.size <= (4 * here.noise if stalled else here.noise / 4):
        return Status.EXACT
    offset, blur = norm(model.b), max(min(here.error, 1e-7), here.noise / here.size / 4)
    if offset <= max(settings.tolerance, blur if control.idle else min(blur, NEGLIGIBLE_OFFSET)):
        return Status.STATIONARY
    if stalled:
        return Status.STATIONARY if offset <= NEGLIGIBLE_OFFSET else Status.STALLED
    return Status.LIMIT if control.iterations == settings.max_iterations else Status.RUNNING


@compilable(allocates=False)
def try_step(objective: Any, model: Linearisation, here: Point, step: Step) -> Trial:
    """Evaluate the residuals after a step, beside what the linear model predicted."""
    _, theta, r = room_for(model, step.place)
    length = _move(model.bounds, model.units, here.theta, step.move, theta)
    size = fill_residuals(objective, theta, r) if not math.isnan(length) else length
    slope, curvature = slope_and_curvature(here, step.move, here.size)
    predicted = -slope - curvature / 2
    gain = _decrease(here.size, size) / predicted if predicted > 0 else -1.0
    hidden = abs(predicted) * here.size < 8 * here.noise > abs(size - here.size)
    return Trial(theta, r, step, size, length, slope, curvature, predicted, gain, hidden)


@compilable(allocates=False)
def is_poor(trial: Trial) -> bool:
    return not trial.hidden and -math.inf < trial.gain < GOOD_GAIN


@compilable(allocates=False)
def is_promising(trial: Trial) -> bool:
    return trial.hidden or trial.gain > LEAST_GAIN


@compilable(allocates=False)
def try_bending(objective: Any, model: Linearisation, here: Point, trial: Trial) -> Trial:
    """Give a poor step a second chance, with its geodesic correction, and keep the better."""
    (move, _, _), old = room_for(model, BENT), trial.step
    is_ahead = look_ahead(model, objective, here, trial, move)
    if not (is_ahead or (model.state[CURRENT] and bend(model, here, trial, move))):
        return trial
    bent = try_step(objective, model, here, Step(move, old.control, old.offset, old.cut, BENT))
    if not bent.size < trial.size:
        return trial
    # It is judged by what the straight step promised. As that one was poor, even a perfect gain
    # is little reason to be bolder.
    gain = (
        min(_decrease(here.size, bent.size) / trial.predicted, 0.9) if trial.predicted > 0 else -1
    )
    return Trial(
        bent.theta, bent.r, bent.step, bent.size, bent.length,
        trial.slope, trial.curvature, trial.predicted, gain, trial.hidden,
    )  # fmt: skip


@compilable(allocates=False)
def gain_ratio(here: Point, trial: Trial, there: Point) -> float:
    """The decrease in cost, over the decrease that the linear model predicted."""
    if trial.hidden and trial.predicted > 0:  # the slopes at the two ends still show the decrease
        last_slope, _ = slope_and_curvature(there, trial.step.move, here.size)
        return -(trial.slope + last_slope) / 2 / trial.predicted
    return trial.gain


@compilable(allocates=False)
def is_safe(here: Point, trial: Trial, there: Point) -> bool:
    """False if the Jacobian is not finite there, or if a parameter has abruptly lost its effect.

    A step may well lower the cost by sending a rate to where exp(−kx) is zero. But no gradient
    leads back from there. A column may shrink with the residuals, or on reaching a bound.
    """
    least = 0.0 if trial.step.cut else COLLAPSE * there.size / here.size
    return there.noise < math.inf and not has_collapsed(here, there.lengths, least)


@compilable(allocates=False)
def move_to(objective: Any, settings: Settings, model: Linearisation, there: Point) -> Point:
    here = kept(model, there)
    recentre(model, here, settings.scaling)
    if settings.method == NEWTON:
        fill_curvature(objective, here.theta, here.r, model.D, model.S)
    return here


@compilable(allocates=False)
def record(
    objective: Any,
    log: Floats,
    k: int,
    model: Linearisation,
    here: Point,
    trial: Trial,
    gain: float,
    accepted: bool,
) -> None:
    """Once the log is full, its last row holds the latest iteration."""
    row, n = log[min(k, len(log) - 1)], len(here.theta)
    row[COST], row[TRIAL_COST] = here.size * here.size / 2, trial.size * trial.size / 2
    row[GAIN], row[CONTROL], row[ACCEPTED] = gain, trial.step.control, accepted
    row[OFFSET], row[FREE_RANK] = norm(model.b), model.state[RANK]
    copy_into(row[PARAMS : PARAMS + n], here.theta)
    copy_into(row[PARAMS + n :], trial.step.move)
    report(objective, k)


@kernel(allocates=False)
def _move(bounds: Floats, units: Floats, origin: Floats, move: Floats, theta: Floats) -> float:
    """θ = origin + move, landing exactly on a bound that it reaches.

    ``move`` becomes the one really made, so that rounding does not spoil its prediction. Returns
    its length as a step q, or NaN if θ is not finite.
    """
    squares = 0.0
    for j in range(len(theta)):
        theta[j] = origin[j] + move[j]
        if move[j] <= bounds[0, j] - origin[j] or theta[j] < bounds[0, j]:
            theta[j] = bounds[0, j]
        if move[j] >= bounds[1, j] - origin[j] or theta[j] > bounds[1, j]:
            theta[j] = bounds[1, j]
        move[j] = theta[j] - origin[j]
        q = move[j] / units[j]
        squares += q * q + 0.0 * theta[j]
    return math.sqrt(squares)


@kernel(allocates=False)
def _decrease(size: float, later_size: float) -> float:
    """The fall in cost, in units of ``size``²."""
    return (size - later_size) / size * (1 + later_size / size) / 2
