"""Stops that the gradient does not explain: an exact fit, a stall, a kink, or a wall of NaN.

Each is tested on the function itself, by moving one parameter at a time.
"""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Flags, Floats
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.dispatch import Sparse
from lsqlearn.nonlinear.iteration import FREE_RANK, NEGLIGIBLE_OFFSET, PARAMS, Status
from lsqlearn.nonlinear.linearisation import rounding
from lsqlearn.nonlinear.objective import Objective
from lsqlearn.nonlinear.options import CONTROLS
from lsqlearn.nonlinear.run import Run, on_bound, run_from
from lsqlearn.nonlinear.search.black_box import guarded
from lsqlearn.nonlinear.steps.methods import LM, Settings, has_trust_region

# Residuals this much smaller than the data are too small for their rounding to matter.
NEGLIGIBLE_RESIDUAL = 1e-9
# Terms this many times the data, which others must cancel, have cost it too many of its digits.
CANCELLED = 300.0
# Noise of this share of the residuals can hide a way down.
DROWNING = 1e-3
# A probe must lower the residuals by the first share, and a round of steps by the second.
LOWER, PROGRESS = 1e-10, 1e-8
# Parameters that have shrunk to this share of what they were, with the residuals, are tried at 0.
VANISHED = 1e-6
MOST_ROUNDS, STEPS_IN_A_ROUND, LONG_RUN = 50, 100, 1000
# Of a sparse problem's parameters, only so many of the steepest are moved alone.
MOST_PROBED = 20


@kernel(allocates=False)
def is_exact(size: float, y_size: float, theta: Floats, lengths: Floats) -> bool:
    """Neither a noisy model nor terms that cancel may excuse a residual."""
    small = y_size == 0 or size <= NEGLIGIBLE_RESIDUAL * y_size
    return small and size <= 8 * rounding(y_size + size, theta, lengths)


def onto_zero(objective: Objective, settings: Settings, run: Run, bounds: Floats) -> Run:
    """With no data to set a scale, a root at zero is never reached: the rounding shrinks with θ."""
    if not run.size < VANISHED * run.first_size:
        return run
    path = np.abs(run.log[:, PARAMS : PARAMS + len(run.theta)])
    theta = np.where(np.abs(run.theta) < VANISHED * path.max(axis=0), 0.0, run.theta).clip(*bounds)
    if (theta == run.theta).all() or norm(objective.residuals(theta)) != 0:
        return run
    return run.then(run_from(objective, settings, theta, bounds))


def beyond_a_stall(objective: Objective, settings: Settings, run: Run, bounds: Floats) -> Run:
    """Test a stop that the gradient does not explain, by moving each parameter alone.

    One that cannot go downhill has met a kink in the model, or the edge of where it is finite.
    Every joint step then fails, so it is held while the others go on.
    """
    is_long = (
        run.status == Status.LIMIT and has_trust_region(settings) and run.iterations >= LONG_RUN
    )
    if is_long and run.jacobian_error > 0 and _probe(objective, run, bounds)[1].any():
        # Finite differences round off a kink, so the run creeps along it and never stalls.
        settings = settings._replace(max_iterations=2 * run.iterations)
        run = run._replace(status=Status.STALLED)
    for _ in range(MOST_ROUNDS):
        if run.status == Status.EXACT:
            if is_exact(run.size, objective.y_size, run.theta, run.lengths):
                return run
        elif run.status != Status.STALLED and (
            run.status != Status.STATIONARY
            or run.offset <= max(NEGLIGIBLE_OFFSET, settings.tolerance)
        ):
            return run
        before, (lowest, blocked, at_wall) = run, _probe(objective, run, bounds)
        if blocked.any() or lowest is not run.theta or settings.method is not LM:
            run = carry_on(objective, settings, run, lowest, blocked, bounds)
        petty = max(PROGRESS, min(run.jacobian_error**2, 0.05 / objective.rows))
        if run.size > before.size * (1 - petty) - 8 * run.noise:
            kind = Status.WALL if at_wall else Status.KINK if blocked.any() else Status.FLAT
            is_sparse = isinstance(run.R, Sparse)
            if is_sparse and is_exact(run.size, objective.y_size, run.theta, run.lengths):
                return run._replace(status=Status.EXACT)
            # A sparse problem's few probes cannot speak for all its parameters.
            untested = is_sparse and run.offset**2 * objective.rows > 1
            is_rough = (untested and not at_wall) or _is_drowned(objective, run)
            return run._replace(status=Status.ROUGH if is_rough else kind)
        if run.status == Status.LIMIT and run.iterations < settings.max_iterations:
            run = run._replace(status=Status.STALLED)
    return run._replace(status=Status.LIMIT)


def _is_drowned(objective: Objective, run: Run) -> bool:
    """Whether a parameter's effect has been lost in noise, or in the rounding of huge terms."""
    is_noisy = run.noise > max(DROWNING * run.size, CANCELLED * EPS * objective.y_size)
    return is_noisy and run.log[-1, FREE_RANK] < len(run.theta)


def _probe(objective: Objective, run: Run, bounds: Floats) -> tuple[Floats, Flags, bool]:
    """The lowest point along any one axis, the parameters that are blocked, and if NaN did it."""
    lowest, least = run.theta, run.size * (1 - LOWER) - 8 * run.noise
    objective = guarded(objective, run.theta)
    blocked, at_wall, enough = np.zeros(len(lowest), bool), False, least
    lengths, cosines, probed = run.lengths, run.cosines, np.arange(len(lowest))
    if isinstance(run.R, Sparse):
        probed = np.argsort(-np.abs(cosines) * ~on_bound(run.theta, bounds))[:MOST_PROBED]
    for j, length, cosine in zip(probed, lengths[probed], cosines[probed], strict=True):
        move = -cosine * (run.size / length)
        sizes: list[float] = []
        while abs(cosine * move) * length > 4 * (run.size - enough) and len(sizes) < 30:
            moved = run.theta.copy()
            moved[j] = np.clip(moved[j] + move, *bounds[:, j])
            if moved[j] == run.theta[j] or not np.isfinite(moved[j]):
                break
            sizes.append(norm(objective.residuals(moved)))
            if sizes[-1] < least:
                lowest, least = moved, sizes[-1]
            move /= 8
        blocked[j] = len(sizes) > 1 and not any(size < enough for size in sizes)
        at_wall |= bool(blocked[j] and not sizes[-1] < math.inf)
    return lowest, blocked, at_wall


def carry_on(
    objective: Objective, settings: Settings, run: Run, theta: Floats, held: Flags, bounds: Floats
) -> Run:
    """Continue from θ, first with some parameters held and then with all free.

    This is a test of the point and not of the method, so it is made by the surest one.
    """
    if settings.method is not LM:
        settings = settings._replace(method=LM, control=CONTROLS[LM][1], scaling=True)
    for limits in (np.where(held, theta, bounds), bounds):
        left = min(settings.max_iterations - run.iterations, STEPS_IN_A_ROUND)
        run = run.then(run_from(objective, settings._replace(max_iterations=left), theta, limits))
        theta = run.theta
    return run
