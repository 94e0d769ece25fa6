"""Parameters that place a jump, such as the onset in ``np.where(t > onset, ...)``.

Until such an edge crosses a row, moving it changes nothing that the other parameters cannot undo.
So the Jacobian calls it undetermined, although the data may pin it between two rows. Its place
and its error are found from the profile of the cost instead, which is a staircase.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.covariance import following
from lsqlearn.nonlinear.dispatch import Sparse
from lsqlearn.nonlinear.objective import Objective, fill_jacobian, roles_in
from lsqlearn.nonlinear.run import Run
from lsqlearn.nonlinear.search.black_box import guarded
from lsqlearn.nonlinear.steps.methods import Settings
from lsqlearn.nonlinear.verdict.stops import LOWER, carry_on

# The stairs that are looked at, in widths of the present one: each near one, and then ever fewer.
STAIRS = np.r_[np.arange(1.0, 16), 16 * 1.5 ** np.arange(90)]
# A rise in χ² beyond which the staircase is not followed.
RULED_OUT = 40.0
# No edge is looked for where the curve has left the data by this many times their size.
FAR_OFF = 1e3
# Edges are looked for until so many suspects have proved none, or they come to so many rows.
MOST_EDGES, EDGE_ROWS = 20, 2_000_000
# An edge is moved to the middle of its stair if that is further than this share of its error.
OFF_CENTRE = 0.01
WALKS, STRIDES = 3, 500
RUNG, FARTHEST, HALVINGS = 16.0, 1e30, 30


class Edges(NamedTuple):
    """For each parameter: the middle of its stair, and the standard error of a place on the stairs.

    ``lower`` is the middle of a stair that seems lower still, or else the place again. What is no
    edge has an error of 0.
    """

    places: Floats
    errors: Floats
    lower: Floats

    def is_off_centre(self, theta: Floats) -> bool:
        return bool((np.abs(self.places - theta) > OFF_CENTRE * self.errors).any())


def find_edges(
    objective: Objective, run: Run, bounds: Floats, null: Floats | None, rank: int
) -> Edges:
    """Only a parameter that seems undetermined can be one, and none if all is zero."""
    edges = np.array([run.theta, np.zeros(len(run.theta)), run.theta])
    if null is not None and objective.y_size + run.size > 0:
        suspects = null.any(axis=1) & roles_in(objective, len(run.theta)).edges
        if isinstance(run.R, Sparse) and suspects.sum() > 2 * (len(run.theta) - rank):
            suspects &= run.is_level  # the others move together, in a gauge
        most = max(MOST_EDGES, EDGE_ROWS // len(objective.y))
        for tried, j in enumerate(np.flatnonzero(suspects)[:most], 1):
            edges[:, j] = Profile(objective, run, bounds, j).edge() or edges[:, j]
            if tried - np.count_nonzero(edges[1]) == MOST_EDGES:
                break
    return Edges(*edges)


def to_a_lower_stair(
    objective: Objective, settings: Settings, run: Run, edges: Edges, bounds: Floats
) -> Run | None:
    """All the edges that seem to have one are moved at once, and failing that, each alone."""
    places, _, lower = edges
    which = np.flatnonzero(lower != places)
    for some in [which] * (len(which) > 1) + list(which):
        held = np.isin(np.arange(len(places)), some)
        theta = np.clip(np.where(held, lower, run.theta), *bounds)
        moved = carry_on(objective, settings, run, theta, held, bounds)
        if moved.size < run.size * (1 - LOWER):
            return moved
    return None


def centred(
    objective: Objective, settings: Settings, run: Run, edges: Edges, bounds: Floats
) -> Run | None:
    """With each edge in the middle of its stair, unless that costs more."""
    moved = carry_on(objective, settings, run, edges.places, edges.errors != 0, bounds)
    return moved if moved.size <= run.size * (1 + LOWER) + 8 * run.noise else None


def edge_root(objective: Objective, run: Run, bounds: Floats, root: Any, errors: Floats) -> Floats:
    """A column for each edge: how θ moves when that one moves by its standard error."""
    which = np.flatnonzero(errors)
    moves = following(run.R, root, which) * errors[which]
    if not 1 < len(which) <= MOST_EDGES:
        return moves
    together = Profile(objective, run, bounds, int(which[0])).jointly(errors)
    return moves @ (together[which] / errors[which, None])


class Profile:
    """What is left of r when θⱼ moves, and the others follow it as the linear model says."""

    def __init__(self, objective: Objective, run: Run, bounds: Floats, j: int) -> None:
        self._run, self._bounds, self._limits, self._j = run, bounds, bounds[:, j], j
        if isinstance(run.R, Sparse):
            self._left = partial(run.R.left_of, held=np.arange(len(run.theta)) == j)  # type: ignore
        else:
            J = np.empty((len(run.theta), len(objective.y)))
            fill_jacobian(objective, run.theta, J)
            others = (np.arange(len(J)) != j) & (run.lengths > 0)
            _, singular, rows = np.linalg.svd(J[others] / run.lengths[others, None], False)
            self._basis = rows[singular > 1e-9]
        self._objective = guarded(objective, run.theta)
        self._r, self._size = objective.residuals(run.theta), max(run.size, 1e3 * run.noise, 1e-300)
        self._dof = max(objective.rows - len(run.theta), 1)

    def edge(self) -> tuple[float, float, float] | None:
        """This parameter's entries in `Edges`. None unless the profile jumps on both sides."""
        below = self._first_jump(-1)
        above = None if below is None else self._first_jump(1)
        if below is None or above is None:
            return None
        at, shift, width = self._run.theta[self._j], (above - below) / 2, below + above
        if (below, above) == tuple(np.abs(self._limits - at)):
            return None  # it is level from bound to bound, as along a gauge
        left, right = (self._climb(shift, side * width) for side in (-1, 1))
        moves, chi2 = np.array([*left[::-1], (shift, 0.0), *right]).T
        lowest = np.flatnonzero(chi2 <= chi2.min() + 1e-9)
        lower = at + (moves[lowest[len(lowest) // 2]] if chi2.min() < -1e-6 else shift)

        # Each stair counts by its width and its likelihood. Those with no end do not count.
        chances = np.exp(-np.maximum(chi2, 0) / 2) * np.gradient(moves)
        chances[np.isclose(chi2, chi2[0]) | np.isclose(chi2, chi2[-1])] = 0.0
        chances[len(left)] = width
        spread = np.average(((moves - shift) / width) ** 2, weights=chances)
        return at + shift, width * math.sqrt(spread + 1 / 12), lower

    def _climb(self, shift: float, stride: float) -> list[tuple[float, float]]:
        """Moves, each with its rise in χ², for as long as the data could allow them."""
        stairs, least = [], 0.0
        # Another feature in the residuals inflates their size, but not the steps between rows.
        noise_share = min(np.median(np.diff(self._r / self._size) ** 2) * 2 * self._dof, 1.0)
        for move in shift + stride * STAIRS:
            stairs.append((move, rise := self._rise(self._moved(move))))
            least = min(least, rise)
            if rise > least + RULED_OUT * noise_share:
                break
        return stairs

    def jointly(self, errors: Floats) -> Floats:
        """A square root of the covariance of several edges, from their errors taken one by one.

        One may make up for another, as a square wave's phase does for its frequency. So they
        are sampled together, by a random walk that learns its steps from where it has been.
        """
        run, rng, which = self._run, np.random.default_rng(0), errors > 0
        root, move, rise = np.diag(errors)[:, which], np.zeros(len(errors)), 0.0
        for _ in range(WALKS):
            visited = []
            for stride in rng.normal(size=(STRIDES, which.sum())) @ root.T:
                theta = run.theta + move + stride
                if (np.clip(theta, *self._bounds) == theta).all():
                    trial = self._rise(self._objective.residuals(theta))
                    if trial < rise + 2 * rng.exponential():
                        move, rise = move + stride, trial
                visited.append(move[which] / errors[which])
            cov = np.transpose(visited) @ visited / STRIDES + np.eye(which.sum()) / 100
            root[which] = np.linalg.cholesky(cov) * errors[which, None]
        return root

    def _first_jump(self, direction: int) -> float | None:
        """How far θⱼ can go before the profile changes, if it then changes all at once."""
        at = self._run.theta[self._j]
        near, far = 0.0, 4 * math.ulp(at) if at else 1 / FARTHEST
        room = abs(self._limits[(direction + 1) // 2] - at)
        while self._excess(direction * min(far, room)) <= 1:
            if far > FARTHEST * max(abs(at), 1):
                return None
            if far >= room:
                return room  # a bound ends the stair
            near, far = far, far * RUNG
        far = min(far, room)
        for _ in range(HALVINGS):
            half = (near + far) / 2
            near, far = (half, far) if self._excess(direction * half) <= 1 else (near, half)
        excess = self._excess(direction * far)
        # With no slope at all, any change shows that it matters, though the stairs be tiny.
        is_abrupt = excess - self._excess(direction * near) > 0.1
        run = self._run
        is_level = run.is_level[self._j] and run.size > 1e3 * run.noise
        return far if is_abrupt or (excess > 1 and is_level) else None

    def _rise(self, r: Floats) -> float:
        """The rise in χ² to these residuals, once the other parameters have followed."""
        left, here = norm(self._left(r)) / self._size, self._run.size / self._size
        return self._dof * (left * left - here * here) if left < 1e100 else 1e300

    def _excess(self, move: float) -> float:
        """The change that the others cannot undo, in units of the least that would matter."""
        run, change = self._run, self._moved(move) - self._r
        if norm(change) > FAR_OFF * (self._objective.y_size + run.size):
            return math.nan
        doubt = (1e-9 + 10 * run.jacobian_error) * norm(change)
        return norm(self._left(change)) / (1e-3 * run.size + 1e3 * run.noise + doubt + 1e-300)

    def _moved(self, move: float) -> Floats:
        theta = self._run.theta.copy()
        theta[self._j] = min(max(theta[self._j] + move, self._limits[0]), self._limits[1])
        return self._objective.residuals(theta)

    def _left(self, r: Floats) -> Floats:
        return r - (self._basis @ r) @ self._basis
