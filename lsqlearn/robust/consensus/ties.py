"""Rows that agree exactly without being right: y is rounded, on a floor, or a code for "missing".

Such rows make a sheet of no thickness, which beats any sheet of measurements. The rows around it
show it up. Outliers stand clear of an exact fit, and owe nothing to it.
"""

import math

import numpy as np

from lsqlearn.core.scale import SINGLE_ERRORS, Scale, common_step, single_rounding
from lsqlearn.core.types import Flags, Floats
from lsqlearn.robust.consensus.band import WIDEST
from lsqlearn.robust.medians import order_statistic
from lsqlearn.robust.rows import Rows

# A pile holds this share of the rows. It, and the rest, outnumber the next value so many times.
PILE_SHARE, PILE_CONTRAST = 0.05, 5
# A pile is a floor or ceiling if this share of the rows near it are on one side.
ONE_SIDED = 0.95
# Rows crowd up to it if their lowest twentieth is within this share of their median distance.
CROWDED = 0.25
# A band takes in the layers of a rounded y on either side if it reaches this many steps.
NEXT_LAYER = 1.5
# Fewer rows than this in those layers may be outliers.
FEWEST_IN_LAYER = 3
# A step below this share of the median residual is as good as none.
FINE_STEP = 1 / 3


def piles(rows: Rows) -> Floats:
    """The values of y that far more rows share than rounding would explain."""
    ordered = np.sort(rows.y)
    if not np.count_nonzero(ordered[PILE_CONTRAST - 1 :] == ordered[: 1 - PILE_CONTRAST]):
        return np.zeros(0)
    values, counts = np.unique(ordered, return_counts=True)
    padded = np.pad(counts, 1)
    beside = np.maximum(padded[:-2], padded[2:])
    is_pile = counts >= np.maximum(PILE_SHARE * rows.m, PILE_CONTRAST * beside)
    others = rows.m - counts[is_pile].sum()
    is_pile &= (others > rows.n) & ((beside == 1) | (PILE_CONTRAST * beside <= others))
    return values[is_pile]


def clear_of_piles(rows: Rows, levels: Floats, theta: Floats, reach: float) -> Flags:
    """The rows that are off the piles, and that no floor or ceiling among them can have cut off.

    Near a floor only the rows with upward noise are left, and they would tilt the plane.
    ``reach`` is how far the noise goes.
    """
    off, fitted = ~np.isin(rows.y, levels), theta @ rows.columns
    clear = off.copy()
    for level in levels:
        offsets = rows.y[off] - level
        if side := _side(offsets[np.abs(offsets) <= np.abs(fitted[off] - level) + reach]):
            clear &= side * (fitted - level) > reach
    return clear


def rests_on_floor(rows: Rows, members: Flags) -> bool:
    """Whether the members are a floor of y, and leave out most of the trend that rises from it."""
    return any(_is_floor(rows, members, rows.y == level) for level in piles(rows))


def _is_floor(rows: Rows, members: Flags, floor: Flags) -> bool:
    if 2 * members[floor].sum() < members.sum() or members[~floor].mean() > 0.5:
        return False
    offsets = rows.y[~floor] - rows.y[floor][0]
    lowest, median = np.quantile(np.abs(offsets), [0.05, 0.5])
    if lowest > CROWDED * median or not _side(offsets[np.abs(offsets) <= median]):
        return False
    # Outliers off a flat truth may lie anywhere, but rows leave a floor where x lifts them.
    lifted = rows.refit(np.zeros(rows.n), floor - floor.mean(), np.ones(rows.m)) @ rows.columns
    chi_squared, dof = lifted @ lifted / floor.var(), rows.n - rows.intercept
    return bool(chi_squared > dof + 4 * math.sqrt(2 * dof) + 4)


def least_width(y: Floats, r: Floats, epsilon: float) -> float:
    """How wide a band must be not to pick one layer out of a rounded y. 0 if y is not rounded.

    It is if the layers next to the fit are far fuller than those beyond them.
    """
    sizes = np.abs(r)
    outside = np.sort(sizes[sizes > epsilon])
    near = sizes <= 4 * (outside[len(outside) // 4] if len(outside) else epsilon)
    step = common_step(y[near], epsilon / 30) or common_step(y[sizes <= epsilon], epsilon / 30)
    if not step:
        return 0.0
    layers = np.round(r[sizes <= 3.5 * step] / step)
    beside, beyond = layers[np.abs(layers) == 1], np.count_nonzero(np.abs(layers) > 1)
    is_rounded = bool(len(beside) > 2 * beyond)
    if step > epsilon:  # overruling ε takes more
        is_grid = step <= 2 * epsilon or len(np.unique(y[near])) > 2  # any two are a step apart
        is_level = len(np.unique(y[sizes <= epsilon])) == 1
        is_noise = is_level or bool(abs(beside.sum()) < len(beside))  # slips may all go one way
        is_rounded = is_rounded and is_grid and is_noise and len(beside) >= FEWEST_IN_LAYER
    return NEXT_LAYER * step * is_rounded


def step_near(rows: Rows, theta: Floats) -> float:
    """The step to which y is rounded about this plane, or 0 if that is nothing beside the noise.

    The nearer half of the rows spans a step or more, so twice that span takes in the next layers.
    """
    sizes = np.abs(rows.residuals(theta))
    half = order_statistic(sizes, rows.m // 2)
    reach = 2 * max(np.ptp(rows.y[sizes <= half]), half)
    return common_step(rows.y[sizes <= reach], FINE_STEP * half)


def hidden_noise(rows: Rows, theta: Floats, members: Flags, y: Floats, unit: float) -> float:
    """The scale of the noise, if only ties in y let the members be fitted exactly. Otherwise 0."""
    r = rows.residuals(theta)
    exact = SINGLE_ERRORS * max(rows.rounding, single_rounding(y) / unit)
    if not members.any() or np.abs(r[members]).max() > exact:
        return 0.0
    scale = Scale(y, unit=unit)
    if scale.floor is not None and scale.floor[members].all():
        return scale(r)
    scale.may_vanish(r, members, rows.columns.T)
    return scale.least


def tied_width(y: Floats, r: Floats, epsilon: float) -> float:
    """A band for a fit that ties made exact: ε, or out to the next layer if ε exceeds y's step."""
    sizes, widest = np.abs(r), WIDEST * epsilon
    step = common_step(y[sizes <= widest], epsilon / 30)
    if not 0 < step <= epsilon:
        return epsilon
    return float(np.clip(sizes[sizes > step / 10].min(initial=widest) + step / 2, epsilon, widest))


def _side(offsets: Floats) -> int:
    """1 or −1 if nearly all the offsets have that sign, and otherwise 0."""
    above = np.count_nonzero(offsets > 0) / max(len(offsets), 1)
    return int(above >= ONE_SIDED) - int(1 - above >= ONE_SIDED)
