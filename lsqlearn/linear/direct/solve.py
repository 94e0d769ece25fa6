"""A least-squares solve on checked data: standardise, factorise and refine."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty, estimated_noise
from lsqlearn.core.vectors import divide
from lsqlearn.linalg.design import ONE_PIECE, Design, weighted_length
from lsqlearn.linalg.lapack import NARROW
from lsqlearn.linalg.rank import Factorisation
from lsqlearn.linalg.scaling import refuse_overflow, relative_weights, standard_design
from lsqlearn.linear.direct.at_once import (
    CENTRE,
    LENGTHS,
    NOTHING,
    PARAMS,
    SOLVED,
    SPREAD,
    THETA,
    UNSOUND,
    solve_at_once,
)
from lsqlearn.linear.direct.factorise import (
    WELL_CONDITIONED,
    factorise,
    factorise_response,
    refuse_collinear,
    require_enough_rows,
)
from lsqlearn.linear.direct.normal_equations import standard_products
from lsqlearn.linear.direct.qr import reflect_to_triangle
from lsqlearn.linear.direct.refinement import refined
from lsqlearn.linear.direct.svd import full_rank_by_svd


class Solution(NamedTuple):
    """In the user's units. ``cost`` is ½ Σ wᵢrᵢ², and ``method`` is the one that was used."""

    params: Floats
    residuals: Floats
    cost: float
    uncertainty: Uncertainty
    method: str
    condition: float

    @property
    def rank(self) -> int:
        return self.uncertainty.rank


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
        return response.design, factorise_response(response, method, limit, products), None
    w, unit = relative_weights(weights, m)
    total, lightest = (float(m), 1.0) if weights is None else (np.add.reduce(w), w[w.argmin()])
    vectors, triangle = np.zeros((5, n)), np.zeros((n, n + 1))
    roots, r = np.empty((2, n, n)), np.empty(m)
    rounds, normal_limit = rounds * (method != "svd"), 0.0 if method in ("qr", "svd") else limit
    arguments = X, y, w, total, lightest, normal_limit, rounds, vectors, triangle, roots, r
    used, (stage, condition) = "normal", solve_at_once(False, *arguments)
    if stage == UNSOUND:
        triangle.fill(0.0)
        reflect_to_triangle(X, r, w, vectors[CENTRE, :width], vectors[SPREAD, :width], triangle)
        used, (stage, condition) = "qr", solve_at_once(True, *arguments)
    if stage in (NOTHING, UNSOUND):
        design = standard_design(X, weights, intercept)
        return design, factorise(design, y, method, limit), None
    if stage == SOLVED:
        params, root = vectors[PARAMS], roots[1]
        cost, uncertainty = cost_and_uncertainty(r, w, unit, root)
        return None, None, Solution(params, r, cost, uncertainty, used, condition)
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


def solution(design: Design, y: Floats, factors: Factorisation, refine: bool = True) -> Solution:
    """Take a factorisation back to the user's units."""
    params, root = design.to_user(factors.theta), design.to_user(factors.root)
    refuse_overflow(params)
    if refine:
        params, residuals = refined(design, y, params, factors, root)
        refuse_overflow(params)
    else:
        residuals = design.times(factors.theta) - y
    errors = cost_and_uncertainty(residuals, design.weights, design.weight_unit, root, factors.null)
    return Solution(params, residuals, *errors, factors.method, factors.condition)


def cost_and_uncertainty(
    r: Floats, w: Floats, weight_unit: float, root: Floats, null: Floats | None = None
) -> tuple[float, Uncertainty]:
    """Both with the user's weights. ``root`` is rescaled in place."""
    length, dof = weighted_length(w, r), len(r) - root.shape[1]
    if weight_unit != 1:
        length *= weight_unit**0.5
        divide(root.ravel(), weight_unit**0.5)
    return length * length / 2, Uncertainty(root, estimated_noise(length, dof), dof, null)
