"""The design matrix as solvers see it: Z = [(X − centre)/spread, 1].

Its columns are of one size and do not lean towards the column of ones. That takes units and
origins out of the problem, and often most of its condition number with them. The parameters that
go with Z are called *standard* here. scaling.py chooses the centres and spreads.

Z need not be stored. The loops below make each entry as they need it, so a fit costs no copy of X.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.threads import map_on_threads
from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.vectors import copy_into, dot, norm
from lsqlearn.linalg.lapack import OWN_TRIANGLES

Result = TypeVar("Result")

# Entries of X that a thread takes at a time, and the most for which starting threads does not pay.
SHARE, ONE_PIECE = 2**18, 2**20
ALL, _ONE = slice(None), np.ones(1)

# A sparse matrix as a list, in the order of reading: the row, column and value of each entry.
Entries = tuple[Ints, Ints, Floats]


@dataclass(eq=False)
class Design:
    """X, seen as Z. ``X`` may be sparse, and is then made dense only a share of rows at a time.

    ``weights`` (m,) are the caller's divided by ``weight_unit``, so that the largest is near 1.
    """

    X: Any
    intercept: bool
    centre: Floats
    spread: Floats
    weights: Floats
    weight_unit: float

    @property
    def m(self) -> int:
        return len(self.weights)

    @property
    def n(self) -> int:
        return len(self.centre) + self.intercept

    @property
    def units(self) -> Floats:
        """What each of the n columns was divided by."""
        return np.concatenate([self.spread, _ONE]) if self.intercept else self.spread

    @property
    def total(self) -> float:
        """The sum of ``weights``."""
        return sum_of(self.weights)

    @property
    def root_weight(self) -> float:
        """The square root of the total of the user's weights."""
        return math.sqrt(self.total) * math.sqrt(self.weight_unit)

    def length(self, residuals: Floats) -> float:
        """√(Σ wᵢrᵢ²), with the user's weights."""
        squares = weighted_squares(self.weights, residuals)
        if not 1e-280 < squares < 1e280:  # some may have overflowed, or vanished
            return norm(np.sqrt(self.weights) * residuals) * math.sqrt(self.weight_unit)
        return math.sqrt(squares) * math.sqrt(self.weight_unit)

    def cost(self, residuals: Floats) -> float:
        """½ Σ wᵢrᵢ²"""
        length = self.length(residuals)
        return length * length / 2

    def to_user(self, standard: Floats) -> Floats:
        """The θ with [X 1]θ = Z·standard. A matrix (n, k) is converted column by column."""
        params = standard.copy()
        unscale(params if params.ndim == 2 else params[:, None], self.centre, self.spread)
        return params

    def to_standard(self, params: Floats) -> Floats:
        """The inverse of `to_user`."""
        standard = (params.T * self.units).T
        if self.intercept:
            standard[-1] += self.centre @ params[:-1]
        return standard

    def matrix(self) -> Floats:
        """Z as a new array, without weights."""
        Z = np.empty((self.m, self.n))
        map_shares(self.X, lambda X, rows: _load_rows(X, self.centre, self.spread, Z[rows]))
        return Z

    def weighted_rows(self, y: Floats, rows: slice | Flags) -> Floats:
        """Those rows of √W [Z y], as a new array that is stored by columns."""
        w = self.weights[rows]
        columns = np.empty((self.n + 1, len(w)))
        load_block(dense(self.X, rows), y[rows], w, self.centre, self.spread, 0, columns)
        return columns.T

    def entries(self, root_w: Floats) -> Entries:
        """√W Z for a sparse X, without the intercept's column. Only centring fills a column in."""
        A = self.X
        if np.count_nonzero(self.centre):
            A = A - type(A)(np.ones((self.m, 1))) @ type(A)(self.centre[None])
            A.sort_indices()
        entries = np.empty_like(A.indices), A.indices, np.empty(len(A.indices))
        _list_entries(A.indptr, A.data, root_w, self.spread, entries)
        return entries

    def times(self, standard: Floats) -> Floats:
        """Z·standard, without weights. A standard intercept that is left out is zero."""
        slopes = standard[: len(self.spread)] / self.spread
        level, out = float(standard[-1]) if len(standard) > len(slopes) else 0.0, np.empty(self.m)
        map_shares(self.X, lambda X, rows: multiply(X, self.centre, slopes, level, out[rows]))
        return out

    def transposed_times(self, v: Floats) -> Floats:
        """Zᵀv, without weights."""
        total = sum_shares(
            self.X, (1, self.n), lambda X, rows, out: add_rows(X, self.centre, v[rows], out[0])
        )
        return total[0] / self.units

    def run(self, steps: Any) -> Any:
        """That kernel if X is small and dense, and otherwise its source, as plain Python.

        Calling a dozen kernels takes longer than running them on a small table, so a kernel calls
        them. From Python, the same steps share X among threads, take it sparse, or call LAPACK.
        """
        X = self.X
        if type(X) is np.ndarray and X.size <= ONE_PIECE and X.shape[1] < OWN_TRIANGLES:
            return steps
        return np.errstate(all="ignore")(steps.py_func)


