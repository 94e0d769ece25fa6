"""Ordinary and weighted least squares: the θ that minimises F = ½ Σ wᵢ(xᵢᵀθ − yᵢ)².

The design is centred and scaled, and solved by the normal equations if it is then well
conditioned, or else by QR. Refinement in doubled precision makes good what rounding cost.
direct/solve.py is that sequence. A large sparse X goes to cg/ instead.
"""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.bounds import by_name, has_bounds, limits_of, require_ordered, unbounded
from lsqlearn.core.inputs.checks import choice, number
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.record import Record
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.linalg.lapack import NARROW
from lsqlearn.linalg.scaling import unscaled_design
from lsqlearn.linear.cg.cgls import products_stay_sparse
from lsqlearn.linear.cg.conjugate_gradients import iterative_fit
from lsqlearn.linear.direct.constrained import constrained_fit, involves_last
from lsqlearn.linear.direct.equations import Equations, checked_equations
from lsqlearn.linear.direct.generalised import generalised_fit, hc3
from lsqlearn.linear.direct.solve import (
    WELL_CONDITIONED,
    factorise,
    refuse_collinear,
    require_enough_rows,
    solution,
    standard_factors,
    uncertainty,
)
from lsqlearn.linear.fixed import with_fixed

METHODS = ("auto", "normal", "qr", "svd", "cg")
_NAMES = {"normal": "the normal equations", "qr": "QR factorisation", "svd": "the SVD"}

# Past this condition number, the normal equations spoil the fourth digit of a standard error.
NORMAL_LIMIT = 1e6

# A factorisation is dense however sparse X is, so it is refused past this many columns.
MOST_SPARSE_COLUMNS = 5000

# Within these, in parameters and in multiplications, factorising a sparse X costs little.
CHEAP_COLUMNS, CHEAP_WORK = 500, 1e10

# A sparse problem that takes longer than this is worth an incomplete Cholesky factor.
DIAGONAL_ITERATIONS = 300


def ols(
    X: Any,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    intercept: bool = True,
    bounds: Any = None,
    equals: tuple[Any, ArrayLike] | None = None,
    fixed: Mapping[str, float] | None = None,
    missing: str = "raise",
    cov: str = "classical",
    method: str = "auto",
    standardise: bool = True,
    refine: bool = True,
    strict: bool = True,
) -> Fit:
    """Fit y ≈ Xθ by least squares. X has a row for each observation, and may be sparse.

    weights
        1/σᵢ², up to a common factor. A row of weight zero is left out.
    sigma, absolute_sigma
        The standard deviation of each y, or the covariance matrix of them all. Unless
        ``absolute_sigma``, only the ratios matter, and the level comes from the residuals.
    bounds, equals, fixed
        ``{"dose": (0, np.inf)}``, or ``(lower, upper)`` for all parameters, the intercept too.
        ``(C, d)`` asks that ``C @ params == d``, and ``{"dose": 2}`` holds a parameter.
    missing
        "drop" leaves out each row in which anything is missing, and ``fit.dropped`` lists them.
    cov
        "sandwich" gives standard errors (HC3) that hold however the noise differs between rows.
    method
        "auto", "normal", "qr", "svd" or "cg". Only "svd" takes collinear columns or too few
        rows, and then returns the slopes of least Euclidean norm.
    standardise, refine
        Turn both off to see the digits that the textbook form of a direct method loses.
    strict
        Raise `ConvergenceError` if conjugate gradients is used and does not converge.
    """
    choice(method, "method", METHODS)
    drop = choice(missing, "missing", ("raise", "drop")) == "drop"
    sandwich = choice(cov, "cov", ("classical", "sandwich")) == "sandwich"
    try:
        data = linear_data(X, y, weights, intercept, sparse=True, sigma=sigma, drop=drop)
    except ValueError as error:
        if drop or " is NaN (missing)" not in str(error):
            raise
        raise ValueError(f'{error} Or leave their rows out, with missing="drop".') from None
    if sandwich and (absolute_sigma or data.whiten is not None):
        raise ValueError(
            'cov="sandwich" takes the noise of each row from its residual, so it cannot go with '
            "absolute_sigma or a covariance matrix."
        )
    limits = equations = None
    if not (bounds is None and equals is None and fixed is None):
        limits, equations = _constraints(data.names, method, bounds, equals, fixed)
    options = method, standardise, refine, strict, bool(absolute_sigma), sandwich
    return _fit(LinearProblem(data, *options, limits, equations))


