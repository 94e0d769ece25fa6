"""Whether more rows agree with a fit than chance would supply: the one test for every ε.

A search always finds something, since some plane has a few dozen rows near it even in pure noise.
Following Desolneux, Moisan and Morel, count the *false alarms*: the probability that noise does as
well, times the number of chances it has. A consensus is real if that is small.

The test asks whether rows crowd around the fit, and not whether it has a slope. But any noise
crowds somewhere, about its commonest value, so more is asked of a fit that is level.
"""

import math
import warnings
from dataclasses import replace

import numpy as np

from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.scale import NORMAL_MEDIAN, common_step
from lsqlearn.core.types import Floats
from lsqlearn.robust.medians import median_deviation, middle

# The false alarms allowed. More are for a band with most rows, or three of four could never agree.
FALSE_ALARMS, FALSE_ALARMS_OF_MOST = 0.05, 0.3
# This share of the rows is a consensus whatever the others do, and half are if the fit slopes.
MOST_ROWS = 0.75
# So are half in a sheet: rows within so many ε, with a noise of so many ε, and a thin fringe.
SHEET, MOST_RMS, FRINGE = 3.0, 1.25, 1 / 15
# How many times as dense as its fuller flank a band must be: if it slopes, and if it is level.
CONTRAST, LEVEL_CONTRAST = 1.5, 4.0
# ε may be tight or generous, so bands of these multiples of it are tried.
WIDTHS = (1, 2, 1 / 4, 1 / 16)
# The density of noise is judged from this many rows around the band for each row in it.
AROUND = 5
GOLDEN = (math.sqrt(5) - 1) / 2


def beyond_chance(r: Floats, y: Floats, epsilon: float, n: int) -> bool:
    """Whether the residuals r of n parameters crowd within ε more than noise would."""
    sizes, spare = np.abs(r), len(r) - n
    inside = np.count_nonzero(sizes <= epsilon)
    if inside == len(r) or inside - 2 * n >= MOST_ROWS * spare:
        return True
    with np.errstate(all="ignore"):
        if 2 * inside > len(r) and _is_sheet(sizes / epsilon, n):
            return True
        if _follows_trend(sizes, y, 2 * (epsilon or middle(sizes)), n):
            return True
        # Rounding lines rows up exactly, so a band that is thinner than its step proves nothing.
        step = common_step(y, epsilon / 8)
        if _is_coarse(y, step, epsilon):  # spread each layer of rows evenly over its step
            r, epsilon = r + step * (np.arange(len(y)) * GOLDEN % 1 - 0.5), max(epsilon, step / 2)
        widths = (k * epsilon for k in WIDTHS if k >= 1 or 2 * k * epsilon > step)
        return any(_band_is_real(r, y, width, epsilon, n) for width in widths)


def no_consensus(inliers: int, m: int) -> str:
    return (
        f"There is no consensus beyond chance: {inliers:,} of the {m:,} rows are within epsilon of "
        "the fit, and noise could do as well."
    )


def checked_against_chance(fit: Fit, is_real: bool, strict: bool | None) -> Fit:
    """Like `checked`, for methods that are also run to see them fail.

    A fit whose consensus is not real has not converged. If ``strict`` is None, that is a warning.
    """
    if is_real or not fit.converged:
        return checked(fit, strict is None or strict)
    assert fit.inliers is not None
    assert fit.y is not None
    found = no_consensus(int(fit.inliers.sum()), int(np.isfinite(fit.y).sum()))
    fit = replace(fit, converged=False, reason=f"{found} Raise epsilon, or use robust_fit.")
    if strict is None:
        warnings.warn(
            f"{fit.method} found no consensus beyond chance, so this fit has not converged. Raise "
            "epsilon, or use robust_fit. strict=True makes this an error, and False silences it.",
            stacklevel=3,
        )
    return checked(fit, bool(strict))


