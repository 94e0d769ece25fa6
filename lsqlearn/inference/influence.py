"""How much each row bears on a fit: its leverage, and Cook's distance."""

from typing import Any

import numpy as np

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import ALONE
from lsqlearn.core.vectors import norm, row_lengths
from lsqlearn.inference.statistics import (
    likelihood_of,
    rows_used,
    spare_rows,
    uncertainty_of,
    whitened,
)
from lsqlearn.linalg.lapack import thin_svd

# Columns whose inner products are this near to those of orthonormal ones are taken as they are.
ORTHONORMAL = 1e-12


def jacobian(fit: Estimate) -> Floats:
    """∂h/∂θ at the answer, with a row for each row given."""
    if fit.model is not None:
        return fit.model.gradient(None, fit.params)
    problem: Any = fit.problem
    if problem is None:
        raise ValueError("This fit was saved without its model, so it has no Jacobian.")
    return problem.jacobian()


def moves(fit: Estimate, directions: Floats) -> Floats:
    """J @ directions, whitened and over the rows used."""
    model: Any = fit.model
    with np.errstate(all="ignore"):  # the model need not be finite on the rows left out
        if hasattr(model, "fitted_rows"):  # it is linear, and J need not be made
            found = model.apply(model.fitted_rows(), directions)
        else:
            found = jacobian(fit) @ directions
        return whitened(fit, found.T, copy=False).T


def tangents(fit: Estimate, asked: str) -> Floats:
    """Orthonormal columns, over the rows used, that span the whitened moves open to the fit."""
    Q = moves(fit, uncertainty_of(fit, asked).root)
    if fit.robust_weights is not None:
        Q *= np.sqrt(fit.robust_weights[rows_used(fit), None])
    with np.errstate(all="ignore"):
        products = Q.T @ Q
        products.flat[:: len(products) + 1] -= 1
    if norm(products.ravel()) <= ORTHONORMAL:  # as they are for plain least squares
        return Q
    Q = Q[:, Q.any(axis=0)]
    return thin_svd(Q / np.abs(Q).max(axis=0))[0] if Q.size else Q


def leverage(fit: Estimate) -> Floats:
    if "leverage" in vars(fit):  # it has been asked for before
        return vars(fit)["leverage"]
    if fit.likelihood is not None and fit.likelihood.whiten is not None:
        raise ValueError(
            "The noise of this fit is correlated, so no row has a leverage of its own."
        )
    return _for_every_row(fit, np.minimum(row_lengths(tangents(fit, "leverages")) ** 2, 1.0))


def cooks_distance(fit: Estimate) -> Floats:
    """Dᵢ = tᵢ²/n · hᵢ/(1 − hᵢ), where tᵢ is the residual over its own standard deviation."""
    if not likelihood_of(fit, "Cook's distances").absolute:
        spare_rows(fit, "Cook's distances")
    h, uncertainty = leverage(fit), uncertainty_of(fit, "Cook's distances")
    left = 1 - h
    left[left <= ALONE] = np.nan
    r = _for_every_row(fit, whitened(fit, fit.residuals)) / left
    r /= (uncertainty.noise or 1.0) * max(np.add.reduce(h), 1.0) ** 0.5
    return r * r * h


def _for_every_row(fit: Estimate, values: Floats) -> Floats:
    """With zeros for the rows that were left out."""
    if len(values) == len(fit.residuals):
        return values
    whole = np.zeros(len(fit.residuals))
    whole[rows_used(fit)] = values
    return whole
