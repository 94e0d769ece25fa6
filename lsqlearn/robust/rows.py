"""Least squares on ever-changing weights and subsets of the rows, which every robust search needs.

The fit is reached from θ by the step −(XᵀWX)⁻¹XᵀWr. XᵀWX only steers that step, and XᵀWr decides
where the steps end. So the normal equations are accurate enough, far past their usual limit.
"""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.matrices import fill_outer_sum
from lsqlearn.core.types import EPS, Flags, Floats, Ints
from lsqlearn.core.vectors import add_multiple, dot, norm
from lsqlearn.linalg.householder import fold_rows, householder_fold
from lsqlearn.linalg.triangular import back_substitute, inverse_of_triangle
from lsqlearn.linear.direct.normal_equations import solve_normal_equations
from lsqlearn.robust.medians import order_statistic

# Past this condition number, the normal equations give way to QR.
STEERING_CONDITION = 1e6
# A search sees this many rows at most, or this many for each parameter if that is more.
SAMPLE, SAMPLE_PER_PARAMETER = 2000, 40
# A column with no more than this share of its length to call its own follows from the others.
OWN_SHARE = 1e-12
# Multiplications in one call of the kernel.
WORK_PER_CALL = 200_000_000
# The leverages of so many sets of rows are remembered.
REMEMBERED = 4


@kernel(reorder_sums=True, inline=False)
def weighted_step(columns: Floats, r: Floats, w: Floats, theta: Floats, damping: float) -> float:
    """Move θ, whose residuals are r, to the weighted fit. ``columns`` (n, m) holds Xᵀ.

    Returns how far rounding may shift a residual: infinite, with θ as it was, if QR is needed.
    ``damping`` is a share added to the diagonal, so that what no row determines stays as it is.
    """
    n, m = columns.shape
    products, R, step, pulls = np.empty((n, n)), np.empty((n, n)), np.empty(n), np.empty(m)
    total = pull = 0.0
    for i in range(m):
        pulls[i] = w[i] * r[i]
        total, pull = total + w[i], pull + abs(pulls[i])
    fill_outer_sum(columns, w, products)
    for j in range(n):
        products[j, j] = products[j, j] * (1 + damping) + damping * 1e-200
        step[j] = dot(columns[j], pulls)
    if not solve_normal_equations(products, step, R, step):
        return math.inf
    condition = terms = 0.0
    for j in range(n):
        condition += math.sqrt(products[j, j]) / R[j, j]
        terms += abs(theta[j] - step[j]) * math.sqrt(products[j, j] / total)
    blur = 4 * EPS * (terms + condition * pull / total)
    if not (blur < math.inf and (condition < STEERING_CONDITION or damping > 0)):
        return math.inf
    add_multiple(theta, -1.0, step)
    return blur


@kernel
def correct_by_triangle(triangle: Floats, theta: Floats) -> None:
    """θ −= R⁻¹Qᵀr, given [R Qᵀr]. A parameter that the rows do not determine stays as it is."""
    n = len(theta)
    step, column = np.empty(n), np.empty(n)
    for j in range(n):
        for i in range(j + 1):
            column[i] = triangle[i, j]
        floor = max(OWN_SHARE * norm(column[: j + 1]), 1e-60)
        if not abs(triangle[j, j]) > floor:
            # What this row says about the later columns goes back into the rows below it.
            rest = np.zeros((n + 1, 1))
            for k in range(j + 1, n + 1):
                rest[k, 0], triangle[j, k] = triangle[j, k], 0.0
            householder_fold(triangle, rest)
            triangle[j, j] = floor
        step[j] = triangle[j, n]
    back_substitute(triangle, step)
    if math.isfinite(norm(step)):
        add_multiple(theta, -1.0, step)


class Rows:
    """Centred and scaled data. ``columns`` (n, m) holds Xᵀ, with its ones last if it has any.

    Residuals below ``rounding`` cannot be told from zero.
    """

    def __init__(
        self, columns: Floats, y: Floats, intercept: bool = False, rounding: float = 0.0
    ) -> None:
        self.columns, self.y, self.intercept, self.rounding = columns, y, intercept, rounding
        self.n, self.m = columns.shape
        self.sample_size = max(SAMPLE, SAMPLE_PER_PARAMETER * self.n)
        # The rows of the last refit with its triangle, and the leverages of a few sets of rows.
        self._latest: tuple[bytes, Floats] = b"", columns
        self._leverages: dict[bytes, Floats] = {}

    def only(self, chosen: Ints | Flags) -> "Rows":
        chosen = chosen.nonzero()[0] if chosen.dtype == bool else chosen
        return Rows(
            self.columns.take(chosen, axis=1), self.y[chosen], self.intercept, self.rounding
        )

    def sample(self, seed: int) -> "Rows":
        """As many of the rows as a search looks at."""
        if self.m <= (size := self.sample_size):
            return self
        return self.only(np.random.default_rng(seed).choice(self.m, size, replace=False))

    def divided(self, noise: Floats) -> "Rows":
        """Each row over its own noise, which weights it."""
        return Rows(self.columns / noise, self.y / noise, self.intercept, self.rounding)

    def residuals(self, theta: Floats) -> Floats:
        return theta.dot(self.columns) - self.y

    def reach(self, theta: Floats, count: float) -> float:
        """How far from the plane that many rows extend."""
        return order_statistic(np.abs(self.residuals(theta)), count)

    def noise(self, theta: Floats, members: Flags) -> float:
        """The usual estimate, from the members that θ was fitted to."""
        r = self.residuals(theta)[members]
        return math.sqrt(r.dot(r) / max(len(r) - self.n, 1))

    def step(self, theta: Floats, r: Floats, roots: Floats) -> Floats:
        """The θ of `refit`, more roughly and sooner, by the normal equations where they will do."""
        moved = theta.copy()
        if weighted_step(self.columns, r, roots * roots, moved, 0.0) < math.inf:
            return moved
        return self.refit(theta, r, roots)

    def refit(self, theta: Floats, r: Floats, roots: Floats | Flags) -> Floats:
        """The θ of least squares with weights roots², from one that has the residuals r."""
        key = roots.tobytes()
        n, chosen, roots = self.n, roots.nonzero()[0], roots.astype(np.float64, copy=False)
        triangle, theta, share = np.zeros((n, n + 1)), theta.copy(), WORK_PER_CALL // n**2 + 1
        for first in range(0, len(chosen), share):
            fold_rows(triangle, self.columns, r, chosen[first : first + share], roots)
        correct_by_triangle(triangle, theta)
        self._latest = key, triangle
        return theta

    def root_in(self, members: Flags) -> Floats:
        """The R⁻¹ of a fit to the members."""
        if self._latest[0] != members.tobytes():
            self.refit(np.zeros(self.n), self.y, members)
        return inverse_of_triangle(self._latest[1])

    def leverages_in(self, members: Flags) -> Floats:
        """xᵀ(RᵀR)⁻¹x for each row: the variance of its fitted value, in units of the noise's."""
        known = self._leverages
        if (key := members.tobytes()) not in known:
            if len(known) == REMEMBERED:
                del known[next(iter(known))]
            whitened = self.root_in(members).T.dot(self.columns)
            known[key] = np.einsum("ji,ji->i", whitened, whitened)
        return known[key]

    def distances_from(self, point: Floats | None = None) -> Floats:
        """How far each row's x is from the point, or from the middle."""
        offsets = self.columns if point is None else self.columns - point[:, None]
        return np.sqrt(np.einsum("ji,ji->i", offsets, offsets))
