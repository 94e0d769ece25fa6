"""Self-scaled regularized robust regression (Wang, Dicle, Sznaier and Camps, CVPR 2015).

Give each row a model of its own that fits it within ε, and ask that few of those differ from θ.
The nearest such model lies, in the ∞-norm, at the distance

    dᵢ = max(|rᵢ| − ε, 0) / ‖xᵢ‖₁.

The divisor is the self-scaling: a row that is far out in x loses its leverage. Counting the rows
with dᵢ > 0 is NP-hard, so minimise Σ wᵢdᵢ instead, which is a linear program. Start with wᵢ = 1,
then set wᵢ = 1/(dᵢ + τ) and solve again, until w settles. Each round lowers Σ log(1 + dᵢ/τ).
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.alignment import same_index
from lsqlearn.core.inputs.checks import count, number
from lsqlearn.core.kernel import kernel
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.robust.chance import beyond_chance, checked_against_chance
from lsqlearn.robust.ssr3.convex_step import ConvexStep, UserStep
from lsqlearn.robust.ssr3.groups import read_groups

# The weights have settled when none changes by more than this share of itself.
SETTLED = 1e-9
# Up to this many rows, the history keeps each row's weight and distance in each round.
ROWS_RECORDED = 2000


@kernel(allocates=False)
def fill_distances(r: Floats, epsilon: float, divisor: Floats, rounding: Floats, d: Floats) -> None:
    """How far θ is from the nearest model that fits each row. Infinite where no model does."""
    for i in range(len(r)):
        excess = abs(r[i]) - epsilon
        d[i] = excess / divisor[i] if excess > rounding[i] else 0.0


@kernel(allocates=False)
def update_weights(d: Floats, tau: float, w: Floats) -> float:
    """Set w to 1/(d + τ), times τ so that it is at most 1. Returns its largest relative change."""
    change = 0.0
    for i in range(len(d)):
        weight = tau / (d[i] + tau)
        if weight > 0.0:
            change = max(change, abs(weight - w[i]) / weight)
        w[i] = weight
    return change


class Round(NamedTuple):
    """The weights that a round was given, and the distances that it left."""

    w: Floats
    d: Floats
    tau: float | None
    solved: bool
    settled: bool


def rounds(step: ConvexStep, tau: float | None, reweight: bool) -> Iterator[Round]:
    """Solve the convex step and reweight the rows, until the weights settle."""
    w = np.ones(len(step.divisor))
    while True:
        solved = step.solve(w)
        d, used = _distances(step), w.copy()
        tau = (tau or _default_tau(d)) if reweight else None
        settled = tau is None or update_weights(d, tau, w) <= SETTLED
        yield Round(used, d, tau, solved, settled)
        if settled or not solved:
            return


def ssr3(
    X: Any,
    y: ArrayLike,
    epsilon: float,
    *,
    tau: float | None = None,
    groups: Any = None,
    sum_to_one: bool = False,
    intercept: bool = True,
    self_scale: bool = True,
    reweight: bool = True,
    max_rounds: int = 1000,
    strict: bool | None = None,
) -> Fit:
    """Fit y ≈ Xθ so that as many rows as possible lie within ``epsilon`` of it, by SSR3.

    tau
        The distance at which a row's weight is halved. By default it is epsilon/10 or, if epsilon
        is 0, a tenth of the median of the first round's positive distances.
    groups
        Rows known to be all inliers or all outliers: a label for each row (None, NaN or −1 for a
        row on its own), or lists of row numbers. A group that no model fits counts as outliers.
    sum_to_one
        Require the parameters, the intercept too if there is one, to add up to 1.
    self_scale, reweight
        False leaves out the divisor ‖xᵢ‖₁, or stops after the first round.
    strict
        False returns a fit that has not converged. By default that is an error, but only a warning
        if the rounds ended on no more inliers than chance would supply.
    """
    max_rounds = count(max_rounds, "max_rounds")
    switches = {"sum_to_one": sum_to_one, "self_scale": self_scale, "reweight": reweight}
    for name, switch in switches.items():
        if not np.isscalar(switch) or switch not in (True, False):
            raise ValueError(f"{name} is {switch!r}, but must be True or False.")
    same_index(X=X, y=y, groups=groups)
    data = linear_data(X, y, None, intercept)
    epsilon = number(epsilon, "epsilon", at_least=0, unit=data.y_unit)
    tau = (epsilon / 10 or None) if tau is None else number(tau, "tau", above=0, unit=data.y_unit)
    shared = read_groups(groups, data)

    with np.errstate(all="ignore"), Progress("ssr3") as progress:
        table: list[dict[str, Any]] = []
        step = UserStep(
            data,
            epsilon,
            shared,
            sum_to_one,
            self_scale,
            lambda: progress.update(len(table), "rounds"),
        )
        start = step.params(), _distances(step)
        for last in islice(rounds(step, tau, reweight), max_rounds):
            table.append(_history_row(data, step.params(), last, step.steps))
        first = last._replace(w=np.ones(data.m), d=start[1])  # its cost needs the τ of the rest
        table.insert(0, _history_row(data, start[0], first, 0))

    settings: dict[str, Any] = {"epsilon": epsilon} | ({"tau": last.tau} if last.tau else {})
    settings |= {"groups": len(shared)} if shared else {}
    settings |= {"sum_to_one": True} if sum_to_one else {}
    settings |= {name: False for name in ("self_scale", "reweight") if not switches[name]}
    r = step.residuals()
    fit = data.fit(
        table[-1]["params"],
        r,
        cost=table[-1]["cost"],
        converged=last.solved and last.settled,
        reason=_reason(last, len(table) - 1, reweight),
        method="ssr3",
        settings=settings,
        history=History(**{name: [row[name] for row in table] for name in table[0]}),
        inliers=last.d == 0,
        robust_weights=last.w,
    )
    # One round is a convex fit, which makes no claim to have found a consensus.
    r = np.where(last.d == 0, r.clip(-epsilon, epsilon), r)
    is_real = not reweight or beyond_chance(r, step.y, epsilon, len(step.z))
    return checked_against_chance(fit, is_real, strict)


def _distances(step: ConvexStep) -> Floats:
    d = np.empty(len(step.divisor))
    fill_distances(step.residuals(), step.epsilon, step.divisor, step.rounding(step.z), d)
    if step.grouped:
        step.grouped.fill_distances(d)
    return d


def _default_tau(d: Floats) -> float | None:
    """For ε = 0. If every row is already fitted there is nothing to reweight, and so no τ."""
    positive = d[(d > 0) & (d < np.inf)]
    return float(np.median(positive)) / 10 if len(positive) else None


def _history_row(data: LinearData, params: Floats, state: Round, steps: int) -> dict[str, Any]:
    d, tau = np.where(state.d < np.inf, state.d, 0.0), state.tau
    cost = np.log1p(d.compress(d > 0) / tau).sum() if tau else d.sum()
    row: dict[str, Any] = {"params": params, "cost": float(cost), "objective": state.w @ d}
    row |= {"consensus": np.count_nonzero(state.d == 0), "steps": steps}
    if len(data.all_y) <= ROWS_RECORDED:
        for name, values in (("weights", state.w), ("distances", state.d)):
            row[name] = np.full(len(data.all_y), np.nan)
            row[name][slice(None) if data.kept is None else data.kept] = values
    return row


def _reason(last: Round, number: int, reweight: bool) -> str:
    if not last.solved:
        return f"Rounding kept round {number} from its minimum. Look for nearly collinear columns."
    if not last.settled:
        return f"The weights were still changing after round {number}. Raise max_rounds."
    ending = f"The weights settled in round {number}" if reweight else "One round was solved"
    reason = f"{ending}, with {np.sum(last.d == 0):,} of the {len(last.d):,} rows as inliers."
    if hopeless := np.isinf(last.d).sum():
        reason += f" No model can fit {hopeless:,} of the rows, or their groups: they are outliers."
    return reason
