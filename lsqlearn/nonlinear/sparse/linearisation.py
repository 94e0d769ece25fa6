"""The linear model r + Jp where J is sparse. It answers as the dense one does, in the same units.

There is no QR to boil J down to n rows. So A is J itself, with its columns divided by D, and b is
the part of r/‖r‖ that a step could remove. One solve finds that, and the Gauss-Newton step with it.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Flags, Floats, Ints
from lsqlearn.core.vectors import dot, norm
from lsqlearn.linalg.sparse_rows import Rows
from lsqlearn.nonlinear.dispatch import Sparse
from lsqlearn.nonlinear.iteration import try_step
from lsqlearn.nonlinear.linearisation import (
    CURRENT,
    FAR_ABOVE_ROUNDING,
    LONGEST_MEMORY,
    TEST_CHANGES,
)
from lsqlearn.nonlinear.sparse.colouring import colours_of
from lsqlearn.nonlinear.sparse.covariance import Inverse
from lsqlearn.nonlinear.sparse.gauge import find_gauge
from lsqlearn.nonlinear.sparse.normal_matrix import Damped
from lsqlearn.nonlinear.sparse.solver import MOST_PUSH, STEP_TOLERANCE, Solver
from lsqlearn.nonlinear.steps.methods import LM, Control, Settings, propose

# Errors in J must be damped by this many times their size, or they would steer a free gauge.
ERROR_DAMPING = 1e3
MOST_AHEAD = 3
LONG_STEP = 100.0


class SparseFunction(Sparse):
    """A function that has a ``sparse_jacobian``, with the solver that all its runs share."""

    def __init__(self, source: Any) -> None:
        self.source, self.values, self.derivatives = source, source.values, source.derivatives
        self._solver: Solver | None = None

    @property
    def edges(self) -> Flags:
        """Those that may place a jump. Only a tape can tell, so others have no such name."""
        return self.source.edges

    def new_work(self) -> "SparseLinearisation":
        return SparseLinearisation(self)

    def solver_for(self, J: Rows, n: int) -> Solver:
        if self._solver is None or not self._solver.normal.suits(J):
            self._solver = Solver(J, n)
        return self._solver


@dataclass(eq=False)
class SparsePoint(Sparse):
    """As a dense `Point`, with J itself in place of R. ``U`` is J with columns of length 1 or 0."""

    theta: Floats
    r: Floats
    size: float
    U: Damped
    lengths: Floats
    error: float
    noise: float
    solver: Solver

    @property
    def cosines(self) -> Floats:
        return self.U.transposed_times(self.r / self.size)

    def slope_and_curvature(self, step: Floats, size: float) -> tuple[float, float]:
        change = self.U.J.times(step / size)
        return np.float64(dot(self.r, change)) / size, np.float64(dot(change, change))

    def has_collapsed(self, lengths: Floats, share: float) -> bool:
        return bool(np.count_nonzero(self.U.scales[lengths < share * self.lengths]))

    def covariance_root(self, tolerance: float, free: Flags) -> tuple[Inverse, Floats | None]:
        """What stands for the root of (JᵀJ)⁻¹, and vectors in J's null space."""
        A = self.U.holding(~free).damped_by(np.full(len(free), _least_damping(self.error)))
        gauge = find_gauge(A, self.solver, tolerance)
        null = gauge.null * free[:, None]
        return Inverse(A, gauge, self.solver), null if null.any() else None

    def left_of(self, change: Floats, held: Flags) -> Floats:
        """What the parameters that are not held cannot undo of a change in r."""
        if not 0 < norm(change) < math.inf:
            return change
        return change - self.solver.solve(self.U.holding(held), change, 1e-16)[1][: len(change)]

    def following(self, root: Inverse, which: Ints) -> Floats:
        moves = 1.0 * (which[:, None] == np.arange(len(self.theta)))
        A = self.U.holding(moves.any(axis=0))
        follow = [self.solver.solve(A, self.U.J.times(move), 1e-16)[0] for move in moves]
        return (moves - A.scales * follow).T


def _least_damping(error: float) -> float:
    return max(4 * EPS, ERROR_DAMPING * error)


