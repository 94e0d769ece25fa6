"""Ridge regression: the θ that minimises F + (λ/2)‖θ‖², with the intercept left out of the penalty.

The penalty shrinks the fit most in the directions that the data determine least, trading a
little bias for a lot of variance.

That cost is the plain least-squares cost of X with the rows √λ·I added, and zeros added to y.
Those rows are a triangle already, so `ridge_triangle` reflects X's own triangle into them. With
more columns than rows, θ = Xᵀα where (XXᵀ + λI)α = y, and the same is done with Xᵀ, so that the
work follows the smaller side. Many penalties at once go through spectrum.py.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import choice, floats, number
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import norm
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.householder import ridge_triangle
from lsqlearn.linalg.lapack import NARROW, row_ranges, wide_triangle
from lsqlearn.linalg.rank import Factorisation, clearly_full_rank, echelon
from lsqlearn.linalg.scaling import refuse_overflow, unscaled_design
from lsqlearn.linalg.triangular import back_substitute, forward_substitute
from lsqlearn.linear.direct.factorise import AS_GOOD_AS_QR, WELL_CONDITIONED
from lsqlearn.linear.direct.normal_equations import (
    by_normal_equations,
    normal_equations,
    standard_products,
)
from lsqlearn.linear.direct.qr import by_qr, triangle_of
from lsqlearn.linear.direct.refinement import refined
from lsqlearn.linear.paths.cross_validation import (
    RULES,
    CrossValidation,
    checked_folds,
    choose,
    k_fold,
)
from lsqlearn.linear.paths.path import Path, checked_lams, grid
from lsqlearn.linear.paths.penalised import Penalised, penalised, unpenalised
from lsqlearn.linear.ridge.spectrum import Spectrum, leave_one_out, ridge_slopes, spectrum

# Up to this condition number, a wide X needs no search for dependent rows.
CLEARLY_INDEPENDENT = 100.0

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
        history=History(params=params[None].copy(), cost=[cost]),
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


def _solve(data: LinearData, lam: float) -> tuple[Design, Floats, Floats, str]:
    """The design, the user's parameters and residuals, and the method, for a positive penalty."""
    if NARROW < data.n <= data.m and (found := _by_normal_equations(data, lam)):
        return *found, "the normal equations"
    problem = penalised(data.X, data.y, data.weights, data.intercept)
    design = problem.design
    if problem.triangle is None or not problem.full_rank:
        slopes = _by_rows(problem, lam)
        return design, problem.params(slopes), problem.residuals(slopes), "QR factorisation"
    root_lam = _root_lam(design, lam)
    factors = by_qr(_triangle(problem.triangle.T, root_lam))
    params = problem.params(factors.theta[: len(design.spread)])
    # R may have come from the normal equations, so refinement allows for their rounding.
    factors = factors._replace(condition=max(factors.condition, AS_GOOD_AS_QR**2))
    return design, *refined(design, data.y, params, factors, None, root_lam), "QR factorisation"


def _by_normal_equations(data: LinearData, lam: float) -> tuple[Design, Floats, Floats] | None:
    """With many columns it is much quicker to add λ to their products. None if that is unsound."""
    response, products = standard_products(
        floats(data.X, "X"), data.y, data.weights, data.intercept
    )
    if products is None:
        return None
    design, root_lam = response.design, _root_lam(response.design, lam)
    with np.errstate(all="ignore"):
        products[np.diag_indices(data.n)] += root_lam**2
        factors = by_normal_equations(products)
        if not (
            factors and factors.condition <= WELL_CONDITIONED and clearly_full_rank(design, factors)
        ):
            return None
        refuse_overflow(params := response.to_user(factors.theta))
    return design, *refined(design, data.y, params, factors, None, root_lam)


def _root_lam(design: Design, lam: float) -> Floats:
    """√λ as each standard parameter feels it."""
    root_lam = np.zeros(design.n)
    with np.errstate(over="ignore"):
        root = lam**0.5 / design.weight_unit**0.5
        np.minimum(root / design.spread, 1e300, out=root_lam[: len(design.spread)])
    return root_lam


def _by_rows(problem: Penalised, lam: float) -> Floats:
    """Standard slopes, for a design that is wide or has dependent columns."""
    design, root_lam = problem.design, lam**0.5 / problem.design.root_weight
    columns, y, rounding, unit = problem.in_proportion(root_lam)
    root_lam = max(root_lam / unit, 1e-300)
    dual = _dual(columns, root_lam) if problem.triangle is None and columns.size else None
    if dual is None or not _well_conditioned(dual):
        columns, y = echelon(columns, y, rounding)
        if columns.size == 0:
            return np.zeros(len(columns))
        dual = _dual(columns, root_lam)
    theta, alpha = np.zeros(len(columns)), np.zeros(len(y))
    for _ in range(2):  # the second pass corrects the first
        step = y - theta @ columns - root_lam * (root_lam * alpha)
        forward_substitute(dual.triangle, step)
        back_substitute(dual.triangle, step)
        theta, alpha = theta + columns @ step, alpha + step
    return theta * (design.spread / unit)


def _dual(columns: Floats, root_lam: float) -> Factorisation:
    """Of XXᵀ + λI: by Cholesky's method if that loses little, and otherwise by reflections."""
    rows, zeros = (
        unscaled_design(np.ascontiguousarray(columns), None, False),
        np.zeros(len(columns)),
    )
    with np.errstate(all="ignore"):
        products = normal_equations(rows, zeros)
        products[np.diag_indices(rows.n)] += root_lam * root_lam
        factors = by_normal_equations(products)
    if factors and factors.condition <= AS_GOOD_AS_QR:
        return factors
    return by_qr(_triangle(triangle_of(rows, zeros).T, np.full(rows.n, root_lam)))


def _well_conditioned(dual: Factorisation) -> bool:
    return norm(dual.lengths) * norm(dual.root.ravel()) <= CLEARLY_INDEPENDENT * len(dual.root)


def _triangle(columns: Floats, root_lam: Floats) -> Floats:
    """`ridge_triangle`, or LAPACK's blocked form of it where that is faster."""
    n = len(root_lam)
    if n <= NARROW:
        triangle = np.empty((n, n + 1))
        ridge_triangle(np.ascontiguousarray(columns), root_lam, triangle)
        return triangle
    ranges = row_ranges(columns.shape[1], n, "ridge")
    return wide_triangle(root_lam, (columns[:, rows].T for rows in ranges))
