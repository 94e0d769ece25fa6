"""A whole fit of `irls` in one kernel, with all that its standard errors need.

It gives up on whatever is unusual: a rank in doubt, a fit that is slow or nearly exact, and numbers
too large or too small to square.
"""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.matrices import divide_by_triangle, fill_outer_sum
from lsqlearn.core.reweighting import NEGLIGIBLE
from lsqlearn.core.scale import INLIER_SCALES, smallest
from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import copy_into, dot, largest
from lsqlearn.linalg.design import unscale
from lsqlearn.linalg.rank import fill_rounding, frobenius
from lsqlearn.linalg.scaling import LEAST_SQUARED, MOST_SQUARED, rough_centre
from lsqlearn.linalg.triangular import cholesky, invert_triangle
from lsqlearn.linear.direct.solve import WELL_CONDITIONED
from lsqlearn.robust.irls.weighted_fit import Rules, irls_steps
from lsqlearn.robust.rows import weighted_step

# A scale below this share of the largest y may be the rounding of float32.
SINGLE = 2.0**-22


@kernel
def irls_at_once(
    X: Floats,
    y: Floats,
    weights: Floats,
    start: Floats,
    loss: int,
    k: float,
    scale: float,
    spent: int,
    tolerance: float,
    path: Floats,
    rows: Floats,
    inliers: Flags,
    columns: Floats,
    root: Floats,
) -> int:
    """Returns how many iterates it has put in ``path``, as `irls_steps` does, or 0 if it gave up.

    ``weights`` may be empty, and so may the ``start``, for least squares. ``rows`` (3, m) gets the
    residuals, the same times their precisions, and the robust weights. ``columns`` (n, m) and
    ``root`` get the basis and root of sandwich.py. All is in the user's units.
    """
    (m, width), n = X.shape, len(root)
    precision, r, w, response, vectors = rows[0], rows[1], rows[2], np.empty(m), np.zeros((5, n))
    centre, ones, theta = vectors[0, :width], vectors[1, :width], vectors[2]
    level = 0.0
    if n > width:
        rough_centre(X, centre)
        copy_into(r, y)
        level = smallest(r, m // 2 + 1)[1]
    for i in range(m):
        precision[i] = columns[-1, i] = math.sqrt(weights[i]) if len(weights) else 1.0
        response[i], r[i], w[i] = precision[i] * (y[i] - level), precision[i] * (level - y[i]), 1.0
    transpose_into(columns, X)
    for j in range(width):
        middle, ones[j] = centre[j], 1.0
        for i in range(m):
            columns[j, i] = precision[i] * (columns[j, i] - middle)

    if len(start):
        copy_into(theta, start)
        theta[-1] += dot(centre, start) - level
    else:
        weighted_step(columns, r, w, theta, 0.0)
    for i in range(m):
        w[i] = precision[i] * y[i]
    rules = Rules(scale, spent, max(SINGLE * largest(w), LEAST_SQUARED), tolerance, 0.0)
    count, settled = irls_steps(columns, response, loss, k, rules, theta, r, w, path)
    scale, R, lengths, rounding = path[count - 1, -1], np.empty((n, n)), vectors[3], vectors[4]
    fill_outer_sum(columns, w, root)
    for j in range(n):
        lengths[j] = math.sqrt(root[j, j])
        settled &= LEAST_SQUARED < lengths[j] < MOST_SQUARED and scale < MOST_SQUARED
    if not (settled and cholesky(root, R)):
        return 0
    invert_triangle(R, root)
    fill_rounding(lengths, centre, ones, lengths[-1] * (n > width), m, rounding)
    for j in range(n):
        settled &= NEGLIGIBLE * rounding[j] * abs(theta[j]) < scale
    is_sound = frobenius(rounding, root) < 1 and frobenius(lengths, root) < WELL_CONDITIONED
    if not (settled and is_sound):
        return 0

    for i in range(m):
        rows[0, i], inliers[i] = r[i] / precision[i], abs(r[i]) <= INLIER_SCALES * scale
    divide_by_triangle(columns, R)
    unscale(root, centre, ones)
    for t in range(count if n > width else 0):
        path[t, width] += level - dot(centre, path[t])
    return count
