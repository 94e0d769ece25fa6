"""A curve fit with a robust loss, from start to verdict.

1. Least squares, without the rows that stand out from their neighbours (`spikes`).
2. From there and from a few rivals (`starts`), Newton's method on the robust cost (`newton`).
   That is one kernel, which `descent` calls for one curve, and `batch` for many.
3. If some groups of rows are noisier than the rest (`groups`), the same with those weighted less.
4. If that has not ended at a clear minimum, careful rounds of least squares (`reweighting`).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from lsqlearn.core.losses import OWN, Loss
from lsqlearn.core.reweighting import NEGLIGIBLE, Iterate, Reweighted
from lsqlearn.core.sandwich import robust_uncertainty
from lsqlearn.core.scale import INLIER_SCALES, robust_scale
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.core.unequal_spread import GROUP_ROUNDS, NOISIER_GROUPS, relative_noise
from lsqlearn.core.vectors import all_finite, norm
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.minimise import local_minimum, minimise
from lsqlearn.nonlinear.objective import Objective, Target
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.results import Answer
from lsqlearn.nonlinear.robust.descent import Descent, best_descent, descent_from
from lsqlearn.nonlinear.robust.groups import look_for_groups, partitions_by
from lsqlearn.nonlinear.robust.reweighting import WeightedCurve, robust_fields
from lsqlearn.nonlinear.robust.spikes import drop_spikes
from lsqlearn.nonlinear.robust.starts import ROWS_TO_HALVE, for_first_fit
from lsqlearn.nonlinear.soundness import doubt_about
from lsqlearn.nonlinear.verdict.explained import WELL_EXPLAINED, row_orders
from lsqlearn.nonlinear.verdict.judge import Verdict

CAUCHY, TUKEY = Loss("cauchy"), Loss("tukey")
# In a second search, no row counts as further than this many scales from the first curve.
CAP = 6.0
# A curve has missed the data if its residuals are this many times the noise between neighbours.
# It is then sought again without this share of the rows at one end of x, and then at the other.
MISSED, END_SHARE = 1.5, 0.2
# The table of a loss may shift a typical residual by this many scales.
TABLE_ERROR = 3e-8


def robust_answer(
    objective: Objective, options: Options, start: Floats, bounds: Floats, absolute_sigma: bool
) -> Answer:
    """``start`` is NaN for each parameter that was given none."""
    loss, inputs = options.loss, objective.inputs()
    assert loss is not None
    curve = given = WeightedCurve(objective, options, bounds)
    # The user's own loss may be convex, and reject nothing. So Tukey's finds its start.
    scout = TUKEY if loss.code == OWN else loss
    firsts, descent = _set_out(curve, scout, inputs, start)
    if descent is None:
        return Answer(firsts[0], {})
    origin = firsts[descent.origin] if descent.origin < len(firsts) else None
    if not loss.convex and options.scale is None and len(inputs):
        curve, descent = _with_noisier_groups(curve, scout, inputs, descent)
    if scout is not loss:
        own = descent_from(curve, loss, [descent.last.point.theta], with_parts=False)
        descent = own._replace(is_clear=own.is_clear and descent.is_clear)

    basis, scale_of, theta = descent.basis, curve.scale_of, descent.last.point.theta
    # The kernel's scale passes over a floor, which is the whole rule once that holds half the rows.
    has_ties = descent.last.scale <= scale_of.single or (
        scale_of.floor is not None and scale_of.floor.mean() < 0.5
    )
    if descent.is_clear and not has_ties and (last := _confirmed(descent, loss)) is not None:
        root_m, done = len(last.w) ** 0.5, Reweighted(last, descent.path, True, "")
        size, noise = last.scale * root_m, last.point.blur * root_m
        run = firsts[0].run._replace(theta=theta, status=Status.STATIONARY, size=size, noise=noise)
        verdict = Verdict(run, descent.root)
    else:
        meant = np.where(np.isnan(start), theta, start)
        done, verdict = curve.finish(loss, theta, meant, descent.path[:-1])
        if verdict.converged:
            basis = curve.jacobian(verdict.run.theta) @ verdict.root

    notes = (
        verdict.note,
        origin.note if origin else "",
        NOISIER_GROUPS.strip() * (curve is not given),
    )
    verdict = verdict._replace(note=" ".join(filter(None, notes)), rival=origin and origin.rival)
    fields = robust_fields(curve, loss, done)
    if verdict.converged:
        ending = basis, verdict, done.last
        fields["uncertainty"] = partial(_uncertainty, *ending, loss, absolute_sigma)
    return Answer(verdict, fields)


def _confirmed(descent: Descent, loss: Loss) -> Iterate | None:
    """The end of a descent, unless the user's own loss would move it from where its table did."""
    point, scale, tabulated, _ = last = descent.last
    if loss.code != OWN:
        return last
    w, cost = loss.weigh(point.r, scale)
    descent.path[-1, -2], shift = cost, ((w - tabulated) * point.r).dot(descent.basis)
    is_close = norm(shift) <= TABLE_ERROR * scale * w.sum() ** 0.5
    return Iterate(point, scale, w, cost) if is_close else None


