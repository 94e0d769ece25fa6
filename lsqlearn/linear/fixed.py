"""Holding some parameters of a linear fit at given values, as a profile does."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import choice, finite, number
from lsqlearn.core.linear_data import LinearData, LinearModel
from lsqlearn.core.types import Flags
from lsqlearn.core.uncertainty import Uncertainty, estimated_noise
from lsqlearn.core.vectors import norm


def with_fixed(
    data: LinearData,
    fixed: Mapping[str, float],
    solve: Callable[[LinearData, Flags], Fit],
    method: str,
    settings: dict[str, Any],
) -> Fit:
    """Take the fixed parameters' part out of y, and fit what is left by the other columns.

    ``solve`` is given that smaller problem, and told which parameters are free.
    """
    params = np.zeros(data.n)
    for name, value in fixed.items():
        params[data.names.index(choice(name, "a name in fixed", data.names))] = number(value, name)
    free, width = np.array([name not in fixed for name in data.names]), data.X.shape[1]
    y, places = data.y - data.model.apply(data.X, params), free.nonzero()[0]
    fields: dict[str, Any]
    if len(places):
        slopes = places[:-1] if places[-1] == width else places
        if len(slopes) == 0:  # the intercept alone is free
            X, labels = np.ones((data.m, 1)), data.names[-1:]
        else:
            X = data.X.take(slopes, axis=1) if type(data.X) is np.ndarray else data.X[:, slopes]
            labels = tuple(data.names[j] for j in slopes.tolist())
        model = LinearModel(X, len(labels) < len(places), labels)
        fit = solve(LinearData(X, finite(y, "y"), data.weights, None, model, y, data.weights), free)
        names = "residuals", "cost", "converged", "reason", "inliers", "scale", "robust_weights"
        params[free], fields = fit.params, {name: getattr(fit, name) for name in names}
        fields["likelihood"] = fit.likelihood
        fields["uncertainty"] = lambda: fit.uncertainty and fit.uncertainty.among(places, data.n)
    else:
        length = norm(y if data.weights is None else np.sqrt(data.weights) * y)
        exact = Uncertainty(np.zeros((data.n, 0)), estimated_noise(length, data.m), data.m)
        fields = {"residuals": -y, "cost": length * length / 2, "uncertainty": exact}
        fields |= {"converged": True, "reason": "Nothing is free."}
    history = History.of_one(params, fields["cost"])
    settings = settings | {"fixed": dict(fixed)}
    return data.fit(params, method=method, settings=settings, history=history, **fields)
