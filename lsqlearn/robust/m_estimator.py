"""The M-estimator of the comparisons: `irls` with Tukey's biweight, called as the others are.

Of the usual losses, Tukey's does best against gross errors, since it gives them no weight at all.
Its scale is median|r|/0.6745, so it needs at least half of the rows to be inliers.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import number
from lsqlearn.robust.chance import beyond_chance, checked_against_chance
from lsqlearn.robust.irls.irls import irls


def m_estimator(
    X: Any,
    y: ArrayLike,
    epsilon: float,
    *,
    loss: str = "tukey",
    intercept: bool = True,
    strict: bool | None = None,
) -> Fit:
    """The fit of `irls`. ``epsilon`` only decides which rows are called inliers."""
    fit = irls(X, y, loss=loss, intercept=intercept, strict=False)
    epsilon = number(epsilon, "epsilon", above=0, unit=fit.y_unit)
    inliers, settings = np.abs(fit.residuals) <= epsilon, {"epsilon": epsilon, **fit.settings}
    fit = replace(fit, method="M-estimator", inliers=inliers, settings=settings)
    assert fit.y is not None
    seen = ~np.isnan(fit.y)  # masked rows are NaN
    is_real = beyond_chance(fit.residuals[seen], fit.y[seen], epsilon, len(fit.params))
    return checked_against_chance(fit, is_real, strict)
