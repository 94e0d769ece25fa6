"""Cholesky's method for parameters that come in blocks, as poses and points do.

QDLDL orders the much smaller graph of the blocks, and gives the pattern of its factor. Rows of R
that follow one another with the same pattern are a *supernode*. They are dense side by side, so
their products are summed by vector instructions, and only the sum is scattered.
"""

import math
from typing import Any

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.linalg.sparse_rows import Index, Rows
from lsqlearn.nonlinear.sparse.normal_matrix import NormalMatrix

# Blocks are worth having if whole ones have no more than this many times the matrix's entries.
PADDING = 1.6
WIDTHS, SAMPLED_COLUMNS = (9, 7, 6, 5, 4, 3, 2), 126
MOST_ROWS = 48  # of a supernode, so that it stays in the cache
WORK_AT_A_TIME = 1_000_000_000  # so that Ctrl-C is heard
U = np.uint64


def blocks_in(normal: NormalMatrix) -> tuple[int, int] | None:
    """The width of the blocks, and how far the first falls short of it, judged by a sample."""
    n = normal.n
    sample = np.arange(first := n // 2, min(first + SAMPLED_COLUMNS, n) + 1)
    H = normal.upper_pattern(sample, normal.pattern.columns, first)
    i, j = H.columns.astype(np.int64), sample[:-1].repeat(H.counts)
    for width in WIDTHS:
        for short in sorted({0, -n % width}):
            a, b = (i + short) // width, (j + short) // width
            apart = np.sort((b * n + a)[a != b])
            if (np.count_nonzero(np.diff(apart)) + 1) * width**2 <= PADDING * len(apart):
                return width, short
    return None


def factor_pattern(L: Any, sizes: Ints) -> Rows:
    """That of R, by rows and with the diagonal first, from QDLDL's L for blocks of these sizes."""
    L.sort_indices()
    edges, beyond = (np.append(0, each.cumsum()) for each in (sizes, sizes[L.indices]))
    lengths = (edges[1:] + np.diff(beyond[L.indptr])).repeat(sizes) - np.arange(edges[-1])
    starts = np.append(0, lengths.cumsum()).astype(Index)
    R = Rows(starts, np.empty(starts[-1], Index), np.empty(starts[-1]))
    _list_columns(L.indptr.astype(Index), L.indices.astype(Index), edges, R.columns)
    return R


@kernel(allocates=False)
def _list_columns(tops: Any, below: Any, edges: Ints, columns: Any) -> None:
    k = 0
    for block in range(len(edges) - 1):
        first = k
        for a in range(tops[block], tops[block + 1] + 1):
            other = below[a - 1] if a > tops[block] else block
            for column in range(edges[other], edges[other + 1]):
                columns[U(k)], k = column, k + 1
        end = k
        for skipped in range(1, edges[block + 1] - edges[block]):
            for a in range(first + skipped, end):
                columns[U(k)], k = columns[U(a)], k + 1


def eliminate(R: Rows) -> None:
    """Turn an upper triangle, laid out in the pattern of its factor, into that factor."""
    n, top = len(R.starts) - 1, 0
    lists, places, sums = np.full((4, n), -1), np.empty(n, Index), np.zeros(n)
    while top < n:
        top = _eliminate(*R, top, lists, places, sums)


@kernel(allocates=False, reorder_sums=True)
def _eliminate(
    starts: Any, columns: Any, R: Floats, top: int, lists: Ints, places: Any, sums: Floats
) -> int:
    """Finish some supernodes, from row ``top`` on, and return the row after them.

    Each is known by its first row s. It has ``unused`` entries at the end of its rows, and is
    ``waiting`` for the row that the first of those updates, with others ``following`` it.
    """
    ends, unused, waiting, following, work = lists[0], lists[1], lists[2], lists[3], 0
    while top < len(ends) and work < WORK_AT_A_TIME:
        end, length = top + 1, np.int64(starts[top + 1] - starts[top]).item()
        while end - top < min(length, MOST_ROWS) and (
            columns[starts[top] + end - top] == end
            and starts[end + 1] - starts[end] == length - (end - top)
        ):
            end += 1
        for k in range(length):  # counted from the end, a column's place is the same in each row
            places[columns[starts[top] + k]] = length - k
        ends[top], unused[top] = end, length
        for j in range(top, end):
            s = waiting[j]
            while s >= 0:
                stop, later, left = starts[s + 1], following[s], unused[s]
                work += left * (ends[s] - s) * (end - j)
                while left > 0 and columns[U(stop - left)] < end:
                    _subtract(starts, columns, R, s, ends[s], left, places, sums)
                    left -= 1
                if left > 0:
                    row = columns[U(stop - left)]
                    unused[s], following[s], waiting[row] = left, waiting[row], s
                s = later
            _subtract(starts, columns, R, top, j, length - (j - top), places, sums)
            # Rounding may leave the pivot of a singular matrix below zero.
            R[starts[j]] = pivot = math.sqrt(max(abs(R[starts[j]]), 1e-20))
            for k in range(starts[j] + 1, starts[j + 1]):
                R[U(k)] *= 1 / pivot
        if end - top < length:
            row = columns[starts[top] + end - top]
            unused[top], following[top], waiting[row] = length - (end - top), waiting[row], top
        top = end
    return top


@kernel(allocates=False, reorder_sums=True)
def _subtract(
    starts: Any, columns: Any, R: Floats, first: int, end: int, left: int, places: Any, sums: Floats
) -> None:
    """Take from one row its multiples of the last entries of earlier rows, three at a time."""
    for i in range(first, end, 3):
        a = U(starts[U(i + 1)] - left)
        b, c = U(starts[U(min(i + 2, end))] - left), U(starts[U(min(i + 3, end))] - left)
        x, y, z = R[a], R[b] if i + 1 < end else 0.0, R[c] if i + 2 < end else 0.0
        if i + 3 < end:
            for k in range(U(left)):
                sums[k] += x * R[a + k] + y * R[b + k] + z * R[c + k]
        else:
            stop = U(starts[columns[a] + U(1)])
            for k in range(U(left)):
                total, sums[k] = sums[k] + x * R[a + k] + y * R[b + k] + z * R[c + k], 0.0
                R[stop - places[columns[a + k]]] -= total
