"""How well a fit explains its data: degrees of freedom, χ², R², AIC, and tests of parameters."""

import math
from typing import Any

import numpy as np
import scipy

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.inputs.bounds import unbounded
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.core.vectors import all_finite, norm, row_lengths

EVERY = slice(None)
LOG_2PI = math.log(2 * math.pi)
# Above this mean, a series gives a bin's moments. Below it, larger counts than these never occur.
LARGE, MOST_COUNTS = 20.0, 70


def likelihood_of(fit: Estimate, asked: str) -> Likelihood:
    if fit.likelihood is None:
        kind = fit.method if fit.inliers is None else f"{fit.method}, a robust fit"
        raise ValueError(
            f"This fit ({kind}) has no {asked}, which rests on the likelihood of least squares. "
            "Use ols, or curve_fit or least_squares without a loss."
        )
    if not fit.converged:
        raise ValueError(f"This fit did not converge, so it has no {asked}.")
    return fit.likelihood


def uncertainty_of(fit: Estimate, asked: str) -> Uncertainty:
    if fit.uncertainty is None:
        raise ValueError(f"This fit ({fit.method}) has no standard errors, so no {asked}.")
    return fit.uncertainty


def is_linear(fit: Estimate) -> bool:
    return hasattr(fit.model, "fitted_rows")


def is_sandwich(fit: Estimate) -> bool:
    """Whether least squares was told not to trust the weights for its errors."""
    return fit.likelihood is not None and fit.settings.get("cov") == "sandwich"


def root_weights(fit: Estimate) -> Floats:
    """1/σ for each row of a weighted fit."""
    assert fit.weights is not None
    return np.sqrt(fit.weights) if fit.root_weights is None else fit.root_weights


def kept(fit: Estimate) -> Any:
    """An index of the rows used, which are not masked, missing or of weight zero.

    It is EVERY if none is left out, so that nothing need be copied, and otherwise flags.
    """
    y = fit.residuals if fit.y is None else fit.y
    if fit.weights is None and all_finite(y):
        return EVERY
    used = ~np.isnan(y) if fit.weights is None else ~np.isnan(y) & (root_weights(fit) > 0)
    return EVERY if used[used.argmin()] else used


def row_count(fit: Estimate) -> int:
    return len(fit.residuals[kept(fit)])


def dropped(fit: Estimate) -> list[Any]:
    if (used := kept(fit)) is EVERY:
        return []
    rows = np.flatnonzero(~used)
    named = fit.row_names is not None and len(fit.row_names) == len(fit.residuals)
    return (fit.row_names[rows] if named else rows).tolist()


def whitened(fit: Estimate, rows: Floats) -> Floats:
    """A vector (m,), or each row of (k, m), over the rows used and with noise that is all alike.

    It may be the array that was given, so never write to it.
    """
    if (used := kept(fit)) is not EVERY:
        rows = rows.compress(used, axis=-1)
    if fit.likelihood is not None and fit.likelihood.whiten is not None:
        fit.likelihood.whiten.of(None if used is EVERY else used)(
            np.atleast_2d(rows := rows.copy())
        )
        return rows
    return rows if fit.weights is None else rows * root_weights(fit)[used]


def rank(fit: Estimate) -> int:
    """The number of parameters that were free, and that the data determine."""
    if fit.likelihood is not None and fit.likelihood.rank is not None:
        return fit.likelihood.rank
    return uncertainty_of(fit, "degrees of freedom").rank


def dof(fit: Estimate) -> int:
    trust = fit.robust_weights
    return (row_count(fit) if trust is None else int(np.count_nonzero(trust > 0))) - rank(fit)


def chi2(fit: Estimate) -> float:
    likelihood_of(fit, "χ²")
    return 2 * float(fit.cost)


def misfit(fit: Estimate) -> float:
    """√χ², also in units so large or so small that χ² itself is out of a float's range."""
    if 1e-290 < fit.cost < 1e290:
        return math.sqrt(2 * fit.cost)
    return float(norm(whitened(fit, fit.residuals)))


def p_value(fit: Estimate) -> float:
    if not likelihood_of(fit, "p-value").absolute:
        raise ValueError(
            "This fit took its noise level from its own residuals, so their size cannot test it. "
            "Give sigma with absolute_sigma=True. The p-values of the parameters are in "
            "fit.to_frame(), and lsq.compare tests one fit against another."
        )
    spare = spare_rows(fit, "p-value")
    scale, freedom = 1.0, float(spare)
    if fit.likelihood and fit.likelihood.counts:
        # The deviance is χ² only if the bins expect several counts each. If that puts its mean off
        # by half a standard deviation, a scaled χ² with the true mean and variance is used.
        means = np.maximum(fit.predict()[kept(fit)], 1e-300)
        mean, variance = _deviance_moments(means) * spare / len(means)
        if mean <= 1e-6:
            return 1.0
        if abs(mean - spare) > 0.5 * (2 * spare) ** 0.5:
            scale, freedom = variance / (2 * mean), 2 * mean * mean / variance
    return float(scipy.special.chdtrc(freedom, chi2(fit) / scale))


