"""JᵀJ for a sparse J. Its pattern is found once, and its values at each iteration.

One long row, such as a constraint on a sum, would make it dense. So long rows are kept apart.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.nonlinear.sparse.matrix import Damped, Rows

MOST_LONG_ROWS = 50
# A row is long if it has more entries than this many √n, and than the second.
LONG, NEVER_LONG = 3.0, 30


def long_rows(starts: Any, n: int) -> Any:
    """None are set apart if there are many."""
    found = np.flatnonzero(np.diff(starts) > max(LONG * n**0.5, NEVER_LONG))
    return found if len(found) <= MOST_LONG_ROWS else found[:0]


def products_in(starts: Any, n: int) -> float:
    """How many multiplications it takes to form JᵀJ, without the long rows."""
    lengths = np.delete(np.diff(starts), long_rows(starts, n)).astype(float)
    return float(lengths @ (lengths + 1) / 2)


@kernel(allocates=False)
def _list_upper(J: Rows, by_column: Rows, seen: Any, ends: Any, out: Any) -> None:
    """The pattern of the upper triangle by columns, each with its diagonal entry last."""
    (starts, columns, _), (tops, rows, entries), count = J, by_column, 0
    for j in range(len(tops) - 1):
        for k in range(tops[j], tops[j + 1]):
            for earlier in range(starts[rows[k]], entries[k]):
                if seen[columns[earlier]] != j:
                    seen[columns[earlier]], out[count] = j, columns[earlier]
                    count += 1
        out[count] = j
        ends[j + 1] = count = count + 1


@kernel(allocates=False)
def _fill_upper(J: Rows, by_column: Rows, scales: Floats, sums: Floats, H: Rows) -> None:
    (starts, columns, values), (tops, rows, entries) = J, by_column
    for j in range(len(tops) - 1):
        for k in range(tops[j], tops[j + 1]):
            own = values[entries[k]] * scales[j]
            sums[j] += own * values[entries[k]]
            for earlier in range(starts[rows[k]], entries[k]):
                sums[columns[earlier]] += own * values[earlier]
        for k in range(H.starts[j], H.starts[j + 1]):
            i = H.columns[k]
            H.values[k], sums[i] = sums[i] * scales[i], 0.0


class NormalMatrix:
    """For one pattern of J, whose rows are sorted.

    ``by_column`` leaves out the long rows, and its values say where in J each entry is.
    """

    def __init__(self, J: Rows, n: int) -> None:
        self.n, self.pattern, self.longest_row = n, J, int(np.diff(J.starts).max())
        self.long, self.products = long_rows(J.starts, n), products_in(J.starts, n)
        entries = J._replace(values=np.arange(len(J.columns), dtype=np.uint32)).matrix(n).tocsc()
        if len(self.long):
            kept = ~np.isin(entries.indices, self.long)
            tops = np.concatenate([[0], kept.cumsum()])[entries.indptr]
            entries = csc_array((entries.data[kept], entries.indices[kept], tops), entries.shape)
        self.by_column = Rows.of(entries)

    def suits(self, J: Rows) -> bool:
        return all(map(np.array_equal, J[:2], self.pattern[:2]))

    def upper(self, A: Damped, diagonal: Floats) -> Any:
        """The upper triangle for A's short rows, plus a diagonal. The next call overwrites it."""
        H = self._upper
        _fill_upper(A.J, self.by_column, A.scales, np.zeros(self.n), Rows.of(H))
        H.data[H.indptr[1:] - 1] += diagonal
        return H

    def long_part(self, A: Damped) -> Floats:
        """A's long rows, (k, n)."""
        if len(self.long) == 0:
            return np.empty((0, self.n))
        return A.J.matrix(self.n)[self.long].toarray() * A.scales

    @cached_property
    def _upper(self) -> Any:
        n, ends = self.n, np.zeros(self.n + 1, np.int32)
        out = np.empty(int(min(self.products, n * (n + 1) / 2)) + n, np.int32)
        _list_upper(self.pattern, self.by_column, np.full(n, -1), ends, out)
        H = csc_array((np.zeros(ends[-1]), out[: ends[-1]].copy(), ends), shape=(n, n))
        H.sort_indices()
        return H
