"""Checking that conjugate gradients has reached the answer, with no factorisation to lean on.

A small gradient g says little along a direction that A flattens: the error of θ may be ‖g‖/σ²,
where σ is the least singular value. So two things are measured.

σ comes from a problem whose answer is known, Aθ = 0, started at a random θ. If θ comes back to
zero, every direction can be resolved. If Aθ vanishes and θ does not, θ names collinear columns.
(A dense X with few columns is quicker to factorise, and then that is done instead.)

g is taken afresh in doubled precision, since the iteration's own is mostly rounding by the end.
While the bound is too large, the iteration goes on, solving for the error itself.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from types import SimpleNamespace

import numpy as np

from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import largest, norm
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.rank import collinearity_error, column_rounding
from lsqlearn.linalg.scaling import Response
from lsqlearn.linear.cg.cgls import TIGHTEST, Preconditioner, ScaledMatrix, State, cgls
from lsqlearn.linear.direct.refinement import gradient_terms, standard_gradient

# A random θ has less than this of a given direction about once in a million times.
NEGLIGIBLE = 1e-6

# A converged parameter is right to this share of itself or, if it is next to nothing beside the
# others, to the second share of them.
ACCURACY, FINEST = 1e-8, 1e-14

MOST_CORRECTIONS = 8


def least_stretch(
    A: ScaledMatrix, names: Sequence[str], precondition: Preconditioner, limit: int
) -> float:
    """Estimate the smallest singular value of A, and refuse collinear columns.

    Returns 0 if the limit on iterations came first.
    """
    design, least = A.design, np.inf
    rounding = column_rounding(design, np.ones(design.n))
    start = np.random.default_rng(0).normal(size=design.n)
    if rounding.max() >= 1:  # a column that is all rounding
        start = 1.0 * (rounding == rounding.max())
    with Progress("checking the rank") as progress, np.errstate(all="ignore"):
        for k, (theta, r, _) in enumerate(islice(_towards_zero(A, start, precondition), limit)):
            progress.update(k)
            size, stretched = largest(theta), norm(r)
            if size <= NEGLIGIBLE:  # what is left of θ is rich in the flattest directions
                return min(least, norm(A.times(theta)) / norm(theta)) if size else least
            if stretched <= norm(rounding * theta):
                noise = np.clip(10 * stretched / size, NEGLIGIBLE, 0.5)
                null = _in_user_units(design, theta / size, noise)
                raise collinearity_error(null[:, None], names, design.intercept)
            least = min(least, stretched / norm(theta))
    return 0.0


def corrected(
    A: ScaledMatrix,
    y: Floats,
    response: Response,
    params: Floats,
    sigma: float,
    precondition: Preconditioner,
    limit: int,
    tolerance: float | None,
) -> tuple[Floats, Floats, Floats, int, bool]:
    """Bound the error of ``params``, and spend up to ``limit`` iterations on making that small.

    Returns the parameters, their residuals and gradient, the iterations spent, and whether the
    bound is now small enough. The square root of the caller's ``tolerance``, if there is one, is
    the relative error that will do.
    """
    design, zeros, total = A.design, np.zeros(A.design.m), A.design.total
    y_size = norm(A.row_scale * response.y)
    spent, previous, unit = 0, np.inf, response.unit
    residuals = np.empty(design.m)
    low = np.zeros(design.n)  # what rounding has dropped from params
    with Progress("checking the answer") as progress, np.errstate(all="ignore"):
        for _ in range(MOST_CORRECTIONS):
            size = max(norm(response.to_standard(params)), y_size)
            leeway = min(response.leeway(params, 0.0), size)
            allowed = max(ACCURACY * leeway, FINEST * size, (tolerance or 0.0) ** 0.5 * size)
            theta = np.array([params, low])
            terms = gradient_terms(design.X, y, design.weights, theta, 1 / unit, residuals)
            standard_gradient(terms, design.centre, design.spread, gradient := np.empty(design.n))
            gradient /= total
            if norm(gradient) <= allowed * sigma * sigma:
                return params, residuals, gradient, spent, True
            # With g added to each of its gradients, and y = 0, `cgls` solves AᵀA δ = −g.
            tilted = SimpleNamespace(
                times=A.times, transposed_times=lambda r, g=gradient: A.transposed_times(r) + g
            )
            for k, now in enumerate(cgls(tilted, zeros, np.zeros(design.n), precondition)):
                delta, r, gradient = now
                progress.update(spent + k)
                slope, rounding = norm(gradient), TIGHTEST * norm(r)
                accurate = slope + rounding <= allowed * sigma * sigma
                if accurate or slope <= rounding or spent + k >= limit:
                    break
            step = low + design.to_user(delta * unit)
            params, low, spent = params + step, step - ((params + step) - params), spent + k
            if accurate or spent >= limit or not slope + rounding < previous / 2:
                break
            previous = slope + rounding
        residuals += r / A.row_scale * unit
    return params, residuals, gradient, spent, accurate


def _towards_zero(A: ScaledMatrix, theta: Floats, precondition: Preconditioner) -> Iterator[State]:
    """Restarts when the iteration stalls, since its updated r has then drifted from Aθ."""
    while True:
        for k, now in enumerate(cgls(A, np.zeros(A.design.m), theta, precondition)):
            theta, r, gradient = now
            yield now
            if k and largest(gradient) <= TIGHTEST * norm(r):
                break


def _in_user_units(design: Design, theta: Floats, noise: float) -> Floats:
    """A null vector, without the entries that are only noise."""
    null = design.to_user(np.where(np.abs(theta) > noise, theta, 0.0))
    if design.intercept and abs(null[-1]) < noise * (np.abs(design.centre) @ np.abs(null[:-1])):
        null[-1] = 0.0
    return null
