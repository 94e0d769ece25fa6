"""A sparse matrix as three arrays. Making one of SciPy's takes longer than a small fit's step."""

import math
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.record import Record
from lsqlearn.core.types import Floats

# An unsigned index needs no test of its sign, which halves the time of these loops.
Index = np.uint32
# For arithmetic on indices, which Numba would do in floats if they were of mixed kinds.
signed: Any = np.int64
unsigned: Any = np.uint64


class Rows(NamedTuple):
    """CSR form: row i has ``values`` at ``columns``, in any order, from starts[i] to the next."""

    starts: Any
    columns: Any
    values: Any

    @classmethod
    def of(cls, matrix: Any) -> "Rows":
        return cls(matrix.indptr.astype(Index), matrix.indices.astype(Index), matrix.data)

    def matrix(self, n: int) -> Any:
        from scipy.sparse import csr_array  # slow to import, and most fits never need it

        layout = self.columns.astype(np.int32), self.starts.astype(np.int32)
        return csr_array((self.values.copy(), *layout), shape=(len(self.starts) - 1, n))

    @property
    def counts(self) -> Any:
        """The number of entries in each row."""
        return self.starts[1:] - self.starts[:-1]

    def by_column(self, n: int) -> "Rows":
        """The pattern of the transpose."""
        tops, rows = np.zeros(n + 2, Index), np.empty(len(self.columns), Index)
        _transpose(self.starts, self.columns, tops, rows)
        return Rows(tops[:-1], rows, None)

    def times(self, p: Floats) -> Floats:
        _multiply(*self, p, Jp := np.empty(len(self.starts) - 1))
        return Jp

    def transposed_times(self, r: Floats, n: int) -> Floats:
        _add_transposed(*self, r, g := np.zeros(n))
        return g

    @np.errstate(over="ignore", under="ignore")
    def column_lengths(self, n: int) -> tuple[Floats, Floats]:
        """With their reciprocals, which are zero for a column of zeros."""
        lengths, scales = np.bincount(self.columns, self.values**2, n).astype(float), np.empty(n)
        measure_columns(self.columns, self.values, lengths, scales)
        return lengths, scales

    def weigh(self, root_weights: Floats) -> None:
        """A weight of zero silences its row, even if that is NaN."""
        if len(root_weights):
            _weigh(self.starts, self.values, root_weights)


class Damped(Record):
    """J·diag(scales), whose columns have length 1 or 0, stacked over diag(d).

    Its products leave out the rows of diag(d).
    """

    J: Rows
    scales: Floats
    d: Floats

    def damped_by(self, d: Floats) -> "Damped":
        return Damped(self.J, self.scales, d)

    def holding(self, held: Any) -> "Damped":
        return Damped(self.J, np.where(held, 0.0, self.scales), self.d)

    def times(self, p: Floats) -> Floats:
        return self.J.times(self.scales * p)

    def transposed_times(self, r: Floats) -> Floats:
        return self.scales * self.J.transposed_times(r, len(self.d))


@kernel(allocates=False)
def row_product(starts: Any, columns: Any, values: Floats, i: int, p: Floats) -> float:
    total = 0.0
    for k in range(starts[i], starts[i + 1]):
        total += values[k] * p[columns[k]]
    return total


@kernel(allocates=False)
def _multiply(starts: Any, columns: Any, values: Floats, p: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = row_product(starts, columns, values, i, p)


@kernel(allocates=False)
def _add_transposed(starts: Any, columns: Any, values: Floats, r: Floats, out: Floats) -> None:
    for i in range(len(starts) - 1):
        entry = r[i]
        for k in range(starts[i], starts[i + 1]):
            out[columns[k]] += values[k] * entry


@kernel(allocates=False)
def add_normal_product(starts: Any, columns: Any, values: Floats, p: Floats, out: Floats) -> float:
    """Add JᵀJp, in one pass through J, and return ‖Jp‖²."""
    squares = 0.0
    for i in range(len(starts) - 1):
        total = row_product(starts, columns, values, i, p)
        for k in range(starts[i], starts[i + 1]):
            out[columns[k]] += values[k] * total
        squares += total * total
    return squares


@kernel(allocates=False)
def _transpose(starts: Any, columns: Any, tops: Any, rows: Any) -> None:
    """A counting sort."""
    counts, places = tops[2:], tops[1:]
    for j in columns:
        counts[j] += 1
    for j in range(len(counts)):
        counts[j] += places[j]
    for i in range(len(starts) - 1):
        for k in range(starts[i], starts[i + 1]):
            rows[places[columns[k]]] = i
            places[columns[k]] += 1


@kernel(allocates=False)
def measure_columns(columns: Any, values: Floats, lengths: Floats, scales: Floats) -> None:
    """``lengths`` come as the sums of the squares."""
    in_range = True
    for j in range(len(lengths)):
        scales[j] = 2.0**600 if lengths[j] < 1e-280 else 2.0**-600 if lengths[j] > 1e280 else 1.0
        in_range &= scales[j] == 1.0
    if not in_range:  # some squares may have overflowed, or vanished
        lengths.fill(0.0)
        for k in range(len(columns)):
            value = values[k] * scales[columns[k]]
            lengths[columns[k]] += value * value
    for j in range(len(lengths)):
        lengths[j] = math.sqrt(lengths[j]) / scales[j]
        scales[j] = 1 / lengths[j] if lengths[j] > 1e-300 else 0.0


@kernel(allocates=False)
def _weigh(starts: Any, values: Floats, weights: Floats) -> None:
    for i in range(len(weights)):
        for k in range(starts[i], starts[i + 1]):
            values[k] = values[k] * weights[i] if weights[i] != 0.0 else 0.0
