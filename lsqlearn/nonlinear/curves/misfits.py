"""Other kinds of noise, whose residuals are worked out row by row, and are not just h − y.

A compiled *step* turns each h into a residual r, and a factor ∂r/∂h by which the chain rule scales
that row of the model's Jacobian. The step may move the inputs, and ask for h and its slopes there,
as often as it needs. For a traced model all this is one program, which the compiled loop runs.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.differences import Differences
from lsqlearn.autodiff.machine import run
from lsqlearn.autodiff.own_loops import compiled
from lsqlearn.autodiff.program import Operand, Program, code_of, row_of, write_program
from lsqlearn.autodiff.rules import Calculus
from lsqlearn.autodiff.structure import Roles, read_roles
from lsqlearn.autodiff.tape import Tape, tape_jacobian, tape_values
from lsqlearn.autodiff.tracer import Node
from lsqlearn.autodiff.vocabulary import chain
from lsqlearn.core.inputs.checks import floats, same_length
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.curves.data_sets import JointModel
from lsqlearn.nonlinear.curves.joint import JointProblem
from lsqlearn.nonlinear.curves.starts import Descents
from lsqlearn.nonlinear.objective import Target
from lsqlearn.nonlinear.problem import Problem

# The rows of `Misfits.rows`, and the first two planes of `Misfits.planes`.
FACTOR, RESIDUAL, VALUE = range(3)
SLOPE, INPUT = range(2)
# A generous cost of a step, in nanoseconds a row, and number of passes that moving inputs take.
STEP_NANOSECONDS, PASSES = 15.0, 8


@dataclass(eq=False)
class NoiseProblem(Descents):
    """A sum of squares that is linear in no parameter, and so is hard to search.

    Where p0 will not do, plain least squares is near enough to say where to start, and does the
    searching. ``weights`` are those that the noise gives the rows at the answer.
    """

    weights: Any = None
    residuals_at = refit_many = None  # type: ignore[assignment]  # they hold the weights still

    @property
    def used(self) -> Flags:
        y, root_weights, _ = self.data.target
        return root_weights > 0 if len(root_weights) else np.ones(len(y), bool)

    def plain(self, target: Target) -> Problem:
        model: Any = self.model
        kind, data = JointProblem if type(model) is JointModel else Problem, self.data
        parts = self.parameters, data._replace(target=target), model, self.options, False
        return kind(model.call, None, *parts)

    def changed(self, y: Any = None, weights: Any = None, fixed: Any = None) -> Self:
        if weights is not None:
            weights, own = floats(weights, "weights").ravel(), self.data.weights
            same_length("weights", len(weights), "the fit", len(self.used))
            if not ((weights == 0) | (weights == 1) | (weights == self.weights))[self.used].all():
                raise ValueError(
                    "The weights of this fit follow from its noise. Give 0 for a row to leave "
                    "out, and 1 for the others."
                )
            weights = (self.used & (weights != 0)) * (1.0 if own is None else own)
        return super().changed(y, weights, fixed)


class Misfits:
    """The residuals as a function of θ, given the ``model``, which is such a function too.

    The step's operands are ``rows`` (3, m), the ``planes`` (·, k, m) of the k inputs that move,
    its own ``state`` (·, m), a ``dial`` of one number, and the length of the rounding error, which
    it may add to. It is also told k and m. If there are inputs, it is called before the model is,
    and then after each pass until it leaves the dial at zero.

    ``inputs`` are the places of the inputs among the constants of a tape.
    """

    def __init__(self, model: Any, n: int, step: Any, shape: Any, inputs: Any = ()) -> None:
        """``shape`` is the number of planes, k, the number of rows of state, and m."""
        self.model, self.derivatives, (planes, k, states, m) = model, model.derivatives, shape
        self.program: Program | None = None
        self.edges = getattr(model, "edges", None)
        if type(model) is Tape:
            self.program = program = _program(model.nodes, model.output, n, step, shape, inputs)
            self.memory = memory = np.empty(program.memory_size)
            memory[: len(program.preamble)] = program.preamble
            for place, own in zip(program.places, model.program.places, strict=False):
                memory[place] = model.memory[own]
            first = program.places[-2].start
        else:
            first, self.memory = n + 2, np.zeros(n + 3 + _height(shape) * m)
            self._codes = _codes(n, step, shape)
            self.memory[:n] = np.nan
        table = self.memory[first : (last := first + _height(shape) * m)].reshape(-1, m)
        self.rows, self.state = table[:3], table[-states:]
        self.planes = table[3:-states].reshape(planes, k, m)
        self.dial, self.memory[last] = self.memory[last : last + 1], 0.0

    def as_function(self) -> Any:
        """What an objective is to be given."""
        return Tangents(self) if isinstance(self.model, Differences) else self

    def evaluate(self, theta: Floats, h: Floats) -> None:
        """Fill in h, and the slopes if there are any, where there is no program to do so."""
        if isinstance(self.model, Differences):
            h[:] = self.model.function(theta)  # its own `values` would not see that x has moved
        else:
            self.model.values(theta, h)

    def values(self, theta: Floats, out: Floats) -> None:
        if self.program:
            return tape_values(self.program.value_code, self.memory, theta, out)
        self.memory[: len(theta)], is_moving = theta, True
        if has_inputs := self.planes.size > 0:
            run(self._codes[0], self.memory, out)
        while is_moving:
            self.evaluate(theta, self.rows[VALUE])
            run(self._codes[1], self.memory, out)
            is_moving = has_inputs and self.dial[0] != 0
        out[:] = self.rows[RESIDUAL]

    def refresh(self, theta: Floats) -> None:
        self.values(theta, self.rows[RESIDUAL])

    def move_to(self, theta: Floats) -> None:
        """Bring the table to θ, unless it is there."""
        if not len(theta) or self.memory[: len(theta)].tobytes() != theta.tobytes():
            self.refresh(theta)

    def jacobian(self, theta: Floats, out: Floats) -> tuple[float, float]:
        assert self.program is not None
        tape_jacobian(self.program.value_code, self.program.jacobian_code, self.memory, theta, out)
        return 0.0, self.memory[len(theta) + 1]

    def sparse_jacobian(self, theta: Floats) -> tuple[Any, float, float]:
        """The model's noise is taken to be in proportion to h."""
        self.move_to(theta)
        (J, error, noise), (factors, _, h) = self.model.sparse_jacobian(theta), self.rows
        J.weigh(factors)
        gain = noise and norm(factors * h) / (norm(h) or 1.0)
        return J, error, self.memory[len(theta) + 1] + noise * gain


