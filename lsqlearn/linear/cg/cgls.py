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
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.scaling import standard_design, unscaled_design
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


class DenseMatrix:
    """A = √W Z, with columns of length 1. It is never stored, but made from X as needed."""

    def __init__(self, data: LinearData) -> None:
        self.design = standard_design(data.X, data.weights, data.intercept)
        self.row_scale = _row_scale(self.design)

    def times(self, theta: Floats) -> Floats:
        return self.row_scale * self.design.times(theta)

    def transposed_times(self, r: Floats) -> Floats:
        return self.design.transposed_times(self.row_scale * r)

    def inner_products(self) -> Any:
        """AᵀA, or at least its upper triangle."""
        design = replace(self.design, weights=self.row_scale**2)
        return normal_equations(design, np.zeros(design.m))[:, :-1]


class SparseMatrix:
    """The same A, stored, and as sparse as X: only columns that are mostly filled are centred."""

    def __init__(self, data: LinearData) -> None:
        from scipy.sparse import csc_array, hstack

        design = unscaled_design(data.X, data.weights, data.intercept)
        self.row_scale, A = _row_scale(design), data.X.tocsc()
        if data.intercept:
            filled = np.flatnonzero(np.diff(A.indptr) > data.m / 2)
            design.centre[filled] = self.row_scale**2 @ A[:, filled]
            ones = csc_array(np.ones((data.m, 1)))
            A = hstack([A - ones @ csc_array(design.centre[None]), ones], format="csc")
        A.data *= self.row_scale[A.indices]
        counts, lengths = np.diff(A.indptr), np.ones(data.n)
        lengths[counts > 0] = np.hypot.reduceat(np.abs(A.data), A.indptr[:-1][counts > 0])
        lengths[lengths == 0] = 1.0
        A.data /= np.repeat(lengths, counts)
        self.design = replace(design, spread=lengths[: len(design.centre)])
        self._A, self._transposed = A.tocsr(), A.T

    def times(self, theta: Floats) -> Floats:
        return self._A @ theta

    def transposed_times(self, r: Floats) -> Floats:
        return self._transposed @ r

    def inner_products(self) -> Any:
        """AᵀA. A single full row would make it dense, so that is refused."""
        if not products_stay_sparse(self.design.X):
            raise ValueError(
                "X has rows so full that XᵀX would be nearly dense. Use "
                'preconditioner="diagonal", which does not form it.'
            )
        return self._transposed @ self._A


ScaledMatrix = DenseMatrix | SparseMatrix


def scaled_matrix(data: LinearData) -> ScaledMatrix:
    return DenseMatrix(data) if isinstance(data.X, np.ndarray) else SparseMatrix(data)


def products_stay_sparse(X: Any) -> bool:
    """Whether XᵀX is sure to be small, or not much larger than the sparse X."""
    per_row = np.diff(X.indptr).astype(float)
    return bool(min(per_row @ per_row, X.shape[1] ** 2) <= max(SMALL_PRODUCTS, MOST_FILL * X.nnz))


def _row_scale(design: Design) -> Floats:
    return np.sqrt(design.weights / design.weights.sum())
