"""The one call for data with outliers: find the rows that agree, and fit them by least squares.

1. starts.py proposes planes, on a sample of the rows if there are very many.
2. Given ε, search.py picks the one with most rows near it. Without ε, majority.py picks the
   tightest that holds half of them.
3. Each then settles which of all the rows belong. With ε, ../chance.py tells whether they are more
   than noise would have supplied.
4. refit.py fits them, with standard errors.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import count, number
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Flags, Floats
from lsqlearn.linalg.scaling import power_of_two
from lsqlearn.robust.consensus.majority import MajoritySearch
from lsqlearn.robust.consensus.refit import refit_members
from lsqlearn.robust.consensus.search import Search
from lsqlearn.robust.coordinates import Coordinates, coordinates
from lsqlearn.robust.medians import LARGEST, cut_off, middle, order_statistic
from lsqlearn.robust.rows import Rows

ADVICE = " Raise epsilon, or leave it out to have the noise estimated."


def robust_fit(
    X: Any,
    y: ArrayLike,
    epsilon: float | None = None,
    *,
    intercept: bool = True,
    seed: int = 0,
    strict: bool = True,
) -> Fit:
    """Fit y ≈ Xθ by least squares on the inliers, and find out which rows those are.

    epsilon
        How far an inlier may lie from the model, in the units of y. Given that, most of the rows
        may be outliers. Without it the noise is estimated, and up to half may be.
    strict
        False returns the fit, instead of raising, when no more rows agree than chance explains.
    """
    seed = count(seed, "seed", at_least=0)
    data = linear_data(X, y, None, intercept)
    epsilon = None if epsilon is None else number(epsilon, "epsilon", at_least=0, unit=data.y_unit)
    frame, unit = _frame(data)
    bound = min(max(epsilon / unit, 1 / LARGEST), LARGEST) if epsilon else 0.0

    # A start that is drawn from wild rows may overflow. It then loses to the others.
    with np.errstate(all="ignore"), Progress("robust_fit") as progress:
        search: Any = (
            MajoritySearch(data, seed) if epsilon is None else Search(bound, seed, progress)
        )
        # Rounding depends on θ, so the search has to guess it.
        guess = _typical(frame.rounding(np.full(data.n, 8 * unit)), unit, bound)
        rows = Rows(cut_off(frame.columns), cut_off(frame.y / unit), data.intercept, guess)
        found = search.run(rows)
        rounding = frame.rounding(found.theta * unit)
        rows.rounding = _typical(rounding[found.members], unit, bound)
        members, width, weights, note, fault = search.finish(rows, found, data, unit)
        names, thetas = zip(*search.starts, strict=True)
        history = History(start=names, params=frame.params(np.array(thetas).T * unit).T)

    best, sandwich = refit_members(data, members, width * unit, weights, epsilon is not None)
    weights = np.ones(data.m) if weights is None else weights
    if epsilon is None:
        sizes = np.abs(best.residuals) * np.sqrt(weights)
        inliers = members | (sizes <= sizes[members].max() + rounding)
    else:
        inliers = np.abs(best.residuals) <= epsilon + rounding
    fit = data.fit(
        best.params,
        best.residuals,
        cost=best.cost,
        converged=not fault,
        reason=fault + ADVICE if fault else _reason(epsilon, inliers, members) + note,
        method="robust_fit",
        settings={"epsilon": width * unit if epsilon is None else epsilon, "seed": seed},
        history=history,
        uncertainty=None if fault else sandwich,
        inliers=inliers,
        scale=best.uncertainty.noise,
        robust_weights=members * weights,
    )
    return checked(fit, strict)


@np.errstate(over="ignore")  # whatever overflows is cut off later
def _frame(data: LinearData) -> tuple[Coordinates, float]:
    """Centred and scaled data, and a unit for y.

    Most of y may be huge outliers, and measuring from their median would cost the inliers their
    digits. So the origin moves only as far as it must, and the unit is on the small side.
    """
    low, high = (order_statistic(data.y, round(share * (data.m - 1))) for share in (0.1, 0.9))
    frame = coordinates(data, level=min(max(0.0, low), high) * data.intercept)
    sizes = np.abs(frame.y)
    if not (unit := order_statistic(sizes, (data.m - 1) / 4)):
        # y is mostly one value. The others may all be outliers, and only the least of them small.
        others = sizes[sizes > 0] if sizes.any() else np.ones(1)
        unit = max(others.min(), order_statistic(others, (len(others) - 1) / 4) * 1e-50)
    return frame, power_of_two(unit)


def _typical(roundings: Floats, unit: float, epsilon: float) -> float:
    """A typical rounding in that unit, which is well below any ε."""
    typical = 4 * middle(roundings) / unit if len(roundings) else 0.0
    return min(max(typical, 1 / LARGEST), epsilon / 1000 or np.inf)


def _reason(epsilon: float | None, inliers: Flags, members: Flags) -> str:
    rows = f"of the {len(members):,} rows"
    fitted = f"Least squares was fitted to {np.count_nonzero(members):,}"
    if epsilon is not None:
        return f"{np.count_nonzero(inliers):,} {rows} are within epsilon. {fitted}."
    if members.all():
        return "No row stands apart from the others, so this is the least-squares fit."
    return f"{fitted} {rows}. The others stand apart."
