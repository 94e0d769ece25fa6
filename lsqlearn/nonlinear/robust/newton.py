"""Newton's method on a robust cost, which reaches the fit of IRLS in a few steps.

Both methods move θ by −A⁻¹Σψ(rᵢ)Jᵢ. IRLS takes A = ΣwᵢJᵢJᵢᵀ, which is safe but too stiff, so that
each step removes only a share of the error. Newton takes ψ′ᵢ in place of wᵢ, which is right near
the answer and reckless far from it. One number, the *caution*, leads from the first to the second
as steps succeed. If they fail it grows, and damps A as Levenberg and Marquardt do.
"""

import math
from typing import NamedTuple

from lsqlearn.autodiff.tape import tape_values
from lsqlearn.core.kernel import kernel
from lsqlearn.core.losses import CAUCHY, COSTS, SLOPES, WEIGHTS, fill
from lsqlearn.core.matrices import fill_outer_sum
from lsqlearn.core.reweighting import NEGLIGIBLE
from lsqlearn.core.scale import median_scale
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import add_multiple, copy_into, dot, largest, norm
from lsqlearn.linalg.triangular import back_substitute, cholesky, forward_substitute
from lsqlearn.nonlinear.objective import Traced, fill_jacobian

# The caution changes by this factor at each step, between these limits. It is 1 for IRLS.
FACTOR, LEAST_CAUTION, MOST_CAUTION = 10.0, 1e-4, 1e6
# The share that is added to A's diagonal, times the caution squared.
DAMPING = 1e-6
# The scale moves by a multiple of its distance from the residuals' own, within these limits.
LEAST_STRIDE, MOST_STRIDE = 0.1, 3.0
# A curve has joined another if it is within this many of the lesser of their scales at every row.
JOINED = 1.0

# The rows of `Curve.rows`: the model's values, the residuals, their weights, and work.
VALUES, RESIDUALS, TRUST, PULLS, CURVATURES, MOVES, AHEAD, NEXT, SPARE, ROWS = range(10)
# How a descent ended.
SETTLED, UNSETTLED, MERGED = range(3)


class Rule(NamedTuple):
    """A loss, and when to stop. A ``scale`` of 0 is taken from the residuals."""

    loss: int
    table: Floats
    tuning: float
    scale: float
    tolerance: float
    steps: int


class Curve(NamedTuple):
    """An objective that has ``root_weights``, with the arrays that a descent works in.

    The median passes over the smallest ``spent`` residuals, and over any rows on the ``floor``.
    J is (n, m), A and R are (n, n), and ``vectors`` is (2, n).
    """

    objective: Traced
    bounds: Floats
    floor: Floats
    spent: int
    rows: Floats
    J: Floats
    A: Floats
    R: Floats
    vectors: Floats


class End(NamedTuple):
    """``blur`` is how far rounding may shift a residual, and ``error`` is that of the Jacobian."""

    status: int
    steps: int
    scale: float
    blur: float
    error: float


@kernel(allocates=False)
def descend(
    curve: Curve, rule: Rule, theta: Floats, path: Floats, known: Floats, known_scale: float
) -> End:
    """Improve θ in place. The curve's rows and J are left as they are there.

    ``path`` gets each step's θ, cost and scale, if it has rows. A descent that reaches the
    ``known`` residuals of an earlier one goes no further.
    """
    objective, rows, n = curve.objective, curve.rows, len(theta)
    values, r, w, trial = rows[VALUES], rows[RESIDUALS], rows[SPARE], curve.vectors[1]
    tape_values(objective.value_code, objective.memory, theta, values)
    caution, scale, stride, gap, t = 1.0, 0.0, 0.0, 0.0, 0
    while True:
        own_scale = _measure(curve, rule.scale)
        gap, last_gap = own_scale - scale, gap
        following = _next_scale(own_scale, gap, last_gap, stride) if t > 2 else own_scale
        scale, stride, bend = following, following - scale, rule.tuning * following
        if len(known) and _is_near(r, known, JOINED * min(scale, known_scale)):
            return End(MERGED, t, scale, 0.0, 0.0)
        if len(path):
            copy_into(path[t, :n], theta)
            path[t, n], path[t, n + 1] = total_cost(rule.loss, rule.table, r, bend, w), scale

        error, noise = fill_jacobian(objective, theta, curve.J)
        noise *= norm(objective.root_weights) / len(r) if noise else 0.0  # for one weighted row
        while True:
            shift, rounding = _propose(curve, rule, bend, caution, theta, trial)
            blur = 4 * (rounding + noise + error * scale)
            # A scale that was given may be far larger than the residuals.
            allowed = rule.tolerance * min(scale, math.sqrt(dot(r, r) / len(r))) + blur
            if not scale > NEGLIGIBLE * rounding or caution > MOST_CAUTION:
                return End(UNSETTLED, t, scale, rounding, error)
            if shift <= allowed >= abs(own_scale - scale) and caution <= 1:
                return End(SETTLED, t, scale, blur, error)
            if t == rule.steps:
                return End(UNSETTLED, t, scale, blur, error)
            if shift < math.inf and _succeeds(curve, rule, bend, blur, theta, trial):
                break
            caution *= FACTOR
        copy_into(theta, trial)
        copy_into(values, rows[AHEAD])
        caution, t = max(caution / FACTOR, LEAST_CAUTION), t + 1


