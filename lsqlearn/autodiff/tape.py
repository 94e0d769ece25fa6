"""A function of θ, traced: its values and exact derivatives at the speed of a kernel."""

from collections.abc import Callable
from contextlib import suppress
from dis import opmap
from linecache import getline
from traceback import walk_tb
from typing import Any

import numpy as np

import lsqlearn.autodiff.machine as op
import lsqlearn.autodiff.special  # noqa: F401 (it adds to what can be traced)
from lsqlearn.autodiff.machine import run
from lsqlearn.autodiff.program import Program, assemble
from lsqlearn.autodiff.stand_ins import Copier
from lsqlearn.autodiff.tracer import (
    BLANKS,
    NEEDS_NUMBERS,
    Graph,
    Node,
    Tracer,
    Untraceable,
)
from lsqlearn.autodiff.vocabulary import chain
from lsqlearn.core.borrowing import borrow
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import copy_into, norm

# Writing out the derivatives takes time in proportion to operations times parameters.
MOST_DERIVATIVE_WORK = 200_000
# A function with more constants than this may be looping over x.
LOOP_LENGTH = 32
_LIBRARIES = ("lsqlearn", "numpy", "scipy", "numba")
_SOLVERS = ("scipy.integrate", "scipy.optimize")


@kernel(allocates=False)
def tape_values(value_code: Ints, memory: Floats, theta: Floats, out: Floats) -> None:
    copy_into(memory[: len(theta)], theta)
    run(value_code, memory, out)


@kernel(allocates=False)
def tape_jacobian(
    value_code: Ints, jacobian_code: Ints, memory: Floats, theta: Floats, out: Floats
) -> None:
    """Fill ``out`` (n, m) with the transposed Jacobian."""
    for j in range(len(theta)):
        if memory[j] != theta[j]:  # the values left in memory are those of another θ
            tape_values(value_code, memory, theta, out[0])
    run(jacobian_code, memory, borrow(out, 0, 1, out.size)[0])


@kernel
def _distance(
    value_code: Ints, memory: Floats, theta: Floats, direct: Floats, emphasis: Floats
) -> float:
    gap = np.empty(len(direct))
    tape_values(value_code, memory, theta, gap)
    for i in range(len(gap)):
        weight = emphasis[i] if len(emphasis) else 1.0
        gap[i] = weight * (gap[i] - direct[i]) if weight != 0.0 else 0.0
    return norm(gap)


class LoadedProgram:
    """A program with its data."""

    derivatives, is_local = "traced", False

    def __init__(self, program: Program, constants: list[float | Floats]) -> None:
        self.program = program
        self.memory = memory = np.empty(program.memory_size)
        memory[: len(program.preamble)] = program.preamble
        for k, place in enumerate(program.places):
            memory[place] = constants[k]

    def values(self, theta: Floats, out: Floats) -> None:
        tape_values(self.program.value_code, self.memory, theta, out)

    def for_a_thread(self) -> tuple[Ints, Ints, Floats]:
        """The two codes, and memory of their own to run in."""
        return self.program.value_code, self.program.jacobian_code, self.memory.copy()

    def reproduces(self, theta: Floats, direct: Floats, emphasis: Floats, slack: float) -> bool:
        """Whether the tape gives the values that calling the function on numbers gave.

        It may not, if the function treats tracers specially or writes through a view. Each row's
        difference is multiplied by its ``emphasis``, if any, and ``slack`` is allowed in all.
        """
        return _distance(self.program.value_code, self.memory, theta, direct, emphasis) <= slack


class Tape(LoadedProgram):
    """A traced function of n parameters, with a dense Jacobian."""

    def __init__(
        self,
        nodes: tuple[Node, ...],
        constants: list[float | Floats],
        output: int,
        n: int,
        shape: tuple[int, ...],
        along: int | None = None,
        wanted: tuple[int, ...] | None = None,
    ) -> None:
        self.nodes, self.output, self.n, self.shape = nodes, output, n, shape
        super().__init__(assemble(nodes, output, n, along, wanted), constants)

    @property
    def constants(self) -> list[Any]:
        return [self.memory[place] for place in self.program.places]

    def jacobian(self, theta: Floats, out: Floats) -> tuple[float, float]:
        """Fill ``out`` (n, m) with Jᵀ. Both its error and the function's noise are zero."""
        program = self.program
        tape_jacobian(program.value_code, program.jacobian_code, self.memory, theta, out)
        return 0.0, 0.0

    def second_derivatives(self, theta: Floats, j: int, out: Floats) -> None:
        """Fill ``out`` (n, m) with the derivatives of column j of the Jacobian."""
        Tape(self.nodes, self.constants, self.output, self.n, self.shape, j).jacobian(theta, out)

    def for_columns(self, wanted: Ints) -> "Tape":
        """A tape whose Jacobian has these parameters' columns alone."""
        columns = tuple(wanted.tolist())
        return Tape(self.nodes, self.constants, self.output, self.n, self.shape, None, columns)

    def for_rows(self, rows: Ints) -> "Tape | None":
        """A tape for some of the rows, if each row is computed from its own data alone."""
        m = self.nodes[self.output][3]
        if any(
            operation in op.ACROSS_ROWS
            or (operation == op.CONSTANT and size not in (1, m))
            or (operation == op.PARAMETER and size == m)
            for operation, _, _, size in self.nodes
        ):
            return None
        nodes = tuple((*node[:3], len(rows) if node[3] == m else node[3]) for node in self.nodes)
        constants = [data[rows] if len(data) == m else data for data in self.constants]
        return Tape(nodes, constants, self.output, self.n, (len(rows),))