def dense(X: Any, rows: Any) -> Floats:
    """Those rows of X, which may be a view of the caller's."""
    return X[rows] if isinstance(X, np.ndarray) else X[rows].toarray()


def map_shares(X: Any, work: Callable[[Floats, slice], Result], fewest: int = 64) -> list[Result]:
    """Call ``work(X[rows], rows)`` for each share of the rows, on all cores."""
    m, width = X.shape
    if m * width <= ONE_PIECE:
        return [work(X if type(X) is np.ndarray else dense(X, ALL), ALL)]
    size = max(SHARE // width, fewest)
    shares = [slice(first, first + size) for first in range(0, m, size)]
    return map_on_threads(lambda rows: work(dense(X, rows), rows), shares)


def sum_shares(
    X: Any, shape: tuple[int, int], add: Callable[[Floats, slice, Floats], object]
) -> Floats:
    """The total of what ``add(X[rows], rows, out)`` adds to an array of zeros."""

    def subtotal(X: Floats, rows: slice) -> Floats:
        add(X, rows, out := np.zeros(shape))
        return out

    # Between them, the subtotals take no more than a quarter of the memory that X does.
    return reduce(np.add, map_shares(X, subtotal, 4 * shape[0] + 64))


@kernel(allocates=False)
def _list_entries(
    starts: Ints, X: Floats, root_w: Floats, spread: Floats, entries: Entries
) -> None:
    rows, columns, values = entries
    for i in range(len(root_w)):
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            rows[k], values[k] = i, root_w[i] * (X[k] / spread[np.uint64(columns[k])])


@kernel(inline=False)
def empty_block(rows: int, columns: int) -> Floats:
    """``np.empty``, but starting on a line of the cache, so that no vector straddles two."""
    store = np.empty(rows * columns + 8)
    skip = 7 - (np.int64(store.ctypes.data) // 8 - 1) % 8
    return store[skip : skip + rows * columns].reshape((rows, columns))


@kernel
def load_block(
    X: Floats, y: Floats, w: Floats, centre: Floats, spread: Floats, first: int, block: Floats
) -> None:
    """Copy rows of [X 1 y] into ``block``, each times its √w, starting from row ``first``.

    ``block[j]`` gets column j, centred and scaled. There is no 1 if ``block`` has no room for it.
    """
    rows = slice(first, first + block.shape[1])
    X, y, root_w = X[rows], y[rows], np.sqrt(w[rows])
    m, width = X.shape
    transpose_into(block, X)  # block[j, i] = X[i, j]
    for j in range(width):
        mean, per_spread = centre[j], 1 / spread[j]
        for i in range(m):
            block[j, i] = root_w[i] * ((block[j, i] - mean) * per_spread)
    if len(block) == width + 2:
        copy_into(block[width, :m], root_w)  # the intercept's column, √w · 1
    for i in range(m):
        block[-1, i] = root_w[i] * y[i]


@kernel(allocates=False)
def _load_rows(X: Floats, centre: Floats, spread: Floats, Z: Floats) -> None:
    for i in range(len(X)):
        Z[i, -1] = 1.0  # the intercept's, if there is room for it
        for j in range(len(centre)):
            Z[i, j] = (X[i, j] - centre[j]) / spread[j]


@kernel(reorder_sums=True, allocates=False)
def multiply(X: Floats, centre: Floats, slopes: Floats, level: float, out: Floats) -> None:
    """out = (X − centre) slopes + level"""
    for i in range(len(X)):
        total = 0.0
        for j in range(X.shape[1]):
            total += (X[i, j] - centre[j]) * slopes[j]
        out[i] = total + level


@kernel(allocates=False)
def project_onto(columns: Floats, v: Floats, out: Floats) -> None:
    """out = Xᵀv, where ``columns`` holds Xᵀ."""
    for j in range(len(columns)):
        out[j] = dot(columns[j], v)


@kernel(allocates=False)
def add_rows(X: Floats, centre: Floats, v: Floats, total: Floats) -> None:
    """total += [X − centre, 1]ᵀ v, with the column of ones if there is room for it."""
    width, ones = X.shape[1], 0.0
    for i in range(len(X)):
        factor = v[i]
        ones += factor
        for j in range(width):
            total[j] += factor * (X[i, j] - centre[j])
    if len(total) > width:
        total[width] += ones


@kernel(reorder_sums=True, allocates=False)
def weighted_squares(w: Floats, r: Floats) -> float:
    total = 0.0
    for i in range(len(r)):
        total += w[i] * r[i] * r[i]
    return total


@kernel(reorder_sums=True, allocates=False)
def sum_of(a: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i]
    return total


@kernel(allocates=False, inline=False)
def unscale(thetas: Floats, centre: Floats, spread: Floats) -> None:
    """Overwrite each column of standard parameters with the user's."""
    for j in range(len(spread)):
        for k in range(thetas.shape[1]):
            thetas[j, k] /= spread[j]
            if len(thetas) > len(spread):
                thetas[-1, k] -= centre[j] * thetas[j, k]
