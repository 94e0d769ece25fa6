"""The sparse Cholesky factor R of AᵀA. Its pattern is laid out once, and its values found often.

Row j of R is a sum of multiples of the rows of A that hold parameter j, less those of the earlier
rows of R. Rows of either kind that share a pattern are a *supernode*. They are dense side by side,
so their products are summed by vector instructions, and only the sum is scattered.

Long rows B stay out of R. With Z = BR⁻¹, AᵀA = Rᵀ(I + ZᵀZ)R, and the middle has a square root that
is as cheap to invert as B is to apply. Unlike the Woodbury identity, that stays accurate and
positive where R is singular, as it is if the long rows are all that anchors the problem.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, dot
from lsqlearn.linalg.sparse_rows import Damped, Index, Rows, signed, unsigned
from lsqlearn.nonlinear.sparse.ordering import FIRST, HEIGHT, MARK, OUTSIDE, PARENT, SIZE, Graph

# Added to a diagonal of ones, so that a singular matrix has no pivot that is all rounding error.
SHIFT = 1e-14
MOST_ROWS = 48  # of a supernode, so that it stays in the cache
WORK_AT_A_TIME = 1_000_000_000  # so that Ctrl-C is heard
NO_LONG_ROWS = np.empty((0, 0))
U, ONE = unsigned, unsigned(1)
# Once the order is found, two columns of the cliques' table hold each one's next row and column.
NEXT_ROW, NEXT_COLUMN = OUTSIDE, FIRST


class Factor(NamedTuple):
    """The n rows of R, each with its diagonal first, and then those of A.

    Row i has the ``values`` from starts[i] to the next, and their ``columns`` from heads[i] on.
    Those are numbered in the ``order`` of elimination, in which (I + ZᵀZ)⁻¹ is (I − QᵀQ)². Kernels
    are given it as a plain tuple, whose type Numba sees sooner.
    """

    starts: Any
    heads: Any
    columns: Any
    values: Floats
    order: Any
    Q: Floats


class Cholesky:
    """Calling it applies (AᵀA + shift·I)⁻¹, for the A last given to `factorise`.

    ``B`` holds its long rows, and ``diagonal`` the squares of its rows of one entry.
    """

    def __init__(self, J: Rows, graph: Graph) -> None:
        (cliques, owners), n = graph.eliminated(), graph.n
        self._long, self._alone, self.diagonal = graph.long, graph.alone, np.empty(n)
        order, first = np.empty(n, Index), len(graph.cliques.starts) - 1
        rows, width, entries, self.work = _number(cliques, first, owners, order)
        (starts, heads, ends), columns = np.zeros((3, rows + 1), Index), np.empty(width, Index)
        self._places, scratch = np.empty(len(J.columns), Index), np.empty((2, n), Index)
        self.factor = Factor(starts, heads, columns, np.zeros(entries + 1), order, NO_LONG_ROWS)
        _lay_out(cliques, first, owners, *graph.by_column[:2], self.factor[:], ends)
        _place(*J[:2], graph.of_row, cliques, self.factor[:], scratch[0], self._places)
        # For each supernode, the row after its last, and its place in the queues of `_eliminate`.
        self._supernodes = ends, np.empty((3, rows), np.int32)
        self._scratch = scratch, np.zeros(n)

    def factorise(self, A: Damped, shift: float = SHIFT) -> None:
        n, top = len(A.d), 0
        state: Any = self.factor[:], self.diagonal, *self._supernodes
        _load(A.J.columns, A.J.values, A.scales, A.d, self._alone, self._places, *state)
        while top < n:
            top = _eliminate(shift, top, *self._scratch, *state)
        self.B = A.J.matrix(n)[self._long].toarray() * A.scales if len(self._long) else NO_LONG_ROWS
        self.take_in_long_rows()

    def take_in_long_rows(self) -> None:
        if len(self.B):
            for row, z in zip(self.B, Z := np.empty(self.B.shape), strict=True):
                _forward(self.factor[:], row, z)
            vectors, singular, _ = np.linalg.svd(Z.T, full_matrices=False)
            Q = vectors * np.sqrt(1 - 1 / np.hypot(1, singular))
            self.factor = self.factor._replace(Q=Q.T.copy())

    def __call__(self, g: Floats) -> Floats:
        substitute(self.factor[:], g, np.empty(len(g)), x := np.empty(len(g)))
        return x

    def without_long_rows(self, g: Floats) -> Floats:
        """(RᵀR)⁻¹g."""
        substitute((*self.factor[:-1], NO_LONG_ROWS), g, np.empty(len(g)), x := np.empty(len(g)))
        return x

    def on_the_diagonal(self, values: Floats) -> Floats:
        """Each parameter's own, of values that are laid out as R's are."""
        return values[self.factor.starts[np.argsort(self.factor.order)]]


@kernel(allocates=False)
def _number(cliques: Any, first: int, owners: Ints, order: Any) -> tuple[int, int, int, float]:
    """Fill in the order, and count rows, columns, values and work. R's are from ``first``."""
    n, rows, columns, values, work = len(order), 0, 0, 0, 0.0
    for k in range(len(cliques)):
        c = (first + k) % len(cliques)
        height, cliques[c, NEXT_ROW] = signed(cliques[c, HEIGHT]), rows
        cliques[c, SIZE] += height if c >= first else 0
        for row in range(height):
            length = cliques[c, SIZE] - (row if c >= first else 0)
            values, work = values + length, work + (c >= first) * float(length) ** 2
        rows, columns = rows + height, columns + cliques[c, SIZE]
    for j in range(n):
        while owners[j] < n:
            owners[j] = owners[owners[j]]
        order[cliques[owners[j] - n, NEXT_ROW]] = j
        cliques[owners[j] - n, NEXT_ROW] += 1
    return rows, columns, values, work


