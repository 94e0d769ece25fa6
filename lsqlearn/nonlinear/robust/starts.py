"""From rival starts to the answer, for a block of curves, in one kernel.

Outliers can lead least squares far from a good p0, and a poor p0 makes good rows look like
outliers. So a few starts are followed a little way, and the one of least cost is finished.
"""

import math
from typing import NamedTuple

import numpy as np

from lsqlearn.autodiff.tape import Tape
from lsqlearn.core.kernel import kernel
from lsqlearn.core.losses import HUBER, TUKEY, Loss
from lsqlearn.core.matrices import divide_by_triangle, fill_outer_sum
from lsqlearn.core.reweighting import PLAIN_STEPS
from lsqlearn.core.scale import smallest_sizes, spent_rows
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import copy_into, divide, norm
from lsqlearn.linalg.triangular import cholesky
from lsqlearn.nonlinear.iteration import NEGLIGIBLE_OFFSET, Status
from lsqlearn.nonlinear.objective import Traced
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.robust.newton import (
    AHEAD,
    MERGED,
    PULLS,
    RESIDUALS,
    ROWS,
    SETTLED,
    TRUST,
    Curve,
    Rule,
    descend,
    total_cost,
)
from lsqlearn.nonlinear.run import LONGEST_COMPILED_RUN, seconds_per_iteration
from lsqlearn.nonlinear.verdict.judge import is_clear_minimum

# A start is followed until it moves by less than this many scales, or for so many steps.
ROUGHLY, ROUGH_STEPS = 0.02, 25
# The rows of most leverage that one part leaves out, as a share.
LEVERED_SHARE = 0.2
# Half of the rows make a part only if there are this many for each parameter.
ROWS_TO_HALVE = 10
PARTS = 3
# A fit ends once it moves by less than this many scales, times its ``tolerance``.
SCALES_PER_TOLERANCE = 100
# The normal equations lose half of the digits, as would a Jacobian with this error.
NORMAL_ERROR = 1e-5
# The sign of a parameter is sure if it is this many standard errors from zero.
SURE = 4.0
HUBER_TUNING, TUKEY_TUNING = Loss("huber").tuning, Loss("tukey").tuning


class Ends(NamedTuple):
    """Arrays with a row for each curve, for `fit_curves` to fill.

    ``paths`` has the θ, cost and scale of each step. ``rows`` has the values, residuals and weights
    at the last, and ``bases`` and ``roots`` are what the sandwich needs. ``facts`` are indexed by
    the names below.
    """

    paths: Floats
    rows: Floats
    bases: Floats
    roots: Floats
    facts: Floats


IS_CLEAR, STEPS, ORIGIN, BLUR, FACTS = range(5)


def new_ends(count: int, m: int, n: int, rule: Rule) -> Ends:
    shapes = (count, rule.steps + 1, n + 2), (3, count, m), (count, n, m), (count, n, n)
    return Ends._make(map(np.empty, (*shapes, (count, FACTS))))


def rule_for(loss: Loss, options: Options) -> Rule:
    tolerance, steps = options.settings.tolerance, min(options.settings.max_iterations, PLAIN_STEPS)
    return Rule(
        loss.code,
        loss.table,
        loss.tuning,
        options.scale or 0.0,
        SCALES_PER_TOLERANCE * tolerance,
        steps,
    )


def for_first_fit(options: Options) -> Options:
    """It is only a start, so it need be no more precise than the verdict asks."""
    tolerance = max(options.settings.tolerance, NEGLIGIBLE_OFFSET)
    return options._replace(settings=options.settings._replace(tolerance=tolerance), loss=None)


def curves_at_once(tape: Tape, m: int) -> int:
    """How many curves one call may be given, if Ctrl-C is not to wait long for it."""
    steps = PLAIN_STEPS + 2 * PARTS * ROUGH_STEPS
    return int(LONGEST_COMPILED_RUN / steps / seconds_per_iteration(tape, m, tape.n))


