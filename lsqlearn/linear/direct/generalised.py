"""Noise that is not the same in every row, or not independent.

If LLᵀ is the covariance of y, then L⁻¹y has independent noise: that is generalised least squares.
If nothing is known, each row can speak for its own noise. The sandwich covariance, HC3, is
(XᵀX)⁻¹ Xᵀ diag(eᵢ²) X (XᵀX)⁻¹, where eᵢ = rᵢ/(1 − hᵢ) is the error with which the other rows would
predict row i.
"""

import math
from collections.abc import Callable

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.kernel import kernel
from lsqlearn.core.linear_data import LinearData, LinearModel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.uncertainty import ALONE, Uncertainty
from lsqlearn.core.vectors import norm
from lsqlearn.linalg.design import ALL, dense
from lsqlearn.linalg.scaling import rough_centre, unscaled_design
from lsqlearn.linear.direct.solve import triangle_for


def generalised_fit(data: LinearData, centred: bool, solve: Callable[[LinearData], Fit]) -> Fit:
    """Whiten the rows, and ``solve`` them. If X is ``centred``, only the intercept differs."""
    assert data.whiten is not None
    design = unscaled_design(dense(data.X, ALL), None, data.intercept)
    if centred and data.intercept:
        rough_centre(design.X, design.centre)
    data.whiten.of(data.kept)((rows := design.weighted_rows(data.y, ALL)).T)
    Z, y = rows[:, :-1].copy(), rows[:, -1]
    fit = solve(LinearData(Z, y, None, None, LinearModel(Z, False, data.names), y, None))
    params, found = design.to_user(fit.params), fit.uncertainty
    if found is not None:
        found.root = design.to_user(found.root)
        found.null = None if found.null is None else design.to_user(found.null)
    return data.fit(
        params, design.times(fit.params) - data.y, cost=fit.cost, converged=fit.converged,
        reason=fit.reason, method="ols", settings=fit.settings, likelihood=fit.likelihood,
        history=History.of_one(params, fit.cost), uncertainty=found,
    )  # fmt: skip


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
    blur = 8 * EPS * norm(level)  # far from the origin, Q + level is a small difference
    for i in range(len(Q)):
        root_w, left = math.sqrt(w[i]), 1.0
        for j in range(len(level)):
            left -= (root_w * (Q[i, j] + level[j])) ** 2
        error = root_w * (r[i] / noise) / left if left > ALONE + blur * root_w else 1.0
        for j in range(len(level)):
            Q[i, j] = error * (root_w * (Q[i, j] + level[j]))
