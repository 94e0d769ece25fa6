"""The scale by which a robust fit judges its residuals, and what it means when that is zero.

The median of |r| is zero as soon as half of the rows lie on the fit. That may be exact data with
some outliers. It may also be noisy data with ties: y is rounded, or counted, or sits on a floor.
The other rows tell which. Outliers stand clear of an exact fit, while noise crowds up to it.
"""

import math

import numpy as np

from lsqlearn.core.kernel import compilable, kernel
from lsqlearn.core.types import EPS, Flags, Floats

# The median of |r| for normal noise of standard deviation 1.
NORMAL_MEDIAN = 0.6744897501960817
# An inlier lies within this many scales of the fit, as 99% of normal noise does.
INLIER_SCALES = 2.5

# Fewer rows than this for each parameter are few.
FEW_ROWS = 5
# A row within this many steps of a rounded y could be noise.
NEAR_STEPS = 3.5
# A residual within this many roundings of float32 is a tie.
SINGLE_ERRORS = 8
# Among columns of size 1, a smaller singular value is zero.
INDEPENDENT = 1e-9
# Fewer rows than this, off a constant y, show neither a step nor a floor.
FEWEST_WITNESSES = 3
# Rows stand clear of a floor if it would leave so wide a gap with less than this probability.
GAP_BY_CHANCE = 0.02
# The gap must also be this share of their median distance.
LEAST_GAP = 0.25
# Rows on a floor's open side have signs with this mean, and distances within this factor.
ONE_SIDED, ONE_SIZE = 0.6, 1e3
# If more than this share of the rows are off a constant, they are data and not mishaps.
MOST_MISHAPS = 0.3
# They are data too if mishaps would line up with x so well with less than this probability.
LIFTED_BY_CHANCE = 0.05


def robust_scale(residuals: Floats, parameters: int = 0) -> float:
    """median|r| / 0.6745: the standard deviation of normal noise, whatever the outliers do.

    A fit can make as many residuals vanish as it has ``parameters``, so those are passed over.
    """
    return median_scale(np.array(residuals, np.float64), parameters)