def _set_out(
    curve: WeightedCurve, loss: Loss, inputs: Floats, start: Floats
) -> tuple[list[Verdict], Descent | None]:
    """The fits of least squares that were made, and the best descent from them or from p0."""
    objective, bounds, options = curve.objective, curve.bounds, for_first_fit(curve.options)
    p0, kept = [] if np.isnan(start).any() else [start], curve.root_weights.copy()
    if objective.y_size and (not p0 or all_finite(objective.residuals(start))):
        drop_spikes(objective.y[None], row_orders(inputs), len(start), kept[None])
    despiked = objective.towards(Target(objective.y, kept))
    if p0:
        first = local_minimum(despiked, options, start, start, bounds)
        if first.run.status == Status.NOT_FINITE:
            return [first], None
        doubt = (
            doubt_about(despiked, first, start, bounds) if options.retry else not first.converged
        )
        starts = [first.run.theta] + p0 * bool(doubt or not loss.convex)
        descent = best_descent(curve, loss, starts, is_trusted=not doubt)
        # Least squares may have been in doubt only for the outliers that were left in it.
        if not (doubt and options.retry) or _explains_its_inliers(curve, descent):
            return [first], descent
    firsts = [minimise(despiked, options, start, bounds)]
    if firsts[0].run.status == Status.NOT_FINITE:
        return firsts, None
    if firsts[0].note and (capped := _capped(curve, firsts[0])):
        firsts.append(minimise(capped, options, start, bounds))
    descent = best_descent(curve, loss, [fit.run.theta for fit in firsts] + p0)
    if firsts[0].note and not loss.convex and (parts := _without_ends(curve, inputs, descent)):
        for part in parts:
            inner = objective.towards(Target(objective.y, kept * part))
            firsts.append(minimise(inner, options, start, bounds))
        descent = best_descent(curve, loss, [fit.run.theta for fit in firsts] + p0)
    return firsts, descent


def _without_ends(curve: WeightedCurve, inputs: Floats, descent: Descent) -> list[Flags]:
    """A run of outliers at one end can pass for a feature, and mislead every search of all rows."""
    if len(inputs) != 1 or len(curve.y) < ROWS_TO_HALVE * curve.bounds.shape[1]:
        return []
    x, r = inputs[0, curve.used], descent.last.point.r
    if not robust_scale(r) > MISSED * robust_scale(np.diff(r[x.argsort()])) / 2**0.5 > 0:
        return []
    first, last = np.quantile(x, [END_SHARE, 1 - END_SHARE])
    return [inputs[0] >= first, inputs[0] <= last]


def _explains_its_inliers(curve: WeightedCurve, descent: Descent) -> bool:
    (_, r, _, _), scale, _, _ = descent.last
    inliers = np.abs(r) <= INLIER_SCALES * scale
    spread = curve.weighted(inliers.astype(float)).spread
    return descent.is_clear and norm(r[inliers]) <= WELL_EXPLAINED * spread


def _capped(curve: WeightedCurve, first: Verdict) -> Objective | None:
    """A narrow feature can pass for spikes, and a run of spikes for a feature.

    So where a search was needed, it is made again with every row, but with each one's cost capped.
    """
    _, r, _, rounding = best_descent(curve, CAUCHY, [first.run.theta]).last.point
    if curve.objective.y_size:  # a constant may do better than a curve that a wild run has thrown
        r = min(r, (curve.y - np.median(curve.y)) * curve.precision, key=robust_scale)
    u = np.abs(r) / max(robust_scale(r), rounding)
    return curve.weighted(np.fmin(CAP / u, 1.0) ** 2) if u.max() > CAP else None


def _with_noisier_groups(
    curve: WeightedCurve, loss: Loss, inputs: Floats, descent: Descent
) -> tuple[WeightedCurve, Descent]:
    # A floor hides the noise of some rows and leaves others misfitted, unless it is empty bins.
    if curve.scale_of.floor is not None and (curve.y % 1).any():
        return curve, descent
    inputs = inputs[:, curve.used]
    partitions = partitions_by(inputs)
    for _ in range(GROUP_ROUNDS):
        (theta, r, _, rounding), scale, _, _ = descent.last
        values, precision = descent.values[None], curve.precision[None]
        bands, is_suspect = look_for_groups(values, r[None] / scale, precision, partitions)
        noise = max(scale, robust_scale(r, len(theta))) if is_suspect[0] else 0.0
        if not noise > NEGLIGIBLE * rounding:
            break
        if (multiples := relative_noise(np.vstack([inputs, bands]).T, r, noise)) is None:
            break
        curve = WeightedCurve(curve.weighted(multiples**-2), curve.options, curve.bounds)
        descent = best_descent(curve, loss, [theta])
    return curve, descent


@np.errstate(all="ignore")
def _uncertainty(
    basis: Floats, verdict: Verdict, last: Iterate, loss: Loss, absolute_sigma: bool
) -> Uncertainty:
    found = robust_uncertainty(
        basis, verdict.root, verdict.null, last, loss, absolute_sigma=absolute_sigma
    )
    if verdict.edges is None:
        return found
    noise = found.noise or 1e-150  # even exact data leave an edge free between two rows
    return replace(found, root=np.c_[found.root, verdict.edges / noise], noise=noise)