def _is_sheet(sizes: Floats, n: int) -> bool:
    """Whether the rows near the fit are as close as ε says, and end there. Sizes are in ε."""
    near = sizes[sizes <= SHEET]
    fringe = np.count_nonzero(sizes <= 2 * SHEET) - len(near)
    are_enough = len(near) == len(sizes) or 2 * (len(near) - 2 * n) >= len(sizes) - n
    is_close = near @ near <= MOST_RMS**2 * (len(near) - n)
    return bool(are_enough and is_close and fringe <= FRINGE * len(near))


def _follows_trend(sizes: Floats, y: Floats, reach: float, n: int) -> bool:
    """Whether most rows are within reach, and far closer to the fit than to one another.

    Of noise, k given rows come within s times their spread with a probability of about
    (s²·exp(1 − s²))^((k − n)/2). That matters only if the rows are few for their parameters.
    """
    m, within = len(y), sizes <= reach
    k = int(np.count_nonzero(within))
    if 2 * k <= m or k <= n or (spread := median_deviation(y[within])) <= reach:
        return False
    if 2 * (k - 2 * n) >= m - n:
        return True
    noise = max(np.sqrt(np.sum((sizes[within] / reach) ** 2) / (k - n)), 1 / 8) * reach
    s = min(noise * NORMAL_MEDIAN / spread, 1.0)
    log_alarms = log_choose(m, k) + (k - n) * (np.log(s) + (1 - s * s) / 2)
    return bool(k - n > 2 and log_alarms < math.log(FALSE_ALARMS))


def _band_is_real(r: Floats, y: Floats, width: float, epsilon: float, n: int) -> bool:
    within = np.abs(r) <= width
    inside = int(np.count_nonzero(within))
    if inside <= n:
        return False
    flank = 2 * _fuller_side(r[~within & (np.abs(r) <= 2 * width)])
    is_level = median_deviation(y[within]) <= width
    if is_level and (width > epsilon or inside - n < LEVEL_CONTRAST * flank):
        return False
    outside = r[~within][np.argsort(np.abs(r[~within]))]
    if not len(outside):
        return True
    # The density of noise shows in the rows around the band, or in the gap before the first.
    counts = min(AROUND * inside, len(outside) // 2 + 1), 1
    return any(_is_no_false_alarm(outside[:count], width, inside, len(r), n) for count in counts)


def _is_no_false_alarm(nearest: Floats, width: float, inside: int, m: int, n: int) -> bool:
    """Whether a band holds too many rows for noise, given the ``nearest`` residuals outside it.

    Some plane passes through any n rows. For each of those C(m, n) planes, noise would spread the
    rows in and around the band evenly, and so put a share p of them inside it.
    """
    extra, p = inside - n, max(width / abs(nearest[-1]), 1e-300)
    crowded, is_most = 2 * _fuller_side(nearest) * p / (1 - p), inside >= MOST_ROWS * m
    # A search over n parameters finds bumps of about √n standard deviations.
    bump = 0.0 if is_most else (3 + math.sqrt(n)) * math.sqrt(crowded)
    if not extra >= max(CONTRAST * crowded, crowded + bump):
        return False
    log_tail = log_choose(extra + len(nearest), extra) + extra * math.log(p)
    log_tail += len(nearest) * math.log1p(-p)
    allowed = FALSE_ALARMS_OF_MOST if is_most else FALSE_ALARMS
    return log_choose(m, n) + log_tail < math.log(allowed)


def _fuller_side(r: Floats) -> int:
    """At the edge of a cloud one flank is empty, so a band must stand out from the other."""
    return int(max(np.count_nonzero(r > 0), np.count_nonzero(r < 0)))


def _is_coarse(y: Floats, step: float, epsilon: float) -> bool:
    """Whether y is rounded to so wide a step that its rows lie in a few layers."""
    values = len(np.unique(y)) if step else len(y)
    # Any two or three values are on some grid. That is rounding only if ε is of its order.
    return 2 * values <= len(y) and (values > 3 or step <= 10 * epsilon)


def log_choose(m: float, k: float) -> float:
    return math.lgamma(m + 1) - math.lgamma(k + 1) - math.lgamma(m - k + 1)
