"""Whether some rows of a curve are noisier than the rest: replicates, or the top of a peak."""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.scale import NORMAL_MEDIAN, smallest, smallest_sizes
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.unequal_spread import FALSE_ALARMS, LEAST_RATIO, SCALE_ERROR, partitions_of
from lsqlearn.core.vectors import copy_into

# The rows in the highest band of a curve. Each further band doubles the rows so far.
FIRST_BAND = 10


def partitions_by(inputs: Floats) -> Ints:
    """Ways to label the rows by the values that they share in x, which is (k, m)."""
    return np.array([*partitions_of(inputs.T)], np.int64).reshape(-1, inputs.shape[1])


def look_for_groups(
    values: Floats, U: Floats, root_weights: Floats, partitions: Ints
) -> tuple[Ints, Flags]:
    """Each curve's bands of height, and whether any of its groups is worth `relative_noise`'s time.

    U has the residuals in scales.
    """
    bands, found = np.empty(U.shape, np.int64), np.empty(len(U), bool)
    _look(np.ascontiguousarray(values), U, root_weights, partitions, bands, found)
    return bands, found


@kernel
def _look(
    values: Floats, U: Floats, root_weights: Floats, partitions: Ints, bands: Ints, found: Flags
) -> None:
    work, counts = np.empty((2, U.shape[1] + 1)), np.empty(U.shape[1] + 1, np.int64)
    for k in range(len(U)):
        _fill_bands(values[k], root_weights[k], bands[k], work[0], work[1])
        found[k] = False
        for j in range(len(partitions) + 1):
            labels = partitions[j] if j < len(partitions) else bands[k]
            found[k] |= _has_a_wide_group(labels, U[k], root_weights[k], work[0], counts)


@kernel(allocates=False)
def _fill_bands(values: Floats, weights: Floats, bands: Ints, far: Floats, work: Floats) -> None:
    """Bands of the fitted values, narrowest where those are furthest from the middle.

    Counts, among others, are noisiest at the top of a peak.
    """
    rows = 0
    for i in range(len(values)):
        far[rows], bands[i] = values[i] if values[i] < math.inf else math.inf, 0
        rows += weights[i] != 0
    if rows < 4 * FIRST_BAND:
        return
    copy_into(work[:rows], far)
    middle = smallest(work[:rows], rows // 2 + 1)[1]
    size = FIRST_BAND << int(math.log2((rows - 1) / FIRST_BAND))
    while FIRST_BAND <= size < rows:
        for i in range(rows):
            work[i] = far[i] - middle
        edge, rows, above = smallest_sizes(work[:rows], rows - size + 1)[1], 0, rows
        for i in range(above):
            far[rows] = far[i]
            rows += abs(far[i] - middle) >= edge
        for i in range(len(values)):
            bands[i] += abs(values[i] - middle) >= edge
        size //= 2


@kernel(allocates=False)
def _has_a_wide_group(
    labels: Ints, u: Floats, weights: Floats, limits: Floats, counts: Ints
) -> bool:
    """Whether half of some group is as far from the fit as a spread of its own would need."""
    groups, found = 0, False
    for i in range(len(u)):
        groups = max(groups, labels[i] + 1)
    for group in range(groups):
        counts[group] = 0
    for i in range(len(u)):
        counts[np.uint64(labels[i])] += weights[i] != 0
    error = SCALE_ERROR * math.sqrt(2 * math.log(groups / FALSE_ALARMS))
    for group in range(groups):
        spread = max(1 + error / math.sqrt(counts[group]), LEAST_RATIO)
        limits[group] = NORMAL_MEDIAN * spread if groups > 1 and counts[group] > 1 else math.inf
    for i in range(len(u)):
        label = np.uint64(labels[i])
        counts[label] -= 2 * (abs(u[i]) > limits[label])
    for group in range(groups):
        found |= counts[group] <= 0 and limits[group] < math.inf
    return found
