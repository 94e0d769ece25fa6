"""Least squares by the normal equations, XᵀWX θ = XᵀWy.

Forming them takes about mn² operations and solving them n³/3: half the work of QR. The price is
that XᵀWX has the square of the condition number of X, so twice as many digits are lost.
"""

import math
from typing import Any

import numpy as np

from lsqlearn.core.kernel import compiled_as, kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import dot
from lsqlearn.linalg.design import Design, Entries, empty_block, load_block, sum_of, sum_shares
from lsqlearn.linalg.householder import BLOCK
from lsqlearn.linalg.lapack import OWN_TRIANGLES, row_ranges
from lsqlearn.linalg.rank import Factorisation, examine
from lsqlearn.linalg.scaling import (
    LEAST_SPREAD,
    Response,
    rough_centre,
    standardise_products,
    standardise_response,
)
from lsqlearn.linalg.triangular import back_substitute, cholesky, forward_substitute

# Up to this many parameters, a block of rows stays in the cache, and the kernel keeps up with BLAS.
IN_CACHE = 1000


@kernel
def form_normal_equations(
    X: Floats, y: Floats, w: Floats, centre: Floats, spread: Floats, products: Floats
) -> None:
    """Add the inner products of the columns of √W [X y] to ``products`` (n + 1, n + 1).

    Its first n rows then hold [XᵀWX  XᵀWy]. X is centred and scaled as it is read.
    """
    m = len(X)
    for first in range(0, m, BLOCK):
        columns = empty_block(len(products), min(BLOCK, m - first))
        load_block(X, y, w, centre, spread, first, columns)
        add_inner_products(products, columns)


@kernel(allocates=False)
def solve_normal_equations(XtX: Floats, Xty: Floats, R: Floats, theta: Floats) -> bool:
    """Solve XᵀX θ = Xᵀy. Returns False if rounding has left XᵀX without a Cholesky factor."""
    if not cholesky(XtX, R):  # XᵀX = RᵀR, with R upper triangular
        return False
    for j in range(len(theta)):
        theta[j] = Xty[j]
    forward_substitute(R, theta)  # Rᵀz = Xᵀy
    back_substitute(R, theta)  # Rθ = z
    return True


def by_normal_equations(
    design: Design, y: Floats, *, rescale: bool = False, centred: bool = True, root_lam: float = 0.0
) -> tuple[Response, Factorisation] | None:
    """Solve for the standard y. The condition number is infinite if Cholesky's method breaks down.

    With ``rescale``, the design's centre and spread are found too, from the same pass over X. That
    may fail, and give None. ``root_lam`` is the root of a ridge penalty, for the design's weights.
    """
    n, standard = design.n, np.empty(len(y))
    theta, root, lengths = np.empty(n), np.empty((n, n)), np.empty(n)
    triangle = np.empty((n, n + 1))
    level, unit, condition, is_clear, empty = design.run(_solve)(
        design.X, y, design.weights, design.centre, design.spread, rescale, centred, root_lam,
        standard, triangle, theta, root, lengths,
    )  # fmt: skip
    factors = Factorisation("normal", theta, root, lengths, condition, triangle, is_clear)
    if empty and (empty < 0 or not _leave_out_constants(design, factors)):
        return None
    return Response(design, standard, level, unit), factors


def _leave_out_constants(design: Design, factors: Factorisation) -> bool:
    """Take the stand-ins out again. False if a column varies, but too little to be squared."""
    empty = np.flatnonzero(design.spread < 0)
    values = design.centre[empty]
    design.spread[empty] = np.where(values == 0, 1.0, np.maximum(np.abs(values), LEAST_SPREAD))
    factors.triangle[empty] = factors.root[empty] = factors.lengths[empty] = 0.0
    factors.is_clear, factors.constants = False, len(empty) * factors.is_clear
    return bool((design.X.take(empty, axis=1) == values).all())


@kernel
def _solve(
    X: Any, y: Floats, w: Floats, centre: Floats, spread: Floats, rescale: bool, centred: bool,
    root_lam: float, standard: Floats, triangle: Floats, theta: Floats, root: Floats,
    lengths: Floats,
) -> tuple[float, float, float, bool, int]:  # fmt: skip
    n, intercept = len(theta), len(theta) > len(centre)
    level, unit = standardise_response(y, w, centred and intercept, standard)
    if rescale and intercept:
        rough_centre(X, centre)
    products = normal_equations(X, standard, w, centre, spread, n)
    empty = standardise_products(products, sum_of(w), centre, spread) if rescale else 0
    for j in range(len(spread) if root_lam else 0):
        products[j, j] += (root_lam / spread[j]) ** 2
    if empty < 0 or not _solve_products(products, triangle, theta):
        return level, unit, math.inf, False, empty
    condition, is_clear = examine(triangle, centre, spread, len(y), root, lengths)
    return level, unit, condition, is_clear, empty