@kernel(allocates=False)
def _lay_out(
    cliques: Any, first: int, owners: Ints, tops: Any, lists: Any, factor: Any, ends: Any
) -> None:
    """A parameter is a column of its cliques in J, and of all above those up to its own."""
    (starts, heads, columns, _, order, _), top, used = factor, 0, 0
    for turn in range(len(cliques)):
        c = (first + turn) % len(cliques)
        cliques[c, NEXT_COLUMN], cliques[c, MARK], end = used, -1, top + cliques[c, HEIGHT]
        for i in range(top, end):
            skipped = i - top if c >= first else 0
            heads[i], ends[i] = used + skipped, min(i + MOST_ROWS, end)
            starts[i + 1] = starts[i] + cliques[c, SIZE] - skipped
        top, used = end, used + cliques[c, SIZE]
    for column, j in enumerate(order):
        for k in range(tops[j], tops[j + 1] + 1):
            c = signed(lists[k - 1]) if k > tops[j] else owners[j] - len(order)
            while cliques[c, MARK] != column:
                columns[cliques[c, NEXT_COLUMN]], cliques[c, MARK] = column, column
                cliques[c, NEXT_COLUMN] += 1
                c = cliques[c, PARENT] if k > tops[j] else c


@kernel(allocates=False)
def _place(
    tops: Any, parameters: Any, of_row: Ints, cliques: Any, factor: Any, offsets: Any, places: Any
) -> None:
    """Where each entry of J goes. One that is in no clique goes to a spare place at the end."""
    (starts, heads, columns, _, order, _), last = factor, -1
    for row, c in enumerate(of_row):
        i = cliques[c, NEXT_ROW] if c >= 0 else len(starts) - 1
        cliques[c, NEXT_ROW] += c >= 0
        for k in range(cliques[c, SIZE] if last != c >= 0 else 0):
            offsets[order[columns[heads[i] + k]]] = k
        for k in range(tops[row], tops[row + 1]):
            places[k] = starts[i] + (offsets[parameters[k]] if c >= 0 else 0)
        last = c


@kernel(allocates=False)
def _load(
    parameters: Any, J: Floats, scales: Floats, d: Floats, alone: Any, places: Any,
    factor: Any, diagonal: Floats, ends: Any, queues: Any,
) -> None:  # fmt: skip
    """Put in the rows of A, with each of their supernodes waiting for its first column.

    Rows of one entry only add to the ``diagonal``. What is held has a 1 there.
    """
    (starts, heads, columns, values, _, _), s = factor, len(scales)
    waiting, following, unused = queues[0], queues[1], queues[2]
    for k in range(len(J)):
        values[places[k]] = J[k] * scales[parameters[k]]
    for j in range(len(d)):
        diagonal[j] = d[j] * d[j] + (scales[j] == 0.0)
    for k in alone:
        diagonal[parameters[k]] += (J[k] * scales[parameters[k]]) ** 2
    waiting[:s].fill(-1)
    while s < len(starts) - 1:
        j = columns[heads[s]]
        unused[s], following[s], waiting[j] = starts[s + 1] - starts[s], waiting[j], s
        s = signed(ends[s])


