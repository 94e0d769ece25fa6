"""Choosing a factorisation: the cheapest that is sound, and a refusal if the rank is too low."""

from collections.abc import Sequence

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.types import Floats
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.rank import MEND, Factorisation, clearly_full_rank, collinearity_error
from lsqlearn.linalg.scaling import (
    Response,
    largest,
    restore_response,
    standard_design,
    standard_response,
    unscaled_design,
)
from lsqlearn.linear.direct.normal_equations import (
    by_normal_equations,
    normal_equations,
)
from lsqlearn.linear.direct.qr import by_qr, triangle_of
from lsqlearn.linear.direct.svd import by_svd, full_rank_by_svd

# The normal equations are chosen while they leave the standard errors some eleven digits.
WELL_CONDITIONED = 300.0

# Where no refinement follows, they are chosen while they lose no more than about three digits.
AS_GOOD_AS_QR = 60.0

_MORE_ROWS = f"Add rows, drop columns, {MEND}"


def factorise(
    design: Design, y: Floats | None = None, method: str = "auto", limit: float = WELL_CONDITIONED
) -> Factorisation:
    """Solve by the cheapest factorisation that is sound, starting from ``method``.

    The normal equations give way to QR past a condition number of ``limit``, and QR gives way
    to the SVD if the rank is in doubt. Leave y out if only the factors are wanted.
    """
    if y is None:
        return factorise_response(Response(design, np.zeros(design.m), 0.0, 1.0), method, limit)
    # y is centred where X is, and scaled so that no product overflows.
    return factorise_response(
        standard_response(design, y, largest(design.centre) > 0), method, limit
    )


def factorise_response(
    response: Response,
    method: str = "auto",
    limit: float = WELL_CONDITIONED,
    products: Floats | None = None,
) -> Factorisation:
    """The same, once y has been standardised. Its normal equations, ``products``, may be known."""
    design, y = response.design, response.y
    if design.m < design.n:
        factors = by_svd(design, design.weighted_rows(y, slice(None)).copy())
    else:
        factors, full_rank = triangulate(design, y, method, limit, products)
        if not full_rank:
            factors = _of_doubtful_rank(design, factors)
        elif method == "svd":
            factors = full_rank_by_svd(factors)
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