@kernel(allocates=False)
def _measure(curve: Curve, given: float) -> float:
    """Fill in the residuals, and return their scale."""
    values, r, sizes = curve.rows[VALUES], curve.rows[RESIDUALS], curve.rows[AHEAD]
    y, precision, silent = curve.objective.y, curve.objective.root_weights, 0
    for i in range(len(r)):
        r[i] = precision[i] * (values[i] - y[i]) if precision[i] != 0.0 else 0.0
        is_silent = (precision[i] == 0.0) | (curve.floor[i] != 0.0)
        sizes[i], silent = 0.0 if is_silent else r[i], silent + is_silent
    return given or median_scale(sizes, curve.spent + silent)


@kernel(allocates=False)
def _next_scale(own_scale: float, gap: float, last_gap: float, stride: float) -> float:
    """The secant method, for the scale that equals that of its own residuals.

    The last ``stride`` of the scale took the gap between the two from ``last_gap`` to ``gap``.
    """
    multiple = stride / (last_gap - gap)
    multiple = min(max(multiple, LEAST_STRIDE), MOST_STRIDE) if 0 < multiple < math.inf else 1.0
    return max(own_scale + (multiple - 1) * gap, own_scale / 2)


@kernel(allocates=False)
def _is_near(r: Floats, known: Floats, reach: float) -> bool:
    far = 0
    for i in range(len(r)):
        far += not abs(r[i] - known[i]) <= reach
    return far == 0


