"""The sparse Cholesky factor R of AᵀA. Its pattern is laid out once, and its values found often.

Row j of R is a sum of multiples of the rows of A that hold parameter j, less those of the earlier
rows of R. Rows of either kind that share a pattern are a *supernode*. They are dense side by side,
so their products are summed by vector instructions, and only the sum is scattered.

Long rows B are brought in by the Woodbury identity. They may be all that anchors the problem, so
each lends the rest a spring E at one parameter, which the same identity takes away again:
AᵀA = RᵀR + BᵀB − EᵀE.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, dot
from lsqlearn.linalg.sparse_rows import Damped, Index, Rows
from lsqlearn.nonlinear.sparse.ordering import HEIGHT, MARK, OUTSIDE, PARENT, SIZE, Graph

# Added to a diagonal of ones, so that a singular matrix has no pivot that is all rounding error.
SHIFT = 1e-14
MOST_ROWS = 48  # of a supernode, so that it stays in the cache
WORK_AT_A_TIME = 1_000_000_000  # so that Ctrl-C is heard
U, ONE = np.uint64, np.uint64(1)  # an unsigned index needs no test of its sign


class Factor(NamedTuple):
    """The n rows of R, each with its diagonal first, and then those of A.

    Row i has the ``values`` from starts[i] to the next, and their ``columns`` from heads[i] on.
    Those are numbered in the ``order`` of elimination. (AᵀA)⁻¹ is (RᵀR)⁻¹ − VᵀW.
    """

    starts: Any
    heads: Any
    columns: Any
    values: Floats
    order: Any
    W: Floats
    V: Floats


class Cholesky:
    """Calling it applies (AᵀA + shift·I)⁻¹, for the A last given to `factorise`."""

    def __init__(self, J: Rows, graph: Graph) -> None:
        (cliques, owners), n = graph.eliminated(), graph.n
        self._long, self._alone, self.diagonal = graph.long, graph.alone, np.empty(n)
        order, first = np.empty(n, Index), len(graph.cliques.starts) - 1
        rows, width, entries = _number(cliques, first, owners, order)
        (starts, heads, self._ends), columns = (
            np.zeros((3, rows + 1), Index),
            np.empty(width, Index),
        )
        pattern = starts, heads, columns
        _lay_out(cliques, first, owners, order, *graph.by_column[:2], self._ends, *pattern)
        self._places, self._spots = np.empty(len(J.columns), Index), np.empty((2, n), Index)
        _place(*J[:2], graph.of_row, cliques, order, *pattern, self._spots[0], self._places)
        self.factor = Factor(*pattern, np.zeros(entries + 1), order, *np.empty((2, 0, n)))
        self._lists, self._sums = np.empty((3, rows), np.int32), np.zeros(n)

    @property
    def work(self) -> float:
        """The multiplications that a factor takes."""
        lengths = np.diff(self.factor.starts[: len(self._sums) + 1]).astype(float)
        return dot(lengths, lengths)

    def factorise(self, A: Damped, shift: float = SHIFT) -> None:
        n, springs, top = len(A.d), A.d, 0
        if len(self._long):
            B = A.J.matrix(n)[self._long].toarray() * A.scales
            E = np.zeros(B.shape)
            for row, spring in zip(B, E, strict=True):
                spring[np.argmax(np.abs(row) * ~E.any(axis=0))] = 1.0
            self._U, springs = np.vstack([B, E]), np.hypot(A.d, E.sum(axis=0) ** 0.5)
        R, entries = self.factor[:5], (*A.J[1:], A.scales, springs, self._alone, self._places)
        _load(*entries, *R[:4], self.diagonal, self._ends, self._lists)
        work = self._ends, self._lists, self._spots, self._sums
        while top < n:
            top = _eliminate(*R, self.diagonal, shift, top, *work)
        self.take_in_long_rows()

    def take_in_long_rows(self) -> None:
        if len(self._long):
            self.factor = self.factor._replace(W=self._U[:0], V=self._U[:0])
            W, signs = np.array([self(row) for row in self._U]), np.repeat([1, -1], len(self._long))
            V = np.linalg.pinv(np.diag(signs) + self._U @ W.T, rtol=0.0) @ W
            self.factor = self.factor._replace(W=W, V=V)

    def __call__(self, g: Floats) -> Floats:
        substitute(*self.factor, g, np.empty(len(g)), x := np.empty(len(g)))
        return x

    def on_the_diagonal(self, values: Floats) -> Floats:
        """Each parameter's own, of values that are laid out as R's are."""
        return values[self.factor.starts[np.argsort(self.factor.order)]]


@kernel(allocates=False)
def _number(cliques: Any, first: int, owners: Ints, order: Any) -> tuple[int, int, int]:
    """Fill in the order. A clique's rows follow all those beneath it, so they meet in the cache.

    Those of the factor begin at the ``first``. Returns the rows, columns and values to be held.
    """
    n, top, rows, columns, values = len(order), 0, 0, 0, 0
    for c in range(len(cliques)):
        height, cliques[c, OUTSIDE] = np.int64(cliques[c, HEIGHT]), 0
        cliques[c, SIZE] += height if c >= first else 0
        rows, columns = rows + height, columns + cliques[c, SIZE]
        values += height * cliques[c, SIZE] - (height * (height - 1) // 2 if c >= first else 0)
    for c in range(first, len(cliques)):  # OUTSIDE now counts the rows of a clique and beneath it
        cliques[c, OUTSIDE] += cliques[c, HEIGHT]
        cliques[cliques[c, PARENT], OUTSIDE] += cliques[c, OUTSIDE] if cliques[c, PARENT] else 0
    for c in range(len(cliques) - 1, first - 1, -1):  # and then is the end of those still to place
        count, parent = cliques[c, OUTSIDE], cliques[c, PARENT]
        top += 0 if parent else count
        end = cliques[parent, OUTSIDE] if parent else top
        cliques[parent, OUTSIDE] -= count if parent else 0
        cliques[c, MARK] = cliques[c, OUTSIDE] = end - cliques[c, HEIGHT]
    for j in range(n):
        while owners[j] < n:
            owners[j] = owners[owners[j]]
        order[cliques[owners[j] - n, MARK]] = j
        cliques[owners[j] - n, MARK] += 1
    return rows, columns, values


@kernel(allocates=False)
def _lay_out(
    cliques: Any, first: int, owners: Ints, order: Any, tops: Any, lists: Any,
    ends: Any, starts: Any, heads: Any, columns: Any,
) -> None:  # fmt: skip
    """A parameter is a column of its cliques in J, and of all above those up to its own."""
    n, i, used, of_J = len(order), 0, 0, 0
    while i < len(starts) - 1:
        c, of_J = (owners[order[i]] - n, 0) if i < n else (of_J, of_J + 1)
        cliques[c, OUTSIDE], cliques[c, MARK], height = used, -1, cliques[c, HEIGHT]
        for k in range(height):
            skipped = k if i < n else 0
            heads[i + k], ends[i + k] = used + skipped, i + min(k + MOST_ROWS, height)
            starts[i + k + 1] = starts[i + k] + cliques[c, SIZE] - skipped
        used, cliques[c, HEIGHT], i = used + cliques[c, SIZE], i, i + height
    for column in range(n):
        j = order[column]
        for k in range(tops[j], tops[j + 1] + 1):
            c = np.int64(lists[k - 1]) if k > tops[j] else owners[j] - n
            while cliques[c, MARK] != column:
                columns[cliques[c, OUTSIDE]], cliques[c, MARK] = column, column
                cliques[c, OUTSIDE] += 1
                c = cliques[c, PARENT] if k > tops[j] else c


@kernel(allocates=False)
def _place(
    tops: Any, parameters: Any, of_row: Ints, cliques: Any, order: Any,
    starts: Any, heads: Any, columns: Any, spots: Any, places: Any,
) -> None:  # fmt: skip
    """Where each entry of J goes. A clique's HEIGHT has become the number of its next row."""
    last = -1
    for row in range(len(of_row)):
        c = of_row[row]
        i = cliques[c, HEIGHT] if c >= 0 else len(starts) - 1
        cliques[c, HEIGHT] += c >= 0
        for k in range(cliques[c, SIZE] if last != c >= 0 else 0):
            spots[order[columns[heads[i] + k]]] = k
        for k in range(tops[row], tops[row + 1]):
            places[k] = starts[i] + (spots[parameters[k]] if c >= 0 else 0)
        last = c


