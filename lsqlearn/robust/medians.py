"""Centring and scaling by medians, which no wild row can drag so far that the rest lose digits."""

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.scaling import Response, largest, power_of_two, unscaled_design

# Centred and scaled data are cut off here, so that no product overflows.
LARGEST = 1e60


def cut_off(values: Floats) -> Floats:
    """Bring the values within ±LARGEST, in place."""
    return np.maximum(np.minimum(values, LARGEST, out=values), -LARGEST, out=values)


def order_statistic(values: Floats, place: float) -> float:
    """The value that would have that place, from 0, if they were sorted. At most the largest."""
    index, values = min(int(place), len(values) - 1), values.copy()
    values.partition(index)
    return float(values[index])


def middle(values: Floats) -> float:
    """A median that is one of the values, so that subtracting it from its neighbours is exact."""
    return order_statistic(values, len(values) // 2)


def median_deviation(values: Floats) -> float:
    return middle(np.abs(values - middle(values)))


def middle_and_spread(values: Floats, centred: bool = True) -> tuple[float, float]:
    """The median (or 0), and the median distance from it of the values that differ from it.

    Leaving out the ties gives a dummy column a spread of 1, where its usual MAD would be 0.
    """
    ordered = values.copy()
    ordered.sort()
    return _middle_and_spread(ordered, bool(centred))


@kernel(allocates=False)
def _middle_and_spread(ordered: Floats, centred: bool) -> tuple[float, float]:
    """Peel the furthest values off the two ends, until the middle one of the distances is met."""
    low, high, distance = 0, len(ordered) - 1, 0.0
    centre, differing = ordered[len(ordered) // 2] if centred else 0.0, 0
    for i in range(len(ordered)):
        differing += ordered[i] != centre
    for _ in range((differing + 1) // 2):
        below, above = centre - ordered[low], ordered[high] - centre
        distance = max(below, above)
        low, high = low + (below > above), high - (below <= above)
    return centre, distance or abs(centre) or 1.0


def median_design(X: Floats, intercept: bool, most_rows: int | None = None) -> Design:
    """Each column less its median, if there is an intercept, and over its spread.

    Where a rough answer will do, ``most_rows`` looks at only that many rows of a column, unless
    those are all alike.
    """
    design, stride = unscaled_design(X, None, intercept), 1 + len(X) // (most_rows or 2 * len(X))
    for j, x in enumerate(X.T):
        is_enough = stride > 1 and (x[::stride] != x[0]).any()
        some = x[:: stride if is_enough else 1]
        design.centre[j], design.spread[j] = middle_and_spread(some, intercept)
    return design


def median_response(design: Design, y: Floats) -> Response:
    """y less its median, if there is an intercept, in units of its typical distance from that."""
    level, spread = middle_and_spread(y, design.intercept)
    unit = power_of_two(max(spread, 1e-250 * largest(y)))  # the wildest must not overflow
    return Response(design, y / unit - level / unit, level, unit)