@dataclass(eq=False)
class ScaledJacobian(Sparse):
    """A = U·diag(stretch), where U has unit columns. ``shrink`` undoes the stretch.

    ``newton`` is the undamped step for ``b``.
    """

    U: Damped
    stretch: Floats
    shrink: Floats
    solver: Solver
    b: Floats | None = None
    newton: Floats | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.U.J.starts) - 1, len(self.stretch)

    def product(self, p: Floats) -> Floats:
        return self.U.J.times(self.U.scales * self.stretch * p)

    def gradient(self, r: Floats) -> Floats:
        return self.stretch * self.U.transposed_times(r)

    def least_damping(self) -> Floats:
        return np.zeros(len(self.stretch))  # U has its own

    def damped_solve(self, r: Floats, d: Floats) -> Floats:
        known = self.newton if r is self.b else None
        if known is not None and norm(d * known) <= STEP_TOLERANCE**0.5 * norm(r):
            return known.copy()  # so little damping changes nothing
        return self.solver.solve(self._damped(d), -r)[0] * self.shrink

    def damped_solve_again(self, r: Floats, d: Floats, g: Floats) -> None:
        shrink = self.shrink
        g[:] = -shrink * self.solver.solve_normal(self._damped(d), shrink * g, STEP_TOLERANCE)

    def pin(self, r: Floats, pinned: Floats, q: Floats) -> tuple["ScaledJacobian", Floats]:
        rest = self.U.holding(pinned)
        return replace(self, U=rest, b=None), r + self.product(np.where(pinned, q, 0.0))

    def _damped(self, d: Floats) -> Damped:
        return self.U.damped_by(np.clip(d * self.shrink, self.U.d, 1e100))


