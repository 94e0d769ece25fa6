"""Levenberg-Marquardt: Gauss-Newton with a penalty on long steps, (JᵀJ + μD²)p = −Jᵀr.

A large μ gives a short step down the gradient, and a small one the Gauss-Newton step. The gain
ratio, of the decrease found to the decrease predicted, says which way to move μ. The iteration
divides the columns of J by D before it comes here, so that here D = I.
"""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.nonlinear.dispatch import dense_or_sparse
from lsqlearn.nonlinear.linearisation import damped_solve, damped_solve_again


@dense_or_sparse
def lm_step(J: Floats, r: Floats, mu: float) -> Floats:
    """The p that minimises ‖r + Jp‖² + μ‖p‖²."""
    return damped_solve(J, r, np.full(J.shape[1], math.sqrt(mu)))


@kernel(allocates=False)
def next_mu(mu: float, gain: float, failures: int) -> float:
    """Nielsen's rule. ``failures`` counts the steps just rejected in a row, this one included."""
    if failures > 0:
        return mu * 2.0 ** min(failures, 8.0)
    surplus = 2 * gain - 1
    return max(mu * max(0.1, 1 - surplus * surplus * surplus), 1e-40)


@dense_or_sparse
def geodesic_correction(J: Floats, r: Floats, mu: float, g: Floats) -> None:
    """What to add to a step p, so that it bends with a curved valley instead of leaving it.

    The trial showed what the linear model missed: e = r(θ + p) − r − Jp. This turns g = Jᵀe into
    the damped step that cancels e, which is half of Transtrum and Sethna's acceleration.
    """
    damped_solve_again(J, r, np.full(len(g), math.sqrt(mu)), g)


@kernel(allocates=False)
def next_stretch(slope: float, curvature: float, gain: float) -> float:
    """How much to lengthen the next step, near the minimum.

    There the steps fall short, or overshoot, by a steady factor, since JᵀJ is not the whole
    Hessian. The last step's gain measured that factor, as the ratio of the two curvatures along it.
    """
    true_curvature = -2 * slope - gain * (-2 * slope - curvature)
    return min(max(curvature / true_curvature, 0.7), 1.4) if true_curvature > 0 else 1.0
