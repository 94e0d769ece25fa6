"""Robust linear regression by iteratively reweighted least squares.

The iteration is core/reweighting.py, and each of its steps is a `WeightedFit`. This file chooses
where it starts, and takes its answer back to the user's units.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import choice, count, finite, flat, in_order, number
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.losses import Loss
from lsqlearn.core.record import Record
from lsqlearn.core.reweighting import NEGLIGIBLE, PLAIN_STEPS, STOPPED, Iterate, Point
from lsqlearn.core.sandwich import robust_uncertainty
from lsqlearn.core.scale import Scale, floor_of, robust_scale, spent_rows
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.core.unequal_spread import GROUP_ROUNDS, NOISIER_GROUPS, relative_noise
from lsqlearn.linalg.design import SHARE
from lsqlearn.linalg.scaling import refuse_overflow
from lsqlearn.linear.direct.factorise import factorise, refuse_collinear, require_enough_rows
from lsqlearn.linear.direct.refinement import refined
from lsqlearn.linear.direct.solve import standard_factors
from lsqlearn.linear.fixed import with_fixed
from lsqlearn.robust.irls.at_once import (
    BASIS,
    FEW_ENTRIES,
    JUDGED,
    RESIDUALS,
    WEIGHTS,
    irls_at_once,
)
from lsqlearn.robust.irls.s_estimator import MM_TUNING, guarded_huber, mm_estimate, two_valued
from lsqlearn.robust.irls.weighted_fit import WeightedFit
from lsqlearn.robust.medians import cut_off, median_design, median_response

_NO_WEIGHTS = np.empty(0)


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
        fit = self._with_fixed(self.fixed) if self.fixed else _at_once(self) or _general(self)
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
            return _general(self._replace(data=rest, start=start))

        if fixed.keys() >= set(self.data.names):
            raise ValueError("fixed holds every parameter, which leaves irls nothing to fit.")
        return with_fixed(self.data, fixed, solve, "irls", self.settings)

    @property
    def settings(self) -> dict[str, Any]:
        return {"loss": self.loss.name, "tuning": self.loss.tuning, "cov": self.cov}


def _at_once(problem: IrlsProblem) -> Fit | None:
    """The fit, if it starts from least squares and one kernel can finish it."""
    data, loss, start = problem.data, problem.loss, problem.start
    m, n = len(data.y), len(data.model.names)
    is_plain = n < m and m * n <= FEW_ENTRIES and type(start) is str and start != "robust"
    if loss.code is None or not is_plain or floor_of(data.y) is not None:
        return None
    path = np.empty((min(problem.max_iterations, PLAIN_STEPS) + 1, n + 2))
    rows, inliers, root = np.empty((BASIS + n, m)), np.empty(m, bool), np.empty((n, n))
    weights = _NO_WEIGHTS if data.weights is None else data.weights
    rules = problem.scale or 0.0, 0 if loss.convex else spent_rows(m, n), problem.tolerance
    steps = irls_at_once(
        data.X, data.y, weights, loss.code, loss.tuning, *rules, path, rows, inliers, root
    )
    if not steps:
        return None
    theta, cost, scale = path[steps - 1, :n], path.item(steps - 1, n), path.item(steps - 1, n + 1)
    return data.fit(
        theta.copy(),
        rows[RESIDUALS],
        cost=cost,
        scale=scale,
        converged=True,
        reason=STOPPED.format(steps - 1),
        method="irls",
        settings=problem.settings,
        history=History.when_read(partial(_columns_of, path[:steps])),
        inliers=inliers,
        robust_weights=rows[WEIGHTS].copy(),
        uncertainty=partial(_uncertainty_at_once, problem, theta, scale, rows, root),
    )


def _columns_of(path: Floats) -> dict[str, Floats]:
    return {"params": path[:, :-2], "cost": path[:, -2], "scale": path[:, -1]}


def _uncertainty_at_once(
    problem: IrlsProblem, theta: Floats, scale: float, rows: Floats, root: Floats
) -> Uncertainty:
    last = Iterate(Point(theta, rows[JUDGED], 0.0, 0.0), scale, rows[WEIGHTS], 0.0)
    return robust_uncertainty(rows[BASIS:].T, root, None, last, problem.loss, cov=problem.cov)


@np.errstate(all="ignore")  # a wild row may overflow on its way to a weight of zero
def _general(problem: IrlsProblem) -> Fit:
    data, loss = problem.data, problem.loss
    fitter, theta, regrouped = _set_out(problem)
    response = fitter.response
    unit = response.unit * fitter.design.weight_unit**0.5  # of weighted residuals and the scale
    given = problem.scale and max(problem.scale / unit, 1e-300)
    spent = 0 if loss.convex else spent_rows(data.m, data.n)
    scale_of = Scale(data.y, fitter.precision, given, response.unit, spent)
    done, table = fitter.iterate(theta, scale_of, problem.tolerance, problem.max_iterations)
    last, path = done.last, response.to_user(table[:, :-2])
    residuals = last.point.r / fitter.precision * response.unit
    if last.scale == 0:  # exact data deserve parameters that are right to the last digit
        on_fit = fitter.weighted(last.w)
        path[-1], residuals = refined(on_fit, data.y, path[-1], factorise(on_fit))
    refuse_overflow(path[-1])
    history = History(params=path, cost=table[:, -2] * unit * unit, scale=table[:, -1] * unit)
    return data.fit(
        path[-1].copy(),
        residuals,
        cost=last.cost * unit * unit,
        scale=last.scale * unit,
        converged=done.converged,
        reason=done.reason + NOISIER_GROUPS * regrouped,
        method="irls",
        settings=problem.settings,
        history=history,
        inliers=done.inliers,
        robust_weights=last.w.copy(),
        uncertainty=partial(_uncertainty, fitter, last, unit, problem.cov),
    )


def _set_out(problem: IrlsProblem) -> tuple[WeightedFit, Floats, bool]:
    """The data in standard form, the start, and whether noisier groups were given less weight."""
    data, loss, start = problem.data, problem.loss, problem.start
    X = data.X.copy() if data.X.size <= SHARE else data.X  # the standard errors read it later
    require_enough_rows(data)
    design, least_squares = standard_factors(X, data.y, data.weights, data.intercept)
    refuse_collinear(design, least_squares, data.names)
    if isinstance(start, str) and start == "least-squares":
        response = median_response(design, data.y)
        least_squares.theta[-1] -= response.level
        return WeightedFit(response, loss), least_squares.theta / response.unit, False

    # Any other start may reject a wild row of X, which must then not have set the centre.
    medians = median_design(X, data.intercept)
    design.centre, design.spread = medians.centre, medians.spread
    fitter = WeightedFit(median_response(design, data.y), loss)
    if not isinstance(start, str):
        return fitter, fitter.response.to_standard(start), False
    theta, rounds = _robust_start(fitter, data.y), 0
    while rounds < GROUP_ROUNDS and problem.scale is None and floor_of(data.y) is None:
        _, r, _, rounding = fitter.at(theta)
        if (noise := robust_scale(r, data.n)) <= NEGLIGIBLE * rounding:
            break
        if (multiples := relative_noise(X, r, noise)) is None:
            break
        fitter = WeightedFit(fitter.response._replace(design=fitter.weighted(multiples**-2)), loss)
        theta, rounds = _robust_start(fitter, data.y), rounds + 1
    return fitter, theta, rounds > 0


def _robust_start(fitter: WeightedFit, y: Floats) -> Floats:
    (columns, response), dummies = map(cut_off, fitter.rows()), np.ones(fitter.design.n, bool)
    dummies[: len(fitter.design.centre)] = two_valued(fitter.design.X.T)
    theta = mm_estimate(columns, response, dummies)
    if (floor := floor_of(y)) is not None:
        point = fitter.at(theta)
        reach = MM_TUNING * robust_scale(point.r) + NEGLIGIBLE * point.rounding
        if np.median(np.abs(point.r[floor])) <= reach:  # a flat fit along it has the least scale
            return guarded_huber(columns, response)
    return theta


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
    basis = factors.root.T.dot((fitter.small_rows or fitter.rows())[0]).T
    root = design.to_user(factors.root) / design.weight_unit**0.5
    found = robust_uncertainty(basis, root, factors.null, last, fitter.loss, cov=cov)
    return Uncertainty(found.root, found.noise * unit, found.dof, found.null, found.param_dof)
