"""Groups of rows that are noisier than the rest, which a single scale would take for outliers.

Judged by the scale of a quiet group, most of a noisy one is rejected, and its fit settles on
whichever few rows happen to lie together. So each group's spread is measured about its own median,
which owes nothing to where the fit has put it.
"""

import math
from collections.abc import Iterator
from itertools import compress

import numpy as np

from lsqlearn.core.scale import INLIER_SCALES, NORMAL_MEDIAN
from lsqlearn.core.types import Floats, Ints

# A group keeps the common scale unless its own is this many times as large, and beyond chance.
LEAST_RATIO, FALSE_ALARMS = 1.5, 0.01
# The standard error of a scale from the median of k normal residuals is this over √k.
SCALE_ERROR = 1.17
# It is measured only if half of its rows are this share as far from the fit as that would need.
NEARLY = 0.7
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
    if not (noise > 0 and (partitions := list(partitions_of(X)))):
        return None
    multiples, leverages, all_sizes = np.ones(len(r)), None, list(map(np.bincount, partitions))
    z = math.sqrt(2 * math.log((1 + sum(len(each) - 1 for each in all_sizes)) / FALSE_ALARMS))
    u = r / noise
    for labels, sizes in zip(partitions, all_sizes, strict=True):
        least = np.maximum(1 + z * SCALE_ERROR / np.sqrt(sizes), LEAST_RATIO)
        wide = np.bincount(labels, np.abs(u) > (NEARLY * NORMAL_MEDIAN * least)[labels])
        suspects = (2 * wide >= np.maximum(sizes, 2)).nonzero()[0].tolist()
        if not any(_spread(u[labels == group]) > least[group] for group in suspects):
            continue
        large = (sizes >= SMALL_GROUP).nonzero()[0]
        if len(large) > 1 and (3 * np.bincount(labels, np.abs(u) > 1) >= sizes)[large].all():
            # The noise's shape, or outliers near it, can swell the median of every group alike.
            u /= max(min(_spread(u[labels == group]) for group in large), 1.0)
        for group in suspects:
            rows = labels == group
            if (spread := _own_spread(u[rows], least[group])) == 1:
                continue
            if sizes[group] < SMALL_GROUP:
                leverages = _leverages(X) if leverages is None else leverages
                if leverages[rows].sum() < 0.9:
                    continue
            multiples[rows] *= spread
        u = r / (noise * multiples)
    return multiples if multiples.max() > multiples.min() else None


def partitions_of(X: Floats) -> Iterator[Ints]:
    """Ways to label the rows with their groups, the finest first."""
    some = np.sort(X[:: 1 + len(X) // 500], axis=0)
    if not np.count_nonzero(is_tied := some[1:] == some[:-1]):
        return
    repeats = 2 * is_tied.sum(axis=0) >= len(some)
    columns = [_ranks(x) for x in X.T[repeats]]
    highest = [labels[labels.argmax()] for labels in columns]
    dummies = [labels for labels, top in zip(columns, highest, strict=True) if top == 1]
    if len(dummies) > 1:
        cells = dummies[0]
        for labels in dummies[1:]:
            cells = 2 * cells + labels
            cells = ((np.bincount(cells) > 0).cumsum() - 1)[cells]  # numbered without gaps
        yield cells
    yield from compress(columns, highest)


def _ranks(x: Floats) -> Ints:
    """Each value's place among the distinct ones, in a third of the time that np.unique takes."""
    ordered = np.sort(x)
    return ordered[:-1][ordered[1:] != ordered[:-1]].searchsorted(x)


def _spread(u: Floats) -> float:
    """A group's spread about its median, without the outliers that are far even by that measure."""
    u = np.sort(u)
    sizes = np.sort(distances := np.abs(u - _median(u)))
    if len(u) >= SMALL_GROUP and sizes[-1] > (far := FAR_MEDIANS * _median(sizes)):
        u = u[distances <= far]
        sizes = np.sort(np.abs(u - _median(u)))
    return float(sizes[len(u) // 2]) / NORMAL_MEDIAN


def _median(ordered: Floats) -> float:
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def _own_spread(u: Floats, least: float) -> float:
    """The spread of a group's scaled residuals, if it is above ``least``. Else 1."""
    k, spread = len(u), _spread(u)
    if not spread > least:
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
