"""Centring and scaling by medians, which no wild row can drag so far that the rest lose digits."""

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.scale import smallest
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import largest
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.scaling import Response, power_of_two, unscaled_design

# Centred and scaled data are cut off here, so that no product overflows.
LARGEST = 1e60
# So many rows give a centre and spread that serve as well as the exact ones.
ROUGH_ROWS = 2000
# Ctrl-C waits for this many entries of X to be sorted out.
ENTRIES_PER_CALL = 10_000_000


def cut_off(values: Floats) -> Floats:
    """Bring the values within ±LARGEST, in place."""
    return values if largest(values.ravel()) <= LARGEST else values.clip(-LARGEST, LARGEST, values)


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
    centre, spread = np.empty(1), np.empty(1)
    _fill_medians(values[:, None], 1, bool(centred), 0, centre, spread)
    return centre.item(), spread.item()


def median_design(X: Floats, intercept: bool, most_rows: int | None = None) -> Design:
    """Each column less its median, if there is an intercept, and over its spread.

    Where a rough answer will do, ``most_rows`` looks at only that many rows of a column, unless
    those are all alike.
    """
    design, stride = unscaled_design(X, None, intercept), 1 + len(X) // (most_rows or 2 * len(X))
    for first in range(0, X.shape[1], count := 1 + ENTRIES_PER_CALL // len(X)):
        some = slice(first, first + count)
        _fill_medians(X, stride, intercept, first, design.centre[some], design.spread[some])
    return design


@kernel
def _fill_medians(
    X: Floats, stride: int, centred: bool, first: int, centre: Floats, spread: Floats
) -> None:
    """`middle_and_spread` of the columns from the ``first`` on."""
    column, work = np.empty(len(X)), np.empty(len(X))
    for j in range(len(centre)):
        for every in (stride, 1):
            m, ties = (len(X) - 1) // every + 1, 0
            for i in range(m):
                column[i] = work[i] = X[i * every, first + j]
            centre[j] = level = smallest(work[:m], m // 2 + 1)[1] if centred else 0.0
            for i in range(m):
                work[i], ties = abs(column[i] - level), ties + (column[i] == level)
            spread[j] = abs(level) or 1.0
            if ties < m:
                spread[j] = smallest(work[:m], ties + (m - ties) // 2 + 1)[1]
                break


def median_response(design: Design, y: Floats) -> Response:
    """y less its median, if there is an intercept, in units of its typical distance from that."""
    level, spread = middle_and_spread(y, design.intercept)
    unit = power_of_two(max(spread, 1e-250 * largest(y)))  # the wildest must not overflow
    return Response(design, y / unit - level / unit, level, unit)


def weighted_columns(response: Response) -> tuple[Floats, Floats]:
    """Zᵀ and y, with each row times its precision."""
    block = response.design.weighted_rows(response.y, slice(None)).T
    return block[:-1], block[-1]
