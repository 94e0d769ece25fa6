"""The linear model r + Jp about the current θ. No other part of the iteration looks inside J.

The steps need three things of it: the `damped_solve`, the `product` with a step, and the
`gradient`. These depend only on JᵀJ and Jᵀr, so [J, r] is first boiled down to n rows, [R, z].
Dividing column j by Dⱼ and z by ‖r‖ then gives [A, b], in which the cost is ½ and every number is
of order one. The steps are taken in these units: q = Dp/‖r‖.

What is marked `dense_only` has a counterpart for a sparse J, in the folder `sparse`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.borrowing import borrow
from lsqlearn.core.kernel import compilable, kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import add_multiple, copy_into, dot, fill, norm
from lsqlearn.linalg.householder import fold_rows, ridge_triangle, solve_triangle
from lsqlearn.linalg.triangular import back_substitute, cholesky, forward_substitute
from lsqlearn.nonlinear.dispatch import dense_only
from lsqlearn.nonlinear.objective import fill_jacobian, fill_residuals

# A change in r of this many times its rounding error is real beyond doubt.
FAR_ABOVE_ROUNDING = 1e4
# The changes with which a column is tested. A shorter one suits a weak effect, and a longer one
# a function that is less precise than float64.
TEST_CHANGES = (FAR_ABOVE_ROUNDING, -FAR_ABOVE_ROUNDING, 30.0, -30.0, 1e13, -1e13)
# D remembers that a column was longer, or a parameter that was losing its effect would be given
# ever wilder steps. It remembers no more than this factor, as a start can be 1e100 times off.
LONGEST_MEMORY = 1e4
# Up to this condition number, forming JᵀJ leaves ten digits in R. So many rows stay in the cache.
WELL_CONDITIONED, BLOCK = 1e3, 512


class Point(NamedTuple):
    """A θ with its residuals, of length ``size``, and its Jacobian compressed to [R, z].

    ``lengths`` are the norms of the columns, and ``error`` is their relative error. ``noise`` is
    the length of the rounding error in r, and is not finite if r or the Jacobian is not.
    """

    theta: Floats
    r: Floats
    size: float
    R: Floats
    lengths: Floats
    error: float
    noise: float


class Linearisation(NamedTuple):
    """The arrays that the iteration works in.

    J (n, m) is the latest Jacobian, transposed, and S is Newton's term. ``units`` is ‖r‖/D, which
    turns a step q into a move of θ. ``room`` (2, n) is the distance to the lower and upper
    ``bounds``. ``pressed`` (2, n) is the direction, if any, in which a bound stopped each
    parameter: on the way here, and in the move being tried. ``state`` holds the `RANK` of A, and
    whether J is still `CURRENT`, and not that of a step which was then rejected.

    ``moves``, ``thetas`` and ``residuals`` have a row for each place: `HERE`, and the `STRAIGHT`
    and `BENT` trials. ``triangles`` and ``lengths`` hold here's, and then the latest trial's.
    """

    J: Floats
    A: Floats
    b: Floats
    S: Floats
    D: Floats
    units: Floats
    bounds: Floats
    room: Floats
    pressed: Floats
    state: Floats
    scratch: Floats
    moves: Floats
    thetas: Floats
    residuals: Floats
    triangles: Floats
    lengths: Floats


RANK, CURRENT = range(2)
HERE, STRAIGHT, BENT, SPARE = range(4)


@dense_only
@kernel
def damped_solve(J: Floats, r: Floats, d: Floats) -> Floats:
    """The p that minimises ‖r + Jp‖² + Σ (dⱼpⱼ)². This is ridge regression of −r on J."""
    p = np.empty(len(d))
    solve_triangle(damped_triangle(J, r, d), p)
    return p


@dense_only
@kernel
def product(J: Floats, p: Floats) -> Floats:
    """Jp, the change in r that the linear model expects of a step."""
    Jp = np.empty(len(J))
    for i in range(len(J)):
        Jp[i] = dot(J[i], p)
    return Jp


@dense_only
@kernel
def gradient(J: Floats, r: Floats) -> Floats:
    """Jᵀr, the gradient of the cost."""
    g = np.empty(J.shape[1])
    for j in range(len(g)):
        g[j] = 0.0
        for i in range(len(r)):
            g[j] += J[i, j] * r[i]
    return g


@kernel
def damped_triangle(J: Floats, r: Floats, d: Floats) -> Floats:
    rows, n = J.shape
    triangle, columns = np.empty((n, n + 1)), np.empty((n + 1, rows))
    for j in range(n + 1):
        for i in range(rows):
            columns[j, i] = J[i, j] if j < n else -r[i]
    ridge_triangle(columns, d, triangle)
    return triangle


@dense_only
@kernel
def damped_solve_again(J: Floats, r: Floats, d: Floats, g: Floats) -> None:
    """The damped solve for other residuals, of which only g = Jᵀe is known. It overwrites g."""
    triangle = damped_triangle(J, r, d)
    for j in range(len(g)):
        g[j] = -g[j]
    forward_substitute(triangle, g)
    back_substitute(triangle, g)


@dense_only
@kernel
def least_damping(J: Floats) -> Floats:
    """A d below rounding error, which only picks a short p where many fit equally well."""
    d = np.empty(J.shape[1])
    for j in range(len(d)):
        largest = 0.0
        for i in range(len(J)):
            largest = max(largest, abs(J[i, j]))
        d[j] = 4 * EPS * largest if largest > 0 else 1.0
    return d


@dense_only
@kernel
def pin(J: Floats, r: Floats, pinned: Floats, q: Floats) -> tuple[Floats, Floats]:
    """The linear model for the other parameters, once the ``pinned`` have moved by their q."""
    rest_J, rest_r = np.empty(J.shape), np.empty(len(r))
    for i in range(len(r)):
        rest_r[i] = r[i]
        for j in range(J.shape[1]):
            rest_r[i] += J[i, j] * q[j] if pinned[j] else 0.0
            rest_J[i, j] = 0.0 if pinned[j] else J[i, j]
    return rest_J, rest_r


@dense_only
@kernel(allocates=False)
def slope_and_curvature(point: Point, step: Floats, size: float) -> tuple[float, float]:
    """∇Fᵀp and ‖Jp‖² for a move p of θ, both in units of ``size``²."""
    R, n, slope, curvature = point.R, len(step), 0.0, 0.0
    for k in range(n):
        change = 0.0
        for j in range(k, n):
            change += R[k, j] * step[j]
        change /= size
        slope += R[k, n] / size * change
        curvature += change * change
    return slope, curvature


@dense_only
@kernel(allocates=False)
def gradient_of_the_miss(
    model: Linearisation, here: Point, step: Floats, r: Floats, g: Floats
) -> None:
    """Fill g with Aᵀe, where e is what the linear model failed to foresee of r after a step."""
    missed = model.residuals[SPARE]
    for i in range(len(r)):
        missed[i] = (r[i] - here.r[i]) / here.size
    for j in range(len(step)):
        add_multiple(missed, -step[j] / here.size, model.J[j])
    for j in range(len(step)):
        g[j] = dot(model.J[j], missed) * (model.units[j] / here.size) if step[j] != 0.0 else 0.0


@compilable()
def new_work(m: int, n: int) -> Floats:
    """Memory for a `Linearisation`. A loop that made its own arrays would be slower."""
    return np.empty(2 * n * (n + 1) + (n + 4) * m + (3 * n + 17) * n + 2)


@compilable()
def reached(work: Floats, m: int, n: int) -> tuple[Floats, Floats]:
    """[R, z] and r, at the point where the loop that was given this memory has ended."""
    first = 2 * n * (n + 1)
    return work[: n * (n + 1)].reshape((n, n + 1)), work[first : first + m]


@dense_only
def new_linearisation(work: Floats, m: int, bounds: Floats) -> Linearisation:
    n = bounds.shape[1]
    triangles = borrow(work, 0, 2 * n, n + 1)
    long = borrow(work, triangles.size, n + 4, m)
    short = borrow(work, triangles.size + long.size, 3 * n + 17, n)
    b, D, units, room, pressed = short[0], short[1], short[2], short[3:5], short[5:7]
    moves, thetas, lengths = short[7:10], short[10:13], short[13:15]
    A, S, scratch = short[15 : n + 15], short[n + 15 : 2 * n + 15], short[2 * n + 15 :]
    fill(D, 0.0)
    fill(pressed[1], 0.0)
    return Linearisation(
        long[4:], A, b, S, D, units, bounds, room, pressed, work[-2:], scratch,
        moves, thetas, long, triangles, lengths,
    )  # fmt: skip


@dense_only
def room_for(model: Linearisation, place: int) -> tuple[Floats, Floats, Floats]:
    """Arrays for a move, the θ that it leads to, and the residuals there."""
    return model.moves[place], model.thetas[place], model.residuals[place]


@dense_only
def kept(model: Linearisation, there: Point) -> Point:
    """A copy of a point, which later trials will leave alone."""
    n, (_, theta, r) = len(there.theta), room_for(model, HERE)
    R, lengths = model.triangles[:n], model.lengths[0]
    copy_into(theta, there.theta)
    copy_into(r, there.r)
    copy_into(lengths, there.lengths)
    for j in range(n):
        copy_into(R[j], there.R[j])
    return Point(theta, r, there.size, R, lengths, there.error, there.noise)


@dense_only
def linearise(objective: Any, model: Linearisation, trial: Any) -> Point:
    """Take the Jacobian at a trial, which has a ``theta``, its ``r`` and their ``size``.

    A column that is only rounding error, as the angle's is for a round spot, is set to zero.
    Scaled up like the others, it would send its parameter anywhere.
    """
    theta, r, size, J = trial.theta, trial.r, trial.size, model.J
    R, lengths = model.triangles[len(theta) :], model.lengths[1]
    model.state[CURRENT] = False
    error, noise = fill_jacobian(objective, theta, J)
    compress(J, r, R, lengths)
    noise += rounding(objective.y_size + size, theta, lengths)
    point = Point(theta, r, size, R, lengths, error, noise)
    if error == 0:  # finite differences have measured their columns already
        drop_rounding_errors(objective, model, point)
    return point


@compilable(allocates=False)
def drop_rounding_errors(objective: Any, model: Linearisation, point: Point) -> None:
    for j in range(len(point.theta)):
        faint = point.lengths[j] * abs(point.theta[j]) < FAR_ABOVE_ROUNDING * point.noise
        if faint and not column_is_real(objective, model, point, j):
            for k in range(j + 1):
                point.R[k, j] = 0.0


@compilable(allocates=False)
def column_is_real(objective: Any, model: Linearisation, point: Point, j: int) -> bool:
    """Whether a move that, by column j, stands clear of rounding, does what the column says."""
    moved, r = model.scratch[0], model.residuals[SPARE]
    copy_into(moved, point.theta)
    for factor in TEST_CHANGES:
        moved[j] = point.theta[j] + factor * point.noise / point.lengths[j]
        if model.bounds[0, j] <= moved[j] <= model.bounds[1, j] and abs(moved[j]) < math.inf:
            fill_residuals(objective, moved, r)
            add_multiple(r, -1.0, point.r)
            add_multiple(r, point.theta[j] - moved[j], model.J[j])
            if norm(r) <= abs(factor) * point.noise / 2:
                return True
    return False


@kernel
def compress(J: Floats, r: Floats, R: Floats, lengths: Floats) -> None:
    """Fill R (n, n + 1) with [R, z] from Jᵀ (n, m) and r, and ``lengths`` with J's column norms."""
    if not _by_cholesky(J, r, R, lengths):
        for j in range(len(J)):
            fill(R[j], 0.0)
        fold_rows(R, J, r, None, None)
    fill_lengths(R, lengths)


