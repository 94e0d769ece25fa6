"""Refits to data that differ from those already fitted only by fresh noise, as resamples do.

Each answer lies within a few standard errors of the known one, where plain Gauss-Newton converges
fast. One shared Jacobian gives every first step, and two or three more steps finish. A refit whose
steps do not shrink quickly is left for the full iteration.
"""

import math

import numpy as np

from lsqlearn.autodiff.tape import Tape, tape_jacobian, tape_values
from lsqlearn.core.kernel import kernel
from lsqlearn.core.threads import map_on_threads
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import dot, norm, row_lengths
from lsqlearn.linalg.triangular import back_substitute, cholesky, forward_substitute
from lsqlearn.nonlinear.objective import weigh
from lsqlearn.nonlinear.run import LONGEST_COMPILED_RUN, seconds_per_iteration

# The last step is under this many standard errors, and under SHRINK of the one before. What is
# then left is far below the scatter of a quantile of resamples.
LAST_STEP, SHRINK, MOST_STEPS = 0.02, 0.5, 12
# A column must keep this share of its square, beside the earlier ones, for JᵀJ to be trusted.
LEAST_PIVOT = 1e-9
MOST_IN_A_BLOCK = 500


def nearby_minima(
    tape: Tape, theta: Floats, Y: Floats, root_weights: Floats, bounds: Floats
) -> Floats:
    """The parameters for each row of Y, from a known answer θ. NaN where it did not go smoothly."""
    n, m = len(theta), Y.shape[1]
    rows = np.empty((n + 1, m))
    tape.values(theta, rows[n])
    tape.jacobian(theta, rows[:n])
    weigh(rows, root_weights)
    lengths = row_lengths(rows[:n])
    longest = MOST_STEPS * seconds_per_iteration(tape, m, n)
    size = min(int(LONGEST_COMPILED_RUN / longest), MOST_IN_A_BLOCK)
    if not (size and np.isfinite(rows).all() and lengths.all()):
        return np.full((len(Y), n), np.nan)
    inverse = np.linalg.pinv(rows[:n] / lengths[:, None]) / lengths
    weighted = inverse * root_weights[:, None] if len(root_weights) else inverse
    params = Y @ weighted + (theta - rows[n] @ inverse)

    def work(first: int) -> None:
        part = slice(first, first + size)
        _finish(tape.for_a_thread(), Y[part], root_weights, bounds, params[part])

    map_on_threads(work, range(0, len(Y), size))
    return params


@kernel
def _finish(
    code: tuple[Ints, Ints, Floats], Y: Floats, root_weights: Floats, bounds: Floats, params: Floats
) -> None:
    value_code, jacobian_code, memory = code
    m, n = Y.shape[1], params.shape[1]
    rows, A, R, step = np.empty((n + 1, m)), np.empty((n, n)), np.empty((n, n)), np.empty(n)
    J, r, used = rows[:n], rows[n], m
    for i in range(len(root_weights)):
        used -= root_weights[i] == 0.0
    for k in range(len(Y)):
        theta, y, last, done = params[k], Y[k], math.sqrt(n), False
        for _ in range(MOST_STEPS):
            tape_values(value_code, memory, theta, r)
            tape_jacobian(value_code, jacobian_code, memory, theta, J)
            for i in range(m):
                r[i] = y[i] - r[i]
            weigh(rows, root_weights)
            for j in range(n):
                step[j] = dot(J[j], r)
                for other in range(j, n):
                    A[j, other] = dot(J[j], J[other])
            sound = cholesky(A, R)
            forward_substitute(R, step)
            length = norm(step) / norm(r) * math.sqrt(used)  # in standard errors
            back_substitute(R, step)
            for j in range(n):
                theta[j] += step[j]
                sound &= R[j, j] * R[j, j] > LEAST_PIVOT * A[j, j]
                sound &= bounds[0, j] < theta[j] < bounds[1, j]
            if not (sound and length < SHRINK * last):
                break
            last, done = length, length < LAST_STEP
            if done:
                break
        for j in range(n):
            theta[j] = theta[j] if done else math.nan
