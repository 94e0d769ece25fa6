"""The careful end of a robust curve fit, by iteratively reweighted least squares.

Each round weights the rows by the loss, and runs the ordinary iteration on that weighted problem,
and the last is judged like any other fit. This takes what Newton's steps leave in doubt: ties and
exact fits, kinks, edges, long valleys and parameters that have no effect.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lsqlearn.core.losses import Loss
from lsqlearn.core.reweighting import Iterate, Point, Reweighted, history_of, move, reweight
from lsqlearn.core.scale import Scale, robust_scale, spent_rows
from lsqlearn.core.types import EPS, Floats
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.minimise import local_minimum
from lsqlearn.nonlinear.objective import Objective, Target, fill_jacobian, report
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.robust.starts import SCALES_PER_TOLERANCE
from lsqlearn.nonlinear.run import run_from
from lsqlearn.nonlinear.verdict.judge import Verdict

# A row of less weight is so far off that its rounding error could swamp the others.
LIGHTEST = 1e-6
# Rounds in a row that reach no minimum are given up after this many iterations in all.
MOST_UNFINISHED = 4000
# The verdict may move the fit, as to the middle of an edge, and it is then reweighted again.
MOST_VERDICTS = 3

Path = Sequence[Floats] | Floats


def robust_fields(curve: "WeightedCurve", loss: Loss, done: Reweighted) -> dict[str, Any]:
    last, m = done.last, len(curve.objective.y)
    weights, inliers = np.zeros(m), np.zeros(m, bool)
    weights[curve.used], inliers[curve.used] = last.w, done.inliers
    return {
        "cost": last.cost, "history": history_of(done.path), "settings": {"loss": loss.name},
        "scale": last.scale, "robust_weights": weights, "inliers": inliers,
    }  # fmt: skip


class WeightedCurve:
    """Fits of one objective with changing weights, which are given for the rows in use."""

    def __init__(self, objective: Objective, options: Options, bounds: Floats) -> None:
        self.objective, self.options, self.bounds = objective, options, bounds
        self.used = objective.used
        weighted = len(objective.root_weights) > 0
        self.root_weights = objective.root_weights if weighted else np.ones(len(objective.y))
        self.y, self.precision = objective.y[self.used], self.root_weights[self.used]
        self._settings, self._unfinished = options.settings, 0

    @cached_property
    def scale_of(self) -> Scale:
        return self.scale(self.options.scale)

    @cached_property
    def _rounding(self) -> float:
        return EPS * robust_scale(self.y * self.precision) + 1e-300

    def at(self, theta: Floats, noise: float = 0.0, error: float = 0.0) -> Point:
        """A row that had no weight may have become NaN unnoticed. It counts as very far off."""
        r = self.objective.residuals(theta)[self.used]
        if not math.isfinite(r.sum()):
            finite = np.isfinite(r)
            r = np.where(finite, r, np.abs(r[finite]).max(initial=1.0) / LIGHTEST)
        per_row = len(r) ** -0.5
        return Point(theta, r, 4 * (noise + error) * per_row, self._rounding + noise * per_row)

    def refit(self, point: Point, w: Floats) -> Point:
        if self._unfinished > MOST_UNFINISHED:  # the verdict will say what is wrong
            return point
        run = run_from(self.weighted(w, point), self._settings, point.theta, self.bounds)
        is_finished = run.status <= Status.NEAR_ENOUGH
        self._unfinished = 0 if is_finished else self._unfinished + run.iterations
        return self.at(run.theta, run.noise, run.jacobian_error * run.size)

    def weighted(self, w: Floats, point: Point | None = None) -> Objective:
        """Given the point, a very far row is drawn in and made heavier, so it pulls as before."""
        y, root_weights = self.objective.y, np.zeros(len(self.root_weights))
        if point and w.min() < LIGHTEST and (far := (w > 0) & (w < LIGHTEST)).any():
            h, y = np.empty(len(y)), y.copy()
            self.objective.function.values(point.theta, h)
            drawn_in = h[self.used] - point.r * (w / LIGHTEST) / self.precision
            y[self.used] = np.where(far & np.isfinite(drawn_in), drawn_in, self.y)
            w = np.where(far, LIGHTEST * np.isfinite(drawn_in), w)
        root_weights[self.used] = self.precision * np.sqrt(w)
        return self.objective.towards(Target(y, root_weights))

    def finish(
        self, loss: Loss, theta: Floats, meant: Floats, earlier: Path = ()
    ) -> tuple[Reweighted, Verdict]:
        """Reweight to the end, and judge the last weighted fit, until that leaves it in place."""
        options = self.options._replace(batch_size=None, learning_rate=None)
        tolerance = SCALES_PER_TOLERANCE * options.settings.tolerance
        rounds = options.settings.max_iterations
        path: list[Floats] = []
        for _ in range(MOST_VERDICTS):
            done = self._reweight(loss, theta, options.scale, tolerance, rounds, earlier)
            point, scale, w, _ = last = done.last
            if not w.any():
                at_rest = self._settings._replace(max_iterations=0)
                run = run_from(self.objective, at_rest, theta, self.bounds)
                return done, Verdict(run._replace(status=Status.PLATEAU), None, note=done.reason)
            verdict = local_minimum(
                self.weighted(w, point), options, point.theta, meant, self.bounds
            )
            theta, path, earlier = verdict.run.theta, [*path, *done.path], ()
            judged = self.at(
                theta, verdict.run.noise, verdict.run.jacobian_error * verdict.run.size
            )
            stays = scale == 0 or move(last, judged) <= max(1e3 * tolerance, 1e-6)
            if stays or not (done.converged and verdict.converged):
                break
        last = Iterate(judged, scale, *(loss.weigh(judged.r, scale) if scale else (w, 0.0)))
        path[-1] = last.row
        if verdict.converged and not (done.converged and stays):
            run = verdict.run._replace(status=Status.LIMIT, iterations=len(path) - 1)
            verdict = verdict._replace(run=run)
        return done._replace(last=last, path=path), verdict

    def scale(self, given: float | None) -> Scale:
        loss = self.options.loss
        spent = 0 if loss and loss.convex else spent_rows(len(self.y), self.bounds.shape[1])
        return Scale(self.y if self.objective.y_size else None, self.precision, given, spent=spent)

    def jacobian(self, theta: Floats) -> Floats:
        J = np.empty((len(theta), len(self.root_weights)))
        fill_jacobian(self.objective, theta, J)
        return np.nan_to_num(J.T[self.used], posinf=0.0, neginf=0.0)

    def _reweight(
        self,
        loss: Loss,
        theta: Floats,
        scale: float | None,
        tolerance: float,
        rounds: int,
        earlier: Path = (),
    ) -> Reweighted:
        self._unfinished = 0
        return reweight(
            self.refit, self.at(theta), loss, self.scale(scale), design=self.jacobian,
            tolerance=tolerance, max_iterations=rounds, earlier=earlier,
            report=lambda done: report(self.objective, done),
        )  # fmt: skip
