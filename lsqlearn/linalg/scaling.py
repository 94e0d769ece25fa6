"""Centring and scaling X and y, so that no solver meets the user's units or origins.

Least squares centres by means. Robust fits centre by medians, in robust/medians.py.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.kernel import compilable, kernel
from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, all_finite, norm
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.householder import BLOCK

# The spreads that a float can be divided by, and the sizes that it can be squared at.
LEAST_SPREAD, MOST_SPREAD = 1e-300, 1e307
LEAST_SQUARED, MOST_SQUARED = 1e-140, 1e140

# A variance that is a smaller share than this of the mean square has lost digits by cancelling.
CANCELLED = 1e-3

# The mean of this many rows is nearly always within a spread of the mean of them all.
SAMPLE = 32


def unscaled_design(X: Any, weights: Floats | None, intercept: bool) -> Design:
    """X as it stands, with a centre of 0 and a spread of 1."""
    m, width = X.shape
    return Design(X, intercept, np.zeros(width), _ones(width), *relative_weights(weights, m))


def relative_weights(weights: Floats | None, m: int) -> tuple[Floats, float]:
    """The weights in a unit near the largest, and that unit."""
    if weights is None:
        return _ones(m), 1.0
    unit = power_of_two(weights[weights.argmax()])
    return weights / unit, unit


def standard_design(X: Any, weights: Floats | None, intercept: bool) -> Design:
    """Centre each column on its weighted mean, and scale it to a weighted mean square of 1.

    Without an intercept nothing is centred. A column that is then all zeros stays exactly so. Of
    a sparse X, only the columns that are mostly filled are centred.
    """
    design = unscaled_design(X, weights, intercept)
    if not isinstance(X, np.ndarray):
        return _standardise_sparse(design)
    w, centre, spread = design.weights, design.centre, design.spread
    total, heaviest = (len(w), 0) if weights is None else (np.add.reduce(w), w.argmax())

    def moments(unit: Floats) -> Floats:
        return design.sum(
            (3, len(centre)),
            lambda X, rows, out: _add_moments(X, w[rows], 1 / total, centre, unit, out),
        )

    if intercept:  # measuring from the heaviest row keeps a constant column, or that row, exact
        centre[:] = X[heaviest]
    sums = moments(spread)  # which is still all ones
    if not _settle(sums, intercept, centre, spread):  # so measure again, now from the mean
        size = sums[1]
        require_in_range(size[size != 0])
        again = size * np.sqrt(moments(1 / np.maximum(size, LEAST_SPREAD))[2])
        np.copyto(spread, np.maximum(again, LEAST_SPREAD), where=again > 0)
    return design


def _standardise_sparse(design: Design) -> Design:
    X, w = design.X, design.weights
    sums = np.zeros((3, X.shape[1]))
    _add_sparse_moments(X.indptr, X.indices, X.data, w / w.sum(), sums)
    counts, sizes, squares = sums
    require_in_range(sizes[sizes != 0])
    np.copyto(design.spread, np.maximum(sizes * np.sqrt(squares), LEAST_SPREAD), where=squares > 0)
    if design.intercept and (filled := counts > design.m / 2).any():
        dense = standard_design(X[:, filled].toarray(order="C"), w, True)
        design.centre[filled], design.spread[filled] = dense.centre, dense.spread
    return design


def _ones(length: int) -> Floats:
    ones = np.empty(length)
    ones.fill(1.0)  # np.ones takes as long as a pass over a small table
    return ones


class Response(NamedTuple):
    """The y that goes with a design. The user's is ``level + unit * y``."""

    design: Design
    y: Floats
    level: float
    unit: float

    def to_user(self, theta: Floats) -> Floats:
        """The user's parameters, from those that fit y by Z: a vector, or one in each row."""
        params = self.design.to_user(theta.T * self.unit)
        params[-1] += self.level
        return np.ascontiguousarray(params.T)

    def to_standard(self, params: Floats) -> Floats:
        """The inverse of `to_user`, for a vector."""
        theta = self.design.to_standard(params) / self.unit
        theta[-1] -= self.level / self.unit
        return theta

    def leeway(self, params: Floats, least: float) -> float:
        """How far θ may be off, in any direction, before some user's parameter is off by itself.

        The parameters that a change of ``least`` could turn to zero are not counted.
        """
        design = self.design
        reach = 1 / design.units
        if design.intercept:
            reach[-1] = math.hypot(1.0, norm(design.centre / design.spread))
        leeways = np.abs(params) / self.unit / reach
        return float(leeways.min(where=leeways > least, initial=np.inf))


def standard_response(design: Design, y: Floats, centred: bool = True) -> Response:
    """y less its weighted mean, if an intercept can take that up, and of a length near 1."""
    standard = np.empty(len(y))
    level, unit = standardise_response(y, design.weights, centred and design.intercept, standard)
    return Response(design, standard, level, unit)


@compilable()
def power_of_two(size: float) -> float:
    """A unit near ``size``, by which any number can be divided without rounding."""
    return math.ldexp(1.0, max(math.frexp(size)[1] - 1, -1000))


def require_in_range(spreads: Floats) -> None:
    if not ((spreads >= LEAST_SPREAD) & (spreads < MOST_SPREAD)).all():
        raise ValueError("X varies by more than 1e307 or by less than 1e-300. Change its units.")


def refuse_overflow(params: Floats) -> None:
    if not all_finite(params.ravel()):
        raise ValueError("The fit overflows, because y is too large for X. Change their units.")


