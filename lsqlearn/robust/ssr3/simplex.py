"""The simplex method for the convex step of SSR3: minimise Σ cᵢ·max(|xᵢᵀθ − yᵢ| − ε, 0).

Each row's term is flat inside its tube, and has a kink at either edge. The sum is convex and made
of flat facets, so it is lowest at a vertex, where n rows sit on kinks. Call those kinks *held*.
Letting one of them go, while the others stay, moves θ along an edge. Take the steepest edge, follow
it to its lowest point, and hold the kink that is there. When no edge goes down, θ is a minimum.

As in Barrodale and Roberts's form of the method, one step may pass thousands of kinks. The danger
is a tie: with more than n kinks at a vertex, steps of length zero can go round in a circle. So
every kink that is not held is nudged away by a random trace, which breaks the ties. θ is worked
out from the held kinks as they really are, so the nudges never reach the answer.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.vectors import add_columns, add_multiple, divide, dot, norm
from lsqlearn.robust.ssr3.line_search import line_search

# In place of a kink: this parameter stays where it started, until moving it would help.
FREE = -1
# A nudge, relative to the terms of a residual; and a slope of zero, relative to its terms.
NUDGE, FLAT = 2.0**-46, 2.0**-42
# Multiplications in one call of the kernel.
WORK_PER_CALL = 100_000_000
# Each restart allows twice as many steps, and forgives four times as much rounding.
MOST_RESTARTS = 10
# From this many rows on, it pays to take the short steps on some of them only.
MANY_ROWS = 3000


class Vertex(NamedTuple):
    """Where the walk stands. Kink i is the top of row i's tube, and kink m + i is its bottom."""

    held: Ints  # (n,) the kinks that meet here
    edges: Floats  # (n, n) along edges[j] the row of held[j] leaves its tube, and the others stay
    excess: Floats  # (2m,) how far each row is beyond each kink: r − ε, then −r − ε
    outside: Flags  # (2m,) which of those are positive
    gradient: Floats  # (n,) Σ ±cᵢxᵢ over the rows that are outside


@kernel
def descend(columns: Floats, c: Floats, vertex: Vertex, flat: float, most_steps: int) -> int:
    """Walk downhill from vertex to vertex, and return the number of steps taken.

    ``columns`` (n, m) holds Xᵀ. A slope within ``flat`` of zero is only rounding.
    """
    m, t = len(c), 0.0
    rate, ahead, work = np.empty(m), np.empty(2 * m, np.int64), np.empty((2 * m, 2))
    for step in range(most_steps):
        j, way, slope = steepest_edge(c, vertex)
        if slope >= -flat:  # no edge goes down, so this is a minimum
            return step
        let_go(columns, c, vertex, j, way)
        fill_rates(columns, vertex, j, way, rate)  # rate = X·(way·edges[j])
        fall = -slope - flat
        t, passed = line_search(vertex.excess, vertex.outside, rate, c, fall, t, ahead, work)
        if passed < 0:  # only rounding made the edge seem to go down
            return step
        move(columns, c, vertex, t, rate, ahead[:passed])
        hold(columns, c, vertex, j, ahead[passed])
    return most_steps


@kernel(allocates=False)
def steepest_edge(c: Floats, vertex: Vertex) -> tuple[int, float, float]:
    """The edge j that falls fastest, the multiple of it that has length 1, and its slope."""
    best, way, slope = 0, 0.0, 0.0
    for j in range(len(vertex.held)):
        edge, kink = vertex.edges[j], vertex.held[j]
        along, unit = dot(vertex.gradient, edge), 1.0 / norm(edge)
        own = 0.0 if kink == FREE else c[kink % len(c)]
        forwards = (along + own) * unit  # the row that is let go leaves its tube, and counts
        backwards = -along * unit  # it moves into its tube, which costs nothing
        if forwards < slope:
            best, way, slope = j, unit, forwards
        if backwards < slope:
            best, way, slope = j, -unit, backwards
    return best, way, slope


@kernel(allocates=False)
def let_go(columns: Floats, c: Floats, vertex: Vertex, j: int, way: float) -> None:
    """A held row counts as inside its tube. If it leaves forwards, it is outside from now on."""
    if vertex.held[j] != FREE and way > 0:
        cross(columns, c, vertex.outside, vertex.gradient, vertex.held[j])


@kernel(allocates=False)
def move(columns: Floats, c: Floats, vertex: Vertex, t: float, rate: Floats, passed: Ints) -> None:
    """Go a distance t along the edge, past these kinks."""
    m = len(rate)
    add_multiple(vertex.excess[:m], t, rate)
    add_multiple(vertex.excess[m:], -t, rate)
    for k in range(len(passed)):
        cross(columns, c, vertex.outside, vertex.gradient, passed[k])


