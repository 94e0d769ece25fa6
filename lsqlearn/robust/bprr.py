"""BPRR, basis-pursuit robust regression: explain y by a plane, bounded noise and sparse errors.

    minimise ‖s‖₁  subject to  ‖y − Xθ − s‖₂ ≤ bound.

For a given θ, the best s takes the part of each residual beyond ±c, where the level c is as high
as the bound allows. What is left to minimise is convex and smooth in θ, with gradient
Xᵀ clip(r/c, −1, 1). So the answer is Huber's, with his c set by the bound. Like Huber's, it lets a
row pull in proportion to the size of its x, and so does not resist leverage points.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import count, number
from lsqlearn.core.linear_data import linear_data
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import EPS, Floats
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.scaling import standard_design
from lsqlearn.linear.direct.solve import factorise, require_full_rank, solution
from lsqlearn.robust.chance import beyond_chance, checked_against_chance

# Newton's method gives rows beyond c no weight. A little keeps its equations solvable.
DAMPING = 1e-3


def clipping_level(r: Floats) -> float:
    """The c with Σ min(|r|, c)² = 1, for r in units of the bound. Infinite if ‖r‖ ≤ 1."""
    squares = np.sort(np.minimum(np.abs(r), 2.0)) ** 2
    # If the k smallest are left whole, the others share what remains of the bound.
    shares = (1 - np.append(0.0, np.cumsum(squares[:-1]))) / np.arange(len(r), 0, -1)
    clipped = squares > shares
    return float(np.sqrt(shares[clipped.argmax()])) if clipped.any() else np.inf


def _cost(r: Floats) -> float:
    """‖s‖₁ for the best s."""
    return float(np.maximum(np.abs(r) - clipping_level(r), 0).sum())


def _newton_step(design: Design, r: Floats) -> Floats:
    """A Newton direction for the present c, and the best distance along it as c follows."""
    from scipy.optimize import brentq

    c = clipping_level(r)
    weights = np.where(np.abs(r) <= c, 1.0, DAMPING * c / np.maximum(np.abs(r), c))
    root = factorise(replace(design, weights=weights), np.zeros(len(r))).root
    direction = -root @ (root.T @ design.transposed_times(np.clip(r, -c, c)))
    change = design.times(direction)

    def slope(t: float) -> float:
        moved = r + t * change
        return float(change @ np.clip(moved / clipping_level(moved), -1, 1))

    if not slope(0.0) < 0:
        return 0 * direction
    far = 1.0
    while slope(far) < 0:
        far *= 4
    return brentq(slope, 0.0, far, xtol=1e-300, rtol=1e-10, maxiter=200, disp=False) * direction


def bprr(
    X: Any,
    y: ArrayLike,
    epsilon: float,
    *,
    bound: float | None = None,
    intercept: bool = True,
    tolerance: float = 1e-8,
    max_iterations: int = 1000,
    strict: bool | None = None,
) -> Fit:
    """Fit y ≈ Xθ with the sparsest errors, as the ℓ₁ norm measures them. The cost is ‖s‖₁.

    ``bound`` is by default ε√m, which holds whenever no row's noise is above ``epsilon``. If
    least squares already meets the bound, it is the answer. The iteration stops when a step moves
    the fitted values by less than ``tolerance`` times the bound.
    """
    tolerance = number(tolerance, "tolerance", above=0)
    max_iterations = count(max_iterations, "max_iterations")
    data = linear_data(X, y, None, intercept)
    epsilon = number(epsilon, "epsilon", above=0, unit=data.y_unit)
    bound = number(
        epsilon * data.m**0.5 if bound is None else bound, "bound", above=0, unit=data.y_unit
    )
    design = standard_design(data.X, None, data.intercept)
    start = require_full_rank(data, design)
    if bound <= max(EPS * np.median(np.abs(data.y)), 1e-140 * np.abs(data.y).max()):
        raise ValueError(f"The bound {bound:g} vanishes beside y. Raise epsilon, or check y.")
    least_squares = solution(design, data.y, start)
    theta, r = start.theta, least_squares.residuals / bound
    path, costs = [least_squares.params], [bound * _cost(r)]
    converged = clipping_level(r) == np.inf
    with Progress("BPRR") as progress:
        while not converged and len(path) <= max_iterations:
            theta = theta + bound * _newton_step(design, r)
            fitted = design.times(theta)
            previous, r = r, (fitted - data.y) / bound
            path.append(design.to_user(theta))
            costs.append(bound * _cost(r))
            rounding = 4 * EPS * np.linalg.norm(fitted / bound)
            converged = bool(np.linalg.norm(r - previous) <= tolerance + rounding)
            progress.update(len(path))

    steps = len(path) - 1
    fit = data.fit(
        path[-1],
        r * bound,
        cost=costs[-1],
        converged=converged,
        reason=f"The errors reached their least ℓ₁ norm in {steps} steps."
        if converged
        else f"The fit was still moving after {steps} steps. Raise max_iterations.",
        method="BPRR",
        settings={"epsilon": epsilon, "bound": bound},
        history=History(params=path, cost=costs),
        inliers=np.abs(r * bound) <= epsilon,
    )
    return checked_against_chance(fit, beyond_chance(r * bound, data.y, epsilon, data.n), strict)
