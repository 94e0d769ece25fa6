"""Least squares subject to equations Cθ = d, by elimination.

Each equation is solved for one *basic* parameter, which leaves θ = θ₀ + Nz, and an ordinary fit
for the others, z. Pivots are large entries of C, and an entry is zero only if it has cancelled,
so the equations may link columns of any sizes.

Bounds on z go to the active-set method. A basic parameter that would leave its bounds is held
there, another takes its place, and it is let go again if the cost could then fall.
"""

from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.inputs.bounds import listed
from lsqlearn.core.inputs.checks import finite, flat, in_order
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Floats, Ints
from lsqlearn.core.vectors import divide, largest, norm, row_lengths
from lsqlearn.linear.direct.active_set import within_bounds

# Equations hold if they are off by less than the first share of their terms. A sum that is less
# than the second share of its terms is zero.
HOLDS, CANCELLED = 1e-9, 1e-12
# A pivot is at least this share of the largest entry in its row.
LEAST_PIVOT = 0.01
ROUNDS_PER_PARAMETER = 20


class Equations(NamedTuple):
    """Cθ = d."""

    C: Floats
    d: Floats

    def hold_at(self, theta: Floats, size: float = 0.0) -> bool:
        """``size`` is that of θ in general, whose rounding may leave a zero not quite zero."""
        sizes = np.abs(self.C)
        misses = np.abs(self.C.dot(theta) - self.d) - HOLDS * (
            sizes.dot(np.abs(theta)) + np.abs(self.d)
        )
        if size and misses[misses.argmax()] > 0:
            misses -= 100 * EPS * size * sizes.min(axis=1, where=sizes > 0, initial=sizes.max())
        return np.count_nonzero(misses <= 0) == len(misses)


class Solutions(NamedTuple):
    """Every solution of some equations is ``start + N @ θ[others]``."""

    start: Floats
    N: Floats
    others: Ints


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
            f"parameters: {listed(names)}."
        )
    if len(d) not in (1, len(C)):
        raise ValueError(f"In equals, C has {len(C)} rows, but d has length {len(d)}.")
    return Equations(C.copy(), d + np.zeros(len(C)))


def eliminated(equations: Equations, room: Floats | None = None) -> Solutions:
    """Gauss and Jordan's elimination. An equation that follows from earlier ones is passed over.

    Parameters with more ``room`` to move are preferred as pivots, and those with none are barred.
    """
    k, n = equations.C.shape
    rows, basic = np.zeros((k + 1, n + 1)), np.array([k] * n)  # the others get the row of zeros
    rows[:k, :n], rows[:k, n] = equations
    _eliminate(rows[:k], np.abs(rows), np.empty(0) if room is None else room, basic)
    others, solved = (basic == k).nonzero()[0], rows.take(basic, axis=0)
    N = -solved.take(others, axis=1)
    N[others, np.arange(len(others))] = 1.0
    return Solutions(solved[:, n].copy(), N, others)


@kernel(allocates=False)
def _eliminate(rows: Floats, terms: Floats, room: Floats, basic: Ints) -> None:
    """``terms`` are the largest that went into each entry, and ``basic`` gets each pivot's row."""
    for i in range(len(rows)):
        top, best, j = 0.0, 0.0, -1
        for k in range(len(basic)):
            top = max(top, abs(rows[i, k]) * (len(room) == 0 or room[k] > 0))
        for k in range(len(basic) if top else 0):
            merit = abs(rows[i, k]) / top
            merit *= room[k] * (merit >= LEAST_PIVOT) if len(room) else 1.0
            best, j = (merit, k) if merit > best else (best, j)
        if j < 0:
            continue
        basic[j], pivot = i, rows[i, j]
        divide(rows[i], pivot)
        divide(terms[i], abs(pivot))
        for other in range(len(rows)):
            factor = rows[other, j]
            for k in range(len(basic) + 1 if other != i else 0):
                change = factor * rows[i, k]
                left, terms[other, k] = rows[other, k] - change, max(terms[other, k], abs(change))
                rows[other, k] = left if abs(left) > CANCELLED * terms[other, k] else 0.0


