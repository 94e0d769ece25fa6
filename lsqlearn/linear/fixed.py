"""Holding some parameters of a linear fit at given values, as a profile does."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import choice, number
from lsqlearn.core.linear_data import LinearData, linear_data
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
    free = np.array([name not in fixed for name in data.names])
    y, slopes = data.y - data.model.apply(data.X, params), np.flatnonzero(free[: data.X.shape[1]])
    fields: dict[str, Any]
    if free.any():
        X = data.X[:, slopes] if len(slopes) else np.ones(data.m)  # the intercept alone is free
        intercept = bool(len(slopes) and data.intercept and free[-1])
        rest = linear_data(X, y, data.weights, intercept, sparse=True)
        labels = tuple(data.names[j] for j in slopes) or data.names[-1:]
        fit = solve(replace(rest, model=replace(rest.model, labels=labels)), free)
        names = "residuals", "cost", "converged", "reason", "inliers", "scale", "robust_weights"
        params[free], fields = fit.params, {name: getattr(fit, name) for name in names}
        fields["likelihood"] = fit.likelihood
        fields["uncertainty"] = lambda: fit.uncertainty and _widened(fit.uncertainty, free)
    else:
        length = norm(y if data.weights is None else np.sqrt(data.weights) * y)
        exact = Uncertainty(np.zeros((data.n, 0)), estimated_noise(length, data.m), data.m)
        fields = {"residuals": -y, "cost": length * length / 2, "uncertainty": exact}
        fields |= {"converged": True, "reason": "Nothing is free."}
    history = History(params=[params], cost=[fields["cost"]])
    settings = settings | {"fixed": dict(fixed)}
    return data.fit(params, method=method, settings=settings, history=history, **fields)


def _widened(uncertainty: Uncertainty, free: Flags) -> Uncertainty:
    spread, null, dof = np.eye(len(free))[:, free], uncertainty.null, uncertainty.param_dof
    return replace(
        uncertainty,
        root=spread @ uncertainty.root,
        null=None if null is None else spread @ null,
        param_dof=None if dof is None else np.where(free, spread @ dof, uncertainty.dof),
    )
