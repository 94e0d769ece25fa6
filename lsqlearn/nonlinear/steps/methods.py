"""The methods as the iteration sees them: a step within the bounds, and a rule for its control.

The control is μ for Levenberg-Marquardt, Δ for dogleg, and a step length η for the others.
"""

import math
from typing import NamedTuple

from lsqlearn.core.kernel import compilable, kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import dot, fill
from lsqlearn.nonlinear.dispatch import dense_or_sparse
from lsqlearn.nonlinear.linearisation import (
    STRAIGHT,
    Linearisation,
    Point,
    gradient_of_the_miss,
    pin,
    room_for,
)
from lsqlearn.nonlinear.steps.dogleg import cauchy_point, dogleg_step, next_delta
from lsqlearn.nonlinear.steps.gauss_newton import gauss_newton_step
from lsqlearn.nonlinear.steps.levenberg_marquardt import (
    geodesic_correction,
    lm_step,
    next_mu,
    next_stretch,
)
from lsqlearn.nonlinear.steps.newton import newton_step, without_the_held

# Numba leaves out a branch that an argument of None rules out. So the default method, alone, need
# not wait for the others to compile.
GRADIENT_DESCENT, NEWTON, GAUSS_NEWTON, DOGLEG, LM = 0, 1, 2, 3, None
METHODS = {
    "gradient-descent": GRADIENT_DESCENT, "newton": NEWTON, "gauss-newton": GAUSS_NEWTON,
    "lm": LM, "dogleg": DOGLEG,
}  # fmt: skip

# A model is often degenerate on a bound (no amplitude, no width), and a fit that lands there on a
# wild step may never leave. So a step goes only this far, until a second presses the same way.
TOWARDS_BOUND = 0.9
# Among so many parameters, all that would cross a bound are stopped at once, to save solves.
MANY = 100
# Below this offset the fit is near enough to its minimum for steps to be stretched.
NEAR = 0.1
# So many rejections in a row make no more progress than a step that rounding hides.
HOPELESS = 100
# Nor does a decrease of the first share of what the error in J could account for, or, in a trust
# region, the second share of what a full step promises.
PETTY, CREEP = 1e-3, 1e-8


class Settings(NamedTuple):
    """``control`` is the first μ, Δ or η. Zero stands for ‖r‖, which suits Δ."""

    method: int | None
    control: float
    tolerance: float
    max_iterations: int
    scaling: bool
    acceleration: bool


class Control(NamedTuple):
    """How bold the next step is to be, and what the last few have been like.

    ``value`` is μ, Δ or η, and ``stretch`` lengthens LM's step. ``failures`` counts the steps
    rejected in a row, and ``idle`` those that have brought the offset no lower than its least.
    """

    value: float
    stretch: float
    iterations: int
    failures: int
    idle: int
    least_offset: float


class Step(NamedTuple):
    """A move of θ, with the control and the offset that led to it. A bound may have ``cut`` it.

    ``place`` says where in the linearisation its trial is kept.
    """

    move: Floats
    control: float
    offset: float
    cut: bool
    place: int


class Trial(NamedTuple):
    """Where a step led. ``size`` is ‖r‖, which is used since its square could overflow.

    The ``slope`` and ``curvature`` of the linear model along the step, and the ``predicted``
    decrease, are in units of ‖r‖² before it. ``length`` is that of the step q, and ``gain`` is the
    actual decrease over the predicted one. Rounding has ``hidden`` them if both are too small.
    """

    theta: Floats
    r: Floats
    step: Step
    size: float
    length: float
    slope: float
    curvature: float
    predicted: float
    gain: float
    hidden: bool


@dense_or_sparse
def direction(
    method: int | None, A: Floats, b: Floats, S: Floats, control: Control, size: float
) -> tuple[Floats, float]:
    """The method's step q, and the multiple of it to take."""
    if method is None:
        return lm_step(A, b, control.value), control.stretch
    if method == DOGLEG:
        return dogleg_step(A, b, control.value / size), 1.0
    if method == GAUSS_NEWTON:
        return gauss_newton_step(A, b), control.value
    if method == NEWTON:
        return newton_step(A, b, without_the_held(A, S)), control.value
    return cauchy_point(A, b), control.value


@compilable(allocates=False)
def propose(settings: Settings, model: Linearisation, here: Point, control: Control) -> Step:
    move, limits = room_for(model, STRAIGHT)[0], (model.units, model.room, model.pressed)
    cut = _within_bounds(
        settings.method, model.A, model.b, model.S, control, here.size, limits, move
    )
    return Step(move, control.value, math.sqrt(dot(model.b, model.b)), cut, STRAIGHT)


