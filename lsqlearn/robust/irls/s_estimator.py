"""A start that outliers cannot capture: Rousseeuw and Yohai's S-estimate, and Yohai's MM-estimate.

The *M-scale* of some residuals is the s at which Tukey's loss, counted from 0 to 1, averages a
half. No minority of the rows can inflate it without limit. The S-estimate is the θ of least
M-scale. It is hard to mislead but imprecise, so the MM-estimate holds that scale and goes on to the
nearest minimum of the usual, wider loss.

The search is that of Salibián-Barrera and Yohai: improve many starts a little, and the best fully.
X is centred on its medians.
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
from lsqlearn.core.vectors import copy_into, largest
from lsqlearn.linalg.scaling import relative_weights
from lsqlearn.linear.direct.solve import require_full_rank
from lsqlearn.robust.irls.weighted_fit import Rules, irls_steps, rounding_at
from lsqlearn.robust.medians import (
    LARGEST,
    cut_off,
    median_design,
    median_response,
    middle_and_spread,
    order_statistic,
    weighted_columns,
)
from lsqlearn.robust.ransac.trials import Sampler
from lsqlearn.robust.rows import Rows, weighted_step
from lsqlearn.robust.sampling import fill_residuals, trials_needed

# With Tukey's loss bending at this many scales, the M-scale of normal noise is its σ.
S_TUNING, MM_TUNING = 1.5476, Loss("tukey").tuning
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


def improved(rows: Rows, thetas: Floats, steps: int, *, trims: bool = False) -> Floats:
    """`improve` the θ in place, and return their scales."""
    scales = np.zeros(len(thetas))
    for some in _in_shares(rows, steps):
        if improve(rows.columns, rows.y, thetas, scales, some, trims):
            break
    return scales


def m_step(rows: Rows, loss: int, k: float, scale: float, theta: Floats, steps: int) -> float:
    """Reweight θ roughly, at that scale or, if it is 0, that of the residuals. Returns the cost."""
    n, m = rows.n, rows.m
    rules, r, w = Rules(scale, n, 0.0, ROUGHLY / math.sqrt(m), DAMPING), np.empty(m), np.empty(m)
    for some in _in_shares(rows, steps):
        path = np.empty((some, n + 2))
        count, has_settled = irls_steps(rows.columns, rows.y, loss, k, rules, theta, r, w, path)
        if has_settled or count < some:
            break
    return path.item(count - 1, n)


def _in_shares(rows: Rows, steps: int) -> Iterator[int]:
    """So many steps, in shares that Ctrl-C can wait for."""
    share = 1 + 5 * WORK // (rows.m * rows.n**2)
    return (min(share, steps - done) for done in range(0, steps, share))


@np.errstate(all="ignore")  # a start that is drawn from wild rows may overflow, and then loses
def robust_start(data: LinearData, may_regroup: bool) -> tuple[Floats, Floats | None]:
    """The MM-estimate's parameters, and the data's weights, or new ones if groups are noisier."""
    require_full_rank(data)
    design, weights, floor = median_design(data.X, data.intercept), data.weights, floor_of(data.y)
    response, dummies = median_response(design, data.y), dummies_of(data)
    for rounds in range(GROUP_ROUNDS + 1):
        if weights is not None:
            design.weights, design.weight_unit = relative_weights(weights, data.m)
        columns, y = weighted_columns(response)
        rows = Rows(cut_off(columns), cut_off(y))
        r = rows.residuals(theta := mm_estimate(rows, dummies))
        if floor is not None:  # a flat fit along it has the least scale
            reach = MM_TUNING * robust_scale(r) + NEGLIGIBLE * rounding_at(response, theta)
            theta = guarded_huber(rows) if np.median(np.abs(r[floor])) <= reach else theta
        if floor is not None or not may_regroup or rounds == GROUP_ROUNDS:
            break
        multiples = relative_noise(data.X, r, noise := robust_scale(r, data.n))
        if multiples is None or noise <= NEGLIGIBLE * rounding_at(response, theta):
            break
        weights = multiples**-2 if weights is None else weights * multiples**-2
    return response.to_user(theta), weights


def mm_estimate(rows: Rows, dummies: Flags) -> Floats:
    """The θ of the MM-estimate. The order of the rows does not matter."""
    n, m, order = rows.n, rows.m, rows.y.argsort()
    if np.count_nonzero(rows.y[order[1:]] == rows.y[order[:-1]]):
        order = np.lexsort([rows.columns[0], rows.y])
    sample = rows.only(order[:: 1 + (m - 1) // rows.sample_size])
    rows, central = enough_of(rows, sample), central_fits(sample)
    (theta, *_), s = s_estimates(sample, [guarded_huber(rows), *central], seed=0)

    # With nearly half of the rows wrong, the M-scale breaks down a little before the median does.
    # But among few rows some half always lies close to a plane by chance: no reason to move.
    widths = improved(sample, central, MOST_STEPS, trims=True)
    luck = math.exp(-MARGIN * math.sqrt(n / max(sample.m - n, 1)))
    if min(widths) < luck * sample.reach(theta, (sample.m + n - 1) // 2):
        theta = central[widths.argmin()]
    s = min(s, robust_scale(rows.residuals(theta), spent_rows(m, n)) or s)
    starts = [theta, *with_group_medians(rows, dummies, theta)]
    return min(starts, key=lambda start: m_step(rows, TUKEY, MM_TUNING, s, start, MOST_STEPS))


def s_estimates(rows: Rows, starts: list[Floats], seed: int) -> tuple[Floats, float]:
    """A row for each start's θ, and the least M-scale. The `FINALISTS` come first, best on top."""
    count = min(max(WORK // (rows.m * rows.n**2), 1), IMPROVED)
    scales = improved(rows, thetas := np.array(starts), FIRST_STEPS)
    # Those may all have broken down, so only their nearer half of the rows sets the reach.
    exact = _exact_fits(rows, NORMAL_MEDIAN * min(scales), count, seed)
    scales = np.concatenate([scales, improved(rows, exact, FIRST_STEPS)])
    thetas = np.concatenate([thetas, exact]).take(scales.argsort(), axis=0)
    finalists = thetas[: min(FINALISTS, count)]
    scales = improved(rows, finalists, MOST_STEPS)
    finalists[:] = finalists.take(scales.argsort(), axis=0)
    return thetas, float(min(scales))


def enough_of(rows: Rows, sample: Rows) -> Rows:
    """The sample, unless most of it has no bearing on some parameter, as on a dummy's."""
    if sample.m < rows.m and 2 * np.count_nonzero(sample.columns, axis=1).min() > sample.m:
        return sample
    return rows


def guarded_huber(rows: Rows) -> Floats:
    """Roughly Huber's fit, with little trust in rows whose x is far out."""
    distances = rows.distances_from()
    doubts = np.maximum(distances / (FAR * middle_and_spread(distances, centred=False)[1]), 1.0)
    return _rough_huber(rows.divided(doubts * doubts), np.zeros(rows.n), 1.345)


def with_group_medians(rows: Rows, dummies: Flags, theta: Floats) -> list[Floats]:
    """θ with its dummies, if it has any, fitted again by roughly least absolute deviations.

    A search can settle on the outlier in a small group, but a dummy has no far rows to mislead a
    median. This is the M half of Maronna and Yohai's M-S estimate.
    """
    if np.count_nonzero(dummies) < 2:
        return []
    theta, rest = theta.copy(), -rows.residuals(theta * ~dummies)
    theta[dummies] = _rough_huber(Rows(rows.columns[dummies], rest), theta[dummies], 0.5)
    return [theta]


def _rough_huber(rows: Rows, theta: Floats, tuning: float) -> Floats:
    if wide := 10 * robust_scale(r := rows.residuals(theta)) or largest(r):
        m_step(rows, HUBER, 1.0, wide, theta, 2)
        m_step(rows, HUBER, tuning, 0.0, theta, MOST_STEPS)
    return theta


def central_fits(rows: Rows) -> Floats:
    """Fits to the half of the rows in the middle of X, and in the middle of X and y.

    Among many parameters a random sample is seldom free of outliers, but one of these may be.
    """
    from_x, fits = rows.distances_from(), np.zeros((2, rows.n))
    for k, distances in enumerate((from_x, from_x * from_x + rows.y * rows.y)):
        near = distances <= order_statistic(distances, (rows.m + rows.n - 1) // 2) * (1 + 1e-9)
        weighted_step(rows.columns, -rows.y, near.astype(np.float64), fits[k], DAMPING)
    return fits


def _exact_fits(rows: Rows, reach: float, count: int, seed: int) -> Floats:
    """Of many planes through n random rows, those that do best on the rows within reach."""
    n, stride = rows.n, 1 + (rows.m - 1) // (rows.sample_size // SCREENED)
    columns, y = rows.columns[:, ::stride], rows.y[::stride].copy()
    seen = columns.any(axis=1) if stride > 1 else slice(None)  # a sample may miss a rare dummy
    trials = min(max(trials_needed(len(y) / 2, len(y), n, CONFIDENCE), FEWEST_TRIALS), MOST_TRIALS)
    sampler = Sampler(columns[seen].T, y, reach, "msac", seed).run(int(trials) * count // IMPROVED)
    if not sampler.trials:
        return np.zeros((0, n))
    params = sampler.best(count)
    thetas = np.zeros((len(params), n))
    thetas[:, seen] = params
    return thetas


def dummies_of(data: LinearData) -> Flags:
    """Which columns hold no more than two values, the intercept's among them."""
    _fill_two_valued(data.X, flags := np.ones(data.n, bool))
    return flags


@kernel(allocates=False)
def _fill_two_valued(X: Floats, flags: Flags) -> None:
    for j in range(X.shape[1]):
        other = X[0, j]
        for i in range(len(X)):
            if X[i, j] != X[0, j] and X[i, j] != other:
                flags[j], other = other == X[0, j], X[i, j]
            if not flags[j]:
                break
