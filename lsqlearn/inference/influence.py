"""How much each row bears on a fit: its leverage, and Cook's distance."""

from typing import Any

import numpy as np

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import ALONE, product_lengths
from lsqlearn.core.vectors import row_lengths
from lsqlearn.inference.statistics import (
    is_linear,
    is_sandwich,
    kept,
    likelihood_of,
    noise_dof,
    uncertainty_of,
    whitened,
)
from lsqlearn.linalg.lapack import thin_svd

# Leverages that add up to the rank this nearly come from columns that are orthonormal.
ORTHONORMAL = 1e-12


def _design(fit: Estimate) -> Any:
    """∂h/∂θ for each row given. For a linear fit it is X, whose column of ones need not be made."""
    model: Any = fit.model
    if model is not None:
        return model.rows(None) if is_linear(fit) else model.gradient(None, fit.params)
    problem: Any = fit.problem
    if problem is None:
        raise ValueError("This fit was saved without its model, so it has no Jacobian.")
    return problem.jacobian()


def moves(fit: Estimate, directions: Floats) -> Floats:
    """J @ directions, whitened and over the rows used."""
    G = _design(fit)
    with np.errstate(all="ignore"):  # the model need not be finite on the rows left out
        found = G.dot(directions[: G.shape[1]])
        if G.shape[1] < len(directions):
            found += directions[-1]
        return whitened(fit, found.T).T


def tangents(fit: Estimate, asked: str) -> Floats:
    """Orthonormal columns, over the rows used, that span the whitened moves open to the fit."""
    Q = moves(fit, uncertainty_of(fit, asked).root)
    if fit.robust_weights is not None:
        Q = Q * np.sqrt(fit.robust_weights[kept(fit), None])
    Q = Q[:, Q.any(axis=0)]
    return thin_svd(Q / np.abs(Q).max(axis=0))[0] if Q.size else Q


def hat_diagonal(fit: Estimate, asked: str) -> Floats:
    """The leverages of the rows used, once they are whitened."""
    root, likelihood = uncertainty_of(fit, asked).root, fit.likelihood
    # For plain least squares, √W·J·root is orthonormal already, unless rounding has spoiled it.
    if likelihood is not None and likelihood.whiten is None and not is_sandwich(fit):
        with np.errstate(all="ignore"):
            h = whitened(fit, product_lengths(_design(fit), root)) ** 2
        if abs(np.add.reduce(h) - root.shape[1]) <= ORTHONORMAL * root.shape[1]:
            return h
    return row_lengths(tangents(fit, asked)) ** 2


def leverage(fit: Estimate) -> Floats:
    if "leverage" in vars(fit):  # it has been asked for before
        return vars(fit)["leverage"]
    if fit.likelihood is not None and fit.likelihood.whiten is not None:
        raise ValueError("This fit's noise is correlated, so no row has a leverage of its own.")
    return _for_every_row(fit, np.minimum(hat_diagonal(fit, "leverages"), 1.0))


def cooks_distance(fit: Estimate) -> Floats:
    """Dᵢ = tᵢ²/n · hᵢ/(1 − hᵢ), where tᵢ is the residual over its own standard deviation."""
    likelihood_of(fit, "Cook's distances")
    noise_dof(fit, "Cook's distances")
    h, uncertainty = leverage(fit), uncertainty_of(fit, "Cook's distances")
    left = 1 - h
    if left[left.argmin()] <= ALONE:
        left[left <= ALONE] = np.nan
    r = _for_every_row(fit, whitened(fit, fit.residuals)) / left
    r /= (uncertainty.noise or 1.0) * max(np.add.reduce(h), 1.0) ** 0.5
    return r * r * h


def _for_every_row(fit: Estimate, values: Floats) -> Floats:
    """With zeros for the rows that were left out."""
    if len(values) == len(fit.residuals):
        return values
    whole = np.zeros(len(fit.residuals))
    whole[kept(fit)] = values
    return whole
