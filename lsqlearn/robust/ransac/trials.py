"""The search that RANSAC and its relatives share: draw many samples, and keep the best fit."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from lsqlearn.core.history import History
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.linalg.random import random_state
from lsqlearn.robust.ransac.scores import MLESAC, SCORES, judge
from lsqlearn.robust.sampling import Deck, fill_residuals, fit_random_sample

# Multiplications in one call of the kernel, and the most trials in it.
WORK_PER_CALL, TRIALS_PER_CALL = 200_000_000, 500
# After this many trials, the history keeps only those that beat all before them.
TRIALS_RECORDED = 1000

Columns = dict[str, Any]

_first_state = lru_cache(maxsize=16)(random_state)  # slow beside a small fit, and mostly of seed 0


@kernel
def run_trials(
    columns: Floats,
    y: Floats,
    score: int,
    epsilon: float,
    span: float,
    deck: Deck,
    sample: Ints,
    theta: Floats,
    cost: Floats,
    consensus: Ints,
) -> int:
    """Fill in each trial's sample, theta, cost and consensus. ``columns`` (n, m) holds Xᵀ.

    Returns how many dependent rows were skipped, or −1 if no n rows are independent.
    """
    n, m = columns.shape
    r, U, pivots, skipped = np.empty(m), np.empty((n, n + 1)), np.empty(n, np.int64), 0
    for t in range(len(theta)):
        drawn = fit_random_sample(columns, y, deck, sample[t], theta[t], U, pivots)
        if drawn == 0:
            return -1
        fill_residuals(columns, y, theta[t], r)
        cost[t], consensus[t] = judge(score, r, epsilon, span, n)
        skipped += drawn - n
    return skipped


class Sampler:
    """A search in progress on the design A (m, n), whose columns should be of similar size.

    ``theta`` and ``cost`` belong to the best of the ``trials`` made so far. ``degenerate`` turns
    True, and no trial is made, if no n rows of A are independent. The same seed gives the same
    trials, however they are divided among calls.
    """

    def __init__(
        self, A: Floats, y: Floats, epsilon: float, score: str = "msac", seed: int = 0
    ) -> None:
        m, n = A.shape
        self.columns, self.y = np.ascontiguousarray(A.T), y
        self.epsilon, self.score = float(epsilon), SCORES[score]
        self.span = _clutter_span(y, epsilon) if self.score == MLESAC else 0.0
        self.theta, self.cost = np.zeros(n), math.inf
        self.trials, self.skipped, self.degenerate = 0, 0, False
        self.times_drawn = np.zeros(m, np.int64)
        self._deck = Deck(np.arange(m, dtype=np.int64), _first_state(seed) >> np.uint64(1))
        self._records: list[tuple[Any, ...]] = []

    def run(self, trials: int) -> "Sampler":
        """Make that many more trials."""
        end = self.trials + trials
        while self.trials < end and not self.degenerate:
            self.advance(end - self.trials)
        return self

    def advance(self, at_most: int) -> None:
        """Make as many more trials as take a moment."""
        size, n = min(at_most, self._affordable()), len(self.theta)
        sample, theta, cost = np.empty((size, n), np.int64), np.empty((size, n)), np.empty(size)
        consensus = np.empty(size, np.int64)
        problem = self.columns, self.y, self.score, self.epsilon, self.span, self._deck
        skipped = run_trials(*problem, sample, theta, cost, consensus)
        if skipped < 0:
            self.degenerate = True
            return

        table = np.arange(self.trials, self.trials + size), sample, theta, cost, consensus
        if self.trials + size > TRIALS_RECORDED:
            kept = _beats_all_before(cost, self.cost) | (table[0] < TRIALS_RECORDED)
            self._records += [tuple(column[kept] for column in table)] * bool(kept.any())
        else:
            self._records.append(table)
        if cost[best := cost.argmin()] < self.cost:
            self.theta, self.cost = theta[best], cost.item(best)
        self.trials, self.skipped = self.trials + size, self.skipped + skipped
        np.add.at(self.times_drawn, sample.ravel(), 1)

    def cost_of(self, r: Floats) -> float:
        return judge(self.score, r.copy(), self.epsilon, self.span, len(self.theta))[0]

    def best(self, count: int) -> Floats:
        """The θ of that many of the best trials on record."""
        _, _, params, cost, _ = self._table()
        return params.take(cost.argsort()[:count], axis=0)

    def history(self, finish: Callable[[Columns], Columns] = dict) -> History:
        """When it is read, ``finish`` may change its columns."""
        return History.when_read(partial(_columns_of, self._table(), finish))

    def _table(self) -> tuple[Any, ...]:
        if len(self._records) > 1:
            self._records = [tuple(map(np.concatenate, zip(*self._records, strict=True)))]
        return self._records[0]

    def _affordable(self) -> int:
        """The next call's trials. Until some are made, each might have to draw every row."""
        n, m = self.columns.shape
        rows_drawn = n + self.skipped // self.trials if self.trials else m
        work = m * (n + 30) + rows_drawn * n * (n + 30)
        return min(max(WORK_PER_CALL // work, 1), TRIALS_PER_CALL)


def _columns_of(table: tuple[Any, ...], finish: Callable[[Columns], Columns]) -> Columns:
    columns = dict(zip(("trial", "sample", "params", "cost", "consensus"), table, strict=True))
    return finish(columns | {"best": _beats_all_before(columns["cost"], math.inf)})


def _beats_all_before(costs: Floats, earlier: float) -> Flags:
    return costs < np.minimum.accumulate(np.append(earlier, costs[:-1]))


def _clutter_span(y: Floats, epsilon: float) -> float:
    """The width of a uniform distribution with y's quartiles, and well above the noise."""
    lower, upper = np.quantile(y, [0.25, 0.75])
    return max(2 * float(upper - lower), 10 * float(epsilon))