@kernel(allocates=False)
def hold(columns: Floats, c: Floats, vertex: Vertex, j: int, kink: int) -> None:
    """Put this kink in place j, and update the edges by one step of Gauss-Jordan elimination."""
    if vertex.outside[kink]:
        cross(columns, c, vertex.outside, vertex.gradient, kink)
    vertex.held[j], vertex.excess[kink] = kink, 0.0
    edges = vertex.edges
    divide(edges[j], _rate_of(kink, columns, edges[j]))
    for k in range(len(edges)):
        if k != j:
            add_multiple(edges[k], -_rate_of(kink, columns, edges[k]), edges[j])


@kernel(allocates=False)
def cross(columns: Floats, c: Floats, outside: Flags, gradient: Floats, kink: int) -> None:
    """Move a row to the other side of one of its kinks, and update the gradient."""
    n, m = columns.shape
    outside[kink] = not outside[kink]
    i = kink % m
    pull = c[i] if outside[kink] == (kink < m) else -c[i]
    for j in range(n):
        gradient[j] += pull * columns[j, i]


@kernel(allocates=False)
def fill_rates(columns: Floats, vertex: Vertex, j: int, way: float, rate: Floats) -> None:
    """How fast each residual changes along way·edges[j]. For rows that stay held, exactly 0."""
    for i in range(len(rate)):
        rate[i] = 0.0
    add_columns(rate, way, vertex.edges[j], columns)
    for k in range(len(vertex.held)):
        if k != j and vertex.held[k] != FREE:
            rate[vertex.held[k] % len(rate)] = 0.0


@kernel(allocates=False)
def _rate_of(kink: int, columns: Floats, edge: Floats) -> float:
    n, m = columns.shape
    i, total = kink % m, 0.0
    for k in range(n):
        total += columns[k, i] * edge[k]
    return total if kink < m else -total


@kernel(allocates=False)
def measure_kinks(
    fitted: Floats,
    limits: Floats,
    size: float,
    forgiven: float,
    nudges: Floats,
    excess: Floats,
    outside: Flags,
) -> None:
    """Fill in each kink's excess, nudged away from zero. One that is in doubt keeps its side."""
    m = len(fitted)
    for first in range(0, 2 * m, m):
        sign, sides, excesses = -1.0 if first else 1.0, outside[first:], excess[first:]
        for i in range(m):
            limit = limits[first + i]
            value, trace = sign * fitted[i] - limit, NUDGE * (abs(limit) + size) + 1e-300
            doubt = forgiven * min(trace, 1e290)
            sides[i] = value > (-doubt if sides[i] else doubt)
            side = 2.0 * sides[i] - 1.0
            excesses[i] = side * (max(side * value, 0.0) + nudges[first + i] * trace)


@kernel(reorder_sums=True, allocates=False)
def add_pulls(columns: Floats, c: Floats, outside: Flags, pull: Floats, gradient: Floats) -> float:
    """Add cᵢxᵢ for each row above its tube, and −cᵢxᵢ for each below. Returns Σ of those c."""
    m, total = len(c), 0.0
    below = outside[m:]
    for i in range(m):
        pull[i] = c[i] * (1.0 * outside[i] - 1.0 * below[i])
        total += abs(pull[i])
    for j in range(len(gradient)):
        gradient[j] += dot(columns[j], pull)
    return total