class SparseLinearisation(Sparse):
    """As a dense `Linearisation`. The rank is not followed, and is given as 0."""

    A: ScaledJacobian
    S = None

    def __init__(self, function: SparseFunction) -> None:
        self.function = function

    def new_linearisation(self, m: int, bounds: Floats) -> Self:
        n = bounds.shape[1]
        self.m, self.n, self.bounds = m, n, bounds
        self.D, self.units, self.state = np.zeros(n), np.empty(n), np.zeros(2)
        self.room, self.pressed = np.empty((2, n)), np.zeros((2, n))
        return self

    def room_for(self, place: int) -> tuple[Floats, Floats, Floats]:
        return np.empty(self.n), np.empty(self.n), np.empty(self.m)

    def kept(self, there: SparsePoint) -> SparsePoint:
        self.here = there
        return there

    def linearise(self, objective: Any, trial: Any) -> SparsePoint:
        theta, n, function = trial.theta, len(trial.theta), self.function
        J, error, noise = function.source.sparse_jacobian(theta)
        if len(objective.root_weights):
            J.weigh(objective.root_weights)
            noise *= norm(objective.root_weights) / len(objective.y) ** 0.5
        (lengths, scales), solver = J.column_lengths(n), function.solver_for(J, n)
        effects = lengths * np.abs(theta)
        # Parameters' rounding errors add up only within a row.
        in_theta = 2 * (n if len(solver.normal.long) else solver.normal.longest) ** 0.5
        noise += EPS * (objective.y_size + trial.size + in_theta * norm(effects))
        (d := np.empty(n)).fill(_least_damping(error))
        U = Damped(J, scales, d)
        point = SparsePoint(theta, trial.r, trial.size, U, lengths, error, noise, solver)
        faint = effects < FAR_ABOVE_ROUNDING * noise
        # Finite differences have measured their columns already.
        if error == 0 and noise < math.inf and np.count_nonzero(faint):
            scales[self._only_rounding(objective, point, faint & (scales != 0))] = 0.0
        return point

    def _only_rounding(self, objective: Any, point: SparsePoint, doubtful: Flags) -> Flags:
        """The faint columns that no move bears out, as `column_is_real` tests a dense one.

        All are moved at once. One may spoil another's rows, so those that fail go on by colours.
        """
        J, scales, theta, noise = point.U.J, point.U.scales, point.theta, point.noise

        def test(group: Flags, factor: float) -> None:
            moved = np.clip(theta + group * (factor * noise) * scales, *self.bounds)
            said = (moved - theta) * point.lengths / noise
            missed = (objective.residuals(moved) - point.r - J.times(moved - theta)) / noise
            misses = J._replace(values=np.ones(len(J.values))).transposed_times(missed**2, self.n)
            doubtful[group & (misses < said**2 / 4)] = False

        if doubtful.any():
            test(doubtful.copy(), FAR_ABOVE_ROUNDING)
        if len(which := np.flatnonzero(doubtful)):
            colours = np.full(len(theta), -1)
            colours[which] = colours_of(Rows.of(J.matrix(len(theta))[:, which]), len(which))
            for factor in TEST_CHANGES:
                for colour in np.unique(colours[doubtful]):
                    test(doubtful & (colours == colour), factor)
        return doubtful

    def recentre(self, here: SparsePoint, scaling: bool) -> None:
        """A parameter that the gradient presses against a bound is held, with a zero column."""
        U, solver, room = here.U, here.solver, self.room
        self.pressed[0], self.state[CURRENT] = self.pressed[1], True
        stretch, shrink = np.empty(self.n), np.empty(self.n)
        point = here.theta, here.lengths, here.size, self.bounds, scaling
        if _rescale(*point, self.D, self.units, room, stretch, shrink):
            slopes = here.cosines
            U = U.holding(((room[0] == 0) & (slopes >= 0)) | ((room[1] == 0) & (slopes <= 0)))
        self.A = A = ScaledJacobian(U, stretch, shrink, solver)
        if not (here.size > 0 and here.noise < math.inf):
            self.b = np.zeros(self.m)
            return
        x, fitted = solver.solve(U, here.r * (1 / here.size))
        self.b = A.b = fitted[: self.m]
        # A long step that does little may be the rounding in Jᵀr, pushing it along a free gauge.
        # It is then solved for again from b, which is much shorter than r.
        if not LONG_STEP * norm(self.b) < norm(x) < MOST_PUSH:
            A.newton = -x * shrink

    def look_ahead(self, objective: Any, here: SparsePoint, trial: Any, move: Floats) -> bool:
        """Whether a few more steps, from a trial that went uphill, come out lower than here.

        Turning a long map about one end stretches it, and the next step repairs that. Damping
        would instead creep round the bend. This is the watchdog technique.
        """
        ahead = SparseLinearisation(self.function).new_linearisation(self.m, self.bounds)
        settings = Settings(LM, 0.0, 0.0, 0, True, False)
        ahead.D, control = self.D.copy(), Control(trial.step.control, 1.0, 0, 0, 0, math.inf)
        for _ in range(MOST_AHEAD if here.size < trial.size < math.inf else 0):
            there = ahead.linearise(objective, trial)
            if not there.noise < math.inf:
                break
            ahead.recentre(there, True)
            model: Any = ahead
            point: Any = there
            trial = try_step(objective, model, point, propose(settings, model, point, control))
            if trial.size < here.size:
                move[:] = trial.theta - here.theta
                return True
            if not trial.size < there.size:
                break
        return False

    def gradient_of_the_miss(self, here: SparsePoint, step: Floats, r: Floats, g: Floats) -> None:
        missed = (r - here.r - here.U.J.times(step)) / here.size
        g[:] = np.where(step != 0, self.A.gradient(missed), 0.0)


@kernel(allocates=False)
def _rescale(
    theta: Floats, lengths: Floats, size: float, bounds: Floats, scaling: bool,
    D: Floats, units: Floats, room: Floats, stretch: Floats, shrink: Floats,
) -> bool:  # fmt: skip
    """Fill the last five arrays for a new point. True if it is on a bound."""
    is_on_a_bound = False
    for j in range(len(theta)):
        D[j] = min(max(D[j], lengths[j]), LONGEST_MEMORY * lengths[j]) if scaling else 1.0
        units[j] = size / D[j] if D[j] > 0 else 1.0
        stretch[j] = lengths[j] / D[j] if D[j] > 1e-300 else 0.0
        shrink[j] = 1 / stretch[j] if stretch[j] > 1e-300 else 0.0
        room[0, j], room[1, j] = theta[j] - bounds[0, j], bounds[1, j] - theta[j]
        is_on_a_bound |= room[0, j] == 0 or room[1, j] == 0
    return is_on_a_bound
