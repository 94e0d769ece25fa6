"""Ridge regression: the θ that minimises F + (λ/2)‖θ‖², with the intercept left out of the penalty.

The penalty shrinks the fit most in the directions that the data determine least, trading a
little bias for a lot of variance.

That cost is the plain least-squares cost of X with the rows √λ·I added, and zeros added to y.
Those rows are a triangle already, so `ridge_triangle` reflects X into them, and XᵀX is never
formed. With more columns than rows, θ = Xᵀα where (XXᵀ + λI)α = y, and the same is done with Xᵀ,
so that the work follows the smaller side. Many penalties at once go through spectrum.py.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import choice, number
from lsqlearn.core.linear_data import linear_data
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import norm
from lsqlearn.linalg.householder import ridge_triangle, solve_triangle
from lsqlearn.linalg.lapack import NARROW, row_ranges, wide_triangle
from lsqlearn.linalg.rank import clearly_full_rank, echelon
from lsqlearn.linalg.triangular import back_substitute, forward_substitute, inverse_of_triangle
from lsqlearn.linear.direct.qr import by_qr
from lsqlearn.linear.direct.refinement import MOST_CORRECTIONS, residuals_and_gradient
from lsqlearn.linear.ols import ols
from lsqlearn.linear.paths.cross_validation import (
    RULES,
    CrossValidation,
    checked_folds,
    choose,
    k_fold,
)
from lsqlearn.linear.paths.path import Path, checked_lams, grid
from lsqlearn.linear.paths.penalised import Penalised, penalised
from lsqlearn.linear.ridge.spectrum import Spectrum, leave_one_out, ridge_slopes, spectrum

# Up to this condition number, a wide X needs no search for dependent rows.
CLEARLY_INDEPENDENT = 100.0

# A correction below this share of every parameter is the last.
SETTLED = 1e3 * EPS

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
        plain = ols(X, y, weights=weights, intercept=intercept)
        return replace(plain, method="ridge", settings={"lam": lam})
    data = linear_data(X, y, weights, intercept)
    problem = penalised(data.X, data.y, data.weights, data.intercept)
    params = _solve(problem, data.y, lam)
    slopes = params[: data.X.shape[1]]
    residuals = problem.residuals(slopes / problem.unit * problem.design.spread)
    root_penalty = lam**0.5 * norm(slopes)
    cost = problem.design.cost(residuals) + root_penalty * root_penalty / 2
    return data.fit(
        params,
        residuals,
        cost=cost,
        converged=True,
        reason="Solved by QR factorisation.",
        method="ridge",
        settings={"lam": lam},
        history=History(params=[params], cost=[cost]),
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
    problem = penalised(data.X, data.y, data.weights, data.intercept)
    svd = spectrum(problem)
    lams = _default_lams(svd) if lams is None else checked_lams(lams)
    params, dof = problem.params(svd.slopes(lams)), svd.kept(lams).sum(axis=1)
    return Path("ridge", lams, params, data.names, data.intercept, dof, np.inf)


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
    problem = penalised(data.X, data.y, data.weights, data.intercept)
    svd = spectrum(problem)
    if folds is None:
        curve = leave_one_out(data, svd)
    else:
        curve = k_fold(data, problem, parts, seed, ridge_slopes)
    return choose(
        curve,
        _default_lams(svd) if lams is None else checked_lams(lams),
        lambda lam: ridge(X, y, lam, weights=weights, intercept=intercept),
        extend=lams is None,
        rule=rule,
        folds=parts,
        unit=problem.unit,
    )


def _default_lams(svd: Spectrum) -> Floats:
    if len(svd.s) == 0:
        return grid(1.0, 1e-4)  # every penalty gives the same fit
    return grid(MARGIN * svd.lam_at(svd.s.max()), svd.lam_at(svd.s.min()) / MARGIN)


def _solve(problem: Penalised, y: Floats, lam: float) -> Floats:
    """The parameters in the user's units, given their y and a positive penalty."""
    triangle = problem.triangle
    if triangle is not None and clearly_full_rank(problem.design, by_qr(triangle)):
        return _by_columns(problem, triangle, y, lam)
    return problem.params(_by_rows(problem, lam))


def _by_columns(problem: Penalised, triangle: Floats, y: Floats, lam: float) -> Floats:
    """From the triangle of a design of full rank, refined with residuals in doubled precision."""
    design, width = problem.design, len(problem.design.spread)
    root_lam = np.zeros(design.n)
    with np.errstate(over="ignore"):
        root_lam[:width] = np.minimum(lam**0.5 / design.weight_unit**0.5 / design.spread, 1e300)
    R = _triangle(triangle.T, root_lam)
    theta = np.empty(design.n)
    solve_triangle(R, theta)
    params, previous = problem.params(theta[:width]), np.inf
    for _ in range(MOST_CORRECTIONS):
        with np.errstate(all="ignore"):
            _, step = residuals_and_gradient(design, y, params, None, 1 / problem.unit)
            step += root_lam * (root_lam * (params / problem.unit * design.units))
            forward_substitute(R, step)
            size = norm(step)
            back_substitute(R, step)
            correction = design.to_user(step * problem.unit)
        if not size < previous:
            break
        params = params - correction
        if size > previous / 2 or (np.abs(correction) <= SETTLED * np.abs(params)).all():
            break
        previous = size
    return params


def _by_rows(problem: Penalised, lam: float) -> Floats:
    """Standard slopes, for a design that is wide or has dependent columns."""
    design, root_lam = problem.design, lam**0.5 / problem.design.root_weight
    columns, y, rounding, unit = problem.in_proportion(root_lam)
    root_lam = max(root_lam / unit, 1e-300)
    R = None
    if problem.triangle is None:
        R = _dual_triangle(columns, root_lam)
    if R is None or not _well_conditioned(R):
        columns, y = echelon(columns, y, rounding)
        R = _dual_triangle(columns, root_lam)
    theta, alpha = np.zeros(len(columns)), np.zeros(len(y))
    for _ in range(2):  # the second pass corrects the first
        step = y - theta @ columns - root_lam * (root_lam * alpha)
        forward_substitute(R, step)
        back_substitute(R, step)
        theta, alpha = theta + columns @ step, alpha + step
    return theta * (design.spread / unit)


def _dual_triangle(columns: Floats, root_lam: float) -> Floats:
    """The R with RᵀR = XXᵀ + λI, in its first m columns."""
    rows = np.vstack([columns.T, np.zeros(len(columns))])
    return _triangle(rows, np.full(columns.shape[1], root_lam))


def _well_conditioned(R: Floats) -> bool:
    return norm(R.ravel()) * norm(inverse_of_triangle(R).ravel()) <= CLEARLY_INDEPENDENT * len(R)


def _triangle(columns: Floats, root_lam: Floats) -> Floats:
    """`ridge_triangle`, or LAPACK's blocked form of it where that is faster."""
    n = len(root_lam)
    if n <= NARROW:
        triangle = np.empty((n, n + 1))
        ridge_triangle(np.ascontiguousarray(columns), root_lam, triangle)
        return triangle
    ranges = row_ranges(columns.shape[1], n, "ridge")
    return wide_triangle(root_lam, (columns[:, rows].T for rows in ranges))
