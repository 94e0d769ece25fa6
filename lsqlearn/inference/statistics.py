"""How well a fit explains its data: degrees of freedom, χ², R², AIC, and tests of parameters."""

import math
from typing import Any

import numpy as np

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.inputs.bounds import unbounded
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.core.vectors import norm, row_lengths
from lsqlearn.inference.deviance import deviance_tail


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


def is_sandwich(fit: Estimate) -> bool:
    """Whether least squares was told not to trust the weights for its errors."""
    return fit.likelihood is not None and fit.settings.get("cov") == "sandwich"


def rows_used(fit: Estimate) -> Flags:
    """Those that are not masked, missing or of weight zero."""
    used = ~np.isnan(fit.residuals if fit.y is None else fit.y)
    return used if fit.weights is None else used & (fit.weights > 0)


def dropped(fit: Estimate) -> list[Any]:
    rows = np.flatnonzero(~rows_used(fit))
    named = fit.row_names is not None and len(fit.row_names) == len(fit.residuals)
    return (fit.row_names[rows] if named else rows).tolist()


def whitened(fit: Estimate, rows: Floats, copy: bool = True) -> Floats:
    """A vector (m,), or each row of (k, m), over the rows used and with noise that is all alike."""
    used = rows_used(fit)
    rows = np.array(rows if used[used.argmin()] else rows[..., used], float, copy=copy or None)
    if fit.likelihood is not None and fit.likelihood.whiten is not None:
        fit.likelihood.whiten.of(used)(np.atleast_2d(rows))
    elif fit.weights is not None:
        rows *= np.sqrt(fit.weights[used])
    return rows


def rank(fit: Estimate) -> int:
    """The number of parameters that were free, and that the data determine."""
    if fit.likelihood is not None and fit.likelihood.rank is not None:
        return fit.likelihood.rank
    return uncertainty_of(fit, "degrees of freedom").rank


def dof(fit: Estimate) -> int:
    counted = rows_used(fit) if fit.robust_weights is None else fit.robust_weights > 0
    return int(np.count_nonzero(counted)) - rank(fit)


def chi2(fit: Estimate) -> float:
    likelihood_of(fit, "χ²")
    return 2 * float(fit.cost)


def misfit(fit: Estimate) -> float:
    """√χ², also in units so large or so small that χ² itself is out of a float's range."""
    if 1e-290 < fit.cost < 1e290:
        return math.sqrt(2 * fit.cost)
    return float(norm(whitened(fit, fit.residuals)))


def p_value(fit: Estimate) -> float:
    from scipy.special import chdtrc  # slow to import, and most fits never need it

    if not likelihood_of(fit, "p-value").absolute:
        raise ValueError(
            "This fit took its noise level from its own residuals, so their size cannot test it. "
            "Give sigma with absolute_sigma=True. The p-values of the parameters are in "
            "fit.to_frame(), and lsq.compare tests one fit against another."
        )
    spare = spare_rows(fit, "p-value")
    if fit.likelihood and fit.likelihood.counts:
        return deviance_tail(chi2(fit), fit.predict()[rows_used(fit)], spare)
    return float(chdtrc(spare, chi2(fit)))


def spare_rows(fit: Estimate, asked: str) -> int:
    if (spare := dof(fit)) <= 0:
        raise ValueError(f"This fit has as many parameters as rows, so it has no {asked}.")
    return spare


def r2(fit: Estimate) -> float:
    if "r2" in vars(fit):  # as in a saved fit, which no longer has the model to work it out
        return float(vars(fit)["r2"])
    if fit.y is None:
        raise ValueError("This fit was given residuals and no y, so it has no R².")
    if fit.likelihood is not None and fit.likelihood.counts:
        raise ValueError("R² is a share of squares, which a Poisson fit does not minimise.")
    counted = rows_used(fit) if fit.inliers is None else fit.inliers
    has_level = getattr(fit.model, "has_level", lambda rows: True)(counted)
    y = fit.y - fit.y[np.argmax(counted)] if has_level else fit.y  # a constant y is then all zeros
    rows = whitened(fit, np.array([fit.residuals, y, np.ones(len(y))]))
    rows = rows if fit.inliers is None else rows[:, counted[rows_used(fit)]]
    r, y, level = np.ascontiguousarray(rows)
    if not y.any():
        raise ValueError("y does not vary, so there is nothing to explain, and no R².")
    if has_level:
        level /= norm(level)
        y -= (y @ level) * level
    return 1 - (float(norm(r)) / float(norm(y))) ** 2


def information(fit: Estimate, name: str) -> float:
    """AIC or BIC: −2 log L, and a charge for each parameter. The noise level is not one."""
    likelihood, used = likelihood_of(fit, name), rows_used(fit)
    m = int(np.count_nonzero(used))
    if likelihood.counts:
        from scipy.special import gammaln, xlogy

        assert fit.y is not None
        y = fit.y[used]
        constant = -2 * np.sum(xlogy(y, y) - y - gammaln(y + 1))
    elif likelihood.whiten is not None:
        constant = (
            m * math.log(2 * math.pi) + 2 * np.log(likelihood.whiten.L.diagonal()[used]).sum()
        )
    else:
        logs = 0.0 if fit.weights is None else np.log(fit.weights[used]).sum()
        constant = m * math.log(2 * math.pi) - logs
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
    unit = uncertainty.root / np.where(lengths > 0, lengths, np.nan)[:, None]
    return np.clip(unit @ unit.T, -1, 1)


def t_tests(fit: Estimate) -> tuple[Floats, Floats]:
    """For each parameter, t and the two-sided p-value of its being zero. NaN if it is fixed."""
    from scipy.special import stdtr

    uncertainty = uncertainty_of(fit, "t-tests")
    with np.errstate(all="ignore"):
        t = np.where(is_held(fit), np.nan, fit.params / uncertainty.stderr())
    freedom = uncertainty.dof if uncertainty.param_dof is None else uncertainty.param_dof
    return t, 2 * stdtr(freedom, -np.abs(t))


def is_exact(fit: Estimate) -> bool:
    """Whether the residuals are only the rounding error of y."""
    if fit.y is None:
        return False
    r, y = (np.abs(whitened(fit, rows)).max() for rows in (fit.residuals, fit.y))
    return bool(r <= 1e-14 * y)


def is_held(fit: Estimate) -> Flags:
    """The parameters that are fixed, by name or by constraints."""
    return uncertainty_of(fit, "intervals").held


def limits_of(fit: Estimate) -> Floats:
    """The bounds of the parameters, (2, n)."""
    limits = getattr(fit.problem, "limits", None)
    return unbounded(len(fit.params)) if limits is None else limits