class LinearProblem(Record):
    """The checked arguments of `ols`. Its fit keeps them, to be solved again with a change.

    ``limits`` (2, n) are the bounds, and are equal for a parameter that is fixed.
    """

    data: LinearData
    method: str
    standardise: bool
    refine: bool
    strict: bool
    absolute_sigma: bool = False
    sandwich: bool = False
    limits: Floats | None = None
    equations: Equations | None = None

    def refit(
        self,
        *,
        y: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> Fit:
        data = self.data.changed(y, weights)
        limits = self.limits if fixed is None else _fixing(self.limits, fixed, data.names)
        return _fit(self._replace(data=data, limits=limits))

    def refit_many(self, Y: Floats) -> Floats | None:
        """The parameters for each row of Y. Unless there are bounds, they are linear in y."""
        data, limits = self.data, self.limits
        if limits is not None and has_bounds(limits):
            return None
        if (found := (fit := _solved(self)).uncertainty) is None:
            return None
        kept = slice(None) if data.kept is None else data.kept
        pulls = data.model.apply(data.X, found.root)
        if data.whiten is not None:
            from scipy.linalg import cho_solve

            pulls = cho_solve((data.whiten.of(data.kept).L.T, False), pulls)
        elif data.weights is not None:
            pulls *= data.weights[:, None]
        pulls = pulls @ found.root.T
        params = pulls.T @ Y[:, kept].T  # this way round, the sum below runs along the long side
        params += (fit.params - fit.predict()[kept] @ pulls)[:, None]
        return params.T


def _constraints(
    names: tuple[str, ...], method: str, bounds: Any, equals: Any, fixed: Any
) -> tuple[Floats, Equations | None]:
    if method != "auto" and not (bounds is None and equals is None):
        raise ValueError(f"method is {method!r}, but constraints have a method of their own.")
    limits = unbounded(len(names))
    if bounds is not None:
        require_ordered(limits := limits_of(bounds, names), names)
    equations = None if equals is None else checked_equations(equals, names)
    held = limits if fixed is None else _fixing(limits, fixed, names)
    if fixed is not None and bounds is not None:
        outside = (held[0] < limits[0]) | (held[0] > limits[1])
        if outside.any():
            raise ValueError(f"{names[outside.argmax()]} is fixed at a value outside its bounds.")
    return held, equations


def _fixing(limits: Floats | None, fixed: Mapping[str, float], names: tuple[str, ...]) -> Floats:
    limits = (unbounded(len(names)) if limits is None else limits).copy()
    for name, value in by_name(fixed, "fixed", names).items():
        limits[:, names.index(name)] = number(value, f"fixed[{name!r}]")
    return limits


def _fit(problem: LinearProblem) -> Fit:
    data, fit = problem.data, _solved(problem)
    if problem.absolute_sigma and (found := fit.uncertainty) is not None:
        fit.uncertainty = Uncertainty(found.root, 1.0, np.inf, found.null)
    if problem.sandwich:
        if fit.uncertainty is None:
            raise ValueError(f'This fit has no standard errors for cov="sandwich". {fit.reason}')
        residuals = fit.residuals if data.kept is None else fit.residuals[data.kept]
        fit.uncertainty = hc3(data, residuals, fit.uncertainty)
        fit.settings["cov"] = "sandwich"
    fit.likelihood = likelihood = fit.likelihood or Likelihood()
    likelihood.absolute, likelihood.whiten = problem.absolute_sigma, data.whiten
    fit.problem = problem
    return checked(fit, problem.strict)


def _solved(problem: LinearProblem) -> Fit:
    data, method = problem.data, problem.method
    limits, equations = problem.limits, problem.equations
    if data.whiten is not None:
        centred = limits is None or not involves_last(limits, equations)
        return generalised_fit(data, centred, lambda rows: _solved(problem._replace(data=rows)))
    if limits is not None:
        lower, upper = limits.tolist()
        if any(map(operator.eq, lower, upper)):
            return _with_fixed(problem, limits)
        if equations is not None or max(lower) > -np.inf or min(upper) < np.inf:
            return constrained_fit(data, limits, equations)
    sparse = not isinstance(data.X, np.ndarray)
    if method == "cg" or (method == "auto" and sparse and not _cheap_to_factorise(data)):
        return _iterative(data)
    return _direct(data, method, problem.standardise, problem.refine)


def _with_fixed(problem: LinearProblem, limits: Floats) -> Fit:
    held, names, equations = limits[0] == limits[1], problem.data.names, problem.equations
    fixed = {names[j]: float(limits[0, j]) for j in held.nonzero()[0].tolist()}
    if equations is not None:
        (C, d), values = equations, np.where(held, limits[0], 0.0)
        settled = ~C[:, ~held].any(axis=1)
        if not Equations(C[settled], d[settled]).hold_at(values):
            raise ValueError("The equations in equals contradict the fixed values.")
        equations = (
            None if settled.all() else Equations(C[~settled][:, ~held], (d - C @ values)[~settled])
        )
    rest: Any = {"limits": limits.compress(~held, axis=1), "equations": equations}
    return with_fixed(
        problem.data,
        fixed,
        lambda rows, _: _solved(problem._replace(data=rows, **rest)),
        "ols",
        {"method": problem.method},
    )


def _direct(data: LinearData, method: str, standardise: bool, refine: bool) -> Fit:
    if data.X.shape[1] > MOST_SPARSE_COLUMNS and not isinstance(data.X, np.ndarray):
        raise ValueError(
            f"X is sparse and has {data.X.shape[1]} columns, but method={method!r} builds a dense "
            f'factor and takes at most {MOST_SPARSE_COLUMNS}. Use method="cg", or X.toarray().'
        )
    if method != "svd":
        require_enough_rows(data)
    limit = WELL_CONDITIONED if method == "auto" else NORMAL_LIMIT if refine else np.inf
    design = unscaled_design(data.X, data.weights, data.intercept)
    factors = factorise(design, data.y, method, limit, bool(standardise))
    if method != "svd":
        refuse_collinear(design, factors, data.names)
    if method == "normal" and factors.method == "qr" and factors.condition > NORMAL_LIMIT:
        raise ValueError(
            f"X has a condition number of about {factors.condition:.0e}. The normal equations "
            'square it, which leaves too few digits. Use method="qr", or the default.'
        )
    found = solution(design, data.y, factors, refine)
    reason = f"Solved by {_NAMES[factors.method]}."
    if factors.null is not None:
        reason += (
            f" The rank is {found.rank} for {data.n} parameters, so of the many equally good fits "
            "this is the one whose slopes have least norm."
        )
    return data.fit(
        found.params,
        found.residuals,
        cost=found.cost,
        converged=True,
        reason=reason,
        method="ols",
        settings={"method": factors.method},
        history=History.of_one(found.params, found.cost),
        uncertainty=found.uncertainty,
    )


def _iterative(data: LinearData) -> Fit:
    """Where it costs little, a factorisation supplies the standard errors."""
    factorised = None
    if _cheap_to_factorise(data):
        require_enough_rows(data)
        factorised = standard_factors(data.X, data.y, data.weights, data.intercept)
        refuse_collinear(*factorised, data.names)
    if isinstance(data.X, np.ndarray) or not products_stay_sparse(data.X):
        fit = iterative_fit(data, factorised)
    else:
        fit = iterative_fit(data, factorised, max_iterations=DIAGONAL_ITERATIONS)
        if not fit.converged:
            fit = iterative_fit(data, factorised, "incomplete-cholesky")
    fit.method, fit.settings = "ols", {"method": "cg"} | fit.settings
    if factorised:
        design, factors = factorised
        r = fit.residuals if data.kept is None else fit.residuals[data.kept]
        fit.uncertainty = uncertainty(design, design.to_user(factors.root), design.length(r))
    return fit


def _cheap_to_factorise(data: LinearData) -> bool:
    return data.n <= NARROW or (data.n <= CHEAP_COLUMNS and data.m * data.n**2 <= CHEAP_WORK)
