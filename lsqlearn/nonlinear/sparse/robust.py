"""Robust losses for sparse problems, and for measurements that are whole rows of residuals.

The reweighting is that of any curve, but the start is not. A map is so easily bent that a wrong
measurement, once let in, is soon satisfied and never found out. One that is right but shut out is
lost too. So p0 is followed a little way at each of a ladder of scales, and the end of least cost
is finished.

With few rows to each parameter a fit can make n residuals vanish, so the scale passes over that
many.
"""

import math

import numpy as np

from lsqlearn.core.losses import Loss
from lsqlearn.core.reweighting import Iterate, Point
from lsqlearn.core.scale import Scale
from lsqlearn.core.types import Floats
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.minimise import local_minimum
from lsqlearn.nonlinear.objective import Objective
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.results import Answer
from lsqlearn.nonlinear.robust.reweighting import WeightedCurve, robust_fields
from lsqlearn.nonlinear.robust.starts import ROUGH_STEPS, ROUGHLY

GEMAN_MCCLURE = Loss("geman-mcclure")
# The first scales, as multiples of that of the residuals at p0. A later one must do better by the
# margin, in squared scales.
LADDER, MARGIN = (1 / 16, 1 / 64, 1.0), 0.5
STEPS_IN_A_ROUGH_ROUND, ROUGH_TOLERANCE = 2, 1e-3


class WeightedMeasurements(WeightedCurve):
    """A measurement is ``width`` residuals in a row. Each is judged by the length of them all."""

    def __init__(self, objective: Objective, options: Options, bounds: Floats, width: int) -> None:
        super().__init__(objective, options, bounds)
        self.measurement = (np.arange(len(objective.y)) // width)[self.used]
        self.width = width

    def at(self, theta: Floats, noise: float = 0.0, error: float = 0.0) -> Point:
        point = super().at(theta, noise, error)
        if self.width == 1:
            return point
        largest = np.abs(point.r).max() or 1.0
        squares = np.bincount(self.measurement, (point.r / largest) ** 2)
        return point._replace(r=largest * np.sqrt(squares)[self.measurement])

    def weighted(self, w: Floats, point: Point | None = None) -> Objective:
        return super().weighted(w, point if self.width == 1 else None)

    def scale(self, given: float | None) -> Scale:
        return Scale(None, self.precision, given, spent=self.bounds.shape[1])

    def best_start(self, start: Floats) -> Floats:
        settings, ends = self._settings, []
        steps = min(settings.max_iterations, STEPS_IN_A_ROUGH_ROUND)
        self._settings = settings._replace(max_iterations=steps, tolerance=ROUGH_TOLERANCE)
        scale_of, rounds = self.scale(None), min(settings.max_iterations, ROUGH_STEPS)
        first = scale_of(self.at(start).r)
        for rung in LADDER:
            held = self._reweight(GEMAN_MCCLURE, start, rung * first, ROUGHLY, ROUGH_STEPS // 2)
            freed = self._reweight(GEMAN_MCCLURE, held.last.point.theta, None, ROUGHLY, rounds)
            ends.append(self.at(freed.last.point.theta))
        self._settings = settings
        scale = min(max(scale_of(end.r), end.rounding) for end in ends)
        costs = np.array([GEMAN_MCCLURE.weigh(end.r / scale, 1.0)[1] for end in ends])
        return ends[np.argmax(costs <= np.nanmin(costs) + MARGIN)].theta

    def jacobian(self, theta: Floats) -> Floats:
        """Asked for only to see if enough rows vouch for an exact fit, as `scale` has seen to."""
        return np.ones((len(self.y), 1))


def sparse_robust_answer(
    objective: Objective, options: Options, start: Floats, bounds: Floats, absolute_sigma: bool
) -> Answer:
    loss = options.loss
    assert loss is not None
    if not np.isfinite(objective.residuals(start)).all():
        return Answer(local_minimum(objective, options, start, start, bounds), {})
    curve = WeightedMeasurements(objective, options, bounds, options.width)
    theta = start if loss.convex else curve.best_start(start)
    done, verdict = curve.finish(loss, theta, start)
    path = np.array(done.path)
    path[:, -2] /= curve.width
    done = done._replace(last=done.last._replace(cost=path.item(-1, -2)), path=path)
    if verdict.run.status == Status.NOT_FINITE:
        return Answer(verdict, {})
    fields = robust_fields(curve, loss, done)
    if verdict.converged:
        root = verdict.root
        dof = np.count_nonzero(done.last.w) - root.shape[1]
        noise = (1.0, math.inf) if absolute_sigma else (_noise(curve, loss, done.last, dof), dof)
        fields["uncertainty"] = root.uncertainty(*noise, verdict.null)
    return Answer(verdict, fields)


def _noise(curve: WeightedMeasurements, loss: Loss, last: Iterate, dof: int) -> float:
    """The s for which s²(JᵀWJ)⁻¹ is Huber's covariance, mean ψ²/(mean ψ′)² · (JᵀJ)⁻¹."""
    point, scale, w, _ = last
    if dof <= 0 or scale == 0:
        return math.inf if dof <= 0 else 0.0
    # Across a measurement's own direction, its score grows at the rate w.
    slopes = w + (loss.psi_slope(point.r, scale) - w) / curve.width
    squares = np.sum((w * point.r / scale) ** 2) / curve.width
    spare = dof * len(w) / np.count_nonzero(w)
    return scale * math.sqrt(squares / spare * w.mean()) / max(slopes.mean(), 0.1 * w.mean())
