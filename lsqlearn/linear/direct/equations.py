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
from lsqlearn.core.types import EPS, Flags, Floats, Ints
from lsqlearn.core.vectors import norm, row_lengths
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
        misses, terms = np.abs(self.C @ theta - self.d), sizes @ np.abs(theta) + np.abs(self.d)
        if size and (misses > HOLDS * terms).any():
            misses -= 100 * EPS * size * sizes.min(axis=1, where=sizes > 0, initial=sizes.max())
        return bool((misses <= HOLDS * terms).all())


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
    rows = np.concatenate([equations.C, equations.d[:, None]], axis=1)
    (k, n), terms = equations.C.shape, np.abs(rows)
    used, basic = [], []
    for i in range(k):
        sizes = np.abs(rows[i, :n]) if room is None else np.abs(rows[i, :n]) * (room > 0)
        if (largest := sizes[j := int(sizes.argmax())]) == 0:
            continue
        if room is not None:
            j = int(np.argmax(sizes / largest * room * (sizes >= LEAST_PIVOT * largest)))
        pivot_row, pivot_terms = rows[i] / rows[i, j], terms[i] / sizes[j]
        if k > 1:
            change = rows[:, j, None] * pivot_row
            rows, terms = rows - change, np.maximum(terms, np.abs(change))
            rows[np.abs(rows) <= CANCELLED * terms] = 0.0
        rows[i], terms[i] = pivot_row, pivot_terms
        used.append(i)
        basic.append(j)
    others = np.array(sorted(set(range(n)).difference(basic)), np.int64)
    start, N, rows = np.zeros(n), np.zeros((n, len(others))), rows[used]
    start[basic], N[basic], N[others, np.arange(len(others))] = rows[:, n], -rows[:, others], 1.0
    return Solutions(start, N, others)


def within_bounds_and_equations(
    A: Floats, b: Floats, limits: Floats, equations: Equations, guess: Floats
) -> tuple[Floats, bool]:
    """The θ that minimises ‖Aθ − b‖ under both, and whether the search came to its end.

    The ``guess`` only suggests the first pivots. If they are good ones, one round is enough.
    """
    theta, held = np.clip(guess, *limits), np.zeros(len(guess), bool)
    tried: set[tuple[bytes, int]] = set()  # so that rounding and ties cannot make a cycle
    least = np.inf
    for k in range(ROUNDS_PER_PARAMETER * len(theta)):
        room = np.minimum(theta - limits[0], limits[1] - theta)
        size = max(np.abs(theta).max(), 1e-200)
        solutions = eliminated(equations, np.clip(room / size, EPS, 1.0) * ~held)
        target, columns = _ignoring_basic_bounds(A, b, np.where(held, theta, limits), solutions)
        nearest = np.clip(target, *limits)
        if (outside := np.flatnonzero((nearest != target) & ~held)).size:
            theta = theta if k else _feasible(equations, limits)
            shares = (nearest - theta)[outside] / (target - theta)[outside]
            j = outside[shares.argmin()]  # the first to meet its bound
            theta = np.clip(theta + shares.min() * (target - theta), *limits)
            theta[j], held[j] = nearest[j], True
            continue
        if not held.any():
            return target, True
        theta, r = target, b - A @ target
        if norm(r) < least * (1 - CANCELLED):
            least, tried = norm(r), set()
        slopes = np.zeros(len(theta))
        slopes[solutions.others] = columns @ r / np.maximum(row_lengths(columns), 1e-300)
        keen = held & _can_move(theta, slopes, limits)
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
    columns, z = np.ascontiguousarray((A @ N).T), np.zeros(0)
    # What is left of columns that cancel is only rounding.
    columns[row_lengths(columns) <= 100 * EPS * (row_lengths(A.T) @ np.abs(N))] = 0.0
    if len(others):
        z = within_bounds(columns, b - A @ start, np.ascontiguousarray(limits[:, others]))
    theta, rounding = start + N @ z, CANCELLED * (np.abs(start) + np.abs(N) @ np.abs(z))
    for bound in limits:
        np.copyto(theta, bound, where=np.abs(theta - bound) <= rounding)
    return theta, columns


def _can_move(theta: Floats, slopes: Floats, limits: Floats) -> Flags:
    return (slopes > 0) & (theta < limits[1]) | (slopes < 0) & (theta > limits[0])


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
