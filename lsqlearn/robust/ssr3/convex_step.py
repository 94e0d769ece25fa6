"""Setting up SSR3's convex step, min Σ wᵢdᵢ, for the solver that suits it.

Lone rows go straight to the simplex method, and groups go through groups.py. The constraint Σθ = 1
is met by writing one parameter as 1 less the others, which leaves a problem without constraints.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from lsqlearn.core.linear_data import LinearData, LinearModel
from lsqlearn.core.types import EPS, Floats, Ints
from lsqlearn.robust.coordinates import Coordinates, coordinates
from lsqlearn.robust.medians import middle, middle_and_spread
from lsqlearn.robust.ssr3.groups import GroupedStep
from lsqlearn.robust.ssr3.simplex import Simplex

# Numbers past this, or below its reciprocal, may overflow when summed or divided by.
MOST_SUMMED = 1e290


class ConvexStep:
    """Solves the step for one set of weights after another, each from where the last one ended.

    The residuals are Xz − y, where ``columns`` (n, m) holds a well-conditioned Xᵀ, and
    ``rounding(z)`` says how far each may be out. ``divisor`` (m,) turns a row's excess into its
    distance. ``steps`` counts the vertices that the last solve visited.
    """

    def __init__(
        self,
        columns: Floats,
        y: Floats,
        epsilon: float,
        divisor: Floats,
        start: Floats,
        rounding: Callable[[Floats], Floats],
        on_the_way: Callable[[], None] = lambda: None,
    ) -> None:
        self.columns, self.y, self.epsilon, self.divisor = columns, y, epsilon, divisor
        self.z, self.rounding, self.on_the_way, self.steps = start, rounding, on_the_way, 0
        self.grouped: GroupedStep | None = None

    @cached_property
    def simplex(self) -> Simplex:
        return Simplex(self.columns, self.y - self.epsilon, self.y + self.epsilon, self.z)

    def solve(self, w: Floats) -> bool:
        """Minimise Σ wᵢdᵢ. Returns False if rounding prevented it."""
        c, solver = _per_excess(w, self.divisor), self.grouped or self.simplex
        before = solver.steps
        if self.grouped:
            solved, self.z = self.grouped.solve(c, w), self.grouped.z
        else:
            solved, self.z = self.simplex.solve(c, 0.0, self.on_the_way), self.simplex.theta
        self.steps = solver.steps - before
        return solved

    def residuals(self) -> Floats:
        return self.z @ self.columns - self.y


class UserStep(ConvexStep):
    """The step for data as the user gave them, with any groups, and Σθ = 1 if that is asked."""

    def __init__(
        self,
        data: LinearData,
        epsilon: float,
        groups: list[Ints],
        sum_to_one: bool,
        self_scale: bool,
        on_the_way: Callable[[], None],
    ) -> None:
        if groups and not self_scale:
            raise ValueError(
                "groups needs self_scale=True: a group shares one model, and without "
                "self-scaling the rows have no models of their own."
            )
        self.eliminated: int | None = None
        if sum_to_one:
            data, self.eliminated, divisor = _eliminate(data)
        else:
            divisor = np.abs(data.X) @ np.ones(data.X.shape[1]) + data.intercept
        if not self_scale:
            divisor = np.ones(data.m)
        _require_range(data.y, divisor)
        self.frame = frame = coordinates(data, middle(data.y) * data.intercept).orthogonal()
        start = _start(frame, epsilon, divisor)
        super().__init__(
            frame.columns, frame.y, epsilon, divisor, start, frame.rounding, on_the_way
        )
        if groups:
            self.grouped = self._group(data, groups)

    def params(self) -> Floats:
        params = self.frame.params(self.z)
        if not np.isfinite(params).all():
            raise ValueError(
                "The parameters overflow, as y is so much larger than X. Change units."
            )
        if self.eliminated is None:
            return params
        return np.insert(params, self.eliminated, 1 - params.sum())

    def _group(self, data: LinearData, groups: list[Ints]) -> GroupedStep:
        box = np.eye(data.n)
        if self.eliminated is not None:  # that parameter moves by minus the sum of the other moves
            box = np.vstack([box, np.ones(data.n)])
        X = data.model.gradient(data.X, self.z)
        grouped = GroupedStep(self.frame, self.epsilon, groups, X, box, self.z, self.on_the_way)
        rest = (self.frame.columns / self.frame.extent)[:, ~grouped.unfit]
        if rest.shape[1] < data.n or np.linalg.matrix_rank(rest) < data.n:
            raise ValueError(
                f"{grouped.unfit.sum():,} of the {data.m:,} rows are in groups that no model fits "
                "within epsilon, and the rank of the rest is too low. Raise epsilon, or split them."
            )
        return grouped


def _per_excess(w: Floats, divisor: Floats) -> Floats:
    """No θ changes the residual of a row whose divisor is zero, so that row has no say."""
    return np.divide(w, divisor, out=np.zeros(len(w)), where=divisor > 0)


def _start(frame: Coordinates, epsilon: float, divisor: Floats) -> Floats:
    """Least squares, or a level plane where wild rows make that the better start.

    If many θ share the minimum, as when all rows fit in the tube, a start among them is kept.
    """
    c = _per_excess(np.ones(len(divisor)), divisor)
    least_squares = frame.columns @ (frame.design.weights * frame.y)

    def objective(z: Floats) -> float:
        return float(c @ np.maximum(np.abs(frame.residuals(z)) - epsilon, 0.0))

    return min(least_squares, np.zeros(len(least_squares)), key=objective)


def _require_range(y: Floats, divisor: Floats) -> None:
    """Sums of residuals, and the reciprocals of the divisors, must not overflow."""
    extreme = (
        (np.abs(y) > MOST_SUMMED)
        | (divisor > MOST_SUMMED)
        | ((divisor > 0) & (divisor < 1 / MOST_SUMMED))
    )
    if extreme.any():
        raise ValueError(
            f"X or y is too large or too small for SSR3, past {MOST_SUMMED:g} or its reciprocal, "
            f"in {extreme.sum():,} of the rows. Change their units, or leave those rows out."
        )


def _eliminate(data: LinearData) -> tuple[LinearData, int, Floats]:
    """Put θₖ = 1 − Σ(the others). Returns the data that are left, k, and ‖xᵢ − median(xᵢ)‖₁."""
    if data.n < 2:
        raise ValueError("sum_to_one needs two parameters or more: a single one could only be 1.")
    X = data.model.gradient(data.X, np.zeros(data.n))
    # Column k is subtracted from all the others, so take the smallest, which swamps none of them.
    k = int(np.argmin([middle_and_spread(x, centred=False)[1] for x in X.T]))
    others = np.delete(X, k, axis=1) - X[:, [k]]
    divisor = np.abs(X - np.median(X, axis=1, keepdims=True)).sum(axis=1)
    level = divisor <= 2 * EPS * np.abs(X).sum(axis=1)  # equal entries, but for rounding
    others[level], divisor[level] = 0.0, 0.0
    y, names = data.y - X[:, k], data.names
    labels = tuple(f"{name} − {names[k]}" for j, name in enumerate(names) if j != k)
    return (
        LinearData(others, y, None, None, LinearModel(others, False, labels), y, None),
        k,
        divisor,
    )
