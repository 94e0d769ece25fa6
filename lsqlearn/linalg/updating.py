"""A QR factorisation that follows its columns as they come and go, at O(mk) a change.

The active-set methods for bounds and for the lasso both keep one. ``Qt`` has a row for each of the
k columns, and R is the upper triangle of its first k rows.
"""

import math

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import add_multiple, copy_into, dot, norm


@kernel(allocates=False, inline=False)
def split(Qt: Floats, v: Floats, inside: Floats, outside: Floats) -> float:
    """Write v = Q·inside + outside, by Gram and Schmidt's method. Returns ‖outside‖."""
    copy_into(outside, v)
    for i in range(len(inside)):
        inside[i] = 0.0
    for _ in range(2):
        for i in range(len(inside)):
            along = dot(Qt[i], outside)
            add_multiple(outside, -along, Qt[i])
            inside[i] += along
        if norm(outside) >= norm(v) / 4:  # what cancellation leaves is no longer orthogonal
            break
    return norm(outside)


@kernel(allocates=False)
def append_column(Qt: Floats, R: Floats, inside: Floats, outside: Floats, length: float) -> None:
    """Add the column that has just been split, with an ``outside`` of that length."""
    k = len(inside)
    for i in range(k):
        R[i, k] = inside[i]
    for i in range(len(outside)):
        Qt[k, i] = outside[i] / length
    R[k, k] = length


@kernel(allocates=False, inline=False)
def remove_column(Qt: Floats, R: Floats, place: int, k: int) -> None:
    """Close the gap in R, and rotate away the entries that this leaves below its diagonal."""
    for i in range(k):
        for j in range(max(place, i - 1), k - 1):
            R[i, j] = R[i, j + 1]
    for j in range(place, k - 1):
        length = math.hypot(R[j, j], R[j + 1, j])
        cos, sin = R[j, j] / length, R[j + 1, j] / length
        _rotate(R[j, j : k - 1], R[j + 1, j : k - 1], cos, sin)
        _rotate(Qt[j], Qt[j + 1], cos, sin)


@kernel(allocates=False)
def _rotate(a: Floats, b: Floats, cos: float, sin: float) -> None:
    for i in range(len(a)):
        a[i], b[i] = cos * a[i] + sin * b[i], cos * b[i] - sin * a[i]
