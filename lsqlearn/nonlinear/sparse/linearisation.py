"""The linear model r + Jp where J is sparse. It answers as the dense one does, in the same units.

There is no QR to boil J down to n rows. So A is J itself, with its columns divided by D, and b is
the part of r/‖r‖ that a step could remove. One solve finds that, and the Gauss-Newton step with it.
The steps need only Aᵀb, which is kept with A, so b itself is boiled down to its length.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Flags, Floats, Ints
from lsqlearn.core.vectors import norm
from lsqlearn.linalg.sparse_rows import Damped, Rows, measure_columns, row_product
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
from lsqlearn.nonlinear.sparse.jacobians import OUTGROWN
from lsqlearn.nonlinear.sparse.solver import MOST_PUSH, STEP_TOLERANCE, Solver
from lsqlearn.nonlinear.steps.methods import LM, Control, Settings, propose

# Errors in J must be damped by this many times their size, or they would steer a free gauge.
ERROR_DAMPING = 1e3
# That size is measured for a whole colour. A weak column in it may have up to this much more.
MOST_UNSEEN = 1e-8
MOST_AHEAD = 3
LONG_STEP = 100.0


class SparseFunction(Sparse):
    """A function that has a ``sparse_jacobian``, with the solver that all its runs share."""

    def __init__(self, source: Any) -> None:
        self.source, self.values, self.derivatives = source, source.values, source.derivatives
        self.edges = getattr(source, "edges", None)  # only a tape can tell what may place a jump
        self.solver: Solver | None = None

    def new_work(self) -> "SparseLinearisation":
        return SparseLinearisation(self)


@dataclass(eq=False)
class SparsePoint(Sparse):
    """As a dense `Point`, with J itself in place of R. ``U`` is J with columns of length 1 or 0.

    ``cosines`` are those of the angles between its columns and r.
    """

    theta: Floats
    r: Floats
    size: float
    U: Damped
    lengths: Floats
    cosines: Floats
    error: float
    noise: float
    solver: Solver

    def slope_and_curvature(self, step: Floats, size: float) -> tuple[float, float]:
        return _slope_and_curvature(self.U.J[:], self.r, step, size)

    def has_collapsed(self, lengths: Floats, share: float) -> bool:
        return bool(np.count_nonzero(self.U.scales[lengths < share * self.lengths]))

    def covariance_root(self, tolerance: float, free: Flags) -> tuple[Inverse, Floats | None]:
        """What stands for the root of (JᵀJ)⁻¹, and vectors in J's null space."""
        A = self.U if np.count_nonzero(free) == len(free) else self.U.holding(~free)
        gauge = find_gauge(A, self.solver, tolerance + min(OUTGROWN * self.error, MOST_UNSEEN))
        null = gauge.null * free[:, None]
        return Inverse(A, gauge, self.solver), null if np.count_nonzero(null) else None

    def left_of(self, change: Floats, held: Flags) -> Floats:
        """What the parameters that are not held cannot undo of a change in r."""
        A, is_usable = self.U.holding(held), 0 < norm(change) < math.inf
        return change - A.times(self.solver.fit(A, change, 1e-16)) if is_usable else change

    def following(self, root: Inverse, which: Ints) -> Floats:
        moves = 1.0 * (which[:, None] == np.arange(len(self.theta)))
        A = self.U.holding(moves.any(axis=0))
        follow = [self.solver.fit(A, self.U.J.times(move), 1e-16) for move in moves]
        return (moves - A.scales * follow).T


