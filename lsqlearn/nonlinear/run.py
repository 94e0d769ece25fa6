"""One run of the iteration: compiled if it must be short, and otherwise driven from Python."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from lsqlearn.core.record import Record
from lsqlearn.core.types import Flags, Floats
from lsqlearn.nonlinear.dispatch import Sparse
from lsqlearn.nonlinear.iteration import COST, FREE_RANK, OFFSET, PARAMS, Status, iterate
from lsqlearn.nonlinear.linearisation import new_work, reached
from lsqlearn.nonlinear.objective import Function, Objective
from lsqlearn.nonlinear.steps.methods import NEWTON, Settings
from lsqlearn.nonlinear.untraced import run_untraced

# Ctrl-C waits for a compiled run, so at its very longest one may take about this many seconds.
LONGEST_COMPILED_RUN = 0.5
# With many parameters a log has fewer rows, so that it does not dominate memory.
MOST_LOG_ROWS, MOST_LOG_ENTRIES, FEWEST_LOG_ROWS = 10_001, 8_000_000, 10
_STATUSES = {status.value: status for status in Status}


class Run(Record):
    """Where a run ended, with [R, z] and r or the sparse point, and what `iterate` returned."""

    theta: Floats
    R: Any
    log: Floats
    status: Status
    iterations: int
    size: float
    noise: float
    jacobian_error: float
    r: Floats | None = None

    @property
    def offset(self) -> float:
        return float(self.log[-1, OFFSET])

    @property
    def first_size(self) -> float:
        return float(2 * self.log[0, COST]) ** 0.5

    @property
    def highest_rank(self) -> int:
        return int(self.log[:, FREE_RANK].max())

    @property
    def lengths(self) -> Floats:
        """Those of the Jacobian's columns."""
        if type(self.R) is not np.ndarray:
            return self.R.lengths
        return np.hypot.reduce(np.abs(self.R[:, :-1]), axis=0, initial=0.0)

    @property
    def is_level(self) -> Any:
        """Whether each column is zero, or was only rounding error."""
        return ~self.R[:, :-1].any(axis=0) if type(self.R) is np.ndarray else self.R.U.scales == 0

    @property
    def cosines(self) -> Floats:
        """Those of the angles between the columns and r."""
        if type(self.R) is not np.ndarray:
            return self.R.cosines
        lengths = self.lengths
        return self.R[:, -1] / self.size @ (self.R[:, :-1] / np.where(lengths > 0, lengths, 1.0))

    def then(self, later: "Run") -> "Run":
        """This run, continued by another. A leap between the two is logged as a step."""
        rows, n = later.log.copy(), len(self.theta)
        leap = rows[0, PARAMS + n :] = rows[0, PARAMS : PARAMS + n] - self.theta
        log = np.vstack([self.log, rows if leap.any() else rows[1:]])
        return later._replace(log=log, iterations=self.iterations + later.iterations)


def run_from(objective: Objective, settings: Settings, start: Floats, bounds: Floats) -> Run:
    function, uncompiled = objective.function, iterate.py_func  # type: ignore[attr-defined]
    if settings.method == NEWTON or isinstance(function, Sparse):
        return _logged(uncompiled, objective, settings, start, bounds)
    if (traced := objective.traced()) is None:
        return run_untraced(objective, settings, start, partial(_logged, iterate, bounds=bounds))
    allowed = LONGEST_COMPILED_RUN / seconds_per_iteration(function, len(traced.y), len(start))
    if allowed >= settings.max_iterations:
        return _logged(iterate, traced, settings, start, bounds)
    if allowed >= 100:  # nearly always enough, and otherwise little is lost
        brief = settings._replace(max_iterations=int(allowed))
        if (run := _logged(iterate, traced, brief, start, bounds)).status != Status.LIMIT:
            return run
    return _logged(uncompiled, objective, settings, start, bounds)


def seconds_per_iteration(function: Function, m: int, n: int) -> float:
    """A generous estimate of the compiled work, from the problem's size alone."""
    program = getattr(function, "program", None)
    evaluation = 0.0 if program is None else 1.5 * program.nanoseconds
    return 1e-9 * (3000 + evaluation + (0.4 * m + 3 * n) * (n + 1) ** 2)


def new_log(settings: Settings, n: int) -> Floats:
    return np.empty(_log_shape(settings.max_iterations, n))


@lru_cache
def _log_shape(iterations: int, n: int) -> tuple[int, int]:
    rows = max(MOST_LOG_ENTRIES // (PARAMS + 2 * n), FEWEST_LOG_ROWS)
    return min(iterations + 1, MOST_LOG_ROWS, rows), PARAMS + 2 * n


def on_bound(theta: Floats, bounds: Floats) -> Flags:
    return (theta == bounds[0]) | (theta == bounds[1])


def _logged(loop: Any, objective: Any, settings: Settings, start: Floats, bounds: Floats) -> Run:
    function: Any = None if loop is iterate else objective.function
    n = len(start)
    theta, log = start.copy(), new_log(settings, n)
    is_sparse = isinstance(function, Sparse)
    work: Any = function.new_work() if is_sparse else new_work(len(objective.y), n)
    status, k, size, noise, error = loop(objective, settings, theta, bounds, work, log)
    R, r = (work.here, None) if is_sparse else reached(work, len(objective.y), n)
    log = log[: k + 1] if 4 * k > len(log) else log[: k + 1].copy()  # to free the rest
    return Run(theta, R, log, _STATUSES[status], k, size, noise, error, r)
