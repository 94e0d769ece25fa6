"""Groups of rows that are noisier than the rest, which a single scale would take for outliers.

Judged by the scale of a quiet group, most of a noisy one is rejected, and its fit settles on
whichever few rows happen to lie together. So each group's spread is measured about its own median,
which owes nothing to where the fit has put it.
"""

import math
from collections.abc import Iterator

import numpy as np

from lsqlearn.core.scale import INLIER_SCALES, NORMAL_MEDIAN
from lsqlearn.core.types import Floats, Ints

# A group keeps the common scale unless its own is this many times as large, and beyond chance.
LEAST_RATIO, FALSE_ALARMS = 1.5, 0.01
# The standard error of a scale from the median of k normal residuals is this over √k.
SCALE_ERROR = 1.17
# A smaller group has a scale of its own only if it has a parameter of its own too.
SMALL_GROUP = 8
# A row is no part of its group's noise beyond this many times the median distance.
FAR_MEDIANS = 10.0
# Rows that gather on the fit with less than this probability are inliers among outliers.
GATHERED_BY_CHANCE = 1e-3
# Each round of weighing the noisier groups sharpens the scale by which the next judges them.
GROUP_ROUNDS = 3

NOISIER_GROUPS = " Some groups of rows are noisier than the rest, and were weighted to match."


def relative_noise(X: Floats, r: Floats, noise: float) -> Floats | None:
    """Each row's noise as a multiple of ``noise``, or None if that is 1 for all of them.

    Rows form a group if they share a value in a column of X, or in all of its two-valued columns.
    """
    multiples, leverages = np.ones(len(r)), None
    partitions = list(partitions_of(X)) if noise > 0 else []
    z = math.sqrt(2 * math.log((1 + sum(labels.max() for labels in partitions)) / FALSE_ALARMS))
    for labels in partitions:
        u = r / (noise * multiples)
        sizes, outside = np.bincount(labels), np.bincount(labels, np.abs(u) > 1)
        is_suspect, large = (
            (3 * outside >= sizes) & (sizes > 1),
            (sizes >= SMALL_GROUP).nonzero()[0],
        )
        if len(large) > 1 and is_suspect[large].all():
            # The noise's shape, or outliers near it, can swell the median of every group alike.
            u /= max(min(_spread(u[labels == group]) for group in large), 1.0)
        for group in is_suspect.nonzero()[0]:
            rows = labels == group
            if (spread := _own_spread(u[rows], z)) == 1:
                continue
            if sizes[group] < SMALL_GROUP:
                leverages = _leverages(X) if leverages is None else leverages
                if leverages[rows].sum() < 0.9:
                    continue
            multiples[rows] *= spread
    return multiples if multiples.max() > multiples.min() else None


def partitions_of(X: Floats) -> Iterator[Ints]:
    """Ways to label the rows with their groups, the finest first."""
    some = np.sort(X[:: 1 + len(X) // 500], axis=0)
    repeats = 2 * np.count_nonzero(some[1:] == some[:-1], axis=0) >= len(some)
    columns = [np.unique(x, return_inverse=True)[1] for x in X.T[repeats]]
    dummies = [labels for labels in columns if labels.max() == 1]
    if len(dummies) > 1:
        cells = dummies[0]
        for labels in dummies[1:]:
            cells = 2 * cells + labels
            cells = (np.cumsum(np.bincount(cells) > 0) - 1)[cells]  # numbered without gaps
        yield cells
    yield from (labels for labels in columns if labels.max() > 0)


def _spread(u: Floats) -> float:
    """A group's spread about its median, without the outliers that are far even by that measure."""
    u = np.sort(u)
    sizes = np.abs(u - _median(u))
    if len(u) >= SMALL_GROUP:
        u = u[sizes <= FAR_MEDIANS * _median(np.sort(sizes))]
        sizes = np.abs(u - _median(u))
    return float(np.sort(sizes)[len(u) // 2]) / NORMAL_MEDIAN


def _median(ordered: Floats) -> float:
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def _own_spread(u: Floats, z: float) -> float:
    """The spread of a group's scaled residuals, if it is z standard errors above 1. Else 1."""
    k, spread = len(u), _spread(u)
    if not spread > max(1 + z * SCALE_ERROR / math.sqrt(k), LEAST_RATIO):
        return 1.0
    # Outliers may be over half of a group. Its inliers then still gather in a narrow band.
    others = int(np.count_nonzero(np.abs(u) <= INLIER_SCALES)) - 1
    p = math.erf(INLIER_SCALES / spread / math.sqrt(2))
    if others > max(p * k, 1) and k * _binomial_tail(others, k - 1, p) < GATHERED_BY_CHANCE:
        return 1.0
    # A median of few rows is often far too small, and too large a scale costs little.
    return spread * (1 + 2 / k)


def _binomial_tail(count: int, trials: int, p: float) -> float:
    from scipy.special import bdtrc  # slow to import, and most fits never need it

    return float(bdtrc(count - 1, trials, p))


def _leverages(X: Floats) -> Floats:
    offsets = X - np.median(X, axis=0)
    Z = np.column_stack([offsets / np.abs(offsets).max(axis=0, initial=1e-300), np.ones(len(X))])
    U, values, _ = np.linalg.svd(Z, full_matrices=False)
    return (U[:, values > 1e-10] ** 2).sum(axis=1)