@kernel(allocates=False)
def _by_cholesky(J: Floats, r: Floats, R: Floats, spare: Floats) -> bool:
    """RᵀR = JᵀJ and Rᵀz = Jᵀr, in a third of the time of QR. False if that would lose digits."""
    n = len(J)
    for first in range(0, len(r), BLOCK):
        for j in range(n):
            column = J[j, first : first + BLOCK]
            for k in range(j, n + 1):
                part = dot(column, J[k, first : first + BLOCK] if k < n else r[first:])
                R[j, k] = R[j, k] + part if first else part
    for j in range(n):
        if not (1e-280 < R[j, j] < 1e280 and 1e-280 < abs(R[j, n]) < 1e280):
            return False
        spare[j], R[j, n] = R[j, n], 0.0
    if not cholesky(R, R):
        return False
    forward_substitute(R, spare)
    for j in range(n):  # substituting with no cancellation bounds the inverse, for unit columns
        R[j, n], squares, growth = spare[j], R[j, j] * R[j, j], 0.0
        for k in range(j):
            squares, growth = squares + R[k, j] * R[k, j], growth + abs(R[k, j]) * spare[k]
        spare[j] = (math.sqrt(squares) + growth) / R[j, j]
        if not spare[j] < WELL_CONDITIONED:
            return False
    return True


