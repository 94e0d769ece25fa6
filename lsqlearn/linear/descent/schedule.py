"""A run of gradient descent: its rate, its epochs, and the record of where it went."""

import math
from dataclasses import dataclass

import numpy as np

from lsqlearn.core.progress import Progress
from lsqlearn.core.types import EPS, Flags, Floats, Ints
from lsqlearn.linalg.random import random_state
from lsqlearn.linear.descent.convergence import Bowl, Goal
from lsqlearn.linear.descent.epochs import Marks, run_epochs

WORK_PER_CALL = 5 * 10**7  # entries of X, between two chances for Ctrl-C
WORK_LIMIT = 10**11  # entries of X that a run of no set length may read
HOPELESS_EPOCHS = 1000
HISTORY_NUMBERS = 500_000

# The cost is called diverged when it has grown by this factor.
BLOW_UP = 1e20

# A run stops a hair inside its goal, so that the rounding of the verdict cannot disagree.
INSIDE = 1 - 1e-9


@dataclass(eq=False)
class Trail:
    """The epochs that were recorded, with θ and the learning rate at each."""

    epochs: Floats
    thetas: Floats
    rates: Floats
    anchored: Flags
    diverged: bool


@dataclass(eq=False)
class Descent:
    """Descent on ½‖Xθ − y‖², where X has its column of ones if there is an intercept."""

    X: Floats
    y: Floats
    bowl: Bowl
    batch_size: int
    schedule: str

    @property
    def steps(self) -> float:
        """Full batches to an epoch."""
        return len(self.y) / self.batch_size

    def safe_rate(self, longest_row: float) -> float:
        """The default η, given the largest ‖xᵢ‖². For the full batch it is 1/L."""
        m, n = self.X.shape
        if self.batch_size == m:
            return 1 / self.bowl.steepest
        # A batch's curvature is L plus a random part, which the longest row bounds. Where all
        # rows are about that long, a step to the very limit would make as much noise as progress.
        mean_row = float(np.square(self.bowl.R).sum()) / m
        random_part = (self.steps - 1) * m / (m - 1) * max(longest_row, 2 * mean_row)
        stable = 1 / (self.bowl.steepest + random_part)
        # An epoch at this rate shrinks every error as far as its own noise would let it.
        ample = max(math.log(m / n) / 2, 1.0) / (self.steps * self.bowl.flattest)
        return min(stable, ample)

    def shrinkage(self, rate: float) -> float:
        """About the share of the error in the flattest direction that an epoch removes."""
        return max(min(rate * self.steps * self.bowl.flattest, 0.25), 1e-300)

    def epochs_needed(self, rate: float, goal: Goal) -> float:
        return (5 - math.log(goal.tolerance)) / self.shrinkage(rate)

    def patience(self, rate: float, goal: Goal) -> int:
        """The most epochs for a run of no set length. One that cannot finish is cut short."""
        affordable = WORK_LIMIT / (self._work + 10**4)
        needed = self.epochs_needed(rate, goal)
        return HOPELESS_EPOCHS + (int(3 * needed) if needed <= affordable else 0)

    def run(
        self,
        start: Floats,
        rate: float,
        goal: Goal,
        epochs: int | None,
        *,
        seed: int,
        each_batch: bool,
    ) -> Trail:
        """Run that many epochs or, for None, until the goal is reached. Divergence ends it."""
        (m, n), total = self.X.shape, epochs or self.patience(rate, goal)
        bowl, marks = self.bowl.packed(), self._marks(start, goal, stops=not epochs)
        order, state = np.arange(m), random_state(seed)
        targets, work = np.zeros((2, m)), np.zeros((5, n))
        targets[0] = self.y
        # The share of an epoch that is done at each of its records.
        stride = self.batch_size if each_batch else m
        shares = np.minimum(np.arange(stride, m + stride, stride) / m, 1.0)
        records = len(shares)
        longest_call = max(min(WORK_PER_CALL // self._work, 10**5 // (n * records)), 1)

        parts = [(np.zeros(1), start[None], np.array([np.nan]), np.zeros(1, bool))]
        theta, was_anchored, done, ended = start, False, 0, False
        with Progress("gradient descent", epochs) as progress:
            while not ended:
                count = min(longest_call, total - done)
                rates, anchored = self._rates(rate, done, count), np.empty(1 + count, bool)
                trail = np.empty((1 + count * records, n))
                trail[0], anchored[0] = theta, was_anchored
                count, ended, diverged = run_epochs(
                    *(self.X, targets, order, state, self.batch_size, rates * self.steps),
                    *(done, bowl, marks, work, anchored, trail),
                )
                ended |= done + count == total
                rows = _worth_keeping(done * records, count * records, n, ended)
                whole, part = np.divmod(rows, records)
                when = done + whole + shares[part]
                parts.append((when, trail[rows + 1], rates[whole], anchored[whole + 1]))
                theta, was_anchored, done = trail[count * records], anchored[count], done + count
                progress.update(done, "epochs")
        when, thetas, rates, flags = map(np.concatenate, zip(*parts, strict=True))
        return Trail(when, thetas, rates, flags, diverged)

    @property
    def _work(self) -> int:
        """The cost of an epoch. A row has an overhead, worth some twenty entries."""
        return self.X.size + 20 * len(self.y)

    def _rates(self, rate: float, done: int, count: int) -> Floats:
        if self.schedule != "decay":
            return np.full(count, rate)
        # This tends to 2/(μt) at step t, which is slow enough for the flattest direction.
        elapsed = np.arange(done, done + count) * self.steps
        return 1 / (1 / rate + elapsed * self.bowl.flattest / 2)

    def _marks(self, start: Floats, goal: Goal, stops: bool) -> Marks:
        # A plain epoch's noise grows with the floor, and an anchored one's with the excess.
        # Near an exact fit, the steps of single rows would be lost in the rounding of θ.
        floor = self.bowl.floor + EPS * len(self.y) * self.bowl.size**2
        anchor = floor if self.schedule == "anchored" and self.steps > 1 else -1.0
        arrival = (INSIDE * goal.excess, INSIDE * goal.tolerance) if stops else (-1.0, -1.0)
        ceiling = BLOW_UP * (self.bowl.excess(start) + self.y @ self.y)
        return Marks(*np.array([anchor, goal.tolerance, *arrival, ceiling]).tolist())


def _worth_keeping(before: int, count: int, n: int, last: bool) -> Ints:
    """Which of the next records go into the history: all at first, then one in 1%, and the last."""
    if before + count <= (room := HISTORY_NUMBERS // (n + 4)):
        return np.arange(count)
    numbers = np.arange(before, before + count + 1)
    per_cent = np.floor(100 * np.log1p(numbers))
    kept = (numbers[1:] <= room) | (per_cent[1:] > per_cent[:-1])
    kept[-1] |= last
    return np.flatnonzero(kept)