@kernel(allocates=False)
def _load(
    parameters: Any, J: Floats, scales: Floats, d: Floats, alone: Any, places: Any,
    starts: Any, heads: Any, columns: Any, values: Floats, diagonal: Floats, ends: Any, lists: Any,
) -> None:  # fmt: skip
    """Put in the rows of A, with each of their supernodes waiting for its first column.

    Rows of one entry only add to the ``diagonal``. What is held has a 1 there.
    """
    (waiting, following, unused), s = (lists[0], lists[1], lists[2]), len(scales)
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
        s = np.int64(ends[s])


@kernel(allocates=False, reorder_sums=True)
def _eliminate(
    starts: Any, heads: Any, columns: Any, R: Floats, order: Any, diagonal: Floats,
    shift: float, top: int, ends: Any, lists: Any, spots: Any, sums: Floats,
) -> int:  # fmt: skip
    """Finish some supernodes of R, from row ``top`` on, and return the row after them.

    Each is known by its first row s. It has ``unused`` entries at the end of its rows, and is
    ``waiting`` for the row that the first of those updates, with others ``following`` it.
    """
    waiting, following, unused, n, work = lists[0], lists[1], lists[2], len(order), 0
    places, own = spots[0], spots[1]
    while top < n and work < WORK_AT_A_TIME:
        first, end, length = U(top), U(ends[U(top)]), U(starts[U(top) + ONE] - starts[U(top)])
        for k in range(length):  # counted from the end, a column's place is the same in each row
            places[columns[heads[first] + k]] = length - k
        for k in range(starts[first], starts[end]):
            R[k] = 0.0
        for j in range(first, end):
            later = waiting[j]
            while later >= 0:
                s = U(later)
                later, left = following[s], U(unused[s])
                head, taken = heads[s] + (starts[s + ONE] - starts[s]) - left, U(0)
                for k in range(left):
                    own[k] = places[columns[head + k]]
                    taken += U(own[k] > length - (end - first))
                sign = -1.0 if s < n else 1.0
                _add(starts, R, s, U(ends[s]), sign, columns[head:], own, taken, left, sums)
                work += np.int64(left * taken * (ends[s] - s))
                if taken < left:
                    row = columns[head + taken]
                    unused[s], following[s], waiting[row] = left - taken, waiting[row], s
            left, stop = length - (j - first), starts[j + ONE]
            for i in range(first, j):
                a, b = starts[i + ONE] - left, starts[j]
                x = R[a]
                for k in range(left):
                    R[b + k] -= x * R[a + k]
            # Rounding may leave the pivot of a singular matrix below zero.
            square = R[starts[j]] + diagonal[order[j]] + shift
            R[starts[j]] = pivot = math.sqrt(max(abs(square), 1e-20))
            for k in range(starts[j] + ONE, stop):
                R[k] *= 1 / pivot
        if end - first < length:
            row = columns[heads[first] + end - first]
            unused[first], following[first], waiting[row] = (
                length - (end - first),
                waiting[row],
                top,
            )
        top = np.int64(end)
    return top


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
def substitute(
    starts: Any, heads: Any, columns: Any, R: Floats, order: Any, W: Floats, V: Floats,
    g: Floats, z: Floats, x: Floats,
) -> None:  # fmt: skip
    """Fill x with (AᵀA)⁻¹g. z is to work in."""
    n = U(len(order))
    for j in range(n):
        z[j] = g[order[j]]
    for j in range(n):
        start, head = U(starts[j]), U(heads[j])
        z[j] = own = z[j] * (1 / R[start])
        for k in range(ONE, starts[j + ONE] - start):
            z[columns[head + k]] -= R[start + k] * own
    for done in range(n):
        j = n - ONE - done
        start, head, total = U(starts[j]), U(heads[j]), z[j]
        k = starts[j + ONE] - start
        while (k := k - ONE) > 0:  # the latest result is needed last
            total -= R[start + k] * z[columns[head + k]]
        x[order[j]] = z[j] = total * (1 / R[start])
    for row in range(len(W)):
        add_multiple(x, -dot(W[row], g), V[row])
