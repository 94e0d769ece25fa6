"""Cholesky's method by dense panels, for parameters that come in blocks, as poses and points do.

QDLDL factors the much smaller graph of the blocks, which gives the order and the factor's pattern.
Neighbouring columns of that with the same rows are a *supernode*, stored as a dense panel. Nearly
all the work is then BLAS products of panels, several times quicker than going entry by entry.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import qdldl
from scipy.sparse import csc_array

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints

# Blocks are worth having if whole ones have no more than this many times the matrix's entries.
PADDING = 1.6
WIDTHS, WIDEST_PANEL = (9, 7, 6, 5, 4, 3, 2), 48
SAMPLED_COLUMNS, SAMPLED_ENTRIES = 126, 2000
WORK_AT_A_TIME = 3e9  # so that Ctrl-C is heard
U = np.uint64  # an unsigned index needs no test of its sign


def blocks_in(K: Any) -> tuple[int, int] | None:
    """The width of the blocks, and how far the first falls short of it, judged by a sample."""
    n = K.shape[0]
    first = max(int(K.indptr.searchsorted(K.nnz // 2)) - SAMPLED_COLUMNS, 0)
    starts = K.indptr[first : first + SAMPLED_COLUMNS + 1]
    i, j = (
        K.indices[starts[0] : starts[-1]],
        first + np.repeat(np.arange(len(starts) - 1), np.diff(starts)),
    )
    kept = (i // SAMPLED_COLUMNS - i[0] // SAMPLED_COLUMNS) % (len(i) // SAMPLED_ENTRIES + 1) == 0
    i, j = i[kept], j[kept]
    for width in WIDTHS:
        for short in sorted({0, -n % width}):
            a, b = (i + short) // width, (j + short) // width
            apart = np.sort((b * n + a)[a != b])
            if (np.count_nonzero(np.diff(apart)) + 1) * width**2 <= PADDING * len(apart):
                return width, short
    return None


class Panels(NamedTuple):
    """Supernode s has the block columns from firsts[s], and the block ``rows`` from tops[s].

    Its panel, by rows, is the factor's entries from offsets[s]. Each column has an ``owner``.
    ``block`` is as long as a block is wide, so that the kernels are compiled for that width.
    """

    block: tuple[int, ...]
    firsts: Ints
    tops: Ints
    rows: Ints
    offsets: Ints
    owners: Ints


class Supernodes:
    """It takes the place of QDLDL's solver, for the upper triangles of one pattern."""

    def __init__(self, K: Any, w: int, short: int) -> None:
        places, each = np.arange(K.shape[0]) + short, np.diff(K.indptr)
        blocks, count = (places // w).astype(np.int32), places[-1] // w + 1
        a, b = blocks.take(K.indices), np.repeat(np.arange(len(each), dtype=np.int32), each)
        runs = np.flatnonzero(np.append(True, (a[1:] != a[:-1]) | (b[1:] != b[:-1])))
        a, b, columns = a[runs], blocks[b[runs]], b[runs]
        L, _, order = qdldl.Solver(csc_array((1.0 * (a == b), (a, b))), upper=True).factors()
        self._panels = panels = _panels_of(L, w)
        rank = np.argsort(order)
        self._order = rank[blocks] * w + places % w

        # Where in the panels each entry of K goes. A run's entries are in one column of one block.
        a, b, heights = rank[a], rank[b], np.diff(panels.tops)
        owner = panels.owners[np.minimum(a, b)]
        keys = np.repeat(np.arange(len(heights)), heights) * count + panels.rows
        row = keys.searchsorted(owner * count + np.maximum(a, b)) - panels.tops[owner]
        length = w * np.diff(panels.firsts)[owner]
        corner = panels.offsets[owner] + w * (
            row * length + np.minimum(a, b) - panels.firsts[owner]
        )
        inner, spans = places % w, np.diff(runs, append=K.nnz)
        corner += np.where(a > b, 1, length) * inner[columns]
        steps = np.repeat(np.where(a > b, length, 1), spans)
        self._places = np.repeat(corner, spans) + steps * inner.take(K.indices)

        work = np.cumsum(w * heights * np.diff(panels.offsets)) // WORK_AT_A_TIME
        self._stages = [0, *(np.flatnonzero(np.diff(work)) + 1).tolist(), len(heights)]
        self._L, self._update = np.empty(panels.offsets[-1]), np.empty((w * heights.max()) ** 2)
        self.update(K)

    def update(self, K: Any, upper: bool = True) -> None:
        self._L[:] = 0.0
        self._L[self._places] = K.data
        for first, end in pairwise(self._stages):
            _eliminate(self._panels, first, end, self._L, self._update)

    def solve(self, g: Floats) -> Floats:
        x = np.zeros(len(self._panels.block) * len(self._panels.owners))
        x[self._order] = g
        _substitute(self._panels, self._L, x)
        return x.take(self._order)


def _panels_of(L: Any, width: int) -> Panels:
    """From the pattern of a factor below its diagonal."""
    L.sort_indices()
    j, heights = np.arange(L.shape[0]), np.diff(L.indptr) + 1
    rows, starts = np.insert(L.indices, L.indptr[:-1], j), L.indptr[:-1] + j
    continues = (heights[:-1] == heights[1:] + 1) & (rows[starts[:-1] + 1] == j[1:])
    since = j - np.maximum.accumulate(j * np.append(True, ~continues))
    is_first = since % (WIDEST_PANEL // width) == 0
    firsts = np.append(j[is_first], len(j))
    sizes = heights[is_first], heights[is_first] * np.diff(firsts) * width**2
    tops, offsets = (np.append(0, np.cumsum(each)) for each in sizes)
    rows = rows[np.repeat(is_first, heights)].astype(np.int64)
    return Panels((0,) * width, firsts, tops, rows, offsets, np.cumsum(is_first) - 1)


@kernel(reorder_sums=True)
def _eliminate(panels: Panels, first: int, end: int, L: Floats, update: Floats) -> None:
    """Factor each panel, and take its products from the later ones. Pivots are kept inverted."""
    (_, firsts, tops, rows, offsets, owners), w = panels, len(panels.block)
    for s in range(first, end):
        c, r, at = w * (firsts[s + 1] - firsts[s]), w * (tops[s + 1] - tops[s]), offsets[s]
        for left in range(0, c, w):
            own = at + left * c
            for other in range(own, at + r * c, c):
                for j in range(w if left else 0):
                    total = 0.0
                    for k in range(left):
                        total += L[U(other + k)] * L[U(own + j * c + k)]
                    L[U(other + left + j)] -= total
                for j in range(w):
                    entry, pivot = L[U(other + left + j)], U(own + j * c + left + j)
                    for k in range(j):
                        entry -= L[U(other + left + k)] * L[U(own + j * c + left + k)]
                    if other == own + j * c:  # a pivot of zero belongs to the padding
                        L[pivot] = 1 / math.sqrt(abs(entry) + (entry == 0))
                        break
                    L[U(other + left + j)] = entry * L[pivot]
        below, top = L[at + c * c : at + r * c].reshape(r - c, c), tops[s] + c // w
        np.dot(below, below.T, update[: (r - c) * (r - c)].reshape(r - c, r - c))
        a = top
        while a < tops[s + 1]:
            t = owners[U(rows[U(a)])]
            length, found, b = w * (firsts[t + 1] - firsts[t]), tops[t], a
            for row in range(a, tops[s + 1]):
                b += rows[U(row)] < firsts[t + 1]
                while rows[U(found)] != rows[U(row)]:
                    found += 1
                for column in range(a, b):
                    into = offsets[t] + w * (
                        (found - tops[t]) * length + rows[U(column)] - firsts[t]
                    )
                    source = w * ((row - top) * (r - c) + column - top)
                    for i in range(w):
                        for j in range(w):
                            L[U(into + i * length + j)] -= update[U(source + i * (r - c) + j)]
            a = b


@kernel(allocates=False, reorder_sums=True)
def _substitute(panels: Panels, L: Floats, x: Floats) -> None:
    """Overwrite x with (LLᵀ)⁻¹x."""
    (_, firsts, tops, rows, offsets, owners), w = panels, len(panels.block)
    for column in range(len(owners)):
        s, own = owners[column], w * column
        c, left = w * (firsts[s + 1] - firsts[s]), column - firsts[s]
        at = offsets[s] + w * left * (c + 1)
        for i in range(w):
            for k in range(i):
                x[U(own + i)] -= L[U(at + i * c + k)] * x[U(own + k)]
            x[U(own + i)] *= L[U(at + i * c + i)]
        for row in range(tops[s] + left + 1, tops[s + 1]):
            at += w * c
            for i in range(w):
                total = 0.0
                for k in range(w):
                    total += L[U(at + i * c + k)] * x[U(own + k)]
                x[U(w * rows[U(row)] + i)] -= total
    for column in range(len(owners) - 1, -1, -1):
        s, own = owners[column], w * column
        c, left = w * (firsts[s + 1] - firsts[s]), column - firsts[s]
        at = diagonal = offsets[s] + w * left * (c + 1)
        for row in range(tops[s] + left + 1, tops[s + 1]):
            at += w * c
            for k in range(w):
                total = 0.0
                for i in range(w):
                    total += L[U(at + i * c + k)] * x[U(w * rows[U(row)] + i)]
                x[U(own + k)] -= total
        for i in range(w - 1, -1, -1):
            x[U(own + i)] *= L[U(diagonal + i * c + i)]
            for k in range(i):
                x[U(own + k)] -= L[U(diagonal + i * c + k)] * x[U(own + i)]
