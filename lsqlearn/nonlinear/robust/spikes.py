"""Rows that are far from their neighbours in x, which can be seen before any curve is fitted."""

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.scale import median_scale
from lsqlearn.core.types import Floats, Ints

# A spike is this many typical steps of y away from the median of the rows around it.
SPIKE, WINDOW = 3.0, 7
# A run of spikes hides some of them until it is thinned, so the rows are gone over again.
PASSES = 4


@kernel
def drop_spikes(Y: Floats, orders: Ints, n: int, root_weights: Floats) -> None:
    """Give each curve's spikes a weight of zero, while two rows for each of n parameters are left.

    ``orders`` sorts the rows by each input in turn, and a spike must stand out in all of them.
    """
    m, fewest = Y.shape[1], max(2 * n, WINDOW)
    rows, votes, work = np.empty(m, np.int64), np.empty(m), np.empty((3, m))
    for k in range(len(Y)):
        weights = root_weights[k]
        for _ in range(PASSES):
            left = spikes = 0
            for i in range(m):
                votes[i], left = 0.0, left + (weights[i] > 0)
            for order in orders[: len(orders) * (left > fewest)]:
                _vote(Y[k], order, weights, rows, work, votes)
            for i in range(m):
                spikes += votes[i] == len(orders)
            if left - spikes < fewest:
                break
            for i in range(m):
                weights[i] = 0.0 if votes[i] == len(orders) else weights[i]
            if spikes < WINDOW // 2:
                break


@kernel(allocates=False)
def _vote(y: Floats, order: Ints, weights: Floats, rows: Ints, work: Floats, votes: Floats) -> None:
    """Add a vote for each row that is a spike in this order."""
    sorted_y, steps, count, ties = work[0], work[1], 0, 0
    for i in order:
        rows[count], sorted_y[count] = i, y[i]
        count += weights[i] > 0
    for i in range(count - 1):
        steps[i] = sorted_y[i + 1] - sorted_y[i]
        ties += steps[i] == 0
    typical, windows = median_scale(steps[: count - 1], ties), count - WINDOW + 1
    middles = work[2]
    for i in range(windows):
        below, middles[i], above = _middle_three(sorted_y, i)
        # On the steep part of a curve, the steps are larger than they are elsewhere.
        steps[i] = max(typical, min(middles[i] - below, above - middles[i]))
    for i in range(count):
        window = np.uint64(min(max(i - WINDOW // 2, 0), windows - 1))
        if abs(sorted_y[i] - middles[window]) > SPIKE * steps[window]:
            votes[rows[i]] += 1


@kernel(allocates=False)
def _middle_three(y: Floats, i: int) -> tuple[float, float, float]:
    """Of the seven values from y[i] on, by a sorting network, which needs no branches."""
    a, b, c, d, e, f, g = y[i], y[i + 1], y[i + 2], y[i + 3], y[i + 4], y[i + 5], y[i + 6]
    a, g, c, d, e, f = min(a, g), max(a, g), min(c, d), max(c, d), min(e, f), max(e, f)
    a, c, b, e, d, g = min(a, c), max(a, c), min(b, e), max(b, e), min(d, g), max(d, g)
    b, c, f, d, e = max(a, b), min(c, f), max(c, f), min(d, e), max(d, e)
    b, c, e = min(b, c), max(b, c), min(e, g)
    c, d, e = min(c, d), max(c, d), min(e, f)
    return max(b, c), min(d, e), max(d, e)