def within_bounds_and_equations(
    A: Floats, b: Floats, limits: Floats, equations: Equations, guess: Floats
) -> tuple[Floats, bool]:
    """The θ that minimises ‖Aθ − b‖ under both, and whether the search came to its end.

    The ``guess`` only suggests the first pivots. If they are good ones, one round is enough.
    """
    theta, held = _clipped(guess, limits), np.zeros(len(guess), bool)
    tried: set[tuple[bytes, int]] = set()  # so that rounding and ties cannot make a cycle
    least = np.inf
    for k in range(ROUNDS_PER_PARAMETER * len(theta)):
        room = np.minimum(theta - limits[0], limits[1] - theta)
        size = max(largest(theta), 1e-200)
        solutions = eliminated(equations, _clipped(room / size, (EPS, 1.0)) * ~held)
        target, columns = _ignoring_basic_bounds(A, b, np.where(held, theta, limits), solutions)
        nearest = _clipped(target, limits)
        if (outside := ((nearest != target) & ~held).nonzero()[0]).size:
            theta = theta if k else _feasible(equations, limits)
            shares = (nearest - theta)[outside] / (target - theta)[outside]
            j = outside[shares.argmin()]  # the first to meet its bound
            theta = _clipped(theta + shares.min() * (target - theta), limits)
            theta[j], held[j] = nearest[j], True
            continue
        if not np.count_nonzero(held):
            return target, True
        theta, r = target, b - A @ target
        if norm(r) < least * (1 - CANCELLED):
            least, tried = norm(r), set()
        slopes = np.zeros(len(theta))
        slopes[solutions.others] = columns @ r / np.maximum(row_lengths(columns), 1e-300)
        keen = held & ((slopes > 0) & (theta < limits[1]) | (slopes < 0) & (theta > limits[0]))
        order = np.flatnonzero(keen)[np.argsort(-np.abs(slopes[keen]))].tolist()
        untried = [j for j in order if (held.tobytes(), j) not in tried]
        if not untried:
            return theta, True
        tried.add((held.tobytes(), untried[0]))
        held[untried[0]] = False
    return theta, False


def _ignoring_basic_bounds(
    A: Floats, b: Floats, limits: Floats, solutions: Solutions
) -> tuple[Floats, Floats]:
    """The best solution whose other parameters are within bounds, and the columns of those."""
    start, N, others = solutions
    columns, z = np.ascontiguousarray(A.dot(N).T), np.zeros(0)
    # What is left of columns that cancel is only rounding.
    columns[row_lengths(columns) <= 100 * EPS * (row_lengths(A.T).dot(np.abs(N)))] = 0.0
    if len(others):
        z = within_bounds(columns, b - A.dot(start), limits.take(others, axis=1))
    theta, rounding = start + N.dot(z), CANCELLED * (np.abs(start) + np.abs(N).dot(np.abs(z)))
    for bound in limits:
        np.copyto(theta, bound, where=np.abs(theta - bound) <= rounding)
    return theta, columns


def _clipped(theta: Floats, limits: Any) -> Floats:
    return np.minimum(np.maximum(theta, limits[0]), limits[1])  # in a third of np.clip's time


def _feasible(equations: Equations, limits: Floats) -> Floats:
    """Any θ that meets the constraints. The rows are first balanced, whatever their units."""
    C, d = equations
    if len(C) > 1:
        entries, logs = C != 0, np.log(np.where(C != 0, np.abs(C), 1.0))
        shares = entries / np.maximum(entries.sum(axis=0), 1)
        # The logarithms of the rows' scales, fitted by least squares along with the columns'.
        normal = np.diag(entries.sum(axis=1)) - shares @ entries.T
        scales = np.exp(
            np.linalg.lstsq(normal, logs.sum(axis=1) - shares @ logs.sum(axis=0), 1e-9)[0]
        )
        C, d = C / scales[:, None], d / scales
    theta = within_bounds(np.ascontiguousarray(C.T), d, limits)
    if norm(C @ theta - d) > HOLDS * norm(np.abs(C) @ np.abs(theta) + np.abs(d)):
        raise ValueError("No parameters within the bounds meet the equations in equals.")
    return theta
