"""Conjugate gradients for least squares (CGLS), which only ever multiplies by X and by Xᵀ.

Steepest descent undoes its own work. Conjugate gradients bends each direction p so that Xp is
orthogonal to all the earlier ones, and no step then spoils another. The number of iterations
grows with the condition number of X. A preconditioner M ≈ XᵀX, cheap to invert, lowers it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import dot
from lsqlearn.linalg.scaling import standard_design
from lsqlearn.linear.direct.normal_equations import normal_equations

Preconditioner = Callable[[Floats], Floats]

# The smallest cosine between r and a column that rounding lets the iteration be sure of reaching.
TIGHTEST = 1e-14

# XᵀX may be formed if it has no more entries than this, or this many for each entry of X.
SMALL_PRODUCTS, MOST_FILL = 2.5e7, 50


class Operator(Protocol):
    """All that the method asks of X."""

    def times(self, theta: Floats) -> Floats: ...
    def transposed_times(self, r: Floats) -> Floats: ...


class State(NamedTuple):
    theta: Floats
    r: Floats
    gradient: Floats


def cgls(X: Operator, y: Floats, theta: Floats, precondition: Preconditioner) -> Iterator[State]:
    """Yield the iterates that minimise ‖Xθ − y‖, from the θ given."""
    r = X.times(theta) - y
    p, previous = np.zeros(len(theta)), np.inf
    while True:
        gradient = X.transposed_times(r)
        yield State(theta, r, gradient)
        z = precondition(gradient)  # M⁻¹ times the gradient
        size = dot(gradient, z)
        p = (size / previous) * p - z  # downhill, but conjugate to the directions so far
        Xp = X.times(p)
        curvature = dot(Xp, Xp)
        if not (size > 0 and curvature > 0):
            return
        alpha = size / curvature  # to the lowest point on that line
        theta, r, previous = theta + alpha * p, r + alpha * Xp, size


class ScaledMatrix:
    """A = √W Z, with columns of length 1. It is stored by columns, and is as sparse as X."""

    def __init__(self, data: LinearData) -> None:
        self.design = design = standard_design(data.X, data.weights, data.intercept)
        self._shares = replace(design, weights=design.weights / design.weights.sum())
        self.row_scale = np.sqrt(self._shares.weights)
        if isinstance(data.X, np.ndarray):
            A = self._shares.weighted_rows(data.y, slice(None))[:, :-1]
        else:
            A = self._shares.sparse_columns()
        self._A, self._transposed = A, A.T

    def times(self, theta: Floats) -> Floats:
        return self._A @ theta

    def transposed_times(self, r: Floats) -> Floats:
        return self._transposed @ r

    def inner_products(self) -> Any:
        """AᵀA, or at least its upper triangle. One full row would make a sparse one dense."""
        if isinstance(self._A, np.ndarray):
            return normal_equations(self._shares, np.zeros(self.design.m))[:, :-1]
        if not products_stay_sparse(self.design.X):
            raise ValueError(
                "X has rows so full that XᵀX would be nearly dense. Use "
                'preconditioner="diagonal", which does not form it.'
            )
        return self._transposed @ self._A


def products_stay_sparse(X: Any) -> bool:
    """Whether XᵀX is sure to be small, or not much larger than the sparse X."""
    per_row = np.diff(X.indptr).astype(float)
    return bool(min(per_row @ per_row, X.shape[1] ** 2) <= max(SMALL_PRODUCTS, MOST_FILL * X.nnz))
