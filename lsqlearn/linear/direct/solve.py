"""A least-squares solve on checked data: choose a factorisation, check the rank, and refine."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty, estimated_noise
from lsqlearn.core.vectors import divide
from lsqlearn.linalg.design import ONE_PIECE, Design, weighted_length
from lsqlearn.linalg.lapack import NARROW
from lsqlearn.linalg.rank import MEND, Factorisation, clearly_full_rank, collinearity_error
from lsqlearn.linalg.scaling import (
    Response,
    largest,
    refuse_overflow,
    relative_weights,
    restore_response,
    standard_design,
    standard_response,
    unscaled_design,
)
from lsqlearn.linear.direct.at_once import (
    CENTRE,
    LENGTHS,
    NOTHING,
    PARAMS,
    SOLVED,
    SPREAD,
    THETA,
    solve_at_once,
)
from lsqlearn.linear.direct.normal_equations import (
    by_normal_equations,
    normal_equations,
    standard_products,
)
from lsqlearn.linear.direct.qr import by_qr, triangle_of
from lsqlearn.linear.direct.refinement import refined
from lsqlearn.linear.direct.svd import by_svd, full_rank_by_svd

# The normal equations are chosen while they leave the standard errors some eleven digits.
WELL_CONDITIONED = 300.0

# Where no refinement follows, they are chosen while they lose no more than about three digits.
AS_GOOD_AS_QR = 60.0

_MORE_ROWS = f"Add rows, drop columns, {MEND}"


class Solution(NamedTuple):
    """In the user's units. ``cost`` is ½ Σ wᵢrᵢ², and ``method`` is the one that was used."""

    params: Floats
    residuals: Floats
    cost: float
    uncertainty: Uncertainty
    method: str
    rank: int
    condition: float


def solve(
    X: Any,
    y: Floats,
    weights: Floats | None = None,
    intercept: bool = True,
    method: str = "auto",
    limit: float = WELL_CONDITIONED,
    names: Sequence[str] | None = None,
) -> Solution:
    """Least squares on arrays that have been through the door, with positive weights.

    At low rank the slopes have least norm, and ``uncertainty.null`` is set. Given the ``names`` of
    the parameters, collinear columns are refused instead.
    """
    design, factors, found = _at_once(X, y, weights, intercept, method, limit, rounds=2)
    if found is not None:
        return found
    if names is not None:
        refuse_collinear(design, factors, names)
    return solution(design, y, factors)


def standard_factors(
    X: Any, y: Floats, weights: Floats | None, intercept: bool
) -> tuple[Design, Factorisation]:
    """`standard_design` and `factorise`, which are quicker together."""
    return _at_once(X, y, weights, intercept, "auto", WELL_CONDITIONED, rounds=0)[:2]


def _at_once(
    X: Any,
    y: Floats,
    weights: Floats | None,
    intercept: bool,
    method: str,
    limit: float,
    rounds: int,
) -> tuple[Any, Any, Solution | None]:
    """The solution if one kernel can get that far, and otherwise the design and its factors."""
    m, width = X.shape
    n = width + intercept
    small = type(X) is np.ndarray and X.size <= ONE_PIECE and n <= min(m, NARROW)
    if not small:
        response, products = standard_products(X, y, weights, intercept)
        return response.design, _for_the_user(response, method, limit, products), None
    w, unit = relative_weights(weights, m)
    total, lightest = (float(m), 1.0) if weights is None else (np.add.reduce(w), w[w.argmin()])
    vectors, triangle = np.zeros((5, n)), np.zeros((n, n + 1))
    roots, r = np.empty((2, n, n)), np.empty(m)
    rounds, normal_limit = rounds * (method != "svd"), 0.0 if method in ("qr", "svd") else limit
    stage, normal, condition = solve_at_once(
        X, y, w, total, lightest, normal_limit, rounds, vectors, triangle, roots, r
    )
    if stage == NOTHING:
        design = standard_design(X, weights, intercept)
        return design, factorise(design, y, method, limit), None
    used = "normal" if normal else "qr"
    if stage == SOLVED:
        return (
            None,
            None,
            _with_errors(vectors[PARAMS], r, w, unit, roots[1], None, used, condition),
        )
    design = Design(X, intercept, vectors[CENTRE, :width], vectors[SPREAD, :width], w, unit)
    factors = Factorisation(used, vectors[THETA], roots[0], vectors[LENGTHS], condition, triangle)
    return design, full_rank_by_svd(factors) if method == "svd" else factors, None


def require_full_rank(data: LinearData, design: Design | None = None) -> Factorisation:
    """Refuse too few rows, and collinear columns by name."""
    require_enough_rows(data)
    if design is None:
        design, factors = standard_factors(data.X, data.y, data.weights, data.intercept)
    else:
        factors = factorise(design, data.y)
    refuse_collinear(design, factors, data.names)
    return factors


