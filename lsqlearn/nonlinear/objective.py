"""What the iteration minimises: the length of weighted residuals, which have derivatives.

The iteration is written once, and runs both ways. Compiled, it works on a `Traced` objective. As
plain Python it works on an `Objective`, which may call any function. The ``fill_`` functions here
do the right thing for each.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from lsqlearn.autodiff.structure import Roles
from lsqlearn.autodiff.tape import tape_jacobian, tape_values
from lsqlearn.core.kernel import compiled_as, kernel
from lsqlearn.core.noise import Whitening
from lsqlearn.core.progress import Progress
from lsqlearn.core.record import Record
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import norm

UNWEIGHTED = np.empty(0)
# Of a function that is not traced, no more parameters than this are suspected of being phases.
MOST_PHASES = 20


class Function(Protocol):
    """A vector function of θ. Jacobians are stored transposed, (n, m).

    One that the machine can run, as a tape is, also has a ``program`` and its ``memory``.
    """

    derivatives: str

    def values(self, theta: Floats, out: Floats) -> None: ...

    def jacobian(self, theta: Floats, out: Floats) -> tuple[float, float]:
        """Also returns the relative error of the columns, and the noise in the values."""

    def second_derivatives(self, theta: Floats, j: int, out: Floats) -> None: ...


class Target(NamedTuple):
    """What a function is compared with. ``whiten`` undoes correlations, in place."""

    y: Floats
    root_weights: Floats = UNWEIGHTED
    whiten: Whitening | None = None


class Traced(NamedTuple):
    value_code: Ints
    jacobian_code: Ints
    memory: Floats
    y: Floats
    y_size: float
    root_weights: Floats


class Objective(Record):
    """r = root_weights · whiten(function(θ) − y).

    ``y_size`` is the length of y, weighted like r, and ``spread`` is what the best constant leaves
    of that. ``inputs()`` gives the columns of x, as an array (k, m).
    """

    function: Function
    y: Floats
    root_weights: Floats
    whiten: Whitening | None
    y_size: float
    spread: float
    inputs: Callable[[], Floats]
    progress: Progress | None

    def weigh(self, rows: Floats) -> None:
        """Weight each row of an array (k, m), in place."""
        if self.whiten is not None:
            self.whiten(rows)
        weigh(rows, self.root_weights)

    def residuals(self, theta: Floats) -> Floats:
        r = np.empty(len(self.y))
        fill_residuals(self, theta, r)
        return r

    def towards(self, target: Target) -> "Objective":
        """The same function, compared with other data or under other weights."""
        return objective_of(self.function, target, self.inputs, self.progress)

    def traced(self) -> Traced | None:
        """The form that kernels take, if there is one."""
        tape: Any = self.function
        if getattr(tape, "program", None) is None or self.whiten is not None:
            return None
        values, jacobian = tape.program.value_code, tape.program.jacobian_code
        return Traced(values, jacobian, tape.memory, self.y, self.y_size, self.root_weights)

    @property
    def used(self) -> Any:
        """An index for the rows that count."""
        return self.root_weights > 0 if len(self.root_weights) else slice(None)

    @property
    def rows(self) -> int:
        return int(np.count_nonzero(self.root_weights)) if len(self.root_weights) else len(self.y)


def roles_in(objective: Objective, n: int) -> Roles:
    """What a tape shows. Of any other function, a parameter may be a phase or an edge."""
    if (program := getattr(objective.function, "program", None)) is not None:
        return program.roles
    roles, edges = _any_roles(n), getattr(objective.function, "edges", None)
    return roles if edges is None else roles._replace(edges=edges)


@lru_cache
def _any_roles(n: int) -> Roles:
    return Roles(np.zeros(n, bool), np.full(n, n <= MOST_PHASES), np.ones(n, bool))


def objective_of(
    function: Function, target: Target, inputs: Callable[[], Floats], progress: Progress | None
) -> Objective:
    y, root_weights, whiten = target
    if whiten is None:
        size, spread = sizes_of(y, root_weights)
    else:
        rows = np.array([y, np.ones(len(y))])
        whiten(rows)
        weigh(rows, root_weights)
        size, spread = _size_and_spread(*rows)
    return Objective(function, y, root_weights, whiten, size, spread, inputs, progress)


@kernel
def sizes_of(y: Floats, root_weights: Floats) -> tuple[float, float]:
    """An objective's ``y_size`` and ``spread``."""
    weighted, constant = np.empty(len(y)), np.empty(len(root_weights))
    if len(root_weights) == 0:
        mean = _mean(y)
        for i in range(len(y)):
            weighted[i] = y[i] - mean
        return norm(y), norm(weighted)
    for i in range(len(y)):
        constant[i], weighted[i] = root_weights[i], root_weights[i] * y[i]
    return _size_and_spread(weighted, constant)


