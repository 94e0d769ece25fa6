"""Centring and scaling X and y, so that no solver meets the user's units or origins.

Least squares centres by means. Robust fits centre by medians, in robust/medians.py.
"""

import math
from typing import Any

import numpy as np

from lsqlearn.core.kernel import compilable, kernel
from lsqlearn.core.record import Record
from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, all_finite, dot, norm
from lsqlearn.linalg.design import Design, empty_block, rows_of_entries, sum_shares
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
    unit = power_of_two(float(weights[weights.argmax()]))
    return weights / unit, unit


def standard_design(X: Any, weights: Floats | None, intercept: bool) -> Design:
    """Centre each column on its weighted mean, and scale it to a weighted mean square of 1.

    Without an intercept nothing is centred. A column that is then all zeros stays exactly so. Of
    a sparse X, only the columns that are mostly filled are centred.
    """
    design, is_dense = unscaled_design(X, weights, intercept), isinstance(X, np.ndarray)
    w, centre, spread, share = design.weights, design.centre, design.spread, 1 / design.total

    def moments(unit: Floats) -> Floats:
        if is_dense:
            return sum_shares(
                X,
                (3, len(unit)),
                lambda X, rows, out: _add_moments(X, w[rows], share, centre, unit, out),
            )
        sums = np.zeros((3, len(unit)))
        _add_sparse_moments(rows_of_entries(X), X.indices, X.data, w, share, unit, sums)
        return sums

    # Measuring from the heaviest row keeps a constant column, or that row, exact.
    if centred := intercept and is_dense:
        centre[:] = X[w.argmax()]
    sums = moments(spread)  # which is still all ones
    if not _settle(sums, centred, centre, spread):  # so measure again, now from the mean
        size = sums[1]
        require_in_range(size[size != 0])
        again = size * np.sqrt(moments(1 / np.maximum(size, LEAST_SPREAD))[2])
        np.copyto(spread, np.maximum(again, LEAST_SPREAD), where=again > 0)
    if intercept and not is_dense and np.count_nonzero(filled := sums[0] > len(w) / 2):
        dense = standard_design(X[:, filled].toarray(order="C"), w, True)
        centre[filled], spread[filled] = dense.centre, dense.spread
    return design


def _ones(length: int) -> Floats:
    ones = np.empty(length)
    ones.fill(1.0)  # np.ones takes as long as a pass over a small table
    return ones


class Response(Record):
    """The y that goes with a design. The user's is ``level + unit * y``."""

    design: Design
    y: Floats
    level: float
    unit: float

    def to_user(self, theta: Floats) -> Floats:
        """The user's parameters, from those that fit y by Z: a vector, or one in each row.

        A standard intercept that is left out is zero.
        """
        params, design = np.empty((*theta.shape[:-1], self.design.n)), self.design
        rows = theta.reshape(-1, theta.shape[-1]), params.reshape(-1, params.shape[-1])
        _fill_params(*rows, design.centre, design.spread, self.level, self.unit)
        return params

    def to_standard(self, params: Floats) -> Floats:
        """The inverse of `to_user`, for a vector."""
        theta = self.design.to_standard(params) / self.unit
        theta[-1] -= self.level / self.unit
        return theta

    def leeway(self, params: Floats, least: float) -> float:
        """How far θ may be off, in any direction, before some user's parameter is off by itself.

        The parameters that a change of ``least`` could turn to zero are not counted.
        """
        return _leeway(params, self.design.centre, self.design.spread, self.unit, least)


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
    if np.count_nonzero((spreads >= LEAST_SPREAD) & (spreads < MOST_SPREAD)) < len(spreads):
        raise ValueError("X varies by more than 1e307 or by less than 1e-300. Change its units.")


def refuse_overflow(params: Floats) -> None:
    if not all_finite(params.ravel()):
        raise ValueError("The fit overflows, because y is too large for X. Change their units.")


@kernel(allocates=False)
def _fill_params(
    thetas: Floats, params: Floats, centre: Floats, spread: Floats, level: float, unit: float
) -> None:
    width = len(spread)
    for k in range(len(thetas)):
        for j in range(width):
            params[k, j] = thetas[k, j] * unit / spread[j]
        if params.shape[1] > width:
            height = thetas[k, width] * unit if thetas.shape[1] > width else 0.0
            params[k, width] = height - dot(centre, params[k]) + level


@kernel(allocates=False)
def _leeway(params: Floats, centre: Floats, spread: Floats, unit: float, least: float) -> float:
    smallest, reach = math.inf, 1.0  # the intercept follows every slope, by its column's offset
    for j in range(len(params)):
        if j < len(spread):
            leeway, reach = abs(params[j]) / unit * spread[j], reach + (centre[j] / spread[j]) ** 2
        else:
            leeway = abs(params[j]) / unit / math.sqrt(reach)
        smallest = leeway if least < leeway < smallest else smallest
    return smallest


@kernel
def _add_moments(
    X: Floats, w: Floats, share: float, origin: Floats, unit: Floats, sums: Floats
) -> None:
    """Add Σ w d, Σ w |d| and Σ w d² for each column, with d = (x − origin)·unit and w·share."""
    columns = empty_block(X.shape[1], min(len(X), BLOCK))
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
) -> tuple[float, float, float]:
    first = size = second = 0.0
    for i in range(len(w)):
        w_i, d = _factors(share, w[i], x[i], origin, unit)
        first, size, second = first + w_i * d, size + w_i * abs(d), second + w_i * d * d
    return first, size, second


@compilable()
def _factors(share: float, w: float, x: float, origin: float, unit: float) -> tuple[float, float]:
    """Apart from the sums, since in another order these products could overflow."""
    return share * w, (x - origin) * unit


@kernel(allocates=False)
def _add_sparse_moments(
    rows: Ints, columns: Ints, X: Floats, w: Floats, share: float, unit: Floats, sums: Floats
) -> None:
    """The same from an origin of zero, but with a count of the entries in place of Σ w d."""
    for k in range(len(X)):
        j = np.uint64(columns[k])
        w_i, d = _factors(share, w[np.uint64(rows[k])], X[k], 0.0, unit[j])
        sums[0, j] += 1.0
        sums[1, j] += w_i * abs(d)
        sums[2, j] += w_i * d * d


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


@kernel(reorder_sums=True, allocates=False)
def _offsets(y: Floats, w: Floats, scale: float, origin: float) -> tuple[float, float]:
    """The weighted mean of d = y·scale − origin, and Σ d²."""
    first = total = squares = 0.0
    for i in range(len(y)):
        d = y[i] * scale - origin
        first, total, squares = first + w[i] * d, total + w[i], squares + d * d
    return first / total, squares


@kernel(allocates=False)
def standardise_response(y: Floats, w: Floats, centred: bool, out: Floats) -> tuple[float, float]:
    """Fill ``out`` with (y − level)/unit, and return the level and the unit."""
    whole = unit_for(y)  # in that unit, no sum can overflow
    origin = y[0] / whole * centred  # measured from here, a constant y comes out as exactly zero
    shift, squares = _offsets(y, w, 1 / whole, origin)
    mean = origin + shift * centred
    unit = power_of_two(whole * math.sqrt(squares)) if 0 < squares < 1 else whole
    for i in range(len(y)):
        out[i] = (y[i] * (1 / whole) - mean) * (whole / unit)
    return mean * whole, unit


@compilable()
def unit_for(y: Floats) -> float:
    return power_of_two(min(norm(y), MOST_SPREAD))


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
