"""Intervals for the parameters and bands for the curve."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.inputs.alignment import same_index
from lsqlearn.core.inputs.checks import choice, finite, flat, number, require_positive, spread
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import column_lengths
from lsqlearn.inference.bootstrap import bootstrap, percentiles
from lsqlearn.inference.profile import profile_intervals
from lsqlearn.inference.statistics import is_linear, limits_of, root_weights, uncertainty_of


class Band(NamedTuple):
    lower: Floats
    upper: Floats


def confidence_intervals(
    fit: Estimate, level: float, method: str = "linear", resamples: int = 1000, seed: int = 0
) -> Floats:
    if choice(method, "method", ("linear", "profile", "bootstrap")) == "profile":
        return profile_intervals(fit, level)
    uncertainty, linear = uncertainty_of(fit, "intervals"), np.empty((len(fit.params), 2))
    if uncertainty.noise < np.inf and uncertainty.dof > 0 and uncertainty.param_dof is None:
        reach = uncertainty.quantiles(level) * fit.stderr
    else:
        with np.errstate(invalid="ignore"):
            reach = np.where(uncertainty.held, 0.0, uncertainty.quantiles(level) * fit.stderr)
    linear[:, 0], linear[:, 1] = fit.params - reach, fit.params + reach
    if method == "linear":
        return linear
    ends = percentiles(fit, fit.params, bootstrap(fit, resamples, seed), level)
    rows = zip(ends.tolist(), reach.tolist(), *limits_of(fit).tolist(), strict=True)
    for j, (pair, wanted, lower, upper) in enumerate(rows):
        # Noise does not move a parameter that the data leave free, altogether or between two rows.
        is_still = pair[1] - pair[0] <= 1e-3 * wanted and lower < fit.params[j] < upper
        below, above = linear[j] if is_still or wanted == np.inf else pair
        ends[j] = max(below, lower), min(above, upper)
    return ends


def confidence_band(fit: Estimate, x: Any, level: float) -> Band:
    return _band(fit, *_curve(fit, x), level)


def prediction_band(fit: Estimate, x: Any, level: float, weights: Any, sigma: Any) -> Band:
    if not (weights is None and sigma is None):
        same_index(x=x, weights=weights, sigma=sigma)
    centre, stderr = _curve(fit, x)
    if fit.likelihood is not None and fit.likelihood.counts and weights is sigma is None:
        return _count_band(centre, stderr.reshape(centre.shape), level)
    relative = _relative_noise(fit, x, len(stderr), weights, sigma)
    parts = np.empty((2, len(stderr)))
    parts[0], parts[1] = stderr, uncertainty_of(fit, "intervals").noise * relative
    column_lengths(parts, np.zeros(2), stderr)  # np.hypot is several times slower
    return _band(fit, centre, stderr, level)


def _curve(fit: Estimate, x: Any) -> tuple[Floats, Floats]:
    """The model's values at x, and their standard errors as a vector."""
    model: Any = fit.model
    if model is None:
        fit.predict(x)  # which may have a better reason to refuse
        raise ValueError("A fit that was read from a file has no model, so it has no bands.")
    uncertainty = uncertainty_of(fit, "intervals")
    if x is not None and is_linear(fit) and uncertainty.null is None:
        X = model.rows(x)  # a linear model's gradient, but for the column of ones
        return model.apply(X, fit.params), uncertainty.stderr_of(X)
    if (centre := fit.predict(x)).dtype.kind == "c":
        raise ValueError(
            'A band is for one part of a complex y. Give x, and by="real" or "imaginary".'
        )
    return centre, uncertainty.stderr_of(model.gradient(x, fit.params))


def _band(fit: Estimate, centre: Floats, stderr: Floats, level: float) -> Band:
    reach = (uncertainty_of(fit, "intervals").quantile(level) * stderr).reshape(centre.shape)
    return Band(centre - reach, centre + reach)


def _count_band(centre: Floats, stderr: Floats, level: float) -> Band:
    """Quantiles of a Poisson count whose mean is in doubt, which is a negative binomial one."""
    tail, mean = (1 - number(level, "level", above=0, below=1)) / 2, np.maximum(centre, 1e-9)
    doubt = np.clip(stderr**2 / mean, 1e-6, 1e6)  # the curve's variance, over the count's own
    ends = [scipy.stats.nbinom.ppf(q, mean / doubt, 1 / (1 + doubt)) for q in (tail, 1 - tail)]
    return Band(ends[0], np.where(np.isinf(stderr), np.inf, ends[1]))


def _relative_noise(fit: Estimate, x: Any, rows: int, weights: Any, sigma: Any) -> float | Floats:
    if weights is not None and sigma is not None:
        raise ValueError("Give weights or sigma, not both: a weight is 1/sigma².")
    if not (weights is None and sigma is None):
        name, given, power = ("sigma", sigma, 1) if weights is None else ("weights", weights, -2)
        sizes = flat(finite(spread(given, name, fit.y_unit, power).values, name), name)
        if len(sizes) not in (1, rows):
            raise ValueError(f"{name} has length {len(sizes)}, but the band has length {rows}.")
        require_positive(sizes, name)
        return sizes ** (1 / power)
    if fit.weights is None:
        return 1.0
    precision = root_weights(fit)
    if x is None:
        with np.errstate(divide="ignore"):
            return 1 / precision
    used = precision[precision > 0]
    if used.min() == used.max():
        return float(1 / used[0])
    raise ValueError(
        "The rows of this fit were not equally noisy, so say how noisy the new ones are: "
        "pass their weights or sigma to prediction_band."
    )
