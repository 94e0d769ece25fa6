"""Whether a minimum is the one that was wanted, and whether another is better.

The verdict says that a point is a minimum. It may still be a poor one: a spike on one noisy row,
or a wave of the wrong frequency. But it may also be the smaller of two features, and meant.
"""

import math

import numpy as np

from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.objective import Objective, roles_in
from lsqlearn.nonlinear.run import on_bound
from lsqlearn.nonlinear.search.search import Search
from lsqlearn.nonlinear.symmetry import TURNS, spans
from lsqlearn.nonlinear.verdict.explained import (
    SIGNIFICANT,
    WELL_EXPLAINED,
    explains_the_data,
    row_orders,
)
from lsqlearn.nonlinear.verdict.judge import Verdict

# Minima whose χ² differ by less than this fit about as well, as at the 95% level with two
# parameters.
ABOUT_AS_WELL = 6.0
# A parameter has stayed near its start if the curve has moved by less than this many of its own
# size. For the centre of a peak, that is seven widths.
NEARBY = 5.0
# And the curve at p0 must be correlated with it: closely, to spare it even the search.
ALIKE, MUCH_ALIKE = 0.1, 0.5
# Residuals of more parameters than this, which all matter but move together, have a free gauge.
SEARCHABLE = 20

_FAILURES = {
    Status.RUNAWAY: "the parameters ran away",
    Status.PLATEAU: "a parameter had no effect",
}


def doubt_about(objective: Objective, end: Verdict, start: Floats, bounds: Floats) -> str:
    """Why an end is unsound, if it is."""
    run, roles = end.run, roles_in(objective, len(start))
    if not end.converged:
        return _FAILURES.get(run.status, "no minimum was reached")
    clear = end.null is None and run.status == Status.STATIONARY
    well = run.size <= WELL_EXPLAINED * objective.spread or objective.y_size == 0
    if (clear and well and True not in roles.phases.tolist()) or run.status == Status.EXACT:
        return ""
    if roles.linear.all():
        return ""
    if end.null is not None:
        is_map = objective.y_size == 0 and len(start) > SEARCHABLE and not run.is_level.any()
        return "" if is_map else "a parameter had no effect"
    if run.status == Status.FLAT and run.offset**2 * objective.rows > 1:
        return "the fit stalled"
    stopped = (roles.phases & on_bound(run.theta, bounds)).nonzero()[0].tolist()
    if any(spans(bounds, j, turn) for j in stopped for turn in TURNS[:2]):
        return "a phase was stopped by its bound"
    if well:
        return ""
    r, dof = objective.residuals(run.theta), objective.rows - len(start)
    sizes = run.first_size, objective.spread
    if explains_the_data(r, *sizes, dof, row_orders(objective.inputs())):
        return ""
    feature = Feature(objective, end, start, bounds)
    was_meant = feature.stands_alone() and feature.is_near_p0(MUCH_ALIKE)
    return "" if was_meant else "little was explained"


def is_better(
    objective: Objective, found: Verdict, first: Verdict, start: Floats, bounds: Floats
) -> bool:
    """A minimum that p0 led to gives way only to one that is better beyond doubt."""
    if not first.run.size < math.inf:
        return found.run.size < math.inf
    fall = excess(objective, first, found)
    if found.converged != first.converged:
        return fall > (-ABOUT_AS_WELL if found.converged else SIGNIFICANT)
    if not first.converged or first.null is not None:
        return fall > 1e-6
    feature = Feature(objective, first, start, bounds)
    return fall > SIGNIFICANT and not (feature.outlasts(found) and feature.is_near_p0(ALIKE))


def excess(objective: Objective, one: Verdict, best: Verdict) -> float:
    """How much greater χ² is for one than for the best, by the noise that the best leaves."""
    a, b, dof = one.run, best.run, max(objective.rows - len(best.run.theta), 1)
    least = np.float64(max(b.size, 1e-10 * objective.spread, 8 * min(a.noise, b.noise), 1e-300))
    return float(dof * ((a.size - b.size) / least) * ((a.size + b.size) / least))


class Feature:
    """The part of a fitted curve that departs from its median: a peak, a wave or a step."""

    def __init__(self, objective: Objective, end: Verdict, start: Floats, bounds: Floats) -> None:
        self._objective, self._run, self._start, self._bounds = objective, end.run, start, bounds
        curve = self._departure(end.run.theta)
        self._size = np.float64(norm(curve))
        self._shape = curve / self._size

    def stands_alone(self) -> bool:
        """Whether it is clear of the noise, and fits well where it stands."""
        r, shape = self._objective.residuals(self._run.theta) / self._size, self._shape
        orders = row_orders(self._objective.inputs())
        if len(r) < 2:
            return False
        noise = min(np.median(np.abs(np.diff(r[order]))) for order in orders)
        return bool(SIGNIFICANT * noise**2 < 1 and np.sum((shape * r) ** 2) < np.sum(shape**4) / 4)

    def outlasts(self, other: Verdict) -> bool:
        """Whether it is still there in what another fit leaves, and so was no echo of that one."""
        left = self._objective.residuals(other.run.theta)
        held = -(left @ self._shape)
        noise = norm(left + held * self._shape) / self._objective.rows**0.5
        return bool(held > max(self._size / 2, SIGNIFICANT**0.5 * noise))

    def travel(self) -> Floats:
        """How far each parameter has come from p0, by how many of its own size that moves it."""
        return np.abs(self._run.theta - self._start) * self._run.lengths / self._size

    def is_near_p0(self, correlation: float) -> bool:
        """Amplitudes may have been far off, but a dip is not the peak that was asked for."""
        run, start = self._run, self._start
        asked = self._departure(np.where(np.isnan(start), run.theta, start))
        if self._shape @ asked < correlation * norm(asked):
            return False
        far = self.travel() > NEARBY
        return not far.any() or bool(Search(self._objective, start, self._bounds).linear[far].all())

    def _departure(self, theta: Floats) -> Floats:
        curve = np.empty((1, len(self._objective.y)))
        self._objective.function.values(theta, curve[0])
        curve -= np.median(curve[0, self._objective.used])
        self._objective.weigh(curve)
        return curve[0]
