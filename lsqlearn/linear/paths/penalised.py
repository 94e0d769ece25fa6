"""A penalised problem with its weights, intercept and units taken out.

The intercept is not penalised, so whatever the slopes are, it makes the weighted mean of the
residuals zero. A reflection that turns the column of ones into the first axis confines it to the
first row. Without that row, what is left is a plain problem in the slopes alone.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import floats
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import dot, norm
from lsqlearn.linalg.design import Design, weighted_length
from lsqlearn.linalg.householder import choose_mirror, reflect
from lsqlearn.linalg.rank import column_rounding, reflect_columns
from lsqlearn.linalg.scaling import (
    Response,
    refuse_overflow,
    require_in_range,
    standard_response,
    unscaled_design,
)
from lsqlearn.linear.direct.factorise import AS_GOOD_AS_QR, triangulate
from lsqlearn.linear.direct.normal_equations import standard_products
from lsqlearn.linear.ols import ols

# With fewer slopes in use than this share, it is quicker to pick their columns out of X.
FEW_IN_USE = 0.1

# The normal equations blur a fit that explains more than this share of y, and so give way to QR.
NEARLY_ALL = 1 - 1e-6

# The entries of X that are turned into columns at a time.
IN_CACHE = 2**15


@dataclass(eq=False)
class Penalised:
    """F = (unit·root_weight)² (½‖columnsᵀθ − target‖² + floor), in standard slopes θ.

    response
        The user's X and y, centred and scaled.
    columns
        One in each row. Each has length 1, or 0 if it was constant. With an intercept, their
        first entries are zero.
    triangle, full_rank
        [R  Qᵀy] of the design, if the rows were compressed to it, and whether R's rank is clear.
    """

    response: Response
    columns: Floats
    target: Floats
    floor: float
    triangle: Floats | None
    full_rank: bool

    @property
    def design(self) -> Design:
        return self.response.design

    @property
    def unit(self) -> float:
        return self.response.unit

    @property
    def shares(self) -> Floats:
        """The weights, scaled to add up to 1."""
        return self.design.weights / self.design.weights.sum()

    def in_proportion(self, root_lam: float = 0.0) -> tuple[Floats, Floats, Floats, float]:
        """The columns at their true relative sizes, which ridge's penalty depends on.

        Returns them, the target, the rounding of each column, and the unit that they are in. That
        is chosen midway, so that neither the largest nor the smallest overflows when squared.
        """
        design, spread = self.design, self.design.spread
        unit = float(max(spread.max(), root_lam) ** 0.5 * max(spread.min(), root_lam) ** 0.5)
        sizes, rows = spread / unit, slice(int(design.intercept), None)
        rounding = column_rounding(design, np.ones(design.n))[: len(spread)] * sizes
        return self.columns[:, rows] * sizes[:, None], self.target[rows], rounding, unit

    def params(self, slopes: Floats) -> Floats:
        """The user's parameters, from standard slopes (a vector, or one in each row)."""
        with np.errstate(all="ignore"):
            params = self.response.to_user(self._padded(slopes))
        refuse_overflow(params)
        return params

    def residuals(self, slopes: Floats) -> Floats:
        """The user's residuals, from standard slopes."""
        design, y, used = self.design, self.response.y, slopes.nonzero()[0]
        if len(used) < FEW_IN_USE * len(slopes) or not design.X.flags.carray:
            r = (design.X[:, used] - design.centre[used]) @ (slopes / design.spread)[used] - y
        else:
            r = design.times(self._padded(slopes)) - y
        if design.intercept:
            r -= dot(design.weights, r) / np.add.reduce(design.weights)
        r *= self.unit
        return r

    def _padded(self, slopes: Floats) -> Floats:
        theta = np.zeros((*slopes.shape[:-1], self.design.n))  # a standard intercept is zero
        theta[..., : slopes.shape[-1]] = slopes
        return theta


def penalised(
    X: Floats, y: Floats, weights: Floats | None, intercept: bool, *, compress: bool = True
) -> Penalised:
    """With ``compress``, the m rows of a tall X are replaced by the n of its QR factorisation."""
    compress = compress and len(X) >= X.shape[1] + intercept
    if not compress:
        return _uncompressed(X, y, weights, intercept)
    response, products = standard_products(floats(X, "X"), y, weights, intercept)
    design = response.design
    squares = weighted_length(design.weights, response.y) ** 2
    factors, full_rank = triangulate(design, response.y, "auto", AS_GOOD_AS_QR, products)
    if (
        factors.method == "normal"
        and norm(factors.triangle[:, -1].copy()) ** 2 > NEARLY_ALL * squares
    ):
        factors, full_rank = triangulate(design, response.y, "qr")
    total = float(np.add.reduce(design.weights))
    block = np.divide(factors.triangle.T, total**0.5, order="C")
    if intercept:
        ones = block[-2].copy()
        beta = choose_mirror(ones[0], ones[1:])[1]
        reflect_columns(block, 0, ones[1:], beta, np.empty(len(block)))
    floor = max(squares / total - dot(block[-1], block[-1]), 0.0) / 2
    block[:, : int(intercept)] = 0.0
    return Penalised(response, block[: X.shape[1]], block[-1], floor, factors.triangle, full_rank)


def unpenalised(method: str, X: Any, y: Any, weights: Any, intercept: bool) -> Fit:
    """What ridge and the lasso are at λ = 0."""
    plain = ols(X, y, weights=weights, intercept=intercept)
    return replace(plain, method=method, settings={"lam": 0.0})


def _uncompressed(X: Floats, y: Floats, weights: Floats | None, intercept: bool) -> Penalised:
    """Most of the time of a wide lasso goes into reading X, so that is done just once."""
    design = unscaled_design(X, weights, intercept)
    response = standard_response(design, y)
    root_w = np.sqrt(design.weights / design.weights.sum())
    v, target, columns = root_w[1:].copy(), root_w * response.y, np.empty(X.shape[::-1])
    image, beta = choose_mirror(root_w[0], v)
    if intercept:
        design.centre[:] = X[root_w.argmax()]
        reflect(target[0], target[1:], v, beta)
        target[0] = 0.0
    step = max(IN_CACHE // len(X), 8)
    for first in range(0, len(columns), step):
        some = slice(first, first + step)
        columns[some] = X.T[some]
        centre, spread = design.centre[some], design.spread[some]
        standardise_columns(columns[some], root_w, v, beta, image * intercept, centre, spread)
    require_in_range(design.spread)
    return Penalised(response, columns, target, 0.0, None, False)


@kernel(allocates=False)
def standardise_columns(
    columns: Floats,
    root_w: Floats,
    v: Floats,
    beta: float,
    image: float,
    centre: Floats,
    spread: Floats,
) -> None:
    """Weight each of the ``columns``, clear it of the intercept, and give it a length of 1.

    v and β reflect ``root_w`` to ``image``, which is ±1, or 0 for no intercept. ``centre`` starts
    as a row of X and ends as the mean. ``spread`` starts at 1, and gets each length that is not 0.
    """
    for j in range(len(columns)):
        column, origin = columns[j], centre[j]
        for i in range(len(column)):
            column[i] = (column[i] - origin) * root_w[i]
        if image != 0:
            centre[j] += reflect(column[0], column[1:], v, beta) / image
            column[0] = 0.0
        length = norm(column)
        if length != 0.0:
            spread[j], unit = length, 1 / length
            for i in range(len(column)):
                column[i] *= unit
