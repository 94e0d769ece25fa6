"""Least squares subject to bounds, and to equations Cθ = d.

The rows are first reduced to a triangle. Bounds alone then go to active_set.py, and equations,
with or without bounds, to equations.py.
"""

from functools import partial
from operator import le
from typing import Any

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.bounds import listed
from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.core.vectors import largest, norm, row_lengths
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.householder import householder_fold
from lsqlearn.linalg.lapack import NARROW, thin_svd
from lsqlearn.linalg.rank import collinearity_error, column_rounding
from lsqlearn.linalg.scaling import refuse_overflow, standard_design
from lsqlearn.linalg.triangular import inverse_of_triangle
from lsqlearn.linear.direct.active_set import within_bounds
from lsqlearn.linear.direct.equations import (
    Equations,
    Solutions,
    eliminated,
    within_bounds_and_equations,
)
from lsqlearn.linear.direct.solve import standard_factors, uncertainty

MOST_DENSE_ENTRIES = 2**28  # 2 GB

# The best θ if there were no bounds, and the root of its covariance.
Minimum = tuple[Floats, Floats]


def involves_last(limits: Floats, equations: Equations | None) -> bool:
    """Whether the last parameter is constrained. If it is the intercept, X cannot be centred."""
    bounded = limits[0, -1] > -np.inf or limits[1, -1] < np.inf
    return bool(bounded or equations is not None and np.count_nonzero(equations.C[:, -1]))


def constrained_fit(data: LinearData, limits: Floats, equations: Equations | None) -> Fit:
    design, rows, free = _reduced(data, centred=not involves_last(limits, equations))
    if equations is not None:
        equations = Equations(equations.C / design.units, equations.d)
        start, N, others = solutions = _solutions(equations)
        if free is not None and 0 < len(others) <= NARROW:  # the rank is not in doubt
            free = _by_reflections(rows, start, N)
        else:
            free = _by_svd(design, rows, solutions, data.names, np.isinf(limits).all())
    theta, root = free or (np.zeros(design.n), None)
    (lower, upper), params, converged = limits.tolist(), design.to_user(theta), True
    if root is None or not all(map(le, lower + params.tolist(), params.tolist() + upper)):
        A, b, standard = rows[:, :-1], rows[:, -1].copy(), limits * design.units
        if equations is None:
            theta = within_bounds(A.T.copy(), b, standard)
        else:
            theta, converged = within_bounds_and_equations(A, b, standard, equations, theta)
            converged = converged and equations.hold_at(theta, norm(theta))
        params = design.to_user(theta)
        for side, j in zip(*(theta == standard).nonzero(), strict=True):
            params[j] = limits[side, j]  # exactly, whatever the units did to it

    refuse_overflow(params)
    residuals = design.times(theta)
    residuals -= data.y
    held = [j for j, value in enumerate(params.tolist()) if value in (lower[j], upper[j])]
    length, reason, rank = design.length(residuals), "Solved under constraints.", None
    if not converged:
        reason = "The bounds and the equations could not both be met to rounding error."
    if held:
        reason += f" On a bound: {listed([data.names[j] for j in held])}."
    if root is None:
        reason += " X has too low a rank for standard errors, and other parameters may fit as well."
        if (rank := data.n - len(held)) and equations is not None:
            rest = Equations(np.delete(equations.C, held, axis=1), equations.d)
            rank = len(eliminated(rest).others)
        rank = min(rank, data.m)
    cost = length * length / 2
    return data.fit(
        params, residuals, cost=cost, converged=converged, reason=reason, method="ols",
        history=History.of_one(params, cost),
        likelihood=None if rank is None else Likelihood(rank=rank),
        uncertainty=None if root is None else partial(_uncertainty, design, root, length),
    )  # fmt: skip


def _reduced(data: LinearData, centred: bool) -> tuple[Design, Floats, Minimum | None]:
    """The design, at most n rows [A b] with the same minimum, and that if it is unique."""
    X, intercept = data.X, data.intercept and centred
    if not isinstance(X, np.ndarray):
        if data.m * data.n > MOST_DENSE_ENTRIES:
            raise ValueError(
                f"Constraints need X dense, and at {X.shape} it is too large for that."
            )
        X = X.toarray()
    if data.intercept and not centred:
        X = data.model.with_ones(X)
    if len(X) < X.shape[1] + intercept:
        design = standard_design(X, data.weights, intercept)
        return design, design.weighted_rows(data.y, slice(None)), None
    design, factors = standard_factors(X, data.y, data.weights, intercept)
    return design, factors.triangle, (factors.theta, factors.root) if factors.null is None else None


def _uncertainty(design: Design, root: Floats, length: float) -> Uncertainty:
    """That of the fit without its bounds, which say nothing of how well the data fix θ."""
    return uncertainty(design, design.to_user(root), length)


def _solutions(equations: Equations) -> Solutions:
    start, _, others = solutions = eliminated(equations)
    redundant = len(others) + len(equations.d) > len(start)
    if redundant and not equations.hold_at(start, norm(start)):
        raise ValueError("The equations in equals contradict each other, or the fixed values.")
    return solutions


def _by_reflections(rows: Floats, start: Floats, N: Floats) -> Minimum:
    """The best θ = start + Nz."""
    A, b, k = rows[:, :-1], rows[:, -1], N.shape[1]
    columns, triangle = np.empty((k + 1, len(b))), np.zeros((k, k + 1))
    columns[:-1], columns[-1] = A.dot(N).T, b - A.dot(start)
    householder_fold(triangle, columns)
    root = N.dot(inverse_of_triangle(triangle))
    return start + root.dot(triangle[:, -1]), root


def _by_svd(
    design: Design, rows: Floats, solutions: Solutions, names: Any, must_be_unique: Any
) -> Minimum | None:
    """The same, or None if it is not unique."""
    (start, N, others), A, b = solutions, rows[:, :-1], rows[:, -1]
    if len(others) == 0:
        return start, N
    reduced = A @ N
    if len(others) > len(A):
        if not must_be_unique:
            return None
        reduced = np.vstack([reduced, np.zeros((len(others) - len(A), len(others)))])
    U, singular, Vt = thin_svd(reduced)
    # A column of zeros is rounded like the rest, since an equation may determine its parameter.
    lengths = row_lengths(A.T)
    lengths[lengths == 0] = largest(lengths)
    directions, rounding = N @ Vt.T, column_rounding(design, lengths)
    if (lost := singular <= 4 * row_lengths(directions.T * rounding)).any():
        if not must_be_unique:
            return None
        null = directions[:, lost]
        null = design.to_user(np.where(np.abs(null) > 1e-8, null, 0.0))
        raise collinearity_error(null, names, design.intercept)
    root = directions / singular
    z = root[others] @ ((b - A @ start) @ U)
    return start + N @ z, root
