"""A start that outliers cannot capture: Rousseeuw and Yohai's S-estimate, and Yohai's MM-estimate.

The *M-scale* of some residuals is the s at which Tukey's loss, counted from 0 to 1, averages a
half. No minority of the rows can inflate it without limit. The S-estimate is the θ of least
M-scale. It is hard to mislead but imprecise, so the MM-estimate holds that scale and goes on to the
nearest minimum of the usual, wider loss.

The search is that of Salibián-Barrera and Yohai: improve many starts a little, and the best fully.
Rows are given as ``columns`` (n, m), which holds Xᵀ centred on its medians, and y.
"""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.losses import HUBER, TUKEY, Loss, reweigh
from lsqlearn.core.scale import NORMAL_MEDIAN, median_scale, robust_scale, spent_rows
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import copy_into
from lsqlearn.robust.irls.weighted_fit import Rules, irls_steps, weighted_step
from lsqlearn.robust.medians import LARGEST, middle_and_spread, order_statistic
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
def improve(columns: Floats, y: Floats, thetas: Floats, scales: Floats, steps: int) -> None:
    """Reweight each θ towards an S-estimate, and its M-scale with it, from any guess or from 0."""
    r, w, n = np.empty(len(y)), np.empty(len(y)), len(columns)
    for k in range(len(thetas)):
        s = scales[k]
        for step in range(steps + 1):
            if step:
                reweigh(TUKEY, r, S_TUNING * s, w)
                weighted_step(columns, r, w, thetas[k], DAMPING)
            fill_residuals(columns, y, thetas[k], r)
            if s == 0:
                copy_into(w, r)
                s = median_scale(w, n) + 1 / LARGEST
            s, before = m_scale(r, n, s, SCALE_STEPS if step else 2 * steps), s
            if step and abs(s - before) < 1e-4 * s:
                break
        scales[k] = s


def improved(columns: Floats, y: Floats, thetas: Floats, steps: int) -> Floats:
    """`improve` the θ with no guesses, and return their M-scales."""
    improve(columns, y, thetas, scales := np.zeros(len(thetas)), steps)
    return scales


def m_step(
    columns: Floats, y: Floats, loss: int, k: float, scale: float, theta: Floats, steps: int
) -> float:
    """Reweight θ roughly, at that scale or, if it is 0, that of the residuals. Returns the cost."""
    (n, m), path = columns.shape, np.empty((steps, len(theta) + 2))
    rules = Rules(scale, n, 0.0, ROUGHLY / math.sqrt(m), DAMPING)
    count, _ = irls_steps(columns, y, loss, k, rules, theta, np.empty(m), np.empty(m), path)
    return float(path[count - 1, n])