@kernel
def _add_moments(
    X: Floats, w: Floats, share: float, origin: Floats, unit: Floats, sums: Floats
) -> None:
    """Add the `_moments` of each column of X to that column of ``sums``."""
    columns = np.empty((X.shape[1], min(len(X), BLOCK)))
    for first in range(0, len(X), BLOCK):
        transpose_into(columns, X[first : first + BLOCK])
        weights = w[first : first + BLOCK]
        for j in range(len(columns)):
            found = _moments(columns[j], weights, share, origin[j], unit[j])
            for k in range(3):
                sums[k, j] += found[k]


@kernel(reorder_sums=True, allocates=False)
def _moments(
    x: Floats, w: Floats, share: float, origin: float, unit: float
) -> tuple[float, float, float, float]:
    """Σ w d, Σ w |d|, Σ w d² and Σ w, with d = (x − origin)·unit, and each w times ``share``."""
    first = size = second = total = 0.0
    for i in range(len(w)):
        w_i, d = _factors(share, w[i], x[i], origin, unit)
        first, size, second = first + w_i * d, size + w_i * abs(d), second + w_i * d * d
        total += w_i
    return first, size, second, total


@compilable()
def _factors(share: float, w: float, x: float, origin: float, unit: float) -> tuple[float, float]:
    """Apart from the sums, since in another order these products could overflow."""
    return share * w, (x - origin) * unit


@kernel(allocates=False)
def _add_sparse_moments(starts: Ints, columns: Ints, X: Floats, w: Floats, sums: Floats) -> None:
    """For each column of compressed rows: its count of entries, s = Σ w |x|, and Σ w (x/s)²."""
    for again in (False, True):
        for i in range(len(w)):
            for k in range(starts[i], starts[i + 1]):
                j, x = np.uint64(columns[np.uint64(k)]), X[np.uint64(k)]
                if not again:
                    sums[0, j], sums[1, j] = sums[0, j] + 1, sums[1, j] + w[i] * abs(x)
                elif sums[1, j] > 0:
                    sums[2, j] += w[i] * (x / sums[1, j]) * (x / sums[1, j])


@kernel(allocates=False)
def _settle(sums: Floats, intercept: bool, centre: Floats, spread: Floats) -> bool:
    """Move ``centre`` to the mean, and fill ``spread``. False if the squares can't be trusted."""
    trusted = True
    for j in range(len(centre)):
        shift, size, square = sums[0, j] if intercept else 0.0, sums[1, j], sums[2, j]
        centre[j] += shift
        variance = square - shift * shift
        if size > LEAST_SQUARED and CANCELLED * square <= variance < MOST_SQUARED**2:
            spread[j] = math.sqrt(variance)
        else:
            spread[j] = max(abs(centre[j]), LEAST_SPREAD) if centre[j] != 0 else 1.0
            trusted &= size == 0
    return trusted


@kernel(allocates=False)
def rough_centre(X: Floats, centre: Floats) -> None:
    """Add the mean of a few rows from all over X to a ``centre`` of zeros."""
    count = min(len(X), SAMPLE)
    for k in range(count):
        add_multiple(centre, 1 / count, X[k * len(X) // count])


@kernel(allocates=False)
def standardise_products(products: Floats, total: float, centre: Floats, spread: Floats) -> bool:
    """Move a rough ``centre`` to the mean, fill ``spread``, and change the products to match.

    ``products`` is the upper triangle of [ZᵀWZ  ZᵀWy], for spreads of 1 and weights of that
    ``total``. False if the squares are out of range, or if they would lose digits by cancelling.
    """
    width, n = len(centre), len(products)
    for j in range(width):
        square = products[j, j]
        if n > width:  # take a multiple of the ones from column j, on both sides of each product
            mean = centre[j] + products[j, width] / total
            shift, before, centre[j] = mean - centre[j], products[j, width], mean
            for k in range(width):
                products[min(j, k), max(j, k)] -= shift * products[k, width]
            products[j, n] -= shift * products[width, n]
            products[j, width] = before - shift * total
            products[j, j] -= shift * products[j, width]
        if not max(square / 4, LEAST_SQUARED**2) < products[j, j] < MOST_SQUARED**2:
            return False
        spread[j] = math.sqrt(products[j, j] / total)
    for j in range(width):
        for k in range(j, n + 1):
            products[j, k] /= spread[j] * spread[k] if k < width else spread[j]
    return True


@kernel(allocates=False)
def standardise_response(y: Floats, w: Floats, centred: bool, out: Floats) -> tuple[float, float]:
    """Fill ``out`` with (y − level)/unit, and return the level and the unit."""
    unit = power_of_two(min(norm(y), MOST_SPREAD))
    for i in range(len(y)):
        out[i] = y[i] * (1 / unit)  # in that unit, no sum can overflow
    mean = 0.0
    if centred:  # measured from y[0], a constant y comes out as exactly zero
        shift, _, _, total = _moments(out, w, 1.0, out[0], 1.0)
        mean = out[0] + shift / total
    for i in range(len(y)):
        out[i] -= mean
    size = min(norm(out), 1.0)
    smaller = power_of_two(unit * size) if size > 0 else unit
    for i in range(len(y)):
        out[i] *= unit / smaller
    return mean * unit, smaller


@kernel(allocates=False)
def restore_response(theta: Floats, triangle: Floats, unit: float, level: float) -> None:
    """Make θ and Qᵀy those of level + unit·y. The last column of Z takes up the level."""
    for j in range(len(theta)):
        theta[j] *= unit
    theta[-1] += level
    for j in range(len(triangle)):
        triangle[j, -1] = unit * triangle[j, -1] + level * triangle[j, -2]


@kernel(allocates=False)
def largest(a: Floats) -> float:
    """max |aᵢ|, or 0 of nothing."""
    size = 0.0
    for i in range(len(a)):
        size = max(size, abs(a[i]))
    return size