@kernel
def fit_curves(
    code: tuple[Ints, Ints, Floats],
    rule: Rule,
    bounds: Floats,
    floor: Floats,
    Y: Floats,
    root_weights: Floats,
    starts: Floats,
    with_parts: bool,
    ends: Ends,
) -> None:
    """``starts`` is (curves, s, n), and ``floor`` is 1 for each row that lies on one, or else 0."""
    (_, s, n), m = starts.shape, Y.shape[1]
    rows, J, precision = np.empty((ROWS, m)), np.empty((n, m)), np.empty(m)
    A, R, vectors = np.empty((n, n)), np.empty((n, n)), np.empty((2, n))
    thetas, rivals = np.empty((s + PARTS, n)), np.empty((s + PARTS, m))
    for k in range(len(Y)):
        used, path, root = 0, ends.paths[k], ends.roots[k]
        for i in range(m):
            precision[i], used = root_weights[k, i], used + (root_weights[k, i] != 0.0)
        for j in range(s + PARTS):
            copy_into(thetas[j], starts[k, j if j < s else 0])
        objective = Traced(code[0], code[1], code[2], Y[k], 0.0, precision)
        spent = 0 if rule.loss == HUBER or norm(floor) else spent_rows(used, n)
        curve = Curve(objective, bounds, floor, spent, rows, J, A, R, vectors)

        count = s
        if with_parts:
            convex = Curve(objective, bounds, floor, 0, rows, J, A, R, vectors)
            count += _fit_parts(convex, rule, thetas[s:], rivals[s:], root_weights[k], path[:0])
        best = _best_of(curve, rule, thetas[:count], rivals, path[:0]) if count > 1 else 0
        theta, origin = thetas[best], best if best < s else 0
        end = descend(curve, rule, theta, path, floor[:0], 0.0)

        for i in range(m):
            rows[TRUST, i] *= precision[i] != 0.0
        for j in range(len(ends.rows)):
            copy_into(ends.rows[j, k], rows[j])
        fill_outer_sum(J, rows[TRUST], A)
        error, status = max(end.error, NORMAL_ERROR), Status.STATIONARY.value
        is_clear = end.status == SETTLED and cholesky(A, R)
        is_clear = is_clear and is_clear_minimum(status, 0.0, 1.0, error, 1.0, m, theta, R, root)
        for j in range(n):  # a sign that has surely changed may have to be turned back
            if theta[j] * starts[k, origin, j] < 0:
                is_clear &= abs(theta[j]) < SURE * end.scale * norm(root[j])
        copy_into(ends.bases[k].ravel(), J.ravel())
        divide_by_triangle(ends.bases[k], R)
        facts = ends.facts[k]
        facts[IS_CLEAR], facts[STEPS] = is_clear, end.steps
        facts[ORIGIN], facts[BLUR] = origin, end.blur


@kernel(allocates=False)
def _best_of(curve: Curve, rule: Rule, thetas: Floats, residuals: Floats, no_path: Floats) -> int:
    """Follow each θ a little way, and say which has least cost at the least of their scales."""
    rough = Rule(rule.loss, rule.table, rule.tuning, 0.0, ROUGHLY, min(rule.steps, ROUGH_STEPS))
    least, has_rivals = math.inf, False
    for j in range(len(thetas)):
        end = descend(
            curve, rough, thetas[j], no_path, residuals[0] if j else curve.floor[:0], least
        )
        copy_into(residuals[j], curve.rows[RESIDUALS])
        if end.status == MERGED:
            thetas[j, 0] = math.nan
        else:
            scale, has_rivals = max(end.scale, end.blur), j > 0
            least = scale if scale < least else least

    # A loss that never levels off would pay a curve to chase the wildest row, so Tukey's judges.
    best, lowest = 0, math.inf
    for j in range(len(thetas) * has_rivals):
        if not math.isnan(thetas[j, 0]):
            divide(residuals[j], least)
            cost = total_cost(TUKEY, rule.table, residuals[j], TUKEY_TUNING, curve.rows[AHEAD])
            if cost < lowest:
                best, lowest = j, cost
    return best


@kernel(allocates=False)
def _fit_parts(
    curve: Curve, rule: Rule, thetas: Floats, parts: Floats, whole: Floats, no_path: Floats
) -> int:
    """Fit Huber's loss to parts of the rows that may be free of the outliers which bend it.

    One part is the rows of little leverage. The others are those above the curve and those below
    it, or else those off a floor, which may be a code for missing data. Returns how many there are.

    With too few rows to halve, the fit to them all takes the place of the halves.
    """
    huber = Rule(HUBER, rule.table, HUBER_TUNING, 0.0, ROUGHLY, min(rule.steps, ROUGH_STEPS))
    descend(curve, huber, thetas[0], no_path, whole[:0], 0.0)
    r, leverages, sizes = curve.rows[RESIDUALS], curve.rows[PULLS], curve.rows[AHEAD]
    J, used, on_floor = curve.J, 0, 0
    for i in range(len(r)):
        sizes[i], leverages[i] = 1.0, 0.0
        used, on_floor = used + (whole[i] != 0), on_floor + (curve.floor[i] != 0)
    fill_outer_sum(J, sizes, curve.A)
    for j in range(len(J)):  # J need not have full rank
        curve.A[j, j] = curve.A[j, j] * (1 + 1e-12) or 1.0
    cholesky(curve.A, curve.R)
    divide_by_triangle(J, curve.R)
    for j in range(len(J)):
        for i in range(len(r)):
            sizes[i] = leverages[i] = leverages[i] + J[j, i] * J[j, i]
    most = smallest_sizes(sizes, len(r) - math.ceil(LEVERED_SHARE * (used - 1)))[1]

    for i in range(len(r)):
        parts[0, i] = whole[i] * (leverages[i] <= most)
        parts[1, i] = whole[i] * (curve.floor[i] == 0 if on_floor else r[i] <= 0)
        parts[2, i] = whole[i] * (r[i] >= 0)
    count = 1 + (2 * on_floor < used if on_floor else 2)
    if not on_floor and used < ROWS_TO_HALVE * len(J):
        copy_into(parts[1], whole)
        count = 2
    for j in range(count - 1, -1, -1):
        copy_into(thetas[j], thetas[0])
        copy_into(curve.objective.root_weights, parts[j])
        descend(curve, huber, thetas[j], no_path, whole[:0], 0.0)
    copy_into(curve.objective.root_weights, whole)
    return count
