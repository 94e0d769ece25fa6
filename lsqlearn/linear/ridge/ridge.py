"""Ridge regression: the θ that minimises F + (λ/2)‖θ‖², with the intercept left out of the penalty.

The penalty shrinks the fit most in the directions that the data determine least, trading a
little bias for a lot of variance.

That cost is the plain least-squares cost of X with the rows √λ·I added, and zeros added to y.
As in `ols`, its normal equations (XᵀX + λI)θ = Xᵀy are solved if they are well conditioned, and
otherwise it goes to QR, by `ridge_triangle`. With more columns than rows, θ = Xᵀα where
(XXᵀ + λI)α = y, and the same is done with Xᵀ, so that the work follows the smaller side. Many
penalties at once go through spectrum.py.
"""

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import choice, floats, number
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.types import EPS, Flags, Floats
from lsqlearn.core.vectors import add_columns, norm
from lsqlearn.linalg.design import Design, project_onto
from lsqlearn.linalg.householder import ridge_triangle
from lsqlearn.linalg.lapack import NARROW, row_ranges, wide_triangle
from lsqlearn.linalg.rank import Factorisation, echelon
from lsqlearn.linalg.scaling import unscaled_design
from lsqlearn.linalg.triangular import back_substitute, forward_substitute
from lsqlearn.linear.direct.normal_equations import by_normal_equations
from lsqlearn.linear.direct.qr import by_qr
from lsqlearn.linear.direct.refinement import refined
from lsqlearn.linear.direct.solve import AS_GOOD_AS_QR, WELL_CONDITIONED, triangle_for
from lsqlearn.linear.paths.cross_validation import (
    RULES,
    CrossValidation,
    FoldError,
    checked_folds,
    choose,
    held_out_error,
    k_fold,
)
from lsqlearn.linear.paths.path import Path, checked_lams, grid
from lsqlearn.linear.paths.penalised import Penalised, penalised, unpenalised
from lsqlearn.linear.ridge.spectrum import Spectrum, leave_one_out, ridge_slopes, spectrum

# Up to this condition number, a wide X needs no search for dependent rows.
CLEARLY_INDEPENDENT = 100.0

# So many Cholesky factors cost about what a spectrum does. The errors must be right to this share.
FEW_PENALTIES, ERROR_ACCURACY = 16, 1e-8

# The default path reaches this factor beyond the squares of the extreme singular values.
MARGIN = 1e3


def ridge(
    X: Any, y: ArrayLike, lam: float, *, weights: ArrayLike | None = None, intercept: bool = True
) -> Fit:
    """Minimise ½ Σ wᵢrᵢ² + (lam/2)·‖slopes‖². The penalty acts on X in the units given.

    ``lam`` is scikit-learn's ``alpha``. At 0 this is `ols`. Above 0 any X will do, with
    collinear columns or with more columns than rows.
    """
    lam = number(lam, "lam", at_least=0)
    if lam == 0:
        return unpenalised("ridge", X, y, weights, intercept)
    data = linear_data(X, y, weights, intercept, by_columns=True)
    design, params, residuals, how = _solve(data, lam)
    slopes = params[: data.X.shape[1]]
    root_penalty = lam**0.5 * norm(slopes)
    cost = design.cost(residuals) + root_penalty * root_penalty / 2
    return data.fit(
        params,
        residuals,
        cost=cost,
        converged=True,
        reason=f"Solved by {how}.",
        method="ridge",
        settings={"lam": lam},
        history=History.of_one(params, cost),
    )


def ridge_path(
    X: Any,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
) -> Path:
    """Ridge at each of ``lams``: by default 100 penalties, from almost no fit to almost `ols`."""
    data = linear_data(X, y, weights, intercept)
    problem = penalised(data)
    svd = spectrum(problem)
    lams = _default_lams(svd) if lams is None else checked_lams(lams)
    slopes, dof = svd.path(lams)
    return Path("ridge", lams, problem.params(slopes), data.names, data.intercept, dof, np.inf)


def ridge_cv(
    X: Any,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    folds: int | None = None,
    rule: str = "min",
    weights: ArrayLike | None = None,
    intercept: bool = True,
    seed: int = 0,
) -> CrossValidation:
    """Choose ridge's penalty by cross-validation, and fit all the rows with it.

    By default each row is left out in turn, which costs no more than one path. ``folds`` asks for
    k random parts instead. ``rule`` is "min" for the least error, or "one-se" for the largest
    penalty whose error is within a standard error of that.
    """
    choice(rule, "rule", RULES)
    data = linear_data(X, y, weights, intercept)
    parts = checked_folds(max(data.m, 2) if folds is None else folds, data.m)
    svd = cache(partial(spectrum, problem := penalised(data)))
    tried = _default_lams(svd()) if lams is None else checked_lams(lams)
    if folds is None:
        curve = leave_one_out(data, svd())
    else:
        error_of: FoldError = partial(held_out_error, data, problem, ridge_slopes)
        if problem.factors and len(tried) <= FEW_PENALTIES and data.n > NARROW:
            error_of = _by_cholesky(problem, problem.factors.triangle, error_of)
        curve = k_fold(problem, parts, seed, error_of)
    refit = partial(ridge, X, y, weights=weights, intercept=intercept)
    return choose(curve, tried, lams is None, rule, parts, problem.unit, refit)


