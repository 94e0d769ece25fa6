"""Least squares subject to bounds, and to equations Cθ = d.

The rows are first reduced to a triangle. Equations alone leave θ = θ₀ + Nz, where N spans the
null space of C, and z is an ordinary fit. Bounds go to the active-set method. With both, the
equations join it as heavy rows, whose targets are shifted until they hold exactly: the method of
multipliers.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import finite, flat, in_order
from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.uncertainty import Uncertainty, estimated_noise
from lsqlearn.core.vectors import norm
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.lapack import thin_svd
from lsqlearn.linalg.rank import MOST_NAMES, collinearity_error, column_rounding
from lsqlearn.linalg.scaling import refuse_overflow, standard_design
from lsqlearn.linalg.triangular import inverse_of_triangle
from lsqlearn.linear.direct.active_set import within_bounds
from lsqlearn.linear.direct.qr import triangle_of
from lsqlearn.linear.direct.solve import factorise

# Equations hold if they are off by less than this share of their terms.
HOLDS = 1e-9
# How much heavier than the data the equations are made, and how often their targets are shifted.
WEIGHTS, SHIFTS = (1e3, 1e5, 1e7, 1e9, 1e11), 5
MOST_DENSE_ENTRIES = 2**28  # 2 GB


class Equations(NamedTuple):
    """Cθ = d."""

    C: Floats
    d: Floats

    def hold_at(self, theta: Floats, share: float = HOLDS, size: float = 0.0) -> bool:
        """``size`` is that of θ in general, whose rounding may leave a zero not quite zero."""
        sizes = np.abs(self.C)
        least = sizes.min(axis=1, where=sizes > 0, initial=np.inf)
        floor = 100 * EPS * size * np.where(sizes.any(axis=1), least, 0.0)
        terms = sizes @ np.abs(theta) + np.abs(self.d)
        return bool((np.abs(self.C @ theta - self.d) <= share * terms + floor).all())


def checked_equations(equals: Any, names: tuple[str, ...]) -> Equations:
    if not isinstance(equals, tuple | list) or len(equals) != 2:
        raise ValueError("equals must be a pair (C, d), which asks that C @ params == d.")
    C, d = equals
    if hasattr(C, "keys") and set(C.keys()) <= set(names):  # the other columns are zero
        C = {name: C[name] if name in C else 0.0 for name in names}  # noqa: SIM401
    C = np.atleast_2d(finite(in_order(C, names, "C"), "C"))
    d = flat(finite(d, "d"), "d")
    if C.ndim != 2 or C.shape[1] != len(names):
        raise ValueError(
            f"In equals, C has shape {C.shape}, but needs a column for each of the {len(names)} "
            f"parameters: {_listed(names)}."
        )
    if len(d) not in (1, len(C)):
        raise ValueError(f"In equals, C has {len(C)} rows, but d has length {len(d)}.")
    return Equations(C.copy(), np.broadcast_to(d, len(C)).copy())


def involves_last(limits: Floats, equations: Equations | None) -> bool:
    """Whether the last parameter is constrained. If it is the intercept, X cannot be centred."""
    bounded = limits[0, -1] > -np.inf or limits[1, -1] < np.inf
    return bool(bounded or equations is not None and equations.C[:, -1].any())


def constrained_fit(data: LinearData, limits: Floats, equations: Equations | None) -> Fit:
    design = _design(data, centred=not involves_last(limits, equations))
    A, b, root = _reduced(design, data.y)
    units = design.units
    standard_limits, converged = limits * units, True
    if equations is None:
        theta = within_bounds(np.ascontiguousarray(A.T), b, standard_limits)
    else:
        equations = _normalised(Equations(equations.C / units, equations.d))
        theta, root = _on_equations(design, A, b, equations, data.names, np.isinf(limits).all())
        if root is None or ((theta < standard_limits[0]) | (theta > standard_limits[1])).any():
            theta, converged = _by_multipliers(A, b, standard_limits, equations)
        converged = converged and equations.hold_at(
            theta, size=max(norm(theta), norm(b) / (norm(A.ravel()) or 1.0))
        )

    at_bound = theta == standard_limits
    params = design.to_user(theta)
    np.copyto(params, limits[0], where=at_bound[0])
    np.copyto(params, limits[1], where=at_bound[1])
    refuse_overflow(params)
    residuals = design.times(theta) - data.y
    length, held = design.length(residuals), at_bound[0] | at_bound[1]
    reason, rank = "Solved under constraints.", None
    if not converged:
        reason = "The equations could not be met to rounding error. Make X's columns alike in size."
    if names := [data.names[j] for j in held.nonzero()[0].tolist()]:
        reason += f" On a bound: {_listed(names)}."
    if root is None:
        reason += " X has too low a rank for standard errors, and other parameters may fit as well."
        tied = (
            0 if equations is None or held.all() else np.linalg.matrix_rank(equations.C[:, ~held])
        )
        rank = min(int((~held).sum() - tied), data.m)
    cost = length * length / 2
    return data.fit(
        params, residuals, cost=cost, converged=converged, reason=reason, method="ols",
        history=History(params=params[None].copy(), cost=[cost]), likelihood=Likelihood(rank=rank),
        uncertainty=None if root is None else partial(_uncertainty, design, root, length),
    )  # fmt: skip


def _design(data: LinearData, centred: bool) -> Design:
    X = data.X
    if not isinstance(X, np.ndarray):
        if data.m * data.n > MOST_DENSE_ENTRIES:
            raise ValueError(
                f"Constraints need X dense, and at {X.shape} it is too large for that."
            )
        X = X.toarray()
    if data.intercept and not centred:
        X = np.column_stack([X, np.ones(data.m)])
    return standard_design(X, data.weights, data.intercept and centred)


def _reduced(design: Design, y: Floats) -> tuple[Floats, Floats, Floats | None]:
    """A and b, with at most n rows and the same minimum, and A⁻¹ if the rank is full."""
    if design.m < design.n:
        rows = design.weighted_rows(y, slice(None))
        return rows[:, :-1], rows[:, -1].copy(), None
    factors = factorise(design, y)
    if factors.method == "normal":  # so well conditioned that inverting twice loses nothing
        A = inverse_of_triangle(factors.root)
        return A, A @ factors.theta, factors.root
    rows = triangle_of(design, y)
    return rows[:, :-1], rows[:, -1].copy(), factors.root if factors.null is None else None


def _uncertainty(design: Design, root: Floats, length: float) -> Uncertainty:
    """That of the fit without its bounds, which say nothing of how well the data fix θ."""
    dof = design.m - root.shape[1]
    root = design.to_user(np.ascontiguousarray(root)) / design.weight_unit**0.5
    return Uncertainty(root, estimated_noise(length, dof), dof)


def _normalised(equations: Equations) -> Equations:
    lengths = np.hypot.reduce(equations.C, axis=1, initial=0.0)
    lengths[lengths == 0] = 1.0
    return Equations(equations.C / lengths[:, None], equations.d / lengths)


def _solutions(equations: Equations) -> tuple[Floats, Floats]:
    """The shortest θ₀ that comes nearest to meeting them, and N."""
    U, singular, Vt = np.linalg.svd(equations.C)
    rank = int((singular > 100 * EPS * singular.max(initial=0.0)).sum())
    N = Vt[rank:].T
    N[np.abs(N).max(axis=1, initial=0.0) < 100 * EPS] = 0.0  # the equations fix that parameter
    return Vt[:rank].T @ (equations.d @ U[:, :rank] / singular[:rank]), N


def _on_equations(
    design: Design, A: Floats, b: Floats, equations: Equations, names: Any, must_be_unique: Any
) -> tuple[Floats, Floats | None]:
    """The minimum without bounds, and the root of its covariance, or None if it is not unique."""
    start, N = _solutions(equations)
    if not equations.hold_at(start, size=norm(start)):
        raise ValueError("The equations in equals contradict each other, or the fixed values.")
    if N.shape[1] == 0:
        return start, N
    padding = np.zeros((max(N.shape[1] - len(A), 0), N.shape[1]))
    if len(padding) and not must_be_unique:
        return start, None
    U, singular, Vt = thin_svd(np.vstack([A @ N, padding]))
    rounding = column_rounding(design, np.hypot.reduce(A, axis=0, initial=0.0))
    lost = singular <= 4 * np.linalg.norm(rounding[:, None] * (N @ Vt.T), axis=0)
    if lost.any() and must_be_unique:
        null = N @ Vt[lost].T
        null = design.to_user(np.ascontiguousarray(np.where(np.abs(null) > 1e-8, null, 0.0)))
        raise collinearity_error(null, names, design.intercept)
    if lost.any():
        return start, None
    root = N @ Vt.T / singular
    theta = start + root @ ((b - A @ start) @ U)
    return theta + _solutions(Equations(equations.C, equations.d - equations.C @ theta))[0], root


def _by_multipliers(
    A: Floats, b: Floats, limits: Floats, equations: Equations
) -> tuple[Floats, bool]:
    C, d = equations
    theta = within_bounds(np.ascontiguousarray(C.T), d, limits)
    if not equations.hold_at(theta, size=norm(theta)):
        raise ValueError("No parameters within the bounds meet the equations in equals.")
    size = float(np.hypot.reduce(A, axis=0, initial=0.0).max()) or 1.0
    typical, multipliers = norm(b) / size, np.zeros(len(d))
    for weight in size * np.array(WEIGHTS):
        columns = np.ascontiguousarray(np.vstack([weight * C, A]).T)
        for _ in range(SHIFTS):
            theta = within_bounds(columns, np.r_[weight * d + multipliers / weight, b], limits)
            if equations.hold_at(theta, 1e-14, typical):
                return theta, True
            multipliers += weight * weight * (d - C @ theta)
    return theta, equations.hold_at(theta, size=typical)


def _listed(names: Any) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more
