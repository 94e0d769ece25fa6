"""A start that outliers cannot capture: Rousseeuw and Yohai's S-estimate, and Yohai's MM-estimate.

The *M-scale* of some residuals is the s at which Tukey's loss, counted from 0 to 1, averages a
half. No minority of the rows can inflate it without limit. The S-estimate is the θ of least
M-scale. It is hard to mislead but imprecise, so the MM-estimate holds that scale and goes on to the
nearest minimum of the usual, wider loss.

The search is that of Salibián-Barrera and Yohai: improve many starts a little, and the best fully.
Rows are given as ``columns`` (n, m), which holds Xᵀ centred on its medians, and y.
"""

import math
from collections.abc import Iterator

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.losses import HUBER, TUKEY, Loss, weight
from lsqlearn.core.reweighting import NEGLIGIBLE
from lsqlearn.core.scale import NORMAL_MEDIAN, floor_of, robust_scale, smallest_sizes, spent_rows
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.unequal_spread import GROUP_ROUNDS, relative_noise
from lsqlearn.core.vectors import copy_into
from lsqlearn.linalg.scaling import relative_weights
from lsqlearn.linear.direct.solve import require_full_rank
from lsqlearn.robust.irls.weighted_fit import (
    Rules,
    irls_steps,
    rounding_at,
    weighted_columns,
    weighted_step,
)
from lsqlearn.robust.medians import (
    LARGEST,
    cut_off,
    median_design,
    median_response,
    middle_and_spread,
    order_statistic,
)
from lsqlearn.robust.ransac.trials import Sampler
from lsqlearn.robust.sampling import fill_residuals, trials_needed

# With Tukey's loss bending at this many scales, the M-scale of normal noise is its σ.
S_TUNING, MM_TUNING = 1.5476, Loss("tukey").tuning
# The search sees this many rows at most, or this many for each parameter if that is more.
SAMPLE, SAMPLE_PER_PARAMETER = 2000, 40
# Exact fits to n rows: the fewest and most that are tried, and how many of them are improved.
FEWEST_TRIALS, MOST_TRIALS, IMPROVED, FINALISTS = 100, 500, 25, 2
FIRST_STEPS, MOST_STEPS, SCALE_STEPS = 1, 40, 3
# Within those limits, enough are tried that one is clean with this probability.
CONFIDENCE = 0.9999
# They are drawn from, and ranked on, a sample this many times smaller still.
SCREENED = 5
# A start has settled once a step moves the fitted values, all together, by this many scales.
ROUGHLY = 0.01
# A trimmed fit goes on while each step narrows it by this factor. To win, it must be narrower than
# the S-estimate by exp(MARGIN·√(n/(m − n))), which clean data seldom allow.
SLOWEST_FALL, MARGIN = 0.99, 2.0
# Wide problems get fewer starts, so that one step of each costs about this in all.
WORK = 200_000_000
# A row loses trust once its x is this many times as far from the middle as a typical row's.
FAR = 3.0
# Enough to leave alone a parameter whose rows have all lost their weight.
DAMPING = 1e-11


@kernel(reorder_sums=True, allocates=False)
def m_scale(r: Floats, n: int, s: float, steps: int) -> float:
    """Improve a guess s at the M-scale of residuals that n parameters were fitted to."""
    for _ in range(steps):
        total, per_bend = 0.0, 1 / (S_TUNING * s)
        for i in range(len(r)):
            inside = 1 - min(abs(r[i]) * per_bend, 1.0) ** 2
            total += 1 - inside**3
        factor = math.sqrt(2 * total / max(len(r) - n, 1))
        s = max(s * factor, 1 / LARGEST)
        if abs(factor - 1) < 1e-4:
            break
    return s


