"""Judging a descent against the bowl that it runs down, F(θ) = floor + ½‖R(θ − bottom)‖².

A small gradient proves nothing in a long, flat valley. But refusing collinear columns takes a
factorisation of X in any case, and that gives the shape of the whole bowl. Gradient descent is
judged against it, and takes its default rate from the curvature. Its steps come from the rows.
"""

import math
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from lsqlearn.core.types import EPS, Flags, Floats
from lsqlearn.core.vectors import norm
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.rank import Factorisation
from lsqlearn.linalg.scaling import Response

# A run to the minimum ends with this relative error in θ as a whole, and the second in each
# parameter by itself.
TOLERANCE, EACH_PARAMETER = 1e-9, 1e-6

# No converged run is further than this many standard errors from least squares. Data without
# noise has none, so a run that is not expected to be exact is then held to a loose tolerance.
STANDARD_ERRORS, LOOSE_TOLERANCE = 0.25, 1e-6

# Noise that moves θ by a smaller share than this is the rounding of exact data.
NO_NOISE = 1e-14

# A fit that leaves less than this share of the squares has its cost added up row by row.
NEARLY_EXACT = 0.01


@dataclass(eq=False)
class Bowl:
    """In the parameters that the descent works with. Methods take a θ in each row.

    standardiser, size
        The matrix that turns a change of θ into standard parameters, and the size that such a
        change is compared with.
    steepest, flattest
        L and μ, the largest and smallest eigenvalues of the Hessian RᵀR.
    """

    R: Floats
    bottom: Floats
    floor: float
    standardiser: Floats
    size: float
    steepest: float
    flattest: float

    def excess(self, thetas: Floats) -> Floats:
        """F(θ) − floor"""
        return np.square((thetas - self.bottom) @ self.R.T).sum(axis=-1) / 2

    def error(self, thetas: Floats) -> Floats:
        """The relative distance from the bottom, which no units or origins affect."""
        return np.sqrt(np.square(self.standard(thetas - self.bottom)).sum(axis=-1)) / self.size

    def standard(self, thetas: Floats) -> Floats:
        return thetas @ self.standardiser.T

    def packed(self) -> Floats:
        """The rows of R, those that give the error, and the bottom, as one array for a kernel."""
        return np.ascontiguousarray(
            np.concatenate([self.R, self.standardiser / self.size, self.bottom[None]])
        )


def measure_bowl(
    X: Floats, y: Floats, design: Design, factors: Factorisation, standard: bool
) -> Bowl:
    """The bowl of ½‖Xθ − y‖², where X is the ``standard`` design or else the user's."""
    slopes = factors.theta[: len(design.spread)]
    spread = norm(y - np.add.reduce(y) / len(y) * design.intercept) / design.m**0.5
    size = max(norm(slopes), spread) or float(np.abs(y[0])) or 1.0
    R, bottom, standardiser = factors.triangle[:, :-1], factors.theta, np.eye(design.n)
    if not standard:
        standardiser = design.to_standard(standardiser)
        R, bottom = R @ standardiser, design.to_user(bottom)
    hessian = R.T @ R
    if not 1e-280 < hessian.max() < 1e280:
        raise ValueError("X is too large or too small to square. Leave standardise=True.")
    flattest, steepest = itemgetter(0, -1)(np.linalg.eigvalsh(hessian).tolist())
    whole = norm(y) ** 2 / 2
    floor = whole - norm(factors.triangle[:, -1].copy()) ** 2 / 2
    if floor < NEARLY_EXACT * whole:  # so that subtraction has lost digits
        floor = norm(X @ bottom - y) ** 2 / 2
    return Bowl(R, bottom, floor, standardiser, size, steepest, max(flattest, EPS * steepest))


@dataclass(eq=False)
class Goal:
    """Get the error within ``tolerance``, or the excess cost below ``excess``."""

    bowl: Bowl
    dof: int
    tolerance: float
    excess: float = 0.0

    def reached(self, thetas: Floats) -> Flags:
        close = self.bowl.error(thetas) <= self.tolerance
        return close | (self.bowl.excess(thetas) < self.excess)

    def distance(self, theta: Floats) -> str:
        error = float(self.bowl.error(theta))
        if error <= self.tolerance:
            return f"within a relative error of {self.tolerance:.2g} of least squares"
        if self.excess:
            standard_errors = math.sqrt(self.bowl.excess(theta) / self.bowl.floor * self.dof)
            return f"{standard_errors:.2g} standard errors from least squares"
        return f"a relative error of {error:.2g} from least squares"


def default_goal(bowl: Bowl, response: Response, exact: bool, shrinkage: float) -> Goal:
    """To reach the minimum if the run is ``exact``, and otherwise to be statistically as good.

    ``shrinkage`` is the share of the slowest error that an epoch removes. A step is lost in the
    rounding of θ once that share of the error is below it, so no goal asks for more.
    """
    design, dof = response.design, response.design.m - response.design.n
    finest, tolerance = 10 * EPS / shrinkage, TOLERANCE if exact else LOOSE_TOLERANCE
    if exact:
        params = response.to_user(bowl.standard(bowl.bottom))
        leeway = response.leeway(params, min(finest, TOLERANCE) * bowl.size) / bowl.size
        tolerance = min(tolerance, max(EACH_PARAMETER * leeway, finest))
    # Standard columns have length √m, so an error e costs at most ½mn(e·size)².
    excess = STANDARD_ERRORS**2 * bowl.floor / dof if dof else 0.0
    within_noise = math.sqrt(2 * excess / (design.m * design.n)) / bowl.size
    if within_noise < NO_NOISE:
        return Goal(bowl, dof, tolerance)
    return Goal(
        bowl,
        dof,
        min(tolerance, max(within_noise, min(finest, TOLERANCE))),
        0.0 if exact else excess,
    )
