"""A whole small fit from least squares in one kernel, with all that its standard errors need.

On a small table, setting out from Python takes several times as long as the steps do. This takes
the same steps, and leaves whatever is unusual to the general route in irls.py: a rank in doubt, a
fit that is slow or nearly exact, and numbers too large or too small to square.
"""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.matrices import fill_outer_sum
from lsqlearn.core.reweighting import NEGLIGIBLE
from lsqlearn.core.scale import INLIER_SCALES, smallest_sizes
from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import copy_into
from lsqlearn.linalg.design import unscale
from lsqlearn.linalg.rank import fill_rounding, frobenius
from lsqlearn.linalg.scaling import LEAST_SQUARED, MOST_SQUARED, rough_centre
from lsqlearn.linalg.triangular import cholesky, invert_triangle
from lsqlearn.linear.direct.factorise import WELL_CONDITIONED
from lsqlearn.robust.irls.weighted_fit import Rules, irls_steps, weighted_step
from lsqlearn.robust.sampling import fill_residuals

# With more entries in X than this, the steps themselves take most of the time.
FEW_ENTRIES = 20_000
# A scale below this share of the largest y may be the rounding of float32.
SINGLE = 2.0**-22
# The rows of ``rows``: residuals, weights, residuals times their precisions, and then the basis.
RESIDUALS, WEIGHTS, JUDGED, BASIS = range(4)


@kernel
def irls_at_once(
    X: Floats,
    y: Floats,
    weights: Floats,
    loss: int,
    k: float,
    scale: float,
    spent: int,
    tolerance: float,
    path: Floats,
    rows: Floats,
    inliers: Flags,
    root: Floats,
) -> int:
    """Returns how many iterates it has put in ``path``, as `irls_steps` does, or 0 if it gave up.

    It fills ``rows`` (3 + n, m), ``inliers`` and ``root`` (n, n), which with the basis is as in
    sandwich.py. All is in the user's units. ``weights`` is empty if there are none.
    """
    (m, width), n = X.shape, len(root)
    r, w, work, vectors = rows[JUDGED], rows[WEIGHTS], np.empty((n + 2, m)), np.zeros((5, n))
    columns, response, precision = work[:n], work[n], work[n + 1]
    centre, ones, theta = vectors[0, :width], vectors[1, :width], vectors[2]
    level = largest = 0.0
    if n > width:
        rough_centre(X, centre)
        level = _typical(y, r)
    for i in range(m):
        precision[i] = math.sqrt(weights[i]) if len(weights) else 1.0
        response[i], columns[-1, i] = precision[i] * (y[i] - level), precision[i]
        r[i], w[i], largest = -response[i], 1.0, max(largest, precision[i] * abs(y[i]))
        for j in range(width):
            columns[j, i], ones[j] = precision[i] * (X[i, j] - centre[j]), 1.0

    weighted_step(columns, r, w, theta, 0.0)
    rules = Rules(scale, spent, max(SINGLE * largest, LEAST_SQUARED), tolerance, 0.0)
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
    if not (
        settled and frobenius(rounding, root) < 1 and frobenius(lengths, root) < WELL_CONDITIONED
    ):
        return 0

    transpose_into(R, root)
    for i in range(m):
        rows[RESIDUALS, i], response[i] = r[i] / precision[i], 0.0
        inliers[i] = abs(r[i]) <= INLIER_SCALES * scale
    for j in range(n):
        fill_residuals(columns, response, R[j], rows[BASIS + j])
    unscale(root, centre, ones)
    for t in range(count if n > width else 0):
        for j in range(width):
            path[t, width] -= centre[j] * path[t, j]
        path[t, width] += level
    return count


@kernel(allocates=False)
def _typical(y: Floats, work: Floats) -> float:
    """The median size of y, with the sign that most of y has: the median, if that is far from 0."""
    copy_into(work, y)
    signs = 0.0
    for i in range(len(y)):
        signs += math.copysign(1.0, y[i])
    return math.copysign(smallest_sizes(work, len(y) // 2 + 1)[1], signs)
