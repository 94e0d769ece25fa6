"""From a graph to the machine's code: what to compute, in which order, and where to keep it."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.loops import COPYING, LOOPS, address_of
from lsqlearn.autodiff.own_loops import OWN_LOOPS, compiled, faddeeva
from lsqlearn.autodiff.rules import Calculus
from lsqlearn.autodiff.structure import Roles, read_roles
from lsqlearn.autodiff.tracer import Node, Untraceable
from lsqlearn.core.record import Record
from lsqlearn.core.types import Floats, Ints

# Where each row is computed by itself, so many are taken through all the code at a time.
BLOCK = 496
# Rough nanoseconds for each entry: of arithmetic, of NumPy's functions, and of SciPy's.
_QUICK, _SLOW, _SPECIAL = 0.5, 15.0, 150.0
_ARITHMETIC = {op.EMIT, op.COPY, op.SPREAD, op.CHAIN, *range(op.ADD, op.NEGATIVE + 1)}


class Program(Record):
    """Code for a function and its Jacobian.

    Memory begins with the ``preamble``: room for θ, the error of the Jacobian and the noise in the
    values (both zero), and the numbers that the derivatives need. The traced constants follow, at
    ``places``. ``jacobian_code`` reads what ``value_code`` left behind.
    """

    value_code: Ints
    jacobian_code: Ints
    memory_size: int
    preamble: Floats
    places: tuple[slice, ...]
    nanoseconds: float
    roles: Roles

    @property
    def is_by_row(self) -> bool:
        """Whether each row is computed from its own data alone."""
        return self.value_code[0, op.OFFSET] == BLOCK

    def __reduce__(self) -> Any:
        raise TypeError("A program holds addresses, which mean nothing to another process.")


@lru_cache(maxsize=64)
def assemble(
    nodes: tuple[Node, ...],
    output: int,
    n: int,
    along: int | None = None,
    wanted: tuple[int, ...] | None = None,
) -> Program:
    """The program for a node of a graph with n parameters, or for its derivative ``along`` one.

    Its Jacobian has a column for each ``wanted`` parameter, and by default for all.
    """
    graph = Calculus(nodes)
    value = graph.traced[output]
    if along is not None:
        value = graph.derivative(value, along)
    columns = [graph.derivative(value, j).index for j in (range(n) if wanted is None else wanted)]
    return write_program(graph, [value.index], columns, n, read_roles(nodes, output, n))


def write_program(
    graph: Calculus, values: list[int], columns: list[int], n: int, roles: Roles
) -> Program:
    """Code that emits the nodes ``values``, end to end, and then code for the ``columns``."""
    zero, nodes = graph.lift(0.0).index, graph.with_parts()
    for_value = _needed(nodes, values, set())
    # Spreading a scalar again is as quick as keeping the vector, and takes no memory.
    known = {index for index in for_value if nodes[index][0] != op.SPREAD}
    for_jacobian = _needed(nodes, columns, known)
    by_row = not any(nodes[index][0] in op.ACROSS_ROWS for index in for_value + for_jacobian)
    writer = _Writer(graph, nodes, zero, n, BLOCK if by_row else sys.maxsize // 2)
    constants = [index for index, node in enumerate(nodes) if node[0] == op.CONSTANT]
    for index in constants[graph.traced_constants :]:
        writer.reserve(index)
    places = tuple(writer.reserve(index) for index in constants[: graph.traced_constants])
    reread = {*columns, *(operand for index in for_jacobian for operand in nodes[index][1:3])}
    value_code = writer.write(for_value, values, keep=reread & known)
    jacobian_code = writer.write(for_jacobian, columns, keep=set())

    nanoseconds = sum(map(_nanoseconds, np.vstack([value_code[1:], jacobian_code[1:]]).tolist()))
    preamble = np.hstack([np.full(n, np.nan), 0.0, 0.0, *graph.constants[graph.traced_constants :]])
    # An operation on nothing may point just past the end.
    return Program(value_code, jacobian_code, writer.size + 1, preamble, places, nanoseconds, roles)


def _nanoseconds(row: list[int]) -> float:
    operation = row[op.OPERATION]
    if operation in op.BILINEAR:
        return row[op.SIZE] * row[op.STEP + 1] * _QUICK / 4
    each = _QUICK if operation in _ARITHMETIC else _SLOW if operation <= op.ARCTANH else _SPECIAL
    return 20 + row[op.SIZE] * each


def _needed(nodes: Sequence[Node], outputs: Iterable[int], known: set[int]) -> list[int]:
    """The operations that the outputs depend on, apart from the known ones, in order."""
    needed, waiting = set(), list(outputs)
    while waiting:
        index = waiting.pop()
        operation, a, b, _ = nodes[index]
        if not (index in needed or index in known or operation in (op.PARAMETER, op.CONSTANT)):
            needed.add(index)
            waiting += [a, b]
    # A spread scalar goes just before its first use, so that it does not hold memory for long.
    order: dict[int, None] = {}
    spreads = {index for index in needed if nodes[index][0] == op.SPREAD}
    for index in sorted(needed - spreads):
        order.update(dict.fromkeys([*spreads.intersection(nodes[index][1:3]), index]))
    return [*order, *(spreads - order.keys())]


class Operand(NamedTuple):
    """As the machine reads it. One that is needed only within a block has a pace of zero."""

    offset: int
    pace: int = 0
    step: int = 8

    def plus(self, entries: int) -> "Operand":
        return self._replace(offset=self.offset + entries)


def row_of(operation: int, size: int, *operands: Operand, loop: Any = (0, 0)) -> tuple[int, ...]:
    if loop is None:
        raise Untraceable("a function that this version of NumPy or SciPy does not share")
    offsets, paces, steps = zip(*operands, *[Operand(0)] * (5 - len(operands)), strict=True)
    return operation, size, *loop, *offsets, *paces, *steps


def code_of(rows: list[tuple[int, ...]], block: int) -> Ints:
    longest = max((row[op.SIZE] for row in rows), default=0)
    return np.array([row_of(op.EMIT, longest, Operand(block)), *rows], np.int64)


class _Writer:
    """Writes code, reusing the memory of each vector once nothing more will read it."""

    def __init__(self, graph: Calculus, nodes: list[Node], zero: int, n: int, block: int) -> None:
        self.size = n + 2
        self._graph, self._nodes, self._zero, self._block = graph, nodes, zero, block
        self._at = {
            i: Operand(node[1], 1) for i, node in enumerate(nodes) if node[0] == op.PARAMETER
        }
        self._vacant: defaultdict[int, list[int]] = defaultdict(list)

    def reserve(self, index: int, lasting: bool = True) -> slice:
        length, width = self._length(index, lasting), self._width(index)
        if self._vacant[length] and not (lasting and self._block == BLOCK):
            offset = self._vacant[length].pop()
        else:
            offset, self.size = self.size, self.size + length
        self._at[index] = Operand(offset, lasting * width, 8 * width)
        return slice(offset, offset + length)

    def write(self, order: list[int], outputs: list[int], keep: set[int]) -> Ints:
        last_read = {operand: index for index in order for operand in self._nodes[index][1:3]}
        # A scalar is computed with the first block, and read by them all.
        temporary = {index for index in order if self._nodes[index][3] != 1} - keep
        places, end = defaultdict(list), 0
        for index in outputs:
            places[index].append(end)
            end += self._nodes[index][3]
        rows = [row for k in set(outputs) - set(order) for row in self._emit(k, places[k])]
        for index in order:
            self.reserve(index, index not in temporary)
            rows += self._compute(index) + self._emit(index, places[index])
            for done in {index, *self._nodes[index][1:3]} & temporary:
                if last_read.get(done, index) == index:
                    self._vacant[self._length(done, False)].append(self._at[done].offset)
        return code_of(rows, self._block)

    def _width(self, index: int) -> int:
        """Several results for each entry lie side by side."""
        operation = self._nodes[index][0]
        return LOOPS[operation].results if operation in LOOPS else 1

    def _length(self, index: int, lasting: bool) -> int:
        size = self._nodes[index][3]
        return self._width(index) * (size if lasting else min(size, self._block))

    def _compute(self, index: int) -> list[tuple[int, ...]]:
        operation, first, second, size = self._nodes[index]
        out, a, b = (self._at[node] for node in (index, first, second))
        length = self._nodes[first][3]
        if operation == op.JOIN:
            rest = row_of(op.COPY, size - length, b, b, out.plus(length))
            return [row_of(op.COPY, length, a, a, out), rest]
        if operation == op.SCATTER:
            zero, total = self._at[self._zero], Operand(out.offset, 0, 0)
            row = row_of(operation, length, a, b, out)
            if size == 1:  # NumPy's own loop sums by pairs, which is quicker and more exact
                row = row_of(op.ADD, length, total, a, total, loop=address_of(LOOPS[op.ADD]))
            return [row_of(op.SPREAD, size, zero, zero, out), row]
        if operation == op.SPREAD:
            return [row_of(operation, size, Operand(a.offset), Operand(0), out)]
        if operation in OWN_LOOPS:
            other = self._nodes[second][3]
            skipped = (length + other - 1 - size) // 2
            data = {op.CONVOLVE: skipped, op.COS: 1}.get(operation, 0)
            a, b, entry = a._replace(step=length), b._replace(step=other), OWN_LOOPS[operation]
            return [row_of(operation, size, a, b, out, loop=(compiled(entry).address, data))]
        if operation == op.PART:
            return [_copy(size, a.plus(LOOPS[self._graph.nodes[index][0]].part), out)]
        if operation <= op.EXP:
            return [row_of(operation, size, a, b, out)]
        loop, rows = LOOPS[operation], []
        if loop.types[0] == "D":  # the parts are put side by side, and the result replaces them
            rows = [_copy(size, a, out), _copy(size, b, out.plus(1))]
            constants = (self._at[self._graph.lift(value).index] for value in loop.constants)
            operands = [out, *(Operand(constant.offset, 0, 0) for constant in constants), out]
        else:
            operands = [*(a, b)[: loop.ufunc.nin], *map(out.plus, range(loop.results))]
        address = address_of(loop)
        if loop.name == "wofz" and address:
            operands += [Operand(0, 0, address[0])] * 3
            address = compiled(faddeeva).address, address[1]
        return [*rows, row_of(operation, size, *operands, loop=address)]

    def _emit(self, index: int, places: list[int]) -> list[tuple[int, ...]]:
        a, size = self._at[index], self._nodes[index][3]
        return [row_of(op.EMIT, size, a, a, Operand(place, 1)) for place in places]


def _copy(size: int, source: Operand, target: Operand) -> tuple[int, ...]:
    return row_of(op.COPY, size, source, target, loop=address_of(COPYING))