@kernel(allocates=False, reorder_sums=True, inline=False)
def total_cost(loss: int, table: Floats, r: Floats, bend: float, work: Floats) -> float:
    """Σρ. Cauchy's logarithms are slow, so they are taken of products, of 16 terms each."""
    count, total = len(r), 0.0
    if loss == CAUCHY and largest(r) < 1e9 * bend:
        for i in range(count):
            work[i] = (r[i] / bend) ** 2
        for _ in range(4):
            pairs, count = work[(count + 1) // 2 : count], (count + 1) // 2
            for i in range(len(pairs)):
                work[i] += pairs[i] * (1 + work[i])  # (1 + a)(1 + b) − 1
        for i in range(count):
            total += math.log1p(work[i])
        return bend * bend / 2 * total
    fill(COSTS, loss, table, r, bend, work)
    for i in range(count):
        total += work[i]
    return total


@kernel(allocates=False, reorder_sums=True)
def _propose(
    curve: Curve, rule: Rule, bend: float, caution: float, theta: Floats, trial: Floats
) -> tuple[float, float]:
    """Fill in the ``trial`` θ. Returns how far it shifts a typical residual, and their rounding.

    The shift is infinite if A has a direction of negative curvature.
    """
    rows, A, R, bounds, n = curve.rows, curve.A, curve.R, curve.bounds, len(theta)
    r, w, pulls, curvatures = rows[RESIDUALS], rows[TRUST], rows[PULLS], rows[CURVATURES]
    precision, step = curve.objective.root_weights, curve.vectors[0]
    fill(WEIGHTS, rule.loss, rule.table, r, bend, w)
    fill(SLOPES, rule.loss, rule.table, r, bend, curvatures)
    total = squares = 0.0
    for i in range(len(r)):
        pulls[i] = w[i] * r[i]
        curvatures[i] += min(caution, 1.0) * (w[i] - curvatures[i])
        value = precision[i] * rows[VALUES, i] / bend
        total += w[i] if precision[i] != 0.0 else 0.0
        squares += w[i] * value * value if precision[i] != 0.0 else 0.0
    fill_outer_sum(curve.J, curvatures, A)

    size = bend * math.sqrt(squares)
    for j in range(n):
        step[j] = -dot(curve.J[j], pulls)
        size += abs(theta[j]) * math.sqrt(abs(A[j, j]))
        A[j, j] *= 1 + DAMPING * caution * caution
        if A[j, j] == 0 or theta[j] == bounds[int(step[j] > 0), j]:  # it is held where it is
            for k in range(n):
                A[j, k] = A[k, j] = 0.0
            A[j, j], step[j] = 1.0, 0.0
    rounding = EPS * size / math.sqrt(total)
    if not cholesky(A, R):
        return math.inf, rounding
    forward_substitute(R, step)
    shift = math.sqrt(dot(step, step) / total)
    back_substitute(R, step)
    for j in range(n):
        trial[j] = min(max(theta[j] + step[j], bounds[0, j]), bounds[1, j])
    return shift, rounding


@kernel(allocates=False)
def _succeeds(
    curve: Curve, rule: Rule, bend: float, blur: float, theta: Floats, trial: Floats
) -> bool:
    """Try the step, and if it fails, give it a second chance."""
    for is_corrected in range(2):
        if is_corrected:
            _correct(curve, theta, trial)
        if _is_lower(curve, rule, bend, blur, trial):
            return True
    return False


@kernel(allocates=False, reorder_sums=True)
def _is_lower(curve: Curve, rule: Rule, bend: float, blur: float, trial: Floats) -> bool:
    """Whether a trial θ costs no more, as far as rounding lets that be seen.

    A wild row would drown the difference of two totals. So each row's change is taken as its move
    times its mean pull, unless the move is too long for that.
    """
    rows, precision = curve.rows, curve.objective.root_weights
    r, pulls, moves, after, w = rows[RESIDUALS], rows[PULLS], rows[MOVES], rows[NEXT], rows[SPARE]
    tape_values(curve.objective.value_code, curve.objective.memory, trial, rows[AHEAD])
    for i in range(len(r)):
        moves[i] = precision[i] * (rows[AHEAD, i] - rows[VALUES, i]) if precision[i] != 0.0 else 0.0
        after[i] = r[i] + moves[i]
    fill(WEIGHTS, rule.loss, rule.table, after, bend, w)
    rise, long_moves = 0.0, 0
    for i in range(len(r)):
        is_long = not abs(moves[i]) < bend / 4
        mean_pull = (pulls[i] + w[i] * after[i]) / 2
        rise += (0.0 if is_long else moves[i] * mean_pull) - blur * abs(pulls[i])
        long_moves += is_long
    if long_moves:
        fill(COSTS, rule.loss, rule.table, after, bend, w)
        fill(COSTS, rule.loss, rule.table, r, bend, after)
        for i in range(len(r)):  # a loss that levels off would not mind an overflow, but 0·∞ does
            rise += 0.0 if abs(moves[i]) < bend / 4 else w[i] - after[i] + 0.0 * moves[i]
    return rise <= 0


@kernel(allocates=False)
def _correct(curve: Curve, theta: Floats, trial: Floats) -> None:
    """Bend a failed trial with a curved valley, by a step that cancels what J did not foresee."""
    missed, correction, bounds = curve.rows[MOVES], curve.vectors[0], curve.bounds
    for j in range(len(theta)):
        add_multiple(missed, theta[j] - trial[j], curve.J[j])
    for i in range(len(missed)):
        missed[i] *= curve.rows[CURVATURES, i]
    for j in range(len(theta)):
        correction[j] = -dot(curve.J[j], missed) if trial[j] != theta[j] else 0.0
    forward_substitute(curve.R, correction)
    back_substitute(curve.R, correction)
    for j in range(len(theta)):
        trial[j] = min(max(trial[j] + correction[j], bounds[0, j]), bounds[1, j])