def _in_one_piece(
    X: Floats, y: Floats, w: Floats, centre: Floats, spread: Floats, n: int
) -> Floats:
    products = np.zeros((n + 1, n + 1))
    form_normal_equations(X, y, w, centre, spread, products)
    return products[:n]


@compiled_as(_in_one_piece)
def normal_equations(
    X: Any, y: Floats, w: Floats, centre: Floats, spread: Floats, n: int
) -> Floats:
    """[ZᵀWZ  ZᵀWy], with n rows, of which only the upper triangle is filled in."""
    design = Design(X, n > len(centre), centre, spread, w, 1.0)
    if not isinstance(X, np.ndarray):
        entries, products = design.entries(root_w := np.sqrt(w)), np.zeros((n, n + 1))
        products[-1, -2:] = (design.total, dot(w, y)) if design.intercept else 0.0
        ones, target = root_w * design.intercept, root_w * y
        for part in row_ranges(len(entries[0]), 1 + len(entries[0]) // len(y), "XᵀX"):
            _add_sparse_products(entries, part, ones, target, products)
        return products
    if n > IN_CACHE:
        from scipy.linalg.blas import dsyrk

        lower = np.zeros((n + 1, n + 1), order="F")
        for part in row_ranges(len(y), n, "XᵀX"):
            block = design.weighted_rows(y, part)
            lower = dsyrk(1.0, block, 1.0, lower, trans=True, lower=True, overwrite_c=True)
        return lower.T[:n]
    return sum_shares(
        X,
        (n + 1, n + 1),
        lambda X, rows, out: form_normal_equations(X, y[rows], w[rows], centre, spread, out),
    )[:n]


@kernel(allocates=False)
def _by_cholesky(products: Floats, triangle: Floats, theta: Floats) -> bool:
    for j in range(len(theta)):
        theta[j] = products[j, -1]
    if not solve_normal_equations(products, theta, triangle, theta):
        return False
    for j in range(len(theta)):
        triangle[j, -1] = dot(theta, triangle[j])
    return True


@compiled_as(lambda products, triangle, theta: _by_cholesky(products, triangle, theta))
def _solve_products(products: Floats, triangle: Floats, theta: Floats) -> bool:
    """Fill θ and [R  Rθ], which is [R  Qᵀy]. False if there is no Cholesky factor."""
    if len(theta) <= OWN_TRIANGLES:
        return _by_cholesky(products, triangle, theta)
    from scipy.linalg.lapack import dpotrf, dpotrs

    lower, failed = dpotrf(products.T[:-1], lower=True)
    triangle[:, :-1], theta[:] = lower.T, dpotrs(lower, products[:, -1], lower=True)[0]
    triangle[:, -1] = np.einsum("jk,k->j", lower.T, theta)
    return not failed


@kernel(allocates=False)
def _add_sparse_products(
    entries: Entries, part: slice, ones: Floats, y: Floats, products: Floats
) -> None:
    """Add the product of each of those entries with itself and all that follows it in its row."""
    rows, columns, Z = entries
    for a in range(part.start, min(part.stop, len(Z))):
        i, row, b = rows[a], products[columns[a]], np.uint64(a)
        while b < len(Z) and rows[b] == i:
            row[np.uint64(columns[b])] += Z[a] * Z[b]
            b += np.uint64(1)
        row[-2] += Z[a] * ones[i]
        row[-1] += Z[a] * y[i]


@kernel(reorder_sums=True, allocates=False)
def add_inner_products(products: Floats, columns: Floats) -> None:
    """products[j, k] += columns[j] · columns[k], for k ≥ j. Below the diagonal is scratch.

    Nine products are taken at once, so that each number that is loaded is used three times.
    """
    last = len(columns) - 1
    for j in range(0, last + 1, 3):
        j1, j2 = min(j + 1, last), min(j + 2, last)
        for k in range(j, last + 1, 3):
            k1, k2 = min(k + 1, last), min(k + 2, last)
            ad = ae = af = bd = be = bf = cd = ce = cf = 0.0
            for i in range(columns.shape[1]):
                a, b, c = columns[j, i], columns[j1, i], columns[j2, i]
                d, e, f = columns[k, i], columns[k1, i], columns[k2, i]
                ad, ae, af = ad + a * d, ae + a * e, af + a * f
                bd, be, bf = bd + b * d, be + b * e, bf + b * f
                cd, ce, cf = cd + c * d, ce + c * e, cf + c * f
            tile = (ad, ae, af, bd, be, bf, cd, ce, cf)
            for down in range(j2 - j + 1):
                for across in range(k2 - k + 1):
                    products[j + down, k + across] += tile[3 * down + across]