@dataclass(eq=False)
class ScaledJacobian(Sparse):
    """A = U·diag(stretch), where U has unit columns. ``shrink`` undoes the stretch.

    ``pull`` is Uᵀb, and ``newton`` is the p for which Ap = b, if it is known.
    """

    U: Damped
    stretch: Floats
    shrink: Floats
    solver: Solver
    pull: Floats
    newton: Floats | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.U.J.starts) - 1, len(self.stretch)

    def product(self, p: Floats) -> Floats:
        return self.U.times(self.stretch * p)

    def gradient(self, b: Floats) -> Floats:
        return self.stretch * self.pull

    def least_damping(self) -> Floats:
        return np.zeros(len(self.stretch))  # U has its own

    def damped_solve(self, b: Floats, d: Floats) -> Floats:
        if self.newton is not None and norm(d * self.newton) <= STEP_TOLERANCE**0.5 * b[0]:
            return -self.newton  # so little damping changes nothing
        return self.solver.solve(self._damped(d), -self.pull, b[0])[0] * self.shrink

    def damped_solve_again(self, b: Floats, d: Floats, g: Floats) -> None:
        g[:] = -self.shrink * self.solver.solve(self._damped(d), self.shrink * g, 0.0)[0]

    def pin(self, b: Floats, pinned: Floats, q: Floats) -> tuple["ScaledJacobian", Floats]:
        rest, change = self.U.holding(pinned), self.product(np.where(pinned, q, 0.0))
        pull = np.where(pinned, 0.0, self.pull) + rest.transposed_times(change)
        return replace(self, U=rest, pull=pull, newton=None), np.hypot(b, norm(change))

    def _damped(self, d: Floats) -> Damped:
        return self.U.damped_by(np.clip(d * self.shrink, self.U.d, 1e100))


class SparseLinearisation(Sparse):
    """As a dense `Linearisation`. The rank is not followed, and is given as 0."""

    A: ScaledJacobian
    S = None

    def __init__(self, function: SparseFunction) -> None:
        self.function = function

    def new_linearisation(self, m: int, bounds: Floats) -> Self:
        self.m, self.n, self.bounds = m, (n := bounds.shape[1]), bounds
        self.D, self.units, self.state = np.zeros(n), np.empty(n), np.zeros(2)
        self.room, self.pressed = np.empty((2, n)), np.zeros((2, n))
        return self

    def room_for(self, place: int) -> tuple[Floats, Floats, Floats]:
        return np.empty(self.n), np.empty(self.n), np.empty(self.m)

    def kept(self, there: SparsePoint) -> SparsePoint:
        self.here = there
        return there

    @staticmethod
    def linearise(objective: Any, model: "SparseLinearisation", trial: Any) -> SparsePoint:
        theta, n, function = trial.theta, model.n, model.function
        J, error, noise = function.source.sparse_jacobian(theta)
        if len(root_weights := objective.root_weights):
            J.weigh(root_weights)
            noise *= norm(root_weights) / len(root_weights) ** 0.5
        if function.solver is None or not function.solver.suits(J):
            function.solver = Solver(J, n)
        solver, size = function.solver, trial.size
        lengths, scales, cosines, d = np.zeros(n), np.empty(n), np.zeros(n), np.empty(n)
        effect, least = _describe(J[:], theta, trial.r, size, error, lengths, scales, cosines, d)
        # Parameters' rounding errors add up only within a row.
        in_theta = 2 * (n if len(solver.graph.long) else solver.graph.longest) ** 0.5
        noise += EPS * (objective.y_size + float(size) + in_theta * effect)
        U = Damped(J, scales, d)
        point = SparsePoint(theta, trial.r, size, U, lengths, cosines, error, noise, solver)
        # Finite differences have measured their columns already.
        if error == 0 and least < FAR_ABOVE_ROUNDING * noise < math.inf:
            faint = (lengths * np.abs(theta) < FAR_ABOVE_ROUNDING * noise) & (scales != 0)
            false = model._only_rounding(objective, point, faint)
            scales[false] = cosines[false] = 0.0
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
        U, g, solver, room = here.U, here.cosines, here.solver, self.room
        stretch, shrink, self.state[CURRENT] = np.empty(self.n), np.empty(self.n), True
        point = here.theta, here.lengths, here.size, self.bounds, scaling
        if _rescale(*point, self.pressed, self.D, self.units, room, stretch, shrink):
            U = U.holding(((room[0] == 0) & (g >= 0)) | ((room[1] == 0) & (g <= 0)))
            g = g * (U.scales != 0)
        is_sound = here.size > 0 and here.noise < math.inf
        x, fitted, pull = solver.solve(U, g, 1.0) if is_sound else (np.zeros(self.n), 0.0, g)
        # A long step that does little may be the rounding in Jᵀr, pushing it along a free gauge.
        # It is then solved for again from b, which is much shorter than r.
        is_pushed = LONG_STEP * fitted < norm(x) < MOST_PUSH
        newton, self.b = None if is_pushed else x * shrink, np.array([fitted])
        self.A = ScaledJacobian(U, stretch, shrink, solver, pull, newton)

    def look_ahead(self, objective: Any, here: SparsePoint, trial: Any, move: Floats) -> bool:
        """Whether a few more steps, from a trial that went uphill, come out lower than here.

        Turning a long map about one end stretches it, and the next step repairs that. Damping
        would instead creep round the bend. This is the watchdog technique.
        """
        ahead: Any = SparseLinearisation(self.function).new_linearisation(self.m, self.bounds)
        settings = Settings(LM, 0.0, 0.0, 0, True, False)
        ahead.D, control = self.D.copy(), Control(trial.step.control, 1.0, 0, 0, 0, math.inf)
        for _ in range(MOST_AHEAD if here.size < trial.size < math.inf else 0):
            there = ahead.linearise(objective, ahead, trial)
            if not there.noise < math.inf:
                break
            ahead.recentre(there, True)
            trial = try_step(objective, ahead, there, propose(settings, ahead, there, control))
            if trial.size < here.size:
                move[:] = trial.theta - here.theta
                return True
            if not trial.size < there.size:
                break
        return False

    def gradient_of_the_miss(self, here: SparsePoint, step: Floats, r: Floats, g: Floats) -> None:
        missed = (r - here.r - here.U.J.times(step)) / here.size
        g[:] = np.where(step != 0, self.A.stretch * self.A.U.transposed_times(missed), 0.0)


