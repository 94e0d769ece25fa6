"""Generalised least squares. If LLᵀ is the covariance of y, then L⁻¹y has independent noise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.linear_data import LinearData, LinearModel
from lsqlearn.core.types import Floats


def generalised_fit(data: LinearData, centred: bool, solve: Callable[[LinearData], Fit]) -> Fit:
    """Whiten the rows, and ``solve`` them. If X is ``centred``, only the intercept differs."""
    assert data.whiten is not None
    X = data.X if isinstance(data.X, np.ndarray) else data.X.toarray()
    centre = X.mean(axis=0) * (centred and data.intercept)
    columns = np.vstack([(X - centre).T, *[np.ones(data.m)] * data.intercept, data.y])
    data.whiten.of(data.kept)(columns)
    Z, y = np.ascontiguousarray(columns[:-1].T), columns[-1]
    fit = solve(LinearData(Z, y, None, None, LinearModel(Z, False, data.names), y, None))

    def uncentred(rows: Floats) -> Floats:
        rows = rows.copy()
        rows[-1] -= centre @ rows[: len(centre)]
        return rows

    params, uncertainty = uncentred(fit.params), fit.uncertainty
    if uncertainty is not None:
        null = None if uncertainty.null is None else uncentred(uncertainty.null)
        uncertainty = replace(uncertainty, root=uncentred(uncertainty.root), null=null)
    same = "cost", "converged", "reason", "method", "settings", "likelihood"
    return data.fit(
        params,
        data.model.apply(X - centre, fit.params) - data.y,
        history=History.of_one(params, fit.cost),
        uncertainty=uncertainty,
        **{name: getattr(fit, name) for name in same},
    )
