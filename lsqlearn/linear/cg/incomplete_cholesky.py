"""The incomplete Cholesky factorisation, RᵀR ≈ AᵀA, as a preconditioner.

It is Cholesky's elimination with one change: an entry that is zero in AᵀA stays zero in R. What
is thrown away can leave a pivot that is not positive, although AᵀA is positive definite. The
mend is to factor AᵀA + shift·I, with a shift that is doubled until the elimination succeeds.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints

FIRST_SHIFT = 1e-3

# The diagonal starts at 1, so a pivot below this is only rounding.
LEAST_PIVOT = 1e-14

_UPDATES_PER_CALL = 10**8


@kernel(allocates=False)
def eliminate(starts: Ints, columns: Ints, R: Floats, first: int, last: int, row: Floats) -> bool:
    """Turn rows first to last − 1 of an upper triangle into those of R. False on breakdown.

    Row j has the entries R[starts[j]:starts[j + 1]], its diagonal first. ``row`` (n,) is zeros.
    """
    for j in range(first, last):
        if not R[starts[j]] > LEAST_PIVOT:
            return False
        pivot = math.sqrt(R[starts[j]])
        for entry in range(starts[j], starts[j + 1]):
            R[entry] /= pivot
            row[columns[entry]] = R[entry]
        for entry in range(starts[j] + 1, starts[j + 1]):
            k = columns[entry]
            for below in range(starts[k], starts[k + 1]):  # only where row k has an entry
                R[below] -= row[k] * row[columns[below]]
        for entry in range(starts[j], starts[j + 1]):
            row[columns[entry]] = 0.0
    return True


@kernel(allocates=False)
def substitute(starts: Ints, columns: Ints, R: Floats, z: Floats) -> None:
    """Overwrite z with (RᵀR)⁻¹z."""
    for j in range(len(z)):
        z[j] /= R[starts[j]]
        for entry in range(starts[j] + 1, starts[j + 1]):
            z[columns[entry]] -= R[entry] * z[j]
    for j in range(len(z) - 1, -1, -1):
        total = z[j]
        for entry in range(starts[j] + 1, starts[j + 1]):
            total -= R[entry] * z[columns[entry]]
        z[j] = total / R[starts[j]]


class IncompleteCholesky:
    """Factors inner products whose diagonal is 1. Calling it applies (RᵀR)⁻¹."""

    def __init__(self, products: Any) -> None:
        from scipy.sparse import coo_array, csr_array, eye_array, triu

        upper = csr_array(triu(coo_array(products), 1) + eye_array(products.shape[0]))
        upper.sort_indices()
        self._starts, self._columns = upper.indptr.astype(np.int64), upper.indices.astype(np.int64)
        self.shift = 0.0
        # This ends, since a large enough shift makes the diagonal dominant.
        while not self._factor(upper.data):
            self.shift = max(2 * self.shift, FIRST_SHIFT)

    def __call__(self, gradient: Floats) -> Floats:
        z = gradient.copy()
        substitute(self._starts, self._columns, self._R, z)
        return z

    @property
    def rows(self) -> tuple[Ints, Ints, Floats]:
        """Those of R, as `eliminate` takes them."""
        return self._starts, self._columns, self._R

    def _factor(self, entries: Floats) -> bool:
        starts, columns, n = self._starts, self._columns, len(self._starts) - 1
        self._R, row = entries.copy(), np.zeros(n)
        self._R[starts[:-1]] += self.shift
        calls = np.add.reduceat(np.diff(starts)[columns], starts[:-1]).cumsum() // _UPDATES_PER_CALL
        edges = [0, *(1 + np.flatnonzero(np.diff(calls))).tolist(), n]
        return all(eliminate(starts, columns, self._R, *rows, row) for rows in pairwise(edges))