class Tangents(Differences):
    """For a model that has no tape. Beside a θ, only h is differenced, and the step is not made."""

    def __init__(self, misfits: Misfits) -> None:
        model, (factors, r, h) = misfits.model, misfits.rows
        super().__init__(lambda t: r + factors * (model.function(t) - h), model.lower, model.upper)
        self.enough, self._misfits = model.enough, misfits
        if model.ensemble and not misfits.planes.size:  # it was traced at the measured x
            self.ensemble = lambda thetas: r + factors * (model.ensemble(thetas) - h)

    def at(self, theta: Floats) -> Floats:
        self._misfits.move_to(theta)
        return self._misfits.rows[RESIDUAL].copy()


def _height(shape: tuple[int, int, int, int]) -> int:
    planes, k, states, _ = shape
    return 3 + planes * k + states


def _step_rows(n: int, first: int, step: Any, shape: Any) -> tuple[list[Any], tuple[int, ...]]:
    """What comes before the model, and the step itself, for a table at this place in memory."""
    _, k, states, m = shape
    last, noise = first + _height(shape) * m, Operand(n + 1)
    parts = Operand(first, 1, k), Operand(first + 3 * m, 1, m), Operand(last - states * m, 1)
    row = row_of(op.COPY, m, *parts, Operand(last), noise, loop=(compiled(step).address, 0))
    return [row_of(op.COPY, 1, Operand(n), Operand(n), noise), row] if k else [], row


@lru_cache(maxsize=16)
def _codes(n: int, step: Any, shape: tuple[int, int, int, int]) -> tuple[Ints, Ints]:
    before, row = _step_rows(n, n + 2, step, shape)
    return code_of(before, shape[-1]), code_of([row], shape[-1])


@lru_cache(maxsize=64)
def _program(
    nodes: tuple[Node, ...], output: int, n: int, step: Any, shape: Any, inputs: tuple[int, ...]
) -> Program:
    """The table is two more constants, the first of which is the factors."""
    (_, k, _, m), count = shape, sum(node[0] == op.CONSTANT for node in nodes)
    table = (op.CONSTANT, count, 0, m), (op.CONSTANT, count + 1, 0, (_height(shape) - 1) * m + 1)
    graph = Calculus(nodes + table)
    h, factors = graph.traced[output], graph.traced[-2]
    moving = [graph.traced[nodes.index((op.CONSTANT, place, 0, m))] for place in inputs]
    values = [h.index, *(graph.derivative(h, x).index for x in moving)]
    columns = [chain(factors, graph.derivative(h, j)).index for j in range(n)]
    # With few counts or wide errors, even a smooth rise may be sharpened into an edge.
    roles = Roles(np.zeros(n, bool), read_roles(nodes, output, n).phases, np.ones(n, bool))
    program = write_program(graph, values, columns, n, roles)

    # What the model would hand out goes into the table instead.
    first, model = program.places[-2].start, program.value_code[1:].copy()
    emits = model[:, op.OPERATION] == op.EMIT
    model[emits, op.OPERATION] = op.COPY
    model[emits, op.OFFSET + 2] += first + VALUE * m
    rows, step_row = _step_rows(n, first, step, shape)
    again, dial = len(rows) + 1, Operand(first + _height(shape) * m)
    for j, place in enumerate(inputs):
        X = Operand(first + (3 + INPUT * k + j) * m, 1)
        rows.append(row_of(op.COPY, m, X, X, Operand(program.places[place].start, 1)))
    rows += [*model.tolist(), step_row]
    rows += [row_of(op.REPEAT, m, dial, loop=(0, again))] * (k > 0)
    r = Operand(first + RESIDUAL * m, 1)
    rows.append(row_of(op.EMIT, m, r, r, Operand(0, 1)))
    code = code_of(rows, block=program.value_code[0, op.OFFSET])
    nanoseconds = (program.nanoseconds + STEP_NANOSECONDS * m) * (PASSES if k else 1)
    return program._replace(value_code=code, nanoseconds=nanoseconds)
