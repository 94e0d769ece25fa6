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
    rows, votes, work = np.empty(m, np.int64), np.empty(m), np.empty((WINDOW + 2, m))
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
    sorted_y, steps, count, ties = work[WINDOW], work[WINDOW + 1], 0, 0
    for i in order:
        rows[count], sorted_y[count] = i, y[i]
        count += weights[i] > 0
    for i in range(count - 1):
        steps[i] = sorted_y[i + 1] - sorted_y[i]
        ties += steps[i] == 0
    typical, windows = median_scale(steps[: count - 1], ties), count - WINDOW + 1

    for j in range(WINDOW):
        for i in range(windows):
            work[j, i] = sorted_y[i + j]
    for sweep in range(WINDOW):  # sort all the windows at once, by exchanges of neighbours
        for j in range(sweep % 2, WINDOW - 1, 2):
            low, high = work[j], work[j + 1]
            for i in range(windows):
                low[i], high[i] = min(low[i], high[i]), max(low[i], high[i])

    half = WINDOW // 2
    for i in range(count):
        window = min(max(i - half, 0), windows - 1)
        below, middle, above = work[half - 1, window], work[half, window], work[half + 1, window]
        # On the steep part of a curve, the steps are larger than they are elsewhere.
        step = max(typical, min(middle - below, above - middle))
        votes[rows[i]] += abs(sorted_y[i] - middle) > SPIKE * step
