"""The lasso's whole path from the normal equations, by homotopy (the LARS of Efron and others).

While the same columns are in use, their slopes and the pulls on the others are linear in λ. So the
path is straight between *knots*, at which a slope reaches zero or a pull reaches its penalty.
Gauss-Jordan elimination on the columns in use leaves both in the last column of [XᵀX  Xᵀy], and
each knot is one more step of it. Where the normal equations would lose digits, it gives up.
"""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.vectors import add_multiple, dot
from lsqlearn.linalg.design import weighted_squares
from lsqlearn.linear.direct.normal_equations import normal_equations
from lsqlearn.linear.direct.solve import AS_GOOD_AS_QR
from lsqlearn.linear.lasso.active_set import ROUNDING
from lsqlearn.linear.paths.penalised import NEARLY_ALL, Penalised

# More columns would keep Ctrl-C waiting, and more knots for each are rounding going in circles.
MOST_COLUMNS, MOST_KNOTS = 1000, 4


class Homotopy:
    """The normal equations of a problem that has a triangle. Its methods may give up, with None."""

    def __init__(self, problem: Penalised, triangle: Floats) -> None:
        self.design, self.y = design, y = problem.design, problem.response.y
        self.products = triangle.T.dot(triangle)[:-1]
        self.squares, self.total = weighted_squares(design.weights, y), design.total
        least = float(design.spread[design.spread.argmin()])
        self.prices, self.lam_unit = least / design.spread, problem.lam_of(least)

    @classmethod
    def of(cls, problem: Penalised) -> "Homotopy | None":
        is_modest = problem.design.n <= MOST_COLUMNS
        return cls(problem, problem.factors.triangle) if problem.factors and is_modest else None

    def path(self, lams: Floats, less: Floats | float = 0.0, fewer: float = 0.0) -> Floats | None:
        """Standard parameters for each penalty, with ``less`` products and ``fewer`` squares."""
        thetas = np.empty((len(lams), len(self.products)))
        done = 1e-280 < self.lam_unit < 1e280 and follow_knots(
            (self.products - less) / self.total, (self.squares - fewer) / self.total,
            self.squares / self.total, self.prices, lams, self.lam_unit, (-lams).argsort(), thetas,
        )  # fmt: skip
        return thetas if done else None

    def held_out_error(self, test: Flags, lams: Floats) -> Floats | None:
        """Σ wᵢrᵢ² over the ``test`` rows. The others' products are what is left without theirs."""
        design, rows = self.design, test.nonzero()[0]
        X, y, w = design.X.take(rows, axis=0), self.y[rows], design.weights[rows]
        products = normal_equations(X, y, w, design.centre, design.spread, len(self.products))
        if (thetas := self.path(lams, products, squares := weighted_squares(w, y))) is None:
            return None
        _fill_errors(products, squares, thetas, errors := np.empty(len(lams)))
        return errors


@kernel
def follow_knots(
    table: Floats,
    squares: float,
    whole: float,
    prices: Floats,
    lams: Floats,
    unit: float,
    order: Ints,
    thetas: Floats,
) -> bool:
    """Fill a row of ``thetas`` for each λ = lams/unit, in falling ``order``. False to give up.

    ``table`` is the upper triangle of [XᵀX  Xᵀy], for columns no longer than 1, and is destroyed.
    ``squares`` is yᵀy, with the rounding of a sum as large as ``whole``. Slope j has the penalty
    λ·prices[j]. A last column without a price is the intercept's.
    """
    n, width, lam, done = len(table), len(prices), 1e308, 0
    work = np.zeros((3, n + 1))
    signs, rates, line = work[0], work[1], work[2]  # the path is table[:, n] + λ·rates
    if n > width:
        squares -= _eliminate(table, width, rates, line)
    for _ in range(MOST_KNOTS * n + 1):
        knot, k, inflation = 0.0, -1, abs(table[-1, n - 1]) * (n > width)
        for j in range(width):
            line[j] = end = table[j, n]
            sign = math.copysign(1.0, end)
            if signs[j] != sign and end != 0:  # it is on its way in, or out
                closing = prices[j] * (signs[j] == 0) - sign * rates[j]
                when = abs(end) / closing if closing > 0 else lam
                knot, k = (when, j) if when > knot else (knot, k)
            inflation += abs(table[j, j] * signs[j])  # the diagonal of (XᵀX)⁻¹
        if not (inflation <= AS_GOOD_AS_QR**2 and squares > (1 - NEARLY_ALL) * whole):
            return False
        while lams[order[done]] / unit >= min(knot, lam):
            theta, here = thetas[order[done]], min(lams[order[done]] / unit, lam)
            for j in range(width):
                slope = line[j] + here * rates[j]
                theta[j] = slope if slope * signs[j] > ROUNDING * math.sqrt(whole) else 0.0
            if n > width:
                theta[width] = table[width, n] + here * rates[width]
            done += 1
            if done == len(lams):
                return True
        lam, old = min(knot, lam), signs[k]
        signs[k] = 0.0 if old else math.copysign(1.0, line[k])
        rates[k] -= signs[k] * prices[k]
        squares -= _eliminate(table, k, rates, line)
        rates[k] += old * prices[k]
    return False


@kernel(reorder_sums=True, allocates=False, inline=False)
def _eliminate(table: Floats, k: int, rates: Floats, line: Floats) -> float:
    """Bring column k into use, or take it out again. Returns the squares that this explains."""
    n, pivot, rate = len(table), table[k, k], rates[k]
    for j in range(n + 1):
        line[j] = table[min(j, k), max(j, k)]
    for j in range(n):
        add_multiple(table[j, j:], -line[j] / pivot, line[j:])
    for j in range(n + 1):
        table[min(j, k), max(j, k)] = line[j] / abs(pivot)
        rates[j] -= line[j] / pivot * rate
    table[k, k], rates[k] = -1 / pivot, rate / abs(pivot)
    return line[n] * line[n] / pivot


@kernel(allocates=False)
def _fill_errors(table: Floats, squares: float, thetas: Floats, errors: Floats) -> None:
    """Fill in ‖Xθ − y‖² for each θ, from the upper triangle of [XᵀX  Xᵀy] and from yᵀy."""
    for k in range(len(thetas)):
        theta, total = thetas[k], squares
        for j in range(len(theta)):
            if theta[j] != 0:
                across = dot(theta[j:], table[j, j:]) - table[j, -1]
                total += theta[j] * (2 * across - table[j, j] * theta[j])
        errors[k] = max(total, 0.0)
