"""Gradient descent on batches of rows, or at a learning rate of the user's.

An epoch shuffles the rows and uses each once. A batch of b rows moves θ by −η (m/b) Σ rᵢ∇rᵢ, so
that η multiplies an unbiased estimate of ∇F. Given η, that is all there is to it.

Left to itself, the descent adds three safeguards. Each parameter has a rate of its own, from the
length of its column of J. An epoch that raises the cost is undone, and the rates are halved. And
each row's gradient is measured from its value when the epoch began, with the exact gradient there
added back, so that the noise dies away at the minimum (Johnson and Zhang's SVRG).
"""

import math

import numpy as np

from lsqlearn.autodiff.tape import Tape, tape_jacobian, tape_values
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.nonlinear.iteration import Status, begin, move_to, record, stopping_test, try_step
from lsqlearn.nonlinear.linearisation import STRAIGHT, linearise, new_work
from lsqlearn.nonlinear.objective import Objective, fill_jacobian, fill_residuals
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.run import Run, new_log
from lsqlearn.nonlinear.steps.methods import Step, first_control

# Plain batches never settle. They have arrived within this many standard errors of the minimum.
STANDARD_ERRORS = 0.25
ROWS_AT_A_TIME = 50_000


@kernel
def traced_epoch(
    value_code: Ints,
    jacobian_code: Ints,
    memory: Floats,
    places: Ints,
    data: Floats,
    order: Ints,
    batch_size: int,
    anchor: Floats,
    rates: Floats,
    bounds: Floats,
    theta: Floats,
) -> None:
    """Step through the rows in ``order``, on a tape that is one batch long.

    ``data`` has a row for each of the tape's ``places``, then y, then the weights. ``anchor``
    (n, m) is subtracted from each row's gradient rᵢ∇rᵢ, and ``rates`` are ηm.
    """
    n = len(theta)
    h, J = np.empty(batch_size), np.empty((n, batch_size))
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        for k in range(len(places)):
            for i in range(len(batch)):
                memory[places[k] + i] = data[k, batch[i]]
        tape_values(value_code, memory, theta, h)
        tape_jacobian(value_code, jacobian_code, memory, theta, J)
        for j in range(n):
            total = 0.0
            for i in range(len(batch)):
                y, weight = data[-2, batch[i]], data[-1, batch[i]]
                total += (weight * (h[i] - y) * J[j, i] if weight > 0 else 0.0) - anchor[
                    j, batch[i]
                ]
            theta[j] -= rates[j] * total / batch_size
            theta[j] = min(max(theta[j], bounds[0, j]), bounds[1, j])


class Epochs:
    """Runs epochs: compiled if the rows can be computed apart, and otherwise from all of J."""

    def __init__(self, objective: Objective, batch_size: int, bounds: Floats) -> None:
        self._objective, self._batch_size, self._bounds = objective, batch_size, bounds
        tape, m = objective.function, len(objective.y)
        self._tape = None
        if type(tape) is Tape and objective.whiten is None and batch_size < m:
            self._tape = tape.for_rows(np.arange(batch_size))
        if self._tape is not None:
            assert isinstance(tape, Tape)
            by_row = [k for k, constant in enumerate(tape.constants) if len(constant) == m]
            weights = objective.root_weights**2 if len(objective.root_weights) else np.ones(m)
            self._data = np.array([*(tape.constants[k] for k in by_row), objective.y, weights])
            self._places = np.array([self._tape.program.places[k].start for k in by_row], np.int64)

    def run(self, start: Floats, order: Ints, anchor: Floats, rates: Floats) -> Floats:
        theta, b, m = start.copy(), self._batch_size, len(order)
        if self._tape is not None:
            code = self._tape.program.value_code, self._tape.program.jacobian_code
            rows = b * math.ceil(ROWS_AT_A_TIME / b)
            for first in range(0, m, rows):
                traced_epoch(
                    *code, self._tape.memory, self._places, self._data,
                    order[first : first + rows], b, anchor, rates * m, self._bounds, theta,
                )  # fmt: skip
            return theta
        r, J = np.empty(m), np.empty((len(theta), m))
        for first in range(0, m, b):
            batch = order[first : first + b]
            if (
                not np.isfinite(theta).all()
                or not fill_residuals(self._objective, theta, r) < np.inf
            ):
                break
            fill_jacobian(self._objective, theta, J)
            total = (J[:, batch] * r[batch] - anchor[:, batch]).sum(axis=1)
            theta = np.clip(theta - rates * m * total / b, *self._bounds)
        return theta


def descend_in_batches(
    objective: Objective, options: Options, start: Floats, bounds: Floats
) -> Run:
    settings, m, n = options.settings._replace(scaling=True), len(objective.y), len(start)
    b, plain = min(options.batch_size or m, m), options.learning_rate is not None
    epochs, rng = Epochs(objective, b, bounds), np.random.default_rng(options.seed)
    log = new_log(settings, n)
    model, here = begin(objective, settings, start, bounds, new_work(m, n), log)
    control, rate, accepted = first_control(settings, here), options.learning_rate or 1.0, True
    first_size, anchor, scales = here.size, np.zeros((n, m)), np.ones(n)
    while True:
        status, offset = stopping_test(settings, model, here, control), math.hypot(*model.b)
        arrived = plain and b < m and offset * max(m - n, 0) ** 0.5 < STANDARD_ERRORS
        if arrived and status in (Status.RUNNING, Status.LIMIT):
            status = Status.NEAR_ENOUGH
        if not accepted and (plain or rate < 1e-30):
            status = Status.DIVERGED
        if status != Status.RUNNING:
            break
        if accepted and not plain:
            anchor, scales = _anchor(model.J, here.r), _scales(model.J, model.D, b)

        move = epochs.run(here.theta, rng.permutation(m), anchor, rate * scales) - here.theta
        trial = try_step(objective, model, here, Step(move, rate, offset, False, STRAIGHT))
        lower = trial.size < (1e10 * first_size if plain else here.size + 8 * here.noise)
        there = linearise(objective, model, trial) if lower else here
        if accepted := lower and there.noise < math.inf:
            here = move_to(objective, settings, model, there)
        control = control._replace(iterations=control.iterations + 1)
        record(objective, log, control.iterations, model, here, trial, math.nan, accepted)
        rate = rate if plain else min(1.05 * rate, 1.0) if accepted else rate / 2
    k = control.iterations
    return Run(
        here.theta, here.R, log[: k + 1].copy(), status, k, here.size, here.noise, here.error
    )


def _anchor(J: Floats, r: Floats) -> Floats:
    """How each row's gradient differs from the average one."""
    gradients = J * r
    return gradients - gradients.mean(axis=1, keepdims=True)


def _scales(J: Floats, D: Floats, batch_size: int) -> Floats:
    """Rates at which no batch overshoots, as far as the linear model can tell."""
    (n, m), D = J.shape, np.where(D > 0, D, 1.0)
    longest_row = ((J / D[:, None]) ** 2).sum(axis=0).max()
    return 1 / (n + (m / batch_size - 1) * longest_row) / D / D