@kernel
def improve(
    columns: Floats, y: Floats, thetas: Floats, scales: Floats, steps: int, trims: bool
) -> bool:
    """Reweight each θ to lower its M-scale, from any guess at that or from 0. True if all settled.

    If it ``trims``, as LTS does, the scale is the |r| that takes in half of the rows, besides the n
    that any fit can pass through, and those rows are fitted alone.
    """
    (n, m), unsettled = columns.shape, len(thetas)
    r, w = np.empty(m), np.empty(m)
    for k in range(len(thetas)):
        s = scales[k]
        for step in range(steps + 1):
            if step:
                for i in range(m):
                    w[i] = abs(r[i]) <= s if trims else weight(TUKEY, r[i], S_TUNING * s)
                weighted_step(columns, r, w, thetas[k], DAMPING)
            fill_residuals(columns, y, thetas[k], r)
            before = s
            if trims or s == 0:
                copy_into(w, r)
                s = smallest_sizes(w, min((m + n + 1) // 2, m))[1]
            if not trims:
                guess = before or s / NORMAL_MEDIAN + 1 / LARGEST
                s = m_scale(r, n, guess, SCALE_STEPS if step else 2 * steps)
            if step and (s >= SLOWEST_FALL * before if trims else abs(s - before) < 1e-4 * s):
                unsettled -= 1
                break
        scales[k] = s
    return unsettled == 0


def improved(
    columns: Floats, y: Floats, thetas: Floats, steps: int, *, trims: bool = False
) -> Floats:
    """`improve` the θ in place, and return their scales."""
    scales = np.zeros(len(thetas))
    for some in _in_shares(columns, steps):
        if improve(columns, y, thetas, scales, some, trims):
            break
    return scales


def m_step(
    columns: Floats, y: Floats, loss: int, k: float, scale: float, theta: Floats, steps: int
) -> float:
    """Reweight θ roughly, at that scale or, if it is 0, that of the residuals. Returns the cost."""
    n, m = columns.shape
    rules, r, w = Rules(scale, n, 0.0, ROUGHLY / math.sqrt(m), DAMPING), np.empty(m), np.empty(m)
    for some in _in_shares(columns, steps):
        path = np.empty((some, n + 2))
        count, has_settled = irls_steps(columns, y, loss, k, rules, theta, r, w, path)
        if has_settled or count < some:
            break
    return path.item(count - 1, n)


def _in_shares(columns: Floats, steps: int) -> Iterator[int]:
    """So many steps, in shares that Ctrl-C can wait for."""
    share = 1 + 5 * WORK // (columns.size * len(columns))
    return (min(share, steps - done) for done in range(0, steps, share))


@np.errstate(all="ignore")  # a start that is drawn from wild rows may overflow, and then loses
def robust_start(data: LinearData, may_regroup: bool) -> tuple[Floats, Floats | None]:
    """The MM-estimate's parameters, and the data's weights, or new ones if groups are noisier."""
    require_full_rank(data)
    design, weights, floor = median_design(data.X, data.intercept), data.weights, floor_of(data.y)
    response, dummies = median_response(design, data.y), np.ones(data.n, bool)
    fill_two_valued(data.X, dummies)
    for rounds in range(GROUP_ROUNDS + 1):
        if weights is not None:
            design.weights, design.weight_unit = relative_weights(weights, data.m)
        columns, y = map(cut_off, weighted_columns(response))
        theta = mm_estimate(columns, y, dummies)
        r = theta.dot(columns) - y
        if floor is not None:  # a flat fit along it has the least scale
            reach = MM_TUNING * robust_scale(r) + NEGLIGIBLE * rounding_at(response, theta)
            theta = guarded_huber(columns, y) if np.median(np.abs(r[floor])) <= reach else theta
        if floor is not None or not may_regroup or rounds == GROUP_ROUNDS:
            break
        multiples = relative_noise(data.X, r, noise := robust_scale(r, data.n))
        if multiples is None or noise <= NEGLIGIBLE * rounding_at(response, theta):
            break
        weights = multiples**-2 if weights is None else weights * multiples**-2
    return response.to_user(theta), weights


def mm_estimate(columns: Floats, y: Floats, dummies: Flags) -> Floats:
    """The θ of the MM-estimate. The order of the rows does not matter."""
    (n, m), order = columns.shape, y.argsort()
    if np.count_nonzero(y[order[1:]] == y[order[:-1]]):
        order = np.lexsort([columns[0], y])
    chosen = order[:: 1 + (m - 1) // sample_size(n)]
    sample = columns.take(chosen, axis=1), y[chosen]
    if len(chosen) < m and speaks_for_all(sample[0]):
        columns, y = sample
    central = central_fits(*sample)
    thetas, s = s_estimates(*sample, [guarded_huber(columns, y), *central], seed=0)

    # With nearly half of the rows wrong, the M-scale breaks down a little before the median does.
    # But among few rows some half always lies close to a plane by chance: no reason to move.
    theta, widths = thetas[0], improved(*sample, central, MOST_STEPS, trims=True)
    luck = math.exp(-MARGIN * math.sqrt(n / max(len(chosen) - n, 1)))
    if min(widths) < luck * _half_width(theta.dot(sample[0]) - sample[1], n):
        theta = central[widths.argmin()]
    s = min(s, robust_scale(theta.dot(columns) - y, spent_rows(m, n)) or s)
    starts = [theta, *with_group_medians(columns, y, dummies, theta)]
    return min(starts, key=lambda start: m_step(columns, y, TUKEY, MM_TUNING, s, start, MOST_STEPS))


def s_estimates(
    columns: Floats, y: Floats, starts: list[Floats], seed: int
) -> tuple[Floats, float]:
    """A row for each start's θ, and the least M-scale. The `FINALISTS` come first, best on top."""
    count = min(max(WORK // (len(y) * len(columns) ** 2), 1), IMPROVED)
    scales = improved(columns, y, thetas := np.array(starts), FIRST_STEPS)
    # Those may all have broken down, so only their nearer half of the rows sets the reach.
    exact = _exact_fits(columns, y, NORMAL_MEDIAN * min(scales), count, seed)
    scales = np.concatenate([scales, improved(columns, y, exact, FIRST_STEPS)])
    thetas = np.concatenate([thetas, exact]).take(scales.argsort(), axis=0)
    finalists = thetas[: min(FINALISTS, count)]
    scales = improved(columns, y, finalists, MOST_STEPS)
    finalists[:] = finalists.take(scales.argsort(), axis=0)
    return thetas, float(min(scales))


def speaks_for_all(columns: Floats) -> bool:
    """Whether a sample bears on every parameter with most of its rows, as it may not on a dummy."""
    return bool(2 * np.count_nonzero(columns, axis=1).min() > columns.shape[1])


def sample_size(n: int) -> int:
    return max(SAMPLE, SAMPLE_PER_PARAMETER * n)


def guarded_huber(columns: Floats, y: Floats) -> Floats:
    """Roughly Huber's fit, with little trust in rows whose x is far out."""
    squares = _squared_lengths(columns)
    trust = np.minimum(FAR**2 * middle_and_spread(squares, centred=False)[1] / squares, 1.0)
    return _rough_huber(columns * trust, y * trust, np.zeros(len(columns)), 1.345)


def with_group_medians(columns: Floats, y: Floats, dummies: Flags, theta: Floats) -> list[Floats]:
    """θ with its dummies, if it has any, fitted again by roughly least absolute deviations.

    A search can settle on the outlier in a small group, but a dummy has no far rows to mislead a
    median. This is the M half of Maronna and Yohai's M-S estimate.
    """
    if np.count_nonzero(dummies) < 2:
        return []
    theta, rest = theta.copy(), y - theta[~dummies] @ columns[~dummies]
    theta[dummies] = _rough_huber(columns[dummies], rest, theta[dummies], 0.5)
    return [theta]


def _rough_huber(columns: Floats, y: Floats, theta: Floats, tuning: float) -> Floats:
    r = theta.dot(columns) - y
    if wide := 10 * robust_scale(r) or float(np.abs(r).max()):
        m_step(columns, y, HUBER, 1.0, wide, theta, 2)
        m_step(columns, y, HUBER, tuning, 0.0, theta, MOST_STEPS)
    return theta


def central_fits(columns: Floats, y: Floats) -> Floats:
    """Fits to the half of the rows in the middle of X, and in the middle of X and y.

    Among many parameters a random sample is seldom free of outliers, but one of these may be.
    """
    from_x, fits = _squared_lengths(columns), np.zeros((2, len(columns)))
    for k, distances in enumerate((from_x, from_x + y * y)):
        near = distances <= _half_width(distances, len(columns)) * (1 + 1e-9)
        weighted_step(columns, -y, near.astype(np.float64), fits[k], DAMPING)
    return fits


def _half_width(r: Floats, n: int) -> float:
    """The |r| that takes in half of the rows, besides the n that any fit can pass through."""
    return order_statistic(np.abs(r), (len(r) + n - 1) // 2)


def _exact_fits(columns: Floats, y: Floats, reach: float, count: int, seed: int) -> Floats:
    """Of many planes through n random rows, those that do best on the rows within reach."""
    n, stride = len(columns), 1 + (len(y) - 1) // (sample_size(len(columns)) // SCREENED)
    columns, y = columns[:, ::stride], y[::stride].copy()
    seen = columns.any(axis=1) if stride > 1 else slice(None)  # a sample may miss a rare dummy
    trials = min(max(trials_needed(len(y) / 2, len(y), n, CONFIDENCE), FEWEST_TRIALS), MOST_TRIALS)
    sampler = Sampler(columns[seen].T, y, reach, "msac", seed).run(int(trials) * count // IMPROVED)
    if not sampler.trials:
        return np.zeros((0, n))
    params = sampler.best(count)
    thetas = np.zeros((len(params), n))
    thetas[:, seen] = params
    return thetas


@kernel(allocates=False)
def fill_two_valued(X: Floats, flags: Flags) -> None:
    """Whether each column of X holds no more than two values."""
    for j in range(X.shape[1]):
        other, flags[j] = X[0, j], True
        for i in range(len(X)):
            if X[i, j] != X[0, j] and X[i, j] != other:
                flags[j], other = other == X[0, j], X[i, j]
            if not flags[j]:
                break


def _squared_lengths(columns: Floats) -> Floats:
    return np.einsum("ji,ji->i", columns, columns)
