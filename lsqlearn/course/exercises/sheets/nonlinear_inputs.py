"""Problems on which sheets 09 to 11 try a learner's nonlinear solvers."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from lsqlearn.core.types import Floats

Function = Callable[[Floats], Floats]


def saturating_problem(rng: Generator, size: int) -> tuple[Function, Function, Floats]:
    """Residuals, their Jacobian and a start from which a full Gauss-Newton step raises the cost.

    The model cannot overflow, however wild a learner's step.
    """
    x = np.arange(1.0, [4, 5, 9, 20][size - 1])

    def residuals(theta: Floats) -> Floats:
        return theta[0] * np.arctan(theta[1] * x) - y

    def jacobian(theta: Floats) -> Floats:
        return np.column_stack([np.arctan(theta[1] * x), theta[0] * x / (1 + (theta[1] * x) ** 2)])

    while True:
        y = np.round(rng.uniform(3, 6) * np.arctan(0.4 * x) + rng.normal(0, 0.3, len(x)), 1)
        start = rng.integers(1, 5, 2).astype(float)
        r = residuals(start)
        after = residuals(start - np.linalg.lstsq(jacobian(start), r)[0])
        if after @ after > r @ r:
            break
    residuals.__doc__ = f"r(θ) = θ[0]·arctan(θ[1]·x) − y, with x = 1, 2, … and y = {y.tolist()}"
    jacobian.__doc__ = "the Jacobian of r"
    return residuals, jacobian, start


def described(function: Function, description: str) -> Function:
    """`check` shows a function among the inputs by its docstring."""
    function.__doc__ = description
    return function


def scalar_problem(
    formula: str, residual: Function, slope: Function, start: float
) -> tuple[Function, Function, Floats]:
    """One residual of one parameter, as residuals, a Jacobian and a start."""
    jacobian = described(lambda theta: slope(theta)[:, None], "the Jacobian of r")
    return described(residual, f"r(θ) = {formula}"), jacobian, np.array([start])


def problem_with_gain(
    gain: float, step: float, ceiling: float = np.inf
) -> tuple[Function, Function, Floats]:
    """A first step of this length has this gain ratio."""
    predicted = 8 - step
    bend = np.sqrt(64 - gain * (64 - predicted**2)) - predicted
    formula = f"8 − θ + {bend:.6g}·(θ/{step:g})²"
    return scalar_problem(
        formula if ceiling == np.inf else f"min({formula}, {ceiling:g})",
        lambda theta: np.minimum(8 - theta + bend * (theta / step) ** 2, ceiling),
        lambda theta: 2 * bend * theta / step**2 - 1,
        0.0,
    )


def is_settled(residuals: Function, jacobian: Function, theta: Floats) -> bool:
    """Whether θ is so near the minimum that rounding might decide a gain ratio."""
    return bool(np.linalg.norm(jacobian(theta).T @ residuals(theta)) < 1e-4)