@kernel(allocates=False)
def fill_lengths(R: Floats, lengths: Floats) -> None:
    for j in range(len(R) - 1, -1, -1):  # the entries still to be filled hold the column
        for k in range(j + 1):
            lengths[k] = R[k, j]
        lengths[j] = norm(lengths[: j + 1])


@kernel(allocates=False)
def rounding(data_size: float, theta: Floats, lengths: Floats) -> float:
    """How far r moves if the data and every parameter change in their last digits."""
    noise = EPS * data_size
    for j in range(len(theta)):
        noise += EPS * lengths[j] * abs(theta[j])
    return noise


@kernel(allocates=False)
def rank_tolerance(m: int, jacobian_error: float) -> float:
    """How far a unit column can lie from the span of the others through error alone."""
    return EPS * (200 + math.sqrt(m)) + 3 * jacobian_error


@dense_only
@kernel(allocates=False)
def has_collapsed(here: Point, lengths: Floats, share: float) -> bool:
    """Whether any of these lengths is below a share of what its column had here."""
    found = False
    for j in range(len(lengths)):
        if lengths[j] < share * here.lengths[j]:
            for k in range(j + 1):
                found |= here.R[k, j] != 0.0
    return found


@dense_only
def look_ahead(model: Linearisation, objective: Any, here: Point, trial: Any, move: Floats) -> bool:
    """Only a sparse problem follows an uphill step further. Small ones are safer without."""
    return False


