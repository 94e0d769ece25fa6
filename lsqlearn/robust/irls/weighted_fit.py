"""The steps of IRLS on a linear model: in a kernel, and one at a time for the loop in Python."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsqlearn.core.bracketing import RootSearch
from lsqlearn.core.kernel import kernel
from lsqlearn.core.losses import OWN, Loss, reweigh
from lsqlearn.core.reweighting import Iterate, Point, shift_in_scales
from lsqlearn.core.scale import median_scale
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import copy_into, dot
from lsqlearn.linalg.design import SHARE, Design
from lsqlearn.linalg.rank import Factorisation
from lsqlearn.linalg.scaling import Response
from lsqlearn.linear.direct.solve import factorise
from lsqlearn.robust.medians import middle_and_spread, weighted_columns
from lsqlearn.robust.rows import STEERING_CONDITION, weighted_step
from lsqlearn.robust.sampling import fill_residuals

# With more columns than this, or a large X, XᵀWX is kept until a weight changes by this share.
FEW_COLUMNS, STALE = 50, 0.1
# The weights of a user's own loss come from finite differences, and are this far from exact.
OWN_LOSS_ERROR = 2e-9


class Rules(NamedTuple):
    """How `irls_steps` takes its scale, and when it stops."""

    scale: float  # 0 takes it from the residuals at each step
    spent: int  # so many of the smallest residuals are then passed over
    least_scale: float
    tolerance: float
    damping: float


@kernel
def irls_steps(
    columns: Floats,
    y: Floats,
    loss: int,
    k: float,
    rules: Rules,
    theta: Floats,
    r: Floats,
    w: Floats,
    path: Floats,
) -> tuple[int, bool]:
    """Reweight from θ. Each row of ``path`` gets an iterate's θ, cost and scale.

    Returns how many iterates there were, and whether the last has settled. r and w are its own.
    """
    n, after = len(theta), np.empty(len(y))
    fill_residuals(columns, y, theta, after)
    for t in range(len(path)):
        copy_into(r, after)
        s = rules.scale or median_scale(after, rules.spent)  # median|r| / 0.6745
        cost = reweigh(loss, r, k * s, w)  # w = ψ(r)/r, and Σρ(r)
        copy_into(path[t, :n], theta)
        path[t, n], path[t, n + 1] = cost, s
        if not s > rules.least_scale:
            return t + 1, False
        blur = weighted_step(columns, r, w, theta, rules.damping)  # θ −= (XᵀWX)⁻¹XᵀWr
        fill_residuals(columns, y, theta, after)
        if shift_in_scales(r, after, w, s, blur) <= rules.tolerance:
            return t + 1, blur < math.inf
    return len(path), False


class WeightedFit:
    """Fits of one response with changing weights, in standard parameters."""

    def __init__(self, response: Response, loss: Loss) -> None:
        design = response.design
        self.response, self.design, self.loss = response, design, loss
        self.precision = np.sqrt(design.weights)
        self._factored: tuple[Floats, Factorisation] | None = None
        self._size_of_y = _size_of_y(response)
        is_small = design.X.size <= SHARE and design.n <= FEW_COLUMNS
        self.small_rows = weighted_columns(response) if is_small else None

    def at(self, theta: Floats, blur: float = 0.0) -> Point:
        if self.small_rows:
            fill_residuals(*self.small_rows, theta, r := np.empty(self.design.m))
        else:
            r = self.design.times(theta)
            r -= self.response.y
            r *= self.precision
        return Point(theta, r, blur, rounding_at(self.response, theta, self._size_of_y))

    def refit(self, point: Point, w: Floats) -> Point:
        theta, blur, total = point.theta.copy(), math.inf, w.sum() or 1.0
        pull = dot(w, np.abs(point.r)) / total
        own_error = OWN_LOSS_ERROR * pull * (self.loss.code == OWN)
        if self.small_rows:
            blur = weighted_step(self.small_rows[0], point.r, w, theta, 0.0)
        if blur == math.inf:
            factors = self.factors(w)
            theta -= factors.root @ (factors.root.T @ self._gradient(point.r, w))
            terms = float(np.abs(theta) @ factors.lengths) / math.sqrt(total)
            blur = 4 * EPS * (terms + factors.condition * pull)
        return self.at(theta, blur + own_error)

    def newton_step(self, now: Iterate) -> Point:
        """Newton's direction, followed to the first minimum of the cost along it."""
        (theta, r, _, _), scale, w, _ = now
        # A row may bend the cost the wrong way or not at all. A trace of w keeps θ determined.
        root = self.factors(np.maximum(self.loss.psi_slope(r, scale), 1e-6 * w)).root
        direction = -root @ (root.T @ self._gradient(r, w))
        u, change = r / scale, self.design.times(direction) * self.precision / scale
        first_descent = -(w * u) @ change
        length = float(first_descent / (w @ change**2))  # the bottom of the parabolas: always safe
        search = RootSearch(stride=1.0)
        for _ in range(60):
            descent = float(-self.loss.psi(u + length * change) @ change)
            if abs(descent) <= 1e-4 * first_descent or search.width <= 1e-6 * length:
                break
            length = search.next_after(length, descent)
        return self.at(theta + length * direction)

    def factors(self, w: Floats) -> Factorisation:
        """Of XᵀWX, roughly."""
        if self._factored and not self.small_rows:
            old, factors = self._factored
            if (np.abs(w - old) <= STALE * old).all():
                return factors
        self._factored = w, factorise(self.weighted(w), limit=STEERING_CONDITION)
        return self._factored[1]

    def weighted(self, w: Floats) -> Design:
        return replace(self.design, weights=self.design.weights * w)

    def _gradient(self, r: Floats, w: Floats) -> Floats:
        gradient = self.design.transposed_times(w * r * self.precision)
        if not np.isfinite(gradient).all():
            raise ValueError(
                "The residuals overflow. Remove any values from X, y or start that are near the "
                "largest float, such as those that stand for missing data."
            )
        return gradient


def rounding_at(response: Response, theta: Floats, size_of_y: float = 0.0) -> float:
    """How far a typical residual would miss zero, if the data were exact but for being floats."""
    terms = _terms(theta, response.design.centre, response.design.spread)
    return EPS * ((size_of_y or _size_of_y(response)) + terms)


def _size_of_y(response: Response) -> float:
    """Of a typical y. Beside one near the largest float, its spread is far below 1."""
    spread = min(middle_and_spread(response.y, centred=False)[1], 1.0)
    return spread + abs(response.level) / response.unit


@kernel(allocates=False)
def _terms(theta: Floats, centre: Floats, spread: Floats) -> float:
    """The size of the terms of xᵀθ, with x as it was given, and so as it was rounded."""
    total = 0.0
    for j in range(len(theta)):
        total += abs(theta[j]) * (1 + abs(centre[j]) / spread[j] if j < len(centre) else 1.0)
    return total
