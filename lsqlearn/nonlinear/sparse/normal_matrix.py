"""A sparse least-squares matrix A, and AᵀA, whose pattern is found once and its values often.

One long row, such as a constraint on a sum, would make AᵀA dense. So long rows are kept apart.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_matrix

from lsqlearn.core.kernel import kernel
from lsqlearn.core.record import Record
from lsqlearn.core.types import Floats, Ints
from lsqlearn.linalg.sparse_rows import Index, Rows, add_transposed, multiply

MOST_LONG_ROWS = 50
# A row is long if it has more entries than this many √n, and than the second.
LONG, NEVER_LONG = 3.0, 30
# BLAS multiplies so many times as quickly, zeros and all.
DENSE_SPEED = 16


class Damped(Record):
    """J·diag(scales), whose columns have length 1 or 0, stacked over diag(d)."""

    J: Rows
    scales: Floats
    d: Floats

    def damped_by(self, d: Floats) -> "Damped":
        return Damped(self.J, self.scales, d)

    def holding(self, held: Any) -> "Damped":
        return Damped(self.J, np.where(held, 0.0, self.scales), self.d)

    def times(self, theta: Floats) -> Floats:
        out = np.empty(len(self.J.starts) - 1 + len(theta))
        _times(*self.J, self.scales, self.d, theta, out)
        return out

    def transposed_times(self, r: Floats) -> Floats:
        """r may leave out the rows of diag(d), if it is zero there."""
        _transposed_times(*self.J, self.scales, self.d, r, g := np.zeros(len(self.d)))
        return g


@kernel(allocates=False)
def _times(
    starts: Any, columns: Any, values: Floats, scales: Floats, d: Floats, theta: Floats, out: Floats
) -> None:
    below = out[len(starts) - 1 :]
    for j in range(len(d)):
        below[j] = scales[j] * theta[j]
    multiply(starts, columns, values, below, out)
    for j in range(len(d)):
        below[j] = d[j] * theta[j]


@kernel(allocates=False)
def _transposed_times(
    starts: Any, columns: Any, values: Floats, scales: Floats, d: Floats, r: Floats, g: Floats
) -> None:
    add_transposed(starts, columns, values, r, g)
    below = r[len(starts) - 1 :]
    for j in range(len(d)):
        g[j] = scales[j] * g[j] + (d[j] * below[j] if len(below) else 0.0)


def short_rows(J: Rows, n: int) -> tuple[int, float]:
    """The most entries in a row that is not set apart, and the products that JᵀJ takes of those."""
    counts, limit = J.counts.astype(float), max(LONG * n**0.5, NEVER_LONG)
    if (longest := counts.max()) > limit and np.count_nonzero(counts > limit) <= MOST_LONG_ROWS:
        counts = counts[counts <= limit]
        longest = counts.max(initial=0)
    return int(longest), float(counts @ counts + len(J.columns)) / 2


class NormalMatrix:
    """For one pattern of J. ``by_column`` leaves out the ``long`` rows."""

    def __init__(self, J: Rows, n: int) -> None:
        self.n, self.pattern, (self.longest, self.products) = n, J, short_rows(J, n)
        self.by_column = J.by_column(n, self.longest)
        (self.long,) = (J.counts > self.longest).nonzero()
        self.is_full = 2 * DENSE_SPEED * self.products > max((len(J.starts) - 1) * n * n, 1e7)

    def suits(self, J: Rows) -> bool:
        own = self.pattern
        return J.columns is own.columns or all(map(np.array_equal, J[:2], own[:2]))

    def upper_pattern(self, edges: Any, blocks: Any, first: int = 0) -> Rows:
        """The upper triangle by columns, where each block of parameters counts as one.

        Those listed, from the ``first`` on, lie between the ``edges``. ``blocks`` has each entry's.
        """
        (tops, rows, _), starts, count = self.by_column, self.pattern.starts, len(edges) - 1
        ends = np.zeros(count + 1, Index)
        out = np.empty(int(min(self.products, count * (first + count))) + count, Index)
        marks = np.full(len(starts) + self.n, -1)
        _list_upper(starts, blocks, tops[edges], rows, first, marks, ends, out)
        return Rows(ends, out[: ends[-1]].copy(), np.zeros(ends[-1]))

    def fill(self, A: Damped, shift: float, H: Rows, order: Ints, ranks: Any = None) -> None:
        """Fill H's pattern with AᵀA + shift·I, but for the long rows. What is held has a 1.

        H is an upper triangle by columns. Or it is one by rows in a new ``order``, and ``ranks``
        has J's columns in that order.
        """
        if not self.is_full:
            J = A.J.starts, A.J.columns if ranks is None else ranks, A.J.values
            work: Any = order, ranks is None, A.scales[order], np.zeros(self.n), *H
            _fill(*J, *self.by_column, A.d, shift, *work)
            return
        dense = A.J.matrix(self.n).toarray()
        dense *= A.scales
        dense[self.long] = 0.0
        whole = dense.T @ dense + np.diag(A.d * A.d + (A.scales == 0) + shift)
        H.values[:] = whole[order.repeat(H.counts), order[H.columns]]

    def upper(self, A: Damped, shift: float) -> Any:
        """The upper triangle of that, for SciPy and QDLDL. The next call overwrites it."""
        H, order, matrix = self._upper
        self.fill(A, shift, H, order)
        return matrix

    @cached_property
    def _upper(self) -> tuple[Rows, Ints, Any]:
        H = self.upper_pattern(edges := np.arange(self.n + 1), self.pattern.columns)
        return H._replace(values=(matrix := as_columns(H)).data), edges[:-1], matrix


def as_columns(H: Rows) -> Any:
    """QDLDL would convert any other kind of matrix to this, at every call."""
    layout, n = (H.columns.view(np.int32), H.starts.view(np.int32)), len(H.starts) - 1
    return csc_matrix((H.values, *layout), shape=(n, n))


@kernel(allocates=False)
def _list_upper(
    starts: Any, columns: Any, tops: Any, rows: Any, first: int, marks: Ints, ends: Any, out: Any
) -> None:
    """Each column ends with its diagonal entry."""
    done, seen, count = marks[: len(starts)], marks[len(starts) :], 0
    for c in range(len(tops) - 1):
        j = first + c
        for k in range(tops[c], tops[c + 1]):
            i = rows[k]
            if done[i] != j and count - ends[c] < j:
                done[i] = j
                for entry in range(starts[i], starts[i + 1]):
                    other = columns[entry]
                    if other < j and seen[other] != j:
                        seen[other], out[count], count = j, other, count + 1
        out[count] = j
        ends[c + 1] = count = count + 1


@kernel(allocates=False)
def _fill(
    starts: Any, columns: Any, values: Floats, tops: Any, rows: Any, entries: Any,
    d: Floats, shift: float, order: Ints, backwards: bool, scales: Floats, sums: Floats,
    ends: Any, others: Any, H: Floats,
) -> None:  # fmt: skip
    """A whole column is summed. The half that is not wanted falls on those that are done."""
    for turn in range(len(order)):
        t = len(order) - 1 - turn if backwards else turn
        j, scale = order[t], scales[t]
        for k in range(tops[j], tops[j + 1]):
            own, i = values[entries[k]] * scale, np.uint64(rows[k])
            for entry in range(starts[i], starts[i + np.uint64(1)]):
                sums[columns[entry]] += own * values[entry]
        for k in range(ends[t], ends[t + 1]):
            H[k], sums[others[k]] = sums[others[k]] * scales[others[k]], 0.0
        H[ends[t + 1] - 1 if backwards else ends[t]] += d[j] * d[j] + (scale == 0.0) + shift
