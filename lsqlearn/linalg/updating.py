"""A QR factorisation that follows its columns as they come and go, at O(mk) a change.

The active-set methods for bounds and for the lasso both keep one. ``Qt`` has a row for each of the
k columns, and R is the upper triangle of its first k rows.
"""

import math

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import copy_into, norm


@kernel(allocates=False, inline=False)
def split(Qt: Floats, v: Floats, inside: Floats, outside: Floats) -> float:
    """Write v = Q·inside + outside, by Gram and Schmidt's method. Returns ‖outside‖."""
    copy_into(outside, v)
    for i in range(len(inside)):
        inside[i] = 0.0
    for _ in range(2):
        for first in range(0, len(inside), 4):
            _clear_four(Qt, first, inside, outside)
        if norm(outside) >= norm(v) / 4:  # what cancellation leaves is no longer orthogonal
            break
    return norm(outside)


@kernel(reorder_sums=True, allocates=False)
def _clear_four(Qt: Floats, a: int, inside: Floats, v: Floats) -> None:
    """Move to ``inside`` the parts of v along four rows of Qt, or as many as are left."""
    last = len(inside) - 1
    b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
    pa = pb = pc = pd = 0.0
    for i in range(len(v)):
        pa, pb = pa + Qt[a, i] * v[i], pb + Qt[b, i] * v[i]
        pc, pd = pc + Qt[c, i] * v[i], pd + Qt[d, i] * v[i]
    pb, pc, pd = pb * (b > a), pc * (c > b), pd * (d > c)
    for i in range(len(v)):
        v[i] -= pa * Qt[a, i] + pb * Qt[b, i] + pc * Qt[c, i] + pd * Qt[d, i]
    inside[a] += pa
    inside[b] += pb
    inside[c] += pc
    inside[d] += pd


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
