"""Least squares by the normal equations, XᵀWX θ = XᵀWy.

Forming them takes about mn² operations and solving them n³/3: half the work of QR. The price is
that XᵀWX has the square of the condition number of X, so twice as many digits are lost.
"""

from typing import Any

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import dot
from lsqlearn.linalg.design import Design, empty_block, load_block
from lsqlearn.linalg.householder import BLOCK
from lsqlearn.linalg.lapack import NARROW, row_ranges
from lsqlearn.linalg.rank import Factorisation, from_triangle
from lsqlearn.linalg.scaling import (
    Response,
    rough_centre,
    standard_design,
    standard_response,
    standardise_products,
    unscaled_design,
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


def normal_equations(design: Design, y: Floats) -> Floats:
    """[ZᵀWZ  ZᵀWy], of which only the upper triangle is filled in."""
    n, w = design.n, design.weights
    if not isinstance(design.X, np.ndarray):
        rows, products = design.sparse_rows(), np.zeros((n, n + 1))
        for part in row_ranges(design.m, 1 + rows.nnz // design.m, "normal equations"):
            _add_sparse_products(
                rows.indptr[part.start : part.stop + 1], rows.indices, rows.data, products
            )
        width, root_w, columns = rows.shape[1], np.sqrt(w), rows.T
        products[:width, n] = columns @ (root_w * y)
        if design.intercept:
            products[:width, width], products[width, width:] = columns @ root_w, (w.sum(), w @ y)
        return products
    if n > IN_CACHE:
        from scipy.linalg.blas import dsyrk

        lower = np.zeros((n + 1, n + 1), order="F")
        for part in row_ranges(design.m, n, "normal equations"):
            block = design.weighted_rows(y, part)
            lower = dsyrk(1.0, block, 1.0, lower, trans=True, lower=True, overwrite_c=True)
        return lower.T[:n]
    return design.sum(
        (n + 1, n + 1),
        lambda X, rows, out: form_normal_equations(
            X, y[rows], w[rows], design.centre, design.spread, out
        ),
    )[:n]


def standard_products(
    X: Any, y: Floats, weights: Floats | None, intercept: bool
) -> tuple[Response, Floats | None]:
    """y with its `standard_design`, and their normal equations, all from one pass over X.

    The means and spreads are read off the products. If that fails, there are no products.
    """
    design = unscaled_design(X, weights, intercept)
    response = standard_response(design, y)
    if isinstance(X, np.ndarray) and design.m >= design.n:
        if intercept:
            rough_centre(X, design.centre)
        products = normal_equations(design, response.y)
        if standardise_products(
            products, np.add.reduce(design.weights), design.centre, design.spread
        ):
            return response, products
    return response._replace(design=standard_design(X, weights, intercept)), None


def by_normal_equations(products: Floats) -> Factorisation | None:
    """Solve from [ZᵀWZ  ZᵀWy]. None if the Cholesky factorisation breaks down."""
    n = len(products)
    triangle, theta = np.zeros((n, n + 1)), products[:, n].copy()
    if n > NARROW:
        from scipy.linalg.lapack import dpotrf, dpotrs

        lower, failed = dpotrf(products.T[:n], lower=True)
        if failed:
            return None
        triangle[:, :n], theta = lower.T, dpotrs(lower, theta, lower=True)[0]
    elif not solve_normal_equations(products, theta, triangle, theta):
        return None
    fill_last_column(triangle, theta)
    return from_triangle("normal", theta, triangle)


@kernel(allocates=False)
def fill_last_column(triangle: Floats, theta: Floats) -> None:
    """With Rθ, which is Qᵀy."""
    for j in range(len(theta)):
        triangle[j, -1] = dot(theta, triangle[j])


@kernel(allocates=False)
def _add_sparse_products(starts: Ints, columns: Ints, Z: Floats, products: Floats) -> None:
    """products += ZᵀZ, for compressed rows whose columns are in order."""
    for i in range(len(starts) - 1):
        places, entries = columns[starts[i] : starts[i + 1]], Z[starts[i] : starts[i + 1]]
        for a in range(len(places)):
            row = products[places[a]]
            for b in range(a, len(places)):
                row[np.uint64(places[np.uint64(b)])] += entries[a] * entries[np.uint64(b)]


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