def _deviance_moments(means: Floats) -> Floats:
    """The mean and the variance of the deviance of counts with these means."""
    large, small = means[means > LARGE], means[means <= LARGE]
    chance, first, second = np.exp(-small), np.zeros(len(small)), np.zeros(len(small))
    for y in range(MOST_COUNTS):
        d = 2 * (small - y + scipy.special.xlogy(y, y / small))
        first, second = first + chance * d, second + chance * d * d
        chance = chance * small / (y + 1)
    each = 1 + 1 / (6 * large)
    return np.array([first.sum() + each.sum(), np.sum(second - first**2) + 2 * each @ each])


def spare_rows(fit: Estimate, asked: str) -> int:
    if (spare := dof(fit)) <= 0:
        raise ValueError(f"This fit has as many parameters as rows, so it has no {asked}.")
    return spare


def noise_dof(fit: Estimate, asked: str) -> float:
    """The degrees of freedom behind the noise level. Infinite if it was known in advance."""
    return math.inf if fit.likelihood and fit.likelihood.absolute else spare_rows(fit, asked)


def r2(fit: Estimate) -> float:
    if "r2" in vars(fit):  # as in a saved fit, which no longer has the model to work it out
        return float(vars(fit)["r2"])
    if fit.y is None:
        raise ValueError("This fit was given residuals and no y, so it has no R².")
    if fit.likelihood is not None and fit.likelihood.counts:
        raise ValueError("R² is a share of squares, which a Poisson fit does not minimise.")
    counted = kept(fit) if fit.inliers is None else fit.inliers
    among = EVERY if fit.inliers is None else counted[kept(fit)]
    y = fit.y
    if getattr(fit.model, "has_level", lambda rows: True)(counted):
        y = y - y[counted][0]  # a constant y is then all zeros
        if fit.weights is None:
            y -= np.add.reduce(some := y[counted]) / len(some)
        else:
            level, some = whitened(fit, np.array([np.ones(len(y)), y]))[:, among]
            size = norm(level.copy())
            y -= some @ (level / size) / size
    if (spread := norm(whitened(fit, y)[among])) == 0:
        raise ValueError("y does not vary, so there is nothing to explain, and no R².")
    return 1 - (float(norm(whitened(fit, fit.residuals)[among])) / float(spread)) ** 2


def information(fit: Estimate, name: str) -> float:
    """AIC or BIC: −2 log L, and a charge for each parameter. The noise level is not one."""
    likelihood, used = likelihood_of(fit, name), kept(fit)
    m = len(fit.residuals[used])
    if likelihood.counts:
        assert fit.y is not None
        y = fit.y[used]
        constant = -2 * np.sum(scipy.special.xlogy(y, y) - y - scipy.special.gammaln(y + 1))
    elif likelihood.whiten is not None:
        constant = m * LOG_2PI + 2 * np.log(likelihood.whiten.L.diagonal()[used]).sum()
    elif fit.weights is not None:
        constant = m * LOG_2PI - 2 * np.log(root_weights(fit)[used]).sum()
    else:
        constant = m * LOG_2PI
    if likelihood.absolute:
        own = chi2(fit)
    else:  # an exact fit is infinitely likely
        own = m * (1 + 2 * math.log(size) - math.log(m)) if (size := misfit(fit)) else -math.inf
    return float(own + constant + rank(fit) * (2 if name == "AIC" else math.log(m)))


def corr(fit: Estimate) -> Floats:
    uncertainty = uncertainty_of(fit, "correlations")
    lengths = row_lengths(uncertainty.root)
    if uncertainty.null is not None:
        lengths[uncertainty.null.any(axis=1)] = np.nan
    if np.count_nonzero(lengths) < len(lengths):
        lengths[lengths == 0] = np.nan
    unit = uncertainty.root / lengths[:, None]
    return np.minimum(np.maximum(unit.dot(unit.T), -1.0), 1.0)


def is_exact(fit: Estimate) -> bool:
    """Whether the residuals are only the rounding error of y."""
    y = fit.y
    return y is not None and norm(whitened(fit, fit.residuals)) <= 1e-14 * norm(whitened(fit, y))


def limits_of(fit: Estimate) -> Floats:
    """The bounds of the parameters, (2, n)."""
    limits = getattr(fit.problem, "limits", None)
    return unbounded(len(fit.params)) if limits is None else limits
