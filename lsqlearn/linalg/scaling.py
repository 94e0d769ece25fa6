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
from lsqlearn.linalg.design import ALL, SHARE, Design, dense

# The spreads that a float can be divided by, and the sizes that it can be squared at.
LEAST_SPREAD, MOST_SPREAD = 1e-300, 1e307
LEAST_SQUARED, MOST_SQUARED = 1e-140, 1e140

# The mean of this many rows is nearly always within a spread of the mean of them all.
SAMPLE = 32

_ONES = np.ones(2000)  # np.ones takes as long as a pass over a small table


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
    standardise(design := unscaled_design(X, weights, intercept))
    return design


def standardise(design: Design) -> None:
    """Centre each column on its weighted mean, and scale it to a weighted mean square of 1.

    Without an intercept nothing is centred. A column that is then all zeros stays exactly so. Of
    a sparse X, only the columns that are mostly filled are centred.
    """
    X, groups = design.X, {design.intercept: np.arange(len(design.centre))}
    if not isinstance(X, np.ndarray):  # only the odd column has to be made dense
        counts, squares = np.zeros(X.shape[1]), np.zeros(X.shape[1])
        _add_squares(X.indptr, X.indices, X.data, design.weights / design.total, counts, squares)
        in_range = (squares > LEAST_SQUARED**2) & (squares < MOST_SQUARED**2)
        np.sqrt(squares, out=design.spread, where=in_range)
        filled = counts > (design.m / 2 if design.intercept else math.inf)
        extreme = (counts > 0) & ~(in_range | filled)
        groups = {True: filled.nonzero()[0], False: extreme.nonzero()[0]}
    step = max(SHARE // design.m, 8)
    for centred, chosen in groups.items():
        for first in range(0, len(chosen), step):
            some: Any = slice(first, first + step)
            some = some if isinstance(X, np.ndarray) else chosen[some]  # a slice is no copy
            strip = unscaled_design(dense(X[:, some], ALL), design.weights, centred)
            standard_columns(strip)
            design.centre[some], design.spread[some] = strip.centre, strip.spread


def standard_columns(design: Design, y: Floats | None = None) -> Floats:
    """Find the centre and spread of a dense design, and return its columns of √W Z, of length 1.

    With a standard y, that comes last in place of the intercept's column. The rows are then put
    through the reflection that confines the intercept to the first, which is set to zero.
    """
    X, width, spread, root_w = design.X, design.X.shape[1], design.spread, root_shares(design)
    columns = np.empty((width + (design.intercept or y is not None), len(X)))
    if X.flags.carray:
        transpose_into(columns, X)
    else:
        columns[:width] = X.T
    columns[width:] = root_w if y is None else root_w * y
    heaviest = int(root_w.argmax()) if design.intercept else -1
    _standardise(columns, root_w, heaviest, y is not None, design.centre, spread)
    if not LEAST_SPREAD <= spread[spread.argmin()] <= spread[spread.argmax()] < MOST_SPREAD:
        raise ValueError("X varies by more than 1e307 or by less than 1e-300. Change its units.")
    return columns


def root_shares(design: Design) -> Floats:
    """√w, scaled to a length of 1. None underflows to zero, so they can be divided by."""
    return np.sqrt(np.maximum(design.weights * (1 / design.total), 1e-300))


def _ones(length: int) -> Floats:
    return _ONES[:length].copy() if length <= len(_ONES) else np.ones(length)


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
        design, leeways = self.design, np.abs(params) / self.unit * self.design.units
        if design.intercept:  # it follows every slope, by the offset of that column
            leeways[-1] /= math.hypot(1.0, norm(design.centre / design.spread))
        return min((leeway for leeway in leeways.tolist() if leeway > least), default=math.inf)


def standard_response(design: Design, y: Floats, centred: bool = True) -> Response:
    """y less its weighted mean, if an intercept can take that up, and of a length near 1."""
    standard = np.empty(len(y))
    level, unit = standardise_response(y, design.weights, centred and design.intercept, standard)
    return Response(design, standard, level, unit)


@compilable()
def power_of_two(size: float) -> float:
    """A unit near ``size``, by which any number can be divided without rounding."""
    return math.ldexp(1.0, max(math.frexp(size)[1] - 1, -1000))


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
def _standardise(
    columns: Floats, root_w: Floats, heaviest: int, reflect: bool, centre: Floats, spread: Floats
) -> None:
    """Centre unless ``heaviest`` is −1. Measuring from that row keeps a constant column exact."""
    centred = heaviest >= 0
    for j in range(len(centre) + reflect):
        column, origin = columns[j], columns[j, heaviest] * centred
        if j < len(centre):
            for i in range(len(column)):
                column[i] = (column[i] - origin) * root_w[i]
        mean = dot(root_w, column) if centred else 0.0
        if reflect and centred:  # in the mirror that turns root_w into (−1, 0, ..., 0)
            add_multiple(column, -(mean + column[0]) / (1 + root_w[0]), root_w)
            column[0] = 0.0
        else:
            add_multiple(column, origin - (origin + mean), root_w)  # the mean as it will be stored
        if j < len(centre):
            centre[j], length = origin + mean, norm(column)
            if length != 0 or centre[j] != 0:
                spread[j] = length if length != 0 else max(abs(centre[j]), LEAST_SPREAD)
            per_spread = 1 / spread[j]
            for i in range(len(column)):
                column[i] *= per_spread


@kernel(allocates=False)
def _add_squares(
    starts: Ints, columns: Ints, X: Floats, w: Floats, counts: Floats, squares: Floats
) -> None:
    """For each column of compressed rows: its count of entries, and Σ w x²."""
    for i in range(len(w)):
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            counts[np.uint64(columns[k])] += 1.0
            squares[np.uint64(columns[k])] += w[i] * X[k] * X[k]


@kernel(allocates=False)
def rough_centre(X: Floats, centre: Floats) -> None:
    """Fill a ``centre`` of zeros with a running mean of a few rows. A constant comes out exact."""
    count = min(len(X), SAMPLE)
    for k in range(count):
        row, share = X[k * len(X) // count], 1 / (k + 1)
        for j in range(len(centre)):
            centre[j] += share * (row[j] - centre[j])


@kernel(allocates=False)
def standardise_products(products: Floats, total: float, centre: Floats, spread: Floats) -> int:
    """Move a rough ``centre`` to the mean, fill ``spread``, and change the products to match.

    ``products`` is the upper triangle of [ZᵀWZ  ZᵀWy], for spreads of 1 and weights of that
    ``total``. A column with no squares gets a spread of −1, and a stand-in at right angles to all.
    Returns how many did, or −1 if the squares are out of range or would lose digits by cancelling.
    """
    width, n, empty = len(centre), len(products), 0
    for j in range(width):
        square = products[j, j]
        if square == 0:
            products[j, j], spread[j], empty = total, -1.0, empty + 1
            continue
        if n > width:  # take a multiple of the ones from column j, on both sides of each product
            mean = centre[j] + products[j, width] / total
            shift, before, centre[j] = mean - centre[j], products[j, width], mean
            for k in range(width):
                products[min(j, k), max(j, k)] -= shift * products[k, width]
            products[j, n] -= shift * products[width, n]
            products[j, width] = before - shift * total
            products[j, j] -= shift * products[j, width]
        if not max(square / 4, LEAST_SQUARED**2) < products[j, j] < MOST_SQUARED**2:
            return -1
        spread[j] = math.sqrt(products[j, j] / total)
    for j in range(width):
        for k in range(j, n + 1):
            products[j, k] /= spread[j] * spread[k] if k < width else spread[j]
    return empty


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
