"""RR, after Huang, Cabral and De la Torre: regression on a low-rank cleaning of X.

It trusts y, and takes X to be a low-rank D plus sparse errors. The cleaning and the fit are done
together, so that D keeps whatever is needed to predict y:

    minimise (η/2)(‖Dθ + b − y‖² + γm‖θ‖²) + ‖D‖* + λ‖X − D‖₁  over D, θ and b.

Without the ridge term γ, a huge θ could read y off a tiny change to D. The problem is not convex.
An augmented Lagrangian with a slowly growing penalty μ finds a good point, with no proof that it is
the best.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import number
from lsqlearn.core.linear_data import linear_data
from lsqlearn.core.types import Floats
from lsqlearn.robust.chance import checked_against_chance
from lsqlearn.robust.robust_pca import (
    Split,
    last_split,
    regress,
    rms,
    shrink_singular_values,
    standard_table,
)

GROWTH = 1.05
# The start takes entries beyond this many median sizes to be errors.
START_WITHIN = 5.0


def clean_and_regress(
    X: Floats, y: Floats, lam: float, eta: float, ridge: float, offset: bool
) -> Iterator[Split]:
    """Each term of the cost gets its own copy of D, and the multipliers μU and μV tie them to D."""
    D, U, V = np.clip(X, -START_WITHIN, START_WITHIN), np.zeros_like(X), np.zeros_like(X)
    mu = 3 * lam
    while True:
        low_rank, nuclear_norm = shrink_singular_values(D + U, 1 / mu, offset)
        near_X = D + V + np.clip(X - D - V, -lam / mu, lam / mu)
        theta, b = regress(D, y, offset, ridge)
        # D lies between the two copies, with each row moved along θ towards its y.
        D = (low_rank - U + near_X - V) / 2
        D -= np.outer(eta * (D @ theta + b - y) / (2 * mu + eta * theta @ theta), theta)

        r, apart = D @ theta + b - y, (D - low_rank, D - near_X)
        cost = eta / 2 * (r @ r + ridge * theta @ theta) + nuclear_norm + lam * np.abs(X - D).sum()
        yield Split(D, float(cost), max(map(rms, apart)))
        mu, U, V = mu * GROWTH, (U + apart[0]) / GROWTH, (V + apart[1]) / GROWTH


def rr(
    X: Any,
    y: ArrayLike,
    epsilon: float,
    *,
    lam: float | None = None,
    eta: float | None = None,
    gamma: float = 0.01,
    intercept: bool = True,
    tolerance: float = 1e-5,
    max_iterations: int = 1000,
    strict: bool | None = None,
) -> Fit:
    """Fit y from a cleaned X. ``epsilon`` only decides which rows are called inliers.

    ``lam`` is by default 2/√m, and ``eta`` is 10 ``lam``. They and ``gamma`` have no units. The
    residuals are those of X as given, errors and all.
    """
    gamma = number(gamma, "gamma", at_least=0)
    data = linear_data(X, y, None, intercept)
    epsilon = number(epsilon, "epsilon", above=0, unit=data.y_unit)
    lam = 2 / data.m**0.5 if lam is None else number(lam, "lam", above=0)
    eta = 10 * lam if eta is None else number(eta, "eta", above=0)
    table = standard_table(data)
    inputs, response, ridge = table.values[:, :-1].copy(), table.values[:, -1], gamma * data.m
    splits = clean_and_regress(inputs, response, lam, eta, ridge, data.intercept)
    D, fields = last_split(splits, "RR", tolerance, max_iterations)

    params = table.to_user(*regress(D, response, data.intercept, ridge))
    r = data.model.apply(data.X, params) - data.y
    settings = {"epsilon": epsilon, "lam": lam, "eta": eta, "gamma": gamma}
    fit = data.fit(params, r, inliers=np.abs(r) <= epsilon, settings=settings, **fields)
    return checked_against_chance(fit, table.agrees(data, fit, epsilon, lam), strict)
