"""A direct solve: standardise, take the cheapest factorisation that is sound, and refine."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.record import Record
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty, estimated_noise
from lsqlearn.core.vectors import divide, largest
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.rank import MEND, Factorisation, collinearity_error
from lsqlearn.linalg.scaling import (
    Response,
    refuse_overflow,
    restore_response,
    standard_design,
    standard_response,
    standardise,
    unscaled_design,
)
from lsqlearn.linear.direct.normal_equations import by_normal_equations
from lsqlearn.linear.direct.qr import by_qr, triangle_of
from lsqlearn.linear.direct.refinement import refined
from lsqlearn.linear.direct.svd import by_independent_rows, by_svd, full_rank_by_svd

# The normal equations are chosen while they leave the standard errors some eleven digits.
WELL_CONDITIONED = 300.0

# Where no refinement follows, they are chosen while they lose no more than about three digits.
AS_GOOD_AS_QR = 60.0

_MORE_ROWS = f"Add rows, drop columns, {MEND}"


class Solution(Record):
    """In the user's units. ``cost`` is ½ Σ wᵢrᵢ²."""

    params: Floats
    residuals: Floats
    cost: float
    uncertainty: Uncertainty

    @property
    def rank(self) -> int:
        return self.uncertainty.rank


def solve(X: Any, y: Floats, weights: Floats | None = None, intercept: bool = True) -> Solution:
    """Least squares on arrays that have been through the door, with positive weights.

    At low rank the slopes have least norm, and ``uncertainty.null`` is set.
    """
    design, factors = standard_factors(X, y, weights, intercept)
    return solution(design, y, factors)


def solution(design: Design, y: Floats, factors: Factorisation, refine: bool = True) -> Solution:
    """Take a factorisation back to the user's units."""
    if refine:
        params, residuals, root = refined(design, y, None, factors)
    else:
        params, root = design.to_user(factors.theta), design.to_user(factors.root)
        residuals = design.times(factors.theta) - y
        refuse_overflow(params)
    length = design.length(residuals)
    errors = uncertainty(design, root, length, factors.null)
    return Solution(params, residuals, length * length / 2, errors)


def uncertainty(
    design: Design, root: Floats, length: float, null: Floats | None = None
) -> Uncertainty:
    """From the `Design.length` of the residuals. ``root`` is given the user's weights, in place."""
    if design.weight_unit != 1:
        divide(root.ravel(), design.weight_unit**0.5)
    dof = design.m - root.shape[1]
    return Uncertainty(root, estimated_noise(length, dof), dof, null)


def standard_factors(
    X: Any, y: Floats, weights: Floats | None, intercept: bool
) -> tuple[Design, Factorisation]:
    """`standard_design` and `factorise`, which are quicker together."""
    design = unscaled_design(X, weights, intercept)
    return design, factorise(design, y, rescale=True)


def factorise(
    design: Design,
    y: Floats | None = None,
    method: str = "auto",
    limit: float = WELL_CONDITIONED,
    rescale: bool = False,
) -> Factorisation:
    """Solve by the cheapest factorisation that is sound, starting from ``method``.

    The normal equations give way to QR past a condition number of ``limit``, and QR gives way
    to the SVD if the rank is in doubt. Leave y out if only the factors are wanted. With
    ``rescale``, the design's centre and spread are found too.
    """
    y = np.zeros(design.m) if y is None else y
    response, factors = triangulate(design, y, method, limit, rescale)
    if not factors.is_clear:
        factors = _of_doubtful_rank(design, factors)
    elif method == "svd" and factors.method != "svd":
        factors = full_rank_by_svd(factors)
    restore_response(factors.theta, factors.triangle, response.unit, response.level)
    return factors


def triangulate(
    design: Design, y: Floats, method: str, limit: float, rescale: bool
) -> tuple[Response, Factorisation]:
    """The standard y, and its solution by the normal equations if they are sound, or else by QR.

    Most often, those equations also reveal the centre and spread, if it is to ``rescale``.
    """
    is_tall, by_products, found = design.m >= design.n, method in ("auto", "normal"), None
    centred = rescale or largest(design.centre) > 0  # y is centred where X is
    if rescale and is_tall and isinstance(design.X, np.ndarray):
        found = by_normal_equations(design, y, rescale=True)
    if rescale and found is None:
        standardise(design)
    if found is None and is_tall and by_products:
        found = by_normal_equations(design, y, centred=centred)
    if found and by_products and found[1].is_within(limit):
        return found
    response = found[0] if found else standard_response(design, y, centred)
    if not is_tall:
        rows = design.weighted_rows(response.y, slice(None)).copy()
        return response, by_independent_rows(design, rows) or by_svd(design, rows)
    return response, by_qr(design, triangle_of(design, response.y))


def triangle_for(A: Floats) -> Floats:
    """An upper triangular R with RᵀR = AᵀA, and a column of zeros after it."""
    design, zeros = unscaled_design(np.ascontiguousarray(A), None, False), np.zeros(len(A))
    found = by_normal_equations(design, zeros)
    is_sound = found and found[1].condition <= AS_GOOD_AS_QR
    return found[1].triangle if found and is_sound else triangle_of(design, zeros)


def require_enough_rows(data: LinearData) -> None:
    data.require_rows(0, _MORE_ROWS)


def require_full_rank(data: LinearData, design: Design | None = None) -> Factorisation:
    """Refuse too few rows, and collinear columns by name."""
    require_enough_rows(data)
    if design is None:
        design, factors = standard_factors(data.X, data.y, data.weights, data.intercept)
    else:
        factors = factorise(design, data.y)
    refuse_collinear(design, factors, data.names)
    return factors


def refuse_collinear(design: Design, factors: Factorisation, names: Sequence[str]) -> None:
    if factors.null is None:
        return
    if _full_rank_without_weights(design):
        raise ValueError(
            "The weights are so unequal that the light rows are lost in the rounding of the "
            f"heavy ones, which leaves the rank too low. Narrow their range, {MEND}"
        )
    raise collinearity_error(factors.null, names, design.intercept)


def _of_doubtful_rank(design: Design, by_reflections: Factorisation) -> Factorisation:
    factors = by_svd(design, by_reflections.triangle)
    if factors.null is not None and _full_rank_without_weights(design):
        # The rounding in a very heavy row is large, but cannot make the other rows collinear.
        factors = by_svd(design, by_reflections.triangle, exact_data=True)
    return by_reflections if factors.null is None else factors


def _full_rank_without_weights(design: Design) -> bool:
    """False too if the weights are equal already."""
    used = design.weights > 0
    if not used.any() or design.weights[used].min() == design.weights.max():
        return False
    return factorise(standard_design(design.X, used.astype(float), design.intercept)).null is None