class Simplex:
    """Minimises tiltᵀθ + Σ cᵢ·(how far xᵢᵀθ lies outside [lowerᵢ, upperᵢ]), for each c in turn.

    ``columns`` (n, m) holds Xᵀ, and should be well conditioned. Each solve starts at the vertex
    where the last one ended. ``steps`` counts the steps of them all. A tilt is 0, or rows that
    add up to it, since those tell how much rounding is in the sum.
    """

    def __init__(self, columns: Floats, lower: Floats, upper: Floats, start: Floats) -> None:
        n, m = columns.shape
        largest = np.abs(columns).max(axis=0)
        self.sizes = np.where(largest > 0, largest, 1.0)
        self.columns = np.ascontiguousarray(columns / self.sizes)
        self.limits = self._limits(lower, upper)
        self.excess, self.outside = np.empty(2 * m), np.zeros(2 * m, bool)
        self.held, self.theta, self.steps = np.full(n, FREE), start.copy(), 0
        self._nudges = np.random.default_rng(0).uniform(0.1, 1.0, 2 * m)
        self._restart(forgiven=1.0)

    def solve(
        self, c: Floats, tilt: Floats | float = 0.0, on_the_way: Callable[[], None] = lambda: None
    ) -> bool:
        """Move ``theta`` to a minimum. Returns False if rounding kept it from finding one."""
        n, m = self.columns.shape
        c, share = c * self.sizes, max(WORK_PER_CALL // (m * (n + 20) + 3 * n * n), 1)
        if m >= max(MANY_ROWS, 100 * n) and share >= n:
            self._head_start(c, tilt, 4 * share)
        for restart in range(MOST_RESTARTS):
            first, allowed = self.steps, (50 + 20 * n) * 2**restart
            while self.steps < first + allowed:
                on_the_way()
                taken = descend(self.columns, c, *self._vertex(c, tilt), min(share, allowed))
                self.steps += taken
                if taken < min(share, allowed):
                    break
            # A minimum is believed only when figures that were just measured afresh show it.
            if self.steps == first:
                return True
            self._restart(forgiven=16.0 * 4**restart)
        return False

    def step(self, c: Floats) -> bool:
        """Take one step of a solve, for those who want to watch. Returns False at a minimum."""
        c = c * self.sizes
        taken = descend(self.columns, c, *self._vertex(c, 0.0), 1)
        self.theta, self.steps = self._meet(self.limits)[0], self.steps + taken
        return bool(taken)

    def multipliers(self, c: Floats, tilt: Floats | float = 0.0) -> Floats:
        """At a minimum, how hard each kink pushes: cᵢ if outside, 0 if inside, between if held."""
        push = np.tile(c * self.sizes, 2) * self.outside
        balance = -self.edges @ self._vertex(c * self.sizes, tilt)[0].gradient
        push[self.held[self.held != FREE]] = balance[self.held != FREE]
        return push / np.tile(self.sizes, 2)

    def meeting_point(self, lower: Floats, upper: Floats) -> Floats:
        """Where the held kinks would meet, if the tubes had these edges."""
        return self._meet(self._limits(lower, upper))[0]

    def _head_start(self, c: Floats, tilt: Floats | float, most_steps: int) -> None:
        """Get close to the minimum cheaply.

        After n steps the rest are short, and meet only kinks that are near. So take them on the
        nearest quarter of the rows, while the others keep their part in the gradient.
        """
        n, m = self.columns.shape
        vertex, flat = self._vertex(c, tilt)
        taken = descend(self.columns, c, vertex, flat, n)
        if taken == n:
            distances = np.abs(self.excess).reshape(2, m).min(axis=0)
            near = np.flatnonzero(distances <= np.partition(distances, m // 4)[m // 4])
            kinks = np.concatenate([near, near + m])
            held = np.where(self.held == FREE, FREE, np.searchsorted(kinks, self.held))
            outside, columns = self.outside[kinks], self.columns.take(near, axis=1)
            vertex = vertex._replace(held=held, excess=self.excess[kinks], outside=outside)
            taken += descend(columns, c[near], vertex, flat, min(20 * n, most_steps))
            self.outside[kinks], self.held = outside, np.where(held == FREE, FREE, kinks[held])
        if taken:
            self.steps += taken
            self._restart(forgiven=16.0)

    def _limits(self, lower: Floats, upper: Floats) -> Floats:
        return np.concatenate([upper / self.sizes, -lower / self.sizes])

    def _meet(self, limits: Floats) -> tuple[Floats, Floats]:
        """The point at which the held kinks meet, and the edges that leave it."""
        n, m = self.columns.shape
        holding = self.held != FREE
        kinks, rows = self.held[holding], np.eye(n)
        rows[holding] = (self.columns[:, kinks % m] * np.where(kinks < m, 1.0, -1.0)).T
        targets = np.eye(n, n + 1, 1)  # first the point's, and then each edge's
        targets[:, 0] = np.where(holding, limits[self.held], self.theta)
        solution = np.linalg.solve(rows, targets).T
        solution = np.ascontiguousarray(solution, np.float64)
        return solution[0], solution[1:]

    def _vertex(self, c: Floats, tilt: Floats | float) -> tuple[Vertex, float]:
        """The present vertex under these weights, and the slope that cannot be told from zero."""
        gradient, terms = np.zeros(len(self.theta)), 0.0
        if isinstance(tilt, np.ndarray):
            gradient, terms = tilt.reshape(-1, len(gradient)).sum(axis=0), float(np.abs(tilt).sum())
        terms += add_pulls(self.columns, c, self.outside, np.empty(len(c)), gradient)
        return Vertex(self.held, self.edges, self.excess, self.outside, gradient), FLAT * terms

    def _restart(self, forgiven: float) -> None:
        """Work everything out again from the held kinks, which sheds the rounding of the steps."""
        self.theta, self.edges = self._meet(self.limits)
        size, fitted = float(np.abs(self.theta).sum()), self.theta @ self.columns
        measure_kinks(fitted, self.limits, size, forgiven, self._nudges, self.excess, self.outside)
        kinks = self.held[self.held != FREE]
        self.excess[kinks], self.outside[kinks] = 0.0, False
