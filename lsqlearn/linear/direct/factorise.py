"""Choosing a factorisation: the cheapest that is sound, and a refusal if the rank is too low."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.types import Floats
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.rank import MEND, Factorisation, collinearity_error
from lsqlearn.linalg.scaling import (
    Response,
    largest,
    restore_response,
    standard_design,
    standard_response,
    unscaled_design,
)
from lsqlearn.linear.direct.normal_equations import by_normal_equations
from lsqlearn.linear.direct.qr import by_qr, triangle_of
from lsqlearn.linear.direct.svd import by_svd, full_rank_by_svd

# The normal equations are chosen while they leave the standard errors some eleven digits.
WELL_CONDITIONED = 300.0

# Where no refinement follows, they are chosen while they lose no more than about three digits.
AS_GOOD_AS_QR = 60.0

_MORE_ROWS = f"Add rows, drop columns, {MEND}"


def standard_factors(
    X: Any,
    y: Floats,
    weights: Floats | None,
    intercept: bool,
    method: str = "auto",
    limit: float = WELL_CONDITIONED,
) -> tuple[Design, Factorisation]:
    """`standard_design` and `factorise`, which are quicker together."""
    response, factors = standard_triangle(X, y, weights, intercept, method, limit)
    return response.design, _settled(response, factors, method)


def factorise(
    design: Design, y: Floats | None = None, method: str = "auto", limit: float = WELL_CONDITIONED
) -> Factorisation:
    """Solve by the cheapest factorisation that is sound, starting from ``method``.

    The normal equations give way to QR past a condition number of ``limit``, and QR gives way
    to the SVD if the rank is in doubt. Leave y out if only the factors are wanted.
    """
    y = np.zeros(design.m) if y is None else y
    return _settled(*triangulate(design, y, method, limit, largest(design.centre) > 0), method)


def standard_triangle(
    X: Any, y: Floats, weights: Floats | None, intercept: bool, method: str, limit: float
) -> tuple[Response, Factorisation]:
    """`standard_design` and `triangulate`. Most often, the normal equations reveal the first."""
    if isinstance(X, np.ndarray) and len(X) >= X.shape[1] + intercept:
        found = by_normal_equations(unscaled_design(X, weights, intercept), y, rescale=True)
        if found is not None:
            return found if _will_do(found[1], method, limit) else _by_reflections(found[0])
    return triangulate(standard_design(X, weights, intercept), y, method, limit)


def triangulate(
    design: Design, y: Floats, method: str, limit: float, centred: bool = True
) -> tuple[Response, Factorisation]:
    """The standard y, and its solution by the normal equations if they are sound, or else by QR."""
    if design.m < design.n:
        response = standard_response(design, y, centred)
        return response, by_svd(design, design.weighted_rows(response.y, slice(None)).copy())
    if method in ("auto", "normal"):
        found = by_normal_equations(design, y, centred=centred)
        if found is not None and _will_do(found[1], method, limit):
            return found
    return _by_reflections(standard_response(design, y, centred))


def triangle_for(A: Floats, weights: Floats | None = None) -> Floats:
    """An upper triangular R with RᵀR = AᵀWA, and a column of zeros after it."""
    design, zeros = unscaled_design(np.ascontiguousarray(A), weights, False), np.zeros(len(A))
    found = by_normal_equations(design, zeros)
    is_sound = found is not None and found[1].condition <= AS_GOOD_AS_QR
    triangle = found[1].triangle if found and is_sound else triangle_of(design, zeros)
    return triangle if weights is None else triangle * design.weight_unit**0.5


def _will_do(by_products: Factorisation, method: str, limit: float) -> bool:
    return by_products.is_clear and by_products.condition <= limit and method in ("auto", "normal")


def _by_reflections(response: Response) -> tuple[Response, Factorisation]:
    return response, by_qr(response.design, triangle_of(response.design, response.y))


def _settled(response: Response, factors: Factorisation, method: str) -> Factorisation:
    """With its rank known, and for the user's y."""
    if not factors.is_clear:
        factors = _of_doubtful_rank(response.design, factors)
    elif method == "svd" and factors.method != "svd":
        factors = full_rank_by_svd(factors)
    restore_response(factors.theta, factors.triangle, response.unit, response.level)
    return factors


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