@kernel(allocates=False)
def _describe(
    J: Any, theta: Floats, r: Floats, size: float, error: float,
    lengths: Floats, scales: Floats, cosines: Floats, d: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Fill the last four arrays. Returns the length of the effects |θⱼ|‖Jⱼ‖, and the least."""
    (starts, columns, values), unit = J, 1 / size if size > 1e-300 else 0.0
    for i in range(len(r)):
        for k in range(starts[i], starts[i + 1]):
            lengths[columns[k]] += values[k] * values[k]
            cosines[columns[k]] += values[k] * (unit * r[i])
    measure_columns(columns, values, lengths, scales)
    least = math.inf
    for j in range(len(d)):
        cosines[j], d[j] = cosines[j] * scales[j], lengths[j] * abs(theta[j])
        least = min(least, d[j])
    effect = norm(d)
    d.fill(max(4 * EPS, ERROR_DAMPING * error))
    return effect, least


@kernel(allocates=False)
def _slope_and_curvature(J: Any, r: Floats, step: Floats, size: float) -> tuple[float, float]:
    slope, curvature, unit = 0.0, 0.0, 1 / size
    for i in range(len(r)):
        change = row_product(J[0], J[1], J[2], i, step) * unit
        slope, curvature = slope + r[i] * unit * change, curvature + change * change
    return slope, curvature


@kernel(allocates=False)
def _rescale(
    theta: Floats, lengths: Floats, size: float, bounds: Floats, scaling: bool, pressed: Floats,
    D: Floats, units: Floats, room: Floats, stretch: Floats, shrink: Floats,
) -> bool:  # fmt: skip
    """Fill the last six arrays for a new point. True if it is on a bound."""
    is_on_a_bound = False
    for j in range(len(theta)):
        D[j] = min(max(D[j], lengths[j]), LONGEST_MEMORY * lengths[j]) if scaling else 1.0
        units[j] = size / D[j] if D[j] > 0 else 1.0
        stretch[j] = lengths[j] / D[j] if D[j] > 1e-300 else 0.0
        shrink[j] = 1 / stretch[j] if stretch[j] > 1e-300 else 0.0
        room[0, j], room[1, j] = theta[j] - bounds[0, j], bounds[1, j] - theta[j]
        pressed[0, j] = pressed[1, j]
        is_on_a_bound |= room[0, j] == 0 or room[1, j] == 0
    return is_on_a_bound
