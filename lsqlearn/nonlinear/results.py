"""From a verdict to the fields of a ``Fit``: its reason, its history and its standard errors."""

import math
from functools import partial
from typing import Any

import numpy as np

import lsqlearn.nonlinear.iteration as it
from lsqlearn.core.history import History
from lsqlearn.core.inputs.bounds import unbounded
from lsqlearn.core.record import Record
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty, estimated_noise
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.objective import Objective
from lsqlearn.nonlinear.options import CONTROLS, Options
from lsqlearn.nonlinear.parameters import Parameters, is_inside
from lsqlearn.nonlinear.run import on_bound
from lsqlearn.nonlinear.steps.methods import METHODS
from lsqlearn.nonlinear.verdict.judge import Verdict

TITLES = dict(
    zip(
        METHODS.values(),
        ("gradient descent", "Newton", "Gauss-Newton", "Levenberg-Marquardt", "dogleg"),
        strict=True,
    )
)

# Only the unhappy ones count iterations: at the level of rounding, the count varies by processor.
REASONS = {
    Status.STATIONARY: "Converged: the gradient has vanished.",
    Status.EXACT: "Converged: the fit is exact, to rounding error.",
    Status.FLAT: "Converged: no step lowers the cost measurably.",
    Status.KINK: "Converged: no step lowers the cost, though the gradient has not vanished.",
    Status.NEAR_ENOUGH: (
        "Converged: the batches came within a quarter of a standard error of the minimum."
    ),
    Status.LIMIT: (
        "No minimum was reached in {iterations} iterations. Try"
        " a better p0, or raise max_iterations."
    ),
    Status.WALL: (
        "The fit is stuck at the edge of the region where the function is finite. Give bounds "
        "that keep it inside, or try another p0."
    ),
    Status.PLATEAU: (
        "The function does not respond to its parameters here, so there is no way downhill, and "
        "the data are left unexplained. Choose a p0 that puts the model near the data."
    ),
    Status.ROUGH: (
        "The function is too rough for its slopes to be measured, as if it held noise. Make it "
        "more precise: tighten the tolerances of any solver inside it, and centre x if it has "
        "huge terms that cancel."
    ),
    Status.RUNAWAY: (
        "The parameters are running away, and the cost has no minimum in that direction. The "
        "data may follow a simpler model, which this one reaches only in the limit. Fit that, or "
        "give bounds."
    ),
    Status.DIVERGED: "The descent diverged after {iterations} epochs. Lower learning_rate.",
}
MOST_NAMED = 20
ON_A_BOUND = "Converged: the projected gradient has vanished."


class Answer(Record):
    """A verdict, with the fields of a `Fit` that depend on the loss, for the free parameters."""

    verdict: Verdict
    fields: dict[str, Any]


def least_squares_answer(
    objective: Objective, options: Options, verdict: Verdict, absolute_sigma: bool
) -> Answer:
    run, root = verdict.run, verdict.root
    fields: dict[str, Any] = {
        "cost": run.size * run.size / 2,
        "history": History.when_read(partial(_columns_of, run.log, options.settings.method)),
    }
    if verdict.converged:
        edges = 0 if verdict.edges is None else verdict.edges.shape[1]
        dof: float = objective.rows - root.shape[1] - edges
        noise, dof = (1.0, math.inf) if absolute_sigma else (estimated_noise(run.size, dof), dof)
        jumps = None
        if verdict.edges is not None:
            noise = noise or 1e-150  # even exact data leave an edge free between two rows
            jumps = verdict.edges / noise
        if type(root) is np.ndarray:
            root = root if jumps is None else np.c_[root, jumps]
            fields["uncertainty"] = Uncertainty(root, noise, dof, verdict.null)
        else:
            fields["uncertainty"] = root.uncertainty(noise, dof, verdict.null, jumps)
    return Answer(verdict, fields)


def widened(fields: dict[str, Any], parameters: Parameters) -> dict[str, Any]:
    """The fields, with the fixed parameters put back in."""
    fields = dict(fields)
    fields["history"] = History.when_read(partial(_all_columns, fields["history"], parameters))
    if (found := fields.get("uncertainty")) is not None:
        fields["uncertainty"] = lambda: parameters.widen(found() if callable(found) else found)
    return fields


def _all_columns(history: History, parameters: Parameters) -> dict[str, Any]:
    columns = {name: history[name] for name in history.columns}
    for name in columns.keys() & {"params", "step"}:
        columns[name] = parameters.complete(columns[name], 0.0 if name == "step" else None)
    return columns


def reason_for(verdict: Verdict, parameters: Parameters) -> str:
    run = verdict.run
    reason = status_reason(run.status, run.iterations, run.theta, parameters)
    if verdict.null is verdict.edges is verdict.rival is None and not verdict.note:
        return reason
    names = parameters.free_names
    if verdict.converged and verdict.null is not None:
        reason += _remark("Not determined by the data", names, verdict.null.any(axis=1))
        if verdict.null.any(axis=1).sum() > MOST_NAMED:
            edges = 0 if verdict.edges is None else verdict.edges.shape[1]
            free = len(names) - verdict.root.shape[1] - edges
            about = "" if getattr(verdict.root, "is_anchored", True) else "about "
            reason += (
                f" The Jacobian leaves {about}{free:,} direction{'s' * (free > 1)} free, as it does"
                " for a map with no anchor (gauge freedom). Fix as many of these parameters."
            )
    if verdict.converged and verdict.edges is not None:
        reason += " An edge is known only to lie between rows, and its error allows for that."
    if verdict.note:
        reason += f" {verdict.note}"
    if verdict.rival is not None:
        rival = ", ".join(f"{n}={v:.4g}" for n, v in zip(names, verdict.rival, strict=True))
        reason += f" Another minimum fits about as well: {rival}."
    return reason


def status_reason(status: Status, iterations: int, theta: Floats, parameters: Parameters) -> str:
    reason, bounds = REASONS[status], parameters.bounds
    if "{" in reason:
        reason = reason.format(iterations=iterations)
    if parameters.limits is not unbounded(len(theta)) and not is_inside(theta, bounds):
        reason = ON_A_BOUND if status == Status.STATIONARY else reason
        reason += _remark("On a bound", parameters.free_names, on_bound(theta, bounds))
    return reason


def _remark(heading: str, names: tuple[str, ...], which: Any) -> str:
    found = np.flatnonzero(which)
    shown = found if len(found) <= MOST_NAMED else found[:5]
    more = f" and {len(found) - len(shown):,} more" * (len(shown) < len(found))
    return f" {heading}: {', '.join(names[j] for j in shown)}{more}." if len(found) else ""


def _columns_of(log: Floats, method: int | None) -> dict[str, Any]:
    params, step = np.hsplit(log[:, it.PARAMS :], 2)
    return {
        "params": params,
        "cost": log[:, it.COST],
        "offset": log[:, it.OFFSET],
        "step": step,
        "trial_cost": log[:, it.TRIAL_COST],
        "gain": log[:, it.GAIN],
        "accepted": log[:, it.ACCEPTED] == 1,
        CONTROLS[method][0]: log[:, it.CONTROL],
    }
