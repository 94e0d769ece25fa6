"""The verdict: is the point where a run ended an answer?

The iteration says only why it stopped. Every fit, by whatever route and after whatever repair,
comes here last. Most are at a clear minimum, which takes one small kernel to see. For the rest,
nothing is inferred from the Jacobian that can be tested on the function itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.record import Record
from lsqlearn.core.types import Floats
from lsqlearn.nonlinear.covariance import covariance_root, independence
from lsqlearn.nonlinear.dispatch import Sparse
from lsqlearn.nonlinear.iteration import NEGLIGIBLE_OFFSET, OFFSET, Status
from lsqlearn.nonlinear.linearisation import fill_lengths, rank_tolerance
from lsqlearn.nonlinear.objective import Objective
from lsqlearn.nonlinear.run import Run
from lsqlearn.nonlinear.steps.methods import Settings
from lsqlearn.nonlinear.verdict.edges import centred, edge_root, find_edges, to_a_lower_stair
from lsqlearn.nonlinear.verdict.runaways import Origin, has_run_away, is_on_a_plateau
from lsqlearn.nonlinear.verdict.stops import (
    MOST_ROUNDS,
    NEGLIGIBLE_RESIDUAL,
    beyond_a_stall,
    is_exact,
    onto_zero,
)

_LAST_CONVERGED = Status.NEAR_ENOUGH  # looking a member up takes as long as a call


class Verdict(Record):
    """A run with its final status, and what its standard errors need.

    ``root`` and ``null`` are those of `covariance_root`. ``edges`` has a column for each parameter
    that places a jump: how θ moves when that one moves by its standard error. ``note`` says how
    the start was come by, and ``rival`` is another θ that fits about as well.
    """

    run: Run
    root: Any
    null: Floats | None = None
    edges: Floats | None = None
    note: str = ""
    rival: Floats | None = None

    @property
    def converged(self) -> bool:
        return self.run.status <= _LAST_CONVERGED


def judge(
    objective: Objective,
    settings: Settings,
    run: Run,
    bounds: Floats,
    origin: Callable[[], Origin] | None = None,
) -> Verdict:
    n, m = len(run.theta), len(objective.y)
    root: Any = None
    if objective.y_size == 0 and run.iterations:
        run = onto_zero(objective, settings, run, bounds)
    if not isinstance(run.R, Sparse):
        root = np.empty((n, n))
        facts = run.log[-1, OFFSET], run.size, run.jacobian_error, objective.y_size, m
        if is_clear_minimum(int(run.status), *facts, run.theta, run.R, root):
            return Verdict(run, root)

    may_centre = True
    for _ in range(MOST_ROUNDS):
        run = beyond_a_stall(objective, settings, run, bounds)
        if run.status > Status.NEAR_ENOUGH:
            return Verdict(run, root)
        tolerance = rank_tolerance(m, run.jacobian_error)
        root, null = covariance_root(run.R, tolerance, np.ones(n, bool))
        if null is None and run.status <= Status.EXACT and isinstance(run.R, Sparse):
            return Verdict(run, root)  # its clear minimum
        edges = find_edges(objective, run, bounds, null, root.shape[1])
        moved = to_a_lower_stair(objective, settings, run, edges, bounds)
        if moved is None and may_centre and edges.is_off_centre(run.theta):
            moved, may_centre = centred(objective, settings, run, edges, bounds), False
        if moved is None:
            break
        run = moved
    else:
        return Verdict(run._replace(status=Status.ROUGH), root)

    jumps = None
    if edges.errors.any():
        root, null = covariance_root(run.R, tolerance, edges.errors == 0)
        jumps = edge_root(objective, run, bounds, root, edges.errors)
    if has_run_away(objective, run, root, null, origin() if origin else None):
        run = run._replace(status=Status.RUNAWAY)
    elif null is not None and is_on_a_plateau(objective, run, bounds, root.shape[1]):
        run = run._replace(status=Status.PLATEAU)
    return Verdict(run, root, null, jumps)


@kernel
def is_clear_minimum(
    status: int,
    offset: float,
    size: float,
    jacobian_error: float,
    y_size: float,
    m: int,
    theta: Floats,
    R: Floats,
    root: Floats,
) -> bool:
    """Whether the gradient has vanished, and J has full rank. It fills ``root`` with R⁻¹."""
    lengths = np.empty(len(theta))
    fill_lengths(R, lengths)
    if not independence(R, lengths, root) > rank_tolerance(m, jacobian_error):
        return False
    if status == Status.EXACT.value:
        return is_exact(size, y_size, theta, lengths)
    small = offset <= NEGLIGIBLE_OFFSET or size <= NEGLIGIBLE_RESIDUAL * y_size
    return status == Status.STATIONARY.value and small
