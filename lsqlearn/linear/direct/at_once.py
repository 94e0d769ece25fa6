"""The steps of solve.py in one kernel, for a dense X of modest size and clearly full rank.

On a small table, calling a dozen kernels from Python takes several times as long as running
them. This calls the same ones in the same order, and leaves whatever is unusual to solve.py.
So is QR, which most fits then never have to compile.
"""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import copy_into, norm
from lsqlearn.linalg.design import unscale
from lsqlearn.linalg.householder import solve_triangle
from lsqlearn.linalg.rank import fill_rounding, frobenius
from lsqlearn.linalg.scaling import (
    MOST_SPREAD,
    power_of_two,
    restore_response,
    rough_centre,
    standardise_products,
    standardise_response,
)
from lsqlearn.linalg.triangular import invert_triangle
from lsqlearn.linear.direct.normal_equations import (
    fill_last_column,
    form_normal_equations,
    solve_normal_equations,
)
from lsqlearn.linear.direct.refinement import (
    UNFELT,
    correct,
    left_behind,
    precise_pass,
    standard_gradient,
)

# How far the kernel got.
NOTHING, UNSOUND, FACTORISED, SOLVED = range(4)
# The rows of ``vectors``.
CENTRE, SPREAD, THETA, LENGTHS, PARAMS = range(5)


@kernel
def solve_at_once(
    reflected: bool,
    X: Floats,
    y: Floats,
    w: Floats,
    total: float,
    lightest: float,
    limit: float,
    rounds: int,
    vectors: Floats,
    triangle: Floats,
    roots: Floats,
    r: Floats,
) -> tuple[int, float]:
    """Returns how far it got, and the condition number.

    It fills ``vectors`` (5, n) and ``triangle``, which start at zero, the root in standard and in
    the user's units, and r. Past a condition number of ``limit``, the normal equations are UNSOUND.
    r is then the standard y, and the call may be repeated with ``triangle`` ``reflected`` by QR.
    There are up to so many ``rounds`` of refinement. ``total`` and ``lightest`` are the sum and
    the least of the weights.
    """
    (m, width), n = X.shape, len(triangle)
    centre, spread = vectors[CENTRE, :width], vectors[SPREAD, :width]
    theta, lengths, params = vectors[THETA], vectors[LENGTHS], vectors[PARAMS]
    root, user_root, spare = roots[0], roots[1], np.zeros((3, n))
    low, misfit, scratch = spare[0], spare[1], spare[2]

    level, unit = standardise_response(y, w, n > width, r)
    products = np.zeros((n + 1, n + 1))
    if reflected:
        solve_triangle(triangle, theta)
    else:
        # `standard_products`
        spread.fill(1.0)
        if n > width:
            rough_centre(X, centre)
        form_normal_equations(X, r, w, centre, spread, products)
        if not standardise_products(products[:n], total, centre, spread):
            return NOTHING, 0.0

        # `by_normal_equations`
        for j in range(n):
            theta[j] = products[j, n]
        if not (limit > 0 and solve_normal_equations(products[:n], theta, triangle, theta)):
            return UNSOUND, 0.0
        fill_last_column(triangle, theta)

    # `from_triangle` and `clearly_full_rank`
    invert_triangle(triangle, root)
    transpose_into(products, triangle)
    for j in range(n):
        lengths[j] = norm(products[j, :n])
    condition = frobenius(lengths, root)
    fill_rounding(lengths, centre, spread, lengths[-1] * (n > width), m, scratch)
    if not (frobenius(scratch, root) < 1 and (reflected or condition <= limit)):
        return UNSOUND, 0.0
    restore_response(theta, triangle, unit, level)

    # `solution`
    copy_into(params, theta)
    for j in range(n):
        copy_into(user_root[j], root[j])
    unscale(params.reshape(n, 1), centre, spread)
    unscale(user_root, centre, spread)
    left = left_behind(condition * (1.0 if reflected else condition), centre, spread)
    unit = power_of_two(min(norm(y), MOST_SPREAD))
    for _ in range(rounds):
        terms = np.zeros((2, width + 1))
        precise_pass(X, y, w, params, low, 1 / unit, r, terms)
        standard_gradient(terms, centre, spread, scratch)
        size, settled = correct(params, low, root, user_root, scratch, unit, left, misfit)
        if settled and size <= UNFELT * norm(r) * math.sqrt(lightest):
            return SOLVED, condition
    return FACTORISED, condition