@kernel(allocates=False)
def median_scale(r: Floats, parameters: int) -> float:
    """`robust_scale`, for kernels. Destroys r."""
    count = min(len(r) + parameters, 2 * len(r) - 1)
    before, size = smallest_sizes(r, count // 2 + 1)
    return (size + (size if count % 2 else before)) / (2 * NORMAL_MEDIAN)


@kernel(allocates=False)
def smallest_sizes(r: Floats, k: int) -> tuple[float, float]:
    """The (k − 1)-th and k-th smallest |r|, from 1. NaN counts as infinite. Destroys r."""
    for i in range(len(r)):
        r[i] = abs(r[i]) if abs(r[i]) < math.inf else math.inf
    return smallest(r, k)


@kernel(allocates=False, inline=False)
def smallest(r: Floats, k: int) -> tuple[float, float]:
    """The same of values with signs, and no NaN: quickselect, with no branch to mispredict."""
    left, before = len(r), -math.inf
    while True:
        pivot, below, equal = r[int(0.618 * left)], 0, 0
        for i in range(left):
            below += r[i] < pivot
            equal += r[i] == pivot
        if below < k <= below + equal:
            for i in range(left):
                before = max(before, r[i] if r[i] < pivot else -math.inf)
            return before if k == below + 1 else pivot, pivot
        side, kept = 1.0 if k <= below else -1.0, np.uint64(0)
        for i in range(left):
            size = r[i]
            r[kept] = size
            kept += np.uint64(side * size < side * pivot)
        if k > below:
            before, k = pivot, k - below - equal
        left = int(below if side > 0 else left - below - equal)


@compilable(allocates=False)
def spent_rows(m: int, n: int) -> int:
    """How many residuals the scale of a redescending fit should pass over.

    With few rows to each parameter, such a fit closes in on some of them, the median shrinks, and
    the fit closes in further.
    """
    return n if m < FEW_ROWS * n else 0


class Scale:
    """Call it with residuals, each times its row's ``precision`` (√weight), for their scale.

    That is ``given`` if there is one, and otherwise `robust_scale`, with two allowances for ties.
    Rows on a ``floor`` of y count for less, and the scale is never below ``least``. A residual
    of 1 stands for ``unit`` in y, and the smallest ``spent`` residuals are passed over.
    """

    def __init__(
        self,
        y: Floats | None = None,
        precision: Floats | None = None,
        given: float | None = None,
        unit: float = 1.0,
        spent: int = 0,
    ) -> None:
        self.y, self.precision, self.given, self.unit = y, precision, given, unit
        self.spent, self.least = spent, 0.0
        self.floor = None if given or y is None else floor_of(y)
        single = 0.0 if y is None else single_rounding(y)
        self.single = single and single * float(self._precision().max())

    def __call__(self, r: Floats) -> float:
        if self.given:
            return self.given
        scale = robust_scale(r, self.spent) if self.floor is None else _above_floor(r, self.floor)
        return max(scale, self.least)

    def single_ties(self, r: Floats, scale: float) -> Flags | None:
        """The rows on the fit, if most are as near to it as a y of float32 allows."""
        return np.abs(r) <= SINGLE_ERRORS * self.single if scale <= self.single else None

    def may_vanish(self, r: Floats, on_fit: Flags, design: Floats) -> bool:
        """Whether a fit that passes through these rows is exact. If not, raise ``least``."""
        if on_fit.all():
            return True
        if (disputing := _unvouched(design, on_fit)).any():
            self.least = robust_scale(r[disputing])
        elif self.y is not None and _leave_a_limit(self.y, on_fit, design):
            self.least = robust_scale(r[~on_fit])
        elif self.y is not None:
            precision = self._precision()
            step = rounding_step(self.y[on_fit], self.y[~on_fit], np.abs(r / precision)[~on_fit])
            self.least = step / 2 * float(np.median(precision))
        return self.least == 0

    def _precision(self) -> Floats:
        return (np.ones(1) if self.precision is None else self.precision) / self.unit


def floor_of(y: Floats) -> Flags | None:
    """The rows that share one value, if they are over a third and the rest do not stand clear.

    Empty bins, scores at the end of their range and the commonest rating are all such floors.
    """
    m, ordered = len(y), y.copy()
    ordered.sort()
    if m <= 2 * FEWEST_WITNESSES or not np.count_nonzero(ordered[m // 3 :] == ordered[: -(m // 3)]):
        return None
    on = max((y == ordered[k] for k in (m // 3, 2 * m // 3)), key=np.count_nonzero)
    if on.all():
        return None
    offsets, is_zero = y[~on] - y[on][0], bool(y[on][0] == 0)
    is_tied = rounding_step(y[on], y[~on], np.abs(offsets)) or _crowd(offsets, m, is_zero)
    return on if is_tied else None


def rounding_step(y_on: Floats, y_off: Floats, distances: Floats) -> float:
    """How far the nearest rows are from an exact fit, if rounding y explains that. Otherwise 0.

    It does if a fifth of the rows that are off the fit are within a few steps of it.
    """
    count, flat = math.ceil(len(y_off) / 5), y_on.min() == y_on.max()
    if flat and len(y_off) < FEWEST_WITNESSES:
        # One other value is always one step away, so only a count, with its step of 1, will do.
        return float(abs(distances.min() - 1) < 1e-9 and y_on[0] % 1 == 0)
    nearest = np.argsort(distances)[: max(count, FEWEST_WITNESSES * flat)]
    reach = float(distances[nearest[count - 1]])
    if 1e3 * EPS * reach > distances.min():  # so far out, every float is a whole number of steps
        return 0.0
    step = common_step(np.append(y_on, y_off[nearest]), reach / NEAR_STEPS)
    # Beside a huge code for missing data, all the values on the fit pass for one.
    is_on_no_grid = 1e-6 * np.abs(y_on).max() < np.ptp(y_on) < step / 2
    return max(step, reach) if step and not is_on_no_grid else 0.0


def common_step(values: Floats, least: float) -> float:
    """The step of the grid that holds the values, by Euclid's algorithm. 0 if below ``least``."""
    ordered = np.sort(values)
    gaps = ordered[1:] - ordered[:-1]
    doubt = max(4 * EPS * float(np.abs(values).max()), single_rounding(values))
    gaps = gaps[gaps > doubt]
    step, error = float(gaps.min(initial=np.inf)), doubt
    while max(least, 100 * error) <= step < np.inf:
        multiples = np.round(gaps / step)
        remainders, errors = np.abs(gaps - multiples * step), doubt + multiples * error
        if (remainders <= errors).all():
            return step
        first = np.argmax(remainders > errors)
        step, error = float(remainders[first]), float(errors[first])
    return 0.0


def _unvouched(design: Floats, on_fit: Flags) -> Flags:
    """The rows off the fit at which it rests on no two rows that agree.

    Any n rows can be fitted, and so can one row of a group that has a parameter to itself.
    """
    sizes = np.abs(design[on_fit]).max(axis=0)
    Z = design / np.where(sizes > 0, sizes, np.abs(design).max(axis=0, initial=1e-300))
    U, values, _ = np.linalg.svd(Z[on_fit], full_matrices=False)
    checked = Z[on_fit][(U[:, values > INDEPENDENT] ** 2).sum(axis=1) < 1 - INDEPENDENT]
    _, values, directions = np.linalg.svd(checked, full_matrices=False)
    span = directions[values > INDEPENDENT]
    beyond = np.abs(Z - Z @ span.T @ span).max(axis=1)
    return ~on_fit & (beyond > 1e3 * INDEPENDENT * np.abs(Z).max(axis=1))


def _leave_a_limit(y: Floats, on_fit: Flags, design: Floats) -> bool:
    """Whether the fit is a floor or ceiling of y, which the other rows leave where x lifts them.

    Mishaps may befall any row, so x does not tell which rows those are.
    """
    from scipy.special import chdtrc  # slow to import, and most fits never need it

    level, off = y[on_fit][0], ~on_fit
    if (y[on_fit] != level).any() or y.min() < level < y.max() or len(np.unique(y[off])) < 2:
        return False
    offsets = design - design.mean(axis=0)
    offsets /= np.abs(offsets).max(axis=0, initial=1e-300)
    slopes, _, rank, _ = np.linalg.lstsq(offsets, off - off.mean(), rcond=INDEPENDENT)
    lifted = offsets @ slopes
    return bool(rank and chdtrc(rank, lifted @ lifted / off.var()) < LIFTED_BY_CHANCE)


def _crowd(offsets: Floats, m: int, is_zero: bool) -> bool:
    """Whether the rows at these offsets from a constant crowd up to it, and do not stand clear.

    Where the rows themselves leave that in doubt, zero is the more likely to be a floor.
    """
    k = len(offsets)
    offsets = offsets[np.argsort(np.abs(offsets))]
    nearest, quartile, median = np.abs(offsets[[0, k // 4, k // 2]])
    one_sided = abs(np.sign(offsets[: k // 2 + 1]).mean()) >= ONE_SIDED
    if median > ONE_SIZE * quartile or k <= (1 if is_zero and one_sided else FEWEST_WITNESSES):
        return False
    if k <= m / 2 and (k > MOST_MISHAPS * m or (is_zero and one_sided and k > FEWEST_WITNESSES)):
        return True
    # Rows that are evenly spread up to the median miss a share g of it with chance (1 − g)^(k/2).
    gap = max(1 - GAP_BY_CHANCE ** (2 / k), LEAST_GAP) if is_zero or k > m / 2 else LEAST_GAP
    return bool((one_sided or is_zero) and nearest < gap * median)


def single_rounding(y: Floats) -> float:
    """The rounding error of the largest y, if these are fractions that were stored as float32."""
    bits, beyond_single = y.view(np.int64), 2**29 - 1
    if not len(y) or bits.item(-1) & beyond_single or np.count_nonzero(bits & beyond_single):
        return 0.0
    if not (y % 1).any() or np.abs(y).max() > 1e38:
        return 0.0
    single = y.astype(np.float32)
    return float(np.spacing(np.abs(single).max())) * bool((single.view(np.int32) % 256).any())


def _above_floor(r: Floats, floor: Flags) -> float:
    """A model can fit a floor by going flat, so its rows say little about the noise.

    Their weight in the median fades from 1 to 0 as their share grows from a third to a half.
    """
    weight = max(3 - 6 * float(floor.mean()), 0.0)
    if weight == 0:
        return robust_scale(r[~floor])
    order = np.argsort(np.abs(r))
    weights = np.where(floor[order], weight, 1.0)
    before = np.cumsum(weights) - weights / 2
    return float(np.interp(weights.sum() / 2, before, np.abs(r[order]))) / NORMAL_MEDIAN