@dense_only
@kernel(allocates=False)
def recentre(model: Linearisation, here: Point, scaling: bool) -> None:
    """Move the linearisation to a new point.

    A parameter is held, with a column of zeros, if the gradient presses it against a bound.
    Columns that depend on the others are left out too, so that ‖b‖ is the share of r that a step
    could really remove.
    """
    A, b, D, room = model.A, model.b, model.D, model.room
    theta, r, size, R, lengths, error, _ = here
    n, tolerance = len(theta), rank_tolerance(len(r), min(error, 3e-8))
    columns, is_plain = model.scratch, True
    for k in range(n):
        b[k] = R[k, n] / size if size > 0 else 0.0
    for j in range(n):
        D[j] = min(max(D[j], lengths[j]), LONGEST_MEMORY * lengths[j]) if scaling else 1.0
        model.units[j] = size / D[j] if D[j] > 0 else 1.0
        room[0, j], room[1, j] = theta[j] - model.bounds[0, j], model.bounds[1, j] - theta[j]
        model.pressed[0, j], slope = model.pressed[1, j], 0.0
        for k in range(n):
            columns[j, k] = R[k, j] / lengths[j] if lengths[j] > 0 else 0.0
            A[k, j], slope = R[k, j] / D[j], slope + columns[j, k] * b[k]
        if (room[0, j] == 0 and slope >= 0) or (room[1, j] == 0 and slope <= 0):
            fill(columns[j], 0.0)
        is_plain &= columns[j, j] * columns[j, j] > tolerance
    model.state[CURRENT] = True
    model.state[RANK] = n if is_plain else _independent_part(columns, lengths, D, tolerance, A, b)


@kernel(allocates=False)
def _independent_part(
    columns: Floats, lengths: Floats, D: Floats, tolerance: float, A: Floats, b: Floats
) -> int:
    """Make [A, b] again by Gram-Schmidt, longest column first, and return its rank.

    ``columns`` has the n unit columns, which are destroyed, and then two rows to work in.
    """
    n = len(b)
    z, axis = columns[n], columns[n + 1]
    for k in range(n):
        z[k], b[k] = b[k], 0.0
        fill(A[k], 0.0)
    for rank in range(n):
        longest, pivot = 0.0, 0
        for j in range(n):
            squares = dot(columns[j], columns[j])
            if squares > longest:
                longest, pivot = squares, j
        if not longest > tolerance * tolerance:
            return rank
        for k in range(n):
            axis[k] = columns[pivot, k] / math.sqrt(longest)
        for j in range(n):
            along = dot(axis, columns[j])
            add_multiple(columns[j], -along, axis)
            A[rank, j] = along * (lengths[j] / D[j]) if along != 0.0 else 0.0
        fill(columns[pivot], 0.0)
        b[rank] = dot(axis, z)
        add_multiple(z, -b[rank], axis)
    return n