@kernel(allocates=False, reorder_sums=True)
def _mean(y: Floats) -> float:
    share, mean = 1 / len(y), 0.0
    for i in range(len(y)):
        mean += share * y[i]
    return mean


@kernel(allocates=False, reorder_sums=True)
def _size_and_spread(y: Floats, constant: Floats) -> tuple[float, float]:
    size, length, along = norm(y), norm(constant), 0.0
    for i in range(len(y)):
        constant[i] /= length
        along += constant[i] * y[i]
    for i in range(len(y)):
        y[i] -= along * constant[i]
    return size, norm(y)


@kernel(allocates=False)
def weigh(rows: Floats, root_weights: Floats) -> None:
    """A weight of zero silences its entry, even if that is NaN."""
    for j in range(len(rows)):
        for i in range(len(root_weights)):
            rows[j, i] = rows[j, i] * root_weights[i] if root_weights[i] != 0.0 else 0.0


def _traced_residuals(objective: Traced, theta: Floats, r: Floats) -> float:
    tape_values(objective.value_code, objective.memory, theta, r)
    y, root_weights = objective.y, objective.root_weights
    for i in range(len(r)):
        r[i] -= y[i]
    for i in range(len(root_weights)):
        r[i] = r[i] * root_weights[i] if root_weights[i] != 0.0 else 0.0
    return norm(r)


def _traced_jacobian(objective: Traced, theta: Floats, J: Floats) -> tuple[float, float]:
    tape_jacobian(objective.value_code, objective.jacobian_code, objective.memory, theta, J)
    weigh(J, objective.root_weights)
    return objective.memory[len(theta)], objective.memory[len(theta) + 1]


@compiled_as(_traced_residuals, allocates=False)
def fill_residuals(objective: Any, theta: Floats, r: Floats) -> float:
    """Fill r, and return its length."""
    if type(objective) is Traced:
        return _traced_residuals(objective, theta, r)
    objective.function.values(theta, r)
    r -= objective.y
    objective.weigh(r[None])
    return np.float64(norm(r))  # so that dividing by it follows the same rules as in a kernel


@compiled_as(_traced_jacobian, allocates=False)
def fill_jacobian(objective: Any, theta: Floats, J: Floats) -> tuple[float, float]:
    """Fill J (n, m), and return its relative error and the noise in the residuals."""
    if type(objective) is Traced:
        return _traced_jacobian(objective, theta, J)
    error, noise = objective.function.jacobian(theta, J)
    if noise > 0:
        each_row = np.full((1, J.shape[1]), noise / J.shape[1] ** 0.5)
        objective.weigh(each_row)
        noise = norm(each_row[0])
    objective.weigh(J)
    return error, noise


@compiled_as(lambda objective, theta, r, D, S: None, allocates=False)  # it is for Newton's method
def fill_curvature(objective: Any, theta: Floats, r: Floats, D: Floats, S: Floats) -> None:
    """Fill S with Σ rᵢ∇²rᵢ, its rows and columns divided by D."""
    second = np.empty((len(theta), len(r)))
    for j in range(len(theta)):
        objective.function.second_derivatives(theta, j, second)
        objective.weigh(second)
        S[j] = second @ (r / D[j]) / D
    S[:] = np.nan_to_num((S + S.T) / 2, posinf=0.0, neginf=0.0)


@compiled_as(lambda objective, iteration: None, allocates=False)  # compiled runs are short
def report(objective: Any, iteration: int) -> None:
    if type(objective) is Objective and objective.progress is not None:
        objective.progress.update(iteration)