@kernel(allocates=False, reorder_sums=True)
def _eliminate(
    shift: float, top: int, scratch: Any, sums: Floats,
    factor: Any, diagonal: Floats, ends: Any, queues: Any,
) -> int:  # fmt: skip
    """Finish some supernodes of R, from row ``top`` on, and return the row after them.

    Each is known by its first row s. It has ``unused`` entries at the end of its rows, and is
    ``waiting`` for the row that the first of those updates, with others ``following`` it.
    """
    (starts, heads, columns, R, order, _), of_column, places = factor, scratch[0], scratch[1]
    waiting, following, unused, n, work = queues[0], queues[1], queues[2], len(order), 0
    while top < n and work < WORK_AT_A_TIME:
        first, end, length = U(top), U(ends[U(top)]), U(starts[U(top) + ONE] - starts[U(top)])
        for k in range(length):  # counted from the end, a column's place is the same in each row
            of_column[columns[heads[first] + k]] = length - k
        for k in range(starts[first], starts[end]):
            R[k] = 0.0
        for j in range(first, end):
            later = waiting[j]
            while later >= 0:
                s = U(later)
                later, left = following[s], U(unused[s])
                head, taken = heads[s] + (starts[s + ONE] - starts[s]) - left, U(0)
                for k in range(left):
                    places[k] = of_column[columns[head + k]]
                    taken += U(places[k] > length - (end - first))
                sign = -1.0 if s < n else 1.0
                _add(starts, R, s, U(ends[s]), sign, columns[head:], places, taken, left, sums)
                work += signed(left * taken * (ends[s] - s))
                if taken < left:
                    row = columns[head + taken]
                    unused[s], following[s], waiting[row] = left - taken, waiting[row], s
            _finish_row(starts, R, first, j, diagonal[order[j]] + shift)
        if end - first < length:
            row, unused[top] = columns[heads[first] + end - first], length - (end - first)
            following[top], waiting[row] = waiting[row], top
        top = signed(end)
    return top


@kernel(allocates=False, reorder_sums=True)
def _finish_row(starts: Any, R: Floats, first: Any, j: Any, diagonal: float) -> None:
    """Take from row j the earlier rows of its own supernode, and divide it by its pivot."""
    start, length = U(starts[j]), U(starts[j + ONE] - starts[j])
    for i in range(first, j):
        above = starts[i + ONE] - length
        x = R[above]
        for k in range(length):
            R[start + k] -= x * R[above + k]
    # Rounding may leave the pivot of a singular matrix below zero.
    R[start] = pivot = math.sqrt(max(abs(R[start] + diagonal), 1e-20))
    for k in range(start + ONE, start + length):
        R[k] *= 1 / pivot


@kernel(allocates=False, reorder_sums=True)
def _add(
    starts: Any, R: Floats, first: Any, end: Any, sign: float,
    targets: Any, places: Any, taken: Any, left: Any, sums: Floats,
) -> None:  # fmt: skip
    """Update the first ``taken`` targets by the last ``left`` entries of a supernode's rows.

    They go three at a time. Those of a tall supernode are summed before they are scattered.
    """
    if end - first <= U(3):
        a, b, c, y_sign, z_sign = _three(starts, first, end, left, sign)
        for t in range(taken):
            x, y, z = sign * R[a + t], y_sign * R[b + t], z_sign * R[c + t]
            stop = starts[targets[t] + ONE]
            for k in range(t, left):
                R[stop - places[k]] += x * R[a + k] + y * R[b + k] + z * R[c + k]
        return
    for t in range(taken):
        for i in range(first, end, U(3)):
            a, b, c, y_sign, z_sign = _three(starts, i, end, left, sign)
            x, y, z = sign * R[a + t], y_sign * R[b + t], z_sign * R[c + t]
            for k in range(t, left):
                sums[k] += x * R[a + k] + y * R[b + k] + z * R[c + k]
        stop = starts[targets[t] + ONE]
        for k in range(t, left):
            R[stop - places[k]] += sums[k]
            sums[k] = 0.0


@kernel(allocates=False)
def _three(starts: Any, i: Any, end: Any, left: Any, sign: float) -> Any:
    """Where three rows' last entries begin, and the signs of two, which are 0 past the end."""
    a, b, c = starts[i + ONE], starts[min(i + U(2), end)], starts[min(i + U(3), end)]
    return a - left, b - left, c - left, sign if b != a else 0.0, sign if c != b else 0.0


@kernel(allocates=False, reorder_sums=True)
def substitute(factor: Any, g: Floats, z: Floats, x: Floats) -> None:
    """Fill x with (AᵀA)⁻¹g. z is to work in."""
    (starts, heads, columns, R, order, Q), n = factor, U(len(g))
    _forward(factor, g, z)
    for turn in range(2 * len(Q)):
        add_multiple(z, -dot(Q[turn % len(Q)], z), Q[turn % len(Q)])
    for done in range(n):
        j = n - ONE - done
        start, head, total = U(starts[j]), U(heads[j]), z[j]
        k = starts[j + ONE] - start
        while (k := k - ONE) > 0:  # the latest result is needed last
            total -= R[start + k] * z[columns[head + k]]
        x[order[j]] = z[j] = total * (1 / R[start])


@kernel(allocates=False, reorder_sums=True)
def _forward(factor: Any, g: Floats, z: Floats) -> None:
    """Fill z with R⁻ᵀg, in the order of elimination."""
    (starts, heads, columns, R, order, _), n = factor, U(len(g))
    for j in range(n):
        z[j] = g[order[j]]
    for j in range(n):
        start, head = U(starts[j]), U(heads[j])
        z[j] = own = z[j] * (1 / R[start])
        for k in range(ONE, starts[j + ONE] - start):
            z[columns[head + k]] -= R[start + k] * own