@dense_or_sparse
def _within_bounds(
    method: int | None,
    A: Floats,
    b: Floats,
    S: Floats,
    control: Control,
    size: float,
    limits: tuple[Floats, Floats, Floats],
    move: Floats,
) -> bool:
    """Fill ``move`` with the method's step. True if a bound has cut it.

    While it would cross a bound, the parameter that would cross first is stopped short, and the
    step is found again for the others.
    """
    (units, room, pressed), cut = limits, False
    fill(pressed[1], 0.0)
    while True:
        q, length = direction(method, A, b, S, control, size)
        if not _stop_short(q, length, units, room, pressed, move):
            return cut
        (A, b), cut = pin(A, b, pressed[1], q), True


@kernel(allocates=False)
def _stop_short(
    q: Floats, length: float, units: Floats, room: Floats, pressed: Floats, move: Floats
) -> bool:
    """Fill in the ``move`` for a step q. True if a bound stopped it, and then q is that move."""
    first, share = -1, 1.0
    for j in range(len(q)):
        if pressed[1, j] == 0.0:
            move[j] = length * q[j] * units[j] if q[j] != 0.0 else 0.0
            available = room[1, j] if move[j] > 0 else room[0, j]
            if available < share * abs(move[j]):
                first, share = j, available / abs(move[j])
    for j in range(len(q) if first >= 0 else 0):
        available = room[1, j] if move[j] > 0 else room[0, j]
        if j == first or (len(q) >= MANY and available < abs(move[j])):
            direction = pressed[1, j] = 1.0 if move[j] > 0 else -1.0
            move[j] = direction * available * (1.0 if pressed[0, j] == direction else TOWARDS_BOUND)
        q[j] = move[j] / units[j]
    return first >= 0


@compilable(allocates=False)
def bend(model: Linearisation, here: Point, trial: Trial, bent: Floats) -> bool:
    """Fill ``bent`` with LM's step and its geodesic correction. False if that is not small."""
    gradient_of_the_miss(model, here, trial.step.move, trial.r, bent)
    geodesic_correction(model.A, model.b, trial.step.control, bent)
    small = 2 * math.sqrt(dot(bent, bent)) <= trial.length
    return _corrected(trial.step.move, model.units, model.room, bent) and small


@kernel(allocates=False)
def _corrected(straight: Floats, units: Floats, room: Floats, bent: Floats) -> bool:
    inside = True
    for j in range(len(bent)):
        bent[j] = straight[j] + bent[j] * units[j] if straight[j] != 0.0 else 0.0
        inside = inside and -room[0, j] <= bent[j] <= room[1, j]
    return inside


@compilable(allocates=False)
def has_trust_region(settings: Settings) -> bool:
    return settings.method is LM or settings.method == DOGLEG


@compilable(allocates=False)
def first_control(settings: Settings, here: Point) -> Control:
    return Control(settings.control if settings.control > 0 else here.size, 1.0, 0, 0, 0, math.inf)


@compilable(allocates=False)
def next_control(
    settings: Settings, control: Control, here: Point, trial: Trial, gain: float, accepted: bool
) -> Control:
    """Be bolder after a step that went as predicted, and more timid after one that did not."""
    failures, offset = 0 if accepted else control.failures + 1, trial.step.offset
    if settings.method is LM:
        value = next_mu(control.value, gain, failures)
        # Damping far below the curvature along a rejected step would only repeat that step.
        squared = trial.length * trial.length
        least = 0.25 * trial.curvature / squared if squared > 0 else 0.0
        value = least if failures and value < least < math.inf else value
    elif settings.method == DOGLEG:
        value = next_delta(control.value, gain if accepted else -1.0, trial.length * here.size)
    else:
        value = min(settings.control, 4 * control.value) if accepted else control.value / 2
    near = settings.acceleration and accepted and offset < NEAR
    stretch = next_stretch(trial.slope, trial.curvature, gain) if near else 1.0
    creeping = CREEP * offset * offset if has_trust_region(settings) else 0.0
    petty = trial.hidden or trial.predicted < max(PETTY * here.error * here.error, creeping)
    in_vain = (petty and offset > 0.99 * control.least_offset) or failures > HOPELESS
    idle, least_offset = control.idle + 1 if in_vain else 0, min(control.least_offset, offset)
    return Control(value, stretch, control.iterations + 1, failures, idle, least_offset)
