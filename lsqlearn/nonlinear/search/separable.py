"""An objective split into its linear and nonlinear parameters, with an account of the work done."""

from itertools import combinations
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from lsqlearn.autodiff.differences import Differences
from lsqlearn.autodiff.tape import Tape
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.nonlinear.objective import Objective, Target, fill_jacobian, objective_of
from lsqlearn.nonlinear.run import seconds_per_iteration
from lsqlearn.nonlinear.search.black_box import BlackBox, LinearColumns, Slopes, linear_parameters
from lsqlearn.nonlinear.search.draws import Candidates, Scales, is_readable
from lsqlearn.nonlinear.search.projection import polish
from lsqlearn.nonlinear.untraced import Untraced

# The budget: estimated seconds of compiled work, Python calls for a black box, and real seconds
# for a black box that is slow in some way that is not counted.
MOST_SECONDS, MOST_WORK, MOST_SECONDS_UNCOUNTED = 4.0, 2_000_000, 60.0
# No one stage of a round may take more than this share of it.
LARGEST_SHARE = 0.15
MOST_ROWS, MOST_TERMS = 2000, 8
# Lengths of r that differ by less than this share are taken for the same.
EQUAL = 1e-5


class Ranking(NamedTuple):
    """Candidates with their ‖r‖, lowest first, and the plainest first among equals."""

    thetas: Floats
    sizes: Floats
    sensitivities: Floats

    def ordered(self) -> "Ranking":
        ranking = self.at(np.argsort(self.sizes, kind="stable"))
        return ranking.at(np.lexsort([ranking.sensitivities, ranking.levels]))

    def at(self, index: Any) -> "Ranking":
        return Ranking(*(column[index] for column in self))

    def merged(self, other: "Ranking") -> "Ranking":
        return Ranking(*map(np.concatenate, zip(self, other, strict=True))).ordered()

    @property
    def levels(self) -> Ints:
        """A number for each candidate, which it shares with those of equal cost."""
        sizes = np.sort(self.sizes)
        return np.cumsum(np.r_[False, sizes[1:] > sizes[:-1] * (1 + EQUAL)])


