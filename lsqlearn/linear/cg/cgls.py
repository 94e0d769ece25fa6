"""Conjugate gradients for least squares (CGLS), which only ever multiplies by X and by Xᵀ.

Steepest descent undoes its own work. Conjugate gradients bends each direction p so that Xp is
orthogonal to all the earlier ones, and no step then spoils another. The number of iterations
grows with the condition number of X. A preconditioner M ≈ XᵀX, cheap to invert, lowers it.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, dot
from lsqlearn.linalg.scaling import root_shares, standard_columns, standard_design, unscaled_design

Preconditioner = Callable[[Floats], Floats]
State = tuple[Floats, Floats, Floats]

# The smallest cosine between r and a column that rounding lets the iteration be sure of reaching.
TIGHTEST = 1e-14

# XᵀX may be formed if it has no more entries than this, or this many for each entry of X.
SMALL_PRODUCTS, MOST_FILL = 2.5e7, 50


class Operator(Protocol):
    """All that the method asks of X."""

    def times(self, theta: Floats) -> Floats: ...
    def transposed_times(self, r: Floats) -> Floats: ...


def cgls(X: Operator, y: Floats, theta: Floats, precondition: Preconditioner) -> Iterator[State]:
    """Yield θ, r and the gradient on the way to the least ‖Xθ − y‖. The same r is reused."""
    r = X.times(theta) - y
    p, previous = np.zeros(len(theta)), np.inf
    while True:
        gradient = X.transposed_times(r)
        yield theta, r, gradient
        z = precondition(gradient)  # M⁻¹ times the gradient
        size = dot(gradient, z)
        p = (size / previous) * p - z  # downhill, but conjugate to the directions so far
        Xp = X.times(p)
        curvature = dot(Xp, Xp)
        if not (size > 0 and curvature > 0):
            return
        alpha = size / curvature  # to the lowest point on that line
        theta, previous = theta + alpha * p, size
        add_multiple(r, alpha, Xp)  # r += αXp


class ScaledMatrix:
    """A = √W Z for a dense X, with columns of length 1. It stores them."""

    def __init__(self, X: Any, weights: Floats | None, intercept: bool) -> None:
        self.design = unscaled_design(X, weights, intercept)
        self._columns, self.row_scale = standard_columns(self.design), root_shares(self.design)

    def times(self, theta: Floats) -> Floats:
        return theta.dot(self._columns)

    def transposed_times(self, r: Floats) -> Floats:
        return self._columns.dot(r)

    def inner_products(self) -> Any:
        return self._columns @ self._columns.T


class SparseScaledMatrix(ScaledMatrix):
    """The same as a list of entries, but for the intercept's column, which is ``row_scale``."""

    def __init__(self, X: Any, weights: Floats | None, intercept: bool) -> None:
        self.design = standard_design(X, weights, intercept)
        self.row_scale = root_shares(self.design)
        self._rows, self._places, self._values = self.design.entries(self.row_scale)

    def times(self, theta: Floats) -> Floats:
        out = self.row_scale * (theta[-1] if self.design.intercept else 0.0)
        _add_entries(out, self._rows, self._values, self._places, theta)
        return out

    def transposed_times(self, r: Floats) -> Floats:
        _add_entries(out := np.zeros(self.design.n), self._places, self._values, self._rows, r)
        if self.design.intercept:
            out[-1] = dot(self.row_scale, r)
        return out

    def inner_products(self) -> Any:
        from scipy.sparse import csr_array, hstack  # already loaded by whoever made X

        if not products_stay_sparse(self.design.X):
            raise ValueError(
                "X has rows so full that XᵀX would be nearly dense. Use "
                'preconditioner="diagonal", which does not form it.'
            )
        A = csr_array((self._values, (self._rows, self._places)), self.design.X.shape)
        A = hstack([A, self.row_scale[:, None]], "csr") if self.design.intercept else A
        return A.T.tocsr() @ A


@kernel(allocates=False)
def _add_entries(out: Floats, rows: Ints, entries: Floats, columns: Ints, v: Floats) -> None:
    """out += Av, for the A that has those entries in those rows and columns.

    Neighbours add to the same place and would wait for each other, so four stretches take turns.
    """
    quarter = len(entries) // 4
    for first in range(quarter):
        for turn in range(4):
            k = np.uint64(first + turn * quarter)
            out[np.uint64(rows[k])] += entries[k] * v[np.uint64(columns[k])]
    for odd in range(4 * quarter, len(entries)):
        out[np.uint64(rows[odd])] += entries[odd] * v[np.uint64(columns[odd])]


def products_stay_sparse(X: Any) -> bool:
    """Whether XᵀX is sure to be small, or not much larger than the sparse X."""
    per_row = np.diff(X.indptr).astype(float)
    return bool(min(per_row @ per_row, X.shape[1] ** 2) <= max(SMALL_PRODUCTS, MOST_FILL * X.nnz))
