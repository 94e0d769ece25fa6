"""A penalised problem with its weights, intercept and units taken out.

The intercept is not penalised, so whatever the slopes are, it makes the weighted mean of the
residuals zero. A reflection that turns the column of ones into the first axis confines it to the
first row. Without that row, what is left is a plain problem in the slopes alone.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import floats
from lsqlearn.core.kernel import kernel
from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.record import Record
from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import divide, dot
from lsqlearn.linalg.design import Design, weighted_squares
from lsqlearn.linalg.householder import choose_mirror
from lsqlearn.linalg.rank import Factorisation, column_rounding, reflect_columns
from lsqlearn.linalg.scaling import (
    Response,
    refuse_overflow,
    standard_columns,
    standard_response,
    unscaled_design,
)
from lsqlearn.linear.direct.qr import by_qr, triangle_of
from lsqlearn.linear.direct.solve import AS_GOOD_AS_QR, triangulate
from lsqlearn.linear.ols import ols

# With fewer slopes in use than this share, it is quicker to pick their columns out of X.
FEW_IN_USE = 0.1

# The normal equations blur a fit that explains more than this share of y, and so give way to QR.
NEARLY_ALL = 1 - 1e-6


class Penalised(Record):
    """F = (unit·root_weight)² (½‖columnsᵀθ − target‖² + floor), in standard slopes θ.

    response
        The user's X and y, centred and scaled.
    columns
        One in each row. Each has length 1, or 0 if it was constant. With an intercept, their
        first entries are zero.
    factors
        Of the design, if the rows were compressed to its triangle.
    """

    response: Response
    columns: Floats
    target: Floats
    floor: float
    factors: Factorisation | None

    @property
    def design(self) -> Design:
        return self.response.design

    @property
    def unit(self) -> float:
        return self.response.unit

    def lam_of(self, pull: float) -> float:
        """The lasso's penalty that balances a standard pull, times the spread of its column."""
        root = self.design.root_weight
        return pull * root * self.unit * root

    def in_proportion(self, root_lam: float = 0.0) -> tuple[Floats, Floats, Floats, float]:
        """The columns at their true relative sizes, which ridge's penalty depends on.

        Returns them, the target, the rounding of each column, and the unit that they are in. That
        is chosen midway, so that neither the largest nor the smallest overflows when squared.
        """
        design, spread = self.design, self.design.spread
        least, most = float(spread[spread.argmin()]), float(spread[spread.argmax()])
        unit = math.sqrt(max(most, root_lam)) * math.sqrt(max(least, root_lam))
        sizes = spread / unit
        rounding = column_rounding(design, np.ones(design.n))[: len(spread)] * sizes
        target = self.target[int(design.intercept) :]
        _fill_scaled(self.columns, sizes, columns := np.empty((len(sizes), len(target))))
        return columns, target, rounding, unit

    def params(self, slopes: Floats) -> Floats:
        """The user's parameters, from standard slopes (a vector, or one in each row)."""
        refuse_overflow(params := self.response.to_user(slopes))
        return params

    def residuals(self, slopes: Floats) -> Floats:
        """The user's residuals, from standard slopes."""
        design, used = self.design, slopes.nonzero()[0]
        if len(used) < FEW_IN_USE * len(slopes) or not design.X.flags.carray:
            r = (design.X[:, used] - design.centre[used]).dot((slopes / design.spread)[used])
        else:
            r = design.times(slopes)
        r -= self.response.y
        if design.intercept:
            r -= dot(design.weights, r) / design.total
        r *= self.unit
        return r


@kernel(allocates=False)
def _fill_scaled(columns: Floats, sizes: Floats, scaled: Floats) -> None:
    for j in range(len(columns)):
        size, last = sizes[j], columns[j, columns.shape[1] - scaled.shape[1] :]
        for i in range(len(last)):
            scaled[j, i] = size * last[i]


def penalised(data: LinearData, rows: Ints | None = None, *, compress: bool = True) -> Penalised:
    """Of those rows, or all. With ``compress``, a tall X is replaced by its QR triangle."""
    X, y, weights, intercept = data.X, data.y, data.weights, data.intercept
    if rows is not None:
        X, y, weights = X.take(rows, axis=0), y[rows], None if weights is None else weights[rows]
    if not compress or len(X) < X.shape[1] + intercept:
        response = standard_response(design := unscaled_design(X, weights, intercept), y)
        block = standard_columns(design, response.y)
        return Penalised(response, block[:-1], block[-1], 0.0, None)
    design = unscaled_design(floats(X, "X"), weights, intercept)
    response, factors = triangulate(design, y, "auto", AS_GOOD_AS_QR, rescale=True)
    block = np.empty((design.n + 1, design.n))
    squares, total = weighted_squares(design.weights, response.y), design.total
    transpose_into(block, factors.triangle)
    if factors.method == "normal" and dot(block[-1], block[-1]) > NEARLY_ALL * squares:
        factors = by_qr(design, triangle_of(design, response.y))
        transpose_into(block, factors.triangle)
    elif factors.constants:  # without their rows of zeros, the rest are independent
        block = block.compress(factors.lengths > 0, axis=1)
    divide(block.ravel(), math.sqrt(total))
    floor = max(squares / total - dot(block[-1], block[-1]), 0.0) / 2
    if intercept:
        v = block[-2, 1:].copy()
        reflect_columns(block, 0, v, choose_mirror(block[-2, 0], v)[1], np.empty(len(block)))
        block[:, 0] = 0.0
    return Penalised(response, block[: X.shape[1]], block[-1], floor, factors)


def unpenalised(method: str, X: Any, y: Any, weights: Any, intercept: bool) -> Fit:
    """What ridge and the lasso are at λ = 0."""
    plain = ols(X, y, weights=weights, intercept=intercept)
    return replace(plain, method=method, settings={"lam": 0.0})
