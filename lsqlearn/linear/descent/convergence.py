"""Judging a descent against the bowl that it runs down, F(θ) = floor + ½‖R(θ − bottom)‖².

A small gradient proves nothing in a long, flat valley. But refusing collinear columns takes a
factorisation of X in any case, and that gives the shape of the whole bowl. Gradient descent is
judged against it, and takes its default rate from the curvature. Its steps come from the rows.
"""

import math

import numpy as np

from lsqlearn.core.record import Record
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import norm
from lsqlearn.linalg.rank import Factorisation
from lsqlearn.linalg.scaling import Response
from lsqlearn.linear.descent.epochs import gauge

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


class Bowl(Record):
    """In the parameters that the descent works with.

    table
        The rows of R, then those that turn a change of θ into its error, and last the bottom. The
        error is the relative change of the standard parameters, which no units or origins affect.
    params, size
        The bottom in the user's units, and the size that errors are relative to.
    steepest, flattest, trace
        L and μ, the largest and smallest eigenvalues of the Hessian RᵀR, and the sum of them all.
    """

    table: Floats
    params: Floats
    floor: float
    size: float
    steepest: float
    flattest: float
    trace: float

    def gauge(self, theta: Floats) -> tuple[float, float]:
        """F(θ) − floor, and the error of θ."""
        return gauge(self.table, theta, np.empty(len(theta)))


def measure_bowl(X: Floats, response: Response, factors: Factorisation, standard: bool) -> Bowl:
    """The bowl of ½‖Xθ − y‖², where X is the ``standard`` design or else the user's."""
    design, y, n = response.design, response.y, len(factors.theta)
    whole = spread = norm(y)
    if design.intercept and not standard:
        spread = norm(y - y.mean())
    size = max(norm(factors.theta[: len(design.spread)]), spread / len(y) ** 0.5)
    size = size or abs(float(y[0])) or 1.0
    table = np.zeros((2 * n + 1, n))
    R, standardiser, bottom = table[:n], table[n:-1], table[-1]
    R[:], bottom[:] = factors.triangle[:, :-1], factors.theta
    standardiser.ravel()[:: n + 1] = 1 / size
    if not standard:
        change = design.to_standard(np.eye(n))
        R[:], bottom[:], standardiser[:] = R @ change, design.to_user(bottom), change / size
    if not 1e-140 < norm(R.ravel()) < 1e140:
        raise ValueError("X is too large or too small to square. Leave standardise=True.")
    curvatures = np.linalg.eigvalsh(R.T.dot(R)).tolist()
    floor = (whole**2 - norm(factors.triangle[:, -1].copy()) ** 2) / 2
    if floor < NEARLY_EXACT * whole**2 / 2:  # so that subtraction has lost digits
        floor = norm(X @ bottom - y) ** 2 / 2
    flattest, params = max(curvatures[0], EPS * curvatures[-1]), response.to_user(factors.theta)
    return Bowl(table, params, floor, size, curvatures[-1], flattest, sum(curvatures))


class Goal(Record):
    """Get the error within ``tolerance``, or the excess cost below ``excess``."""

    bowl: Bowl
    dof: int
    tolerance: float
    excess: float = 0.0

    def distance(self, excess: float, error: float) -> str:
        if error <= self.tolerance:
            return f"within a relative error of {self.tolerance:.2g} of least squares"
        if self.excess:
            standard_errors = math.sqrt(excess / self.bowl.floor * self.dof)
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
        leeway = response.leeway(bowl.params, min(finest, TOLERANCE) * bowl.size) / bowl.size
        tolerance = min(tolerance, max(EACH_PARAMETER * leeway, finest))
    # Standard columns have length √m, so an error e costs at most ½mn(e·size)².
    excess = STANDARD_ERRORS**2 * bowl.floor / dof if dof else 0.0
    within_noise = math.sqrt(2 * excess / (design.m * design.n)) / bowl.size
    if within_noise < NO_NOISE:
        return Goal(bowl, dof, tolerance)
    tolerance = min(tolerance, max(within_noise, min(finest, TOLERANCE)))
    return Goal(bowl, dof, tolerance, 0.0 if exact else excess)