def trace(function: Callable[[Any], Any], n: int, *, as_vector: bool) -> Tape | None:
    """The tape of ``function(θ)``, where θ is an array or a list of n scalars. None if it fails."""
    try:
        return tape_of(record(function, n, as_vector=as_vector), n)
    except Untraceable:
        return None


def tape_of(result: Tracer, n: int) -> Tape:
    graph = result.graph
    if n * len(graph.nodes) > MOST_DERIVATIVE_WORK:
        raise Untraceable(f"{len(graph.nodes)} operations on {n} parameters, which is too many")
    tape = Tape(tuple(graph.nodes), graph.constants, result.index, n, result.shape)
    tape.is_local = graph.is_local
    return tape


def record(
    function: Callable[[Any], Any],
    n: int,
    *,
    as_vector: bool,
    for_sparse: bool | None = False,
    start: Floats | None = None,
    in_one_pass: Callable[[Any], Any] | None = None,
) -> Tracer:
    """Call the function on tracers. `Untraceable` says which of its lines stopped that.

    Any exception means "cannot be traced". If the function itself is at fault, calling it on
    numbers will raise again. Branches are taken as at the ``start``. If tracing stops in a loop,
    ``in_one_pass`` is tried, which is a guess at the same function without it.
    """
    level, is_hasty = 0, in_one_pass is not None
    while True:
        graph = Graph(for_sparse, start)
        if is_hasty:
            graph.patience = LOOP_LENGTH
        try:
            return called(function, graph, n, as_vector, level)
        except Exception as error:
            # NumPy raises a ValueError if one entry of an array is assigned a tracer.
            wanted = BLANKS if type(error) is ValueError else graph.wanted
            place, is_in_loop, solver = _whereabouts(error)
            if in_one_pass and wanted and is_in_loop and not solver:
                with suppress(Exception):
                    result = called(in_one_pass, Graph(False, start), n, as_vector, BLANKS)
                    result.graph.is_local = True
                    return result
                in_one_pass = None
            is_hasty = False
            if len(graph.constants) > graph.patience == LOOP_LENGTH:
                continue  # it was only long, and may need no stand-ins
            if solver or wanted <= level:
                what = error if isinstance(error, Untraceable) else NEEDS_NUMBERS
                line = getline(*place).strip()
                obstacle = Untraceable(f"{what}, in `{line[:100]}`" if line else what)
                obstacle.solver = solver
                raise obstacle from error
            level = wanted


def called(
    function: Any, graph: Graph, n: int, as_vector: bool, level: int, stand_ins: Any = None
) -> Tracer:
    """The result, which is NaN for any θ that would have taken another branch."""
    graph.level, graph.copier = level, level and Copier(graph, stand_ins)
    if as_vector:
        theta: Any = graph.record(op.PARAMETER, 0, 0, (n,))
    else:
        theta = [graph.record(op.PARAMETER, j, 0, ()) for j in range(n)]
    try:
        result = graph.lift((graph.copier(function) if level else function)(theta))
        return result + chain(graph.strayed, np.nan) if graph.branches else result
    finally:
        graph.is_closed, graph.copier = True, None


def _whereabouts(error: Exception) -> tuple[tuple[str, int], bool, str]:
    """The user's last line that ran, whether their code has a loop, and any solver's module."""
    place, has_loop, solver = ("", 0), False, ""
    for frame, number in walk_tb(error.__traceback__):
        module = str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] not in _LIBRARIES:
            place = frame.f_code.co_filename, number
            has_loop |= opmap["FOR_ITER"] in frame.f_code.co_code[::2]
        if not solver and module.startswith(_SOLVERS):
            solver = module
    return place, has_loop, solver
