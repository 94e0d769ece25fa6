"""A least-squares solve on checked data: standardise, factorise and refine."""

from typing import Any

from lsqlearn.core.record import Record
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty, estimated_noise
from lsqlearn.core.vectors import divide
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.rank import Factorisation
from lsqlearn.linalg.scaling import refuse_overflow
from lsqlearn.linear.direct.factorise import standard_factors
from lsqlearn.linear.direct.refinement import refined


class Solution(Record):
    """In the user's units. ``cost`` is ½ Σ wᵢrᵢ², and ``method`` is the one that was used."""

    params: Floats
    residuals: Floats
    cost: float
    uncertainty: Uncertainty
    method: str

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
    return Solution(params, residuals, length * length / 2, errors, factors.method)


def uncertainty(
    design: Design, root: Floats, length: float, null: Floats | None = None
) -> Uncertainty:
    """From the `Design.length` of the residuals. ``root`` is given the user's weights, in place."""
    if design.weight_unit != 1:
        divide(root.ravel(), design.weight_unit**0.5)
    dof = design.m - root.shape[1]
    return Uncertainty(root, estimated_noise(length, dof), dof, null)