def mm_estimate(columns: Floats, y: Floats, dummies: Flags) -> Floats:
    """The θ of the MM-estimate. The order of the rows does not matter."""
    n, m = columns.shape
    chosen = np.lexsort([columns[0], y])[:: 1 + (m - 1) // sample_size(n)]
    sample = columns.take(chosen, axis=1), y[chosen]
    (theta, *_), s = s_estimates(*sample, guarded_huber(columns, y), seed=0)
    # With nearly half of the rows wrong, the M-scale breaks down a little before the median does.
    theta = _unless_trimmed_fits_better(*sample, theta)
    s = min(s, robust_scale(theta @ columns - y, spent_rows(m, n)) or s)
    starts = [theta, *with_group_medians(columns, y, dummies, theta)]
    return min(starts, key=lambda start: m_step(columns, y, TUKEY, MM_TUNING, s, start, MOST_STEPS))


def s_estimates(columns: Floats, y: Floats, huber: Floats, seed: int) -> tuple[Floats, float]:
    """A row for each start's θ, and the least M-scale. The `FINALISTS` come first, best on top."""
    count = min(max(WORK // (len(y) * len(columns) ** 2), 1), IMPROVED)
    thetas = np.array([huber, *_central_fits(columns, y)])
    scales = improved(columns, y, thetas, FIRST_STEPS)
    # Those may all have broken down, so only their nearer half of the rows sets the reach.
    exact = _exact_fits(columns, y, NORMAL_MEDIAN * scales.min(), count, seed)
    scales = np.concatenate([scales, improved(columns, y, exact, FIRST_STEPS)])
    order, best = scales.argsort(), slice(min(FINALISTS, count))
    thetas, scales = np.concatenate([thetas, exact]).take(order, axis=0), scales[order][best]
    improve(columns, y, thetas[best], scales, MOST_STEPS)
    thetas[best] = thetas[scales.argsort()]
    return thetas, float(scales.min())


def sample_size(n: int) -> int:
    return max(SAMPLE, SAMPLE_PER_PARAMETER * n)


def guarded_huber(columns: Floats, y: Floats) -> Floats:
    """Roughly Huber's fit, with little trust in rows whose x is far out."""
    distances = _distances_from_middle(columns)
    far = FAR * middle_and_spread(distances, centred=False)[1]
    trust = np.minimum(far / distances, 1.0) ** 2
    return _rough_huber(columns * trust, y * trust, np.zeros(len(columns)), 1.345)


def with_group_medians(columns: Floats, y: Floats, dummies: Flags, theta: Floats) -> list[Floats]:
    """θ with its dummies, if it has any, fitted again by roughly least absolute deviations.

    A search can settle on the outlier in a small group, but a dummy has no far rows to mislead a
    median. This is the M half of Maronna and Yohai's M-S estimate.
    """
    if dummies.sum() < 2:
        return []
    theta, rest = theta.copy(), y - theta[~dummies] @ columns[~dummies]
    theta[dummies] = _rough_huber(columns[dummies], rest, theta[dummies], 0.5)
    return [theta]


def _rough_huber(columns: Floats, y: Floats, theta: Floats, tuning: float) -> Floats:
    r = theta @ columns - y
    if wide := 10 * robust_scale(r) or float(np.abs(r).max()):
        m_step(columns, y, HUBER, 1.0, wide, theta, 2)
        m_step(columns, y, HUBER, tuning, 0.0, theta, MOST_STEPS)
    return theta


def _central_fits(columns: Floats, y: Floats) -> list[Floats]:
    """Fits to the half of the rows in the middle of X, and in the middle of X and y.

    Among many parameters a random sample is seldom free of outliers, but one of these may be.
    """
    from_x, fits = _distances_from_middle(columns), []
    for distances in (from_x, np.hypot(from_x, y)):
        near = distances <= _half_width(distances, len(columns)) * (1 + 1e-9)
        fits.append(np.zeros(len(columns)))
        weighted_step(columns, -y, near.astype(np.float64), fits[-1], DAMPING)
    return fits


def _unless_trimmed_fits_better(columns: Floats, y: Floats, best: Floats) -> Floats:
    """Refit each central fit on its nearest half of the rows, again and again, as LTS does."""
    n, m = columns.shape
    # Among few rows some half always lies close to a plane by chance. That is no reason to move.
    to_beat = _half_width(best @ columns - y, n) * math.exp(-MARGIN * math.sqrt(n / max(m - n, 1)))
    for theta in _central_fits(columns, y):
        before = math.inf
        while (width := _half_width(r := theta @ columns - y, n)) < SLOWEST_FALL * before:
            weighted_step(columns, r, (np.abs(r) <= width).astype(np.float64), theta, DAMPING)
            before = width
        if width < to_beat:
            best, to_beat = theta, width
    return best


def _half_width(r: Floats, n: int) -> float:
    """The |r| that takes in half of the rows, besides the n that any fit can pass through."""
    return order_statistic(np.abs(r), (len(r) + n - 1) // 2)


def _exact_fits(columns: Floats, y: Floats, reach: float, count: int, seed: int) -> Floats:
    """Of many planes through n random rows, those that do best on the rows within reach."""
    n, stride = len(columns), 1 + (len(y) - 1) // (sample_size(len(columns)) // SCREENED)
    columns, y = columns[:, ::stride], y[::stride].copy()
    seen = columns.any(axis=1)  # a sample may miss a rare dummy
    trials = min(max(trials_needed(len(y) / 2, len(y), n, CONFIDENCE), FEWEST_TRIALS), MOST_TRIALS)
    sampler = Sampler(columns[seen].T, y, reach, "msac", seed).run(int(trials) * count // IMPROVED)
    if not sampler.trials:
        return np.zeros((0, n))
    params = sampler.best(count)
    thetas = np.zeros((len(params), n))
    thetas[:, seen] = params
    return thetas


def two_valued(columns: Floats) -> Flags:
    """Which columns hold no more than two values, the intercept's among them."""
    lowest, highest = columns.min(axis=1, keepdims=True), columns.max(axis=1, keepdims=True)
    return ((columns == lowest) | (columns == highest)).all(axis=1)


def _distances_from_middle(columns: Floats) -> Floats:
    return np.sqrt(np.einsum("ji,ji->i", columns, columns))