class Separable:
    """``unexplained`` is the weighted part of y that candidates are drawn to account for.

    While the search ``is_baffled``, they are drawn more widely.
    """

    def __init__(self, objective: Objective, start: Floats, bounds: Floats, rng: Generator) -> None:
        self.objective = objective = _on_fewer_rows(objective, rng)
        self.bounds, self.rounding, self._rng = bounds, 1e-10 * objective.y_size, rng
        self.tape = objective.function if type(objective.function) is Tape else None
        self._seconds_per_step = seconds_per_iteration(
            objective.function, len(objective.y), len(start)
        )
        self._began, self._seconds = monotonic(), 0.0
        y = objective.y[None] - np.median(objective.y[objective.used])
        objective.weigh(y)
        self.unexplained, self.is_baffled = y[0], False

        if self.tape is not None:
            self.linear = self.tape.program.roles.linear
            basis: Any = self.tape.for_columns(np.flatnonzero(self.linear))
        else:
            self._box = BlackBox(objective.function, len(objective.y), start)
            self.linear = np.zeros(len(start), bool)
            samples = self.draw(np.full((12, len(start)), np.nan))
            self.linear = linear_parameters(self._box, samples, bounds)
            basis = LinearColumns(self._box, np.flatnonzero(self.linear), bounds)
        self._basis = objective._replace(function=basis, progress=None)

    @property
    def spent(self) -> float:
        """The share of the budget that has gone."""
        if self.tape is not None:
            return self._seconds / MOST_SECONDS
        return max(self._box.work / MOST_WORK, (monotonic() - self._began) / MOST_SECONDS_UNCOUNTED)

    def affordable(self, count: int, steps: int = 1) -> int:
        """So many candidates, or fewer if they would take over a tenth of the budget."""
        return int(min(max(MOST_SECONDS / 10 / (self._seconds_per_step * steps), 4), count))

    def draw(self, thetas: Floats) -> Floats:
        """Fill in the NaNs of some candidates."""
        scales = Scales(self._rng, len(thetas), self.unexplained, self.is_baffled)
        candidates = Candidates(scales, thetas, self.linear, self.bounds)
        if self.tape is not None and is_readable(self.tape):
            candidates.from_tape(self.tape, self.objective.y)
        else:
            candidates.from_inputs(self.objective.inputs(), self.objective.y)
        return thetas

    def polish(self, thetas: Floats, steps: int) -> Ranking:
        """Project the candidates, and give each so many steps."""
        thetas, scores = thetas.copy(), np.full((len(thetas), 2), np.inf)
        linear, n = np.flatnonzero(self.linear), thetas.shape[1]
        seconds = self._seconds_per_step * (steps + 0.5)
        block = max(int(0.2 / seconds), 1) if self.tape else 1  # so that Ctrl-C is heard
        before, both = self.spent, (self.objective.traced(), self._basis.traced())
        called_back = []
        if both[0] is None:
            slopes: Any = self.tape or Slopes(self._box, len(self.objective.y), self.bounds)
            objective = self.objective._replace(function=slopes, progress=None)
            called_back = [Untraced(objective, n), Untraced(self._basis, n, 0.0, len(linear))]
            both = called_back[0].traced, called_back[1].traced
        for first in range(0, len(thetas), block):
            if self.spent > before + LARGEST_SHARE:
                break
            if self.tape is None and steps:
                slopes.forget()
            part = thetas[first : first + block], scores[first : first + block]
            polish(*both, linear, self.bounds, steps, *part)
            for each in called_back:
                each.raise_any_failure()
            self._seconds += seconds * len(part[1])
        return Ranking(thetas, *scores.T).ordered()

    def rank_at(self, theta: Floats) -> int:
        J = np.empty((len(theta), len(self.objective.y)))
        fill_jacobian(self._afresh(), theta, J)
        J /= np.hypot.reduce(np.abs(J), axis=1, keepdims=True)
        return int(np.linalg.matrix_rank(np.where(np.isfinite(J), J, 0.0), 1e-6))

    def terms(self, theta: Floats) -> list[Flags]:
        """For each linear parameter, the others that shape its column of B."""
        B, shaping = self._columns_at(theta), np.zeros((self.linear.sum(), len(theta)), bool)
        for j in np.flatnonzero(~self.linear):
            moved = theta.copy()
            moved[j] *= 1.01 if self.bounds[0, j] <= 1.01 * theta[j] <= self.bounds[1, j] else 0.99
            change = np.abs(self._columns_at(moved) - B).max(axis=1)
            shaping[:, j] = change > 1e-9 * np.abs(B).max(axis=1)
        shaping[:, ~self.linear & ~shaping.any(axis=0)] = True  # one of no effect may be anyone's
        return list(np.unique(shaping[shaping.any(axis=1)], axis=0)[::-1])[:MOST_TERMS]

    def plainest(self, theta: Floats, size: float, start: Floats) -> Floats:
        """Give parameters the start's signs, and like terms its order, where that costs nothing.

        With no start, they are made positive, and put in rising order.
        """

        def unless_worse(other: Floats) -> Floats:
            if (np.clip(other, *self.bounds) != other).any():
                return theta
            tried = self.polish(other[None], 0)
            return tried.thetas[0] if tried.sizes[0] <= size * (1 + 1e-9) + self.rounding else theta

        for j in np.flatnonzero(~self.linear):
            if theta[j] * (-1 if start[j] < 0 else 1) < 0:
                theta = unless_worse(np.where(np.arange(len(theta)) == j, -theta, theta))
        for one, other in combinations(self.terms(theta), 2):
            a, b = np.flatnonzero(one & ~other), np.flatnonzero(other & ~one)
            if len(a) == len(b) > 0 and _out_of_order(theta, start, a, b):
                swapped = theta.copy()
                swapped[a], swapped[b] = theta[b], theta[a]
                theta = unless_worse(swapped)
        return theta

    def twin(self, theta: Floats) -> Floats | None:
        """The same curve with two parameters of one term swapped, as a drug's two rates may be."""
        pairs = list(combinations(np.flatnonzero(~self.linear)[:MOST_TERMS].tolist(), 2))
        if not pairs:
            return None
        size = self.polish(theta[None], 0).sizes[0]
        swapped = np.tile(theta, (len(pairs), 1))
        for row, (j, k) in zip(swapped, pairs, strict=True):
            row[[j, k]] = row[[k, j]]
        tried = self.polish(np.clip(swapped, *self.bounds), 0)
        for other in tried.thetas[tried.sizes <= size * (1 + 1e-9) + self.rounding]:
            moved = ~self.linear & ~np.isclose(other, theta, 1e-3, 0)
            if moved.any() and all(term[moved].std() == 0 for term in self.terms(theta)):
                return other
        return None

    def _afresh(self) -> Objective:
        """Finite differences remember their steps, which would not suit another candidate."""
        if self.tape is not None:
            return self.objective
        return self.objective._replace(function=Differences(self._box, *self.bounds))

    def _columns_at(self, theta: Floats) -> Floats:
        theta = np.clip(np.where(self.linear, 0.0, theta), *self.bounds)
        B = np.empty((self.linear.sum(), len(self.objective.y)))
        self._basis.residuals(theta)
        fill_jacobian(self._basis, theta, B)
        return B


def _out_of_order(theta: Floats, start: Floats, a: Ints, b: Ints) -> bool:
    """Whether two like terms, with the parameters a and b, should change places."""
    for j, k in zip(a, b, strict=True):
        if np.isnan(start[j]) != np.isnan(start[k]):
            j, k = (k, j) if np.isnan(start[j]) else (j, k)
            return abs(theta[k] - start[j]) < abs(theta[j] - start[j])
        if abs(start[j] - start[k]) > 0:
            return (theta[j] - theta[k]) * (start[j] - start[k]) < 0
    return theta[a[0]] > theta[b[0]]


def _on_fewer_rows(objective: Objective, rng: Generator) -> Objective:
    """A weighted sample of many rows, in which those far from the median are seldom missed."""
    m, tape = len(objective.y), objective.function
    if m <= MOST_ROWS or type(tape) is not Tape or objective.whiten is not None:
        return objective
    root_weights = objective.root_weights if len(objective.root_weights) else np.ones(m)
    far = np.abs(root_weights * (objective.y - np.median(objective.y[objective.used])))
    far = (far / (far.max() or 1.0)) ** 2
    chances = np.minimum(MOST_ROWS / 2 * (far / (far.sum() or 1.0) + 1 / objective.rows), 1.0)
    rows = np.flatnonzero((rng.random(m) < chances) & (root_weights > 0))
    if (fewer := tape.for_rows(rows)) is None:
        return objective
    target = Target(objective.y[rows], root_weights[rows] / np.sqrt(chances[rows]))
    return objective_of(fewer, target, lambda: objective.inputs()[:, rows], None)
