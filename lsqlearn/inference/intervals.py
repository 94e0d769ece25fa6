"""Intervals for the parameters and bands for the curve."""

from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.inputs.alignment import same_index
from lsqlearn.core.inputs.checks import (
    choice,
    finite,
    flat,
    number,
    require_positive,
    same_length,
    spread,
)
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import row_lengths
from lsqlearn.inference.bootstrap import bootstrap, percentiles
from lsqlearn.inference.profile import profile_intervals
from lsqlearn.inference.statistics import is_held, limits_of, uncertainty_of

_SIDES = np.array([-1.0, 1.0])


class Band(NamedTuple):
    lower: Floats
    upper: Floats


def confidence_intervals(
    fit: Estimate, level: float, method: str = "linear", resamples: int = 1000, seed: int = 0
) -> Floats:
    if choice(method, "method", ("linear", "profile", "bootstrap")) == "profile":
        return profile_intervals(fit, level)
    reach = _reach(fit, level)
    linear = fit.params[:, None] + reach[:, None] * _SIDES
    if method == "linear":
        return linear
    # Noise does not move a parameter that the data leave free, altogether or between two rows.
    ends = percentiles(fit, bootstrap(fit, resamples, seed), level)
    limits = limits_of(fit)
    still = (ends[:, 1] - ends[:, 0] <= 1e-3 * reach) & (fit.params != limits).all(axis=0)
    return np.where((still | np.isinf(reach))[:, None], np.clip(linear.T, *limits).T, ends)


def _reach(fit: Estimate, level: float) -> Floats:
    uncertainty = uncertainty_of(fit, "intervals")
    stderr, quantiles = uncertainty.stderr(), uncertainty.quantiles(level)
    if uncertainty.noise < np.inf and uncertainty.dof > 0 and uncertainty.param_dof is None:
        return quantiles * stderr
    with np.errstate(invalid="ignore"):
        return np.where(is_held(fit), 0.0, quantiles * stderr)


def confidence_band(fit: Estimate, x: Any, level: float) -> Band:
    return _band(fit, x, fit.predict(x), level, 0.0)


def prediction_band(fit: Estimate, x: Any, level: float, weights: Any, sigma: Any) -> Band:
    if not (weights is None and sigma is None):
        same_index(x=x, weights=weights, sigma=sigma)
    centre = fit.predict(x)
    if fit.likelihood is not None and fit.likelihood.counts and weights is sigma is None:
        return _count_band(fit, x, centre, level)
    relative = _relative_noise(fit, x, centre.size, weights, sigma)
    return _band(fit, x, centre, level, uncertainty_of(fit, "intervals").noise * relative)


def _band(fit: Estimate, x: Any, centre: Floats, level: float, noise: float | Floats) -> Band:
    parts = np.empty((centre.size, 2))
    parts[:, 0], parts[:, 1] = _stderr_of_curve(fit, x, centre), noise
    spread = row_lengths(parts)  # np.hypot is several times slower
    reach = (uncertainty_of(fit, "intervals").quantile(level) * spread).reshape(centre.shape)
    return Band(centre - reach, centre + reach)


def _count_band(fit: Estimate, x: Any, centre: Floats, level: float) -> Band:
    """Quantiles of a Poisson count whose mean is in doubt, which is a negative binomial one."""
    from scipy.stats import nbinom  # slow to import, and most fits never need it

    tail = (1 - number(level, "level", above=0, below=1)) / 2
    stderr = _stderr_of_curve(fit, x, centre).reshape(centre.shape)
    mean = np.maximum(centre, 1e-9)
    doubt = np.clip(stderr**2 / mean, 1e-6, 1e6)  # the curve's variance, over the count's own
    lower, upper = (nbinom.ppf(q, mean / doubt, 1 / (1 + doubt)) for q in (tail, 1 - tail))
    return Band(lower, np.where(np.isinf(stderr), np.inf, upper))


def _stderr_of_curve(fit: Estimate, x: Any, centre: Floats) -> Floats:
    if fit.model is None:
        raise ValueError("A fit that was read from a file has no model, so it has no bands.")
    if np.iscomplexobj(centre):
        raise ValueError(
            'A band is for one part of a complex y. Give x, and by="real" or "imaginary".'
        )
    return uncertainty_of(fit, "intervals").stderr_of(fit.model.gradient(x, fit.params))


def _relative_noise(fit: Estimate, x: Any, rows: int, weights: Any, sigma: Any) -> float | Floats:
    if weights is not None and sigma is not None:
        raise ValueError("Give weights or sigma, not both: a weight is 1/sigma².")
    if sigma is not None:
        return _per_row(spread(sigma, "sigma", fit.y_unit).values, "sigma", rows)
    if weights is not None:
        weights = spread(weights, "weights", fit.y_unit, -2).values
        return _per_row(weights, "weights", rows) ** -0.5
    if fit.weights is None:
        return 1.0
    if x is None:
        with np.errstate(divide="ignore"):
            return fit.weights**-0.5
    used = fit.weights[fit.weights > 0]
    if used.min() == used.max():
        return float(used[0] ** -0.5)
    raise ValueError(
        "The rows of this fit were not equally noisy, so say how noisy the new ones are: "
        "pass their weights or sigma to prediction_band."
    )


def _per_row(value: Any, name: str, rows: int) -> Floats:
    array = flat(finite(value, name), name)
    if len(array) != 1:
        same_length(name, len(array), "the data", rows)
    require_positive(array, name)
    return array