def require_enough_rows(data: LinearData) -> None:
    data.require_rows(0, _MORE_ROWS)


def refuse_collinear(design: Design, factors: Factorisation, names: Sequence[str]) -> None:
    if factors.null is None:
        return
    if _full_rank_without_weights(design):
        raise ValueError(
            "The weights are so unequal that the light rows are lost in the rounding of the "
            f"heavy ones, which leaves the rank too low. Narrow their range, {MEND}"
        )
    raise collinearity_error(factors.null, names, design.intercept)


def factorise(
    design: Design, y: Floats | None = None, method: str = "auto", limit: float = WELL_CONDITIONED
) -> Factorisation:
    """Solve by the cheapest factorisation that is sound, starting from ``method``.

    The normal equations give way to QR past a condition number of ``limit``, and QR gives way
    to the SVD if the rank is in doubt. Leave y out if only the factors are wanted.
    """
    if y is None:
        return factorise_standard(design, np.zeros(design.m), method, limit)
    # y is centred where X is, and scaled so that no product overflows.
    response = standard_response(design, y, centred=largest(design.centre) > 0)
    return _for_the_user(response, method, limit)


def _for_the_user(
    response: Response, method: str, limit: float, products: Floats | None = None
) -> Factorisation:
    factors = factorise_standard(response.design, response.y, method, limit, products)
    restore_response(factors.theta, factors.triangle, response.unit, response.level)
    return factors


def triangulate(
    design: Design,
    y: Floats,
    method: str = "auto",
    limit: float = WELL_CONDITIONED,
    products: Floats | None = None,
) -> tuple[Factorisation, bool]:
    """The normal equations if they are sound, or else QR, and whether the rank is clearly full."""
    if method in ("auto", "normal"):
        factors = by_normal_equations(normal_equations(design, y) if products is None else products)
        if factors and factors.condition <= limit and clearly_full_rank(design, factors):
            return factors, True
    factors = by_qr(triangle_of(design, y))
    return factors, clearly_full_rank(design, factors)


def triangle_for(A: Floats, weights: Floats | None = None) -> Floats:
    """An upper triangular R with RᵀR = AᵀWA, and a column of zeros after it."""
    design = unscaled_design(np.ascontiguousarray(A), weights, False)
    triangle = triangulate(design, np.zeros(len(A)), limit=AS_GOOD_AS_QR)[0].triangle
    return triangle * design.weight_unit**0.5


def factorise_standard(
    design: Design,
    y: Floats,
    method: str = "auto",
    limit: float = WELL_CONDITIONED,
    products: Floats | None = None,
) -> Factorisation:
    """`factorise`, for a y that is centred and scaled, and whose ``products`` may be known."""
    if design.m < design.n:
        return by_svd(design, design.weighted_rows(y, slice(None)).copy())
    factors, full_rank = triangulate(design, y, method, limit, products)
    if full_rank:
        return full_rank_by_svd(factors) if method == "svd" else factors
    by_singular_values = by_svd(design, factors.triangle)
    if by_singular_values.null is not None and _full_rank_without_weights(design):
        # The rounding in a very heavy row is large, but cannot make the other rows collinear.
        by_singular_values = by_svd(design, factors.triangle, exact_data=True)
    return factors if by_singular_values.null is None else by_singular_values


def _full_rank_without_weights(design: Design) -> bool:
    """False too if the weights are equal already."""
    used = design.weights > 0
    if not used.any() or design.weights[used].min() == design.weights.max():
        return False
    return factorise(standard_design(design.X, used.astype(float), design.intercept)).null is None


def solution(design: Design, y: Floats, factors: Factorisation, refine: bool = True) -> Solution:
    """Take a factorisation back to the user's units."""
    params, root = design.to_user(factors.theta), design.to_user(factors.root)
    refuse_overflow(params)
    if refine:
        params, residuals = refined(design, y, params, factors, root)
        refuse_overflow(params)
    else:
        residuals = design.times(factors.theta) - y
    return _with_errors(
        params,
        residuals,
        design.weights,
        design.weight_unit,
        root,
        factors.null,
        factors.method,
        factors.condition,
    )


def _with_errors(
    params: Floats,
    r: Floats,
    w: Floats,
    weight_unit: float,
    root: Floats,
    null: Floats | None,
    method: str,
    condition: float,
) -> Solution:
    length, rank = weighted_length(w, r), root.shape[1]
    if weight_unit != 1:
        length *= weight_unit**0.5
        divide(root.ravel(), weight_unit**0.5)
    dof = len(r) - rank
    uncertainty = Uncertainty(root, estimated_noise(length, dof), dof, null)
    return Solution(params, r, length * length / 2, uncertainty, method, rank, condition)