def _by_cholesky(whole: Penalised, triangle: Floats, otherwise: FoldError) -> FoldError:
    """A fold's normal equations are those of all the rows, less its own."""
    from scipy.linalg.lapack import dpocon, dposv

    design, products, slopes = whole.design, triangle.T.dot(triangle), range(len(whole.columns))

    def error_of(test: Flags, lams: Floats) -> Floats:
        rows = design.weighted_rows(whole.response.y, test)
        rest, errors = products - rows.T.dot(rows), np.empty(len(lams))
        for k, lam in enumerate(lams):
            A = rest[:-1, :-1].copy()
            with np.errstate(over="ignore"):
                A[slopes, slopes] += (lam**0.5 / design.weight_unit**0.5 / design.spread) ** 2
            R, theta, failed = dposv(A.T, rest[-1, :-1], overwrite_a=True)
            errors[k] = norm(rows[:, :-1].dot(theta) - rows[:, -1]) ** 2
            # The products carry the rounding of those of all the rows, which θ must not feel.
            blur = 1.0 if failed else EPS * norm(theta) / max(dpocon(R, design.total)[0], EPS)
            if failed or not blur * design.total**0.5 <= ERROR_ACCURACY * errors[k] ** 0.5:
                return otherwise(test, lams)
        return errors

    return error_of


def _default_lams(svd: Spectrum) -> Floats:
    if len(svd.s) == 0:
        return grid(1.0, 1e-4)  # every penalty gives the same fit
    return grid(MARGIN * svd.lam_at(svd.s[0]), svd.lam_at(svd.s[-1]) / MARGIN)


def _solve(data: LinearData, lam: float) -> tuple[Design, Floats, Floats, str]:
    """The design, the user's parameters and residuals, and the method, for a positive penalty."""
    if data.n <= data.m:
        design = unscaled_design(floats(data.X, "X"), data.weights, data.intercept)
        root_lam = math.sqrt(lam) / math.sqrt(design.weight_unit)
        found = by_normal_equations(design, data.y, rescale=True, root_lam=root_lam)
        if found and (factors := found[1]).is_within(WELL_CONDITIONED):
            start = found[0].to_user(factors.theta)
            params, r, _ = refined(design, data.y, start, factors, root_lam)
            return design, params, r, "the normal equations"
    problem = penalised(data)
    design = problem.design
    if problem.factors is None or not problem.factors.is_clear:
        slopes = _by_rows(problem, lam)
        return design, problem.params(slopes), problem.residuals(slopes), "QR factorisation"
    roots = np.zeros(design.n)  # √λ, as each standard parameter feels it
    with np.errstate(over="ignore"):
        np.minimum(root_lam / design.spread, 1e300, out=roots[: len(design.spread)])
    factors = by_qr(design, _triangle(problem.factors.triangle.T, roots))
    # R may have come from the normal equations, so refinement allows for their rounding.
    factors.condition = max(factors.condition, AS_GOOD_AS_QR**2)
    params, r, _ = refined(design, data.y, problem.params(factors.theta), factors, root_lam)
    return design, params, r, "QR factorisation"


def _by_rows(problem: Penalised, lam: float) -> Floats:
    """Standard slopes, for a design that is wide or has dependent columns."""
    design, root_lam = problem.design, lam**0.5 / problem.design.root_weight
    columns, y, rounding, unit = problem.in_proportion(root_lam)
    root_lam = max(root_lam / unit, 1e-300)
    dual = _dual(columns, root_lam) if problem.factors is None and columns.size else None
    if dual is None:
        columns, y = echelon(columns, y, rounding)
        if columns.size == 0:
            return np.zeros(len(columns))
        rows = unscaled_design(columns, None, False)
        dual = by_qr(rows, _triangle(triangle_for(columns).T, np.full(rows.n, root_lam)))
    theta, alpha, pull = np.zeros(len(columns)), np.zeros(len(y)), np.empty(len(columns))
    for _ in range(2):  # the second pass corrects the first
        add_columns(step := y - root_lam * (root_lam * alpha), -1.0, theta, columns)
        forward_substitute(dual.triangle, step)
        back_substitute(dual.triangle, step)
        project_onto(columns, step, pull)
        theta, alpha = theta + pull, alpha + step
    return theta * (design.spread / unit)


def _dual(columns: Floats, root_lam: float) -> Factorisation | None:
    """Cholesky's factor of XXᵀ + λI, if one correction will make good what it loses."""
    rows, zeros = unscaled_design(columns, None, False), np.zeros(len(columns))
    found = by_normal_equations(rows, zeros, root_lam=root_lam)
    if not found or (dual := found[1]).condition == math.inf:
        return None
    condition = norm(dual.lengths) * norm(dual.root.ravel())
    return dual if condition <= CLEARLY_INDEPENDENT * rows.n else None


def _triangle(columns: Floats, root_lam: Floats) -> Floats:
    """`ridge_triangle`, or LAPACK's blocked form of it where that is faster."""
    n = len(root_lam)
    if n <= NARROW:
        triangle = np.empty((n, n + 1))
        ridge_triangle(np.ascontiguousarray(columns), root_lam, triangle)
        return triangle
    ranges = row_ranges(columns.shape[1], n, "ridge")
    return wide_triangle(root_lam, (columns[:, rows].T for rows in ranges))
