"""Ends that are level but are no minimum: parameters that run away, and plateaus."""

import math
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.dispatch import Sparse
from lsqlearn.nonlinear.iteration import PARAMS, Status
from lsqlearn.nonlinear.objective import Objective, roles_in
from lsqlearn.nonlinear.run import Run, on_bound
from lsqlearn.nonlinear.verdict.explained import is_white, row_orders
from lsqlearn.nonlinear.verdict.stops import CANCELLED

# A parameter has run away if its standard error exceeds it, and it has grown by the first factor.
# If the model was always redundant, it may only have found its scale, so that takes the second.
GROWN, GROWN_BY_ANY_MEASURE = 1e3, 1e8
# Data are taken to be no more precise than this share of their spread.
FINEST = 1e-7
# A curve that leaves y's spread to within this share is as good as a constant.
LEVEL = 0.01
# Fewer residuals than this cannot be shown to be only noise.
FEWEST_WHITE = 20


class Origin(NamedTuple):
    """The sizes that the parameters set out with, and the rank that J is known to reach."""

    magnitudes: Floats
    rank: int


def has_run_away(
    objective: Objective, run: Run, root: Any, null: Floats | None, origin: Origin | None
) -> bool:
    """Whether parameters that the data hardly hold have grown huge, or cancel one another."""
    n = len(run.theta)
    if roles_in(objective, n).linear.all():
        return False
    if isinstance(run.R, Sparse):
        if null is None and run.status <= Status.EXACT:
            return False
        early = np.abs(run.log[:2, PARAMS : PARAMS + n]).max(axis=0)
        # Among so many parameters, some start next to zero by chance.
        deviations, origin = 1 / run.lengths, Origin(np.maximum(early, early.mean()), n)
    else:
        deviations = np.hypot.reduce(np.abs(root), 1, initial=0)
    if origin is None:
        origin = Origin(_first_sizes(np.abs(run.log[:, PARAMS : PARAMS + n])), 0)
    noise = max(run.size, FINEST * objective.spread) / max(objective.rows - n, 1) ** 0.5
    dwarfed = noise * deviations > np.abs(run.theta)
    undetermined = np.zeros(n, bool) if null is None else null.any(axis=1)
    redundant = undetermined & (root.shape[1] >= max(run.highest_rank, origin.rank))
    limits = np.where(redundant, GROWN_BY_ANY_MEASURE, GROWN) * origin.magnitudes
    # Cancellation itself stalls a run. With exact derivatives, little else does.
    stalled = run.status == Status.FLAT
    loose = dwarfed | undetermined | (stalled and run.jacobian_error == 0)
    terms = run.lengths * np.abs(run.theta) * ((loose | stalled) & ~redundant)
    cancelling = (terms > CANCELLED * (objective.y_size or math.inf)).sum() >= 2
    return bool(cancelling or (loose & (np.abs(run.theta) > limits)).any())


def _first_sizes(path: Floats) -> Floats:
    """One that starts at zero is sized by its first three moves, as a move may be mere error."""
    rows = np.minimum((path > 0).argmax(axis=0) + np.arange(3)[:, None], len(path) - 1)
    return np.where(path[0] > 0, path[0], np.take_along_axis(path, rows, 0).max(axis=0))


def is_on_a_plateau(objective: Objective, run: Run, bounds: Floats, rank: int) -> bool:
    """Whether the parameters that have no effect have left the data unexplained."""
    if run.status == Status.EXACT or on_bound(run.theta, bounds).any():
        return False
    if rank == 0:
        return isinstance(run.R, Sparse) or not _is_in_a_bowl(objective, run, bounds)
    if objective.y_size == 0 or roles_in(objective, len(run.theta)).linear.all():
        return False
    if run.size < (1 - LEVEL) * objective.spread:
        return False
    r, orders = objective.residuals(run.theta), row_orders(objective.inputs())
    is_worse = run.size > (1 + LEVEL) * objective.spread
    return is_worse or objective.rows < FEWEST_WHITE or not is_white(r, orders)


def _is_in_a_bowl(objective: Objective, run: Run, bounds: Floats) -> bool:
    """Whether the cost rises on every side of a point where J vanishes, as for r = θ² + 2."""
    reach = np.abs(run.theta - run.log[0, PARAMS : PARAMS + len(run.theta)]) / 10
    moves = np.diag(np.where(reach > 0, reach, np.maximum(np.abs(run.theta), 1.0) / 10))
    around = np.clip(run.theta + np.r_[moves, -moves], *bounds)
    return all(norm(objective.residuals(theta)) > run.size + 8 * run.noise for theta in around)
