"""A sparse J with its columns scaled, and the products that conjugate gradients needs."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats


class Rows(NamedTuple):
    """CSR form: row i has ``values`` at ``columns``, from starts[i] to starts[i + 1].

    The indices are unsigned. Kernels then need not test for a negative, which halves their time.
    """

    starts: Any
    columns: Any
    values: Any

    @classmethod
    def of(cls, matrix: Any) -> "Rows":
        """The rows of a CSR matrix, or the columns of a CSC one."""
        indices = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
        return cls._make([*(a.view(np.uint32) for a in indices), matrix.data])

    def matrix(self, n: int) -> Any:
        layout = self.columns.view(np.int32), self.starts.view(np.int32)
        return csr_array((self.values, *layout), shape=(len(self.starts) - 1, n))

    def times(self, p: Floats, spare: int = 0) -> Floats:
        """Jp, with room after it for ``spare`` more entries."""
        Jp = np.empty(len(self.starts) - 1 + spare)
        _multiply(*self, p, Jp)
        return Jp

    def transposed_times(self, r: Floats, n: int) -> Floats:
        g = np.zeros(n)
        _add_transposed(*self, r, g)
        return g

    def column_lengths(self, n: int) -> Floats:
        squares = np.zeros(n)
        _add_squares(self.columns, self.values, squares)
        if 1e-290 < squares.min() <= squares.max() < 1e290:
            return np.sqrt(squares)
        largest, squares = np.full(n, 1e-300), np.zeros(n)  # some may have left a float's range
        np.maximum.at(largest, self.columns, np.abs(self.values))
        _add_squares(self.columns, self.values / largest[self.columns], squares)
        return largest * np.sqrt(squares)

    def weigh(self, root_weights: Floats) -> None:
        """A weight of zero silences its row, even if that is NaN."""
        if len(root_weights):
            each = np.repeat(root_weights, np.diff(self.starts))
            self.values[:] = np.where(each != 0, each * self.values, 0.0)


@kernel(allocates=False)
def _multiply(starts: Any, columns: Any, values: Floats, p: Floats, out: Floats) -> None:
    for i in range(len(starts) - 1):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += values[k] * p[columns[k]]
        out[i] = total


@kernel(allocates=False)
def _add_transposed(starts: Any, columns: Any, values: Floats, r: Floats, out: Floats) -> None:
    for i in range(len(starts) - 1):
        for k in range(starts[i], starts[i + 1]):
            out[columns[k]] += values[k] * r[i]


@kernel(allocates=False)
def _add_squares(columns: Any, values: Floats, out: Floats) -> None:
    for k in range(len(columns)):
        out[columns[k]] += values[k] * values[k]


def reciprocal(lengths: Floats) -> Floats:
    """Zero for zero."""
    return 1 / np.where(lengths > 1e-300, lengths, np.inf)


class Damped(NamedTuple):
    """J·diag(scales), whose columns have length 1 or 0, stacked over diag(d)."""

    J: Rows
    scales: Floats
    d: Floats

    @property
    def undamped(self) -> "Damped":
        return self._replace(d=np.zeros(len(self.d)))

    def holding(self, held: Any) -> "Damped":
        return self._replace(scales=np.where(held, 0.0, self.scales))

    def times(self, theta: Floats) -> Floats:
        out = self.J.times(self.scales * theta, len(theta))
        np.multiply(self.d, theta, out=out[-len(theta) :])
        return out

    def transposed_times(self, r: Floats) -> Floats:
        n = len(self.d)
        return self.scales * self.J.transposed_times(r, n) + self.d * r[-n:]
