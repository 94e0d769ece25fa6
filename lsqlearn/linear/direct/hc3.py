"""The sandwich covariance of least squares, HC3, in which each row speaks for its own noise.

cov = (XᵀX)⁻¹ Xᵀ diag(eᵢ²) X (XᵀX)⁻¹, where eᵢ = rᵢ/(1 − hᵢ) is the error with which the other
rows would predict row i.
"""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import ALONE, Uncertainty
from lsqlearn.linear.direct.factorise import triangle_for


def hc3(data: LinearData, residuals: Floats, plain: Uncertainty) -> Uncertainty:
    """Mend the ``plain`` uncertainty. A row of leverage 1 shows no noise, and takes the rest's."""
    if not (0 < plain.noise < np.inf and plain.root.size):
        return plain
    root, width = plain.root, data.X.shape[1]
    Q, level = data.X @ root[:width], root[-1] * data.intercept
    w = np.ones(data.m) if data.weights is None else data.weights
    _weigh_rows(Q, level, residuals, plain.noise, w)
    R = triangle_for(Q)[:, :-1]
    return Uncertainty(root.dot(R.T), plain.noise, plain.dof, plain.null)


@kernel(reorder_sums=True, allocates=False)
def _weigh_rows(Q: Floats, level: Floats, r: Floats, noise: float, w: Floats) -> None:
    """Add the intercept's ``level`` to each row, and multiply it by √wᵢ and by eᵢ/noise."""
    for i in range(len(Q)):
        root_w, left = math.sqrt(w[i]), 1.0
        for j in range(len(level)):
            left -= (root_w * (Q[i, j] + level[j])) ** 2
        error = root_w * (r[i] / noise) / left if left > ALONE else 1.0
        for j in range(len(level)):
            Q[i, j] = error * (root_w * (Q[i, j] + level[j]))
