"""One curve's way through `fit_curves`, with a cheaper stand-in to scout for its start."""

from typing import Any

import numpy as np

from lsqlearn.autodiff.differences import Differences
from lsqlearn.autodiff.forward import STEP, Forward
from lsqlearn.autodiff.tape import Tape
from lsqlearn.core.losses import Loss
from lsqlearn.core.record import Record
from lsqlearn.core.reweighting import Iterate, Point
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import largest, norm
from lsqlearn.nonlinear.objective import Objective, Target, objective_of
from lsqlearn.nonlinear.robust.newton import JOINED
from lsqlearn.nonlinear.robust.reweighting import WeightedCurve
from lsqlearn.nonlinear.robust.starts import ROUGHLY, curves_at_once, fit_curves, new_ends, rule_for
from lsqlearn.nonlinear.untraced import FINEST_OFFSET, Untraced

# Beyond the first number of rows, rival starts are followed on a sample of the second.
MANY_ROWS, SAMPLE = 3000, 1000
# A Jacobian foretells a change in the values if it is right to within this share.
FORETOLD = 0.02


class Descent(Record):
    """Where `fit_curves` took one curve, for the rows in use.

    ``path`` has the θ, cost and scale of each step, and ``origin`` is the start that it came from.
    """

    last: Iterate
    values: Floats
    path: Floats
    basis: Floats
    root: Floats
    is_clear: bool
    origin: int


def best_descent(
    curve: WeightedCurve, loss: Loss, starts: list[Floats], is_trusted: bool = False
) -> Descent:
    """A sample may miss a narrow feature, so its best start must still beat the others on all rows.

    If the first start ``is_trusted`` to have found the curve's features, it need only beat that.
    """
    objective, function = curve.objective, curve.objective.function
    sample = None if loss.convex else _sample(curve)
    if not (sample or (isinstance(function, Differences) and function.may_be_smooth)):
        return descent_from(curve, loss, starts, with_parts=not loss.convex)
    scout = WeightedCurve(sample, curve.options, curve.bounds) if sample else curve
    best = descent_from(scout, loss, starts, with_parts=not loss.convex, is_scout=True)
    theta, others = best.last.point.theta, starts[: 1 if is_trusted else None] if sample else []
    if others:
        r, reach = objective.residuals(theta), JOINED * best.last.scale
        if all(largest(objective.residuals(other) - r) <= reach for other in others):
            theta, others = others[0], []  # it has seen every row
    found = descent_from(curve, loss, [*others, theta], with_parts=False)
    if found.origin < len(others):
        return found
    return found._replace(origin=best.origin, is_clear=found.is_clear and best.is_clear)


def _sample(curve: WeightedCurve) -> Objective | None:
    objective, whole = curve.objective, curve.objective.function
    if len(curve.y) <= MANY_ROWS:
        return None
    rows = np.random.default_rng(0).choice(np.flatnonzero(curve.root_weights), SAMPLE, False)
    few: Any = whole.for_rows(rows) if type(whole) is Tape else None
    if isinstance(whole, Differences) and whole.may_be_smooth:  # it is still called on every row
        few = Differences(lambda theta: whole.function(theta)[rows], whole.lower, whole.upper)
    target = Target(objective.y[rows], curve.root_weights[rows])
    return few and objective_of(few, target, objective.inputs, objective.progress)


class _Forward:
    """A function whose Jacobian takes one call for each parameter, wherever that will do.

    If it ``is_rough``, the last Jacobian is kept while it foretells the values. If not, the bends
    are measured at the start, and allowed for from then on.
    """

    def __init__(self, careful: Differences, m: int, is_rough: bool) -> None:
        self._careful, self.values, self._is_rough = careful, careful.values, is_rough
        self._forward = Forward(careful.function, m, careful.lower, careful.upper, careful.ensemble)
        self._last: tuple[Floats, Floats, Floats] | None = None

    def jacobian(self, theta: Floats, out: Floats) -> tuple[float, float]:
        values = self._careful.at(theta)
        if self._last:
            there, before, J = self._last
            change = (theta - there).dot(J)
            if norm(values - before - change) <= FORETOLD * norm(change):
                out[:] = J
                return STEP, 0.0
        with_bends = not (self._is_rough or len(self._forward.bends))
        if not self._forward.measure(theta, values, out, with_bends):
            return self._careful.jacobian(theta, out)
        if self._is_rough:
            self._last = theta.copy(), values.copy(), out.copy()
        return STEP if self._is_rough else FINEST_OFFSET, 0.0


def descent_from(
    curve: WeightedCurve, loss: Loss, starts: list[Floats], with_parts: bool, is_scout: bool = False
) -> Descent:
    """One call of the kernel. A scout, or a loss that stands in for the user's, stops early."""
    objective, used, n = curve.objective, curve.used, len(starts[0])
    y, floor, tape = objective.y, np.zeros(len(objective.y)), objective.function
    if curve.scale_of.floor is not None:
        floor[used] = curve.scale_of.floor
    rule = rule_for(loss, curve.options)
    if is_rough := is_scout or loss is not curve.options.loss:
        rule = rule._replace(tolerance=ROUGHLY)
    ends = new_ends(1, len(y), n, rule)
    given = y[None], curve.root_weights[None], np.array([starts])
    data = rule, curve.bounds, floor, *given, with_parts, ends
    if type(tape) is Tape and curves_at_once(tape, len(y)):
        fit_curves((tape.program.value_code, tape.program.jacobian_code, tape.memory), *data)
    else:
        if isinstance(tape, Differences) and tape.may_be_smooth and (is_rough or not tape.enough):
            objective = objective._replace(function=_Forward(tape, len(y), is_rough))
        untraced = Untraced(objective.towards(Target(y)), n)
        fit_curves(untraced.traced[:3], *data)
        untraced.raise_any_failure()
    is_clear, steps, origin, blur = ends.facts[0].tolist()
    path, rows = ends.paths[0, : int(steps) + 1], ends.rows[:, 0, used]
    cost, scale = path[-1, n:].tolist()
    last = Iterate(Point(path[-1, :n].copy(), rows[1], blur, blur), scale, rows[2], cost)
    basis = ends.bases[0][:, used].T
    return Descent(last, rows[0], path, basis, ends.roots[0], bool(is_clear), int(origin))
