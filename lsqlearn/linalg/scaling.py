"""Centring and scaling X and y, so that no solver meets the user's units or origins.

Least squares centres by means. Robust fits centre by medians, in robust/medians.py.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import all_finite, norm
from lsqlearn.linalg.design import Design

# The spreads that a float can be divided by, and the sizes that it can be squared at.
LEAST_SPREAD, MOST_SPREAD = 1e-300, 1e307
LEAST_SQUARED, MOST_SQUARED = 1e-140, 1e140

# A variance that is a smaller share than this of the mean square has lost digits by cancelling.
CANCELLED = 1e-3


def unscaled_design(X: Any, weights: Floats | None, intercept: bool) -> Design:
    """X as it stands, with a centre of 0 and a spread of 1."""
    m, width = X.shape
    unit = 1.0 if weights is None else power_of_two(weights.max())
    weights = np.ones(m) if weights is None else weights / unit
    return Design(X, intercept, np.zeros(width), np.ones(width), weights, unit)


def standard_design(X: Any, weights: Floats | None, intercept: bool) -> Design:
    """Centre each column on its weighted mean, and scale it to a weighted mean square of 1.

    Without an intercept nothing is centred. A column that is then all zeros stays exactly so.
    """
    design = unscaled_design(X, weights, intercept)
    w, centre, spread = design.weights, design.centre, design.spread
    total, heaviest = (len(w), 0) if weights is None else (w.sum(), w.argmax())

    def moments(unit: Floats) -> Floats:
        return design.sum(
            (3, len(centre)),
            lambda X, rows, out: _add_moments(X, w[rows], 1 / total, centre, unit, out),
        )

    if intercept:  # measuring from the heaviest row keeps a constant column, or that row, exact
        centre[:] = design.dense(slice(heaviest, heaviest + 1))
    sums = moments(spread)  # which is still all ones
    if not _settle(sums, intercept, centre, spread):  # so measure again, now from the mean
        size = sums[1]
        require_in_range(size[size != 0])
        again = size * np.sqrt(moments(1 / np.maximum(size, LEAST_SPREAD))[2])
        np.copyto(spread, np.maximum(again, LEAST_SPREAD), where=again > 0)
    return design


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
    y = y.copy()
    level, unit = _standardise(y, design.weights, centred and design.intercept)
    return Response(design, y, level, unit)


@register_jitable
def power_of_two(size: float) -> float:
    """A unit near ``size``, by which any number can be divided without rounding."""
    return math.ldexp(1.0, max(math.frexp(size)[1] - 1, -1000))


def require_in_range(spreads: Floats) -> None:
    if not ((spreads >= LEAST_SPREAD) & (spreads < MOST_SPREAD)).all():
        raise ValueError("X varies by more than 1e307 or by less than 1e-300. Change its units.")


def refuse_overflow(params: Floats) -> None:
    if not all_finite(params.ravel()):
        raise ValueError("The fit overflows, because y is too large for X. Change their units.")


@kernel(allocates=False)
def _add_moments(
    X: Floats, w: Floats, share: float, origin: Floats, unit: Floats, sums: Floats
) -> None:
    """Add Σ w d, Σ w |d| and Σ w d² to the rows of ``sums``, where d = (x − origin)·unit.

    Each weight is first multiplied by ``share``, which makes them add up to 1.
    """
    for i in range(len(X)):
        w_i = share * w[i]
        for j in range(X.shape[1]):
            d = (X[i, j] - origin[j]) * unit[j]
            sums[0, j] += w_i * d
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
def _standardise(y: Floats, w: Floats, centred: bool) -> tuple[float, float]:
    """Overwrite y with (y − level)/unit, and return the level and the unit."""
    unit = power_of_two(min(norm(y), MOST_SPREAD))
    origin, mean, total = y[0] / unit, 0.0, 0.0  # in that unit, no sum can overflow
    if centred:
        for i in range(len(y)):  # measured from y[0], a constant y comes out as exactly zero
            mean, total = mean + w[i] * (y[i] * (1 / unit) - origin), total + w[i]
        mean = origin + mean / total
    for i in range(len(y)):
        y[i] = y[i] * (1 / unit) - mean
    size = min(norm(y), 1.0)
    smaller = power_of_two(unit * size) if size > 0 else unit
    for i in range(len(y)):
        y[i] *= unit / smaller
    return mean * unit, smaller


@kernel(allocates=False)
def largest(a: Floats) -> float:
    """max |aᵢ|, or 0 of nothing."""
    size = 0.0
    for i in range(len(a)):
        size = max(size, abs(a[i]))
    return size
