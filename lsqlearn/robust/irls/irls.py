"""Robust linear regression by iteratively reweighted least squares.

The usual fit is one kernel, in at_once.py. Where that gives up, core/reweighting.py takes the same
steps from Python, each a `WeightedFit`, and looks into ties, cycles and exact fits on the way.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import choice, count, finite, flat, in_order, number
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.losses import OWN, Loss
from lsqlearn.core.progress import Progress
from lsqlearn.core.record import Record
from lsqlearn.core.reweighting import PLAIN_STEPS, STOPPED, Iterate, Point, history_of, reweight
from lsqlearn.core.sandwich import robust_uncertainty
from lsqlearn.core.scale import Scale, floor_of, spent_rows
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.core.unequal_spread import NOISIER_GROUPS
from lsqlearn.linalg.design import SHARE
from lsqlearn.linalg.scaling import refuse_overflow
from lsqlearn.linear.direct.refinement import refined
from lsqlearn.linear.direct.solve import (
    factorise,
    refuse_collinear,
    require_enough_rows,
    standard_factors,
)
from lsqlearn.linear.fixed import with_fixed
from lsqlearn.robust.irls.at_once import irls_at_once
from lsqlearn.robust.irls.s_estimator import robust_start
from lsqlearn.robust.irls.weighted_fit import FEW_COLUMNS, WeightedFit
from lsqlearn.robust.medians import ROUGH_ROWS, median_design, median_response, weighted_columns

# One kernel takes an X of up to so many entries. It is copied, and Ctrl-C waits for all the steps.
MOST_ENTRIES = 2**20
_NONE = np.empty(0)


def irls(
    X: Any,
    y: ArrayLike,
    *,
    loss: str | Loss | Callable[[Floats], ArrayLike] = "huber",
    weights: ArrayLike | None = None,
    intercept: bool = True,
    scale: float | None = None,
    start: str | ArrayLike | None = None,
    cov: str = "sandwich",
    max_iterations: int = 2000,
    tolerance: float = 1e-9,
    strict: bool = True,
) -> Fit:
    """Fit y ≈ Xθ by minimising Σρ(rᵢ), where the loss ρ grows more slowly than a square.

    loss
        "huber", "cauchy", "tukey", "geman-mcclure", a `Loss` with another tuning constant, or
        your own function ρ(u) of an array of residuals in scales.
    weights
        1/σᵢ², up to a common factor, as in `ols`. The loss then judges √wᵢ·rᵢ.
    scale
        The noise level, if it is known. By default it is median|r|/0.6745, at each iteration.
    start
        "least-squares", "robust", or parameters. The default is least squares for Huber's loss,
        which has one minimum, and a robust start, the MM-estimate, for the others.
    cov
        "sandwich", or "classical" if the noise is known to be the same at every x.
    tolerance
        Stop when a step would move the fitted values by less than this many scales.
    strict
        Raise `ConvergenceError` if the fit does not converge.

    ``history`` has the columns ``params``, ``cost`` and ``scale``.
    """
    loss = Loss(loss)
    choice(cov, "cov", ("sandwich", "classical"))
    max_iterations = count(max_iterations, "max_iterations", at_least=0)
    tolerance = number(tolerance, "tolerance", at_least=0)
    data = linear_data(X, y, weights, intercept)
    scale = None if scale is None else number(scale, "scale", above=0, unit=data.y_unit)
    start = _checked_start(start, loss, data)
    return IrlsProblem(data, loss, start, scale, cov, max_iterations, tolerance, strict).solve()


class IrlsProblem(Record):
    """The checked arguments of `irls`. Its fit keeps them, to be solved again with a change."""

    data: LinearData
    loss: Loss
    start: str | Floats = "robust"
    scale: float | None = None
    cov: str = "sandwich"
    max_iterations: int = 2000
    tolerance: float = 1e-9
    strict: bool = True
    fixed: Mapping[str, float] | None = None

    def solve(self) -> Fit:
        fit = self._with_fixed(self.fixed) if self.fixed else _solved(self)
        fit.problem = self
        return checked(fit, self.strict)

    def refit(
        self,
        *,
        y: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> Fit:
        held = {**(self.fixed or {}), **(fixed or {})}
        return self._replace(data=self.data.changed(y, weights), fixed=held).solve()

    def _with_fixed(self, fixed: Mapping[str, float]) -> Fit:
        def solve(rest: LinearData, free: Flags) -> Fit:
            start = self.start if isinstance(self.start, str) else self.start[free]
            return _solved(self._replace(data=rest, start=start))

        if fixed.keys() >= set(self.data.names):
            raise ValueError("fixed holds every parameter, which leaves irls nothing to fit.")
        return with_fixed(self.data, fixed, solve, "irls", self.settings)

    @property
    def settings(self) -> dict[str, Any]:
        return {"loss": self.loss.name, "tuning": self.loss.tuning, "cov": self.cov}


def _solved(problem: IrlsProblem) -> Fit:
    data, start, weights = problem.data, problem.start, problem.data.weights
    if isinstance(start, str):
        start, weights = (
            robust_start(data, may_regroup=problem.scale is None)
            if start == "robust"
            else (_NONE, weights)
        )
    spent = 0 if problem.loss.convex else spent_rows(data.m, data.n)
    arguments = problem, start, weights, spent
    params, residuals, fields = _compiled(*arguments) or _step_by_step(*arguments)
    if weights is not data.weights:
        fields["reason"] += NOISIER_GROUPS
    return data.fit(params, residuals, method="irls", settings=problem.settings, **fields)


def _compiled(
    problem: IrlsProblem, start: Floats, weights: Floats | None, spent: int
) -> tuple[Floats, Floats, dict[str, Any]] | None:
    data, loss = problem.data, problem.loss
    m, n = data.m, data.n
    is_modest = n < m and m * n <= MOST_ENTRIES and n <= FEW_COLUMNS
    if loss.code == OWN or not is_modest or floor_of(data.y) is not None:
        return None
    path = np.empty((min(problem.max_iterations, PLAIN_STEPS) + 1, n + 2))
    out: Any = np.empty((3, m)), np.empty(m, bool), np.empty((n, m)), np.empty((n, n))
    given = data.X, data.y, _NONE if weights is None else weights, start, loss.code, loss.tuning
    rules = problem.scale or 0.0, spent, problem.tolerance
    if not (count := irls_at_once(*given, *rules, path, *out)):
        return None
    (rows, inliers, basis, root), theta = out, path[count - 1, :n]
    cost, scale = path.item(count - 1, n), path.item(count - 1, n + 1)
    last = Iterate(Point(theta, rows[1], 0.0, 0.0), scale, rows[2], cost)
    errors = partial(robust_uncertainty, basis.T, root, None, last, loss, cov=problem.cov)
    return theta.copy(), rows[0], {
        "cost": cost, "scale": scale, "converged": True, "reason": STOPPED.format(count - 1),
        "history": history_of(path[:count]), "inliers": inliers, "robust_weights": last.w.copy(),
        "uncertainty": errors,
    }  # fmt: skip


@np.errstate(all="ignore")  # a wild row may overflow on its way to a weight of zero
def _step_by_step(
    problem: IrlsProblem, start: Floats, weights: Floats | None, spent: int
) -> tuple[Floats, Floats, dict[str, Any]]:
    data = problem.data
    X = data.X.copy() if data.X.size <= SHARE else data.X  # the standard errors read it later
    require_enough_rows(data)
    design, least_squares = standard_factors(X, data.y, weights, data.intercept)
    refuse_collinear(design, least_squares, data.names)
    if len(start):  # it may reject a wild row of X, which must then not have set the centre
        medians = median_design(X, data.intercept, most_rows=ROUGH_ROWS)
        design.centre, design.spread = medians.centre, medians.spread
    response = median_response(design, data.y)
    least_squares.theta[-1] -= response.level
    theta = response.to_standard(start) if len(start) else least_squares.theta / response.unit

    fitter = WeightedFit(response, problem.loss)
    unit = response.unit * design.weight_unit**0.5  # of weighted residuals and the scale
    given = problem.scale and max(problem.scale / unit, 1e-300)
    scale_of = Scale(data.y, fitter.precision, given, response.unit, spent)
    with Progress("irls") as progress:
        done = reweight(
            fitter.refit, fitter.at(theta), problem.loss, scale_of,
            design=lambda _: design.matrix(), tolerance=problem.tolerance,
            max_iterations=problem.max_iterations, leap=fitter.newton_step, report=progress.update,
        )  # fmt: skip
    last, path = done.last, np.array(done.path)
    path[:, :-2] = response.to_user(path[:, :-2])
    path[:, -2:] *= unit
    path[:, -2] *= unit
    params, residuals = path[-1, :-2].copy(), last.point.r / fitter.precision * response.unit
    if last.scale == 0:  # exact data deserve parameters that are right to the last digit
        on_fit = fitter.weighted(last.w)
        params, residuals, _ = refined(on_fit, data.y, params, factorise(on_fit))
        path[-1, :-2] = params
    refuse_overflow(params)
    return params, residuals, {
        "cost": path.item(-1, -2), "scale": path.item(-1, -1), "converged": done.converged,
        "reason": done.reason, "history": history_of(path), "inliers": done.inliers,
        "robust_weights": last.w.copy(),
        "uncertainty": partial(_uncertainty, fitter, last, unit, problem.cov),
    }  # fmt: skip


def _checked_start(start: Any, loss: Loss, data: LinearData) -> str | Floats:
    if start is None:
        return "least-squares" if loss.convex else "robust"
    if isinstance(start, str):
        return choice(start, "start", ("least-squares", "robust"))
    params = flat(finite(in_order(start, data.names, "start"), "start"), "start")
    if len(params) != data.n:
        raise ValueError(
            f"start has length {len(params)}, but the fit has {data.n} parameters: a slope for "
            f"each column of X{', then the intercept' * data.intercept}."
        )
    return params.copy()


@np.errstate(all="ignore")
def _uncertainty(fitter: WeightedFit, last: Iterate, unit: float, cov: str) -> Uncertainty:
    design, (theta, r, _, rounding) = fitter.design, last.point
    if design.X.size > SHARE:
        allowed = 1e-6 * (np.abs(r) + last.scale) + 1e6 * rounding
        if (np.abs(fitter.at(theta).r - r) > allowed).any():
            raise ValueError(
                "X has changed since it was fitted, and it was too large to copy. Read the "
                "standard errors before you change it."
            )
    factors = factorise(fitter.weighted(last.w))
    basis = factors.root.T.dot((fitter.small_rows or weighted_columns(fitter.response))[0]).T
    root = design.to_user(factors.root) / design.weight_unit**0.5
    found = robust_uncertainty(basis, root, factors.null, last, fitter.loss, cov=cov)
    return Uncertainty(found.root, found.noise * unit, found.dof, found.null, found.param_dof)
