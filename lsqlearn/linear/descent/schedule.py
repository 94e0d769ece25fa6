"""A run of gradient descent: its rate, its epochs, and the record of where it went."""

import math
from typing import Any

import numpy as np

from lsqlearn.core.progress import Progress
from lsqlearn.core.record import Record
from lsqlearn.core.types import EPS, Floats, Ints
from lsqlearn.core.vectors import dot, largest, row_lengths
from lsqlearn.linalg.random import random_state
from lsqlearn.linalg.scaling import Response
from lsqlearn.linear.descent.convergence import Bowl, Goal
from lsqlearn.linear.descent.epochs import Marks, run_epochs

WORK_PER_CALL = 5 * 10**7  # entries of X, between two chances for Ctrl-C
WORK_LIMIT = 10**11  # entries of X that a run of no set length may read
HOPELESS_EPOCHS = 1000
HISTORY_NUMBERS = 500_000
SHORT_ROW, CACHED_ENTRIES = 30, 2**19

# The cost is called diverged when it has grown by this factor.
BLOW_UP = 1e20

# A run stops a hair inside its goal, so that the rounding of the verdict cannot disagree.
INSIDE = 1 - 1e-9


class Trail(Record):
    """The θ that were recorded, in ``parts``, each with their numbers. The start is number 0.

    A record is made after every ``stride`` rows. The last so many epochs were ``anchored``.
    """

    parts: list[tuple[Ints, Floats]]
    stride: int
    epochs: int
    anchored: int
    diverged: bool


class Descent(Record):
    """Descent on ½‖Xθ − y‖², where X has its column of ones if there is an intercept."""

    X: Any
    y: Floats
    bowl: Bowl
    batch_size: int
    schedule: str

    @property
    def steps(self) -> float:
        """Full batches to an epoch."""
        return len(self.y) / self.batch_size

    def safe_rate(self) -> float:
        """The default η. For the full batch it is 1/L."""
        m, n = self.X.shape
        if self.batch_size == m:
            return 1 / self.bowl.steepest
        # A batch's curvature is L plus a random part, which the longest row bounds. Where all
        # rows are about that long, a step to the very limit would make as much noise as progress.
        longest_row, mean_row = largest(row_lengths(self.X)) ** 2, self.bowl.trace / m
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
        self, start: Floats, rate: float, goal: Goal, epochs: int | None, seed: int, stride: int
    ) -> Trail:
        """Run that many epochs or, for None, until the goal is reached. Divergence ends it.

        θ is recorded after every ``stride`` rows, which are a batch or all of them.
        """
        (m, n), total = self.X.shape, epochs or self.patience(rate, goal)
        marks, order, state = self._marks(start, goal, not epochs), np.arange(m), random_state(seed)
        targets, work = np.zeros((2, m)), np.zeros((5, n))
        targets[0], records = self.y, -(-m // stride)
        longest_call = max(min(WORK_PER_CALL // self._work, 10**5 // (n * records)), 1)

        X = self.X.T if (by_columns := goes_by_columns(m, n, self.batch_size)) else self.X
        parts, done, anchored, ended = [(np.zeros(1, int), start[None])], 0, 0, False
        with Progress("gradient descent", epochs) as progress:
            while not ended:
                count = min(longest_call, total - done)
                rates = self._rates(rate, np.arange(done, done + count)) * self.steps
                trail = np.empty((1 + count * records, n))
                trail[0] = start
                count, anchored, ended, diverged = run_epochs(
                    X, by_columns, targets, order, state, self.batch_size, rates, done,
                    self.bowl.table, marks, work, anchored, trail,
                )  # fmt: skip
                ended |= done + count == total
                numbers = _worth_keeping(done * records, count * records, n, ended)
                parts.append((numbers, trail.take(numbers - done * records, axis=0)))
                start, done = trail[count * records], done + count
                progress.update(done, "epochs")
        return Trail(parts, stride, done, anchored, diverged)

    @np.errstate(all="ignore")
    def history(
        self, trail: Trail, rate: float, response: Response, rate_unit: float
    ) -> dict[str, Any]:
        """The columns of a `History`. The user's learning rate is ``rate * rate_unit``."""
        m, table = len(self.y), self.bowl.table
        numbers, thetas = map(np.concatenate, zip(*trail.parts, strict=True))
        whole, part = np.divmod(numbers - 1, -(-m // trail.stride))
        excess = np.square((thetas - table[-1]) @ table[: thetas.shape[1]].T).sum(axis=1) / 2
        return {
            "epoch": whole + np.minimum((part + 1) * trail.stride / m, 1.0),
            "params": response.to_user(thetas),
            "cost": (self.bowl.floor + excess) * response.unit * response.unit,
            "learning_rate": np.where(numbers > 0, self._rates(rate, whole), np.nan) * rate_unit,
            "anchored": whole >= trail.epochs - trail.anchored,
        }

    @property
    def _work(self) -> int:
        """The cost of an epoch. A row has an overhead, worth some twenty entries."""
        return self.X.size + 20 * len(self.y)

    def _rates(self, rate: float, epochs: Ints) -> Floats:
        if self.schedule != "decay":
            return np.full(len(epochs), rate)
        # This tends to 2/(μt) at step t, which is slow enough for the flattest direction.
        return 1 / (1 / rate + epochs * self.steps * self.bowl.flattest / 2)

    def _marks(self, start: Floats, goal: Goal, stops: bool) -> Marks:
        # A plain epoch's noise grows with the floor, and an anchored one's with the excess.
        # Near an exact fit, the steps of single rows would be lost in the rounding of θ.
        floor = self.bowl.floor + EPS * len(self.y) * self.bowl.size**2
        anchor = floor if self.schedule == "anchored" and self.steps > 1 else -1.0
        arrival = (INSIDE * goal.excess, INSIDE * goal.tolerance) if stops else (-1.0, -1.0)
        ceiling = BLOW_UP * (self.bowl.gauge(start)[0] + dot(self.y, self.y))
        return Marks(anchor, goal.tolerance, *arrival, ceiling)


def goes_by_columns(m: int, n: int, batch_size: int) -> bool:
    """A full batch is quicker a column at a time, unless long rows must come from memory."""
    return batch_size == m and (n <= SHORT_ROW or m * n <= CACHED_ENTRIES)


def _worth_keeping(before: int, count: int, n: int, last: bool) -> Ints:
    """The next records that go into the history: all at first, then one in 1%, and the last."""
    if before + count <= (room := HISTORY_NUMBERS // (n + 4)):
        return np.arange(before + 1, before + count + 1)
    numbers = np.arange(before, before + count + 1)
    per_cent = np.floor(100 * np.log1p(numbers))
    kept = (numbers[1:] <= room) | (per_cent[1:] > per_cent[:-1])
    kept[-1] |= last
    return numbers[1:][kept]
