"""The vectorised inner loops that other kernels are written in."""

import math
from typing import Any

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats


@kernel(reorder_sums=True, allocates=False)
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(reorder_sums=True, allocates=False)
def add_multiple(target: Floats, factor: float, a: Floats) -> None:
    """target += factor * a"""
    for i in range(len(target)):
        target[i] += factor * a[i]


@kernel(reorder_sums=True, allocates=False)
def add_columns(target: Floats, factor: float, p: Floats, columns: Floats) -> None:
    """target += factor·Xp, four columns to a pass so that it is read and written less often."""
    n = len(p)
    for j in range(0, n - 3, 4):
        a, b, c, d = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
        pa, pb, pc, pd = factor * p[j], factor * p[j + 1], factor * p[j + 2], factor * p[j + 3]
        for i in range(len(target)):
            target[i] += pa * a[i] + pb * b[i] + pc * c[i] + pd * d[i]
    for j in range(n - n % 4, n):
        add_multiple(target, factor * p[j], columns[j])


@kernel(allocates=False, inline=False)
def fill(target: Floats, value: float) -> None:
    """target[:] = value"""
    for i in range(len(target)):
        target[i] = value


@kernel(allocates=False)
def divide(target: Floats, divisor: float) -> None:
    """target /= divisor"""
    for i in range(len(target)):
        target[i] /= divisor


@kernel(allocates=False, inline=False)
def copy_into(target: Floats, a: Floats) -> None:
    """target[:] = a, which Numba takes seconds to compile when it is written that way."""
    for i in range(len(target)):
        target[i] = a[i]


@kernel(allocates=False, inline=False)
def norm(a: Floats) -> float:
    """The Euclidean length, also where the squares would overflow or underflow."""
    squares = dot(a, a)
    if 1e-280 < squares < 1e280 or math.isnan(squares):
        return math.sqrt(squares)
    unit = 2.0**-600 if squares > 1.0 else 2.0**600
    squares = 0.0
    for i in range(len(a)):
        squares += (unit * a[i]) * (unit * a[i])
    return math.sqrt(squares) / unit


@kernel(allocates=False, inline=False)
def largest(a: Floats) -> float:
    """max |aᵢ|. Sizes are in the order of their bits, and a maximum of integers is vectorised."""
    bits: Any = 0
    for i in range(len(a)):
        bits = max(bits, np.float64(abs(a[i])).view(np.int64))
    return float(np.int64(bits).view(np.float64))


@kernel(allocates=False)
def hypot(a: float, b: float) -> float:
    """√(a² + b²). The library's is slow, so it is left for where the squares are out of range."""
    squares = a * a + b * b
    return math.sqrt(squares) if 1e-280 < squares < 1e280 else math.hypot(a, b)


@kernel(reorder_sums=True, allocates=False)
def all_finite(a: Floats) -> bool:
    total = 0.0
    for i in range(len(a)):
        total += 0.0 * a[i]
    return total == 0.0


def row_lengths(A: Floats) -> Floats:
    lengths = np.empty(len(A))
    _fill_lengths(np.ascontiguousarray(A), lengths)
    return lengths


@kernel(allocates=False)
def _fill_lengths(A: Floats, lengths: Floats) -> None:
    for i in range(len(A)):
        lengths[i] = norm(A[i])
